"""How far one image lies from another, to a fraction of a pixel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from skimage.registration import phase_cross_correlation

from ..raster.survey import Ground

_MOST_BLOCKS = 9
_LEAST_SIDE, _LEAST_VALID = 24, 0.5
_LEAST_CORRELATION = 0.25
_STEPS_PER_PIXEL = 50
_SIGMAS = (1.0, 4.0)


class Shift(NamedTuple):
    """How far down and right the reference must move to lie on the other image, in pixels."""

    rows: float
    columns: float

    @property
    def length(self) -> float:
        return math.hypot(*self)


def measure_shift(grounds: Sequence[Ground], reference: int, other: int) -> Shift | None:
    """Return the median over the blocks that correlate, or None if none does."""
    usable = [
        ground
        for ground in grounds
        if min(ground.window.shape) >= _LEAST_SIDE
        and ground.count >= _LEAST_VALID * math.prod(ground.window.shape)
    ]
    fullest = max((ground.count for ground in usable), default=0)
    usable = [ground for ground in usable if ground.count >= fullest / 3]
    found = []
    for ground in usable[:: math.ceil(len(usable) / _MOST_BLOCKS) or 1]:
        fixed, moving = (_spectrum(ground, place) for place in (other, reference))
        if fixed.any() and moving.any():
            shift, error, _ = phase_cross_correlation(
                fixed, moving, upsample_factor=_STEPS_PER_PIXEL, space="fourier", normalization=None
            )
            if 1 - error**2 >= _LEAST_CORRELATION**2:
                found.append(shift)
    return Shift(*(np.median(found, axis=0).astype(float).round(2) + 0).tolist()) if found else None


def _spectrum(ground: Ground, place: int) -> NDArray[Any]:
    """Keep the middle frequencies: the low ones hold haze, and a blurred image lacks the high."""
    pixels = ground.pixels(place)
    level, spread = pixels.mean(axis=1), pixels.std(axis=1)
    weights = (np.ptp(pixels, axis=1) > 0) / np.where(spread > 0, spread, 1)
    grey = np.einsum("b,brc->rc", weights, ground.images[place] - level[:, None, None])
    if ground.valid is not None:
        grey *= ground.valid
    rows, columns = grey.shape
    grey *= np.outer(np.hanning(rows), np.hanning(columns))
    squared = -2 * np.pi**2 * (fft.fftfreq(rows)[:, None] ** 2 + fft.fftfreq(columns) ** 2)
    passed = np.exp(squared * _SIGMAS[0] ** 2) - np.exp(squared * _SIGMAS[1] ** 2)
    return np.asarray(fft.fft2(grey) * passed.astype(np.float32))
