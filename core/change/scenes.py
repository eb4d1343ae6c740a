"""Listing the scenes of a series, dating them, and mapping those that are not mapped yet."""

from __future__ import annotations

import datetime
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import cast

import rasterio

from ..base.errors import FinescaleError, Message
from ..base.feedback import Feedback, ForwardingFeedback
from ..batch.dask_worker import ModelRequest
from ..batch.listing import canonical_source
from ..batch.tasks import Task, TaskResult, capture_failure, run_task
from ..io.checks import absolute_path
from ..jobs.change import WORK_FOLDER_NAME, LakeChange
from ..jobs.lakes import DetectLakes
from ..jobs.values import RasterInput, VectorInput
from ..raster.grid import Grid
from ..sources.products.discovery import scenes_in
from .folder import prune, stored_facts, water_file_name
from .scene_water import (
    FRACTION,
    UNSEEN,
    SceneFacts,
    SceneWaterTask,
    missing_date_error,
)

MAX_SCENES = 10_000
_THUMBNAIL_SIDE = 256
_NO_MODEL = ModelRequest("bicubic", None, 2, "cpu")
"""A batch's executors hold a super-resolution model, which these tasks never ask for."""


@dataclass
class SeriesScene:
    """One scene of a series. All from `facts` on is known once it is mapped without a `failure`."""

    given: RasterInput
    date: datetime.date | None = None
    path: str = ""
    """The file of its water."""
    failure: str = ""
    was_mapped_before: bool = False
    facts: SceneFacts = field(default_factory=lambda: SceneFacts("", "", 0.0, False))
    grid: Grid = field(default_factory=lambda: Grid(0, 0))
    observed_share: float = 0.0
    shift: tuple[float, float] | None = None
    """The metres east and north by which its content lies off; None if that was not measured."""


class _UnderOneText(ForwardingFeedback):
    """Reports all progress within `span` under the same `text`."""

    def __init__(self, outer: Feedback, span: tuple[float, float], text: str) -> None:
        super().__init__(outer, span)
        self._text = text

    def progress(self, share: float, text: str) -> None:
        super().progress(share, self._text)


def list_scenes(job: LakeChange, work_folder: Path | None) -> list[SeriesScene]:
    """Return each scene of INPUTS once, in the order given, with its date from DATES if any."""
    found: list[RasterInput] = []
    for given in job.inputs:
        if os.path.isdir(given.source):
            paths = map(Path, scenes_in(os.path.abspath(given.source)))
            kept = [path for path in paths if path != work_folder and path.name != WORK_FOLDER_NAME]
            found += [RasterInput(str(path)) for path in kept]
        elif os.path.exists(given.source):
            found.append(replace(given, source=os.path.abspath(given.source)))
        else:
            found.append(given)
    scenes: dict[object, SeriesScene] = {}
    for given, date in zip(found, _parse_dates(job.dates, len(found))):
        scenes.setdefault((canonical_source(given), date), SeriesScene(given, date))
    if not 2 <= len(scenes) <= MAX_SCENES:
        text = "A series takes from 2 to {:,} scenes, and {INPUTS} holds {:,}."
        raise FinescaleError(Message(text, MAX_SCENES, len(scenes)))
    return list(scenes.values())


def _parse_dates(text: str | None, count: int) -> list[datetime.date | None]:
    words = re.findall(r"[^\s,;\[\]()'\"]+", text or "") or ["auto"] * count
    if len(words) != count:
        template = "{DATES} must have one date for each of the {:,} scenes, not {:,}."
        raise FinescaleError(Message(template, count, len(words)))
    return [None if word == "auto" else _parse_date(word) for word in words]


def _parse_date(word: str) -> datetime.date:
    parts = re.fullmatch(r"(\d{4})[-/.]?(\d\d)[-/.]?(\d\d)(?:T.*)?", word)
    try:
        return datetime.date.fromisoformat("-".join(parts.groups()) if parts else "")
    except ValueError:
        template = "{DATES} holds {}, which is no date; write each as YYYY-MM-DD."
        raise FinescaleError(Message(template, repr(word))) from None


def map_scenes(
    scenes: Sequence[SeriesScene], job: LakeChange, folder: Path, feedback: Feedback, end: float
) -> None:
    """Write each scene's water into `folder` unless it is there, and fill in the scene's facts.

    A scene that cannot be mapped gets a `failure` and a warning. Progress runs from 0 to `end`.
    """
    tasks: list[tuple[SeriesScene, SceneWaterTask]] = []

    def record(scene: SeriesScene, result: TaskResult) -> None:
        scene.failure = scene.failure or result.failure
        for text in result.warnings:
            feedback.warn(f"{scene.given.label}: {text}")
        if result.failure:
            feedback.warn(f"{scene.given.label} is left out: {result.failure}")

    for scene in scenes:
        results: list[TaskResult] = []
        with capture_failure(feedback, results.append):
            feedback.check()
            detection = _detection(job, scene.given)
            scene.path = str(folder / water_file_name(detection))
            scene.was_mapped_before = stored_facts(scene.path) is not None
            if not scene.was_mapped_before:
                tasks.append((scene, SceneWaterTask(detection, scene.path, scene.date is None)))
        record(scene, results[0])
    prune(folder, {scene.path: scene.given.source for scene in scenes if scene.path})
    for number, result in _run([cast(Task, task) for _, task in tasks], job, feedback, end):
        record(tasks[number][0], result)
    for scene in scenes:
        if not scene.failure:
            feedback.check()
            _read_facts(scene)
            if scene.date is None:
                record(scene, TaskResult(failure=str(missing_date_error(scene.given.label))))


def _detection(job: LakeChange, given: RasterInput) -> DetectLakes:
    """Return the job for one scene, without the settings that apply only to the whole series."""
    later = ("output", "closing", "min_area", "exclude", "exclude_width")
    names = [f.name for f in fields(DetectLakes) if f.name not in later and hasattr(job, f.name)]
    settings = {name: getattr(job, name) for name in names}
    # A cluster's workers have another current folder.
    settings["model_file"] = absolute_path(job.model_file)
    if job.mask and os.path.exists(VectorInput.of(job.mask).source):
        settings["mask"] = absolute_path(job.mask)
    if job.roi and os.path.exists(job.roi.source):
        settings["roi"] = replace(job.roi, source=os.path.abspath(job.roi.source), name="")
    return DetectLakes(given, closing=0, **settings)


def _run(
    tasks: Sequence[Task], job: LakeChange, feedback: Feedback, end: float
) -> Iterator[tuple[int, TaskResult]]:
    """Run tasks here or on the job's cluster, and yield the index and result of each."""
    if job.scheduler and tasks:
        from ..batch.cluster import connect

        with connect(job.scheduler, _NO_MODEL, feedback) as executor:
            for number, task in enumerate(tasks):
                executor.add([task], number)
            for done, (number, _, result) in enumerate(executor.results(lambda _: feedback), 1):
                feedback.progress(end * done / len(tasks), f"Mapping water, {done} of {len(tasks)}")
                yield number, result
        return
    for number, task in enumerate(tasks):
        span = end * number / len(tasks), end * (number + 1) / len(tasks)
        stage = _UnderOneText(feedback, span, f"Mapping water, scene {number + 1} of {len(tasks)}")
        yield number, run_task(task, _NO_MODEL.load, stage)


def _read_facts(scene: SeriesScene) -> None:
    scene.facts = stored_facts(scene.path) or scene.facts
    with rasterio.open(scene.path) as file:
        points, crs = file.gcps
        placed = Grid(file.height, file.width, None, crs, tuple(points))
        transform = placed.affine if points else file.transform
        scene.grid = replace(placed, transform=transform, crs=crs or file.crs, gcps=())
        shape = tuple(min(side, _THUMBNAIL_SIDE) for side in file.shape)
        scene.observed_share = float((file.read(FRACTION, out_shape=shape) != UNSEEN).mean())
    if scene.date is None and scene.facts.date:
        scene.date = datetime.date.fromisoformat(scene.facts.date)
