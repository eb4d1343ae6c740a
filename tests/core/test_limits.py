"""Past a limit a job is refused at once, and below it memory does not follow the area."""

import os
import subprocess
import sys

import numpy as np
import pytest
import rasterio
from rasters import Recorder, imagery, read, write

from finescale.core.io.geotiff import checkpoints
from finescale.core.io.geotiff.writer import write_geotiff
from finescale.core.jobs.values import RasterInput
from finescale.core.sources.reader import open_raster

# A process inherits its parent's peak, so the command needs a smaller parent than pytest.
PARENT = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def run_capped(folder, *arguments, megabytes=1500):
    """Run the command with 20 s of processor time; return its status, errors and peak memory."""
    if sys.platform != "linux":
        pytest.skip("only Linux caps memory")
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    # Each of OpenBLAS's threads reserves addresses, which would make the cap depend on the cores.
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "FINESCALE_THREADS": "2"}
    options = {"cwd": folder, "env": environment, "preexec_fn": cap, "text": True}
    command = [sys.executable, "-c", PARENT, sys.executable, "-m", "finescale", *arguments]
    done = subprocess.run(command, capture_output=True, check=False, **options)
    return done.returncode, done.stderr, int(done.stdout.split()[-1])


def write_empty_vrt(path, width, height, bands=1):
    band = '<VRTRasterBand dataType="Byte"><NoDataValue>0</NoDataValue></VRTRasterBand>'
    place = "<SRS>EPSG:32618</SRS><GeoTransform>0,0.1,0,0,0,-0.1</GeoTransform>"
    size = f'rasterXSize="{width}" rasterYSize="{height}"'
    path.write_text(f"<VRTDataset {size}>{place}{band * bands}</VRTDataset>")


@pytest.mark.parametrize(
    ("command", "shape", "limit"),
    [
        ("superresolve in.vrt out.tif --model bicubic", (300_000, 300_000), "1e+12"),
        ("superresolve in.vrt out.tif --model bicubic", (10**9, 1), "2,000,000"),
        ("superresolve in.vrt out.tif --model bicubic", (100, 100, 4097), "4,096"),
        ("superresolve in.vrt out.tif --model-file huge", (100, 100), "2 GB"),
        ("tiles in.vrt out.gpkg --tile-size 1", (300_000, 300_000), "2,000,000"),
    ],
    ids=["values", "side", "bands", "model", "tiles"],
)
def test_past_a_limit(tmp_path, command, shape, limit):
    write_empty_vrt(tmp_path / "in.vrt", *shape)
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(5 * 10**9)
    status, errors, _ = run_capped(tmp_path, *command.split())
    assert status == 1
    assert f"limit of {limit}" in errors.splitlines()[-1]
    assert {path.name for path in tmp_path.iterdir()} == {"in.vrt", "huge"}


def test_too_little_memory_for_the_model(tmp_path, sample):
    (tmp_path / "out.tif").write_bytes(b"earlier")
    status, errors, _ = run_capped(tmp_path, "superresolve", sample, "out.tif", megabytes=800)
    assert status == 1
    assert "ran out of memory" in errors.splitlines()[-1]
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_memory_does_not_grow_with_the_area(tmp_path):
    """Holding the larger result would take 200 MB more, and its input 50 MB.

    Both inputs are large enough to fill GDAL's block cache.
    """
    peaks = []
    for rows in (5000, 14_500):
        write(tmp_path / "in.tif", imagery(rows, 2600, 1), tiled=True)
        options = ("--model=bicubic", "--scale=2")
        status, _, peak = run_capped(tmp_path, "superresolve", "in.tif", "out.tif", *options)
        assert status == 0
        peaks.append(peak)
    assert peaks[1] - peaks[0] < 40_000


def test_a_compressed_file_passes_four_gigabytes(tmp_path, monkeypatch):
    """The first 4 GB are a hole, which takes no disk. The blocks lie on both sides of the mark."""
    start = checkpoints.FileState(2**32 - 500_000)
    monkeypatch.setattr(checkpoints.Checkpoints, "recover", lambda *_: (start, {}))
    pixels, mask = imagery(700, 600), np.indices((700, 600)).sum(axis=0) > 40
    output = tmp_path / "out.tif"
    with open_raster(RasterInput(str(write(tmp_path / "in.tif", pixels, mask=mask)))) as raster:
        write_geotiff(raster, str(output), Recorder(), "Copying")
    assert output.stat().st_size > 2**32 + 10**6
    with rasterio.open(output) as raster:
        assert np.array_equal(raster.read(), pixels * mask)
        assert np.array_equal(raster.dataset_mask() > 0, mask)
    assert read(output, overview_level=1).mean() == pytest.approx(pixels.mean(), rel=0.01)
