"""Moving shores by a pan band, whose pixels are at most half as wide as the others'."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ...base.feedback import Feedback
from ...networks.water import box_sum
from ...raster.base import BandSubset, Raster
from ...raster.resampling import Warped
from .pixels import WorkingPixels
from .product import product_of

PAN_HALO = 3
"""How far, in the scene's pixels, a refined shore depends on its surroundings."""

_FIT_RADIUS = 3
_NOISE_SHARE = 0.003
"""Of its values, pan is taken to be at least this noisy, even where it is saturated."""
_GAIN, _DAMPING = 3.0, 10.0
"""The gain undoes the smoothing; the damping discounts a pan band in which land is as varied."""


def pan_band(scene: Raster, pixels: WorkingPixels) -> Raster | None:
    """Return the pan band of `scene`, or of its product, on a grid twice as fine as `pixels`.

    A stack's pan band counts only if the other bands were enlarged to it. None if there is none.
    """
    product = product_of(scene)
    finest = product and product.finest_bands()
    pan: Raster | None = finest if finest and [b.name for b in finest.bands] == ["pan"] else None
    for index, (band, native) in enumerate(zip(scene.bands, scene.native_grids)):
        if band.role == "pan" and native.factor < pixels.enlargement:
            pan = BandSubset(scene, [index])
    return pan and Warped(pan, pixels.grid.finer(2), Feedback(), nearest=False)


def refine_shores(fraction: NDArray[np.float32], pan: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the water `fraction` with the detail of `pan` along its shores.

    `pan` is (rows, columns) in any units, with NaN where it is of no use. `fraction` is twice as
    fine. Around each pixel, pan is regressed on the fraction. What the fit leaves moves the shore,
    as far as pan tells water from land there; water may be the darker or the brighter.
    """
    fine, values = (torch.from_numpy(array)[None, None] for array in (fraction, pan))
    known, values = values.isfinite().float(), values.nan_to_num()
    water = functional.avg_pool2d(fine, 4, 2, 1, count_include_pad=False)

    def local_mean(image: Tensor, radius: int) -> Tensor:
        return box_sum(image * known, radius) / box_sum(known, radius).clamp_(min=1)

    terms = torch.cat([water, values, water * water, values * values, water * values])
    mean_water, mean_pan, water_square, pan_square, product = local_mean(terms, _FIT_RADIUS)
    covariance = product - mean_water * mean_pan
    slope = covariance / (water_square - mean_water**2 + 1e-3)
    unexplained = (pan_square - mean_pan**2 - slope * covariance).clamp_(min=0)
    unexplained += (_NOISE_SHARE * mean_pan) ** 2
    means = local_mean(torch.cat([water, values]), 1)
    detail = values - means[1] - slope * (water - means[0])
    shift = _GAIN * known * detail * slope / (slope**2 + _DAMPING * unexplained + 1e-12)
    # Ground that is wholly dry or wholly wet stays so.
    shift *= (12 * means[0] * (1 - means[0])).clamp_(max=1)
    shift = functional.interpolate(shift, scale_factor=2.0, mode="bilinear")
    return shift.add_(fine).clamp_(0, 1)[0, 0].numpy()
