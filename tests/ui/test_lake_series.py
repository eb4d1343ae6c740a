"""`lakechange` through Processing, and its chart in the lakes panel."""

import numpy as np
import pytest
from in_docks import LEFT, add_raster, centre_on, wait_until_idle
from in_qgis import run
from osgeo import gdal
from qgis.core import QgsProject
from qgis.PyQt.QtCore import QPoint
from qgis.PyQt.QtTest import QTest

from finescale.ui.compare.lakes.series import read_series


def write_scene(path, side):
    """Write near infrared with a square lake of `side` pixels of 10 m at its centre."""
    pixels = np.full((80, 80), 3000, "uint16")
    pixels[40 - side // 2 : 40 + side // 2, 40 - side // 2 : 40 + side // 2] = 100
    file = gdal.GetDriverByName("GTiff").Create(str(path), 80, 80, 1, gdal.GDT_UInt16)
    file.SetGeoTransform((500_000, 10, 0, 4_100_000, 0, -10))
    file.SetProjection("EPSG:32618")
    file.WriteArray(pixels)


def test_a_lake_draws_its_areas_and_a_date_shows_its_scene(compare, desktop, host, tmp_path):
    for year, side in ((2018, 10), (2021, 20)):
        write_scene(tmp_path / f"{year}-07-01.tif", side)
    scene = add_raster(tmp_path / "2018-07-01.tif")
    outputs = dict.fromkeys(("OUTPUT", "SERIES", "FREQUENCY"), "TEMPORARY_OUTPUT")
    result = run("lakechange", load=True, INPUTS_FOLDER=tmp_path, THRESHOLD=1000, **outputs)
    layers = {layer.name(): layer for layer in QgsProject.instance().mapLayers().values()}
    assert result["COUNT"] == 1
    assert run("lakechange", INPUTS_FOLDER=tmp_path, THRESHOLD=1000, **outputs)["SKIPPED"] == 2
    assert layers["Lakes by change"].renderer().classAttribute() == "change"
    assert layers["Water frequency"].renderer().type() == "singlebandpseudocolor"

    compare.controls.layer_box.setLayer(scene)
    desktop.actions["lakes"].trigger()
    centre_on(compare, scene, 40, 40, 80)
    wait_until_idle(compare)
    chart = compare.lakes.series
    QTest.mouseClick(compare.pane_area.panes[0].canvas.viewport(), LEFT)
    assert chart.isVisible()
    assert chart.title == "Lake 1: grew"
    assert [seen.area for seen in chart.observations] == pytest.approx([1, 4], rel=0.01)
    assert not chart.grab().isNull()

    QTest.mouseClick(chart, LEFT, pos=QPoint(round(chart.axes()[0].pixel(2021.5)), 30))
    wait_until_idle(compare)
    assert compare.controls.layer.source().endswith("2021-07-01.tif")

    compare.lakes.tabs.setCurrentIndex(0)
    compare.controls.layer_box.setLayer(layers["Water frequency"])
    host.canvas.setExtent(scene.extent())
    QTest.mouseClick(host.canvas.viewport(), LEFT)
    wait_until_idle(compare)
    assert (chart.isVisible(), chart.title) == (True, "Lake 1: grew")
    assert compare.controls.layer.name() == "2021-07-01"


def test_any_lake_is_found_in_the_table(tmp_path):
    rows = [
        f"{lake},2020-07-0{day},{lake}0000,1,1\n" for lake in range(1, 120, 2) for day in (1, 2)
    ]
    path = tmp_path / "series.csv"
    path.write_text("lake_id,date,area_m2,area_error_m2,observed_share\n" + "".join(rows))
    for lake in range(122):
        expected = [lake, lake] if lake % 2 and lake < 120 else []
        assert [seen.area for seen in read_series(str(path), lake)] == expected
