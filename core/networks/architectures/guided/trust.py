"""Fixed rules for where the guide must not be used, whatever the network makes of it."""

from __future__ import annotations

import math

from torch import Tensor

from ....base.ramp import ramp
from .filters import Sensor, cell_filter, smooth, to_cells
from .regression import WIDE_SHARE_LEFT, WIDE_VARIANCE, Evidence, band_mean, predicted

_CONFIRMED = (0.38, 0.68)
"""Between these slopes of the bands on what the guide predicts, its detail fades in."""
_ALLOWANCE = 1.3
"""They are lowered by this times the share that the guide leaves unexplained over the scene."""
_FAINT = 0.08
"""A prediction with less variance than this cannot be checked against the bands."""
_UNRELATED_SCENE = (0.85, 0.95)
"""Between these shares of a band left unexplained over the scene, the guide is given up."""
_UNRELATED_AREA = (0.7, 0.85)
"""The same for all bands in an area of about 16 coarse pixels across."""
_TEXTURED = (math.log(0.04), math.log(0.15))
"""Below these variances of a band, as on water, the unguided model has nothing to add."""
_AREA = cell_filter((0.1, 0.15, 0.17, 0.16, 0.17, 0.15, 0.1))
_RIM = cell_filter((0.25, 0.5, 0.25))


def reject_changes(sensor: Sensor, evidence: Evidence, prior: Tensor, unexplained: Tensor) -> None:
    """Fade the guide out of `evidence`, in place, around edges that only the guide has.

    The network alone would let a little of such a change through, as least squares does. `prior` is
    as for `regress`, and `unexplained` is that of `Summary` for all bands, as (N, bands).
    """
    weight = _detail_weight(evidence, prior, unexplained)
    evidence.predictors.mul_(weight)
    evidence.detail.mul_(sensor.interpolate(weight))


def _detail_weight(evidence: Evidence, prior: Tensor, unexplained: Tensor) -> Tensor:
    """Return (N, 1, *coarse): 0 where the bands lack what the guide predicts, and else 1."""
    expected = predicted(evidence.predictors, prior)
    shown, whole = (smooth(band_mean(expected * x)) + _FAINT for x in (evidence.target, expected))
    slope = shown / whole
    for axis in (2, 3):
        slope = slope.minimum(slope.roll(1, axis)).minimum(slope.roll(-1, axis))
    return ramp(slope + unexplained.mean(1)[:, None, None, None] * _ALLOWANCE, *_CONFIRMED)


def fallback_weight(features: Tensor, unexplained: Tensor, missing: Tensor | None) -> Tensor:
    """Return the weight of one band's unguided estimate, as (N, 1, *cells); it is mostly just 0.

    It rises to 1 where the guide explains nothing of the scene or of a textured area, and around
    the coarse pixels where `missing` is 1. `features` are the band's in `Evidence`, and
    `unexplained` its own in `Summary`.
    """
    left = _AREA(features[:, :, WIDE_SHARE_LEFT].exp().clamp_max_(1))
    weight = ramp(_AREA(features[:, :, WIDE_VARIANCE]), *_TEXTURED) * ramp(left, *_UNRELATED_AREA)
    weight = weight.maximum(ramp(unexplained[..., None, None], *_UNRELATED_SCENE))
    return weight if missing is None else weight.maximum(ramp(_RIM(to_cells(missing)), 0, 0.25))
