"""Hidden scratch folders beside an output, each locked by the process that uses it."""

from __future__ import annotations

import os
import secrets
import shutil
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from ..base.errors import TerminatedError
from ..base.feedback import Feedback
from ..base.files import MAX_PATH, extended_length
from ..base.messages import CANCEL_GRACE_SECONDS, RESUMABLE_MARKER, is_resumable

MAX_AGE_SECONDS = 7 * 24 * 3600
"""A scratch folder that has not been modified for this long is deleted."""


def _short_hash(name: str) -> str:
    return f"{zlib.crc32(os.fsencode(name)):08x}"


_PREFIX = ".finescale-"
# Locks on a shared drive may not reach other computers, so each trusts only its own.
_HOST_PREFIX = f"{_PREFIX}{_short_hash(socket.gethostname())}-"
_LOCK, _LOCKED = ".lock", ".locked"
_ADDED_CHARACTERS = 80
"""The most that a scratch folder and a working file's ending add to the path of an output."""


@contextmanager
def scratch_folder(
    parent: Path, feedback: Feedback, output: str = "", key: str = ""
) -> Iterator[Path]:
    """Yield a locked hidden folder in `parent`, and delete it afterwards.

    With a resume `key`, it is the folder that a killed run left for the file name `output`, if
    there is one. A folder that is marked resumable survives a `TerminatedError`.
    """
    if len(os.path.abspath(parent / output)) + _ADDED_CHARACTERS > MAX_PATH:
        parent = extended_length(parent)
    with ExitStack() as locks:
        candidates = _resumable_folders(parent, output, key) if key else []
        folder = next((folder for folder in candidates if _lock_if_abandoned(folder, locks)), None)
        folder = folder or _create(parent, _prefix(output, key), locks)
        keep = False
        try:
            feedback.scratch(str(folder))
            yield folder
        except TerminatedError:
            keep = is_resumable(folder)
            raise
        finally:
            if not keep:
                _remove(folder, locks)


def mark_resumable(folder: Path) -> None:
    """Mark a scratch folder to be kept if its process is killed."""
    (folder / RESUMABLE_MARKER).touch()


def resumable_bytes(parent: Path, output: str, key: str) -> int:
    """Return the bytes that a killed run with this `key` has written for the file name `output`."""
    with suppress(OSError):
        for folder in _resumable_folders(extended_length(parent), output, key):
            return sum(file.stat().st_size for file in folder.iterdir())
    return 0


def remove_abandoned(parent: Path, output: str = "", key: str = "") -> None:
    """Delete the scratch folders of dead runs in `parent`, except recent resumable ones.

    Resumable work on the file name `output` under another `key` is deleted too.
    """
    if any(part.startswith(_PREFIX) for part in parent.parts):
        return
    for folder in _scratch_folders(parent):
        with suppress(OSError), ExitStack() as locks:
            name = folder.name
            has_lock = name.startswith(_HOST_PREFIX) and (folder / _LOCKED).exists()
            outdated = name.startswith(_prefix(output)) and not name.startswith(
                _prefix(output, key)
            )
            if (has_lock and (outdated or not is_resumable(folder))) or _is_stale(folder):
                if has_lock:
                    locks.enter_context(FileLock(folder / _LOCK, timeout=0))
                _remove(folder, locks)


def remove_unlocked(parent: Path) -> None:
    """Delete every scratch folder in `parent` that is not locked, whichever computer made it."""
    for folder in _scratch_folders(parent):
        with suppress(OSError, NotImplementedError), ExitStack() as locks:
            locks.enter_context(FileLock(folder / _LOCK, timeout=0))
            _remove(folder, locks)


def _scratch_folders(parent: Path) -> list[Path]:
    return list(extended_length(parent).glob(f"{_PREFIX}*.part"))


def _prefix(output: str, key: str | None = None) -> str:
    return f"{_HOST_PREFIX}{_short_hash(output)}-" + ("" if key is None else f"{key[:16]}-")


def _resumable_folders(parent: Path, output: str, key: str) -> list[Path]:
    return list(filter(is_resumable, parent.glob(f"{_prefix(output, key)}*.part")))


def _create(parent: Path, prefix: str, locks: ExitStack) -> Path:
    # Not mkdtemp: on Windows it retries without end in a folder that is read-only.
    folder = parent / f"{prefix}{secrets.token_hex(4)}.part"
    folder.mkdir()
    # On a drive that has no locks the folder stays unmarked, and no other run takes it.
    with suppress(OSError, NotImplementedError):
        locks.enter_context(FileLock(folder / _LOCK))
        (folder / _LOCKED).touch()
    return folder


def _lock_if_abandoned(folder: Path, locks: ExitStack) -> bool:
    """Lock a resumable folder if its process is dead; a worker outlives QGIS by a moment."""
    with suppress(OSError), ExitStack() as trial:
        if (folder / _LOCKED).exists():
            trial.enter_context(FileLock(folder / _LOCK, timeout=2 * CANCEL_GRACE_SECONDS))
            if is_resumable(folder):
                locks.enter_context(trial.pop_all())
                return True
            _remove(folder, trial)
    return False


def _remove(folder: Path, locks: ExitStack) -> None:
    """Delete a folder. Windows needs its lock released first, so it is unmarked before that."""
    with suppress(OSError):
        (folder / RESUMABLE_MARKER).unlink(missing_ok=True)
    locks.close()
    shutil.rmtree(folder, ignore_errors=True)


def _is_stale(folder: Path) -> bool:
    touched = max(path.stat().st_mtime for path in (folder, *folder.iterdir()))
    return time.time() - touched > MAX_AGE_SECONDS
