"""The engine's process: warm, isolated, and never left behind."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from in_docks import is_running
from in_qgis import enlarged_vrt, pixels, wait_until

from finescale.bridge import host, locate, workers
from finescale.bridge.worker import Worker
from finescale.core.base.errors import CancelledError, FinescaleError
from finescale.core.base.feedback import Feedback
from finescale.core.jobs.superres import Degrade


class ActOnProgress(Feedback):
    """Calls `act` once a job is under way."""

    def __init__(self, act=lambda: None):
        self.act, self.reached = act, False

    def progress(self, share, text):
        if share > 0 and not self.reached:
            self.reached = True
            self.act()


class CancelOnProgress(ActOnProgress):
    def is_cancelled(self):
        return self.reached


@pytest.fixture
def worker():
    worker = Worker(locate.engine_python())
    yield worker
    worker.stop()


@pytest.fixture
def long_job(sample, tmp_path):
    (tmp_path / "out.tif").write_bytes(b"earlier")
    return Degrade(enlarged_vrt(sample, tmp_path / "large.vrt", 20_000), tmp_path / "out.tif")


def is_untouched(folder):
    names = {path.name for path in folder.iterdir()}
    return names == {"large.vrt", "out.tif"} and (folder / "out.tif").read_bytes() == b"earlier"


def test_it_stays_warm_after_an_error_and_keeps_the_engine_out_of_qgis(worker, sample, tmp_path):
    with pytest.raises(FinescaleError, match="does not exist"):
        worker.run(Degrade(tmp_path / "nowhere.tif", tmp_path / "out.tif"), Feedback())
    result = worker.run(Degrade(sample, tmp_path / "out.tif"), Feedback())
    assert pixels(result.output).shape == (4, 120, 120)
    assert worker.is_alive
    assert not {"torch", "rasterio", "finescale.core.app.engine"} & sys.modules.keys()


def test_relative_paths_follow_the_callers_folder(worker, sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Path(worker.run(Degrade(sample, "o.tif"), Feedback()).output) == tmp_path / "o.tif"


def test_a_killed_worker_is_reported_and_cleared_up(worker, long_job, tmp_path):
    with pytest.raises(FinescaleError, match="stopped unexpectedly"):
        worker.run(long_job, ActOnProgress(lambda: os.kill(worker.pid, signal.SIGKILL)))
    assert is_untouched(tmp_path)


def test_a_worker_that_ignores_a_cancel_is_ended(worker, long_job, tmp_path):
    with pytest.raises(CancelledError):
        worker.run(long_job, CancelOnProgress(lambda: os.kill(worker.pid, signal.SIGSTOP)))
    assert not worker.is_alive
    assert is_untouched(tmp_path)


def test_the_worker_ends_when_qgis_is_killed(long_job, tmp_path):
    code = """
import os, sys
from finescale.bridge.worker import Worker
from finescale.core.base.feedback import Feedback
from finescale.core.jobs.superres import Degrade
class Fatal(Feedback):
    def progress(self, share, text):
        if share > 0:
            os.kill(os.getpid(), 9)
worker = Worker(os.environ["FINESCALE_PYTHON"])
print(worker.pid, flush=True)
worker.run(Degrade(*sys.argv[1:]), Fatal())
"""
    command = [sys.executable, "-c", code, long_job.input.source, long_job.output]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    assert done.returncode == -9
    wait_until(lambda: not is_running(int(done.stdout)))
    assert is_untouched(tmp_path)


def test_a_long_job_does_not_hold_up_another(long_job, sample, tmp_path, tmp_path_factory):
    feedback, ending = ActOnProgress(), []

    def run_long():
        with pytest.raises(CancelledError) as caught:
            workers.run(long_job, feedback)
        ending.append(caught)

    thread = threading.Thread(target=run_long)
    thread.start()
    wait_until(lambda: feedback.reached)
    workers.run(Degrade(sample, tmp_path_factory.mktemp("other") / "o.tif"), Feedback())
    assert thread.is_alive()
    of_a_dock = workers.WorkerPool(1)
    of_a_dock.run(Degrade(sample, tmp_path_factory.mktemp("dock") / "o.tif"), Feedback())
    assert not workers.release_engine()
    assert of_a_dock.pid is None
    assert thread.is_alive()
    workers.release_engine(cancel_jobs=True)
    thread.join()
    assert workers.release_engine()
    assert ending
    assert is_untouched(tmp_path)


def test_a_python_without_the_libraries_says_how_to_get_them(sample, tmp_path):
    worker = Worker(sys.executable)
    with pytest.raises(FinescaleError, match=r"cannot load .*setupengine"):
        worker.run(Degrade(sample, tmp_path / "out.tif"), Feedback())
    worker.stop()


def test_the_engine_inherits_nothing_of_qgis(monkeypatch):
    monkeypatch.setenv("PROJ_LIB", "/elsewhere")
    environment = host.clean_environment()
    assert not {"PYTHONPATH", "PROJ_DATA", "PROJ_LIB", "GDAL_DATA"} & environment.keys()
    assert sys.prefix in os.environ["PATH"]
    assert sys.prefix not in environment["PATH"]


def test_a_terminated_worker_says_so_and_cleans_up(worker, long_job, tmp_path):
    with pytest.raises(CancelledError, match="ended from outside"):
        worker.run(long_job, ActOnProgress(lambda: os.kill(worker.pid, signal.SIGTERM)))
    assert not worker.is_alive
    assert is_untouched(tmp_path)
