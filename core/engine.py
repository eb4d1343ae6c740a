"""Run a job in this process."""

from __future__ import annotations

import importlib
from typing import Any

from .jobs.errors import FinescaleError
from .jobs.feedback import Feedback
from .jobs.job import Job
from .process import keep_freed_memory


def run(job: Job, feedback: Feedback | None = None) -> Any:
    """Return the job's result, or raise `FinescaleError`. Only what the job needs is imported."""
    keep_freed_memory()
    module, function = job.runner.split(":")
    try:
        runner = getattr(importlib.import_module(f".{module}", __package__), function)
        return runner(job, feedback or Feedback())
    except ImportError as error:
        raise FinescaleError(
            f"The engine cannot load {error.name or 'a library'} ({error}); "
            "run 'Set up the engine' (finescale:setupengine) again."
        ) from error
    except MemoryError as error:
        raise FinescaleError(
            "The engine ran out of memory; close other programs or choose a smaller extent."
        ) from error
