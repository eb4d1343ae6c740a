"""The Processing algorithm `lakechange`, and how its results look."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsColorRampShader,
    QgsFillSymbol,
    QgsProcessingContext,
    QgsProcessingUtils,
    QgsRasterLayer,
    QgsRasterShader,
    QgsRendererCategory,
    QgsSingleBandPseudoColorRenderer,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QColor

from ...core.jobs.change import (
    CHANGE_COLOURS,
    SCENES_PROPERTY,
    SERIES_PROPERTY,
    WORK_FOLDER_NAME,
    ChangeResult,
    LakeChange,
)
from ...resources import tr
from ..algorithm import JobAlgorithm
from ..arguments import Arguments


class LakeChangeAlgorithm(JobAlgorithm):
    """`lakechange` in the Processing Toolbox."""

    job = LakeChange
    section = "Lakes"
    keywords = "change,time series,trend,drained,appeared,vanished,seasonal,water,ponds,frequency"

    def prepare_job(self, arguments: Arguments, context: QgsProcessingContext) -> None:
        """Give `self._job` a work folder that the next run finds, if its first output is temporary.

        Each temporary output has a new folder, so the default, beside it, would never be reused.
        """
        job, temporary = self._job, Path(QgsProcessingUtils.tempFolder(context))
        lakes = None if arguments.vectors.is_draft("OUTPUT") else job.output
        outputs = map(Path, filter(None, (lakes, job.series, job.frequency, job.report)))
        saved = (path.parent for path in outputs if temporary not in path.parents)
        folder = job.work_folder or str(next(saved, temporary) / WORK_FOLDER_NAME)
        self._job = replace(job, work_folder=folder)

    def style(self, output: str, result: Any) -> Callable[[Any], None] | None:
        """Return the function that styles the layer of "OUTPUT" or "FREQUENCY"; else None."""
        styles: dict[str, Callable[[Any], None]] = {
            "OUTPUT": partial(_style_changes, result),
            "FREQUENCY": _style_frequency,
        }
        return styles.get(output)


def _style_changes(result: ChangeResult, layer: QgsVectorLayer) -> None:
    """Colour lakes by change, and note on the layer where the Lakes panel finds their series."""
    labels = {
        "appeared": tr("Appeared"),
        "vanished": tr("Vanished"),
        "grew": tr("Grew"),
        "shrank": tr("Shrank"),
        "seasonal": tr("Seasonal"),
        "stable": tr("Stable"),
        "unknown": tr("Unknown"),
    }
    categories = []
    for name, colour in CHANGE_COLOURS.items():
        rgb = ",".join(map(str, QColor(colour).getRgb()[:3]))
        fill = {"color": f"{rgb},215", "outline_color": f"{rgb},255", "outline_width": "0.4"}
        categories.append(QgsRendererCategory(name, QgsFillSymbol.createSimple(fill), labels[name]))
    layer.setRenderer(QgsCategorizedSymbolRenderer("change", categories))
    layer.setCustomProperty(SERIES_PROPERTY, result.series or "")
    layer.setCustomProperty(SCENES_PROPERTY, result.scenes)


def _style_frequency(layer: QgsRasterLayer) -> None:
    """Draw ground that was never wet as clear, and permanent water as dark blue."""
    stops = {0.0: QColor(255, 255, 255, 0), 0.05: QColor("#deebf7"), 1.0: QColor("#08519c")}
    ramp, shader = QgsColorRampShader(0, 1), QgsRasterShader(0, 1)
    ramp.setColorRampItemList(
        [QgsColorRampShader.ColorRampItem(at, colour, f"{at:.0%}") for at, colour in stops.items()]
    )
    shader.setRasterShaderFunction(ramp)
    layer.setRenderer(QgsSingleBandPseudoColorRenderer(layer.dataProvider(), 1, shader))
