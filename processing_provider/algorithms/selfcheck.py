from __future__ import annotations

from collections.abc import Callable

from qgis.core import QgsMapLayer

from ...core.jobs.quality import Selfcheck, SelfcheckResult
from ..algorithm import JobAlgorithm
from ..tile_styles import style_scores


class SelfcheckAlgorithm(JobAlgorithm):
    job = Selfcheck
    section = "Evaluation"
    keywords = "trust,no reference,gain,bicubic,quality,validate,wald,round trip"

    def style(self, output: str, result: SelfcheckResult) -> Callable[[QgsMapLayer], None]:
        return style_scores
