"""The pixels that the water network works on: the sensor's own, and none much finer than 2 m."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from skimage.measure import block_reduce

from ...base.cache import LruCache
from ...jobs.superres import MODELS
from ...raster.base import DerivedRaster, Raster
from ...raster.block_cache import read_by_blocks
from ...raster.grid import NativeGrid
from ...raster.native import recorded_scale
from ...raster.patch import Patch
from ...raster.windows import Window
from ...sources.sensors.identify import SENSOR_TAG
from ...sources.sensors.table import SENSORS

_WORKING_PIXEL_METRES = 2.0
"""Finer pixels are averaged up to about this, so that the network sees a whole building."""
_MAX_ENLARGEMENT = 10
_MIN_ROUGHNESS = 0.38
"""Sensors' imagery has a roughness of 0.41 to 0.65, and 0.31 to 0.38 once it is enlarged twice."""
_MIN_DIFFERENCES = 500
_CACHED_BLOCKS = 256


class WorkingPixels(DerivedRaster):
    """`source` in pixels `step` times as large, of which one is valid if any part of it is.

    The network knows only real imagery, and would lose the ponds of a smoother one. So what was
    enlarged, by Finescale or by any other program, goes back to its sensor's pixels.
    `enlargement` is how large those are, in pixels of `source`. The grid starts `padding` rows and
    columns before that of `source`.
    """

    def __init__(
        self,
        source: Raster,
        band: int,
        sample: Sequence[NDArray[np.float32]],
        pixel_size: float,
        max_size: float,
    ) -> None:
        """`sample` holds blocks of the sharpest `band`, with NaN for fill. Sizes are in metres."""
        super().__init__(source)
        native, is_interpolated = source.native_grids[band], False
        least = max(int(1.01 * _WORKING_PIXEL_METRES / pixel_size), 1)
        if source.tags.get("FINESCALE_MODEL") in MODELS:
            native = NativeGrid(recorded_scale(source))
        elif native.factor == 1:
            max_size = min(max_size, _sensor_metres(source, band))
            most = min(int(1.01 * max_size / pixel_size), _MAX_ENLARGEMENT)
            native = NativeGrid(interpolation_factor(sample, range(least, most)))
            is_interpolated = native.factor > 1
        self.enlargement, self.step = native.factor, max(native.factor, least)
        self.padding = native.padding if self.step == native.factor else (0, 0)
        self._source_window = source.grid.window.shifted(*self.padding)
        if self.step > 1:
            whole_pixels = self._source_window.coarser(self.step).finer(self.step)
            padded = source.grid.cropped(whole_pixels.relative_to(self._source_window))
            self.grid = padded.coarser(self.step)
        # The middle of an interpolated pixel is nearest the original; a mean would blur it again.
        is_middle = np.abs(np.arange(self.step) - (self.step - 1) / 2) < 1
        self._weights = np.where(is_middle | (not is_interpolated), 1, 1e-3).astype(np.float32)
        self._blocks: LruCache[Patch] = LruCache(_CACHED_BLOCKS)

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        """Return the stored values, or their means."""
        if self.step == 1:
            return self.source.read(window, bands)
        # Margins are wide in the scene's pixels, so their averages are kept for the next tile.
        side = min(max(1024 // self.step, 1), 128)
        return read_by_blocks(self._read_block, window, bands, side, self.grid.window, self._blocks)

    def _read_block(self, block: Window, bands: Sequence[int]) -> Patch:
        whole = block.finer(self.step)
        pixels = whole.intersection(self._source_window)
        patch = self.source.read(pixels.relative_to(self._source_window), bands)
        weights, values = np.zeros((2, len(bands), *whole.shape), np.float32)
        inside = (slice(None), *pixels.relative_to(whole).slices)
        weights[inside], values[inside] = patch.mask, np.where(patch.mask, patch.values, 0)
        weights *= np.outer(*(np.tile(self._weights, length) for length in block.shape))
        sums, totals = (
            block_reduce(array, (1, self.step, self.step)) for array in (values * weights, weights)
        )
        return Patch(sums / np.maximum(totals, 1e-9), totals > 0)


def _sensor_metres(source: Raster, band: int) -> float:
    """Return the largest pixel size that a band's sensor may have; infinite if it is unknown.

    Imagery in its sensor's own pixels was not enlarged, however smooth its ground is.
    """
    role, keys = source.bands[band].role, source.tags.get(SENSOR_TAG, "").split()
    bands = (each for key in keys if key in SENSORS for each in SENSORS[key].bands)
    return max((b.resolution or math.inf for b in bands if b.role == role), default=math.inf)


def interpolation_factor(blocks: Sequence[NDArray[np.float32]], steps: range) -> int:
    """Return about how many times (rows, columns) `blocks` were enlarged by interpolation, or 1.

    It is one more than the last of `steps` at which their means are smoother than real imagery.
    Smaller steps can be rough again, from rounding to whole numbers.
    """
    smooth = (step + 1 for step in reversed(steps) if _roughness(blocks, step) < _MIN_ROUGHNESS)
    return next(smooth, 1)


def _roughness(blocks: Sequence[NDArray[np.float32]], step: int) -> float:
    """Return the mean second difference over one pixel, as a share of that over two.

    Pixels are first averaged `step` by `step`. It is 1/4 for a smooth surface, and 1 for noise or
    if there is too little to tell by.
    """
    near = far = 0.0
    count = 0
    for block in blocks:
        means = block_reduce(block, step, np.mean, np.nan)
        for rows in (means, means.T):
            twice = 2 * rows[2:-2]
            pairs = np.abs([rows[1:-3] + rows[3:-1] - twice, rows[:-4] + rows[4:] - twice])
            pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
            near, far, count = near + pairs[0].sum(), far + pairs[1].sum(), count + pairs[0].size
    return near / far if far and count >= _MIN_DIFFERENCES else 1
