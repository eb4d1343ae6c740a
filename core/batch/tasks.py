"""The tasks of a batch. They run the same in this process and on a cluster's workers."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..base.errors import CancelledError, FinescaleError, translate_errors, unexpected_error_message
from ..base.feedback import Feedback, ForwardingFeedback
from ..io.outputs import explain_write_errors
from ..jobs.lakes import DetectLakes
from ..jobs.superres import Superresolve
from ..models.catalogue import load_model
from ..models.model import Model
from ..raster.windows import Window
from ..superres.run import superresolve
from .lake_layers import mark_written


class ModelId(NamedTuple):
    """A model's name and the hash of its weights, so that a cluster's client need not load it."""

    name: str
    sha256: str

    @classmethod
    def of(cls, model: Model) -> ModelId:
        """Return the id of a loaded model."""
        return cls(model.name, model.sha256)


class SuperresolveTask(NamedTuple):
    """Super-resolves one window of a scene, in input pixels, and adds `tags` to the outputs."""

    job: Superresolve
    window: Window
    tags: Mapping[str, str]

    def run(self, model: Callable[[], Model], feedback: Feedback) -> None:
        """Write the job's rasters with the model that `model()` returns."""
        for output in filter(None, (self.job.output, self.job.class_map, self.job.error)):
            with explain_write_errors(Path(output).parent):
                Path(output).parent.mkdir(exist_ok=True)
        superresolve(self.job, feedback, model(), self.window, self.tags)


class LakesTask(NamedTuple):
    """Detects the lakes in a window of a scene, and adds `tags` to the layer's metadata."""

    job: DetectLakes
    window: Window
    guided: bool
    tags: Mapping[str, str]

    def run(self, model: Callable[[], Model], feedback: Feedback) -> None:
        """Write the job's layer of lakes."""
        from ..lakes.detect.run import detect_lakes

        def load(name: str, file: str | None, scale: int, device: str) -> Model:
            return model() if scale == self.job.scale else load_model(name, file, scale, device)

        detect_lakes(self.job, feedback, self.tags, self.window, self.guided, load)
        mark_written(Path(str(self.job.output)))


Task = SuperresolveTask | LakesTask


@dataclass
class TaskResult:
    """How long a task took, its warnings, and its error message (empty if it succeeded)."""

    seconds: float = 0.0
    failure: str = ""
    warnings: list[str] = field(default_factory=list)


Finished = tuple[int, Task, TaskResult]
"""A task that has ended, after its priority and before its result."""


class TaskFeedback(ForwardingFeedback):
    """Collects a task's warnings in `result`, and keeps its lines out of the log."""

    def __init__(self, outer: Feedback, span: tuple[float, float] = (0.0, 1.0)) -> None:
        super().__init__(outer, span)
        self.result = TaskResult()

    def info(self, text: str) -> None:
        """Drop the line."""

    def warn(self, text: str) -> None:
        """Keep the warning in `result`."""
        self.result.warnings.append(text)


@contextmanager
def capture_failure(feedback: Feedback, report: Callable[[TaskResult], None]) -> Iterator[Feedback]:
    """Yield a feedback for the block, then call `report` with its time, warnings and error.

    `report` is called after a success too. Errors are swallowed, so that one bad scene does not
    stop the batch; only a cancel is raised, and it is not reported.
    """
    task_feedback, started = TaskFeedback(feedback), time.monotonic()
    result = task_feedback.result
    try:
        with translate_errors():
            yield task_feedback
    except CancelledError:
        raise
    except FinescaleError as error:
        result.failure = str(error)
    except Exception as error:  # noqa: BLE001
        result.failure = unexpected_error_message(error)
    result.seconds = time.monotonic() - started
    report(result)


def run_task(task: Task, model: Callable[[], Model], feedback: Feedback) -> TaskResult:
    """Run a task, and return its result instead of raising its error. A cancel is raised."""
    results: list[TaskResult] = []
    with capture_failure(feedback, results.append) as within:
        task.run(model, within)
    return results[0]
