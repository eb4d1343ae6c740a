"""The plugin's entry point, for the desktop and for qgis_process."""

from __future__ import annotations

from qgis.core import QgsApplication

from .bridge import workers
from .processing_provider.provider import FinescaleProvider


class FinescalePlugin:
    def __init__(self) -> None:
        self._provider: FinescaleProvider | None = None

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = FinescaleProvider()
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        if self._provider is not None:
            QgsApplication.processingRegistry().removeProvider(self._provider.id())
            self._provider = None
        workers.stop_all()
