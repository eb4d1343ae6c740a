"""The Get Imagery dock: search an area, tick dates, and fetch them."""

from __future__ import annotations

import base64
from functools import partial
from pathlib import Path
from typing import Any

from qgis import utils
from qgis.core import QgsMapLayer, QgsRasterLayer, QgsReferencedRectangle
from qgis.PyQt.QtCore import QSize, Qt, pyqtSignal
from qgis.PyQt.QtGui import QIcon, QPixmap
from qgis.PyQt.QtWidgets import QListWidget, QListWidgetItem

from ...core.base.errors import FinescaleError
from ...core.jobs.fetch import SearchResult
from ...resources import tr
from ..common.dock import Dock, Location
from ..common.message_bar import show_message
from ..common.scene_layers import load_scenes
from ..common.tasks import Step
from ..common.widgets import hbox, plain_label, push_button
from .inputs import FetchInputs, Query

_THUMBNAIL = QSize(64, 64)
_MAX_LOADED = 12
_TICKED, _UNTICKED = Qt.CheckState.Checked, Qt.CheckState.Unchecked


class FetchDock(Dock):
    """Lists an area's dates with thumbnails and cloud cover, and fetches the ticked ones."""

    area = Qt.DockWidgetArea.RightDockWidgetArea
    sceneLoaded = pyqtSignal(object)  # noqa: N815
    """The `Location` of the latest scene that was fetched."""

    def __init__(self) -> None:
        super().__init__(tr("Get Imagery"), "FinescaleFetchDock")
        self.inputs, self.status, self.dates = FetchInputs(), plain_label(), QListWidget()
        self.dates.setIconSize(_THUMBNAIL)
        self.dates.setAccessibleName(tr("Dates"))
        self.search_button = push_button(tr("Search"), tr("List the dates"), self.search)
        self.all_button = push_button(tr("Tick All"), tr("Tick all dates, or none"), self._tick_all)
        self.fetch_button = push_button(tr("Fetch"), tr("Download the ticked dates"), self.fetch)
        self._query: Query | None = None
        self._rows: list[dict[str, Any]] = []
        self.lay_out(
            self.inputs,
            hbox((self.status, 1), self.search_button),
            (self.dates, 1),
            hbox(self.all_button, None, self.fetch_button),
            self.task,
        )
        self.dates.itemChanged.connect(self._update)
        self.inputs.max_cloud.valueChanged.connect(self._update)
        self.task.busyChanged.connect(self._update)
        self.task.cancel_button.setToolTip(tr("Stop. Dates that are complete are kept."))
        self._clear()

    @property
    def is_busy(self) -> bool:
        """Whether a search or a download is running."""
        return self.engine.is_busy or self.task.is_busy

    def search(self) -> None:
        """List the dates of the area and the period that the fields give."""
        self._clear()
        try:
            query = self.inputs.query(self.temp_folder)
        except FinescaleError as error:
            self.status.setText(str(error))
            return
        self.status.setText(tr("Searching, and measuring the cloud over the area…"))
        self.engine.submit_job("search", query.job, partial(self._list, query), self.status.setText)

    def fetch(self) -> None:
        """Download the ticked dates, add them to the project, and open the latest in Compare."""
        if self._query is None:
            return
        days = [row["date"] for row in self._ticked()]
        parameters = {
            **self._query.parameters,
            "DATES": ",".join(days),
            "MAX_CLOUD": 100,
            "LIMIT": len(days),
            "OUTPUT_FOLDER": str(self.inputs.parent_folder() / self._query.folder_name),
        }
        self.task.run([Step("fetchscenes", parameters)], partial(self._load, days))

    def state(self) -> dict[str, Any]:
        """Return the fields' values, to save in the project."""
        return self.inputs.state()

    def restore(self, state: dict[str, Any]) -> None:
        """Apply saved values, and empty the list."""
        self.inputs.restore(state)
        self._clear()

    def _clear(self) -> None:
        self.engine.cancel("search")
        self._query, self._rows = None, []
        self.dates.clear()
        self._update()
        self.status.setText(tr("Choose an area and a period."))

    def _list(self, query: Query, result: SearchResult) -> None:
        self._query, self._rows = query, result.dates[::-1]
        for row in self._rows:
            picture = QPixmap()
            picture.loadFromData(base64.b64decode(row["thumbnail"]), "PNG")
            item = QListWidgetItem(QIcon(picture), _caption(row))
            item.setCheckState(_UNTICKED)
            self.dates.addItem(item)
        self._update()

    def _listed(self) -> list[tuple[dict[str, Any], QListWidgetItem]]:
        items = map(self.dates.item, range(self.dates.count()))
        limit = self.inputs.max_cloud.value()
        return [pair for pair in zip(self._rows, items) if (pair[0]["cloud"] or 0) <= limit]

    def _ticked(self) -> list[dict[str, Any]]:
        return [row for row, item in self._listed() if item.checkState() == _TICKED]

    def _tick_all(self) -> None:
        state = _UNTICKED if len(self._ticked()) == len(self._listed()) else _TICKED
        for _, item in self._listed():
            item.setCheckState(state)

    def _update(self) -> None:
        listed, ticked = {row["date"] for row, _ in self._listed()}, self._ticked()
        for index, row in enumerate(self._rows):
            self.dates.setRowHidden(index, row["date"] not in listed)
        if self._query is not None:
            text = tr("Dates: {listed}, and {cloudy} with more cloud.")
            self.status.setText(
                text.format(listed=len(listed), cloudy=len(self._rows) - len(listed))
            )
        megabytes = sum(row["bytes"] for row in ticked) / 1e6
        text = tr("Fetch {count} ({size:,.1f} MB)") if ticked else tr("Fetch")
        self.fetch_button.setText(text.format(count=len(ticked), size=megabytes))
        self.fetch_button.setEnabled(bool(ticked) and not self.task.is_busy)
        self.all_button.setEnabled(bool(listed))
        self.all_button.setText(
            tr("Tick None") if ticked and len(ticked) == len(listed) else tr("Tick All")
        )

    def _load(self, days: list[str], results: dict[str, Any], _: list[QgsMapLayer]) -> None:
        folder = Path(results["OUTPUT_FOLDER"])
        files = {day: folder / f"{day}.tif" for day in sorted(days)}
        found = [(day, str(file)) for day, file in files.items() if file.is_file()]
        load_scenes(self.engine, dict(found[-_MAX_LOADED:]), self._open_in_compare, on_top=True)
        text = tr("Scenes in {folder}: {count}.").format(folder=folder, count=len(found))
        show_message(text)

    def _open_in_compare(self, layer: QgsRasterLayer) -> None:
        # Processing loads its results above the active layer, where the scene cannot hide them.
        utils.iface.setActiveLayer(layer)
        self.sceneLoaded.emit(Location(QgsReferencedRectangle(layer.extent(), layer.crs()), layer))


def _caption(row: dict[str, Any]) -> str:
    cloud = tr("cloud unknown") if row["cloud"] is None else tr("{cloud:.0f} % cloud").format(**row)
    part = tr(", covers {coverage:.0f} %").format(**row) if row["coverage"] < 99.5 else ""
    return f"{row['date']}   {row['satellite']}\n{cloud}{part}"
