"""Outputs that appear whole or not at all, and never in place of an input."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .jobs.errors import FinescaleError
from .jobs.feedback import Feedback
from .scratch import clear_abandoned, scratch_folder


def refuse_overwriting(output: str, inputs: Iterable[str | None]) -> None:
    """Refuse an output that is one of the files read, under whatever name or link."""
    for name in inputs:
        if name and os.path.exists(name) and os.path.exists(output):  # noqa: SIM102
            if os.path.samefile(name, output):
                raise FinescaleError(
                    f"The output {Path(output).name} would overwrite an input; choose another name."
                )


@contextmanager
def staged(
    output: str, feedback: Feedback, expected_bytes: int = 0, companions: Sequence[str] = ()
) -> Iterator[Path]:
    """Yield a path to write to; it replaces `output` only if the block ends without an error.

    The path lies in a hidden folder beside `output`. `companions` names the files that belong
    to it: those written in that folder are published too, and those of an earlier output removed.
    """
    final = Path(os.path.abspath(output))
    check_destination(final, expected_bytes)
    try:
        with scratch_folder(final.parent, feedback) as folder:
            draft = Path(folder, final.name)
            yield draft
            feedback.check()
            os.replace(draft, final)
            for name in companions:
                if draft.with_name(name).exists():
                    os.replace(draft.with_name(name), final.with_name(name))
                else:
                    final.with_name(name).unlink(missing_ok=True)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            advice = "the disk is full; free some space or choose another folder"
        else:
            advice = (
                f"{(error.strerror or str(error)).lower()}; close it wherever it is open, "
                "or choose another name or folder"
            )
        raise FinescaleError(f"{final.name} cannot be written: {advice}.") from error


def check_destination(final: Path, expected_bytes: int) -> None:
    """Refuse a file that cannot be written there."""
    if final.is_dir():
        raise FinescaleError(f"The output {final} is a folder; give the name of a file.")
    if not final.parent.is_dir():
        raise FinescaleError(f"The folder {final.parent} does not exist; create it first.")
    clear_abandoned(final.parent)
    free = shutil.disk_usage(final.parent).free
    if expected_bytes > free:
        raise FinescaleError(
            f"The result needs about {_size(expected_bytes)} of disk space and {final.parent} has "
            f"{_size(free)} free; free some, or choose another folder or a smaller extent or scale."
        )


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
