"""The findings and report sections on scored pictures, which three jobs share."""

from __future__ import annotations

import math

from ...io.reports.formatting import pluralise
from ...io.reports.page import Section
from ...jobs.quality import BASELINE
from ..reporting.images import example_gallery, means_table
from ..reporting.plots import box_plots
from ..scores.evaluation import Evaluation
from ..scores.summary import ALL
from .scoring import CLASS, PictureScores

METHOD = (
    "Each picture is cut to a multiple of the scale and scored whole, in 8 bits over all its "
    "colours, with a data range of 255. Transparent pixels do not count. Tables give means over "
    "pictures."
)


def picture_findings(evaluation: Evaluation) -> list[str]:
    """Return a sentence on each model's mean scores, and one on the first model's classes."""
    findings = []
    for psnr, ssim in zip(evaluation.select(ALL, "psnr"), evaluation.select(ALL, "ssim")):
        if psnr.mean is None or math.isinf(psnr.mean):
            findings.append(f"{psnr.model} equals the reference.")
        elif psnr.model != BASELINE or len(evaluation.scores.models) == 1:
            text = f"{psnr.model} scores {psnr.mean:.2f} dB PSNR"
            text += "" if ssim.mean is None else f" and {ssim.mean:.3f} SSIM"
            gain = "" if psnr.gain is None else f", {psnr.gain:+.2f} dB against {BASELINE}"
            findings.append(f"Over {pluralise(psnr.n, 'picture')}, {text}{gain}.")
    rows = evaluation.select(CLASS, "psnr", evaluation.scores.models[""])
    gains = {row.stratum: row.gain for row in rows if row.gain is not None}
    if len(gains) > 1:
        least, *_, most = sorted(gains, key=gains.__getitem__)
        findings.append(
            f"By class, the gain of {rows[0].model} runs from {gains[least]:+.2f} dB in {least} to "
            f"{gains[most]:+.2f} dB in {most}."
        )
    return findings


def picture_sections(scores: PictureScores) -> list[Section]:
    """Return the sections with the means over all pictures, those by class, and examples."""
    evaluation = scores.evaluation
    caption = f"Means over {pluralise(len(evaluation.scores.tiles), 'picture')}."
    overall = means_table(evaluation, ALL, caption)
    plot = box_plots(evaluation.scored_tiles, ALL, "picture")
    sections = [Section("All pictures", [overall, plot])]
    if evaluation.scores.schemes:
        by_class = means_table(evaluation, CLASS, "Means over each class's pictures.")
        sections.append(Section("By class", [by_class]))
    evaluation.feedback.check()
    caption = "The middle of a few pictures. The images of a row share one stretch."
    return [*sections, Section("Examples", [example_gallery(caption, scores.examples)])]
