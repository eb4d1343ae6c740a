"""A guide's spectrum along one axis, which shows whether it was interpolated before.

Interpolating between pixels, as a shift or a reprojection does, weakens the finest detail and
leaves a dip at the Nyquist frequency. No sensor's own spectrum has one, because of aliasing.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

_SEGMENT = 32
_FREQUENCIES = np.arange(_SEGMENT // 4, _SEGMENT // 2 + 1) / _SEGMENT
"""In cycles per pixel: the upper half of a segment's spectrum."""
_MIN_SEGMENTS, _LINES = 128, 600
_USUAL_FALLOFF, _FALLOFF_SPREAD, _LOG_SPREAD = 2.5, 0.7, 0.15
_MIN_EVIDENCE = 8.0
"""By how much interpolation must lower the chi-squared of the spectrum's fit."""
_FRACTIONS = (0.3, 0.38, 0.44, 0.5)
"""The first stands for the slight dip of any map-projected product, which is left as it is."""
_LINEAR, _CUBIC = 1, 3
_NOISE = 0.002
"""The share of its power below which the Nyquist frequency of a usual spectrum counts as lost."""
_MIN_SHIFT = 0.015


class Spectrum(NamedTuple):
    """The shape of an image's power spectrum along one axis."""

    falloff: float = _USUAL_FALLOFF
    """The logarithm of the power of its differences is a constant less this times sin(pi f)^4."""
    fraction: float = 0.0
    """If it was interpolated: how far between its pixels, up to 0.5. Otherwise 0."""
    order: int = _CUBIC
    """That of the spline which is most like that interpolation."""

    @classmethod
    def of(cls, images: Sequence[NDArray[Any]], axis: int, blur: float, doubt: float) -> Spectrum:
        """Measure it on (bands, rows, columns) images with NaN in their gaps.

        `blur` is the variance by which they seem softer than they should be, in pixels squared, and
        `doubt` its standard error. It helps to tell linear interpolation from cubic.
        """
        power = _power(images, axis)
        if power is None:
            return cls()
        candidates = [(0.0, _CUBIC), *product(_FRACTIONS, (_LINEAR, _CUBIC))]
        shape = np.sin(np.pi * _FREQUENCIES) ** 4
        shape -= shape.mean()
        fits = []
        for fraction, order in candidates:
            # The Hann window spreads each frequency over its neighbours.
            near = _FREQUENCIES + np.array([[-1], [0], [1]]) / _SEGMENT
            kept = np.array([1, 4, 1]) / 6 @ _power_kept(near, fraction, order)
            logs = np.log(power / kept)
            falloff = -(logs @ shape) / (shape @ shape)
            misfit = np.square(logs - logs.mean() + falloff * shape).sum() / _LOG_SPREAD**2
            spectrum = cls(float(np.clip(falloff, 0, 6)), fraction, order)
            priors = (
                (falloff - _USUAL_FALLOFF) / _FALLOFF_SPREAD,
                (spectrum.blur - blur) / doubt,
            )
            misfit += np.square(priors).clip(max=_MIN_EVIDENCE).sum()
            fits.append((misfit + (_MIN_EVIDENCE if fraction else 0), spectrum))
        best = min(fits)[1]
        return best if best.fraction > _FRACTIONS[0] else fits[0][1]

    @property
    def blur(self) -> float:
        """The variance of the blur that the interpolation added, in pixels squared."""
        return self.fraction * (1 - self.fraction) if self.order == _LINEAR else 0.0

    @property
    def radius(self) -> int:
        """How many pixels `taps` reach to each side."""
        return 16 if self.fraction else 5

    def taps(self, shift: float) -> NDArray[np.float64] | None:
        """Return the filter that samples the image `shift` pixels further on, up to half a pixel.

        It is a Lanczos kernel that also restores what interpolation weakened. Returns None if it
        would change nothing.
        """
        return _taps(self, shift) if self.fraction or abs(shift) >= _MIN_SHIFT else None


@lru_cache(maxsize=256)
def _taps(spectrum: Spectrum, shift: float) -> NDArray[np.float64]:
    frequencies = (np.arange(256) + 0.5) / 512
    kept = _power_kept(frequencies, spectrum.fraction, spectrum.order)
    distances = np.arange(-spectrum.radius, spectrum.radius + 1) - shift
    # The steeper the spectrum falls, the more of its finest detail is noise.
    noise = _NOISE * np.exp(spectrum.falloff * np.sin(np.pi * frequencies) ** 4 - _USUAL_FALLOFF)
    taps = np.cos(2 * np.pi * distances[:, None] * frequencies) @ (np.sqrt(kept) / (kept + noise))
    taps *= np.sinc(distances / (spectrum.radius + 0.5))
    return np.asarray(taps / taps.sum())


def _power_kept(frequencies: NDArray[Any], fraction: float, order: int) -> NDArray[Any]:
    """Return the share of power that a spline keeps when it samples `fraction` between pixels."""
    alias = 1 / (1 + (1 / frequencies - 1) ** (order + 1))
    return np.asarray(1 - 4 * alias * (1 - alias) * np.sin(np.pi * fraction) ** 2)


def _power(images: Sequence[NDArray[Any]], axis: int) -> NDArray[Any] | None:
    """Return the mean power of the images' differences at `_FREQUENCIES`; None if too few vary."""
    parts = []
    for image in images:
        lines = np.moveaxis(image, axis, -1)
        steps = np.diff(lines[:, :: max(lines.shape[1] * len(images) // _LINES, 1)].astype(float))
        if steps.shape[2] >= _SEGMENT:
            segments = sliding_window_view(steps, _SEGMENT, axis=2)[:, :, :: _SEGMENT // 2]
            parts.append(segments.reshape(len(image), -1, _SEGMENT))
    if not parts:
        return None
    bands = np.abs(fft.rfft(np.hstack(parts) * np.hanning(_SEGMENT + 1)[:-1])) ** 2
    powers = []
    for band in bands:
        band = band[band.sum(axis=1) > 0, -len(_FREQUENCIES) :]
        if len(band):
            # Quiet segments show the rounding, and a few strong ones would decide the mean.
            totals = band.sum(axis=1, keepdims=True)
            powers.append(band / (totals + np.quantile(totals, 0.8) + 1e-300))
    return (
        np.vstack(powers).mean(axis=0) + 1e-12 if sum(map(len, powers)) >= _MIN_SEGMENTS else None
    )
