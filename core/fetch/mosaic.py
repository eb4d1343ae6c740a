"""One asset of a pass, downloaded for the area from as many of its tiles as it takes."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.warp import Resampling, reproject

from ..io.checks import check_output_size
from ..raster.base import Band, Raster
from ..raster.encoding import Encoding
from ..raster.overlap import PixelTransformer
from ..raster.patch import Patch
from ..raster.windows import EDGE_TOLERANCE, Window
from .area import Area
from .catalog import Catalog
from .cog import Header, RemoteTiff
from .items import Item

_MAX_BYTES_IN_MEMORY = 2 << 20
_WARP_TILE = 2048

FillRule = Callable[[NDArray[Any], Header], NDArray[np.bool_]]
"""Takes values as (bands, rows, columns), and returns True at the pixels that hold no data."""


@dataclass(frozen=True)
class Downloader:
    """What a job's mosaics share. `folder` holds large arrays.

    The tasks of `assets` build whole mosaics, and wait for those of `blocks`, which fetch a block.
    """

    catalog: Catalog
    area: Area
    assets: Executor
    blocks: Executor
    folder: str | None

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
        """Return an array of zeros, in a nameless temporary file if it is large."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size <= _MAX_BYTES_IN_MEMORY:
            return np.zeros(shape, dtype)
        with tempfile.TemporaryFile(dir=self.folder) as file:
            # Writing to a sparse mapping on a full disk would end the process.
            for _ in range(0, size, _MAX_BYTES_IN_MEMORY):
                file.write(bytes(_MAX_BYTES_IN_MEMORY))
            file.flush()
            return np.memmap(file, dtype, "r+", shape=shape)


class Mosaic(Raster):
    """The stored values of an asset over the area, on the pixels of the first of `assets`.

    `assets` are (item, key) pairs. Each later one fills what is still missing, copied if its pixels
    coincide, and else warped: by nearest neighbour if `categorical`, else bilinearly.
    """

    def __init__(
        self,
        downloader: Downloader,
        assets: Sequence[tuple[Item, str]],
        is_fill: FillRule,
        categorical: bool = False,
    ) -> None:
        self._area, self._is_fill = downloader.area, is_fill
        self._resampling = Resampling.nearest if categorical else Resampling.bilinear
        file = downloader.catalog.open(*assets[0])
        header = file.header
        self.label, self.tags, self.encoding = assets[0][0].id, {}, Encoding(header.dtype)
        self.grid = header.grid.cropped(self._area.window(header.grid))
        self.bands = (Band(),) * len(header.scales)
        check_output_size(self.grid.window, len(self.bands))
        self.values = downloader.zeros((len(self.bands), *self.grid.window.shape), header.dtype)
        self.sources = downloader.zeros(self.grid.window.shape, np.uint8)
        """For each pixel, the number from 1 of the asset that it came from; 0 for none."""
        self.headers: dict[int, Header] = {}
        """Those of the assets that were opened, by the same numbers."""
        for number, (item, key) in enumerate(assets, 1):
            if number > 1:
                if not any(map(self._has_gaps, self.grid.window.tiles(_WARP_TILE))):
                    break
                file = downloader.catalog.open(item, key)
            self.headers[number] = file.header
            first, *others = self._tasks(file, number) or [lambda: None]
            running = [downloader.blocks.submit(task) for task in others]
            try:
                first()
                for future in running:
                    future.result()
            finally:
                for future in running:
                    future.cancel()

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        """Return the values in `window`, which are valid wherever a tile had data."""
        values = np.asarray(self.values[(list(bands), *window.slices)])
        return Patch(values, np.broadcast_to(self.sources[window.slices] > 0, values.shape))

    def _tasks(self, file: RemoteTiff, number: int) -> list[Callable[[], None]]:
        """Return functions that each download a separate part of the mosaic from `file`."""
        theirs = file.header.grid
        if len(file.header.scales) != len(self.bands):
            return []
        step = ~theirs.affine @ self.grid.affine
        row, column = round(step.f), round(step.c)
        errors = step.a - 1, step.b, step.c - column, step.d, step.e - 1, step.f - row
        is_aligned = max(map(abs, errors)) <= EDGE_TOLERANCE / 100
        if not is_aligned or theirs.crs != self.grid.crs:
            tiles = self.grid.window.tiles(_WARP_TILE)
            return [partial(self._warp, file, number, tile) for tile in tiles]
        inside = self.grid.window.shifted(row, column).intersection(theirs.window)
        blocks = [] if inside.is_empty else file.blocks(inside)
        return [partial(self._copy, file, number, b, b.shifted(-row, -column)) for b in blocks]

    def _copy(self, file: RemoteTiff, number: int, block: Window, window: Window) -> None:
        if self._has_gaps(window):
            values = file.read_block(block)
            self._paste(values, ~self._is_fill(values, file.header), window, number)

    def _warp(self, file: RemoteTiff, number: int, window: Window) -> None:
        theirs = file.header.grid
        rows, columns = np.nonzero(self._gaps(window))
        if not len(rows):
            return
        edges = rows.min(), columns.min(), rows.max() + 1, columns.max() + 1
        window = Window(*map(int, edges)).shifted(window.top, window.left)
        needed = PixelTransformer(self.grid, theirs).covering_window(window).buffered(2)
        needed = needed.intersection(theirs.window)
        if needed.is_empty:
            return
        parts = {b.relative_to(needed): Patch(file.read_block(b)) for b in file.blocks(needed)}
        stored = Patch.mosaic(parts, needed.shape).values
        warped = np.full((len(stored), *window.shape), np.nan, np.float32)
        reproject(
            np.where(self._is_fill(stored, file.header), np.nan, stored).astype(np.float32),
            warped,
            src_transform=theirs.window_transform(needed),
            dst_transform=self.grid.window_transform(window),
            src_crs=theirs.crs,
            dst_crs=self.grid.crs,
            src_nodata=np.nan,
            dst_nodata=np.nan,
            resampling=self._resampling,
            # GDAL would widen the kernel by the ratio of the two arrays' sizes.
            XSCALE=1,
            YSCALE=1,
        )
        values = np.empty(warped.shape, self.encoding.dtype)
        self.encoding.encode(np.nan_to_num(warped), values)
        self._paste(values, np.asarray(np.isfinite(warped).all(axis=0)), window, number)

    def _gaps(self, window: Window) -> NDArray[np.bool_]:
        inside = self._area.mask(self.grid, window)
        return np.asarray((self.sources[window.slices] == 0) & inside)

    def _has_gaps(self, window: Window) -> bool:
        return bool(self._gaps(window).any())

    def _paste(
        self, values: NDArray[Any], valid: NDArray[np.bool_], window: Window, number: int
    ) -> None:
        new = valid & (self.sources[window.slices] == 0)
        # Copying under a mask is several times slower.
        where = bool(new.all()) or new
        np.copyto(self.values[(slice(None), *window.slices)], values, "unsafe", where)
        np.copyto(self.sources[window.slices], np.uint8(number), where=where)
