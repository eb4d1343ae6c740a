"""Rectangles of whole pixels."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

EDGE_TOLERANCE = 1e-3
"""Edges that are closer than this fraction of a pixel coincide."""


class Window(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`; the ends are excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def covering(cls, columns: Collection[float], rows: Collection[float]) -> Window:
        """Return the smallest window that holds points at fractional pixel coordinates."""
        starts = (math.floor(min(axis) + EDGE_TOLERANCE) for axis in (rows, columns))
        return cls(*starts, *(math.ceil(max(axis) - EDGE_TOLERANCE) for axis in (rows, columns)))

    @classmethod
    def around(cls, mask: NDArray[np.bool_]) -> Window:
        """Return the smallest window that holds what is true in a 2-D mask; empty if nothing is."""
        rows, columns = (np.flatnonzero(mask.any(axis=axis)).tolist() for axis in (1, 0))
        return cls(rows[0], columns[0], rows[-1] + 1, columns[-1] + 1) if rows else cls(0, 0, 0, 0)

    @property
    def height(self) -> int:
        """The number of rows."""
        return self.bottom - self.top

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.right - self.left

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, columns), as in NumPy."""
        return self.height, self.width

    @property
    def is_empty(self) -> bool:
        """Whether it holds no pixel."""
        return self.height <= 0 or self.width <= 0

    @property
    def slices(self) -> tuple[slice, slice]:
        """The row and column slices that take this window from an array."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def buffered(self, margin: int) -> Window:
        """Return it with `margin` more pixels on every side, or fewer if that is negative."""
        return Window(
            self.top - margin, self.left - margin, self.bottom + margin, self.right + margin
        )

    def intersection(self, bounds: Window) -> Window:
        """Return the part inside `bounds`. Check `is_empty` if they may not overlap."""
        return Window(*map(max, self[:2], bounds[:2]), *map(min, self[2:], bounds[2:]))

    def shifted(self, rows: int, columns: int) -> Window:
        """Return it moved down by `rows` and right by `columns`."""
        return Window(
            self.top + rows, self.left + columns, self.bottom + rows, self.right + columns
        )

    def relative_to(self, outer: Window) -> Window:
        """Return the same pixels counted from the corner of `outer`."""
        return self.shifted(-outer.top, -outer.left)

    def finer(self, factor: int) -> Window:
        """Return the same area on a grid with `factor` times as many pixels along each axis."""
        return Window(*(edge * factor for edge in self))

    def coarser(self, factor: int) -> Window:
        """Return the smallest window that covers this one on a grid `factor` times coarser."""
        bottom, right = -(-self.bottom // factor), -(-self.right // factor)
        return Window(self.top // factor, self.left // factor, bottom, right)

    def tiles(self, height: int, width: int | None = None) -> list[Window]:
        """Cut into tiles, row by row; squares by default. Those at the far edges may be smaller."""
        width = width or height
        return [
            Window(top, left, min(top + height, self.bottom), min(left + width, self.right))
            for top in range(self.top, self.bottom, height)
            for left in range(self.left, self.right, width)
        ]
