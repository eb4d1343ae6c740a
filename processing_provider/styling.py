"""Styling a result when Processing loads it."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import ClassVar

from qgis.core import (
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsRasterLayer,
)
from qgis.PyQt import sip

from ..bridge import workers
from ..bridge.styles import Channel, style_rgb
from ..core.base.errors import FinescaleError
from ..core.base.feedback import Feedback
from ..core.jobs.preview import DescribeLayer, LayerDescription
from ..core.jobs.values import RasterInput
from ..resources import log_warning


class _Styler(QgsProcessingLayerPostProcessorInterface):
    # QGIS holds only the C++ half of each, so the Python half is kept alive here.
    alive: ClassVar[list[_Styler]] = []

    def __init__(self, apply: Callable[[QgsMapLayer], None]) -> None:
        super().__init__()
        self._apply = apply
        _Styler.alive[:] = [*(other for other in _Styler.alive if not sip.isdeleted(other)), self]

    def postProcessLayer(
        self, layer: QgsMapLayer, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> None:
        """Style the layer that Processing has just loaded."""
        self._apply(layer)
        layer.triggerRepaint()


def style_when_loaded(
    source: str, apply: Callable[[QgsMapLayer], None] | None, context: QgsProcessingContext
) -> None:
    """Have `apply` called with the output `source` as a layer, if Processing is to load it."""
    if apply is not None and context.willLoadLayerOnCompletion(source):
        context.layerToLoadOnCompletionDetails(source).setPostProcessor(_Styler(apply))


def style_true_colour(layer: QgsRasterLayer) -> None:
    """Draw a file's red, green and blue bands in those colours.

    The engine says which they are, and their stretch without fill and cloud. A file with a .qml
    style, or with no such bands, stays as it is.
    """
    if layer.bandCount() < 3 or os.path.isfile(layer.styleURI()):
        return
    try:
        found = workers.run(DescribeLayer(RasterInput(layer.source())), _Silent())
    except FinescaleError as error:
        log_warning(str(error))
        return
    apply_true_colour(layer, found)


def apply_true_colour(layer: QgsRasterLayer, found: LayerDescription) -> None:
    """Draw a layer in the true colours that the engine `found`, unless it has a .qml style."""
    ranges = {band["number"]: band["range"] for band in found.bands}
    bands = found.composites.get("true_colour")
    if bands and not os.path.isfile(layer.styleURI()):
        style_rgb(layer, [Channel(band, *ranges[band]) for band in bands])


class _Silent(Feedback):
    def warn(self, text: str) -> None:
        """Ignore it: the job that made the file has warned already."""
