import numpy as np
import PIL.Image
import pytest
from pictures import class_folders, picture, save
from rasters import Recorder, imagery, write

import finescale
from finescale.core.jobs.training import Train
from finescale.core.training.data import pictures
from finescale.core.training.data.dataset import sample_dataset
from finescale.core.training.data.inputs import TrainingInputs
from finescale.core.training.data.pictures import PictureInputs, takes_pictures
from finescale.core.training.data.split import TEST, TRAINING, UNUSED, VALIDATION

SMALL = {"architecture": "edsr", "scale": 2, "width": 4, "blocks": 1, "steps": 2, "batch": 2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("pictures"), {"field": 10, "wood": 20, "pond": 2})


def inputs_of(folder, **options):
    return PictureInputs(Train(folder, "unused", **options), 2, Recorder())


def sets_by_hash(inputs):
    return dict(zip(inputs.pictures.hashes, inputs.parts.tolist()))


def test_each_class_is_split_by_the_seed_whatever_the_files_are_called(folder, tmp_path):
    inputs = inputs_of(folder)
    tested = inputs.pictures.classes[inputs.parts == TEST].tolist()
    assert [tested.count(name) for name in ("field", "wood", "pond")] == [2, 4, 1]
    assert [len(inputs.members(part)) for part in (TRAINING, VALIDATION)] == [21, 4]
    for path in folder.glob("*/*.png"):
        save(
            PIL.Image.open(path), tmp_path / path.parent.name / f"{path.stem[::-1]}!{path.stem}.bmp"
        )
    assert sets_by_hash(inputs_of(tmp_path)) == sets_by_hash(inputs)
    assert sets_by_hash(inputs_of(folder, seed=1)) != sets_by_hash(inputs)


def test_copies_never_lie_in_two_sets(tmp_path):
    for number in range(12):
        save(picture(number), tmp_path / "all" / "a" / f"{number}.png")
        save(picture(number).rotate(90), tmp_path / "all" / "b" / f"{number}.jpg")
    for seed in range(3):
        parts = inputs_of(tmp_path / "all", seed=seed).parts
        np.testing.assert_array_equal(parts[:12], parts[12:])
    save(picture(0), tmp_path / "test" / "copy.png")
    save(picture(20), tmp_path / "test" / "new.png")
    inputs = inputs_of(tmp_path / "all", test=tmp_path / "test")
    names = {
        part: [inputs.pictures.files[index].name for index in inputs.members(part)]
        for part in (TEST, UNUSED)
    }
    assert names == {TEST: ["copy.png", "new.png"], UNUSED: ["a/0.png", "b/0.jpg"]}


def test_chips_are_pillows_bicubic_of_training_pictures_only(tmp_path, monkeypatch):
    for number in range(12):
        save(
            picture(number, *((20, 64) if number % 6 == 0 else (32, 32))),
            tmp_path / f"{number}.png",
        )
    inputs = inputs_of(tmp_path)
    chips = inputs.read_chips((0, 1))
    assert sorted(chips) == inputs.members(TRAINING, VALIDATION)
    for index, (first, *_) in chips.items():
        with PIL.Image.open(inputs.pictures.files[index].path) as image:
            coarse = image.resize(
                (image.width // 2, image.height // 2), PIL.Image.Resampling.BICUBIC
            )
        wanted = np.moveaxis(np.asarray(coarse), 2, 0)[:, :, :16]
        assert first.coarse.shape == (3, 16, 16)
        np.testing.assert_array_equal(first.coarse[:, : wanted.shape[1]], wanted)
    monkeypatch.setattr(pictures, "MAX_VALUES", len(chips) * 3 * 32**2)
    assert (
        sum(map(len, inputs.read_chips((0, 1)).values()))
        == len(chips)
        < sum(map(len, chips.values()))
    )


def test_a_flat_picture_is_not_stretched_until_it_outweighs_the_others(tmp_path):
    for number in range(5):
        sea = PIL.Image.eval(picture(number), lambda value: 40 + value // 64)
        sea.paste("white", (4 + 6 * number, 9, 6 + 6 * number, 11))
        save(sea, tmp_path / "sea" / f"{number}.png")
    dataset = sample_dataset(inputs_of(tmp_path), 0, (0, 1))
    assert max(chip.norm.stretch.apply(chip.fine).max() for chip in dataset.training) < 4


@pytest.mark.parametrize("scale", [2, 3])
def test_rasters_can_be_degraded_by_bicubic_too(tmp_path, scale):
    pixels = imagery(144, 144, 1).astype("float32")
    job = Train(write(tmp_path / "a.tif", pixels), "unused", degradation="bicubic")
    chip = sample_dataset(TrainingInputs(job, scale, Recorder()), 0, (0, 1)).training[0]
    size = chip.coarse.shape[1:]
    wanted = PIL.Image.fromarray(chip.fine[0]).resize(size, PIL.Image.Resampling.BICUBIC)
    np.testing.assert_allclose(
        chip.coarse[0, 2:-2, 2:-2], np.asarray(wanted)[2:-2, 2:-2], rtol=1e-5
    )


def test_a_model_is_never_scored_on_the_pictures_that_it_has_seen(folder, tmp_path):
    model, report = tmp_path / "m.safetensors", tmp_path / "r.html"
    trained = finescale.train(folder, model, report=report, feedback=Recorder(), **SMALL)
    assert "Over 7 pictures" in trained.verdict
    assert all(f">{name}<" in report.read_text("utf-8") for name in ("field", "wood", "pond"))
    feedback = Recorder()
    scored = finescale.evaluate([], folder, model_file=model, feedback=feedback)
    assert (scored.psnr, scored.gain_db) == pytest.approx((trained.psnr, trained.gain_db))
    assert feedback.warnings == ["Left out 25 pictures that the model was trained on."]
    grey = save(picture(40).convert("L"), tmp_path / "grey" / "a.png").parent
    assert finescale.evaluate([], grey, model_file=model).psnr > 15
    seen = [sets_by_hash(inputs_of(folder, seed=seed)) for seed in (0, 1)]
    count = sum(seen[0][key] == seen[1][key] == TEST for key in seen[0])
    tuned = tmp_path / "tuned.safetensors"
    again = finescale.train(folder, tuned, start_from=model, steps=1, seed=1, feedback=Recorder())
    assert f"Over {count} picture" in again.verdict
    finescale.evaluate([], folder, model_file=tuned, feedback=feedback)
    assert f"Left out {32 - count} pictures" in feedback.warnings[-1]


def test_a_folder_that_was_read_as_rasters_still_is(folder, tmp_path):
    assert takes_pictures(Train(folder / "wood", "unused"))
    assert not takes_pictures(Train(folder / "pond", "unused"))
    assert not takes_pictures(Train(folder / "wood", "unused", bands=[1]))
    assert inputs_of(folder / "wood").mtf is None
    assert inputs_of(folder / "wood", mtf=0.2).read_pair(0)[1].values.std() < (
        inputs_of(folder / "wood").read_pair(0)[1].values.std()
    )
    raster = write(tmp_path / "a.tif", imagery())
    for number in range(3):
        save(picture(0), tmp_path / "same" / "a" / f"{number}.png")
    for given, options, cause in [
        (folder, {"low_res": raster}, "leave out LOW_RES"),
        ([folder, raster], {}, "leave out a.tif"),
        (raster, {"test": folder}, "TEST is only for"),
        (folder, {"test": raster}, "choose another TEST"),
        (tmp_path / "same", {}, "only 1 different picture"),
    ]:
        with pytest.raises(finescale.FinescaleError, match=cause):
            finescale.train(given, tmp_path / "m.safetensors", **options)
