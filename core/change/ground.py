"""What a scene's spectra say of the ground where no water was found: is it really dry land?"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

from ..raster.windows import Window
from ..sources.roles import as_reflectance, find_band
from ..sources.scene import Scene

_DARK_SHARE, _LAND_NIR = 0.4, 0.25
"""Ground is dark below this share of the land's near infrared, which clouds must not raise."""
_MAX_BLACK_SHARE = 0.2
"""Brightness starts at this share of the land's, or lower, so that it is alike in every scene."""
_WHITE, _WHITE_BYTE = 0.4, 200
_ICE_GREEN_TO_SWIR, _SNOW_GREEN_TO_SWIR = 1.3, 2.33
"""The latter is the usual limit of 0.4 for the normalised difference snow index."""
_MAX_GREEN_TO_NIR = 1.08
"""Even black sand stays below this ratio. Above it lies water under glint, haze or ice."""
_FRINGE_PIXELS, _FRINGE_SHARE = 13, 0.1
"""A cloud may thin out over a pixel if it covers this share of a square of this side around it."""


class GroundView(NamedTuple):
    """A window of a scene, as (rows, columns) arrays. The masks are for pixels without water."""

    is_hidden: NDArray[np.bool_]
    """By snow, ice or glint."""
    is_doubtful: NDArray[np.bool_]
    """Grey ice, or the fringe of a cloud or of snow."""
    is_dark: NDArray[np.bool_]
    """In near infrared, as a weedy pond or deep shadow is."""
    brightness: NDArray[np.float32]
    """In near infrared if there is any, from about 0 to 1."""


class Ground:
    """Judges a scene's pixels by ratios of green to infrared, which hold in most units."""

    def __init__(self, scene: Scene) -> None:
        found = {role: find_band(scene, role) for role in ("nir", "green", "swir16")}
        roles = {role: index for role, index in found.items() if index is not None}
        indexes = list(roles.values()) or scene.data_bands[:1]
        self.has_nir, self.first_band = "nir" in roles, indexes[0]
        self._roles, self._imagery = list(roles), as_reflectance(scene, indexes)
        band = scene.bands[indexes[0]]
        gain, offset = band.reflectance or (band.scale, band.offset)
        sample = [p.values[indexes[0]][p.mask[indexes[0]]][::7] for p in scene.quick_sample]
        values = np.concatenate(sample) * gain + offset
        low, land, high = np.quantile(values, (0.005, 0.7, 0.995)) if values.size else (0, 0, 1)
        self._is_reflectance = all(scene.bands[index].reflectance for index in indexes)
        self._is_picture = not self._is_reflectance and 2 < high <= 255
        """In 8 bits each band has its own stretch, so soil may be brighter in green."""
        land = min(land, _LAND_NIR) if self._is_reflectance else land
        self._dark_nir = _DARK_SHARE * land if self.has_nir else -math.inf
        self._black = float(min(low, _MAX_BLACK_SHARE * land) if self.has_nir else low)
        self._gain = 1 / float(high - self._black or 1)

    def read(self, window: Window, is_water: NDArray[Any], is_seen: NDArray[Any]) -> GroundView:
        """Judge a window, given where the detector found water, and where it saw the ground."""
        imagery = self._imagery.read(window, range(len(self._imagery.bands))).with_nan()
        bands, missing = dict(zip(self._roles, imagery)), np.float32(np.nan)
        nir, green, swir = (bands.get(role, missing) for role in ("nir", "green", "swir16"))
        is_dark = imagery[0] < self._dark_nir
        is_snow = ~is_dark & (green > _SNOW_GREEN_TO_SWIR * swir)
        is_glint, is_doubtful = np.zeros((2, *window.shape), bool)
        is_doubtful |= green > _ICE_GREEN_TO_SWIR * swir
        if self._is_picture:
            is_doubtful |= np.minimum(green, nir) > _WHITE_BYTE
        else:
            is_glint |= green > _MAX_GREEN_TO_NIR * nir
            is_doubtful |= green > nir
            is_snow |= self._is_reflectance & (green > _WHITE)
        is_covered = (is_snow | (is_glint & ~is_dark)) & ~is_water
        is_covered |= ~is_seen & np.isfinite(imagery[0])
        if is_covered.any():
            is_doubtful |= uniform_filter(is_covered, _FRINGE_PIXELS, np.float32) > _FRINGE_SHARE
        brightness = np.nan_to_num((imagery[0] - self._black) * self._gain)
        return GroundView((is_snow | is_glint) & ~is_water, is_doubtful, is_dark, brightness)
