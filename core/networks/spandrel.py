"""Importing spandrel, the optional library that defines other people's architectures."""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import Any

from ..base.errors import FinescaleError


def import_spandrel() -> Any:
    """Import and return spandrel, without importing torchvision.

    Torchvision loads only beside the very build of PyTorch that it was made for, and spandrel wants
    it just for an inpainting and a face model.
    """
    unused = SimpleNamespace(InterpolationMode=None, rotate=None, normalize=None)
    name = "torchvision.transforms.functional"
    absent = name not in sys.modules
    sys.modules.setdefault(name, unused)  # type: ignore[arg-type]
    try:
        import spandrel
    finally:
        if absent:
            del sys.modules[name]
    return spandrel


def missing_library_error(subject: str, error: ModuleNotFoundError) -> FinescaleError:
    """Return the error that says how to install the research library that `subject` needs."""
    return FinescaleError(
        f"{subject} needs {error.name}; run 'Set up the engine' (finescale:setupengine) with the "
        "extra 'research'."
    )
