"""The one reader: any file that GDAL opens, as a `Raster` that knows its invalid pixels."""

from __future__ import annotations

import copy
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from ..jobs.errors import FinescaleError
from ..jobs.values import RasterInput
from . import validity
from .base import Band, Raster, sample_windows
from .encoding import Encoding
from .grid import Grid
from .patch import Patch
from .windows import Window

_STRICT = {"GDAL_ERROR_ON_LIBJPEG_WARNING": True, "VRT_SHARED_SOURCE": False}
_LEAST_CACHE, _MOST_CACHE = 24 << 20, 512 << 20
_CACHED_ROWS = 300
_FILL_WITNESSES = 8


@contextmanager
def open_raster(given: RasterInput, earlier: FileRaster | None = None) -> Iterator[FileRaster]:
    """Open a raster, with GDAL's block cache sized for reading it in rows of tiles.

    `earlier` is the same unchanged file as opened before; its sample is then not read again.
    """
    with ExitStack() as stack:
        stack.enter_context(rasterio.Env(**_STRICT))
        dataset = stack.enter_context(_open(given))
        _refuse_unusable(dataset, given.label)
        others = rasterio.env.getenv().get("GDAL_CACHEMAX")
        cache = min(_cache_bytes(dataset) + (others if isinstance(others, int) else 0), _MOST_CACHE)
        stack.enter_context(rasterio.Env(GDAL_CACHEMAX=cache))
        raster = FileRaster(dataset, given) if earlier is None else earlier.reopened(dataset)
        stack.callback(raster.close)
        yield raster


class FileRaster(Raster):
    """Nodata, NaN, masks, alpha and untagged zero fill all come out as `Patch.valid`."""

    def __init__(self, dataset: DatasetReader, given: RasterInput) -> None:
        self._dataset = dataset
        self._lock = threading.Lock()
        self._dtype = np.result_type(*dataset.dtypes)
        self.label = given.label
        self.grid = _grid(dataset, given)
        self.tags = _lasting(dataset.tags())
        self.bands = tuple(map(self._unless_data, _bands(dataset), range(dataset.count)))

        self._alpha = [index for index, band in enumerate(self.bands) if band.is_alpha]
        self._ranges = given.nodata
        self._nodata = [
            validity.storable(value, self._dtype) if given.use_file_nodata else None
            for value in dataset.nodatavals
        ]
        self._has_mask = [
            not {MaskFlags.all_valid, MaskFlags.alpha, MaskFlags.nodata}.intersection(flags)
            for flags in dataset.mask_flag_enums
        ]
        declared = [*self._nodata, *(validity.storable(r[0], self._dtype) for r in self._ranges)]
        nodata = next((value for value in declared if value is not None), None)
        masked = any(self._has_mask) or (bool(self._ranges) and nodata is None)
        self._witnesses = self.data_bands[:_FILL_WITNESSES]
        self._zero_fill = (
            nodata is None
            and given.use_file_nodata
            and not (masked or self._alpha)
            and validity.has_zero_fill(self._corners(), self._sampled(self._witnesses))
        )
        reserved = 0 if self._zero_fill and len(self.bands) == 1 else nodata
        self.encoding = Encoding(self._dtype, nodata, masked, reserved)

    def close(self) -> None:
        """Wait for any read: an interruption can leave a thread running, and GDAL would crash."""
        with self._lock:
            self._dataset.close()

    def reopened(self, dataset: DatasetReader) -> FileRaster:
        twin = copy.copy(self)
        twin._dataset = dataset
        return twin

    @property
    def files(self) -> set[str]:
        """Every file that is read, also through virtual rasters inside virtual rasters."""
        found, waiting = set(self._dataset.files[:1]), list(self._dataset.files[1:])
        while waiting:
            name = waiting.pop()
            if name not in found and name.lower().endswith(".vrt"):
                with _open(RasterInput(name)) as inner:
                    waiting += [
                        os.path.realpath(file) for file in inner.files if os.path.exists(file)
                    ]
            found.add(name)
        return found

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        values = self._stored(window, bands)
        hidden = np.zeros(values.shape, bool)
        for layer, gone, index in zip(values, hidden, bands):
            gone |= validity.is_declared_invalid(layer, self._nodata[index], self._ranges)
            if self._has_mask[index]:
                with self._reading():
                    gone |= self._dataset.read_masks(index + 1, window=_span(window)) == 0
        if self._alpha:
            hidden |= (self._stored(window, self._alpha) == 0).any(axis=0)
        if self._zero_fill:
            zero = ~values.any(axis=0)
            if zero.any():
                hidden |= zero & ~self._stored(window, self._witnesses).any(axis=0)
        np.copyto(values, self.encoding.fill, where=hidden)
        return Patch(values, validity.is_number(values) & ~hidden).simplified()

    def _stored(self, window: Window, bands: Sequence[int]) -> NDArray[Any]:
        values = np.empty((len(bands), *window.shape), self._dtype)
        numbers = [index + 1 for index in bands]
        with self._reading():
            if len(set(self._dataset.dtypes)) == 1:
                self._dataset.read(numbers, out=values, window=_span(window))
            else:
                for number, layer in zip(numbers, values):
                    layer[:] = self._dataset.read(number, window=_span(window))
        return values

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with self._lock, rasterio.Env(**_STRICT):
            try:
                yield
            except RasterioError as error:
                raise _damaged(self.label) from error

    def _sampled(self, bands: Sequence[int]) -> Iterator[NDArray[Any]]:
        return (self._stored(window, bands) for window in sample_windows(self.grid))

    def _corners(self) -> Iterator[NDArray[Any]]:
        for row in (0, self.grid.height):
            for column in (0, self.grid.width):
                corner = Window(row, column, row, column).grown(3).clipped(self.grid.window)
                yield self._stored(corner, self._witnesses)

    def _unless_data(self, band: Band, index: int) -> Band:
        """Drop the alpha tag that many four-band aerial images carry on near infrared."""
        if band.is_alpha and (
            self._dataset.count == 1 or not validity.looks_like_alpha(self._sampled([index]))
        ):
            return replace(band, colour="undefined")
        return band


def _cache_bytes(dataset: DatasetReader) -> int:
    """Small tiles are cheap to unpack again. Strips and large tiles are kept for a row of work."""
    rows, columns = dataset.block_shapes[0]
    if dataset.driver == "GTiff" and rows == columns <= 512:
        return _LEAST_CACHE
    row = dataset.width * sum(np.dtype(dtype).itemsize for dtype in dataset.dtypes)
    return max(int(row * (_CACHED_ROWS + rows)), 2 * _LEAST_CACHE)


def _open(given: RasterInput) -> DatasetReader:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            return rasterio.open(given.source)
    except RasterioError as error:
        if "No such file" in str(error):
            raise FinescaleError(f"{given.label} does not exist; check the path.") from error
        raise FinescaleError(
            f"{given.label} cannot be opened as a raster; check that it is a complete, "
            "readable image file."
        ) from error


def _refuse_unusable(dataset: DatasetReader, label: str) -> None:
    if not dataset.count:
        names = ", ".join(name.rsplit(":", 1)[-1] for name in dataset.subdatasets[:5])
        raise FinescaleError(f"{label} has no bands of its own; choose a sub-dataset ({names}).")
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise FinescaleError(f"{label} holds complex numbers; convert it to amplitude first.")
    # GDAL reads the missing end of an ENVI file as zeros, without an error.
    if dataset.driver == "ENVI" and os.path.isfile(dataset.name):
        samples = dataset.width * dataset.height * dataset.count
        packed = dataset.tags(ns="ENVI").get("file_compression", "0") != "0"
        whole = samples * np.dtype(dataset.dtypes[0]).itemsize
        if not packed and os.path.getsize(dataset.name) < whole:
            raise _damaged(label)


def _damaged(label: str) -> FinescaleError:
    return FinescaleError(
        f"{label} is truncated or damaged, so part of it cannot be read; copy or download it again."
    )


def _span(window: Window) -> tuple[tuple[int, int], tuple[int, int]]:
    return (window.top, window.bottom), (window.left, window.right)


def _grid(dataset: DatasetReader, given: RasterInput) -> Grid:
    transform = None if dataset.transform.is_identity else dataset.transform
    points, points_crs = dataset.gcps if transform is None else ((), None)
    crs = CRS.from_wkt(given.crs) if given.crs else dataset.crs or points_crs
    return Grid(dataset.height, dataset.width, transform, crs or None, tuple(points), dataset.rpcs)


def _bands(dataset: DatasetReader) -> Iterator[Band]:
    described = zip(
        dataset.descriptions, dataset.colorinterp, dataset.scales, dataset.offsets, dataset.units
    )
    for number, (name, colour, scale, offset, unit) in enumerate(described, 1):
        tags = _lasting(dataset.tags(number))
        yield Band(name or "", colour.name, scale, offset, unit or "", tags)


def _lasting(tags: dict[str, str]) -> dict[str, str]:
    """Leave out the tags that describe one file's pixels, and would be wrong on a result."""
    stale = ("STATISTICS_", "TIFFTAG_M", "TIFFTAG_XRES", "TIFFTAG_YRES", "TIFFTAG_RES", "OVR_")
    return {key: value for key, value in tags.items() if not key.startswith(stale)}
