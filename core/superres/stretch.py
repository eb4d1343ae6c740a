"""Taking each band to about 0 to 1 by its percentiles in the whole scene, and back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .figures import Block


@dataclass(frozen=True)
class Stretch:
    """Each band's value at 0, and the distance from there to its value at 1, as (bands, 1, 1)."""

    low: NDArray[np.float64]
    span: NDArray[np.float64]

    @classmethod
    def of(cls, blocks: Sequence[Block], percentiles: tuple[float, float]) -> Stretch:
        """A band whose percentiles coincide is stretched by its extremes, or else not at all."""
        ends = []
        for band in range(len(blocks[0][0])):
            pixels = np.concatenate([values[band][valid[band]] for values, valid in blocks])
            pixels = pixels.astype(np.float64) if pixels.size else np.zeros(1)
            low, high = np.percentile(pixels, percentiles)
            ends.append((low, high - low or np.ptp(pixels) or 1.0))
        return cls(*np.transpose(ends)[..., None, None])

    def apply(self, values: NDArray[Any]) -> NDArray[np.float32]:
        return np.asarray((values - self.low) / self.span, np.float32)

    def undo(self, stretched: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(stretched * self.span + self.low)
