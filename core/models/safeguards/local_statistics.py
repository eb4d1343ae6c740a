"""Sharpness and contrast around each pixel, so that each part of a mosaic is treated as its own."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...base.ramp import ramp
from ...raster.patch import Patch, repeat_pixels
from ...raster.windows import Window
from ..model import Tile
from ..normalisation import Preprocessor, Sample, SceneStats
from .detail import CELL, STENCIL_RADIUS, Detail, Map, at_pixels, band_correlation, moving_sum
from .fallback import network_weights, weight_by_sharpness
from .jpeg import jpeg_loss

_WIDE, _NARROW = (1,) * 9, (1, 2, 2, 2, 1)
"""Windows of cells. The wide one tells whether a place differs, and the narrow one by how much."""
RADIUS = (len(_WIDE) // 2 + 1) * CELL + CELL // 2 + STENCIL_RADIUS
"""How many pixels away a value can affect the local statistics."""

_SHARPER, _SOFTER = (0.12, 0.22), (-0.17, -0.32)
"""The differences from the scene's sharpness over which a place's own fades in. Smaller ones come
from what is on the ground. Too much deblurring costs more than too little, so they are unequal."""
_CORRECTION_BY_SHARPNESS = (2.4, 2.6, 2.8, 2.95, 3.18, 3.45), (0.0, 0.06, 0.0, 0.0, 0.06, -0.07)
"""The ground moves a measured sharpness by about 0.1. So it is drawn towards the common ones, 2.8
for a usual sensor and 3.3 for a block average, except where that would deblur more in doubt."""
_CAUTION_BY_PIXELS = (400, 2000), (0.15, 0.0)
"""The sharpness of a tiny raster is uncertain, so it is deblurred less."""
_ENOUGH_PIXELS = 100, 300
"""The valid pixels in the wide window over which its sharpness comes to be believed."""
_CONTRAST_POWER, _MIN_CONTRAST = 0.75, 0.1
"""The network also learns from contrast, so only part of it is divided out."""
_REFERENCE_QUANTILE, _REFERENCE_TOLERANCE = 0.75, 0.25
_CALM, _UNBLURRED = (0.43, 0.31), (2.87, 3.0)
"""The contrasts and sharpnesses over which a place comes to count as noise. A sensor's optics blur
the ground, and not its noise."""
_FAINT, _WHITE = (0.85, 0.7), (3.38, 3.5)
"""The same for stronger noise. White noise has a sharpness of 3.56."""
_CALM_WINDOW, _ENOUGH_CALM = (1,) * 5, (80, 200)
"""The window of pixels for contrast, and the calm pixels that the wide window must hold."""
_UNCORRELATED, _CORRELATION_WINDOW = (0.5, 0.3), (1,) * 7
"""The bands' correlation, as a share of the scene's, over which faint ground comes to count as
calm. Each band has its own noise."""
_MIN_CORRELATION, _ALIKE = 0.5, 0.8
"""Only bands with this correlation in the scene, and this share of the highest, are compared."""
_COMPRESSED, _UNCOMPRESSED = (0.25, 0.4), 3.35
"""The `jpeg_loss` over which imagery comes to be taken for compressed, and its sharpness then."""
_BICUBIC_BY_LOSS = (0.25, 0.6), (0.0, 0.6)
_TINY = 1e-3


class LocalMaps(NamedTuple):
    """What `LocalStatistics` finds in a tile."""

    conditioning: NDArray[np.float32]
    """For the network, as (3, rows, columns) over the tile's window: how much sharper than the
    scene each place is, its contrast as a share of the scene's, and a factor on the network's
    weight that falls where it is too soft for imagery."""
    bicubic: Map
    """The share of bicubic's result over that window: 1 on calm ground that shows only noise."""


class LocalStatistics:
    """A scene's statistics, and how each place differs from them, for a network of `bands` bands.

    The scene's are measured on the main imagery of its sample. Compressed imagery is taken for
    sharp, and partly interpolated.
    """

    def __init__(self, sample: Sample, bands: int, scale: int) -> None:
        sample, loss = _reference_part(sample), jpeg_loss(sample)
        self.preprocess, self._scale = Preprocessor(sample, bands), scale
        sharpnesses = self.preprocess.stats.sharpnesses
        self.weights = network_weights(sample, sharpnesses, scale)
        """Each band's `network_weights`."""
        # A smooth band must not make the others pass for blurred.
        shares = self.weights**2 * np.isfinite(sharpnesses)
        self._shares = shares / (shares.sum() or 1)
        self._compression = float(np.interp(loss, _COMPRESSED, (0, 1)))
        self._least_share = float(np.interp(loss, *_BICUBIC_BY_LOSS))
        self._sharpness = float(np.nan_to_num(sharpnesses) @ self._shares)
        pixels = sum(np.count_nonzero(valid.any(axis=0)) for _, valid in sample)
        if shares.any():
            caution = np.interp(pixels, *_CAUTION_BY_PIXELS)
            likely = float(_likely_sharpness(self._sharpness) + caution)
            self.preprocess.sharpness = likely + self._compression * max(_UNCOMPRESSED - likely, 0)
        self._fine_weights = np.exp(-np.nan_to_num(sharpnesses) / 2)
        self._alike, self._correlation = _alike_bands(self.preprocess.stats, self._shares > 0)

    def __call__(self, tile: Tile) -> LocalMaps:
        """Measure the tile and its surroundings."""
        if not self._shares.any():
            zeros = np.zeros(tile.values.shape[1:], np.float32)
            return LocalMaps(np.stack((zeros, zeros + 1, zeros + 1)), zeros)
        patch, window = tile.surroundings or (Patch(tile.values, tile.valid), tile.window)
        units = self.preprocess.stats.gradients
        detail = Detail.of(patch.values, patch.valid, units, self._shares, self._fine_weights)
        cells = detail.in_cells(window)
        wide, narrow = cells.in_windows(_WIDE), cells.in_windows(_NARROW)
        maps = np.stack([at_pixels(m, window, tile.window) for m in self._maps(wide, narrow)])
        # Interpolation keeps a 0 exact, and not a 1.
        maps[2] = 1 - maps[2]
        independent: Map | float = 0.0
        # An infrared band finds water more surely, and for less work.
        if tile.water is None and self._correlation > 0:
            factors = self._alike / units
            own = band_correlation(patch.values, detail.pixels, factors, _CORRELATION_WINDOW)
            independent = ramp(own / self._correlation, *_UNCORRELATED)
        noise = self._noise(detail, wide, independent, window, tile.window)
        return LocalMaps(maps, noise.clip(self._least_share))

    def _maps(self, wide: Detail, narrow: Detail) -> tuple[Map, Map, Map]:
        """Return each cell's relative sharpness and contrast, and what its weight loses."""
        difference, scene = _sharpness(wide), self.preprocess.sharpness
        certainty = np.maximum(ramp(difference, *_SHARPER), ramp(difference, *_SOFTER))
        certainty *= ramp(wide.pixels, *_ENOUGH_PIXELS) * (1 - self._compression)
        own = _likely_sharpness(self._sharpness + _sharpness(narrow)).astype(np.float32)
        sharper = (own - scene) * certainty
        contrast = _contrast(narrow).clip(_MIN_CONTRAST)
        usual = weight_by_sharpness(np.float32(scene), self._scale)
        lost = (usual - weight_by_sharpness(scene + sharper, self._scale)).clip(0) / (usual + _TINY)
        return sharper, contrast**_CONTRAST_POWER, lost.astype(np.float32)

    def _noise(
        self, detail: Detail, wide: Detail, independent: Map | float, window: Window, inner: Window
    ) -> Map:
        """Return how surely each pixel of `inner` holds only noise.

        `detail` lies at `window`, and so does `independent`: how surely the bands share no detail.
        """
        scene, place = self._sharpness, inner.relative_to(window).slices
        gradient, count = (moving_sum(m, _CALM_WINDOW) for m in (detail.gradient, detail.pixels))
        contrast = (gradient + _TINY) / (count + _TINY)
        faint = ramp(contrast, *_FAINT)
        calm = np.maximum(ramp(contrast, *_CALM), faint * independent)
        share: Map = calm[place]
        if share.any():
            # Only calm pixels count, so that a shore does not hide the water's noise.
            sums = Detail(*(part * calm for part in detail)).in_cells(window).in_windows(_WIDE)
            unblurred = ramp(scene + _sharpness(sums), *_UNBLURRED)
            unblurred *= ramp(sums.pixels, *_ENOUGH_CALM)
            share = share * at_pixels(unblurred, window, inner)
        white = ramp(scene + _sharpness(wide), *_WHITE) * ramp(_contrast(wide), *_FAINT)
        if white.any():
            share = np.maximum(share, at_pixels(white, window, inner) * faint[place])
        return share


def _reference_part(sample: Sample) -> Sample:
    """Return the sample with only the places valid that are as sharp as its main, sharp imagery.

    That is nearly all of an ordinary scene, and one kind of imagery of a mosaic. Places count by
    their contrast, so that the noise of calm water does not pass for sharp imagery.
    """
    windows = [Window(0, 0, *values.shape[1:]) for values, _ in sample]
    cells = [detail.in_cells(window) for detail, window in zip(_details(sample), windows)]
    wide = [each.in_windows(_WIDE) for each in cells]
    sharpnesses = [_sharpness(each) for each in wide]
    importance = [c.pixels * _contrast(w).astype(float) ** 3 for c, w in zip(cells, wide)]
    levels, shares = (np.concatenate(parts, axis=None) for parts in (sharpnesses, importance))
    if not shares.any():
        return sample
    level = np.quantile(levels, _REFERENCE_QUANTILE, weights=shares, method="inverted_cdf")
    kept = (repeat_pixels(np.abs(own - level) < _REFERENCE_TOLERANCE, CELL) for own in sharpnesses)
    return [(v, valid & mask[w.slices]) for (v, valid), mask, w in zip(sample, kept, windows)]


def _details(sample: Sample) -> list[Detail]:
    """Measure each block, with each band that varies in units of its gradient along some rows."""
    total, count = np.zeros((2, len(sample[0][0])))
    for values, valid in sample:
        usable = valid[:, ::3, 1:] & valid[:, ::3, :-1]
        steps = np.abs(np.diff(np.where(valid[:, ::3], values[:, ::3], 0).astype(float)))
        total += steps.sum(axis=(1, 2), where=usable)
        count += usable.sum(axis=(1, 2))
    units, weights = total / count.clip(1), (total > 0) / ((total > 0).sum() or 1)
    return [Detail.of(*block, units, weights) for block in sample]


def _alike_bands(stats: SceneStats, used: NDArray[np.bool_]) -> tuple[NDArray[np.bool_], float]:
    """Return those of the `used` bands that go with the most correlated pair, and how closely."""
    deviations = np.sqrt(np.diag(stats.covariance)).clip(_TINY)
    correlations = stats.covariance * np.outer(used / deviations, used / deviations)
    others = correlations * ~np.eye(len(used), dtype=bool)
    first = others.max(axis=1).argmax()
    alike = correlations[first] >= max(_ALIKE * others.max(), _MIN_CORRELATION)
    return alike, float(others[np.ix_(alike, alike)].sum() / max(alike.sum() ** 2 - alike.sum(), 1))


def _likely_sharpness(measured: float | Map) -> NDArray[Any]:
    return np.asarray(measured + np.interp(measured, *_CORRECTION_BY_SHARPNESS))


def _contrast(sums: Detail) -> Map:
    return (sums.gradient + 1) / (sums.pixels + 1)


def _sharpness(sums: Detail) -> Map:
    return 2 * np.log((sums.fine + _TINY) / (sums.coarse + _TINY))
