"""The scores of `evaluate` and `selfcheck` in plain sentences."""

from __future__ import annotations

import math

import numpy as np

from ...io.reports.formatting import join_with_and, p_phrase, pluralise, with_decimals
from ...jobs.quality import AS_GOOD_DB, BASELINE
from ...jobs.strata import SCHEMES, class_labels
from ...raster.geodesy import nominal_pixel_size_metres
from ...strata.statistics import effect_size_label
from ..scores.evaluation import Evaluation
from ..scores.summary import ALL, SummaryRow
from ..scores.tiles import BASELINE_SUFFIX, index_bands


def scheme_title(scheme: str) -> str:
    """Return the heading for a scheme, which is a field of the tiles' classes: "Greenness", say.

    A user's own field keeps its name.
    """
    return SCHEMES.get(scheme, scheme)


def rows_by_label(rows: list[SummaryRow]) -> dict[str, SummaryRow]:
    """Return `rows` by the labels of their strata, such as "Q4 greenest".

    They must be of one model, metric and scheme, as from `Evaluation.select`.
    """
    names = [row.stratum for row in rows]
    return dict(zip(class_labels(rows[0].scheme, names), rows)) if rows else {}


def gain_cells(row: SummaryRow) -> list[object]:
    """Return the gain of a row of PSNR, its interval and the verdict; blank if it has no gain."""
    if row.gain is None:
        return ["", "", ""]
    interval = None if row.gain_low is None else f"[{row.gain_low:.2f}, {row.gain_high:.2f}]"
    return [with_decimals(row.gain, 2), interval, row.verdict]


def evaluation_findings(evaluation: Evaluation) -> list[str]:
    """Return the report's opening sentences: each model's scores, and where the best one gains."""
    scores = evaluation.scores
    models = [name for suffix, name in scores.models.items() if suffix != BASELINE_SUFFIX]
    ranked = sorted(models, key=lambda name: -scores.overall[name]["psnr"])
    findings = [_headline(evaluation, name) for name in ranked]
    if len(ranked) > 1:
        findings.append(f"The following is about {ranked[0]}, which has the highest PSNR.")
    findings += _index_errors(evaluation, ranked[0])
    findings += filter(None, (_extreme_strata(evaluation, s, ranked[0]) for s in scores.schemes))
    if BASELINE_SUFFIX in scores.models:
        findings += _where_bicubic_suffices(evaluation, ranked[0])
    return findings


def selfcheck_findings(
    evaluation: Evaluation, scale: int, gain: float, low: float, high: float
) -> list[str]:
    """Return the self-check's sentences: the verdict first, and then what it rests on.

    `gain` is the PSNR over bicubic to expect at `scale`, and `low` to `high` its range, in dB.
    """
    model = evaluation.scores.models[""]
    simulated = "one scale coarser"
    if pixel := nominal_pixel_size_metres(evaluation.comparison.reference):
        simulated += f" ({pixel[0] * scale:.3g} m to {pixel[0]:.3g} m)"
    if gain >= AS_GOOD_DB:
        outcome = f"{model} to beat bicubic by about {gain:.1f} dB"
    elif gain > -AS_GOOD_DB:
        outcome = f"bicubic to be as good as {model}"
    else:
        outcome = f"bicubic to beat {model} by about {-gain:.1f} dB"
    low, high = round(low, 1) + 0, round(high, 1) + 0
    return [
        f"At the real scale, x{scale}, expect {outcome} "
        f"(likely range {low:+.1f} to {high:+.1f} dB).",
        f"The tiles and strata come from a round trip {simulated}, which shows where the model "
        "helps, and overstates by how much.",
        *_where_bicubic_suffices(evaluation, model, with_mean=False),
    ]


def _headline(evaluation: Evaluation, model: str) -> str:
    metrics, gain = evaluation.scores.overall[model], evaluation.scores.gain_db(model)
    if math.isinf(metrics["psnr"]):
        return f"{model} equals the reference."
    text = f"{model} scores {metrics['psnr']:.2f} dB PSNR"
    if not math.isnan(metrics["ssim"]):
        text += f" and {metrics['ssim']:.3f} SSIM"
    if gain is not None and math.isfinite(gain):
        text += f", {abs(gain):.2f} dB {'above' if gain >= 0 else 'below'} {BASELINE}"
    return text + "."


def _index_errors(evaluation: Evaluation, model: str) -> list[str]:
    errors, findings = evaluation.scores.band_errors, []
    for index in index_bands(evaluation.comparison):
        if not math.isnan(rmse := errors[model][index].rmse):
            paired = BASELINE_SUFFIX in evaluation.scores.models
            beside = f", against {errors[BASELINE][index].rmse:.3f} for bicubic" if paired else ""
            findings.append(f"The RMSE of {index} is {rmse:.3f}{beside}.")
    return [" ".join(findings)] if findings else []


def _extreme_strata(evaluation: Evaluation, scheme: str, model: str) -> str | None:
    rows = rows_by_label(evaluation.select(scheme, "psnr", model))
    means = {label: row.mean for label, row in rows.items() if row.mean is not None}
    if len(set(means.values())) < 2:
        return None
    worst, *_, best = sorted(means, key=means.__getitem__)
    text = (
        f"{scheme_title(scheme)}: PSNR is highest in {best} ({means[best]:.1f} dB) and lowest in "
        f"{worst} ({means[worst]:.1f} dB)"
    )
    test = rows[best]
    if test.effect_size is None or test.p is None:
        return f"{text}; there are too few tiles to test that."
    return f"{text}, a {effect_size_label(test.effect_size)} effect ({p_phrase(test.p)})."


def _where_bicubic_suffices(
    evaluation: Evaluation, model: str, with_mean: bool = True
) -> list[str]:
    scores = evaluation.scores
    if not len(scores.tiles):
        return []
    suffix = next(suffix for suffix, name in scores.models.items() if name == model)
    count = np.count_nonzero(scores.tiles.fields["gain_db" + suffix] < AS_GOOD_DB)
    text = f"Bicubic is as good or better in {count:,} of {pluralise(len(scores.tiles), 'tile')}"
    (whole,) = evaluation.select(ALL, "psnr", model)
    if with_mean and whole.gain_low is not None:
        text += (
            f"; the mean gain of a tile is {whole.gain:+.2f} dB (95 % interval "
            f"{whole.gain_low:+.2f} to {whole.gain_high:+.2f})"
        )
    verdicts = {
        f"{label} ({scheme_title(scheme).lower() if scheme in SCHEMES else scheme})": row.verdict
        for scheme in scores.schemes
        for label, row in rows_by_label(evaluation.select(scheme, "psnr", model)).items()
    }
    findings = [text + "."]
    for opening, kinds in (
        ("Bicubic is as good or better in", ("as good", "worse")),
        ("The difference from bicubic is uncertain in", ("unclear",)),
    ):
        names = [name for name, verdict in verdicts.items() if verdict in kinds]
        if names:
            findings.append(f"{opening} {join_with_and(names, limit=8)}.")
    if verdicts and len(findings) == 1:
        findings.append(f"{model} is better than bicubic in every stratum.")
    return findings
