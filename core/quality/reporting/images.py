"""Tables and galleries of separate images, for `evaluate`, `train` and `experiment`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...io.reports.figures import ReportFigure
from ...io.reports.formatting import ellipsise, with_decimals
from ...io.reports.gallery import GalleryRow, gallery
from ...io.reports.tables import Table
from ...jobs.quality import METRICS, PERCEPTUAL_METRICS
from ..scores.evaluation import Evaluation
from ..scores.images import Restored
from ..scores.summary import ALL, SummaryRow
from .findings import gain_cells

EXAMPLE_SIDE = 128
"""How many fine pixels across a gallery shows of an image."""

_DECIMALS = {"psnr": 2, "ssim": 3, "niqe": 2, "lpips": 3, "rmse": None, "sam": 4}
_ESTIMATES_PER_ROW = 4


def means_table(evaluation: Evaluation, scheme: str, caption: str) -> Table:
    """Return each model's mean scores and its gain over bicubic, in each class of `scheme`.

    For the scheme ALL there is one row for each model, and no columns for the class and its count.
    """
    labels = METRICS | PERCEPTUAL_METRICS
    metrics = [name for name in _DECIMALS if name in evaluation.scores.tiles.fields]
    rows = {
        (row.stratum, row.model, metric): row
        for metric in metrics
        for row in evaluation.select(scheme, metric)
    }
    paired = any(row.gain is not None for row in rows.values())
    cells = []
    for stratum, members in evaluation.scored_tiles.strata(scheme).items():
        for model in evaluation.scores.models.values():
            means = [_mean_cell(rows[stratum, model, metric]) for metric in metrics]
            gain = gain_cells(rows[stratum, model, "psnr"]) if paired else []
            cells.append([stratum, len(members), model, *means, *gain])
    columns = ["Class", "n", "Model", *(labels[metric] for metric in metrics)]
    columns += ["Gain (dB)", "95 % interval", "Verdict"] if paired else []
    first = columns.index("Model") if scheme == ALL else 0
    return Table(caption, columns[first:], [row[first:] for row in cells])


def example_gallery(
    caption: str, examples: Sequence[tuple[str, Restored]], bands: Sequence[int] | None = None
) -> ReportFigure:
    """Return a gallery of the middle of labelled images: input, estimates and truth.

    It shows one or three `bands`, by default all. Many estimates take several rows, all with the
    stretch of the truth.
    """
    rows = []
    for label, restored in examples:
        truth, estimates, coarse, _ = restored.centre(EXAMPLE_SIDE)
        for models in np.array_split(
            list(estimates), math.ceil(len(estimates) / _ESTIMATES_PER_ROW)
        ):
            shown: list[tuple[str, NDArray[Any]]] = [] if coarse is None else [("input", coarse)]
            shown += [(model, estimates[model]) for model in models.tolist()]
            shown.append(("truth", truth))
            images = [image[list(bands or range(len(image)))].astype(float) for _, image in shown]
            titles = [ellipsise(title, 22) for title, _ in shown]
            rows.append(GalleryRow(ellipsise(label, 18), images, titles))
    return gallery(caption, rows, stretch_by_row=True)


def _mean_cell(row: SummaryRow) -> float | None:
    decimals = _DECIMALS[row.metric]
    return row.mean if decimals is None else with_decimals(row.mean, decimals)
