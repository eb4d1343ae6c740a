"""Local ridge regression of each band's finest detail on that of the degraded guide."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from .filters import Sensor, cell_filter, fill, high_pass, smooth, to_cells

FEATURES = 16
WIDE_VARIANCE, WIDE_SHARE_LEFT = 0, 12
"""Among the features, the logarithms of two things in the wide window: a band's variance, and the
share of all bands' variance that its gains leave."""

_WIDE = cell_filter((0.1, 0.25, 0.3, 0.25, 0.1))
"""The wide window. The narrow one is that of `to_cells`."""
_RIDGES = ((0.15, 0.05), (0.08, 0.03))
"""For the wide and the narrow window: a share of the guide's local variance, and of the scene's."""
_FLOOR = 1e-3


class Evidence(NamedTuple):
    """What the regression finds. K counts the guide's bands, and a cell is 2 x 2 coarse pixels."""

    gains: Tensor
    """(N, 4, K, bands, *cells): those of the scene, of a wide window and of a narrow one, and how
    the scene's change for finer detail."""
    features: Tensor
    """(N, bands, FEATURES, *cells): local variances and correlations, which say how each fits."""
    target: Tensor
    """(N, bands, *coarse): the `high_pass` of the bands."""
    predictors: Tensor
    """(N, K, *coarse): the `high_pass` of the degraded guide."""
    disagreement: Tensor
    """(N, 1, *coarse): how the scene's fit correlates with what it leaves, over all bands. It is
    negative where the guide shows something that the bands do not."""
    detail: Tensor
    """(N, K, *fine): what the coarse sensor would have missed of the guide."""

    def select(self, band: int) -> Evidence:
        """Return the evidence for one band, with a band axis of length 1."""
        only = slice(band, band + 1)
        gains, features, target = (
            self.gains[:, :, :, only],
            self.features[:, only],
            self.target[:, only],
        )
        return self._replace(gains=gains, features=features, target=target)


def regress(
    sensor: Sensor, pixels: Tensor, guide: Tensor, prior: Tensor, usable: Tensor | None
) -> Evidence:
    """Return the `Evidence` of local ridge regressions of each band's detail on the guide's.

    `pixels` is (N, bands, H, W) and `guide` (N, K, H * ratio, W * ratio); the caller scales both so
    that their `high_pass` has a variance of about 1 over the scene. Only pixels where the (N, 1, H,
    W) `usable` is 1 count. `prior` is (N, 2, K, bands): the scene's gains, and their change for
    finer detail. Each window's are drawn towards the wider's. Results are wrong within 8 coarse
    pixels of the edges, or for `detail` within 10.
    """
    if usable is None:
        degraded = sensor.degrade(guide)
        detail = guide - sensor.enlarge(degraded)
    else:
        mask = sensor.repeat(usable)
        degraded = sensor.degrade(guide * mask) / (1 - sensor.degrade(1 - mask)).clamp_min(1e-3)
        detail = (guide - sensor.enlarge(fill(degraded, usable))).mul_(mask)
    target, predictors = high_pass(pixels, usable), high_pass(degraded, usable)

    size, bands = predictors.shape[1], target.shape[1]
    explained = predicted(predictors, prior)
    residual = target - explained
    disagreement = band_mean(residual * explained) / (
        smooth(band_mean(residual.square() + explained.square())) + _FLOOR
    )
    narrow = [
        torch.cat(
            [to_cells(predictors[:, i, None] * predictors[:, : i + 1]) for i in range(size)], 1
        ),
        torch.stack([to_cells(predictors[:, i, None] * target) for i in range(size)], 1),
        to_cells(target.square()),
    ]
    pairs = [(row, column) for row in range(size) for column in range(row + 1)]
    gains = target.new_empty(len(target), 4, *narrow[1].shape[1:])
    gains[:, ::3] = prior[..., None, None]
    own, shared = [], []
    for level, (squares, crossed, variance) in enumerate((map(_WIDE, narrow), narrow)):
        matrix = {pair: squares[:, index, None] for index, pair in enumerate(pairs)}
        power = total_of(matrix[i, i] / size for i in range(size))
        ridge = power * _RIDGES[level][0] + _RIDGES[level][1]
        _solve(matrix, ridge, crossed + gains[:, level] * ridge[:, None], gains[:, level + 1])
        tried = gains[:, : level + 2].transpose(0, 1)
        fitted = _quadratic_form(matrix, tried)
        agreed = total_of(tried[:, :, i] * crossed[:, i] for i in range(size)).mul_(2)
        left, variance = (variance - agreed).add_(fitted).clamp_min_(0), variance + _FLOOR
        own += [variance.log(), agreed[0] / (variance + fitted[0])]
        own += (left + _FLOOR).div_(variance).log_().unbind()
        widest = left[1 - level : 2].unbind()
        pooled = [(band_mean(each) + _FLOOR) / band_mean(variance) for each in widest]
        shared += [(power + _FLOOR).log(), *map(torch.log, pooled)]
    # What is as rough as white noise has a large second Laplacian beside its first.
    rough = to_cells(high_pass(residual, usable).square_()) / 16
    own += [
        (rough + _FLOOR).div_(left[0] + _FLOOR).log_(),
        (fitted[0] + _FLOOR).div_(variance).log_(),
    ]
    features = torch.stack([*own, *(each.expand(-1, bands, -1, -1) for each in shared)], 2)
    return Evidence(gains, features, target, predictors, disagreement, detail)


def predicted(predictors: Tensor, prior: Tensor) -> Tensor:
    """Return the (N, bands, H, W) that the scene's gains make of (N, K, H, W) predictors."""
    gains = prior[:, 0, :, :, None, None].unbind(1)
    return total_of(each * gain for each, gain in zip(predictors.split(1, 1), gains))


def total_of(terms: Iterable[Tensor]) -> Tensor:
    """Return the sum of tensors, added in order into the first, so that all tiles round alike."""
    return reduce(Tensor.add_, terms)


def band_mean(image: Tensor) -> Tensor:
    """Return the mean over the bands of (N, bands, H, W), as (N, 1, H, W)."""
    return total_of(band / image.shape[1] for band in image.split(1, 1))


def _quadratic_form(matrix: dict[tuple[int, int], Tensor], gains: Tensor) -> Tensor:
    """Return the variance of the fit that each of (count, N, K, bands, *cells) gains gives."""
    terms = []
    for row in range(gains.shape[2]):
        term = gains[:, :, row] * matrix[row, row]
        for column in range(row):
            term += gains[:, :, column] * (2 * matrix[row, column])
        terms.append(term.mul_(gains[:, :, row]))
    return total_of(terms)


def _solve(
    matrix: dict[tuple[int, int], Tensor], ridge: Tensor, right: Tensor, out: Tensor
) -> None:
    """Solve (matrix + ridge I) out = right in every cell, by an LDL decomposition.

    `matrix` holds the lower triangle as (N, 1, H, W); `right` and `out` are (N, K, bands, H, W).
    """
    size = right.shape[1]
    lower: dict[tuple[int, int], Tensor] = {}
    scaled: dict[tuple[int, int], Tensor] = {}
    for row in range(size):
        for column in range(row + 1):
            entry = matrix[row, column] + ridge if row == column else matrix[row, column]
            for inner in range(column):
                entry = entry - lower[row, inner] * scaled[column, inner]
            scaled[row, column] = entry
            if column < row:
                lower[row, column] = entry / scaled[column, column]
                right[:, row] -= lower[row, column] * right[:, column]
    for row in reversed(range(size)):
        torch.div(right[:, row], scaled[row, row], out=out[:, row])
        for later in range(row + 1, size):
            out[:, row] -= lower[later, row] * out[:, later]
