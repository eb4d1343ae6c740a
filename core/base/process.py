"""The threads, memory and environment variables of the process that the engine runs in."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_MAX_THREADS = 12
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3

_limit: ContextVar[int] = ContextVar("threads", default=0)


def thread_count() -> int:
    """Return how many threads to work with: one a core, up to 12, or FINESCALE_THREADS."""
    chosen = os.environ.get("FINESCALE_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _limit.get() or (chosen.isdecimal() and int(chosen)) or min(cores or 1, _MAX_THREADS)


@contextmanager
def thread_limit(count: int) -> Iterator[None]:
    """Make `thread_count` return `count` in this thread, and in those that `thread_map` starts."""
    token = _limit.set(count)
    try:
        yield
    finally:
        _limit.reset(token)


def free_address_space() -> int | None:
    """Return how many more bytes may be mapped under `ulimit -v`, or None if there is no limit."""
    if sys.platform != "linux":
        return None
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    if limit == resource.RLIM_INFINITY:
        return None
    with open("/proc/self/statm", encoding="ascii") as sizes:
        return limit - int(sizes.read().split()[0]) * resource.getpagesize()


def use_bundled_proj() -> None:
    """Unset the variables that lead to another program's PROJ and GDAL data.

    Does nothing unless rasterio brings its own. Call it before importing rasterio.
    """
    spec = importlib.util.find_spec("rasterio")
    if spec and spec.origin and Path(spec.origin).with_name("proj_data").is_dir():
        for name in ("PROJ_DATA", "PROJ_LIB", "GDAL_DATA"):
            os.environ.pop(name, None)


def use_one_blas_thread() -> None:
    """Keep matrix products on the calling thread. Call it before importing NumPy or SciPy.

    The engine's matrices are small, and OpenBLAS's threads spin while they wait for each other. If
    another program, such as QGIS, has one of the cores, a product then takes many times as long.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def keep_freed_memory() -> None:
    """Stop glibc from returning each tile's buffers to the kernel, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        mallopt(_M_TOP_PAD, 64 << 20)
