import numpy as np
import pytest
import torch
from file_names import allowed_name
from rasters import Recorder, imagery, read, write

from finescale.core.app import engine
from finescale.core.base.errors import CancelledError, FinescaleError
from finescale.core.jobs.superres import Superresolve
from finescale.core.jobs.training import ARCHITECTURES, Train
from finescale.core.models.modelfile import read_model_file
from finescale.core.training.data.chips import Chip, Normalisation
from finescale.core.training.fit.validation import predict_chip

SMALL = {"scale": 2, "width": 8, "blocks": 1, "features": "none"}


def train(source, output, feedback=None, **options):
    return engine.run(Train(source, output, **options), feedback or Recorder())


def names(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != "in")


def test_by_default_it_adapts_fast_within_the_minutes(scene, tmp_path):
    feedback, report = Recorder(), tmp_path / "report.html"
    name = allowed_name("<b>.safetensors")
    result = train(scene, tmp_path / name, feedback, minutes=0.03, report=report)
    model = read_model_file(tmp_path / name)
    assert (model.metadata["architecture"], model.network.scale) == ("fast", 4)
    assert "Copernicus" in model.metadata["credits"]
    assert result.steps > 0
    assert result.gain_db > 0.5
    assert feedback.shares == sorted(feedback.shares)
    assert feedback.shares[-1] == 1
    page = report.read_text()
    assert page.count("<img") == 2
    assert "<b>" not in page
    assert names(tmp_path) == [name, "report.html"]


def test_it_says_so_when_it_is_no_better_than_its_start(scene, tmp_path):
    feedback = Recorder()
    result = train(scene, tmp_path / "m.safetensors", feedback, steps=10, rate=0.3)
    assert result.improvement_db == 0
    assert feedback.warnings == ["The result is no better in PSNR than fast: keep using that."]


@pytest.mark.parametrize("architecture", [name for name in ARCHITECTURES if name != "simsr"])
def test_each_architecture_learns_with_its_own_recipe(scene, tmp_path, architecture):
    options = {**SMALL, "blocks": None if architecture == "srcnn" else 1}
    options.update(architecture=architecture, steps=40, batch=2)
    options.update(rate=0.01 if architecture == "fast" else 0.001)
    result = train(scene, tmp_path / "m.safetensors", **options)
    # Half of Real-ESRGAN's pairs are far noisier than those that validate it.
    assert result.improvement_db > (0.02 if architecture == "realesrgan" else 0.2)
    # The interpolation that fast starts from is smoother than bicubic.
    assert result.gain_db == result.improvement_db or architecture == "fast"


def test_without_the_residual_a_network_learns_from_noise(scene, tmp_path):
    options = {**SMALL, "architecture": "edsr", "steps": 40, "rate": 0.005, "batch": 4}
    result = train(scene, tmp_path / "m.safetensors", leave_out="residual", **options)
    assert result.improvement_db > 3


@pytest.mark.parametrize(
    "options",
    [
        {**SMALL, "architecture": "fast"},
        {**SMALL, "architecture": "srgan", "features": "vgg16", "leave_out": "residual"},
        {**SMALL, "architecture": "esrgan", "recipe": "esrgan", "batch": 2},
        {**SMALL, "architecture": "msrb", "batch": 2},
        {**SMALL, "architecture": "realesrgan", "batch": 2},
        {**SMALL, "architecture": "mambairv2", "batch": 1},
    ],
    ids=["fast", "srgan", "esrgan", "msrb", "realesrgan", "mambairv2"],
)
def test_a_cancel_keeps_the_best_and_a_resumed_run_equals_an_unbroken_one(
    scene, tmp_path, monkeypatch, options
):
    monkeypatch.setattr("finescale.core.training.fit.loop._ROUND_STEPS", (4, 4))
    options = {**options, "steps": 10}
    whole, parts = tmp_path / "whole.safetensors", tmp_path / "parts.safetensors"
    unbroken = train(scene, whole, **options)

    class CancelAfterCheckpoint(Recorder):
        def is_cancelled(self):
            return any(tmp_path.glob("*.checkpoint")) and self.shares[-1] > 0.6

    with pytest.raises(CancelledError):
        train(scene, parts, CancelAfterCheckpoint(), **options)
    earlier = read_model_file(parts).metadata["checksum"]
    assert len(names(tmp_path)) == 3
    feedback = Recorder()
    resumed = train(scene, parts, feedback, **options)
    assert feedback.infos[1].startswith("Resuming from step")
    assert resumed.psnr == unbroken.psnr
    assert (
        read_model_file(parts).metadata["checksum"]
        == read_model_file(whole).metadata["checksum"]
        != earlier
    )
    assert names(tmp_path) == ["parts.safetensors", "whole.safetensors"]


def test_features_and_the_discriminator_each_change_what_is_learned(scene, tmp_path):
    def learned(**options):
        output = tmp_path / "m.safetensors"
        train(scene, output, **{**SMALL, "architecture": "msrb", "steps": 2, **options})
        return read_model_file(output).metadata["checksum"]

    variants = [{}, {"features": "vgg16"}, {"leave_out": "gam"}, {"seed": 1}]
    assert len({learned(**options) for options in [*variants, {}]}) == len(variants)


def test_a_model_is_fine_tuned_with_its_own_scale_and_band_order(scene, tmp_path):
    first, second = tmp_path / "first.safetensors", tmp_path / "second.safetensors"
    options = {**SMALL, "scale": 3, "gam": True}
    before = train(scene, first, architecture="edsr", steps=40, rate=0.005, **options)
    reversed_bands = write(
        tmp_path / "turned.tif", read(scene)[::-1], ("nir", "red", "green", "blue")
    )
    after = train(reversed_bands, second, start_from=first, steps=20)
    assert after.psnr - after.improvement_db == pytest.approx(before.psnr, abs=1e-4)
    assert read_model_file(second).spec.band_names == ("blue", "green", "red", "nir")


@pytest.mark.parametrize(("bands", "options"), [(6, {}), (3, {"architecture": "edsr", **SMALL})])
def test_validation_scores_what_superresolve_gives(tmp_path, bands, options):
    model = tmp_path / "m.safetensors"
    fine = write(tmp_path / "fine.tif", imagery(100, 100, bands))
    train(fine, model, **{**options, "scale": 2, "steps": 5})
    coarse = imagery(64, 64, bands).astype("float32")
    job = Superresolve(write(tmp_path / "c.tif", coarse), tmp_path / "o.tif", "fast", model, 2)
    written = read(engine.run(job).output)[:, 16:-16, 16:-16]
    chip = Chip(coarse, written, Normalisation.of([(coarse, np.ones(coarse.shape, bool))]))
    difference = predict_chip(read_model_file(model).network, chip) - written
    assert difference.std() < 0.05 * np.abs(np.diff(coarse)).mean()


def test_divergence_leaves_an_earlier_model_alone(scene, tmp_path):
    output = tmp_path / "m.safetensors"
    output.write_text("earlier")
    with pytest.raises(FinescaleError, match=r"diverged at step \d+; set a lower RATE"):
        train(scene, output, architecture="edsr", steps=40, rate=1e6, **SMALL)
    assert output.read_text() == "earlier"
    assert names(tmp_path) == ["m.safetensors"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scale": 8}, "no weights to fine-tune at a scale of 8"),
        ({"width": 8}, "keeps the shape of fast"),
        ({"start_from": "fast", "architecture": "edsr"}, "architecture of fast is fast"),
        ({"start_from": "missing.safetensors"}, "does not exist"),
        ({"architecture": "srcnn", "blocks": 2}, "srcnn has no setting BLOCKS"),
        ({"architecture": "srcnn", "recipe": "fast"}, "cannot train srcnn"),
        ({"architecture": "srcnn", "leave_out": "gam"}, "only to the recipe forest"),
        ({"architecture": "srcnn", "scale": 10}, "too little to train on"),
        ({"architecture": "srgan", "features_file": "missing"}, "does not hold vgg19"),
        ({"report": "missing/report.html"}, "does not exist"),
    ],
)
def test_bad_requests_are_refused_before_training(scene, tmp_path, options, cause):
    with pytest.raises(FinescaleError, match=cause):
        train(scene, tmp_path / "m.safetensors", **options)
    assert not names(tmp_path)


def test_no_output_overwrites_a_raster_in_the_input_folder(scene):
    with pytest.raises(FinescaleError, match="would overwrite an input"):
        train(scene.parent, scene)


def test_running_out_of_memory_names_the_settings(scene, tmp_path, monkeypatch):
    def exhausted(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")

    monkeypatch.setattr(torch.Tensor, "backward", exhausted)
    with pytest.raises(FinescaleError, match="lower BATCH"):
        train(scene, tmp_path / "m.safetensors", steps=1)
