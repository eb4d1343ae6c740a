"""Blending interpolation into a result, by a share that may vary, without moving a band's mean.

As with the networks, an interpolation is split into detail that averages to zero in each input
pixel, and flows between neighbouring pixels. Any share of either keeps the mean.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...raster.interpolation import CUBIC_RADIUS, apply_taps, apply_taps_at
from ...raster.windows import Window

_MAX_SPARSE_SHARE = 0.35
"""Interpolation is quicker pixel by pixel where it is needed in less than this share of a box."""


class Blend:
    """A `share`, from 0 to 1 in each pixel of a tile, of the interpolation by `taps`.

    `taps` is from `cubic_taps` or `area_taps`, and `inner` is the part of the tile to enlarge.
    Bands are given as the tile's (rows, columns) of floats, with the gaps filled.
    """

    def __init__(self, taps: NDArray[np.float64], share: NDArray[Any], inner: Window) -> None:
        self._taps, self._share, self._inner = taps, share, inner
        is_blended = share[inner.slices] > 0
        self._box = Window.around(is_blended)
        self._pixels = None
        if 1 < np.count_nonzero(is_blended) < _MAX_SPARSE_SHARE * np.prod(self._box.shape):
            self._pixels = np.divmod(np.flatnonzero(is_blended), inner.width)

    def flowed(self, values: NDArray[Any], valid: NDArray[np.bool_] | None) -> NDArray[Any]:
        """Return a band after that share of the flows that give the interpolation's block means."""
        if not self._share.any():
            return values
        far, near = self._taps.mean(axis=0)[:CUBIC_RADIUS].tolist()
        values = values.copy()
        for axis in (0, 1):
            image, share = values.swapaxes(0, axis), self._share.swapaxes(0, axis)
            steps = image[1:] - image[:-1]
            flows = steps * (near + 2 * far)
            steps *= far
            flows[1:] += steps[:-1]
            flows[:-1] += steps[1:]
            flows *= (share[1:] + share[:-1]) / 2
            if valid is not None:
                flows *= valid.swapaxes(0, axis)[1:] & valid.swapaxes(0, axis)[:-1]
            image[:-1] += flows
            image[1:] -= flows
        return values

    def add_detail(self, estimate: NDArray[Any], values: NDArray[Any]) -> None:
        """Add that share of a band's detail to its contiguous `estimate` of `inner`, in place."""
        if self._box.is_empty:
            return
        scale, box = len(self._taps), self._box
        source = box.shifted(self._inner.top, self._inner.left)
        padded = np.pad(values, CUBIC_RADIUS, "symmetric")
        around = padded[source.shifted(CUBIC_RADIUS, CUBIC_RADIUS).buffered(CUBIC_RADIUS).slices]
        share = self._share[source.slices]
        if self._pixels is None:
            detail = apply_taps(around, self._taps).reshape(box.height, scale, -1)
            sums = reduce(np.add, detail.swapaxes(0, 1)).reshape(*box.shape, scale)
            means = reduce(np.add, np.moveaxis(sums, 2, 0)) / scale**2
            detail -= means.repeat(scale, axis=1)[:, None]
            detail *= share.repeat(scale, axis=1)[:, None]
            estimate[box.finer(scale).slices] += detail.reshape(box.finer(scale).shape)
            return
        rows, columns = self._pixels
        in_box = rows - box.top, columns - box.left
        detail = apply_taps_at(around, self._taps, *in_box)
        # Rows first and then columns, as above, so that both ways round alike.
        detail -= detail.sum(axis=0).sum(axis=0) / scale**2
        detail *= share[in_box]
        # Each item is one row of a block, so that it is copied in one move.
        runs = estimate.view(f"V{scale * estimate.itemsize}").ravel()
        places = (rows * scale + np.arange(scale)[:, None]) * self._inner.width + columns
        blocks = runs.take(places)
        for column, part in enumerate(detail.swapaxes(0, 1)):
            blocks.view(estimate.dtype)[:, column::scale] += part
        runs.put(places, blocks)
