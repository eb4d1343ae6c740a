"""The work folder of `lakechange`: each scene's water, and the lakes' ids of each output."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

import rasterio

from ..base.feedback import Feedback
from ..base.version import version
from ..io.outputs import READ_ONLY_ADVICE, explain_write_errors
from ..io.scratch import scratch_folder
from ..jobs.lakes import DetectLakes
from ..models.catalogue import WEIGHTS
from ..sources.fingerprint import digest, fingerprint
from ..sources.preflight import files_read, with_sidecars
from ..sources.reader import open_raster
from .scene_water import INFO_TAG, SceneFacts

_SCENE_DIGITS, _SETTINGS_DIGITS = 16, 12
_WATER_FILES = f"{'[0-9a-f]' * _SCENE_DIGITS}_{'[0-9a-f]' * _SETTINGS_DIGITS}.tif"


@contextmanager
def open_work_folder(path: str | None, feedback: Feedback) -> Iterator[Path]:
    """Yield the folder at `path`, made if need be and removed if empty; else a temporary one."""
    if path is None:
        with scratch_folder(Path(tempfile.gettempdir()), feedback) as folder:
            yield folder
        return
    folder, is_new = Path(path), not os.path.exists(path)
    with explain_write_errors(folder, READ_ONLY_ADVICE):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        yield folder
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def water_file_name(job: DetectLakes) -> str:
    """Return the name for a scene's water, from two hashes.

    The first changes with the scene, the water model and the version, and the second with the
    settings.
    """
    with open_raster(job.input, inspect=False) as raster:
        scene, files = fingerprint(job.input, raster), with_sidecars(raster.files)
    state = digest(scene, _stamps({*files, *map(str, WEIGHTS.glob("water*"))}), version())
    layers = job.mask, job.roi, job.model_file
    others = {file for layer in layers if layer for file in files_read(layer)}
    settings = digest({**asdict(replace(job, device="auto")), "input": None}, _stamps(others))
    return f"{state[:_SCENE_DIGITS]}_{settings[:_SETTINGS_DIGITS]}.tif"


def _stamps(files: set[str]) -> list[tuple[str, int, float]]:
    """Return the name, size and modification time of each local file."""
    # QGIS writes statistics, pyramids and locks beside what it only shows.
    unstable = (".aux.xml", ".ovr", "-shm")
    kept = [f for f in files if os.path.isfile(f) and not f.endswith(unstable)]
    return sorted((Path(f).name, os.path.getsize(f), os.path.getmtime(f)) for f in kept)


def stored_facts(path: str | Path) -> SceneFacts | None:
    """Return what a water file says of its scene; None if it is missing or unreadable."""
    with suppress(rasterio.RasterioIOError, KeyError), rasterio.open(path, driver="GTiff") as file:
        return SceneFacts(*json.loads(file.tags()[INFO_TAG]))
    return None


def prune(folder: Path, in_use: Mapping[str, str]) -> None:
    """Delete the water of scenes that are gone, or that have changed since it was mapped.

    `in_use` gives the source of the scene for each water file's path in this run. Water of other
    scenes and of other settings stays, since several series may share a folder.
    """
    current, sources = {Path(path).name[:_SCENE_DIGITS] for path in in_use}, {*in_use.values()}
    for path in folder.glob(_WATER_FILES):
        facts = None if path.name[:_SCENE_DIGITS] in current else stored_facts(path)
        if facts and facts.file and (facts.file in sources or not os.path.exists(facts.file)):
            with suppress(OSError):
                path.unlink()


def id_files(folder: Path, output: str | None) -> list[Path]:
    """Return the file for the ids of `output`, then those of other outputs, the newest first.

    A layer that is open in QGIS cannot be replaced on Windows, so a series often changes its name.
    """
    own = folder / f"ids_{digest(Path(output or '').name)[:8]}.gpkg"
    others = set(folder.glob("ids_*.gpkg")) - {own}
    return [own, *sorted(others, key=os.path.getmtime, reverse=True)]
