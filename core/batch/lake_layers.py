"""The layers of lakes that a batch wrote to a GeoPackage: finding and removing them."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from ..io.outputs import explain_write_errors

LAKES_TAG = "FINESCALE_BATCH_LAKES"

_WRITING_SECONDS = 30
"""How long after a layer's metadata its last features may be written."""
_TIME_FORMAT = "%Y-%m-%dT%H:%M:%fZ"
_GEOPACKAGE_REGISTERS = (
    "gpkg_metadata_reference",
    "gpkg_extensions",
    "gpkg_ogr_contents",
    "gpkg_geometry_columns",
    "gpkg_contents",
)


def batch_layers(package: Path) -> Iterator[dict[str, Any]]:
    """Yield the description of each layer in a GeoPackage that a batch wrote."""
    from pyogrio.errors import DataLayerError, DataSourceError

    from ..io.vector.features import layer_info, layer_names

    try:
        layers = [layer_info(package, name) for name in layer_names(package)]
    except (DataSourceError, DataLayerError):
        return
    yield from (info for info in layers if LAKES_TAG in (info["layer_metadata"] or {}))


def lake_count(package: Path, key: str) -> int | None:
    """Return the number of lakes in a GeoPackage, or None unless their `LAKES_TAG` is `key`."""
    ours = (info for info in batch_layers(package) if info["layer_metadata"][LAKES_TAG] == key)
    return next((int(info["features"]) for info in ours), None)


def is_edited(package: Path) -> bool:
    """Return whether the features of a batch's lakes have changed since they were written.

    A GeoPackage records when a layer last changed, and when its metadata was written.
    """
    layers = {info["layer_name"] for info in batch_layers(package)}
    with closing(sqlite3.connect(package)) as database:
        changed = database.execute(
            "SELECT table_name FROM gpkg_contents JOIN gpkg_metadata_reference USING (table_name) "
            "GROUP BY table_name HAVING last_change > strftime(?, min(timestamp), ?)",
            (_TIME_FORMAT, f"+{_WRITING_SECONDS} seconds"),
        )
        return any(name in layers for (name,) in changed)


def mark_written(package: Path) -> None:
    """Backdate the metadata of new lakes, so that `is_edited` sees even an immediate edit."""
    layers = [info["layer_name"] for info in batch_layers(package)]
    with explain_write_errors(package), closing(sqlite3.connect(package)) as database, database:
        database.executemany(
            "UPDATE gpkg_metadata_reference SET timestamp = (SELECT strftime(?1, last_change, ?2) "
            "FROM gpkg_contents WHERE table_name = ?3) WHERE table_name = ?3",
            [(_TIME_FORMAT, f"-{_WRITING_SECONDS} seconds", layer) for layer in layers],
        )


def remove_lakes(package: Path) -> None:
    """Delete a batch's lakes, and their GeoPackage unless the user has added layers to it."""
    from ..io.vector.features import layer_names

    ours = [info["layer_name"] for info in batch_layers(package)]
    if set(layer_names(package)) <= set(ours):
        for ending in ("", "-wal", "-shm"):
            Path(f"{package}{ending}").unlink(missing_ok=True)
        return
    for layer in ours:
        _drop_layer(package, layer)


def _drop_layer(package: Path, layer: str) -> None:
    """Remove one layer from a GeoPackage, in one transaction. Pyogrio cannot."""
    with closing(sqlite3.connect(package)) as database, database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        for table in (name for name in _GEOPACKAGE_REGISTERS if name in tables):
            database.execute(f"DELETE FROM {table} WHERE table_name = ?", (layer,))  # nosec B608
        for table in (f"rtree_{layer}_geom", layer):
            database.execute('DROP TABLE IF EXISTS "{}"'.format(table.replace('"', '""')))
