"""The outlines of pixels, as polygons with their islands."""

from __future__ import annotations

import warnings

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.errors import NotGeoreferencedWarning
from rasterio.features import shapes

from .shapes import Shapes, no_shapes

# Rasterio hides this about its own scratch raster, in a way that fails when threads overlap.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio.features")


def trace(mask: NDArray[np.bool_], top: int, left: int) -> Shapes:
    """Return a polygon for each patch of pixels that share edges, in columns and rows."""
    if not mask.any():
        return no_shapes()
    found = shapes(mask.view(np.uint8), mask, transform=Affine.translation(left, top))
    polygons = [polygon["coordinates"] for polygon, _ in found]
    rings = [ring for polygon in polygons for ring in polygon]
    points = np.array([point for ring in rings for point in ring])
    offsets = [np.cumsum([0, *map(len, items)]) for items in (rings, polygons)]
    return np.asarray(shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, offsets))
