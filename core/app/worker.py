"""The engine as another process: it runs jobs one at a time, and ends when its input does."""

from __future__ import annotations

import os
import signal
import traceback
from contextlib import suppress
from dataclasses import asdict
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any, BinaryIO, NoReturn

from ..base import messages
from ..base.errors import CancelledError, FinescaleError, unexpected_error_message
from ..base.feedback import Feedback
from ..base.process import use_one_blas_thread
from ..jobs.registry import JOBS
from . import engine
from .watchdog import Watchdog


class _PipeFeedback(Feedback):
    """Sends one job's progress and messages to the bridge."""

    def __init__(self, pipe: BinaryIO, watchdog: Watchdog) -> None:
        self._pipe, self._watchdog, self._lock = pipe, watchdog, Lock()
        self.cancelled = False

    def send(self, kind: str, **content: Any) -> None:
        # If the bridge is gone, the end of the input stops the job.
        with self._lock, suppress(OSError):
            self._pipe.write(messages.encode(kind, **content))
            self._pipe.flush()

    def progress(self, share: float, text: str) -> None:
        self.send("progress", share=share, text=text)

    def info(self, text: str) -> None:
        self.send("info", text=text)

    def warn(self, text: str) -> None:
        self.send("warning", text=text)

    def scratch(self, folder: str) -> None:
        self._watchdog.scratch(folder)
        self.send("scratch", folder=folder)

    def is_cancelled(self) -> bool:
        return self.cancelled or self._watchdog.is_cancelled()

    def check(self) -> None:
        if self.cancelled:
            raise CancelledError
        self._watchdog.check()


_Jobs = SimpleQueue[tuple[dict[str, Any], _PipeFeedback] | None]


def serve() -> NoReturn:
    """Run the jobs that arrive on standard input as JSON lines, and answer on standard output.

    The end of the input acts as SIGTERM does: the job stops, and keeps what can be resumed.
    """
    use_one_blas_thread()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    watchdog = Watchdog([signal.SIGTERM])
    # The pipes move off the standard streams. Libraries that print then cannot corrupt a message,
    # and on Windows a thread that waits on standard input cannot block the loading of DLLs.
    inbox, outbox = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    jobs: _Jobs = SimpleQueue()
    Thread(target=_read_requests, args=(inbox, outbox, jobs, watchdog), daemon=True).start()
    while not watchdog.is_cancelled() and (job := jobs.get()):
        _run_job(*job, watchdog)
    watchdog.exit()


def _read_requests(inbox: BinaryIO, outbox: BinaryIO, jobs: _Jobs, watchdog: Watchdog) -> None:
    feedback = _PipeFeedback(outbox, watchdog)
    for message in map(messages.decode, inbox):
        if message["kind"] == "job":
            feedback = _PipeFeedback(outbox, watchdog)
            jobs.put((message, feedback))
        else:
            feedback.cancelled = True
    signal.raise_signal(signal.SIGTERM)
    jobs.put(None)


def _run_job(request: dict[str, Any], feedback: _PipeFeedback, watchdog: Watchdog) -> None:
    try:
        os.chdir(request["folder"])
        result = engine.run(JOBS[request["name"]](**request["fields"]), feedback)
        feedback.send("result", fields=asdict(result))
    except CancelledError:
        # After SIGTERM the process ends unanswered, so that the bridge gives it no other job.
        if not watchdog.is_cancelled():
            feedback.send("cancelled")
    except FinescaleError as error:
        feedback.send("error", text=error.message, details="")
    except Exception as error:  # noqa: BLE001
        feedback.send("error", text=unexpected_error_message(error), details=traceback.format_exc())
