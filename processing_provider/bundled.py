"""The Processing models that ship with the plugin."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingModelAlgorithm,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
)

from ..resources import tr

MODELS = Path(__file__).parent / "models"


class BundledModel(QgsProcessingModelAlgorithm):
    """Scripts call it by its file's name, and not by its title as they do other models."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self.fromFile(str(path))

    def name(self) -> str:
        return self._path.stem

    def createInstance(self) -> BundledModel:
        return BundledModel(self._path)

    def checkParameterValues(
        self, parameters: dict[str, Any], context: QgsProcessingContext
    ) -> tuple[bool, str]:
        """A step knows only its own inputs, so it could replace one that a later step reads."""
        inputs: list[str] = []
        for definition in sorted(self.parameterDefinitions(), key=lambda d: d.isDestination()):
            path = _file_of(parameters.get(definition.name()), context)
            if not os.path.isfile(path):
                continue
            if not definition.isDestination():
                inputs.append(path)
            elif any(os.path.samefile(path, other) for other in inputs):
                text = tr("The output {name} would overwrite an input; choose another name.")
                return False, text.format(name=os.path.basename(path))
        accepted, message = super().checkParameterValues(parameters, context)
        return accepted, message


def _file_of(value: Any, context: QgsProcessingContext) -> str:
    if isinstance(value, QgsProcessingOutputLayerDefinition):
        value = value.sink.staticValue()
    if isinstance(value, QgsProcessingFeatureSourceDefinition):
        value = value.source.staticValue()
    if isinstance(value, str):
        value = QgsProcessingUtils.mapLayerFromString(value, context, False) or value
    return str(value.source() if isinstance(value, QgsMapLayer) else value).split("|")[0]
