"""Telling the user how something ended, in QGIS's message bar."""

from __future__ import annotations

import html

from qgis import utils
from qgis.core import Qgis

from ..resources import tr


def tell(text: str, level: Qgis.MessageLevel = Qgis.MessageLevel.Success) -> None:
    utils.iface.messageBar().pushMessage("Finescale", html.escape(text, quote=False), level, -1)


def warn(text: str) -> None:
    tell(text, Qgis.MessageLevel.Warning)


def tell_saved(path: str) -> None:
    tell(tr("Saved {path}").format(path=path))
