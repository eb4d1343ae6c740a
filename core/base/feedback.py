"""How a running job reports to whoever started it, and learns of a cancel."""

from __future__ import annotations

import time
import warnings

from .errors import CancelledError

_REPORT_INTERVAL_SECONDS = 0.1
_FIRST_ESTIMATE_SECONDS = 1.0


class Feedback:
    """Receives a job's progress and messages, and can cancel it. Subclass it to do either.

    By default warnings go to Python's `warnings`, the rest is ignored, and nothing is cancelled.
    """

    def progress(self, share: float, text: str) -> None:
        """Receive the fraction done, from 0 to 1, and a line with the stage and the time left."""

    def info(self, text: str) -> None:
        """Receive a line for the log."""

    def warn(self, text: str) -> None:
        """Receive a warning about the result."""
        warnings.warn(text, stacklevel=2)

    def scratch(self, folder: str) -> None:
        """Receive a working folder, to be removed if the job's process dies, unless resumable."""

    def is_cancelled(self) -> bool:
        """Return True to stop the job. It is asked often, and from any of the job's threads."""
        return False

    def check(self) -> None:
        """Raise `CancelledError` if the job has been cancelled."""
        if self.is_cancelled():
            raise CancelledError


class ForwardingFeedback(Feedback):
    """Passes everything on to `outer`, with progress scaled into `span`, a part of 0 to 1.

    Subclass it to drop or change one kind of message.
    """

    def __init__(self, outer: Feedback, span: tuple[float, float] = (0.0, 1.0)) -> None:
        self._outer, self._outer_span = outer, span

    def progress(self, share: float, text: str) -> None:
        """Forward the progress, scaled."""
        start, end = self._outer_span
        self._outer.progress(start + (end - start) * share, text)

    def info(self, text: str) -> None:
        """Forward the line."""
        self._outer.info(text)

    def warn(self, text: str) -> None:
        """Forward the warning."""
        self._outer.warn(text)

    def scratch(self, folder: str) -> None:
        """Forward the working folder."""
        self._outer.scratch(folder)

    def is_cancelled(self) -> bool:
        """Return whether `outer` is cancelled."""
        return self._outer.is_cancelled()

    def check(self) -> None:
        """Raise what `outer` raises."""
        self._outer.check()


class Progress:
    """Counts the work of one stage of a job, reports it with the time left, and checks for a
    cancel.

    `total` is in any unit of work, `stage` is the text shown, and `span` is the part of the job's
    progress, within 0 to 1, that this stage fills.
    """

    def __init__(
        self, feedback: Feedback, total: float, stage: str, span: tuple[float, float] = (0.0, 1.0)
    ) -> None:
        self._feedback, self._total, self._stage, self._span = feedback, total, stage, span
        self._done = 0.0
        self._started = self._reported = time.monotonic()
        feedback.check()
        feedback.progress(span[0], stage)

    def advance(self, work: float = 1) -> None:
        """Count `work` more units as done. Raises `CancelledError` after a cancel."""
        self._feedback.check()
        self._done += work
        now = time.monotonic()
        if now - self._reported < _REPORT_INTERVAL_SECONDS and self._done < self._total:
            return
        self._reported = now
        share = min(self._done / self._total, 1.0)
        text = self._stage
        if now - self._started >= _FIRST_ESTIMATE_SECONDS and 0 < share < 1:
            text += f", about {_format_duration((now - self._started) * (1 - share) / share)} left"
        start, end = self._span
        self._feedback.progress(start + (end - start) * share, text)


def _format_duration(seconds: float) -> str:
    if seconds < 57.5:
        return f"{max(round(seconds / 5) * 5, 5)} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
