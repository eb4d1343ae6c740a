"""The runner of `train`."""

from __future__ import annotations

import copy
import os
from dataclasses import replace
from pathlib import Path

from ..base.errors import FinescaleError
from ..base.feedback import Feedback
from ..base.process import thread_count
from ..io.checks import absolute_path
from ..io.outputs import atomic_output
from ..io.reports.formatting import pluralise
from ..io.reports.publish import staged_reports
from ..jobs.quality import BASELINE
from ..jobs.training import Train, TrainResult
from ..models.backend.devices import pick_device, set_torch_threads
from ..models.catalogue import WEIGHTS
from ..models.loading import model_from_network
from ..models.modelfile import EXTERNAL_SUFFIXES, save_model
from ..networks.base import Network
from ..quality.pictures.scoring import (
    PictureScores,
    picture_scorer,
    restore_picture,
    score_pictures,
)
from ..sources.preflight import check_not_input
from .choices import band_names, load_perceptual_loss
from .data.dataset import sample_dataset
from .data.pictures import PictureInputs
from .data.split import TEST, TRAINING, VALIDATION
from .fit.config import TrainingConfig
from .fit.loop import Budget, DivergedError, TrainingLoop
from .guided.adapt import adapt_guided, starts_from_guided
from .plan import Plan, make_plan, with_land_cover_head
from .report import THIS_MODEL, TrainingOutcome, training_report

_MAX_STEM_BYTES = 235
"""What is left of a file name's 255 bytes beside a checkpoint's hash and suffix."""


def train(job: Train, feedback: Feedback) -> TrainResult:
    """Train or fine-tune a network, and write its best weights and the report.

    A checkpoint beside the output lets the same job resume after a cancel or a crash.
    """
    output, device = Path(os.path.abspath(job.output)), pick_device(job.device)
    if output.suffix.lower() in EXTERNAL_SUFFIXES:
        raise FinescaleError(
            f"Models are not saved as {output.suffix}; end OUTPUT in .safetensors."
        )
    shipped = map(str, WEIGHTS.iterdir())
    check_not_input(job, filter(None, (job.output, job.report)), shipped)
    if starts_from_guided(job):
        return adapt_guided(job, output, feedback)
    plan = make_plan(job, feedback)
    inputs = plan.inputs
    tested = _test_pictures(inputs, plan) if isinstance(inputs, PictureInputs) else []
    features = load_perceptual_loss(job, [plan.recipe], inputs.first.coarse, feedback)
    dataset = sample_dataset(inputs, job.seed, (0.02, 0.03))
    if job.land_cover:
        plan = with_land_cover_head(plan, job.seed, dataset.training)

    set_torch_threads(thread_count())
    chips = dataset.training, dataset.validation
    network, cross_sensor = plan.network.to(device), inputs.cross_sensor
    config = TrainingConfig(network, plan.recipe, features, *chips, cross_sensor, job.seed)
    stem = os.fsencode(output.stem)[:_MAX_STEM_BYTES].decode(errors="ignore")

    def checkpoint_of(fingerprint: str) -> Path:
        return output.with_name(f"{stem}.{fingerprint}.checkpoint")

    config = config.continuing(lambda fingerprint: checkpoint_of(fingerprint).exists())
    checkpoint = checkpoint_of(config.fingerprint)
    best = _BestModelWriter(replace(plan, network=config.network), output, feedback)
    loop, validation = config.create_loop(Budget(job.steps, job.minutes * 60), checkpoint, feedback)
    loop.on_validation = best.publish
    try:
        run = loop.fit(span=(0.03, 0.97))
    except DivergedError as error:
        checkpoint.unlink(missing_ok=True)
        kept = "" if best.step is None else f" {output.name} holds the best weights from before."
        raise FinescaleError(f"{error}{kept}") from error
    best.publish(loop)

    test = None
    if isinstance(inputs, PictureInputs):
        test = _score_test_pictures(inputs, best.network, tested, job.device)
    outcome = TrainingOutcome(job, plan, dataset, loop, validation, best.network, test)
    for finding in outcome.findings:
        feedback.info(finding)
    for warning in outcome.warnings:
        feedback.warn(warning)
    page = training_report(outcome, feedback) if job.report else None
    with staged_reports(feedback, (page, job.report)):
        checkpoint.unlink(missing_ok=True)
    verdict = " ".join([*outcome.warnings, *outcome.findings])
    scores = outcome.psnr, outcome.gain_db, outcome.improvement_db
    report = absolute_path(job.report)
    return TrainResult(str(output), *scores, run.step, dataset.dropped, verdict, report)


def _test_pictures(inputs: PictureInputs, plan: Plan) -> list[int]:
    """Return the test set, without what the model to fine-tune has been trained on."""
    unseen = inputs.pictures.unseen(plan.start.pictures if plan.start else ())
    if not (tested := [index for index in inputs.members(TEST) if unseen[index]]):
        raise FinescaleError(
            "The model to fine-tune was trained on all the test pictures; use the SEED that it "
            "had, or give others as TEST."
        )
    return tested


def _score_test_pictures(
    inputs: PictureInputs, network: Network, tested: list[int], device: str
) -> PictureScores:
    model = model_from_network(copy.deepcopy(network), THIS_MODEL, device)
    models, feedback = {THIS_MODEL: model, BASELINE: None}, inputs.feedback
    return score_pictures(
        inputs.pictures,
        tested,
        lambda index: restore_picture(*inputs.read_pair(index), models, feedback),
        picture_scorer(inputs.pictures),
        feedback,
        (0.97, 0.99),
    )


class _BestModelWriter:
    """Writes the best weights whenever they change, so that a cancel or a crash leaves them."""

    def __init__(self, plan: Plan, output: Path, feedback: Feedback) -> None:
        self._plan, self._output, self._feedback = plan, output, feedback
        self.network = copy.deepcopy(plan.network)
        self.step: int | None = None

    def publish(self, loop: TrainingLoop) -> None:
        """Write the model file, unless it already holds the loop's best weights."""
        plan, step = self._plan, loop.run.best.step
        if step == self.step:
            return
        self.network.load_state_dict(loop.best_weights)
        credit = plan.start.metadata.get("credits", "") if plan.start else ""
        origin = f"from {plan.start.name}" if plan.start else "from scratch"
        imagery, seen = pluralise(len(plan.inputs.fine), "raster"), []
        if isinstance(plan.inputs, PictureInputs):
            seen = plan.inputs.hashes(plan.inputs.members(TRAINING, VALIDATION))
            imagery = pluralise(len(seen), "picture")
        seen = sorted({*seen, *(plan.start.pictures if plan.start else ())})
        description = f"{imagery}; {step} steps {origin}; {loop.trainer.recipe}"
        names = band_names(plan.inputs.first.coarse)
        name = self._output.stem.encode(errors="replace").decode()
        with atomic_output(str(self._output), self._feedback) as draft:
            save_model(draft, self.network, name, credit, description, names, seen)
        self.step = step
