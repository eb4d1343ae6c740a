"""A raster reads the same from a container, an archive, a server or a path in any script."""

import shutil
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
import rasterio.shutil
import servers
from file_names import allowed_name
from hypothesis import example, given
from hypothesis import strategies as st
from rasters import UTM, Recorder, imagery, read, write

import finescale
from finescale import FinescaleError, RasterInput
from finescale.core.base.files import ascii_spelling
from finescale.core.sources.reader import open_raster, read_header

SECRET = "s3cret"


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in").mkdir()
    return write(tmp_path / "in" / "scene.tif", imagery(), nodata=0)


def write_netcdf(source, path, **options):
    """On Windows the NetCDF library writes only to a path in ASCII."""
    draft = Path(ascii_spelling(str(path.parent)), "draft.nc")
    rasterio.shutil.copy(source, draft, driver="netCDF", **options)
    return draft.rename(path)


@pytest.fixture
def assert_same(source, tmp_path):
    def assert_same(other, bands=slice(None)):
        results = (
            finescale.degrade(each, tmp_path / f"{place}.tif").output
            for place, each in enumerate((source, other))
        )
        expected, result = map(read, results)
        assert np.array_equal(result, expected[bands])
        with rasterio.open(tmp_path / "1.tif") as file:
            assert (file.crs, file.bounds[::3]) == (UTM["crs"], (500_000, 4_100_000))

    return assert_same


@pytest.mark.parametrize("name", ["mes données", "озеро 湖 بحيرة", "50% #1 (a;b) & c!", "a?b=c"])
def test_any_characters_in_the_paths(source, tmp_path, name):
    name = allowed_name(name)
    (tmp_path / name).mkdir()
    copy = shutil.copy(source, tmp_path / name / f"{name}.tif")
    output = finescale.superresolve(copy, tmp_path / name / f"{name} x4.tif", "bicubic").output
    assert np.array_equal(
        read(output), read(finescale.superresolve(source, tmp_path / "a.tif", "bicubic").output)
    )
    with rasterio.open(output) as file:
        assert file.tags()["FINESCALE_SOURCE"] == f"{name}.tif"


PIECES = [*"!#?%:;,&=@$~*[]{}()<>|'\" +a", "%20", ".zip", ".tif", "é", "湖"]
PREFIXES = [
    "",
    "zip:",
    "file:",
    "s3:",
    "http:",
    "NETCDF:",
    "GTIFF_DIR:1:",
    "PG:",
    "vrt:",
    "<",
]


@given(
    st.sampled_from(PREFIXES).map(allowed_name),
    st.lists(st.sampled_from(PIECES).map(allowed_name), min_size=1, max_size=5),
)
@example(allowed_name("zip:"), ["a.zip", "!"])
@example(allowed_name("file:"), [""])
@example("", ["{", "a.zip", "}"])
def test_a_path_is_the_file_that_it_names(tmp_path, monkeypatch, prefix, pieces):
    name, pixels = prefix + "".join(pieces), imagery(6, 6, 2)
    monkeypatch.chdir(tempfile.mkdtemp(dir=tmp_path))
    write(Path("scene.tif"), pixels + 1)
    Path(name + "bands").mkdir()
    for band, code in zip(pixels, ("B03", "B08")):
        write(Path("draft"), band[None]).rename(Path(name + "bands", f"{name}_{code}.tif"))
    Path("one").mkdir()
    shutil.copy(write(Path("one/scene.tif"), pixels), name + "scene.tif")
    sources = [name + "scene.tif", name + "bands"]
    for kind, suffix in (("zip", ".zip"), ("gztar", ".tar.gz")):
        for folder in ("one", name + "bands"):
            sources.append(f"{name}{len(sources)}{suffix}")
            Path(shutil.make_archive("draft", kind, folder)).rename(sources[-1])
    for source in sources:
        with open_raster(RasterInput(source)) as raster:
            assert np.array_equal(raster.read(raster.grid.window, [0, 1]).values, pixels), source
            named = Path(source).absolute()
            assert set(map(Path, raster.files)) == (
                {named} if named.is_file() else {*named.iterdir()}
            )


def test_files_lists_sidecars_and_what_a_virtual_raster_reads(source, tmp_path):
    folder = tmp_path / "parts"
    folder.mkdir()
    rasterio.shutil.copy(source, folder / "envi.img", driver="ENVI")
    write_netcdf(source, folder / "cube.nc")
    rasterio.shutil.copy(source, folder / "photo.png", driver="PNG", worldfile="yes")
    shutil.make_archive(folder / "packed", "zip", source.parent)

    def write_vrt(name, *sources):
        bands = "".join(
            '<VRTRasterBand dataType="UInt16"><SimpleSource>'
            f"<SourceFilename>{each}</SourceFilename></SimpleSource></VRTRasterBand>"
            for each in sources
        )
        (folder / name).write_text(
            f'<VRTDataset rasterXSize="70" rasterYSize="60">{bands}</VRTDataset>'
        )
        return folder / name

    inner = write_vrt("inner.vrt", folder / "photo.png", f"/vsizip/{folder}/packed.zip/scene.tif")
    outer = write_vrt(
        "outer.vrt", inner, folder / "envi.img", f'NETCDF:"{folder / "cube.nc"}":Band1'
    )
    assert read_header(RasterInput.of(outer)).files == set(map(str, folder.iterdir()))
    assert read_header(RasterInput.of(folder / "envi.img")).files == set(
        map(str, folder.glob("envi*"))
    )


def test_a_header_is_read_without_any_pixel(source):
    source.write_bytes(source.read_bytes()[:2000])
    header = read_header(RasterInput.of(source))
    assert (header.grid.window.shape, header.band_count, header.files) == (
        (60, 70),
        4,
        {str(source)},
    )


@pytest.mark.parametrize(("kind", "prefix"), [("zip", "zip"), ("tar", "tar"), ("gztar", "tar")])
def test_an_archive(source, assert_same, tmp_path, kind, prefix):
    archive = shutil.make_archive(tmp_path / "packed", kind, source.parent)
    member = f"/vsi{prefix}/{archive}/scene.tif"
    for path in (archive, member):
        assert_same(path)
        with open_raster(RasterInput(path)) as raster:
            assert raster.files == {archive}
    shutil.copy(source, source.with_name("other.tif"))
    with pytest.raises(FinescaleError, match="holds 2 rasters"):
        assert_same(shutil.make_archive(tmp_path / "two", kind, source.parent))


def test_a_virtual_raster_and_its_missing_source(source, assert_same, tmp_path):
    part = shutil.copy(source, tmp_path / "part.tif")
    rasterio.shutil.copy(part, tmp_path / "a.vrt", driver="VRT")
    assert_same(tmp_path / "a.vrt")
    part.unlink()
    with pytest.raises(FinescaleError, match="a file that it refers to, has gone"):
        assert_same(tmp_path / "a.vrt")


def test_a_container_says_how_to_choose_a_sub_dataset(source, assert_same, tmp_path):
    write_netcdf(source, tmp_path / "cube.nc")
    with pytest.raises(FinescaleError, match=r'Band4\), as in NETCDF:"cube.nc":Band1'):
        assert_same(tmp_path / "cube.nc")
    assert_same(f'NETCDF:"{tmp_path / "cube.nc"}":Band3', [2])
    with pytest.raises(FinescaleError, match=r"cube.nc:Band9 .*; check"):
        assert_same(f'NETCDF:"{tmp_path / "cube.nc"}":Band9')


@pytest.mark.parametrize("name", ["Zoé/lake.nc", "озеро/озеро.nc"])
@pytest.mark.parametrize("kind", ["NC", "NC4"])
def test_netcdf_keeps_its_place_under_any_name(tmp_path, name, kind):
    pixels, path = imagery(20, 30, 1), tmp_path / name
    path.parent.mkdir()
    write_netcdf(write(tmp_path / "band.tif", pixels), path, format=kind)
    for source in (str(path), f'NETCDF:"{path}":Band1'):
        with open_raster(RasterInput(source)) as raster:
            assert (raster.grid.crs, raster.grid.transform) == (UTM["crs"], UTM["transform"])
            assert np.array_equal(raster.read(raster.grid.window, [0]).values, pixels)
            assert str(path) in raster.files


def test_a_folder_that_is_no_product(assert_same, source):
    with pytest.raises(FinescaleError, match="in is a folder that holds no Landsat"):
        assert_same(source.parent)


def test_too_many_bands(assert_same):
    bands = '<VRTRasterBand dataType="Byte"/>' * 4097
    with pytest.raises(FinescaleError, match="4,097 bands, over the limit of 4,096"):
        assert_same(f'<VRTDataset rasterXSize="99999" rasterYSize="99999">{bands}</VRTDataset>')


@pytest.fixture
def server(source, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    command = [sys.executable, servers.__file__, source.parent]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        process.url = process.stdout.readline().strip()
        yield process


def test_a_remote_cog_leaves_no_secret_in_what_is_written(server, source, assert_same, tmp_path):
    rasterio.shutil.copy(source, source.with_name("cog.tif"), driver="COG")
    signed = f"{server.url}/well/files/cog.tif?signature={SECRET}"
    login = server.url.replace("//", f"//name:{SECRET}@") + "/locked/files/cog.tif"
    for url in (signed, f"/vsicurl/{login}", f"/vsicurl?url={quote(signed, '')}"):
        assert_same(url)
        assert SECRET.encode() not in (tmp_path / "1.tif").read_bytes()
    feedback, out = Recorder(), tmp_path / "out"
    out.mkdir()
    sharp = finescale.superresolve(signed, out / "a.tif", "bicubic", feedback=feedback).output
    pages = {"summary": out / "a.csv", "report": out / "a.html"}
    finescale.evaluate(sharp, signed, feedback=feedback, **pages)
    finescale.detectlakes(signed, out / "a.gpkg", nir=4, feedback=feedback)
    assert not any(SECRET.encode() in file.read_bytes() for file in out.iterdir())
    assert SECRET not in str(vars(feedback))


def test_a_servers_refusal_is_named_and_not_remembered(server, source, assert_same):
    def fails(path, cause):
        url = f"{server.url}/{path}?signature={SECRET}"
        with pytest.raises(FinescaleError, match=cause) as caught:
            assert_same(url)
        assert SECRET not in "".join(traceback.format_exception(caught.value))

    fails("locked/files/scene.tif", r"scene.tif was refused by the server \(HTTP 401\)")
    fails("well/files/later.tif", r"HTTP 404")
    later = shutil.copy(source, source.with_name("later.tif"))
    assert_same(f"{server.url}/well/files/later.tif?signature={SECRET}")
    later.write_bytes(source.read_bytes()[:20_000])
    fails("well/files/later.tif", "server stopped sending later.tif, or the file is damaged")


def test_one_rasters_credentials_do_not_go_with_anothers_requests(server, source):
    shutil.copy(source, source.with_name("other.tif"))
    header = f"GDAL_HTTP_HEADERS=Authorization: Bearer {SECRET}"
    with open_raster(
        RasterInput(f"{server.url}/locked/files/scene.tif", settings=(header,))
    ) as own:
        assert np.array_equal(own.read(own.grid.window, [0]).values, imagery()[:1])
        other = RasterInput(f"{server.url}/locked/files/other.tif")
        with pytest.raises(FinescaleError, match="HTTP 401"), open_raster(other):
            pass
