"""Stacks as users have them, in the real docks with nothing but the file."""

import shutil

import numpy as np
import pytest
from in_docks import (
    add_raster,
    answer_dialog,
    choose,
    click_and_save,
    read_under,
    rgb_array,
    screen_pixels,
    wait_until_idle,
)
from in_qgis import pixels, run, wait_until
from osgeo import gdal
from qgis.core import QgsVectorLayer
from qgis.PyQt.QtGui import QImage

from finescale.bridge.styles import Channel, style_rgb

SHUFFLED = [16, 12, 8, 2, 13, 1, 4, 9, 3, 5, 14, 6, 7, 10, 11, 15]
"""An export's bands in another order, with QA60 first."""


@pytest.fixture
def crop(data, tmp_path):
    """Return a function that adds part of an export to the project, with these of its bands."""

    def add(bands=None, name="stack", source="tevere/2020-07-04.tif"):
        path, source = tmp_path / f"{name}.tif", data / "series" / source
        gdal.Translate(str(path), str(source), bandList=bands, srcWin=[90, 90, 132, 132])
        return add_raster(path)

    return add


def drawn_names(pane):
    """Return the names of the bands that a pane draws as red, green and blue."""
    return [pane.picture.bands[band] for band in pane.picture.layer.renderer().usesBands()]


def offered(box):
    return [box.itemText(row) for row in range(box.count())]


def test_a_stack_opens_in_true_colour_whatever_its_order(compare, crop):
    pictures = []
    for name, bands in (("plain", None), ("shuffled", SHUFFLED)):
        layer = crop(bands, name)
        compare.controls.layer_box.setLayer(layer)
        wait_until_idle(compare)
        assert compare.scene_field.line.text().startswith("Sentinel-2")
        assert compare.bands.box.currentText() == "True colour"
        for pane in compare.pane_area.visible_panes:
            assert drawn_names(pane) == ["B4", "B3", "B2"]
        assert layer.renderer().usesBands() == [1, 2, 3]
        pictures.append(screen_pixels(compare.pane_area.panes[1]))
    assert pictures[0].std() > 20
    assert np.abs(np.subtract(*pictures)).max() <= 1
    assert "Layer's symbology" not in offered(compare.bands.box)


def test_false_colour_and_bands_by_name_are_saved_with_the_project(
    compare, crop, project, tmp_path
):
    crop(SHUFFLED)
    wait_until_idle(compare)
    low, sharp = compare.pane_area.visible_panes
    for key, names in (("nir", ["B8", "B4", "B3"]), ("swir", ["B11", "B8", "B4"])):
        choose(compare.bands.box, key)
        wait_until_idle(compare)
        assert drawn_names(low) == drawn_names(sharp) == names
        assert abs(screen_pixels(low).mean() - screen_pixels(sharp).mean()) < 3
    choose(compare.bands.box, "by_name")
    wait_until_idle(compare)
    assert len(offered(compare.bands.band_boxes[0])) == 13
    for box in compare.bands.band_boxes:
        box.setCurrentIndex(box.findText("B12 (swir22)"))
    project.write(str(tmp_path / "saved.qgs"))
    project.clear()
    project.read(str(tmp_path / "saved.qgs"))
    wait_until_idle(compare)
    assert compare.bands.isVisible()
    assert drawn_names(sharp) == ["B12"] * 3


def test_a_style_that_the_user_made_is_kept(dock, scene):
    for bands in ([4, 3, 2], [1, 2, 3]):
        style_rgb(scene, [Channel(band, 0, 3000) for band in bands])
        wait_until_idle(dock)
        assert dock.bands.box.currentText() == "Layer's symbology"
        assert dock.view.symbology.bands == tuple(bands)


def test_a_run_of_a_stack_is_the_preview_and_works_as_a_layer(compare, crop, project, tmp_path):
    crop(SHUFFLED)
    wait_until_idle(compare)
    compare.controls.model_field.scale_box.setValue(2)
    wait_until_idle(compare)
    first, sharp = compare.pane_area.visible_panes
    click_and_save(compare.buttons.layer_button, compare, tmp_path / "made.tif")
    wait_until(lambda: project.mapLayersByName("made"), 60)
    (made,) = project.mapLayersByName("made")
    wait_until_idle(compare)
    assert made.renderer().usesBands() == [7, 9, 4]
    preview = sharp.picture.layer
    assert np.array_equal(pixels(preview.source()), read_under(made.source(), preview)[[3, 6, 8]])
    choose(first.choice, f"layer:{made.id()}")
    wait_until_idle(compare)
    assert np.array_equal(screen_pixels(first), screen_pixels(sharp))

    again = add_raster(shutil.copy(made.source(), tmp_path / "again.tif"))
    compare.controls.layer_box.setLayer(again)
    wait_until_idle(compare)
    assert drawn_names(sharp) == ["B4", "B3", "B2"]


def test_lakes_and_strata_need_no_band(compare, desktop, crop, project, tmp_path):
    layer = crop(SHUFFLED)
    desktop.actions["lakes"].trigger()
    wait_until_idle(compare)
    compare.toolbar.whole.trigger()
    wait_until_idle(compare)
    expected = run("detectlakes", INPUT=layer)
    assert compare.lakes.histogram.nir.threshold == expected["THRESHOLD"]
    assert all(compare.lakes.outlines.counts[pane] for pane in compare.pane_area.visible_panes)
    choose(compare.lakes.source_box, "input")
    click_and_save(compare.lakes.detect_button, compare, tmp_path / "lakes.gpkg")
    wait_until(lambda: not compare.task.is_busy, 60)
    assert QgsVectorLayer(str(tmp_path / "lakes.gpkg")).featureCount() == expected["COUNT"] > 0

    desktop.actions["strata"].trigger()
    strata = desktop.dock("strata")
    wait_until(strata.isVisible)
    wait_until_idle(strata)
    assert strata.inputs.scene_fields[0].line.text() == compare.scene_field.line.text()
    click_and_save(strata.run_button, strata, tmp_path / "scores.gpkg")
    wait_until_idle(strata)
    assert strata.results.boxes["scheme"].findData("ndvi_class") >= 0
    assert strata.inputs.isCollapsed()
    assert not strata.inputs.scene_fields[0].isVisible()


def test_the_user_corrects_the_sensor_for_both_docks_and_the_run(
    compare, desktop, sample, tmp_path, project
):
    file = gdal.Translate(str(tmp_path / "in.tif"), str(sample), srcWin=[300, 150, 120, 120])
    for band, name in enumerate(("B1", "B2", "B3", "B4"), 1):
        file.GetRasterBand(band).SetDescription(name)
    del file
    add_raster(tmp_path / "in.tif")
    desktop.actions["strata"].trigger()
    strata = desktop.dock("strata")
    wait_until(strata.isVisible)
    wait_until_idle(compare)
    for sensor, names in (("landsat8", ["B4", "B3", "B2"]), ("landsat7", ["B3", "B2", "B1"])):
        choose(compare.scene_field.sensor_box, sensor)
        wait_until_idle(compare)
        assert drawn_names(compare.pane_area.panes[1]) == names
    wait_until_idle(strata)
    assert strata.inputs.scene_fields[0].line.text().startswith("Landsat 7")
    click_and_save(compare.buttons.view_button, compare, tmp_path / "made.tif")
    wait_until(lambda: not compare.task.is_busy, 60)
    assert run("describescene", INPUT=tmp_path / "made.tif")["SENSOR"].startswith("Landsat 7")
    project.write(str(tmp_path / "saved.qgs"))
    project.clear()
    project.read(str(tmp_path / "saved.qgs"))
    wait_until_idle(compare)
    assert compare.scene_field.sensor_box.currentData() == "landsat7"


def test_no_export_replaces_a_file_that_the_dock_reads(compare, pair, tmp_path, host):
    low, fine = (shutil.copy(path, tmp_path) for path in pair)
    gdal.Translate(str(tmp_path / "mosaic.vrt"), low, format="VRT")
    add_raster(tmp_path / "mosaic.vrt")
    compare.controls.reference_box.setLayer(add_raster(fine))
    wait_until_idle(compare)
    before = [pixels(path) for path in (low, fine)]
    buttons = compare.buttons
    for button, path in ((buttons.figure_button, low), (buttons.view_button, fine)):
        host.bar.clearWidgets()
        click_and_save(button, compare, path)
        wait_until_idle(compare)
        assert "would overwrite an input" in host.messages[0]
    assert all(map(np.array_equal, before, map(pixels, (low, fine))))
    (tmp_path / "old.png").write_bytes(b"old")
    click_and_save(buttons.figure_button, compare, tmp_path / "old.png")
    wait_until_idle(compare)
    assert QImage(str(tmp_path / "old.png")).width() > 3000


@pytest.mark.parametrize("name", ["new!a", "a#b?c;d", "100% {0} [x]", "é 湖 झील 'q'"])
def test_a_figure_is_saved_under_the_very_name_that_was_typed(dock, tmp_path, name):
    folder = tmp_path / name
    folder.mkdir()
    click_and_save(dock.buttons.figure_button, dock, folder / name)
    wait_until_idle(dock)
    assert [path.name for path in folder.iterdir()] == [f"{name}.png"]


def test_a_caption_holds_all_of_a_long_name_as_text(dock, scene, tmp_path):
    def caption_ink(name):
        scene.setName(name)
        wait_until_idle(dock)
        dock.buttons.figure_button.click()
        answer_dialog(dock, tmp_path / "figure.png")
        wait_until_idle(dock)
        left = rgb_array(QImage(str(tmp_path / "figure.png")))[:, :1030]
        inked = (left < 255).any(axis=2)
        return inked[: np.argmax(inked.mean(axis=1) > 0.9)].sum()

    short = caption_ink("")
    word = "S2A_MSIL2A_20200704T100031_N0500_R122_T32TQM_"
    once, thrice = (caption_ink(word * count) - short for count in (1, 3))
    assert thrice == pytest.approx(3 * once, rel=0.05)
    assert caption_ink("<b></b>&") > short
