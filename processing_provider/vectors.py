"""Handing vector layers to the engine and back, whatever QGIS keeps them in."""

from __future__ import annotations

import html
import os
import re
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsDataSourceUri,
    QgsFeatureRequest,
    QgsFeatureSink,
    QgsFields,
    QgsProcessing,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameters,
    QgsProcessingUtils,
    QgsProperty,
    QgsVectorFileWriter,
    QgsVectorLayer,
)

from ..bridge.layers import crs_wkt
from ..core.base.errors import FinescaleError
from ..core.jobs.values import VECTOR_DRIVERS, VectorInput
from ..resources import tr
from .overwrite_guard import OGR_PREFIX, Location, OverwriteGuard
from .rasters import find_layer, is_openable

_READ_IN_PLACE = (".gpkg", ".shp", ".fgb", ".geojson", ".csv")
_FOOTPRINT_PROPERTY = "finescale/footprint"


class VectorExchange:
    """Turns one run's vector layers into inputs of the engine, and its files into outputs.

    Files are read in place. Memory, filtered, edited or selected layers are copied to a GeoPackage.
    """

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        values: dict[str, Any],
        context: QgsProcessingContext,
        guard: OverwriteGuard,
    ) -> None:
        self._algorithm, self._values, self._context = algorithm, dict(values), context
        self._guard = guard
        self._drafts: dict[str, tempfile.TemporaryDirectory[str]] = {}
        self._files: dict[str, str] = {}

    def source(self, name: str, many: bool) -> VectorInput | list[VectorInput]:
        """Return what the engine reads for the parameter `name`: a list if it takes `many`."""
        given = self._values[name]
        items = given if isinstance(given, list) else [given]
        layers = [self.input(name, one) for one in items]
        return layers if many else layers[0]

    def destination(self, name: str) -> str:
        """Return a file for the engine to write: the user's own, or a draft for `deliver`."""
        text = self._destination_text(name)
        is_file = not text.startswith((OGR_PREFIX, "memory:"))
        if not (is_file and Path(text).suffix.lower() in VECTOR_DRIVERS):
            self._drafts[name] = tempfile.TemporaryDirectory(prefix="finescale-")
            return os.path.join(self._drafts[name].name, "draft.gpkg")
        path = self._algorithm.parameterAsOutputLayer(self._values, name, self._context)
        return self._files.setdefault(name, path)

    def is_draft(self, name: str) -> bool:
        """Return whether `destination` gave a draft, whose folder is deleted after the run."""
        return name in self._drafts

    def deliver(self, name: str, written: str, context: QgsProcessingContext) -> str:
        """Return the layer source of the output `name`, which the engine wrote at `written`.

        If `destination` gave a draft, it is first copied to where the user asked, and deleted.
        """
        if name not in self._drafts:
            _load_instead(self._files[name], written, context)
            return written
        draft = QgsVectorLayer(written, name, "ogr")
        fields = QgsFields(draft.fields())
        fields.remove(0)  # The draft's own key.
        sink, identifier = self._algorithm.parameterAsSink(
            self._values, name, context, fields, draft.wkbType(), draft.crs()
        )
        for feature in draft.getFeatures():
            feature.deleteAttribute(0)
            _add(sink, feature, name)
        if not sink.flushBuffer():
            raise _write_error(name, sink.lastError())
        del sink, draft
        footprint = _footprint(Location.of_text(written))
        self._drafts.pop(name).cleanup()
        # Reports name their layers, and QGIS calls every temporary one "output".
        temporary = context.temporaryLayerStore().mapLayer(identifier)
        if temporary is not None and footprint:
            temporary.setCustomProperty(_FOOTPRINT_PROPERTY, footprint)
        if temporary is not None and temporary.name() == "output":
            temporary.setName(self._algorithm.parameterDefinition(name).description())
        return str(identifier)

    def _destination_text(self, name: str) -> str:
        """Return an output's destination, with a GeoPackage's layer named as Processing needs it.

        Processing keeps the package's other layers only if a table is named in its own way.
        """
        given = self._values[name]
        is_plain = not isinstance(given, QgsProcessingOutputLayerDefinition)
        text = str(given if is_plain else evaluated(given.sink, self._context))
        location = Location.of_text(text)
        if text != QgsProcessing.TEMPORARY_OUTPUT and not text.startswith("memory:"):
            self._guard.writes(location)
        if location.path.lower().endswith(".gpkg") and not (location.layer and OGR_PREFIX in text):
            text = _as_named_layer(location) if location.layer else location.path
            self._values[name] = text if is_plain else QgsProcessingOutputLayerDefinition(given)
            if not is_plain:
                self._values[name].sink = QgsProperty.fromValue(text)
        return text

    def input(self, name: str, given: Any, copy: bool = False) -> VectorInput:
        """Return what the engine reads for the layer `given`: its file, or a temporary GeoPackage.

        The latter is written now, with `copy` or if the file differs from what QGIS shows.
        """
        if _is_misread_by_qgis(given) and isinstance(find_layer(given, self._context), str):
            self._guard.reads(given)
            return VectorInput(os.path.abspath(given), None, Path(given).stem)
        definition, values = QgsProcessingParameterFeatureSource(name), {name: given}
        source = QgsProcessingParameters.parameterAsSource(definition, values, self._context)
        if source is None:
            text = tr("{given} cannot be opened as a vector layer; check the path.")
            raise FinescaleError(text.format(given=given))
        is_part = False
        if isinstance(given, QgsProcessingFeatureSourceDefinition):
            is_limited = given.featureLimit >= 0
            is_part = given.selectedFeaturesOnly or given.filterExpression or is_limited
            values = {name: given.source}
        layer = QgsProcessingParameters.parameterAsVectorLayer(definition, values, self._context)
        self._guard.reads(layer)
        location = Location.of_source(layer.providerType(), layer.source())
        footprint = str(layer.customProperty(_FOOTPRINT_PROPERTY, ""))
        if copy or is_part or not _matches_file(layer, location):
            footprint = footprint or _footprint(location)
            location = _copy(source, self._context)
        path, crs = os.path.abspath(location.path), crs_wkt(source.sourceCrs())
        return VectorInput(path, location.layer, source.sourceName(), crs, footprint)


def evaluated(value: Any, context: QgsProcessingContext) -> Any:
    """Return the result of a data-defined value, and any other value as it is."""
    return value.value(context.expressionContext())[0] if isinstance(value, QgsProperty) else value


def _as_named_layer(location: Location) -> str:
    uri = QgsDataSourceUri()
    uri.setDatabase(location.path)
    uri.setDataSource("", location.layer, "geom")
    return OGR_PREFIX + str(uri.uri())


def _is_misread_by_qgis(given: Any) -> bool:
    """Return whether it is a file whose path QGIS would take for options, or decode as a URL."""
    return is_openable(given) and ("|" in given or ("%" in given and ".gpkg" in given.lower()))


def _matches_file(layer: QgsVectorLayer, location: Location) -> bool:
    """Return whether the engine would read from the file just what QGIS shows."""
    options = [part.split("=")[0] for part in layer.source()[len(location.path) :].split("|")[1:]]
    return bool(
        layer.providerType() == "ogr"
        and os.path.isfile(location.path)
        and not layer.source().startswith("/vsi")
        and location.path.lower().endswith(_READ_IN_PLACE)
        and options in ([], ["layername"])
        and not (layer.isModified() or layer.subsetString())
        # A layer with joins or virtual fields has more fields than its file.
        and layer.fields().count() == layer.dataProvider().fields().count()
    )


def _footprint(location: Location) -> str:
    """Return the observed ground that `detectlakes` stored with a GeoPackage's layer, or ""."""
    query = (
        "SELECT metadata FROM gpkg_metadata JOIN gpkg_metadata_reference ON id = md_file_id "
        "WHERE table_name = coalesce(?, (SELECT table_name FROM gpkg_contents))"
    )
    uri = Path(location.path).absolute().as_uri() + "?mode=ro"
    # Any other file, and a GeoPackage with no metadata, is an error to SQLite.
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as package:
        text = "".join(row[0] for row in package.execute(query, (location.layer,)))
        return html.unescape("".join(re.findall('key="FINESCALE_FOOTPRINT">([^<]*)', text)))
    return ""


def _copy(source: QgsProcessingFeatureSource, context: QgsProcessingContext) -> Location:
    """Copy every feature, also those with invalid geometry or a repeated `fid`."""
    path = QgsProcessingUtils.generateTempFilename("layer.gpkg", context)
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName = "GPKG"
    options.layerOptions = ["FID=finescale_key", "GEOMETRY_NAME=finescale_geom", "SPATIAL_INDEX=NO"]
    has_shapes = source.wkbType() != Qgis.WkbType.NoGeometry
    shapes = Qgis.WkbType.Unknown if has_shapes else Qgis.WkbType.NoGeometry
    writer = QgsVectorFileWriter.create(
        path, source.fields(), shapes, source.sourceCrs(), context.transformContext(), options
    )
    if writer.hasError() != QgsVectorFileWriter.WriterError.NoError:
        raise _write_error(path, writer.errorMessage())
    unchecked = Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks
    for feature in source.getFeatures(QgsFeatureRequest(), unchecked):
        _add(writer, feature, path)
    del writer
    return Location(path, None)


def _add(sink: QgsFeatureSink, feature: Any, name: str) -> None:
    if not sink.addFeature(feature, QgsFeatureSink.Flag.FastInsert):
        raise _write_error(name, sink.lastError())


def _write_error(name: str, cause: str) -> FinescaleError:
    text = tr("{name} cannot be written ({cause}); check its folder and the free disk space.")
    return FinescaleError(text.format(name=name, cause=cause))


def _load_instead(asked: str, written: str, context: QgsProcessingContext) -> None:
    """Have Processing load the new layer of a GeoPackage, not the first one in it."""
    if written != asked and context.willLoadLayerOnCompletion(asked):
        layers = context.layersToLoadOnCompletion()
        layers[written] = layers.pop(asked)
        context.setLayersToLoadOnCompletion(layers)
