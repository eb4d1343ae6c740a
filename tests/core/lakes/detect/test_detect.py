"""`detectlakes`: shapes, flags, units and refusals."""

import runpy
import subprocess
import sys

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from lakes import LEFT, TOP, TRUE_AREA, box, geodesic, layer, scene
from rasterio.features import shapes
from rasters import UTM, Recorder, read, write

import finescale
from finescale import CancelledError, FinescaleError
from finescale.core.io.vector.features import read_footprint
from finescale.core.jobs.values import VectorInput
from finescale.core.lakes.detect import islands, mapper, polygonize
from finescale.core.lakes.detect import water_mask as masks

# The engine silences this too, but pytest starts each test with fresh filters.
pytestmark = pytest.mark.filterwarnings("ignore:::rasterio.features")


def water_mask(*rectangles, shape=(60, 80)):
    """Return a mask from rectangles given as top, left, height and width."""
    water = np.zeros(shape, bool)
    for top, left, height, width in rectangles:
        water[top : top + height, left : left + width] = True
    return water


@pytest.fixture
def detect(detect, tmp_path):
    def run(raster, **options):
        if isinstance(raster, np.ndarray):
            raster = scene(tmp_path / "scene.tif", raster)
        lakes = detect(raster, **{"index": "nir", "threshold": 1500, **options})
        assert shapely.is_valid(lakes.geometries).all()
        return lakes.take(np.argsort(lakes.fields["area_m2"]))

    return run


def areas(lakes):
    return list(np.round(lakes.fields["area_m2"] / TRUE_AREA))


def test_a_lake_keeps_its_island_and_small_ones_are_dropped(detect):
    water = water_mask((5, 5, 20, 20), (40, 40, 1, 5), (50, 60, 2, 2)) & ~water_mask((10, 10, 5, 5))
    lakes = detect(water, closing=0)
    assert areas(lakes) == [500, 37_500]
    assert lakes.geometries[1].equals(box(50, 50, 200, 200) - box(100, 100, 50, 50))
    assert lakes.fields["perimeter_m"] == pytest.approx(np.array([120, 1000]) / 0.9996)
    assert not lakes.fields["cut"].any()
    assert not lakes.fields["estimate"].any()


@pytest.mark.parametrize(
    ("gap", "closing", "count"), [(1, 10, 1), (2, 10, 1), (3, 10, 2), (1, 0, 2)]
)
def test_closing_joins_fragments_up_to_twice_its_distance_apart(detect, gap, closing, count):
    assert len(detect(water_mask((5, 5, 10, 10), (5, 15 + gap, 10, 10)), closing=closing)) == count


@given(
    seed=st.integers(0, 1000),
    share=st.floats(0.05, 0.7),
    closing=st.sampled_from([0, 4, 12, 23]),
    side=st.integers(7, 35),
)
@settings(max_examples=20)
def test_blocks_give_what_the_whole_array_gives(detect, monkeypatch, seed, share, closing, side):
    monkeypatch.setattr(mapper, "_BLOCK_SIDE", side)
    monkeypatch.setattr(mapper, "_BATCH_VERTICES", 1000)
    water = np.random.default_rng(seed).random((24, 28)) < share**2
    found = shapes(water.view(np.uint8), water, transform=UTM["transform"])
    expected = np.array([shapely.geometry.shape(polygon) for polygon, _ in found], object)
    if closing:
        reach = closing * 1.002 * 0.9996
        grown = shapely.union_all(shapely.buffer(expected, reach))
        expected = shapely.get_parts(shapely.buffer(grown, -reach, quad_segs=8))
    expected = expected[shapely.area(expected) > 50]
    lakes = detect(water, closing=closing, min_area=50)
    difference = shapely.union_all(expected) ^ shapely.union_all(lakes.geometries)
    assert difference is None or difference.area <= 0.02 * shapely.area(expected).sum()
    # Where two shores only just meet, the chords that stand for arcs decide.
    assert abs(len(lakes) - len(expected)) <= (closing > 10) * (1 + len(expected) // 20)


@pytest.mark.parametrize("pixel", [0.25, 1])
def test_speckled_fine_imagery_closes_as_its_polygons_would(detect, tmp_path, monkeypatch, pixel):
    monkeypatch.setattr(polygonize, "_MAX_WORK", 0)
    rows, columns = np.indices((400, 400)) - 200
    shore = np.random.default_rng(0).normal(150, 2, rows.shape)
    water, transform = np.hypot(rows, 1.5 * columns) < shore, Affine(pixel, 0, LEFT, 0, -pixel, TOP)
    water[:, 190:200] = False
    found = shapes(water.view(np.uint8), water, transform=transform)
    grown = shapely.union_all([shapely.geometry.shape(patch).buffer(10) for patch, _ in found])
    (lake,) = detect(scene(tmp_path / "fine.tif", water, transform=transform)).geometries
    assert (lake ^ grown.buffer(-10)).area < 0.005 * lake.area


@pytest.mark.parametrize("nodata", [0, None])
def test_nodata_and_zero_fill_are_never_water_and_flag_the_lakes_they_cut(detect, tmp_path, nodata):
    water = water_mask((5, 5, 10, 10), (20, 30, 4, 4), (50, 70, 10, 3), (30, 40, 10, 11))
    pixels = read(scene(tmp_path / "full.tif", water))
    pixels[:, :, :8] = 0
    pixels[:, 25:45, 44] = 0
    lakes = detect(write(tmp_path / "gaps.tif", pixels, nodata=nodata), nir=4, threshold=None)
    assert areas(lakes) == pytest.approx([1600, 3000, 4000, 6000, 7000], abs=2)
    assert list(lakes.fields["cut"]) == [0, 1, 1, 1, 1]


@pytest.mark.parametrize("crs", ["EPSG:32618", "EPSG:4326", "EPSG:2284"])
def test_rivers_and_the_region_apply_before_the_smallest_size(detect, tmp_path, crs):
    water = water_mask(
        (5, 5, 10, 10), (20, 5, 10, 11), (40, 5, 10, 30), (5, 60, 5, 5), (55, 5, 3, 3)
    )
    line = shapely.LineString([(LEFT + 100, TOP - 190), (LEFT + 100, TOP - 310)])
    rivers = layer(tmp_path / "rivers.gpkg", [box(54, 0, 150, 160), line], crs)
    region = layer(tmp_path / "region.gpkg", [box(-9000, -9000, 9200, 20_000)], crs)
    lakes = detect(water, exclude=rivers, exclude_width=20, roi=region)
    assert areas(lakes) == pytest.approx([900, 4000, 5000, 15_000], rel=0.01)
    assert list(lakes.fields["cut"]) == [0, 0, 0, 1]


@given(seed=st.integers(0, 1000), closing=st.sampled_from([0, 3, 8]), side=st.integers(12, 40))
@settings(max_examples=8)
def test_detaching_islands_changes_no_lake(detect, tmp_path, monkeypatch, seed, closing, side):
    random = np.random.default_rng(seed)
    land, gaps = random.random((2, 30, 36)) < random.uniform(0, 0.2, (2, 1, 1))
    land[3:10, 3:10], land[6, 6] = True, False
    pixels = np.where(gaps, 0, np.where(land, 3000, 200)).astype(np.uint16)[None]
    raster = write(tmp_path / "islands.tif", pixels, ["nir"], nodata=0)
    river = layer(tmp_path / "river.gpkg", [box(200, 0, 13, 400)])
    monkeypatch.setattr(mapper, "_BLOCK_SIDE", side)
    monkeypatch.setattr("finescale.core.lakes.detect.closing._ISLAND_ARC_SEGMENTS", 8)
    results = []
    for many in (1, 10**6):
        monkeypatch.setattr(islands, "_MANY_ISLANDS", many)
        results.append(detect(raster, closing=closing, min_area=150, exclude=river))
    detached, attached = results
    assert detached.fields["area_m2"] == pytest.approx(attached.fields["area_m2"], rel=1e-4)
    assert detached.fields["cut"].sum() == attached.fields["cut"].sum()
    difference = shapely.union_all(detached.geometries) ^ shapely.union_all(attached.geometries)
    assert difference.area < 5


@pytest.mark.parametrize("side", [2048, 25])
def test_the_observed_ground_is_recorded_with_the_lakes(tmp_path, monkeypatch, side):
    monkeypatch.setattr(masks, "_MAX_MASK_SIDE", side)
    monkeypatch.setattr(mapper, "_BLOCK_SIDE", 30)
    monkeypatch.setattr(mapper, "_BATCH_VERTICES", 1)
    pixels = read(scene(tmp_path / "a.tif", water_mask((5, 5, 9, 9), (5, 40, 9, 9))))
    pixels[:, 24:48, 24:48] = 0
    region = layer(tmp_path / "region.gpkg", [box(-100, -100, 705, 900)])
    package = layer(tmp_path / "study.gpkg", [box(0, 0, 1, 1)])
    raster = write(tmp_path / "b.tif", pixels, nodata=0)
    for output in (tmp_path / "new.gpkg", package):
        lakes = finescale.detectlakes(raster, output, nir=4, index="nir", roi=region).output
        footprint = read_footprint(VectorInput.of(lakes))
        assert footprint.equals(box(0, 0, 605, 600) - box(240, 240, 240, 240))


def test_a_region_as_large_as_the_world_clips_nothing(detect, tmp_path):
    world = tmp_path / "world.geojson"
    world.write_text(shapely.to_geojson(shapely.box(-180, -90, 180, 90)))
    assert areas(detect(water_mask((1, 1, 5, 5)), roi=world)) == [2500]


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:4326", Affine(2e-4, 0, 20, 0, -1e-4, 65)),
        ("EPSG:4326", Affine(2e-4, 0, 179.998, 0, -1e-4, 65)),
        ("EPSG:3857", Affine(20, 0, 2e6, 0, -20, 8.4e6)),
        ("EPSG:2284", Affine(33, 0, 1.2e7, 0, -33, 3.6e6)),
        ("EPSG:6933", Affine(20, 0, 1e6, 0, -5, 6.5e6)),
        ("EPSG:32618", Affine(8, 6, 3e5, -6, 8, 4e6)),
    ],
)
def test_sizes_and_closing_are_in_true_metres_in_any_crs(detect, tmp_path, crs, transform):
    near, far = [(5, 5, 9, 9), (5, 15, 9, 9), (15, 5, 9, 9)], [(40, 5, 9, 9), (52, 5, 6, 9)]
    water = water_mask(*near, *far, (40, 17, 9, 8))
    lakes = detect(scene(tmp_path / "a.tif", water, crs=crs, transform=transform))
    assert len(lakes) == 4
    true_areas, perimeters = geodesic(lakes)
    assert lakes.fields["area_m2"] == pytest.approx(true_areas, rel=1e-3)
    assert lakes.fields["perimeter_m"] == pytest.approx(perimeters, rel=1e-3)


def test_the_threshold_is_in_the_values_that_qgis_shows(detect, tmp_path):
    path = scene(tmp_path / "a.tif", water_mask((5, 5, 10, 10)))
    with rasterio.open(path, "r+") as raster:
        raster.scales, raster.offsets = [1e-4] * 4, [-0.01] * 4
    assert areas(detect(path, threshold=0.14)) == [10_000]
    assert finescale.detectlakes(path).threshold == pytest.approx(0.15, abs=0.005)


@pytest.mark.parametrize("threshold", [None, 0])
@pytest.mark.parametrize("bands", [{"index": "ndwi"}, {"index": "mndwi", "swir": 4}])
def test_water_is_high_in_an_index(detect, bands, threshold):
    assert areas(detect(water_mask((5, 5, 10, 10)), threshold=threshold, **bands)) == [10_000]


@pytest.mark.parametrize(("model", "scale"), [("fast", None), ("bicubic", 10)])
def test_one_step_gives_the_lakes_of_the_written_raster(detect, sample, tmp_path, model, scale):
    crop = write(tmp_path / "crop.tif", read(sample)[:, -150:, -150:], ("b", "green", "r", "nir"))
    finescale.superresolve(crop, tmp_path / "sr.tif", model=model, scale=scale or 4)
    direct = detect(crop, model=model, scale=scale, threshold=None, min_area=40)
    assert "FINESCALE_ESTIMATE" in pyogrio.read_info(tmp_path / "lakes.gpkg")["layer_metadata"]
    threshold = finescale.detectlakes(crop).threshold
    written = detect(tmp_path / "sr.tif", threshold=threshold, min_area=40)
    assert len(direct) > 3
    assert areas(direct) == areas(written)
    assert direct.fields["estimate"].all()
    assert written.fields["estimate"].all()


def test_dry_ground_gives_an_empty_layer_and_says_why(detect):
    feedback = Recorder()
    assert len(detect(water_mask(), threshold=None, feedback=feedback)) == 0
    assert "give THRESHOLD" in feedback.warnings[0]


def test_bad_input_is_refused_and_leaves_nothing(tmp_path):
    good = scene(tmp_path / "good.tif", water_mask((5, 5, 10, 10)))
    far = layer(tmp_path / "far.gpkg", [box(9e4, 0, 10, 10)])
    points = layer(tmp_path / "points.gpkg", [shapely.Point(LEFT, TOP)])
    cases = [
        ("give its number as NIR", {"input": write(tmp_path / "unnamed.tif", read(good))}),
        ("as NIR", {"input": write(tmp_path / "red.tif", read(good)[2:3], ["red"])}),
        ("has no CRS", {"input": scene(tmp_path / "lost.tif", water_mask(), crs=None)}),
        ("give its number as SWIR", {"index": "mndwi"}),
        ("runs from -1 to 1", {"index": "ndwi", "threshold": 900}),
        ("lies outside the input", {"roi": far}),
        ("holds no polygons", {"roi": points}),
        ("holds no polygons or lines", {"exclude": points}),
        ("would overwrite an input", {"exclude": far, "output": far}),
        ("must end in", {"output": tmp_path / "lakes.tif"}),
    ]
    before = set(tmp_path.iterdir())
    for message, options in cases:
        with pytest.raises(FinescaleError, match=message):
            finescale.detectlakes(**{"input": good, "output": tmp_path / "out.gpkg", **options})
    with pytest.raises(CancelledError):
        finescale.detectlakes(good, tmp_path / "out.gpkg", feedback=Recorder(cancel_at=0.5))
    assert set(tmp_path.iterdir()) == before


def test_a_threshold_on_native_imagery_needs_no_heavy_library(sample):
    code = (
        f"import sys, finescale; finescale.detectlakes({str(sample)!r}, index='nir');"
        "print({'torch', 'scipy', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_super_resolution_finds_more_potholes(root, data, tmp_path):
    benchmark = runpy.run_path(str(root / "benchmarks" / "lakes_accuracy.py"))
    gains = []
    for original in (data / "lakes").glob("naip_prairie_potholes_*.tif"):
        threshold = {"threshold": benchmark["reference_threshold"](original)}
        native, resolved = benchmark["scores"](
            original, tmp_path, [threshold, {**threshold, "scale": 4}]
        )
        gains.append(resolved["means"][2] - native["means"][2])
    assert np.mean(gains) >= 0.04
