"""The woody patches inside each of a stack of tiles."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage


def patch_figures(woody: NDArray[np.bool_], smallest: int) -> NDArray[np.float64]:
    """Return the count, mean size and deviation of each tile's 8-connected patches, as three rows.

    `woody` is (tiles, rows, columns). A tile with no patch has zeros.
    """
    count, _, columns = woody.shape
    apart = np.pad(woody, ((0, 0), (0, 1), (0, 0))).reshape(-1, columns)
    labels, found = ndimage.label(apart, np.ones((3, 3)))
    sizes = np.bincount(labels[apart], minlength=found + 1)[1:]
    # Labels rise from the top, so each tile's are those up to its highest.
    highest = np.maximum.accumulate(labels.reshape(count, -1).max(axis=1))
    tile = np.searchsorted(highest, np.arange(1, found + 1))
    tile, sizes = tile[sizes >= smallest], sizes[sizes >= smallest]
    patches = np.bincount(tile, minlength=count)

    def mean(values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(np.bincount(tile, values, count) / patches.clip(1))

    means = mean(sizes)
    return np.stack([patches, means, np.sqrt(mean((sizes - means[tile]) ** 2))])
