from __future__ import annotations

from collections.abc import Callable

from qgis.core import QgsMapLayer

from ...core.jobs.strata import Stratify, StratifyResult
from ..algorithm import JobAlgorithm
from ..tile_styles import style_strata


class StratifyAlgorithm(JobAlgorithm):
    job = Stratify
    section = "Evaluation"
    keywords = "ndvi,quartiles,woody,patches,k-means,texture,glcm,entropy,heterogeneity"

    def style(self, output: str, result: StratifyResult) -> Callable[[QgsMapLayer], None]:
        return style_strata
