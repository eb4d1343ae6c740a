"""An experiment's data, whether tiles of a raster or pictures: their classes and their split."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from ..networks.base import Network
from ..quality.scores.images import ImageScorer, Restored
from ..strata.classes import sorted_classes
from ..strata.statistics import MIN_TILES_PER_CLASS
from ..strata.tiles import Tiles
from ..training.data.chips import Chip
from ..training.data.pairs import RasterPair
from ..training.data.split import SHARES, TEST, VALIDATION

WITHIN, ACROSS, TRANSFER = "within sensor", "across sensors", "within to across"
"""The frameworks: where the coarse images of training and of testing come from."""
BALANCED = "structure_class"
"""The scheme whose classes are cut to equal numbers of tiles."""


@dataclass(frozen=True)
class Study(ABC):
    """The tiles that an experiment trains and tests on; a picture counts as one tile.

    Arrays are indexed by tile.
    """

    unit: ClassVar[str]
    """What reports call a tile."""

    pair: RasterPair
    """It describes the bands and the scale."""
    tiles: Tiles
    schemes: list[str]
    """The fields of `tiles` that hold classes."""
    parts: NDArray[np.int64]
    """Each tile's set: TRAINING, VALIDATION or TEST."""
    sources: list[str]
    """Where coarse pixels come from: WITHIN, and with a second sensor ACROSS."""
    scorer: ImageScorer
    notes: list[str]
    """Warnings for the user."""
    method: list[str]
    """Paragraphs for the report, on how the tiles were made and split."""
    seed: int

    @abstractmethod
    def chips_of(self, source: str, tiles: Sequence[int]) -> list[Chip]:
        """Return the chips to learn from in these tiles, with the coarse pixels of `source`."""

    @abstractmethod
    def restorer(self, model: str, network: Network | None) -> Callable[[str, int], Restored]:
        """Return the function from a source and a test tile to the estimate of a network.

        The estimate has the name `model`. With no network it is bicubic's.
        """

    @abstractmethod
    def examples(self, tested: Sequence[int]) -> dict[int, str]:
        """Return those of the tiles `tested` that the report shows, with their labels."""

    def picture_hashes(self, tiles: Sequence[int]) -> list[str]:
        """Return what a model file keeps of these tiles if they are pictures, and else nothing."""
        return []

    @property
    def frameworks(self) -> list[str]:
        """Just "within sensor" or, with two sensors, also "across sensors" and "within to across".

        They say where the coarse images come from: from degrading the fine ones, from the second
        sensor, or from the former in training and the latter in testing.
        """
        return [WITHIN, ACROSS, TRANSFER] if ACROSS in self.sources else [WITHIN]

    def members(self, part: int) -> list[int]:
        """Return the indices of the tiles in the set TRAINING, VALIDATION or TEST."""
        return [int(index) for index in np.flatnonzero(self.parts == part)]

    def strata(self, scheme: str, part: int) -> dict[str, list[int]]:
        """Return the tile indices of the set `part` by class, such as {"Q1": [0, 7], "Q2": [3]}.

        `scheme` is a class field, such as "ndvi_class". For BALANCED, the classes of TRAINING and
        TEST are cut at random to the size of the smallest that is large enough to test.
        """
        classes, order = self.tiles.fields[scheme], self.members(part)
        np.random.default_rng(self.seed).shuffle(order)
        names = sorted_classes(classes[order])
        strata = {name: [tile for tile in order if classes[tile] == name] for name in names}
        size = None
        if scheme == BALANCED and part != VALIDATION:
            # A cluster too small to test must not take the others down with it.
            least = MIN_TILES_PER_CLASS * SHARES[part] / SHARES[TEST]
            size = min((n for n in map(len, strata.values()) if n >= least), default=None)
        return {name: sorted(tiles[:size]) for name, tiles in strata.items()}
