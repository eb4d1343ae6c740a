"""Processing's parameter values as the fields of a job."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import MISSING, replace
from typing import Any

from qgis.core import (
    NULL,
    QgsCoordinateReferenceSystem,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsRasterLayer,
    QgsRectangle,
    QgsVectorLayer,
)

from ..bridge import settings
from ..bridge.layer_copy import CopyGrid
from ..bridge.layers import is_web_map, metres_per_unit
from ..core.base.errors import FinescaleError
from ..core.jobs.job import Job
from ..core.jobs.parameters import Kind, Parameter, declared_fields
from ..core.jobs.superres import MODELS
from ..core.jobs.values import Extent, Point, RasterInput, VectorInput
from ..resources import tr
from .definitions import FOLDER_SUFFIX, PIXEL_SIZE, web_fields
from .overwrite_guard import Location, OverwriteGuard
from .rasters import RasterExchange, crs_of, find_layer
from .vectors import VectorExchange, evaluated

_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}
"""QGIS itself would take "no" for true."""


class Arguments:
    """Reads one run's values. Whatever cannot be read as given is an error, never a default."""

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        values: dict[str, Any],
        context: QgsProcessingContext,
    ) -> None:
        self._algorithm, self._context = algorithm, context
        self._values = {name: evaluated(value, context) for name, value in values.items()}
        self.guard = OverwriteGuard(context)
        self.rasters = RasterExchange(algorithm, context)
        self.vectors = VectorExchange(algorithm, self._values, context, self.guard)

    def job(self, job_class: type[Job]) -> Any:
        """Return a job of this class with the run's values, or raise `FinescaleError`."""
        fields = {}
        for name, parameter, default in declared_fields(job_class):
            if self.is_given(name.upper()) or self._picked_folders(name.upper()):
                fields[name] = self.read(name.upper(), parameter)
            elif parameter.may_be_empty:
                fields[name] = ()
            elif default is MISSING:
                raise FinescaleError(tr("{name} is needed.").format(name=name.upper()))
        for name, _, _ in web_fields(job_class):
            if self.is_given(name.upper()) and not self.rasters.has_web_map:
                text = tr("{name} is only for a web map here, and no input is one; leave it out.")
                raise FinescaleError(text.format(name=name.upper()))
        if "model" in fields and (file := settings.model_file_for(str(self.raw("MODEL")))):
            self.guard.reads(fields.setdefault("model_file", file))
        return job_class(**fields)

    def is_given(self, name: str) -> bool:
        """Return whether the parameter `name` has a value that is neither NULL nor empty."""
        value = self.raw(name)
        return not (
            value is None or (isinstance(value, (str, list)) and not value) or value == NULL
        )

    def raw(self, name: str) -> Any:
        """Return a parameter's value as it was given, or the result of its expression."""
        return self._values.get(name)

    def read(self, name: str, parameter: Parameter) -> Any:
        """Return a parameter's value in the type that the job's field takes, not yet validated."""
        readers: dict[Kind, Callable[[], Any]] = {
            Kind.BOOLEAN: lambda: _BOOLEANS.get(str(self.raw(name)).lower(), self.raw(name)),
            Kind.INTEGER: lambda: _number(self.raw(name)),
            Kind.NUMBER: lambda: _number(self.raw(name)),
            Kind.BAND: lambda: self._items(name, parameter, _number),
            Kind.TEXT: lambda: self._parameter_as("String", name),
            Kind.CHOICE: lambda: self._choice(name, parameter),
            Kind.FIELD: lambda: self._parameter_as("Strings" if parameter.many else "String", name),
            Kind.EXTENT: lambda: self._extent(name, parameter.parent.upper()),
            Kind.POINT: lambda: self._point(name, parameter.parent.upper()),
            Kind.FILE: lambda: self._file(name),
            Kind.LAYER: lambda: self._layer(name),
            Kind.RASTER: lambda: self._rasters(name, parameter),
            Kind.VECTOR: lambda: self.vectors.source(name, parameter.many),
            Kind.RASTER_OUTPUT: lambda: self._output("OutputLayer", name),
            Kind.VECTOR_OUTPUT: lambda: os.path.abspath(self.vectors.destination(name)),
        }
        return readers.get(parameter.kind, lambda: self._output("FileOutput", name))()

    def raster(self, name: str) -> QgsRasterLayer | str:
        """Return the layer of the raster parameter `name`, or its path if QGIS has not loaded it.

        A folder in the parameter's folder picker takes precedence.
        """
        return self.rasters.find(name, (self._picked_folders(name) or [self.raw(name)])[0])

    def _file(self, name: str) -> str:
        path: str = self._parameter_as("File", name)
        self.guard.reads(path)
        return path

    def _layer(self, name: str) -> RasterInput | VectorInput | str:
        """Return a raster or vector file that holds just what QGIS shows of a layer."""
        layer = find_layer(self.raw(name), self._context)
        self.guard.reads(layer)
        if isinstance(layer, QgsVectorLayer):
            return self.vectors.input(name, layer, copy=layer.crs() != layer.dataProvider().crs())
        if isinstance(layer, QgsRasterLayer):
            return self.rasters.input(layer, self._web_grid(layer), plain=True)
        return str(layer)

    def _output(self, kind: str, name: str) -> str:
        path = os.path.abspath(self._parameter_as(kind, name))
        self.guard.writes(Location(path))
        return str(path)

    def _parameter_as(self, kind: str, name: str) -> Any:
        return getattr(self._algorithm, "parameterAs" + kind)(self._values, name, self._context)

    def _items(self, name: str, parameter: Parameter, convert: Callable[[Any], Any]) -> Any:
        value = self.raw(name)
        if not parameter.many:
            return convert(value)
        return [
            convert(piece.strip())
            for item in (value if isinstance(value, list) else [value])
            for piece in str(item).replace(";", ",").split(",")
        ]

    def _choice(self, name: str, parameter: Parameter) -> Any:
        """Return the chosen names. A user's own model reads as the default; `job` adds its file."""
        if parameter.choices != MODELS:
            return self._items(name, parameter, str)
        labels = tuple(model.label for model in settings.models())
        label = replace(parameter, choices=labels).validate(name, self.raw(name))
        return label if label in MODELS else MODELS[0]

    def _rasters(self, name: str, parameter: Parameter) -> Any:
        given = self.raw(name)
        items = (given if isinstance(given, list) else [given]) if self.is_given(name) else []
        items = [*items, *self._picked_folders(name)]
        items = items if parameter.many else items[-1:]
        rasters = [self.rasters.find(name, item) for item in items]
        self.guard.reads(rasters)
        inputs = [self.rasters.input(raster, self._web_grid(raster)) for raster in rasters]
        return inputs if parameter.many else inputs[0]

    def _picked_folders(self, name: str) -> list[str]:
        """Return the folder that a dialog's picker gives for the raster `name`, if any."""
        picker = self._algorithm.parameterDefinition(name + FOLDER_SUFFIX)
        is_picked = picker and not picker.isDestination() and self.is_given(picker.name())
        return [self._parameter_as("File", picker.name())] if is_picked else []

    def _web_grid(self, raster: Any) -> CopyGrid | None:
        if not is_web_map(raster):
            return None
        if not (self.is_given("EXTENT") and self.is_given("PIXEL_SIZE")):
            text = tr("{name} is a web map; give the EXTENT and the PIXEL_SIZE to read it at.")
            raise FinescaleError(text.format(name=raster.name()))
        metres = PIXEL_SIZE.validate("PIXEL_SIZE", self.read("PIXEL_SIZE", PIXEL_SIZE))
        box = self._box("EXTENT", raster.crs())
        return CopyGrid.within(raster, box, metres / (metres_per_unit(raster.crs(), box) or 1))

    def _crs(self, name: str, kind: str, parent: str) -> QgsCoordinateReferenceSystem:
        """Return the CRS that the extent or point `name` is converted to, or an invalid one."""
        crs = crs_of(self.raster(parent)) if parent else None
        if crs is None and parent and self._parameter_as(f"{kind}Crs", name).isValid():
            text = tr(
                "QGIS cannot open {parent} to convert {name} to its CRS; check the file, or if it "
                "is a satellite product, import it first."
            )
            raise FinescaleError(text.format(parent=parent, name=name))
        return QgsCoordinateReferenceSystem() if crs is None else crs

    def _point(self, name: str, parent: str) -> Point:
        """Return a point in the CRS of `parent`. Processing would read a wrong one as 0, 0."""
        if not self._algorithm.parameterDefinition(name).checkValueIsAcceptable(self.raw(name)):
            text = tr("{name} is not a point; give it as x,y [EPSG:code].")
            raise FinescaleError(text.format(name=name))
        crs = self._crs(name, "Point", parent)
        point = self._algorithm.parameterAsPoint(self._values, name, self._context, crs)
        return Point(point.x(), point.y())

    def _extent(self, name: str, parent: str) -> Extent:
        box = self._box(name, self._crs(name, "Extent", parent))
        return Extent(box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum())

    def _box(self, name: str, crs: QgsCoordinateReferenceSystem) -> QgsRectangle:
        box = self._algorithm.parameterAsExtent(self._values, name, self._context, crs)
        if box.isNull() or box.isEmpty():
            text = tr("{name} has no area; give it as xmin,xmax,ymin,ymax [EPSG:code].")
            raise FinescaleError(text.format(name=name))
        return box


def _number(value: Any) -> Any:
    """Return an int where the value is whole. What is no number is left for the job to refuse."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        return value
    return int(number) if number.is_integer() else number
