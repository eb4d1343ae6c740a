"""Damaged and oversized products are refused in one sentence, and none leads outside itself."""

import gzip
import io
import os
import re
import shutil
import tarfile
import tracemalloc
import zipfile

import numpy as np
import pytest
import rasterio.shutil
from hypothesis import given
from hypothesis import strategies as st
from products import landsat, sentinel2
from rasters import read, write, write_band

import finescale
from finescale import FinescaleError, RasterInput
from finescale.core.sources.reader import open_raster


@pytest.fixture
def mtl(tmp_path):
    return landsat(tmp_path / "product", write_band, level=1)


@pytest.fixture
def refused(tmp_path):
    def refused(cause, source):
        with pytest.raises(FinescaleError, match=cause) as caught:
            finescale.importscene(source, tmp_path / "out.tif")
        assert "\n" not in str(caught.value)
        assert not (tmp_path / "out.tif").exists()

    return refused


def rewrite(file, pattern, replacement):
    text, count = re.subn(pattern, replacement, file.read_text())
    assert count
    file.write_text(text)
    return file


def bands_of(source):
    with open_raster(RasterInput.of(source)) as raster:
        return [band.name for band in raster.bands]


@pytest.mark.parametrize(
    ("pattern", "replacement", "cause"),
    [
        (r"MULT_BAND_4 = .*", "MULT_BAND_4 = NaN", "MULT_BAND_4 cannot be nan"),
        (r"MULT_BAND_4 = .*", "MULT_BAND_4 = 0", "MULT_BAND_4 cannot be 0"),
        (r"ADD_BAND_4 = .*", "ADD_BAND_4 = -0,1", "ADD_BAND_4 is not a number"),
        (r".*ADD_BAND_4.*", "", "ADD_BAND_4 is missing"),
        (r"ELEVATION = .*", "ELEVATION = -20", "taken at night"),
        (r"LANDSAT_8", "LANDSAT_3", "only the reflective sensors of Landsat 4 to 9"),
        (r".*COLLECTION_NUMBER.*", "", "names no collection"),
        (r"(?s)END_GROUP = LEVEL1_RADIO.*", "", "not a complete MTL file"),
        (r"_B(\d)", r"_X\1", "None of the reflectance bands"),
    ],
)
def test_wrong_landsat_metadata(refused, mtl, pattern, replacement, cause):
    refused(cause, rewrite(mtl, pattern, replacement))


@pytest.mark.parametrize(
    ("pattern", "replacement", "cause"),
    [
        (r"<BOA_ADD_OFFSET.*</BOA_ADD_OFFSET>", "", "BOA_ADD_OFFSET 1 is missing"),
        (r">10000<", ">0<", "QUANTIFICATION_VALUE cannot be 0"),
        (r"^", '<!DOCTYPE a [<!ENTITY b "c">]>', "not complete, plain XML"),
    ],
)
def test_wrong_sentinel_metadata(refused, tmp_path, pattern, replacement, cause):
    file = sentinel2(tmp_path, write_band) / "MTD_MSIL2A.xml"
    refused(cause, rewrite(file, pattern, replacement))


@pytest.fixture(scope="module")
def parsed_files(tmp_path_factory):
    """Each kind of file that is parsed, and what to open so that it is read."""
    folder = tmp_path_factory.mktemp("products")
    mtl = landsat(folder / "landsat", write_band, level=1)
    safe = sentinel2(folder, write_band, "1C", "02.09")
    files = {form: mtl.with_suffix(f".{form}") for form in ("txt", "xml", "json")}
    for kind in ("tar", "gztar", "zip"):
        files[kind] = folder / shutil.make_archive(folder / "packed", kind, mtl.parent)
    inner = {"safe": safe / "MTD_MSIL1C.xml", "gml": next(safe.rglob("*.gml"))}
    return {k: (file, file) for k, file in files.items()} | {k: (f, safe) for k, f in inner.items()}


@pytest.mark.parametrize("kind", ["txt", "xml", "json", "safe", "gml", "tar", "gztar", "zip"])
@given(
    position=st.integers(0, 10**6),
    removed=st.sampled_from([0, 1, 7, 100, 10**9]),
    inserted=st.binary(max_size=6)
    | st.sampled_from([b"-", b"e999", b"\n", b'"', b"<a/>", b"[", b" "]),
)
def test_any_damage_is_refused_cleanly_or_leaves_a_usable_scene(
    parsed_files, kind, position, removed, inserted
):
    file, source = parsed_files[kind]
    whole = file.read_bytes()
    position = position * 7919 % len(whole)
    file.write_bytes(whole[:position] + inserted + whole[position + removed :])
    try:
        with open_raster(RasterInput.of(source)) as raster:
            patch = raster.read(raster.grid.window, raster.data_bands)
        problem, usable = "", patch.values.shape[1:] == (48, 48)
        assert all(0 < band.scale < 1 and abs(band.offset) < 2 for band in raster.bands)
    except FinescaleError as error:
        problem, usable = str(error), False
    finally:
        file.write_bytes(whole)
    assert usable or re.fullmatch(r"[^\n]{20,300}\.", problem)


@pytest.mark.parametrize("kind", ["tar", "gztar", "zip"])
def test_an_unfinished_download(refused, mtl, kind):
    archive = shutil.make_archive(mtl.parent, kind, mtl.parent)
    os.truncate(archive, os.path.getsize(archive) * 2 // 3)
    refused("truncated or damaged", archive)


def test_a_tar_cut_between_two_bands(refused, mtl):
    archive = shutil.make_archive(mtl.parent, "tar", mtl.parent)
    with tarfile.open(archive) as package:
        os.truncate(archive, package.getmembers()[-1].offset)
    refused("truncated or damaged", archive)


def test_what_is_no_product(refused, mtl, tmp_path):
    refused("does not exist", tmp_path / "nowhere_MTL.txt")
    refused("is not a Landsat or Sentinel-2 product", next(mtl.parent.glob("*B4.TIF")))


def test_a_band_that_was_rescaled_or_reprojected(refused, mtl):
    band = next(mtl.parent.glob("*B4.TIF"))
    pixels = read(band)
    band.unlink()
    write(mtl.with_name("new.tif"), pixels * 2e-5).rename(band)
    refused("no longer has the provider's whole numbers", mtl)
    write(mtl.with_name("new.tif"), pixels, crs="EPSG:32619").replace(band)
    refused("another CRS", mtl)


@pytest.mark.parametrize("name", ["../outside.TIF", "{}/outside.TIF", "/vsimem/outside.TIF"])
def test_a_name_in_the_metadata_stays_inside(mtl, tmp_path, name):
    shutil.copy(next(mtl.parent.glob("*B4.TIF")), tmp_path / "outside.TIF")
    rewrite(mtl, r'"L\w+_B4.TIF"', f'"{name.format(tmp_path.as_posix())}"')
    assert bands_of(mtl) == ["blue", "green", "nir", "swir1", "swir2"]


def test_links_and_paths_in_an_archive_stay_inside(mtl, tmp_path):
    red, nir = (next(mtl.parent.glob(f"*B{number}.TIF")) for number in (4, 5))
    link = tarfile.TarInfo(f"./{red.name}")
    link.type, link.linkname = tarfile.SYMTYPE, red.rename(tmp_path / "red.TIF").as_posix()
    nir.rename(tmp_path / "nir.TIF")
    for other in ("xml", "json"):
        mtl.with_suffix(f".{other}").unlink()
    rewrite(mtl, nir.name, "../nir.TIF")
    with tarfile.open(tmp_path / "a.tar", "w") as package:
        package.add(mtl.parent, ".")
        package.addfile(link)
        package.add(tmp_path / "nir.TIF", "../nir.TIF")
    assert bands_of(tmp_path / "a.tar") == ["blue", "green", "swir1", "swir2"]


def test_a_virtual_raster_in_place_of_a_band_or_its_mask_is_not_followed(refused, mtl, tmp_path):
    band = next(mtl.parent.glob("*B4.TIF"))
    outside = write_band(tmp_path / "outside.tif", np.zeros((1, 48, 48), "uint8"), 30)
    with rasterio.open(outside, "r+") as mask:
        mask.update_tags(INTERNAL_MASK_FLAGS_1=2)
    rasterio.shutil.copy(outside, tmp_path / "pointer.vrt", driver="VRT")
    pointer = (tmp_path / "pointer.vrt").read_text().replace(">outside.tif", ">../outside.tif")
    band.with_name(f"{band.name}.msk").write_text(pointer)
    assert read(finescale.importscene(mtl, tmp_path / "a.tif", ["red"]).output).any()
    band.write_text(pointer)
    refused("B4.TIF cannot be opened", mtl)


def header(size, kind=tarfile.REGTYPE):
    entry = tarfile.TarInfo("a_MTL.txt")
    entry.size, entry.type = size, kind
    return entry.tobuf(tarfile.GNU_FORMAT)


def zipped(entries):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as package:
        for name, content in entries:
            package.writestr(name, content)
    return packed.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("huge.tar.gz", lambda: gzip.compress(header(10**11) + bytes(10**6)), "limit of 20 GB"),
        ("header.tar", lambda: header(10**10, tarfile.XHDTYPE) + bytes(1024), "damaged"),
        ("many.tar.gz", lambda: gzip.compress(header(0) * 50_000, 1), "limit of 10,000 files"),
        ("many.zip", lambda: zipped((str(n), "") for n in range(10_001)), "limit of 10,000 files"),
        ("text.zip", lambda: zipped([("a_MTL.txt", bytes(10**8))]), "limit of 16 MB"),
    ],
)
def test_past_a_limit_it_is_refused_in_little_memory(refused, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content())
    tracemalloc.start()
    try:
        refused(cause, tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 60e6
    finally:
        tracemalloc.stop()
