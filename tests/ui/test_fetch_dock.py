"""From a polygon to scenes and to the report on lake change, against a catalogue on loopback."""

import json
import math
import subprocess
from pathlib import Path

import pytest
from in_docks import wait_until_idle
from in_qgis import run, wait_until
from qgis.core import (
    QgsApplication,
    QgsAuthMethodConfig,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsProcessingException,
    QgsProject,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import Qt

from finescale.bridge.host import clean_environment
from finescale.bridge.locate import engine_python

BOX = QgsRectangle(300_300, 4_697_940, 302_100, 4_699_740)


@pytest.fixture(scope="module")
def catalog(root, tmp_path_factory):
    command = [engine_python(), root / "tests/support/stac.py", tmp_path_factory.mktemp("stac")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=clean_environment(), text=True, **pipes) as process:
        address = process.stdout.readline().strip()
        assert address.startswith("http://127.0.0.1:")
        yield address


@pytest.fixture
def polygon(project):
    layer, feature = QgsVectorLayer("Polygon?crs=EPSG:32633", "valley", "memory"), QgsFeature()
    feature.setGeometry(QgsGeometry.fromRect(BOX))
    layer.dataProvider().addFeature(feature)
    project.setCrs(layer.crs())
    return project.addMapLayer(layer)


@pytest.fixture
def fetch_dock(desktop, catalog, tmp_path):
    desktop.actions["fetch"].trigger()
    dock = desktop.dock("fetch")
    wait_until(dock.isVisible)
    source = {"preset": "other", "catalog": catalog, "collection": "sentinel-2-l2a"}
    dock.restore({**source, "start": "2020-01-01", "end": "2022-12-31", "folder": str(tmp_path)})
    return dock


def test_a_ticked_date_is_fetched_and_opens_in_compare(fetch_dock, desktop, polygon, tmp_path):
    fetch_dock.inputs.area_box.setLayer(polygon)
    fetch_dock.search_button.click()
    wait_until_idle(fetch_dock)
    assert fetch_dock.status.text() == "Dates: 5, and 1 with more cloud."
    assert not fetch_dock.fetch_button.isEnabled()
    latest = fetch_dock.dates.item(0)
    assert latest.text() == "2022-08-20   Sentinel-2A\n0 % cloud"
    assert not latest.icon().isNull()
    for item in (latest, fetch_dock.dates.item(1)):
        item.setCheckState(Qt.CheckState.Checked)
    fetch_dock.fetch_button.click()
    wait_until_idle(fetch_dock)
    _, file = sorted(tmp_path.glob("*/*.tif"))
    scenes = QgsProject.instance().layerTreeRoot().children()[0].findLayers()
    shown = [(scene.name(), scene.isVisible()) for scene in scenes]
    assert shown == [("2022-08-20", True), ("2022-06-06", False)]
    assert scenes[0].layer().renderer().usesBands() == [3, 2, 1]
    wait_until(lambda: "compare" in desktop.docks and desktop.docks["compare"].isVisible())
    assert desktop.docks["compare"].controls.layer_box.currentLayer().source() == str(file)


def test_the_maps_extent_is_searched_and_no_secret_is_saved(fetch_dock, host, project, catalog):
    project.setCrs(QgsCoordinateReferenceSystem("EPSG:32633"))
    host.canvas.setExtent(BOX)
    assert fetch_dock.inputs.area_box.currentText() == "The map's extent"
    fetch_dock.inputs.catalog.setText(catalog.replace("//", "//user:s3cret@") + "/locked")
    fetch_dock.inputs.max_cloud.setValue(100)
    fetch_dock.search_button.click()
    wait_until_idle(fetch_dock)
    assert fetch_dock.status.text() == "Dates: 6, and 0 with more cloud."
    assert "s3cret" not in json.dumps(fetch_dock.state())


def test_processing_uses_a_stored_login(catalog, tmp_path):
    logins, login = QgsApplication.authManager(), QgsAuthMethodConfig("Basic")
    assert logins.setMasterPassword("master", True)
    login.setName("catalogue")
    login.setConfigMap({"username": "user", "password": "s3cret"})
    assert logins.storeAuthenticationConfig(login)[0]
    values = {"START": "2020-06", "END": "2020-06", "CATALOG": f"{catalog}/locked", "BANDS": "red"}
    values |= {"EXTENT": "300300,302100,4697940,4699740 [EPSG:32633]", "OUTPUT_FOLDER": tmp_path}
    with pytest.raises(QgsProcessingException, match="give its login as AUTHENTICATION"):
        run("fetchscenes", **values)
    assert run("fetchscenes", **values, AUTHENTICATION=login.id())["FETCHED"] == 1


def test_the_bundled_model_goes_from_a_polygon_to_the_report(catalog, polygon, tmp_path):
    outputs = {"scenes": tmp_path / "scenes", "lakes": tmp_path / "lakes.gpkg"}
    outputs["report"] = tmp_path / "change.html"
    results = run("watchlakes", AREA=polygon, START="2020", END="2022", CATALOG=catalog, **outputs)
    lakes = QgsVectorLayer(results["lakes"])
    (lake,) = lakes.getFeatures()
    # Its radius falls from 600 to 200 m in 2.2 years.
    assert (lake["change"], lake["dates"]) == ("shrank", 5)
    assert lake["max_area_m2"] == pytest.approx(math.pi * 600**2, rel=0.02)
    assert lake["trend_m2_per_year"] == pytest.approx(-math.pi * (600**2 - 200**2) / 2.2, rel=0.15)
    assert "2022-08-20" in Path(results["report"]).read_text(encoding="utf-8")
