"""The reports of `evaluate` and `selfcheck`."""

from __future__ import annotations

from ..jobs.quality import METRICS, Selfcheck
from ..raster.pairing import band_label
from ..reports.page import Part, Report, Section
from ..reports.tables import Table
from ..reports.wording import fixed, p_value
from ..strata.statistics import effect_word
from .correctness import SHARES
from .findings import evaluation_findings, labelled, scheme_title
from .outcome import Outcome
from .pictures import box_plots, extremes, tile_map
from .scoring import BASELINE_ENDING
from .summary import ALL, Row, why_undefined

_METHOD = (
    "Only pixels that are valid in every band of every raster count. SSIM has a Gaussian window "
    "of sigma 1.5, and a tile's comes from the windows wholly inside it. Neighbouring tiles are "
    "not independent: intervals allow for that by blocks of tiles, but p-values do not, so trust "
    "the effect sizes more."
)


def evaluation_report(outcome: Outcome, steps: list[str], warnings: list[str]) -> Report:
    comparison = outcome.comparison
    sections = _score_sections(outcome, "reference")
    if comparison.low is not None:
        tables = [_detail_table(outcome), _consistency_table(outcome)]
        sections.append(Section("Is the detail real?", tables))
    sections += _perceptual_sections(outcome)
    fits = [_fit_table(outcome)] if comparison.lines else []
    sections.append(Section("Method", [" ".join(steps), *fits, _METHOD]))
    used = ["co-registration"] * (comparison.moved is not None) + ["a linear fit"] * bool(fits)
    stated = [f"These scores are after {' and '.join(used)}; see Method."] * bool(used)
    findings = [*evaluation_findings(outcome), *stated, *warnings]
    return Report(f"Evaluation against {comparison.reference.label}", findings, sections)


def selfcheck_report(outcome: Outcome, job: Selfcheck, findings: list[str]) -> Report:
    method = (
        f"The image was made {job.scale} times coarser, as by a sensor with an MTF of {job.mtf:g} "
        "at Nyquist, and restored. A gain of 0.5 dB is 11 % less squared error, and 3 dB half. "
        f"The data range is {outcome.comparison.data_range:.6g}."
    )
    sections = [*_score_sections(outcome, "your image"), Section("Method", [method, _METHOD])]
    return Report(f"Self-check of {job.input.label}", findings, sections)


def _score_sections(outcome: Outcome, truth: str) -> list[Section]:
    overall: list[Part] = [_overall_table(outcome)]
    if not len(outcome.scoring.tiles):
        return [Section("Overall", overall)]
    schemes = [scheme for scheme in outcome.scoring.schemes if outcome.scored.strata(scheme)]
    if len(outcome.scoring.tiles) > 1:
        overall.append(tile_map(outcome))
    sections = [Section("Overall", overall)]
    for scheme in schemes or [ALL]:
        content: list[Part] = [box_plots(outcome, scheme), _strata_table(outcome, scheme)]
        if scheme == ALL:
            sections.append(Section("All tiles", content))
        else:
            sections.append(
                Section(scheme_title(scheme), [*content, strata_test_table(outcome, scheme)])
            )
    return [*sections, Section("Best and worst tiles", [extremes(outcome, truth)])]


def _overall_table(outcome: Outcome) -> Table:
    scoring = outcome.scoring
    columns = ["Model", *METRICS.values()]
    rows: list[list[object]] = [
        [model, *(figures[name] for name in METRICS)] for model, figures in scoring.overall.items()
    ]
    if BASELINE_ENDING in scoring.models:
        columns.append("Gain (dB)")
        for row, model in zip(rows, scoring.overall):
            row.append(fixed(scoring.gain_db(model), 2))
    missing = {why_undefined(row.metric) for row in outcome.rows[: len(METRICS)] if row.note}
    caption = f"Over all {scoring.pixels:,} pixels compared."
    return Table(" ".join([caption, *(f"{why}." for why in sorted(missing))]), columns, rows)


def _strata_table(outcome: Outcome, scheme: str) -> Table:
    paired = BASELINE_ENDING in outcome.scoring.models
    rows, notes = [], set()
    for model in outcome.scoring.models.values():
        psnr, ssim = (labelled(outcome.select(scheme, name, model)) for name in ("psnr", "ssim"))
        for place, (label, row) in enumerate(psnr.items()):
            cells = [label, model, row.n, *_spread(row, 2), *_spread(ssim[label], 3)]
            rows.append((place, cells + _gain(row) * paired))
            notes |= {*row.note.split("; "), *ssim[label].note.split("; ")}
    columns = ["Stratum", "Model", "n", "PSNR", "SD", "CV (%)", "SSIM", "SD", "CV (%)"]
    columns += ["Gain (dB)", "95 % interval", "Verdict"] * paired
    reasons = sorted(note for note in notes if note and not note.startswith(("no test", "no norm")))
    caption = "Means over tiles." + f" Notes: {'; '.join(reasons)}." * bool(reasons)
    return Table(caption, columns, [cells for _, cells in sorted(rows, key=lambda row: row[0])])


def _spread(row: Row, decimals: int) -> list[object]:
    cv = None if row.cv is None else f"{row.cv:.1f} {row.cv_class}"
    return [fixed(row.mean, decimals), fixed(row.deviation, decimals), cv]


def _gain(row: Row) -> list[object]:
    if row.gain is None:
        return ["", "", ""]
    interval = None if row.gain_low is None else f"[{row.gain_low:.2f}, {row.gain_high:.2f}]"
    return [fixed(row.gain, 2), interval, row.verdict]


def strata_test_table(outcome: Outcome, scheme: str) -> Table:
    rows = []
    for model in outcome.scoring.models.values():
        for metric in ("psnr", "ssim"):
            strata = outcome.select(scheme, metric, model)
            checked = [row.normality_p for row in strata if row.normality_p is not None]
            normal = f"{sum(p >= 0.05 for p in checked)} of {len(checked)}"
            test = strata[0]
            effect = test.note.split("; ")[-1]
            if test.effect_size is not None:
                effect = effect_word(test.effect_size)
            figures = [fixed(test.statistic, 1), p_value(test.p), fixed(test.effect_size, 3)]
            rows.append([model, metric.upper(), normal, *figures, effect])
    caption = (
        "Do the strata differ? Kruskal-Wallis tests, which need no normality, over the strata of "
        "five tiles or more. Normal strata are those that pass Shapiro-Wilk at 0.05."
    )
    columns = ["Model", "Metric", "Normal strata", "H", "p", "Epsilon squared", "Effect"]
    return Table(caption, columns, rows)


def _detail_table(outcome: Outcome) -> Table:
    rows = [
        [model, *(fixed(figures[name], 3) for name in SHARES)]
        for model, figures in outcome.scoring.overall.items()
    ]
    caption = (
        "Where there is detail, the shares of it that come near the reference, stay as blurred as "
        "the input, or are far from both. They add up to 1, or are missing if there is no detail."
    )
    return Table(caption, ["Model", *map(str.capitalize, SHARES)], rows)


def _consistency_table(outcome: Outcome) -> Table:
    rows = [
        [model, *(value for name, value in figures.items() if name.startswith("consistency"))]
        for model, figures in outcome.more.items()
    ]
    caption = (
        "Consistency: how far each result, reduced again, is from the input. Lower is closer; a "
        "figure is missing where there is too little to measure."
    )
    columns = ["Model", "Mean difference", "Spectral angle (radians)", "Shift (input pixels)"]
    return Table(caption, columns, rows)


def _perceptual_sections(outcome: Outcome) -> list[Section]:
    labels = {"lpips": "LPIPS", "niqe": "NIQE", "niqe_of_reference": "NIQE of the reference"}
    names = [name for name in labels if any(name in own for own in outcome.more.values())]
    rows = [[model, *(own[name] for name in names)] for model, own in outcome.more.items()]
    caption = (
        "Lower is better. LPIPS is how different a result looks from the reference. NIQE is how "
        "unlike Finescale's training imagery it looks, and is not comparable with published scores."
    )
    table = Table(caption, ["Model", *(labels[name] for name in names)], rows)
    return [Section("How it looks", [table])] if names else []


def _fit_table(outcome: Outcome) -> Table:
    rows = [
        [model, band_label(outcome.comparison.models[model], band), *line]
        for model, lines in outcome.comparison.lines.items()
        for band, line in enumerate(lines)
    ]
    return Table("The fitted lines.", ["Model", "Band", "Slope", "Intercept"], rows)
