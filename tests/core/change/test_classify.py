"""The kinds of change, from made-up series of areas."""

import datetime
from types import SimpleNamespace

import numpy as np
import pytest

from finescale.core.change.classify import classify
from finescale.core.change.measure import Measurements

QUARTERS = [datetime.date(year, month, 15) for year in range(2016, 2021) for month in (1, 4, 7, 10)]
YEARS = np.arange(20) / 4
SUMMER_LOW = np.tile([1, 1, -1, -1], 5)


def changes(areas, dates=QUARTERS, error=400.0, darkness=None, probability=1.0):
    area = np.atleast_2d(np.asarray(areas, float))
    days = [SimpleNamespace(date=date, has_low_sun=False) for date in dates]
    errors, seen = np.where(area > 0, error, 200.0), np.isfinite(area) * 1.0
    ones, wetness = np.ones_like(area), area / np.nanmax(area)
    darkness = wetness if darkness is None else darkness * ones
    measured = Measurements(
        np.arange(len(area)), area, errors, seen, probability * ones, 10 * ones, wetness, darkness
    )
    return classify(measured, 4 * np.sqrt(np.nanmax(area, axis=1)), days, 500)


@pytest.mark.parametrize(
    ("areas", "expected"),
    [
        (10_000 + 3000 * SUMMER_LOW, "seasonal"),
        (5000 + 5000 * SUMMER_LOW, "seasonal"),
        (10_000 + 3000 * SUMMER_LOW + 1500 * YEARS, "grew"),
        (10_000 - 800 * YEARS, "shrank"),
        (np.where(YEARS == 2, 0, 10_000), "stable"),
        (np.where(YEARS > 2, np.nan, 10_000), "stable"),
        (np.where(YEARS > 2, 0, 10_000), "vanished"),
        (np.where(YEARS > 4.5, 3000, 0), "appeared"),
        (np.where(YEARS == 1, 10_000, np.nan), "unknown"),
    ],
)
def test_a_series_gets_its_class(areas, expected):
    assert changes(areas).change[0] == expected


@pytest.mark.parametrize(("month", "expected"), [(4, "vanished"), (9, "unknown")])
def test_two_dates_tell_only_in_like_seasons(month, expected):
    dates = [datetime.date(1990, 4, 20), datetime.date(2020, month, 1)]
    assert changes([9000, 0], dates).change[0] == expected


@pytest.mark.parametrize("areas", [(9000, 0), (0, 9000), (9000, 4000)])
def test_a_change_must_show_in_the_imagery(areas):
    assert changes(areas, QUARTERS[:5:4]).change[0] in ("vanished", "appeared", "shrank")
    assert changes(areas, QUARTERS[:5:4], darkness=0.6).change[0] == "unknown"


def test_a_bed_of_dark_mud_is_still_a_drained_lake():
    assert changes([9000, 0], QUARTERS[:5:4], darkness=[0.97, 0.6]).change[0] == "vanished"


def test_a_coarse_date_does_not_hide_what_the_fine_ones_show():
    errors = np.array([4000, 800, 850, 850])
    assert changes([8400, 7000, 9000, 9100], QUARTERS[:16:4], errors).change[0] == "grew"


def test_a_doubtful_coarse_date_does_not_undo_a_loss():
    errors, probability = np.array([2000, 200, 200, 200]), np.array([0.4, 0.99, 0, 0])
    found = changes([800, 800, 0, 0], QUARTERS[:16:4], errors, probability=probability)
    assert found.change[0] == "vanished"


def test_new_water_that_is_no_darker_than_the_land_has_not_appeared():
    assert changes([0, 900], QUARTERS[:5:4], darkness=[-0.3, 0.1]).change[0] == "unknown"


@pytest.mark.parametrize("noise", [240, 800])
def test_noise_is_no_change_and_intervals_cover_the_trend(noise):
    areas = np.random.default_rng(1).normal(10_000, noise, (1000, 20))
    assert np.isin(changes(areas).change, ("stable", "unknown")).mean() > 0.98
    found = changes(areas + 300 * YEARS)
    assert 0.92 < (np.abs(found.trend - 300) < found.trend_error).mean() < 0.98


def test_a_steep_decline_on_few_dates_is_no_season():
    days = (2020, 6, 1), (2020, 8, 10), (2021, 8, 5), (2022, 6, 6), (2022, 8, 20)
    areas = np.array([1131, 849, 407, 246, 126]) * 1000
    assert changes(areas, [datetime.date(*day) for day in days], 4000.0).change[0] == "shrank"
