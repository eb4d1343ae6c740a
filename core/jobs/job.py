"""The base of every job."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar

from .parameters import Kind, declare, declared_fields


@dataclass(frozen=True)
class Job:
    """A request to the engine. Its fields are checked and normalised when it is made.

    A subclass's docstring is its help; the first line is the summary.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    runner: ClassVar[str]
    """`module:function` under `core`, called with the job and a `Feedback`."""
    result: ClassVar[type[Any]]
    """The frozen dataclass, of JSON values, that the runner returns."""
    public: ClassVar[bool] = True
    """Whether the command line and the Python API offer it."""
    checks_itself: ClassVar[bool] = False
    """Whether its runner checks sizes and paths, and not the engine before it."""
    reads_whole_raster: ClassVar[bool] = True
    """Whether its work grows with its raster, to which the size limits then apply."""

    def __post_init__(self) -> None:
        for name, parameter, default in declared_fields(self):
            value = getattr(self, name)
            if value is not None or default is not None:
                object.__setattr__(self, name, parameter.validate(name, value))

    @property
    def enlargement(self) -> int:
        """How many times finer than its input the raster is that the job goes over."""
        return 1

    def changed(self, names: Collection[str]) -> list[str]:
        """Return those of the fields `names` that are not at their defaults, in capitals."""
        return [
            name.upper()
            for name, _, default in declared_fields(self)
            if name in names and getattr(self, name) != default
        ]


@dataclass(frozen=True)
class RasterResult:
    """The result of a job that writes one raster: its absolute path."""

    output: str = declare(Kind.RASTER_OUTPUT, "Raster")
