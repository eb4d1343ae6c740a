"""Morphological closing: shores move out by a distance, and back in."""

from __future__ import annotations

import numpy as np
import shapely

from .shapes import Shapes, parts, repaired, touching_groups, united

_ARC_SEGMENTS = 8


def closed(polygons: Shapes, distance: float) -> Shapes:
    """Return the closing of all the polygons together. Only those that meet are ever united."""
    grown = shapely.buffer(polygons, distance, quad_segs=_ARC_SEGMENTS)
    labels = touching_groups(grown)
    unions, first = united(grown, labels)
    # A lone rectangle is its own closing, and keeps its exact corners this way.
    is_plain = (np.bincount(labels)[first] == 1) & (
        shapely.get_num_coordinates(polygons[first]) == 5
    )
    unions[is_plain] = polygons[first[is_plain]]
    unions[~is_plain] = shapely.buffer(unions[~is_plain], -distance, quad_segs=_ARC_SEGMENTS)
    return parts(repaired(unions))[0]
