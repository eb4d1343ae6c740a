"""Separable resampling by whole factors, with the same arithmetic wherever a tile starts."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

CUBIC_RADIUS = 2
"""How many input pixels `cubic_taps` and `area_taps` look beyond their own."""


def cubic_taps(scale: int) -> NDArray[np.float64]:
    """Return the (scale, 5) weights that enlarge one pixel along an axis, for `apply_taps`.

    They are Catmull-Rom's (a = -0.5), as in GDAL and Pillow.
    """
    centres = (np.arange(scale) + 0.5) / scale - 0.5
    return catmull_rom(np.abs(centres[:, None] - np.arange(-CUBIC_RADIUS, CUBIC_RADIUS + 1)))


def catmull_rom(d: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the Catmull-Rom kernel at distances `d`, which are in pixels and not negative."""
    near = (1.5 * d - 2.5) * d * d + 1
    far = ((-0.5 * d + 2.5) * d - 4) * d + 2
    return np.where(d < 1, near, np.where(d < 2, far, 0.0))


def area_taps(inputs: int, outputs: int) -> NDArray[np.float64]:
    """Return (outputs, inputs + 4) weights that resample a run of pixels and keep its mean.

    They interpolate the running sum with a smooth curve, and take its differences.
    """
    sums = np.tri(inputs + 2 * CUBIC_RADIUS + 1, inputs + 2 * CUBIC_RADIUS, -1)
    edges = []
    for edge in np.arange(outputs + 1) * inputs / outputs:
        pixel = min(int(edge), inputs - 1)
        around = sums[pixel : pixel + 2 * CUBIC_RADIUS + 2]
        knots = np.arange(-CUBIC_RADIUS, CUBIC_RADIUS + 2.0)
        curve = np.linalg.solve(np.vander(knots, increasing=True), around)
        edges.append(np.polynomial.polynomial.polyval(edge - pixel, curve))
    return np.asarray(np.diff(edges, axis=0) * outputs / inputs)


def apply_taps(image: NDArray[Any], taps: NDArray[np.float64], stride: int = 1) -> NDArray[Any]:
    """Return a 2-D float image resampled along both axes by `taps`, which is (outputs, width).

    A run of `width` pixels starts every `stride` pixels, and gives `outputs` weighted sums. Nothing
    is padded, so the image must include the margin that the taps reach over.
    """
    weights = taps.astype(image.dtype)

    def down_columns(rows: NDArray[Any]) -> NDArray[Any]:
        runs = sliding_window_view(np.ascontiguousarray(rows), weights.shape[1], axis=0)[::stride]
        # Not matmul: BLAS rounds differently near the end of a row, so results would vary by tile.
        filtered = np.empty((len(runs), len(weights), rows.shape[1]), image.dtype)
        np.einsum("pt,rct->rpc", weights, runs, out=filtered)
        return filtered.reshape(-1, rows.shape[1])

    # The transposes fall on the smaller side.
    if len(weights) < stride:
        return down_columns(down_columns(image).T).T
    return down_columns(down_columns(image.T).T)


def enlarge(image: NDArray[Any], taps: NDArray[np.float64], stride: int = 1) -> NDArray[Any]:
    """Return a 2-D float image resampled by `cubic_taps` or `area_taps`, mirrored at its edges.

    Along each axis, every `stride` pixels become `len(taps)`. For `area_taps`, `stride` must be its
    `inputs`.
    """
    return apply_taps(np.pad(image, CUBIC_RADIUS, "symmetric"), taps, stride)


def apply_taps_at(
    image: NDArray[Any],
    taps: NDArray[np.float64],
    rows: NDArray[np.intp],
    columns: NDArray[np.intp],
) -> NDArray[Any]:
    """Return n of the blocks that `apply_taps` makes, as (scale, scale, n), with the same bits.

    There must be two or more, or NumPy sums in another order.
    """
    padded, weights = np.ascontiguousarray(image), taps.astype(image.dtype)
    (scale, side), width = taps.shape, padded.shape[1]
    corners, line = rows * width + columns, np.empty((side, len(rows)), image.dtype)
    across, blocks = (np.empty((n, scale, len(rows)), image.dtype) for n in (side, scale))
    for row in range(side):
        for column in range(side):
            padded.ravel()[row * width + column :].take(corners, out=line[column], mode="wrap")
        np.einsum("pt,tn->pn", weights, line, out=across[row])
    np.einsum("pt,tn->pn", weights, across.reshape(side, -1), out=blocks.reshape(scale, -1))
    return blocks


def cubic_matrix(size: int, scale: int) -> NDArray[np.float64]:
    """Return the (size * scale, size) matrix that enlarges an axis as `cubic_taps` does."""
    sources = np.pad(np.eye(size), ((CUBIC_RADIUS, CUBIC_RADIUS), (0, 0)), "symmetric")
    runs = sliding_window_view(sources, 2 * CUBIC_RADIUS + 1, axis=0)
    matrix: NDArray[np.float64] = np.einsum("pt,rct->rpc", cubic_taps(scale), runs)
    return matrix.reshape(size * scale, size)
