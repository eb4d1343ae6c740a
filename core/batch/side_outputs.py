"""The files beside a scene's result, its extra rasters and lakes: naming and removing them."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from pathlib import Path

from ..io.outputs import explain_write_errors
from . import parts
from .lake_layers import batch_layers, is_edited, lake_count, remove_lakes
from .output_index import FINGERPRINT_TAG, RESULT_SUFFIXES, numbered, read_fingerprint

_NAME = re.compile(r"(.*_x\d+)_(class_map|error|lakes)(_\d+)?\.(tif|vrt|gpkg)", re.DOTALL)


class SideOutputs:
    """The class maps, error rasters and lakes that batches have written to an output folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._found: dict[str, list[tuple[str, Path]]] = defaultdict(list)
        for path in sorted(folder.iterdir()):
            if match := _NAME.fullmatch(path.name):
                self._found[match[1]].append((match[2], path))

    def path(self, name: str, kind: str) -> Path:
        """Return where the class_map, error or lakes of the result `name` go.

        That is NAME_KIND, with a number after it if the user made or edited a file of that name.
        """
        suffixes = (".gpkg",) if kind == "lakes" else RESULT_SUFFIXES
        for found_kind, path in self._found[name]:
            if found_kind == kind and _made_for(path) and not _has_edits(path):
                return path.with_suffix(suffixes[0])
        stems = (f"{self._folder / stem}" for stem in numbered(f"{name}_{kind}"))
        free = (stem for stem in stems if not any(os.path.lexists(stem + s) for s in suffixes))
        return Path(next(free) + suffixes[0])

    def lakes_with(self, name: str, key: str) -> Path | None:
        """Return the result's GeoPackage whose lakes have this `LAKES_TAG`, edited or not."""
        packages = (path for _, path in self._found[name] if path.suffix == ".gpkg")
        return next((path for path in packages if lake_count(path, key) is not None), None)

    def outdated(self, name: str, key: str) -> list[Path]:
        """Return the side outputs of the result `name` whose `Fingerprint.key` is not `key`.

        Files that no batch made, and lakes that the user has edited, are left out.
        """
        others = (path for _, path in self._found[name] if _made_for(path) not in (None, key))
        return [path for path in others if not _has_edits(path)]


def remove_side_output(path: Path) -> None:
    """Delete a batch's raster or lakes. A GeoPackage keeps any layers that the user has added."""
    with explain_write_errors(path):
        if path.suffix == ".gpkg":
            remove_lakes(path)
        else:
            parts.remove_raster(path)
            parts.remove_parts(path)


def _made_for(path: Path) -> str | None:
    """Return the fingerprint's key of the result that a file belongs to; None if no batch's."""
    if path.suffix != ".gpkg":
        fingerprint = read_fingerprint(path)
        return fingerprint.key if fingerprint else None
    tags = (info["layer_metadata"].get(FINGERPRINT_TAG, "") for info in batch_layers(path))
    return next((text.rpartition(" ")[2] for text in tags), None)


def _has_edits(path: Path) -> bool:
    return path.suffix == ".gpkg" and is_edited(path)
