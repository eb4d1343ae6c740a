"""A killed run goes on where it was, and gives what an unbroken one does."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from affine import Affine
from rasters import UTM, Recorder, block_means, everything, imagery, write

import finescale
from finescale.core.base.errors import TerminatedError
from finescale.core.io import scratch
from finescale.core.io.geotiff.writer import GeoTiffOutput, write_geotiffs
from finescale.core.jobs.values import RasterInput
from finescale.core.sources.reader import open_raster
from finescale.core.superres.superresolved import SuperResolved

TINY_MODEL = str(Path(__file__).parents[2] / "fixtures/v1/models/fast.safetensors")
QUICK = {"model": "bicubic", "scale": 2}

KILLED_STATUS = 9 if os.name == "nt" else -9

_KILLED = """
import json, os, sys, finescale
class Fatal(finescale.Feedback):
    def progress(self, share, text):
        if share >= float(sys.argv[3]):
            os.kill(os.getpid(), 9)
finescale.core.base.feedback._REPORT_INTERVAL_SECONDS = 0
finescale.superresolve(*sys.argv[1:3], feedback=Fatal(), **json.loads(sys.argv[4]))
"""


class Terminating(Recorder):
    """Ends the job as a shutdown does."""

    def check(self):
        if self.is_cancelled():
            raise TerminatedError


@pytest.fixture(autouse=True)
def every_step_reported(monkeypatch):
    monkeypatch.setattr("finescale.core.base.feedback._REPORT_INTERVAL_SECONDS", 0)


def masked_scene(folder, side=1600, bands=2):
    pixels = imagery(side, side - 90, bands)
    mask = np.indices(pixels.shape[1:]).sum(axis=0) > side // 2
    return write(folder / "in.tif", pixels, mask=mask, tiled=True)


@pytest.fixture
def source(tmp_path):
    return masked_scene(tmp_path, 1300, 1)


def interrupted(source, output, at=0.6, **options):
    with pytest.raises(TerminatedError):
        finescale.superresolve(source, output, feedback=Terminating(at), **{**QUICK, **options})
    (folder,) = output.parent.glob(".finescale-*")
    return folder


def share_resumed(source, output, **options):
    """Run to the end; return the share that was done at the start."""
    feedback = Recorder()
    finescale.superresolve(source, output, feedback=feedback, **{**QUICK, **options})
    assert not list(output.parent.glob(".finescale-*"))
    return feedback.shares[0]


def equals_uninterrupted(source, output, **options):
    unbroken = output.with_name("unbroken.tif")
    finescale.superresolve(source, unbroken, **{**QUICK, **options})
    return everything(output) == everything(unbroken)


@pytest.mark.parametrize(
    "options",
    [{**QUICK, "model_file": TINY_MODEL}, {**QUICK, "scale": 3}],
    ids=["network", "bicubic"],
)
def test_a_run_killed_twice_redoes_under_a_tenth(tmp_path, monkeypatch, options):
    source, output = masked_scene(tmp_path), tmp_path / "out.tif"
    output.write_bytes(b"earlier")
    for share in (0.35, 0.8):
        arguments = (source, output, str(share), json.dumps(options))
        assert subprocess.call([sys.executable, "-c", _KILLED, *arguments]) == KILLED_STATUS
    assert output.read_bytes() == b"earlier"

    read, areas = SuperResolved.read, []

    def counted(raster, window, bands):
        areas.append(window.height * window.width / raster.grid.height / raster.grid.width)
        return read(raster, window, bands)

    monkeypatch.setattr(SuperResolved, "read", counted)
    assert share_resumed(source, output, **options) > 0.72
    assert sum(areas) < 0.28
    assert equals_uninterrupted(source, output, **options)


@pytest.mark.parametrize("at", [0.45, 0.85])
def test_many_threads_and_bands_may_be_stopped_anywhere(tmp_path, monkeypatch, at):
    monkeypatch.setenv("FINESCALE_THREADS", "6")
    pixels = imagery(1100, 800, 5).astype("float32")
    pixels[:, :600, :300] = pixels[2, 700:703] = np.nan
    source, output = write(tmp_path / "in.tif", pixels), tmp_path / "out.tif"
    interrupted(source, output, at)
    assert share_resumed(source, output) > 0.9 * at
    assert equals_uninterrupted(source, output)


def test_a_cog_keeps_its_tiles_when_stopped_at_the_last_step(source, tmp_path):
    interrupted(source, tmp_path / "out.tif", 0.5, cog=True)
    assert share_resumed(source, tmp_path / "out.tif", cog=True) > 0.45
    assert equals_uninterrupted(source, tmp_path / "out.tif", cog=True)


@pytest.mark.parametrize(
    "change",
    [
        {"conserve": True},
        {"scale": 3},
        {"model_file": TINY_MODEL},
        {"tile": 600},
        {"bands": [1, 1]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_other_settings_start_afresh(source, tmp_path, change):
    interrupted(source, tmp_path / "out.tif")
    assert share_resumed(source, tmp_path / "out.tif", **change) == 0


@pytest.mark.skipif(os.name == "nt", reason="only POSIX's ctime shows a date that was put back")
def test_one_changed_pixel_starts_afresh_even_with_the_old_date(source, tmp_path):
    interrupted(source, tmp_path / "out.tif")
    before = source.stat()
    with source.open("r+b") as file:
        file.seek(before.st_size // 2)
        file.write(b"\xff\x7f")
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert share_resumed(source, tmp_path / "out.tif") == 0


def test_another_model_under_the_same_name_starts_afresh(source, tmp_path):
    model = shutil.copy(TINY_MODEL, tmp_path / "model.safetensors")
    interrupted(source, tmp_path / "out.tif", 0.4, model_file=model)
    model.write_bytes(model.read_bytes().replace(b'"name":"fast"', b'"name":"last"'))
    assert share_resumed(source, tmp_path / "out.tif", model_file=model) == 0


def test_statistics_saved_beside_the_input_change_nothing(source, tmp_path):
    interrupted(source, tmp_path / "out.tif")
    band = '<Metadata><MDI key="STATISTICS_MEAN">5</MDI></Metadata>'
    statistics = f'<PAMDataset><PAMRasterBand band="1">{band}</PAMRasterBand></PAMDataset>'
    (tmp_path / "in.tif.aux.xml").write_text(statistics)
    assert share_resumed(source, tmp_path / "out.tif") > 0.5


def zero_the_middle(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(4096))


@pytest.mark.parametrize(
    ("files", "harm"),
    [
        ("out.tif", zero_the_middle),
        ("out.tif", os.remove),
        ("*.checkpoint", lambda path: os.truncate(path, 99)),
    ],
)
def test_work_damaged_as_by_a_power_cut_is_done_again(source, tmp_path, files, harm):
    harm(max(interrupted(source, tmp_path / "out.tif", 0.9).glob(files)))
    assert share_resumed(source, tmp_path / "out.tif") < 0.6
    assert equals_uninterrupted(source, tmp_path / "out.tif")


def test_a_cancel_keeps_nothing(source, tmp_path):
    with pytest.raises(finescale.CancelledError):
        finescale.superresolve(source, tmp_path / "out.tif", feedback=Recorder(0.6), **QUICK)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("other", [QUICK, {**QUICK, "conserve": True}], ids=["same", "different"])
def test_a_second_run_to_the_same_output_leaves_a_live_one_alone(source, tmp_path, other):
    output = tmp_path / "out.tif"

    class Overtaken(Recorder):
        def progress(self, share, text):
            if share > 0.6 and not output.exists():
                second = Recorder()
                finescale.superresolve(source, output, feedback=second, **other)
                assert second.shares[0] == 0
                assert equals_uninterrupted(source, output, **other)

    finescale.superresolve(source, output, feedback=Overtaken(), **QUICK)
    assert equals_uninterrupted(source, output)
    assert not list(tmp_path.glob(".finescale-*"))


def test_kept_work_outlasts_other_jobs_but_not_a_week(source, tmp_path, monkeypatch):
    ours = interrupted(source, tmp_path / "out.tif")
    theirs = tmp_path / ".finescale-0badc0de-of-another-computer.part"
    theirs.mkdir()
    finescale.degrade(source, tmp_path / "other.tif")
    assert set(tmp_path.glob(".finescale-*")) == {ours, theirs}
    later = time.time() + scratch.MAX_AGE_SECONDS + 60
    monkeypatch.setattr(time, "time", lambda: later)
    finescale.degrade(source, tmp_path / "other.tif")
    assert not list(tmp_path.glob(".finescale-*"))


def test_several_outputs_resume_and_appear_together(source, tmp_path):
    outputs = [tmp_path / "first.tif", tmp_path / "second.tif"]
    outputs[1].write_bytes(b"earlier")
    with open_raster(RasterInput(str(source))) as raster:
        raster.block_size = 256
        targets = [GeoTiffOutput(raster, str(output), output.stem) for output in outputs]
        with pytest.raises(TerminatedError):
            write_geotiffs(targets, Terminating(0.8), key="same")
        assert (outputs[0].exists(), outputs[1].read_bytes()) == (False, b"earlier")
        feedback = Recorder()
        write_geotiffs(targets, feedback, key="same")
    assert feedback.shares[0] > 0.45
    assert feedback.shares[feedback.texts.index("second")] > 0.72
    assert everything(outputs[0]) == everything(outputs[1])
    assert set(tmp_path.iterdir()) == {source, *outputs}


def test_if_one_output_cannot_be_replaced_none_is(source, tmp_path, monkeypatch):
    outputs = [tmp_path / name for name in ("locked.tif", "old.tif", "new.tif")]
    earlier = {outputs[0], outputs[1], tmp_path / "locked.tif.aux.xml"}
    for path in earlier:
        path.write_bytes(b"earlier")
    replace = os.replace

    def as_on_windows(origin, target):
        if target == outputs[0]:
            raise PermissionError(13, "Access is denied")
        replace(origin, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    with open_raster(RasterInput(str(source))) as raster:
        targets = [GeoTiffOutput(raster, str(output), "") for output in outputs]
        with pytest.raises(finescale.FinescaleError, match=r"locked.tif cannot be .* close it"):
            write_geotiffs(targets, Recorder())
    assert set(tmp_path.iterdir()) == {source, *earlier}
    assert {path.read_bytes() for path in earlier} == {b"earlier"}


def test_a_guided_run_resumes_unless_its_guide_has_changed(tmp_path):
    fine, output = imagery(16, 8000, 2), tmp_path / "out.tif"
    coarse = block_means(fine[:1], 2).round().astype("uint16")
    source = write(tmp_path / "in.tif", coarse, transform=UTM["transform"] @ Affine.scale(2))
    options = {"guide": write(tmp_path / "guide.tif", fine)}
    interrupted(source, output, 0.85, **options)
    assert share_resumed(source, output, **options) > 0.7
    assert equals_uninterrupted(source, output, **options)
    interrupted(source, output, 0.85, **options)
    write(options["guide"], fine[::-1])
    assert share_resumed(source, output, **options) < 0.1
