"""The fields of the Get Imagery dock: where, when and from which catalogue."""

from __future__ import annotations

import hashlib
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from qgis import utils
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsGeometry,
    QgsProject,
)
from qgis.gui import QgsAuthConfigSelect, QgsFileWidget, QgsMapLayerComboBox
from qgis.PyQt.QtCore import QDate, Qt
from qgis.PyQt.QtWidgets import QComboBox, QDateEdit, QFormLayout, QLineEdit, QSpinBox, QWidget

from ...bridge.network import connection
from ...core.base.errors import FinescaleError
from ...core.jobs.fetch import DEFAULT_PRESET, PRESETS, FetchScenes, SearchScenes
from ...resources import tr
from ..common.files import TempFolder, safe_file_name
from ..common.widgets import layer_ids, row_widget, select_layers, set_items, shrinkable

_OTHER = "other"
_MAX_LISTED_DATES = 400
_USUAL_DAYS = 90
_ISO = Qt.DateFormat.ISODate


class Query(NamedTuple):
    """One search, as a job and as parameters of `fetchscenes`."""

    job: SearchScenes
    parameters: dict[str, Any]
    folder_name: str
    """A name that differs between areas and collections, so that their scenes stay apart."""


class FetchInputs(QWidget):
    """The area, the collection, the period, the cloud limit and the folder."""

    def __init__(self) -> None:
        super().__init__()
        self.area_box = shrinkable(QgsMapLayerComboBox())
        self.area_box.setFilters(Qgis.LayerFilter.PolygonLayer)
        self.area_box.setAllowEmptyLayer(True, tr("The map's extent"))
        self.area_box.setCurrentIndex(0)
        self.area_box.setToolTip(tr("Of a layer, the selected polygons count, or else all"))
        self.collection_box = shrinkable(QComboBox())
        titles = [(key, tr(preset.title)) for key, preset in PRESETS.items()]
        set_items(self.collection_box, [*titles, (_OTHER, tr("Another STAC API"))])
        self.catalog, self.collection = QLineEdit(), QLineEdit()
        self.catalog.setPlaceholderText("https://")
        self.login = QgsAuthConfigSelect()
        self.start, self.end = QDateEdit(), QDateEdit()
        for field in (self.start, self.end):
            field.setCalendarPopup(True)
            field.setDisplayFormat("yyyy-MM-dd")
        self.max_cloud = QSpinBox()
        self.max_cloud.setRange(0, 100)
        self.max_cloud.setSuffix(" %")
        self.max_cloud.setToolTip(tr("Dates with more cloud over the area are not listed"))
        self.folder = QgsFileWidget()
        self.folder.setStorageMode(QgsFileWidget.StorageMode.GetDirectory)
        self.folder.lineEdit().setPlaceholderText(tr("imagery, beside the project"))

        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._form.setVerticalSpacing(3)
        for text, field in (
            (tr("Area"), self.area_box),
            (tr("Imagery"), self.collection_box),
            (tr("STAC API"), self.catalog),
            (tr("Collection"), self.collection),
            (tr("Login"), self.login),
            (tr("From, to"), row_widget(self.start, self.end)),
            (tr("Most cloud"), self.max_cloud),
            (tr("Folder"), self.folder),
        ):
            self._form.addRow(text, field)
        self.collection_box.currentIndexChanged.connect(self._show_catalog_fields)
        self.restore({})

    def query(self, temp_folder: TempFolder) -> Query:
        """Return the search that the fields describe, or raise `FinescaleError`."""
        fields: dict[str, Any] = {
            "start": self.start.date().toString(_ISO),
            "end": self.end.date().toString(_ISO),
            "collection": self.collection_box.currentData(),
        }
        login = ""
        if fields["collection"] == _OTHER:
            fields.update(catalog=self.catalog.text().strip(), collection=self.collection.text())
            if not (fields["catalog"] and fields["collection"]):
                raise FinescaleError(tr("Give the STAC API's address, and a collection's id."))
            login = self.login.configId()
        place, outline = self._place(temp_folder)
        fields.update(place)
        network = connection(fields.get("catalog", ""), login)
        folder = str(temp_folder.folder)
        job = SearchScenes(
            **fields, output_folder=folder, limit=_MAX_LISTED_DATES, connection=network
        )
        parameters = {name.upper(): value for name, value in fields.items()}
        if job.extent:
            xmin, ymin, xmax, ymax = job.extent
            parameters["EXTENT"] = f"{xmin!r},{xmax!r},{ymin!r},{ymax!r}"
        digest = hashlib.sha256(f"{outline} {job.catalog}".encode()).hexdigest()[:6]
        name = f"{safe_file_name(job.collection).lstrip('.')}_{digest}"
        return Query(job, {**parameters, "AUTHENTICATION": login}, name)

    def parent_folder(self) -> Path:
        """Return the folder that holds each area's folder of scenes."""
        home = QgsProject.instance().homePath() or Path.home()
        return Path(home, self.folder.filePath() or "imagery")

    def state(self) -> dict[str, Any]:
        """Return the fields' values. A password or a key in the catalogue's address is left out."""
        return {
            **layer_ids({"area": self.area_box}),
            "preset": self.collection_box.currentData(),
            "catalog": re.sub(r"//[^/]*@", "//", self.catalog.text().partition("?")[0]),
            "collection": self.collection.text(),
            "login": self.login.configId(),
            "start": self.start.date().toString(_ISO),
            "end": self.end.date().toString(_ISO),
            "max_cloud": self.max_cloud.value(),
            "folder": self.folder.filePath(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Apply values that `state` returned. Missing ones go back to their defaults."""
        select_layers({"area": self.area_box}, state)
        index = self.collection_box.findData(state.get("preset", DEFAULT_PRESET))
        self.collection_box.setCurrentIndex(max(index, 0))
        self.catalog.setText(state.get("catalog", ""))
        self.collection.setText(state.get("collection", ""))
        self.login.setConfigId(state.get("login", ""))
        today = QDate.currentDate()
        usual = {"start": today.addDays(-_USUAL_DAYS), "end": today}
        for name, field in (("start", self.start), ("end", self.end)):
            field.setDate(QDate.fromString(state[name], _ISO) if name in state else usual[name])
        self.max_cloud.setValue(int(state.get("max_cloud", FetchScenes.max_cloud)))
        self.folder.setFilePath(state.get("folder", ""))
        self._show_catalog_fields()

    def _show_catalog_fields(self) -> None:
        for field in (self.catalog, self.collection, self.login):
            for widget in (field, self._form.labelForField(field)):
                widget.setVisible(self.collection_box.currentData() == _OTHER)

    def _place(self, temp_folder: TempFolder) -> tuple[dict[str, Any], str]:
        """Return the job's fields for the area as it is now, and text that identifies it."""
        layer, canvas = self.area_box.currentLayer(), utils.iface.mapCanvas()
        if layer is None:
            box, crs = canvas.extent(), canvas.mapSettings().destinationCrs()
            if box.isEmpty() or not crs.isValid():
                raise FinescaleError(tr("The map is empty; add a base map and zoom to your area."))
            extent = box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()
            return {"extent": extent, "extent_crs": crs.toWkt()}, f"{extent} {crs.toWkt()}"
        features = layer.selectedFeatures() or layer.getFeatures()
        shapes = [feature.geometry() for feature in features if feature.hasGeometry()]
        if not shapes:
            raise FinescaleError(tr("That layer holds no polygon; draw one around your area."))
        shape, degrees = (
            QgsGeometry.collectGeometry(shapes),
            QgsCoordinateReferenceSystem("EPSG:4326"),
        )
        shape.convertToStraightSegment()
        try:
            shape.transform(QgsCoordinateTransform(layer.crs(), degrees, QgsProject.instance()))
        except QgsCsException:
            raise FinescaleError(tr("The area does not lie on the Earth; check its CRS.")) from None
        path = temp_folder.new_file(".geojson")
        feature = {"type": "Feature", "properties": {}, "geometry": json.loads(shape.asJson())}
        Path(path).write_text(json.dumps(feature), "ascii")
        return {"area": path}, shape.asJson()
