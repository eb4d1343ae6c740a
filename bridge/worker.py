"""One engine process, seen from QGIS."""

from __future__ import annotations

import subprocess  # nosec B404
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from ..core.base import messages
from ..core.base.errors import CancelledError, FinescaleError, TerminatedError
from ..core.base.feedback import Feedback
from ..core.base.version import ROOT
from ..core.jobs.job import Job
from ..resources import log_warning, tr
from . import children, host


class Worker:
    """An engine process that runs one job at a time, for one thread at a time.

    It is killed if a job has not stopped `grace` seconds after a cancel. `stop` may be called from
    any thread.
    """

    def __init__(self, python: str, grace: float = messages.CANCEL_GRACE_SECONDS) -> None:
        self.python = python
        self._grace = grace
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self._scratch: list[str] = []
        self._stopped = self.is_busy = False
        self._process, self._lines = children.start(
            [python, str(ROOT / "core" / "app" / "start_worker.py")],
            host.clean_environment(),
            stdin=subprocess.PIPE,
            stderr=self._stderr,
        )

    @property
    def pid(self) -> int:
        """The process's id."""
        return self._process.pid

    @property
    def is_alive(self) -> bool:
        """Whether the process is still running."""
        return self._process.poll() is None

    def run(self, job: Job, feedback: Feedback) -> Any:
        """Return the job's result. After an error or a cancel the worker is usable if alive."""
        self._scratch, self.is_busy = [], True
        self._send(messages.job_request(job.name, asdict(job)))
        deadline = None
        while True:
            if deadline is None and feedback.is_cancelled():
                self._send(messages.encode("cancel"))
                deadline = time.monotonic() + self._grace
            if deadline is not None and time.monotonic() > deadline and self.is_alive:
                self.stop()
            line = children.next_line(self._lines)
            if line == b"":
                raise self._exit_error()
            if line is not None and messages.is_message(line):
                message = messages.decode(line)
                self.is_busy = message["kind"] not in ("result", "error", "cancelled")
                if message["kind"] == "result":
                    self._scratch = []
                    return job.result(**message["fields"])
                self._dispatch(message, feedback)

    def stop(self) -> None:
        """End the process at once. A job that it was running ends as cancelled."""
        self._stopped = True
        self._process.kill()
        self._clean_up()

    def _dispatch(self, message: dict[str, Any], feedback: Feedback) -> None:
        if message["kind"] == "scratch":
            self._scratch.append(message["folder"])
        elif message["kind"] == "error":
            log_warning(message["details"])
        messages.relay(message, feedback)

    def _send(self, line: bytes) -> None:
        pipe = self._process.stdin
        # A dead process is noticed when its output ends.
        with suppress(OSError, ValueError):
            if pipe is not None:
                pipe.write(line)
                pipe.flush()

    def _exit_error(self) -> FinescaleError:
        if self._stopped:
            self._clean_up()
            return CancelledError()
        code = self._process.wait()
        self._stderr.seek(0)
        output = self._stderr.read().decode(errors="replace").strip()
        self._clean_up()
        log_warning(output)
        if code == messages.INTERRUPTED_STATUS:
            return TerminatedError(tr("The engine was ended from outside; run the job again."))
        if code == 1 and output:
            text = tr(
                "The engine at {python} did not start ({cause}); run 'Set up the engine' "
                "(finescale:setupengine) again."
            )
            return FinescaleError(text.format(python=self.python, cause=output.splitlines()[-1]))
        text = tr(
            "The engine stopped unexpectedly (exit code {code}), perhaps for lack of memory; "
            "close other programs and run the job again."
        )
        return FinescaleError(text.format(code=code))

    def _clean_up(self) -> None:
        self._process.wait()
        self._stderr.close()
        if self._process.stdin is not None:
            with suppress(OSError):
                self._process.stdin.close()
        messages.remove_scratch(self._scratch, keep_resumable=not self._stopped)
        self._scratch = []
