"""Making scenes and layers of lakes, in the engine's environment."""

import numpy as np
import shapely
from pyproj import CRS, Geod
from rasters import Recorder, write

from finescale.core.io.vector.features import Features, read_features, write_features
from finescale.core.jobs.values import VectorInput

LEFT, TOP = 500_000, 4_100_000
"""The corner of `rasters.UTM`, on the zone's central meridian."""
TRUE_AREA = 1 / 0.9996**2
"""True square metres in one square unit there."""


def scene(path, water, **profile):
    """Write a four-band scene of 10 m pixels, with water at 200 and land at 3,000 in infrared."""
    noise = np.random.default_rng(0).normal(0, 1, (4, *water.shape))
    land = np.array([400, 700, 600, 3000])[:, None, None] * (1 + 0.08 * noise)
    wet = np.array([300, 400, 300, 200])[:, None, None] * (1 + 0.08 * noise)
    pixels = np.where(water, wet, land).astype(np.uint16)
    return write(path, pixels, ("blue", "green", "red", "nir"), **profile)


def box(x, y, width, height):
    """Return a rectangle whose top left corner is `x` metres right of the scene's and `y` down."""
    return shapely.box(LEFT + x, TOP - y - height, LEFT + x + width, TOP - y)


def layer(path, shapes, crs="EPSG:32618", **fields):
    """Write shapes that are given in UTM, as a layer in `crs`."""
    fields = {name: np.asarray(values) for name, values in fields.items()}
    features = Features(np.array(shapes, object), CRS("EPSG:32618"), fields).to_crs(crs)
    return write_features(features, str(path), Recorder(), "Unknown")


def read_layer(source):
    """Read a path or source string as `Features`."""
    return read_features(VectorInput.of(source))


def iou(one, other):
    """Return the intersection over union of the water in two layers."""
    one, other = shapely.union_all(one.geometries), shapely.union_all(other.geometries)
    return (one & other).area / (one | other).area


def geodesic(features):
    """Return each polygon's area and perimeter on the ellipsoid, from pyproj's Geod."""
    geod = Geod(ellps="WGS84")
    shapes = shapely.orient_polygons(features.to_crs("EPSG:4326").geometries)
    areas = [geod.geometry_area_perimeter(shape)[0] for shape in shapes]
    return np.array(areas), np.array([geod.geometry_length(shape.boundary) for shape in shapes])
