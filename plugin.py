"""The plugin's entry point, for the desktop and for qgis_process."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from qgis.core import QgsApplication

from .bridge import workers
from .processing_provider.provider import FinescaleProvider

if TYPE_CHECKING:
    from .ui.desktop import Desktop


class FinescalePlugin:
    def __init__(self) -> None:
        self._provider: FinescaleProvider | None = None
        self.desktop: Desktop | None = None

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = FinescaleProvider()
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        # qgis_process never calls this, and so never loads a widget.
        from .ui.desktop import Desktop

        self.initProcessing()
        self.desktop = Desktop()

    def unload(self) -> None:
        if self.desktop is not None:
            self.desktop.remove()
            self.desktop = None
        if self._provider is not None:
            QgsApplication.processingRegistry().removeProvider(self._provider.id())
            self._provider = None
        workers.stop_all()
        _forget_modules()


def _forget_modules() -> None:
    """QGIS forgets only modules that an import statement named, and so not those discovered.

    After a reload or an upgrade, those would be old code beside new.
    """
    for name in [name for name in sys.modules if name.partition(".")[0] == __package__]:
        del sys.modules[name]
