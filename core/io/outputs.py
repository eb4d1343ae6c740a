"""Atomic outputs: a file is written in a scratch folder, and moved into place when complete."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ..base.errors import FinescaleError
from ..base.feedback import Feedback
from ..base.files import FORBIDDEN_IN_NAMES, move, retry_while_in_use
from ..jobs.values import VECTOR_DRIVERS
from .scratch import remove_abandoned, resumable_bytes, scratch_folder

_PAGE_BYTES = 4096
_MIN_FREE_BYTES = 16 * _PAGE_BYTES
READ_ONLY_ADVICE = "its folder is read-only; choose another folder"


class OutputFile(NamedTuple):
    """A file to write, and the disk space that it is expected to need."""

    path: str
    expected_bytes: int = 0
    companions: Sequence[str] = ()
    """Names of its sidecar files. Those written move with it; older ones are deleted."""

    @property
    def final(self) -> Path:
        """The absolute path."""
        return Path(os.path.abspath(self.path))


def vector_driver(output: str) -> str:
    """Return the name of the OGR driver for a file's suffix, or raise if there is none."""
    path = Path(output)
    if path.suffix.lower() not in VECTOR_DRIVERS or path.suffix == ".SHP":
        raise FinescaleError(
            f"{path.name} must end in one of {', '.join(VECTOR_DRIVERS)}; rename it."
        )
    return VECTOR_DRIVERS[path.suffix.lower()]


def check_writable(final: Path) -> None:
    """Raise unless a file can be created at `final`, by writing a trial file beside it."""
    _check_location(final)
    remove_abandoned(final.parent)
    with (
        explain_write_errors(final, READ_ONLY_ADVICE),
        scratch_folder(final.parent, Feedback()) as folder,
    ):
        (folder / "trial").write_bytes(bytes(_PAGE_BYTES))


@contextmanager
def atomic_output(
    output: str, feedback: Feedback, expected_bytes: int = 0, companions: Sequence[str] = ()
) -> Iterator[Path]:
    """Yield a temporary path to write. It replaces `output` if the block ends without an error.

    The job is refused if the disk has under `expected_bytes` free. `companions` are the names of
    sidecar files, as in `OutputFile`.
    """
    destination = OutputFile(output, expected_bytes, companions)
    with (
        atomic_outputs([destination], feedback) as (draft,),
        explain_write_errors(destination.final),
    ):
        yield draft


@contextmanager
def atomic_outputs(
    destinations: Sequence[OutputFile], feedback: Feedback, key: str = ""
) -> Iterator[list[Path]]:
    """Yield a temporary path for each output. They replace the outputs all or not at all.

    Write each inside `explain_write_errors`. With a resume `key`, a temporary path's folder may
    hold the work of a killed run that had the same key.
    """
    _check_free_space(destinations, key)
    with ExitStack() as stack:
        drafts = []
        for final in (destination.final for destination in destinations):
            with explain_write_errors(final, READ_ONLY_ADVICE):
                folder = scratch_folder(final.parent, feedback, final.name, key)
                drafts.append(stack.enter_context(folder) / final.name)
        yield drafts
        feedback.check()
        for destination, draft in zip(destinations, drafts):
            with explain_write_errors(destination.final):
                for name in (draft.name, *destination.companions):
                    _check_not_truncated(draft.with_name(name))
        _replace_all(destinations, drafts)


@contextmanager
def explain_write_errors(final: Path, denied_advice: str = "") -> Iterator[None]:
    """Turn an error in writing `final` into a `FinescaleError` with its cause and advice.

    `denied_advice` replaces the usual advice if permission is denied.
    """
    try:
        yield
    except (FinescaleError, MemoryError):
        raise
    except Exception as error:
        code = getattr(error, "errno", None)
        if denied_advice and code in (errno.EROFS, errno.EACCES, errno.EPERM):
            advice = denied_advice
        elif code in (errno.ENOSPC, errno.EDQUOT) or _is_full(final.parent):
            advice = "the disk is full; free some space or choose another folder"
        elif not isinstance(error, OSError):
            raise
        elif code == errno.EFBIG:
            advice = "file too large for that drive or for your quota; choose another folder"
        else:
            cause = (error.strerror or str(error)).lower()
            advice = f"{cause}; close it wherever it is open, or choose another name or folder"
        raise FinescaleError(f"{final.name} cannot be written: {advice}.") from error


def _check_location(final: Path) -> None:
    if forbidden := [character for character in final.name if character in FORBIDDEN_IN_NAMES]:
        raise FinescaleError(
            f"Windows allows no {forbidden[0]} in the name {final.name}; choose another name."
        )
    if final.is_dir():
        raise FinescaleError(f"The output {final} is a folder; give the name of a file.")
    if not final.parent.is_dir():
        raise FinescaleError(f"The folder {final.parent} does not exist; create it first.")
    _check_not_open(final)


def _check_not_open(path: Path) -> None:
    """Raise if Windows would refuse to replace the file, because a program has it open."""
    if os.name == "nt" and path.is_file():
        try:
            # Renaming takes the same right as replacing, and this changes nothing.
            retry_while_in_use(lambda: os.rename(path, path))
        except PermissionError as error:
            raise FinescaleError(
                f"{path.name} is open in QGIS or another program, or is protected; remove its "
                "layer or close it, or choose another name."
            ) from error


def _check_not_truncated(draft: Path) -> None:
    """Raise OSError if the file cannot grow, since GDAL ignores a last write that fails."""
    if os.path.isfile(draft):
        size = draft.stat().st_size
        with draft.open("ab") as file:
            file.write(bytes(_PAGE_BYTES))
        os.truncate(draft, size)


def _is_full(folder: Path) -> bool:
    with suppress(OSError):
        usage = shutil.disk_usage(folder)
        return usage.free < _MIN_FREE_BYTES < usage.total
    return False


def _check_free_space(destinations: Sequence[OutputFile], key: str) -> None:
    """Raise if a folder lacks the space for its outputs, less what a killed run has written."""
    needed: dict[Path, int] = {}
    for destination in destinations:
        folder, name = destination.final.parent, destination.final.name
        _check_location(destination.final)
        for companion in destination.companions:
            _check_not_open(folder / companion)
        remove_abandoned(folder, name, key)
        written = resumable_bytes(folder, name, key) if key else 0
        needed[folder] = needed.get(folder, 0) + max(destination.expected_bytes - written, 0)
    for folder, count in needed.items():
        free = shutil.disk_usage(folder).free
        if count > free:
            # A read-only drive has no room either, and that is the better thing to say.
            for destination in destinations:
                check_writable(destination.final)
            raise FinescaleError(
                f"The result needs about {_format_bytes(count)} of disk space and {folder} has "
                f"{_format_bytes(free)} free; free some, or choose another folder or a smaller "
                "extent or scale."
            )


def _replace_all(destinations: Sequence[OutputFile], drafts: Sequence[Path]) -> None:
    """Move the drafts into place, the first output last. If a move fails, undo the others."""
    moves = [
        (draft.with_name(name), destination.final.with_name(name))
        for destination, draft in zip(destinations, drafts)
        for name in (draft.name, *destination.companions)
    ]
    with ExitStack() as undo:
        for number, (draft, final) in enumerate(moves[1:]):
            with explain_write_errors(final):
                if os.path.isfile(final):
                    _move_undoably(final, draft.with_name(f".earlier-{number}"), undo)
                if os.path.exists(draft):
                    _move_undoably(draft, final, undo)
        with explain_write_errors(moves[0][1]):
            move(*moves[0])
        undo.pop_all()


def _move_undoably(source: Path, target: Path, undo: ExitStack) -> None:
    move(source, target)
    undo.callback(move, target, source)


def _format_bytes(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
