"""Each lake's area on each date, with its error and the share of the lake that was observed."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.features import rasterize
from scipy.ndimage import distance_transform_edt

from ..base.feedback import Feedback, ForwardingFeedback, Progress
from ..base.parallel import thread_map
from ..io.vector.features import Features
from ..lakes.clipping import ClipLayers, complement
from ..lakes.detect.uncertainty import area_error
from ..lakes.projection import ConformalProjection
from ..raster.base import Raster
from ..raster.grid import Grid
from ..raster.windows import Window
from .scene_water import BRIGHTNESS, FULL, UNSEEN
from .stack import EXTENT, MEAN, VARIANCE, Day, observations

MIN_OBSERVED = 0.5
"""A lake of which less was seen has no area on that date."""
OVERLOOKED_PIXELS = 2
"""Where no water was found, a pond of this size may still have been there."""

_TILE = 1024
_MAX_TILE_VALUES = 300_000
"""Tiles shrink until one holds no more lakes times dates than this."""
_MAX_MARGIN = 16
_UNCLEAR_SHARE = 0.2
_HAZY_SHARE, _MIN_HAZY_PIXELS = 0.08, 500
_MIXED_SENSOR_FACTOR = 1.4
_USUALLY_WET, _DOUBTFUL = 0.85, 0.1
_MAX_COARSER_SHARE = 0.25
_RING_PIXELS = 3
"""The width of the land around a lake against which its darkness is measured."""


class _Sums(NamedTuple):
    """Sums over the pixels of a lake that a date saw. Those of `ring` lie on the land around it."""

    water: Any
    extent: Any
    mean: Any
    """Of the pixels' mean water fraction over all dates."""
    core: Any
    """Of a weight that is 1 in open water, and about 0 in mixed pixels."""
    core_probability: Any
    doubt: Any
    coarser_extent: Any
    """Of the extent that only a coarser scene of that day saw."""
    variance: Any
    """Of the fraction's variance over all dates, by which the next two are weighted."""
    varying_water: Any
    varying_brightness: Any
    ring: Any
    ring_brightness: Any


class Measurements(NamedTuple):
    """Some lakes of a series. All but `lakes`, their indexes, are (lakes, dates)."""

    lakes: NDArray[np.intp]
    area: NDArray[np.float64]
    """In m², with an estimate for the hidden part; NaN if too little was seen."""
    error: NDArray[np.float64]
    """The m² within which the true area lies nine times in ten."""
    observed: NDArray[np.float64]
    """The share of the lake's greatest extent that was seen."""
    probability: NDArray[np.float64]
    """That the water which was seen is real."""
    pixel_m: NDArray[np.float64]
    """The side of the pixels that saw the lake, which a day's scenes need not share."""
    wetness: NDArray[np.float64]
    """The water fraction of the lake's ground that is wet on some dates only; NaN if unseen."""
    darkness: NDArray[np.float64]
    """How much darker that ground is in near infrared than the land around, from 0 to 1; or NaN."""


def measure_lakes(
    lakes: Features,
    days: Sequence[Day],
    composite: Raster,
    clip: ClipLayers,
    feedback: Feedback,
    span: tuple[float, float],
) -> Iterator[Measurements]:
    """Yield the lakes' areas on every date, in groups that hold each lake once, in any order.

    `lakes` are the greatest extents in the CRS of `composite`, with the field `perimeter_m`. Water
    counts toward the nearest lake within a coarse pixel, so neither a blur nor a small shift loses
    any. Progress is reported within `span`.
    """
    grid, outlines = composite.grid, lakes.geometries
    if not len(lakes):
        return
    ground = _box(grid, grid.window)
    projection = ConformalProjection(grid.crs, shapely.get_coordinates(ground), composite.label)
    cell_m2 = (grid.affine.a * projection.metres_per_unit(projection.project(outlines))) ** 2
    left_out = clip.rivers(projection, ground, _Quiet(feedback))
    if (region := clip.region(projection.source, ground)) is not None:
        left_out = np.append(left_out, complement(region, ground))
    margin = min(math.ceil(0.99 * max(day.pixel_m for day in days) / grid.affine.a), _MAX_MARGIN)
    tree, left_out_tree = shapely.STRtree(outlines), shapely.STRtree(left_out)
    tiles = list(_tiles(grid.window, grid, tree, margin + _RING_PIXELS, len(days)))
    remaining = np.bincount(np.concatenate([near for _, near in tiles]), minlength=len(lakes))

    def sum_tile(task: tuple[Window, NDArray[np.intp]]) -> NDArray[np.float64]:
        tile, near = task
        erased = left_out[left_out_tree.query(_box(grid, tile))]
        zones = _zones(outlines[near], erased, grid, tile, margin)
        return _zone_sums(zones, len(near), days, composite, tile, feedback)

    progress = Progress(feedback, len(tiles), "Measuring lakes", span)
    unfinished: dict[int, NDArray[np.float64]] = {}
    with thread_map(sum_tile, tiles) as results:
        for (_, near), sums in zip(tiles, results):
            remaining[near] -= 1
            for row in np.flatnonzero(np.isin(near, list(unfinished))):
                sums[row] += unfinished.pop(near[row])
            is_done = remaining[near] == 0
            unfinished.update(zip(near[~is_done], sums[~is_done]))
            if (done := near[is_done]).size:
                sums = sums[is_done] * cell_m2[done, None, None]
                yield _estimate(done, sums, lakes.fields["perimeter_m"][done], days)
            progress.advance()


class _Quiet(ForwardingFeedback):
    """Drops the warnings that outlining the lakes has given already."""

    def warn(self, text: str) -> None:
        pass


def _box(grid: Grid, window: Window) -> Any:
    corners = (window.left, window.bottom), (window.right, window.top)
    return shapely.box(*grid.affine @ corners[0], *grid.affine @ corners[1])


def _tiles(
    window: Window, grid: Grid, tree: shapely.STRtree, margin: int, dates: int, side: int = _TILE
) -> Iterator[tuple[Window, NDArray[np.intp]]]:
    """Yield the tiles that have lakes near, each with the indexes of those lakes."""
    for tile in window.tiles(side):
        near = np.sort(tree.query(_box(grid, tile.buffered(margin + 1))))
        if len(near) * dates > _MAX_TILE_VALUES and side > 64:
            yield from _tiles(tile, grid, tree, margin, dates, side // 2)
        elif len(near):
            yield tile, near


def _zones(
    outlines: NDArray[Any], erased: NDArray[Any], grid: Grid, tile: Window, margin: int
) -> NDArray[np.int32]:
    """Return for each pixel of `tile` the number, from 1, of the lake that it belongs to, or 0.

    In the ring of land beyond `margin`, the number is negative.
    """
    outer = tile.buffered(margin + _RING_PIXELS + 1)
    shapes = list(zip(outlines, range(1, len(outlines) + 1)))
    place = {"out_shape": outer.shape, "transform": grid.window_transform(outer)}
    labels = rasterize(shapes, dtype="int32", **place)
    zones = np.zeros_like(labels)
    if labels.any():
        distance, nearest = distance_transform_edt(labels == 0, return_indices=True)
        zones = labels[tuple(nearest)] * (distance < margin + _RING_PIXELS + 0.5)
        zones[distance > margin + 0.5] *= -1
    if len(erased):
        zones[rasterize(list(erased), dtype="uint8", **place) > 0] = 0
    return np.asarray(zones[tile.relative_to(outer).slices])


def _zone_sums(
    zones: NDArray[np.int32],
    count: int,
    days: Sequence[Day],
    composite: Raster,
    tile: Window,
    feedback: Feedback,
) -> NDArray[np.float64]:
    """Return `_Sums` in pixels as (zones, dates + 1, sums). The last date is a full view."""
    sums = np.zeros((count, len(days) + 1, len(_Sums._fields)))
    lake, ring = _ZonePixels.of(zones), _ZonePixels.of(-zones)
    layers = composite.read(tile, [EXTENT, MEAN, VARIANCE]).values
    extent, mean, variance = np.nan_to_num(lake.pick(layers))
    variance *= extent > 0
    hazy_pixels = np.maximum(_HAZY_SHARE * lake.sizes, _MIN_HAZY_PIXELS)
    sums[lake.rows, -1, :3] = lake.sum([extent, extent, mean])
    for number, day_layers in observations(days, composite.grid.cropped(tile), BRIGHTNESS):
        feedback.check()
        stored = lake.pick(day_layers)
        # Where there is nearly always water, a doubtful "dry" is glint or haze.
        is_missing = (mean > _USUALLY_WET) & (stored[0] < FULL // 2)
        is_veiled = is_missing & (stored[1] > _DOUBTFUL * FULL)
        # If that covers much of a large lake, the rest of what is missing is its thickest part.
        is_hazy = lake.sum([is_veiled.astype(np.int32)])[:, 0] > hazy_pixels
        is_veiled |= is_missing & is_hazy.repeat(lake.sizes)
        seen = (stored[0] != UNSEEN) & ~is_veiled
        fraction, probability, brightness = stored[:3] * (seen / np.float32(FULL))
        is_inside = (extent >= 1) | ((extent >= 0.5) & (fraction == 0))
        doubt = np.minimum(probability, 1 - probability) * is_inside
        # Mixed pixels at the shore are doubtful in any lake, so its open water speaks for it.
        core = np.square(fraction * fraction)
        terms = [fraction, extent * seen, mean * seen, core, core * probability, doubt]
        terms += [extent * seen * stored[3], *(variance * [seen, fraction, brightness])]
        sums[lake.rows, number, :-2] = lake.sum(terms)
        water, brightness = ring.pick(day_layers[::2])
        is_land = (water == 0).astype(np.float32)
        sums[ring.rows, number, -2:] = ring.sum([is_land, is_land * brightness / FULL])
    return sums


class _ZonePixels(NamedTuple):
    """The flat indexes of a tile's pixels that lie in zones, zone after zone."""

    pixels: NDArray[np.intp]
    rows: NDArray[np.int32]
    """The number, less 1, of each zone that has pixels."""
    starts: NDArray[np.intp]
    sizes: NDArray[np.intp]

    @classmethod
    def of(cls, zones: NDArray[np.int32]) -> _ZonePixels:
        """Group the pixels whose number is positive."""
        pixels = np.flatnonzero(zones > 0)
        pixels = pixels[np.argsort(zones.ravel()[pixels], kind="stable")]
        numbers = zones.ravel()[pixels] - 1
        return cls(pixels, *np.unique(numbers, return_index=True, return_counts=True))

    def pick(self, layers: NDArray[Any]) -> NDArray[Any]:
        """Return (layers, pixels) from (layers, rows, columns)."""
        return layers.reshape(len(layers), -1).take(self.pixels, axis=1)

    def sum(self, terms: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """Return (zones, terms) from terms that have a value for each pixel."""
        return np.column_stack([np.add.reduceat(term, self.starts) for term in terms])


def _estimate(
    lakes: NDArray[np.intp], sums: NDArray[np.float64], perimeter: NDArray[Any], days: Sequence[Day]
) -> Measurements:
    """Turn `_zone_sums` in m² into areas. A hidden part is as full, for it, as the part seen."""
    seen, whole = (_Sums(*np.moveaxis(part, 2, 0)) for part in np.split(sums, [-1], axis=1))
    water, doubt, extent = seen.water, seen.doubt, whole.extent.clip(1e-6)
    observed, hidden = (seen.extent / extent).clip(0, 1), (extent - seen.extent).clip(0)
    guess = np.minimum((whole.mean - seen.mean).clip(0) * water / seen.mean.clip(1e-6), hidden)
    # Doubt is at most half a pixel each. Where it outweighs the water, the lake was not made out.
    is_unclear = doubt > np.maximum(water, _UNCLEAR_SHARE * extent)
    observed = np.where(is_unclear, (observed - 2 * doubt / extent).clip(0), observed)
    area = np.where((observed >= MIN_OBSERVED) & ~is_unclear, water + guess, np.nan)
    probability = seen.core_probability / seen.core.clip(1e-9)
    finest = np.array([day.finest_pixel_m for day in days])
    coarsest = np.array([day.pixel_m for day in days])
    pixel_m = np.where(seen.coarser_extent > _MAX_COARSER_SHARE * seen.extent, coarsest, finest)
    is_modelled = np.array([day.scenes[0].facts.is_modelled for day in days])
    shore = perimeter[:, None] * np.sqrt((area / extent).clip(0, 1))
    error = area_error(shore * pixel_m, 1.0, np.where(is_modelled, probability, np.nan))
    # Pixels of different sizes draw a shore differently, beyond the error of either.
    error = error * np.where(pixel_m > 1.5 * finest.min(), _MIXED_SENSOR_FACTOR, 1)
    error = np.maximum(error, np.where(area < pixel_m**2, OVERLOOKED_PIXELS, 0.5) * pixel_m**2)
    error += doubt * is_modelled + hidden / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        wetness, land = seen.varying_water / seen.variance, seen.ring_brightness / seen.ring
        darkness = 1 - seen.varying_brightness / seen.variance / land
    has_nir = np.array([all(scene.facts.has_nir for scene in day.scenes) for day in days])
    darkness = np.where(has_nir & np.isfinite(darkness), darkness, np.nan)
    return Measurements(lakes, area, error, observed, probability, pixel_m, wetness, darkness)
