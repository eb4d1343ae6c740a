"""`train` with START_FROM a guided model: adapting it to the user's scenes."""

from __future__ import annotations

import copy
import hashlib
import time
from collections.abc import Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from ...base.errors import FinescaleError
from ...base.feedback import Feedback, Progress
from ...io.checks import absolute_path, check_raster_size
from ...io.outputs import atomic_output
from ...io.reports.formatting import join_with_and, pluralise
from ...io.reports.page import Report, Section
from ...io.reports.publish import staged_reports
from ...io.reports.tables import Table
from ...jobs.imagery import SceneOptions
from ...jobs.training import GUIDED_MODEL, Train, TrainResult
from ...jobs.values import RasterInput
from ...models.backend.devices import set_torch_threads
from ...models.guided import GUIDED_FILE, is_guided_file
from ...models.modelfile import read_model_file, save_model
from ...networks.architectures.guided.network import GuidedNet
from ...networks.layers import bicubic
from ...raster.base import Cropped, Raster
from ...raster.in_memory import ArrayRaster
from ...sources.reader import read_header
from ...sources.scene import open_scene
from ..data.inputs import expand_folders
from ..fit.checkpoints import read_checkpoint, write_checkpoint
from .examples import Example
from .fit import GuidedTrainer, squared_errors
from .pairs import by_native_grid, resolution_pairs, split_bands, varied

_USED = {
    "input", "output", "start_from", "scale", "minutes", "steps", "rate", "seed", "device",
    "report", "sensor", "nodata", "mask", "bands", "features",
}  # fmt: skip
_RATE = 1e-3
_MAX_EXAMPLES = 200
_WINDOW = 28
"""The side of the windows that are cut from the scenes, in coarse pixels."""
_VALIDATION_STEPS = 100
_MIN_IMPROVEMENT_DB = 0.02


def starts_from_guided(job: Train) -> bool:
    """Return whether the job fine-tunes the shipped guided model, or one made from it."""
    start = job.start_from
    return start == GUIDED_MODEL or bool(start and Path(start).is_file() and is_guided_file(start))


def adapt_guided(job: Train, output: Path, feedback: Feedback) -> TrainResult:
    """Fine-tune a guided model by Wald's protocol, and write its best weights to `output`.

    A checkpoint beside the output lets the same job resume after a cancel or a crash.
    """
    _check_parameters(job)
    set_torch_threads(1)
    start = read_model_file(
        GUIDED_FILE if job.start_from == GUIDED_MODEL else Path(f"{job.start_from}")
    )
    network = cast(GuidedNet, start.network)
    training, validation = _examples(job, feedback)
    trainer = GuidedTrainer(network, training, job.rate or _RATE, job.seed)
    best, before = copy.deepcopy(network), _psnr(network, validation)
    run: Any = {"step": 0, "seconds": 0.0, "best_step": 0, "best_psnr": before}
    identity = repr((replace(job, report=None), start.sha256, before)).encode(errors="replace")
    checkpoint = output.with_name(f"guided.{hashlib.sha256(identity).hexdigest()[:12]}.checkpoint")
    if checkpoint.exists():
        with read_checkpoint(checkpoint) as (groups, run):
            network.load_state_dict(groups["network"])
            best.load_state_dict(groups["best"])
        feedback.info(f"Resuming from step {run['step']:,}.")

    def share_done() -> float:
        done = run["step"] / job.steps if job.steps else run["seconds"] / (job.minutes * 60)
        return min(float(done), 1.0)

    def publish() -> None:
        description = f"{len(training)} windows; {run['best_step']} steps from {start.name}"
        name = output.stem.encode(errors="replace").decode()
        with atomic_output(str(output), feedback) as draft:
            save_model(draft, best, name, start.metadata.get("credits", ""), description)

    progress = Progress(feedback, 1, "Training", (0.1, 0.97))
    progress.advance(share_done())
    while (done := share_done()) < 1:
        began = time.monotonic()
        trainer.step(run["step"], done)
        run.update(step=run["step"] + 1, seconds=run["seconds"] + time.monotonic() - began)
        if run["step"] % _VALIDATION_STEPS == 0 or share_done() == 1:
            if (psnr := _psnr(network, validation)) > run["best_psnr"]:
                best.load_state_dict(network.state_dict())
                run.update(best_step=run["step"], best_psnr=psnr)
                publish()
            states = {"network": network.state_dict(), "best": best.state_dict()}
            write_checkpoint(checkpoint, states, run, feedback)
        progress.advance(share_done() - done)
    publish()

    psnr, baseline = run["best_psnr"], _psnr(None, validation)
    findings = [
        f"On ground held back from training, the model scores {psnr - baseline:+.2f} dB against "
        f"bicubic and {psnr - before:+.2f} dB against {start.name}, where it began.",
        f"It trained for {pluralise(run['step'], 'step')}, and the weights of step "
        f"{run['best_step']:,} were kept.",
    ]
    for finding in findings:
        feedback.info(finding)
    if psnr - before < _MIN_IMPROVEMENT_DB:
        findings.insert(0, f"The result is no better in PSNR than {start.name}: keep using that.")
        feedback.warn(findings[0])
    rows = [("bicubic", baseline), (start.name, before), (output.stem, psnr)]
    table = Table("Validation by Wald's protocol", ("Model", "PSNR (dB)"), rows)
    page = Report("Guided model", findings, [Section("Scores", [table])])
    with staged_reports(feedback, (page, job.report)):
        checkpoint.unlink(missing_ok=True)
    scores, verdict = (psnr, psnr - baseline, psnr - before), " ".join(findings)
    return TrainResult(str(output), *scores, run["step"], 0, verdict, absolute_path(job.report))


def _check_parameters(job: Train) -> None:
    changed = (field for field in fields(job) if getattr(job, field.name) != field.default)
    if unused := [field.name.upper() for field in changed if field.name not in _USED]:
        raise FinescaleError(
            f"A guided model learns from each scene's own bands; leave out {join_with_and(unused)}."
        )


def _examples(job: Train, feedback: Feedback) -> tuple[list[Example], list[Example]]:
    """Return examples for training and, from a fifth of the windows, for validation."""
    rasters, rng = expand_folders(job.input), np.random.default_rng(job.seed)
    rasters = rasters[:: -(-len(rasters) // _MAX_EXAMPLES)]
    progress = Progress(feedback, len(rasters), "Reading", (0.0, 0.1))
    found: list[Example] = []
    for given in rasters:
        found += _examples_of(given, job, _MAX_EXAMPLES // len(rasters), rng, feedback)
        progress.advance()
    if len(found) < 2:
        raise FinescaleError(
            "A guided model needs at least two clear areas with two or more bands, each "
            f"{_WINDOW} of its coarsest pixels times SCALE across; give more or larger imagery."
        )
    return [each for index, each in enumerate(found) if index % 5], found[::5]


def _examples_of(
    given: RasterInput, job: Train, count: int, rng: np.random.Generator, feedback: Feedback
) -> Iterator[Example]:
    """Yield up to `count` examples from windows of one scene that do not overlap.

    Its finest bands guide the next coarser ones, or else some of its bands guide the others.
    """
    header, ratio = read_header(given), job.scale or 2
    check_raster_size(given.label, header.grid.window, header.band_count)
    with open_scene(given, feedback, SceneOptions.of(job)) as scene:
        factors = sorted(by_native_grid(scene))
        if len(scene.data_bands) < 2:
            return
        side = _WINDOW * ratio * factors[min(1, len(factors) - 1)]
        windows = [tile for tile in scene.grid.window.tiles(side) if tile.shape == (side, side)]
        for index in rng.permutation(len(windows))[: 3 * count]:
            feedback.check()
            crop: Raster = Cropped(scene, windows[index])
            pairs = resolution_pairs(crop)
            pair = pairs[min(pairs)] if pairs else split_bands(ArrayRaster.of(crop), rng)
            if not (np.isfinite(pair.truth.values).all() and np.isfinite(pair.guide.values).any()):
                continue
            if example := Example.of(varied(pair, ratio, rng), ratio, 1.0, feedback):
                yield example
                if not (count := count - 1):
                    return


@torch.no_grad()
def _psnr(network: GuidedNet | None, examples: list[Example]) -> float:
    """Return the mean PSNR of the examples' bands, for `network` or else for bicubic."""
    scores = []
    for example in examples:
        truth = example.truth
        if network:
            errors = squared_errors(network, example)
        else:
            errors = (
                (bicubic(example.coarse, example.sensor.ratio) - truth).square().mean((1, 2, 3))
            )
        span = truth.amax((1, 2, 3)) - truth.amin((1, 2, 3))
        scores.append(10 * (span.square() / errors).log10())
    return float(torch.cat(scores).mean())
