"""Building an engine, which is used only once it has run a job, and making its bundle."""

from __future__ import annotations

import errno
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ...core.base.errors import CancelledError, FinescaleError, Message
from ...core.base.feedback import Feedback
from ...core.base.version import ROOT
from ...core.jobs.engine import BundleEngine, BundleResult, EngineResult, SetupEngine
from . import systems, windows
from .bundle import Bundle, unpack_bundle, write_bundle
from .downloads import NetworkError
from .home import Engine, EngineHome, remove_tree
from .interpreters import Interpreter, machine_python, probe
from .parts import (
    PYTHON_VERSION,
    UNPACKED_RATIO,
    OnlineParts,
    PythonArchive,
    torch_build,
    warn_of_other_build,
)
from .sources import Sources
from .uv import ProgramError, Uv, run

_FULL_DISK = ("No space left", "quota exceeded", "(os error 112)")
"""How uv names a full disk. On Windows only the number is the same in every language."""
_NO_CONNECTION = ("error sending request", "Failed to fetch", "Request failed")


class Installer:
    """Builds engines in `home`. Programs run with the variables in `environment`."""

    def __init__(
        self,
        home: EngineHome,
        sources: Sources,
        environment: Mapping[str, str],
        feedback: Feedback,
    ) -> None:
        self._home, self._environment, self._feedback = home, environment, feedback
        self._sources, self._system = sources, systems.this_system()

    def set_up(self, job: SetupEngine, release: Callable[[], bool] = lambda: True) -> EngineResult:
        """Build an engine and switch to it. On any failure the earlier one stays in use.

        After the switch `release` is called to end the earlier engine's idle processes. That engine
        is deleted if it returns True, and otherwise by the next set-up or removal.
        """
        outcome = "The engine was not set up, and nothing was changed"
        with self._explained(outcome), self._home.locked() as kept:
            earlier, (engine, work) = self._home.current(), self._new_engine()
            (self._install_bundle if job.bundle else self._install_online)(job, engine, work)
            remove_tree(work)
            self._feedback.progress(0.9, "Trying the engine")
            device = check_engine(engine, self._environment, self._feedback)
            self._feedback.check()
            self._home.switch_to(engine)
            if not release():
                kept.append(earlier)
            remove_tree(self._home.downloads)
        self._feedback.progress(1.0, f"The engine is ready, on the {device}.")
        return EngineResult(str(engine.python), device)

    def make_bundle(self, job: BundleEngine) -> BundleResult:
        """Download the parts of an engine for the job's system, and write them as one zip."""
        system, output = systems.SYSTEMS[job.system], Path(job.output).absolute()
        cuda = "cu130" if job.pytorch == "cuda" and system.name != "macos" else None
        if output.is_dir() or not output.parent.is_dir():
            raise FinescaleError(Message("{OUTPUT} must name a file in a folder that exists."))
        with self._explained("The bundle was not made"), self._home.locked():
            engine, work = self._new_engine()
            parts = OnlineParts(self._sources, self._home.downloads, self._feedback)
            own_uv = parts.uv_wheel(self._system)
            uv = Uv(own_uv, work, self._environment, self._feedback)
            uv_wheel = own_uv if system == self._system else parts.uv_wheel(system)
            python = self._base_python(uv, parts.python(uv, self._system, PYTHON_VERSION), engine)
            archive = parts.python(uv, system, python.version)
            if archive is None:
                text = "The bundle holds no Python, so the other computer needs Python {}."
                self._feedback.warn(text.format(python.version))
            build = torch_build(system, cuda)
            files = parts.resolve(uv, python.path, job.extras or (), build, system)
            warn_of_other_build(files, cuda, self._feedback)
            bundle = Bundle(uv_wheel, archive, python.version, parts.wheels(files, 0))
            write_bundle(bundle, system, output, self._feedback)
            remove_tree(self._home.downloads)
        return BundleResult(str(output), round(output.stat().st_size / 1e6, 1))

    def _install_online(self, job: SetupEngine, engine: Engine, work: Path) -> None:
        python = machine_python(job.python, self._environment) if job.python else None
        cuda = self._cuda_build(job)
        usual = f"{systems.DOWNLOAD_MB[self._system.name]} MB"
        size = f"{systems.CUDA_DOWNLOAD_GB} GB" if cuda else usual
        self._feedback.info(f"The engine is about {size} to download.")
        parts = OnlineParts(self._sources, self._home.downloads, self._feedback)
        uv = Uv(parts.uv_wheel(self._system), work, self._environment, self._feedback)
        archive = None if python else parts.python(uv, self._system, PYTHON_VERSION)
        python = self._base_python(uv, archive, engine, python)
        build = torch_build(self._system, cuda)
        files = parts.resolve(uv, python.path, job.extras or (), build, None)
        warn_of_other_build(files, cuda, self._feedback)
        self._install(uv, python, parts.wheels(files, UNPACKED_RATIO), engine)

    def _install_bundle(self, job: SetupEngine, engine: Engine, work: Path) -> None:
        bundle = unpack_bundle(Path(str(job.bundle)), self._system, work, self._feedback)
        uv = Uv(bundle.uv_wheel, work, self._environment, self._feedback)
        version, python = bundle.python_version, None
        if job.python or not bundle.python:
            python = machine_python(job.python, self._environment, version)
        python = self._base_python(uv, None if python else bundle.python, engine, python, version)
        self._install(uv, python, list(bundle.wheels), engine)

    def _install(self, uv: Uv, python: Interpreter, wheels: list[Path], engine: Engine) -> None:
        self._feedback.progress(0.8, "Unpacking the libraries")
        uv.create_environment(python.path, engine.folder)
        uv.install(wheels, engine.python)

    def _base_python(
        self,
        uv: Uv,
        archive: PythonArchive | None,
        engine: Engine,
        python: Interpreter | None = None,
        version: str | None = None,
    ) -> Interpreter:
        """Return the Python to make the engine from: the archive's, `python`, or one found here.

        The archive's goes inside the engine, and so does a copy of QGIS's own on Windows.
        """
        folder = engine.folder / "base"
        if archive:
            try:
                uv.install_python(archive.path, archive.release, archive.version, folder)
                program = "python.exe" if os.name == "nt" else f"bin/python{archive.version}"
                python = probe(str(folder / program), self._environment)
            except CancelledError:
                raise
            except FinescaleError as error:
                self._feedback.info(f"The stand-alone Python does not work here: {error}")
                archive.path.unlink()
                remove_tree(folder)
        python = python or machine_python(None, self._environment, version)
        self._feedback.info(f"The engine is made from Python {python.version}, {python.path}.")
        if os.name == "nt" and python.prefix == Path(sys.base_prefix):
            program = str(windows.copy_python(python, folder, self._feedback))
            python = probe(program, self._environment)
        if os.name == "nt" and folder.exists():
            windows.add_visual_cpp_runtime(folder, os.environ)
        return python

    def _cuda_build(self, job: SetupEngine) -> str | None:
        """Return the CUDA build of PyTorch that the job is to get, or None for the CPU's."""
        build = None if job.pytorch == "cpu" else systems.cuda_build()
        if job.pytorch == "cuda" and not build:
            text = "No usable NVIDIA card was found; update its driver, or set {PYTORCH} to cpu."
            raise FinescaleError(Message(text))
        earlier = self._home.current()
        if job.pytorch == "cuda" or "gpu" in (job.extras or ()) or (earlier and earlier.has_cuda()):
            return build
        if build:
            text = "To use this computer's NVIDIA card, set {PYTORCH} to cuda: about {} GB."
            self._feedback.info(Message(text, systems.CUDA_DOWNLOAD_GB))
        return None

    def _new_engine(self) -> tuple[Engine, Path]:
        """Return an empty engine, and a working folder in it."""
        engine = self._home.new_engine()
        (engine.folder / "w").mkdir()
        return engine, engine.folder / "w"

    @contextmanager
    def _explained(self, outcome: str) -> Iterator[None]:
        """Turn a failure in the block into one sentence: the `outcome`, the cause and advice."""
        try:
            yield
        except CancelledError:
            raise
        except (FinescaleError, OSError) as error:
            raise FinescaleError(Message("{}: {}", outcome, _cause(error))) from error


def check_engine(engine: Engine, environment: Mapping[str, str], feedback: Feedback) -> str:
    """Try a new engine on a small image, and return the type of its device, such as "cpu".

    Every library is loaded. Raises `FinescaleError` if anything fails.
    """
    script = ROOT / "core" / "app" / "start_worker.py"
    try:
        lines = run([engine.python, script, "checkengine", "--quick"], environment, feedback)
    except ProgramError as error:
        raise FinescaleError(f"the new engine does not work.\n{error}") from None
    for line in lines.splitlines():
        if line.startswith("Warning: "):
            feedback.warn(line.removeprefix("Warning: "))
    result, _ = json.JSONDecoder().raw_decode(lines[f"\n{lines}".rindex("\n{") :])
    return str(result["device"])


def _cause(error: FinescaleError | OSError) -> str:
    text = " ".join(str(error).split())
    is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
    if is_full or any(phrase in text for phrase in _FULL_DISK):
        return "the disk is full; make room, and run it again to go on with the download."
    if isinstance(error, OSError):
        return f"{error.filename or 'a file'} cannot be written ({error.strerror}); allow access."
    if isinstance(error, NetworkError) or any(phrase in text for phrase in _NO_CONNECTION):
        advice = "{}; check the network, the proxy and {INDEX_URL}, or use an offline bundle."
        return Message(advice, text)
    if isinstance(error, ProgramError):
        return Message("{}; check {INDEX_URL}.", text.rstrip("."))
    return error.message
