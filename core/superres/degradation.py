"""What a coarser sensor would record: a Gaussian blur followed by a box average."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

BOX_MTF = 2 / math.pi
"""What a box average alone passes at the coarse Nyquist frequency."""

_TRUNCATE = 4.0


def blur_sigma(mtf: float) -> float:
    """Return the blur, in coarse pixels, that passes `mtf` at Nyquist together with the box."""
    return math.sqrt(2 * math.log(BOX_MTF / mtf)) / math.pi if mtf < BOX_MTF else 0.0


def reach(scale: int, mtf: float) -> int:
    """Return how many fine pixels the blur reaches beyond a coarse pixel."""
    return int(_TRUNCATE * blur_sigma(mtf) * scale + 0.5)


def sensor_kernel(scale: int, mtf: float) -> NDArray[np.float64]:
    """Return one coarse pixel's weights along an axis, over its block and `reach` on each side."""
    radius = reach(scale, mtf)
    blur = np.ones(1)
    if radius:
        blur = np.exp(-0.5 * (np.arange(-radius, radius + 1) / (blur_sigma(mtf) * scale)) ** 2)
    return np.convolve(blur / blur.sum(), np.full(scale, 1 / scale))


def sensor_matrix(size: int, scale: int, mtf: float, margin: int) -> NDArray[np.float64]:
    """Return the matrix that takes `size * scale + 2 * margin` fine samples to `size` coarse."""
    kernel = sensor_kernel(scale, mtf)
    matrix = np.zeros((size, size * scale + 2 * margin))
    rows = np.arange(size)[:, None]
    matrix[rows, rows * scale + margin - reach(scale, mtf) + np.arange(kernel.size)] = kernel
    return matrix
