"""A job's declared parameters and results as Processing definitions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import MISSING
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingOutputBoolean,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingParameterBand,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterMapLayer,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterPoint,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
)

from ..bridge import settings
from ..core.jobs.job import Job
from ..core.jobs.parameters import OUTPUT_KINDS, Kind, Parameter, declared_fields
from ..core.jobs.superres import MODELS
from ..resources import tr
from .rasters import is_openable

FOLDER_SUFFIX = "_FOLDER"
_WEB_EXTENT = Parameter(
    Kind.EXTENT,
    "Extent of a web map",
    "The ground to read from an XYZ or WMS layer.",
    advanced=True,
)
PIXEL_SIZE = Parameter(
    Kind.NUMBER,
    "Pixel size of a web map (m)",
    "The size on the ground at which an XYZ or WMS layer is read. Tiles are read at the nearest "
    "zoom level.",
    minimum=0.001,
    advanced=True,
)
_MAX_CHECKBOXES = 4
_SOURCE_TYPES = {
    "point": Qgis.ProcessingSourceType.VectorPoint,
    "line": Qgis.ProcessingSourceType.VectorLine,
    "polygon": Qgis.ProcessingSourceType.VectorPolygon,
    "none": Qgis.ProcessingSourceType.Vector,
}

OUTPUTS = {
    Kind.BOOLEAN: QgsProcessingOutputBoolean,
    Kind.INTEGER: QgsProcessingOutputNumber,
    Kind.NUMBER: QgsProcessingOutputNumber,
    Kind.TEXT: QgsProcessingOutputString,
}
"""The results that need a definition of their own. Processing adds those of files itself."""


def web_fields(job: type[Job]) -> list[tuple[str, Parameter, Any]]:
    """Return EXTENT and PIXEL_SIZE as `declared_fields` would, if a job reads rasters.

    One that the job declares itself is left out.
    """
    own = {name: parameter.kind for name, parameter, _ in declared_fields(job)}
    if Kind.RASTER not in own.values():
        return []
    added = {"extent": _WEB_EXTENT, "pixel_size": PIXEL_SIZE}
    return [(name, parameter, None) for name, parameter in added.items() if name not in own]


def define_all(name: str, parameter: Parameter, default: Any, reads_scenes: bool) -> list[Any]:
    """Return the Processing parameters for one field of a job: its own, and maybe a folder picker.

    A dialog's layer widgets cannot hold a folder, so the picker NAME_FOLDER follows a raster that
    takes folders, and every raster if the job `reads_scenes`, meaning that it has a SENSOR.
    """
    if parameter.kind is not Kind.RASTER or not (parameter.folders or reads_scenes):
        return [_define(name, parameter, default)]
    title = tr("{label}: a folder of band files")
    if parameter.folders:
        title = tr("{label}: a whole folder")
    if parameter.folders and parameter.many:
        text = tr("Added to {name}. A satellite product in it is one scene.")
    else:
        text = tr("One scene, added to {name}." if parameter.many else "Used instead of {name}.")
    behaviour = Qgis.ProcessingFileParameterBehavior.Folder
    label = title.format(label=tr(parameter.label))
    picker = QgsProcessingParameterFile(name + FOLDER_SUFFIX, label, behaviour, optional=True)
    picker.setHelp(text.format(name=name))
    if parameter.advanced or not parameter.folders:
        picker.setFlags(picker.flags() | Qgis.ProcessingParameterFlag.Advanced)
    is_optional = parameter.folders and parameter.many
    return [_define(name, parameter, None if is_optional else default), picker]


def _define(name: str, parameter: Parameter, default: Any) -> QgsProcessingParameterDefinition:
    common = {
        "name": name,
        "description": tr(parameter.label),
        "defaultValue": None if default is MISSING else default,
        "optional": default is None,
    }
    definition = _BUILDERS[parameter.kind](parameter, common)
    # qgis_process lists choices with numbers, which would break when the list changes.
    by_name = " " + tr("Give it by name, not by number.") if parameter.choices else ""
    definition.setHelp(tr(parameter.help) + by_name)
    if parameter.advanced:
        definition.setFlags(definition.flags() | Qgis.ProcessingParameterFlag.Advanced)
    if parameter.kind in OUTPUT_KINDS:
        definition.setCreateByDefault(parameter.create_by_default)
    return definition


def _number(parameter: Parameter, common: dict[str, Any]) -> QgsProcessingParameterNumber:
    types = Qgis.ProcessingNumberParameterType
    whole = parameter.kind is Kind.INTEGER
    number = QgsProcessingParameterNumber(**common, type=types.Integer if whole else types.Double)
    if parameter.minimum is not None:
        number.setMinimum(parameter.minimum)
    if parameter.maximum is not None:
        number.setMaximum(parameter.maximum)
    return number


class _RasterParameter(QgsProcessingParameterRasterLayer):
    """Accepts a path without loading it, which would scan it and leave statistics beside it.

    It accepts no value too, as a folder picker may stand for it; `Arguments` checks that one does.
    """

    def checkValueIsAcceptable(self, value: Any, context: Any = None) -> bool:
        is_empty = value is None or (isinstance(value, str) and not value)
        return (
            is_empty or is_openable(value) or bool(super().checkValueIsAcceptable(value, context))
        )


class _AcceptsAnyPath:
    """Leaves it to the engine to open a file or folder. QGIS cannot open all that it can."""

    def checkValueIsAcceptable(self, value: Any, context: Any = None) -> bool:
        definition: Any = super()
        return is_openable(value) or bool(definition.checkValueIsAcceptable(value, context))


class _RasterOrVector(_AcceptsAnyPath, QgsProcessingParameterMapLayer):
    pass


class _VectorParameter(_AcceptsAnyPath, QgsProcessingParameterFeatureSource):
    pass


class _FileOrFolder(_AcceptsAnyPath, QgsProcessingParameterFile):
    pass


class _LayersOrPaths(QgsProcessingParameterMultipleLayers):
    def checkValueIsAcceptable(self, value: Any, context: Any = None) -> bool:
        given = value if isinstance(value, list) else [value]
        layers = [item for item in given if not (item is None or is_openable(item))]
        if not layers:
            return True
        return bool(super().checkValueIsAcceptable(layers if given == value else value, context))


def _choice(parameter: Parameter, common: dict[str, Any]) -> QgsProcessingParameterDefinition:
    options = list(parameter.choices)
    if parameter.choices == MODELS:
        options = [model.label for model in settings.models()]
    if isinstance(common["defaultValue"], tuple):
        common["defaultValue"] = list(common["defaultValue"])
    choice = QgsProcessingParameterEnum(
        **common, options=options, allowMultiple=parameter.many, usesStaticStrings=True
    )
    if parameter.many and len(options) <= _MAX_CHECKBOXES:
        choice.setMetadata({"widget_wrapper": {"useCheckBoxes": True, "columns": len(options)}})
    return choice


def _band(parameter: Parameter, common: dict[str, Any]) -> QgsProcessingParameterDefinition:
    if not parameter.parent:
        return QgsProcessingParameterString(**common)
    return QgsProcessingParameterBand(
        **common, parentLayerParameterName=parameter.parent.upper(), allowMultiple=parameter.many
    )


def _file(parameter: Parameter, common: dict[str, Any]) -> QgsProcessingParameterDefinition:
    is_report = parameter.kind is Kind.REPORT_OUTPUT
    formats = "HTML files (*.html)" if is_report else parameter.file_filter
    if parameter.kind is not Kind.FILE:
        return QgsProcessingParameterFileDestination(**common, fileFilter=formats)
    file_class = _FileOrFolder if parameter.folders else QgsProcessingParameterFile
    return file_class(**common, fileFilter=formats)


def _raster(parameter: Parameter, common: dict[str, Any]) -> QgsProcessingParameterDefinition:
    if parameter.many:
        return _LayersOrPaths(**common, layerType=Qgis.ProcessingSourceType.Raster)
    return _RasterParameter(**common)


def _vector(parameter: Parameter, common: dict[str, Any]) -> QgsProcessingParameterDefinition:
    types = [_SOURCE_TYPES[geometry] for geometry in parameter.geometries]
    if parameter.many:
        return _LayersOrPaths(**common, layerType=types[-1])
    return _VectorParameter(**common, types=types)


_BUILDERS: dict[Kind, Callable[[Parameter, dict[str, Any]], QgsProcessingParameterDefinition]] = {
    Kind.BOOLEAN: lambda p, common: QgsProcessingParameterBoolean(**common),
    Kind.INTEGER: _number,
    Kind.NUMBER: _number,
    Kind.TEXT: lambda p, common: QgsProcessingParameterString(**common),
    Kind.CHOICE: _choice,
    Kind.EXTENT: lambda p, common: QgsProcessingParameterExtent(**common),
    Kind.POINT: lambda p, common: QgsProcessingParameterPoint(**common),
    Kind.BAND: _band,
    Kind.RASTER: _raster,
    Kind.VECTOR: _vector,
    Kind.LAYER: lambda p, common: _RasterOrVector(
        **common, types=[Qgis.ProcessingSourceType.Raster, _SOURCE_TYPES[p.geometries[0]]]
    ),
    Kind.FIELD: lambda p, common: QgsProcessingParameterField(
        **common, parentLayerParameterName=p.parent.upper(), allowMultiple=p.many
    ),
    Kind.RASTER_OUTPUT: lambda p, common: QgsProcessingParameterRasterDestination(**common),
    Kind.VECTOR_OUTPUT: lambda p, common: QgsProcessingParameterFeatureSink(
        **common, type=_SOURCE_TYPES[p.geometries[0]]
    ),
    **dict.fromkeys((Kind.FILE, Kind.FILE_OUTPUT, Kind.REPORT_OUTPUT), _file),
    Kind.FOLDER_OUTPUT: lambda p, common: QgsProcessingParameterFolderDestination(**common),
}
