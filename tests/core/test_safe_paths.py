"""No output replaces a part of an input, and an output is the file that its path names."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import rasterio.shutil
from file_names import allowed_name
from hypothesis import example, given, settings
from hypothesis import strategies as st
from lakes import box, layer
from rasters import Recorder, everything, imagery, read, write
from writing_jobs import calls, job_of, make_inputs

import finescale
from finescale import FinescaleError
from finescale.core.app import engine
from finescale.core.jobs.parameters import OUTPUT_KINDS, Kind, declared_fields
from finescale.core.jobs.registry import JOBS

SUFFIXES = {Kind.RASTER_OUTPUT: ".tif", Kind.VECTOR_OUTPUT: ".geojson", Kind.REPORT_OUTPUT: ".html"}
RASTER_PARTS = [
    *(("masked.tif", f"masked.tif{ending}") for ending in ("", ".aux.xml", ".msk", ".ovr")),
    ("masked.tif", "masked.json"),
    ("envi.img", "envi.hdr"),
    ("picture.png", "picture.pgw"),
    ("outer.vrt", "inner.vrt"),
    ("outer.vrt", "envi.img"),
    ("outer.vrt", "envi.hdr"),
    ("packed.zip", "packed.zip"),
    ("/vsizip/{}/packed.zip/scene.tif", "packed.zip"),
    ("product", "product/*_MTL.txt"),
    ("product", "product/*_B4.TIF"),
    ("product", "product/*_QA_PIXEL.TIF"),
]
VECTOR_PARTS = [("ponds.shp", f"ponds.{ending}") for ending in ("shp", "dbf", "shx", "prj")]
VECTOR_PARTS.append(("lakes.gpkg|layername=lakes", "lakes.gpkg"))
PARTS = {
    Kind.RASTER: RASTER_PARTS,
    Kind.VECTOR: VECTOR_PARTS,
    Kind.LAYER: [RASTER_PARTS[2], *VECTOR_PARTS[1::3]],
    Kind.FILE: [("net.onnx", "net.onnx"), ("net.onnx", "net.finescale.json"), *RASTER_PARTS[-3:]],
}
WRITERS = [name for name in calls(Path(), Path()) if name in JOBS and name != "batch"]
WRITERS.append("tiles to gpkg")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    make_inputs(folder)
    pixels = imagery()
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        write(folder / "masked.tif", pixels, mask=pixels[0] > 0)
    write(folder / "masked.tif.ovr", pixels[:, ::2, ::2])
    write(folder / "envi.img", pixels, driver="ENVI")
    write(folder / "picture.png", pixels, driver="PNG")
    rasterio.shutil.copy(folder / "envi.img", folder / "inner.vrt", driver="VRT")
    inner = (folder / "inner.vrt").read_text()
    (folder / "outer.vrt").write_text(inner.replace("envi.img", "inner.vrt"))
    shutil.make_archive(folder / "packed", "zip", folder, "scene.tif")
    layer(folder / "ponds.shp", [box(0, 0, 300, 300)], name=["pond"])
    texts = {"masked.tif.aux.xml": "<PAMDataset/>", "picture.pgw": "10\n0\n0\n-10\n5\n5\n"}
    for name in ("masked.json", "net.onnx", "net.finescale.json", *texts):
        (folder / name).write_text(texts.get(name, "{}"))
    return folder


@pytest.mark.parametrize("name", WRITERS)
def test_no_output_of_any_job_may_be_a_part_of_any_of_its_inputs(inputs, tmp_path, name):
    """Each output is a hard link to the part, since it must have its own kind of suffix."""
    job, tried = job_of(name, *calls(inputs, tmp_path)[name]), 0
    fields = [(field, parameter.kind) for field, parameter, _ in declared_fields(job)]
    outputs = [(f, kind) for f, kind in fields if kind in OUTPUT_KINDS[:-1]]
    for field, kind in fields:
        for source, pattern in PARTS.get(kind, ()):
            output, output_kind = outputs[tried % len(outputs)]
            tried += 1
            link = tmp_path / f"{tried}{SUFFIXES.get(output_kind, '.csv')}"
            os.link(next(inputs.glob(pattern)), link)
            path = source.format(inputs) if "{}" in source else str(inputs / source)
            with pytest.raises(FinescaleError, match="would overwrite an input"):
                engine.run(replace(job, **{field: path, output: str(link)}))
            assert link.stat().st_nlink > 1
    assert tried >= len(outputs) > 0


def test_no_companion_of_an_output_may_be_a_part_of_an_input(inputs, tmp_path):
    grid = write(tmp_path / "site.asc", imagery(bands=1), driver="AAIGrid")
    with pytest.raises(FinescaleError, match=r"site\.shp would overwrite an input \(site\.prj\)"):
        finescale.tiles(grid, tmp_path / "site.shp")
    overview = shutil.copy(inputs / "scene.tif", tmp_path / "out.tif.ovr")
    with pytest.raises(FinescaleError, match=r"an input \(out\.tif\.ovr\)"):
        finescale.degrade(overview, tmp_path / "out.tif")
    table = layer(tmp_path / "table.shp", [box(0, 0, 900, 900)], name=["plot"])
    with pytest.raises(FinescaleError, match="would overwrite an input"):
        finescale.stratify(inputs / "scene.tif", table, tiles=tmp_path / "table.dbf")
    with pytest.raises(FinescaleError, match="are the same file"):
        finescale.stratify(inputs / "scene.tif", tmp_path / "s.shp", report=tmp_path / "s.dbf")


def test_an_output_may_share_an_inputs_stem_and_folder_and_be_written_again(inputs, tmp_path):
    scene = shutil.copy(inputs / "scene.tif", tmp_path)
    for _ in range(2):
        tiles = finescale.tiles(scene, tmp_path / "scene.shp").output
        assert finescale.stratify(
            scene, tmp_path / "scene.csv", tiles=tiles, feedback=Recorder()
        ).count
    assert (tmp_path / "scene.prj").exists()


def test_a_raster_in_an_input_folder_is_an_input(inputs, tmp_path):
    scene = shutil.copy(inputs / "scene.tif", tmp_path)
    with pytest.raises(FinescaleError, match="would overwrite an input"):
        finescale.train([tmp_path], tmp_path / "model.safetensors", report=scene)


def test_a_drive_that_numbers_no_files_tells_them_apart_by_path(inputs, tmp_path, monkeypatch):
    scene, stat = shutil.copy(inputs / "scene.tif", tmp_path), os.stat
    finescale.degrade(scene, tmp_path / "out.tif")

    def unnumbered(path, **options):
        state = stat(path, **options)
        return os.stat_result((state[0], 0, *state[2:]), {"st_mtime_ns": 0, "st_ctime_ns": 0})

    monkeypatch.setattr(os, "stat", unnumbered)
    finescale.degrade(scene, tmp_path / "out.tif")
    with pytest.raises(FinescaleError, match="would overwrite an input"):
        finescale.degrade(scene, tmp_path / "." / "scene.tif")


ODD_NAMES = st.lists(
    st.sampled_from([*"!#?%&;[](){}<>'\" $~*|:=,+@é湖\\", "%20", "&amp;", "zip:", ".zip", "x"]),
    min_size=1,
    max_size=6,
).map("".join)
RASTER_WRITERS = ["superresolve", "superresolve to a COG", "degrade", "importscene", "attribution"]


def quick_job(name, inputs, out):
    job = job_of(name, *calls(inputs, out)[name])
    return replace(job, window=16) if name == "attribution" else job


@pytest.fixture(scope="module")
def plain_results(inputs, tmp_path_factory):
    found, out = {}, tmp_path_factory.mktemp("plain")
    for name in RASTER_WRITERS:
        engine.run(quick_job(name, inputs, out), Recorder())
        found[name] = everything(out / "out.tif")
    return found


@pytest.mark.parametrize("name", RASTER_WRITERS)
@settings(max_examples=2)
@given(odd=ODD_NAMES)
@example(odd="new!#?%20&[1];")
@example(odd="zip:")
def test_a_raster_output_is_the_file_that_it_names(
    inputs, plain_results, tmp_path_factory, monkeypatch, name, odd
):
    monkeypatch.chdir(tmp_path_factory.mktemp("odd"))
    odd = allowed_name(odd)
    output = Path(odd, f"{odd}out.tif")
    output.parent.mkdir()
    bystanders = [Path("out.tif"), Path(odd, "out.tif")]
    for path in bystanders:
        path.write_bytes(b"mine")
    job = quick_job(name, inputs, Path())
    result = engine.run(replace(job, output=str(output)), Recorder())
    assert result.output == str(output.absolute())
    assert set(Path().rglob("*")) == {output, output.parent, *bystanders}
    assert [path.read_bytes() for path in bystanders] == [b"mine"] * 2
    assert everything(output.absolute()) == plain_results[name]


@settings(max_examples=2)
@given(odd=ODD_NAMES)
@example(odd=" new!#?%20&[1];")
def test_chips_and_batches_go_to_the_folder_that_is_named(inputs, tmp_path_factory, odd):
    odd = allowed_name(odd)
    folder = tmp_path_factory.mktemp("odd") / odd
    scene = shutil.copy(inputs / "scene.tif", folder.with_name(f"{odd}.tif"))
    finescale.tiles(scene, folder.with_name("tiles.gpkg"), count=1, chips=folder)
    assert read(folder / "hr/1.tif").shape == (4, 32, 32)
    options = {"model": "bicubic", "scale": 2, "lakes": True, "threshold": 400}
    runs = [finescale.batch([scene], folder, feedback=Recorder(), **options) for _ in range(2)]
    assert [(run.done, run.skipped) for run in runs] == [(1, 0), (0, 1)]
    assert len(list(folder.glob("*_x2.tif"))) == len(list(folder.glob("*_x2_lakes.gpkg"))) == 1


def test_the_longest_name_that_a_drive_takes_is_written(inputs, tmp_path):
    output = tmp_path / ("n" * 251 + ".tif")
    finescale.degrade(inputs / "scene.tif", output)
    assert list(tmp_path.iterdir()) == [output]
