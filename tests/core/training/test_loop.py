import subprocess
import sys

import numpy as np
import pytest
import torch
from rasters import imagery, write

from finescale.core.jobs.errors import FinescaleError
from finescale.core.networks.fast import FastNet
from finescale.core.networks.modelfile import load_model
from finescale.core.training.loop import Recipe, gain_over_bicubic, train
from finescale.core.training.pairs import PairSampler, Scene


def sampler(pixels):
    return PairSampler([Scene("shore", pixels.astype("float32"), True)], 2, 4, 16)


def small_network():
    torch.manual_seed(0)
    return FastNet(2, width=16, blocks=1)


def test_it_learns_to_beat_bicubic_on_other_ground(tmp_path):
    pixels, network = imagery(280, 240), small_network()
    recipe = Recipe(200, batch=8, rate=0.01, warm_up=10)
    train(network, sampler(pixels[:, :200]), recipe, tmp_path / "checkpoint")
    other = sampler(pixels[:, 200:]).batch(32, np.random.default_rng(0), mtf=0.3)
    assert gain_over_bicubic(network, other) > 0.5


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    pairs, recipe = sampler(imagery()), Recipe(12, batch=2, warm_up=2, checkpoint_every=5)
    unbroken, resumed = small_network(), small_network()
    train(unbroken, pairs, recipe, tmp_path / "a")
    with pytest.raises(SystemExit):
        train(small_network(), pairs, recipe, tmp_path / "b", sys.exit)
    train(resumed, pairs, recipe, tmp_path / "b")
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


def test_divergence_stops_the_run(tmp_path):
    with pytest.raises(FinescaleError, match="diverged"):
        train(small_network(), sampler(imagery()), Recipe(50, 2, rate=1e12), tmp_path / "a")


def test_the_documented_command_writes_a_model_for_each_learned_scale(tmp_path):
    (tmp_path / "train").mkdir()
    for name in ("sentinel2_shore", "sentinel2_jutland"):
        write(tmp_path / "train" / f"{name}.tif", imagery(200, 200))
    (tmp_path / "MANIFEST.csv").write_text("path,credit,licence\ntrain/a.tif,Copernicus,open\n")
    command = [sys.executable, "-m", "finescale.core.training.shipped", tmp_path / "train"]
    options = ["--steps=2", f"--checkpoints={tmp_path}", f"--output={tmp_path}"]
    subprocess.run([*command, *options], check=True)
    for scale in (2, 3, 4):
        model = load_model(tmp_path / f"fast_x{scale}.safetensors")
        assert (model.network.scale, model.metadata["credits"]) == (scale, "Copernicus [open]")
