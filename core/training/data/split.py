"""A spatial split into training, validation and test sets, by blocks and across all rasters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.crs import CRS

from ...raster.grid import Grid
from ...raster.overlap import PixelTransformer
from ...raster.windows import Window

UNUSED, TRAINING, VALIDATION, TEST = -1, 0, 1, 2
SHARES = (0.7, 0.1, 0.2)
"""The size of each set where there is a test set: 80/20, with an eighth of the 80 to validate."""

_BLOCKS = 40
_DRAWS = 300
_INSET = 0.01
"""In pixels. It keeps neighbours, which only touch, from counting as overlapping."""


def footprints(places: Sequence[tuple[Grid, Sequence[Window]]]) -> NDArray[Any]:
    """Return the windows of each grid as one array of shapely polygons, in a common CRS.

    Rasters with no CRS lie where QGIS would draw them.
    """
    systems = {grid.crs for grid, _ in places if grid.crs}
    frame = Grid(1, 1, Affine.identity(), CRS.from_epsg(4326) if len(systems) > 1 else None)
    polygons = []
    for grid, windows in places:
        edges = np.reshape(windows, (-1, 4)) + np.array([1, 1, -1, -1]) * _INSET
        x, y = PixelTransformer(grid, frame)(edges[:, [1, 3, 3, 1]], edges[:, [0, 0, 2, 2]])
        polygons.append(shapely.polygons(np.stack([x, y], axis=-1)))
    return np.concatenate(polygons)


def split(
    outlines: NDArray[Any], shares: Sequence[float], seed: int, groups: Sequence[NDArray[Any]] = ()
) -> NDArray[np.int64]:
    """Return the set of each polygon as an index into `shares`, such as (0.8, 0.2).

    Neighbouring polygons go together, in blocks. Of many random splits it takes the one nearest to
    `shares`, overall and within each boolean mask of `groups`. A polygon that overlaps one of a
    later set is UNUSED, so that no ground is both trained and scored on.
    """
    blocks, rng = _spatial_blocks(outlines), np.random.default_rng(seed)
    masks = np.array([np.ones(len(outlines)), *groups], float)
    sizes, ends = np.bincount(blocks), np.cumsum(shares)[:-1] * len(outlines)

    def random_split() -> NDArray[np.int64]:
        order = rng.permutation(len(sizes))
        parts = np.searchsorted(ends, np.cumsum(sizes[order]) - sizes[order] / 2)
        return np.asarray(parts[np.argsort(order)][blocks])

    def imbalance(parts: NDArray[np.int64]) -> float:
        counts = masks @ np.eye(len(shares))[parts]
        wanted = masks.sum(axis=1, keepdims=True) * np.asarray(shares)
        return float((np.square(counts - wanted) / (wanted + 1)).sum())

    parts = min((random_split() for _ in range(_DRAWS)), key=imbalance)
    first, second = shapely.STRtree(outlines).query(outlines, "intersects")
    parts[first[parts[first] < parts[second]]] = UNUSED
    return parts


def _spatial_blocks(outlines: NDArray[Any]) -> NDArray[np.int64]:
    """Return the cells of the coarsest lattice that has enough of them occupied."""
    bounds = shapely.bounds(outlines)
    centres = (bounds[:, :2] + bounds[:, 2:]) / 2 - bounds[:, :2].min(axis=0)
    size, smallest = centres.max(), (bounds[:, 2:] - bounds[:, :2]).min()
    while True:
        cells, blocks = np.unique(centres // size, axis=0, return_inverse=True)
        if len(cells) >= _BLOCKS or size <= smallest:
            return blocks.ravel()
        size /= 1.2
