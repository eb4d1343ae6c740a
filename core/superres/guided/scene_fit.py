"""What guided sharpening learns once for a scene, from a bounded sample of blocks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ...base.feedback import Feedback
from ...raster.base import Raster
from ...raster.gaps import local_maximum
from ...raster.windows import Window
from ..degradation import BOX_MTF, blur_sigma
from .placement import PlacedGuide
from .registration import (
    MARGIN,
    MTF,
    Block,
    GuideView,
    ShiftField,
    band_offsets,
    excess_blur,
    laplacian,
    match_blocks,
    sensor_variance,
)
from .spectrum import Spectrum

MAX_COMPONENTS = 4
"""The regression takes this many combinations of the guide's bands."""

_BLOCKS_PER_AXIS = 5
_MIN_SIDE = 26
_ENOUGH_BLOCKS, _MIN_MATCHES = 4, 2
_MTFS = (0.2, 0.25, MTF, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, BOX_MTF)
"""Those that a sensor may be found to have. A much softer one would have its noise amplified."""
_BLUR_DOUBT = 0.04
"""Times the ratio: the standard error of a blur's measured variance, in fine pixels squared."""
_MIN_PIXELS = 30
_WHITENING_FLOOR = 0.1
"""As a share of the largest variance. Weaker components, which are mostly noise, stay weak."""
_MIN_EXCESS = 0.05
"""By how much a prediction must add to the bands' variance for the ground to count as changed."""
_CHANGED_FIT = 0.6
"""Changed ground is left out of the scene's fit if that cuts what is unexplained to this share."""
_FINER_RIDGE, _MAX_CHANGE = 300.0, 0.1
"""Finer detail is noisier, so it may change the gains by no more than this share."""
_MAX_SPREAD = 1e4
"""Normalised values are clipped to this, so that one wild pixel cannot overflow the regression."""


@dataclass(frozen=True)
class SceneFit:
    """How a guide lies on some coarse bands, and how it explains them over the whole scene."""

    field: ShiftField
    spectra: tuple[Spectrum, ...]
    """The guide's, along rows and along columns."""
    mtf: float
    """That of the coarse sensor, as in `degrade`."""
    level: NDArray[Any]
    spread: NDArray[Any]
    """Each band's typical value, and the typical size of its Laplacian."""
    guide_level: NDArray[np.float32]
    mixing: NDArray[np.float32]
    """(components, guide bands): turns the guide into uncorrelated components of unit spread."""
    gains: NDArray[np.float32]
    """(2, components, bands): the regression of the Laplacians over the whole scene, and how it
    changes for their own Laplacians, which are nearer to the detail that is to be added."""
    summary: NDArray[np.float32]
    """(11, bands): the fields of the network's `Summary`."""

    @property
    def shift(self) -> tuple[float, float]:
        """The mean (rows, columns) by which the guide was off, in fine pixels."""
        rows, columns = self.field.mean.tolist()
        return rows, columns

    @property
    def explained(self) -> list[float]:
        """The share of each band's finest detail that the scene's gains explain, from 0 to 1."""
        return [1 - float(share) for share in self.summary[0]]

    def normalised(self, values: NDArray[Any], bands: Sequence[int]) -> NDArray[np.float32]:
        """Return (`values` - `level`) / `spread`, clipped, which is what the network takes.

        `values` are stored values as (bands, rows, columns), and `bands` their indexes from 0.
        """
        level, spread = (each[list(bands), None, None] for each in (self.level, self.spread))
        return np.asarray(limited((values - level) / spread), np.float32)


def limited(values: NDArray[Any]) -> NDArray[Any]:
    """Clip normalised values in place to what the regression can square, and return them."""
    return np.clip(values, -_MAX_SPREAD, _MAX_SPREAD, out=values)


def fit_scene(source: Raster, guide: PlacedGuide, ratio: int, feedback: Feedback) -> SceneFit:
    """Return the guide's shifts against `source`, and the regression of its bands on the guide.

    Both come from a sample of blocks. `guide` must lie on the grid of `source` made `ratio` times
    finer.
    """
    blocks, count = _sample(source, guide, ratio, feedback), len(source.bands)
    views = [GuideView(block, ratio) for block in blocks]
    matched = match_blocks(views)
    matches = list(matched.values())
    field = ShiftField(matches, guide.offset)
    guides, softness = [block.guide for block in blocks], -excess_blur(matches)
    doubt = _BLUR_DOUBT * ratio
    spectra = tuple(Spectrum.of(guides, axis + 1, softness[axis], doubt) for axis in (0, 1))
    guide_blur = np.array([spectrum.blur for spectrum in spectra])
    variance = sensor_variance(matches, ratio, guide_blur)
    mtf = min(_MTFS, key=lambda each: abs(blur_sigma(each) ** 2 - variance))
    blur = (min(variance, 0) + blur_sigma(mtf) ** 2 - blur_sigma(MTF) ** 2) * ratio**2 - guide_blur

    # Without a guide, the bands' spread still sets the expected error.
    images = [block.pixels for block in blocks] or [patch.with_nan() for patch in source.sample]
    spread = _spread(_flattened(list(map(laplacian, images))))
    # Where most of the guide is cloud or other ground, the rest is still of use.
    views = list(matched) if len(matched) >= _MIN_MATCHES else views
    shifts = field.at(np.reshape([view.centre for view in views] or [0, 0], (-1, 2)))
    pairs = [
        np.vstack([view.block.pixels / spread[:, None, None], view.degraded(shift, blur.mean())])
        for view, shift in zip(views, shifts)
    ]
    mixing, gains, unexplained, roughness = _regressions(
        pairs or [np.full((count + guide.band_count, 1, 1), np.nan)], count
    )
    aliasing = np.square(np.sin(np.pi * shifts)).mean(axis=0)
    rows: tuple[Any, ...] = (
        unexplained,
        roughness,
        blur_sigma(mtf) ** 2,
        *band_offsets(matches, count, blur),
        *(spectrum.falloff for spectrum in spectra),
        *(-2 * each.fraction or share for each, share in zip(spectra, aliasing)),
    )
    summary, kind = np.stack(np.broadcast_arrays(*rows)), source.encoding.float_type
    level = _level([block.pixels for block in blocks], count)
    guide_level = _level(guides, guide.band_count)
    return SceneFit(
        field, spectra, mtf, level.astype(kind), spread.astype(kind),
        *(each.astype(np.float32) for each in (guide_level, mixing, gains, summary)),
    )  # fmt: skip


def _sample(source: Raster, guide: PlacedGuide, ratio: int, feedback: Feedback) -> list[Block]:
    """Read evenly spread blocks in which both have pixels; more of them if few are found."""
    area = guide.window.coarser(ratio).intersection(source.grid.window)
    side = 48 if ratio <= 3 else 32
    blocks: list[Block] = []
    for count in () if area.is_empty else (_BLOCKS_PER_AXIS, 3 * _BLOCKS_PER_AXIS + 1):
        windows = [
            Window(top, left, bottom, right)
            for top, bottom in _spans(area.top, area.bottom, side, count)
            for left, right in _spans(area.left, area.right, side, count)
        ]
        blocks = []
        for window in windows:
            feedback.check()
            pixels = source.read(window, range(len(source.bands))).with_nan()
            if np.isfinite(pixels).any():
                fine = guide.read_mirrored(window.buffered(MARGIN).finer(ratio), 2 * ratio)
                inner = MARGIN * ratio
                if np.isfinite(fine[:, inner:-inner, inner:-inner]).all(axis=0).any():
                    blocks.append(Block(window, pixels, fine))
        if len(blocks) >= _ENOUGH_BLOCKS or len(windows) < _BLOCKS_PER_AXIS:
            break
    return blocks[:: max(len(blocks) // _BLOCKS_PER_AXIS**2, 1)]


def _spans(start: int, end: int, side: int, count: int) -> list[tuple[int, int]]:
    """Return up to `count` spans of at most `side` pixels or so, spread from `start` to `end`."""
    length = end - start
    if length <= side * count:
        edges = (
            np.linspace(start, end, min(max(length // _MIN_SIDE, 1), count) + 1)
            .astype(int)
            .tolist()
        )
        return list(pairwise(edges))
    starts = np.linspace(start, end - side, count).astype(int).tolist()
    return [(first, first + side) for first in starts]


def _flattened(images: Sequence[NDArray[Any]]) -> NDArray[np.float64]:
    """Return the pixels of (bands, rows, columns) images as (bands, pixels)."""
    return np.hstack([image.reshape(len(image), -1) for image in images]).astype(float)


def _regressions(pairs: Sequence[NDArray[Any]], count: int) -> tuple[NDArray[Any], ...]:
    """Return the `mixing` and `gains` of `SceneFit`, and each band's share left and roughness.

    `pairs` hold `count` normalised bands and then the degraded guide, with NaN in their gaps. The
    roughness is about 4 for what a blurred sensor sees of the ground, and up to 5.8 for noise.
    """
    once = list(map(laplacian, pairs))
    details = _flattened(once)
    mixing, gains, unexplained = _regression(details[:count], details[count:])
    unchanged = [_without_changes(image, gains.T @ mixing) for image in once]
    second = _regression(*np.split(_flattened(unchanged), [count]))
    if second[2].mean() < _CHANGED_FIT * unexplained.mean():
        once, details, (mixing, gains, unexplained) = unchanged, _flattened(unchanged), second
    finer = np.nan_to_num(_flattened(list(map(laplacian, once))))
    to_residuals = np.hstack([np.eye(count), -gains.T @ mixing])
    left, finer_left = to_residuals @ np.nan_to_num(details), to_residuals @ finer
    change = _finer_gains(finer_left, mixing @ finer[count:])
    largest = _MAX_CHANGE * np.linalg.norm(gains, axis=0) + 1e-9
    gains = np.stack([gains, change / np.maximum(np.linalg.norm(change, axis=0) / largest, 1)])
    return mixing, gains, unexplained, (_spread(finer_left) / _spread(left)).clip(2.5, 6)


def _without_changes(details: NDArray[Any], gains: NDArray[Any]) -> NDArray[Any]:
    """Return the Laplacians of bands and guide with NaN where the bands lack what `gains` predict.

    `gains` is (bands, guide bands), and `details` holds both in that order.
    """
    bands, guide = np.split(np.nan_to_num(details), [len(gains)])
    predicted = np.tensordot(gains, guide, 1)
    excess = ndimage.uniform_filter((predicted * (predicted - 2 * bands)).mean(axis=0), 3)
    return np.where(local_maximum(excess, 1) > _MIN_EXCESS, np.nan, details)


def _finer_gains(residuals: NDArray[Any], components: NDArray[Any]) -> NDArray[Any]:
    """Return the (components, bands) gains of a ridge regression of (bands, pixels) residuals.

    Both are Laplacians of Laplacians, so their typical size is about 4.
    """
    weight = 1 / (
        1 + (np.square(components).mean(axis=0) + np.square(residuals).mean(axis=0)) / 128
    )
    weighted = components * weight
    ridge = (_FINER_RIDGE + 0.02 * len(weight)) * np.eye(len(components))
    return np.asarray(np.linalg.solve(weighted @ components.T + ridge, weighted @ residuals.T))


def _level(images: Sequence[NDArray[Any]], count: int) -> NDArray[Any]:
    """Return each band's median over (bands, rows, columns) images with NaN in their gaps."""
    thinned = [image.reshape(count, -1)[:, ::37] for image in images]
    rows = (row[np.isfinite(row)] for row in np.hstack([np.zeros((count, 0)), *thinned]))
    return np.array([np.median(row) if row.size else 0.0 for row in rows])


def _spread(details: NDArray[Any]) -> NDArray[Any]:
    """Return the typical size of each row's finite, non-zero values, unmoved by a few wild ones."""
    spreads = []
    for row in np.abs(details):
        sizes = row[row > 0][::3]
        spreads.append(np.quantile(sizes, 0.8) if sizes.size else 1.0)
    return np.array(spreads)


def _regression(target: NDArray[Any], guide: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """Return the mixing, gains and shares left, from Laplacians as (bands, pixels) with NaN."""
    spread, size = _spread(guide), min(len(guide), MAX_COMPONENTS)
    present = np.isfinite(target).any(axis=1)
    usable = np.isfinite(target[present]).all(axis=0) & np.isfinite(guide).all(axis=0)
    if usable.sum() < _MIN_PIXELS:
        return (
            np.eye(size, len(guide)) / spread,
            np.zeros((size, len(target))),
            np.ones(len(target)),
        )
    target, guide = np.nan_to_num(target[:, usable]), guide[:, usable] / spread[:, None]
    # Clouds and glint in either image would otherwise decide the fit.
    weight = (1 + (np.square(guide).mean(axis=0) + np.square(target).mean(axis=0)) / 8) ** -0.5
    target, guide, count = target * weight, guide * weight, len(weight)
    values, vectors = np.linalg.eigh(guide @ guide.T / count)
    mixing = (vectors / np.sqrt(np.abs(values) + _WHITENING_FLOOR * values[-1] + 1e-12)).T
    if len(guide) > size:
        # Keep the combinations that explain the bands best, and then the strongest.
        cross = mixing @ guide @ target.T / count
        merit = cross @ cross.T + np.diag(1e-3 * values / (values[-1] + 1e-12))
        mixing = np.linalg.eigh(merit)[1][:, -size:].T @ mixing
    components = mixing @ guide
    normal = components @ components.T + 1e-3 * count * np.eye(size)
    gains = np.linalg.solve(normal, components @ target.T)
    left, total = (np.square(each).sum(axis=1) for each in (target - gains.T @ components, target))
    return mixing / spread, gains, (left + 1e-9) / (total + 1e-9)
