"""What training takes from a scene: no fill, cloud, quality band or repeated pixel."""

import csv
import json

import numpy as np
import pytest
from affine import Affine
from rasters import UTM, Recorder, block_means, blocks, imagery, write
from scipy.ndimage import zoom

from finescale.core.app import engine
from finescale.core.base.errors import FinescaleError
from finescale.core.jobs.experiment import Experiment
from finescale.core.jobs.training import Train
from finescale.core.models.modelfile import read_model_file
from finescale.core.training.data.dataset import sample_dataset
from finescale.core.training.data.inputs import TrainingInputs

TEN_METRE_BANDS = ("B2", "B3", "B4", "B8")
SMALL = {"scale": 2, "width": 4, "features": "none", "steps": 1, "batch": 1}


def chips_of(source, feedback=None, scale=2, **options):
    inputs = TrainingInputs(Train(source, "unused", **options), scale, feedback or Recorder())
    dataset = sample_dataset(inputs, 0, (0, 1))
    return dataset.training + dataset.validation


def assert_same_chips(chips, expected):
    np.testing.assert_equal(*([(c.fine, c.padded) for c in side] for side in (chips, expected)))


def coarsened(pixels, factor):
    return np.rint(block_means(pixels, factor)).astype(pixels.dtype)


@pytest.fixture
def tagged(tmp_path):
    """The control: a scene whose first 50 columns are tagged as nodata."""
    pixels = imagery(160, 200)
    pixels[..., :50] = 0
    return write(tmp_path / "tagged.tif", pixels, TEN_METRE_BANDS, nodata=0)


@pytest.mark.parametrize(("name", "clear", "cloud"), [("SCL", 4, 9), ("QA60", 0, 1024)])
def test_a_quality_band_masks_its_clouds_and_is_not_trained_on(
    tagged, tmp_path, name, clear, cloud
):
    pixels = np.concatenate([imagery(160, 200), np.full((1, 160, 200), clear, "uint16")])
    pixels[:4, :, :50] += 6000
    pixels[4, :, :50] = cloud
    source, feedback = write(tmp_path / "a.tif", pixels, (*TEN_METRE_BANDS, name)), Recorder()
    assert_same_chips(chips_of(source, feedback), chips_of(tagged))
    assert [f"masked by {name}" in line for line in feedback.infos] == [True]


@pytest.mark.parametrize(("fill", "options"), [(0, {}), (-9999, {}), (1, {"nodata": 1})])
def test_untagged_fill_is_not_trained_on(tagged, tmp_path, fill, options):
    pixels = imagery(160, 200).astype("int16")
    pixels[..., :50] = fill
    source = write(tmp_path / "a.tif", pixels, TEN_METRE_BANDS)
    assert_same_chips(chips_of(source, **options), chips_of(tagged))


def test_a_mask_of_either_kind_leaves_its_ground_out(tagged, tmp_path):
    source = write(tmp_path / "a.tif", imagery(160, 200), TEN_METRE_BANDS)
    raster = write(tmp_path / "mask.tif", (np.indices((1, 160, 200))[2] < 50).astype("uint8"))
    ring = [UTM["transform"] @ at for at in ((0, 0), (50, 0), (50, 160), (0, 160), (0, 0))]
    crs = {"type": "name", "properties": {"name": UTM["crs"]}}
    polygon = tmp_path / "mask.geojson"
    polygon.write_text(json.dumps({"type": "Polygon", "crs": crs, "coordinates": [ring]}))
    for mask in (raster, polygon):
        assert_same_chips(chips_of(source, mask=mask), chips_of(tagged))


@pytest.mark.parametrize(("factor", "top", "left"), [(2, 0, 0), (3, 1, 2)])
def test_a_repeated_raster_is_trained_on_at_its_real_pixels(tmp_path, factor, top, left):
    real = imagery(120, 120)
    source = write(tmp_path / "a.tif", blocks(real, factor)[:, top:, left:])
    control = write(tmp_path / "b.tif", real[:, bool(top) :, bool(left) :])
    assert_same_chips(chips_of(source), chips_of(control))


@pytest.fixture(params=["repeated", "interpolated"])
def stack(request, tmp_path):
    pixels = imagery(240, 240)
    coarse = coarsened(pixels[2:], 2)
    is_repeated = request.param == "repeated"
    swir = blocks(coarse, 2) if is_repeated else zoom(coarse, (1, 2, 2), order=1)
    names = (*TEN_METRE_BANDS, "B11", "B12")
    return write(tmp_path / "stack.tif", np.concatenate([pixels, swir]), names)


def test_the_coarser_bands_of_a_stack_are_left_out(stack, tmp_path):
    feedback, control = Recorder(), write(tmp_path / "b.tif", imagery(240, 240))
    assert_same_chips(chips_of(stack, feedback), chips_of(control))
    assert sum("left out B11 and B12" in line for line in feedback.infos) == 1


def test_bands_that_are_asked_for_or_needed_share_the_coarsest_grid(stack, tmp_path):
    first, second = tmp_path / "first.safetensors", tmp_path / "second.safetensors"
    chips = chips_of(stack, bands=(4, 5))
    assert sum(chip.fine[0].size for chip in chips) <= 120 * 120
    assert {len(chip.fine) for chip in chips} == {2}
    engine.run(Train(stack, first, architecture="srcnn", bands=range(1, 7), **SMALL), Recorder())
    engine.run(Train(stack, second, start_from=first, steps=1), Recorder())
    roles = ("blue", "green", "red", "nir", "swir16", "swir22")
    assert read_model_file(second).spec.band_names == roles


def test_two_sensors_are_paired_by_role_and_not_by_code(tmp_path):
    pixels = imagery(240, 240)
    fine = write(tmp_path / "fine.tif", pixels, TEN_METRE_BANDS)
    stored = np.rint((block_means(pixels, 3) / 1e4 + 0.2) / 2.75e-5).astype("uint16")
    place = UTM["transform"] @ Affine.scale(3)
    low = write(tmp_path / "LC08_L2SP.tif", stored, ("B2", "B3", "B4", "B5"), transform=place)
    for chip in chips_of(fine, scale=None, low_res=low):
        assert len(chip.fine) == 4
        np.testing.assert_allclose(chip.coarse, block_means(chip.fine, 3), atol=2)


def test_the_sensor_names_the_bands_of_a_model(tmp_path):
    source, model = write(tmp_path / "a.tif", imagery(96, 96)), tmp_path / "m.safetensors"
    engine.run(
        Train(source, model, architecture="srcnn", sensor="planetscope", **SMALL), Recorder()
    )
    assert read_model_file(model).spec.band_names == ("blue", "green", "red", "nir")


def test_an_experiment_scores_the_clear_real_pixels_of_an_earth_engine_export(tmp_path):
    pixels = imagery(240, 300)
    pixels[..., 240:] += 6000
    flags = np.where(np.indices((1, 240, 300))[2] >= 240, 1024, 0).astype("uint16")
    export = np.concatenate([pixels, blocks(coarsened(pixels[3:], 2), 2), flags])
    control = np.where(flags, 0, pixels)
    sources = (
        write(tmp_path / "export.tif", export, (*TEN_METRE_BANDS, "B11", "QA60")),
        write(tmp_path / "control.tif", control, ("blue", "green", "red", "nir"), nodata=0),
    )
    scores = []
    for source in sources:
        job = Experiment(source, None, "srcnn", summary=source.with_suffix(".csv"), **SMALL)
        with open(engine.run(job, Recorder()).summary, encoding="utf-8") as file:
            scores.append([row for row in csv.DictReader(file) if row["metric"] == "psnr"])
    assert scores[0] == scores[1]
    assert "ndvi_class" in {row["scheme"] for row in scores[0]}


def test_a_wholly_masked_scene_is_refused_with_the_cause(tmp_path):
    pixels = np.concatenate([imagery(96, 96), np.full((1, 96, 96), 9, "uint16")])
    with pytest.raises(FinescaleError, match="flagged clouds"):
        chips_of(write(tmp_path / "a.tif", pixels, (*TEN_METRE_BANDS, "SCL")))


def test_ground_that_the_scenes_sample_misses_is_still_normalised(tmp_path):
    pixels = np.zeros((1, 2400, 2400), "uint16")
    pixels[:, 220:560, 220:560] = imagery(340, 340, 1)
    chip = chips_of(write(tmp_path / "a.tif", pixels, nodata=0))[0]
    assert 0.01 < chip.contrast < 1
