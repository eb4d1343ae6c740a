"""The reports of `evaluate` and `selfcheck`."""

from __future__ import annotations

from dataclasses import replace

from ...io.reports.formatting import format_p_value, with_decimals
from ...io.reports.page import Part, Report, Section
from ...io.reports.tables import Table
from ...jobs.quality import BASELINE, METRICS, PERCEPTUAL_METRICS, Selfcheck
from ...sources.band_matching import band_label
from ...strata.statistics import effect_size_label
from ..metrics.correctness import CORRECTNESS_METRICS
from ..scores.consistency import Consistency
from ..scores.evaluation import Evaluation
from ..scores.summary import ALL, SummaryRow, why_undefined
from ..scores.tiles import BASELINE_SUFFIX
from .findings import evaluation_findings, gain_cells, rows_by_label, scheme_title
from .plots import best_and_worst_tiles, box_plots, tile_map

_METHOD = (
    "Only pixels that are valid in every band of every raster count. SSIM has a Gaussian window "
    "of sigma 1.5, and a tile's comes from the windows wholly inside it. Neighbouring tiles are "
    "not independent: intervals allow for that by blocks of tiles, but p-values do not, so trust "
    "the effect sizes more."
)


def evaluation_report(evaluation: Evaluation, steps: list[str], warnings: list[str]) -> Report:
    """Return the report of `evaluate`. `steps` are the sentences on how rasters were matched."""
    comparison = evaluation.comparison
    sections = _score_sections(evaluation, "reference")
    if comparison.low is not None:
        tables = [_detail_table(evaluation), _consistency_table(evaluation)]
        sections.append(Section("Is the detail real?", tables))
    sections += _perceptual_sections(evaluation)
    fits = [_fit_table(evaluation)] if comparison.fits else []
    sections.append(Section("Method", [" ".join(steps), *fits, _METHOD]))
    options = {"co-registration": comparison.applied_shift, "a linear fit": fits}
    used = " and ".join(name for name, applied in options.items() if applied)
    stated = [f"These scores are after {used}; see Method."] if used else []
    findings = [*evaluation_findings(evaluation), *stated, *warnings]
    return Report(f"Evaluation against {comparison.reference.label}", findings, sections)


def selfcheck_report(
    evaluation: Evaluation, job: Selfcheck, findings: list[str], notes: list[str]
) -> Report:
    """Return the report of `selfcheck`, which opens with `findings`. `notes` join its method."""
    method = (
        f"For the round trip, the image was made {job.scale} times coarser, as by a sensor with an "
        f"MTF of {job.mtf:g} at Nyquist, and restored. A gain of 0.5 dB is 11 % less squared "
        f"error, and 3 dB half. The data range is {evaluation.comparison.data_range:.6g}."
    )
    expectation = (
        "The round trip's gain is scaled by how alike the model's corrections are there and on a "
        "sample at the real scale, and then by the share of such a gain that "
        "real finer imagery has confirmed. Nine in ten true gains lie in the range. Its upper "
        "part is reached only against a reference with no noise or blur of its own."
    )
    sections = _score_sections(evaluation, "your image")
    sections = [replace(part, heading=f"Round trip: {part.heading}") for part in sections]
    sections.append(Section("Method", [" ".join([method, *notes]), expectation, _METHOD]))
    return Report(f"Self-check of {job.input.label}", findings, sections)


def _score_sections(evaluation: Evaluation, reference_name: str) -> list[Section]:
    scores, overall = evaluation.scores, _overall_table(evaluation)
    evaluation.feedback.check()
    maps = [tile_map(evaluation)] if len(scores.tiles) > 1 else []
    sections = [Section("Overall", [overall, *maps])]
    sections.append(Section("Bands and indices", [_band_table(evaluation)]))
    if not len(scores.tiles):
        return sections
    for scheme in list(filter(evaluation.scored_tiles.strata, scores.schemes)) or [ALL]:
        evaluation.feedback.check()
        plot = box_plots(evaluation.scored_tiles, scheme)
        content: list[Part] = [plot, _strata_table(evaluation, scheme)]
        content += [] if scheme == ALL else [_strata_test_table(evaluation, scheme)]
        sections.append(Section("All tiles" if scheme == ALL else scheme_title(scheme), content))
    evaluation.feedback.check()
    gallery = best_and_worst_tiles(evaluation, reference_name)
    return [*sections, Section("Best and worst tiles", [gallery])]


def _overall_table(evaluation: Evaluation) -> Table:
    scores = evaluation.scores
    columns = ["Model", *METRICS.values()]
    rows: list[list[object]] = [
        [model, *(metrics[name] for name in METRICS)] for model, metrics in scores.overall.items()
    ]
    if BASELINE_SUFFIX in scores.models:
        columns.append("Gain (dB)")
        for row, model in zip(rows, scores.overall):
            row.append(with_decimals(scores.gain_db(model), 2))
    missing = {why_undefined(row.metric) for row in evaluation.rows[: len(METRICS)] if row.note}
    caption = f"Over all {scores.pixels:,} pixels compared."
    return Table(" ".join([caption, *(f"{why}." for why in sorted(missing))]), columns, rows)


def _band_table(evaluation: Evaluation) -> Table:
    errors, names = evaluation.scores.band_errors, evaluation.scores.models
    paired, rows = BASELINE_SUFFIX in names, []
    for band in errors[names[""]]:
        for model in (name for suffix, name in names.items() if suffix != BASELINE_SUFFIX):
            own = errors[model][band]
            rows.append([band, model, *own])
            if paired:
                theirs = errors[BASELINE][band]
                change = 100 * (own.rmse / theirs.rmse - 1) if theirs.rmse else None
                rows[-1] += [*theirs, with_decimals(change, 1)]
    columns = ["Band or index", "Model", "RMSE", "MAE", "Bias"]
    if paired:
        columns += ["Bicubic's RMSE", "Bicubic's MAE", "Bicubic's bias", "Change in RMSE (%)"]
    caption = (
        "Errors over all pixels, in the bands' units. NDVI is (NIR - red) / (NIR + red) and NDWI "
        "(green - NIR) / (green + NIR); each is given where its bands are known."
    )
    return Table(caption, columns, rows)


def _strata_table(evaluation: Evaluation, scheme: str) -> Table:
    paired = BASELINE_SUFFIX in evaluation.scores.models
    rows, notes = [], set()
    for model in evaluation.scores.models.values():
        psnr, ssim = (rows_by_label(evaluation.select(scheme, m, model)) for m in ("psnr", "ssim"))
        for position, (label, row) in enumerate(psnr.items()):
            cells = [label, model, row.n, *_spread_cells(row, 2), *_spread_cells(ssim[label], 3)]
            rows.append((position, cells + gain_cells(row) if paired else cells))
            notes |= _score_notes(row) | _score_notes(ssim[label])
    columns = ["Stratum", "Model", "n", "PSNR", "SD", "CV (%)", "SSIM", "SD", "CV (%)"]
    columns += ["Gain (dB)", "95 % interval", "Verdict"] if paired else []
    caption = "Means over tiles." + (f" Notes: {'; '.join(sorted(notes))}." if notes else "")
    return Table(caption, columns, [cells for _, cells in sorted(rows, key=lambda row: row[0])])


def _score_notes(row: SummaryRow) -> set[str]:
    """Return a row's notes, except those on tests that were not made."""
    skipped = ["normality_p"] if row.test else ["normality_p", "test"]
    return {note for column, note in row.note.by_column.items() if note and column not in skipped}


def _spread_cells(row: SummaryRow, decimals: int) -> list[object]:
    cv = None if row.cv is None else f"{row.cv:.1f} {row.cv_class}"
    return [with_decimals(row.mean, decimals), with_decimals(row.deviation, decimals), cv]


def _strata_test_table(evaluation: Evaluation, scheme: str) -> Table:
    rows = []
    for model in evaluation.scores.models.values():
        for metric in ("psnr", "ssim"):
            strata = evaluation.select(scheme, metric, model)
            checked = [row.normality_p for row in strata if row.normality_p is not None]
            normal = f"{sum(p >= 0.05 for p in checked)} of {len(checked)}"
            test = strata[0]
            size = test.effect_size
            effect = test.note.by_column["test"] if size is None else effect_size_label(size)
            cells = with_decimals(test.statistic, 1), format_p_value(test.p), with_decimals(size, 3)
            rows.append([model, metric.upper(), normal, *cells, effect])
    caption = (
        "Do the strata differ? Kruskal-Wallis tests, which need no normality, over the strata of "
        "five tiles or more. Normal strata are those that pass Shapiro-Wilk at 0.05."
    )
    columns = ["Model", "Metric", "Normal strata", "H", "p", "Epsilon squared", "Effect"]
    return Table(caption, columns, rows)


def _detail_table(evaluation: Evaluation) -> Table:
    rows = [
        [model, *(with_decimals(metrics[name], 3) for name in CORRECTNESS_METRICS)]
        for model, metrics in evaluation.scores.overall.items()
    ]
    caption = (
        "Where there is detail, the shares of it that come near the reference, stay as blurred as "
        "the input, or are far from both. They add up to 1, or are missing if there is no detail."
    )
    return Table(caption, ["Model", *map(str.capitalize, CORRECTNESS_METRICS)], rows)


def _consistency_table(evaluation: Evaluation) -> Table:
    rows = [
        [model, *(metrics[f"consistency_{name}"] for name in Consistency._fields)]
        for model, metrics in evaluation.extra_metrics.items()
    ]
    caption = (
        "Consistency: how far each result, reduced again, is from the input. Lower is closer; a "
        "figure is missing where there is too little to measure."
    )
    columns = ["Model", "Mean difference", "Spectral angle (radians)", "Shift (input pixels)"]
    return Table(caption, columns, rows)


def _perceptual_sections(evaluation: Evaluation) -> list[Section]:
    labels = {**PERCEPTUAL_METRICS, "niqe_of_reference": "NIQE of the reference"}
    extra = evaluation.extra_metrics
    names = [name for name in labels if any(name in metrics for metrics in extra.values())]
    rows = [[model, *(metrics[name] for name in names)] for model, metrics in extra.items()]
    caption = (
        "Lower is better. LPIPS is how different a result looks from the reference. NIQE is how "
        "unlike Finescale's training imagery it looks, and is not comparable with published scores."
    )
    table = Table(caption, ["Model", *(labels[name] for name in names)], rows)
    return [Section("How it looks", [table])] if names else []


def _fit_table(evaluation: Evaluation) -> Table:
    rows = [
        [model, band_label(evaluation.comparison.models[model], band), *line]
        for model, lines in evaluation.comparison.fits.items()
        for band, line in enumerate(lines)
    ]
    return Table("The fitted lines.", ["Model", "Band", "Slope", "Intercept"], rows)
