"""An experiment's findings and its report."""

from __future__ import annotations

from dataclasses import replace

from ..base.feedback import Feedback
from ..io.reports.formatting import join_with_and, pluralise
from ..io.reports.page import Part, Report, Section
from ..io.reports.tables import Table
from ..jobs.experiment import Experiment
from ..jobs.quality import BASELINE
from ..quality.pictures.scoring import CLASS
from ..quality.reporting.findings import scheme_title
from ..quality.reporting.images import means_table
from ..quality.reporting.plots import box_plots
from ..quality.scores.summary import ALL
from ..strata.classes import sorted_classes
from ..strata.statistics import MIN_TILES_PER_CLASS
from ..training.formatting import format_duration
from . import tables
from .figures import examples_gallery, framework_box_plots, learning_curves
from .pictures import PictureStudy
from .results import Results
from .study import ACROSS, TRANSFER, WITHIN

_MAX_NAMED = 5
_PHRASES = {
    WITHIN: "Within one sensor",
    ACROSS: "Trained across sensors",
    TRANSFER: "Trained within one sensor and applied across",
}


def list_findings(results: Results) -> list[str]:
    """Return sentences on each model's PSNR gain in each framework, and on the training time.

    A framework is where the coarse images come from, such as "within sensor" or "across sensors".
    """
    scheme, evaluations = next(iter(results.evaluations.items()))
    findings = []
    for framework, evaluation in evaluations.items():
        rows = [row for row in evaluation.select(ALL, "psnr") if row.model != BASELINE]
        ranked = sorted(rows, key=lambda row: -(row.gain or 0))
        gains = join_with_and([f"{row.model} {row.gain or 0:+.2f} dB" for row in ranked])
        findings.append(f"{_PHRASES[framework]}, the gains over bicubic are: {gains}.")
    if scheme != ALL:
        findings.append(f"These are of the networks trained for each class of {_lower(scheme)}.")
    seconds = sum(record.run.seconds for record in results.records)
    count = pluralise(len(results.records), "network")
    return [*findings, f"The {count} trained for {format_duration(seconds)} in all."]


def list_warnings(results: Results) -> list[str]:
    """Return sentences on networks that did not learn, strata too small to test, and more.

    A scheme is a way to classify tiles, such as "ndvi_class"; its strata are classes such as "Q1".
    """
    study, warnings = results.study, []
    if diverged := [record.trial.title for record in results.records if record.diverged]:
        warnings.append(
            f"Training diverged for {'; '.join(diverged)}, so the best weights from before are "
            "scored; set a lower RATE."
        )
    if idle := [r.trial.title for r in results.records if not (r.run.best.step or r.diverged)]:
        warnings.append(
            f"Training did not improve on the starting weights of {'; '.join(idle[:_MAX_NAMED])}"
            f"{' and others' if len(idle) > _MAX_NAMED else ''}, so those are scored; train for "
            "longer."
        )
    for scheme in study.schemes:
        evaluations = results.evaluations.get(scheme)
        tested = evaluations[WITHIN].scored_tiles.strata(scheme) if evaluations else {}
        names = sorted_classes(study.tiles.fields[scheme])
        if few := [name for name in names if len(tested.get(name, ())) < MIN_TILES_PER_CLASS]:
            warnings.append(
                f"By {_lower(scheme)}, there are under {MIN_TILES_PER_CLASS} test {study.unit}s of "
                f"{join_with_and(few, 8)}: too few to compare."
            )
    return [*warnings, *study.notes]


def experiment_report(
    job: Experiment, results: Results, findings: list[str], device: str, feedback: Feedback
) -> Report:
    """Return the report: scores by scheme, ablations, examples, costs, training and the method."""
    study, records, sections = results.study, results.records, []
    for scheme in results.evaluations:
        feedback.check()
        title = f"All {study.unit}s" if scheme == ALL else scheme_title(scheme)
        if isinstance(study, PictureStudy) and scheme != ALL:
            sections.append(Section("By class", _class_scores(results)))
        else:
            sections.append(Section(title, _scheme_scores(results, scheme, feedback)))
    variants = {record.trial.variant.name: record.trial.variant for record in records}
    if ablated := [variant for variant in variants.values() if variant.change]:
        evaluations = next(iter(results.evaluations.values())).items()
        changes = [tables.ablation_table(own, ablated, _PHRASES[name]) for name, own in evaluations]
        sections.append(Section("Ablations", changes))
    curves = [learning_curves(records)] if ALL in results.evaluations else []
    recipes = {record.trial.variant.name: record.recipe for record in records}
    recipe_table = Table("The recipes.", ["Model", "Recipe"], list(recipes.items()))
    scoring = (
        f"The data range is {study.scorer.data_range:.6g}, and the seed {job.seed}. SAM is in "
        "radians. Lower is better in NIQE, LPIPS, RMSE and SAM. NIQE's pristine model is fitted on "
        "Finescale's training imagery, so its scores are not comparable with published ones."
    )
    sections += [
        Section("Examples", [examples_gallery(results)]),
        Section("Size and speed", [tables.cost_table(results, device)]),
        Section("Training", [*curves, tables.training_table(results), recipe_table]),
        Section("Method", [*study.method, scoring]),
    ]
    return Report(f"Experiment on {job.input.label}", findings, sections)


def _scheme_scores(results: Results, scheme: str, feedback: Feedback) -> list[Part]:
    """Return the tables and box plots of one scheme, or of all tiles, in every framework."""
    evaluations, unit = results.evaluations[scheme], results.study.unit
    content: list[Part] = []
    if scheme == ALL:
        content += [tables.overall_table(evaluations, unit), results.lpips_note]
    for framework, evaluation in evaluations.items():
        feedback.check()
        if scheme != ALL:
            content.append(tables.strata_table(evaluation, scheme, _PHRASES[framework]))
        if scheme != ALL or len(evaluations) == 1:
            plot = box_plots(evaluation.scored_tiles, scheme, unit)
            content.append(replace(plot, caption=f"{_PHRASES[framework]}. {plot.caption}"))
    if len(evaluations) > 1 and (scheme == ALL or ALL not in results.evaluations):
        content += [framework_box_plots(evaluations, unit), tables.frameworks_table(evaluations)]
    return content


def _class_scores(results: Results) -> list[Part]:
    caption = f"Means over each class's test pictures. {results.lpips_note}"
    return [means_table(results.evaluations[CLASS][WITHIN], CLASS, caption)]


def _lower(scheme: str) -> str:
    title = scheme_title(scheme)
    return title if title == scheme else title.lower()
