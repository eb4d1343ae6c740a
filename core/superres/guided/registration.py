"""Registering a fine guide to coarse bands by their content, whatever the bands of either."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, special

from ...raster.windows import Window
from ..degradation import blur_sigma

MTF = 0.3
"""The sharpness that is assumed of the coarse sensor, as in `degrade`, unless it is far off."""
SEARCH_RADIUS = 4
"""The largest shift that is found, in coarse pixels."""
MARGIN = SEARCH_RADIUS + 3
"""How many coarse pixels of guide a `Block` has on each side."""

_MIN_PIXELS = 60
_MIN_EXPLAINED = 0.08
_STEPS = 8
_BLOCK_NOISE = 0.04
"""In fine pixels: the error of a block's shift that its residuals do not show, as from shadows."""
_MIN_VARIATION = 0.05
_OFFSET_LIMITS = np.array([1, 1, 0.3, 0.3])
_BAND_PRIOR = np.diag([600.0, 600.0, 200.0, 200.0])
"""The precision of the prior that a band lies where the others do, as sharp as the guide."""
_MIN_VARIANCE = 0.35
_USUAL_BLUR = -0.05
"""In fine pixels squared: a guide's own blur makes it this much softer than the bands."""


class Block(NamedTuple):
    """A window of the coarse bands, with the guide over it and `MARGIN` around it."""

    window: Window
    pixels: NDArray[np.float32]
    """(bands, rows, columns), with NaN in gaps."""
    guide: NDArray[np.float32]
    """(guide bands, fine rows, fine columns), with NaN in gaps."""


class Match(NamedTuple):
    """How the guide fits one block. Pairs are (rows, columns), in fine pixels."""

    centre: NDArray[np.float64]
    shift: NDArray[np.float64]
    """Where the guide shows a pixel's ground, less where that pixel is."""
    variance: float
    """The squared standard error of `shift`."""
    blur: NDArray[np.float64]
    """The variance to add to that of a sensor with the usual `MTF`, for the best fit."""
    explained: float
    """The share of its detail that the guide explains, for the band where that is largest."""
    normal: NDArray[np.float64]
    right: NDArray[np.float64]
    """Each band's normal equations for `band_offsets`, as (bands, 4, 4) and (bands, 4)."""


class ShiftField:
    """A shift that varies smoothly over a scene, by Gaussian-process regression on matches.

    Without matches it is `default`.
    """

    def __init__(self, matches: Sequence[Match], default: NDArray[Any]) -> None:
        self.mean = np.asarray(default, float)
        self._centres, self._weights, self._length = np.zeros((0, 2)), np.zeros((0, 2)), 1.0
        if not matches:
            return
        centres, shifts, variances = map(np.array, zip(*(match[:3] for match in matches)))
        noise = variances + _BLOCK_NOISE**2
        distance = np.hypot(*(shifts - np.median(shifts, axis=0)).T)
        kept = distance <= 4 * np.median(distance) + 3 * np.sqrt(noise)
        centres, shifts, noise = centres[kept], shifts[kept], noise[kept]
        mean = np.average(shifts, axis=0, weights=1 / noise)
        # A shift within its own error is more likely none, which needs no resampling.
        significance = np.square(mean - self.mean).sum() * (1 / variances[kept]).sum()
        self.mean = self.mean + (mean - self.mean) * max(1 - 2 / max(significance, 1e-9), 0)
        signal = np.average(np.square(shifts - mean).mean(axis=1) - noise, weights=1 / noise)
        if len(shifts) >= 4 and signal > _MIN_VARIATION**2:
            self._fit(centres, shifts - self.mean, noise / (2 * signal))

    def _fit(self, centres: NDArray[Any], shifts: NDArray[Any], noise: NDArray[Any]) -> None:
        """Set the weights, at the correlation length with the least leave-one-out error."""
        self._centres, fits = centres, []
        for self._length in np.ptp(centres, axis=0).max() * np.array([1, 0.5, 0.3]):
            inverse = np.linalg.inv(self._kernel(centres) + np.diag(noise))
            weights = inverse @ shifts
            fits.append(
                (np.abs(weights / inverse.diagonal()[:, None]).sum(), self._length, weights)
            )
        _, self._length, self._weights = min(fits, key=lambda fit: fit[:2])

    @property
    def slope(self) -> float:
        """About the most that the shift changes from one fine pixel to the next."""
        steps = (self.at(self._centres + step) - self.at(self._centres) for step in np.eye(2))
        return max(float(np.abs(step).max(initial=0)) for step in steps)

    def at(self, points: NDArray[Any]) -> NDArray[np.float64]:
        """Return the (count, 2) shifts at (count, 2) points; both are (row, column) fine pixels."""
        return np.asarray(self.mean + self._kernel(points) @ self._weights)

    def _kernel(self, points: NDArray[Any]) -> NDArray[Any]:
        squared = np.square(points[:, None] - self._centres).sum(axis=2)
        return np.asarray(np.exp(-0.5 * squared / self._length**2))


def match_blocks(views: Sequence[GuideView]) -> dict[GuideView, Match]:
    """Return the match of each block that has one. Each search starts from the last match."""
    matches, last = {}, None
    for view in views:
        if match := _match(view, last):
            matches[view] = last = match
    return matches


def _match(view: GuideView, earlier: Match | None) -> Match | None:
    """Return the shift at which the degraded guide best explains a block; None if none is sure.

    Cross-correlation finds the whole coarse pixels. Gauss-Newton steps then refine shift and blur,
    with the bands regressed anew on the guide's bands at each.
    """
    block, ratio = view.block, view.ratio
    target = laplacian(block.pixels)
    found = np.r_[_whole_shift(view, target) * ratio, 0, 0].astype(float)
    if earlier and np.abs(earlier.shift - found[:2]).max() <= ratio / 2:
        found = np.r_[earlier.shift, earlier.blur]
    for _ in range(_STEPS):
        layers = laplacian(view.with_derivatives(found[:2], found[2:]))
        usable = np.isfinite(target).all(axis=0) & np.isfinite(layers[0]).all(axis=0)
        if usable.sum() < _MIN_PIXELS:
            return None
        normal, right, explained = _normal_equations(target[:, usable], layers[:, :, usable])
        if explained < _MIN_EXPLAINED:
            return None
        covariance = np.linalg.inv(normal.sum(axis=0) + 1e-3 * np.eye(4))
        step = (covariance @ right.sum(axis=0)).clip(-0.4 * ratio, 0.4 * ratio)
        right += normal @ np.r_[-step[:2], found[2:]]
        found += step
        found[2:] = found[2:].clip(-0.3 - (blur_sigma(MTF) * ratio) ** 2, 0.3 * ratio**2)
        if np.abs(found[:2]).max() > (SEARCH_RADIUS + 0.5) * ratio:
            return None
        if np.abs(step).max() < 0.03 * ratio:
            break
    # Residuals are correlated between neighbours and between bands.
    variance = float(covariance[0, 0] + covariance[1, 1]) * 2 * len(target)
    if variance >= (ratio / 6) ** 2:
        return None
    return Match(view.centre, found[:2], variance, found[2:], explained, normal, right)


def excess_blur(matches: Sequence[Match]) -> NDArray[np.float64]:
    """Return by how much the bands are softer than is usual beside the degraded guide.

    It is a variance along rows and along columns, in fine pixels squared, and 0 with no matches.
    """
    return np.median([match.blur - _USUAL_BLUR for match in matches] or [np.zeros(2)], axis=0)


def sensor_variance(matches: Sequence[Match], ratio: int, guide_blur: NDArray[Any]) -> float:
    """Return the variance of the coarse sensor's Gaussian blur, in coarse pixels squared.

    It is that of the usual `MTF`, unless the bands are much sharper or softer than the degraded
    guide; for a block average it is 0 or less. `guide_blur` is the variance that resampling added
    to the guide along each axis, in fine pixels squared.
    """
    usual = blur_sigma(MTF) ** 2
    if not matches:
        return usual
    excess = (excess_blur(matches) + guide_blur).mean() / ratio**2
    # A smaller difference may as well be the guide's, and changed ground makes bands look soft.
    unexplained = 1 - np.median([match.explained for match in matches])
    doubt = 0.15 / ratio**2 + 0.1 * usual + (0.4 * unexplained if excess > 0 else 0)
    share = np.clip(2 * (abs(excess) / doubt - 1), 0, 1)
    return float(usual + share * excess)


def band_offsets(matches: Sequence[Match], count: int, known: NDArray[Any]) -> NDArray[np.float64]:
    """Return how each of `count` bands differs from the registered guide, as (4, bands).

    The first two rows are its own (rows, columns) shift, in fine pixels. The others are the
    variances along those axes of the blur that would make the guide as sharp as the band, less the
    two that are `known`.
    """
    normal = sum((match.normal for match in matches), np.zeros((count, 4, 4)))
    right = sum((match.right for match in matches), -normal @ np.r_[0, 0, known])
    offsets = np.linalg.solve(normal + _BAND_PRIOR, right[..., None])[..., 0]
    return np.asarray(offsets.clip(-_OFFSET_LIMITS, _OFFSET_LIMITS).T)


class GuideView:
    """A block's guide as the coarse sensor would record it, at any shift and blur.

    `ratio` is the number of fine pixels across a coarse one.
    """

    def __init__(self, block: Block, ratio: int) -> None:
        self.block, self.ratio = block, ratio
        window = block.window.finer(ratio)
        self.centre = np.array([window.top + window.bottom, window.left + window.right]) / 2
        """The block's (row, column), in fine pixels."""
        valid = np.isfinite(block.guide).all(axis=0)
        self._gaps = None if valid.all() else (~valid).astype(np.float32)
        level = block.guide.reshape(len(block.guide), -1)[:, np.flatnonzero(valid)[::37]]
        self._guide = block.guide - level.mean(axis=1)[:, None, None]
        if self._gaps is not None:
            np.copyto(self._guide, 0, where=~valid)

    def degraded(self, shift: NDArray[Any], blur: float = 0.0) -> NDArray[Any]:
        """Return the guide, less its mean, on the coarse pixels as (guide bands, rows, columns).

        It is sampled `shift` (rows, columns) fine pixels further on, and is NaN where a gap is
        within the sensor's blur. `blur` is the variance added to that, in fine pixels squared.
        """
        down, across = (self._sensing(axis, shift[axis], blur) for axis in (0, 1))
        result = down @ self._guide @ across.T
        if self._gaps is not None:
            result[:, abs(down) @ self._gaps @ abs(across).T > 1e-3] = np.nan
        return np.asarray(result)

    def with_derivatives(self, shift: NDArray[Any], blur: NDArray[Any]) -> NDArray[Any]:
        """Return `degraded` and its derivatives, as (5, guide bands, rows, columns).

        The derivatives are by `shift` and then by `blur`, each along rows and then columns.
        """
        step = 0.1 * self.ratio
        matrices = []
        for axis in (0, 1):
            before, at, after = (
                self._sensing(axis, shift[axis] + offset, blur[axis]) for offset in (-step, 0, step)
            )
            # Blurring is diffusion: its derivative is half the second one along the axis.
            matrices.append(
                [at, (after - before) / (2 * step), (after + before - 2 * at) / (2 * step**2)]
            )
        down, across = matrices
        rows = [matrix @ self._guide for matrix in down]
        orders = ((0, 0), (1, 0), (0, 1), (2, 0), (0, 2))
        layers = np.stack([rows[i] @ across[j].T for i, j in orders])
        if self._gaps is not None:
            layers[:, :, abs(down[0]) @ self._gaps @ abs(across[0]).T > 1e-3] = np.nan
        return layers

    def _sensing(self, axis: int, shift: float, blur: float) -> NDArray[np.float32]:
        """Return the (coarse, fine) matrix of the sensor's weights along an axis."""
        ratio, count = self.ratio, self.block.window.shape[axis]
        reach = 2 * MARGIN * ratio + ratio
        # A narrow Gaussian would not move smoothly, so a wider one is sharpened instead.
        variance = (blur_sigma(MTF) * ratio) ** 2 + blur
        wider = max(variance, _MIN_VARIANCE)
        # Each fine pixel is a box, whose own variance of 1/12 the blur must then lack.
        edges = np.arange(-ratio, reach) - MARGIN * ratio - shift + 0.5
        below, side = special.ndtr(edges / np.sqrt(wider - 1 / 12)), (variance - wider) / 2
        weights = np.convolve(below[ratio:] - below[:-ratio], (side, 1 - 2 * side, side), "same")
        weights[np.abs(weights) < 1e-7] = 0
        matrix = np.zeros((count, self._guide.shape[1 + axis]), np.float32)
        rows = np.arange(count)[:, None]
        matrix[rows, rows * ratio + np.arange(reach)] = weights / weights.sum()
        return matrix


def laplacian(image: NDArray[Any]) -> NDArray[Any]:
    """Return four times each pixel, minus the sum of its four neighbours, over the last two axes.

    Edge pixels are repeated, so the shape stays. It is the network's `high_pass`.
    """
    image = np.pad(image, [(0, 0)] * (image.ndim - 2) + [(1, 1)] * 2, "edge")
    around = image[..., :-2, 1:-1] + image[..., 2:, 1:-1] + image[..., 1:-1, :-2]
    return np.asarray(4 * image[..., 1:-1, 1:-1] - around - image[..., 1:-1, 2:])


def _whole_shift(view: GuideView, target: NDArray[Any]) -> NDArray[Any]:
    """Return the shift in whole coarse pixels at which the two correlate best, of either sign."""
    guide = laplacian(view.degraded(np.zeros(2)))
    if min(target.shape[1:]) <= 3 * SEARCH_RADIUS:
        return np.zeros(2)
    ours, theirs = (fft.rfft2(_whitened(image)) for image in (target, guide))
    correlation = fft.irfft2(ours.conj()[:, None] * theirs, target.shape[1:])
    offsets = np.arange(-SEARCH_RADIUS, SEARCH_RADIUS + 1)
    score = np.square(correlation[:, :, offsets[:, None], offsets]).sum(axis=(0, 1))
    return np.take(offsets, np.unravel_index(score.argmax(), score.shape))


def _whitened(image: NDArray[Any]) -> NDArray[Any]:
    """Return up to three principal components, damped where they are large, as under clouds."""
    # Smoothing weakens the Laplacian's side lobes, which could pass for the peak.
    flat = ndimage.gaussian_filter(np.nan_to_num(image), (0, 0.7, 0.7)).reshape(len(image), -1)
    flat = flat / (flat.std(axis=1, keepdims=True) + 1e-30)
    values, vectors = np.linalg.eigh(flat @ flat.T / flat.shape[1])
    components = (vectors / np.sqrt(np.abs(values) + 0.1)).T[-3:] @ flat
    components /= np.sqrt(1 + np.square(components).mean(axis=0))
    return np.asarray(components.reshape(-1, *image.shape[1:]))


def _normal_equations(
    target: NDArray[Any], layers: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any], float]:
    """Return each band's equations for a step in shift and blur, and the best share explained.

    `target` is (bands, pixels), and `layers` (5, guide bands, pixels).
    """
    target = target / (target.std(axis=1, keepdims=True) + 1e-30)
    layers = layers / (layers[0].std(axis=1, keepdims=True) + 1e-30)
    weight = (1 + np.square(layers[0]).mean(axis=0) + np.square(target).mean(axis=0)) ** -0.5
    target, layers = target * weight, layers * weight
    guide, count = layers[0], target.shape[1]
    inverse = np.linalg.inv(guide @ guide.T + 1e-4 * count * np.eye(len(guide), dtype=np.float32))
    gains = target @ guide.T @ inverse
    residuals = target - gains @ guide
    total, left = np.square(target).mean(axis=1), np.square(residuals).mean(axis=1)
    slopes = gains @ layers[1:]
    slopes -= slopes @ guide.T @ inverse @ guide
    scale = (left + 0.01 * total + 1e-12)[:, None] ** -0.5
    jacobian = (slopes * scale).transpose(1, 0, 2).astype(float)
    right = np.einsum("bip,bp->bi", jacobian, residuals * scale)
    explained = float(((total - left) / (total + 1e-12)).max()) - len(guide) / count
    return jacobian @ jacobian.transpose(0, 2, 1), right, explained
