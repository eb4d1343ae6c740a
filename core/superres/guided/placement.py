"""A guide on the fine grid: first by its georeferencing, and then moved by what was measured."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from scipy import ndimage

from ...base.cache import LruCache
from ...base.feedback import Feedback
from ...raster.base import Raster
from ...raster.block_cache import read_by_blocks
from ...raster.calibrated import Calibrated
from ...raster.gaps import FILL_DEPTH, fill_gaps, local_maximum
from ...raster.grid import Grid
from ...raster.overlap import PixelTransformer, overlap_window
from ...raster.patch import Patch
from ...raster.resampling import Warped
from ...raster.windows import Window
from .registration import ShiftField
from .spectrum import Spectrum

_WARP_BLOCK = 256
_CACHE_BYTES = 64 << 20
_MAX_STEP = 0.03
"""In fine pixels: the most by which the shift may differ between neighbouring cells."""


class PlacedGuide:
    """The data bands of `guide` on `grid`, as float32.

    A guide with pixels of the same size is only moved by whole pixels, so that it is interpolated
    just once, after registration. `offset` is the (rows, columns) of shift that this leaves.
    `window` is the part of the grid that it covers.
    """

    def __init__(self, guide: Raster, grid: Grid, feedback: Feedback) -> None:
        bands = guide.data_bands
        self._raster: Raster = Calibrated(guide, bands, [(1.0, 0.0)] * len(bands))
        self.band_count, self.offset, self._scene = len(bands), np.zeros(2), grid.window
        self._blocks: LruCache[Patch] | None = None
        corner = np.array(PixelTransformer(grid, guide.grid)(0.0, 0.0))
        whole = None
        if np.isfinite(corner).all():
            fraction = corner - corner.round()
            snapped = replace(grid, transform=grid.affine @ Affine.translation(*-fraction))
            whole = PixelTransformer(snapped, guide.grid).aligned_window
        if whole is None:
            self._raster = Warped(self._raster, grid, feedback, nearest=False)
            self._blocks = LruCache(_CACHE_BYTES, lambda patch: patch.values.nbytes)
            self._origin, self.window = grid.window, overlap_window(grid, guide.grid)
        else:
            self._origin, self.offset = whole, fraction[::-1].round(3)
            self.window = guide.grid.window.relative_to(whole)

    def read(self, window: Window) -> Patch:
        """Return all bands over `window` of the grid; pixels beyond the guide are invalid."""
        present = window.intersection(self.window)
        if present.is_empty:
            return Patch.blank(np.zeros(self.band_count, np.float32), window.shape)
        patch = self._read(present)
        if present == window:
            return patch
        return Patch(*(padded(each, present, window) for each in (patch.values, patch.mask)))

    def read_mirrored(self, window: Window, depth: int) -> NDArray[np.float32]:
        """Return (bands, rows, columns) over `window`, with NaN where there is no guide.

        Beyond its edges and those of the grid, the guide is mirrored for `depth` pixels. What it
        shows outside the scene, such as a cloud or a black collar, must not sway the scene's fit.
        """
        present = window.intersection(self.window).intersection(self._scene)
        values = np.full((self.band_count, *window.shape), np.nan, np.float32)
        if not present.is_empty:
            extended = present.buffered(depth).intersection(window)
            mirrored = padded(self._read(present).with_nan(), present, extended, "symmetric")
            values[(..., *extended.relative_to(window).slices)] = mirrored
        return values

    def _read(self, window: Window) -> Patch:
        bands = range(self.band_count)
        if self._blocks is None:
            return self._raster.read(window.shifted(self._origin.top, self._origin.left), bands)
        # GDAL approximates a reprojection for each window, so the windows must be fixed.
        read = self._raster.read
        return read_by_blocks(read, window, bands, _WARP_BLOCK, self.window, self._blocks)


def read_registered(
    guide: PlacedGuide, field: ShiftField, spectra: Sequence[Spectrum], window: Window,
    level: NDArray[Any], mixing: NDArray[Any],
) -> tuple[NDArray[np.float32], NDArray[np.bool_] | None]:  # fmt: skip
    """Return the guide's components over a fine `window`, moved by `field`, and their validity.

    `spectra` are the guide's along rows and columns, and say how to interpolate it. The components
    are `mixing @ (guide - level)` as (components, rows, columns), for a `mixing` of (components,
    guide bands) and a `level` for each guide band. The validity is (rows, columns), or None if
    there are no gaps. The guide counts as valid for one pixel beyond its edges, so that a small
    shift opens no gap along them.
    """
    slope = field.slope
    side = int(2 ** np.floor(np.log2(np.clip(_MAX_STEP / slope, 16, 1024)))) if slope else 1 << 30
    cells = cells_of(window, side)
    shifts = field.at(np.array([cell[:2] for cell in cells]) + side / 2).round(2)
    radius = max(spectrum.radius for spectrum in spectra)
    outer = window.buffered(int(np.abs(shifts).max() + 0.5) + radius + 2 * FILL_DEPTH)
    present = outer.intersection(guide.window)
    out = np.zeros((len(mixing), *window.shape), np.float32)
    if present.is_empty or (patch := guide.read(present)).is_blank:
        return out, np.zeros(window.shape, bool)
    values = np.einsum("kb,brc->krc", mixing, patch.values - level[:, None, None])
    known = None if patch.valid is None else np.all(patch.valid, axis=0)
    if known is not None:
        _fill_rims(values, known)
    if present != outer:
        values = padded(values, present, outer, "symmetric")
        known = padded(np.ones(present.shape, bool) if known is None else known, present, outer)
    known = None if known is None else local_maximum(known, 1)
    valid = None if known is None else np.empty(window.shape, bool)
    for cell, shift in zip(cells, shifts):
        part, whole = cell.intersection(window), np.rint(shift).astype(int)
        source = part.shifted(*whole.tolist()).relative_to(outer)
        moved = values[(..., *source.buffered(radius).slices)]
        for axis, spectrum in enumerate(spectra):
            if (taps := spectrum.taps(round(shift[axis] - whole[axis], 2))) is not None:
                moved = ndimage.correlate1d(moved, taps, axis + 1)
        out[(..., *part.relative_to(window).slices)] = moved[:, radius:-radius, radius:-radius]
        if valid is not None and known is not None:
            valid[part.relative_to(window).slices] = known[source.slices]
    return out, None if valid is None or valid.all() else valid


def padded(
    image: NDArray[Any], window: Window, outer: Window, mode: Any = "constant"
) -> NDArray[Any]:
    """Extend (..., rows, columns) from `window` to `outer`, which holds it, by a mode of np.pad."""
    if window == outer:
        return image
    sides = np.abs(np.subtract(outer, window)).reshape(2, 2).T.tolist()
    return np.asarray(np.pad(image, [(0, 0)] * (image.ndim - 2) + sides, mode))


def cells_of(window: Window, side: int) -> list[Window]:
    """Return the squares of a grid of `side` pixels, anchored at 0, that `window` touches."""
    return window.coarser(side).finer(side).tiles(side)


def _fill_rims(values: NDArray[Any], valid: Any) -> None:
    """Fill the rims of the gaps in place, and set the rest of them to 0."""
    rims = local_maximum(valid, FILL_DEPTH)
    reach = 2 * FILL_DEPTH
    values *= valid
    for cell in Window(0, 0, *valid.shape).tiles(64):
        if not valid[cell.slices].all():
            outer = cell.buffered(reach).intersection(Window(0, 0, *valid.shape))
            filled = values[(..., *outer.slices)]
            for known in (valid, rims):
                filled = fill_gaps(filled, np.broadcast_to(known[outer.slices], filled.shape))
            values[(..., *cell.slices)] = filled[(..., *cell.relative_to(outer).slices)]
