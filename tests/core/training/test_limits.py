"""Impossible jobs, cancels, awkward paths and files that must be left alone."""

import json
import os
import shutil
import sys
from dataclasses import asdict

import pytest
import torch
from file_names import allowed_name
from rasters import Recorder, imagery, write

from finescale.core.app import engine
from finescale.core.base.errors import CancelledError, FinescaleError
from finescale.core.jobs.experiment import Experiment
from finescale.core.jobs.training import Train
from finescale.core.models.catalogue import shipped_file
from finescale.core.models.modelfile import read_model_file
from finescale.core.networks.registry import ARCHITECTURES
from finescale.core.training.data.pairs import RasterPair
from finescale.core.training.fit import limits

SMALL = {"scale": 2, "width": 4, "features": "none", "steps": 1, "batch": 1}


def empty_raster(path, side):
    path.write_text(
        f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}">'
        '<VRTRasterBand dataType="Byte" band="1"><NoDataValue>0</NoDataValue></VRTRasterBand>'
        "</VRTDataset>"
    )
    return path


def test_a_network_whose_file_could_not_be_read_back_is_refused(scene, tmp_path):
    job = Train(scene, tmp_path / "m.safetensors", architecture="esrgan", width=256, blocks=64)
    with pytest.raises(FinescaleError, match=r"file of 3\.0 GB, over the limit of 2 GB"):
        engine.run(job)


def test_a_batch_that_no_memory_holds_is_refused_before_a_step(monkeypatch):
    sizes = {"SC_PHYS_PAGES": 250_000, "SC_PAGE_SIZE": 4000}
    monkeypatch.setattr(os, "sysconf", sizes.get, raising=False)
    network = ARCHITECTURES["edsr"](4, 3, blocks=2)
    limits.check_memory(network, 8, 24)
    with pytest.raises(FinescaleError, match="this computer has 1 GB; lower BATCH"):
        limits.check_memory(network, 1024, 24)


def test_a_vast_raster_in_a_folder_is_refused(tmp_path):
    empty_raster(tmp_path / "vast.vrt", 3_000_000)
    with pytest.raises(FinescaleError, match="over the limit"):
        engine.run(Train(tmp_path, tmp_path / "m.safetensors"))


def test_a_large_empty_raster_is_given_up_after_few_windows(tmp_path, monkeypatch):
    reads = []
    monkeypatch.setattr(RasterPair, "chip", lambda pair, window: reads.append(window))
    with pytest.raises(FinescaleError, match="too little to train on"):
        engine.run(Train(empty_raster(tmp_path / "a.vrt", 100_000), tmp_path / "m.safetensors"))
    assert len(reads) < 12_000


@pytest.mark.parametrize("stage", ["forward", "backward"])
def test_a_cancel_is_noticed_within_a_step(monkeypatch, stage):
    monkeypatch.setattr(limits, "_CHECK_INTERVAL_SECONDS", 0)
    network, feedback = ARCHITECTURES["edsr"](2, 1, width=4, blocks=1), Recorder(cancel_at=1)
    pixels = torch.rand(1, 1, 8, 8)
    with limits.cancellable([network], feedback):
        loss = network(pixels).sum()
        feedback.progress(1, "")
        with pytest.raises(CancelledError):
            network(pixels) if stage == "forward" else loss.backward()
    assert all(weights.grad is None for weights in network.parameters())
    network(pixels).sum().backward()


NAMES = [allowed_name("a!b [1] #?%s{0}*"), allowed_name("湖 ñ '\";$(x)"), "-x.tar.gz", "x" * 243]
if sys.platform == "linux":
    NAMES.append(os.fsdecode(b"caf\xe9"))


@pytest.mark.parametrize("name", NAMES, ids=range(len(NAMES)))
def test_a_run_resumes_under_any_name(scene, tmp_path, monkeypatch, name):
    class CancelAfterCheckpoint(Recorder):
        def is_cancelled(self):
            return (tmp_path / f"{name}.safetensors").exists()

    monkeypatch.setattr("finescale.core.training.fit.loop._ROUND_STEPS", (1, 1))
    options = {**SMALL, "steps": 3, "architecture": "srcnn"}
    job, feedback = Train(scene, tmp_path / f"{name}.safetensors", **options), Recorder()
    with pytest.raises(CancelledError):
        engine.run(job, CancelAfterCheckpoint())
    engine.run(job, feedback)
    assert any(line.startswith("Resuming from step 1") for line in feedback.infos)
    assert {path.name for path in tmp_path.iterdir()} == {"in", f"{name}.safetensors"}


@pytest.mark.parametrize("role", ["start_from", "features_file", "mask", "land_cover", "low_res"])
def test_no_output_replaces_a_file_that_is_read(scene, tmp_path, role):
    is_model = role in ("start_from", "features_file")
    original = shipped_file("fast", 2) if is_model else scene
    file = shutil.copy(original, tmp_path / original.name)
    for outputs in ({"output": file}, {"output": tmp_path / "m.safetensors", "report": file}):
        with pytest.raises(FinescaleError, match="would overwrite an input"):
            engine.run(Train(scene, steps=1, **outputs, **{role: file}))
    assert file.read_bytes() == original.read_bytes()


def test_models_that_were_kept_outlive_a_run_that_only_reuses_them(scene, tmp_path):
    options = {**SMALL, "architectures": "srcnn", "summary": tmp_path / "study.csv"}
    for models in (tmp_path / "study.models", None):
        engine.run(Experiment(scene, models=models, **options), Recorder())
    (kept,) = (tmp_path / "study.models").iterdir()
    assert read_model_file(kept).network.scale == 2


@pytest.mark.parametrize("flat_rows", [80, 160])
def test_ground_without_any_error_gives_finite_results(tmp_path, flat_rows):
    pixels = imagery(160, 160)
    pixels[:, :flat_rows] = 700
    source, options = write(tmp_path / "a.tif", pixels), {"scale": 2, "steps": 1, "batch": 1}
    trained = engine.run(Train(source, tmp_path / "m.safetensors", **options), Recorder())
    compared = engine.run(Experiment(source, None, "fast", **options), Recorder())
    text = json.dumps([asdict(trained), asdict(compared)], allow_nan=False)
    assert not any(f"{word} dB" in text for word in ("nan", "inf"))
