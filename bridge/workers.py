"""Pools of warm engine processes, and the one that Processing's algorithms share."""

from __future__ import annotations

import threading
from typing import Any
from weakref import WeakSet

from ..core.base.errors import CancelledError
from ..core.base.feedback import Feedback
from ..core.base.messages import CANCEL_GRACE_SECONDS
from ..core.jobs.job import Job
from .locate import engine_python
from .worker import Worker

_MAX_IDLE = 2
_pools: WeakSet[WorkerPool] = WeakSet()


class WorkerPool:
    """Engine processes that stay warm between jobs. A job that finds none idle starts one.

    A process is killed if its job has not stopped `grace` seconds after a cancel. Any thread may
    call any method.
    """

    def __init__(self, grace: float) -> None:
        self._grace, self._lock, self._closed = grace, threading.Lock(), False
        self._idle: list[Worker] = []
        self._busy: list[Worker] = []
        _pools.add(self)

    @property
    def pid(self) -> int | None:
        """The id of one of its processes, or None if it has none."""
        with self._lock:
            return next((worker.pid for worker in self._busy + self._idle), None)

    def run(self, job: Job, feedback: Feedback) -> Any:
        """Run a job on the engine and return its result. It blocks, so call it from a task."""
        worker = self._acquire(engine_python())
        try:
            return worker.run(job, feedback)
        finally:
            with self._lock:
                self._busy.remove(worker)
                # A job that was abandoned by an exception here may still be running.
                if worker.is_alive and not worker.is_busy and len(self._idle) < _MAX_IDLE:
                    self._idle.append(worker)
                else:
                    worker.stop()

    def stop_idle(self) -> None:
        """End the processes that are running no job."""
        with self._lock:
            while self._idle:
                self._idle.pop().stop()

    def stop_all(self, refuse_later_jobs: bool = False) -> None:
        """End every process; running jobs end as cancelled.

        With `refuse_later_jobs`, `run` raises `CancelledError` from then on.
        """
        with self._lock:
            self._closed |= refuse_later_jobs
            for worker in self._busy:
                worker.stop()
        self.stop_idle()

    def _acquire(self, python: str) -> Worker:
        with self._lock:
            if self._closed:
                raise CancelledError
            while self._idle and not (self._idle[-1].is_alive and self._idle[-1].python == python):
                self._idle.pop().stop()
            self._busy.append(self._idle.pop() if self._idle else Worker(python, self._grace))
            return self._busy[-1]


def release_engine(cancel_jobs: bool = False) -> bool:
    """End the idle processes of every pool, the docks' too, and return whether none is left.

    With `cancel_jobs`, end the busy ones as well. Windows cannot delete an engine that runs.
    """
    pools = list(_pools)
    for pool in pools:
        pool.stop_all() if cancel_jobs else pool.stop_idle()
    return all(pool.pid is None for pool in pools)


_shared = WorkerPool(CANCEL_GRACE_SECONDS)
run, stop_idle, stop_all = _shared.run, _shared.stop_idle, _shared.stop_all
