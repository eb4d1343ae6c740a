"""The sortable table of one scheme and metric."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtGui import QStandardItem, QStandardItemModel
from qgis.PyQt.QtWidgets import QAbstractItemView, QTreeView

from ...resources import tr
from ..widgets import plain_tip
from .boxplot import Row

_SORT_ROLE, _ROW_ROLE = Qt.ItemDataRole.UserRole, Qt.ItemDataRole.UserRole + 1
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_NONE = "\N{EN DASH}"


def _columns() -> list[tuple[str, str, Callable[[Row], str], str]]:
    """Return each column's heading, the field that sorts it, its text and its meaning."""
    return [
        (tr("Stratum"), "order", lambda row: row["label"], ""),
        (tr("Model"), "model", lambda row: row["model"], ""),
        (tr("n"), "n", lambda row: f"{row['n']:,}", tr("Tiles")),
        (tr("Mean"), "mean", lambda row: f"{row['mean']:#.4g}", ""),
        (tr("SD"), "deviation", lambda row: f"{row['deviation']:#.3g}", tr("Standard deviation")),
        (
            tr("CV"),
            "cv",
            lambda row: f"{row['cv']:.0f} % {tr(row['cv_class'])}",
            tr("The deviation as a share of the mean, and its class"),
        ),
        (
            tr("Gain"),
            "gain",
            lambda row: f"{row['gain']:+.3g}",
            tr("The mean gain over bicubic, tile by tile. Positive is better for every metric."),
        ),
        (
            tr("95 % interval"),
            "gain_low",
            lambda row: tr("{gain_low:+.3g} to {gain_high:+.3g}").format(**row),
            tr("The interval of the gain"),
        ),
    ]


class StrataTable(QTreeView):
    rowChosen = pyqtSignal()  # noqa: N815

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self._model = QStandardItemModel(self)
        self._model.setSortRole(_SORT_ROLE)
        for column, (heading, _, _, meaning) in enumerate(_columns()):
            self._model.setHorizontalHeaderItem(column, QStandardItem(heading))
            self._model.horizontalHeaderItem(column).setToolTip(meaning)
        self.setModel(self._model)
        self.setAccessibleName(tr("Figures by stratum"))
        self.setRootIsDecorated(False)
        self.setAlternatingRowColors(True)
        self.setUniformRowHeights(True)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.header().setMinimumSectionSize(20)
        self.header().setResizeContentsPrecision(40)
        self.setSortingEnabled(True)
        self.sortByColumn(0, Qt.SortOrder.AscendingOrder)
        self.selectionModel().selectionChanged.connect(self.rowChosen)

    @property
    def chosen(self) -> Row | None:
        selected = self.selectionModel().selectedRows()
        return self.rows[int(selected[0].data(_ROW_ROLE))] if selected else None

    def show_rows(self, rows: Sequence[Row]) -> None:
        self.clearSelection()
        self._model.setRowCount(0)
        self.rows, columns = list(rows), _columns()
        for index, row in enumerate(rows):
            cells = [_cell({**row, "order": index}, field, text) for _, field, text, _ in columns]
            cells[0].setData(index, _ROW_ROLE)
            self._model.appendRow(cells)
        header = self.header()
        self._model.sort(header.sortIndicatorSection(), header.sortIndicatorOrder())
        for column in range(len(columns)):
            self.resizeColumnToContents(column)

    def choose(self, stratum: str) -> None:
        """Select the stratum's row for its first model."""
        index = next(i for i, row in enumerate(self.rows) if row["stratum"] == stratum)
        exactly = Qt.MatchFlag.MatchExactly
        found = self._model.match(self._model.index(0, 0), _ROW_ROLE, index, 1, exactly)
        self.setCurrentIndex(found[0])


def _cell(row: Row, field: str, text: Callable[[Row], str]) -> QStandardItem:
    value = row[field]
    cell = QStandardItem(_NONE if value is None else text(row))
    cell.setData(float("-inf") if value is None else value, _SORT_ROLE)
    cell.setToolTip(plain_tip(row["note"] or ""))
    if field not in ("order", "model", "cv", "gain_low"):
        cell.setTextAlignment(_RIGHT)
    return cell
