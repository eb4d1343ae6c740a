"""Statistics of a whole scene, taken from a sample, and the rescaling of pixels by them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..raster.windows import Window

MaskedBlock = tuple[NDArray[Any], NDArray[np.bool_]]
"""Values and their validity, each as (bands, rows, columns)."""
Sample = Sequence[MaskedBlock]
"""Blocks of the same bands from all over a scene."""

_DEFAULT_SHARPNESS = 3.28
"""The sharpness of block-averaged imagery, assumed where a scene is too small to measure it."""
_MIN_SHARPNESS_PIXELS = 64
_MAX_COVARIANCE_VALUES = 200_000
_WHITENING_EPSILON = 1e-3
"""A component with less than this share of the variance is not amplified any further."""


@dataclass(frozen=True)
class SceneStats:
    """Statistics of a scene's valid pixels, with one value or one row for each band."""

    means: NDArray[np.float64]
    gradients: NDArray[np.float64]
    """The mean absolute difference between neighbours. A flat band takes the others', or 1."""
    sharpnesses: NDArray[np.float64]
    """The log of how much stronger the finest detail is than slightly coarser; NaN if unknown."""
    covariance: NDArray[np.float64]
    """Of the bands' neighbour differences, divided by `gradients`, with outliers damped."""

    @classmethod
    def of(cls, blocks: Sample) -> SceneStats:
        """Measure the statistics on a sample of a scene."""
        stride = -(-sum(values.size for values, _ in blocks) // _MAX_COVARIANCE_VALUES) | 1
        nan = np.float64("nan")
        measured = [
            _band_stats([np.where(valid[b], values[b], nan) for values, valid in blocks], stride)
            for b in range(len(blocks[0][0]))
        ]
        means, gradients, sharpnesses, differences = map(np.array, zip(*measured))
        varied = gradients > 0
        gradients = np.where(varied, gradients, gradients[varied].mean() if varied.any() else 1.0)
        return cls(
            np.nan_to_num(means), gradients, sharpnesses, _covariance(differences, gradients)
        )

    def select(self, bands: Sequence[int] | NDArray[Any]) -> SceneStats:
        """Return the statistics of the bands with these indices, in that order."""
        rows = self.means, self.gradients, self.sharpnesses, self.covariance[:, bands]
        return SceneStats(*(row[bands] for row in rows))

    @property
    def sharpness(self) -> float:
        """The mean of `sharpnesses` over the bands where it is known."""
        known = self.sharpnesses[np.isfinite(self.sharpnesses)]
        return float(known.mean()) if known.size else _DEFAULT_SHARPNESS

    def conditioning(self, bands: Sequence[int] | NDArray[Any]) -> NDArray[np.float32]:
        """Return a network's conditioning vector for n band indices, which may repeat.

        Its 1 + 2 n² values are the sharpness, the matrix from the bands to their principal
        components, and the matrix back.
        """
        distinct, first, copies = np.unique(bands, return_index=True, return_inverse=True)
        stats, count = self.select(distinct), len(distinct)
        variances, axes = _principal_components(stats.covariance / count)
        mixing, unmixing = np.zeros((2, len(bands), len(bands)))
        # Halfway to whitening: colour is raised beside brightness, but its noise less so.
        gains = (variances + _WHITENING_EPSILON) ** -0.25
        mixing[:count, first] = (axes * gains).T / np.sqrt(count)
        unmixing[:, :count] = (axes * variances**0.25)[copies] * np.sqrt(count)
        return np.concatenate(([stats.sharpness], mixing.flat, unmixing.flat), dtype=np.float32)


class Preprocessor:
    """Normalises one scene's tiles for a conditioned network that takes `bands` bands."""

    def __init__(self, sample: Sample, bands: int) -> None:
        self.stats, self._sample = SceneStats.of(sample), sample
        self._order = np.resize(np.arange(len(self.stats.means)), bands)
        self._conditioning = self.stats.conditioning(self._order)

    def __call__(
        self, values: NDArray[Any], valid: NDArray[np.bool_] | None
    ) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.bool_] | None]:
        """Return pixels (bands, rows, columns), the scene's conditioning vector and the mask.

        Each band loses its mean and is divided by its mean gradient. Too few bands are repeated.
        """
        means, gradients = (
            statistic[self._order, None, None].astype(values.dtype)
            for statistic in (self.stats.means, self.stats.gradients)
        )
        pixels = ((values[self._order] - means) / gradients).astype(np.float32, copy=False)
        return pixels, self._conditioning, None if valid is None else valid[self._order]

    @property
    def sharpness(self) -> float:
        """The sharpness in the conditioning vector."""
        return float(self._conditioning[0])

    @sharpness.setter
    def sharpness(self, value: float) -> None:
        self._conditioning[0] = value

    def example(self) -> Sequence[Any]:
        """Return the normalised pixels, conditioning and mask of the sample's most valid block."""
        values, valid = most_valid_block(self._sample)
        return self(np.where(valid, values, 0).astype(float), valid)


@dataclass(frozen=True)
class Stretch:
    """A linear stretch: each band's `low` becomes 0 and `low + span` 1. Both are (bands, 1, 1)."""

    low: NDArray[np.float64]
    span: NDArray[np.float64]

    @classmethod
    def of(cls, blocks: Sample, percentiles: tuple[float, float]) -> Stretch:
        """Return the stretch between two percentiles of each band's valid pixels.

        `percentiles` run from 0 to 100. Where their values coincide, the span is the band's whole
        range, or else 1.
        """
        ends = []
        for band in range(len(blocks[0][0])):
            pixels = np.concatenate([values[band][valid[band]] for values, valid in blocks])
            pixels = pixels.astype(np.float64) if pixels.size else np.zeros(1)
            low, high = np.percentile(pixels, percentiles)
            ends.append((low, high - low or np.ptp(pixels) or 1.0))
        return cls(*np.transpose(ends)[..., None, None])

    def apply(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """Return (bands, rows, columns) stretched, without clipping."""
        return np.asarray((values - self.low) / self.span, np.float32)

    def undo(self, stretched: NDArray[Any]) -> NDArray[Any]:
        """Return stretched pixels in their original units."""
        return np.asarray(stretched * self.span + self.low)


def most_valid_block(sample: Sample) -> MaskedBlock:
    """Return the block with the most valid pixels."""
    return max(sample, key=lambda block: np.count_nonzero(block[1]))


def valid_parts(sample: Sample, side: int, count: int) -> Sample:
    """Return up to `count` evenly spread squares of at most `side` pixels, among the most valid."""
    parts = [
        (values[(..., *window.slices)], valid[(..., *window.slices)])
        for values, valid in sample
        for window in Window(0, 0, *values.shape[1:]).tiles(side)
    ]
    sizes = [np.count_nonzero(valid) for _, valid in parts]
    parts = [part for part, size in zip(parts, sizes) if 2 * size >= max(sizes)]
    count = min(count, len(parts))
    return [parts[(2 * step + 1) * len(parts) // (2 * count)] for step in range(count)]


def _principal_components(covariance: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return variances and axes, the strongest first. Each axis points along its largest band."""
    variances, axes = (part[..., ::-1] for part in np.linalg.eigh(covariance))
    largest = np.take_along_axis(axes, np.abs(axes).argmax(axis=0)[None], axis=0)
    return np.where(variances > 1e-12, variances, 0), axes * np.sign(largest)


def _covariance(differences: NDArray[Any], gradients: NDArray[Any]) -> NDArray[np.float64]:
    counts = np.isfinite(differences).sum(axis=1).clip(min=1)
    scaled = np.nan_to_num(differences / gradients[:, None])
    damped = scaled / np.hypot(1, scaled / 4) / np.sqrt(counts)[:, None]
    return np.asarray(np.einsum("ik,jk->ij", damped, damped))


def _band_stats(
    images: list[NDArray[np.float64]], stride: int
) -> tuple[float, float, float, NDArray[Any]]:
    """Return a band's mean, gradient, sharpness and every `stride`th difference. Gaps hold NaN."""

    def mean(parts: list[NDArray[Any]], min_count: int = 1) -> float:
        values = np.concatenate([part[np.isfinite(part)] for part in parts])
        return float(values.mean()) if values.size >= min_count else np.nan

    def detail(order: int) -> float:
        # Differences across both axes at once are blind to stripes and to straight edges along
        # the grid, and the root keeps a few bright roofs from deciding.
        crossed = (np.diff(np.diff(image, order, axis=0), order, axis=1) for image in images)
        return mean([np.sqrt(np.abs(part)) for part in crossed], _MIN_SHARPNESS_PIXELS)

    differences = np.concatenate([np.diff(i, axis=axis).ravel() for i in images for axis in (0, 1)])
    fine, coarse = detail(4), detail(1)
    sharpness = 2 * np.log(fine / coarse) if fine > 0 and coarse > 0 else np.nan
    subsample = differences[::stride].astype(np.float32)
    return mean(images), mean([np.abs(differences)]), sharpness, subsample
