"""Running a job in this process."""

from __future__ import annotations

import importlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ..base.errors import is_out_of_memory, translate_errors
from ..base.feedback import Feedback
from ..base.process import keep_freed_memory
from ..jobs.job import Job

_CORE = __package__.rpartition(".")[0]


def run(job: Job, feedback: Feedback | None = None) -> Any:
    """Return the job's result, or raise `FinescaleError`. Only what the job needs is imported."""
    keep_freed_memory()
    module, function = job.runner.split(":")
    feedback = feedback or Feedback()
    with translate_errors(), _forward_log(feedback):
        if job.public and not job.checks_itself:
            # Not at the top: this module must load in QGIS, and in an engine that lacks a library.
            from ..sources.preflight import check_job

            check_job(job)
        try:
            return getattr(importlib.import_module(f"{_CORE}.{module}"), function)(job, feedback)
        except RuntimeError as error:
            if not hasattr(job, "device") or is_out_of_memory(error):
                raise
            return _finish_on_cpu(job, error, feedback)


def _finish_on_cpu(job: Any, error: RuntimeError, feedback: Feedback) -> Any:
    """Run a job again on the CPU, from its checkpoint; raise `error` if no GPU can have caused it.

    That takes a new process. After a fault every call to CUDA fails, and PyTorch makes some even
    for training on the CPU.
    """
    from ..models.backend import health
    from .new_process import run_without_gpu

    gpu = health.tried_gpu()
    if gpu is None or (job.device == "cpu" and gpu.type != "cuda"):
        raise error
    health.report_fault(gpu, error)
    return run_without_gpu(replace(job, device="cpu"), feedback)


@contextmanager
def _forward_log(feedback: Feedback) -> Iterator[None]:
    """Send what the engine's modules log to `feedback`, since networks run without one."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            send = feedback.warn if record.levelno >= logging.WARNING else feedback.info
            send(record.getMessage())

    logger, handler = logging.getLogger(_CORE), Handler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
