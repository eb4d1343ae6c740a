"""The runner of `evaluate`."""

from __future__ import annotations

import math
from contextlib import ExitStack

from ..base.errors import FinescaleError, Message
from ..base.feedback import Feedback
from ..io.reports.formatting import join_with_and
from ..jobs.imagery import SceneOptions
from ..jobs.quality import BASELINE, Evaluate, EvaluateResult
from ..raster.base import Raster
from ..sources.pictures.folder import is_picture_folder
from ..sources.scene import Scene, open_scene
from .matching.alignment import WithGrid, align_ungeoreferenced, check_overlap_size, common_grid
from .matching.comparison import Comparison, MatchOptions, match_rasters
from .matching.names import distinct_names
from .reporting.diagnostics import describe_matching, evaluation_warnings
from .scores.consistency import consistency
from .scores.evaluation import Evaluation, tiles_for
from .scores.perceptual import load_lpips, perceptual_scores
from .scores.tiles import index_bands, nan_to_none, score_tiles

MAX_MODELS = 12


def evaluate(job: Evaluate, feedback: Feedback) -> EvaluateResult:
    """Score the job's rasters against its reference, and write the outputs that it names.

    Returns the outputs' paths, and the overall metrics of the first raster only.
    """
    is_pictures = is_picture_folder(job.reference.source)
    if not is_pictures and (given := job.changed(("model", "model_file", "scale"))):
        raise FinescaleError(
            f"REFERENCE is no folder of pictures, so leave out {join_with_and(given)}; for a "
            "raster, use 'Test a model on fine imagery'."
        )
    if len(job.input) > MAX_MODELS or not (job.input or is_pictures):
        raise FinescaleError(
            Message("{INPUT} has {} rasters; give 1 to {}.", len(job.input), MAX_MODELS)
        )
    if is_pictures:
        from .pictures.evaluate import evaluate_pictures

        return evaluate_pictures(job, feedback)
    names = distinct_names(job.input, [BASELINE] if job.low_res else [])
    with ExitStack() as stack:
        estimates, low, reference = _open_scenes(job, stack, feedback)
        tiles = tiles_for(job, _checked_grid(estimates, low, reference), feedback)
        lpips = load_lpips(job.features_file, feedback) if job.lpips else None
        feedback.progress(0.0, "Matching the rasters")
        options = MatchOptions(
            job.coregister, job.fit, job.data_range, job.reference_bands, job.bands
        )
        comparison = match_rasters(dict(zip(names, estimates)), reference, feedback, low, options)
        steps = describe_matching(comparison, [*estimates, reference])
        for step in steps:
            feedback.info(step)
        indices = index_bands(comparison) if job.summary or job.report else None
        scores = score_tiles(comparison, tiles, feedback, (0.05, 0.8), indices)
        warnings = evaluation_warnings(comparison, scores, len(tiles))
        for warning in warnings:
            feedback.warn(warning)
        extra = _consistency_metrics(comparison, feedback) if job.summary or job.report else {}
        perceptual = perceptual_scores(comparison, lpips, job.niqe, feedback)
        extra = {model: extra.get(model, {}) | perceptual[model] for model in perceptual}
        evaluation = Evaluation(comparison, scores, extra, feedback)
        report = None
        if job.report:
            from .reporting.pages import evaluation_report

            feedback.progress(0.85, "Drawing the report")
            report = evaluation_report(evaluation, steps, warnings)
    metrics, shift = {**scores.overall[names[0]], **extra[names[0]]}, comparison.shifts[names[0]]
    return EvaluateResult(
        metrics["psnr"],
        nan_to_none(metrics["ssim"]),
        metrics["rmse"],
        metrics["mae"],
        nan_to_none(metrics["sam"]),
        scores.gain_db(names[0]),
        comparison.data_range,
        None if shift is None else shift.length,
        nan_to_none(metrics.get("lpips", math.nan)),
        nan_to_none(metrics.get("niqe", math.nan)),
        *evaluation.write(job, report),
    )


def _open_scenes(
    job: Evaluate, stack: ExitStack, feedback: Feedback
) -> tuple[list[Scene], Scene | None, Scene]:
    """Open INPUT, LOW_RES and REFERENCE. SENSOR is that of the first two."""
    own = SceneOptions(job.sensor, job.nodata)
    estimates = [stack.enter_context(open_scene(given, feedback, own)) for given in job.input]
    low = None
    if job.low_res:
        # Where a result marks the clouds, bicubic may see what lay under them, as the model did.
        mask_clouds = not any(scene.masks for scene in estimates)
        low = stack.enter_context(open_scene(job.low_res, feedback, own, mask_clouds))
    options = SceneOptions(nodata=job.nodata, mask=job.mask)
    return estimates, low, stack.enter_context(open_scene(job.reference, feedback, options))


def _checked_grid(estimates: list[Scene], low: Scene | None, reference: Scene) -> Raster:
    """Return the reference's description on the common grid, unless the job is too large."""
    given = align_ungeoreferenced([*estimates, reference, *filter(None, [low])])
    count = len(estimates) + 1
    grid = common_grid(given[:count], given[count:])
    check_overlap_size(grid, given)
    return WithGrid(reference, grid)


def _consistency_metrics(comparison: Comparison, feedback: Feedback) -> dict[str, dict[str, float]]:
    extra = {}
    for model, shift in comparison.shifts.items():
        extra[model] = {"shift_pixels": math.nan if shift is None else shift.length}
        if comparison.low is not None:
            feedback.progress(0.8, "Comparing with the input")
            metrics = consistency(comparison.sources[model], comparison.low, feedback)
            extra[model] |= {f"consistency_{k}": value for k, value in metrics._asdict().items()}
    return extra
