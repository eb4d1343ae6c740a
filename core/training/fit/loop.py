"""The one training loop. It works on arrays, and needs only PyTorch, NumPy and safetensors."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from ...base.errors import FinescaleError
from ...base.feedback import Feedback, Progress
from ...base.parallel import thread_map
from ...models.backend.devices import as_memory_error
from ..data.batches import Batch
from .checkpoints import read_checkpoint, write_checkpoint
from .limits import cancellable
from .trainer import Trainer

_ROUNDS = 30
_ROUND_STEPS = (20, 1000)
_MAX_ROUND_SECONDS = 120
_TRAINING_PER_PAUSE = 6
"""Under a time budget, training runs at least this many times as long as each validation."""
_REUSE_GAP = 16
_DIVERGED = 1000
"""A validation loss of this many times the first will not recover."""


class DivergedError(FinescaleError):
    """The loss is not a number, or has grown too far to recover."""

    def __init__(self, step: int) -> None:
        super().__init__(f"Training diverged at step {step:,}; set a lower RATE.")


class Sampler(Protocol):
    """A source of training batches."""

    def batch(self, count: int, rng: np.random.Generator, number: int) -> Batch:
        """Return `count` pairs drawn with `rng`, as batch `number` of a run."""


class Score(NamedTuple):
    """A validation's PSNR in dB and its loss. The weights with the lowest loss are kept."""

    psnr: float
    loss: float


class ValidationRound(NamedTuple):
    """One validation: when it was, the mean training loss since the last one, and its score."""

    step: int
    seconds: float
    training_loss: float | None
    psnr: float
    loss: float


@dataclass(frozen=True)
class Budget:
    """How long to train: `steps` if given, and else `seconds`. Only steps make a run repeatable."""

    steps: int | None = None
    seconds: float = 0.0

    @property
    def total(self) -> float:
        """The whole budget, in steps or in seconds."""
        return self.steps or self.seconds

    def spent(self, run: History | ValidationRound) -> float:
        """Return the steps or the seconds that the run had used by this point."""
        return run.step if self.steps else run.seconds

    def interval(self, pause: float) -> float:
        """Return the steps or seconds between validations, each of which takes `pause` seconds."""
        if self.steps:
            return int(np.clip(self.steps // _ROUNDS, *_ROUND_STEPS))
        return max(min(self.seconds / _ROUNDS, _MAX_ROUND_SECONDS), _TRAINING_PER_PAUSE * pause)


@dataclass
class History:
    """The steps and seconds trained so far, and each validation. Checkpoints store these fields."""

    step: int = 0
    seconds: float = 0.0
    rounds: list[ValidationRound] = field(default_factory=list)
    min_psnr: float | None = None
    """The PSNR in dB that the kept weights must reach, however low the loss of others is."""

    @property
    def best(self) -> ValidationRound:
        """The validation with the lowest loss among those that best meet `min_psnr`."""
        floor = -math.inf if self.min_psnr is None else self.min_psnr
        return min(self.rounds, key=lambda entry: (max(floor - entry.psnr, 0), entry.loss))


@dataclass
class TrainingLoop:
    """Trains, validates at intervals, and keeps the best weights.

    It resumes from `checkpoint` if that exists. After each validation it rewrites the checkpoint
    and calls `on_validation`.
    """

    trainer: Trainer
    sampler: Sampler
    validate: Callable[[], Score]
    budget: Budget
    checkpoint: Path
    seed: int = 0
    feedback: Feedback = field(default_factory=Feedback)
    uses: int = 1
    """How many times each batch is trained on, `_REUSE_GAP` steps apart."""
    on_validation: Callable[[TrainingLoop], None] = lambda loop: None
    run: History = field(default_factory=History)
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def fit(self, stage: str = "Training", span: tuple[float, float] = (0.0, 1.0)) -> History:
        """Train for what is left of the budget, and return the history.

        The network ends with its last weights; the best are in `best_weights`. Progress is reported
        as `stage`, between the two shares of `span`. Raises DivergedError.
        """
        # A GPU's steps are short, and limited by the time that Python takes.
        slow = self.trainer.modules if self.trainer.device.type == "cpu" else []
        with _explain_out_of_memory(), cancellable(slow, self.feedback):
            started = time.monotonic()
            if self.checkpoint.exists():
                self._resume()
            else:
                self._validate(None)
            self._pause = time.monotonic() - started
            left = self.budget.total - self.budget.spent(self.run)
            if left > 0:
                begin = span[1] - (span[1] - span[0]) * left / self.budget.total
                self._train(Progress(self.feedback, left, stage, (begin, span[1])))
        return self.run

    def _train(self, progress: Progress) -> None:
        run, budget = self.run, self.budget
        origin = time.monotonic() - run.seconds
        with self._batches() as batches:
            while budget.spent(run) < budget.total:
                until = min(budget.spent(run) + budget.interval(self._pause), budget.total)
                history = [(budget.spent(r) / budget.total, r.loss) for r in run.rounds]
                plateau, losses = self.trainer.recipe.schedule.plateau_factor(history), []
                while (before := budget.spent(run)) < until:
                    losses.append(self._step(next(batches), plateau))
                    run.step, run.seconds = run.step + 1, time.monotonic() - origin
                    progress.advance(budget.spent(run) - before)
                self._end_round(float(np.mean(losses)))
                self._pause = time.monotonic() - origin - run.seconds

    def _batches(self) -> AbstractContextManager[Iterator[Batch]]:
        """Draw ahead in a thread while a GPU works. A CPU has no core to spare for that."""
        steps = itertools.count(self.run.step)

        @lru_cache(_REUSE_GAP if self.uses > 1 else 0)
        def draw(number: int) -> Batch:
            rng = np.random.default_rng((self.seed, number))
            return self.sampler.batch(self.trainer.recipe.batch, rng, number)

        def batch(step: int) -> Batch:
            cycle, place = divmod(step, _REUSE_GAP)
            return draw(cycle // self.uses * _REUSE_GAP + place)

        if self.trainer.device.type == "cpu":
            return nullcontext(map(batch, steps))
        return thread_map(batch, steps, 1)

    def _step(self, batch: Batch, plateau: float) -> float:
        done, total = self.budget.spent(self.run), self.budget.total
        factor = self.trainer.recipe.schedule.factor(self.run.step, done, total)
        # A network that draws noise must draw the same after a resume.
        torch.default_generator.manual_seed(hash((self.seed, self.run.step)))
        loss = self.trainer.step(batch, done / total, factor, plateau)
        if not math.isfinite(loss):
            raise DivergedError(self.run.step)
        return loss

    def _end_round(self, training_loss: float) -> None:
        self._validate(training_loss)
        groups = {**self.trainer.state(), "best": self.best_weights}
        # This comes first, so that a disk without room for it fails before a model is replaced.
        write_checkpoint(self.checkpoint, groups, asdict(self.run), self.feedback)
        self.on_validation(self)

    def _validate(self, training_loss: float | None) -> None:
        run = self.run
        with self.trainer.weights_to_keep():
            score = self.validate()
            if run.rounds and not score.loss <= _DIVERGED * run.rounds[0].loss:
                raise DivergedError(run.step)
            run.rounds.append(ValidationRound(run.step, run.seconds, training_loss, *score))
            if run.best is run.rounds[-1]:
                weights = self.trainer.network.state_dict().items()
                self.best_weights = {key: value.to("cpu", copy=True) for key, value in weights}

    def _resume(self) -> None:
        with read_checkpoint(self.checkpoint) as (groups, record):
            self.trainer.restore(groups)
            self.best_weights = dict(groups["best"])
            self.run = history_from_json(record)
        self.feedback.info(f"Resuming from step {self.run.step:,} of {self.checkpoint.name}.")


def history_from_json(record: dict[str, Any]) -> History:
    """Return the history that was stored as `dataclasses.asdict` of it."""
    rounds = [ValidationRound(*entry) for entry in record["rounds"]]
    return History(record["step"], record["seconds"], rounds, record.get("min_psnr"))


@contextmanager
def _explain_out_of_memory() -> Iterator[None]:
    try:
        with as_memory_error():
            yield
    except MemoryError as error:
        raise FinescaleError("Training ran out of memory; lower BATCH, WIDTH or BLOCKS.") from error
