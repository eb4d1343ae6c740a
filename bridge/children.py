"""Starting subprocesses without QGIS's libraries in their environment. It imports no Qt."""

from __future__ import annotations

import os
import queue
import subprocess  # nosec B404
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from ..core.base.errors import FinescaleError

POLL_SECONDS = 0.05
NO_CONSOLE: dict[str, Any] = {"creationflags": getattr(subprocess, "CREATE_NO_WINDOW", 0)}
"""The option of `Popen` that keeps a console window from opening on Windows."""

_INHERITED_FROM_QGIS = (
    "PYTHONHOME",
    "PYTHONPATH",
    "PYTHONSTARTUP",
    "PYTHONEXECUTABLE",
    "__PYVENV_LAUNCHER__",
    "PROJ_DATA",
    "PROJ_LIB",
    "GDAL_DATA",
    "GDAL_DRIVER_PATH",
    "GEOTIFF_CSV",
    "QT_PLUGIN_PATH",
)
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_CERTIFICATE_PATHS = ("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE")
"""If these name QGIS's own list of authorities, they would hide the system's."""
_SHARED_PREFIXES = (Path("/"), Path("/usr"), Path("/usr/local"))


def environment_without(qgis_prefix: str) -> dict[str, str]:
    """Return this process's environment variables, less those that lead to QGIS's libraries."""
    environment = {k: v for k, v in os.environ.items() if k not in _INHERITED_FROM_QGIS}
    roots = (qgis_prefix, sys.prefix, os.environ.get("OSGEO4W_ROOT"))
    own = [Path(root) for root in roots if root and Path(root) not in _SHARED_PREFIXES]
    for name in environment.keys() & _SEARCH_PATHS:
        environment[name] = os.pathsep.join(
            entry
            for entry in environment[name].split(os.pathsep)
            if not any(Path(entry).is_relative_to(root) for root in own)
        )
    for name in environment.keys() & _CERTIFICATE_PATHS:
        if any(Path(environment[name]).is_relative_to(root) for root in own):
            del environment[name]
    return {**environment, "PYTHONUTF8": "1", "PYTHONIOENCODING": "utf-8"}


def start(
    command: Sequence[str], environment: Mapping[str, str], **options: Any
) -> tuple[subprocess.Popen[bytes], queue.Queue[bytes]]:
    """Start a program with no console window; `options` go to `Popen`.

    Returns the process, and a queue that gets each line of its output and then b"" at the end.
    """
    if os.name == "nt" and (base := _python_behind_launcher(Path(command[0]))):
        environment = {**environment, "__PYVENV_LAUNCHER__": command[0]}
        command = [str(base), *command[1:]]
    try:
        process = subprocess.Popen(  # nosec B603
            command, env=environment, stdout=subprocess.PIPE, **NO_CONSOLE, **options
        )
    except OSError as error:
        text = "{program} cannot be started ({cause}); check that it exists and may run."
        raise FinescaleError(text.format(program=command[0], cause=error.strerror)) from error
    lines: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_read_lines, args=(process.stdout, lines), daemon=True).start()
    return process, lines


def base_folder(environment: Path) -> Path | None:
    """Return the folder of the Python that a virtual environment was made from, or None."""
    try:
        lines = (environment / "pyvenv.cfg").read_text("utf-8", "replace").splitlines()
    except OSError:
        return None
    homes = (line.partition("=")[2].strip() for line in lines if line.startswith("home"))
    return next(map(Path, homes), None)


def next_line(lines: queue.Queue[bytes]) -> bytes | None:
    """Return the next line, or None after 50 ms so that the caller can check for a cancel."""
    try:
        return lines.get(timeout=POLL_SECONDS)
    except queue.Empty:
        return None


def _python_behind_launcher(program: Path) -> Path | None:
    """Return the Python that `program` starts, if that is a virtual environment's on Windows.

    Killing and waiting for such a launcher leaves the real process to end later, with its files
    still open. So that one is started directly, as `multiprocessing` does.
    """
    base = base_folder(program.parent.parent) if program.name.lower() == "python.exe" else None
    return base / program.name if base and (base / program.name).is_file() else None


def _read_lines(stream: IO[bytes], lines: queue.Queue[bytes]) -> None:
    with stream:
        for line in stream:
            lines.put(line)
    lines.put(b"")
