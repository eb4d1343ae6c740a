"""The jobs that concern the engine itself."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .job import Job
from .parameters import Kind, declare

EXTRAS = ("research", "gpu", "cluster")
SYSTEMS = ("windows", "macos", "linux", "linux-arm")


@dataclass(frozen=True)
class EngineResult:
    """The path of the engine's Python, and its default device: cuda, mps or cpu."""

    python: str = declare(Kind.TEXT, "The engine's Python")
    device: str = declare(Kind.TEXT, "Device")


@dataclass(frozen=True)
class CheckResult(EngineResult):
    """Adds a report in plain text, which holds no password, address or user name."""

    report: str = declare(Kind.TEXT, "Report")


@dataclass(frozen=True)
class CheckEngine(Job):
    """Try every library and each kind of job on a tiny image, and report on the engine.

    The report names the system, the device and the versions, and can be pasted into a bug report:
    it holds no password, address or user name. If a part fails, the error holds the report.
    """

    name = "checkengine"
    title = "Check the engine"
    runner = "app.check:check_engine"
    result = CheckResult
    checks_itself = True

    quick: bool = declare(
        Kind.BOOLEAN, "Quick check", "Load the libraries, but try only superresolve.", False
    )


def _python_field() -> Any:
    text = "A Python 3.10 to 3.14 program. By default the engine gets a Python of its own."
    return declare(Kind.FILE, "Python to build it with", text, None, advanced=True)


def _extras_field() -> Any:
    text = "research: others' models, perceptual losses and LPIPS. gpu: Triton. cluster: Dask."
    return declare(Kind.CHOICE, "Extra libraries", text, None, choices=EXTRAS, many=True)


def _index_field() -> Any:
    text = "The address of a package mirror. By default, pip's own settings decide."
    return declare(Kind.TEXT, "Package index", text, None, advanced=True)


@dataclass(frozen=True)
class SetupEngine(Job):
    """Install or update the engine that Finescale's other algorithms run on.

    It downloads a Python, PyTorch and a few other libraries into a private folder, and changes
    nothing in QGIS itself. That is under 450 MB, and takes about 1.3 GB of disk. PyTorch for an
    NVIDIA card is about 3 GB to download. With no internet, give it a bundle.

    If it fails or is cancelled, an earlier engine stays as it was, and the next run goes on with
    the download where this one stopped.

    No extra is needed to begin with. Tick research for others' models, perceptual losses and
    LPIPS, gpu for the fastest code on an NVIDIA card, and cluster to run batches on Dask. Each
    run builds a new engine, so tick all that you want to keep.
    """

    name = "setupengine"
    title = "Set up the engine"
    result = EngineResult
    # It has no runner: there is no engine yet, so the bridge runs it.

    python: str | None = _python_field()
    extras: tuple[str, ...] | None = _extras_field()
    index_url: str | None = _index_field()
    pytorch: str = declare(
        Kind.CHOICE,
        "PyTorch's build",
        "cuda needs an NVIDIA card. auto is cpu, unless there is such a card and either the "
        "earlier engine had CUDA or the extra gpu is ticked.",
        "auto",
        choices=("auto", "cpu", "cuda"),
    )
    bundle: str | None = declare(
        Kind.FILE,
        "Offline bundle",
        "A file from 'Make an offline bundle'. All that it holds is installed, with no download.",
        None,
        file_filter="Bundles (*.zip)",
    )


@dataclass(frozen=True)
class BundleResult:
    """The bundle's path and size."""

    output: str = declare(Kind.FILE_OUTPUT, "Bundle")
    megabytes: float = declare(Kind.NUMBER, "Size in MB")


@dataclass(frozen=True)
class BundleEngine(Job):
    """Download all that the engine needs into one file, for a computer with no internet.

    The bundle may be for another system than this one. On that computer, give it to 'Set up the
    engine' of the same version of Finescale.
    """

    name = "bundleengine"
    title = "Make an offline bundle"
    result = BundleResult

    system: str = declare(Kind.CHOICE, "System", "The one that it is for.", choices=SYSTEMS)
    output: str = declare(Kind.FILE_OUTPUT, "Bundle", file_filter="Bundles (*.zip)")
    extras: tuple[str, ...] | None = _extras_field()
    pytorch: str = declare(
        Kind.CHOICE,
        "PyTorch's build",
        "cuda is for NVIDIA cards from the GeForce 16 series on, with driver 580 or later.",
        "cpu",
        choices=("cpu", "cuda"),
    )
    index_url: str | None = _index_field()


@dataclass(frozen=True)
class RemovalResult:
    """Whether there was an engine to remove."""

    removed: bool = declare(Kind.BOOLEAN, "An engine was removed")


@dataclass(frozen=True)
class RemoveEngine(Job):
    """Delete the engine that was set up for this QGIS profile, and any unfinished download.

    Running jobs are cancelled. Your models and settings stay, and so does a Python of your own.
    """

    name = "removeengine"
    title = "Remove the engine"
    result = RemovalResult


@dataclass(frozen=True)
class EmptyResult:
    """The result of a job that only checks something."""


@dataclass(frozen=True)
class CheckOverwrite(Job):
    """Refuse outputs that would replace a part of an input, for files that only QGIS handles.

    An output that is itself an input is left to Processing, which knows a GeoPackage's layers.
    """

    name = "checkoverwrite"
    title = "Check the outputs"
    runner = "app.overwrite:check_overwrite"
    result = EmptyResult
    public = False

    inputs: tuple[str, ...] = declare(Kind.TEXT, "Paths that are read", many=True)
    outputs: tuple[str, ...] = declare(Kind.TEXT, "Paths that are written", many=True)
