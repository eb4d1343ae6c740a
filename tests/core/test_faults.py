"""Every job that writes meets a bad disk, a lost input and a lack of memory with one sentence."""

import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import rasterio
import writing_jobs
from writing_jobs import calls, folder_with_outputs, make_inputs, run_call

from finescale.core.jobs.parameters import OUTPUT_KINDS, declared_fields
from finescale.core.jobs.registry import JOBS
from finescale.core.raster.patch import Patch
from finescale.core.sources.file import FileRaster

CALLS = list(calls(Path(), Path()))
WITHOUT_RASTER_FILES = ("assesslakes", "lakesizes", "fetchscenes")
ON_RASTERS = [name for name in CALLS if name in JOBS and name not in WITHOUT_RASTER_FILES]
ON_RASTERS.append("tiles to csv")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    make_inputs(folder)
    return folder


@pytest.fixture
def out(inputs, tmp_path):
    return folder_with_outputs(inputs, tmp_path / "out")


@pytest.fixture(scope="module")
def on_small_disk(inputs, tmp_path_factory):
    """Only a mount of its own is full or read-only for root too."""
    private = ["unshare", "--map-root-user", "--mount"]
    disk = tmp_path_factory.mktemp("disk")
    probe = [*private, "mount", "-t", "tmpfs", "tmpfs", disk]
    if not shutil.which("unshare") or subprocess.call(probe):
        pytest.skip("this system lets no process mount a disk of its own")
    script = [sys.executable, writing_jobs.__file__, inputs, disk]
    return json.loads(subprocess.check_output([*private, *script]))


def assert_clean_failure(result, *causes):
    message, is_untouched = result
    assert any(cause in message for cause in causes)
    assert "\n" not in message
    assert is_untouched


def test_no_job_that_writes_is_left_out():
    writers = {
        job.name
        for job in JOBS.values()
        if job.public and any(given.kind in OUTPUT_KINDS for _, given, _ in declared_fields(job))
    }
    assert writers == {name.split()[0] for name in CALLS}


@pytest.mark.parametrize("name", CALLS)
def test_a_full_or_read_only_disk(on_small_disk, name):
    assert_clean_failure(on_small_disk["filling"][name], "the disk is full", "of disk space")
    assert_clean_failure(on_small_disk["full"][name], "the disk is full", "of disk space")
    assert_clean_failure(on_small_disk["read-only"][name], "its folder is read-only")


@pytest.mark.parametrize("name", [name for name in CALLS if name.startswith("tiles")])
def test_a_quota_never_leaves_a_layer_cut_short(inputs, out, name):
    """The disk has room, and some of GDAL's drivers pass over a write that fails."""
    resource = pytest.importorskip("resource", reason="only POSIX limits the size of a file")
    run_call(name, inputs, out)
    size = (out / f"out.{name.split()[-1]}").stat().st_size
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size - 20, before[1]))
    try:
        result = run_call(name, inputs, out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert_clean_failure(result, "cannot be")


@pytest.mark.skipif(os.name == "nt", reason="only POSIX deletes a file that is open")
@pytest.mark.parametrize("name", ON_RASTERS)
def test_an_input_whose_drive_goes_away(inputs, out, name, tmp_path, monkeypatch):
    """Deleting an open file would not stop the reads, so the files are emptied too."""
    drive, read = shutil.copytree(inputs, tmp_path / "drive"), FileRaster.read

    def failing(raster, window, bands):
        with lock:
            for path in list(drive.rglob("*.[tT][iI][fF]")):
                os.truncate(path, 0)
                path.unlink()
        with rasterio.Env(GDAL_CACHEMAX=0):
            return read(raster, window, bands)

    lock = threading.Lock()
    monkeypatch.setattr(FileRaster, "read", failing)
    assert_clean_failure(
        run_call(name, drive, out), "has gone while it was being read", "does not exist"
    )


@pytest.mark.parametrize("name", ON_RASTERS)
def test_running_out_of_memory(inputs, out, name, monkeypatch):
    def exhausted(patch):
        bytearray(1 << 60)

    monkeypatch.setattr(Patch, "simplified", exhausted)
    assert_clean_failure(run_call(name, inputs, out), "ran out of memory")
