"""One scene's water as a small GeoTIFF: the slow step of a series, which is done only once."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

from ..base.errors import FinescaleError, Message
from ..base.feedback import Feedback
from ..io.geotiff.writer import write_geotiff
from ..jobs.imagery import SceneOptions
from ..jobs.lakes import DetectLakes
from ..lakes.detect.mapper import LakeMapper
from ..lakes.detect.modelled import ModelledWater
from ..lakes.detect.run import prepare_mapper
from ..models.model import Model
from ..raster.base import Band, Cropped, DerivedRaster
from ..raster.encoding import Encoding
from ..raster.geodesy import pixel_size_metres
from ..raster.patch import Patch
from ..raster.windows import Window
from ..sources.roles import as_reflectance, find_band
from ..sources.scene import Scene, open_scene

FRACTION, PROBABILITY, BRIGHTNESS = 1, 2, 3
"""The file's band numbers. Brightness, in near infrared if any, compares dates by content."""
FULL, UNSEEN = 250, 255
"""The stored values for 1, and for ground that was not observed."""
INFO_TAG = "FINESCALE_SCENE_WATER"

_DARK_SHARE, _LAND_NIR = 0.4, 0.25
"""Ground is dark below this share of the land's near infrared, which clouds must not raise."""
_SNOW_NDSI, _SNOW_GREEN, _SNOW_NIR, _WHITE = 0.4, 0.2, 0.12, 0.4
_MAX_GREEN_TO_NIR = 1.08
"""Even black sand stays below this ratio. Above it lies water under glint, haze or ice."""
_ICE_GREEN_TO_SWIR, _WHITE_BYTE = 1.3, 200
_FRINGE_PIXELS, _FRINGE_SHARE = 13, 0.1
"""A cloud may thin out over a pixel if it covers this share of a square of this side around it."""
_MAX_BLACK_SHARE = 0.2
"""Brightness starts at this share of the land's, or lower, so that it is alike in every scene."""


class SceneFacts(NamedTuple):
    """What a series needs to know of a scene beside its water. `date` is YYYY-MM-DD, or empty."""

    date: str
    sensor: str
    pixel_m: float
    """The side of the sensor's own pixels, however they were enlarged since."""
    is_modelled: bool
    """False for a threshold, which gives no probability."""
    has_nir: bool = False
    file: str = ""
    """The scene's path; empty for an address, which may hold a secret."""


class SceneWaterTask(NamedTuple):
    """Writes the water of a job's INPUT to `path`, in this process or on a cluster's worker."""

    job: DetectLakes
    path: str
    needs_date: bool

    def run(self, model: Callable[[], Model], feedback: Feedback) -> None:
        """Write the scene's water fraction, probability and brightness to `path` as a GeoTIFF.

        `model` is not used, since the job names its own.
        """
        with open_scene(self.job.input, feedback, SceneOptions.of(self.job)) as scene:
            if self.needs_date and not scene.date:
                raise missing_date_error(scene.label)
            mapper = prepare_mapper(scene, self.job, feedback)
            source = self.job.input.source
            water = _SceneWater(scene, mapper, source if os.path.exists(source) else "")
            window = mapper.window.coarser(water.scale)
            write_geotiff(Cropped(water, window), self.path, feedback, "Mapping water")


def missing_date_error(label: str) -> FinescaleError:
    """Return the error for a scene whose date is neither known nor given."""
    text = "The date of {} is unknown; put it in the file's name as YYYY-MM-DD, or give {DATES}."
    return FinescaleError(Message(text, label))


class _SceneWater(DerivedRaster):
    """Water fraction, probability and brightness on the scene's own grid, from 0 to `FULL`."""

    def __init__(self, scene: Scene, mapper: LakeMapper, file: str) -> None:
        super().__init__(scene)
        self._method, self._water = mapper.method, mapper.water
        self.scale = mapper.method.raster.grid.width // scene.grid.width
        self.bands = (Band("water fraction"), Band("water probability"), Band("brightness"))
        self.encoding = Encoding(np.dtype(np.uint8), UNSEEN)
        self.block_size = 512
        found = {role: find_band(scene, role) for role in ("nir", "green", "swir16")}
        roles = {role: index for role, index in found.items() if index is not None}
        self._has_reflectance = len(roles) > 1 and all(
            scene.bands[index].reflectance for index in roles.values()
        )
        indexes = list(roles.values()) or scene.data_bands[:1]
        self._roles, self._imagery = list(roles), as_reflectance(scene, indexes)
        self._is_bytes = scene.encoding.dtype == np.uint8 and not self._has_reflectance
        band = scene.bands[indexes[0]]
        gain, offset = band.reflectance or (band.scale, band.offset)
        sample = [p.values[indexes[0]][p.mask[indexes[0]]][::7] for p in scene.quick_sample]
        values = np.concatenate(sample) * gain + offset
        low, land, high = np.quantile(values, (0.005, 0.7, 0.995)) if values.size else (0, 0, 1)
        land = min(land, _LAND_NIR) if band.reflectance else land
        self._dark_nir = _DARK_SHARE * land if "nir" in roles else -math.inf
        self._black = float(min(low, _MAX_BLACK_SHARE * land) if "nir" in roles else low)
        self._gain = 1 / float(high - self._black or 1)
        enlarged = scene.tags.get("FINESCALE_SCALE", "")
        factor = int(enlarged) if enlarged.isdecimal() else scene.native_grids[indexes[0]].factor
        pixel_m = factor * math.sqrt(math.prod(pixel_size_metres(scene)))
        is_modelled = isinstance(mapper.method, ModelledWater)
        facts = SceneFacts(
            scene.date or "", scene.sensor, pixel_m, is_modelled, "nir" in roles, file
        )
        self.tags = {INFO_TAG: json.dumps(facts)}

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        fine = window.finer(self.scale)
        layers: Sequence[NDArray[Any]]
        if isinstance(self._method, ModelledWater):
            cells, *others = self._method.read_fine(fine)
            # As in `detectlakes`, the shore is where a sub-pixel is half water.
            layers = cells >= 0.5 if cells.shape != fine.shape else cells, *others
        else:
            patch = self._water.read(fine, [0])
            water = np.where(patch.mask[0], patch.values[0], 0)
            layers = water, water, patch.mask[0]
        fraction, probability, seen = (_averaged(layer, window.shape) for layer in layers)
        imagery = self._imagery.read(window, range(len(self._imagery.bands))).with_nan()
        is_seen, by_role = seen > 0.99, dict(zip(self._roles, imagery))
        if self._has_reflectance:
            is_seen &= (fraction > 0) | ~_is_snow_or_ice(by_role)
        # A weedy pond, deep shadow, grey ice or thin cloud is no water, but no proof of land.
        is_doubtful = _may_be_frozen(by_role, self._is_bytes)
        if isinstance(self._method, ModelledWater):
            is_doubtful |= imagery[0] < self._dark_nir
        if (is_covered := ~is_seen & np.isfinite(imagery[0])).any():
            is_doubtful |= uniform_filter(is_covered, _FRINGE_PIXELS, np.float32) > _FRINGE_SHARE
        if self._has_reflectance and {"green", "nir"} <= by_role.keys():
            is_seen &= (fraction >= 0.25) | (by_role["green"] < _MAX_GREEN_TO_NIR * by_role["nir"])
        probability = np.maximum(probability, (is_doubtful & (fraction < 0.5)) * np.float32(0.5))
        brightness = np.nan_to_num((imagery[0] - self._black) * self._gain)
        chosen = np.stack([(fraction, probability, brightness)[band] for band in bands])
        values = (chosen.clip(0, 1) * FULL + 0.5).astype(np.uint8)
        values[:, ~is_seen] = UNSEEN
        return Patch(values, np.broadcast_to(is_seen, values.shape)).simplified()


def _averaged(layer: NDArray[Any], shape: tuple[int, int]) -> NDArray[np.float32]:
    """Return the block means that bring `layer` down to `shape`."""
    factor, values = len(layer) // shape[0], layer.astype(np.float32, copy=False)
    if factor == 1:
        return values
    rows = values.reshape(shape[0], factor, -1).sum(axis=1)
    return np.asarray(sum(rows[:, start::factor] for start in range(factor)) / factor**2)


def _is_snow_or_ice(reflectance: dict[str, NDArray[np.float32]]) -> NDArray[np.bool_]:
    """Tell which pixels are white, or bright with the dark shortwave infrared of frozen water."""
    green = reflectance.get("green")
    if green is None:
        return np.zeros_like(reflectance["nir"], bool)
    nir = reflectance.get("nir", green)
    is_bright = (green > _SNOW_GREEN) & (nir > _SNOW_NIR)
    if (swir := reflectance.get("swir16")) is None:
        return is_bright & ((green > _WHITE) | (green > nir))
    return is_bright & ((green > _WHITE) | (green - swir > _SNOW_NDSI * (green + swir)))


def _may_be_frozen(bands: dict[str, NDArray[np.float32]], is_bytes: bool) -> Any:
    """Tell which pixels are brighter in green than land is, for their infrared, in any units.

    In an 8-bit picture each band has its own stretch, so there near infrared tells only by white.
    """
    green, nir, swir = map(bands.get, ("green", "nir", "swir16"))
    if green is not None and swir is not None:
        return green > _ICE_GREEN_TO_SWIR * swir
    if green is None or nir is None:
        return False
    return np.minimum(green, nir) > _WHITE_BYTE if is_bytes else green > nir
