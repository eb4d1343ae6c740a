"""The runners behind the lakes panel."""

from __future__ import annotations

import shapely

from ..jobs.feedback import Feedback
from ..jobs.lakes import DetectLakes
from ..jobs.preview import CountLevels, Shores, TraceShores, WaterLevels
from ..lakes.mapping import LakeMapper
from ..lakes.threshold import water_histogram
from ..lakes.water import WaterSignal
from ..raster.base import Cropped
from .scenes import open_scene
from .view import View

_MARGIN = 16
"""Input pixels traced around the view, so that its edge does not change the lakes inside it."""


def count_levels(job: CountLevels, feedback: Feedback) -> WaterLevels:
    with open_scene(job.input, feedback) as scene:
        signal = WaterSignal.of(scene, nir=job.nir)
        found = scene.kept(("levels", signal.infrared), lambda: water_histogram(signal, feedback))
    band = signal.infrared + 1
    return WaterLevels(band, found.edges, found.counts, found.threshold, found.has_water)


def trace_shores(job: TraceShores, feedback: Feedback) -> Shores:
    with open_scene(job.input, feedback) as scene:
        view = View(scene, job)
        window = view.window.grown(_MARGIN).clipped(scene.grid.window)
        if job.resolved:
            ground = Cropped(view.resolved(), window.finer(job.scale))
        else:
            ground = Cropped(scene, window)
        signal = WaterSignal.of(ground, nir=job.bands[0])
        mapper = LakeMapper(signal, DetectLakes.closing, job.min_area, feedback)
        lakes = mapper.lakes(job.threshold).geometries
    count = int(shapely.intersects(shapely.box(*job.extent), lakes).sum())
    return Shores(shapely.MultiPolygon(list(lakes)).wkb_hex, count)
