"""LPIPS and NIQE of the models of a comparison, at a bounded cost."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...base.feedback import Feedback, Progress
from ...raster.sampling import AlignedPatches, gather_valid_pixels, read_aligned_patches
from ..matching.comparison import Comparison
from .rgb import Stretch, rgb_stretch

if TYPE_CHECKING:
    from ...models.lpips import Lpips

REQUIREMENTS = {
    "lpips": "LPIPS needs 16 x 16 pixels",
    "niqe": "NIQE needs 96 x 96 valid pixels that vary",
}

MAX_WHOLE_SIDE = 768
"""The side of the largest image that is scored whole."""


def load_lpips(vgg_file: str | None, feedback: Feedback) -> Lpips:
    """Return LPIPS on the VGG16 weights in `vgg_file`, or else on downloaded ones."""
    feedback.progress(0.0, "Loading VGG16, which is downloaded the first time (553 MB)")
    from ...models.lpips import Lpips

    return Lpips(vgg_file)


def perceptual_scores(
    comparison: Comparison, lpips: Lpips | None, with_niqe: bool, feedback: Feedback
) -> dict[str, dict[str, float]]:
    """Return `lpips`, `niqe` and `niqe_of_reference` by model, as far as they are asked for.

    One that cannot be measured is NaN, with a warning. A large raster is sampled.
    """
    scores: dict[str, dict[str, float]] = {model: {} for model in comparison.models}
    if lpips is None and not with_niqe:
        return scores
    whole, blocks = comparison.reference.grid.window, comparison.blocks
    if whole.height * whole.width <= MAX_WHOLE_SIDE**2:
        blocks = [read_aligned_patches(comparison.rasters, whole)]
    pixels = gather_valid_pixels(blocks, 0)
    stretch = rgb_stretch(comparison.reference, pixels, comparison.data_range == 255)
    if lpips is not None:
        usable = [block for block in blocks if min(block.window.shape) >= lpips.smallest]
        progress, distances = Progress(feedback, len(usable), "Measuring LPIPS", (0.8, 0.85)), []
        for block in usable:
            reference, *images = map(stretch, block.images[: len(scores) + 1])
            distances.append(lpips.distances(reference, images, block.mask))
            progress.advance()
        means = np.average(distances, 0, [block.count for block in usable]) if usable else None
        for index, metrics in enumerate(scores.values()):
            metrics["lpips"] = math.nan if means is None else float(means[index])
    if with_niqe:
        of_reference = _niqe(blocks, stretch, 0)
        for index, metrics in enumerate(scores.values(), 1):
            feedback.check()
            metrics.update(niqe=_niqe(blocks, stretch, index), niqe_of_reference=of_reference)
    for name, requirement in REQUIREMENTS.items():
        if any(math.isnan(metrics.get(name, 0)) for metrics in scores.values()):
            feedback.warn(f"{requirement}, so it is left out.")
    return scores


def _niqe(blocks: Sequence[AlignedPatches], stretch: Stretch, index: int) -> float:
    from .niqe import niqe, patch_features

    patches = [patch_features(stretch(block.images[index]), block.mask) for block in blocks]
    return niqe(np.concatenate(patches))
