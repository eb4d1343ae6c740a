import csv
import json
from pathlib import Path

import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from rasters import block_means, read, validity
from stac import CRS, DESERT, LEFT, TOP, ground, write_cog

import finescale
from finescale import FinescaleError
from finescale.core.fetch import catalog
from finescale.core.fetch.cog import RemoteTiff
from finescale.core.fetch.items import Item
from finescale.core.io.vector.features import Features, write_features
from finescale.core.raster.patch import Patch
from finescale.core.raster.windows import Window

ROLES = ("blue", "green", "red", "nir")


def scenes(result):
    return sorted(Path(result.output_folder).glob("*.tif"))


def summary(result):
    with open(result.summary, encoding="utf-8") as file:
        return list(csv.DictReader(file))


def reflectance(path):
    with rasterio.open(path) as file:
        scales, offsets = (np.reshape(v, (-1, 1, 1)) for v in (file.scales, file.offsets))
        return (file.read(masked=True) * scales + offsets).filled(np.nan)


def truth(**options):
    return np.array([ground(**options)[role] for role in ROLES]) / 1e4


def test_each_clear_date_becomes_a_scene(fetch, server, feedback, monkeypatch):
    monkeypatch.setattr(catalog, "PAGE_SIZE", 2)
    result = fetch(extent=(LEFT + 205, TOP - 2000, LEFT + 2000, TOP - 310))
    assert (result.fetched, result.cloudy, len(scenes(result))) == (5, 1, 5)
    assert "to fetch: 5, about 1.6 MB" in feedback.infos[0]
    assert [name for name in server.files_asked() if "20210611" in name and "SCL" not in name] == []
    assert float(summary(result)[2]["cloud_percent"]) == pytest.approx(100 * 100 / 180, abs=0.1)
    with rasterio.open(scenes(result)[0]) as file:
        assert file.descriptions == (*ROLES, "swir1")
        assert (file.crs, file.transform) == (CRS, Affine(10, 0, LEFT + 200, 0, -10, TOP - 310))
        assert "Copernicus Sentinel data 2020" in file.tags()["TIFFTAG_COPYRIGHT"]
        swir = ground(radius=60)["swir16"][::2, ::2].repeat(2, 0).repeat(2, 1)
        assert np.array_equal(file.read(5), swir[31:200, 20:200])
    assert np.allclose(reflectance(scenes(result)[0])[:4], truth(radius=60)[:, 31:200, 20:200])
    described = finescale.describescene(scenes(result)[-1])
    assert (described.sensor, described.date) == ("Sentinel-2", "2022-08-20")


def test_coarse_bands_are_guided_by_default(fetch):
    result = fetch(dates="2020-06-01", resampling="guided")
    swir, measured = read(scenes(result)[0])[4:], ground(radius=60)["swir16"][::2, ::2]
    assert np.abs(block_means(swir.astype(float), 2)[0] - measured).mean() < 0.02 * measured.mean()
    assert (swir[0, ::2, ::2] != swir[0, 1::2, 1::2]).mean() > 0.3


def test_cloud_is_of_the_polygons_and_is_masked(fetch, tmp_path, feedback):
    triangle = shapely.Polygon([(LEFT + 1100, TOP), (LEFT + 2400, TOP), (LEFT + 2400, TOP - 2400)])
    area = str(tmp_path / "area.gpkg")
    write_features(Features(np.array([triangle]), pyproj.CRS(CRS)).to_crs(3857), area, feedback)
    result = fetch(area=area, months=[6], start="2021", end="2021", bands=["nir", "red"])
    assert 0 < float(summary(result)[0]["cloud_percent"]) < 2
    valid = validity(scenes(result)[0])
    assert valid.shape == (2, 240, 130)
    assert valid[:, 0, 10:].all()
    assert not valid[:, 0, :10].any()
    assert not valid[:, -1, :120].any()


def test_every_convention_gives_the_same_reflectance(fetch, feedback):
    result = fetch("offsets")
    assert result.fetched == 10
    for path in scenes(result):
        assert np.allclose(reflectance(path)[:4], truth()), path.name
    assert not feedback.warnings


def test_the_whole_tile_settles_the_offset_of_a_bright_area(fetch, feedback):
    result = fetch("bright", extent=(LEFT, TOP - 500, LEFT + 500, TOP), bands=["nir"])
    assert result.fetched == 4
    for path in scenes(result):
        assert np.allclose(reflectance(path), truth(land=DESERT)[3, :50, :50]), path.name
    assert not feedback.warnings


def test_an_offset_that_nothing_settles_is_reported(fetch, feedback):
    assert np.allclose(reflectance(scenes(fetch("desert"))[0])[:4], truth(land=DESERT, radius=0))
    assert "sentinel2-c1" in feedback.warnings[0]


def test_tiles_are_joined_from_their_latest_copies(fetch, server):
    assert np.allclose(reflectance(scenes(fetch("tiles"))[0])[:4], truth())
    assert not any("33TUG_0" in name for name in server.files_asked())


def test_tiles_are_joined_across_zones(fetch):
    (path,) = scenes(fetch("zones"))
    with rasterio.open(path) as file:
        zone = file.crs
    found = reflectance(path)[:4]
    assert zone == CRS
    assert np.allclose(found[:, :, :150], truth()[:, :, :150])
    assert np.allclose(found[:, :, 150:], truth()[:, :1, :1])


def test_landsat(fetch):
    (path,) = scenes(fetch("landsat-c2-l2"))
    found = reflectance(path)
    assert np.isnan(found[:, :8]).all()
    assert np.allclose(found[:, 8:], np.reshape([0.0475, 0.35], (2, 1, 1)))
    described = finescale.describescene(path)
    assert (described.sensor, described.date) == ("Landsat 8", "2021-05-05")
    assert "bands red 1, nir 2" in described.summary


def test_naip_keeps_its_black_pixels(fetch, server):
    (path,) = scenes(fetch("naip", extent=(LEFT, TOP - 200, LEFT + 200, TOP)))
    assert np.array_equal(read(path), read(server.folder / "naip.tif")[[2, 1, 0, 3]].clip(1))
    assert validity(path).all()
    assert finescale.describescene(path).sensor == "NAIP"


def test_a_second_run_fetches_only_what_is_missing(fetch, server):
    scenes(fetch())[1].unlink()
    server.reset()
    result = fetch()
    assert (result.fetched, result.skipped, result.cloudy) == (1, 4, 1)
    assert all("20200810" in name for name in server.files_asked())
    assert fetch(max_cloud=60).fetched == 1


def test_files_of_another_request_are_not_replaced(fetch):
    (path,) = scenes(fetch(dates="2020-06-01"))
    before = path.read_bytes()
    with pytest.raises(FinescaleError, match="another OUTPUT_FOLDER"):
        fetch(bands=["red"])
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limit": 4}, "5 dates .* over the limit of 4.*raise LIMIT"),
        ({"max_size": 0.001}, "5 dates are about .* raise MAX_SIZE"),
        ({"max_size": 0.0001}, "One date of this area"),
        ({"start": "2010", "end": "2011"}, "no imagery of this area .* widen START"),
        ({"months": [1]}, "those MONTHS"),
        ({"dates": "2021-06-11"}, "the clearest has 50.0 %"),
        ({"collection": "nothing"}, "has no collection nothing"),
        ({"collection": "paying"}, "requester-pays .* free COLLECTION"),
        ({"collection": "jpeg2000"}, "are JPEG 2000 files.* another COLLECTION"),
        ({"collection": "file"}, "not at an http or https address"),
        ({"collection": "vsi"}, "http"),
        ({"bands": ["pan"]}, "has no pan band"),
        ({"start": "June"}, "START must be a date"),
        ({"end": "2021-02-30"}, "END must be a date"),
        ({"start": "2023"}, "START is after END"),
        ({"extent": None}, "Give AREA or EXTENT"),
        ({"extent_crs": None}, "give EXTENT_CRS"),
        ({"catalog": "items.json"}, "CATALOG must be an address"),
    ],
)
def test_refusals_say_what_to_do(fetch, tmp_path, options, message):
    with pytest.raises(FinescaleError, match=f"(?i){message}"):
        fetch(**options)
    assert not list(tmp_path.rglob("*.tif"))


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("uint16", {}),
        ("int16", {"bigtiff": "yes", "predictor": 1}),
        ("uint8", {"compress": "jpeg", "predictor": 1}),
        ("uint16", {"compress": "zstd"}),
        ("float32", {"predictor": 3}),
        ("uint16", {"driver": "GTiff", "nbits": 15, "predictor": 1, "tiled": True}),
        ("uint16", {"driver": "GTiff", "endianness": "big", "blockysize": 7}),
        ("uint16", {"driver": "GTiff", "compress": "lzw", "interleave": "band", "blockysize": 7}),
    ],
)
def test_blocks_are_read_as_gdal_reads_them(tmp_path, dtype, options):
    pixels = np.random.default_rng(0).integers(0, 250, (3, 300, 310)).astype(dtype)
    pixels[:, 150:] = 9
    write_cog(tmp_path / "a.tif", pixels, Affine(10, 0, LEFT, 0, -10, TOP), **options)
    content = (tmp_path / "a.tif").read_bytes()
    file = RemoteTiff(lambda start, length: content[start : start + length], "a")
    assert file.header.grid.affine == Affine(10, 0, LEFT, 0, -10, TOP)
    for window in (Window(3, 100, 140, 270), Window(250, 0, 300, 310)):
        parts = {b.relative_to(window): Patch(file.read_block(b)) for b in file.blocks(window)}
        expected = read(tmp_path / "a.tif")[(slice(None), *window.slices)]
        assert np.array_equal(Patch.mosaic(parts, window.shape).values, expected)


@pytest.mark.parametrize(
    ("name", "sensor", "count", "nir", "quality"),
    [
        ("earth_search_sentinel2", "sentinel2", 12, "B08", "SCL"),
        ("planetary_computer_sentinel2", "sentinel2", 12, "B08", "SCL"),
        ("usgs_landsat7", "landsat7", 6, "nir08", "QA_PIXEL"),
        ("usgs_landsat8", "landsat8", 7, "nir08", "QA_PIXEL"),
    ],
)
def test_stored_items_of_public_catalogues(data, name, sensor, count, nir, quality):
    item = Item.of(json.loads((data / "stac" / f"{name}.json").read_bytes()))
    assert (item.sensor.key, len(item.bands), item.quality[1].name) == (sensor, count, quality)
    assert item.bands["nir"].asset == nir
    assert item.href(nir).startswith("https://")
    assert item.thumbnail
    assert (item.baseline or 2) < 3
