"""A raster as a coarser sensor would record it, computed for whichever window is read."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..base.errors import FinescaleError
from ..base.version import version
from ..raster.base import DerivedRaster, Raster, require_imagery
from ..raster.interpolation import apply_taps
from ..raster.native import SCALE_TAG
from ..raster.patch import Patch
from ..raster.windows import Window
from .degradation import bicubic_kernel, sensor_kernel


def describe_degradation(mtf: float | None) -> str:
    """Return "at MTF 0.3", or for None "by bicubic resampling"."""
    return "by bicubic resampling" if mtf is None else f"at MTF {mtf:g}"


class Degraded(DerivedRaster):
    """`source` blurred to `mtf` at Nyquist, and averaged in blocks of `scale` by `scale` pixels.

    With no `mtf` it is resampled by bicubic instead. A coarse pixel is valid only if its whole
    block is, and the blur sees only valid pixels. Quality bands take each block's central pixel.
    """

    def __init__(self, source: Raster, scale: int, mtf: float | None) -> None:
        super().__init__(source)
        require_imagery(source)
        kernel = bicubic_kernel(scale) if mtf is None else sensor_kernel(scale, mtf)
        self._scale, self._taps = scale, kernel[None]
        self._radius = (self._taps.size - scale) // 2
        self._sum_type = np.float32 if self.encoding.dtype.itemsize <= 2 else np.float64
        self.grid = source.grid.coarser(scale)
        if self.grid.window.is_empty:
            raise FinescaleError(
                f"{source.label} is less than {scale} pixels across; choose a smaller scale."
            )
        self.block_size = 256
        method = describe_degradation(mtf)
        self.tags = {
            **{key: text for key, text in source.tags.items() if key != SCALE_TAG},
            "FINESCALE_DEGRADED": f"{scale} times coarser than {source.label}, {method}",
            "FINESCALE_VERSION": version(),
        }

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        """Return the coarse pixels of `window`, in the source's data type."""
        size = max(1024 // self._scale, 1)
        parts = {
            tile.relative_to(window): self._read_tile(tile, bands) for tile in window.tiles(size)
        }
        return Patch.mosaic(parts, window.shape)

    def _read_tile(self, window: Window, bands: Sequence[int]) -> Patch:
        runs = groupby(bands, lambda band: bool(self.bands[band].quality))
        return Patch.stack(
            [
                (self._nearest if is_quality else self._mean)(window, [*run])
                for is_quality, run in runs
            ]
        )

    def _nearest(self, window: Window, bands: Sequence[int]) -> Patch:
        fine = self.source.read(window.finer(self._scale), bands)
        centres = np.s_[:, self._scale // 2 :: self._scale, self._scale // 2 :: self._scale]
        return Patch(fine.values[centres].copy(), fine.mask[centres].copy()).simplified()

    def _mean(self, window: Window, bands: Sequence[int]) -> Patch:
        needed = window.finer(self._scale).buffered(self._radius)
        present = needed.intersection(self.source.grid.window)
        patch = self.source.read(present, bands)
        if patch.is_blank:
            return Patch.blank(patch.values[:, 0, 0], window.shape)
        pads = np.abs(np.subtract(needed, present)).reshape(2, 2).T
        stored = np.empty((len(bands), *window.shape), self.encoding.dtype)
        if patch.valid is None:
            for values, out in zip(patch.values, stored):
                self.encoding.encode(self._filtered(values, pads), out)
            return Patch(stored)
        for place, (values, valid) in enumerate(zip(patch.values, patch.valid)):
            if not place or not np.array_equal(valid, patch.valid[place - 1]):
                weight = self._filtered(valid, pads).clip(1e-9)
            mean = self._filtered(np.where(valid, values, 0), pads) / weight
            self.encoding.encode(mean, stored[place])
        return self._with_fill(stored, patch.crop(window.finer(self._scale).relative_to(present)))

    def _filtered(self, image: NDArray[Any], pads: NDArray[Any]) -> NDArray[Any]:
        mirrored = np.pad(image, pads, "symmetric") if pads.any() else image
        return apply_taps(mirrored.astype(self._sum_type), self._taps, self._scale)

    def _with_fill(self, stored: NDArray[Any], fine: Patch) -> Patch:
        """Give each invalid coarse pixel the value that marks an invalid pixel in its block."""
        bands, rows, columns = stored.shape
        values, valid = (
            image.reshape(bands, rows, self._scale, columns, self._scale)
            for image in (fine.values, fine.mask)
        )
        # Reducing over the short last axis would be many times slower.
        whole = reduce(np.logical_and, np.asarray(valid.all(axis=2)).transpose(3, 0, 1, 2))
        np.copyto(stored, values[:, :, 0, :, 0], where=~whole)
        # Only along the edge of a gap is that first pixel valid.
        band, row, column = np.nonzero(~whole & valid[:, :, 0, :, 0])
        first = valid[band, row, :, column].reshape(-1, self._scale**2).argmin(axis=1)
        down, across = np.divmod(first, self._scale)
        stored[band, row, column] = values[band, row, down, column, across]
        return Patch(stored, whole).simplified()
