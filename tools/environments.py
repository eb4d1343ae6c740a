"""The QGIS and engine environments of `dev`, kept in the user's cache folder."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(
    os.environ.get("FINESCALE_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "finescale")
).resolve()

_QGIS = ("python=3.11", f"qgis={os.environ.get('FINESCALE_QGIS', '3.44')}", "pytest")
_ENGINE = ("python=3.11", "pip>=25.1")
_RATTLER = "py-rattler==0.30.0"
_PROFILE = """\
[PythonPlugins]
finescale=true
[core]
NewsFeed\\httpsfeedqgisorg\\disabled=true
[plugin-manager]
automatically-check-for-updates=false
[fonts]
downloadMissingFonts=false
"""
_SOLVE = """
import asyncio, os, sys, rattler
async def build(prefix, system, *specs):
    machine = [] if system else rattler.VirtualPackage.detect()
    systems = {"platforms": [system, "noarch"]} if system else {}
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine, **systems)
    target = {"platform": rattler.Subdir(system)} if system else {}
    await rattler.install(records, prefix, show_progress=False, **target)
asyncio.run(build(*sys.argv[1:]))
# One of rattler's threads can abort a Python that is shutting down.
os._exit(0)
"""


def engine_environment() -> dict[str, str]:
    """Return the variables under which `python` and `finescale` are this checkout's engine."""
    own = _checkout_folder()
    return {
        **os.environ,
        "PATH": _joined(own / "bin", engine_prefix() / "bin", os.environ.get("PATH")),
        "PYTHONPATH": str(own / "path"),
    }


def qgis_environment(desktop: bool = False) -> dict[str, str]:
    """Return the variables that activate QGIS, in a scratch profile with this checkout enabled."""
    prefix, own = _conda_prefix("qgis", _QGIS), _checkout_folder()
    python = prefix / "share/qgis/python"
    headless = sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    return {
        **({"QT_QPA_PLATFORM": "offscreen"} if headless and not desktop else {}),
        "XDG_RUNTIME_DIR": str(own / "runtime"),
        "FINESCALE_PYTHON": str(engine_prefix() / "bin/python"),
        **os.environ,
        "PATH": _joined(prefix / "bin", os.environ.get("PATH")),
        "PYTHONPATH": _joined(python, python / "plugins", own / "path"),
        "CONDA_PREFIX": str(prefix),
        "QGIS_PREFIX_PATH": str(prefix),
        "QGIS_CUSTOM_CONFIG_PATH": str(own),
        "QT_PLUGIN_PATH": str(prefix / "plugins"),
        "GDAL_DATA": str(prefix / "share/gdal"),
        "GDAL_DRIVER_PATH": str(prefix / "lib/gdalplugins"),
        "PROJ_DATA": str(prefix / "share/proj"),
    }


def engine_prefix() -> Path:
    prefix = _conda_prefix("engine", _ENGINE)

    def install() -> None:
        pip(prefix, "install", f"{ROOT}[dev,gpu,cluster]")
        pip(prefix, "uninstall", "--yes", "finescale")
        pip(prefix, "install", "--no-deps", f"--group={ROOT / 'pyproject.toml'}:oracles")

    _once(prefix / f"done-{_digest(_requirements())}", "the engine's libraries", install)
    return prefix


def peer_python() -> Path:
    """Return a Python with the peer that the benchmark runs beside Finescale."""
    prefix = _conda_prefix("peer", _ENGINE)

    def install() -> None:
        pip(prefix, "install", f"--group={ROOT / 'pyproject.toml'}:peer-libraries")
        pip(prefix, "install", "--no-deps", f"--group={ROOT / 'pyproject.toml'}:peers")

    _once(prefix / f"done-{_digest(_requirements())}", "the peer", install)
    return prefix / "bin/python"


def windows_python() -> Path:
    """Return the folder of a Python for Windows, laid out as conda does."""
    return _conda_prefix("windows", ("python=3.12",), "win-64")


def qt6_python() -> Path:
    """Return a Python with PyQt6 and NumPy."""
    prefix = CACHE / "qt6"

    def build() -> None:
        _run(sys.executable, "-m", "venv", "--clear", prefix)
        pip(prefix, "install", "PyQt6>=6.8,<7", "numpy")

    _once(prefix / "done", "PyQt6", build)
    return prefix / "bin/python"


def pip(prefix: Path, *arguments: str) -> None:
    _run(prefix / "bin/python", "-m", "pip", "-qq", "--disable-pip-version-check", *arguments)


def enable_plugin(profile: Path) -> None:
    """Switch Finescale on in a new QGIS profile, and off what would go online by itself."""
    (profile / "QGIS").mkdir(parents=True, exist_ok=True)
    for name in ("QGIS3.ini", "QGIS4.ini"):
        (profile / "QGIS" / name).write_text(_PROFILE, encoding="utf-8")


def _conda_prefix(name: str, specs: tuple[str, ...], system: str = "") -> Path:
    prefix = CACHE / f"{name}-{_digest(' '.join(specs))}"

    def build() -> None:
        solver = CACHE / f"solver-{_digest(_RATTLER + sys.version)}"
        if not (solver / "done").exists():
            _run(sys.executable, "-m", "venv", "--clear", solver)
            pip(solver, "install", _RATTLER)
            (solver / "done").touch()
        shutil.rmtree(prefix, ignore_errors=True)
        _run(solver / "bin/python", "-c", _SOLVE, prefix, system, *specs)

    _once(prefix / "done", f"the {name} environment", build)
    return prefix


def _checkout_folder() -> Path:
    """Return the folder that makes this checkout importable as `finescale`, and a plugin."""
    own = CACHE / f"checkout-{_digest(str(ROOT))}"

    def build() -> None:
        shutil.rmtree(own, ignore_errors=True)
        profile = own / "profiles/default"
        for parent in (own / "path", profile / "python/plugins"):
            parent.mkdir(parents=True)
            (parent / "finescale").symlink_to(ROOT)
        enable_plugin(profile)
        (own / "runtime").mkdir(mode=0o700)
        command = own / "bin/finescale"
        command.parent.mkdir()
        command.write_text('#!/bin/sh\nexec python -P -m finescale "$@"\n', encoding="utf-8")
        command.chmod(0o755)

    _once(own / "done", "a scratch profile", build)
    return own


def _once(marker: Path, what: str, build: Callable[[], None]) -> None:
    """Run `build` unless it has finished before. A build that was cut short is run again."""
    if marker.exists():
        return
    # Not at the top: the tests import this module on Windows too.
    import fcntl

    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not marker.exists():
            sys.stderr.write(f"dev: building {what} in {marker.parent}\n")
            build()
            marker.touch()


def _run(*command: str | Path) -> None:
    foreign = ("PYTHONPATH", "PYTHONHOME")
    environment = {name: value for name, value in os.environ.items() if name not in foreign}
    if subprocess.call(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, env=environment):
        sys.exit("dev: that step failed; see the messages above.")


def _requirements() -> str:
    """Return the part of pyproject.toml that decides which libraries are installed."""
    return (ROOT / "pyproject.toml").read_text(encoding="utf-8").partition("[project.scripts]")[0]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def _joined(*folders: Path | str | None) -> str:
    return os.pathsep.join(str(folder) for folder in folders if folder)
