"""The lake algorithms and their model in a real QGIS, with the real engine."""

import numpy as np
import pytest
from in_qgis import RecordingFeedback, enlarged_vrt, qgis_process, run
from osgeo import gdal, ogr
from qgis.core import (
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsVectorLayer,
)

AREAS = np.round(500 * (1 + np.random.default_rng(0).pareto(1, 200)), 2)


def landsat(path, sensor):
    """Write 30 m pixels with three lakes: 8-bit as from Landsat 5, or raw as from Landsat 8."""
    water = np.zeros((48, 48), bool)
    water[5:12, 5:12] = water[20:24, 30:34] = water[35:44, 10:15] = True
    land, wet = np.array([4, 7, 6, 30, 18, 9]), np.array([3, 4, 3, 2, 1, 1])
    per_cent = np.where(water, wet[:, None, None], land[:, None, None])
    per_cent = per_cent * np.random.default_rng(0).normal(1, 0.04, per_cent.shape)
    if sensor == 5:
        pixels, kind = per_cent * 3, gdal.GDT_Byte
    else:
        pixels, kind = (per_cent[[0, *range(6)]] / 100 + 0.2) / 2.75e-5, gdal.GDT_UInt16
    raster = gdal.GetDriverByName("GTiff").Create(str(path), 48, 48, len(pixels), kind)
    raster.SetGeoTransform((500_000, 30, 0, 7_200_000, 0, -30))
    raster.SetProjection("EPSG:32606")
    raster.WriteArray(pixels.round())
    raster.Close()
    return path


@pytest.fixture
def scene(tmp_path):
    return landsat(tmp_path / "scène.tif", 5)


def legend(project, source):
    (layer,) = (
        layer for layer in project.mapLayers().values() if source in (layer.id(), layer.source())
    )
    return [category.label() for category in layer.renderer().categories()]


@pytest.mark.parametrize("destination", ["TEMPORARY_OUTPUT", "{}/lakes.shp"])
@pytest.mark.parametrize(("scale", "name"), [(None, "Lake"), (4, "Estimated lake")])
def test_lakes_load_styled(project, scene, tmp_path, destination, scale, name):
    output = destination.format(tmp_path)
    result = run("detectlakes", load=True, INPUT=scene, NIR=4, SCALE=scale, OUTPUT=output)
    assert (result["COUNT"], round(result["THRESHOLD"], -1)) == (3, 50)
    assert legend(project, result["OUTPUT"]) == [name, f"{name}, partly seen", "Doubtful lake"]


def test_a_threshold_has_no_doubtful_lakes_and_the_water_loads_as_a_ramp(project, scene):
    outputs = dict.fromkeys(("OUTPUT", "WATER"), "TEMPORARY_OUTPUT")
    result = run("detectlakes", load=True, INPUT=scene, NIR=4, INDEX="nir", **outputs)
    assert legend(project, result["OUTPUT"]) == ["Lake", "Lake, partly seen"]
    (water,) = (one for one in project.mapLayers().values() if one.source() == result["WATER"])
    assert water.renderer().type() == "singlebandpseudocolor"
    assert (result["AREA_M2"], result["OBSERVED_SHARE"]) == (pytest.approx(99_000, rel=0.01), 1)


def test_selected_memory_lakes_are_assessed_into_an_open_geopackage(project, scene, tmp_path):
    package = tmp_path / "study.gpkg"
    kept = f"ogr:dbname='{package}' table=\"kept\" (geom)"
    run("detectlakes", load=True, INPUT=scene, NIR=4, OUTPUT=kept)
    lakes = project.addMapLayer(run("detectlakes", INPUT=scene, NIR=4, OUTPUT="memory:")["OUTPUT"])
    lakes.selectByExpression("area_m2 > 20000")
    selected = QgsProcessingFeatureSourceDefinition(lakes.id(), True)
    result = run("assesslakes", load=True, INPUT=selected, REFERENCE=lakes, OUTPUT=package)
    assert (result["PRECISION"], result["RECALL"], result["AF1"]) == pytest.approx((1, 2 / 3, 0.8))
    assert legend(project, result["OUTPUT"]) == ["Hit", "False lake", "Missed lake"]
    assert QgsVectorLayer(f"{package}|layername=kept").featureCount() == 3


def test_an_empty_result_goes_on_through_the_other_algorithms(scene):
    empty = run("detectlakes", INPUT=scene, NIR=4, THRESHOLD=0, OUTPUT="memory:")["OUTPUT"]
    lakes = run("detectlakes", INPUT=scene, NIR=4, EXCLUDE=empty, OUTPUT="memory:")["OUTPUT"]
    assert (empty.featureCount(), lakes.featureCount()) == (0, 3)
    assert run("assesslakes", INPUT=empty, REFERENCE=lakes)["RECALL"] == 0
    sizes = run("lakesizes", INPUT=empty, COMPARE=[lakes])
    assert (sizes["COUNT"], sizes["ALPHA"]) == (0, None)


def test_a_temporary_layer_keeps_the_ground_that_was_observed(scene):
    lakes = run("detectlakes", INPUT=scene, NIR=4, OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"]
    assert run("lakesizes", INPUT=lakes)["LAKES_PER_KM2"] == pytest.approx(3 / 1.44**2, rel=0.002)


@pytest.mark.parametrize("ending", ["gpkg", "shp"])
def test_a_path_is_the_file_that_it_names(scene, tmp_path, ending):
    output = tmp_path / f"new!lakes; #1 (100%).{ending}"
    run("detectlakes", INPUT=scene, NIR=4, OUTPUT=output)
    assert {path.stem for path in tmp_path.iterdir()} == {scene.stem, output.stem}
    assert run("lakesizes", INPUT=output)["COUNT"] == 3


def test_a_table_asks_for_its_unit_and_takes_it(tmp_path):
    table = tmp_path / "survey.csv"
    table.write_text("Survey of 2020\n\nid,area\n1,0.5\n2,2\n")
    with pytest.raises(QgsProcessingException, match="does not say its unit"):
        run("lakesizes", INPUT=table)
    assert run("lakesizes", INPUT=table, AREA_UNIT="ha")["TOTAL_AREA_M2"] == 25_000


def test_a_table_reads_the_same_however_it_is_saved_or_opened(tmp_path):
    plain, saved = tmp_path / "plain.csv", tmp_path / "saved.csv"
    plain.write_text("id,size\n" + "".join(f"{n},{area}\n" for n, area in enumerate(AREAS)))
    text = plain.read_text().replace(",", ";").replace(".", ",").replace("\n7;", "\n\n;\n7;")
    saved.write_text(text, encoding="utf-8-sig")
    delimited = QgsVectorLayer(f"{saved.as_uri()}?delimiter=;&geomType=none", "t", "delimitedtext")
    expected = run("lakesizes", INPUT=plain, AREA_FIELD="size")
    assert (expected["COUNT"], round(expected["ALPHA"])) == (200, 2)
    for table in (saved, QgsVectorLayer(str(saved), "t"), delimited):
        assert run("lakesizes", INPUT=table, AREA_FIELD="size") == expected


def test_cancelling_leaves_no_layer(sample, tmp_path):
    large = enlarged_vrt(sample, tmp_path / "large.vrt", 20_000)
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        run(
            "detectlakes",
            RecordingFeedback(5),
            INPUT=large,
            THRESHOLD=700,
            OUTPUT=tmp_path / "out.gpkg",
        )
    assert list(tmp_path.iterdir()) == [large]


@pytest.mark.parametrize(("sensor", "nir", "scale"), [(5, 4, 10), (8, 5, 4)])
def test_the_model_sets_native_beside_super_resolved(project, tmp_path, sensor, nir, scale):
    scene = landsat(tmp_path / "scene.tif", sensor)
    reference = run("detectlakes", INPUT=scene, NIR=nir, OUTPUT="memory:")["OUTPUT"]
    layers = dict.fromkeys(
        ("native_lakes", "superresolved_lakes", "assessed_lakes"), "TEMPORARY_OUTPUT"
    )
    pages = {
        f"{kind}_report": tmp_path / f"{kind}.html" for kind in ("size", "assessment", "radiometry")
    }
    settings = {"NIR": nir, "SCALE": scale, "REFERENCE": reference, "CHECK_RADIOMETRY": True}
    result = run("comparelakes", load=True, INPUT=scene, **settings, **layers, **pages)
    assert [legend(project, result[name])[0] for name in layers] == [
        "Lake",
        "Estimated lake",
        "Hit",
    ]
    assert all(page.exists() for page in pages.values())
    page = pages["assessment_report"].read_text(encoding="utf-8")
    assert "(super-resolved) has an average F1 of 1.000, against 1.000 for Lakes (baseline)" in page


@pytest.mark.parametrize("index", ["nir", "auto"])
def test_the_model_runs_either_method(scene, index):
    layers = dict.fromkeys(("native_lakes", "superresolved_lakes"), "TEMPORARY_OUTPUT")
    result = run("comparelakes", INPUT=scene, NIR=4, INDEX=index, **layers)
    for name in layers:
        sure = [isinstance(lake["confidence"], float) for lake in result[name].getFeatures()]
        assert sure == [index == "auto"] * 3


def test_the_model_takes_the_papers_own_network(sample, tmp_path):
    model = tmp_path / "lakes.safetensors"
    small = {"WIDTH": 2, "BLOCKS": 1, "STEPS": 1, "BATCH": 2, "FEATURES": "none"}
    run("train", INPUT=sample, RECIPE="lakes", SCALE=2, OUTPUT=model, **small)
    layers = dict.fromkeys(("native_lakes", "superresolved_lakes"), "TEMPORARY_OUTPUT")
    scene = landsat(tmp_path / "scene.tif", 8)
    with gdal.Open(str(scene), gdal.GA_Update) as raster:
        for number, name in {3: "green", 4: "red", 5: "nir"}.items():
            raster.GetRasterBand(number).SetDescription(name)
    settings = {"MODEL_FILE": str(model), "SCALE": 2, "BANDS": [3, 4, 5]}
    page = tmp_path / "radiometry.html"
    result = run(
        "comparelakes",
        INPUT=scene,
        CHECK_RADIOMETRY=True,
        radiometry_report=page,
        **settings,
        **layers,
    )
    model.unlink()
    assert [lake["estimate"] for lake in result["superresolved_lakes"].getFeatures()] == [1] * 3
    assert page.exists()


def test_the_model_needs_no_reference_and_runs_under_qgis_process(scene, tmp_path):
    layers = {name: tmp_path / f"{name}.gpkg" for name in ("native_lakes", "superresolved_lakes")}
    report = tmp_path / "sizes.html"
    done = qgis_process("finescale:comparelakes", INPUT=scene, NIR=4, size_report=report, **layers)
    assert done.returncode == 0, done.stderr
    for estimate, path in enumerate(layers.values()):
        lakes = QgsVectorLayer(str(path))
        assert [lake["estimate"] for lake in lakes.getFeatures()] == [estimate] * 3
    assert "native_lakes has too few lakes" in report.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("form", "name"),
    [
        ("{}", "study"),
        ("ogr:{}", "study"),
        ("ogr:dbname='{}'", "study"),
        ("{}|layername=new lakes", "new lakes"),
        ("ogr:dbname='{}' table=\"new\" (geom)", "new"),
    ],
)
def test_every_way_to_name_a_geopackage_keeps_its_other_layers(scene, tmp_path, form, name):
    package = tmp_path / "study.gpkg"
    run("detectlakes", INPUT=scene, NIR=4, OUTPUT=f"{package}|layername=kept")
    run("detectlakes", INPUT=scene, NIR=4, MIN_AREA=20_000, OUTPUT=form.format(package))
    with pytest.raises(QgsProcessingException, match="has no band 9"):
        run("detectlakes", INPUT=scene, NIR=9, OUTPUT=form.format(package))
    found = ogr.Open(str(package))
    assert {layer.GetName(): len(layer) for layer in found} == {"kept": 3, name: 2}
