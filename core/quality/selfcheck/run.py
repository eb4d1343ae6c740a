"""The runner of `selfcheck`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...base.errors import FinescaleError, Message
from ...base.feedback import Feedback
from ...io.checks import check_raster_size
from ...jobs.imagery import SceneOptions
from ...jobs.quality import AS_GOOD_DB, Selfcheck, SelfcheckResult
from ...jobs.strata import SCHEMES, Stratify
from ...raster.base import Raster
from ...raster.sampling import sample_valid_blocks
from ...sources.guides import open_guides
from ...sources.scene import open_scene
from ...strata.classes import sorted_classes
from ...strata.stratify import stratify_tiles
from ...strata.tiles import Tiles
from ...superres.superresolved import ESTIMATE_TAG
from ..matching.comparison import Comparison, default_data_range
from ..reporting.diagnostics import tile_warnings
from ..reporting.findings import selfcheck_findings
from ..scores.evaluation import Evaluation, tiles_for
from ..scores.tiles import MIN_VALID_SHARE, ModelScores, index_bands, nan_to_none, score_tiles
from .expectation import expected_gain, relative_correction
from .round_trip import RoundTrip
from .wald import wald_scores


def selfcheck(job: Selfcheck, feedback: Feedback) -> SelfcheckResult:
    """Estimate what a model gains over bicubic on the job's input, and map where it gains."""
    with (
        open_scene(job.input, feedback, SceneOptions.of(job)) as scene,
        open_guides(job.input, scene, feedback, job.guide, job.guided) as guides,
    ):
        check_raster_size(scene.label, scene.grid.window, len(scene.data_bands))
        roles = {"red": job.red, "nir": job.nir}
        given = {role: scene.band_index(n) for role, n in roles.items() if n is not None}
        feedback.progress(0.0, "Loading the model")
        trip = RoundTrip(guides, job, feedback)
        job = replace(job, scale=trip.scale)
        tiles = tiles_for(job, trip.truth, feedback)
        comparison, tile_count = _comparison(job, trip, feedback), len(tiles)
        for note in trip.notes:
            feedback.info(note)
        warnings: list[str] = []
        if job.strata is None:
            tiles, warnings = _stratified(job, tiles, trip.truth, given, feedback)
        scored = {
            role: trip.bands.index(band) for role, band in given.items() if band in trip.bands
        }
        indices = index_bands(comparison, scored) if job.summary or job.report else None
        scores = score_tiles(comparison, tiles, feedback, (0.2, 0.8), indices)
        warnings += tile_warnings(scores, tile_count)
        if ESTIMATE_TAG in scene.tags:
            warnings.append(f"{scene.label} is super-resolved already; check its source instead.")
        if trip.repetition > 1:
            warnings.append(
                f"{scene.label} was enlarged about {trip.repetition:.1f} times by repeating pixels "
                "unevenly, so it stays blocky; export it again on its own grid."
            )
        for warning in warnings:
            feedback.warn(warning)

        feedback.progress(0.8, "Trying the real scale")
        name = scores.models[""]
        round_trip = scores.gain_db(name) or 0.0
        real, simulated = (
            relative_correction(run.source, run.enlarged, feedback)
            for run in (trip.real, trip.simulated)
        )
        expected = expected_gain(round_trip, real, simulated, trip.is_guided)
        if trip.repetition > 1:
            # What the round trip restored is the edges of the repeats, and not the ground.
            expected = expected._replace(gain=min(expected.gain, 0.0), low=min(expected.low, 0.0))
        figures = dict(zip(("expected_gain_db", "expected_low_db", "expected_high_db"), expected))
        scores = _with_verdicts(scores, expected.gain / round_trip if round_trip else 0.0)
        evaluation = Evaluation(comparison, scores, {name: figures}, feedback)
        findings = selfcheck_findings(evaluation, job.scale, *expected)
        wald = [found for guided in trip.guided if (found := wald_scores(guided, feedback))]
        findings[1:1] = [found.finding for found in wald]
        for finding in findings:
            feedback.info(finding)
        report = None
        if job.report:
            from ..reporting.pages import selfcheck_report

            feedback.progress(0.85, "Drawing the report")
            report = selfcheck_report(evaluation, job, [*findings, *warnings], trip.notes)
    paths = evaluation.write(job, report, {"FINESCALE_VERDICT": findings[0]})
    verdict = " ".join(findings)
    result = SelfcheckResult(
        expected.gain, verdict, *paths, expected.low, expected.high, round_trip
    )
    if not wald:
        return result
    gain, sam, ergas = map(nan_to_none, wald[0][:3])
    return replace(result, guided_gain_db=gain, sam=sam, ergas=ergas)


def _comparison(job: Selfcheck, trip: RoundTrip, feedback: Feedback) -> Comparison:
    blocks = sample_valid_blocks([trip.reference, trip.low], feedback)
    if not blocks:
        text = (
            "{} has no block of {} x {} valid pixels, since the rest is nodata, cloud or masked; "
            "use a clearer scene, or check {NODATA} and {MASK}."
        )
        raise FinescaleError(Message(text, trip.truth.label, job.scale, job.scale))
    data_range = default_data_range(trip.truth, trip.bands, blocks)
    return Comparison(trip.reference, trip.models, data_range, trip.low)


def _stratified(
    job: Selfcheck, tiles: Tiles, raster: Raster, given: dict[str, int], feedback: Feedback
) -> tuple[Tiles, list[str]]:
    """Return the tiles with their classes, and warnings. `given` has band indexes by role."""
    red, nir = (given[role] + 1 if role in given else None for role in ("red", "nir"))
    settings = Stratify(job.input, "-", red=red, nir=nir, min_valid=100 * MIN_VALID_SHARE)
    strata = stratify_tiles(settings, tiles, raster, feedback, (0.05, 0.2))
    found = strata.tiles.fields
    classes = {name: found[name] for name in SCHEMES if len(sorted_classes(found[name])) > 1}
    # Only a missing band matters here; a scheme with one class is simply not shown.
    notes = strata.notes[:1] if strata.method.nir is None else []
    return replace(strata.tiles, fields=classes), notes


def _with_verdicts(scores: ModelScores, expected_share: float) -> ModelScores:
    """Add each tile's verdict, and its gain scaled as the whole image's is to the real scale."""
    gains = scores.tiles.fields["gain_db"]
    words = np.select([gains >= AS_GOOD_DB, gains <= -AS_GOOD_DB], ["better", "worse"], "as good")
    expected = np.where(np.isfinite(gains), gains, np.nan) * expected_share
    fields = {"verdict": words.astype(object), "expected_gain_db": expected}
    return replace(scores, tiles=scores.tiles.with_fields(fields))
