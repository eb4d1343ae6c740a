from __future__ import annotations

from collections.abc import Callable

from qgis.core import QgsMapLayer

from ...core.jobs.quality import Evaluate, EvaluateResult
from ..algorithm import JobAlgorithm
from ..tile_styles import style_scores


class EvaluateAlgorithm(JobAlgorithm):
    job = Evaluate
    section = "Evaluation"
    keywords = "psnr,ssim,rmse,mae,sam,accuracy,quality,validate,compare,hallucination"

    def style(self, output: str, result: EvaluateResult) -> Callable[[QgsMapLayer], None]:
        return style_scores
