"""Picking a lake of `lakechange` by a click, and showing the scene of one of its dates."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence

from qgis import utils
from qgis.core import (
    Qgis,
    QgsCoordinateTransform,
    QgsCsException,
    QgsFeature,
    QgsFeatureRequest,
    QgsProject,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.gui import QgsMapCanvas, QgsMapLayerComboBox, QgsRubberBand
from qgis.PyQt.QtCore import QEvent, QObject, QPoint, Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QApplication

from ....bridge.request_queue import EngineQueue
from ....core.jobs.change import SCENES_PROPERTY, SERIES_PROPERTY
from ....resources import tr
from ...common.message_bar import show_warning
from ...common.scene_layers import load_scenes
from ..panes.navigation import ViewSync, transform_extent
from .series import SeriesChart, read_series

_REACH_PIXELS = 3
_OUTLINE_COLOUR = "#f0e442"
_MIN_VIEW_METRES = 400


def change_layers() -> list[QgsVectorLayer]:
    """Return the project's layers of changes that have a table of areas, the topmost first."""
    layers = QgsProject.instance().layerTreeRoot().layerOrder()
    return [layer for layer in layers if layer.customProperty(SERIES_PROPERTY)]


class LakePicker(QObject):
    """Gives `chart` the lake that is clicked in one of `panes` or in the main map.

    The panes outline its greatest extent, and `layer_box` follows the chart's date. Clicks count
    only while the chart's panel is visible.
    """

    picked = pyqtSignal()

    def __init__(
        self,
        chart: SeriesChart,
        panes: Sequence[QgsMapCanvas],
        view_sync: ViewSync,
        layer_box: QgsMapLayerComboBox,
        engine: EngineQueue,
    ) -> None:
        super().__init__(chart)
        self._chart, self._view_sync = chart, view_sync
        self._layer_box, self._engine = layer_box, engine
        self._layer_id, self._pressed = "", QPoint()
        self._scenes: dict[str, str] = {}
        self._outlines = [QgsRubberBand(pane, Qgis.GeometryType.Polygon) for pane in panes]
        for outline in self._outlines:
            outline.setStrokeColor(QColor(_OUTLINE_COLOUR))
            outline.setFillColor(QColor(Qt.GlobalColor.transparent))
            outline.setWidth(2)
        for canvas in (*panes, utils.iface.mapCanvas()):
            canvas.viewport().installEventFilter(self)
        chart.dateChosen.connect(self._show_scene)

    def refresh(self) -> None:
        """Forget the lake if its layer has left the project, or if the chart is out of sight."""
        if not self._chart.isVisible() or QgsProject.instance().mapLayer(self._layer_id) is None:
            self._chart.show_lake("", [])
            for outline in self._outlines:
                outline.reset(Qgis.GeometryType.Polygon)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Pick a lake on a click, but not at the end of a drag."""
        if event.type() == QEvent.Type.MouseButtonPress:
            self._pressed = event.pos()
        elif event.type() == QEvent.Type.MouseButtonRelease:
            moved = (event.pos() - self._pressed).manhattanLength()
            if moved < QApplication.startDragDistance() and self._chart.parentWidget().isVisible():
                self._pick(watched.parent(), event.pos())
        return False

    def _pick(self, canvas: QgsMapCanvas, position: QPoint) -> None:
        reach = 2 * _REACH_PIXELS * canvas.mapUnitsPerPixel()
        centre = canvas.getCoordinateTransform().toMapCoordinates(position)
        box, crs = QgsRectangle.fromCenterAndSize(centre, reach, reach), QgsProject.instance().crs()
        for layer in change_layers():
            try:
                transform = QgsCoordinateTransform(crs, layer.crs(), QgsProject.instance())
                request = QgsFeatureRequest(transform.transformBoundingBox(box))
            except QgsCsException:
                continue
            request.setFlags(QgsFeatureRequest.Flag.ExactIntersect).setLimit(1)
            for lake in layer.getFeatures(request):
                self._show(layer, lake)
                if canvas is utils.iface.mapCanvas():
                    self._zoom_to(layer, lake)
                return

    def _show(self, layer: QgsVectorLayer, lake: QgsFeature) -> None:
        self._layer_id = layer.id()
        self._scenes = json.loads(layer.customProperty(SCENES_PROPERTY, "{}"))
        number = int(lake["lake_id"])
        title = tr("Lake {number}: {change}").format(number=number, change=tr(str(lake["change"])))
        try:
            observations = read_series(layer.customProperty(SERIES_PROPERTY), number)
        except (OSError, ValueError):
            observations = []
            title = tr("The table of areas is gone or was edited; run Lake change again.")
        self._chart.show_lake(title, observations)
        for outline in self._outlines:
            outline.setToGeometry(lake.geometry(), layer.crs())
        self.picked.emit()
        current = self._layer_box.currentLayer()
        source = os.path.normpath(current.source()) if current else ""
        files = [self._scenes.get(str(seen.date)) for seen in observations]
        if source in files:
            self._chart.choose(files.index(source))
        elif files and os.path.isfile(files[-1] or "") and source not in self._scenes.values():
            self._chart.choose(len(files) - 1)

    def _zoom_to(self, layer: QgsVectorLayer, lake: QgsFeature) -> None:
        box = lake.geometry().boundingBox()
        side = max(1.5 * box.width(), 1.5 * box.height(), _MIN_VIEW_METRES)
        around = QgsRectangle.fromCenterAndSize(box.center(), side, side)
        if view := transform_extent(around, layer.crs(), self._view_sync.crs):
            self._view_sync.fit(view)

    def _show_scene(self, date: str) -> None:
        if date in self._scenes:
            load_scenes(self._engine, {date: self._scenes[date]}, self._layer_box.setLayer, False)
        else:
            show_warning(tr("The scene of {date} is no local file.").format(date=date))
