"""The few figures that a network is told about a whole scene, taken from a sample of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Block = tuple[NDArray[Any], NDArray[np.bool_]]
"""Values and their validity, each as (bands, rows, columns)."""

_SHARP = 3.28
"""The sharpness of block-averaged imagery, assumed where a scene is too small to tell."""
_FEWEST_FOR_SHARPNESS = 64


@dataclass(frozen=True)
class Figures:
    """One value for each band."""

    centres: NDArray[np.float64]
    """The mean."""
    steps: NDArray[np.float64]
    """The mean absolute difference between neighbours. A flat band takes the others', or 1."""
    sharpnesses: NDArray[np.float64]
    """The log of how much stronger the finest detail is than slightly coarser; NaN if unknown."""

    @classmethod
    def of(cls, blocks: Sequence[Block]) -> Figures:
        bands = [
            _measure(
                [np.where(valid[band], values[band], np.float64("nan")) for values, valid in blocks]
            )
            for band in range(len(blocks[0][0]))
        ]
        centres, steps, sharpnesses = np.transpose(bands)
        varied = steps > 0
        steps = np.where(varied, steps, steps[varied].mean() if varied.any() else 1.0)
        return cls(np.nan_to_num(centres), steps, sharpnesses)

    def select(self, bands: Sequence[int] | NDArray[Any]) -> Figures:
        return Figures(self.centres[bands], self.steps[bands], self.sharpnesses[bands])

    @property
    def sharpness(self) -> float:
        """The mean over the bands."""
        known = self.sharpnesses[np.isfinite(self.sharpnesses)]
        return float(known.mean()) if known.size else _SHARP


def _measure(images: list[NDArray[np.float64]]) -> tuple[float, float, float]:
    """Return one band's figures, from images that hold NaN where they are invalid."""

    def mean(parts: list[NDArray[Any]], fewest: int = 1) -> float:
        values = np.concatenate([part[np.isfinite(part)] for part in parts])
        return float(values.mean()) if values.size >= fewest else np.nan

    def detail(order: int) -> float:
        # Differences across both axes at once are blind to stripes and to straight edges along
        # the grid, and the root keeps a few bright roofs from deciding.
        crossed = (np.diff(np.diff(image, order, axis=0), order, axis=1) for image in images)
        return mean([np.sqrt(np.abs(part)) for part in crossed], _FEWEST_FOR_SHARPNESS)

    step = mean([np.abs(np.diff(image, axis=axis)) for image in images for axis in (0, 1)])
    fine, coarse = detail(4), detail(1)
    return mean(images), step, 2 * np.log(fine / coarse) if fine > 0 and coarse > 0 else np.nan
