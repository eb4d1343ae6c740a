"""The `finescale` command: one sub-command for each job, built from the job's declaration."""

from __future__ import annotations

import argparse
import inspect
import re
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import MISSING, asdict
from typing import Any, NoReturn

from ..base.errors import CancelledError, FinescaleError, PartlyFailedError
from ..base.messages import strict_json
from ..base.process import use_bundled_proj, use_one_blas_thread
from ..base.version import version
from ..jobs.job import Job
from ..jobs.parameters import Kind, Parameter, declared_fields
from ..jobs.registry import JOBS
from . import engine
from .watchdog import Watchdog

_NEGATIVE_EXPONENTIAL = re.compile(r"-[\d.]+e[-+]?\d+", re.IGNORECASE)
_TYPES: dict[Kind, Callable[[str], Any]] = {
    Kind.INTEGER: int,
    Kind.BAND: int,
    Kind.NUMBER: float,
    Kind.EXTENT: float,
    Kind.POINT: float,
}


class _TerminalFeedback(Watchdog):
    """Writes messages to standard error, and progress too if that is a terminal."""

    def __init__(self) -> None:
        super().__init__([signal.SIGINT, signal.SIGTERM])
        self._is_terminal = sys.stderr.isatty()

    def progress(self, share: float, text: str) -> None:
        if self._is_terminal:
            sys.stderr.write(f"{share:4.0%} {text:<60}\r")

    def info(self, text: str) -> None:
        self.clear()
        sys.stderr.write(text + "\n")

    def warn(self, text: str) -> None:
        self.info(f"Warning: {text}")

    def exit(self) -> NoReturn:
        self.info(str(CancelledError()))
        super().exit()

    def clear(self) -> None:
        if self._is_terminal:
            sys.stderr.write(" " * 70 + "\r")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the job named in `arguments`, print its result as JSON, and return the exit status.

    After SIGINT or SIGTERM it does not return: the process exits with 130.
    """
    words = sys.argv[1:] if arguments is None else arguments
    # argparse takes -3.4e38 for an option, but not after a space.
    words = [f" {word}" if _NEGATIVE_EXPONENTIAL.fullmatch(word) else word for word in words]
    fields = vars(_parser().parse_args(words))
    use_bundled_proj()
    use_one_blas_thread()
    terminal = _TerminalFeedback()
    try:
        job = JOBS[fields.pop("job")]
        result = engine.run(job(**_split_lists(job, fields)), terminal)
    except CancelledError:
        terminal.exit()
    except FinescaleError as error:
        terminal.info(f"finescale: {error}")
        if isinstance(error, PartlyFailedError):
            _print_result(error.result)
        return 1
    terminal.clear()
    _print_result(result)
    return 0


def _print_result(result: Any) -> None:
    sys.stdout.write(strict_json(asdict(result)) + "\n")
    sys.stdout.flush()


def _split_lists(job: type[Job], fields: dict[str, Any]) -> dict[str, Any]:
    """Give each of two positional lists half of the values; argparse gives the first the most."""
    lists = [
        name for name, kind, default in declared_fields(job) if kind.many and default is MISSING
    ]
    if len(lists) != 2:
        return fields
    values = [value for name in lists for value in fields[name]]
    half = len(values) // 2
    return {**fields, **dict(zip(lists, (values[:half], values[half:])))}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("finescale", description="Super-resolution for rasters.")
    parser.add_argument("--version", action="version", version=version())
    commands = parser.add_subparsers(dest="job", required=True, metavar="JOB")
    for job in JOBS.values():
        if job.public:
            _add_command(commands, job)
    return parser


def _add_command(commands: Any, job: type[Job]) -> None:
    text = inspect.getdoc(job) or ""
    command = commands.add_parser(
        job.name,
        help=text.splitlines()[0].replace("%", "%%"),
        description=text,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    for name, parameter, default in declared_fields(job):
        options = _options(parameter, default)
        if default is MISSING:
            command.add_argument(name, **{**options, "metavar": name.upper()})
        else:
            command.add_argument("--" + name.replace("_", "-"), default=default, **options)


def _options(parameter: Parameter, default: Any) -> dict[str, Any]:
    text = parameter.help or parameter.label
    if default is not MISSING and default is not None and parameter.kind is not Kind.BOOLEAN:
        text += f" Default: {default}."
    options: dict[str, Any] = {"help": text.replace("%", "%%")}
    if parameter.kind is Kind.BOOLEAN:
        return {**options, "action": argparse.BooleanOptionalAction}
    options.update(type=_TYPES.get(parameter.kind, str), choices=parameter.choices or None)
    if parameter.kind is Kind.EXTENT:
        options.update(nargs=4, metavar=("XMIN", "YMIN", "XMAX", "YMAX"))
    elif parameter.kind is Kind.POINT:
        options.update(nargs=2, metavar=("X", "Y"))
    elif parameter.many:
        options["nargs"] = "*" if parameter.may_be_empty else "+"
    return options
