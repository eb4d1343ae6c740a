"""Numbering the lakes of a series, so that each keeps its id from one run to the next."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from ..base.errors import FinescaleError
from ..io.vector.features import Features, layer_info, read_features
from ..jobs.values import VectorInput

LAST_ID_TAG = "FINESCALE_LAST_LAKE_ID"


def assign_ids(
    lakes: Features, first: NDArray[Any], earlier: Iterable[Path]
) -> tuple[NDArray[Any], int]:
    """Return each lake's id, and the highest id that was ever given.

    `earlier` are layers of earlier runs, of which the first with any of these lakes counts. A lake
    takes the id of the one there that it overlaps most. The others are numbered by their `first`
    date, then from north to south. No id is used twice.
    """
    inherited = filter(None, (_inherit(lakes, path) for path in earlier))
    ids, last = next(inherited, (np.zeros(len(lakes), np.int32), 0))
    left, _, _, top = shapely.bounds(lakes.geometries).reshape(-1, 4).T
    order = np.lexsort((left, -top, first))
    unnumbered = order[ids[order] == 0]
    ids[unnumbered] = last + 1 + np.arange(len(unnumbered))
    return ids, last + len(unnumbered)


def _inherit(lakes: Features, path: Path) -> tuple[NDArray[np.int32], int] | None:
    """Return each lake's id in a layer (0 for none) and its last id; None if none is in it."""
    try:
        old = read_features(VectorInput(str(path)), ["lake_id"])
    except FinescaleError:
        return None
    last = (layer_info(path)["layer_metadata"] or {}).get(LAST_ID_TAG)
    if last is None:
        return None
    old = old.to_crs(lakes.crs)
    new_rows, old_rows = shapely.STRtree(old.geometries).query(lakes.geometries, "intersects")
    if not len(new_rows):
        return None
    is_contested = (np.bincount(new_rows)[new_rows] > 1) | (np.bincount(old_rows)[old_rows] > 1)
    pairs = lakes.geometries[new_rows[is_contested]], old.geometries[old_rows[is_contested]]
    overlap = np.zeros(len(new_rows))
    overlap[is_contested] = shapely.area(shapely.intersection(*map(shapely.make_valid, pairs)))
    ids, taken = np.zeros(len(lakes), np.int32), set()
    for pair in np.argsort(-overlap, kind="stable"):
        if not ids[new_rows[pair]] and old_rows[pair] not in taken:
            ids[new_rows[pair]] = old.fields["lake_id"][old_rows[pair]]
            taken.add(old_rows[pair])
    return ids, int(last)
