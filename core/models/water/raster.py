"""`WaterMap`: a scene's water, as a lazy raster that the shipped network computes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from ...base.errors import FinescaleError, Message
from ...base.feedback import Feedback
from ...networks.water import (
    COARSE_METRES,
    HALO,
    HEAD_HALO,
    MAX_COLOUR_METRES,
    ROLES,
    STRIDE,
    SUBPIXELS,
    WaterNetwork,
    box_sum,
)
from ...raster.base import Band, BandSubset, DerivedRaster, Raster
from ...raster.encoding import Encoding
from ...raster.geodesy import nominal_pixel_size_metres
from ...raster.native import recorded_scale
from ...raster.patch import Patch, repeat_pixels
from ...raster.sampling import gather_valid_pixels, sample_valid_blocks
from ...raster.stack import BandStack
from ...raster.windows import Window
from ...sources.roles import unknown_band_error
from ...sources.sensors.names import has_name
from ..backend.batching import BatchFunction
from ..backend.runner import Runner
from ..catalogue import WEIGHTS
from ..spec import ExactTiles, ModelSpec, Normalisation
from .pan import PAN_HALO, pan_band, refine_shores
from .pixels import WorkingPixels
from .radiometry import Radiometry, guess_reflectance_gain

FRACTION, PROBABILITY = 0, 1
"""The bands of a `WaterMap`."""
WEIGHTS_FILE = WEIGHTS / "water.safetensors"

_UNKNOWN_PIXEL_METRES, _MAX_PIXEL_METRES = 10.0, 60.0
_TILE = 512
_FRACTION_PER_LOGIT = 0.3
"""A sub-pixel's fraction rises linearly with its logit, so that clear land has exactly none."""
_SURE_LOGIT = 3.0
_SPECK_RADIUS, _FINE_SPECK_PIXELS, _COARSE_SPECK_PIXELS = 3, 40, 12
"""Water is a speck if it fills no more than this many pixels of the square of this radius."""
_ONLY_COLOUR = (
    f"{{}} has only visible bands, which cannot tell water from land in pixels of over "
    f"{MAX_COLOUR_METRES:g} m; use the imagery with its infrared band or, if this is false "
    "colour, give that band as {NIR}."
)
_SUFFICIENT_ROLES = ({"nir"}, {"green", "swir16"}, {"blue", "green", "red"})


class NativeWater(NamedTuple):
    """The water in one window of a scene."""

    fine: NDArray[np.float32]
    """The water fraction of each sub-pixel, as (4 * rows, 4 * columns); 0 where not seen."""
    probability: NDArray[np.float32]
    """That each pixel holds water, as (rows, columns); 0 where not seen."""
    seen: NDArray[np.bool_]
    """False for fill, masked ground and the cloud that the network found."""


class WaterMap(DerivedRaster):
    """Each pixel's water fraction and probability of water, on a grid `scale` times finer.

    Both are invalid where the ground was not seen. Windows of any size join. `roles` gives band
    indexes by role, and overrides the scene's own. `sharpen` takes the bands, with SWIR last, and
    the device; it returns a sharper SWIR for the shores, or None.
    """

    spec = ModelSpec(
        SUBPIXELS,
        len(ROLES),
        Normalisation("none"),
        ExactTiles(HALO),
        band_names=ROLES,
        extra_outputs=("probability", "cloud"),
    )

    def __init__(
        self,
        scene: Raster,
        device: str = "auto",
        scale: int = 1,
        roles: Mapping[str, int] | None = None,
        sharpen: Callable[[Raster, str], Raster | None] | None = None,
    ) -> None:
        super().__init__(scene)
        self.roles = _band_roles(scene, roles or {})
        """The index in the scene of each band that is used."""
        self._scale = scale
        self._runner, self._forward = _runner(device)
        self._bands = BandSubset(scene, list(self.roles.values()))
        self._present = np.array([role in self.roles for role in ROLES])
        sides = nominal_pixel_size_metres(scene)
        size = math.sqrt(math.prod(sides)) if sides else _UNKNOWN_PIXEL_METRES
        has_infrared = self._present[3:].any()
        if not has_infrared and size * recorded_scale(scene) > MAX_COLOUR_METRES:
            raise FinescaleError(Message(_ONLY_COLOUR, scene.label))
        blocks = sample_valid_blocks([self._bands], Feedback(), per_axis=4)
        sharpest = list(self.roles).index("nir" if "nir" in self.roles else "green")
        fullest = sorted(blocks, key=lambda block: -block.count)[:4]
        images = [np.where(b.mask, b.images[0][sharpest], np.nan) for b in fullest]
        max_size = _MAX_PIXEL_METRES if has_infrared else MAX_COLOUR_METRES
        self.pixels = WorkingPixels(self._bands, sharpest, images, size, max_size)
        """The bands that are used, on the grid that the network sees."""
        self._step, self._extent = self.pixels.step, self.pixels.grid.window
        self._guided, last = None, len(self.roles) - 1
        if sharpen and self._present[4] and self._step == 1:
            swir = sharpen(self._bands, device)
            self._guided = swir and BandStack([(self._bands, range(last)), (swir, [last])])
        self._pan = pan_band(scene, self.pixels)

        sample = np.zeros((len(self.roles), 1), np.float32)
        if blocks:
            sample = gather_valid_pixels(blocks, 0, subsample=True).astype(np.float32)
        conversions = [band.reflectance for band in self._bands.bands if band.reflectance]
        if len(conversions) < len(self.roles):
            gain = guess_reflectance_gain(sample, list(self.roles))
            conversions = [(gain, 0.0)] * len(self.roles) if gain else []
        self._is_reflectance = bool(conversions)
        gains, offsets = np.array(conversions or [(1, 0)], np.float32).T[..., None]
        pixels = np.zeros((len(ROLES), sample.shape[1]), np.float32)
        pixels[self._present] = sample * gains + offsets
        is_8_bit = not conversions and bool(np.quantile(sample, 0.99) <= 255)
        radiometry = Radiometry.of(
            pixels, self._present, self._is_reflectance, is_8_bit, size * self._step
        )
        self._context = radiometry.context
        self._gains, self._offsets = (x[..., None] * radiometry.gain for x in (gains, offsets))

        self.grid, self.tags = scene.grid.finer(scale), {}
        self.bands = (Band("water fraction"), Band("water probability"))
        self.encoding = Encoding(np.dtype(np.float32), math.nan)
        self.block_size = _TILE * scale * min(self._step, 2)

    @property
    def description(self) -> str:
        """A phrase for the log, with the bands that are used and how their values are taken."""
        values = "reflectance" if self._is_reflectance else "numbers of unknown scale"
        finer = "the pan band" if self._pan else "guided SWIR" if self._guided else ""
        shores = finer and f", with shores from {finer}"
        times = self.pixels.enlargement
        pixels = f", in its sensor's pixels, {times} times as large" if times > 1 else ""
        return f"the water model on {', '.join(self.roles)}, as {values}{pixels}{shores}"

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        """Return `FRACTION` or `PROBABILITY` or both, from 0 to 1. Each call runs the network."""
        fraction, probability, seen = self._map(window, self._scale, 1)
        values = np.stack([(fraction, probability)[band] for band in bands])
        if seen.all():
            return Patch(values)
        values[:, ~seen] = np.nan
        return Patch(values, np.broadcast_to(seen, values.shape))

    def read_native(self, window: Window) -> NativeWater:
        """Return the sub-pixel water of a window that is given in the scene's pixels."""
        return self._map(window, 1, SUBPIXELS)

    def _map(self, window: Window, scale: int, subpixels: int) -> NativeWater:
        """Map a window of the grid `scale` times finer, with fractions `subpixels` times finer."""
        factor = self._step * scale
        fine_factor = factor * subpixels
        # Interpolation needs one more pixel all round.
        is_interpolated = SUBPIXELS % fine_factor > 0
        margin = is_interpolated + (PAN_HALO if self._pan else 0)
        padded = window.shifted(*(scale * side for side in self.pixels.padding))
        area = padded.coarser(factor).buffered(margin).intersection(self._extent)
        depth = SUBPIXELS if fine_factor > 1 or self._pan else 1
        fraction = np.zeros(area.finer(depth).shape, np.float32)
        probability, seen = np.zeros(area.shape, np.float32), np.zeros(area.shape, bool)
        sides = (math.ceil(side / max(round(side / _TILE), 1)) for side in area.shape)
        for tile in area.tiles(*sides):
            if results := self._run_tile(tile, depth):
                place = tile.relative_to(area)
                fraction[place.finer(depth).slices] = results[0]
                probability[place.slices], seen[place.slices] = results[1:]
        if self._pan and fraction.min() < fraction.max():
            pan = self._pan.read(area.finer(2), [0]).with_nan()[0]
            fraction = refine_shores(fraction, np.where(repeat_pixels(seen, 2), pan, np.nan))
            fraction *= repeat_pixels(seen, SUBPIXELS)
        if fine_factor != depth:
            mode = "bilinear" if is_interpolated else "area"
            tensor = torch.from_numpy(fraction)[None, None]
            resized = functional.interpolate(tensor, area.finer(fine_factor).shape, mode=mode)
            fraction = resized[0, 0].numpy()
        place = padded.relative_to(area.finer(factor))
        probability, seen = (repeat_pixels(x, factor)[place.slices] for x in (probability, seen))
        fraction = fraction[place.finer(subpixels).slices]
        if self._step > 1:
            # An averaged pixel is valid if any part is, so the scene's own gaps are put back.
            pixels = window.coarser(scale)
            valid = np.asarray(self._bands.read(pixels, range(len(self.roles))).mask.all(axis=0))
            seen &= repeat_pixels(valid, scale)[window.relative_to(pixels.finer(scale)).slices]
            fraction, probability = fraction * repeat_pixels(seen, subpixels), probability * seen
        return NativeWater(fraction, probability, seen)

    def _run_tile(self, tile: Window, depth: int) -> list[NDArray[Any]]:
        """Return a tile's fractions, `depth` times finer, its probabilities and what was seen.

        The tile is in the network's pixels. The list is empty if none of them is valid.
        """
        if not (results := self._run_network(self.pixels, tile, depth)):
            return []
        fraction, is_near_water, probability, seen = results
        # Guided SWIR only draws the shores: its detail would make false ponds of shadows.
        if self._guided and is_near_water.any():
            wet = Window.around(is_near_water)
            if sharper := self._run_network(self._guided, wet.shifted(tile.top, tile.left), depth):
                fraction[wet.finer(depth).slices] = sharper[0]
        fraction *= repeat_pixels(is_near_water, depth)
        return [fraction, probability, seen]

    def _run_network(self, bands: Raster, tile: Window, depth: int) -> list[NDArray[Any]]:
        """Return what `_predict` does for a tile of `bands`, or nothing if no pixel is valid."""
        padded = tile.coarser(STRIDE).finer(STRIDE).buffered(HALO)
        inside = padded.intersection(self._extent)
        patch, place = bands.read(inside, range(len(self.roles))), tile.relative_to(inside)
        valid = np.asarray(patch.mask.all(axis=0))
        if not valid[place.slices].any():
            return []
        image = np.zeros((len(ROLES), *inside.shape), np.float32)
        image[self._present] = np.where(valid, patch.values, 0) * self._gains + self._offsets
        padding = (0, 0), *((0, -side % STRIDE) for side in inside.shape)
        arrays = [np.pad(x, padding, "edge") for x in (image, valid[None].astype(np.float32))]
        results = self._runner.run(self._forward, [*arrays, self._context], place, depth)
        return [result[0].numpy() for result in results]


def _band_roles(scene: Raster, given: Mapping[str, int]) -> dict[str, int]:
    """Return the index of each band that the network takes, in its order, or raise if too few."""
    own = {scene.bands[i].role: i for i in reversed(scene.data_bands) if i not in given.values()}
    if len(scene.data_bands) == 1 and not given and not any(own):
        own = {"nir": scene.data_bands[0]}
    channels = [(scene.bands[i].colorinterp, has_name(scene.bands[i])) for i in scene.data_bands]
    if "nir" in given and channels == [("red", False), ("green", False), ("blue", False)]:
        # Beside near infrared, a picture's channels may hold red and green, or green and blue.
        own = {}
    if "nir08" in own:
        own.setdefault("nir", own["nir08"])
    found = own | dict(given)
    roles = {role: found[role] for role in ROLES if role in found}
    if not any(set(roles) >= needed for needed in _SUFFICIENT_ROLES):
        raise unknown_band_error(scene, "nir", "NIR")
    return roles


@cache
def _runner(device: str) -> tuple[Runner, BatchFunction]:
    """Return the loaded network, and the one function of it by which all tiles are batched."""
    network = WaterNetwork()
    network.load_state_dict(load_file(WEIGHTS_FILE))
    runner = Runner(network, device, lightweight=True)
    return runner, runner.in_float32(_predict)


def _predict(
    network: WaterNetwork, image: Tensor, valid: Tensor, context: Tensor, place: Window, depth: int
) -> tuple[Tensor, ...]:
    """Return the fractions, where they count, the probabilities and what is seen in `place`.

    The fractions are `depth` times finer. They count in and beside pixels that hold water.
    """
    margin = HEAD_HALO + 2 * _SPECK_RADIUS
    around = place.buffered(margin).intersection(Window(0, 0, *image.shape[2:]))
    subpixels, water, cloud = network(image, valid, context, around.slices)
    valid, crop = valid[(..., *around.slices)], (..., *place.relative_to(around).slices)
    # A cloud is wider than a bright roof, and has no pinholes.
    seen = (valid[crop] > 0) & (box_sum(cloud.clamp(-4, 4) * valid, 2)[crop] <= 0)
    fractions = (subpixels[crop] * _FRACTION_PER_LOGIT).add_(0.5).clamp_(0, 1)
    others = seen & _near_water(water, valid, context)[crop], water[crop].sigmoid() * seen, seen
    if depth == 1:
        return fractions.mean(1, keepdim=True), *others
    return functional.pixel_shuffle(fractions, SUBPIXELS), *others


def _near_water(logits: Tensor, valid: Tensor, context: Tensor) -> Tensor:
    """Return which pixels hold water or lie beside such, from (N, 1, H, W) logits of water.

    In fine pixels or a lone band, a doubtful speck is nearly always a shadow or dark ground. There
    it counts only near sure water.
    """
    # The context starts with each band's presence, and ends with the log of the pixel size.
    context = context[..., None, None]
    is_coarse = context[:, -1:] >= math.log(COARSE_METRES / 10)
    is_lone = context[:, : len(ROLES)].sum(1, keepdim=True) == 1
    is_wet = (logits > 0) * valid
    speck_pixels = torch.where(is_coarse, _COARSE_SPECK_PIXELS, _FINE_SPECK_PIXELS)
    is_sure = (logits > _SURE_LOGIT) | (box_sum(is_wet, _SPECK_RADIUS) > speck_pixels)
    is_near_sure = box_sum(is_sure * valid, _SPECK_RADIUS) > 0
    return (box_sum(is_wet, 1) > 0) & (is_near_sure | (is_coarse & ~is_lone))
