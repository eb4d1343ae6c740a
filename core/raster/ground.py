"""Sizes on the ground, in metres, whatever the CRS."""

from __future__ import annotations

from pyproj import CRS, Transformer

from ..jobs.errors import FinescaleError
from .base import Raster


def pixel_metres(raster: Raster) -> tuple[float, float]:
    """Return the width and height on the ellipsoid of the pixel at the raster's centre."""
    grid = raster.grid
    if grid.crs is None or (grid.transform is None and not grid.control_points):
        raise FinescaleError(
            f"{raster.label} has no CRS, so its size on the ground is unknown; assign one first."
        )
    crs = CRS.from_user_input(grid.crs)
    column, row = grid.width / 2, grid.height / 2
    points = [
        grid.to_map @ (column + right, row + down) for right, down in ((1, 0), (0, 0), (0, 1))
    ]
    geod = crs.get_geod()
    if geod is None:
        unit = crs.axis_info[0].unit_conversion_factor
        width, height = (abs(complex(*end) - complex(*points[1])) * unit for end in points[::2])
    else:
        to_degrees = Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)
        xs, ys = zip(*points)
        width, height = geod.line_lengths(*to_degrees.transform(xs, ys))
    return float(width), float(height)
