"""Where a profile's engine is kept, and what it holds."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from ...core.base.errors import FinescaleError
from ...core.base.files import extended_length, move
from ..children import base_folder
from .requirements import name_of

_PREFIX = "engine-"


@dataclass(frozen=True)
class Engine:
    """A virtual environment that set-up built."""

    folder: Path

    @property
    def python(self) -> Path:
        """The path of its interpreter."""
        return self.folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    @property
    def can_start(self) -> bool:
        """Whether its interpreter exists, and the Python that this was made from."""
        base, program = base_folder(self.folder), "python.exe" if os.name == "nt" else ""
        return self.python.exists() and base is not None and (base / program).exists()

    def libraries(self) -> dict[str, str]:
        """Return the version of each installed library, by its normalised name."""
        site = "Lib/site-packages" if os.name == "nt" else "lib/python*/site-packages"
        stems = (path.stem.partition("-") for path in self.folder.glob(f"{site}/*.dist-info"))
        return {name_of(name): version for name, _, version in stems}

    def has_cuda(self) -> bool:
        """Return whether its PyTorch is a build for NVIDIA cards."""
        libraries = self.libraries()
        has_runtime = any(name.startswith("nvidia-cudnn") for name in libraries)
        return has_runtime or "+cu" in libraries.get("torch", "")


class EngineHome:
    """The engine of the profile whose Finescale folder is `profile`, and its unfinished downloads.

    They are in `folder`. On Windows that is outside the profile, where PyTorch's paths would pass
    260 characters, and where a roaming profile would copy it at each login.
    """

    def __init__(self, profile: Path) -> None:
        self._profile = self.folder = profile
        if os.name == "nt":
            key = hashlib.sha256(os.fsencode(os.path.normcase(profile))).hexdigest()[:6]
            self.folder = Path(os.environ["LOCALAPPDATA"], "finescale", key)
        self.pointer = profile / "engine.txt"
        """Names the finished engine, by its path or relative to the profile."""
        self.downloads = self.folder / "downloads"

    def current(self) -> Engine | None:
        """Return the engine that set-up last finished, or None."""
        name = self.pointer.read_text(encoding="utf-8").strip() if self.pointer.is_file() else ""
        folder = self._profile / name
        return Engine(folder) if name and folder.is_dir() else None

    def new_engine(self) -> Engine:
        """Create an empty folder for an engine."""
        folders = (self.folder / f"{_PREFIX}{number}" for number in count(1))
        folder = next(folder for folder in folders if not folder.exists())
        folder.mkdir()
        return Engine(folder)

    def switch_to(self, engine: Engine) -> None:
        """Make `engine` the current one, in a single step."""
        draft = self.pointer.with_suffix(".new")
        name = engine.folder.name if self.folder == self._profile else str(engine.folder)
        draft.write_text(name, encoding="utf-8")
        move(draft, self.pointer)

    def remove(self) -> None:
        """Delete the engine and the downloads. Raises `FinescaleError` if files stay behind."""
        with self.locked():
            self.pointer.unlink(missing_ok=True)
            remove_tree(self.downloads)
        if any(self.folder.glob(_PREFIX + "*")):
            raise FinescaleError(
                f"Part of the engine in {self.folder} is still in use; close any other QGIS, and "
                "remove the engine again."
            )

    @contextmanager
    def locked(self) -> Iterator[list[Engine | None]]:
        """Keep other set-ups out, and at the end delete every engine but the current one.

        Engines that are added to the yielded list are kept too.
        """
        for folder in (self._profile, self.folder):
            folder.mkdir(parents=True, exist_ok=True)
        lock = _lock(self.folder)
        kept: list[Engine | None] = []
        try:
            yield kept
        finally:
            kept.append(self.current())
            for folder in {*self._profile.glob(_PREFIX + "*"), *self.folder.glob(_PREFIX + "*")}:
                if Engine(folder) not in kept:
                    remove_tree(folder)
            with suppress(OSError):
                self.downloads.rmdir()
            os.close(lock)


def remove_tree(folder: Path) -> None:
    """Delete what can be deleted of a folder, however long its paths."""
    shutil.rmtree(extended_length(folder), ignore_errors=True)


def _lock(folder: Path) -> int:
    """Return a descriptor that holds the folder's lock until it is closed or the process dies."""
    busy = FinescaleError("The engine is being set up already; wait for that to end.")
    if sys.platform == "win32":
        import msvcrt

        lock = os.open(folder / "setup.lock", os.O_CREAT | os.O_RDWR)
        try:
            msvcrt.locking(lock, msvcrt.LK_NBLCK, 1)
        except OSError:
            os.close(lock)
            raise busy from None
    else:
        import fcntl

        lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            raise busy from None
        except OSError:
            # Some network drives cannot lock a folder.
            return lock
    return lock
