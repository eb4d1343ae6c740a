"""Giving way to interpolation on data that is unlike the imagery that the networks learned from."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..normalisation import Sample

_MIN_DIFFERENCES = 64
_MAX_LINES = 600
"""About how many rows, and as many columns, of the sample are measured."""
_GAUSSIAN_TAIL = 0.39
"""The tail weight of normally distributed differences."""

# Each pair holds the knots of a piecewise linear function. They were fitted to the training imagery
# and to synthetic surfaces, so that the weight seldom falls on imagery of MTF 0.2 or more.
_WEIGHT_BY_SHARPNESS = (1.0, 2.05, 2.35), (0.0, 0.25, 1.0)
_SHARPNESS_PENALTY_BY_TAIL = (0.41, 0.48), (0.4, 0.0)
"""A field without edges is more likely smooth by nature than blurred."""
_WEIGHT_BY_SLOPE = (0.6, 0.78, 1.6, 1.9), (1.0, 0.3, 0.3, 0.0)
_WEIGHT_BY_TAIL, _WEIGHT_BY_LOW_SLOPE = ((0.425, 0.45), (0.3, 1.0)), ((0.11, 0.19), (0.3, 1.0))
"""The larger counts. A field with neither edges nor large features is smoothed noise."""
_SLOPE_PER_SHARPNESS, _USUAL_SHARPNESS = 0.3, 2.9
"""Blur raises the slope as it lowers the sharpness."""
_WEIGHT_BY_CURVATURE = (0.02, 0.1), (0.0, 1.0)
_X2_WEIGHT_BY_SHARPNESS = (0.0, 1.5), (0.4, 1.0)
_X2_WEIGHT_BY_SLOPE = (1.0, 1.35), (1.0, 0.3)
"""The x2 networks were trained on softened imagery too, and deblur less."""


def network_weights(
    sample: Sample, sharpnesses: NDArray[np.float64], scale: int
) -> NDArray[np.float64]:
    """Return for each band the weight, from 0 to 1, of the network's result against interpolation.

    It falls if the finest detail is weaker than any sensor leaves it (`SceneStats.sharpnesses`), or
    if variation grows with distance as on a surface of heights and no edges explain that, or on
    smoothed noise, or on a plane. A band that is too small or too flat to measure gets 1.
    """
    slope_knots = _X2_WEIGHT_BY_SLOPE if scale == 2 else _WEIGHT_BY_SLOPE
    weights = np.empty(len(sharpnesses))
    for band, sharpness in enumerate(sharpnesses):
        slope, tail, curvature = _shape_statistics(sample, band)
        penalty = np.interp(tail, *_SHARPNESS_PENALTY_BY_TAIL)
        by_sharpness = weight_by_sharpness(sharpness - penalty, scale)
        by_slope = np.interp(slope - (tail - _GAUSSIAN_TAIL), *slope_knots)
        own_slope = slope + _SLOPE_PER_SHARPNESS * (sharpness - _USUAL_SHARPNESS)
        by_features = max(
            np.interp(tail, *_WEIGHT_BY_TAIL), np.interp(own_slope, *_WEIGHT_BY_LOW_SLOPE)
        )
        by_curvature = np.interp(curvature, *_WEIGHT_BY_CURVATURE)
        weights[band] = np.nanmin([float(by_sharpness), by_slope, by_features, by_curvature, 1])
    return weights


def weight_by_sharpness(sharpness: ArrayLike, scale: int) -> NDArray[np.float64]:
    """Return the network's weight, from 0 to 1, on imagery of each `sharpness`."""
    knots = _X2_WEIGHT_BY_SHARPNESS if scale == 2 else _WEIGHT_BY_SHARPNESS
    return np.asarray(np.interp(np.asarray(sharpness), *knots))


def _shape_statistics(sample: Sample, band: int) -> tuple[float, float, float]:
    """Return three statistics of a band's valid pixels, or NaN where they cannot be measured.

    The slope is that of the variogram of second differences from 2 to 4 pixels: the Hurst exponent,
    from 0 for white noise to 2 for a smooth surface. The tail weight is the log ratio of two means
    of differences across both axes, the quadratic and the root. Edges raise it. The curvature is
    the size of second differences beside first ones, which is 0 on a plane.
    """
    step = -(-sum(len(values[band]) for values, _ in sample) // _MAX_LINES)
    images = [np.where(valid[band], values[band], np.float64("nan")) for values, valid in sample]
    lines = [part[::step] for image in images for part in (image, image.T)]
    near, far = (
        _power_mean([a[:, 2 * lag :] - 2 * a[:, lag:-lag] + a[:, : -2 * lag] for a in lines], 0.5)
        for lag in (2, 4)
    )
    crossed = [np.diff(image[1::step] - image[:-1:step], axis=1) for image in images]
    tail = np.log(_power_mean(crossed, 2) / _power_mean(crossed, 0.5))
    gradient = _power_mean([np.diff(line) for line in lines], 0.5)
    return np.log2(far / near), tail, np.nan_to_num(near) / gradient


def _power_mean(parts: list[NDArray[np.float64]], power: float) -> float:
    """Return the power mean of the finite values' sizes; NaN if they are too few or all zero."""
    sizes = np.abs(np.concatenate([part[np.isfinite(part)] for part in parts]))
    if sizes.size < _MIN_DIFFERENCES or not sizes.any():
        return np.nan
    return float(np.mean(sizes**power) ** (1 / power))
