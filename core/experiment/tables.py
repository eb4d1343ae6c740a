"""An experiment's tables: SUMMARY, and those of its report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ..io.reports.formatting import format_p_value, pluralise, with_decimals
from ..io.reports.tables import Table
from ..jobs.quality import BASELINE, METRICS, PERCEPTUAL_METRICS
from ..quality.reporting.findings import rows_by_label
from ..quality.reporting.images import means_table
from ..quality.scores.evaluation import Evaluation
from ..quality.scores.summary import ALL, OVERALL, SummaryRow, with_gain
from ..quality.scores.tiles import gain
from ..strata.statistics import KruskalResult, effect_size_label, kruskal_wallis
from ..training.formatting import format_duration
from .cost import FRAME
from .results import Results
from .study import TRANSFER, WITHIN
from .variants import Variant

Evaluations = Mapping[str, Evaluation]
"""By framework."""

_TEST = "Kruskal-Wallis"
_TEST_COLUMNS = ("H", "p", "Epsilon squared", "Effect")


def summary_table(results: Results) -> Table:
    """Return the table SUMMARY: a column for the framework, then those of `evaluate`'s summary.

    A framework is where the coarse images come from, such as "within sensor" or "across sensors".
    """
    rows: list[tuple[object, ...]] = []
    for scheme, evaluations in results.evaluations.items():
        kept = (scheme, OVERALL) if scheme == ALL else (scheme,)
        for framework, evaluation in evaluations.items():
            rows += [(framework, *row) for row in evaluation.rows if row.scheme in kept]
        for model, count, test in _framework_tests(evaluations):
            name = f"{_TEST} across frameworks"
            row = SummaryRow(scheme, ALL, model, "psnr", None, count, test=name)
            rows.append((ALL, *row._replace(**test._asdict())))
    for model, cost in results.costs.items():
        for name, value in cost._asdict().items():
            rows.append((ALL, *SummaryRow(OVERALL, ALL, model, name, None, 1, value)))
    return Table("Summary", ("framework", *SummaryRow._fields), rows)


def overall_table(evaluations: Evaluations, unit: str) -> Table:
    """Return each model's mean scores and gain over all test tiles, in each framework.

    `evaluations` is keyed by framework, such as "within sensor". `unit` is what a tile is called.
    """
    count = len(evaluations[WITHIN].scores.tiles)
    caption = f"Means over {pluralise(count, f'test {unit}')}, and the gain in PSNR over bicubic."
    tables = {name: means_table(own, ALL, caption) for name, own in evaluations.items()}
    if len(tables) == 1:
        return tables[WITHIN]
    rows = [
        [framework, *row]
        for framework, table in tables.items()
        for row in table.rows
        if _is_shown(str(row[0]), framework)
    ]
    return Table(caption, ["Framework", *tables[WITHIN].columns], rows)


def ablation_table(evaluation: Evaluation, variants: Sequence[Variant], title: str) -> Table:
    """Return each ablation's mean scores less those of its whole network, on the same tiles.

    `evaluation` is that of one framework, and `title` begins the caption.
    """
    fields, clusters = evaluation.scores.tiles.fields, evaluation.scored_tiles.clusters()
    suffixes = {model: suffix for suffix, model in evaluation.scores.models.items()}
    labels = METRICS | PERCEPTUAL_METRICS
    metrics = [metric for metric in ("psnr", "ssim", "niqe", "lpips") if metric in fields]
    rows = []
    for variant in variants:
        own, whole = suffixes[variant.name], suffixes[variant.whole]
        blank = SummaryRow(ALL, ALL, variant.name, "", None, len(clusters))
        psnr, *others = (
            with_gain(blank, gain(fields[metric + own], fields[metric + whole]), clusters)
            for metric in metrics
        )
        interval = None if psnr.gain_low is None else f"[{psnr.gain_low:.3f}, {psnr.gain_high:.3f}]"
        changes = [with_decimals(row.gain, 4) for row in others]
        rows.append([variant.name, with_decimals(psnr.gain, 3), interval, *changes])
    caption = (
        f"{title}. Each score less that of the whole network. The interval is over the test images "
        "and not over trainings, so repeat with another SEED before you trust a small change."
    )
    names = [labels[metric] for metric in metrics]
    return Table(caption, ["Model", names[0], "95 % interval", *names[1:]], rows)


def strata_table(evaluation: Evaluation, scheme: str, title: str) -> Table:
    """Return each model's mean, SD and CV of PSNR and SSIM by stratum, with Kruskal-Wallis tests.

    `evaluation` is that of one framework, such as "within sensor". The strata are the classes of
    `scheme`, such as Q1 to Q4 of "ndvi_class", and `title` begins the caption. These are the
    grassland paper's Tables 4 to 6.
    """
    rows = []
    for metric, decimals in (("psnr", 2), ("ssim", 3)):
        for model in evaluation.scores.models.values():
            strata = rows_by_label(evaluation.select(scheme, metric, model))
            first = next(iter(strata.values()))
            test = _test_cells(KruskalResult(first.statistic, first.p, first.effect_size))
            cells = [_no_break(_mean_sd_cv(row, decimals)) for row in strata.values()]
            rows.append([METRICS[metric], model, *cells, *test[:3]])
    columns = [f"{label} {_no_break(f'(n = {row.n})')}" for label, row in strata.items()]
    tested = f"{_TEST} across the strata that have five tiles or more"
    caption = f"{title}. Mean ± SD (CV in per cent), and {tested}."
    return Table(caption, ["Metric", "Model", *columns, "H", "p", "ε²"], rows)


def frameworks_table(evaluations: Evaluations) -> Table:
    """Return each model's Kruskal-Wallis test of whether PSNR differs between the frameworks.

    `evaluations` is keyed by framework: "within sensor", "across sensors" or "within to across".
    With only one, the table has no rows.
    """
    rows = [[model, *_test_cells(test)] for model, _, test in _framework_tests(evaluations)]
    return Table(f"Does PSNR differ between frameworks? {_TEST}.", ["Model", *_TEST_COLUMNS], rows)


def cost_table(results: Results, device: str) -> Table:
    """Return each model's parameter count, FLOPs and frames per second.

    `device`, such as "cpu", is only named in the caption; nothing is timed here.
    """
    rows = [
        [model, count, flops and with_decimals(flops / 1e9, 2), with_decimals(fps, 1)]
        for model, (count, fps, flops) in results.costs.items()
    ]
    caption = (
        f"A frame is {FRAME} x {FRAME} input pixels. They ran one at a time on the {device}. FLOPs "
        "are those of convolutions, matrix products, attention and scans, with a multiplication "
        "and an addition as two; halve them to compare with papers that count such a pair as one."
    )
    return Table(caption, ["Model", "Parameters", "GFLOPs of a frame", "Frames per second"], rows)


def training_table(results: Results) -> Table:
    """Return each trained network's tiles, steps, best step and training time."""
    rows = [
        [trial.title, len(trial.training), run.step, run.best.step, format_duration(run.seconds)]
        for trial, run, *_ in results.records
    ]
    units = f"{results.study.unit}s"
    caption = f"Each network keeps the weights with the lowest loss on the validation {units}."
    return Table(caption, ["Network", units.capitalize(), "Steps", "Step kept", "Time"], rows)


def _is_shown(model: str, framework: str) -> bool:
    """Bicubic is not trained, so it has nothing to transfer."""
    return (model, framework) != (BASELINE, TRANSFER)


def _framework_tests(evaluations: Evaluations) -> Iterator[tuple[str, int, KruskalResult]]:
    first = next(iter(evaluations.values())).scores
    for suffix, model in first.models.items() if len(evaluations) > 1 else ():
        groups = [
            evaluation.scores.tiles.fields["psnr" + suffix]
            for framework, evaluation in evaluations.items()
            if _is_shown(model, framework)
        ]
        yield model, len(first.tiles), kruskal_wallis(groups)


def _test_cells(test: KruskalResult) -> list[object]:
    word = test.note if test.effect_size is None else effect_size_label(test.effect_size)
    statistic, effect_size = with_decimals(test.statistic, 1), with_decimals(test.effect_size, 2)
    return [statistic, format_p_value(test.p), effect_size, word]


def _mean_sd_cv(row: SummaryRow, decimals: int) -> str:
    if row.mean is None:
        return "\N{EN DASH}"
    deviation = "" if row.deviation is None else f" ± {row.deviation:.{decimals}f}"
    cv = "" if row.cv is None else f" ({row.cv:.1f})"
    return f"{row.mean:.{decimals}f}{deviation}{cv}"


def _no_break(text: str) -> str:
    return text.replace(" ", "\N{NO-BREAK SPACE}")
