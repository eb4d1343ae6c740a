"""How a job declares its parameters and results, once, for every interface."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Callable, Iterable
from dataclasses import MISSING, dataclass, field, fields
from enum import Enum, auto
from typing import Any

from ..base.errors import FinescaleError, Message
from .values import LAYER_SEPARATOR, Extent, Point, RasterInput, VectorInput


class Kind(Enum):
    """What a parameter or result is. Each interface has one table that maps these to its own."""

    BOOLEAN = auto()
    INTEGER = auto()
    NUMBER = auto()
    TEXT = auto()
    CHOICE = auto()
    EXTENT = auto()
    POINT = auto()
    BAND = auto()
    FILE = auto()
    RASTER = auto()
    VECTOR = auto()
    LAYER = auto()
    """A raster or a vector layer, as a path with `|layername=NAME` after it if need be."""
    FIELD = auto()
    RASTER_OUTPUT = auto()
    VECTOR_OUTPUT = auto()
    FILE_OUTPUT = auto()
    REPORT_OUTPUT = auto()
    FOLDER_OUTPUT = auto()


OUTPUT_KINDS = tuple(kind for kind in Kind if kind.name.endswith("_OUTPUT"))


@dataclass(frozen=True)
class Parameter:
    """The declaration of one field of a job or of its result, for every interface."""

    kind: Kind
    label: str
    help: str = ""
    minimum: float | None = None
    maximum: float | None = None
    choices: tuple[str, ...] = ()
    many: bool = False
    """Whether the value is a tuple of this kind."""
    may_be_empty: bool = False
    """Whether such a tuple may be left out although it has no default, and is then empty."""
    folders: bool = False
    """Whether a folder is taken too, in place of a file or for the rasters in it."""
    advanced: bool = False
    parent: str = "input"
    """The layer that a band, a field, a point or an extent belongs to; empty for none."""
    file_filter: str = "All files (*)"
    geometries: tuple[str, ...] = ("polygon",)
    """What a vector layer may hold: point, line, polygon, or none for a table."""
    create_by_default: bool = True
    """Whether dialogs write this optional output unless told not to."""

    def validate(self, name: str, value: Any) -> Any:
        """Return `value` in the type that jobs hold, such as `RasterInput` for a path.

        Raises `FinescaleError`, naming the parameter `name`, if it is of the wrong kind or range.
        """
        if not self.many:
            return self._validate_item(name, value)
        is_list = isinstance(value, Iterable) and not isinstance(value, (str, bytes, dict))
        return tuple(self._validate_item(name, item) for item in (value if is_list else [value]))

    def _validate_item(self, name: str, value: Any) -> Any:
        def refusal(expected: str, given: Any) -> FinescaleError:
            template = "{" + name.upper() + "} must be {}, not {}."
            return FinescaleError(Message(template, expected, repr(given)))

        convert, expected = _CONVERTERS[self.kind]
        try:
            item = convert(value)
        except (TypeError, ValueError):
            raise refusal(expected, value) from None
        if self.choices and item not in self.choices:
            raise refusal(f"one of {', '.join(self.choices)}", value)
        if self.minimum is not None and item < self.minimum:
            raise refusal(f"at least {self.minimum}", item)
        if self.maximum is not None and item > self.maximum:
            raise refusal(f"at most {self.maximum}", item)
        return item


def declare(kind: Kind, label: str, help: str = "", default: Any = MISSING, **more: Any) -> Any:  # noqa: A002
    """Return a dataclass field that carries a `Parameter`, with `more` as its other attributes.

    Without a default it is required, and a default of None makes it optional.
    """
    return field(default=default, metadata={"parameter": Parameter(kind, label, help, **more)})


def declared_fields(job_or_result: Any) -> list[tuple[str, Parameter, Any]]:
    """Return (name, declaration, default or MISSING) for each field of a job or a result."""
    return [
        (entry.name, entry.metadata["parameter"], entry.default)
        for entry in fields(job_or_result)
        if "parameter" in entry.metadata
    ]


def _boolean(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError(value)
    return bool(value)


def _number(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError(value)
    return float(value)


def _path(value: Any) -> str:
    if not os.fspath(value):
        raise ValueError(value)
    return os.fsdecode(value)


def _layer(value: Any) -> str:
    if isinstance(value, VectorInput) and value.layer:
        return value.source + LAYER_SEPARATOR + value.layer
    return _path(value.source if isinstance(value, (RasterInput, VectorInput)) else value)


_CONVERTERS: dict[Kind, tuple[Callable[[Any], Any], str]] = {
    Kind.BOOLEAN: (_boolean, "true or false"),
    Kind.INTEGER: (operator.index, "a whole number"),
    Kind.NUMBER: (_number, "a number"),
    Kind.TEXT: (str, "text"),
    Kind.CHOICE: (str, "a name"),
    Kind.EXTENT: (Extent.of, "xmin, ymin, xmax and ymax of a rectangle with some area"),
    Kind.POINT: (Point.of, "x and y of a point"),
    Kind.BAND: (operator.index, "a band number"),
    Kind.FILE: (_path, "a path"),
    Kind.RASTER: (RasterInput.of, "the path of a raster"),
    Kind.VECTOR: (VectorInput.of, "the path of a vector layer or a table"),
    Kind.LAYER: (_layer, "the path of a raster or of a vector layer"),
    Kind.FIELD: (str, "a field name"),
    **dict.fromkeys(OUTPUT_KINDS, (_path, "a path")),
}
