import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from rasters import imagery
from safetensors.torch import save_file

from finescale.core.base.errors import FinescaleError
from finescale.core.jobs import training as jobs
from finescale.core.networks.architectures.fast.network import FastNet
from finescale.core.networks.registry import ARCHITECTURES
from finescale.core.training.choices import recipe_name
from finescale.core.training.data.augmented import AugmentedSampler, DegradedImage
from finescale.core.training.data.batches import FineImage
from finescale.core.training.data.degradations import simulate_sensor
from finescale.core.training.fit import trainer
from finescale.core.training.fit.loop import Budget, Score, TrainingLoop
from finescale.core.training.fit.recipes import RECIPES, Schedule
from finescale.core.training.fit.trainer import Trainer
from finescale.core.training.shipped.models import gain_over_bicubic


def sampler(pixels):
    return AugmentedSampler([FineImage("shore", pixels.astype("float32"), True)], 2, 16, seed=0)


def small_run(checkpoint, steps, rate=0.01, losses=None, width=8, batch=2, **changes):
    torch.manual_seed(0)
    recipe = replace(RECIPES["fast"], batch=batch, schedule=Schedule(10, 0.7)).with_rate(rate)
    generator_trainer = Trainer(FastNet(2, width=width, blocks=1), replace(recipe, **changes))

    def validate():
        return Score(0, next(losses) if losses else 1)

    return TrainingLoop(
        generator_trainer, sampler(imagery(200, 240)), validate, Budget(steps), checkpoint
    )


def test_fast_learns_to_beat_bicubic_on_other_ground(tmp_path):
    training = small_run(tmp_path / "checkpoint", 200, width=16, batch=8)
    training.fit()
    fine = imagery(280, 240)[:, 200:].astype("float32")
    other = {"inland": [DegradedImage.of(fine, simulate_sensor(fine, 2, 0.3))]}
    assert gain_over_bicubic(training.trainer.network, other) > 0.5


def test_the_best_weights_are_those_of_the_lowest_validation_loss(tmp_path):
    training, seen = small_run(tmp_path / "checkpoint", 60, losses=iter((3, 2, 1, 2))), {}
    stem = training.trainer.network.stems[0].weight
    training.on_validation = lambda current: seen.update({current.run.step: stem.detach().clone()})
    assert training.fit().best.step == 40
    assert torch.equal(training.best_weights["stems.0.weight"], seen[40])
    assert not torch.equal(seen[40], seen[60])


def test_a_moving_average_is_kept_leaves_training_alone_and_resumes(tmp_path):
    plain = small_run(tmp_path / "a", 22)
    averaged, broken, resumed = (
        small_run(tmp_path / name, 22, losses=iter(losses), average_decay=0.5)
        for name, losses in (("b", (3, 2, 1)), ("c", (3, 2)), ("c", (1,)))
    )
    stem, step = plain.trainer.network.stems[0].weight, plain.trainer.step
    expected = stem.detach().clone()

    def followed(*arguments):
        loss, count = step(*arguments), plain.run.step + 1
        expected.lerp_(stem.detach(), 1 - min(0.5, count / (count + 10)))
        return loss

    plain.trainer.step, broken.trainer.step = followed, interrupted_after(20, broken.trainer.step)
    with pytest.raises(KeyboardInterrupt):
        broken.fit()
    for training in (plain, averaged, resumed):
        training.fit()
    assert not torch.allclose(expected, stem, atol=1e-5)
    for training in (averaged, resumed):
        assert torch.allclose(training.trainer.network.stems[0].weight, stem, atol=1e-5)
        assert torch.allclose(training.best_weights["stems.0.weight"], expected, atol=1e-5)


@pytest.mark.parametrize("options", [{"rate": 1e12}, {"losses": iter((1, 1e4))}])
def test_divergence_stops_the_run(tmp_path, options):
    with pytest.raises(FinescaleError, match="diverged"):
        small_run(tmp_path / "checkpoint", 50, **options).fit()


def test_float16_with_a_scaled_loss_resumes_too(tmp_path, monkeypatch):
    """Older GPUs take this path. Here the CPU stands in for one."""
    monkeypatch.setattr(trainer, "training_dtype", lambda device: torch.float16)
    unbroken, broken, resumed = (small_run(tmp_path / name, 22) for name in "abb")
    unbroken.fit()
    broken.trainer.step = interrupted_after(20, broken.trainer.step)
    with pytest.raises(KeyboardInterrupt):
        broken.fit()
    resumed.fit()
    assert "scaler.scale" in resumed.trainer.state()["optimiser"]
    assert resumed.trainer.network.texture.kernel.weight.any()
    torch.testing.assert_close(resumed.trainer.state(), unbroken.trainer.state(), rtol=0, atol=0)


def interrupted_after(count, function):
    calls = iter(range(count))

    def call(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return function(*arguments)

    return call


@pytest.mark.parametrize(
    ("metadata", "cause"), [({"checkpoint_version": "99"}, "later Finescale"), ({}, "damaged")]
)
def test_an_unusable_checkpoint_is_named_and_kept(tmp_path, metadata, cause):
    save_file({"network/a": torch.zeros(1)}, tmp_path / "checkpoint", metadata)
    with pytest.raises(FinescaleError, match=cause):
        small_run(tmp_path / "checkpoint", 5).fit()
    assert (tmp_path / "checkpoint").exists()


def test_schedules_follow_the_papers():
    plateau = RECIPES["grassland-srgan"].schedule
    stalled = [(epoch / 30, 1.0) for epoch in range(30)]
    factors = [plateau.plateau_factor(stalled[: epochs + 1]) for epochs in (4, 5, 10, 29)]
    assert factors == pytest.approx([1, 0.1, 0.01, 0.01])
    assert plateau.plateau_factor([(epoch / 30, -epoch) for epoch in range(30)]) == 1
    halving = RECIPES["esrgan"].schedule
    assert [halving.factor(n, n, 100) for n in (50, 60, 70, 99)] == [1, 0.5, 0.25, 0.0625]


def test_every_architecture_has_a_default_recipe_that_suits_it():
    assert {name: recipe_name(name) for name in ARCHITECTURES}.items() >= {
        "fast": "fast",
        "edsr": "pixel",
        "srgan": "grassland-srgan",
        "esrgan": "grassland-esrgan",
        "msrb": "forest",
        "simsr": "simsr",
    }.items()


def test_the_jobs_offer_every_architecture_and_recipe():
    assert (tuple(ARCHITECTURES), tuple(RECIPES)) == (tuple(jobs.ARCHITECTURES), jobs.RECIPES)


def test_training_on_arrays_needs_no_geographic_library():
    code = "import sys, finescale.core.training.fit.config; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"rasterio", "scipy", "shapely", "pyproj", "affine"} & set(done.stdout.split())
