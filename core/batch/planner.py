"""Deciding which tasks a scene still needs, and in which order."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from ..base.errors import FinescaleError
from ..base.feedback import Feedback
from ..io.checks import InputFiles
from ..io.outputs import explain_write_errors
from ..jobs.batch import Batch
from ..jobs.lakes import AUTO, DetectLakes
from ..jobs.superres import Superresolve
from ..raster.windows import Window
from ..sources.fingerprint import digest
from . import parts
from .items import BatchItem, inspect_scene
from .lake_layers import LAKES_TAG, lake_count
from .output_index import RESULT_SUFFIXES, is_replaceable, read_fingerprint
from .side_outputs import SideOutputs, remove_side_output
from .tasks import LakesTask, ModelId, SuperresolveTask, Task

_Files = dict[str, Path]
"""The path of each raster output of `superresolve`, by its field name."""

_EXTRA_RASTERS = ("class_map", "error")
_LAKE_SETTINGS = ("nir", "threshold", "closing", "min_area")
_SCENE_SETTINGS = ("model", "model_file", "scale", "device", "sensor", "nodata", "mask", "bands")


@dataclass(frozen=True)
class Planner:
    """Plans each scene's tasks from the job's settings and what is in the output folder."""

    job: Batch
    model: ModelId
    folder: Path
    side_outputs: SideOutputs
    inputs: InputFiles
    """The files of all scenes, the model and the mask. None is replaced or removed."""
    feedback: Feedback

    def is_written(self, scene: BatchItem) -> bool:
        """Return whether the scene's rasters are up to date. If so, set `scene.output`.

        If it is not, `scene.output` is reset to None.
        """
        found = [_finished_result(raster, scene) for raster in self._rasters(scene).values()]
        scene.output = found[0] if all(found) else None
        return scene.output is not None

    def plan(self, scene: BatchItem, size: int | None) -> Iterator[list[Task]]:
        """Yield the scene's tasks in groups. Advance only once a whole group has succeeded.

        The tasks of a group may run in parallel. A scene over `size` input pixels a side is written
        in parts; None never splits it.
        """
        key = scene.fingerprint.key
        outdated = self.side_outputs.outdated(scene.name, key)
        for path in outdated:
            self.inputs.check(path)
        if scene.output is None:
            rasters = self._rasters(scene)
            size = size and (parts.existing_part_size(rasters["output"], key) or size)
            if size and max(scene.window.shape) > size:
                self._check_replaceable(rasters, ".vrt")
                yield from self._in_parts(scene, rasters, size)
            else:
                self._check_replaceable(rasters, ".tif")
                yield [self._write(scene, scene.window, rasters)]
                for raster in rasters.values():
                    _remove_replaced(raster)
                scene.output = rasters["output"]
        lakes = self.side_outputs.path(scene.name, "lakes") if self.job.lakes else None
        for path in self.side_outputs.outdated(scene.name, key) if outdated else ():
            remove_side_output(path)
            self.feedback.info(f"Removed the outdated {path.name}.")
        if lakes:
            yield from self._lakes(scene, lakes)

    def _rasters(self, scene: BatchItem) -> _Files:
        """Return the path of each raster that the job writes for a scene, as a GeoTIFF."""
        wanted = (kind for kind in _EXTRA_RASTERS if getattr(self.job, kind))
        extras = {kind: self.side_outputs.path(scene.name, kind) for kind in wanted}
        return {"output": self.folder / f"{scene.name}.tif", **extras}

    def _check_replaceable(self, rasters: _Files, suffix: str) -> None:
        """Raise if writing `rasters` with this suffix would replace an input or a user's file."""
        for raster in rasters.values():
            for path in map(raster.with_suffix, RESULT_SUFFIXES):
                if is_replaceable(path):
                    self.inputs.check(path)
                elif path.suffix == suffix:
                    raise FinescaleError(f"No batch made {path.name}; move it, and run again.")

    def _write(self, scene: BatchItem, window: Window, files: _Files) -> SuperresolveTask:
        shared = [field.name for field in fields(Superresolve) if hasattr(self.job, field.name)]
        settings = {name: getattr(self.job, name) for name in shared if name not in _EXTRA_RASTERS}
        settings.update(files, input=scene.given, extent=None)
        return SuperresolveTask(Superresolve(**settings), window, scene.fingerprint.tags)

    def _in_parts(self, scene: BatchItem, rasters: _Files, size: int) -> Iterator[list[Task]]:
        """Yield a task for each missing part, then join each raster's parts in a VRT."""
        key, origin = scene.fingerprint.key, scene.window
        files = {
            part: {name: parts.part_path(path, key, size, part) for name, path in rasters.items()}
            for part in origin.relative_to(origin).tiles(size)
        }
        yield [
            self._write(scene, part.shifted(origin.top, origin.left), paths)
            for part, paths in files.items()
            if not all(map(read_fingerprint, paths.values()))
        ]
        if (
            inspect_scene(BatchItem(given=scene.given), self.job, self.model).fingerprint
            != scene.fingerprint
        ):
            raise FinescaleError(f"{scene.given.label} changed while it was being read; run again.")
        for name, raster in reversed(rasters.items()):
            mosaic = {part: paths[name] for part, paths in files.items()}
            _check_visible([*mosaic.values()])
            scene.output = raster.with_suffix(".vrt")
            parts.write_vrt(mosaic, scene.output, self.feedback)
            _remove_replaced(scene.output, [*mosaic.values()])

    def _lakes(self, scene: BatchItem, output: Path) -> Iterator[list[Task]]:
        settings = {name: getattr(self.job, name) for name in _LAKE_SETTINGS}
        # A given threshold in near infrared maps what it always did, so its key stays as it was.
        if self.job.threshold is None or self.job.index not in (AUTO, "nir"):
            settings["index"] = self.job.index
        key = digest(scene.fingerprint.key, settings)
        output = self.side_outputs.lakes_with(scene.name, key) or output
        if lake_count(output, key) is None:
            self.inputs.check(output)
            settings |= {name: getattr(self.job, name) for name in _SCENE_SETTINGS}
            job = DetectLakes(scene.given, str(output), **{**settings, "nir": self._nir_of_input()})
            tags = {**scene.fingerprint.tags, LAKES_TAG: key}
            yield [LakesTask(job, scene.window, self.job.guided, tags)]
            _check_visible([output])
        scene.lakes = output, lake_count(output, key) or 0

    def _nir_of_input(self) -> int | None:
        """Return the input's number for NIR, which counts the bands of the result."""
        nir, bands = self.job.nir, self.job.bands
        if not (nir and bands):
            return nir
        if nir > len(bands):
            raise FinescaleError(f"The result has no band {nir}; choose from 1 to {len(bands)}.")
        return bands[nir - 1]


def _remove_replaced(result: Path, its_parts: Sequence[Path] = ()) -> None:
    """Delete what a new result replaces: its .tif or .vrt counterpart, and other parts."""
    _check_visible([result])
    other = result.with_suffix(".vrt" if result.suffix == ".tif" else ".tif")
    with explain_write_errors(result):
        if read_fingerprint(other):
            parts.remove_raster(other)
        parts.remove_parts(result, its_parts)


def _finished_result(raster: Path, scene: BatchItem) -> Path | None:
    """Return the GeoTIFF or complete VRT that has the scene's fingerprint, or None."""
    for path in (raster.with_suffix(suffix) for suffix in RESULT_SUFFIXES):
        fingerprint = read_fingerprint(path)
        if fingerprint and fingerprint.key == scene.fingerprint.key:
            return path if path == raster or parts.has_all_parts(path) else None
    return None


def _check_visible(paths: list[Path]) -> None:
    """Raise unless files that workers wrote to one folder can be seen from this computer.

    Listing the folder makes a network drive refresh, where asking for one file may not.
    """
    if not {path.name for path in paths} <= set(os.listdir(paths[0].parent)):
        raise FinescaleError(
            "What the workers wrote is not in OUTPUT_FOLDER; choose a folder that they and this "
            "computer share, under the same path."
        )
