"""A GPU that fails or computes wrongly gives way to the CPU, and the job still ends right."""

import itertools
from functools import partial

import numpy as np
import pytest
import torch
from precision import float32  # noqa: F401
from rasters import Recorder, imagery, read, write

import finescale
from finescale.core.app import new_process
from finescale.core.jobs.superres import Superresolve
from finescale.core.models.backend import health, precision, runner
from finescale.core.networks import kernels
from finescale.core.networks.architectures.fast.network import FastNet
from finescale.core.networks.ops import edges
from finescale.core.networks.ops.int8 import Int8Conv
from finescale.core.training.fit.trainer import Trainer

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="the card is simulated")

CARD = torch.device("cpu", 0)
"""It computes as the CPU does, but is another device than `torch.device("cpu")`."""


@pytest.fixture
def sharpen(tmp_path, monkeypatch, float32):  # noqa: F811
    """Return a function that runs a job in float32, and gives its pixels and its warnings."""
    monkeypatch.setattr(health, "faults", {})
    monkeypatch.setattr(health, "_tried", set())
    source = write(tmp_path / "in.tif", imagery(64, 64))

    def sharpen(**options):
        heard = Recorder()
        done = finescale.superresolve(
            source, tmp_path / "o.tif", tile=32, feedback=heard, **options
        )
        return read(done.output).astype(int), heard.warnings

    return sharpen


def simulate_card(monkeypatch, spoil):
    """Give runners a card on which `spoil(result, call number)` changes the network's results."""
    calls, on_card, parts, move = itertools.count(), [], FastNet.parts, FastNet.to

    def to(network, place):
        on_card.extend([network] if place == CARD else [])
        return move(network, place)

    def spoilt(network, *inputs):
        results = parts(network, *inputs)
        return spoil(results, next(calls)) if network in on_card else results

    monkeypatch.setattr(runner, "pick_device", lambda name: CARD)
    monkeypatch.setattr(runner, "BATCHED_DEVICES", {"cpu"})
    monkeypatch.setattr(FastNet, "to", to)
    monkeypatch.setattr(FastNet, "parts", spoilt)
    return calls


def fail_from(first):
    def spoil(results, call):
        if call >= first:
            raise RuntimeError("CUDA error: an illegal memory access was encountered\nMore.")
        return results

    return spoil


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_card_that_pytorch_sees_but_cannot_use(sharpen, monkeypatch, device):
    def has_no_kernels(place):
        if place.type == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available")
        return trial(place)

    expected, trial = sharpen(device="cpu")[0], health._trial
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(health, "_trial", has_no_kernels)
    pixels, (warning,) = sharpen(device=device)
    assert np.array_equal(pixels, expected)
    assert "no kernel image is available); the CPU does its work" in warning
    assert sharpen(device=device)[1] == []
    result = finescale.checkengine(quick=True)
    assert result.device == "cpu"
    assert "cuda is not used: CUDA error: no kernel image" in result.report


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda results, call: [result * 0.8 for result in results], "its result is wrong"),
        (lambda results, call: [result * torch.nan for result in results], "its result is wrong"),
        (fail_from(0), "illegal memory access"),
        (fail_from(3), "illegal memory access"),
    ],
)
def test_a_card_that_is_wrong_or_fails_midway(sharpen, monkeypatch, spoil, cause):
    expected = sharpen(device="cpu")[0]
    simulate_card(monkeypatch, spoil)
    pixels, (warning,) = sharpen()
    assert np.abs(pixels - expected).max() <= 1
    assert cause in warning


def test_a_processor_that_saturates_in_int8_gives_way_to_float32(sharpen, monkeypatch, tmp_path):
    write(tmp_path / "in.tif", imagery(100, 100))
    expected, _ = sharpen()
    monkeypatch.setattr(runner, "has_int8", precision.has_int8)
    assert not np.array_equal(sharpen()[0], expected) or not precision.has_int8(CARD)
    to_floats = Int8Conv.to_floats
    monkeypatch.setattr(Int8Conv, "to_floats", lambda *given: to_floats(*given).clamp(-1, 1))
    assert np.array_equal(sharpen()[0], expected)


def test_a_sound_card_does_all_the_work(sharpen, monkeypatch):
    calls = simulate_card(monkeypatch, lambda results, call: results)
    assert sharpen()[1] == []
    assert next(calls) > 2
    assert health.is_usable(CARD)


def test_a_kernel_whose_result_is_wrong_gives_way_to_pytorch(sharpen, monkeypatch):
    module = pytest.importorskip(f"{kernels.__name__}.edges")
    expected = sharpen(device="cpu")[0]
    monkeypatch.setattr(module, "inflow", lambda *given: -edges.inflow.__wrapped__(*given))
    monkeypatch.setattr(module, "differences", edges.differences.__wrapped__)
    for name, value in {"DEVICES": {"cpu"}, "failures": {}, "_compared": set()}.items():
        monkeypatch.setattr(kernels, name, value)
    pixels, (warning,) = sharpen(device="cpu")
    assert np.array_equal(pixels, expected)
    assert "Triton kernel cannot run here (its result is wrong)" in warning


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Return a function that trains for 24 steps, of which the 23rd and all later ones fail."""
    monkeypatch.setattr(health, "faults", {})
    source, calls, step = (
        write(tmp_path / "in.tif", imagery(128, 128)),
        itertools.count(),
        Trainer.step,
    )
    monkeypatch.setattr(Trainer, "step", lambda *given: fail_from(22)(step(*given), next(calls)))
    tiny = {"architecture": "edsr", "scale": 2, "width": 8, "blocks": 1, "features": "none"}
    return partial(finescale.train, [source], tmp_path / "m.safetensors", steps=24, batch=2, **tiny)


def test_training_goes_on_from_its_checkpoint_when_the_card_fails(train, tmp_path, monkeypatch):
    monkeypatch.setattr(health, "_tried", set())
    # While no GPU has been used, the error is not a GPU's.
    with pytest.raises(RuntimeError, match="illegal memory access"):
        train(feedback=Recorder())
    monkeypatch.setattr(health, "_tried", {"cuda"})
    heard = Recorder()
    assert train(feedback=heard).steps == 24
    (warning,) = (text for text in heard.warnings if "cuda" in text)
    assert "illegal memory access was encountered); the CPU does its work" in warning
    assert sum(line.startswith("Resuming from step 20") for line in heard.infos) == 2
    assert {path.name for path in tmp_path.iterdir()} == {"in.tif", "m.safetensors"}


def test_a_job_in_a_new_process_can_be_cancelled(tmp_path):
    source = write(tmp_path / "in.tif", imagery(64, 64))
    heard = Recorder()
    heard.is_cancelled = lambda: True
    with pytest.raises(finescale.CancelledError):
        new_process.run_without_gpu(Superresolve(source, tmp_path / "o.tif", device="cpu"), heard)
    assert [path.name for path in tmp_path.iterdir()] == ["in.tif"]
