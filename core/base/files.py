"""The limits that Windows puts on files: their names, their paths' length, and being in use."""

from __future__ import annotations

import ctypes
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

MAX_PATH = 259
"""The most characters in a path on Windows, unless it is an extended-length one."""

FORBIDDEN_IN_NAMES = '<>:"\\|?*' if os.name == "nt" else ""
"""The printable characters, besides the slash, that a file's name may not hold on this system."""

_EXTENDED = "\\\\?\\"
_RETRY_PAUSES_SECONDS = (0.01, 0.04, 0.15, 0.3, 0.5, 1.0, 1.0) if os.name == "nt" else ()


def move(source: Path, target: Path) -> None:
    """Rename a file or folder, replacing a file at `target`, and wait if either is in use."""
    retry_while_in_use(lambda: os.replace(source, target))


def retry_while_in_use(action: Callable[[], None]) -> None:
    """Call `action`. On Windows, call it again for up to 3 s while it raises `PermissionError`.

    There a virus scanner, the search index or OneDrive opens each new file for a moment, and an
    open file cannot be renamed or replaced.
    """
    for pause in _RETRY_PAUSES_SECONDS:
        with suppress(PermissionError):
            return action()
        time.sleep(pause)
    return action()


def extended_length(path: Path) -> Path:
    """Return the spelling of a path that may pass `MAX_PATH` on Windows; elsewhere the path."""
    text = os.path.abspath(path)
    if os.name != "nt" or text.startswith(_EXTENDED):
        return path
    return Path(_EXTENDED + (f"UNC{text[1:]}" if text.startswith("\\\\") else text))


def ascii_spelling(path: str) -> str:
    """Return a file's path with Windows's short name for each part that is not ASCII.

    A part keeps its name if it does not exist or its drive has no short names, and off Windows.
    """
    if sys.platform != "win32" or path.isascii():
        return path
    folder, name = os.path.split(os.path.abspath(path))
    if name and name.isascii():
        return os.path.join(ascii_spelling(folder), name)
    short = ctypes.create_unicode_buffer(1 << 15)
    ctypes.windll.kernel32.GetShortPathNameW(os.path.abspath(path), short, len(short))
    return short.value or path
