"""The runners of `superresolve` and `degrade`."""

from __future__ import annotations

import os

from ..jobs.feedback import Feedback
from ..jobs.job import RasterResult
from ..jobs.superres import Degrade, Superresolve
from ..outputs import refuse_overwriting
from ..raster.base import Cropped, Raster, Selected
from ..raster.geotiff.writer import write_geotiff
from ..raster.source import open_raster
from .catalogue import load_upscaler
from .degraded import Degraded
from .resolved import SuperResolved


def superresolve(job: Superresolve, feedback: Feedback) -> RasterResult:
    with open_raster(job.input) as file:
        refuse_overwriting(job.output, [*file.files, job.model_file])
        source: Raster = file
        if job.bands:
            source = Selected(file, [file.band_index(number) for number in job.bands])
        window = file.grid.window_of(job.extent) if job.extent else file.grid.window
        model = load_upscaler(job.model, job.model_file, job.scale, job.device)
        resolved = SuperResolved(source, model, job.scale, feedback, job.conserve, job.tile)
        result = Cropped(resolved, window.finer(job.scale))
        feedback.info(
            f"{model.name} on the {model.device}: {window.width} x {window.height} pixels "
            f"become {result.grid.width} x {result.grid.height}."
        )
        write_geotiff(result, job.output, feedback, "Super-resolving", job.cog)
    return RasterResult(os.path.abspath(job.output))


def degrade(job: Degrade, feedback: Feedback) -> RasterResult:
    with open_raster(job.input) as file:
        refuse_overwriting(job.output, file.files)
        result = Degraded(file, job.scale, job.mtf)
        rows, columns = file.grid.height % job.scale, file.grid.width % job.scale
        if rows or columns:
            feedback.info(f"The last {rows} rows and {columns} columns fill no block: left out.")
        write_geotiff(result, job.output, feedback, "Degrading", job.cog)
    return RasterResult(os.path.abspath(job.output))
