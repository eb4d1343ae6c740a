"""NIQE (Mittal et al., 2013): how far an image's local statistics are from pristine imagery's.

The pristine model here is fitted on Finescale's training imagery, not on photographs:
`python -m finescale.core.quality.niqe FOLDER`.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from scipy.ndimage import gaussian_filter
from scipy.special import gamma

from ...models.catalogue import WEIGHTS

PATCH = 96
PRISTINE_FILE = WEIGHTS / "niqe_pristine.safetensors"

_LUMA = np.array([0.299, 0.587, 0.114]) * 255
_SHAPES = np.arange(0.2, 10.001, 0.001)
_MOMENT_RATIOS = gamma(2 / _SHAPES) ** 2 / (gamma(1 / _SHAPES) * gamma(3 / _SHAPES))
_MIN_RELATIVE_CONTRAST = 0.75
_NEIGHBOURS = ((0, 1), (1, 0), (1, 1), (1, -1))


def niqe(features: NDArray[np.float64]) -> float:
    """Return NIQE from (patches, 36) features. Lower is more natural; NaN with no patches."""
    if not len(features):
        return np.nan
    pristine = _pristine_model()
    gap = pristine["mean"] - features.mean(axis=0)
    own = np.cov(features, rowvar=False) if len(features) > 1 else 0
    precision = np.linalg.pinv((pristine["covariance"] + own) / 2, hermitian=True)
    return float(np.sqrt(gap @ precision @ gap))


def patch_features(
    rgb: NDArray[Any], valid: NDArray[np.bool_], limit: int = 0, side: int = PATCH
) -> NDArray[Any]:
    """Return (patches, 36) features of the square patches that are wholly valid and not flat.

    `rgb` is (3, rows, columns) from 0 to 1, `valid` is (rows, columns), and `side` is even. With
    `limit`, only up to that many of the sharpest are taken, as for the pristine model.
    """
    rows, columns = (length // side * side for length in valid.shape)
    if not (rows and columns):
        return np.empty((0, 36))
    grey = np.rint(np.tensordot(_LUMA, rgb, 1))[:rows, :columns]
    halved = (grey[::2, ::2] + grey[::2, 1::2] + grey[1::2, ::2] + grey[1::2, 1::2]) / 4
    (fine, deviation), (coarse, _) = _mscn(grey), _mscn(halved)
    chosen = np.flatnonzero(_patches(valid[:rows, :columns], side).all(axis=(1, 2)))
    if limit:
        contrast = _patches(deviation, side)[chosen].mean(axis=(1, 2))
        sharp = np.count_nonzero(contrast > _MIN_RELATIVE_CONTRAST * contrast.max(initial=0))
        chosen = chosen[np.argsort(-contrast)[: min(limit, sharp)]]
    scales = zip(_patches(fine, side)[chosen], _patches(coarse, side // 2)[chosen])
    found = np.reshape([[*map(_features, both)] for both in scales], (-1, 36))
    return np.asarray(found[np.isfinite(found).all(axis=1)])


def asymmetric_fit(values: NDArray[Any]) -> NDArray[np.float64]:
    """Fit a generalised Gaussian by its moments, along the last axis of `values`.

    Returns its shape, its left scale and its right scale along the first axis. They are NaN unless
    there are values of both signs.
    """
    sides = np.stack([np.minimum(values, 0), np.maximum(values, 0)])
    squares, sums = np.vecdot(sides, sides), sides.sum(axis=-1)
    with np.errstate(invalid="ignore"):
        left, right = np.sqrt(squares / (sides != 0).sum(axis=-1))
        skew = left / right
        ratio = (sums[1] - sums[0]) ** 2 / (squares.sum(axis=0) * values.shape[-1])
    ratio *= (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2
    shape = np.interp(ratio, _MOMENT_RATIOS, _SHAPES)
    factor = np.sqrt(gamma(1 / shape) / gamma(3 / shape))
    return np.array([shape, left * factor, right * factor])


@cache
def _pristine_model() -> dict[str, NDArray[Any]]:
    return load_file(PRISTINE_FILE)


def _patches(image: NDArray[Any], side: int) -> NDArray[Any]:
    """Cut an image of whole patches into (patches, side, side), row by row."""
    return image.reshape(len(image) // side, side, -1, side).swapaxes(1, 2).reshape(-1, side, side)


def _mscn(grey: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return each pixel less its local mean and over its local deviation, and that deviation."""
    mean, square = (gaussian_filter(x, 7 / 6, mode="nearest", radius=3) for x in (grey, grey**2))
    deviation = np.sqrt(np.abs(square - mean**2))
    # Rounding drops the noise that the filter leaves on flat ground.
    return np.round((grey - mean) / (deviation + 1), 9), deviation


def _features(patch: NDArray[Any]) -> NDArray[np.float64]:
    """Return 2 features of a patch's own values, and 4 of their products with each neighbour."""
    products = (patch * np.roll(patch, neighbour, axis=(0, 1)) for neighbour in _NEIGHBOURS)
    shape, left, right = asymmetric_fit(np.reshape([patch, *products], (-1, patch.size)))
    mean = (right - left) * gamma(2 / shape) / gamma(1 / shape)
    paired = np.column_stack([shape, mean, left, right])[1:]
    return np.concatenate([[shape[0], (left[0] + right[0]) / 2], paired.ravel()])
