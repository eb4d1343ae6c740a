"""The lowest value that an estimate may take, so that it has no negative reflectance."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .base import Band, Raster
from .encoding import Encoding

_MAX_NEGATIVE_SHARE = 0.5
"""A spectral band with more negative pixels than this holds something else, such as anomalies."""
_MAX_ZERO_SHARE = 0.5
"""With more pixels than this at the floor, clipping finds too little room to keep the mean."""


def band_floor(raster: Raster, index: int) -> float:
    """Return the stored value of a band's physical zero, or -inf if it needs no such bound.

    That is zero reflectance where it is known, and else zero in the band's own unit. There is no
    bound if the data type already sets it, or if the band holds a signed quantity: one that is not
    reflected light, and has negative values in the raster's sample.
    """
    band, encoding = raster.bands[index], raster.encoding
    gain, offset = band.reflectance or (band.scale, band.offset)
    if gain <= 0:
        return -np.inf
    zero = _stored_at_least(-offset / gain, encoding)
    if not encoding.limits[0] < zero < encoding.limits[1]:
        return -np.inf
    pixels = _sampled(raster, index)
    allowed = _MAX_NEGATIVE_SHARE * pixels.size if _is_light(band) else 0
    return zero if np.count_nonzero(pixels < zero) <= allowed else -np.inf


def is_sparse(raster: Raster, index: int) -> bool:
    """Return whether a band is mostly at its `band_floor`, and not known to be reflected light.

    Such a band, of rainfall or counts, keeps both its floor and its mean only if each pixel's
    block keeps its own mean.
    """
    if _is_light(raster.bands[index]) or (floor := band_floor(raster, index)) == -np.inf:
        return False
    pixels = _sampled(raster, index)
    return bool(np.count_nonzero(pixels == floor) > _MAX_ZERO_SHARE * pixels.size)


def _is_light(band: Band) -> bool:
    return bool(band.reflectance or (band.role and not band.role.startswith("lwir")))


def _sampled(raster: Raster, index: int) -> NDArray[Any]:
    return np.concatenate([patch.values[index][patch.mask[index]] for patch in raster.sample])


def _stored_at_least(value: float, encoding: Encoding) -> float:
    """Return the lowest number of the encoding's kind that is not below `value`."""
    if encoding.is_integer:
        # A gain such as 0.0001 is not exact in binary.
        return float(np.ceil(round(value, 6))) + 0.0
    stored = encoding.dtype.type(value)
    return float(stored if float(stored) >= value else np.nextafter(stored, np.inf)) + 0.0
