"""SENSOR, NODATA and MASK, folders of band files, and stacks as Earth Engine exports them."""

import shutil

import numpy as np
import pytest
from in_qgis import RecordingFeedback, pixels, qgis_process, run
from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsProcessingException,
    QgsRasterLayer,
    QgsRasterRange,
    QgsRectangle,
    QgsVectorFileWriter,
    QgsVectorLayer,
)

STACK = ("B1", "B2", "B3", "B4", "B5", "B6", "B7", "B8", "B8A", "B9", "B10", "B11", "B12")
TEMPORARY = "TEMPORARY_OUTPUT"


def crop(sample, path, bands=(1, 2, 3, 4), names=()):
    raster = gdal.Translate("", str(sample), format="MEM", srcWin=(0, 0, 64, 64), bandList=bands)
    for number, name in enumerate(names, 1):
        raster.GetRasterBand(number).SetDescription(name)
    gdal.GetDriverByName("GTiff").CreateCopy(str(path), raster).Close()
    return path


@pytest.fixture
def scene(sample, tmp_path):
    return crop(sample, tmp_path / "scene.tif")


def observed(scene, **options):
    return run("describescene", INPUT=scene, **options)["OBSERVED_SHARE"]


def halves(scene):
    """Return a scratch layer with the scene's left half, and the left half of the rest."""
    raster = QgsRasterLayer(str(scene))
    layer = QgsVectorLayer(
        f"Polygon?crs={raster.crs().authid()}&field=n:integer", "cloud", "memory"
    )
    box = raster.extent()
    for number, (left, right) in enumerate([(0, 320), (320, 480)]):
        feature = QgsFeature(layer.fields())
        feature.setAttributes([number])
        x = box.xMinimum()
        part = QgsRectangle(x + left, box.yMinimum(), x + right, box.yMaximum())
        feature.setGeometry(QgsGeometry.fromRect(part))
        layer.dataProvider().addFeature(feature)
    return layer


def test_every_algorithm_that_reads_imagery_has_them_under_advanced():
    for name in ("describescene", "superresolve", "stratify", "selfcheck", "detectlakes", "batch"):
        algorithm = QgsApplication.processingRegistry().algorithmById(f"finescale:{name}")
        for key in ("SENSOR", "NODATA", "MASK"):
            flags = algorithm.parameterDefinition(key).flags()
            assert flags & Qgis.ProcessingParameterFlag.Advanced, (name, key)


def test_a_mask_is_any_polygon_layer_as_qgis_shows_it(scene, project, tmp_path):
    layer = project.addMapLayer(halves(scene))
    assert observed(scene) == 1
    assert observed(scene, MASK=layer) == observed(scene, MASK=layer.id()) == 0.25
    path, options = tmp_path / "clouds.gpkg", QgsVectorFileWriter.SaveVectorOptions()
    options.layerName = "thick"
    QgsVectorFileWriter.writeAsVectorFormatV3(layer, str(path), project.transformContext(), options)
    assert observed(scene, MASK=path) == observed(scene, MASK=f"{path}|layername=thick") == 0.25
    saved = QgsVectorLayer(str(path))
    saved.setSubsetString("n = 0")
    assert observed(scene, MASK=saved) == 0.5
    elsewhere = QgsVectorLayer(str(path))
    elsewhere.setCrs(QgsCoordinateReferenceSystem("EPSG:32617"))
    assert observed(scene, MASK=elsewhere) == 1
    with pytest.raises(QgsProcessingException, match="does not exist"):
        observed(scene, MASK=tmp_path / "nowhere.gpkg")


def test_a_mask_is_any_raster_layer_as_qgis_shows_it(scene, sample, tmp_path):
    mask = crop(sample, tmp_path / "mask.tif", [1], ["mask"])
    with gdal.Open(str(mask), gdal.GA_Update) as raster:
        raster.WriteArray(np.repeat([0, 0, 1, 2], 16)[None].repeat(64, 0))
    layer = QgsRasterLayer(str(mask))
    assert observed(scene, MASK=mask) == observed(scene, MASK=layer) == 0.5
    layer.dataProvider().setUserNoDataValue(1, [QgsRasterRange(2, 2)])
    assert observed(scene, MASK=layer) == 0.75
    with pytest.raises(QgsProcessingException, match="would overwrite an input"):
        run("superresolve", INPUT=scene, MASK=layer, OUTPUT=mask)


def test_qgis_process_takes_the_sensor_and_the_nodata_value(sample, tmp_path):
    scene = crop(sample, tmp_path / "scene.tif", [4], ["B4"])
    value = int(pixels(scene)[5, 5])
    options = {"SENSOR": "landsat5", "NODATA": value, "REPORT": tmp_path / "scene.html"}
    results = qgis_process("finescale:describescene", INPUT=scene, **options).results
    assert "Landsat" in results["SENSOR"]
    assert results["OBSERVED_SHARE"] == pytest.approx((pixels(scene) != value).mean())
    assert "nir" in options["REPORT"].read_text(encoding="utf-8")


def test_a_folder_of_band_files_stands_for_a_raster(scene, sample, tmp_path):
    folder = tmp_path / "bands"
    folder.mkdir()
    for band, name in enumerate(("B02", "B03", "B04", "B08"), 1):
        crop(sample, folder / f"T18SVG_20200601T155911_{name}_10m.tif", [band], [""])
    layer = QgsRasterLayer(str(scene))
    x, y = layer.extent().xMinimum(), layer.extent().yMinimum()
    extent = f"{x},{x + 320},{y},{y + 320} [{layer.crs().authid()}]"
    options = {"MODEL": "bicubic", "SCALE": 2, "EXTENT": extent, "OUTPUT": TEMPORARY}
    expected = pixels(run("superresolve", INPUT=scene, **options)["OUTPUT"])
    picked = {"INPUT_FOLDER": folder}
    for given in ({"INPUT": folder}, picked, {"INPUT": sample, **picked}):
        assert np.array_equal(pixels(run("superresolve", **given, **options)["OUTPUT"]), expected)
    assert run("evaluate", INPUT_FOLDER=folder, REFERENCE_FOLDER=folder, BANDS="4,1")["RMSE"] == 0
    with pytest.raises(QgsProcessingException, match="INPUT is needed"):
        run("superresolve", **options)


@pytest.mark.parametrize("shown", [None, (1, 2, 3), (8, 4, 3)])
def test_a_stacks_result_loads_in_true_colour_unless_bands_were_chosen(
    sample, project, tmp_path, shown
):
    stack = crop(sample, tmp_path / "stack.tif", [1, 1, 2, 3, 3, 4, 4, 4, 4, 4, 1, 3, 3], STACK)
    if shown:
        stack = project.addMapLayer(QgsRasterLayer(str(stack), "stack"))
        for colour, band in zip(("Red", "Green", "Blue"), shown):
            getattr(stack.renderer(), f"set{colour}Band")(band)
    run("superresolve", load=True, INPUT=stack, MODEL="bicubic", SCALE=2, OUTPUT=TEMPORARY)
    (result,) = project.mapLayersByName("Super-resolved")
    assert result.renderer().usesBands() == ([8, 4, 3] if shown == (8, 4, 3) else [4, 3, 2])


@pytest.mark.parametrize("name", ["bracciano/2017-05-31.tif", "tevere/2021-01-30.tif"])
def test_an_earth_engine_export_needs_no_parameter_but_the_files(data, project, tmp_path, name):
    # QGIS writes statistics beside a file.
    copy = shutil.copy(data / "series" / name, tmp_path)
    layer = project.addMapLayer(QgsRasterLayer(copy, "export"))
    for algorithm in ("superresolve", "stratify", "selfcheck", "detectlakes"):
        feedback = RecordingFeedback()
        results = run(algorithm, feedback, load=True, INPUT=layer, OUTPUT=TEMPORARY)
        assert "Sentinel-2" in feedback.textLog()
        assert algorithm != "selfcheck" or np.isfinite(results["GAIN_DB"])
    assert project.mapLayersByName("Super-resolved")[0].renderer().usesBands() == [4, 3, 2]
    (strata,) = project.mapLayersByName("Strata")
    assert all(-1 <= tile["ndvi"] <= 1 for tile in strata.getFeatures())
    # Under the cirrus of the second scene no water stands out, and a warning must say so.
    assert results["COUNT"] or any("THRESHOLD" in text for text in feedback.warnings)
