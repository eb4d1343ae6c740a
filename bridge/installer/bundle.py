"""The offline bundle: a zip of uv, a Python and the wheels for one system."""

from __future__ import annotations

import json
import os
import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...core.base.errors import FinescaleError
from ...core.base.feedback import Feedback, Progress
from ...core.base.files import move
from . import requirements
from .parts import UNPACKED_RATIO, PythonArchive, check_room
from .systems import System

_MANIFEST = "bundle.json"
_FORMAT = 1


class Bundle(NamedTuple):
    """A bundle's files. `python` is None if it has none; the wheels are for `python_version`."""

    uv_wheel: Path
    python: PythonArchive | None
    python_version: str
    wheels: Sequence[Path]

    @property
    def files(self) -> list[Path]:
        """All of its files."""
        return [self.uv_wheel, *([self.python.path] if self.python else []), *self.wheels]


def write_bundle(bundle: Bundle, system: System, output: Path, feedback: Feedback) -> None:
    """Write the zip. It gets the name `output` only when it is whole."""
    manifest = {
        "format": _FORMAT,
        "system": system.name,
        "python_version": bundle.python_version,
        "python": bundle.python and [bundle.python.path.name, bundle.python.release],
        "wheels": [wheel.name for wheel in bundle.wheels],
    }
    draft = output.with_name(f".{output.name}.{os.getpid()}.part")
    progress = Progress(feedback, len(bundle.files), "Writing the bundle", (0.8, 1.0))
    try:
        with zipfile.ZipFile(draft, "w") as archive:
            archive.writestr(_MANIFEST, json.dumps(manifest, indent=1))
            for path in bundle.files:
                archive.write(path, path.name)
                progress.advance()
        move(draft, output)
    finally:
        draft.unlink(missing_ok=True)


def unpack_bundle(path: Path, system: System, folder: Path, feedback: Feedback) -> Bundle:
    """Unpack a bundle in `folder`. Raises `FinescaleError` if it is damaged or does not fit."""
    try:
        with zipfile.ZipFile(path) as archive:
            bundle = _contents(archive, path.name, system, folder)
            total = sum(entry.file_size for entry in archive.infolist())
            check_room(folder, total * (1 + UNPACKED_RATIO))
            progress = Progress(feedback, total, "Reading the bundle", (0.0, 0.8))
            for file in bundle.files:
                with archive.open(file.name) as source, file.open("wb") as target:
                    shutil.copyfileobj(source, target)
                progress.advance(file.stat().st_size)
            return bundle
    except (FileNotFoundError, IsADirectoryError):
        raise FinescaleError(f"There is no file {path}; give the bundle's path.") from None
    except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError):
        text = f"{path.name} is damaged, or is no bundle of Finescale's; copy or make it again."
        raise FinescaleError(text) from None


def _contents(archive: zipfile.ZipFile, label: str, system: System, folder: Path) -> Bundle:
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["system"] != system.name:
        raise FinescaleError(f"{label} is for {manifest['system']}; make one for {system.name}.")
    wheels = [folder / Path(name).name for name in manifest["wheels"]]
    versions = {requirements.name_of(w.name.split("-")[0]): w.name.split("-")[1] for w in wheels}
    is_known = manifest["format"] == _FORMAT and system.uv_wheel in archive.namelist()
    if not is_known or requirements.unmet(versions):
        raise FinescaleError(f"{label} is for another version of Finescale; make it with this one.")
    python, version = None, manifest["python_version"]
    if manifest["python"]:
        name, release = (Path(part).name for part in manifest["python"])
        python = PythonArchive(folder / name, release, version)
    return Bundle(folder / system.uv_wheel, python, version, wheels)
