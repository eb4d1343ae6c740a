"""What only Windows does: it locks open files, limits paths, and starts Python by a launcher."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import rasterio
from rasters import Recorder, imagery, write
from writing_jobs import calls, make_inputs, run_call

import finescale
from finescale.bridge import children
from finescale.core.base.files import MAX_PATH
from finescale.core.io.outputs import atomic_output

pytestmark = pytest.mark.skipif(os.name != "nt", reason="it is about Windows itself")


def test_an_output_that_is_open_is_refused_before_any_work(tmp_path):
    source, output = (write(tmp_path / name, imagery()) for name in ("in.tif", "out.tif"))
    heard = Recorder()
    with rasterio.open(output), pytest.raises(finescale.FinescaleError, match="is open in QGIS"):
        finescale.degrade(source, output, feedback=heard)
    assert not heard.shares
    assert finescale.degrade(source, output).output == str(output)


@pytest.mark.parametrize("name", ["at 12:30.tif", "why?.tif"])
def test_a_name_that_windows_forbids_is_refused_before_any_work(tmp_path, name):
    source, heard = write(tmp_path / "in.tif", imagery()), Recorder()
    with pytest.raises(finescale.FinescaleError, match=r"Windows allows no [:?] in the name"):
        finescale.degrade(source, tmp_path / name, feedback=heard)
    assert not heard.shares


@pytest.mark.parametrize("scanned", ["the earlier output", "the new one"])
def test_a_virus_scanner_that_has_a_file_open_is_waited_for(tmp_path, scanned):
    def scan(path):
        threading.Timer(0.3, path.open("rb").close).start()

    output = tmp_path / "out.txt"
    output.write_bytes(b"earlier")
    if scanned == "the earlier output":
        scan(output)
    with atomic_output(str(output), Recorder()) as draft:
        draft.write_bytes(b"new")
        scan(draft if scanned == "the new one" else output)
    assert output.read_bytes() == b"new"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    make_inputs(folder)
    return folder


@pytest.mark.parametrize("name", calls(Path(), Path()))
def test_an_output_may_have_nearly_the_longest_path(inputs, tmp_path, name):
    """Its working folder is then past the limit. Wine has none, so the spelling is checked too."""

    class Watcher(Recorder):
        def scratch(self, folder):
            assert folder.startswith("\\\\?\\") or len(folder) < MAX_PATH - 30

    out = Path(f"{tmp_path}\\".ljust(MAX_PATH - 40, "x"))
    out.mkdir()
    assert run_call(name, inputs, out, Watcher())[0] is None
    assert not list(out.rglob(".finescale-*"))
    assert not any(b"\\\\?\\" in file.read_bytes() for file in out.glob("*.[vch][rst][tvm]*"))


def test_a_killed_engine_process_has_closed_its_files(tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    code = "import os, sys, time; file = open(sys.argv[1], 'w'); print(os.getpid(), sys.executable)"
    command = [sys.executable, "-u", "-c", f"{code}; time.sleep(60)", str(folder / "draft")]
    streams = {"stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
    process, lines = children.start(command, {**os.environ, "PYTHONUTF8": "1"}, **streams)
    answer = lines.get(timeout=60).decode().strip()
    process.kill()
    process.wait()
    shutil.rmtree(folder)
    assert answer == f"{process.pid} {sys.executable}"
