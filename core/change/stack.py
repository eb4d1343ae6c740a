"""The dates of a series on one grid, and what they say together about each pixel."""

from __future__ import annotations

import datetime
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray

from ..lakes.detect.modelled import FineWater, ModelledWater
from ..raster.base import Band, BandSubset, Raster
from ..raster.encoding import Encoding
from ..raster.grid import Grid
from ..raster.patch import Patch
from ..raster.windows import Window
from .alignment import read_aligned, to_degrees
from .scene_water import FRACTION, FULL, PROBABILITY, UNSEEN
from .scenes import SeriesScene

EXTENT, MEAN, VARIANCE, FREQUENCY = range(4)
"""The bands of a `Composite`."""
SURE = 0.9
"""Water of this probability is believed from one date, and in winter shadow."""

_LOW_SUN_DEGREES = 38
_FEW_DATES = 3


@dataclass(frozen=True)
class Day:
    """The scenes of one date, the finest and clearest first."""

    date: datetime.date
    scenes: Sequence[SeriesScene]
    has_low_sun: bool

    @property
    def pixel_m(self) -> float:
        """The side of the pixels of its coarsest scene that shows any ground."""
        sizes = (scene.facts.pixel_m for scene in self.scenes if scene.observed_share)
        return max(sizes, default=self.finest_pixel_m)

    @property
    def finest_pixel_m(self) -> float:
        """The side of its finest scene's pixels."""
        return self.scenes[0].facts.pixel_m

    def read(self, grid: Grid, *more: int) -> NDArray[np.uint8] | None:
        """Return (layers, rows, columns) on `grid`, or None if the day's scenes lie off it.

        The layers are water fraction, probability and any `more` bands, from 0 to `FULL` or
        `UNSEEN`; then 1 where a scene coarser than the finest filled in. Each scene fills the gaps
        of those before it. A threshold is taken as sure, except under a low sun.
        """
        merged = None
        for scene in self.scenes:
            water = read_aligned(scene, grid, (FRACTION, PROBABILITY, *more))
            if water is None:
                continue
            if self.has_low_sun and not scene.facts.is_modelled:
                np.minimum(water[1], int(0.85 * FULL), out=water[1])
            is_coarser = scene.facts.pixel_m > 1.1 * self.finest_pixel_m
            water = np.concatenate([water, np.full_like(water[:1], is_coarser)])
            merged = water if merged is None else np.where(merged[0] == UNSEEN, water, merged)
        return merged


def group_by_day(scenes: Sequence[SeriesScene], grid: Grid) -> list[Day]:
    """Return one `Day` for each date of `scenes`, in order of time.

    Every scene must be mapped and dated. `grid` gives only the latitude, for the sun's height.
    """
    latitude = None
    if grid.crs and grid.crs.is_projected:
        centre = grid.affine @ (grid.width / 2, grid.height / 2)
        latitude = to_degrees(grid.crs).transform(*centre)[1]
    ordered = sorted(scenes, key=lambda s: (s.date, round(s.facts.pixel_m), -s.observed_share))
    return [
        Day(
            date, list(group), latitude is not None and _noon_sun(date, latitude) < _LOW_SUN_DEGREES
        )
        for date, group in groupby(ordered, lambda scene: scene.date)
        if date
    ]


def _noon_sun(date: datetime.date, latitude: float) -> float:
    """Return the sun's height at noon in degrees."""
    declination = -23.44 * math.cos(2 * math.pi * (date.timetuple().tm_yday + 10) / 365.25)
    return 90 - abs(latitude - declination)


def observations(
    days: Sequence[Day], grid: Grid, *more: int
) -> Iterator[tuple[int, NDArray[np.uint8]]]:
    """Yield the index and `Day.read` of each day that touches `grid`, one at a time."""
    for number, day in enumerate(days):
        if (water := day.read(grid, *more)) is not None:
            yield number, water


class Composite(Raster):
    """Each pixel's greatest believable water fraction, its mean and variance, and its wet share.

    Water is believed if it is sure, or seen on two dates with a high sun, or if the pixel has too
    few such dates to say otherwise. The wet share leaves out dates on which the pixel is dry but
    doubtful, as under grey ice. Values run from 0 to 1, and are NaN where never seen.
    """

    def __init__(self, days: Sequence[Day], grid: Grid, check: Callable[[], None]) -> None:
        self._days, self._check = days, check
        self.label, self.grid, self.tags, self.block_size = "the series", grid, {}, 1024
        self.bands = tuple(map(Band, ("greatest extent", "mean", "variance", "water frequency")))
        self.encoding = Encoding(np.dtype(np.float32), math.nan)

    @property
    def valid_share(self) -> float:
        """A guess at what takes room on disk, since a sample would read every date."""
        return 0.1

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        """Return the bands `EXTENT`, `MEAN`, `VARIANCE` or `FREQUENCY`, computed anew each time."""
        sure, first, second, winter = np.zeros((4, *window.shape), np.uint8)
        seen_count, sunny_count, wet_count, sunny_wet = np.zeros((4, *window.shape), np.uint16)
        total, squares = np.zeros((2, *window.shape), np.uint32)
        doubtful_count = np.zeros_like(seen_count)
        grid = self.grid.cropped(window)
        for number, (fraction, probability, _) in observations(self._days, grid):
            self._check()
            seen = fraction != UNSEEN
            fraction *= seen
            seen_count += seen
            total += fraction
            squares += np.square(fraction, dtype=np.uint16)
            doubtful_count += seen & (fraction == 0) & (probability >= FULL // 2)
            is_wet = fraction >= FULL // 2
            wet_count += is_wet
            np.maximum(sure, fraction * (probability >= SURE * FULL), out=sure)
            if self._days[number].has_low_sun:
                np.maximum(winter, fraction, out=winter)
                continue
            sunny_count += seen
            sunny_wet += is_wet
            np.maximum(second, np.minimum(first, fraction), out=second)
            np.maximum(first, fraction, out=first)
        unsure = np.where(sunny_count > _FEW_DATES, second, np.where(sunny_count, first, winter))
        extent, count = np.maximum(sure, unsure), np.maximum(seen_count, 1).astype(np.float32)
        wet = np.where(extent >= FULL // 2, wet_count, sunny_wet)
        mean = total / (FULL * count)
        variance = (squares / (FULL**2 * count) - mean**2).clip(0)
        layers = extent / np.float32(FULL), mean, variance, wet / (count - doubtful_count).clip(1)
        values = np.stack([layers[band] for band in bands]).astype(np.float32)
        values[:, seen_count == 0] = np.nan
        return Patch(values, np.isfinite(values)).simplified()


class StoredComposite(Raster):
    """A `Composite` that was written to `path`."""

    def __init__(self, composite: Composite, path: Path) -> None:
        self.label, self.grid, self.tags = composite.label, composite.grid, composite.tags
        self.bands, self.encoding, self.path = composite.bands, composite.encoding, path

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        """Read from the file, which is opened anew so that threads share nothing."""
        with rasterio.open(self.path) as file:
            area = (window.top, window.bottom), (window.left, window.right)
            values = file.read([band + 1 for band in bands], window=area)
        return Patch(values, np.isfinite(values)).simplified()


class GreatestExtent(ModelledWater):
    """A composite's extent in place of the model's water, for the lake mapper to outline."""

    def __init__(self, composite: Raster) -> None:
        self.raster = self.fraction = BandSubset(composite, [EXTENT])
        self.block_size, self.description, self.is_estimate = 1024, "the series", False

    def read_fine(self, window: Window) -> FineWater:
        """Return the extent as both the fraction and the probability."""
        patch = self.raster.read(window, [0])
        extent = np.nan_to_num(patch.values[0])
        return FineWater(extent, extent, patch.mask[0])
