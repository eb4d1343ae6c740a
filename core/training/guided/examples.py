"""Pairs as the guided network sees them, regressed once, and batches of patches cut from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...base.feedback import Feedback
from ...networks.architectures.guided.filters import BLOCK, Sensor
from ...networks.architectures.guided.network import GuidedNet, Summary
from ...networks.architectures.guided.regression import Evidence, regress
from ...networks.architectures.guided.trust import reject_changes
from ...raster.windows import Window
from ...superres.guided.placement import padded
from ...superres.guided.scene_fit import MAX_COMPONENTS
from ...superres.guided.sharpened import Sharpened, sensor_for
from .pairs import Pair

PATCH = 32
"""The side of a training patch, in coarse pixels."""
BORDER = 4
"""How many coarse pixels along the edges of a patch or an example are only context."""
_MIN_SIDE = 8


class Batch(NamedTuple):
    """Images of one band each, in the network's units. All have a batch axis and a band axis."""

    evidence: Evidence
    summary: Tensor
    """(N, 11, 1): the rows of `Summary`."""
    missing: Tensor
    """The truth less the sensor's `enlarge` of the coarse pixels: what the network should add."""
    false_detail: Tensor
    """What changes that were planted in the guide would add, at the scene's gains."""

    @property
    def images(self) -> list[Tensor]:
        """All tensors but the summary, in their order."""
        return [*self.evidence, *self[2:]]

    @classmethod
    def of(cls, images: Sequence[Tensor], summary: Tensor) -> Batch:
        """Return the batch with these `images`."""
        count = len(Evidence._fields)
        return cls(Evidence(*images[:count]), summary, *images[count:])

    def cropped(self, window: Window, bands: slice = slice(None)) -> Batch:
        """Return views of some images over a coarse window, whose edges must be even."""
        images = []
        for image in self.images:
            edges = (edge * image.shape[-1] // self.evidence.target.shape[-1] for edge in window)
            images.append(image[(bands, ..., *Window(*edges).slices)])
        return Batch.of(images, self.summary[bands])

    def turned(self, rng: np.random.Generator) -> Batch:
        """Return the batch flipped and transposed at random."""
        images, pairs = self.images, self.summary[:, 3:].unflatten(1, (-1, 2)).clone()
        if axes := [axis for axis in (-2, -1) if rng.random() < 0.5]:
            images = [image.flip(axes) for image in images]
            pairs[:, 0, axes] *= -1
        if rng.random() < 0.5:
            images, pairs = [image.mT.contiguous() for image in images], pairs.flip(2)
        return Batch.of(images, torch.cat([self.summary[:, :3], pairs.flatten(1, 2)], 1))


@dataclass(frozen=True)
class Example:
    """One pair at one ratio, with each of its bands as an image of the batch."""

    sensor: Sensor
    whole: Batch
    """It is mirrored out by at least `BORDER` on each side, and is at least a patch across."""
    weight: float
    """How often it is drawn, beside the other examples."""
    truth: Tensor
    coarse: Tensor
    """The normalised bands at both sizes, as (bands, 1, rows, columns), without the mirroring."""

    @classmethod
    def of(cls, pair: Pair, ratio: int, weight: float, feedback: Feedback) -> Example | None:
        """Return the example of restoring a pair's truth from pixels `ratio` times coarser.

        The guide is registered and regressed here, once. Returns None if the truth is too small,
        has a flat band or has gaps.
        """
        values = pair.truth.values
        if min(values.shape[1:]) < _MIN_SIDE * ratio or not np.isfinite(values).all():
            return None
        if not np.ptp(values, axis=(1, 2)).all():
            return None
        coarse, bands = pair.coarse(ratio), range(len(values))
        result, window = Sharpened(coarse, pair.guide, ratio, feedback, "cpu"), coarse.grid.window
        sensor, patch = sensor_for(ratio, result.fit.mtf), coarse.read(window, bands)
        sides = (max(-(-(side + 2 * BORDER) // BLOCK) * BLOCK, PATCH) for side in window.shape)
        kept = Window(0, 0, *sides).shifted(-BORDER, -BORDER)
        outer = kept.buffered(GuidedNet.halo // 2)

        def regressed(sharpened: Sharpened) -> tuple[Evidence, list[Tensor]]:
            inputs = sharpened.network_inputs(outer, bands, patch)
            usable = np.ones_like(inputs.pixels[:1]) if inputs.usable is None else inputs.usable
            tensors = [torch.from_numpy(array)[None] for array in (*inputs[:4], usable)]
            return regress(sensor, *tensors[:3], tensors[4]), tensors  # type: ignore[call-arg]

        found, (pixels, _, gains, summary, usable) = regressed(result)
        changes = found.detail * 0
        if pair.unchanged:
            original = Sharpened(coarse, pair.unchanged, ratio, feedback, "cpu", fit=result.fit)
            changes = (found.detail - regressed(original)[0].detail) * sensor.repeat(usable)
        reject_changes(sensor, found, gains, Summary.of(summary).unexplained)
        truth = result.fit.normalised(values[(..., *result.grid.window.slices)], bands)
        mirrored = padded(truth, result.grid.window, outer.finer(ratio), "symmetric")
        missing = torch.from_numpy(mirrored)[None] - sensor.enlarge(pixels)
        false_detail = torch.einsum("nkb,nkrc->nbrc", gains[:, 0], changes)
        whole = _by_band(Batch(found, summary, missing, false_detail))
        coarse_pixels = pixels[(0, ..., *window.relative_to(outer).slices)]
        sizes = (image[:, None] for image in (torch.from_numpy(truth), coarse_pixels))
        return cls(sensor, whole.cropped(kept.relative_to(outer)), weight, *sizes)

    def patch(self, band: int, rng: np.random.Generator) -> Batch:
        """Return a random patch of one band, as a batch of one."""
        shape = self.whole.evidence.target.shape[2:]
        top, left = (2 * int(rng.integers((side - PATCH) // 2 + 1)) for side in shape)
        return self.whole.cropped(
            Window(top, left, top + PATCH, left + PATCH), slice(band, band + 1)
        )


def joined(batches: Sequence[Batch]) -> Batch:
    """Return batches of the same size and ratio as one."""
    *images, summary = map(torch.cat, zip(*([*batch.images, batch.summary] for batch in batches)))
    return Batch.of(images, summary)


def _by_band(batch: Batch) -> Batch:
    """Return one image of several bands as an image for each, with `MAX_COMPONENTS` of guide."""
    gains, features, target, predictors, disagreement, detail = batch.evidence
    lacking = MAX_COMPONENTS - detail.shape[1]
    predictors, detail = (functional.pad(x, (0,) * 5 + (lacking,)) for x in (predictors, detail))
    predictors, disagreement, detail = (
        image.expand(target.shape[1], -1, -1, -1) for image in (predictors, disagreement, detail)
    )
    features, target, missing, false_detail = (
        image.transpose(0, 1) for image in (features, target, batch.missing, batch.false_detail)
    )
    gains = functional.pad(gains, (0,) * 7 + (lacking,)).transpose(0, 3)
    evidence = Evidence(gains, features, target, predictors, disagreement, detail)
    return Batch(evidence, batch.summary.transpose(0, 2), missing, false_detail)
