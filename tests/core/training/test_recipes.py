"""The scale of the losses, Real-ESRGAN's degradations, and the lakes paper's recipe."""

import numpy as np
import pytest
import torch
from rasters import Recorder, imagery, read, write
from scipy.ndimage import convolve

from finescale.core.app import engine
from finescale.core.base.errors import CancelledError, FinescaleError
from finescale.core.jobs.lakes import DetectLakes
from finescale.core.jobs.superres import Superresolve
from finescale.core.jobs.training import Train
from finescale.core.models.modelfile import read_model_file, save_model
from finescale.core.models.spec import OverlappingTiles
from finescale.core.networks.registry import ARCHITECTURES
from finescale.core.training.data import second_order
from finescale.core.training.data.batches import block_average
from finescale.core.training.data.chips import Chip, Normalisation
from finescale.core.training.fit.clipping import clip_chips
from finescale.core.training.fit.loop import History, Score, ValidationRound
from finescale.core.training.fit.losses import generator_loss
from finescale.core.training.fit.recipes import RECIPES
from finescale.core.training.fit.validation import Validation, predict_chip
from finescale.core.training.plan import make_plan

SMALL = {"width": 4, "blocks": 1, "features": "none", "batch": 2}
NAMES = ("blue", "green", "red", "nir")


def test_adversarial_losses_have_the_scale_of_the_public_code():
    undecided = torch.zeros(4)
    assert generator_loss(undecided, undecided) == generator_loss(undecided, None) == np.log(2)
    balances = {name: recipe.balance for name, recipe in RECIPES.items() if recipe.balance != 1}
    assert balances == {"forest": 0.25, "grassland-srgan": 0.25}


def test_weights_below_the_least_psnr_are_not_kept_for_their_low_loss():
    scores = [(29.999, 5.0), (30.2, 4.0), (30.1, 3.0), (29.0, 1.0)]
    rounds = [ValidationRound(step, 0, None, *score) for step, score in enumerate(scores)]
    assert [History(3, 0, rounds, floor).best.step for floor in (None, 30, 31)] == [3, 2, 1]


@pytest.mark.parametrize(("leave_out", "gain"), [(None, 0), ("residual", -1)])
def test_a_run_from_bicubic_never_ends_below_it(scene, tmp_path, monkeypatch, leave_out, gain):
    """As under a perceptual loss, the validation loss falls and the PSNR with it."""
    changes = iter((0, -1))

    def score(validation):
        change = next(changes)
        return Score(validation.bicubic + change, 2 + change)

    monkeypatch.setattr(Validation, "__call__", score)
    options = {**SMALL, "scale": 2, "architecture": "edsr", "steps": 1, "leave_out": leave_out}
    result = engine.run(Train(scene, tmp_path / "m.safetensors", **options), Recorder())
    assert result.gain_db == pytest.approx(gain)


def test_a_cancelled_run_without_the_residual_is_not_resumed_by_one_with_it(scene, tmp_path):
    class CancelAfterCheckpoint(Recorder):
        def is_cancelled(self):
            return any(tmp_path.glob("*.checkpoint"))

    output, options = tmp_path / "m.safetensors", {**SMALL, "scale": 2, "architecture": "edsr"}
    published = Train(scene, output, leave_out="residual", steps=40, **options)
    with pytest.raises(CancelledError):
        engine.run(published, CancelAfterCheckpoint())
    assert engine.run(Train(scene, output, steps=5, **options)).gain_db > 0


@pytest.mark.parametrize(("bands", "scale", "side"), [(1, 2, 9), (3, 4, 16), (7, 10, 9)])
def test_second_order_degradations_keep_each_band_and_vary(bands, scale, side):
    levels = np.linspace(-0.5, 1.5, bands, dtype="float32")[:, None, None]
    fine = levels + np.linspace(0, 1, side * scale, dtype="float32") * np.ones(
        (side * scale, 1), "float32"
    )
    draws = [second_order.degrade_twice(fine, scale, np.random.default_rng(n)) for n in range(20)]
    errors = np.array(draws) - block_average(fine, scale)
    assert np.abs(errors.mean(axis=(0, 2, 3))).max() < 0.02
    assert 0.005 < errors.std(axis=0).mean() < 0.15
    assert np.array_equal(
        draws[0], second_order.degrade_twice(fine, scale, np.random.default_rng(0))
    )


def test_the_blur_of_the_degradations_is_a_centred_convolution():
    image, kernel = torch.rand(2, 12, 5), torch.rand(7, 7)
    expected = convolve(image, (kernel / kernel.sum())[None], mode="nearest")
    np.testing.assert_allclose(second_order._filter(image, kernel), expected, atol=1e-5)


def test_the_lakes_recipe_is_the_papers_network(scene, tmp_path):
    plan = make_plan(Train(scene, tmp_path / "m.safetensors", recipe="lakes", blocks=1), Recorder())
    network, sizes = plan.network, []
    assert (network.scale, network.bands, network.conv_hr.in_channels) == (10, 3, 80)
    assert plan.inputs.mtf is None
    assert network.body[0].rdb1.conv1.out_channels == 40
    for layer in (network.conv_up1, network.conv_up2):
        layer.register_forward_hook(lambda layer, inputs, output: sizes.append(output.shape[-1]))
    network(torch.rand(1, 3, 1, 1))
    assert sizes == [5, 10]


def test_the_lakes_model_keeps_its_settings_when_fine_tuned_and_maps_lakes(tmp_path):
    fine = write(tmp_path / "fine.tif", imagery(360, 360), NAMES)
    first, second = tmp_path / "first.safetensors", tmp_path / "second.safetensors"
    engine.run(Train(fine, first, recipe="lakes", steps=2, **SMALL))
    engine.run(Train(fine, second, start_from=first, steps=1, features="none", batch=2), Recorder())
    model = read_model_file(second)
    assert model.spec.band_names == ("nir", "green", "red")
    assert (list(model.spec.normalisation.stretch), model.spec.normalisation.clip) == (
        [1, 95],
        True,
    )
    assert model.spec.tiling == OverlappingTiles(48, 16, 3)
    assert "pixel_weight=0.01" in model.metadata["training"]

    pixels = imagery(30, 30)
    pixels[3] += 2000
    pixels[3, 10:20, 10:20] = 50
    coarse = write(tmp_path / "coarse.tif", pixels, NAMES)
    job = DetectLakes(coarse, tmp_path / "lakes.gpkg", model_file=second, threshold=1200)
    assert engine.run(job).count == 1


def test_a_clipped_chip_has_the_error_that_superresolve_gives(tmp_path):
    torch.manual_seed(0)
    network = ARCHITECTURES["esrgan"](2, 3, width=4, blocks=1, lakes=True).eval()
    save_model(tmp_path / "m.safetensors", network, "lakes", "", "")
    # With this margin the chip has the percentiles of the whole raster.
    coarse = np.pad(imagery(8, 8, 3).astype("float32"), ((0, 0), (8, 8), (8, 8)), "wrap")
    source, output = write(tmp_path / "c.tif", coarse), tmp_path / "o.tif"
    engine.run(Superresolve(source, output, "fast", tmp_path / "m.safetensors", 2))
    norm = Normalisation.of([(coarse, np.ones(coarse.shape, bool))])
    chip = Chip(coarse, read(output)[:, 16:-16, 16:-16], norm)
    _, (clipped,) = clip_chips([chip] * 8, [chip], (1, 95))
    assert (clipped.padded != coarse).any()
    assert np.abs(predict_chip(network, clipped) - clipped.fine).max() < 0.01 * coarse.std()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"recipe": "lakes", "architecture": "edsr"}, "lakes trains esrgan, not edsr"),
        ({"recipe": "lakes", "bands": (1, 2)}, "takes near infrared, green and red"),
        ({"architecture": "vdsr", "leave_out": "residual"}, "always adds to an interpolation"),
    ],
)
def test_contradictions_are_refused(scene, tmp_path, options, cause):
    with pytest.raises(FinescaleError, match=cause):
        engine.run(Train(scene, tmp_path / "m.safetensors", **options))
