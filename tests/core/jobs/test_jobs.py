import ast
import json
import os
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pytest
from rasters import Recorder

from finescale.core.base import feedback
from finescale.core.base.errors import CancelledError, FinescaleError
from finescale.core.jobs.superres import Degrade, Superresolve
from finescale.core.jobs.values import RasterInput, VectorInput


def test_a_job_crosses_as_json_unchanged(tmp_path):
    source = RasterInput("é.tif", "name", nodata=((float("-inf"), 0.0),))
    job = Superresolve(source, tmp_path / "o.tif", bands=[2, 1], extent=[0, 0, 1, 2], conserve=True)
    assert Superresolve(**json.loads(json.dumps(asdict(job)))) == job


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scale": "4"}, "SCALE must be a whole number"),
        ({"scale": None}, "SCALE must be a whole number"),
        ({"mtf": float("nan")}, "MTF must be a number"),
        ({"mtf": 0}, "MTF must be at least 0.01"),
        ({"cog": "false"}, "COG must be true or false"),
    ],
)
def test_values_are_checked_when_a_job_is_made(options, cause):
    with pytest.raises(FinescaleError, match=cause):
        Degrade("in.tif", "out.tif", **options)


def test_progress_tells_the_time_left_and_honours_a_cancel(monkeypatch):
    clock = iter((0.0, 30.0, 60.0))
    monkeypatch.setattr(feedback.time, "monotonic", lambda: next(clock))
    heard = Recorder(cancel_at=0.9)
    progress = feedback.Progress(heard, 10, "Working")
    progress.advance(2)
    progress.advance(7)
    monkeypatch.undo()
    assert heard.texts == ["Working", "Working, about 2 min left", "Working, about 5 s left"]
    with pytest.raises(CancelledError):
        progress.advance()


def test_the_jobs_and_their_interfaces_load_with_no_library_installed():
    code = "import finescale.core.app.cli, finescale.core.app.worker; print(dir(finescale))"
    done = subprocess.run([sys.executable, "-S", "-c", code], capture_output=True, check=True)
    assert {"degrade", "superresolve"} <= set(ast.literal_eval(done.stdout.decode()))


@pytest.mark.parametrize(
    ("source", "label"),
    [
        ("https://me:hush@example.org/?sig=hush", "example.org"),
        ("/vsicurl/https://example.org/a.tif;session=hush", "a.tif"),
        ("https://example.org/a.tif#hush", "a.tif"),
        ("/vsicurl?cookie=hush&url=https%3A%2F%2Fexample.org%2Fa.tif%3Fsig%3Dhush", "a.tif"),
        ("lakes/plot #2; dry.tif", "plot #2; dry.tif"),
    ],
)
def test_a_label_holds_no_secret(source, label):
    assert RasterInput(source).label == label


@pytest.mark.parametrize("bands", [[2, 1], (2, 1), range(2, 0, -1), np.array([2, 1]), iter([2, 1])])
def test_a_list_may_be_any_iterable(bands):
    assert Superresolve("in.tif", "out.tif", bands=bands).bands == (2, 1)


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no | in a name")
def test_a_file_that_exists_is_meant_whatever_its_name_holds(tmp_path):
    odd = tmp_path / "a.gpkg|layername=b.gpkg"
    assert VectorInput.of(odd) == VectorInput(str(tmp_path / "a.gpkg"), "b.gpkg")
    odd.touch()
    assert VectorInput.of(odd) == VectorInput(str(odd))
    assert VectorInput.of(f"{odd}|layername=c") == VectorInput(str(odd), "c")
