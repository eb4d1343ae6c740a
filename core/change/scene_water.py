"""One scene's water as a small GeoTIFF: the slow step of a series, which is done only once."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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
from ..raster.native import recorded_scale
from ..raster.patch import Patch
from ..raster.windows import Window
from ..sources.scene import Scene, open_scene
from .ground import Ground

FRACTION, PROBABILITY, BRIGHTNESS = 1, 2, 3
"""The file's band numbers. Brightness, in near infrared if any, compares dates by content."""
FULL, UNSEEN = 250, 255
"""The stored values for 1, and for ground that was not observed."""
INFO_TAG = "FINESCALE_SCENE_WATER"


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
        self._ground = ground = Ground(scene)
        factor = max(recorded_scale(scene), scene.native_grids[ground.first_band].factor)
        pixel_m = factor * math.sqrt(math.prod(pixel_size_metres(scene)))
        is_modelled = isinstance(mapper.method, ModelledWater)
        facts = SceneFacts(
            scene.date or "", scene.sensor, pixel_m, is_modelled, ground.has_nir, file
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
        is_seen = seen > 0.99
        ground = self._ground.read(window, fraction >= 0.25, is_seen)
        is_seen &= ~ground.is_hidden
        # A user's threshold has said what is dark enough.
        is_doubtful = ground.is_doubtful | (
            ground.is_dark & isinstance(self._method, ModelledWater)
        )
        probability = np.maximum(probability, (is_doubtful & (fraction < 0.5)) * np.float32(0.5))
        chosen = np.stack([(fraction, probability, ground.brightness)[band] for band in bands])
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
