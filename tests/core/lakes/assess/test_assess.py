"""`assesslakes`, on cases whose scores follow from their layout."""

import html

import numpy as np
import pytest
import rasterio
import shapely
from file_names import allowed_name
from hypothesis import given
from hypothesis import strategies as st
from lakes import LEFT, TOP, TRUE_AREA, box, layer, read_layer, scene
from pyproj import CRS
from rasters import Recorder

import finescale
from finescale import CancelledError, FinescaleError
from finescale.core.lakes.assess import matching
from finescale.core.lakes.projection import ConformalProjection

# Four reference lakes of 10,000 m², and one of 100 m².
REFERENCE = [*(box(1000 * index, 0, 100, 100) for index in range(4)), box(4000, 0, 10, 10)]
# On the first, 12 m from the second, 30 m from the third, 50 m from the fourth, on the small one;
# and a false lake of 100 m².
MAPPED = [
    box(50, 50, 100, 100),
    box(1112, 0, 100, 100),
    box(2130, 0, 100, 100),
    box(3150, 0, 100, 100),
    box(4000, 0, 100, 100),
    box(6000, 0, 10, 10),
]


@pytest.fixture
def assess(tmp_path):
    def run(mapped=MAPPED, reference=REFERENCE, crs=("EPSG:32618",) * 2, **options):
        first = layer(tmp_path / "mapped.gpkg", mapped, crs[0])
        second = layer(tmp_path / "reference.gpkg", reference, crs[1])
        return finescale.assesslakes(first, second, **{"feedback": Recorder(), **options})

    return run


@pytest.mark.parametrize(
    "crs",
    [
        ("EPSG:32618", "EPSG:32618"),
        ("EPSG:4326", "EPSG:2284"),
        ("EPSG:3857", "EPSG:4326"),
        ("EPSG:2284", "EPSG:5070"),
    ],
)
def test_scores_in_any_crs(assess, tmp_path, crs):
    result = assess(crs=crs, output=tmp_path / "out.gpkg")
    assert (result.count, result.reference_count) == (5, 4)
    assert (result.precision, result.recall, result.f1) == pytest.approx((3 / 5, 3 / 4, 2 / 3))
    # From 0 to 30 m the pairs number 1, 1, 1, 2, 2, 2 and 3, which is 12 in all.
    assert (result.ap, result.ar, result.af1) == pytest.approx((12 / 35, 12 / 28, 24 / 63))

    assert (result.one_to_one_f1, result.area_error) == pytest.approx((2 / 3, 1 / 4), rel=1e-4)
    assert result.iou == pytest.approx(2500 / 87_500, rel=1e-4)

    assessed = read_layer(result.output)
    assert assessed.crs.equals(CRS(crs[0]))
    assert list(assessed.fields["status"]) == ["hit", "hit", "hit", "false", "false", "missed"]
    expected = [0, 12, 30, 50, np.nan, 50]
    assert assessed.fields["distance_m"] == pytest.approx(expected, rel=1e-3, nan_ok=True)
    assert assessed.fields["area_m2"] == pytest.approx(10_000 * TRUE_AREA, rel=1e-5)


def test_tolerance_and_smallest_size(assess):
    result = assess(tolerance=12, min_area=0)
    assert (result.precision, result.recall) == pytest.approx((3 / 6, 3 / 5))
    assert result.ar == pytest.approx((2 + 2 + 2 + 3) / 4 / 5)  # At 0, 5, 10 and 12 m.
    assert assess(tolerance=0).af1 == pytest.approx(2 / 9)


def test_the_full_sweep_cuts_only_the_mapped_lakes(assess):
    # Up to 100 m², 4 of 6 are hits and 4 of 5 found. From the next size, 148 m², 4 of 5.
    result = assess()
    assert result.best_min_area == pytest.approx(40 * 250_000 ** (2 / 19))
    assert result.pr_auc == pytest.approx(4 / 5 * 4 / 5)


def test_the_area_under_a_sloping_curve(assess):
    large, small = box(0, 0, 100, 100), box(500, 0, 10, 10)
    result = assess([large, small, box(900, 0, 10, 10)], [large, small])
    assert result.pr_auc == pytest.approx(1 / 2 + (1 + 2 / 3) / 2 / 2)
    assert result.best_min_area == pytest.approx(40)


def test_the_papers_matching_is_not_one_to_one(assess):
    halves = [box(0, 0, 40, 100), box(60, 0, 40, 100)]
    thirds = [box(1000 + 40 * index, 0, 20, 100) for index in range(3)]
    result = assess([*halves, box(1000, 0, 100, 100)], [box(0, 0, 100, 100), *thirds])
    assert (result.f1, result.splits, result.merges) == (1, 1, 1)
    assert result.one_to_one_f1 == pytest.approx(2 * 1 / 7)  # A third is a fifth of its match.


def test_a_pond_on_an_island_is_as_far_as_the_shore(assess):
    ring, pond = box(0, 0, 400, 400) - box(100, 100, 200, 200), box(180, 180, 40, 40)
    assert [assess([pond], [ring], tolerance=metres).f1 for metres in (79, 80)] == [0, 1]


def test_parts_invalid_shapes_and_missing_ones(assess):
    bow_tie = shapely.Polygon(np.add([(0, 0), (100, -100), (100, 0), (0, -100)], (LEFT, TOP)))
    feedback = Recorder()
    mapped = [bow_tie, shapely.MultiPolygon(REFERENCE[1:4]), None, shapely.Polygon()]
    result = assess(mapped, feedback=feedback)
    assert (result.count, result.af1) == (4, 1)
    assert "no area are left out (2)" in feedback.warnings[0]


def test_rivers_and_the_region_cut_both_maps(assess, tmp_path):
    region = layer(tmp_path / "region.gpkg", [box(-500, -500, 3000, 1000)], "EPSG:4326")
    rivers = layer(tmp_path / "rivers.gpkg", [box(900, -10, 400, 200)], "EPSG:3857")
    result = assess(roi=region, exclude=rivers)
    assert (result.count, result.reference_count, result.f1) == (2, 2, 1)


def test_an_empty_map_scores_zero(assess, tmp_path):
    feedback = Recorder()
    outputs = {"output": tmp_path / "out.shp", "report": tmp_path / "report.html"}
    result = assess([], feedback=feedback, **outputs)
    assert (result.precision, result.recall, result.af1, result.pr_auc) == (0, 0, 0, 0)
    assert (result.one_to_one_f1, result.iou, result.area_error) == (0, 0, -1)
    assert result.best_min_area is None
    assert list(read_layer(result.output).fields["status"]) == ["missed"] * 4
    assert "so its scores are 0" in feedback.warnings[0]


def test_the_report_sets_the_baseline_beside_the_map_and_keeps_names_as_text(assess, tmp_path):
    name = allowed_name("<b>$x_$ & co.gpkg")
    baseline = layer(tmp_path / name, MAPPED[:1], estimate=[1])
    result = assess(baseline=baseline, report=tmp_path / "report.html")
    assert (result.baseline_af1, result.baseline_count) == (pytest.approx(2 / 5), 1)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"0.381, against 0.400 for {html.escape(name)} (-0.019)" in page
    assert page.index("one-to-one F1 of 0.667 and an IoU of 0.029") < page.index("average F1")
    assert (result.baseline_one_to_one_f1, result.baseline_area_error) == pytest.approx(
        (0.4, -0.75)
    )
    assert "<b>" not in page
    assert "not for one lake" in page
    assert page.count("<img") == 5


@pytest.mark.parametrize(("min_area", "warned"), [(40, False), (500, True)])
def test_a_map_cut_above_the_sweep_is_warned_of(tmp_path, min_area, warned):
    water = np.pad(np.ones((9, 9), bool), 20)
    raster, feedback = scene(tmp_path / "a.tif", water), Recorder()
    lakes = finescale.detectlakes(raster, tmp_path / "a.gpkg", min_area=min_area).output
    assert finescale.assesslakes(lakes, lakes, feedback=feedback).af1 == 1
    assert ["MIN_AREA=40" in text for text in feedback.warnings] == [True] * warned


@pytest.mark.parametrize("count", [1, 4])
def test_a_blanket_cannot_win(assess, count):
    result = assess([box(-1000, -1000, 5000, 2000)], REFERENCE[:count])
    assert (result.f1, result.one_to_one_f1) == (1, 0)
    assert (result.iou, result.area_error) == pytest.approx((count / 1000, 1000 / count - 1), 1e-4)


def test_a_lake_mapped_twice_is_matched_and_measured_once(assess):
    result = assess(REFERENCE[:4] * 2)
    assert (result.one_to_one_f1, result.iou) == pytest.approx((2 / 3, 1))
    assert result.area_error == pytest.approx(0)


def scattered_lakes(seed, count):
    """Return lakes on 10 x 10 km, from west to east."""
    x, y = np.random.default_rng(seed).uniform(0, 10_000, (2, count))
    return [box(left, top, 30, 30) for left, top in zip(np.sort(x), y)]


@pytest.mark.parametrize("share", [0.1, 0.4, 0.8])
def test_only_the_ground_that_both_maps_cover_is_scored(assess, share):
    lakes = scattered_lakes(0, 200)
    part = lakes[: int(200 * share)]
    for mapped, reference in ((part, lakes), (lakes, part)):
        feedback = Recorder()
        result = assess(mapped, reference, feedback=feedback)
        assert (result.one_to_one_f1, result.recall, result.count) == (1, 1, len(part))
        assert "as ROI" in feedback.warnings[0]


@pytest.mark.parametrize("step", [2, 5, 15])
@pytest.mark.parametrize("seed", range(3))
def test_a_map_that_misses_lakes_everywhere_is_not_excused(assess, seed, step):
    lakes = scattered_lakes(seed, 300)
    chosen = np.random.default_rng(seed).permutation(lakes)[::step]
    assert assess(chosen, lakes).reference_count == 300


def test_a_region_says_that_a_map_covers_it(assess, tmp_path):
    lakes, region = scattered_lakes(0, 100), layer(tmp_path / "roi.gpkg", [box(0, 0, 2e4, 2e4)])
    assert assess(lakes[:50], lakes, roi=region, tolerance=0).recall == 0.5


@pytest.mark.parametrize("ending", ["gpkg", "shp", "geojson"])
def test_a_detected_map_is_scored_on_the_ground_that_it_observed(tmp_path, ending):
    water = np.zeros((200, 200), bool)
    for row in range(4):
        for column in range(3):
            water[10 + 40 * row : 15 + 40 * row, 10 + 20 * column : 15 + 20 * column] = True
    raster = scene(tmp_path / "a.tif", water, nodata=0)
    with rasterio.open(raster, "r+") as file:
        file.write(np.zeros((4, 30, 200), np.uint16), window=((170, 200), (0, 200)))
    mapped = finescale.detectlakes(
        raster, tmp_path / f"a.{ending}", min_area=40, index="nir"
    ).output
    missed = [box(1500, 100 + 200 * row, 50, 50) for row in range(6)]
    unseen = [box(500, 1800, 50, 50), box(2500, 100, 50, 50)]
    true = [*read_layer(mapped).geometries, *missed, *unseen]
    result = finescale.assesslakes(mapped, layer(tmp_path / "true.gpkg", true, "EPSG:4326"))
    assert (result.reference_count, result.precision) == (18, 1)
    assert (result.recall, result.iou) == pytest.approx((2 / 3, 2 / 3), rel=1e-4)


def test_the_footprint_of_a_map_that_has_since_been_extended_is_ignored(tmp_path):
    raster = scene(tmp_path / "a.tif", np.pad(np.ones((9, 9), bool), 20))
    mapped = finescale.detectlakes(raster, tmp_path / "a.shp", min_area=40).output
    record = (tmp_path / "a.finescale").read_text()
    layer(mapped, REFERENCE, mmu_m2=[40.0] * 5)
    assert not (tmp_path / "a.finescale").exists()
    (tmp_path / "a.finescale").write_text(record)
    assert finescale.assesslakes(mapped, mapped).count == 4


def test_a_flood_and_a_wider_reference(data):
    flood, lakes, wider = (
        data / "cases" / "assess" / f"{name}.geojson" for name in ("flood", "map", "wider")
    )
    result = finescale.assesslakes(flood, lakes, feedback=Recorder())
    assert (result.f1, result.one_to_one_f1, round(result.iou, 2)) == (1, 0, 0.01)
    assert finescale.assesslakes(lakes, wider, feedback=Recorder()).recall == 1


def test_bad_input_is_refused_and_leaves_nothing(assess, tmp_path):
    outputs = {"output": tmp_path / "out.gpkg", "report": tmp_path / "report.html"}
    cases = [
        ("has no lakes", {"reference": []}),
        ("lower MIN_AREA", {"min_area": 1e6}),
        ("holds no polygons", {"mapped": [shapely.Point(LEFT, TOP)]}),
        ("would overwrite an input", {"report": tmp_path / "reference.gpkg"}),
        ("are the same file", {"report": outputs["output"]}),
        ("does not exist", {"output": tmp_path / "none" / "out.gpkg"}),
    ]
    for message, options in cases:
        with pytest.raises(FinescaleError, match=message):
            assess(**{**outputs, **options})
    with pytest.raises(CancelledError):
        assess(**outputs, feedback=Recorder(cancel_at=0.5))
    assert {path.stem for path in tmp_path.iterdir()} == {"mapped", "reference"}


def test_metres_labelled_as_degrees_are_refused(tmp_path):
    path = tmp_path / "wrong.geojson"
    path.write_text(shapely.to_geojson(MAPPED[0]))
    with pytest.raises(FinescaleError, match="do not fit its CRS"):
        finescale.assesslakes(path, layer(tmp_path / "reference.gpkg", REFERENCE))


@given(seed=st.integers(0, 1000))
def test_pairs_are_those_of_comparing_every_lake_with_every_other(monkeypatch, seed):
    monkeypatch.setattr(matching, "_MAX_VERTICES", 12)
    monkeypatch.setattr(matching, "_BATCH_SIZE", 7)
    random = np.random.default_rng(seed)
    places = shapely.points(random.random((2, 15, 2)) * 1000 + (LEFT, TOP))
    one, other = shapely.buffer(places, random.uniform(5, 150, (2, 15)))
    projection = ConformalProjection("EPSG:32618", np.array([[LEFT, TOP]]), "lakes")
    pairs = matching.find_near_pairs(one, other, 90, projection, Recorder(), (0, 1))
    metres = shapely.distance(one[:, None], other) / 0.9996
    near = matching.is_within(metres, 90)
    assert np.array_equal((pairs.mapped, pairs.reference), np.nonzero(near))
    assert pairs.metres == pytest.approx(metres[near], abs=1e-4)
