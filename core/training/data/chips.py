"""Chips, which are squares of ground at both resolutions, and the training pairs cut from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...models.normalisation import MaskedBlock, SceneStats, Stretch
from ...models.spec import TRAINING_PERCENTILES
from ...networks.base import Network
from .batches import Batch, Image, bicubic_error

MARGIN = 8
"""Coarse pixels around a chip that a network sees when it is scored, but never in training."""


@dataclass(frozen=True, eq=False)
class Normalisation:
    """A coarse raster's percentile stretch and statistics, as `superresolve` measures them."""

    stretch: Stretch
    stats: SceneStats

    @classmethod
    def of(cls, sample: Sequence[MaskedBlock]) -> Normalisation:
        """Measure them on a raster's sample blocks."""
        return cls(Stretch.of(sample, TRAINING_PERCENTILES), SceneStats.of(sample))

    def rescaled(self, gains: NDArray[Any], offsets: NDArray[Any]) -> Normalisation:
        """Return those of the raster after `value * gain + offset` in each band, gains > 0."""
        low, span = self.stretch.low[:, 0, 0], self.stretch.span[:, 0, 0]
        stretch = Stretch((low * gains + offsets)[:, None, None], (span * gains)[:, None, None])
        means, gradients = self.stats.means * gains + offsets, self.stats.gradients * gains
        return Normalisation(stretch, replace(self.stats, means=means, gradients=gradients))

    def with_min_span(self, span: float) -> Normalisation:
        """Return a copy that stretches no less than `span` of the imagery's units to 1."""
        return replace(self, stretch=replace(self.stretch, span=self.stretch.span.clip(min=span)))

    def stretch_for(self, network: Network, bands: NDArray[Any]) -> Stretch:
        """Return the `Stretch` from the imagery's units into the network's, for these band indices.

        It takes the percentiles to 0 and 1 or, for a network in "neighbour_steps", subtracts each
        band's mean and divides by its mean difference between neighbours.
        """
        if network.normalisation == "percentiles":
            return Stretch(self.stretch.low[bands], self.stretch.span[bands])
        stats = self.stats.select(bands)
        return Stretch(stats.means[:, None, None], stats.gradients[:, None, None])


@dataclass(frozen=True, eq=False)
class Chip:
    """A wholly valid square of ground, as (bands, rows, columns) in the imagery's units."""

    padded: Image
    """The coarse pixels, with `MARGIN` more on each side."""
    fine: Image
    norm: Normalisation
    is_integer: bool = False
    cover: Image | None = None
    """The land-cover code of each coarse pixel, or NaN."""
    classes: NDArray[np.int8] | None = None
    """The segmentation head's label for each coarse pixel."""
    place: str = ""
    """What tells its raster from the others."""

    @property
    def coarse(self) -> Image:
        """The coarse pixels without their margin, which cover the same ground as `fine`."""
        return self.padded[:, MARGIN:-MARGIN, MARGIN:-MARGIN]

    @property
    def scale(self) -> int:
        """How many fine pixels lie along a coarse one."""
        return int(self.fine.shape[1] // self.coarse.shape[1])

    @property
    def contrast(self) -> float:
        """The mean over the bands of the stretched coarse pixels' standard deviation."""
        return float(self.norm.stretch.apply(self.coarse).std(axis=(1, 2)).mean())


class ChipSampler:
    """Draws randomly flipped patches of `size` coarse pixels from chips.

    A network that takes any bands gets a random choice of them.
    """

    def __init__(self, chips: Sequence[Chip], network: Network, size: int) -> None:
        self._chips, self._network, self._size = chips, network, size

    def batch(self, count: int, rng: np.random.Generator, number: int) -> Batch:
        """Return `count` pairs drawn with `rng`. The batch's `number` does not matter."""
        coarse, conditioning, fine, labels = zip(*(self._sample(rng) for _ in range(count)))
        inputs, targets = np.stack(coarse), np.stack(fine)
        error, valid = bicubic_error(inputs, targets), np.ones(inputs.shape, bool)
        classes = None if labels[0] is None else np.stack(labels)
        return Batch(inputs, np.stack(conditioning), valid, targets, error, classes)

    def labelled_batch(
        self, count: int, rng: np.random.Generator
    ) -> tuple[Image, NDArray[np.int8]]:
        """Return only normalised (count, bands, size, size) inputs and their class labels."""
        coarse, _, _, labels = zip(*(self._sample(rng, inputs_only=True) for _ in range(count)))
        return np.stack(coarse), np.stack(labels)

    def _sample(self, rng: np.random.Generator, inputs_only: bool = False) -> tuple[Any, ...]:
        """Return one patch's coarse pixels, conditioning vector, fine pixels and classes."""
        chip = self._chips[int(rng.integers(len(self._chips)))]
        bands = np.arange(len(chip.fine))
        if self._network.any_bands:
            bands = np.resize(rng.permutation(bands), self._network.bands)
        corner = rng.integers(chip.coarse.shape[1] - self._size + 1, size=2)
        transposed, flip_rows, flip_columns = rng.integers(2, size=3)

        def crop(image: NDArray[Any], scale: int = 1) -> NDArray[Any]:
            rows, columns = (slice(n * scale, (n + self._size) * scale) for n in corner)
            patch = image[..., rows, columns].mT if transposed else image[..., rows, columns]
            return patch[..., :: 1 - 2 * flip_rows, :: 1 - 2 * flip_columns]

        stretch = chip.norm.stretch_for(self._network, bands)
        coarse = stretch.apply(crop(chip.coarse)[bands])
        classes = None if chip.classes is None else crop(chip.classes)
        if inputs_only:
            return coarse, None, None, classes
        fine = stretch.apply(crop(chip.fine, chip.scale)[bands])
        return coarse, chip.norm.stats.conditioning(bands), fine, classes
