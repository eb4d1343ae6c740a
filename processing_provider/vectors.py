"""Handing vector layers to the engine and back, whatever QGIS keeps them in."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsFeatureSink,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameters,
    QgsProviderRegistry,
    QgsVectorLayer,
)

from ..bridge.layers import crs_text
from ..core.jobs.errors import FinescaleError
from ..core.jobs.values import VECTOR_DRIVERS, VectorInput
from ..resources import tr

_READ_IN_PLACE = ["gpkg", "shp", "fgb", "geojson", "csv"]


class VectorExchange:
    """Files go to the engine in place. Memory, filtered, edited or selected layers are copied."""

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        values: dict[str, Any],
        context: QgsProcessingContext,
    ) -> None:
        self._algorithm, self._values, self._context = algorithm, values, context
        self._drafts: dict[str, tempfile.TemporaryDirectory[str]] = {}

    def source(self, name: str, many: bool) -> VectorInput | list[VectorInput]:
        given = self._values[name]
        if not many:
            return self._source(name, given)
        return [
            self._source(name, item) for item in (given if isinstance(given, list) else [given])
        ]

    def destination(self, name: str) -> str:
        """Return a file for the engine to write: the user's own, or a draft for `deliver`."""
        given = self._values[name]
        if isinstance(given, QgsProcessingOutputLayerDefinition):
            given = given.sink.staticValue()
        text = str(given)
        if text.startswith("ogr:") or Path(text).suffix.lower() not in VECTOR_DRIVERS:
            self._drafts[name] = tempfile.TemporaryDirectory(prefix="finescale-")
            return os.path.join(self._drafts[name].name, "draft.gpkg")
        return str(self._algorithm.parameterAsOutputLayer(self._values, name, self._context))

    def deliver(self, name: str, written: str, context: QgsProcessingContext) -> str:
        """Return the output's layer source, after copying a draft to where it was asked for."""
        if name not in self._drafts:
            return written
        draft = QgsVectorLayer(written, name, "ogr")
        sink, identifier = self._algorithm.parameterAsSink(
            self._values, name, context, draft.fields(), draft.wkbType(), draft.crs()
        )
        if not sink.addFeatures(draft.getFeatures(), QgsFeatureSink.Flag.FastInsert):
            text = tr("{name} cannot be written ({cause}); choose another destination.")
            raise FinescaleError(text.format(name=name, cause=sink.lastError()))
        del sink, draft
        self._drafts.pop(name).cleanup()
        return str(identifier)

    def _source(self, name: str, given: Any) -> VectorInput:
        definition, values = QgsProcessingParameterFeatureSource(name), {name: given}
        source = QgsProcessingParameters.parameterAsSource(definition, values, self._context)
        if source is None:
            text = tr("{given} cannot be opened as a vector layer; check the path.")
            raise FinescaleError(text.format(given=given))
        layer = QgsProcessingParameters.parameterAsVectorLayer(definition, values, self._context)
        is_file = layer is not None and layer.providerType() == "ogr" and not layer.isModified()
        # A layer with joins or virtual fields has more fields than its file.
        in_place = is_file and layer.fields().count() == layer.dataProvider().fields().count()
        path, layer_name = QgsProcessingParameters.parameterAsCompatibleSourceLayerPathAndLayerName(
            definition,
            values,
            self._context,
            _READ_IN_PLACE if in_place else [],
            "gpkg",
            QgsProcessingFeedback(),
        )
        parts = QgsProviderRegistry.instance().decodeUri("ogr", path)
        return VectorInput(
            parts["path"],
            layer_name or parts.get("layerName") or None,
            source.sourceName(),
            crs_text(source.sourceCrs()),
        )
