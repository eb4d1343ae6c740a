"""The ground to fetch, in any CRS."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS
from pyproj.exceptions import CRSError
from rasterio.features import geometry_mask

from ..base.cache import LruCache
from ..base.errors import FinescaleError, Message
from ..io.vector.features import Features, read_features
from ..jobs.fetch import FetchScenes
from ..raster.grid import Grid
from ..raster.windows import Window

_DEGREES = "EPSG:4326"
_POINTS_ALONG_SIDE = 32
_METRES_PER_DEGREE = 111_320
_MASK_CACHE_BYTES = 32 << 20


class Area:
    """A job's AREA or EXTENT. Across the antimeridian, its longitudes run on past 180."""

    def __init__(self, job: FetchScenes) -> None:
        self.is_polygon = job.area is not None
        shape, crs = _given_shape(job)
        self.key = f"{self.is_polygon} {crs.to_epsg() or crs.to_wkt()} {shape.wkb_hex}"
        """Text that differs between different areas."""
        dense = shapely.segmentize(shape, math.sqrt(shape.envelope.area) / _POINTS_ALONG_SIDE)
        self._features = Features(np.array([dense]), crs)
        # The dates of a tile share their grids.
        self._projected: dict[str, Any] = {}
        self._windows: dict[Grid, Window] = {}
        self._masks = LruCache[NDArray[np.bool_]](_MASK_CACHE_BYTES, lambda mask: mask.size)
        degrees = self._features.to_crs(_DEGREES).geometries[0]
        west, south, east, north = degrees.bounds
        if not (west >= -180 and east <= 360 and south >= -90 and north <= 90):
            raise FinescaleError(
                Message("The area does not lie on the Earth; check its CRS, or give {EXTENT_CRS}.")
            )
        self._crosses = east - west > 180 or east > 180
        self.degrees = self._unwrapped(degrees) if crs.is_projected else degrees
        """Its outline in longitude and latitude."""

    @property
    def boxes(self) -> list[tuple[float, float, float, float]]:
        """(west, south, east, north) of the area, or of its part on each side of 180 degrees."""
        west, south, east, north = self.degrees.bounds
        if east <= 180:
            return [(west, south, east, north)]
        return [(min(west, 180), south, 180, north), (-180, south, east - 360, north)]

    @property
    def box_square_metres(self) -> float:
        """The approximate size of its bounding box."""
        box = self.degrees.envelope
        return float(box.area * _METRES_PER_DEGREE**2 * math.cos(math.radians(box.centroid.y)))

    def covered_by(self, footprint: Any) -> Any:
        """Return the part of the area inside `footprint`; both are shapely shapes in degrees."""
        return self.degrees.intersection(self._unwrapped(footprint))

    def window(self, grid: Grid) -> Window:
        """Return the window of `grid` around the area's bounds. It may reach beyond the grid."""
        if grid not in self._windows:
            west, south, east, north = self._in_crs(grid.crs).bounds
            corners = [~grid.affine @ (x, y) for x in (west, east) for y in (south, north)]
            top, left, bottom, right = Window.covering(*zip(*corners))
            self._windows[grid] = Window(top, left, max(bottom, top + 1), max(right, left + 1))
        return self._windows[grid]

    def mask(self, grid: Grid, window: Window) -> NDArray[np.bool_]:
        """Return True for the pixels in a window of `grid` that touch the polygons.

        For an extent, all are True. The array may be shared, so do not write to it.
        """
        if not self.is_polygon:
            return np.ones(window.shape, bool)
        if (mask := self._masks.get((grid, window))) is None:
            shapes, transform = [self._in_crs(grid.crs)], grid.window_transform(window)
            mask = geometry_mask(shapes, window.shape, transform, all_touched=True, invert=True)
        return self._masks.put((grid, window), mask)

    def _in_crs(self, crs: Any) -> Any:
        if (text := crs.to_wkt()) not in self._projected:
            self._projected[text] = self._features.to_crs(text).geometries[0]
        return self._projected[text]

    def _unwrapped(self, shape: Any) -> Any:
        if self._crosses:
            shape = shapely.transform(shape, lambda xy: xy + (xy[:, :1] < 0) * [360, 0])
        return shapely.make_valid(shape)


def _given_shape(job: FetchScenes) -> tuple[Any, CRS]:
    if job.area and job.extent:
        raise FinescaleError(Message("Give either {AREA} or {EXTENT}, not both."))
    if job.extent:
        try:
            return shapely.box(*job.extent), CRS(job.extent_crs or _DEGREES)
        except CRSError:
            text = Message("{EXTENT_CRS} is no known CRS; give it as in EPSG:32633.")
            raise FinescaleError(text) from None
    if not job.area:
        raise FinescaleError(Message("Give {AREA} or {EXTENT}, to say where to fetch imagery."))
    layer = read_features(job.area, columns=[])
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(layer.geometries)))
    polygons = parts[shapely.area(parts) > 0]
    if not len(polygons):
        raise FinescaleError(f"{job.area.label} holds no polygon; draw one around your area.")
    if layer.crs is None:
        raise FinescaleError(f"{job.area.label} has no CRS; assign the one that it was drawn in.")
    return shapely.normalize(shapely.union_all(polygons)), layer.crs
