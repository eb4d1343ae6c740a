"""Which mapped lakes lie near which reference lakes, and how near."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from ..jobs.feedback import Feedback, Progress
from ..parallel import in_threads
from .plane import SLACK, Plane
from .shapes import Indices, Shapes, subdivided

_MOST_VERTICES = 1000
_LAKES_AT_ONCE = 1000


@dataclass(frozen=True)
class Pairs:
    """Every mapped lake with every reference lake within some reach of it, each pair once."""

    mapped: Indices
    reference: Indices
    metres: NDArray[np.float64]
    """Between their outlines; 0 if they touch or overlap."""


def is_within(metres: NDArray[np.float64], tolerance: float) -> NDArray[np.bool_]:
    """Outlines that touch still do after reprojection, which parts them by a hair."""
    return metres <= tolerance * SLACK + 1e-3


def near_pairs(
    mapped: Shapes,
    reference: Shapes,
    reach: float,
    plane: Plane,
    feedback: Feedback,
    span: tuple[float, float],
) -> Pairs:
    """Large lakes are measured piece by piece, so that a pond costs as little beside a sea."""
    pieces, owners = subdivided(mapped, _MOST_VERTICES)
    others, other_owners = subdivided(reference, _MOST_VERTICES)
    tree, scales = shapely.STRtree(others), plane.scales(pieces)
    margins = np.outer((reach * SLACK + 1) / scales, (-1, -1, 1, 1))
    boxes = shapely.box(*(shapely.bounds(pieces) + margins).T)

    def measure(start: int) -> tuple[Indices, Indices, NDArray[np.float64]]:
        piece, other = tree.query(boxes[start : start + _LAKES_AT_ONCE])
        piece += start
        metres = shapely.distance(pieces[piece], others[other]) * scales[piece]
        near = is_within(metres, reach)
        return owners[piece[near]], other_owners[other[near]], metres[near]

    starts = range(0, len(pieces) or 1, _LAKES_AT_ONCE)
    progress, found = Progress(feedback, len(starts), "Matching lakes", span), []
    with in_threads(measure, starts) as measured:
        for some in measured:
            found.append(some)
            progress.advance()
    one, other, metres = map(np.concatenate, zip(*found))
    order = np.argsort(metres, kind="stable")
    nearest = order[np.unique((one * len(reference) + other)[order], return_index=True)[1]]
    return Pairs(one[nearest], other[nearest], metres[nearest])
