"""`lakechange` from scenes to its results."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from file_names import allowed_name
from loopback import loopback
from rasterio.warp import Resampling, calculate_default_transform, reproject
from rasters import UTM, Recorder, block_means, read, write

import finescale
from finescale.core.change import measure
from finescale.core.io.vector.features import read_features
from finescale.core.jobs.values import VectorInput

NAMES = ("blue", "green", "red", "nir")
LAND, WATER, SNOW = np.array(
    [[400, 700, 600, 3000], [350, 400, 250, 150], [8000, 8000, 7800, 7000]]
)
TEXTURE = np.random.default_rng(0).normal(1, 0.05, (40, 40)).repeat(3, 0).repeat(3, 1)
PLACES = {"stable": (20, 20), "appeared": (20, 60), "vanished": (20, 100)}
PLACES |= {"grew": (60, 20), "shrank": (60, 60)}
EARLY = {"stable": 8, "vanished": 6, "grew": 5, "shrank": 10}
LATE = {"stable": 8, "appeared": 6, "grew": 10, "shrank": 5}
THRESHOLD = {"threshold": 1500}


def ponds(radii, places=PLACES):
    """Return 120 by 120 pixels of fields with round ponds, whose radii are in pixels."""
    rows, columns = np.mgrid[:120, :120] + 0.5
    cover = np.zeros((120, 120))
    for name, radius in radii.items():
        distance = np.hypot(rows - places[name][0], columns - places[name][1])
        cover = np.maximum(cover, (radius - distance + 0.5).clip(0, 1))
    land = LAND[:, None, None] * TEXTURE
    return (land + cover * (WATER[:, None, None] - land)).astype("uint16")


def scenes(folder, *images, **profile):
    """Write one scene a year from 2015, each in July."""
    return [
        write(folder / f"{year}-07-10.tif", image, NAMES, **profile)
        for year, image in enumerate(images, 2015)
    ]


def change(inputs, folder, name="a", **options):
    """Run the job, and return its result with the lakes, the table's rows and the messages."""
    (out := folder / "out").mkdir(exist_ok=True)
    feedback = Recorder()
    result = finescale.lakechange(
        inputs, out / f"{name}.gpkg", out / f"{name}.csv", feedback=feedback, **options
    )
    layer = read_features(VectorInput(result.output)).to_crs(UTM["crs"])
    with open(result.series) as table:
        rows = list(csv.DictReader(table))

    def at(row, column):
        (index,) = np.flatnonzero(
            shapely.contains_xy(layer.geometries, *UTM["transform"] @ (column, row))
        )
        lake = {name: values[index] for name, values in layer.fields.items()}
        mine = [row for row in rows if int(row["lake_id"]) == lake["lake_id"]]
        areas, shares = (
            [float(row[name] or "nan") for row in mine] for name in ("area_m2", "observed_share")
        )
        return SimpleNamespace(**lake, areas=areas, shares=shares)

    return SimpleNamespace(**vars(result), at=at, layer=layer, rows=rows, feedback=feedback)


@pytest.mark.parametrize("options", [{}, THRESHOLD], ids=["model", "threshold"])
def test_each_kind_of_change_is_found_and_measured(tmp_path, options):
    scenes(tmp_path, *map(ponds, (EARLY, EARLY, LATE, LATE)))
    found = change([tmp_path], tmp_path, frequency=tmp_path / "out/f.tif", **options)
    assert {name: found.at(*place).change for name, place in PLACES.items()} == {
        n: n for n in PLACES
    }
    assert (found.count, found.appeared, found.vanished) == (5, 1, 1)
    new, grown = found.at(*PLACES["appeared"]), found.at(*PLACES["grew"])
    assert (new.first_seen, new.last_seen) == ("2017-07-10", "2018-07-10")
    assert grown.areas == pytest.approx(np.pi * np.array([50, 50, 100, 100]) ** 2, rel=0.1)
    assert grown.trend_low < grown.trend_m2_per_year < grown.trend_high
    assert grown.trend_m2_per_year == pytest.approx(0.4 * np.pi * 7500, rel=0.15)
    with rasterio.open(found.frequency) as file:
        assert file.transform == UTM["transform"]
        assert file.read(1)[[20, 20, 100], [20, 60, 100]].tolist() == [1, 0.5, 0]
    assert found.feedback.shares == sorted(found.feedback.shares)


def test_the_report_shows_changes_and_why_a_scene_was_of_no_use(tmp_path):
    paths = scenes(tmp_path, ponds(EARLY), ponds(LATE))
    (tmp_path / allowed_name("2020-07-01 <b>.tif")).write_bytes(b"no raster")
    write(tmp_path / "undated.tif", ponds(EARLY), NAMES)
    found = change([tmp_path], tmp_path, report=tmp_path / "out/r.html", **THRESHOLD)
    page = (tmp_path / "out/r.html").read_text()
    assert (found.done, found.failed, len(found.feedback.warnings)) == (len(paths), 2, 2)
    assert "1 appeared, 1 vanished, 1 grew and 1 shrank" in page
    assert "The date of undated.tif is unknown" in page
    assert page.count("<img") == 3
    assert "<b>" not in page


def test_a_series_without_water_has_empty_results(tmp_path):
    found = change(
        scenes(tmp_path, ponds({}), ponds({})), tmp_path, report=tmp_path / "r.html", **THRESHOLD
    )
    assert (found.count, found.rows) == (0, [])


def test_a_new_date_is_mapped_alone_and_ids_stay(tmp_path):
    first, *rest = scenes(tmp_path, ponds({"appeared": 6, "stable": 8}), ponds(EARLY), ponds(EARLY))
    before = change(rest, tmp_path, **THRESHOLD)
    after = change([first, *rest], tmp_path, "renamed", **THRESHOLD)
    assert (after.done, after.skipped) == (1, 2)
    for name in EARLY:
        assert after.at(*PLACES[name]).lake_id == before.at(*PLACES[name]).lake_id
    assert after.at(*PLACES["appeared"]).lake_id == 5
    write(first, ponds(LATE), NAMES)
    assert change([first, *rest], tmp_path, **THRESHOLD).done == 1
    assert change([first, *rest], tmp_path, threshold=1400).done == 3


def test_only_the_water_of_changed_or_deleted_scenes_is_pruned(tmp_path):
    paths = scenes(tmp_path, *[ponds(EARLY)] * 4)
    change(paths, tmp_path, **THRESHOLD)
    (own := tmp_path / "out/lakechange_dates/mine.tif").write_bytes(paths[0].read_bytes())
    write(paths[0], ponds(LATE), NAMES)
    paths[3].unlink()
    assert change(paths[:2], tmp_path, **THRESHOLD).done == 1
    assert len(list(own.parent.glob("*.tif"))) == 4
    assert own.exists()
    assert change(paths[:3], tmp_path, **THRESHOLD).done == 0


def test_a_faint_pond_that_one_date_misses_has_not_vanished(tmp_path):
    images = [ponds({"stable": 8}) for _ in range(2)]
    for image, nir in zip(images, (1400, 1600)):
        image[3, 55:65, 55:65] = nir
    found = change(scenes(tmp_path, *images), tmp_path, **THRESHOLD)
    assert found.at(60, 60).areas[1] == 0
    assert found.at(60, 60).change == "unknown"


@pytest.mark.parametrize("sensor", ["sentinel2-harmonized", "auto"])
def test_grey_ice_or_glint_is_no_dry_bed(tmp_path, sensor):
    frozen = ponds(EARLY)
    frozen[:, 12:28, 92:108] = np.array([1900, 1950, 1800, 1600])[:, None, None]
    paths = scenes(tmp_path, ponds(EARLY), frozen)
    found = change(paths, tmp_path, sensor=sensor, frequency=tmp_path / "out/f.tif", **THRESHOLD)
    assert np.isnan(found.at(*PLACES["vanished"]).areas[1])
    assert read(found.frequency)[0][PLACES["vanished"]] == 1


def test_a_coarse_scene_of_the_same_day_does_not_blunt_a_fine_one(tmp_path):
    late, coarse = ponds({"stable": 8, "appeared": 2.6}), UTM["transform"] @ Affine.scale(3)
    scenes(tmp_path, ponds({"stable": 8}), late)
    blurred = block_means(late, 3).astype("uint16")
    write(tmp_path / "2016-07-10_landsat.tif", blurred, NAMES, transform=coarse)
    assert change([tmp_path], tmp_path, **THRESHOLD).at(*PLACES["appeared"]).change == "appeared"


def test_a_lake_that_splits_keeps_one_id(tmp_path):
    places = {"west": (60, 45), "middle": (60, 60), "east": (60, 75)}
    whole, parts = ponds(dict.fromkeys(places, 10), places), ponds({"west": 7, "east": 7}, places)
    found = change(scenes(tmp_path, whole, parts), tmp_path, **THRESHOLD)
    assert (found.count, found.at(60, 45).change) == (1, "shrank")
    assert found.at(60, 75).areas[1] == pytest.approx(2 * np.pi * 70**2, rel=0.05)


def test_unobserved_is_not_dry(tmp_path):
    whole, damaged = ponds(EARLY), ponds(EARLY)
    damaged[:, 5:35, 5:35] = SNOW[:, None, None]
    damaged[:, 45::8] = 0
    paths = scenes(tmp_path, whole, whole, damaged[:, :, :90], nodata=0)
    found = change(paths, tmp_path, sensor="sentinel2-harmonized", threshold=1500)
    assert set(found.layer.fields["change"]) == {"stable"}
    for name in ("stable", "vanished"):
        lake = found.at(*PLACES[name])
        assert (np.isnan(lake.areas[2]), lake.shares[2]) == (True, 0)
    striped = found.at(*PLACES["shrank"])
    assert 0.8 < striped.shares[2] < 0.95
    assert striped.areas[2] == pytest.approx(striped.areas[0], rel=0.02)


def test_a_finer_sensor_does_not_make_a_pond_appear(tmp_path):
    image, coarse = ponds({"stable": 12, "grew": 1.8}), UTM["transform"] @ Affine.scale(3)
    old = write(
        tmp_path / "1990-07-01.tif", block_means(image, 3).astype("uint16"), NAMES, transform=coarse
    )
    found = change([old, *scenes(tmp_path, image)], tmp_path, **THRESHOLD)
    assert (found.at(*PLACES["grew"]).change, found.at(*PLACES["stable"]).change) == (
        "unknown",
        "stable",
    )


def test_shifted_reprojected_and_split_scenes_show_no_change(tmp_path):
    image = ponds({**EARLY, "appeared": 3.5})
    (first,) = scenes(tmp_path, image)
    write(
        tmp_path / "2016-07-10.tif",
        image,
        NAMES,
        transform=UTM["transform"] @ Affine.translation(4, -3),
    )
    for name, left in (("west", 0), ("east", 60)):
        placed = UTM["transform"] @ Affine.translation(left, 0)
        write(
            tmp_path / f"2017-07-10_{name}.tif",
            image[:, :, left : left + 60],
            NAMES,
            transform=placed,
        )
    with rasterio.open(first) as file:
        placed, width, height = calculate_default_transform(
            file.crs, "EPSG:4326", 120, 120, *file.bounds
        )
        warped = np.zeros((4, height, width), "uint16")
        target = {
            "dst_crs": "EPSG:4326",
            "dst_transform": placed,
            "resampling": Resampling.bilinear,
        }
        reproject(rasterio.band(file, [1, 2, 3, 4]), warped, **target)
    write(tmp_path / "2018-07-10.tif", warped, NAMES, crs="EPSG:4326", transform=placed, nodata=0)
    found = change([tmp_path], tmp_path, **THRESHOLD)
    assert list(found.layer.fields["change"]) == ["stable"] * 5
    assert shapely.area(found.layer.geometries).max() == pytest.approx(np.pi * 100**2, rel=0.08)
    assert found.at(*PLACES["shrank"]).areas == pytest.approx([np.pi * 100**2] * 4, rel=0.04)


def test_a_misplaced_first_scene_does_not_move_the_lakes(tmp_path):
    first, *_ = scenes(tmp_path, *[ponds(EARLY)] * 3)
    write(first, ponds(EARLY), NAMES, transform=UTM["transform"] @ Affine.translation(4, -3))
    lakes = change([tmp_path], tmp_path, **THRESHOLD).layer.geometries
    centre = shapely.centroid(lakes[shapely.area(lakes).argmax()])
    assert centre.coords[0] == pytest.approx(UTM["transform"] @ PLACES["shrank"], abs=2)


def test_water_only_under_a_low_sun_is_no_lake(tmp_path):
    dates = ["2015-07-01", "2015-12-20", "2016-07-01", "2016-12-20"]
    paths = scenes(tmp_path, *[ponds({"stable": 8}), ponds({"stable": 8, "grew": 6})] * 2)
    found = change(paths, tmp_path, dates=",".join(dates), **THRESHOLD)
    assert found.count == 1
    assert [row["date"] for row in found.rows] == dates


def test_tiles_do_not_change_the_areas(tmp_path, monkeypatch):
    paths = scenes(tmp_path, ponds(EARLY), ponds(LATE))
    whole = change(paths, tmp_path, **THRESHOLD).rows
    monkeypatch.setattr(measure, "_MAX_TILE_VALUES", 1)
    assert change(paths, tmp_path, **THRESHOLD).rows == whole


def test_a_cluster_gives_the_same_table(tmp_path):
    paths = scenes(tmp_path, ponds(EARLY), ponds(LATE))
    with loopback(tmp_path) as cluster:
        cluster.add_worker()
        remote = change(paths, tmp_path, scheduler=cluster.address, **THRESHOLD)
    assert remote.done == 2
    assert remote.rows == change(paths, tmp_path, work_folder=tmp_path / "other", **THRESHOLD).rows


@pytest.mark.parametrize(
    ("dates", "cause"),
    [
        ("2015-01-01", "one date for each of the 2 scenes"),
        ("2015-01-01,03/04/2016", "which is no date"),
        ("2015-01-01,20150101", "All scenes are of 2015-01-01"),
    ],
)
def test_bad_dates_are_refused(tmp_path, dates, cause):
    with pytest.raises(finescale.FinescaleError, match=cause):
        change(scenes(tmp_path, ponds(EARLY), ponds(LATE)), tmp_path, dates=dates, **THRESHOLD)


def test_scenes_of_different_places_are_refused(tmp_path):
    far = write(tmp_path / "2020-07-01.tif", ponds(LATE), NAMES, crs="EPSG:32617")
    with pytest.raises(finescale.FinescaleError, match="No two dates cover the same ground"):
        change([far, *scenes(tmp_path, ponds(EARLY))], tmp_path, **THRESHOLD)


def test_weedy_potholes_that_the_model_misses_have_not_appeared(data, tmp_path):
    """Both hold dark water under plants in 2009, and open water later."""
    paths = sorted((data / "lakes").glob("naip_prairie_potholes_*.tif"))[::2]
    finescale.lakechange(paths, tmp_path / "a.gpkg", feedback=Recorder())
    lakes = read_features(VectorInput(str(tmp_path / "a.gpkg")))
    with rasterio.open(paths[0]) as file:
        for row, column in ((160, 225), (352, 362)):
            (index,) = np.flatnonzero(shapely.contains_xy(lakes.geometries, *file.xy(row, column)))
            assert lakes.fields["change"][index] != "appeared"
