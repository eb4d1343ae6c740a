"""The provider, which only lists the algorithms."""

from __future__ import annotations

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..core.jobs.discovery import subclasses_in
from ..core.jobs.version import version
from ..resources import icon, icon_path
from . import algorithms
from .algorithm import JobAlgorithm


class FinescaleProvider(QgsProcessingProvider):
    def loadAlgorithms(self) -> None:
        for algorithm in subclasses_in(algorithms.__name__, JobAlgorithm):
            self.addAlgorithm(algorithm())

    def id(self) -> str:
        return "finescale"

    def name(self) -> str:
        return "Finescale"

    def versionInfo(self) -> str:
        return version()

    def icon(self) -> QIcon:
        return icon()

    def svgIconPath(self) -> str:
        return icon_path()

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return ["tif", "tiff"]

    def supportedOutputRasterLayerFormatAndExtensions(self) -> list[tuple[str, str]]:
        return [("GTiff", extension) for extension in self.supportedOutputRasterLayerExtensions()]

    def defaultRasterFileExtension(self) -> str:
        return "tif"

    def defaultVectorFileExtension(self, hasGeometry: bool = True) -> str:
        return "gpkg"
