"""XYZ and WMS layers, from a server on loopback."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from in_qgis import RecordingFeedback, pixels, qgis_process, run
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsDataSourceUri,
    QgsProcessingException,
    QgsProcessingUtils,
    QgsRasterBlockFeedback,
    QgsRasterLayer,
    QgsRectangle,
)
from servers import FAULTS, HALF_WORLD, png, wms, world, xyz

from finescale.bridge import xyz_tiles
from finescale.bridge.layer_copy import CopyGrid, LayerCopy
from finescale.bridge.xyz_tiles import tile_url
from finescale.core.base.errors import FinescaleError
from finescale.core.base.feedback import Feedback

AT_60_NORTH = "1000000,1003000,8400000,8402000 [EPSG:3857]"
"""Where a unit of Web Mercator is half a metre."""
READ = {"EXTENT": AT_60_NORTH, "PIXEL_SIZE": 5}


def web_map(source):
    return QgsRasterLayer(source, "Aerial photos", "wms")


def error_from_the_world(path):
    raster = gdal.Open(str(path))
    left, size, _, top, _, _ = raster.GetGeoTransform()
    truth = world(left, top, size, raster.RasterXSize, raster.RasterYSize)
    assert raster.GetSpatialRef().GetAuthorityCode(None) == "3857"
    assert (left, top) == pytest.approx((1_000_000, 8_402_000), abs=10)
    assert (pixels(path)[3] == 255).all()
    return np.abs(pixels(path)[:3] - truth.astype(float)).mean(), size


@pytest.mark.parametrize(("kind", "size"), [(xyz, HALF_WORLD / 2**21), (wms, 9.975)])
def test_a_web_map_is_sharpened_in_its_place(server, project, tmp_path, kind, size):
    layer, output = project.addMapLayer(web_map(kind(server.url))), tmp_path / "out.tif"
    run("superresolve", load=True, INPUT=layer, MODEL="bicubic", OUTPUT=output, **READ)
    error, found = error_from_the_world(output)
    assert error < 0.5
    assert found == pytest.approx(size / 4, rel=1e-3)
    assert project.mapLayersByName("Super-resolved")[0].renderer().type() == "multibandcolor"
    assert not list(Path(QgsProcessingUtils.tempFolder()).rglob("Aerial*"))


def test_tiles_are_read_pixel_for_pixel(server, tmp_path):
    layer = web_map(xyz(server.url).replace("zmin=0", "zmin=3"))
    frame = CopyGrid.within(layer, QgsRectangle(1e6, 8_396_000, 1_021_000, 8_402_000), 11)
    copy = LayerCopy(layer, frame, str(tmp_path)).write(Feedback())
    assert error_from_the_world(copy.source) == pytest.approx((0, HALF_WORLD / 2**21), abs=1e-4)


def test_a_busy_window_loses_no_tile_that_a_thread_reads(tmp_path):
    """The window's thread then handles the events of deleted replies late, amid new downloads."""
    (tmp_path / "tile.png").write_bytes(png(world(0, 0, 10, 4, 4))[2])
    uri, whole = QgsDataSourceUri(), QgsRectangle(-HALF_WORLD, -HALF_WORLD, HALF_WORLD, HALF_WORLD)
    uri.setParam("url", (tmp_path / "tile.png").as_uri())
    reader = xyz_tiles.XyzTileReader(uri, whole.width() / 128, 5)
    with ThreadPoolExecutor(1) as pool:
        block = pool.submit(reader.block, 1, whole, 128, 128, QgsRasterBlockFeedback())
        while not wait([block], 0.01).done:
            QgsApplication.processEvents()
    opacity = np.frombuffer(bytes(block.result().data()), np.uint32) >> 24
    assert (opacity == 255).all()


def test_an_error_while_reading_tiles_fails_the_copy(server, tmp_path, monkeypatch):
    monkeypatch.setattr(xyz_tiles, "tile_url", None)
    layer = web_map(xyz(server.url))
    frame = CopyGrid.within(layer, QgsRectangle(1e6, 8_400_000, 1_003_000, 8_402_000), 11)
    with pytest.raises(FinescaleError, match="failed to send part"):
        LayerCopy(layer, frame, str(tmp_path)).write(Feedback())


def test_a_folder_of_tiles_reads_as_a_server_does(tmp_path):
    (tmp_path / "0" / "0").mkdir(parents=True)
    (tmp_path / "0" / "0" / "0.png").write_bytes(png(world(0, 0, 10, 256, 256))[2])
    layer = web_map(f"type=xyz&zmax=0&url={tmp_path.as_uri()}/" + quote("{z}/{x}/{y}.png"))
    copy = LayerCopy(layer, CopyGrid.within(layer, layer.extent(), 1), str(tmp_path)).write(
        Feedback()
    )
    assert np.array_equal(pixels(copy.source)[:3], world(0, 0, 10, 256, 256))


def test_every_field_of_an_address_is_filled():
    assert tile_url("/{z}/{x}/{y}/{-y}/{q}", 3, 5, 3) == "/3/3/5/2/213"


def test_qgis_process_reads_tiles_for_any_algorithm(server, tmp_path):
    given = {"INPUT": f"wms://{xyz(server.url)}", "OUTPUT": tmp_path / "out.tif", **READ}
    done = qgis_process("finescale:degrade", SCALE=2, MTF=1, **given)
    assert done.returncode == 0, done.stderr
    assert error_from_the_world(tmp_path / "out.tif")[0] < 0.6
    assert "127.0.0.1" not in str(gdal.Open(str(tmp_path / "out.tif")).GetMetadata())


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("kind", [xyz, wms])
def test_a_failing_server_is_an_error_and_never_blank_pixels(server, tmp_path, kind, fault):
    with pytest.raises(QgsProcessingException, match="The server of Aerial photos failed"):
        run("degrade", INPUT=web_map(kind(server.url, fault)), OUTPUT=tmp_path / "o.tif", **READ)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", [xyz, wms])
def test_a_silent_server_can_be_cancelled(server, tmp_path, kind):
    """It never answers, so only the cancel can end this."""
    layer, listener = web_map(kind(server.url, "silent")), RecordingFeedback()
    threading.Timer(0.3, listener.cancel).start()
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        run("degrade", listener, INPUT=layer, OUTPUT=tmp_path / "o.tif", **READ)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"EXTENT": AT_60_NORTH}, "is a web map; give the EXTENT and the PIXEL_SIZE"),
        ({**READ, "PIXEL_SIZE": 0}, "PIXEL_SIZE must be at least"),
        ({**READ, "EXTENT": "0,30,40,70 [EPSG:4326]"}, "over the limit of 100 million"),
        ({**READ, "EXTENT": "-1e7,1e7,0,1 [EPSG:3857]"}, "over the limit of 100 million"),
        (
            {**READ, "EXTENT": "-1e9,1e9,-1e9,1e9 [EPSG:3857]", "PIXEL_SIZE": 0.001},
            "over the limit",
        ),
        ({**READ, "EXTENT": "3e7,4e7,0,1 [EPSG:3857]"}, "does not overlap Aerial photos"),
    ],
)
def test_refusals_come_before_any_request(server, tmp_path, given, cause):
    with pytest.raises(QgsProcessingException, match=cause):
        run("degrade", INPUT=web_map(xyz(server.url, "silent")), OUTPUT=tmp_path / "o.tif", **given)


def test_a_file_does_not_ignore_what_is_meant_for_a_web_map(sample, tmp_path):
    with pytest.raises(QgsProcessingException, match="EXTENT is only for a web map"):
        run("degrade", INPUT=sample, OUTPUT=tmp_path / "o.tif", EXTENT=AT_60_NORTH)
