"""Products of every kind and in every wrapping give the same reflectance on the same ground."""

import json
import math
import shutil

import numpy as np
import pytest
import rasterio
from affine import Affine
from file_names import allowed_name
from hypothesis import given
from hypothesis import strategies as st
from products import CIRRUS, CLOUD, COMMON, FILL, SHADOW, ground, landsat, sentinel2, where
from rasters import UTM, Recorder, read, write, write_band

import finescale
from finescale import FinescaleError, RasterInput
from finescale.core.raster.windows import Window
from finescale.core.sources.products.discovery import scene_name, scenes_in
from finescale.core.sources.reader import open_raster

HIDDEN = where(FILL, CLOUD, SHADOW, CIRRUS)


@pytest.fixture
def imported(tmp_path):
    """Return each band as GDAL shows it, by name, with NaN where it is nodata."""

    def imported(source, **options):
        output = finescale.importscene(source, tmp_path / "scene.tif", **options).output
        with rasterio.open(output) as file:
            bands = file.read(masked=True).astype(float).filled(np.nan)
            imported.file = file.profile | file.tags()
            described = zip(file.descriptions, bands, file.scales, file.offsets)
            return {name: band * scale + offset for name, band, scale, offset in described}

    return imported


def assert_reflectance(bands, hidden, tolerance):
    for name, band in bands.items():
        expected = np.where(hidden, np.nan, ground()[name])
        np.testing.assert_allclose(band, expected, atol=tolerance, err_msg=name)


@pytest.mark.parametrize(("collection", "level"), [(1, 1), (1, 2), (2, 1), (2, 2)])
@pytest.mark.parametrize(("satellite", "sensor"), [(5, "TM"), (7, "ETM"), (8, "OLI_TIRS")])
def test_landsat(tmp_path, imported, satellite, sensor, collection, level):
    mtl = landsat(tmp_path / "product", write_band, satellite, sensor, collection, level)
    tolerance = 2.2e-3 if level == 1 and satellite < 8 else 6e-5
    bands = imported(mtl)
    assert tuple(bands) == COMMON
    assert_reflectance(bands, HIDDEN, tolerance)
    assert imported.file["transform"] == UTM["transform"] @ Affine.scale(3)
    assert imported.file["crs"] == UTM["crs"]
    assert imported.file["FINESCALE_REFLECTANCE"] == ("top of atmosphere", "surface")[level - 1]
    assert_reflectance(imported(mtl, mask_clouds=False), where(FILL), tolerance)


def test_the_multispectral_scanner_has_its_own_band_numbers(tmp_path, imported):
    bands = imported(landsat(tmp_path / "product", write_band, 4, "MSS", level=1))
    assert tuple(bands) == ("green", "red", "nir")
    assert_reflectance(bands, HIDDEN, 2e-3)


@pytest.mark.parametrize("baseline", ["02.14", "04.00", "05.10"])
@pytest.mark.parametrize("level", ["1C", "2A"])
def test_sentinel_2(tmp_path, imported, level, baseline):
    safe = sentinel2(tmp_path, write_band, level, baseline)
    hidden = HIDDEN if level == "2A" else where(FILL, CLOUD, CIRRUS)
    bands = imported(safe)
    assert tuple(bands) == COMMON
    assert (imported.file["transform"], imported.file["crs"]) == (UTM["transform"], UTM["crs"])
    assert_reflectance({name: bands[name] for name in COMMON[:4]}, hidden, 6e-5)
    assert np.array_equal(np.isnan(bands["swir1"]), hidden)
    assert_reflectance(imported(safe, bands=["nir", "red"], mask_clouds=False), where(FILL), 6e-5)
    coarse = imported(safe, bands="swir1")["swir1"]
    assert imported.file["transform"] == UTM["transform"] @ Affine.scale(2)
    expected = np.where(hidden, np.nan, ground()["swir1"])[::2, ::2]
    np.testing.assert_allclose(coarse, expected, atol=6e-5)


def test_a_coarser_band_is_interpolated_in_place_and_its_fill_does_not_bleed(tmp_path, imported):
    safe = sentinel2(tmp_path, write_band)
    ramp = (2000 + 40 * np.arange(24) + 8 * np.arange(24)[:, None]).astype("uint16")[None]
    ramp[0, 20:, :4], ramp[0, 23, 10] = 0, 65535
    write_band(next(safe.rglob("*B11*.jp2")), ramp, 20)
    band = imported(safe, mask_clouds=False, resampling="bilinear")["swir1"] * 1e4 + 1000
    centres = (np.arange(48) - 0.5) / 2
    error = band - (2000 + 40 * centres + 8 * centres[:, None])
    assert np.abs(error[1:38, 1:42]).max() < 1e-6
    assert np.nanmax(np.abs(error)) < 25
    assert np.array_equal(np.isnan(band), where(FILL, np.s_[40:, :8], np.s_[46:, 20:22]))


@pytest.fixture(scope="module")
def safe(tmp_path_factory):
    return sentinel2(tmp_path_factory.mktemp("safe"), write_band)


@given(*[st.integers(0, 47)] * 2, *[st.integers(1, 48)] * 2)
def test_a_window_is_that_part_of_the_whole(safe, top, left, height, width):
    with open_raster(RasterInput.of(safe)) as raster:
        window = Window(top, left, top + height, left + width).intersection(raster.grid.window)
        part, whole = (raster.read(w, [4, 0]) for w in (window, raster.grid.window))
    np.testing.assert_array_equal(part.with_nan(), whole.crop(window).with_nan())


@pytest.mark.parametrize("provider", ["landsat", "sentinel2"])
def test_folders_and_archives_give_the_same_and_nothing_is_written_beside_them(tmp_path, provider):
    home = tmp_path / allowed_name("озеро 湖 #1 (a,b)?")
    if provider == "landsat":
        product = landsat(home / "outer" / "product", write_band).parent
    else:
        product = sentinel2(home / "outer", write_band)
    forms = [product, product.parent, *product.glob("*MT[LD]*")]
    for kind in ("tar", "gztar", "zip"):
        forms.append(shutil.make_archive(home / "flat", kind, product))
        forms.append(shutil.make_archive(home / "nested", kind, product.parent, product.name))
    before = set(home.rglob("*"))
    outputs = [read(finescale.importscene(form, tmp_path / "out.tif").output) for form in forms]
    assert all(np.array_equal(output, outputs[0]) for output in outputs)
    assert set(home.rglob("*")) == before


def test_an_archive_replaced_under_the_same_name_is_read_afresh(tmp_path, imported):
    for satellite, sensor in ((8, "OLI_TIRS"), (5, "TM")):
        folder = landsat(tmp_path / sensor, write_band, satellite, sensor, level=1).parent
        assert_reflectance(
            imported(shutil.make_archive(tmp_path / "a", "gztar", folder)), HIDDEN, 3e-3
        )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_an_mtl_file_saved_on_windows(tmp_path, imported, encoding):
    mtl = landsat(tmp_path / "product", write_band)
    mtl.write_text(mtl.read_text(), encoding, newline="\r\n")
    assert_reflectance(imported(mtl), HIDDEN, 6e-5)


def test_a_download_of_some_bands(tmp_path, imported):
    mtl = landsat(tmp_path / "product", write_band)
    for file in mtl.parent.glob("*_B[267].TIF"):
        file.unlink()
    assert tuple(imported(mtl)) == ("green", "red", "nir")
    assert tuple(imported(mtl, bands=["nir", "green"])) == ("nir", "green")
    with pytest.raises(FinescaleError, match="has no blue band; choose from green, red, nir"):
        imported(mtl, bands=["blue"])
    next(mtl.parent.glob("*QA_PIXEL*")).unlink()
    with pytest.raises(FinescaleError, match=r"lacks its QA_PIXEL file.*MASK_CLOUDS off"):
        imported(mtl)
    assert_reflectance(imported(mtl, mask_clouds=False), where(FILL), 6e-5)


def test_a_scene_under_cloud_is_pointed_out(tmp_path, imported):
    mtl, feedback = landsat(tmp_path / "product", write_band), Recorder()
    write_band(next(mtl.parent.glob("*QA_PIXEL*")), np.full((1, 48, 48), 22280, "uint16"), 30)
    assert np.isnan(imported(mtl, feedback=feedback)["nir"]).all()
    assert "Clouds and fill hide all" in feedback.warnings[0]


def test_other_jobs_read_a_product_as_if_it_were_imported(tmp_path):
    folder = landsat(tmp_path / "product", write_band).parent
    archive = shutil.make_archive(folder, "tar", folder)
    scene = finescale.importscene(archive, tmp_path / "scene.tif").output
    sharp = [
        read(finescale.superresolve(source, tmp_path / "sharp.tif", "bicubic").output)
        for source in (archive, scene)
    ]
    assert np.array_equal(*sharp)
    assert finescale.evaluate(scene, folder, feedback=Recorder()).psnr == math.inf
    with pytest.raises(FinescaleError, match="overwrite an input"):
        finescale.importscene(folder, next(folder.glob("*B4.TIF")))


def test_one_threshold_in_reflectance_finds_the_same_lakes_on_every_sensor(tmp_path):
    products = [
        landsat(tmp_path / "5", write_band, 5, "TM", 1, 1, sun=25),
        landsat(tmp_path / "8", write_band),
        sentinel2(tmp_path, write_band),
    ]
    for product in products:
        assert finescale.detectlakes(product, threshold=0.1).count == 3
        assert finescale.detectlakes(product, threshold=0.01).count == 0
        assert 0.05 < finescale.detectlakes(product).threshold < 0.25
    cloudy = finescale.importscene(products[0], tmp_path / "cloudy.tif", mask_clouds=False).output
    assert finescale.detectlakes(cloudy, threshold=0.1).count == 4


def test_the_scenes_of_a_folder(tmp_path):
    loose = [landsat(tmp_path, write_band, *sensor) for sensor in ((5, "TM"), (8, "OLI_TIRS"))]
    safe = sentinel2(tmp_path, write_band)
    shutil.make_archive(safe, "zip", safe)
    packed = shutil.make_archive(tmp_path / "other", "gztar", safe)
    plain = write(tmp_path / "drone.v2.tif", np.ones((1, 4, 4), "uint8"))
    found = scenes_in(str(tmp_path))
    names = [*(mtl.name[:-8] for mtl in loose), safe.stem, "drone.v2", "other"]
    assert sorted(map(scene_name, found)) == sorted(names)
    assert {packed, str(plain), str(safe)} < set(found)
    assert scenes_in(str(safe)) == [str(safe)]
    with pytest.raises(FinescaleError, match="holds 2 products; choose one"):
        finescale.importscene(tmp_path, tmp_path / "out.tif")


def test_a_real_level_1_product(data, imported):
    folder = data / "formats" / "landsat_c1_l1"
    bands = imported(folder)
    assert tuple(bands) == (*COMMON, "coastal")
    stored = read(next(folder.glob("*_B5.TIF")))[0]
    sun = math.sin(math.radians(58.99675180))
    np.testing.assert_allclose(bands["nir"], (stored * 2e-5 - 0.1) / sun)
    assert imported.file["transform"] == Affine(30, 0, 483285, 0, -30, 5628525)
    fine = imported(folder, bands=["pan", "nir"], resampling="bilinear")
    assert imported.file["transform"] == Affine(15, 0, 483277.5, 0, -15, 5628517.5)
    np.testing.assert_allclose(fine["nir"][::2, 1::2], bands["nir"])


@pytest.mark.parametrize("form", ["txt", "xml", "json"])
def test_a_real_level_2_product_of_four_bands(data, imported, form):
    folder = data / "formats" / "landsat_c2_l2"
    bands = imported(next(folder.glob(f"*MTL.{form}")))
    assert tuple(bands) == COMMON[:4]
    flags, stored = (read(next(folder.glob(f"*{end}.TIF")))[0] for end in ("QA_PIXEL", "B4"))
    clear = np.isin(flags, (21824, 21952, 22080)) & (stored > 0)
    np.testing.assert_allclose(bands["red"], np.where(clear, stored * 2.75e-5 - 0.2, np.nan))
    # The provider's own figure leaves out the shadows and the margin around clouds.
    metadata = json.loads(next(folder.glob("*.json")).read_text())["LANDSAT_METADATA_FILE"]
    cover = float(metadata["IMAGE_ATTRIBUTES"]["CLOUD_COVER"]) / 100
    assert cover < np.isnan(bands["red"][flags != 1]).mean() < cover + 0.1
