"""Maps of lakes on one plane, with the same rivers and region applied to all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from ..jobs.errors import FinescaleError
from ..jobs.feedback import Feedback
from ..vector.features import Features
from .inventory import Inventory, distinct, holds_estimates, is_large_enough
from .limits import Limits, outside
from .plane import Plane, centres
from .shapes import Cutter, Shapes, parts, repaired

_ROLES = ("reference", "input", "baseline")


@dataclass(frozen=True)
class Placed:
    lakes: Features
    """On the plane."""
    inventory: Inventory


def on_common_ground(
    layers: Sequence[Features], names: Sequence[str], limits: Limits, feedback: Feedback
) -> tuple[Plane, list[Placed]]:
    """The first layer is the reference, which has lakes, and whose CRS may be the widest."""
    for layer, name in zip(layers, names):
        if len(layer):
            Plane(layer.crs, centres(layer.geometries), name)  # Refuses a missing or wrong CRS.
    shapes = [layer.to_crs(layers[0].crs).geometries for layer in layers]
    for moved, name in zip(shapes, names):
        if not np.isfinite(shapely.bounds(moved)).all():
            raise FinescaleError(f"{name} lies far from {names[0]}; check the CRS of both.")
    everything = np.concatenate(shapes)
    plane = Plane(layers[0].crs, centres(everything), names[0])
    cutter = _cutter(everything, plane, limits, feedback)
    outlines, inventories = [], []
    for layer, moved, name in zip(layers, shapes, names):
        feedback.check()
        rest, origin = cutter.cut(_valid(moved, moved is not layer.geometries))
        flat = plane.flattened(rest)
        flat = _valid(flat, flat is not rest)
        areas = plane.areas(flat)
        kept = is_large_enough(areas, 0)
        outlines.append(Features(flat, plane.crs, layer.take(origin).fields).take(kept))
        inventories.append(Inventory(name, areas[kept], holds_estimates(layer)))
    return plane, list(map(Placed, outlines, distinct(inventories, _ROLES)))


def _valid(shapes: Shapes, was_reprojected: bool) -> Shapes:
    """Reprojection can push an island that touches a shore across it."""
    return repaired(shapes) if was_reprojected else shapes


def _cutter(lakes: Shapes, plane: Plane, limits: Limits, feedback: Feedback) -> Cutter:
    frame = shapely.box(*shapely.total_bounds(lakes))
    removed = [limits.rivers(plane, frame, feedback)]
    region = limits.region(plane, frame)
    if region is not None:
        removed.append(outside(region, frame))
    return Cutter(parts(np.concatenate(removed))[0])
