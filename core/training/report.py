"""The findings, warnings and HTML report of a finished training run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..base.feedback import Feedback
from ..io.reports.figures import COLOURS, ReportFigure, render_figure
from ..io.reports.formatting import join_with_and, pluralise, with_decimals
from ..io.reports.page import Report, Section
from ..io.reports.tables import Table
from ..jobs.quality import BASELINE
from ..jobs.training import Train
from ..networks.architectures.simsr.network import has_classes
from ..networks.base import Network
from ..networks.registry import architecture_of
from ..quality.pictures.report import METHOD, picture_findings, picture_sections
from ..quality.pictures.scoring import PictureScores
from ..quality.reporting.images import example_gallery
from ..quality.scores.images import Restored
from ..quality.scores.summary import ALL
from ..sources.band_matching import band_label
from ..sources.roles import display_bands
from ..superres.degraded import describe_degradation
from .class_report import class_section
from .data.cross_sensor import MIN_CORRELATION
from .data.dataset import Dataset
from .data.inputs import TrainingInputs
from .data.pictures import PictureInputs
from .fit.loop import TrainingLoop
from .fit.validation import Validation, predict_chip
from .formatting import describe_recipe, format_duration, parameter_count
from .plan import Plan

if TYPE_CHECKING:
    from matplotlib.figure import Figure

THIS_MODEL = "this model"

_MIN_IMPROVEMENT_DB = 0.02
_EXAMPLES = 3
_MAX_NAMED = 5


@dataclass(frozen=True)
class TrainingOutcome:
    """A finished run. `best` is the network with the weights of the lowest validation loss."""

    job: Train
    plan: Plan
    dataset: Dataset
    loop: TrainingLoop
    validation: Validation
    best: Network
    test: PictureScores | None = None
    """Its scores on the test pictures, if it was trained on pictures."""

    @property
    def psnr(self) -> float:
        """The best weights' mean PSNR on the test pictures, or else their validation PSNR."""
        if self.test:
            return self.test.evaluation.select(ALL, "psnr", THIS_MODEL)[0].mean or 0.0
        return self.loop.run.best.psnr

    @property
    def gain_db(self) -> float:
        """By how much `psnr` is above bicubic's."""
        if self.test:
            return self.test.evaluation.select(ALL, "psnr", THIS_MODEL)[0].gain or 0.0
        return self.psnr - self.validation.bicubic

    @property
    def improvement_db(self) -> float:
        """The best weights' validation PSNR minus that of the initial weights."""
        return self.loop.run.best.psnr - self.loop.run.rounds[0].psnr

    @property
    def findings(self) -> list[str]:
        """Sentences on the scores, the length of the run and the pairs that were dropped."""
        run, start = self.loop.run, self.plan.start
        against = f"{self.gain_db:+.2f} dB against bicubic"
        if start:
            against += f" and {self.improvement_db:+.2f} dB against {start.name}, where it began"
        found = [f"On ground held back from training, the model scores {against}."]
        if self.test:
            found = picture_findings(self.test.evaluation)
            if start:
                found.append(
                    f"In validation it is {self.improvement_db:+.2f} dB against {start.name}."
                )
        found.append(
            f"It trained for {pluralise(run.step, 'step')} in {format_duration(run.seconds)}, "
            f"and the weights of step {run.best.step:,} were kept."
        )
        if self.plan.inputs.cross_sensor:
            data = self.dataset
            total = len(data.training) + len(data.validation) + data.overlapping + data.dropped
            found.append(
                f"{data.dropped:,} of {total:,} pairs were dropped, "
                f"since the two sensors correlate by less than {MIN_CORRELATION} there."
            )
        return found

    @property
    def warnings(self) -> list[str]:
        """Sentences on a result that fails to beat its start or bicubic, and on unused rasters."""
        start, unused, found = self.plan.start, self.dataset.unused, []
        if start and self.improvement_db < _MIN_IMPROVEMENT_DB:
            perceptual = self.loop.trainer.features and self.loop.run.best.step
            advice = "only its perceptual loss is lower" if perceptual else "keep using that"
            found.append(f"The result is no better in PSNR than {start.name}: {advice}.")
        if self.gain_db < _MIN_IMPROVEMENT_DB:
            gan = ", or choose a recipe without a discriminator, such as pixel"
            advice = gan if self.plan.recipe.adversary else " or on more imagery"
            found.append(f"The model's PSNR is no better than bicubic's. Train for longer{advice}.")
        if unused:
            names = join_with_and([*unused[:_MAX_NAMED], "others"][: len(unused)])
            found.append(f"No large enough square of usable pixels was found in {names}.")
        if isinstance(self.plan.inputs, PictureInputs):
            found += self.plan.inputs.pictures.warnings
        return found


def training_report(outcome: TrainingOutcome, feedback: Feedback) -> Report:
    """Return the report of a run: its scores, learning curves, example images and settings."""
    curves = _curves(outcome)
    feedback.check()
    sections = picture_sections(outcome.test) if outcome.test else []
    sections.append(Section("Validation", [_scores(outcome), curves]))
    if isinstance(outcome.plan.inputs, TrainingInputs):
        sections.append(Section("Examples", [_examples(outcome, outcome.plan.inputs)]))
    if has_classes(outcome.best):
        sections.append(class_section(outcome.best, outcome.validation.chips))
    settings = Table("The run.", ["Setting", "Value"], [*_method(outcome).items()])
    sections.append(Section("Method", [settings, METHOD] if outcome.test else [settings]))
    findings = [*outcome.warnings, *outcome.findings]
    return Report(f"Training of {Path(outcome.job.output).stem}", findings, sections)


def _scores(outcome: TrainingOutcome) -> Table:
    run, start, bicubic = outcome.loop.run, outcome.plan.start, outcome.validation.bicubic
    scores = [(BASELINE, bicubic), (THIS_MODEL, run.best.psnr)]
    if start:
        scores.insert(1, (f"{start.name}, where it began", run.rounds[0].psnr))
    caption = (
        f"Over {pluralise(len(outcome.validation.chips), 'held-back square')}, which also "
        "chose the weights to keep. The data range is each band's 1st to 99th percentile."
    )
    rows = [(name, with_decimals(db, 2), with_decimals(db - bicubic, 2)) for name, db in scores]
    return Table(caption, ["Model", "PSNR (dB)", "Gain over bicubic (dB)"], rows)


def _curves(outcome: TrainingOutcome) -> ReportFigure:
    run = outcome.loop.run
    # Random weights score so low that they would flatten the rest of the curve.
    shown = run.rounds[0 if outcome.plan.start or not run.best.step else 1 :]

    def paint(figure: Figure) -> None:
        left, right = figure.subplots(1, 2)
        left.plot([r.step for r in shown], [r.psnr for r in shown], ".-", label="model")
        left.plot(run.best.step, run.best.psnr, "o", color=COLOURS[1], label="kept")
        left.axhline(outcome.validation.bicubic, color=COLOURS[-1], linestyle="--", label=BASELINE)
        left.set(xlabel="Step", ylabel="Validation PSNR (dB)")
        left.legend()
        losses = run.rounds[1:]
        right.plot([r.step for r in losses], [r.training_loss for r in losses], ".-")
        right.set(xlabel="Step", ylabel="Training loss")

    by = "pixel and perceptual loss" if outcome.loop.trainer.features else "squared error"
    caption = f"The weights kept are those with the lowest {by} in validation."
    return render_figure(caption, paint, 2.6)


def _examples(outcome: TrainingOutcome, inputs: TrainingInputs) -> ReportFigure:
    chips = sorted(outcome.validation.chips, key=lambda chip: chip.contrast)
    places = {len(chips) * (2 * n + 1) // (2 * _EXAMPLES) for n in range(_EXAMPLES)}
    rows = []
    for chip in (chips[place] for place in sorted(places)):
        with inputs.open(int(chip.place)) as pair:
            bands = display_bands(pair.coarse)
        models = {BASELINE: None, THIS_MODEL: outcome.best}
        estimates = {name: predict_chip(network, chip) for name, network in models.items()}
        shown = {name: image[bands] for name, image in estimates.items()}
        rows.append(("", Restored(chip.fine[bands], shown, chip.coarse[bands])))
    caption = "Held-back ground, from smooth to rough. The images of a row share one stretch."
    return example_gallery(caption, rows)


def _method(outcome: TrainingOutcome) -> Mapping[str, str]:
    plan, dataset, trainer = outcome.plan, outcome.dataset, outcome.loop.trainer
    network, first = outcome.best, plan.inputs.first.coarse
    settings = "".join(f", {name} {value}" for name, value in network.settings.items() if value)
    pairs = f"degraded from the input, and validated {describe_degradation(plan.inputs.mtf)}"
    if isinstance(plan.inputs, PictureInputs):
        pairs = plan.inputs.describe()
    elif plan.inputs.cross_sensor:
        moved = f"by up to {max(dataset.shifts):.2f} pixels" if dataset.shifts else "nowhere"
        pairs = f"from two sensors; the fine one was moved {moved}, and a line fitted to each band"
    recipe = describe_recipe(trainer.recipe, trainer.features, network.has_classes)
    others = len(plan.inputs.fine) - 1
    overlap = f"; {n:,} left out for overlapping those" if (n := dataset.overlapping) else ""
    return {
        "Network": f"{architecture_of(network)} at a scale of {network.scale}{settings}",
        "Parameters": f"{parameter_count(network):,}",
        "Recipe": f"{plan.recipe_name}: {recipe}",
        "Imagery": plan.inputs.fine[0].label + (f" and {others:,} more" if others else ""),
        "Bands": ", ".join(band_label(first, band) for band in range(len(first.bands))),
        "Pairs": pairs,
        "Ground": f"{len(dataset.training):,} squares of {dataset.training[0].fine.shape[1]} "
        f"pixels for training, and {len(dataset.validation):,} for validation{overlap}",
        "Device": trainer.device.type,
        "Seed": str(outcome.job.seed),
    }
