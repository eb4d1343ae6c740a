"""Finding the traces of JPEG compression in decoded pixels.

JPEG rounds the weak cosine coefficients of each block of 8 x 8 pixels to zero, so that sharp
imagery passes for blurred. Deblurring it would raise the errors, and bring nothing back.
"""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ...raster.patch import Patch
from ..normalisation import Sample, valid_parts

_BLOCK = 8
_COSINES = np.cos(np.outer(np.arange(_BLOCK) + 0.5, (5, 6, 7)) * np.pi / _BLOCK)
"""The three finest of a block, by pixel and frequency."""
_SIDE, _PARTS = 96, 3
"""The size and number of the parts of a sample that are searched."""
_MIN_BLOCKS = 2


def jpeg_loss(sample: Sample) -> float:
    """Return how much smaller the finest coefficients are on JPEG's grid than half a block off.

    The grid may start anywhere. The result is a share: 0.5 to 0.8 at quality 75, and under 0.2 for
    imagery that was never compressed, or was resampled since.
    """
    lost = total = 0.0
    for values, valid in valid_parts(sample, _SIDE, _PARTS):
        if min(values.shape[1:]) >= 2 * _BLOCK:
            on_grid = _coefficient_sizes(Patch(values, valid).with_nan(float).sum(axis=0))
            off_grid = np.roll(on_grid, _BLOCK // 2, axis=(0, 1))
            if np.isfinite(losses := off_grid - on_grid).any():
                lost, total = lost + np.nanmax(losses), total + off_grid.flat[np.nanargmax(losses)]
    return float(lost / total) if total else 0.0


def _coefficient_sizes(image: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the mean root of the finest coefficients, for each of the grid's 8 x 8 origins.

    Gaps in `image` hold NaN, and so does an origin with too few whole blocks.
    """
    for axis in (0, 1):
        image = sliding_window_view(image, _BLOCK, axis=axis) @ _COSINES
    roots = np.sqrt(np.abs(image)).mean(axis=(2, 3))
    roots = np.pad(roots, [(0, -side % _BLOCK) for side in roots.shape], constant_values=np.nan)
    by_start = roots.reshape(-1, _BLOCK, roots.shape[1] // _BLOCK, _BLOCK)
    counts = np.isfinite(by_start).sum(axis=(0, 2))
    return np.asarray(
        np.nansum(by_start, axis=(0, 2)) / np.where(counts < _MIN_BLOCKS, np.nan, counts)
    )
