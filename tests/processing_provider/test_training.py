import shutil
from pathlib import Path

import numpy as np
import pytest
from in_qgis import RecordingFeedback, pixels, qgis_process, run
from osgeo import gdal
from qgis.core import QgsApplication, QgsProcessingException, QgsRasterLayer, QgsSettings

from finescale.bridge import settings, trained
from finescale.core.jobs.training import ARCHITECTURES

SMALL = {"SCALE": 2, "WIDTH": 8, "FEATURES": "none", "STEPS": 2, "BATCH": 2}


@pytest.fixture(autouse=True)
def _own_models(tmp_path):
    """Deleting the files also takes them out of the lists of `qgis_process`'s profile."""
    QgsSettings().setValue(settings.MODEL_FOLDER_SETTING, str(tmp_path / "models"))
    yield
    for key in (settings.MODEL_FOLDER_SETTING, trained.SETTING):
        QgsSettings().remove(key)
    shutil.rmtree(tmp_path)


@pytest.fixture
def scene(sample, tmp_path):
    (tmp_path / "in").mkdir()
    gdal.Translate(str(tmp_path / "in" / "scene.tif"), str(sample), srcWin=[0, 0, 330, 120])
    return tmp_path / "in" / "scene.tif"


def model_of(path):
    return gdal.Open(str(path)).GetMetadataItem("FINESCALE_MODEL")


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_architecture_trains_and_runs_without_seams(scene, tmp_path, architecture):
    model, depth = tmp_path / "m.safetensors", {} if architecture == "srcnn" else {"BLOCKS": 1}
    options = {"INPUT": scene.parent, "ARCHITECTURE": architecture, **SMALL, **depth}
    assert run("train", OUTPUT=model, **options)["STEPS"] == 2
    # In a scene that repeats, the same ground lies once across a join and once inside a tile.
    scene_pixels = pixels(scene)
    repeated = gdal.GetDriverByName("GTiff").Create(str(scene), 384, 40, 4, gdal.GDT_Float32)
    repeated.WriteArray(np.tile(scene_pixels[:, :40, :96], 4).astype("float32"))
    repeated.Close()
    run("superresolve", INPUT=scene, MODEL_FILE=model, SCALE=2, OUTPUT=tmp_path / "o.tif")
    result = pixels(tmp_path / "o.tif")
    across_the_join, inside_a_tile = result[..., 480:608], result[..., 96:224]
    assert np.abs(across_the_join - inside_a_tile).max() < 0.01 * np.ptp(inside_a_tile)


def test_a_model_trained_in_one_process_is_chosen_by_name_in_the_next(scene, tmp_path):
    options = {"INPUT": scene, "SCALE": 2}
    model = tmp_path / "my meadow.safetensors"
    done = qgis_process("finescale:train", OUTPUT=model, STEPS=1, BATCH=2, **options)
    assert done.returncode == 0, done.stderr
    assert done.results["STEPS"] == 1
    output = tmp_path / "o.tif"
    done = qgis_process("finescale:superresolve", MODEL="my meadow", OUTPUT=output, **options)
    assert done.returncode == 0, done.stderr
    assert model_of(output) == "my meadow"


def test_a_temporary_model_is_kept_listed_and_can_be_fine_tuned_by_name(scene, tmp_path):
    options = {
        "INPUT": [QgsRasterLayer(str(scene))],
        "STEPS": 1,
        "BATCH": 2,
        "OUTPUT": "TEMPORARY_OUTPUT",
    }
    first = run("train", SCALE=2, START_FROM="fast", **options)
    assert Path(first["OUTPUT"]) == tmp_path / "models" / "scene_adapted.safetensors"
    assert (
        "against scene_adapted," in run("train", START_FROM="scene_adapted", **options)["VERDICT"]
    )
    labels = ["fast", "best", "bicubic", "scene_adapted", "scene_adapted_2"]
    assert [model.label for model in settings.models()] == labels
    algorithm = QgsApplication.processingRegistry().createAlgorithmById("finescale:selfcheck")
    assert algorithm.parameterDefinition("MODEL").options() == labels
    assert run("selfcheck", INPUT=scene, MODEL="scene_adapted", SCALE=2)["GAIN_DB"] > 0
    with pytest.raises(QgsProcessingException, match="scene_adapted_2, not 'other'"):
        run("selfcheck", INPUT=scene, MODEL="other")


def test_a_cancel_leaves_the_best_weights_and_a_checkpoint(scene, tmp_path):
    class CancelAtCheckpoint(RecordingFeedback):
        def _moved(self, percent):
            if any(tmp_path.glob("*.checkpoint")):
                self.cancel()

    model = tmp_path / "kept.safetensors"
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        run("train", CancelAtCheckpoint(), INPUT=scene, OUTPUT=model, SCALE=2, STEPS=600, BATCH=2)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == ["", ".checkpoint", ".safetensors"]
    run("superresolve", INPUT=scene, MODEL="kept", SCALE=2, OUTPUT=tmp_path / "o.tif")
    assert model_of(tmp_path / "o.tif") == "kept"


def test_an_experiment_runs_with_its_default_architectures(scene, tmp_path):
    outputs = {"SUMMARY": tmp_path / "s.csv", "REPORT": tmp_path / "r.html"}
    result = run("experiment", INPUT=scene, BLOCKS=1, **SMALL, **outputs)
    assert all(name in result["VERDICT"] for name in ("fast adapted", " srgan", "esrgan"))
    assert "entropy_class,Q4,esrgan,psnr" in Path(result["SUMMARY"]).read_text()
    assert Path(result["REPORT"]).is_file()


def test_simsr_learns_land_cover_and_maps_it(scene, tmp_path):
    cover, model = tmp_path / "cover.tif", tmp_path / "m.safetensors"
    codes = np.where(pixels(scene)[3] > np.median(pixels(scene)[3]), 41, 11)
    file = gdal.Translate(str(cover), str(scene), bandList=[1], outputType=gdal.GDT_Byte)
    file.WriteArray(codes)
    file.Close()
    options = {"ARCHITECTURE": "simsr", "BLOCKS": 1, "LEAVE_OUT": "chunks", **SMALL}
    run("train", INPUT=scene, LAND_COVER=cover, OUTPUT=model, **options)
    outputs = {"OUTPUT": tmp_path / "o.tif", "CLASS_MAP": tmp_path / "classes.tif"}
    results = run("superresolve", INPUT=scene, MODEL="m", SCALE=2, **outputs)
    layer = QgsRasterLayer(results["CLASS_MAP"])
    assert layer.renderer().type() == "paletted"
    assert layer.extent() == QgsRasterLayer(str(scene)).extent()
    assert (pixels(outputs["CLASS_MAP"]) == codes).mean() > 0.85


def test_a_folder_of_pictures_is_taken_from_the_dialogs_pickers(sample, tmp_path):
    folder, model = tmp_path / "pictures", tmp_path / "mine.safetensors"
    colours = {"format": "JPEG", "bandList": [3, 2, 1], "scaleParams": [[0, 3000]]}
    for number in range(10):
        path = folder / "ab"[number % 2] / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        window = [40 * number, 0, 32, 36]
        gdal.Translate(str(path), str(sample), srcWin=window, outputType=gdal.GDT_Byte, **colours)
        path.with_suffix(".jpg.aux.xml").unlink()
    options = {"INPUT_FOLDER": folder, **SMALL}
    trained = run("train", ARCHITECTURE="srcnn", OUTPUT=model, **options)
    scored = run("evaluate", REFERENCE_FOLDER=folder, MODEL="mine", OUTPUT="TEMPORARY_OUTPUT")
    assert scored["PSNR"] == pytest.approx(trained["PSNR"])
    assert sorted(tile["class"] for tile in scored["OUTPUT"].getFeatures()) == ["a", "b"]
    compared = run("experiment", ARCHITECTURES="srcnn", **options)
    assert f"srcnn {trained['GAIN_DB']:+.2f} dB" in compared["VERDICT"]
