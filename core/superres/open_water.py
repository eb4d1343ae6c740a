"""Finding open water by its infrared band, where a model would sharpen little but noise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..base.ramp import ramp
from ..models.model import Model, Predictor, Tile
from ..raster.base import Raster
from ..raster.gaps import local_maximum
from ..raster.interpolation import CUBIC_RADIUS
from ..raster.patch import Patch
from ..sources.roles import role_of

_ROLES = ("nir", "nir08", "swir16")
"""Bands in which water is black, the best first."""
_DARK = 0.08, 0.05
"""The infrared reflectances between which bicubic's result fades in."""
_CALM = 0.07, 0.045
"""Likewise, the ranges of any band's reflectance: more than noise means shoals, plumes or boats."""
_USUAL_GAINS, _PLAUSIBLE = (1.0, 1e-4), (0.15, 1.0)
"""An unknown unit is taken for a usual one that puts the 99th percentile in this range."""
_BRIGHT_LAND = 0.4
"""The reflectance that the 99th percentile is taken for, where no usual unit fits."""


def sparing_water(
    predict: Predictor, model: Model, source: Raster, bands: Sequence[int]
) -> Predictor:
    """Return `predict` for tiles of `bands` of `source`, with bicubic's result on open water.

    Water is open where a pixel and all that bicubic reads around it are dark in the infrared and
    alike in each band, so shores stay the model's.
    Without such a band, or unless `model.falls_back`, nothing changes.
    """
    found = [i for role in _ROLES for i in source.data_bands if role_of(source.bands[i]) == role]
    if not (model.falls_back and found):
        return predict
    infrared = found[0]
    gain, offset = _to_reflectance(source, infrared)
    if gain <= 0:
        return predict
    gains = [(source.bands[index].reflectance or (gain,))[0] for index in bands]

    def water_share(tile: Tile) -> NDArray[Any]:
        if infrared in bands:
            patch = Patch(tile.values, tile.valid).select([bands.index(infrared)])
        else:
            patch = source.read(tile.window, [infrared])
        values = np.where(patch.mask[0], patch.values[0], -np.inf).astype(tile.values.dtype)
        brightest = np.where(patch.mask[0], local_maximum(values, CUBIC_RADIUS), np.inf)
        share = ramp(brightest * gain + offset, *_DARK)
        if share.any():
            for image, own in zip(tile.values, gains):
                spread = local_maximum(image, CUBIC_RADIUS) + local_maximum(-image, CUBIC_RADIUS)
                np.minimum(share, ramp(spread * own, *_CALM), out=share)
        return share

    return lambda tile, wanted: predict(replace(tile, water=water_share(tile)), wanted)


def _to_reflectance(source: Raster, index: int) -> tuple[float, float]:
    """Return a band's gain and offset to reflectance, or a rough guess; (0, 0) if none fits."""
    if known := source.bands[index].reflectance:
        return known
    pixels = np.concatenate([patch.values[index][patch.mask[index]] for patch in source.sample])
    middle, bright = np.percentile(pixels, (50, 99)) if pixels.size else (0, 0)
    for gain in _USUAL_GAINS:
        if _PLAUSIBLE[0] <= bright * gain <= _PLAUSIBLE[1]:
            return gain, 0
    return _BRIGHT_LAND / float(bright) if middle > 0 else 0, 0
