"""The filters that make an image coarser: a sensor's blur and box average, or bicubic."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from ..raster.interpolation import CUBIC_RADIUS, catmull_rom

BOX_MTF = 2 / math.pi
"""The modulation transfer of a box average alone, at the coarse Nyquist frequency."""

_TRUNCATE = 4.0


def blur_sigma(mtf: float) -> float:
    """Return the Gaussian's sigma, in coarse pixels, that with a box average gives `mtf`.

    `mtf` is the share of contrast that is left at the coarse Nyquist frequency, such as 0.3. From
    `BOX_MTF` up, the sigma is 0.
    """
    return math.sqrt(2 * math.log(BOX_MTF / mtf)) / math.pi if mtf < BOX_MTF else 0.0


def sensor_kernel(scale: int, mtf: float) -> NDArray[np.float64]:
    """Return the 1-D weights, which sum to 1, of the fine pixels that make one coarse pixel.

    They are a box of `scale` pixels blurred by `blur_sigma(mtf)`, so they reach beyond the block.
    """
    return np.convolve(gaussian_kernel(blur_sigma(mtf) * scale), np.full(scale, 1 / scale))


def bicubic_kernel(scale: int) -> NDArray[np.float64]:
    """Return the same weights for antialiased bicubic resampling (a = -0.5), as in Pillow."""
    radius = math.ceil((CUBIC_RADIUS - 0.5) * scale)
    weights = catmull_rom(np.abs((np.arange(-radius, scale + radius) + 0.5) / scale - 0.5))
    return np.asarray(weights / weights.sum())


def gaussian_kernel(sigma: float) -> NDArray[np.float64]:
    """Return the 1-D weights of a Gaussian of `sigma` pixels, which sum to 1."""
    radius = int(_TRUNCATE * sigma + 0.5)
    blur = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2) if radius else np.ones(1)
    return np.asarray(blur / blur.sum())
