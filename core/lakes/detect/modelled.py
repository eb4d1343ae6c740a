"""The water model's view of a raster, as the lake mapper needs it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...raster.base import BandSubset, Raster
from ...raster.geodesy import pixel_size_metres
from ...raster.windows import Window
from ...superres.superresolved import ESTIMATE_TAG

_MIN_SUBPIXEL_METRES = 3.0
"""Finer imagery is traced at its own pixels, which already resolve a shore."""


class FineWater(NamedTuple):
    """A window of the water model's results, as (rows, columns) arrays that are 0 where unseen."""

    fraction: NDArray[np.float32]
    """The share of water in each cell. Cells are the pixels, or a whole number of times finer."""
    probability: NDArray[np.float32]
    """For each pixel, the probability that it holds real water."""
    seen: NDArray[np.bool_]


class ModelledWater:
    """The water that the shipped model finds in `raster`.

    `roles` gives band indexes that overrule the raster's own. `fraction` is the one-band raster of
    water fraction, `scale` times finer than `raster`.
    """

    enlargement = 1
    """How many of the pixels of `raster` span one of its sensor's."""

    def __init__(
        self, raster: Raster, roles: Mapping[str, int], device: str = "auto", scale: int = 1
    ) -> None:
        # PyTorch takes seconds to load, and a threshold needs none.
        from ...models.water.raster import FRACTION, WaterMap
        from .guided_swir import guided_swir

        self.raster = raster
        self._map = WaterMap(raster, device, 1, roles, guided_swir)
        finer = self._map if scale == 1 else WaterMap(raster, device, scale, roles, guided_swir)
        self.fraction: Raster = BandSubset(finer, [FRACTION])
        # The network's activations set the peak of memory, so blocks are below its cheapest size.
        self.block_size, self.description = self._map.block_size * 5 // 8, self._map.description
        self.enlargement = self._map.pixels.enlargement
        self.is_estimate = scale > 1 or ESTIMATE_TAG in raster.tags
        is_coarse = min(pixel_size_metres(raster)) > 0.99 * _MIN_SUBPIXEL_METRES
        self._has_subpixels = is_coarse and ESTIMATE_TAG not in raster.tags

    def read_fine(self, window: Window) -> FineWater:
        """Return the water fraction, probability and seen pixels of a window of `raster`.

        Each call runs the model. The fraction is 4 times finer than the other two, unless the
        pixels are under 3 m or already super-resolved.
        """
        if self._has_subpixels:
            return FineWater(*self._map.read_native(window))
        patch = self._map.read(window, range(2))
        fraction, probability = np.where(patch.mask, patch.values, np.float32(0))
        return FineWater(fraction, probability, patch.mask[0])
