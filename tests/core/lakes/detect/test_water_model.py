"""`detectlakes` with the shipped water model: its outputs, its settings, and hard scenes."""

from unittest.mock import patch

import numpy as np
import products
import pytest
import rasterio
import shapely
from affine import Affine
from lakes import box, iou, layer, read_layer, scene
from rasters import UTM, Recorder, block_means, blocks, read, write

import finescale
from finescale import FinescaleError
from finescale.core.app.engine import run
from finescale.core.jobs.preview import ComputeHistogram, OutlineLakes
from finescale.core.jobs.values import Extent, RasterInput

NAMES = ("blue", "green", "red", "nir")


@pytest.fixture
def marsh(sample, tmp_path):
    """150 x 150 real pixels with a few lakes."""
    return write(tmp_path / "marsh.tif", read(sample)[:, -150:, -150:], NAMES)


def areas(lakes):
    return sorted(lakes.fields["area_m2"])


def test_the_model_is_the_default_and_a_threshold_asks_for_the_papers_method(detect, marsh):
    default, papers = detect(marsh), detect(marsh, index="nir")
    assert areas(default) == areas(detect(marsh, index="auto")) != areas(papers)
    assert ((default.fields["confidence"] > 0) & (default.fields["confidence"] <= 1)).all()
    assert np.isnan(papers.fields["confidence"]).all()
    assert (default.fields["area_error_m2"] > 0).all()
    assert (papers.fields["area_error_m2"] > 0).all()
    threshold = finescale.detectlakes(marsh).threshold
    assert areas(detect(marsh, threshold=threshold)) == areas(papers)


@pytest.mark.parametrize("options", [{}, {"scale": 2}, {"index": "nir"}])
def test_the_water_raster_and_the_totals_agree_with_the_lakes(marsh, tmp_path, options):
    mask = layer(tmp_path / "mask.gpkg", [box(0, 0, 300, 1500)])
    outputs = {"output": tmp_path / "a.gpkg", "water": tmp_path / "a.tif"}
    result = finescale.detectlakes(marsh, **outputs, mask=mask, closing=0, min_area=0, **options)
    with rasterio.open(result.water) as file:
        water, (pixel, _) = file.read(1, masked=True), file.res
    assert pixel == 10 / options.get("scale", 1)
    assert water.mask[:, : int(300 / pixel)].all()
    assert (water.min(), water.max()) == (0, 1)
    assert result.observed_share == pytest.approx(1 - water.mask.mean()) == pytest.approx(0.8)
    assert result.area_m2 == pytest.approx(sum(areas(read_layer(result.output))))
    assert result.area_m2 == pytest.approx(water.sum() * pixel**2, rel=0.1)


def test_a_region_only_clips_and_the_share_is_of_the_region(detect, marsh, tmp_path):
    region = box(430, 270, 800, 1000)
    roi = layer(tmp_path / "roi.gpkg", [region])
    whole, part = detect(marsh, min_area=0), detect(marsh, min_area=0, roi=roi)
    expected = shapely.union_all(whole.geometries) & region
    assert (expected ^ shapely.union_all(part.geometries)).area < 1e-4 * expected.area
    mask = layer(tmp_path / "mask.gpkg", [box(0, 0, 630, 1500)])
    assert finescale.detectlakes(marsh, roi=roi, mask=mask).observed_share == pytest.approx(0.75)


def test_fast_gives_way_to_the_models_own_shores_and_another_model_runs_first(detect, marsh):
    native, scaled = detect(marsh), detect(marsh, scale=4)
    assert areas(native) == areas(scaled) == areas(detect(marsh, model="fast"))
    assert (native.fields["estimate"].any(), scaled.fields["estimate"].all()) == (False, True)
    assert 0.5 < iou(detect(marsh, model="bicubic", scale=2), native) < 0.999


def test_bands_without_roles_are_given_by_number(detect, marsh, tmp_path):
    unnamed = write(tmp_path / "unnamed.tif", read(marsh)[[3, 1]])
    with pytest.raises(FinescaleError, match="as NIR, or name the sensor as SENSOR"):
        detect(unnamed)
    assert areas(detect(unnamed, nir=1, green=2)) == areas(detect(marsh, bands=[2, 4]))
    assert areas(detect(unnamed, nir=1)) == areas(detect(marsh, bands=[4]))


def test_guided_swir_brings_shores_nearer_those_of_a_sharp_band(detect, data, tmp_path):
    pixels = read(data / "lakes" / "landsat_suwalki_poland.tif")[:5, :332, :332]
    names = (*NAMES, "swir16")
    sharp = detect(write(tmp_path / "sharp.tif", pixels, names))
    pixels[4:] = blocks(block_means(pixels[4:], 2), 2)
    guided = detect(write(tmp_path / "coarse.tif", pixels, names))
    with patch("finescale.core.lakes.detect.guided_swir.guided_swir", return_value=None):
        unguided = detect(tmp_path / "coarse.tif")
    assert 1 - iou(guided, sharp) < 0.8 * (1 - iou(unguided, sharp))


def test_the_swir_of_a_sentinel_2_product_is_guided(tmp_path):
    def write_band(path, pixels, metres):
        place = UTM["transform"] @ Affine.scale(metres / 10)
        write(path, pixels, transform=place)

    feedback = Recorder()
    found = finescale.detectlakes(products.sentinel2(tmp_path, write_band), feedback=feedback)
    assert any("shores from guided SWIR" in line for line in feedback.infos)
    assert found.count


def test_a_lone_colour_named_as_nir_is_thresholded(detect, marsh, tmp_path):
    red = write(tmp_path / "a.tif", read(marsh)[3:], ["red"])
    assert areas(detect(red, nir=1)) == areas(detect(red, nir=1, index="nir"))


def test_true_colour_alone_is_mapped_only_in_fine_pixels_and_has_no_threshold(marsh):
    with pytest.raises(FinescaleError, match=r"only visible bands.*over 3 m.*as NIR"):
        finescale.detectlakes(marsh, bands=[1, 2, 3])
    with rasterio.open(marsh, "r+") as file:
        file.transform = file.transform @ Affine.scale(0.2)
    assert finescale.detectlakes(marsh, bands=[1, 2, 3]).threshold is None


def test_a_water_raster_that_cannot_be_written_leaves_no_lakes(tmp_path):
    raster = scene(tmp_path / "a.tif", np.zeros((30, 30), bool))
    with pytest.raises(FinescaleError, match=r"end water\.png in \.tif"):
        finescale.detectlakes(raster, tmp_path / "a.gpkg", water=tmp_path / "water.png")
    assert list(tmp_path.iterdir()) == [raster]


def test_the_panel_outlines_the_lakes_of_detectlakes(detect, marsh):
    source, view = RasterInput(str(marsh)), box(400, 500, 700, 800)
    assert run(ComputeHistogram(source, index="auto"), Recorder()).is_modelled
    job = OutlineLakes(source, Extent(*view.bounds), (4,), index="auto", min_area=0)
    shown = shapely.from_wkb(run(job, Recorder()).wkb) & view
    expected = shapely.union_all(detect(marsh, min_area=0).geometries) & view
    assert (shown ^ expected).area < 1e-4 * expected.area


@pytest.mark.parametrize("index", ["auto", "nir"])
@pytest.mark.parametrize("name", ["portugal", "s"])
def test_a_batch_maps_the_lakes_of_detectlakes(detect, data, tmp_path, name, index):
    raster = data / "cases" / "batch_threshold" / f"{name}.tif"
    finescale.batch([raster], tmp_path, lakes=True, index=index, feedback=Recorder())
    expected = areas(detect(raster, scale=4, index=index))
    assert areas(read_layer(tmp_path / f"{name}_x4_lakes.gpkg")) == expected


def test_a_batch_keeps_to_its_extent_and_counts_nir_in_the_result(detect, marsh, tmp_path):
    extent, out = box(400, 500, 700, 800), tmp_path / "out"
    finescale.batch([marsh], out, scale=2, lakes=True, bands=[4, 2], nir=1, extent=extent.bounds)
    expected = detect(marsh, bands=[4, 2], roi=layer(tmp_path / "roi.gpkg", [extent]))
    assert areas(read_layer(out / "marsh_x2_lakes.gpkg")) == pytest.approx(areas(expected))


@pytest.mark.parametrize("name", ["snow", "airport"])
def test_forest_beside_snow_and_a_terminal_are_no_lakes(detect, data, name):
    assert not len(detect(data / "cases" / "shadows_snow" / f"{name}.tif"))


@pytest.mark.parametrize("has_roi", [False, True])
def test_a_cloud_changes_no_lake_on_the_clear_half(detect, data, has_roi):
    folder = data / "cases" / "cloud_roi"
    clear = detect(folder / "clear.tif")
    cloudy = detect(folder / "cloud.tif", roi=folder / "roi.geojson" if has_roi else None)
    assert len(cloudy) == pytest.approx(len(clear), rel=0.1)
    assert sum(areas(cloudy)) == pytest.approx(sum(areas(clear)), rel=0.05)
