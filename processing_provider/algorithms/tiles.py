from __future__ import annotations

from collections.abc import Callable

from qgis.core import QgsMapLayer

from ...core.jobs.strata import MakeTiles, TilesResult
from ..algorithm import JobAlgorithm
from ..tile_styles import style_outlines


class MakeTilesAlgorithm(JobAlgorithm):
    job = MakeTiles
    section = "Evaluation"
    keywords = "grid,random,sample,squares,chips,patches,training data,fishnet"

    def style(self, output: str, result: TilesResult) -> Callable[[QgsMapLayer], None]:
        return style_outlines
