"""The areas of all lakes on all dates, kept on disk, with their totals and CSV table."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ..base.feedback import Feedback
from .classify import Changes, is_detectable
from .measure import Measurements
from .stack import Day


class AreaStore:
    """Each lake's area, error and observed share by date, in a binary file that is open."""

    def __init__(self, file: IO[bytes], dates: int) -> None:
        self._file, self._dates, self._row_bytes = file, dates, 3 * dates * 8

    def add(self, measured: Measurements) -> None:
        """Write each measured lake's area, error and observed share at its index in the file."""
        rows = np.stack([measured.area, measured.error, measured.observed], axis=2)
        for lake, row in zip(measured.lakes.tolist(), rows):
            self._file.seek(lake * self._row_bytes)
            self._file.write(row.tobytes())

    def read(self, lake: int) -> NDArray[np.float64]:
        """Return (dates, 3) of a lake's area and error in m², and its observed share.

        `lake` is its index in `Measurements.lakes`, not its id.
        """
        self._file.seek(lake * self._row_bytes)
        return np.frombuffer(self._file.read(self._row_bytes)).reshape(self._dates, 3)

    def write_csv(
        self, path: Path, lakes: dict[int, int], days: Sequence[Day], feedback: Feedback
    ) -> None:
        """Write a row for each date of each lake in `lakes`, which gives their indexes by id."""
        template = "".join(f"#,{day.date},%.1f,%.1f,%.3f\n" for day in days)
        with path.open("w", encoding="ascii", newline="") as table:
            table.write("lake_id,date,area_m2,area_error_m2,observed_share\n")
            for lake_id, index in lakes.items():
                feedback.check()
                rows = template % tuple(self.read(index).ravel().tolist())
                table.write(rows.replace("nan", "").replace("#", str(lake_id)))


class Totals:
    """The water area and the number of lakes on each date, as (dates,) arrays.

    Only lakes that the coarsest sensor can detect are in them, so that a finer sensor adds none. A
    hidden lake counts as on the nearest date that saw it, and widens the interval.
    """

    def __init__(self, days: Sequence[Day], min_area: float) -> None:
        self._ordinals = np.array([day.date.toordinal() for day in days])
        self._pixel_m, self._min_area = max(day.pixel_m for day in days), min_area
        self._is_one_size = self._pixel_m < 1.1 * min(day.pixel_m for day in days)
        self.area, self.error, self.count, self.fewest, self.most = np.zeros((5, len(days)))
        self.lakes_seen = np.zeros(len(days), int)
        """How many of all the lakes have an area."""
        self.lakes = 0

    def add(self, measured: Measurements, changes: Changes, perimeter: NDArray[Any]) -> None:
        """Add a group of lakes to each date's totals of area, error and count.

        `changes` and `perimeter`, in metres, have the rows of `measured`.
        """
        self.lakes_seen += np.isfinite(measured.area[changes.is_lake]).sum(axis=0)
        kept = changes.is_lake & (
            self._is_one_size | is_detectable(changes.size, perimeter, self._pixel_m)
        )
        self.lakes += int(kept.sum())
        area, error = measured.area[kept], measured.error[kept]
        seen, dates = np.isfinite(area), np.arange(area.shape[1])
        earlier = np.maximum.accumulate(np.where(seen, dates, -1), axis=1)
        later = np.minimum.accumulate(np.where(seen, dates, len(dates))[:, ::-1], axis=1)[:, ::-1]
        times = np.append(self._ordinals, np.inf)
        is_earlier = np.abs(times[earlier] - self._ordinals) <= times[later] - self._ordinals
        nearest = np.where(is_earlier, earlier, later)
        area, error = (np.take_along_axis(values, nearest, axis=1) for values in (area, error))
        error = error + ~seen * np.ptp(area, axis=1, keepdims=True)
        self.area += area.sum(axis=0)
        # Shores of one date err the same way, so errors add up in full.
        self.error += error.sum(axis=0)
        smallest = max(self._min_area, self._pixel_m**2)
        self.count += (area >= smallest).sum(axis=0)
        self.fewest += (area - error >= smallest).sum(axis=0)
        self.most += ((area + error >= smallest) & ((area > 0) | ~seen)).sum(axis=0)
