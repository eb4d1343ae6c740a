"""Finescale's menu, toolbar and docks in the QGIS window. A dock is imported when first opened."""

from __future__ import annotations

import importlib
import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from qgis import utils
from qgis.core import QgsProject
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QObject, Qt
from qgis.PyQt.QtWidgets import QAction, QDockWidget, QMenu

from ..bridge.request_queue import RequestQueue
from ..resources import icon, tr
from .common.message_bar import show_warning
from .common.options import OptionsFactory, open_options

if TYPE_CHECKING:
    from .common.dock import Dock

_SCOPE = "finescale"
_DOCKS = ("compare", "strata", "fetch")


class Desktop(QObject):
    """Owns the menu, the toolbar, the options page and the docks, and saves the docks' settings."""

    def __init__(self) -> None:
        super().__init__()
        self.docks: dict[str, Any] = {}
        self._import_queue = RequestQueue(self)
        self.menu = QMenu(tr("&Finescale"), utils.iface.mainWindow())
        self.menu.setObjectName("FinescaleMenu")
        self.menu.setIcon(icon())
        self.toolbar = utils.iface.addToolBar(tr("Finescale Toolbar"))
        self.toolbar.setObjectName("FinescaleToolbar")
        self.actions = {
            "fetch": self._add(tr("&Get Imagery"), "fetch", lambda on: self._show("fetch", on)),
            "compare": self._add(tr("&Compare"), "compare", lambda on: self._show("compare", on)),
            "strata": self._add(tr("&Strata"), "strata", lambda on: self._show("strata", on)),
            "lakes": self._add(tr("&Lakes"), "lakes", self._show_lakes),
        }
        self.menu.addSeparator()
        self.menu.addAction(tr("&Try the Sample"), self._try_sample)
        self.menu.addAction(tr("&Options…"), open_options)
        utils.iface.rasterMenu().addMenu(self.menu)

        self._options = OptionsFactory(self._apply_options)
        utils.iface.registerOptionsWidgetFactory(self._options)
        QgsProject.instance().writeProject.connect(self._save)
        # This comes after readProject, at which every map canvas takes the main map's view.
        QgsProject.instance().readProjectWithContext.connect(self._load)
        self._load()

    def dock(self, name: str) -> Any:
        """Return the dock called "compare", "strata" or "fetch", building it on first use."""
        if name not in self.docks:
            dock = self.docks[name] = self._build(name)
            dock.hide()
            window = utils.iface.mainWindow()
            if not window.restoreDockWidget(dock):
                _add_as_tab(dock)
                window.resizeDocks([dock], [window.width() // 3], Qt.Orientation.Horizontal)
                window.resizeDocks([dock], [window.height() // 2], Qt.Orientation.Vertical)
            dock.restore(_saved(name))
            dock.visibilityChanged.connect(self._update_actions)
        return self.docks[name]

    def remove(self) -> None:
        """Shut the docks down and take everything out of the QGIS window."""
        QgsProject.instance().writeProject.disconnect(self._save)
        QgsProject.instance().readProjectWithContext.disconnect(self._load)
        utils.iface.unregisterOptionsWidgetFactory(self._options)
        self._import_queue.close()
        while self.docks:
            _, dock = self.docks.popitem()
            dock.shut_down()
            utils.iface.removeDockWidget(dock)
            sip.delete(dock)
        utils.iface.mainWindow().removeToolBar(self.toolbar)
        sip.delete(self.toolbar)
        sip.delete(self.menu)

    def _add(self, text: str, alias: str, toggle: Callable[[bool], None]) -> QAction:
        action = QAction(icon(alias), text, self.menu)
        action.setObjectName(f"Finescale{alias.title()}Action")
        action.setToolTip(tr("Finescale: {name}").format(name=text.replace("&", "")))
        action.setCheckable(True)
        action.triggered.connect(toggle)
        self.menu.addAction(action)
        self.toolbar.addAction(action)
        return action

    def _build(self, name: str) -> Dock:
        if name == "compare":
            from .compare.dock import CompareDock

            compare = CompareDock()
            compare.lakes_action.toggled.connect(self._update_actions)
            return compare
        if name == "fetch":
            from .fetch.dock import FetchDock

            fetch = FetchDock()
            fetch.sceneLoaded.connect(self._go_to)
            return fetch
        from .strata.dock import StrataDock

        strata = StrataDock()
        strata.tileChosen.connect(self._go_to)
        return strata

    def _show(
        self, name: str, visible: bool = True, then: Callable[[Any], object] | None = None
    ) -> None:
        """Show or hide a dock, then call `then` with it.

        Importing is most of the cost of opening a dock, so the first import is off the GUI thread.
        """

        def show(_: object = None) -> None:
            self.dock(name).setUserVisible(visible)
            if then is not None:
                then(self.dock(name))
            self._update_actions()

        module = f"{__package__}.{name}.dock"
        if module in sys.modules:
            show()
        else:
            self._import_queue.submit(
                name, lambda _: importlib.import_module(module), show, show_warning
            )

    def _show_lakes(self, visible: bool) -> None:
        self._show("compare", then=lambda dock: dock.lakes_action.setChecked(visible))

    def _try_sample(self) -> None:
        self._show("compare", then=lambda dock: dock.try_sample())

    def _go_to(self, location: Any) -> None:
        self._show("compare", then=lambda dock: dock.go_to(location))

    def _update_actions(self) -> None:
        shown = {name for name, dock in self.docks.items() if dock.isUserVisible()}
        if "compare" in shown and self.docks["compare"].lakes_action.isChecked():
            shown.add("lakes")
        for name, action in self.actions.items():
            action.setChecked(name in shown)

    def _apply_options(self) -> None:
        for dock in self.docks.values():
            dock.apply_options()

    def _save(self) -> None:
        for name, dock in self.docks.items():
            state = {**dock.state(), "open": not dock.isHidden()}
            QgsProject.instance().writeEntry(_SCOPE, name, json.dumps(state))

    def _load(self) -> None:
        for name in _DOCKS:
            if name in self.docks:
                self.docks[name].restore(_saved(name))
            if _saved(name).get("open"):
                self._show(name)


def _add_as_tab(dock: Dock) -> None:
    """Add a dock to its area as a tab of any that is there; stacked, they overflow a laptop."""
    window = utils.iface.mainWindow()
    docked = (d for d in window.findChildren(QDockWidget) if d.isVisible() and not d.isFloating())
    other = next((d for d in docked if window.dockWidgetArea(d) == dock.area), None)
    utils.iface.addDockWidget(dock.area, dock)
    if other is not None:
        window.tabifyDockWidget(other, dock)


def _saved(name: str) -> dict[str, Any]:
    text, _ = QgsProject.instance().readEntry(_SCOPE, name, "{}")
    state: dict[str, Any] = json.loads(text)
    return state
