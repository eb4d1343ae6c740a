"""What a sample of a raster's pixels says about which band is which."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...base.cache import cached_property
from ...raster.base import Raster

_MAX_PIXELS = 8000
_MIN_PIXELS = 50
_MIN_RED_SPREAD = 0.8
"""Over land red varies more than blue, and over snow or cloud about as much."""
_FALSE_COLOUR_CONTRAST, _MAX_INFRARED_CORRELATION = 6.0, 0.8
"""Of about 100 real scenes, none has a contrast of 4 in true colour; in false colour most pass."""


class Spectra:
    """A few thousand valid pixels of a raster. Nothing is read until a method needs it."""

    def __init__(self, raster: Raster) -> None:
        self._raster = raster

    def pixels(self, bands: Sequence[int]) -> NDArray[np.float64] | None:
        """Return stored values as (bands, pixels), valid in all `bands`; None if too few are."""
        chosen = self._sample[list(bands)]
        chosen = chosen[:, np.isfinite(chosen).all(axis=0)]
        return chosen if chosen.shape[1] >= _MIN_PIXELS else None

    def infrared_contrast(self, roles: Sequence[str]) -> float | None:
        """Return (1 - r of red with near infrared) / (1 - r of red with green), by Pearson's r.

        `roles` proposes a role, such as "red", for each band. The ratio is 2 to 100 if the proposal
        is right, and about 1 if it is off by a band. None means that the values cannot tell.
        """
        pixels = self._of_roles(roles, ("green", "red", "nir"))
        if pixels is None or not pixels.std(axis=1).all():
            return None
        distance = 1 - np.asarray(np.corrcoef(pixels))[1]
        return float(distance[2] / max(distance[0], 1e-6))

    def is_false_colour(self, colours: Sequence[str]) -> bool:
        """Tell whether a picture's red is near infrared, and its green and blue are red and green.

        `colours` names the channel of each band. Two visible bands follow each other closely, and
        near infrared follows neither.
        """
        pixels = self._of_roles(colours, ("red", "green", "blue"))
        if pixels is None or not pixels.std(axis=1).all():
            return False
        with_first, _, with_last = np.asarray(np.corrcoef(pixels))[1]
        is_apart = 1 - with_first > _FALSE_COLOUR_CONTRAST * (1 - with_last)
        return bool(is_apart and with_first < _MAX_INFRARED_CORRELATION)

    def red_and_blue_are_swapped(self, roles: Sequence[str]) -> bool:
        """Tell whether the band proposed as red varies clearly less than that proposed as blue."""
        pixels = self._of_roles(roles, ("red", "blue"))
        if pixels is None:
            return False
        low, high = np.percentile(pixels, (10, 90), axis=1)
        red, blue = high - low
        return bool(red < _MIN_RED_SPREAD * blue)

    def swir_is_too_bright(self, roles: Sequence[str]) -> bool:
        """Tell whether the proposed swir22 outshines the near infrared on the greenest ground."""
        pixels = self._of_roles(roles, ("red", "nir", "swir22"))
        if pixels is None:
            return False
        greenness = pixels[1] - pixels[0]
        _, nir, swir = np.median(pixels[:, greenness >= np.percentile(greenness, 90)], axis=1)
        return bool(swir > 1.3 * nir)

    def _of_roles(self, roles: Sequence[str], wanted: Sequence[str]) -> NDArray[np.float64] | None:
        return self.pixels(list(map(roles.index, wanted))) if set(wanted) <= set(roles) else None

    @cached_property
    def _sample(self) -> NDArray[np.float64]:
        """(bands, pixels), with NaN where invalid."""
        patches = self._raster.quick_sample
        step = int((sum(patch.values[0].size for patch in patches) / _MAX_PIXELS) ** 0.5) | 1
        thinned = np.s_[:, ::step, ::step]
        parts = [np.where(p.mask[thinned], p.values[thinned], np.float64("nan")) for p in patches]
        return np.hstack([part.reshape(len(part), -1) for part in parts])
