"""The scene-wide figures that make a band's units irrelevant to a network."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def neighbour_step(
    blocks: Iterable[tuple[NDArray[Any], NDArray[np.bool_]]],
) -> NDArray[np.float64]:
    """Return each band's mean absolute difference between valid neighbours.

    `blocks` holds pairs of values and validity, each (bands, rows, columns). A band in which
    nothing varies takes the mean step of the others, or 1.
    """
    total: Any = 0.0
    count: Any = 0
    for block, valid in blocks:
        values = np.where(valid, block, 0).astype(np.float64)
        for image, usable in ((values, valid), (values.swapaxes(1, 2), valid.swapaxes(1, 2))):
            both = usable[:, 1:] & usable[:, :-1]
            total = total + np.abs(np.diff(image, axis=1)).sum(axis=(1, 2), where=both)
            count = count + both.sum(axis=(1, 2))
    step = total / np.maximum(count, 1)
    varied = step > 0
    return np.where(varied, step, step[varied].mean() if varied.any() else 1.0)


def typical_value(blocks: Iterable[tuple[NDArray[Any], NDArray[np.bool_]]]) -> NDArray[np.float64]:
    """Return each band's mean over the valid pixels of `blocks`, or 0 if it has none."""
    total: Any = 0.0
    count: Any = 0
    for block, valid in blocks:
        total = total + block.sum(axis=(1, 2), where=valid, dtype=np.float64)
        count = count + valid.sum(axis=(1, 2))
    return np.asarray(total / np.maximum(count, 1))
