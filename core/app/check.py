"""The runner of `checkengine`. It imports each library only to try it, so any may be broken."""

from __future__ import annotations

import getpass
import importlib
import platform
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from ..base.errors import CancelledError, FinescaleError
from ..base.feedback import Feedback, ForwardingFeedback, Progress
from ..base.process import thread_count
from ..base.version import version
from ..jobs.engine import CheckEngine, CheckResult
from ..jobs.registry import JOBS
from . import engine

LIBRARIES = {
    "affine": "affine",
    "contourpy": "contourpy",
    "filelock": "filelock",
    "isal": "isal.isal_zlib",
    "jinja2": "jinja2",
    "matplotlib": "matplotlib.ft2font",
    "numpy": "numpy",
    "pillow": "PIL.Image",
    "pyogrio": "pyogrio.raw",
    "pyproj": "pyproj",
    "pystac-client": "pystac_client",
    "rasterio": "rasterio",
    "requests": "requests",
    "safetensors": "safetensors",
    "scikit-image": "skimage._shared.geometry",
    "scipy": "scipy.ndimage",
    "shapely": "shapely",
    "torch": "torch",
}
"""For each library that the engine needs, a module that loads its compiled part."""

_STANDARD_MODULES = ("sqlite3", "ssl", "lzma", "ctypes")
"""The parts of Python that load a library of the system's."""
_EXTRA_LIBRARIES = ("dask", "huggingface-hub", "lpips", "onnxruntime", "spandrel", "triton")


def check_engine(job: CheckEngine, feedback: Feedback) -> CheckResult:
    """Try the libraries, the device and small jobs; return Python's path, the device and a report.

    If any trial fails, raises `FinescaleError` with the report.
    """
    computer = f"{platform.platform()}, {thread_count()} threads"
    lines, failed = [f"Finescale {version()}, Python {platform.python_version()}, {computer}"], []
    with tempfile.TemporaryDirectory() as folder:
        feedback.scratch(folder)
        trials: dict[str, Callable[[], str]] = {
            **{name: partial(_load, name) for name in _STANDARD_MODULES},
            **{name: partial(_load, module, name) for name, module in LIBRARIES.items()},
            "extras": _extra_libraries,
            "device": _describe_device,
            "test image": partial(_write_scene, Path(folder)),
        }
        for name, fields in _calls(Path(folder)).items():
            if not job.quick or name == "superresolve":
                trials[name] = partial(_run_job, name, fields, _Quiet(feedback))
        progress = Progress(feedback, len(trials), "Trying the engine")
        for name, trial in trials.items():
            try:
                lines.append(f"{name}: {trial()}")
            except CancelledError:
                raise
            # A broken library can raise anything, and the report must still be written.
            except Exception as error:  # noqa: BLE001
                lines.append(f"{name}: FAILED, {type(error).__name__}: {error}")
                failed.append(name)
            progress.advance()
    report = without_secrets("\n".join(lines))
    if failed:
        raise FinescaleError(
            f"The engine fails at {', '.join(failed)}; run 'Set up the engine' "
            f"(finescale:setupengine) again, or report this.\n{report}"
        )
    return CheckResult(sys.executable, _device().type, report)


def without_secrets(text: str) -> str:
    """Return `text` without URLs, the home folder and the user's name."""
    text = re.sub(r"\b\w+://\S+", "<address>", text)
    with suppress(RuntimeError):
        home = Path.home()
        for spelling in (str(home), home.as_posix(), repr(str(home))[1:-1]):
            text = text.replace(spelling, "~") if home.name else text
    with suppress(KeyError, OSError, ImportError):
        text = re.sub(rf"(?i)(?<=[/\\]){re.escape(getpass.getuser())}\b", "<user>", text)
    return text


def _load(module: str, library: str = "") -> str:
    loaded = importlib.import_module(module)
    gdal = f", GDAL {loaded.__gdal_version__}" if library == "rasterio" else ""
    return metadata.version(library) + gdal if library else "ok"


def _extra_libraries() -> str:
    found = [each for name in _EXTRA_LIBRARIES for each in metadata.distributions(name=name)]
    return ", ".join(f"{each.name} {each.version}" for each in found) or "none"


def _device() -> Any:
    from ..models.backend.devices import pick_device

    return pick_device("auto")


def _describe_device() -> str:
    import torch

    from ..models.backend import health

    device = _device()
    card = f" ({torch.cuda.get_device_name()})" if device.type == "cuda" else ""
    faults = [f"; {name} is not used: {cause}" for name, cause in health.faults.items()]
    return f"{device.type}{card}{''.join(faults)}"


def _write_scene(folder: Path) -> str:
    """Write 64 x 64 pixels of rough land, in four bands, with a lake in them."""
    import numpy as np
    import rasterio
    from affine import Affine

    pixels = np.random.default_rng(0).integers(-60, 60, (4, 64, 64))
    pixels += np.array([500, 800, 700, 3000])[:, None, None]
    pixels[:, 20:40, 20:44] -= np.array([100, 300, 400, 2850])[:, None, None]
    grid = {"width": 64, "height": 64, "transform": Affine(10, 0, 500_000, 0, -10, 5_000_000)}
    with rasterio.open(
        folder / "scene.tif", "w", count=4, dtype="uint16", crs="EPSG:32633", **grid
    ) as file:
        file.write(pixels.astype(np.uint16))
        file.descriptions = ("blue", "green", "red", "nir")
    return "ok"


def _calls(folder: Path) -> dict[str, dict[str, Any]]:
    """Return the fields of one small job of each kind, by the job's name."""
    scene, page = folder / "scene.tif", folder / "report.html"
    tiny = {"scale": 2, "width": 8, "blocks": 1, "features": "none", "steps": 1, "batch": 2}
    return {
        "superresolve": {"input": scene, "output": folder / "sharp.tif"},
        "degrade": {"input": scene, "output": folder / "coarse.tif", "scale": 2},
        "describescene": {"input": scene},
        "selfcheck": {"input": scene, "scale": 2, "output": folder / "scores.gpkg", "report": page},
        "evaluate": {"input": [scene], "reference": scene},
        "attribution": {"input": scene, "point": (500_200, 4_999_800), "window": 16, "steps": 4},
        "stratify": {"input": scene, "output": folder / "strata.gpkg", "tile_size": 160},
        "detectlakes": {"input": scene, "output": folder / "lakes.gpkg"},
        "lakechange": {"inputs": [scene, folder / "coarse.tif"], "dates": "2019-07-01,2020-07-01",
                       "output": folder / "change.gpkg"},
        "batch": {"inputs": [scene], "output_folder": folder / "batch", "scale": 2},
        "train": {"input": [folder / "sharp.tif"], "output": folder / "model.safetensors",
                  "architecture": "edsr", **tiny},
    }  # fmt: skip


def _run_job(name: str, fields: dict[str, Any], feedback: Feedback) -> str:
    engine.run(JOBS[name](**fields), feedback)
    return "ok"


class _Quiet(ForwardingFeedback):
    """Drops a trial job's progress and messages, which are about the made-up image."""

    def progress(self, share: float, text: str) -> None:
        """Drop the progress."""

    def info(self, text: str) -> None:
        """Drop the line."""

    warn = info
