"""The statistics of scored tiles, stratum by stratum, in the long form of SUMMARY."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import stats

from ...base.feedback import Feedback
from ...io.vector.features import Features
from ...jobs.quality import AS_GOOD_DB, METRICS, PERCEPTUAL_METRICS
from ...strata.classes import sorted_classes
from ...strata.statistics import KruskalResult, kruskal_wallis
from ..metrics.correctness import CORRECTNESS_METRICS
from . import perceptual
from .tiles import BASELINE_SUFFIX, COPY_GROUP, gain

ALL, OVERALL = "all", "overall"

_LOWER_IS_BETTER = ("rmse", "mae", "sam", *PERCEPTUAL_METRICS)
_CV_CLASSES = ((10, "low"), (20, "moderate"), (30, "high"))
_BLOCKS_PER_AXIS = 8
_SILENT = Feedback()
_MAX_SHAPIRO_SAMPLES = 5000
_WHY_UNDEFINED = {
    **perceptual.REQUIREMENTS,
    "ssim": "SSIM needs 11 x 11 valid pixels",
    "sam": "SAM needs two bands that are not both 0",
    **dict.fromkeys(CORRECTNESS_METRICS, "no detail to judge"),
}


class Notes(str):
    """Why cells of a row are empty: text joined by semicolons, with its parts in `by_column`."""

    by_column: dict[str, str]

    def __new__(cls, **by_column: str) -> Notes:
        notes = super().__new__(cls, "; ".join(filter(None, by_column.values())))
        notes.by_column = by_column
        return notes


class SummaryRow(NamedTuple):
    """One metric of one model in one stratum: a row of SUMMARY, as in docs/evaluation.md."""

    scheme: str
    stratum: str
    model: str
    metric: str
    field: str | None
    n: int
    mean: float | None = None
    deviation: float | None = None
    cv: float | None = None
    cv_class: str | None = None
    normality_p: float | None = None
    gain: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None
    test: str | None = None
    statistic: float | None = None
    p: float | None = None
    effect_size: float | None = None
    note: Notes = Notes()

    @property
    def verdict(self) -> str:
        """For a row of PSNR: better, as good or worse than bicubic, or unclear."""
        if self.gain is None:
            return "unclear"
        if abs(self.gain) < AS_GOOD_DB:
            return "as good"
        if self.gain_low is not None and self.gain_low * (self.gain_high or 0) <= 0:
            return "unclear"
        return "better" if self.gain > 0 else "worse"


@dataclass(frozen=True)
class ScoredTiles:
    """A tile layer as `evaluate` and `selfcheck` write it."""

    features: Features
    models: Mapping[str, str]
    """Each model's name, by the suffix of its fields."""
    schemes: Sequence[str]

    def strata(self, scheme: str) -> dict[str, NDArray[Any]]:
        """Return the indices of the tiles in each class of the field `scheme`, in class order."""
        if scheme == ALL:
            return {ALL: np.arange(len(self.features))}
        classes = self.features.fields[scheme]
        return {name: np.flatnonzero(classes == name) for name in sorted_classes(classes)}

    def clusters(self) -> NDArray[Any]:
        """Return a number for each tile, which it shares with those that it is not independent of.

        Those are its copies if it is a picture, and else its neighbours.
        """
        fields = self.features.fields
        return fields[COPY_GROUP] if COPY_GROUP in fields else _spatial_blocks(self.features)


def summarise(tiles: ScoredTiles, feedback: Feedback = _SILENT) -> list[SummaryRow]:
    """Return statistics of the tiles' scores: a row for each scheme, model, metric and stratum.

    A scheme is a field of the tiles' classes, such as their greenness, and a stratum is one of its
    classes. The scheme `ALL`, with every tile in one stratum, comes first.
    """
    if not len(tiles.features):
        return []
    blocks = tiles.clusters()
    rows = []
    for scheme in (ALL, *tiles.schemes):
        for row in _scheme_rows(tiles, scheme, blocks):
            feedback.check()
            rows.append(row)
    return rows


def why_undefined(metric: str) -> str:
    """Return the reason that a metric may have no value, as a phrase."""
    return _WHY_UNDEFINED.get(metric, "too little valid detail to measure")


def metric_gain(metric: str, values: Any, baseline: Any) -> Any:
    """Return `values - baseline`; the reverse for errors such as "rmse", where less is better."""
    return gain(baseline, values) if metric in _LOWER_IS_BETTER else gain(values, baseline)


def _scheme_rows(tiles: ScoredTiles, scheme: str, blocks: NDArray[Any]) -> Iterator[SummaryRow]:
    fields, strata = tiles.features.fields, tiles.strata(scheme)
    metrics = *METRICS, *PERCEPTUAL_METRICS, *CORRECTNESS_METRICS
    for suffix, model in tiles.models.items():
        for metric in (name for name in metrics if name + suffix in fields):
            values, baseline = fields[metric + suffix], fields.get(metric + BASELINE_SUFFIX)
            gains = None
            if baseline is not None and suffix != BASELINE_SUFFIX:
                gains = metric_gain(metric, values, baseline)
            test = KruskalResult()
            if scheme != ALL:
                test = kruskal_wallis([values[members] for members in strata.values()])
            for stratum, members in strata.items():
                row = SummaryRow(scheme, stratum, model, metric, metric + suffix, 0)
                row = _with_spread(row, values[members])
                if gains is not None:
                    row = with_gain(row, gains[members], blocks[members])
                name = None if test.statistic is None else "Kruskal-Wallis"
                row = row._replace(**{**test._asdict(), "note": row.note}, test=name)
                yield _noted(row, test=test.note)


def _noted(row: SummaryRow, **notes: str) -> SummaryRow:
    return row._replace(note=Notes(**row.note.by_column, **notes))


def _with_spread(row: SummaryRow, given: NDArray[Any]) -> SummaryRow:
    """Fill in the count, mean, deviation, CV and normality of a stratum's values."""
    values, perfect = given[np.isfinite(given)], int(np.isinf(given).sum())
    if not len(values):
        if perfect:
            return _noted(
                row._replace(n=perfect, mean=math.inf), mean="every tile is without error"
            )
        return _noted(row, mean=why_undefined(row.metric))
    row = row._replace(n=len(values), mean=float(values.mean()))
    if perfect:
        row = _noted(row, mean=f"leaves out {perfect} tiles without error, whose PSNR is infinite")
    if len(values) < 2:
        return _noted(row, deviation="one tile has no spread")
    row = row._replace(deviation=float(values.std(ddof=1)))
    if values.mean() > 0:
        cv = float(100 * values.std(ddof=1) / values.mean())
        word = next((word for bound, word in _CV_CLASSES if cv < bound), "unreliable")
        row = row._replace(cv=cv, cv_class=word)
    else:
        row = _noted(row, cv="no CV: the mean is not above 0")
    subsample = values[:: math.ceil(len(values) / _MAX_SHAPIRO_SAMPLES)]
    if len(subsample) < 3 or not np.ptp(subsample):
        return _noted(row, normality_p="no normality check: it needs three tiles that differ")
    return row._replace(normality_p=float(stats.shapiro(subsample / np.ptp(subsample)).pvalue))


def with_gain(row: SummaryRow, given: NDArray[Any], blocks: NDArray[Any]) -> SummaryRow:
    """Return `row` with the mean of the tiles' gains, `given`, and its 95 % interval.

    The standard error is cluster-robust over `blocks`, as from `ScoredTiles.clusters`.
    """
    finite = np.isfinite(given)
    if not finite.any():
        infinite = np.unique(given[np.isinf(given)])
        return row._replace(gain=float(infinite[0])) if len(infinite) == 1 else row
    gains = given[finite]
    row = row._replace(gain=float(gains.mean()))
    _, block = np.unique(blocks[finite], return_inverse=True)
    residuals = np.bincount(block, gains - gains.mean())
    count = len(residuals)
    if count < 2:
        return _noted(row, gain_low="no interval: the tiles lie in one block")
    error = math.sqrt(count / (count - 1) * np.square(residuals).sum()) / len(gains)
    half_width = float(stats.t.ppf(0.975, count - 1)) * error
    return row._replace(
        gain_low=float(gains.mean() - half_width), gain_high=float(gains.mean() + half_width)
    )


def _spatial_blocks(features: Features) -> NDArray[Any]:
    """Return which of 8 x 8 blocks over the tiles' extent each tile lies in."""
    bounds = shapely.bounds(features.geometries)
    centres = (bounds[:, :2] + bounds[:, 2:]) / 2
    start, end = bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)
    cells = ((centres - start) / (end - start) * _BLOCKS_PER_AXIS + 1e-6).astype(int)
    return np.asarray(cells[:, 0] * _BLOCKS_PER_AXIS + cells[:, 1])
