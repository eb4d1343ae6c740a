"""The warm engine processes. A job that finds none idle starts its own, so none waits."""

from __future__ import annotations

import threading
from typing import Any

from ..core.jobs.errors import FinescaleError
from ..core.jobs.feedback import Feedback
from ..core.jobs.job import Job
from .locate import engine_python
from .worker import Worker

_MOST_IDLE = 2

_lock = threading.Lock()
_idle: list[Worker] = []
_busy: set[Worker] = set()


def run(job: Job, feedback: Feedback) -> Any:
    """Run a job on the engine and return its result. It blocks, so call it from a task."""
    worker = _take(engine_python())
    settled = False
    try:
        result = worker.run(job, feedback)
        settled = True
    except FinescaleError:
        settled = True
        raise
    finally:
        _give_back(worker, settled)
    return result


def stop_idle() -> None:
    with _lock:
        stopping, _idle[:] = _idle[:], []
    for worker in stopping:
        worker.stop()


def stop_all() -> None:
    with _lock:
        stopping = list(_busy)
    for worker in stopping:
        worker.stop()
    stop_idle()


def _take(python: str) -> Worker:
    with _lock:
        while _idle:
            worker = _idle.pop()
            if worker.is_alive and worker.python == python:
                break
            worker.stop()
        else:
            worker = Worker(python)
        _busy.add(worker)
    return worker


def _give_back(worker: Worker, settled: bool) -> None:
    """Keep a worker warm, unless its job was abandoned and may still be running."""
    with _lock:
        _busy.discard(worker)
        if settled and worker.is_alive and len(_idle) < _MOST_IDLE:
            _idle.append(worker)
            return
    worker.stop()
