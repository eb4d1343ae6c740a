"""The compare dock's toolbar."""

from __future__ import annotations

from qgis import utils
from qgis.core import QgsApplication
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QAction, QComboBox, QSizePolicy, QToolBar

from ...resources import icon, tr
from ..widgets import refill
from .stage import LAYOUTS


class Toolbar(QToolBar):
    def __init__(self) -> None:
        super().__init__()
        self.setIconSize(utils.iface.iconSize(True))
        self.setSizePolicy(QSizePolicy.Policy.Minimum, QSizePolicy.Policy.Fixed)
        self.layout_box = QComboBox()
        self.layout_box.setAccessibleName(tr("Layout"))
        names = tr("2 panes"), tr("3 panes"), tr("4 panes"), tr("Swipe")
        refill(self.layout_box, zip(LAYOUTS, names))
        self.addWidget(self.layout_box)
        self.detail = self._add(
            "mActionZoomActual", tr("Zoom to Detail"), tr("one SR pixel to each pixel on screen")
        )
        self.whole = self._add("mActionZoomToLayer", tr("Zoom to Layer"), tr("all of the LR layer"))
        self.link = self._add("mActionLink", tr("Link to the Main Map"), tr("one centre and scale"))
        self.link.setCheckable(True)
        self.refresh = self._add("mActionRefresh", tr("Refresh"), tr("read files and models again"))
        self.lakes = self.addAction(icon("lakes"), tr("Lakes"))
        self.lakes.setToolTip(tr("Choose a water threshold by eye, and map the lakes"))
        self.lakes.setCheckable(True)
        self.widgetForAction(self.lakes).setToolButtonStyle(
            Qt.ToolButtonStyle.ToolButtonTextBesideIcon
        )
        for action in (self.detail, self.whole, self.link, self.refresh, self.lakes):
            self.widgetForAction(action).setFocusPolicy(Qt.FocusPolicy.TabFocus)

    def _add(self, image: str, text: str, meaning: str) -> QAction:
        action = self.addAction(QgsApplication.getThemeIcon(f"/{image}.svg"), text)
        action.setToolTip(f"{text}: {meaning}")
        return action
