"""The scene that ships with Finescale, as a layer in natural colour."""

from __future__ import annotations

from qgis.core import QgsContrastEnhancement, QgsMultiBandColorRenderer, QgsProject, QgsRasterLayer

from ..core.jobs.version import ROOT
from ..resources import tr

_FILE = ROOT / "sample" / "sentinel2_virginia.tif"
_RED, _GREEN, _BLUE = 3, 2, 1
_STRETCHES = {_RED: (220, 1650), _GREEN: (440, 1650), _BLUE: (780, 1850)}
"""Fixed, because QGIS would keep any statistics in a file inside the plugin's folder."""

SIGHT = (439_200, 4_166_500, 439_800, 4_167_050)
"""Buildings, fields and the head of a creek, in the sample's CRS."""


def sample_layer() -> QgsRasterLayer:
    """Return the sample, adding it to the project unless it is there."""
    project = QgsProject.instance()
    for layer in project.mapLayers().values():
        if layer.source() == str(_FILE):
            return layer
    options = QgsRasterLayer.LayerOptions(False)
    layer = QgsRasterLayer(str(_FILE), tr("Sentinel-2 sample"), "gdal", options)
    renderer = QgsMultiBandColorRenderer(layer.dataProvider(), _RED, _GREEN, _BLUE)
    renderer.setRedContrastEnhancement(_stretch(layer, _RED))
    renderer.setGreenContrastEnhancement(_stretch(layer, _GREEN))
    renderer.setBlueContrastEnhancement(_stretch(layer, _BLUE))
    layer.setRenderer(renderer)
    if not project.crs().isValid():
        project.setCrs(layer.crs())
    project.addMapLayer(layer)
    return layer


def _stretch(layer: QgsRasterLayer, band: int) -> QgsContrastEnhancement:
    stretch = QgsContrastEnhancement(layer.dataProvider().dataType(band))
    stretch.setContrastEnhancementAlgorithm(
        QgsContrastEnhancement.ContrastEnhancementAlgorithm.StretchToMinimumMaximum
    )
    stretch.setMinimumValue(_STRETCHES[band][0])
    stretch.setMaximumValue(_STRETCHES[band][1])
    return stretch
