"""`batch` on this computer."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import rasterio.shutil
from batches import BICUBIC_X2, modification_times, summary_rows, superresolve_alone
from lakes import box, layer, read_layer, scene
from rasterio.warp import transform_bounds
from rasters import UTM, Recorder, everything, imagery, validity, write

import finescale
from finescale.core.base.errors import PartlyFailedError
from finescale.core.batch import listing, tasks
from finescale.core.io.vector.features import layer_names


@pytest.fixture
def scenes(tmp_path):
    folder = tmp_path / "scenes"
    folder.mkdir()
    for number, name in enumerate(("a.tif", "b é.tif", "=c.tif"), 1):
        write(folder / name, imagery(40 * number, 50))
    (folder / "notes.txt").write_text("not a scene")
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "new" / "results"


def run(inputs, out, **options):
    result = finescale.batch(inputs, out, **{"feedback": Recorder(), **BICUBIC_X2, **options})
    return result.done, result.skipped


def test_each_scene_comes_out_as_from_superresolve(scenes, out):
    options, feedback = {"model": "fast", "bands": [4, 2], "conserve": True}, Recorder()
    assert run(scenes, out, feedback=feedback, **options) == (3, 0)
    assert [(row["scene"], row["status"], row["output"]) for row in summary_rows(out)] == [
        ("'=c.tif", "done", "'=c_x2.tif"),
        ("a.tif", "done", "a_x2.tif"),
        ("b é.tif", "done", "b é_x2.tif"),
    ]
    for source in scenes.glob("*.tif"):
        assert everything(out / f"{source.stem}_x2.tif") == superresolve_alone(source, **options)
    assert feedback.shares == sorted(feedback.shares)
    assert len(list(out.iterdir())) == 4


def test_only_what_has_changed_is_done_again(scenes, out):
    run(scenes, out)
    before = modification_times(out)
    assert run(scenes, out, tile=64) == (0, 3)
    assert modification_times(out) == before

    write(scenes / "a.tif", imagery(40, 50) + 1)
    os.truncate(out / "=c_x2.tif", 3000)
    assert run(scenes, out) == (2, 1)
    assert modification_times(out).keys() == before.keys()
    assert everything(out / "a_x2.tif") == superresolve_alone(scenes / "a.tif")

    (out / "a_x2.tif").unlink()
    assert run(scenes, out) == (1, 2)
    for change in ({"conserve": True}, {"bands": [1]}, {"cog": True}):
        assert run(scenes, out, **change) == (3, 0)


def test_moving_the_folders_costs_nothing(scenes, out, tmp_path):
    run(scenes, out)
    assert run(scenes.rename(tmp_path / "moved"), out.rename(tmp_path / "too")) == (0, 3)


def test_a_bad_scene_fails_the_command_but_not_the_others(scenes, out, tmp_path):
    (scenes / "0 page.tif").write_text("<html>Please log in</html>")
    os.truncate(scenes / "b é.tif", 9000)
    inputs = (scenes, tmp_path / "nowhere.tif")
    options = ("--model=bicubic", "--scale=2", f"--summary={tmp_path / 'batch_summary.csv'}")
    command = [sys.executable, "-m", "finescale", "batch", *inputs, out, *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, json.loads(done.stdout)["done"]) == (1, 2)
    assert "3 of 5 scenes failed; see" in done.stderr
    failed = [row["message"] for row in summary_rows(tmp_path) if row["status"] == "failed"]
    for message, cause in zip(failed, ("cannot be opened", "truncated", "does not exist")):
        assert cause in message
    assert {path.name for path in out.iterdir()} == {"a_x2.tif", "=c_x2.tif"}


def test_an_unexpected_error_fails_only_its_scene(scenes, out, monkeypatch):
    errors, write_all = [MemoryError(), ZeroDivisionError()], tasks.superresolve

    def faulty(*arguments):
        if errors:
            raise errors.pop()
        write_all(*arguments)

    monkeypatch.setattr(tasks, "superresolve", faulty)
    with pytest.raises(PartlyFailedError, match="2 of 3"):
        run(scenes, out)
    first, second, third = (row["message"] for row in summary_rows(out))
    assert ("ZeroDivisionError" in first, "out of memory" in second, third) == (True, True, "")


def test_scenes_of_one_name_never_share_a_result_in_one_run_or_across_runs(tmp_path, out):
    sources = [tmp_path / name for name in ("x/s.tif", "y/s.tif", "y/S.tiff", "z/x/s.tif")]
    for number, source in enumerate(sources, 1):
        source.parent.mkdir(parents=True, exist_ok=True)
        write(source, imagery() * number)
    assert run(sources[:1], out) == run(sources[1:2], out) == (1, 0)
    assert run([*reversed(sources), sources[0]], out) == (2, 2)
    names = {row["source"]: row["output"] for row in summary_rows(out)}
    assert len({name.casefold() for name in names.values()}) == 4
    for source in sources:
        assert everything(out / names[str(source)]) == superresolve_alone(source)


def test_a_users_own_file_is_never_replaced(scenes, out):
    out.mkdir(parents=True)
    original = write(out / "a_x2.tif", imagery()).read_bytes()
    run(scenes, out)
    assert (out / "a_x2.tif").read_bytes() == original
    assert everything(out / "a_2_x2.tif") == superresolve_alone(scenes / "a.tif")


@pytest.mark.parametrize("inside", [".", "results"])
def test_its_own_results_are_not_taken_for_scenes(scenes, out, inside):
    (scenes / "more").mkdir()
    write(scenes / "more" / "d.tif", imagery())
    assert run(scenes, scenes / inside) == (3, 0)
    assert run(scenes, scenes / inside, subfolders=True) == (1, 3)
    assert run(list(scenes.rglob("*.tif")), scenes / inside, scale=3) == (4, 0)
    assert run(scenes, out, subfolders=True) == (4, 0)


def test_products_are_scenes_and_their_bands_are_not(data, tmp_path, out):
    folder = shutil.copytree(data / "formats/landsat_c2_l2", tmp_path / "scenes")
    shutil.make_archive(folder / "older", "tar", data / "formats/landsat_c1_l1")
    assert run(folder, out) == (2, 0)
    assert run(folder, out) == (0, 2)
    assert everything(out / "older_x2.tif") == superresolve_alone(folder / "older.tar")
    with rasterio.open(out / "LC08_L2SP_008059_20191201_20200825_02_T1_x2.tif") as result:
        assert (result.count, result.shape) == (4, (1024, 1024))


def test_lakes_are_mapped_once_for_each_setting(tmp_path, out):
    water = np.zeros((120, 120), bool)
    water[20:40, 20:40] = water[80:85, 80:85] = True
    source = scene(tmp_path / "ponds.tif", water)
    run(source, out)
    raster = modification_times(out)["ponds_x2.tif"]
    assert run(source, out, lakes=True) == (1, 0)
    areas = read_layer(out / "ponds_x2_lakes.gpkg").fields["area_m2"]
    assert sorted(areas) == pytest.approx([2500, 40_000], rel=0.1)
    assert run(source, out, lakes=True) == (0, 1)
    assert (summary_rows(out)[0]["lakes"], summary_rows(out)[0]["lake_count"]) == (
        "ponds_x2_lakes.gpkg",
        "2",
    )
    assert run(source, out, lakes=True, min_area=5000) == (1, 0)
    assert summary_rows(out)[0]["lake_count"] == "1"
    assert modification_times(out)["ponds_x2.tif"] == raster


@pytest.fixture
def ponds(tmp_path):
    water = np.zeros((60, 60), bool)
    water[20:40, 20:40] = True
    return scene(tmp_path / "ponds.tif", water)


def contents(paths):
    return {path.name: path.read_bytes() for path in paths}


def test_nothing_that_no_batch_made_is_replaced_or_removed(ponds, out):
    run(ponds, out)
    (out / "ponds_x2.parts").mkdir()
    finescale.detectlakes(out / "ponds_x2.tif", out / "ponds_x2_lakes.gpkg", feedback=Recorder())
    write(out / "ponds_x2_error.tif", imagery())
    shutil.copy(out / "ponds_x2.tif", out / "my_ponds_x2.tif")
    shutil.copy(out / "ponds_x2.tif", out / "backup_x2.tif")
    for name in (
        "batch_summary.csv",
        "ponds_x2.vrt",
        "ponds_x2_lakes_2.gpkg",
        "ponds_x2.parts/a-1-2-3.tif",
    ):
        (out / name).write_text("my own notes")
    own = [path for path in out.rglob("*.*") if path.is_file() and path.name != "ponds_x2.tif"]
    before, options = contents(own), {"model": "fast", "lakes": True, "error": True}
    assert [run(ponds, out, **options) for _ in range(2)] == [(1, 0), (0, 1)]
    made = {"ponds_x2_error_2.tif", "ponds_x2_lakes_3.gpkg", "batch_summary_2.csv"}
    assert {path.name for path in out.iterdir()} - before.keys() == {
        *made,
        "ponds_x2.tif",
        "ponds_x2.parts",
    }
    assert run(ponds, out) == (1, 0)
    assert {path.name for path in out.iterdir()} & made == {"batch_summary_2.csv"}
    with pytest.raises(finescale.FinescaleError, match="is not a batch's summary"):
        run(ponds, out, summary=out / "batch_summary.csv")
    assert contents(own) == before


@pytest.mark.parametrize("kind", ["text", "cut short"])
def test_an_unreadable_file_of_a_results_name_is_kept_unless_finescale_wrote_it(ponds, out, kind):
    out.mkdir(parents=True)
    own = ponds.read_bytes()[:100] if kind == "cut short" else b"not a raster, but mine"
    (out / "ponds_x2.tif").write_bytes(own)
    run(ponds, out)
    assert (out / "ponds_x2.tif").read_bytes() == own
    assert summary_rows(out)[0]["output"] == "ponds_2_x2.tif"


@pytest.mark.parametrize("change", [{"model": "bicubic"}, {"conserve": True}, {"nodata": 1}])
def test_other_settings_leave_no_outdated_error_raster_or_lakes(ponds, out, change):
    run(ponds, out, model="fast", lakes=True, error=True)
    (out / "ponds_x2_error.tif.aux.xml").write_text("<PAMDataset/>")
    assert run(ponds, out, model="fast") == (0, 1)
    assert len(list(out.iterdir())) == 5
    assert run(ponds, out, **{"model": "fast", **change}) == (1, 0)
    assert {path.name for path in out.iterdir()} == {"ponds_x2.tif", "batch_summary.csv"}


def test_layers_that_the_user_added_to_the_lakes_outlive_them(ponds, out):
    run(ponds, out, lakes=True)
    package = out / "ponds_x2_lakes.gpkg"
    pyogrio.raw.write(package, None, [np.array([7])], ["depth"], layer="soundings")
    run(ponds, out, conserve=True, lakes=True)
    assert sorted(layer_names(package)) == ["ponds_x2_lakes", "soundings"]
    run(ponds, out)
    assert layer_names(package) == ["soundings"]
    assert not list(out.glob("*lakes_2*"))


@pytest.mark.parametrize("change", [{"conserve": True}, {"lakes": True, "threshold": 400}])
def test_lakes_that_the_user_edited_are_neither_replaced_nor_removed(ponds, out, change):
    options, package = {"lakes": True, "threshold": 300}, out / "ponds_x2_lakes.gpkg"
    run(ponds, out, **options)
    info, _, outlines, values = pyogrio.raw.read(package)
    drawn = {"crs": info["crs"], "geometry_type": info["geometry_type"], "append": True}
    pyogrio.raw.write(package, outlines, values, info["fields"], **drawn)
    edited = package.read_bytes()
    assert run(ponds, out, **options) == (0, 1)
    assert summary_rows(out)[0]["lake_count"] == "2"
    assert [run(ponds, out, **change) for _ in range(2)] == [(1, 0), (0, 1)]
    assert package.read_bytes() == edited
    assert summary_rows(out)[0]["lakes"] == ("ponds_x2_lakes_2.gpkg" if "lakes" in change else "")


def test_a_result_that_the_batch_reads_is_not_replaced_or_removed(ponds, out, tmp_path):
    run(ponds, out, lakes=True)
    before = contents(out.glob("ponds*"))
    rasterio.shutil.copy(out / "ponds_x2.tif", tmp_path / "view.vrt", driver="VRT")
    for inputs, options in (
        (ponds, {"mask": str(out / "ponds_x2_lakes.gpkg")}),
        ([ponds, tmp_path / "view.vrt"], {"conserve": True}),
    ):
        with pytest.raises(PartlyFailedError, match=r"^1 of"):
            run(inputs, out, **options)
        assert "would overwrite an input" in summary_rows(out)[0]["message"]
        assert contents(out.glob("ponds*")) == before


def test_sensor_nodata_and_mask_apply_to_each_scene_and_a_changed_mask_redoes_it(
    ponds, out, tmp_path
):
    mask = tmp_path / "mask.geojson"
    options = {"sensor": "other", "nodata": 3000, "mask": str(mask)}
    for width in (100, 200):
        layer(mask, [box(0, 0, width, 100)])
        assert [run(ponds, out, **options) for _ in range(2)] == [(1, 0), (0, 1)]
        assert everything(out / "ponds_x2.tif") == superresolve_alone(ponds, **options)
        assert not validity(out / "ponds_x2.tif")[:, :20, : width // 5].any()


@pytest.mark.parametrize("given", ["folder", "its parent"])
@pytest.mark.parametrize("inside", [False, True])
def test_a_folder_of_band_files_is_one_scene(tmp_path, out, given, inside):
    folder = tmp_path / "scenes/june"
    folder.mkdir(parents=True)
    for name, band in zip(("B02", "B03", "B04", "B08"), imagery()):
        write(folder / f"T18STH_20230601_{name}.tif", band[None])
    expected, out = superresolve_alone(folder), folder if inside else out
    runs = [run(folder if given == "folder" else folder.parent, out) for _ in range(2)]
    assert runs == [(1, 0), (0, 1)]
    assert everything(out / summary_rows(out)[0]["output"]) == expected
    assert len(expected[3]) == 4


def test_one_extent_serves_scenes_in_any_crs(scenes, out):
    box = (500_105, 4_099_705, 500_295, 4_099_895)
    degrees = transform_bounds(UTM["crs"], "EPSG:4326", *box)
    run(scenes, out, extent=degrees, extent_crs="EPSG:4326")
    assert everything(out / "a_x2.tif") == superresolve_alone(scenes / "a.tif", extent=box)


def test_a_cancel_keeps_the_finished_scenes(scenes, out):
    class Cancelling(Recorder):
        def is_cancelled(self):
            return any(out.glob("[!.]*"))

    with pytest.raises(finescale.CancelledError):
        run(scenes, out, feedback=Cancelling())
    assert [path.name for path in out.iterdir()] == ["=c_x2.tif"]
    assert run(scenes, out) == (2, 1)


@pytest.mark.parametrize(
    ("cause", "options"),
    [
        ("does not exist", {"model_file": "nowhere.safetensors"}),
        ("EXTENT_CRS is not a CRS", {"extent_crs": "here"}),
        ("end table.tif in .csv", {"summary": "table.tif"}),
        ("No Dask scheduler answers", {"scheduler": "nonsense://"}),
    ],
)
def test_what_would_fail_every_scene_is_refused_first(scenes, out, cause, options):
    with pytest.raises(finescale.FinescaleError, match=cause):
        run(scenes, out, **options)
    assert not out.exists()


def test_no_scenes_or_too_many_are_refused(scenes, out, monkeypatch):
    with pytest.raises(finescale.FinescaleError, match="holds no rasters or products"):
        run(scenes.parent, out)
    monkeypatch.setattr(listing, "MAX_SCENES", 2)
    with pytest.raises(finescale.FinescaleError, match="limit of 2"):
        run(scenes, out)
