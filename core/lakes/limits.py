"""EXCLUDE and ROI: the rivers that are no lakes, and the region that counts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from ..jobs.errors import FinescaleError
from ..jobs.feedback import Feedback
from ..jobs.values import VectorInput
from ..vector.features import Features, read_features
from .plane import Plane
from .shapes import Shapes, no_shapes, parts, repaired

_LINE = shapely.GeometryType.LINESTRING
_MARGIN = 0.1
_SEGMENTS_AROUND = 1000
_WIDEST_DEGREES = 40


@dataclass(frozen=True)
class Limits:
    """Both come as polygons in the data's CRS, as far as they matter to the polygon `frame`."""

    exclude: VectorInput | None = None
    width: float = 0.0
    roi: VectorInput | None = None

    def rivers(self, plane: Plane, frame: Any, feedback: Feedback) -> Shapes:
        if self.exclude is None:
            return no_shapes()
        layer, label = read_features(self.exclude, []), self.exclude.label
        lines, polygons = parts(layer.geometries, _LINE)[0], parts(layer.geometries)[0]
        if len(layer) and not len(lines) + len(polygons):
            raise FinescaleError(f"{label} holds no polygons or lines; choose another EXCLUDE.")
        flat = plane.flattened(np.array([frame]))
        reach = plane.restored(shapely.buffer(flat, self.width / plane.scales(flat)))[0]
        lines = plane.flattened(parts(_brought(Features(lines, layer.crs), plane, reach), _LINE)[0])
        banks = plane.restored(shapely.buffer(lines, self.width / 2 / plane.scales(lines)))
        polygons = _brought(Features(repaired(polygons), layer.crs), plane, frame)
        rivers = _polygons(np.concatenate([banks, polygons]))
        if not shapely.intersects(frame, rivers).any():
            feedback.warn(f"Nothing in {label} lies on this ground, so no river was cut out.")
        return rivers

    def region(self, plane: Plane, frame: Any) -> Shapes | None:
        if self.roi is None:
            return None
        layer, label = read_features(self.roi, []), self.roi.label
        polygons = _polygons(layer.geometries)
        if not len(polygons):
            raise FinescaleError(f"{label} holds no polygons; choose another ROI, or none.")
        region = _polygons(_brought(Features(polygons, layer.crs), plane, frame))
        if not shapely.intersects(frame, region).any():
            raise FinescaleError(f"The region {label} lies outside the input; check its CRS.")
        return region


NO_LIMITS = Limits()


def outside(region: Shapes, frame: Any) -> Shapes:
    """Return the ground around `frame` that is not in the region."""
    surroundings = _widened(*frame.bounds)
    return parts(np.array([surroundings.difference(shapely.union_all(repaired(region)))]))[0]


def _polygons(shapes: Shapes) -> Shapes:
    return parts(repaired(parts(shapes)[0]))[0]


def _brought(layer: Features, plane: Plane, frame: Any) -> Shapes:
    """Reproject what is near `frame`: far ground may not fit the CRS, and long edges bend."""
    shapes = layer.geometries
    if (
        not len(shapes)
        or layer.crs is None
        or layer.crs.equals(plane.source, ignore_axis_order=True)
    ):
        return np.asarray(shapes[shapely.intersects(_widened(*frame.bounds), shapes)])
    near = _footprint(frame, plane.source, layer.crs) or _widened(*shapely.total_bounds(shapes))
    shapely.prepare(near)
    shapes = shapes[shapely.intersects(near, shapes)]
    crossing = ~shapely.covers(near, shapes)
    shapes[crossing] = shapely.intersection(shapes[crossing], near)
    shapes = shapely.segmentize(shapes, near.length / _SEGMENTS_AROUND)
    return Features(shapes, layer.crs).to_crs(plane.source).geometries


def _footprint(frame: Any, source: CRS, target: CRS) -> Any:
    """Return a box around `frame` in another CRS, or None if it is too wide for that CRS."""
    try:
        west, _, east, _ = _bounds(frame, source, source.geodetic_crs)
        if not target.is_geographic and (east - west) % 361 > _WIDEST_DEGREES:
            return None
        left, bottom, right, top = _bounds(frame, source, target)
    except ProjError:
        return None
    if not np.isfinite([left, bottom, right, top]).all():
        return None
    spans = [(left, right)] if left < right else [(left, 180.0), (-180.0, right)]
    return shapely.union_all([_widened(start, bottom, end, top) for start, end in spans])


def _bounds(frame: Any, source: CRS, target: Any) -> tuple[float, float, float, float]:
    return Transformer.from_crs(source, target, always_xy=True).transform_bounds(*frame.bounds)


def _widened(left: float, bottom: float, right: float, top: float) -> Any:
    margin = _MARGIN * min(right - left, top - bottom)
    return shapely.box(left - margin, bottom - margin, right + margin, top + margin)
