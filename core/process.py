"""What the engine asks of the process that it runs in."""

from __future__ import annotations

import ctypes
import os
import platform

_MOST_THREADS = 12
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


def thread_count() -> int:
    """Return how many tiles to work on at once. FINESCALE_THREADS overrides it."""
    chosen = os.environ.get("FINESCALE_THREADS", "")
    if chosen.isdecimal() and int(chosen):
        return int(chosen)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)


def keep_freed_memory() -> None:
    """Stop glibc from returning each tile's buffers to the kernel, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        mallopt(_M_TOP_PAD, 64 << 20)
