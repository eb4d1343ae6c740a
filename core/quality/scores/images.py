"""Scoring separate images that are held in memory, such as pictures or an experiment's tiles."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...base.feedback import Feedback
from ...jobs.quality import BASELINE, PERCEPTUAL_METRICS
from ...raster.base import Raster
from ...raster.patch import repeat_pixels
from ...raster.windows import Window
from ...strata.tiles import Tiles
from ..matching.comparison import Comparison
from ..metrics.fidelity import error_maps, metrics_from_sums
from .evaluation import Evaluation
from .niqe import PATCH, niqe, patch_features
from .perceptual import MAX_WHOLE_SIDE
from .rgb import Stretch
from .tiles import ModelScores, model_suffixes, score_fields

if TYPE_CHECKING:
    from ...models.lpips import Lpips

Terms = dict[str, float]
"""One estimate's sums of `error_maps`, and its `lpips` and `niqe` if those are asked for."""


class Restored(NamedTuple):
    """A fine image and each model's estimate of it, as (bands, rows, columns)."""

    reference: NDArray[Any]
    estimates: Mapping[str, NDArray[Any]]
    coarse: NDArray[Any] | None = None
    """What the estimates were made from, if that is known."""
    valid: NDArray[np.bool_] | None = None
    """The (rows, columns) of the pixels that count; None if all do."""

    def centre(self, side: int) -> Restored:
        """Return a copy of the central `side` x `side` pixels, with `coarse` repeated onto them."""
        top, left = (max(length - side, 0) // 2 for length in self.reference.shape[1:])
        window = Window(top, left, top + side, left + side)

        def crop(image: NDArray[Any]) -> NDArray[Any]:
            return image[(..., *window.slices)].copy()

        coarse = self.coarse
        if coarse is not None:
            coarse = crop(repeat_pixels(coarse, self.reference.shape[1] // coarse.shape[1]))
        estimates = {model: crop(image) for model, image in self.estimates.items()}
        valid = None if self.valid is None else crop(self.valid)
        return Restored(crop(self.reference), estimates, coarse, valid)


@dataclass(frozen=True)
class ImageScorer:
    """Measures estimates against images that have the bands of `template`."""

    template: Raster
    data_range: float
    to_rgb: Stretch
    lpips: Lpips | None = None
    with_niqe: bool = False

    def score(self, restored: Restored, lpips_side: int = MAX_WHOLE_SIDE) -> dict[str, Terms]:
        """Return each estimate's terms. LPIPS sees the central `lpips_side` pixels, or for 0 none.

        In an image under 96 pixels across, NIQE's patches are as large as fit.
        """
        scores = {}
        for model, estimate in restored.estimates.items():
            maps = error_maps(estimate, restored.reference, self.data_range, restored.valid)
            scores[model] = {name: float(m.sum(dtype=np.float64)) for name, m in maps.items()}
            if self.with_niqe:
                side = min(PATCH, min(estimate.shape[1:]) // 2 * 2)
                features = patch_features(self.to_rgb(estimate), _mask(restored), side=side)
                scores[model]["niqe"] = niqe(features)
        if self.lpips:
            centre, distances = restored.centre(lpips_side), [math.nan] * len(scores)
            if (mask := _mask(centre)).any():
                reference, *images = map(
                    self.to_rgb, (centre.reference, *centre.estimates.values())
                )
                distances = self.lpips.distances(reference, images, mask)
            for terms, distance in zip(scores.values(), distances):
                terms["lpips"] = distance
        return scores

    def evaluation(
        self,
        terms: Mapping[str, Sequence[Terms]],
        tiles: Tiles,
        schemes: Sequence[str],
        feedback: Feedback,
    ) -> Evaluation:
        """Return the evaluation of each model's `terms`, which has one entry for each of `tiles`.

        Bicubic, if it is there, must be last. `schemes` names the tiles' fields that hold classes.
        """
        bands, by_tile, overall, perceptual = len(self.template.bands), {}, {}, {}
        for model, own in terms.items():
            feedback.check()
            sums = {name: np.array([entry[name] for entry in own]) for name in own[0]}
            distances = {name: sums.pop(name) for name in PERCEPTUAL_METRICS if name in sums}
            by_tile[model] = metrics_from_sums(sums, bands, self.data_range) | distances
            totals = {name: values.sum() for name, values in sums.items()}
            overall[model] = metrics_from_sums(totals, bands, self.data_range)
            perceptual[model] = {name: _known_mean(values) for name, values in distances.items()}
        models = model_suffixes(list(terms), BASELINE in terms and len(terms) > 1)
        tiles = replace(tiles, fields={**tiles.fields, **score_fields(by_tile, models)})
        scores = ModelScores(tiles, models, list(schemes), overall, int(totals["pixels"]))
        comparison = Comparison(self.template, {}, self.data_range)
        return Evaluation(comparison, scores, perceptual, feedback)


def _mask(restored: Restored) -> NDArray[np.bool_]:
    return np.ones(restored.reference.shape[1:], bool) if restored.valid is None else restored.valid


def _known_mean(values: NDArray[Any]) -> float:
    known = values[np.isfinite(values)]
    return float(known.mean()) if known.size else math.nan
