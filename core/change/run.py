"""The runner of `lakechange`."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import FinescaleError
from ..base.feedback import Feedback, ForwardingFeedback
from ..base.files import move
from ..base.version import version
from ..io.checks import SIDECAR_SUFFIXES, absolute_path
from ..io.geotiff.writer import write_geotiff
from ..io.outputs import atomic_output, explain_write_errors
from ..io.reports.publish import staged_reports
from ..io.scratch import scratch_folder
from ..io.vector.features import Features, write_features
from ..jobs.change import WORK_FOLDER_NAME, ChangeResult, LakeChange
from ..jobs.imagery import SceneOptions
from ..lakes.clipping import ClipLayers
from ..lakes.detect.mapper import LakeMapper
from ..raster.base import BandSubset
from .alignment import common_grid, coregister
from .classify import Changes, classify
from .folder import id_files, open_work_folder
from .ids import LAST_ID_TAG, assign_ids
from .measure import measure_lakes
from .report import ChangeReport, summarise
from .scenes import SeriesScene, list_scenes, map_scenes
from .series import AreaStore, Totals
from .stack import FREQUENCY, Composite, Day, GreatestExtent, StoredComposite, group_by_day


def lake_change(job: LakeChange, feedback: Feedback) -> ChangeResult:
    """Map the scenes that are new, follow the lakes through all dates, and write the results."""
    if job.frequency and not job.frequency.lower().endswith((".tif", ".tiff")):
        raise FinescaleError("FREQUENCY is a GeoTIFF; end its name in .tif.")
    first_output = absolute_path(job.output or job.series or job.frequency or job.report)
    beside = first_output and os.path.join(os.path.dirname(first_output), WORK_FOLDER_NAME)
    kept = absolute_path(job.work_folder) or beside
    scenes = list_scenes(job, Path(kept) if kept else None)
    with ExitStack() as stack:
        folder = stack.enter_context(open_work_folder(kept, feedback))
        map_scenes(scenes, job, folder, feedback, 0.8)
        usable = _usable(scenes)
        grid = common_grid(usable)
        feedback.progress(0.8, "Co-registering the dates")
        coregister(usable, grid, feedback)
        days = group_by_day(usable, grid)

        stack.enter_context(explain_write_errors(folder))
        scratch = stack.enter_context(scratch_folder(folder, feedback))
        lazy, path = Composite(days, grid, feedback.check), scratch / "composite.tif"
        stage = ForwardingFeedback(feedback, (0.82, 0.87))
        write_geotiff(lazy, str(path), stage, "Comparing the dates")
        composite = StoredComposite(lazy, path)
        clip = ClipLayers(job.exclude, job.exclude_width, job.roi)
        mapper = LakeMapper(GreatestExtent(composite), job.closing, job.min_area, feedback, clip)
        outlines = Features.concatenate(list(mapper.batches((0.87, 0.9))))

        store = AreaStore(stack.enter_context((scratch / "areas").open("w+b")), len(days))
        totals, parts, indexes = Totals(days, job.min_area), [], [np.empty(0, np.intp)]
        for measured in measure_lakes(outlines, days, composite, clip, feedback, (0.9, 0.95)):
            perimeter = outlines.fields["perimeter_m"][measured.lakes]
            part = classify(measured, perimeter, days, job.min_area)
            store.add(measured)
            totals.add(measured, part, perimeter)
            parts.append([values[part.is_lake] for values in part])
            indexes.append(measured.lakes[part.is_lake])
        index = np.concatenate(indexes)
        changes = Changes(*map(np.concatenate, zip(*parts or [[index] * len(Changes._fields)])))
        earlier = id_files(folder, first_output)
        ids, last_id = assign_ids(outlines.take(index), changes.first, earlier)
        order = np.argsort(ids)
        ids, index, changes = ids[order], index[order], Changes(*(v[order] for v in changes))
        lakes = _layer(outlines.take(index), ids, changes, days)

        feedback.progress(0.95, "Writing the results")
        report = None
        if job.report:
            options = SceneOptions.of(job)
            content = ChangeReport(lakes, changes, totals, days, scenes, composite, options)
            report = content.build(lambda row: store.read(int(index[row])), feedback)
        # Each output is a draft until the layer, the last one, is written.
        with staged_reports(feedback, (report, job.report)), ExitStack() as drafts:
            if job.series:
                draft = drafts.enter_context(atomic_output(job.series, feedback))
                store.write_csv(draft, dict(zip(ids.tolist(), index.tolist())), days, feedback)
            if job.frequency:
                sidecars = [Path(job.frequency).name + ending for ending in SIDECAR_SUFFIXES]
                draft = drafts.enter_context(atomic_output(job.frequency, feedback, 0, sidecars))
                raster = BandSubset(composite, [FREQUENCY])
                stage = ForwardingFeedback(feedback, (0.96, 0.99))
                write_geotiff(raster, str(draft), stage, "Writing the water frequency")
            tags = {LAST_ID_TAG: str(last_id), "FINESCALE_VERSION": version()}
            numbered = Features(lakes.geometries, lakes.crs, {"lake_id": ids})
            write_features(numbered, str(scratch / "ids.gpkg"), feedback, metadata=tags)
            output = job.output and write_features(lakes, job.output, feedback, metadata=tags)
            move(scratch / "ids.gpkg", earlier[0])
    feedback.info(summarise(changes, days))
    failed = sum(bool(scene.failure) for scene in scenes)
    skipped = sum(scene.was_mapped_before and not scene.failure for scene in scenes)
    sources = {str(day.date): day.scenes[0].given.source for day in days}
    return ChangeResult(
        output,
        *(absolute_path(job.series), absolute_path(job.frequency), absolute_path(job.report)),
        count=len(lakes),
        appeared=int(np.sum(changes.change == "appeared")),
        vanished=int(np.sum(changes.change == "vanished")),
        done=len(scenes) - failed - skipped,
        skipped=skipped,
        failed=failed,
        # An address may hold a secret, so only local files are named.
        scenes=json.dumps({date: path for date, path in sources.items() if os.path.exists(path)}),
    )


def _usable(scenes: Sequence[SeriesScene]) -> list[SeriesScene]:
    """Return the scenes that were mapped, or raise unless two dates show some ground."""
    mapped = [scene for scene in scenes if not scene.failure]
    dates = {scene.date for scene in mapped if scene.observed_share}
    if len(dates) >= 2:
        return mapped
    cause = "The others are all cloud, snow or nodata; add clearer scenes."
    if failures := [scene.failure for scene in scenes if scene.failure]:
        cause = failures[0]
    elif len({scene.date for scene in mapped}) == 1:
        cause = f"All scenes are of {mapped[0].date}; add another date, or give DATES."
    raise FinescaleError(f"Change takes two usable dates, and INPUTS has {len(dates)}. {cause}")


def _layer(outlines: Features, ids: Any, changes: Changes, days: Sequence[Day]) -> Features:
    dates = np.array([str(day.date) for day in days], object)
    has_changed = np.isin(changes.change, ("appeared", "vanished", "grew", "shrank"))
    fields = {
        "lake_id": ids,
        "change": changes.change.astype(object),
        "first_seen": dates[changes.first],
        "last_seen": dates[changes.last],
        "trend_m2_per_year": changes.trend.astype(float),
        "trend_low": (changes.trend - changes.trend_error).astype(float),
        "trend_high": (changes.trend + changes.trend_error).astype(float),
        "change_m2": np.where(has_changed, changes.difference, np.nan),
        "max_area_m2": changes.size.astype(float),
        "dates": changes.dates.astype(np.int32),
        "cut": outlines.fields["cut"],
    }
    return Features(outlines.geometries, outlines.crs, fields)
