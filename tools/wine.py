"""`./dev test-windows`: the real set-up code and the engine's tests, under Wine.

It needs Debian's wine, wine64 and binutils-mingw-w64-x86-64. conda-forge's Python for Windows
stands in both for QGIS's, laid out as OSGeo4W does, and for the stand-alone one.

By default the stand-alone Python is blocked, so that the engine is made from QGIS's. With
--stand-alone it comes from a mirror on the disk. With --again there is no set-up: the checkout is
copied anew, and tested with the engine of the last run.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path, PureWindowsPath
from zipfile import ZipFile

from environments import CACHE, ROOT, engine_prefix, pip, windows_python
from package import write_zip

USER = "Zoé de la Forêt"

_OWN_OPTIONS = ("--stand-alone", "--again")
_TEST_LIBRARIES = (
    "colorama",
    "dask[distributed]",
    "einops",
    "huggingface-hub",
    "hypothesis",
    "onnx",
    "onnxruntime",
    "powerlaw",
    "pydantic",
    "pytest",
    "ruff",
    "rustac",
)
_LIBRARY_RULES = (
    "mscoree,mshtml=",
    # With the mount manager, each look at a file's size waits for two other processes.
    "winedbg.exe,mountmgr.sys,winebus.sys=d",
    # Microsoft's runtime. With Wine's own, a C++ exception in PyTorch corrupts the heap.
    "ucrtbase,vcruntime140,vcruntime140_1,msvcp140,msvcp140_atomic_wait=n,b",
)
_CACHES = shutil.ignore_patterns("__pycache__")
_OSGEO4W = "C:\\OSGeo4W"
_PROFILE = PureWindowsPath("C:/users", USER, "AppData/Roaming/QGIS/QGIS3/profiles/default")
_PLUGIN = _PROFILE / "python/plugins/finescale"
_POINTER = _PROFILE / "finescale/engine.txt"
_TEST_SITE = "C:\\pytest"
_SITECUSTOMIZE = """\
import os
for folder in os.environ["PATH"].split(";"):
    if os.path.isdir(folder):
        os.add_dll_directory(folder)
"""
_TEST_SITECUSTOMIZE = """\
import _winapi, functools, os, time
# Wine 8 lacks CopyFile2, and shutil does without it.
del _winapi.CopyFile2
# Wine 8 reports a link as made, and makes none. Windows refuses most users.
def _refuse(*arguments, **options):
    raise OSError(22, "A required privilege is not held by the client", None, 1314)
os.symlink = _refuse
# Windows's clock ticks 64 times a second. Dask waits for it to stand still, as Wine's never does.
time.time = functools.partial(lambda clock: int(clock() * 64) / 64, time.time)
"""
# Wine 8 lacks ProcessPrng, which programs built with Rust call.
_RANDOM_NUMBERS = "LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng=advapi32.SystemFunction036\n"
_RELEASES = "https://github.com/astral-sh/python-build-standalone/releases/download"
"""What uv expects a Python's URL to start with. A mirror on the disk is read in its place."""


class Wine:
    """A Windows in the folder `prefix`, whose user has spaces and accents in the name."""

    def __init__(self, prefix: Path) -> None:
        self.drive = prefix / "drive_c"
        foreign = ("PIP_", "PYTHON", "SSL_", "REQUESTS_", "CURL_", "UV_", "TMP", "FINESCALE_")
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith(foreign)}
        self.variables.update(
            WINEPREFIX=str(prefix),
            WINEDEBUG="-all",
            WINEDLLOVERRIDES=";".join(_LIBRARY_RULES),
            KMP_AFFINITY="disabled",
            OMP_WAIT_POLICY="PASSIVE",
            LC_ALL="C.UTF-8",
            USER=USER,
        )
        # uv asks Windows to accept a certificate whose revocation is unknown. Wine 8 ignores that,
        # and refuses an office's. With a file of authorities, uv does not ask Windows.
        if authorities := os.environ.get("PIP_CERT"):
            self.variables["PIP_CERT"] = f"Z:{authorities}"

    def install(self) -> None:
        """Replace whatever the folder holds with a new Windows 10."""
        prefix = self.drive.parent
        shutil.rmtree(prefix, ignore_errors=True)
        prefix.mkdir(parents=True)
        self.run("wineboot", "-i")
        self.run("winecfg", "-v", "win10")
        system = self.drive / "windows/system32"
        (prefix / "random.def").write_text(_RANDOM_NUMBERS, encoding="ascii")
        link = ["x86_64-w64-mingw32-ld", "--dll", "-e", "0", str(prefix / "random.def"), "-o"]
        subprocess.run([*link, system / "bcryptprimitives.dll"], check=True)
        shutil.copyfile(windows_python() / "ucrtbase.dll", system / "ucrtbase.dll")
        # A new Windows has no Visual C++ runtime.
        for library in (*system.glob("msvcp140*.dll"), *system.glob("vcruntime140_1.dll")):
            library.unlink()

    def path(self, path: str | PureWindowsPath) -> Path:
        """Return where a path on drive C is on this computer."""
        return self.drive.joinpath(*PureWindowsPath(path).parts[1:])

    def run(self, *command: object, folder: Path | None = None, **variables: str) -> int:
        """Run a Windows program and return its status. Python needs pipes for its streams."""
        with subprocess.Popen(
            ["wine", *map(str, command)],
            env={**self.variables, **variables},
            cwd=folder or self.drive.parent,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            for line in process.stdout or ():
                sys.stdout.buffer.write(line)
                sys.stdout.flush()
        return process.returncode

    def stop(self) -> None:
        """End every program of this Windows."""
        subprocess.call(["wineserver", "-k"], env=self.variables)


def test_under_wine(arguments: list[str]) -> int:
    """Set up an engine, delete QGIS, and run pytest with `arguments`. Return the exit status."""
    if not (shutil.which("wine") and shutil.which("x86_64-w64-mingw32-ld")):
        sys.exit("dev: install wine, wine64 and binutils-mingw-w64-x86-64 first.")
    wine = Wine(CACHE / "wine")
    is_set_up = "--again" in arguments and wine.path(_POINTER).exists()
    try:
        if not is_set_up:
            wine.install()
        _copy_plugin(wine)
        if not is_set_up and (failed := _set_up(wine, "--stand-alone" in arguments)):
            return failed
        return _run_tests(wine, [text for text in arguments if text not in _OWN_OPTIONS])
    finally:
        wine.stop()


def _copy_plugin(wine: Wine) -> None:
    plugin = wine.path(_PLUGIN)
    shutil.rmtree(plugin, ignore_errors=True)
    with ZipFile(write_zip(ROOT, wine.drive)) as archive:
        archive.extractall(plugin.parent)
    for name in ("tests", "tools", "benchmarks", "docs"):
        shutil.copytree(ROOT / name, plugin / name, ignore=_CACHES, dirs_exist_ok=True)
    shutil.copyfile(ROOT / "__init__.pyi", plugin / "__init__.pyi")


def _set_up(wine: Wine, stand_alone: bool) -> int:
    """Build the engine from an imitation of QGIS, delete that, and return the exit status."""
    _install_osgeo4w(wine.path(_OSGEO4W))
    _write_python_mirror(wine.drive / "mirror")
    qgis_python = f"{_OSGEO4W}\\apps\\Python312"
    failed = wine.run(
        f"{qgis_python}\\python.exe",
        _PLUGIN / "tools/wine_set_up.py",
        _PROFILE,
        OSGEO4W_ROOT=_OSGEO4W,
        PYTHONHOME=qgis_python,
        PYTHONPATH=str(_PLUGIN.parent),
        PYTHONUTF8="1",
        WINEPATH=f"{_OSGEO4W}\\bin",
        UV_PYTHON_INSTALL_MIRROR=f"file:///C:/{'mirror' if stand_alone else 'blocked'}",
        UV_PYTHON_DOWNLOADS_JSON_URL="C:\\mirror\\pythons.json",
    )
    if failed:
        return failed
    shutil.rmtree(wine.path(_OSGEO4W))
    print("dev: QGIS and its Python are deleted; trying the engine", flush=True)
    _install_test_libraries(wine)
    return _run_in_engine(wine, "-m", "finescale", "checkengine")


def _install_test_libraries(wine: Wine) -> None:
    """Install what the tests import in a folder of its own, in the versions used on Linux."""
    prefix, target = engine_prefix(), wine.path(_TEST_SITE)
    constraints = wine.drive / "versions.txt"
    names = (path.stem for path in prefix.glob("lib/python*/site-packages/*.dist-info"))
    constraints.write_text("\n".join(name.replace("-", "==") for name in names), encoding="ascii")
    options = ("--only-binary=:all:", "--platform=win_amd64", "--python-version=3.12")
    install = ("install", *options, "--no-compile", "--no-warn-conflicts", f"--target={target}")
    pip(prefix, *install, f"--constraint={constraints}", *_TEST_LIBRARIES)
    pip(prefix, *install, "--no-deps", f"--group={ROOT / 'pyproject.toml'}:oracles")


def _run_tests(wine: Wine, arguments: list[str]) -> int:
    # Unlike PYTHONPATH, this comes after the engine's own libraries.
    (wine.path(_engine(wine)) / "Lib/site-packages/tests.pth").write_text(_TEST_SITE, "ascii")
    wine.path(f"{_TEST_SITE}/sitecustomize.py").write_text(_TEST_SITECUSTOMIZE, "ascii")
    paths = [] if any(text.startswith("tests/") for text in arguments) else ["tests/core"]
    return _run_in_engine(wine, "-m", "pytest", *paths, *arguments)


def _run_in_engine(wine: Wine, *arguments: str) -> int:
    variables = {"PYTHONPATH": str(_PLUGIN.parent), "PYTHONUTF8": "1"}
    if data := os.environ.get("FINESCALE_DATA"):
        variables["FINESCALE_DATA"] = f"Z:{Path(data).resolve()}"
    python = f"{_engine(wine)}\\Scripts\\python.exe"
    return wine.run(python, *arguments, folder=wine.path(_PLUGIN), **variables)


def _engine(wine: Wine) -> str:
    return wine.path(_POINTER).read_text(encoding="utf-8")


def _copy_python(target: Path, libraries: Path) -> None:
    """Copy conda's Python to `target`, and the libraries that its modules load to `libraries`."""
    source = windows_python()
    # Wine's WMI hangs, and `platform` does without it.
    ignore = shutil.ignore_patterns("_wmi.pyd", "__pycache__", "site-packages", "test")
    for folder in ("Lib", "DLLs"):
        shutil.copytree(source / folder, target / folder, ignore=ignore)
    for name in ("python.exe", "pythonw.exe", "python3.dll", "python312.dll", "zlib.dll"):
        shutil.copyfile(source / name, target / name)
    libraries.mkdir(exist_ok=True)
    for library in (source / "Library/bin").glob("*.dll"):
        if not library.name.startswith(("api-ms-", "ucrtbase")):
            shutil.copyfile(library, libraries / library.name)


def _install_osgeo4w(root: Path) -> None:
    python = root / "apps/Python312"
    _copy_python(python, root / "bin")
    (python / "Lib/site-packages").mkdir()
    (python / "Lib/site-packages/sitecustomize.py").write_text(_SITECUSTOMIZE, encoding="ascii")


def _write_python_mirror(mirror: Path) -> None:
    """Write a stand-alone Python, which has no C++ runtime, and the list in which uv finds it."""
    python, archive = mirror / "python", mirror / "1/cpython-3.12.0.tar.gz"
    _copy_python(python, python)
    for library in python.glob("msvcp140*.dll"):
        library.unlink()
    archive.parent.mkdir()
    with tarfile.open(archive, "w:gz", compresslevel=1) as file:
        file.add(python, "python")
    entry = {
        "name": "cpython",
        "major": 3,
        "minor": 12,
        "patch": 0,
        "prerelease": "",
        "os": "windows",
        "arch": {"family": "x86_64", "variant": None},
        "libc": "none",
        "url": f"{_RELEASES}/1/{archive.name}",
        "sha256": hashlib.sha256(archive.read_bytes()).hexdigest(),
    }
    listing = json.dumps({"cpython-3.12.0-windows-x86_64-none": entry})
    (mirror / "pythons.json").write_text(listing, encoding="ascii")
