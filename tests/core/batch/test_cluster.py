"""`batch` on a real Dask scheduler, with worker processes on loopback."""

import signal
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import rasterio
from batches import BICUBIC_X2, modification_times, summary_rows, superresolve_alone
from distributed import Client
from lakes import scene
from loopback import loopback
from rasterio.control import GroundControlPoint
from rasters import Recorder, everything, imagery, read, validity, write

import finescale
from finescale.core.base.errors import PartlyFailedError
from finescale.core.batch import cluster as dask_executor
from finescale.core.batch.parts import choose_part_size
from finescale.core.raster.windows import Window


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with loopback(tmp_path_factory.mktemp("dask")) as cluster:
        cluster.add_worker()
        yield cluster


@pytest.fixture
def run(cluster, tmp_path):
    def run(inputs, **options):
        options = {**BICUBIC_X2, "scheduler": cluster.address, "feedback": Recorder(), **options}
        result = finescale.batch(inputs, tmp_path / "out", **options)
        return result.done, result.skipped

    return run


def full_resolution(path):
    """Return the pixels, mask and description at full resolution."""
    with rasterio.open(path) as raster:
        points = [(point.row, point.col, point.x) for point in raster.gcps[0]]
        about = [raster.crs, raster.transform, raster.descriptions, raster.nodata, points]
        about += [raster.colorinterp, raster.tags()["FINESCALE_MODEL"]]
    return [*about, zlib.crc32(read(path)), zlib.crc32(validity(path))]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="only POSIX can freeze a worker")
def test_a_worker_killed_mid_run_changes_no_pixel(cluster, run, tmp_path):
    mask = np.indices((520, 280)).sum(axis=0) > 100
    large = write(tmp_path / "large.tif", imagery(520, 280), ("b", "g", "r", "n"), mask=mask)
    small, out = write(tmp_path / "small.tif", imagery()), tmp_path / "out"
    victim = cluster.add_worker()

    def is_caught_writing():
        """Freeze the worker, and leave it so if it has a part open."""
        if not any(out.glob("*.parts/.finescale-*")):
            return False
        victim.send_signal(signal.SIGSTOP)
        if any(".finescale-" in file.path for file in psutil.Process(victim.pid).open_files()):
            return True
        victim.send_signal(signal.SIGCONT)
        return False

    with Client(cluster.address, set_as_default=False) as client:
        client.wait_for_workers(2)
    with ThreadPoolExecutor() as threads:
        running = threads.submit(run, [large, small], model="fast", part_size=256, error=True)
        wait_until(is_caught_writing)
        victim.kill()
        assert running.result() == (2, 0)

    assert [row["output"] for row in summary_rows(out)] == ["large_x2.vrt", "small_x2.tif"]
    assert everything(out / "small_x2.tif") == superresolve_alone(small, model="fast")
    assert len(list((out / "large_x2.parts").iterdir())) == 6
    moved = out.rename(tmp_path / "moved") / "large_x2.vrt"
    error = tmp_path / "error.tif"
    assert full_resolution(moved) == superresolve_alone(
        large, full_resolution, model="fast", error=error
    )
    assert np.array_equal(read(moved.with_stem("large_x2_error")), read(error), equal_nan=True)
    overview = read(moved, overview_level=1)
    assert overview.shape == (4, 260, 140)
    assert overview.mean() == pytest.approx(read(moved).mean(), rel=0.01)


@pytest.mark.parametrize("kind", ["nodata", "alpha", "control points"])
def test_the_joined_raster_is_described_as_a_single_one(run, tmp_path, kind):
    pixels = (imagery(300, 520) // 16).clip(1, 255).astype("uint8")
    pixels[3] = 255
    pixels[:, :280, :270] = 0
    points = [GroundControlPoint(*place, *place) for place in ((0, 0), (0, 520), (300, 9))]
    profile = {
        "nodata": {"nodata": 0},
        "alpha": {"colours": ("red", "green", "blue", "alpha")},
        "control points": {"gcps": points, "transform": None},
    }[kind]
    source = write(tmp_path / "s.tif", pixels, **profile)
    run(source, part_size=256)
    assert full_resolution(tmp_path / "out/s_x2.vrt") == superresolve_alone(source, full_resolution)


def test_parts_are_reused_rewritten_if_lost_and_replaced_if_outdated(run, tmp_path):
    water = np.zeros((400, 400), bool)
    water[240:270, 240:270] = True
    source, out = scene(tmp_path / "s.tif", water), tmp_path / "out"
    assert run(source, part_size=256, lakes=True) == (1, 0)
    assert summary_rows(out)[0]["lake_count"] == "1"
    assert run(source, scheduler=None) == (0, 1)

    before, lost = modification_times(out), max(out.glob("*.parts/*"))
    lost.unlink()
    assert run(source) == (1, 0)
    assert [name for name, time in modification_times(out).items() if before[name] != time] == [
        lost.name
    ]

    assert run(source, part_size=256, conserve=True) == (1, 0)
    assert len(modification_times(out).keys() - before.keys()) == len(modification_times(out)) == 4
    assert run(source, scheduler=None) == (1, 0)
    assert {path.name for path in out.glob("s_x2.*")} == {"s_x2.tif"}


@pytest.mark.parametrize("name", [" a&b#1%20!", "[x];'é'&amp;"])
def test_a_vrt_finds_its_parts_whatever_their_names(run, tmp_path, name):
    source = write(tmp_path / f"{name}.tif", imagery(60, 300))
    assert [run(source, part_size=256) for _ in range(2)] == [(1, 0), (0, 1)]
    assert full_resolution(tmp_path / f"out/{name}_x2.vrt") == superresolve_alone(
        source, full_resolution
    )


def test_a_users_vrt_is_not_replaced_by_a_result_in_parts(run, tmp_path):
    source, own = write(tmp_path / "s.tif", imagery(60, 300)), tmp_path / "out/s_x2.vrt"
    run(source)
    own.write_text("mine")
    with pytest.raises(PartlyFailedError):
        run(source, part_size=256, conserve=True)
    assert "No batch made s_x2.vrt" in summary_rows(own.parent)[0]["message"]
    assert own.read_text() == "mine"


def test_a_bad_scene_fails_alone(run, tmp_path):
    good, bad = (write(tmp_path / name, imagery(600, 600)) for name in ("good.tif", "bad.tif"))
    with bad.open("r+b") as file:
        file.truncate(2_000_000)
    with pytest.raises(PartlyFailedError, match="1 of 2"):
        run([bad, good], part_size=300)
    assert "truncated" in summary_rows(tmp_path / "out")[0]["message"]
    assert {path.name for path in (tmp_path / "out").glob("*_x2*")} == {
        "good_x2.vrt",
        "good_x2.parts",
    }


def test_a_cancel_stops_the_workers_too(run, tmp_path):
    source, out = write(tmp_path / "s.tif", imagery(2000, 2000, 1)), tmp_path / "out"

    class Cancelling(Recorder):
        def is_cancelled(self):
            return any(out.glob(".finescale-*/s_x10.tif"))

    with pytest.raises(finescale.CancelledError):
        run(source, scale=10, part_size=2000, feedback=Cancelling())
    wait_until(lambda: not any(out.glob(".finescale-*")))
    assert not any(out.iterdir())


def test_a_model_that_the_workers_cannot_load_is_refused_first(run, sample, tmp_path):
    with pytest.raises(finescale.FinescaleError, match=r"^The model file .* does not exist"):
        run(sample, model_file=tmp_path / "nowhere.safetensors")
    assert not (tmp_path / "out").exists()


def test_another_version_on_the_cluster_is_refused(run, sample, monkeypatch):
    monkeypatch.setattr("finescale.core.base.version.ConfigParser.read", as_newer)
    with pytest.raises(finescale.FinescaleError, match="every worker need Finescale 99"):
        run(sample)


def as_newer(parser, *arguments, **options):
    parser["general"] = {"version": "99"}


def test_a_scheduler_that_dies_or_has_no_workers(tmp_path, sample, monkeypatch):
    with loopback(tmp_path) as cluster:
        options = {**BICUBIC_X2, "scheduler": cluster.address}
        monkeypatch.setattr(dask_executor, "_WORKER_WAIT_SECONDS", 0)
        with pytest.raises(finescale.FinescaleError, match="has had no workers"):
            finescale.batch(sample, tmp_path / "out", **options)

        class KillingScheduler(Recorder):
            def info(self, text):
                cluster.scheduler.kill()

        monkeypatch.undo()
        monkeypatch.setattr(dask_executor, "_CONNECT_SECONDS", 1)
        with pytest.raises(finescale.FinescaleError, match="cluster stopped answering"):
            finescale.batch(sample, tmp_path / "out", feedback=KillingScheduler(), **options)


def test_scenes_are_split_only_to_keep_the_workers_busy():
    landsat = Window(0, 0, 7800, 7700)
    assert choose_part_size([landsat] * 1000, 64) >= 7800
    assert len(list(landsat.tiles(choose_part_size([landsat], 4)))) >= 32
