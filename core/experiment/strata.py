"""The stratum of each of an experiment's tiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from ..base.errors import FinescaleError
from ..base.feedback import Feedback
from ..io.reports.formatting import join_with_and
from ..jobs.experiment import Experiment
from ..jobs.quality import METRICS, PERCEPTUAL_METRICS
from ..jobs.strata import SCHEMES, Stratify
from ..jobs.values import VectorInput
from ..quality.scores.tiles import COPY_GROUP
from ..raster.base import Raster
from ..raster.overlap import PixelTransformer
from ..strata.classes import sorted_classes
from ..strata.layers import read_strata
from ..strata.stratify import stratify_tiles
from ..strata.tiles import Tiles

Classes = dict[str, NDArray[Any]]
"""By scheme, each tile's class or None."""

_MIN_VALID_PERCENT = 50
_RESERVED_NAMES = (*METRICS, *PERCEPTUAL_METRICS, COPY_GROUP, "gain_db", "all", "overall")
"""A class field must not be taken for a score, or for the rows of all tiles."""


def classes_from_polygons(
    strata: VectorInput, field: str | None, tiles: Tiles, raster: Raster
) -> Classes:
    """Return, by class field, each tile's class: that of the STRATA polygon under its centre."""
    placed = _tiles_on_grid(raster, tiles)
    polygons = read_strata(strata, field, raster, placed.window(0).shape)
    rows, columns = (placed.boxes[:, :2] + placed.boxes[:, 2:]).T / 2
    tree = shapely.STRtree(polygons.outlines)
    found, holders = tree.query(shapely.points(columns, rows), "intersects")
    if not len(found):
        raise FinescaleError(
            f"No polygon of {strata.label} holds the centre of a tile; give larger polygons "
            "or a smaller TILE_SIZE."
        )
    names = (f"{s}_class" if s.startswith(_RESERVED_NAMES) else s for s in polygons.fields)
    classes = (_scatter(values[holders], found, len(tiles)) for values in polygons.fields.values())
    return dict(zip(names, classes))


def classes_from_imagery(
    job: Experiment, tiles: Tiles, rasters: Sequence[Raster], feedback: Feedback
) -> tuple[Classes, list[str]]:
    """Return each tile's class or None by scheme, such as "ndvi_class", and notes for the user.

    The schemes are greenness, structure and texture. Each comes from the first of `rasters` on
    which it has two classes or more, and is left out if there is none.
    """
    settings = Stratify(job.input, "unused", min_valid=_MIN_VALID_PERCENT, seed=job.seed)
    classes: Classes = {}
    notes = []
    for raster in rasters:
        placed = _tiles_on_grid(raster, tiles)
        found = stratify_tiles(settings, placed, raster, feedback, (0.02, 0.03)).tiles
        new = [s for s in SCHEMES if s not in classes and len(sorted_classes(found.fields[s])) > 1]
        classes |= {s: _scatter(found.fields[s], found.ids - 1, len(tiles)) for s in new}
        if new and raster is not rasters[0]:
            notes.append(f"The classes of {_titles(new)} come from {raster.label}.")
        if len(classes) == len(SCHEMES):
            break
    if missing := [scheme for scheme in SCHEMES if scheme not in classes]:
        notes.append(
            f"There are no classes of {_titles(missing)}, for want of named red and near-infrared "
            "bands or of any difference between tiles; run Stratify, and give its result as STRATA."
        )
    return {scheme: classes[scheme] for scheme in SCHEMES if scheme in classes}, notes


def _titles(schemes: Sequence[str]) -> str:
    return join_with_and([SCHEMES[scheme].lower() for scheme in schemes])


def _tiles_on_grid(raster: Raster, tiles: Tiles) -> Tiles:
    """Return the same tiles on the raster's own grid."""
    mapping, bounds = PixelTransformer(tiles.grid, raster.grid), raster.grid.window
    windows = (mapping.covering_window(tiles.window(n)) for n in range(len(tiles)))
    boxes = np.array([window.intersection(bounds) for window in windows])
    return Tiles(raster.grid, tiles.ids, boxes, (boxes[:, 2:] - boxes[:, :2]).prod(axis=1))


def _scatter(values: NDArray[Any], places: NDArray[Any], count: int) -> NDArray[Any]:
    classes = np.full(count, None)
    classes[places] = values
    return classes
