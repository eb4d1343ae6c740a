"""`radiometry` against SciPy."""

import numpy as np
import pytest
from affine import Affine
from rasters import UTM, Recorder, blocks, imagery, read, write
from scipy import stats
from tiles import table, with_scale

import finescale
from finescale import FinescaleError

NAMES = ("blue", "green", "red", "nir")
HALF = UTM["transform"] @ Affine.scale(0.5)


def radiometry(estimates, lows, folder, **options):
    result = finescale.radiometry(estimates, lows, folder / "s.csv", feedback=Recorder(), **options)
    return result, table(result.summary)


@pytest.mark.parametrize(("kind", "tolerance"), [("uint16", 1e-12), ("float32", 3e-4)])
def test_distance_and_bias_agree_with_scipy(scene, tmp_path, kind, tolerance):
    low = write(tmp_path / "low.tif", (read(scene.low) * 0.9137).astype(kind), NAMES)
    sharp = finescale.superresolve(low, tmp_path / "sharp.tif").output
    result, rows = radiometry(sharp, low, tmp_path)
    for row, before, after in zip(rows, read(low), read(sharp)):
        test = stats.ks_2samp(before.ravel(), after.ravel(), method="asymp")
        assert float(row["ks_distance"]) == pytest.approx(test.statistic, abs=tolerance)
        assert float(row["ks_p"]) == pytest.approx(test.pvalue, rel=1000 * tolerance)
        assert float(row["bias"]) == pytest.approx(
            after.mean(dtype=float) - before.mean(dtype=float)
        )
    assert result.ks_distance == max(float(row["ks_distance"]) for row in rows[:4])
    assert rows[-1]["note"] == "no test: it needs several scenes"


def test_wilcoxon_finds_the_band_that_is_biased_in_every_scene(tmp_path):
    lows, sharps, changes = [], [], [5, -3, 8, -9, 1, -2, 4]
    for place, change in enumerate(changes):
        pixels = imagery(20 + place, 30, 2)
        fine = blocks(pixels, 2) + np.array([change, 30 + place])[:, None, None]
        lows.append(write(tmp_path / f"low{place}.tif", pixels, NAMES[:2]))
        sharps.append(
            write(tmp_path / f"{place}.tif", fine.astype("u2"), NAMES[:2], transform=HALF)
        )
    result, rows = radiometry(sharps, lows, tmp_path, report=tmp_path / "r.html")
    blue, green = rows[-2:]
    assert float(blue["wilcoxon_p"]) == pytest.approx(stats.wilcoxon(changes).pvalue)
    assert (float(green["wilcoxon_p"]), float(green["bias"])) == pytest.approx((2 / 2**7, 33))
    assert result.bias_percent > 2
    assert "The mean of green (by +33) moves" in (tmp_path / "r.html").read_text("utf-8")


def test_only_ground_valid_in_both_counts_and_bands_match_by_name(tmp_path):
    pixels = imagery(300, 70)
    fine = blocks(pixels, 2)[::-1, 20:, :100] + 1000
    fine[:, 41:90, 11:50] = pixels[:, 200:220] = 0
    low = write(tmp_path / "low.tif", pixels, NAMES, nodata=0)
    place = {"transform": HALF @ Affine.translation(0, 20), "nodata": 0}
    sharp = with_scale(write(tmp_path / "sharp.tif", fine, NAMES[::-1], **place), 1, -1000)
    result, rows = radiometry(sharp, low, tmp_path)
    assert (result.bias_percent, result.ks_distance) == (0, 0)
    assert int(rows[0]["n"]) == 270 * 50 - 25 * 20


def test_pairs_that_do_not_belong_together_are_refused(scene, tmp_path):
    other = write(tmp_path / "other.tif", blocks(imagery(), 2) // 20, NAMES, transform=HALF)
    for estimates, lows, cause in (
        ([scene.sharp] * 2, [scene.low], "INPUT has 2 rasters and LOW_RES 1"),
        (scene.low, scene.sharp, "is finer than"),
        (other, scene.fine, "different units"),
    ):
        with pytest.raises(FinescaleError, match=cause):
            radiometry(estimates, lows, tmp_path)
    assert list(tmp_path.iterdir()) == [other]
