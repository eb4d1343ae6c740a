"""Hidden working folders beside an output. Their owner holds a lock for as long as it lives."""

from __future__ import annotations

import shutil
import socket
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from .jobs.feedback import Feedback

# Locks on a shared drive may not reach other computers, so each clears up only after itself.
_PREFIX = f".finescale-{zlib.crc32(socket.gethostname().encode()):08x}-"
_LOCK, _LOCKED = ".lock", ".locked"


@contextmanager
def scratch_folder(parent: Path, feedback: Feedback) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(".part", _PREFIX, parent) as name, ExitStack() as held:
        feedback.scratch(name)
        folder = Path(name)
        # On a drive that has no locks, the folder stays unmarked and is never taken for abandoned.
        with suppress(OSError, NotImplementedError):
            held.enter_context(FileLock(folder / _LOCK))
            (folder / _LOCKED).touch()
        yield folder


def clear_abandoned(parent: Path) -> None:
    """Remove the working folders of runs that were killed before they could do so."""
    for marker in list(parent.glob(f"{_PREFIX}*.part/{_LOCKED}")):
        with suppress(OSError):
            lock = FileLock(marker.with_name(_LOCK))
            lock.acquire(blocking=False)
            lock.release()
            shutil.rmtree(marker.parent, ignore_errors=True)
