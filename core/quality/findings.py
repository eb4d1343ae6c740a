"""The scores of `evaluate` and `selfcheck` in plain sentences."""

from __future__ import annotations

import math

import numpy as np

from ..jobs.quality import AS_GOOD_DB, BASELINE
from ..jobs.strata import SCHEMES, class_labels
from ..raster.ground import nominal_pixel_metres
from ..reports.wording import counted, listed, p_phrase
from ..strata.statistics import effect_word
from .outcome import Outcome
from .scoring import BASELINE_ENDING
from .summary import ALL, Row

_MOST_NAMED = 8


def scheme_title(scheme: str) -> str:
    return SCHEMES.get(scheme, scheme)


def labelled(rows: list[Row]) -> dict[str, Row]:
    """Return one model's rows of one scheme by their strata, with the meanings of those."""
    names = [row.stratum for row in rows]
    return dict(zip(class_labels(rows[0].scheme, names), rows)) if rows else {}


def evaluation_findings(outcome: Outcome) -> list[str]:
    scoring = outcome.scoring
    models = [name for ending, name in scoring.models.items() if ending != BASELINE_ENDING]
    ranked = sorted(models, key=lambda name: -scoring.overall[name]["psnr"])
    findings = [_headline(outcome, name) for name in ranked]
    if len(ranked) > 1:
        findings.append(f"The following is about {ranked[0]}, which has the highest PSNR.")
    findings += [
        text for scheme in scoring.schemes if (text := _spread(outcome, scheme, ranked[0]))
    ]
    if BASELINE_ENDING in scoring.models:
        findings += _where_bicubic_suffices(outcome, ranked[0])
    return findings


def selfcheck_findings(outcome: Outcome, scale: int) -> list[str]:
    model = outcome.scoring.models[""]
    gain = outcome.scoring.gain_db(model) or 0.0
    if gain >= AS_GOOD_DB:
        verdict = f"On this image, {model} beats bicubic by {gain:.2f} dB."
    elif gain > -AS_GOOD_DB:
        verdict = f"On this image, bicubic is as good as {model} ({gain:+.2f} dB)."
    else:
        verdict = f"On this image, bicubic is better than {model}, by {-gain:.2f} dB."
    pixel = nominal_pixel_metres(outcome.comparison.reference)
    sizes = ""
    if pixel is not None:
        side = pixel[0]
        sizes = f": from {side * scale:.3g} m to {side:.3g} m, and not to {side / scale:.3g} m"
    caution = (
        f"This measures one scale coarser than the real job{sizes}. Trust it for whether and "
        "where the model helps, more than for how much."
    )
    return [verdict, *_where_bicubic_suffices(outcome, model), caution]


def _headline(outcome: Outcome, model: str) -> str:
    figures, gain = outcome.scoring.overall[model], outcome.scoring.gain_db(model)
    if math.isinf(figures["psnr"]):
        return f"{model} equals the reference."
    text = f"{model} scores {figures['psnr']:.2f} dB PSNR"
    if not math.isnan(figures["ssim"]):
        text += f" and {figures['ssim']:.3f} SSIM"
    if gain is not None and math.isfinite(gain):
        text += f", {abs(gain):.2f} dB {'above' if gain >= 0 else 'below'} {BASELINE}"
    return text + "."


def _spread(outcome: Outcome, scheme: str, model: str) -> str | None:
    rows = labelled(outcome.select(scheme, "psnr", model))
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
    return f"{text}, a {effect_word(test.effect_size)} effect ({p_phrase(test.p)})."


def _where_bicubic_suffices(outcome: Outcome, model: str) -> list[str]:
    scoring = outcome.scoring
    if not len(scoring.tiles):
        return []
    ending = next(ending for ending, name in scoring.models.items() if name == model)
    count = np.count_nonzero(scoring.tiles.fields["gain_db" + ending] < AS_GOOD_DB)
    text = f"Bicubic is as good or better in {count:,} of {counted(len(scoring.tiles), 'tile')}"
    (whole,) = outcome.select(ALL, "psnr", model)
    if whole.gain_low is not None:
        text += (
            f"; the mean gain of a tile is {whole.gain:+.2f} dB (95 % interval "
            f"{whole.gain_low:+.2f} to {whole.gain_high:+.2f})"
        )
    verdicts = {
        f"{label} ({scheme_title(scheme).lower() if scheme in SCHEMES else scheme})": row.verdict
        for scheme in scoring.schemes
        for label, row in labelled(outcome.select(scheme, "psnr", model)).items()
    }
    findings = [text + "."]
    for opening, kinds in (
        ("Bicubic is as good or better in", ("as good", "worse")),
        ("The difference from bicubic is uncertain in", ("unclear",)),
    ):
        names = [name for name, verdict in verdicts.items() if verdict in kinds]
        if names:
            rest = [counted(len(names) - _MOST_NAMED, "other")] * (len(names) > _MOST_NAMED)
            findings.append(f"{opening} {listed(names[:_MOST_NAMED] + rest)}.")
    if verdicts and len(findings) == 1:
        findings.append(f"{model} is better than bicubic in every stratum.")
    return findings
