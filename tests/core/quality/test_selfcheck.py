"""`selfcheck`: the round trip, and its verdict."""

import numpy as np
import pytest
from rasters import Recorder, imagery, write
from tiles import layer, table

import finescale
from finescale import FinescaleError


def selfcheck(source, folder, **options):
    outputs = {"output": folder / "tiles.gpkg", "summary": folder / "summary.csv"}
    return finescale.selfcheck(source, feedback=Recorder(), **outputs, **options)


def test_it_equals_degrading_restoring_stratifying_and_evaluating(scene, tmp_path):
    result = selfcheck(scene.fine, tmp_path, tile_size=400, report=tmp_path / "r.html")
    long_way = finescale.evaluate(
        scene.sharp, scene.fine, scene.low, scene.strata, output=tmp_path / "long.gpkg"
    )
    ours, theirs = layer(result.output).fields, layer(long_way.output).fields
    assert result.gain_db == pytest.approx(long_way.gain_db)
    for name in ("tile_id", "ndvi_class", "structure_class", "entropy_class", "gain_db", "ssim"):
        assert np.array_equal(ours[name], theirs[name])
    assert result.verdict.startswith(
        f"On this image, fast beats bicubic by {result.gain_db:.2f} dB"
    )
    for text in (result.verdict, (tmp_path / "r.html").read_text("utf-8")):
        assert "one scale coarser than the real job: from 40 m to 10 m, and not to 2.5 m" in text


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
    assert result.gain_db == 0
    assert result.verdict.startswith("On this image, bicubic is as good as")
    assert {row["scheme"] for row in table(result.summary)} == {"overall", "all", "entropy_class"}


@pytest.mark.parametrize(("side", "cause"), [(20, "too small"), (64, "no block of 4 x 4 valid")])
def test_too_little_ground_is_refused(tmp_path, side, cause):
    pixels = imagery(side, side)
    pixels[:, ::3] = 0
    with pytest.raises(FinescaleError, match=cause):
        selfcheck(write(tmp_path / "in.tif", pixels, nodata=0), tmp_path)
