"""Telling a folder of pictures from one of rasters, and listing its pictures by class."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...base.errors import FinescaleError
from ...jobs.values import RasterInput
from ..products.discovery import scenes_in
from ..reader import open_raster

MAX_PIXELS = 50_000_000
"""Of one picture, which is decoded whole."""

_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")
_HIDDEN = (".", "__MACOSX")
_PROBES = 9


class PictureFile(NamedTuple):
    """A picture's file, its path within its folder with forward slashes, and its class if any."""

    path: Path
    name: str
    class_name: str | None


def list_pictures(folder: str) -> list[PictureFile]:
    """Return the pictures in a folder and below it, sorted by name. Hidden files are left out.

    A picture's class is the first subfolder on its path. A subfolder that holds all the classes,
    as unpacking often makes, is passed over.
    """
    paths = sorted(_walk(Path(folder), (), set()))
    skipped = 0
    while paths and all(
        len(parts) > skipped + 2 and parts[skipped] == paths[0][skipped] for parts in paths
    ):
        skipped += 1
    files = []
    for parts in paths:
        # A name that is not valid Unicode could not be written to a table.
        names = [part.encode(errors="replace").decode() for part in parts[skipped:]]
        class_name = names[0] if len(names) > 1 else None
        files.append(PictureFile(Path(folder, *parts), "/".join(names), class_name))
    return files


def is_picture_folder(source: str) -> bool:
    """Return whether `source` is a folder of plain pictures, by most of a few of its files.

    They must have no georeferencing. Those directly in it must also be 8-bit grey or colour, since
    other files there are read as rasters.
    """
    if not os.path.isdir(source):
        return False
    votes = _probe(scenes_in(source), strict=True)
    votes = votes or _probe([str(file.path) for file in list_pictures(source)], strict=False)
    return 2 * sum(votes) > len(votes)


def _walk(folder: Path, parts: tuple[str, ...], above: set[str]) -> Iterator[tuple[str, ...]]:
    """Yield each picture's path as parts. Links are followed, but not to the folders `above`."""
    if (real := os.path.realpath(folder)) in above:
        return
    try:
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(_HIDDEN)]
    except PermissionError:
        return
    for entry in entries:
        if entry.is_dir():
            yield from _walk(Path(entry), (*parts, entry.name), above | {real})
        elif entry.name.lower().endswith(_SUFFIXES) and entry.is_file():
            yield (*parts, entry.name)


def _probe(sources: Sequence[str], strict: bool) -> list[bool]:
    """Return whether each of a few evenly spaced sources is a picture, if it opens at all."""
    votes = []
    for source in sources[:: len(sources) // _PROBES + 1]:
        try:
            with open_raster(RasterInput(source), inspect=False) as raster:
                grid, bands = raster.grid, len(raster.data_bands)
                is_plain = raster.encoding.dtype == "uint8" and bands in (1, 3)
        except (FinescaleError, OSError):
            continue
        is_plain &= source.lower().endswith(_SUFFIXES) and grid.height * grid.width <= MAX_PIXELS
        is_placed = grid.crs or grid.transform is not None or grid.gcps or grid.rpcs
        votes.append(not is_placed and (is_plain or not strict))
    return votes
