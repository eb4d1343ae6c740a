"""The chart of one lake's area over time, for a layer that `lakechange` wrote."""

from __future__ import annotations

import datetime
import os
from typing import NamedTuple

from qgis.PyQt.QtCore import QPointF, QRectF, Qt, pyqtSignal
from qgis.PyQt.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from qgis.PyQt.QtWidgets import QWidget

from ....resources import tr
from ...common.charts import COLOURS, Axis

_MARGIN = 10


class Observation(NamedTuple):
    """A lake's area on one date, and its error, in hectares."""

    date: datetime.date
    area: float
    error: float

    @property
    def year(self) -> float:
        """The date as a year with a fraction."""
        return self.date.year + (self.date.timetuple().tm_yday - 1) / 366


def read_series(path: str, lake_id: int) -> list[Observation]:
    """Return a lake's date, area and error in hectares for each date on which it has an area.

    `path` is a SERIES table of any size. It must be in order of id, since it is bisected.
    """
    with open(path, "rb") as table:
        low, high = 0, os.path.getsize(path)
        while low < high:
            table.seek(middle := (low + high) // 2)
            table.readline()
            line = table.readline()
            is_before = bool(line) and int(line.partition(b",")[0]) < lake_id
            low, high = (middle + 1, high) if is_before else (low, middle)
        table.seek(low)
        table.readline()
        found = []
        for line in table:
            number, date, area, error = line.decode().split(",")[:4]
            if int(number) != lake_id:
                break
            if area:
                day = datetime.date.fromisoformat(date)
                found.append(Observation(day, float(area) / 1e4, float(error) / 1e4))
    return found


class SeriesChart(QWidget):
    """Draws a lake's areas over time. A click or an arrow key chooses a date."""

    dateChosen = pyqtSignal(str)  # noqa: N815
    """The date, as YYYY-MM-DD."""

    def __init__(self) -> None:
        super().__init__()
        self.observations: list[Observation] = []
        self.title, self._chosen = "", -1
        self.setFixedHeight(7 * self.fontMetrics().height())
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleName(tr("A lake's area over time"))
        self.setToolTip(tr("Click a date, or use the arrow keys, to see its scene."))

    def show_lake(self, title: str, observations: list[Observation]) -> None:
        """Draw `observations` under `title`, with no date chosen. If empty, only the title."""
        self.title, self.observations, self._chosen = title, observations, -1
        self.update()

    def choose(self, index: int) -> None:
        """Mark one of `observations`, and emit `dateChosen`."""
        self._chosen = index
        self.update()
        self.dateChosen.emit(str(self.observations[index].date))

    def axes(self) -> tuple[Axis, Axis]:
        """Return the maps from years and from hectares to pixels on screen."""
        line, seen = self.fontMetrics().height(), self.observations
        left, top = 7 * self.fontMetrics().averageCharWidth(), max(o.area + o.error for o in seen)
        across = Axis(seen[0].year - 0.1, seen[-1].year + 0.1, left, self.width() - 2 * _MARGIN)
        return across, Axis(0, top or 1, self.height() - line - 4, line + 6)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """Choose the date nearest to the pointer."""
        if self.observations:
            year = self.axes()[0].value(event.pos().x())
            distances = [abs(observation.year - year) for observation in self.observations]
            self.choose(distances.index(min(distances)))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Step through the dates with the arrow keys."""
        step = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}.get(event.key())
        if step and self.observations:
            self.choose(min(max(self._chosen + step, 0), len(self.observations) - 1))
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        """Draw each date's area with its error, or say what to click."""
        painter, line = QPainter(self), self.fontMetrics().height()
        painter.fillRect(self.rect(), self.palette().base())
        painter.setPen(self.palette().text().color())
        if not self.observations:
            flags = int(Qt.AlignmentFlag.AlignCenter) | int(Qt.TextFlag.TextWordWrap)
            hint = tr("Click a lake, in the map or in a pane, to see its area over time.")
            painter.drawText(self.rect(), flags, self.title or hint)
            return
        across, up = self.axes()
        heading = tr("{lake}; area in ha").format(lake=self.title)
        if self._chosen >= 0:
            date, area, error = self.observations[self._chosen]
            heading = f"{self.title}; {date}: {area:,.2f} ± {error:,.2f} ha"
        painter.drawText(QPointF(across.start, line), heading)
        painter.drawLine(QPointF(across.start, up.start), QPointF(across.end, up.start))
        for year in filter(float.is_integer, map(float, across.ticks(6 * line))):
            place = QRectF(across.pixel(year) - 3 * line, up.start + 2, 6 * line, line)
            painter.drawText(place, int(Qt.AlignmentFlag.AlignCenter), f"{year:.0f}")
        for area in up.ticks(1.5 * line):
            place = QRectF(0, up.pixel(area) - line / 2, across.start - 4, line)
            painter.drawText(place, int(Qt.AlignmentFlag.AlignRight), f"{area:g}")
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for number, seen in enumerate(self.observations):
            colour, x = COLOURS[number == self._chosen], across.pixel(seen.year)
            painter.setPen(colour)
            painter.setBrush(colour)
            ends = max(seen.area - seen.error, 0), seen.area + seen.error
            painter.drawLine(*(QPointF(x, up.pixel(end)) for end in ends))
            painter.drawEllipse(QPointF(x, up.pixel(seen.area)), 2.5, 2.5)
