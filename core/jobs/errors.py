"""The errors that users see."""


class FinescaleError(Exception):
    """A failure told in one sentence: its cause, and what to do about it."""


class CancelledError(FinescaleError):
    """The user stopped the job."""

    def __init__(self, message: str = "Cancelled.") -> None:
        super().__init__(message)
