"""The runner of `experiment`."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from ..base.errors import FinescaleError
from ..base.feedback import Feedback
from ..io.checks import absolute_path
from ..io.reports.publish import staged_reports
from ..io.scratch import scratch_folder
from ..jobs.experiment import Experiment, ExperimentResult
from ..jobs.imagery import SceneOptions
from ..jobs.quality import BASELINE
from ..jobs.superres import SHIPPED_MODELS
from ..training.choices import shipped_model
from ..training.data.inputs import open_imagery
from ..training.data.pictures import takes_pictures
from .ground import ground_study
from .pictures import picture_study
from .report import experiment_report, list_findings, list_warnings
from .results import Results
from .study import Study
from .tables import summary_table
from .trials import TrialRunner, plan_trials
from .variants import plan_variants


def experiment(job: Experiment, feedback: Feedback) -> ExperimentResult:
    """Train and score every network of the job, and write the summary and the report."""
    variants = plan_variants(job)
    study = picture_study(job, feedback) if takes_pictures(job) else _read_rasters(job, feedback)
    trials = plan_trials(job, variants, study)
    if not trials:
        raise FinescaleError(
            "There is nothing to train; choose ARCHITECTURES, and turn PER_STRATUM off if no "
            "stratum has tiles both to train and to test on."
        )
    runner = TrialRunner(job, study, trials, feedback)
    results = Results(job, study, study.examples(trials[0].test), feedback)
    feedback.progress(0.03, "Scoring the baselines")
    results.add_baseline(BASELINE, None)
    for name in filter(job.architectures.__contains__, SHIPPED_MODELS):
        results.add_baseline(name, shipped_model(study.pair.scale, name).network.to(runner.device))

    with _model_folder(job, runner.temporary_files, feedback) as folder:
        marks = np.linspace(0.03, 0.95, len(trials) + 1).tolist()
        for trial, span in zip(trials, pairwise(marks)):
            network, record = runner.run_trial(trial, folder, span)
            feedback.progress(span[1], f"Scoring on the test {study.unit}s")
            results.add(network, record)
        feedback.progress(marks[-1], "Drawing the report")
        findings, warnings = list_findings(results), list_warnings(results)
        for warning in warnings:
            feedback.warn(warning)
        summary, device = [*findings, *warnings], runner.device.type
        report = experiment_report(job, results, summary, device, feedback) if job.report else None
        with staged_reports(feedback, (report, job.report), (summary_table(results), job.summary)):
            feedback.info(" ".join(findings))
    outputs = map(absolute_path, (job.summary, job.report, job.models))
    return ExperimentResult(" ".join(findings), *outputs)


def _read_rasters(job: Experiment, feedback: Feedback) -> Study:
    with ExitStack() as stack:
        needed, low = len(job.bands or ()), None
        fine = stack.enter_context(open_imagery(job.input, feedback, SceneOptions.of(job), needed))
        if job.low_res:
            low = stack.enter_context(open_imagery(job.low_res, feedback, SceneOptions(), needed))
        return ground_study(job, fine, low, feedback)


@contextmanager
def _model_folder(job: Experiment, files: list[Path], feedback: Feedback) -> Iterator[Path]:
    """Yield MODELS, or else a folder beside the outputs that lasts until they are written."""
    beside = job.summary or job.report
    if not (job.models or beside):
        with scratch_folder(Path(tempfile.gettempdir()), feedback) as folder:
            yield folder
        return
    folder = Path(job.models or Path(str(beside)).with_suffix(".models"))
    theirs = bool(job.models) and folder.is_dir()
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise FinescaleError(
            f"The folder {folder} cannot be made ({error.strerror}); choose another as MODELS."
        ) from error
    try:
        yield folder
        for file in files:
            file.unlink(missing_ok=True)
    finally:
        if not theirs:
            with suppress(OSError):
                folder.rmdir()
