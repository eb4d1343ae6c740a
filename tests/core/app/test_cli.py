import json
import os
import signal
import sqlite3
import subprocess
import sys
import time

import numpy as np
import pytest
import rasterio
from file_names import allowed_name
from rasters import imagery, read, write

import finescale
from finescale.core.app.cli import main
from finescale.core.jobs.registry import JOBS


def command(*arguments):
    return [sys.executable, "-m", "finescale", *map(str, arguments)]


def run_command(*arguments):
    return subprocess.run(command(*arguments), capture_output=True, text=True, check=False)


def test_it_gives_the_pixels_of_the_python_api(sample, tmp_path):
    extent = (437_000, 4_165_000, 437_600, 4_165_400)
    options = ["--scale", 3, "--bands", 4, 2, "--conserve", "--extent", *extent]
    done = run_command("superresolve", sample, tmp_path / "a.tif", *options)
    expected = finescale.superresolve(
        sample, tmp_path / "b.tif", scale=3, bands=[4, 2], conserve=True, extent=extent
    )
    assert np.array_equal(read(json.loads(done.stdout)["output"]), read(expected.output))


def test_two_lists_share_their_values_evenly(tmp_path):
    sources = [write(tmp_path / f"{n}.tif", imagery(30, 30) * n) for n in (1, 2)]
    results = [finescale.superresolve(s, s.with_stem(f"fine{s.stem}")).output for s in sources]
    done = run_command("radiometry", *results, *sources)
    assert abs(json.loads(done.stdout)["bias_percent"]) < 0.1


def test_an_error_is_one_line(sample, tmp_path):
    done = run_command("superresolve", sample, tmp_path / "a.tif", "--bands", 7)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "finescale: sentinel2_virginia.tif has no band 7; choose from 1 to 4.\n"


@pytest.mark.parametrize("job", [job for job in JOBS.values() if job.public], ids=lambda j: j.name)
def test_every_job_has_help_and_a_function(job, capsys):
    summary = job.__doc__.splitlines()[0]
    with pytest.raises(SystemExit, match="0"):
        main([job.name, "--help"])
    assert summary in capsys.readouterr().out
    assert getattr(finescale, job.name).__doc__.startswith(summary)


def test_jobs_without_a_network_do_not_import_torch(sample, tmp_path):
    code = (
        "import sys, finescale; finescale.degrade(*sys.argv[1:3]);"
        "finescale.superresolve(*sys.argv[2:4], model='bicubic'); sys.exit('torch' in sys.modules)"
    )
    files = (sample, tmp_path / "a.tif", tmp_path / "b.tif")
    assert subprocess.call([sys.executable, "-c", code, *files]) == 0


def test_matrix_products_stay_on_their_thread(sample, tmp_path):
    code = """if True:
        import sys, time
        from finescale.core.app.cli import main
        main(["degrade", *sys.argv[1:]])
        import numpy
        matrix = numpy.ones((1500, 1500))
        process, thread = time.process_time(), time.thread_time()
        matrix @ matrix
        sys.exit(time.process_time() - process > 1.5 * (time.thread_time() - thread))
    """
    environment = {k: v for k, v in os.environ.items() if k != "OPENBLAS_NUM_THREADS"}
    arguments = [sys.executable, "-c", code, sample, tmp_path / "out.tif"]
    assert subprocess.call(arguments, env=environment) == 0


def test_another_programs_proj_database_is_not_read(sample, tmp_path):
    sqlite3.connect(tmp_path / "proj.db").execute("CREATE TABLE metadata (key, value)")
    environment = {**os.environ, "PROJ_LIB": str(tmp_path), "PROJ_DATA": str(tmp_path)}
    subprocess.run(command("degrade", sample, tmp_path / "a.tif"), env=environment, check=True)
    with rasterio.open(sample) as before, rasterio.open(tmp_path / "a.tif") as after:
        assert after.crs == before.crs
        assert after.crs.to_wkt() == before.crs.to_wkt()


sends_signals = pytest.mark.skipif(os.name == "nt", reason="only POSIX sends signals to a process")


def start_writing(folder):
    source = write(folder / "in.tif", np.tile(imagery(300, 300), (1, 10, 10)))
    (folder / "out.tif").write_bytes(b"earlier")
    process = subprocess.Popen(command("superresolve", source, folder / "out.tif"))
    while not list(folder.glob(".finescale-*/out.tif")):
        assert process.poll() is None
        time.sleep(0.01)
    return process


@sends_signals
@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_only_the_earlier_output(tmp_path, interruption):
    process = start_writing(tmp_path)
    process.send_signal(interruption)
    assert process.wait() == 130
    assert {path.name for path in tmp_path.iterdir()} == {"in.tif", "out.tif"}
    assert (tmp_path / "out.tif").read_bytes() == b"earlier"


@sends_signals
def test_a_shutdown_keeps_work_that_can_be_resumed(tmp_path):
    source = write(tmp_path / "in.tif", np.tile(imagery(400, 400, 1), (1, 10, 10)))
    process = subprocess.Popen(
        command("superresolve", source, tmp_path / "o.tif", "--model=bicubic")
    )
    while not list(tmp_path.glob(".finescale-*/.resumable")):
        assert process.poll() is None
        time.sleep(0.01)
    process.terminate()
    assert process.wait() == 130
    assert list(tmp_path.glob(".finescale-*/*.checkpoint"))


def test_the_next_run_clears_up_after_a_killed_one_but_not_a_live_one(tmp_path, sample):
    process = start_writing(tmp_path)
    if os.name != "nt":
        process.send_signal(signal.SIGSTOP)
    finescale.degrade(sample, tmp_path / "other.tif")
    assert list(tmp_path.glob(".finescale-*/out.tif"))
    process.kill()
    process.wait()
    assert (tmp_path / "out.tif").read_bytes() == b"earlier"
    finescale.degrade(sample, tmp_path / "other.tif")
    assert {path.name for path in tmp_path.iterdir()} == {"in.tif", "out.tif", "other.tif"}


def test_a_result_is_strict_json(tmp_path):
    same = write(tmp_path / "same.tif", imagery(40, 40))
    printed = run_command("evaluate", same, same).stdout
    result = json.loads(printed, parse_constant=pytest.fail)
    assert (result["psnr"], result["rmse"]) == (None, 0)


def test_a_path_may_hold_any_character_and_a_number_an_exponent(tmp_path):
    name = allowed_name("x!y|layername=z#%41.tif")
    folder = tmp_path / allowed_name("a!b|c#d%20e?f")
    folder.mkdir()
    source = write(tmp_path / "in.tif", imagery(32, 32)).rename(folder / name)
    output = folder / allowed_name("-o!u|t#%2F.tif")
    options = ("--model=bicubic", "--extent", "-1e7", "-1.5E+7", "1e7", "1e7")
    done = run_command("superresolve", source, output, *options)
    assert json.loads(done.stdout)["output"] == str(output)
    assert set(folder.iterdir()) == {source, output}
