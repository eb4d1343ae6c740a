"""Every job refuses a huge raster at once, and ends within a second of a cancel or SIGTERM."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import rasterio
from lakes import box, layer
from writing_jobs import make_inputs

import finescale

if sys.platform == "linux":
    import forked_jobs
else:
    pytest.skip("it forks, and caps memory", allow_module_level=True)

HUGE_CALLS = list(forked_jobs.huge_calls(Path(), Path()))
SMALL_WORK = [
    n for n in HUGE_CALLS if n.endswith("a part") or n in ("attribution", "describescene")
]
INTERRUPTED = list(forked_jobs.interrupted_calls(Path(), Path()))


def write_mosaic(path, source, side, copies=1):
    """Write a VRT of `side` pixels, with `copies` by `copies` of `source` at its top left."""
    with rasterio.open(source) as raster:
        step, names, kind = raster.width, raster.descriptions, raster.dtypes[0]
        transform = ",".join(map(str, raster.transform.to_gdal()))
        place = f"<SRS>{raster.crs}</SRS><GeoTransform>{transform}</GeoTransform>"
    size, bands = f'xSize="{step}" ySize="{step}"', ""
    for number, name in enumerate(names, 1):
        sources = "".join(
            f"<SimpleSource><SourceFilename>{source}</SourceFilename><SourceBand>{number}"
            f'</SourceBand><SrcRect xOff="0" yOff="0" {size}/><DstRect xOff="{x * step}" '
            f'yOff="{y * step}" {size}/></SimpleSource>'
            for x in range(copies)
            for y in range(copies)
        )
        kind_name = {"uint8": "Byte", "uint16": "UInt16"}[kind]
        described = f"<Description>{name or ''}</Description>"
        bands += f'<VRTRasterBand dataType="{kind_name}">{described}{sources}</VRTRasterBand>'
    path.write_text(
        f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}">{place}{bands}</VRTDataset>'
    )


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    make_inputs(folder)
    return folder


@pytest.fixture(scope="module")
def huge(small, tmp_path_factory):
    """GDAL knows a VRT by its content, so these can have the names of the small GeoTIFFs."""
    inputs = tmp_path_factory.mktemp("huge")
    for name, side in (("scene", 300_000), ("classes", 300_000), ("coarse", 150_000)):
        write_mosaic(inputs / f"{name}.tif", small / f"{name}.tif", side)
    write_mosaic(inputs / "large.vrt", small / "scene.tif", 40_000)
    (inputs / "folder").mkdir()
    shutil.copy(inputs / "scene.tif", inputs / "folder/scene.vrt")
    shutil.copy(small / "scene.tif", inputs / "small.tif")
    for band in shutil.copytree(small / "product", inputs / "product").glob("*.TIF"):
        with rasterio.open(band) as raster:
            profile = {**raster.profile, "width": 2_100_000, "height": 16, "sparse_ok": True}
        rasterio.open(band, "w", **profile).close()
    layer(inputs / "plot.gpkg", [box(100, 100, 2000, 2000)])
    layer(inputs / "everywhere.gpkg", [box(0, 0, 29e5, 29e5)])
    return inputs


@pytest.fixture(scope="module")
def large(small, tmp_path_factory):
    inputs = shutil.copytree(small, tmp_path_factory.mktemp("large"), dirs_exist_ok=True)
    for name, side in (("scene", 256), ("classes", 256), ("coarse", 128)):
        write_mosaic(inputs / f"{name}.tif", small / f"{name}.tif", side * 16, 16)
    (inputs / "lakes.gpkg").unlink()
    ponds = [box(n % 150 * 100, n // 150 * 100, 10 + 4000 / (n + 50), 30) for n in range(20_000)]
    layer(inputs / "lakes.gpkg", ponds)
    return inputs


@pytest.fixture(scope="module")
def outcomes(huge, large, tmp_path_factory):
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "FINESCALE_THREADS": "2"}
    command = [sys.executable, forked_jobs.__file__, huge, large, tmp_path_factory.mktemp("out")]
    return json.loads(subprocess.check_output(command, env=environment))


@pytest.mark.parametrize("name", [name for name in HUGE_CALLS if name not in SMALL_WORK])
def test_a_huge_raster_is_refused_under_caps_on_time_and_memory(outcomes, name):
    outcome = outcomes["huge"][name]
    assert outcome["status"] == 0
    assert "over the limit of" in outcome["error"]
    assert set(outcome["left"]) <= {"batch_summary.csv"}
    if not name.endswith("everywhere"):
        assert outcome["reads"] == 0


@pytest.mark.parametrize("name", SMALL_WORK)
def test_a_small_part_of_a_huge_raster_is_done_under_the_same_caps(outcomes, name):
    assert outcomes["huge"][name]["status"] == 0
    assert outcomes["huge"][name]["error"] is None


@pytest.mark.parametrize("how", ["cancel", "sigterm"])
@pytest.mark.parametrize("name", INTERRUPTED)
def test_it_ends_within_a_second_and_leaves_no_output(outcomes, how, name):
    outcome = outcomes[how][name]
    # A job that gets no core for 0.9 s after SIGTERM is killed, and cleaned up all the same.
    assert outcome["status"] in ((130, -signal.SIGKILL) if how == "sigterm" else (130,))
    assert outcome["seconds"] < 1
    assert all(name.endswith((".part", ".checkpoint")) for name in outcome["left"])


@pytest.mark.parametrize(
    ("name", "count", "options"),
    [
        ("evaluate", 2, {}),
        ("selfcheck", 1, {}),
        ("radiometry", 2, {}),
        ("detectlakes", 1, {"threshold": 700, "scale": 10}),
    ],
)
def test_a_mosaic_of_three_million_pixels_a_side_is_refused(data, name, count, options):
    with pytest.raises(finescale.FinescaleError, match=r"huge\.vrt is .* over the limit of"):
        getattr(finescale, name)(*[data / "cases/limits/huge.vrt"] * count, **options)
