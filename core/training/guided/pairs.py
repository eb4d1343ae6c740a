"""Bands and a guide of the same pixel size, from which Wald's protocol makes training data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from ...base.feedback import Feedback
from ...raster.base import BandSubset, Cropped, Raster
from ...raster.grid import NativeGrid
from ...raster.in_memory import ArrayRaster
from ...raster.native import NativePixels
from ...raster.overlap import overlap_window
from ...raster.windows import Window
from ...superres.degradation import BOX_MTF
from ...superres.degraded import Degraded
from ...superres.guided.placement import PlacedGuide
from ...superres.guided.registration import MTF, laplacian

_MIN_CORRELATION = 0.8
_WINDOW = 40
"""The side of the windows that `varied` cuts, in coarse pixels."""


@dataclass(frozen=True)
class Pair:
    """The bands to restore from their degraded copy, and the guide for that."""

    truth: ArrayRaster
    guide: ArrayRaster
    recorded: ArrayRaster | None = None
    """The coarse pixels, if they are not just the degraded truth."""
    unchanged: ArrayRaster | None = None
    """The guide before changes were planted in it, if any were."""

    def cropped(self, window: Window) -> Pair:
        """Return the pair with its truth cut to `window`. The guide and `recorded` stay whole."""
        return replace(self, truth=ArrayRaster.of(Cropped(self.truth, window)))

    def coarse(self, ratio: int) -> ArrayRaster:
        """Return `recorded` if there is one, or else the truth degraded `ratio` times."""
        return self.recorded or ArrayRaster.of(Degraded(self.truth, ratio, MTF))


def wald_pair(bands: Raster, finer: Raster, ratio: int, shift: ArrayLike = (0, 0)) -> Pair:
    """Return a pair whose truth is `bands`, and whose guide is `finer` degraded to their grid.

    `finer` has pixels `ratio` times smaller than those of `bands`. It is laid on them to the
    nearest of its pixels, and then moved by `shift` of them along rows and columns.
    """
    grid = bands.grid.finer(ratio)
    placed = PlacedGuide(finer, grid, Feedback()).read_mirrored(grid.window, ratio)
    guide = Degraded(ArrayRaster(shifted(placed, shift), grid), ratio, MTF)
    return Pair(ArrayRaster.of(bands), ArrayRaster.of(guide))


def shifted(image: NDArray[Any], shift: ArrayLike, order: int = 3) -> NDArray[Any]:
    """Return (bands, rows, columns) moved by a spline, with their NaN left in place."""
    if not np.any(shift):
        return image
    filled = np.where(np.isnan(image), np.nanmean(image, (1, 2), keepdims=True), image)
    moved = [ndimage.shift(band, shift, order=order, mode="reflect") for band in filled]
    return np.asarray(np.stack(moved) + image * 0)


def by_native_grid(raster: Raster) -> dict[int, Raster]:
    """Return the data bands as rasters of their real pixels, keyed by their repeat factor.

    In a 10 m Sentinel-2 stack, key 1 holds the 10 m bands and key 2 the 20 m bands at 20 m. Of two
    groups with one factor, the one with more bands is kept.
    """
    groups: dict[NativeGrid, list[int]] = {}
    for band in raster.data_bands:
        groups.setdefault(raster.native_grids[band], []).append(band)
    return {
        grid.factor: NativePixels(raster, bands, grid)
        if grid.factor > 1
        else BandSubset(raster, bands)
        for grid, bands in sorted(groups.items(), key=lambda group: len(group[1]))
    }


def resolution_pairs(raster: Raster) -> dict[int, Pair]:
    """Return a `wald_pair` for each coarser group of bands, guided by the finest bands.

    The key is the ratio of their pixel sizes: 2 for Sentinel-2's 20 m bands.
    """
    groups = by_native_grid(raster)
    finest = min(groups)
    return {
        factor // finest: wald_pair(bands, groups[finest], factor // finest)
        for factor, bands in groups.items()
        if factor > finest and factor % finest == 0
    }


def near_infrared_pair(narrow: ArrayRaster, finer: Raster, rng: np.random.Generator) -> Pair | None:
    """Return a random window's pair in which Sentinel-2's real B8A is to become B8.

    `narrow` holds B8A alone at 20 m, and `finer` B2, B3, B4 and B8 at 10 m, in that order. The
    truth is B8 fitted to B8A's brightness, and the guide B2 to B4. It returns None if there are
    gaps, or the detail of B8 does not correlate with that of B8A.
    """
    recorded = ArrayRaster.of(Cropped(narrow, random_window(narrow, _WINDOW, rng)))
    grid = recorded.grid.finer(2)
    *visible, wide = PlacedGuide(finer, grid, Feedback()).read_mirrored(grid.window, 2)
    seen = ArrayRaster.of(Degraded(ArrayRaster(wide[None]), 2, MTF)).values
    details = [laplacian(image).ravel() for image in (seen, recorded.values)]
    if not (np.isfinite(details).all() and np.corrcoef(details)[0, 1] > _MIN_CORRELATION):
        return None
    # The two bands differ a little in colour, which shows in their means and not in their detail.
    gain = np.polyfit(seen.ravel(), recorded.values.ravel(), 1)[0]
    offset = ndimage.gaussian_filter(recorded.values[0] - gain * seen[0], 1.0)
    truth = gain * wide + ndimage.zoom(offset, 2, mode="reflect", grid_mode=True)
    guide = ArrayRaster(np.stack(visible), grid)
    return Pair(ArrayRaster(truth[None].astype(np.float32), grid), guide, recorded)


def split_bands(image: ArrayRaster, rng: np.random.Generator, pan: float = 0.5) -> Pair:
    """Return a random pair from one image of two or more bands, with noise added to the guide.

    Either some bands are the truth and the others the guide, or, with the probability `pan`, all
    are the truth and the guide is a pan band mixed from neighbouring ones.
    """
    order = rng.permutation(len(image.values))
    count = int(rng.integers(1, len(order)))
    truth, guide = image.values[order[:count]], image.values[order[count:]]
    if rng.random() < pan:
        first = int(rng.integers(len(order) - 1))
        mixed = image.values[first : first + int(rng.integers(2, 4))]
        weights = rng.uniform(0.3, 1, len(mixed)).astype(np.float32)
        truth, guide = image.values, np.einsum("b,brc->rc", weights, mixed)[None]
    steps = np.abs(np.nan_to_num(np.diff(guide, axis=2))).mean(axis=(1, 2), keepdims=True)
    noise = rng.standard_normal(guide.shape, np.float32) * steps * 0.3 * 30 ** -rng.random()
    return Pair(ArrayRaster(truth, image.grid), ArrayRaster(guide + noise, image.grid))


def by_two_sensors(pair: Pair, rng: np.random.Generator) -> Pair:
    """Return a pair on one grid at half its size, as two sensors of random sharpness would see it.

    Their pixels may lie apart, so that each has its own aliasing, as Landsat's pan band has.
    """
    shift, sharpness = rng.choice((0, 0, 0.5, -0.5, 1), 2), rng.uniform(0.35, 0.64)
    guide = ArrayRaster(shifted(pair.guide.values, shift), pair.guide.grid)
    mtfs = sharpness, sharpness * rng.uniform(0.55, 1.1)
    return Pair(*(ArrayRaster.of(Degraded(r, 2, mtf)) for r, mtf in zip((pair.truth, guide), mtfs)))


def random_window(raster: Raster, side: int, rng: np.random.Generator) -> Window:
    """Return a random square of a raster, cut to its edges."""
    top, left = (int(rng.integers(max(n - side, 0) + 1)) for n in raster.grid.window.shape)
    return Window(top, left, top + side, left + side).intersection(raster.grid.window)


def window_side(ratio: int) -> int:
    """Return the side of the windows that `varied` cuts from the truth."""
    return min(_WINDOW * ratio, 24 * max(ratio, 6))


def varied(pair: Pair, ratio: int, rng: np.random.Generator) -> Pair:
    """Return a random window of a pair, augmented for training at `ratio`.

    Its guide may be moved, blurred, sharpened, changed or unrelated, and its truth may be blurred
    or have glint. Noisy or block-averaged coarse pixels may be set as `recorded`.
    """
    pair = pair.cropped(random_window(pair.truth, window_side(ratio), rng))
    guide = _under(pair.guide, pair.truth, 4 * ratio)
    kind = rng.random()
    if kind < 0.18:
        shift = rng.uniform(-1, 1, 2) if kind < 0.14 else rng.choice((-0.5, 0.5), 2)
        guide.values = shifted(guide.values, shift, int(rng.choice((1, 3, 3))))
    elif kind < 0.26:
        guide.values = guide.values - laplacian(guide.values) * rng.uniform(-0.08, 0.1)
    # The truth is degraded as if it were mirrored at its edges, so the guide must end there too.
    pair = replace(pair, guide=_under(guide, pair.truth, 0))
    kind = rng.random()
    if kind < 0.25:
        pair = _with_glint(pair, rng) if kind < 0.05 else _softened(pair, rng)
    kind = rng.random()
    if kind < 0.15:
        pair = replace(pair, recorded=_noisy(pair.coarse(ratio), rng))
    elif kind < 0.21:
        pair = replace(pair, recorded=ArrayRaster.of(Degraded(pair.truth, ratio, BOX_MTF)))
    kind = rng.random()
    if kind < 0.02:
        return with_unrelated_guide(pair)
    return with_changes(pair, rng, rng.uniform(0.02, 0.2)) if kind < 0.3 else pair


def _under(guide: ArrayRaster, truth: ArrayRaster, margin: int) -> ArrayRaster:
    """Return the part of `guide` that covers `truth`, with `margin` pixels around it."""
    under = overlap_window(guide.grid, truth.grid).buffered(margin)
    return ArrayRaster.of(Cropped(guide, under.intersection(guide.grid.window)))


def _noisy(coarse: ArrayRaster, rng: np.random.Generator) -> ArrayRaster:
    """Return the pixels with a sensor's noise, and errors of resampling that grow with contrast."""
    power = ndimage.gaussian_filter(laplacian(coarse.values) ** 2, (0, 1, 1))
    power += np.nanmedian(power, (1, 2), keepdims=True) * rng.uniform(0, 2)
    noise = rng.normal(0, rng.uniform(0.03, 0.1), power.shape) * np.sqrt(power)
    return ArrayRaster((coarse.values + noise).astype(np.float32), coarse.grid)


def _softened(pair: Pair, rng: np.random.Generator) -> Pair:
    """Return the pair with some bands of its truth blurred, as short-wave infrared often is."""
    sigmas = rng.uniform(0.35, 0.55) * (rng.random(len(pair.truth.values)) < 0.5)
    truth = np.stack(list(map(ndimage.gaussian_filter, pair.truth.values, sigmas)))
    return replace(pair, truth=ArrayRaster(truth, pair.truth.grid))


def _with_glint(pair: Pair, rng: np.random.Generator) -> Pair:
    """Return the pair with bright specks in its truth, which the guide lacks."""
    truth = pair.truth.values
    specks = (rng.random(truth.shape[1:]) < 1e-3) * rng.exponential(5, truth.shape[1:])
    glint = ndimage.gaussian_filter(specks, 0.5) * np.nanstd(truth, (1, 2), keepdims=True)
    return replace(pair, truth=ArrayRaster((truth + glint).astype(np.float32), pair.truth.grid))


def with_changes(pair: Pair, rng: np.random.Generator, share: float = 0.15) -> Pair:
    """Return a copy with made-up ponds, fields, clouds and gaps over about `share` of the guide."""
    guide = pair.guide.values.copy()
    _, rows, columns = guide.shape
    low, middle, high = np.nanquantile(guide[:, ::3, ::3], (0.005, 0.5, 0.995), axis=(1, 2))
    area = 0
    while area < share * rows * columns:
        side = min(int(np.exp(rng.uniform(np.log(4), np.log(48)))), rows, columns)
        top, left = (int(rng.integers(length - side + 1)) for length in (rows, columns))
        place = guide[:, top : top + side, left : left + side]
        top, left = (int(rng.integers(length - side + 1)) for length in (rows, columns))
        elsewhere = pair.guide.values[:, top : top + side, left : left + side]
        texture = elsewhere - middle[:, None, None]
        kinds = (
            low[:, None, None] + 0.03 * texture,
            elsewhere,
            place + ((high - low) * rng.normal(0, 0.25, len(guide)))[:, None, None],
            (2 * high - middle)[:, None, None] + texture * rng.choice((0.03, 1)),
            np.full_like(place, np.nan),
        )
        kind = rng.choice(len(kinds), p=(0.36, 0.27, 0.21, 0.12, 0.04))
        cover = _blob(side, rng)
        np.copyto(place, place + cover * (kinds[kind] - place), where=cover > 0.02)
        area += side * side // 2
    return replace(pair, guide=ArrayRaster(guide, pair.guide.grid), unchanged=pair.guide)


def with_unrelated_guide(pair: Pair) -> Pair:
    """Return the pair with its guide rotated by 180 degrees, so that it shows other ground."""
    return replace(pair, guide=ArrayRaster(pair.guide.values[:, ::-1, ::-1], pair.guide.grid))


def _blob(side: int, rng: np.random.Generator) -> NDArray[Any]:
    """Return the cover, from 0 to 1, of a turned ellipse or rectangle inside a square."""
    rows, columns = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    angle, power = rng.uniform(0, np.pi), rng.choice((2, 12))
    along = rows * np.cos(angle) + columns * np.sin(angle)
    across = (columns * np.cos(angle) - rows * np.sin(angle)) * rng.uniform(1, 2)
    inside = np.abs(along) ** power + np.abs(across) ** power < 0.75**power
    return np.asarray(ndimage.gaussian_filter(inside.astype(np.float32), 0.6))
