"""The few statistics of a scene that let one network take values of any scale."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_DARK, _BRIGHT = 0.003, 0.9
"""The quantiles of each band that stand for its darkest ground and for bright land."""
_MAX_DARK_SHARE = 0.7
"""Of its bright level, the dark level of an infrared band is at most this."""
_BRIGHT_REFLECTANCE, _DARK_WATER = 0.3, 0.03
_MAX_PERCENT = 65
"""In percent, bright land stays below this, and most resampled 8-bit imagery does not."""
_DARKEST_LAND = 1500
"""In reflectance times 10,000, a scene with land has brighter infrared than this."""


@dataclass(frozen=True)
class Radiometry:
    """What the water network needs to know of a scene beside its pixels."""

    gain: float
    """The factor that brings the values to the range of reflectance."""
    context: NDArray[np.float32]
    """The network's context vector."""

    @classmethod
    def of(
        cls,
        pixels: NDArray[np.float32],
        present: NDArray[np.bool_],
        is_reflectance: bool,
        is_8_bit: bool,
        pixel_size: float,
    ) -> Radiometry:
        """Return the gain and context for a sample of valid pixels, as (5, pixels).

        The rows are blue, green, red, nir and swir16, and `present` says which of them exist.
        `pixel_size` is in metres. With `is_reflectance` the values run from 0 to 1 and keep their
        scale, so that the answer for one place depends little on the rest of the scene.
        """
        ordered = np.sort(pixels, axis=1)
        dark, bright = (ordered[:, int(q * ordered.shape[1])] * present for q in (_DARK, _BRIGHT))
        gain, span = 1.0, np.full(len(present), _BRIGHT_REFLECTANCE)
        if is_reflectance:
            # A lone pond is too few pixels for the quantile, and would be clipped to dark land.
            dark[3:] = np.minimum(dark, np.maximum(ordered[:, 0], _DARK_WATER))[3:]
        else:
            gain = _BRIGHT_REFLECTANCE / float(bright.max()) if bright.max() > 0 else 1.0
            # Featureless land must not fill the whole span, or its few ponds would lie far below.
            dark[3:] = np.minimum(dark, _MAX_DARK_SHARE * bright)[3:]
            span = np.maximum((bright - dark) * gain, 0.02)
        size = math.log(min(max(pixel_size, 1), 60) / 10)
        context = np.concatenate([present, dark * gain, span, [is_reflectance, is_8_bit, size]])
        return cls(gain, context.astype(np.float32))


def guess_reflectance_gain(pixels: NDArray[np.float32], roles: Sequence[str]) -> float | None:
    """Return 1, 0.01 or 0.0001 if that factor makes (bands, pixels) look like reflectance.

    `roles` names the rows, such as "green" and "nir", the shortest wavelength first. Whatever could
    as well be raw numbers, or hold an offset, gives None.
    """
    dark, bright = np.quantile(pixels, (_DARK, _BRIGHT), axis=1)
    brightest = bright.max()
    if 0 < brightest < 1.3:
        # A picture that was scaled from 0 to 1 is far brighter in the visible bands than land.
        is_picture = "swir16" not in roles and np.median(pixels[0]) > 0.25 and roles[0] != "nir"
        return None if is_picture else 1.0
    # Raw numbers this small are whole. They and radiance have much haze in their darkest pixels.
    is_fractional = bool((pixels % 1).any())
    if is_fractional and 5 < brightest < _MAX_PERCENT and dark[0] < min(12, 0.45 * brightest):
        return 0.01
    may_hold_offset = dark.min() >= 1000 and pixels.min() >= 900
    if may_hold_offset or dark.min() > 2500 or brightest > 13_000:
        return None
    # As reflectance all would be water, but only land is brighter in infrared than in green.
    # Such are raw numbers of 8 or 10 bits, which resampling can take below 0 or above 255.
    green = roles.index("green") if "green" in roles else 0
    if pixels.max() < _DARKEST_LAND and bright[-1] > bright[green]:
        return None
    if dark.min() < 0 or ("swir16" in roles and pixels.max() > 255):
        return 1e-4
    # Sensors of 11 and 12 bits stay below the first limit, and radiance in blue above the second.
    return 1e-4 if brightest > _DARKEST_LAND and dark[0] < 2500 else None
