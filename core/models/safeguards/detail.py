"""Measuring an image's fine detail in moving windows, with the same bits wherever a tile starts.

Sums are taken in cells of `CELL` pixels a side, counted from the raster's corner, and windows are
made of whole cells.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...raster.gaps import local_maximum
from ...raster.interpolation import apply_taps
from ...raster.windows import Window

CELL = 4
STENCIL_RADIUS = 2
"""How many pixels away a value can affect a pixel's `Detail`."""

_MIN_GRADIENT, _MIN_SQUARES, _MAX_DETAIL = 0.05, 1e-3, 1e6
_CENTRES = (np.arange(CELL)[:, None] + 0.5) / CELL - 0.5
_LINEAR_TAPS = (1 - np.abs(_CENTRES - (-1, 0, 1))).clip(0)

Map = NDArray[np.float32]
"""One value for each pixel or each cell, as (rows, columns)."""


class Detail(NamedTuple):
    """Sizes of differences around each pixel, averaged over the bands; 0 near a gap or edge.

    `SceneStats.sharpnesses` is twice the log of the ratio of `fine` to `coarse`.
    """

    pixels: Map
    """1 where the differences could be taken."""
    gradient: Map
    """The mean absolute difference from the neighbours. It is a geometric mean over the bands,
    which is low if the bands vary independently, or if one is calm, as the infrared is on water."""
    coarse: Map
    """The root of the absolute first difference across both axes at once."""
    fine: Map
    """The same for the fourth difference."""

    @classmethod
    def of(
        cls,
        values: NDArray[Any],
        valid: NDArray[np.bool_] | None,
        units: NDArray[Any],
        weights: NDArray[Any],
        fine_weights: NDArray[Any] | None = None,
    ) -> Detail:
        """Measure (bands, rows, columns), with each band divided by its entry of `units`.

        Bands are averaged by `weights`, which sum to 1, and for `fine` also by `fine_weights`.
        """
        maps = np.zeros((4, *values.shape[1:]), np.float32)
        count, gradient, coarse, fine = maps[:, 2:-2, 2:-2]
        count[:] = 1
        fine_weights = weights if fine_weights is None else weights * fine_weights
        dtype = np.result_type(values, np.float32)
        for band in np.flatnonzero(weights) if count.size else ():
            image = values[band] if valid is None else np.where(valid[band], values[band], 0)
            image = image.astype(dtype, copy=False)
            across, down = (
                (np.diff(image, axis=axis) * dtype.type(1 / units[band])).astype(
                    np.float32, copy=False
                )
                for axis in (1, 0)
            )
            crossed = np.diff(across, axis=0)
            steps = np.abs(across[2:-2, 2:-1]) + np.abs(down[2:-1, 2:-2])
            gradient += np.log(steps / 2 + _MIN_GRADIENT) * np.float32(weights[band])
            coarse += _root(crossed[2:-1, 2:-1]) * np.float32(weights[band])
            fine += _root(np.diff(np.diff(crossed, 3, 0), 3, 1)) * np.float32(fine_weights[band])
        np.exp(gradient, out=gradient)
        if valid is not None:
            gaps = np.asarray(~valid[weights > 0].all(axis=0))
            np.copyto(maps, 0, where=local_maximum(gaps, STENCIL_RADIUS))
        return cls(*maps)

    def in_cells(self, window: Window) -> Detail:
        """Return the sums in each cell that these pixels, which lie at `window`, touch."""
        place = window.relative_to(window.coarser(CELL).finer(CELL))
        margins = (place.top, -place.bottom % CELL), (place.left, -place.right % CELL)
        return Detail(*(_sum_runs(_sum_runs(np.pad(part, margins)).T).T for part in self))

    def in_windows(self, taps: Sequence[float]) -> Detail:
        """Return the sums of cells around each cell, weighted by `taps` along both axes."""
        return Detail(*(moving_sum(part, taps) for part in self))


def band_correlation(
    values: NDArray[Any], usable: Map, factors: NDArray[Any], taps: Sequence[float]
) -> Map:
    """Return the mean correlation between the bands' fine detail, in a window around each pixel.

    Each band of `values` is multiplied by its entry of `factors`, of which two or more are not 0.
    `usable` is `Detail.pixels`. A flat place gets 1.
    """
    total, squares = np.zeros((2, *usable.shape), np.float32)
    bands, dtype, is_usable = (
        np.flatnonzero(factors),
        np.result_type(values, np.float32),
        usable > 0,
    )
    for band in bands:
        with np.errstate(invalid="ignore", over="ignore"):
            crossed = np.diff(np.diff(values[band].astype(dtype)), axis=0)
            crossed *= dtype.type(factors[band])
        crossed = np.where(is_usable[:-1, :-1], crossed, 0).clip(-_MAX_DETAIL, _MAX_DETAIL)
        total[:-1, :-1] += crossed
        squares[:-1, :-1] += crossed**2
    products = moving_sum(total**2 - squares, taps) / (len(bands) - 1)
    return (products + _MIN_SQUARES) / (moving_sum(squares, taps) + _MIN_SQUARES)


def moving_sum(image: Map, taps: Sequence[float]) -> Map:
    """Return the sum around each value, weighted by `taps` along both axes, with 0 outside."""
    padded = np.pad(image, len(taps) // 2)
    # Shifts of the flattened image are contiguous, and so twice as quick as those of its rows.
    total, width = padded.ravel(), padded.shape[1]
    for stride in (width, 1):
        source, total = total, np.zeros_like(total)
        for shift, tap in enumerate(taps):
            part = source[shift * stride :]
            total[: len(part)] += part if tap == 1 else part * tap
    return total.reshape(padded.shape)[: image.shape[0], : image.shape[1]]


def at_pixels(cells: Map, measured: Window, wanted: Window) -> Map:
    """Interpolate the cells of the pixels `measured` linearly, onto the pixels `wanted` in them."""
    pixels = apply_taps(np.pad(cells, 1, "edge"), _LINEAR_TAPS)
    return pixels[wanted.relative_to(measured.coarser(CELL).finer(CELL)).slices]


def _root(differences: Map) -> Map:
    return np.sqrt(np.abs(differences))


def _sum_runs(image: Map) -> Map:
    """Sum each `CELL` rows, in an order that does not depend on the image's size."""
    return reduce(np.add, (image[start::CELL] for start in range(CELL)))
