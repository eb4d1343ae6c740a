"""The figures of an experiment's report that are its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..io.reports.figures import COLOURS, ReportFigure, render_figure
from ..jobs.quality import BASELINE
from ..quality.reporting.images import example_gallery
from ..quality.reporting.plots import box_plots
from ..sources.roles import display_bands
from .results import Results
from .tables import Evaluations
from .trials import TrialResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LINE_STYLES = ("-", "--", "-.", ":")
_SHOWN_BELOW_BICUBIC_DB = 3


def framework_box_plots(evaluations: Evaluations, unit: str) -> ReportFigure:
    """Return box plots of each model's scores on the same tiles in each framework."""
    layers = [evaluation.scored_tiles for evaluation in evaluations.values()]
    first = layers[0].features
    fields = {k: np.concatenate([own.features.fields[k] for own in layers]) for k in first.fields}
    fields["framework"] = np.repeat(list(evaluations), len(first))
    joined = replace(first, geometries=np.tile(first.geometries, len(layers)), fields=fields)
    return box_plots(replace(layers[0], features=joined), "framework", unit)


def learning_curves(records: Sequence[TrialResult]) -> ReportFigure:
    """Return each network's validation PSNR by step, in a panel for each source of coarse pixels.

    The networks of a source must share their validation tiles.
    """
    sources = list(dict.fromkeys(record.trial.source for record in records))

    def paint(figure: Figure) -> None:
        for axes, source in zip(figure.subplots(1, len(sources), squeeze=False)[0], sources):
            own = [record for record in records if record.trial.source == source]
            for number, record in enumerate(own):
                turn, colour = divmod(number, len(COLOURS) - 1)
                steps, psnrs = zip(*((entry.step, entry.psnr) for entry in record.run.rounds))
                style = _LINE_STYLES[turn % len(_LINE_STYLES)]
                axes.plot(
                    steps, psnrs, style, color=COLOURS[colour], label=record.trial.variant.name
                )
            if (bicubic := own[0].bicubic_psnr) is not None:
                axes.axhline(bicubic, color=COLOURS[-1], linewidth=0.8, label=BASELINE)
                # Random weights score so low that they would flatten the rest of the curves.
                lowest = min(bicubic - _SHOWN_BELOW_BICUBIC_DB, *(r.run.best.psnr - 1 for r in own))
                axes.set_ylim(bottom=max(axes.get_ylim()[0], lowest))
            axes.set(xlabel="Step", ylabel="Validation PSNR (dB)")
            axes.set_title(source if len(sources) > 1 else "")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)

    caption = "Learning curves. Their data range is each band's 1st to 99th percentile."
    return render_figure(caption, paint, 2.8 + 0.06 * len(records) / len(sources))


def examples_gallery(results: Results) -> ReportFigure:
    """Return every model's estimate of the example tiles, in each framework."""
    study = results.study
    examples = [
        (label or framework, results.examples[framework, tile])
        for tile, label in results.labels.items()
        for framework in study.frameworks
    ]
    caption = f"The middle of each {study.unit}. The images of a row share one stretch."
    return example_gallery(caption, examples, display_bands(study.pair.fine))
