"""From each lake's areas over time to its kind of change and its trend.

Arrays are (lakes, dates) or (lakes,). Areas are in m², and times in years.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from .measure import OVERLOOKED_PIXELS, Measurements
from .stack import SURE, Day

Array = NDArray[Any]

_Z90 = 1.645
_MIN_PIXELS, _MIN_HALF_WIDTH = 8.0, 0.45
"""What a sensor is sure to find: a lake's area, and its area over its perimeter, in pixels."""
_MIN_PIXELS_IF_FOUND = 2.0
"""The same for a sensor that has found the lake on some date."""
_DOUBT_FACTOR = 2.5
"""How much larger a lake must be for either if the model is not sure of it."""
_LIKELY = 0.8
"""Water of one date that is less probable than this may be a cloud's shadow."""
_SAME_SEASON, _OTHER_YEAR = 62 / 365.25, 0.74
_ERROR_Z, _SCATTER_Z, _SEASON_P = 1.8, 3.0, 0.003
_FAINT_AND_BLACK, _MIN_DARKENING = (0.6, 0.9), (0.5, 0.25)
"""For water of this darkness, the share of the darkening that it would cause which must show.

Black water needs less, since it is not mistaken, and the bed that it leaves is often dark mud.
"""
_MIN_DARKNESS, _DARKNESS_NOISE = 0.15, 0.05
_MIN_WATER_DARKNESS = 0.25
"""New water that is not this much darker than the land around it shows no change."""
_PRIOR_DATES = 2
"""A lake's scatter is pooled with its stated error, which weighs as much as this many dates."""
_OUTLIER_SHARE = 0.15
_MAX_STABLE_ERROR = 0.35
"""With a larger error, as a share of its area, a lake could have changed much unnoticed."""


class Changes(NamedTuple):
    """What the dates say of each lake. `first`, `last`, `before` and `after` index the dates."""

    is_lake: Array
    change: Array
    first: Array
    last: Array
    before: Array
    """With `after`, the two dates that show the change best."""
    after: Array
    difference: Array
    """The later area less the earlier."""
    trend: Array
    trend_error: Array
    """Half the width of the trend's 95 % interval."""
    dates: Array
    """How many dates could tell."""
    size: Array
    """The area when the lake is full."""


def is_detectable(area: Array, perimeter: Array, pixel_m: Any) -> Array:
    """Tell whether lakes are large and wide enough that pixels of this size cannot miss them.

    `area` is in m², and `perimeter` and `pixel_m` are in metres. The three broadcast.
    """
    is_wide = area >= _MIN_HALF_WIDTH * pixel_m * perimeter
    return np.asarray((area >= _MIN_PIXELS * pixel_m**2) & (is_wide | (area > 400 * pixel_m**2)))


def classify(
    measured: Measurements, perimeter: Array, days: Sequence[Day], min_area: float
) -> Changes:
    """Return each lake's kind of change, its trend in m² a year, and whether it is a lake.

    The kinds are appeared, vanished, grew, shrank, seasonal, stable and unknown. `perimeter` is in
    metres, for the rows of `measured`; `days` are its columns, in order of time. `min_area` is the
    smallest lake, and the smallest change, in m².
    """
    years = np.array([day.date.toordinal() for day in days]) / 365.25
    has_area, area = np.isfinite(measured.area), np.nan_to_num(measured.area)
    error = np.nan_to_num(measured.error, nan=1.0)
    size, pixel_m = area.max(axis=1), measured.pixel_m
    speck = np.maximum(OVERLOOKED_PIXELS * pixel_m**2, max(min_area, 100))
    empty = speck.clip(0.02 * size[:, None], 0.2 * size[:, None])
    is_wet = has_area & (area > empty)
    # A coarse or doubtful date must not undo what a precise one shows.
    wet_weights = is_wet * (area / error) ** 2
    wet_size = _weighted_median(area * is_wet, wet_weights)
    shore = perimeter * np.sqrt(wet_size / size.clip(1e-6))
    wet_probability = _weighted_median(measured.probability * is_wet, wet_weights)
    sure_size = np.where(wet_probability >= SURE, wet_size, wet_size / _DOUBT_FACTOR)[:, None]
    was_found = pixel_m <= 1.1 * (is_wet * pixel_m).max(axis=1, keepdims=True)
    was_found &= sure_size >= _MIN_PIXELS_IF_FOUND * pixel_m**2
    usable = has_area & (was_found | is_detectable(sure_size, shore[:, None], pixel_m))
    # A lake is dry only if what was hidden or doubtful could not hold much of it.
    is_whole = measured.observed > 0.95
    max_dry_error = 0.25 * size[:, None] + OVERLOOKED_PIXELS * pixel_m**2 * is_whole
    is_dry = usable & ~is_wet & (error < max_dry_error)
    usable &= is_wet | is_dry
    count = usable.sum(axis=1)

    sigma = error / _Z90
    fit = _fit(area, sigma, usable, years)
    step = _step(area - fit.season, sigma, usable)
    least = np.maximum(min_area, _median(error, usable))
    has_step = (np.abs(step.difference) > np.maximum(step.margin, min_area)) & (count > 1)
    # A steady ramp scatters widely about two levels, but not about its line.
    is_ramp = (np.abs(fit.trend) > 2 * fit.trend_error) & (fit.trend * step.difference > 0)
    has_step |= is_ramp & (count > 3) & (np.abs(fit.trend) * _span(years, usable) > 2 * least)
    is_like_season = _like_seasons(years)
    is_sure = measured.probability >= SURE
    is_clear = is_whole & (is_sure | ~is_wet)

    def is_borne_out(before: Array, after: Array) -> Array:
        """Tell whether like seasons differ, in the imagery too, and not by one doubtful date."""
        pairs = ((before.astype(np.float32) @ is_like_season) * after).any(axis=1)
        sides = [(s.sum(axis=1) > 1) | (s & is_clear).any(axis=1) for s in (before, after)]
        is_supported = pairs & ((sides[0] & sides[1]) | (count < 4))
        return np.asarray(is_supported & _shows_in_imagery(measured, before, after))

    change = np.full(len(area), "unknown", object)
    allowed = np.maximum(2 * np.maximum(error, least[:, None]), 0.15 * size[:, None])
    strays = (usable & (np.abs(area - _median(area, usable)[:, None]) > allowed)).sum(axis=1)
    few_outliers = np.floor(_OUTLIER_SHARE * count)
    is_steady = np.maximum(strays, is_dry.sum(axis=1)) <= few_outliers
    is_precise = _median(error, usable) < _MAX_STABLE_ERROR * wet_size
    # A difference of well over half its margin is too small for a change, and too large for none.
    is_borderline = np.abs(step.difference) > np.maximum(0.6 * step.margin, 0.1 * size)
    is_borderline &= _shows_in_imagery(measured, step.before, step.after)
    change[(count > 1) & is_steady & is_precise & ~has_step & ~is_borderline] = "stable"
    is_seasonal = fit.has_season & (np.ptp(fit.season * usable, axis=1) > 2 * least)
    is_high = fit.season > _median(fit.season, usable)[:, None]
    is_seasonal &= _shows_in_imagery(measured, usable & is_high, usable & ~is_high)
    change[is_seasonal] = "seasonal"
    before, after = step.before, step.after
    is_resized = has_step & is_borne_out(before, after)
    # A lake that is dry on some dates of both periods comes and goes; that is no change of size.
    is_resized &= fit.has_season | (is_dry.sum(axis=1) <= few_outliers)
    change[is_resized] = np.where(step.difference > 0, "grew", "shrank")[is_resized]
    for name, early, late in (
        ("appeared", is_dry, is_wet & usable),
        ("vanished", is_wet & usable, is_dry),
    ):
        first_part, second_part, misfits = _switch(early, late)
        shorter = np.minimum(first_part.sum(axis=1), second_part.sum(axis=1))
        found = (misfits <= np.minimum(few_outliers, shorter // 3)) & (wet_size >= min_area)
        found &= is_borne_out(first_part, second_part) & (
            wet_size > _weighted_median(error, wet_weights)
        )
        found &= wet_probability >= np.where(is_wet.sum(axis=1) > 1, 0.5, _LIKELY)
        change[found] = name
        before, after = (
            np.where(found[:, None], *pair) for pair in ((first_part, before), (second_part, after))
        )

    low_sun = np.array([day.has_low_sun for day in days])
    is_shadow = ~(is_wet & ~low_sun).any(axis=1) & (has_area & ~low_sun).any(axis=1)
    is_shadow &= wet_probability < SURE
    is_glitch = (is_wet.sum(axis=1) == 1) & (has_area.sum(axis=1) > 3) & ~(is_wet & is_sure).any(1)
    quality = measured.observed - 0.2 * low_sun - 0.01 * pixel_m
    shown = _best_pair(quality, before, after, is_like_season)
    has_trend = (count > 1) & (_span(years, usable) >= _OTHER_YEAR)
    return Changes(
        is_lake=(size >= max(min_area, 1e-6)) & ~is_shadow & ~is_glitch,
        change=change,
        first=is_wet.argmax(axis=1),
        last=len(days) - 1 - is_wet[:, ::-1].argmax(axis=1),
        before=shown[0],
        after=shown[1],
        difference=np.where(count > 1, _median(area, after) - _median(area, before), np.nan),
        trend=np.where(has_trend, fit.trend, np.nan),
        trend_error=np.where(has_trend, fit.trend_error, np.nan),
        dates=count,
        size=size,
    )


def _best_pair(
    quality: Array, before: Array, after: Array, is_like_season: Array
) -> tuple[Array, Array]:
    """Return each lake's best date `before` and `after` to picture, in like seasons if it can."""
    has_partner = after.astype(np.float32) @ is_like_season.T > 0
    early = np.where(before, quality + 0.1 * has_partner, -np.inf).argmax(axis=1)
    return early, np.where(after, quality + 0.3 * is_like_season[early], -np.inf).argmax(axis=1)


def _median(values: Array, where: Array) -> Array:
    """Return each row's median of the values `where` is true; 0 if there are none."""
    ordered, count = np.sort(np.where(where, values, np.inf), axis=1), where.sum(axis=1)
    rows = np.arange(len(values))
    middle = ordered[rows, np.maximum(count - 1, 0) // 2] + ordered[rows, count // 2]
    return np.where(count > 0, middle / 2, 0)


def _weighted_median(values: Array, weights: Array) -> Array:
    """Return each row's median, where a value counts by its weight."""
    order = np.argsort(values, axis=1)
    ordered, below = np.take_along_axis(values, order, 1), np.take_along_axis(weights, order, 1)
    below, rows = below.cumsum(axis=1), np.arange(len(values))
    # Between two halves of about equal weight, it is their midpoint.
    ends = [(below >= share * below[:, -1:]).argmax(axis=1) for share in (0.45, 0.55)]
    return np.asarray((ordered[rows, ends[0]] + ordered[rows, ends[1]]) / 2)


def _shows_in_imagery(measured: Measurements, some: Array, others: Array) -> Array:
    """Tell whether the ground that is wetter on one set of dates is then darker in near infrared.

    A faint pond that is found on one date and missed on the next looks the same on both. Without
    near infrared, the answer is yes.
    """
    sides = [side & np.isfinite(measured.darkness) for side in (some, others)]
    wetness, darkness = (
        np.array([_median(values, side) for side in sides])
        for values in (measured.wetness, measured.darkness)
    )
    drier, wetter = np.take_along_axis(darkness, np.argsort(wetness, axis=0), axis=0)
    expected = 1 - wetness.min(axis=0) / wetness.max(axis=0).clip(1e-6)
    observed = (wetter - drier) / wetter.clip(_MIN_DARKNESS)
    is_known = sides[0].any(axis=1) & sides[1].any(axis=1)
    needed = expected * np.interp(wetter, _FAINT_AND_BLACK, _MIN_DARKENING) - _DARKNESS_NOISE
    is_dark = wetter > _MIN_WATER_DARKNESS * wetness.max(axis=0)
    return np.asarray(~is_known | (is_dark & (observed > needed)))


def _span(years: Array, where: Array) -> Array:
    return np.asarray(np.where(where, years, 0).max(1) - np.where(where, years, years[-1]).min(1))


def _like_seasons(years: Array) -> Array:
    """Return (dates, dates): 1 where the second is at the same time of a later year, else 0."""
    apart = years[None] - years[:, None]
    is_like = (apart >= _OTHER_YEAR) & (np.abs(apart - apart.round()) <= _SAME_SEASON)
    return np.asarray(is_like, np.float32)


def _switch(early: Array, late: Array) -> tuple[Array, Array, Array]:
    """Find where a series turns from the state `early` to `late`, with the fewest misfits.

    Returns the `early` dates up to the turn, the `late` ones after it, and the number of others.
    """
    misfits = late.cumsum(axis=1) + early.sum(axis=1, keepdims=True) - early.cumsum(axis=1)
    is_before = np.arange(early.shape[1]) <= misfits.argmin(axis=1)[:, None]
    return early & is_before, late & ~is_before, misfits.min(axis=1)


class _Fit(NamedTuple):
    trend: Array
    trend_error: Array
    has_season: Array
    season: Array
    """The yearly cycle on each date; 0 for lakes without one."""


def _fit(area: Array, sigma: Array, usable: Array, years: Array) -> _Fit:
    """Fit a line, and a yearly sine where an F test asks for one, by weighted least squares."""
    angle = 2 * np.pi * years
    design = np.column_stack([angle * 0 + 1, years - years.mean(), np.sin(angle), np.cos(angle)])
    # A dry date has a small error, which must not let it outweigh the wet ones.
    typical = np.where(usable, sigma, 0).sum(axis=1) / usable.sum(axis=1).clip(1)
    weights = usable / np.maximum(sigma, typical[:, None]).clip(1e-6) ** 2
    count, amplitude = usable.sum(axis=1), area.max(axis=1).clip(1)
    products = (design[:, :, None] * design[:, None]).reshape(len(years), 16)
    normal, moments = (weights @ products).reshape(-1, 4, 4), (weights * area) @ design

    def solve(terms: int) -> tuple[Array, Array, Array, Array]:
        """Return the coefficients, the trend's variance, the residuals' sum of squares and dof."""
        # Weak priors keep the equations solvable when all dates share one season.
        prior = np.diag([1e-6, 1e-6, 1, 1][:terms]) / amplitude[:, None, None] ** 2
        inverse = np.linalg.pinv(normal[:, :terms, :terms] + prior, hermitian=True)
        coefficients = np.einsum("lij,lj->li", inverse, moments[:, :terms])
        squares = (weights * (area - coefficients @ design[:, :terms].T) ** 2).sum(axis=1)
        used = np.einsum("lij,lji->l", inverse, normal[:, :terms, :terms])
        return coefficients, inverse[:, 1, 1], squares, (count - used).clip(0)

    line, full = solve(2), solve(4)
    variances = [(fit[2] + _PRIOR_DATES) / (fit[3] + _PRIOR_DATES) for fit in (line, full)]
    extra = (line[3] - full[3]).clip(0.5)
    ratio = (line[2] - full[2]).clip(0) / extra / variances[1]
    has_season = special.fdtrc(extra, full[3] + _PRIOR_DATES, ratio) < _SEASON_P
    has_season &= (full[3] > 0.5) & (_span(years, usable) > 1)
    trend, variance, freedom = np.where(
        has_season,
        [full[0][:, 1], full[1] * variances[1], full[3]],
        [line[0][:, 1], line[1] * variances[0], line[3]],
    )
    margin = special.stdtrit(freedom + _PRIOR_DATES, 0.975) * np.sqrt(variance.clip(0))
    return _Fit(trend, margin, has_season, has_season[:, None] * (full[0][:, 2:] @ design[:, 2:].T))


class _Step(NamedTuple):
    difference: Array
    margin: Array
    """The largest difference that the dates' errors or their scatter can explain."""
    before: Array
    """The dates up to the step that are nearer the earlier level; `after` likewise."""
    after: Array


def _step(area: Array, sigma: Array, usable: Array) -> _Step:
    """Find the date that best parts each series into two levels, and compare their medians."""
    # A dry date has a small error, which must not let it outweigh the wet ones.
    is_full = usable & (area >= _median(area, usable)[:, None])
    least = np.where(is_full, sigma, sigma.max()).min(axis=1, keepdims=True)
    weights = usable / np.maximum(sigma, least).clip(1e-6) ** 2
    early_weight, early_sum = weights.cumsum(axis=1), (weights * _despiked(area, usable)).cumsum(1)
    late_weight, late_sum = early_weight[:, -1:] - early_weight, early_sum[:, -1:] - early_sum
    seen = usable.cumsum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        gain = (late_sum / late_weight - early_sum / early_weight) ** 2 * early_weight * late_weight
    turn = np.where((seen > 0) & (seen < seen[:, -1:]), gain, -1).argmax(axis=1)
    is_early = np.arange(area.shape[1]) <= turn[:, None]
    sides = usable & is_early, usable & ~is_early
    early, late = (_weighted_median(area, weights * side)[:, None] for side in sides)
    residuals = np.abs(area - np.where(is_early, early, late)) * np.sqrt(weights)
    scatter = np.maximum(
        1.48 * _median(residuals, usable),
        1.25 * (residuals * usable).sum(axis=1) / (usable.sum(axis=1) - 2).clip(1),
    )
    # The more dates, the more places where chance can make a step.
    dates = usable.sum(axis=1).clip(2)
    scatter *= 1 + 0.12 * np.log(dates / 2)
    # Three or four dates cannot tell scatter from a change that goes on.
    scatter *= np.minimum((dates - 2) / 3, 1)
    squared_margin = np.zeros(len(area))
    for side in sides:
        total, best = (weights * side).sum(axis=1).clip(1e-30), (weights * side).max(1).clip(1e-30)
        # Part of a sensor's error is the same on every date, so more dates do not remove it.
        stated = _ERROR_Z**2 * (0.5 / best + 0.5 / total)
        squared_margin += np.maximum(_SCATTER_Z**2 * 1.5 * scatter**2 / total, stated)
    is_nearer_early = np.abs(area - early) < np.abs(area - late)
    before, after = sides[0] & is_nearer_early, sides[1] & ~is_nearer_early
    return _Step((late - early)[:, 0], np.sqrt(squared_margin), before, after)


def _despiked(area: Array, usable: Array) -> Array:
    """Return the running median of three usable dates, which leaves the first and last alone."""
    order = np.argsort(~usable, axis=1, kind="stable")
    packed = np.take_along_axis(area, order, axis=1)
    middle = np.median([packed[:, :-2], packed[:, 1:-1], packed[:, 2:]], axis=0)
    is_inner = np.arange(2, area.shape[1]) < usable.sum(axis=1, keepdims=True)
    packed[:, 1:-1] = np.where(is_inner, middle, packed[:, 1:-1])
    result = np.empty_like(area)
    np.put_along_axis(result, order, packed, axis=1)
    return result
