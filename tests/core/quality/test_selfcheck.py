"""`selfcheck`: the round trip, and its verdict."""

import numpy as np
import pyogrio
import pytest
from affine import Affine
from rasters import UTM, Recorder, block_means, blocks, imagery, write
from scipy import ndimage
from selfcheck import CALIBRATION_PAIRS, DEGRADATIONS, HELD_OUT_PAIRS, real_case, simulated_case
from tiles import layer, table

import finescale
from finescale import FinescaleError
from finescale.core.quality.selfcheck.expectation import expected_gain

NAMES = ("blue", "green", "red", "nir")


def selfcheck(source, folder, **options):
    outputs = {"output": folder / "tiles.gpkg", "summary": folder / "summary.csv"}
    return finescale.selfcheck(source, feedback=Recorder(), **outputs, **options)


def test_it_equals_degrading_restoring_stratifying_and_evaluating(scene, tmp_path):
    result = selfcheck(scene.fine, tmp_path, tile_size=400, report=tmp_path / "r.html")
    long_way = finescale.evaluate(
        scene.sharp, scene.fine, scene.low, scene.strata, output=tmp_path / "long.gpkg"
    )
    ours, theirs = layer(result.output).fields, layer(long_way.output).fields
    assert result.round_trip_gain_db == pytest.approx(long_way.gain_db)
    for name in ("tile_id", "ndvi_class", "structure_class", "entropy_class", "gain_db", "ssim"):
        assert np.array_equal(ours[name], theirs[name])
    assert result.gain_low_db < result.gain_db < min(result.gain_high_db, long_way.gain_db)
    share = result.gain_db / long_way.gain_db
    assert ours["expected_gain_db"] == pytest.approx(ours["gain_db"] * share)
    headline = (
        f"At the real scale, x4, expect fast to beat bicubic by about {result.gain_db:.1f} dB "
        f"(likely range {result.gain_low_db:+.1f} to {result.gain_high_db:+.1f} dB)."
    )
    assert result.verdict.startswith(headline)
    assert pyogrio.read_info(result.output)["layer_metadata"]["FINESCALE_VERDICT"] == headline
    for text in (result.verdict, (tmp_path / "r.html").read_text("utf-8")):
        assert "a round trip one scale coarser (40 m to 10 m)" in text


def test_it_names_the_strata_where_bicubic_is_as_good(tmp_path):
    pixels = imagery(256, 256)
    noise = np.random.default_rng(0).normal(0, 15, (4, 88, 256))
    pixels[:, :88] = np.array([900, 700, 500, 200])[:, None, None] + noise
    source = write(tmp_path / "lake.tif", pixels, ("blue", "green", "red", "nir"))
    result = selfcheck(source, tmp_path)
    tiles = layer(result.output).fields
    assert "better" not in tiles["verdict"][:16]
    assert np.array_equal(tiles["verdict"] == "better", tiles["gain_db"] >= 0.1)
    assert "Bicubic is as good or better in Q1 least green (greenness)" in result.verdict
    assert "Q4 greenest" not in result.verdict


def test_bicubic_gains_nothing_over_itself_on_unnamed_bands_of_an_odd_size(tmp_path):
    result = selfcheck(write(tmp_path / "in.tif", imagery(131, 99)), tmp_path, model="bicubic")
    assert (result.gain_low_db, result.gain_db, result.gain_high_db) == (0, 0, 0)
    assert result.verdict.startswith("At the real scale, x4, expect bicubic to be as good as")
    assert {row["scheme"] for row in table(result.summary)} == {"overall", "all", "entropy_class"}


@pytest.mark.parametrize(("side", "cause"), [(20, "too small"), (64, "no block of 4 x 4 valid")])
def test_too_little_ground_is_refused(tmp_path, side, cause):
    pixels = imagery(side, side)
    pixels[:, ::3] = 0
    with pytest.raises(FinescaleError, match=cause):
        selfcheck(write(tmp_path / "in.tif", pixels, nodata=0), tmp_path)


def overall(result):
    rows = [row for row in table(result.summary) if row["scheme"] == "overall"]
    return {(row["model"], row["metric"]): float(row["mean"]) for row in rows if row["mean"]}


@pytest.mark.parametrize("place", [*CALIBRATION_PAIRS, *HELD_OUT_PAIRS])
def test_the_range_holds_the_gain_against_real_finer_imagery(data, tmp_path, place):
    case = real_case(place, (CALIBRATION_PAIRS | HELD_OUT_PAIRS)[place], data, tmp_path)
    assert case.is_covered, case
    assert abs(case.expected - case.true) < 1, case


def test_no_degraded_evaluation_scene_is_promised_too_much(data, tmp_path):
    scenes = zip(sorted(data.glob("eval/*.tif")), [*DEGRADATIONS] * 4, strict=True)
    cases = [simulated_case(scene, 4, kind, tmp_path) for scene, kind in scenes]
    assert all(case.expected < case.true for case in cases), cases
    assert sum(case.is_covered for case in cases) >= 7, cases


@pytest.mark.parametrize("order", [0, 3], ids=["nearest", "cubic"])
def test_an_image_that_was_enlarged_by_an_uneven_ratio_is_promised_little(tmp_path, order):
    pixels = ndimage.zoom(imagery(64, 64), (1, 2.3, 2.3), order=order)
    result = selfcheck(write(tmp_path / "in.tif", pixels), tmp_path)
    assert result.gain_db <= (result.round_trip_gain_db / 3 if order else 0)


def test_a_loss_is_expected_in_full_and_an_idle_model_gains_nothing():
    loss = expected_gain(-2.0, 1.0, 1.0)
    assert loss.low < loss.gain == -2 < loss.high
    assert expected_gain(3.0, 0.0, 1.0) == expected_gain(0.0, 1.0, 0.0) == (0, 0, 0)


@pytest.mark.parametrize(("factor", "cut"), [(2, 0), (3, 2)])
def test_repeated_pixels_get_the_verdict_of_the_real_ones(tmp_path, factor, cut):
    pixels, place = imagery(96, 112), UTM["transform"] @ Affine.translation(cut, cut)
    coarse = {"transform": UTM["transform"] @ Affine.scale(factor)}
    control = selfcheck(write(tmp_path / "real.tif", pixels, NAMES, **coarse), tmp_path)
    figures, tiles = overall(control), layer(control.output)
    repeated = blocks(pixels, factor)[:, cut:, cut:]
    result = selfcheck(write(tmp_path / "in.tif", repeated, NAMES, transform=place), tmp_path)
    assert result.verdict == control.verdict
    assert overall(result) == pytest.approx(figures)
    assert layer(result.output).geometries.tolist() == tiles.geometries.tolist()


def test_the_coarse_bands_of_a_stack_are_scored_on_their_own_pixels(tmp_path):
    fine = imagery(192, 192)
    swir = block_means(ndimage.rotate(fine[3:], 90, (1, 2), order=0), 2).astype("uint16")
    coarse = {"transform": UTM["transform"] @ Affine.scale(2)}
    alone = overall(selfcheck(write(tmp_path / "swir.tif", swir, ["swir1"], **coarse), tmp_path))
    haze = blocks(block_means(fine[:1], 8).astype("uint16"), 8)
    stack = np.concatenate([haze, fine[:2], blocks(swir, 2), fine[2:]])
    source = write(tmp_path / "in.tif", stack, ("coastal", *NAMES[:2], "swir1", *NAMES[2:]))
    feedback = Recorder()
    options = {"summary": tmp_path / "s.csv", "feedback": feedback, "guided": False}
    found = overall(finescale.selfcheck(source, **options))
    for model in ("fast", "bicubic"):
        assert found[model, "rmse_swir1"] == pytest.approx(alone[model, "rmse_swir1"], rel=1e-4)
    assert "Left out, with too few real pixels: coastal." in feedback.infos
    assert found["fast", "rmse_NDVI"] < found["bicubic", "rmse_NDVI"]


def test_bands_nodata_and_a_mask_leave_out_what_they_name(tmp_path):
    pixels = imagery(128, 160)
    control = selfcheck(write(tmp_path / "a.tif", pixels[2:, :, :128]), tmp_path, red=1, nir=2)
    figures = overall(control)
    pixels[:, :, 128:] = 77
    hidden = write(tmp_path / "mask.tif", (pixels[:1] == 77).astype("uint8"))
    for options in ({"nodata": 77}, {"mask": hidden}):
        source = write(tmp_path / "b.tif", pixels)
        found = overall(selfcheck(source, tmp_path, bands=[3, 4], red=3, nir=4, **options))
        for key in (("fast", "psnr"), ("bicubic", "rmse_NDVI")):
            assert found[key] == pytest.approx(figures[key], rel=0.05)


@pytest.mark.parametrize("place", ["bracciano", "tevere"])
def test_earth_engine_exports_need_no_parameter(data, place):
    for path in sorted(data.glob(f"series/{place}/*.tif"))[::14]:
        result = finescale.selfcheck(path, feedback=Recorder())
        assert result.gain_low_db < result.gain_db < result.round_trip_gain_db, path


def test_the_range_of_a_guided_gain_grows_with_it():
    small, large = (expected_gain(gain, 1.0, 1.0, guided=True) for gain in (3.0, 12.0))
    assert small.low < small.gain < small.high
    assert large.low < large.gain < 12.0 <= large.high
    assert large.high - large.low > 2 * (small.high - small.low)
    assert expected_gain(-2.0, 1.0, 1.0, guided=True) == expected_gain(-2.0, 1.0, 1.0)
