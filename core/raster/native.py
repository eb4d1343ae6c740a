"""The real pixels of bands that were repeated onto a finer grid."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np

from .base import BandSubset, DerivedRaster, Raster
from .grid import NativeGrid
from .patch import Patch
from .windows import Window

SCALE_TAG = "FINESCALE_SCALE"


class NativePixels(DerivedRaster):
    """Some bands of `source` on the coarser grid of their real pixels, with the stored values.

    Pixels that the source's edges cut through are included. A pixel is valid if any copy of it is.
    `source_window` is where the source lies on `grid.finer(native_grid.factor)`.
    """

    def __init__(self, source: Raster, bands: Sequence[int], native_grid: NativeGrid) -> None:
        super().__init__(BandSubset(source, bands))
        self._factor = factor = native_grid.factor
        self.source_window = source.grid.window.shifted(*native_grid.padding)
        whole_pixels = self.source_window.coarser(factor).finer(factor)
        padded = source.grid.cropped(whole_pixels.relative_to(self.source_window))
        self.grid = padded.coarser(factor)
        self.block_size = max(source.block_size // factor, 1)

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        """Read one copy of each real pixel in `window`."""
        fine = window.finer(self._factor).intersection(self.source_window)
        patch = self.source.read(fine.relative_to(self.source_window), bands)
        if patch.is_blank:
            return Patch.blank(patch.values[:, 0, 0], window.shape)

        def copy_at(row: int, column: int) -> Patch:
            rows = np.arange(window.top, window.bottom) * self._factor + row - fine.top
            columns = np.arange(window.left, window.right) * self._factor + column - fine.left
            values, valid = (
                array.take(rows, 1, mode="clip").take(columns, 2, mode="clip")
                for array in (patch.values, patch.mask)
            )
            return Patch(values, valid)

        first = copy_at(0, 0)
        values, valid = first.values, first.mask
        if not valid.all():
            for other in (copy_at(*at) for at in product(range(self._factor), repeat=2)):
                np.copyto(values, other.values, where=other.mask & ~valid)
                valid |= other.mask
        return Patch(values, valid).simplified()


def recorded_scale(raster: Raster) -> int:
    """Return how many times finer Finescale has made a raster's pixels, by its tags; else 1."""
    scale = raster.tags.get(SCALE_TAG, "")
    return max(int(scale), 1) if scale.isdecimal() else 1
