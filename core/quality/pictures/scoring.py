"""Degrading pictures, restoring them with models, and scoring the results one picture at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...base.feedback import Feedback, Progress
from ...models.model import Model
from ...raster.base import Raster
from ...raster.grid import Grid
from ...sources.pictures.collection import PictureCollection
from ...sources.pictures.picture import DATA_RANGE, Picture
from ...strata.classes import sorted_classes
from ...strata.tiles import Tiles
from ...superres.degraded import Degraded
from ...superres.superresolved import SuperResolved
from ..reporting.images import EXAMPLE_SIDE
from ..scores.evaluation import Evaluation
from ..scores.images import ImageScorer, Restored, Terms
from ..scores.rgb import rgb_stretch
from ..scores.tiles import COPY_GROUP

if TYPE_CHECKING:
    from ...models.lpips import Lpips

CLASS = "class"
"""The field, and so the scheme, that holds a picture's class."""
_EXAMPLES = 4


class PictureScores(NamedTuple):
    """The scores of some pictures, and the middle of a few of them with their classes as labels."""

    evaluation: Evaluation
    examples: list[tuple[str, Restored]]


def degrade_picture(picture: Picture, scale: int, mtf: float | None) -> tuple[Picture, Picture]:
    """Return the picture cut to a multiple of `scale`, and that made `scale` times coarser.

    It is blurred to `mtf` as by `degrade`, or with None resampled by bicubic, and rounded.
    """
    rows, columns = (length // scale for length in picture.shape)
    fine = picture.cropped(rows * scale, columns * scale)
    if mtf is None:
        return fine, fine.resized(rows, columns)
    return fine, Picture(_all_values(Degraded(Picture(fine.values), scale, mtf)))


def restore_picture(
    fine: Picture, coarse: Picture, models: Mapping[str, Model | None], feedback: Feedback
) -> Restored:
    """Return each model's 8-bit estimate of `fine` from `coarse`, as `superresolve` would make it.

    A model of None stands for bicubic interpolation.
    """
    scale = fine.shape[0] // coarse.shape[0]
    estimates = {
        name: _all_values(SuperResolved(coarse, model, scale, feedback))
        if model
        else coarse.resized(*fine.shape).values
        for name, model in models.items()
    }
    return Restored(fine.values, estimates, coarse.values, fine.opaque)


def picture_tiles(pictures: PictureCollection) -> Tiles:
    """Return the pictures as unit squares, row by row, with their names, classes and copies."""
    positions, side = np.arange(len(pictures)), math.isqrt(len(pictures) - 1) + 1
    tiles = Tiles.squares(Grid(side, side), positions + 1, *np.divmod(positions, side), (1, 1))
    names = np.array([file.name for file in pictures.files], object)
    classes = {CLASS: pictures.classes} if sorted_classes(pictures.classes) else {}
    return tiles.with_fields({"picture": names, **classes, COPY_GROUP: pictures.groups})


def picture_scorer(
    pictures: PictureCollection, lpips: Lpips | None = None, with_niqe: bool = False
) -> ImageScorer:
    """Return the scorer of a collection's pictures, with a data range of 255."""
    template = Picture(np.zeros((pictures.band_count, 1, 1), np.uint8))
    to_rgb = rgb_stretch(template, template.values[:, 0], is_eight_bit=True)
    return ImageScorer(template, DATA_RANGE, to_rgb, lpips, with_niqe)


def choose_examples(pictures: PictureCollection, indices: Sequence[int]) -> dict[int, str]:
    """Return a few evenly spaced pictures of `indices`, each with its class or else its name."""
    places = {len(indices) * (2 * n + 1) // (2 * _EXAMPLES) for n in range(_EXAMPLES)}
    files = {indices[place]: pictures.files[indices[place]] for place in sorted(places)}
    return {index: file.class_name or file.name for index, file in files.items()}


def score_pictures(
    pictures: PictureCollection,
    indices: Sequence[int],
    restore: Callable[[int], Restored],
    scorer: ImageScorer,
    feedback: Feedback,
    span: tuple[float, float],
) -> PictureScores:
    """Score the estimates that `restore` gives for each picture of `indices`.

    Progress is reported between the two shares of `span`.
    """
    terms: dict[str, list[Terms]] = {}
    labels, examples = choose_examples(pictures, indices), []
    progress = Progress(feedback, len(indices), "Scoring the pictures", span)
    for index in indices:
        restored = restore(index)
        for model, own in scorer.score(restored).items():
            terms.setdefault(model, []).append(own)
        if index in labels:
            examples.append((labels[index], restored.centre(EXAMPLE_SIDE)))
        progress.advance()
    tiles = picture_tiles(pictures).take(list(indices))
    schemes = [CLASS] if sorted_classes(tiles.fields.get(CLASS, ())) else []
    return PictureScores(scorer.evaluation(terms, tiles, schemes, feedback), examples)


def _all_values(raster: Raster) -> NDArray[Any]:
    return raster.read(raster.grid.window, range(len(raster.bands))).values
