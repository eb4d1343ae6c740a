"""Training crops: real ground with added water, shadow and cloud, as sensors would see it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from skimage.morphology import closing, disk
from torch.nn import functional

from ....models.water.radiometry import Radiometry
from ....networks.water import COARSE_METRES, SUBPIXELS
from .imagery import AERIAL_GAMMA, AERIAL_WHITE, Floats, LabelledImage, Source
from .shapes import Shapes

SIDE = 64

_BAND_SETS = {
    (1, 1, 1, 1, 1): 0.48,
    (1, 1, 1, 1, 0): 0.26,
    (0, 1, 1, 1, 0): 0.04,
    (0, 1, 0, 1, 0): 0.05,
    (0, 0, 1, 1, 0): 0.01,
    (0, 0, 0, 1, 0): 0.08,
    (1, 1, 1, 0, 0): 0.04,
    (0, 1, 1, 1, 1): 0.01,
    (0, 0, 1, 1, 1): 0.01,
    (0, 1, 0, 0, 1): 0.01,
    (0, 0, 0, 1, 1): 0.01,
}
_WATERS = (
    # The lowest and highest reflectance in each band.
    ((0.002, 0.004, 0.002, 0.001, 0.0), (0.03, 0.04, 0.025, 0.025, 0.012)),  # dark
    ((0.02, 0.03, 0.02, 0.01, 0.002), (0.06, 0.09, 0.07, 0.05, 0.025)),  # murky
    ((0.015, 0.04, 0.02, 0.02, 0.003), (0.06, 0.12, 0.07, 0.1, 0.025)),  # algae
    ((0.03, 0.06, 0.06, 0.02, 0.003), (0.13, 0.2, 0.25, 0.17, 0.035)),  # silt
    ((0.05, 0.07, 0.02, 0.003, 0.001), (0.2, 0.28, 0.15, 0.04, 0.02)),  # glacial or over sand
    ((0.04, 0.06, 0.06, 0.06, 0.015), (0.14, 0.22, 0.3, 0.3, 0.08)),  # mud, like soil but for SWIR
)
_LOOK_ALIKES = (
    ((0.02, 0.025, 0.03, 0.045, 0.07), (0.05, 0.06, 0.08, 0.12, 0.2)),  # burn, dark soil
    ((0.035, 0.04, 0.04, 0.045, 0.055), (0.12, 0.13, 0.135, 0.14, 0.17)),  # asphalt, lava
    ((0.005, 0.012, 0.008, 0.08, 0.03), (0.025, 0.04, 0.03, 0.17, 0.08)),  # conifers, reeds
    ((0.35, 0.35, 0.34, 0.28, 0.01), (0.95, 0.95, 0.93, 0.8, 0.12)),  # snow
    ((0.1, 0.17, 0.24, 0.3, 0.38), (0.3, 0.4, 0.5, 0.56, 0.68)),  # sand
)
_PATH_RADIANCE = np.array([1, 0.62, 0.4, 0.2, 0.03], np.float32)[:, None]
_HAZE = np.array([1, 0.92, 0.85, 0.75, 0.45], np.float32)[:, None]


class Crop(NamedTuple):
    """The network's inputs, and targets that are NaN where nothing is known."""

    image: Floats
    valid: Floats
    context: Floats
    water: Floats
    """(1, 4 * SIDE, 4 * SIDE), from 0 to 1."""
    cloud: Floats


class Synthesiser:
    """Draws an endless, seeded stream of crops from labelled images."""

    def __init__(
        self, sources: Sequence[Sequence[LabelledImage]], spectra: Floats, seed: int
    ) -> None:
        """`sources` holds each source's images, and `spectra` real water as (count, 5)."""
        self._rng, self._spectra = np.random.default_rng(seed), spectra
        self._levels = [
            [level for i in images for level in _pyramid(i, self._rng)] for images in sources
        ]
        weights = np.array([images[0].source.weight for images in sources])
        self._weights = weights / weights.sum()
        masks = [image.water > 0.5 for images in sources for image in images]
        lakes = [m for m in masks if min(m.shape) >= SIDE * SUBPIXELS and 0.02 < m.mean() < 0.3]
        self._shapes = Shapes(SIDE, lakes, self._rng)

    def crop(self) -> Crop:
        """Return a new random training example of `SIDE` pixels square, with its labels.

        It is real ground, to which water, shadow, cloud and a sensor's effects may be added.
        """
        rng = self._rng
        levels = self._levels[rng.choice(len(self._levels), p=self._weights)]
        labelled, fine, fine_factor = levels[rng.integers(len(levels))]
        ground, water, cloud = self._cut(labelled, fine, fine_factor)
        present = np.asarray(np.isfinite(ground).any(axis=(1, 2)))
        valid = np.asarray(np.isfinite(ground[present]).all(axis=0))
        if valid.mean() < 0.5:
            return self.crop()
        ground = np.nan_to_num(ground)
        is_aerial = labelled.source.values == "aerial"
        size = labelled.pixel_size * self._log_uniform(0.7, 1.4)
        if not present[4] and not np.nanmax(water, initial=0) and self._chance(0.7):
            # Dry ground's short-wave infrared lies near this mixture.
            ground[4] = ground[2] * rng.uniform(0.6, 1.1) + ground[3] * rng.uniform(0.3, 0.55)
            present[4] = True
        ground *= self._log_uniform(0.65, 1.35) * np.exp(rng.normal(0, 0.06, (5, 1, 1)))
        elsewhere = ground[:, valid][:, ::8].copy()
        if cloud.any():
            present = self._choose_bands(present, _looks_snowy(ground))
        else:
            present, water, cloud = self._add_things(labelled.source, size, ground, present, water)
        if self._chance(0.12):
            valid &= self._shapes.field(2.5) < rng.uniform(0, 1.5)
        pixels = np.concatenate([ground.reshape(5, -1), self._rest_of_scene(elsewhere)], axis=1)
        pixels, is_reflectance, is_8_bit = self._observe(pixels, is_aerial)
        if not present[[0, 4]].any():
            # These bands cannot tell snow from cloud, and either hides the ground.
            cloud = np.where((ground[2] > 0.45) & (cloud == 0), np.float32("nan"), cloud)
        sample = pixels[:, : SIDE**2][:, valid.ravel()][:, ::4]
        if self._chance(0.7):
            sample = np.concatenate([sample, pixels[:, SIDE**2 :]], axis=1)
        radiometry = Radiometry.of(sample, present, is_reflectance, is_8_bit, size)
        image = pixels[:, : SIDE**2].reshape(5, SIDE, SIDE) * np.float32(radiometry.gain)
        if not valid.all():
            water = np.where(_enlarged(valid), water, np.float32("nan"))
            cloud = np.where(valid, cloud, np.float32("nan"))
        mask = valid[None].astype(np.float32)
        return Crop(image, mask, radiometry.context, water[None], cloud[None])

    def _cut(
        self, image: LabelledImage, fine: Floats, factor: int
    ) -> tuple[Floats, Floats, Floats]:
        """Return a random square's reflectance, sub-pixel water and cloud, turned at random."""
        top, left = (self._rng.integers(side - SIDE + 1) for side in image.water.shape)
        square = ..., slice(top, top + SIDE), slice(left, left + SIDE)
        water = fine[top * factor : (top + SIDE) * factor, left * factor : (left + SIDE) * factor]
        if water.any():
            resized = functional.interpolate(
                torch.from_numpy(water)[None, None], SIDE * SUBPIXELS, mode="bilinear"
            )
            water = resized[0, 0].sub_(0.5).mul_(4).add_(0.5).clamp_(0, 1).numpy()
        else:
            water = np.zeros((SIDE * SUBPIXELS,) * 2, np.float32)
        turns, step = int(self._rng.integers(4)), self._rng.choice([-1, 1])
        ground, water, cloud = (
            np.rot90(array, turns, (-2, -1))[..., ::step].copy()
            for array in (image.reflectance[square], water, image.cloud[square])
        )
        return ground, water, cloud

    def _add_things(
        self, source: Source, size: float, ground: Floats, present: NDArray[np.bool_], water: Floats
    ) -> tuple[NDArray[np.bool_], Floats, Floats]:
        """Change clear ground in place. Return the bands to keep, and labels of water and cloud."""
        # Real ponds with known shores are too scarce to cover up.
        may_change = not source.midway
        has_snow = may_change and size > 4 and self._chance(0.13)
        if has_snow:
            self._add_snow(ground, water)
        elif may_change and self._chance(0.22):
            self._add_look_alike(ground, water)
        is_paved = may_change and not has_snow and self._build(ground, water, size)
        has_snow = has_snow or _looks_snowy(ground)
        present = self._choose_bands(present, has_snow and not is_paved)
        water_chance = 0.4 if has_snow or (water > 0.5).mean() > 0.03 else 0.7
        if self._chance(0.15 if is_paved else water_chance):
            water = self._add_water(ground, water, size, present[4], has_snow)
        if self._chance(0.12 if source.values == "aerial" else 0.3):
            self._add_shadow(ground)
        if size > 3 and self._chance(0.11):
            cloud = self._add_cloud(ground)
            return present, np.where(_enlarged(cloud != 0), np.float32("nan"), water), cloud
        return present, water, np.zeros((SIDE, SIDE), np.float32)

    def _choose_bands(self, present: NDArray[np.bool_], has_snow: bool) -> NDArray[np.bool_]:
        """Return which of the bands that are present a random sensor keeps."""
        chosen = self._rng.choice(len(_BAND_SETS), p=list(_BAND_SETS.values()))
        kept = np.array(list(_BAND_SETS)[chosen], bool)
        if has_snow and self._chance(0.45):
            # Snow is hardest with the fewest bands.
            kept = np.array([0, 1, self._chance(0.25), 1, 0], bool)
        is_enough = (present & kept)[3:].any() or (present[:3].all() and not kept[3:].any())
        return present & kept if is_enough else present

    def _build(self, ground: Floats, water: Floats, size: float) -> bool:
        """Add a town or large buildings by chance, and return whether the ground is now paved."""
        if size > 14 and self._chance(0.2):
            land = 1 - np.nan_to_num(_block_means(water), nan=1)
            for low, high in ((0.8, 1.4), (1, 4)):
                surface = self._spectrum(_LOOK_ALIKES[1], 0.08) * self._log_uniform(low, high)
                shades = np.exp(0.2 * self._shapes.field(1.5))
                ground += land * self._coverage(self._shapes.town()) * (surface * shades - ground)
        elif size < 12 and not (water > 0).any() and self._chance(0.5 if size < 4 else 0.1):
            is_paved = self._chance(0.55)
            self._add_buildings(ground, is_paved)
            return is_paved
        return False

    def _add_snow(self, ground: Floats, water: Floats) -> None:
        """Whiten open land and frozen lakes. Dark land stays as forest, and shades the snow."""
        rng, shapes = self._rng, self._shapes
        brightness = np.log(ground[1:3].sum(axis=0).clip(0.02))
        openness = (brightness - brightness.mean()) / (brightness.std() + 0.02)
        openness = openness * rng.uniform(0.1, 0.5) + shapes.field(2.0) * rng.uniform(0, 0.5)
        cover = np.clip(openness + rng.uniform(-0.2, 0.9), 0, 1)
        cover += (1 - cover) * rng.uniform(0, 0.25) * np.exp(0.3 * shapes.field(1.0))
        if self._chance(0.7):
            cover += (1 - cover) * self._coverage(shapes.frozen_water())
        land = 1 - np.nan_to_num(_block_means(water), nan=1)
        snow = self._spectrum(_LOOK_ALIKES[3], 0.05) * (1 + shapes.field(1.0) * rng.uniform(0, 0.1))
        ground *= rng.uniform(0.5, 1)
        ground += cover * land * (snow - ground)
        trees = ndimage.shift(1 - cover, rng.normal(0, 2.2, 2), order=1, mode="nearest")
        shade = np.clip((trees - (1 - cover) * rng.uniform(0.3, 1)) * rng.uniform(1, 2.5), 0, 1)
        self._add_shadow(ground, shade, blueness=1.8)

    def _add_look_alike(self, ground: Floats, water: Floats) -> None:
        """Cover some land with what indices take for water or cloud. It keeps a texture."""
        rng = self._rng
        kind = rng.integers(len(_LOOK_ALIKES))
        # Asphalt in the shape of a river could not be told from glinting water.
        is_outlined = kind != 1 and self._chance(0.35)
        cover = self._coverage(self._shapes.outlines(4)) if is_outlined else self._patches()
        cover *= 1 - np.nan_to_num(_block_means(water), nan=1)
        brightness = ground[1:4].sum(axis=0).clip(0.02)
        texture = (brightness / brightness.mean()) ** rng.uniform(0.3, 0.9)
        texture *= np.exp(self._shapes.field(1.0) * rng.uniform(0.03, 0.15))
        surface = self._spectrum(_LOOK_ALIKES[kind], 0.08)
        ground += cover * (np.minimum(surface * texture, 1.1) - ground)

    def _add_buildings(self, ground: Floats, is_paved: bool) -> None:
        """Add large roofs with the shadows that they cast, on pavement if `is_paved`."""
        rng = self._rng
        pavement, roof = (
            self._spectrum(_LOOK_ALIKES[1], 0.1) * self._log_uniform(0.8, 3.5) for _ in range(2)
        )
        if is_paved:
            ground += (pavement - ground) * rng.uniform(0.7, 1)
        roofs = self._shapes.buildings()
        sun, shadows = rng.normal(0, 2, 2), roofs.copy()
        for height in range(1, 7):
            shadows |= np.roll(roofs, (sun * height).astype(int), (0, 1))
        self._add_shadow(ground, self._coverage(shadows), blueness=1.6)
        ground += self._coverage(roofs) * (roof + ground * rng.uniform(0, 0.5) - ground)

    def _add_water(
        self, ground: Floats, water: Floats, size: float, has_swir: bool, has_snow: bool
    ) -> Floats:
        """Paste water onto the ground, and return the new sub-pixel labels."""
        rng, shapes = self._rng, self._shapes
        is_coarse = size > COARSE_METRES
        if self._chance(0.06):
            wetness = np.ones(water.shape, np.float32)
        elif self._chance(0.2 if is_coarse else 0.09):
            wetness = shapes.marsh()
        else:
            wetness = shapes.outlines(1.5 if is_coarse else 3.5).astype(np.float32)
        cover = self._coverage(wetness)
        first = self._water_spectrum(has_swir)
        second = (
            self._water_spectrum(has_swir) if self._chance(0.5) else first * rng.uniform(0.7, 1.3)
        )
        blend = np.clip(0.4 + shapes.field(2.5) * rng.uniform(0.1, 0.8), 0, 1)
        colour = first + (second - first) * blend
        if self._chance(0.8):
            # Water is seldom brighter in near infrared than the land around it.
            colour *= min(1, 0.6 * max(ground[3].mean(), 0.05) / max(colour[3].mean(), 0.01))
        if self._chance(0.6 if cover.mean() > 0.3 else 0.18):
            waves = np.tanh(shapes.field(rng.choice([1.5, 2.0])) * rng.uniform(0.5, 4))
            waves *= rng.random() ** (0.7 if cover.mean() > 0.3 else 2)
            waves += shapes.white_noise()[0] * rng.uniform(0, 0.12 if size < 15 else 0.04)
            glint = self._log_uniform(0.01, 0.11 if cover.mean() > 0.3 else 0.08)
            colour += glint * (1 + waves).clip(0)
        elif self._chance(0.4):
            # The bed, or plants, show through shallow water.
            weeds = np.clip(0.6 + shapes.field(1.0) * rng.uniform(0, 0.4), 0, 1)
            colour += (ground.clip(max=0.4) - colour).clip(0) * rng.uniform(0, 0.45) * weeds
        if has_snow:
            # Open water among snow is dark. Whatever is pale there is ice, or snow in shadow.
            colour *= min(1, rng.uniform(0.02, 0.06) / max(colour[1].mean(), 0.01))
        # The air scatters light from the land around onto small waters.
        around = ndimage.uniform_filter(ground * (1 - cover), (1, 15, 15))
        colour += around.clip(max=0.3) * rng.uniform(0, 0.1)
        if self._chance(0.35):
            fringe = ndimage.gaussian_filter(cover, rng.uniform(0.7, 2)) * rng.uniform(0.3, 1.5)
            shore = self._spectrum(_LOOK_ALIKES[rng.choice([0, 2, 2, 4])], 0.08)
            ground += fringe.clip(max=0.8) * (shore - ground)
        covers = np.stack([cover] * 5)
        if size < 15 and self._chance(0.6):
            # Sentinel-2's short-wave infrared has pixels twice as large.
            coarse = _block_means(ndimage.gaussian_filter(cover, 0.7), 2)
            covers[4] = coarse.repeat(2, 0).repeat(2, 1)
        ground += covers * (colour - ground)
        return np.where(wetness > 0.47, np.float32(1), water)

    def _water_spectrum(self, has_swir: bool) -> Floats:
        if self._chance(0.18):
            return np.array(self._rng.choice(self._spectra))[:, None, None]
        if has_swir and self._chance(0.15):
            return self._spectrum(_WATERS[5], 0.12)
        return self._spectrum(_WATERS[self._rng.choice(5, p=[0.3, 0.29, 0.15, 0.2, 0.06])], 0.14)

    def _add_shadow(self, ground: Floats, shade: Floats | None = None, blueness: float = 1) -> None:
        """Darken the ground as terrain or a cloud does. `blueness` scales the tint of the sky."""
        rng = self._rng
        if shade is None and self._chance(0.55):
            slope = np.gradient(self._shapes.field(rng.choice([2.0, 2.5])), axis=rng.integers(2))
            shade = np.clip(
                slope / slope.std() * rng.uniform(0.3, 1.2) + rng.uniform(-0.4, 0.6), 0, 1
            )
        elif shade is None:
            shade = self._patches()
        falloff = np.array([0, 0.25, 0.5, 0.8, 1.2], np.float32) * rng.uniform(0.3, 1.3) * blueness
        skylight = rng.uniform(0.2, 0.6) * blueness**0.5 * np.exp(-falloff)[:, None, None]
        ground *= 1 - shade * (1 - skylight)

    def _add_cloud(self, ground: Floats) -> Floats:
        """Add cloud with its shadow. Return 1 where it hides the ground, and NaN at its edge."""
        rng, shapes = self._rng, self._shapes
        depth = shapes.field(2.0)
        if self._chance(0.25):
            ramp = np.linspace(-1, 1, SIDE, dtype=np.float32) + rng.uniform(-1, 1.3)
            depth = np.rot90(depth * rng.uniform(0, 1) ** 3 + 30 * ramp, int(rng.integers(4)))
        opacity = np.clip((depth - rng.uniform(-0.8, 1.3)) * self._log_uniform(0.5, 5), 0, 1)
        if self._chance(0.7):
            self._add_shadow(
                ground, np.roll(opacity * 2, rng.integers(-25, 25, 2), (0, 1)).clip(0, 1)
            )
        tint = np.array([1, 0.98, 1, 1.04, rng.uniform(0.55, 0.95)], np.float32)[:, None, None]
        texture = (
            shapes.field(2.0) * rng.uniform(0, 0.15)
            + shapes.white_noise() * rng.random() ** 2 * 0.08
        )
        ground += opacity * (rng.uniform(0.35, 0.9) * tint * (1 + texture) - ground)
        return np.where(opacity > 0.45, 1, np.where(opacity > 0.2, np.nan, 0)).astype(np.float32)

    def _rest_of_scene(self, land: Floats) -> Floats:
        """Return pixels from beyond the crop, which count in a scene's statistics."""
        parts = [np.tile(land, self._rng.integers(1, 5))]
        if self._chance(0.6):
            parts.append(self._spectrum(_WATERS[0], 0.1)[..., 0].repeat(40, axis=1))
        if self._chance(0.1):
            parts.append(np.full((5, 600), self._rng.uniform(0.4, 0.8), np.float32))
        return np.concatenate(parts, axis=1)

    def _observe(self, pixels: Floats, is_aerial: bool) -> tuple[Floats, bool, bool]:
        """Return (5, pixels) as a sensor stores them, and whether as reflectance or in 8 bits."""
        rng = self._rng
        noise = self._log_uniform(0.0003, 0.004)
        pixels += rng.standard_normal(pixels.shape, np.float32) * noise
        if self._chance(0.03):
            # A picture, with each band stretched between two percentiles.
            low, high = np.percentile(pixels, (2, 98), axis=1, keepdims=True)
            return np.round(255 * ((pixels - low) / (high - low)).clip(0, 1)), False, True
        if self._chance(0.85 if is_aerial else 0.07):
            return self._photograph(pixels, is_aerial), False, True
        if self._chance(0.2):
            haze = self._log_uniform(0.01, 0.1)
            pixels = pixels * (1 - 2 * haze) + haze * _HAZE
        # Ground that is nowhere dark, as under snow, is not known for reflectance by its values.
        is_raw = self._chance(0.3 if _is_bright(pixels) else 0.2)
        if self._chance(0.6 if is_raw else 0.4):
            pixels = pixels * rng.uniform(0.8, 1) + rng.uniform(0.05, 0.12) * _PATH_RADIANCE
        else:
            pixels += rng.normal(0, 0.008) * _PATH_RADIANCE + rng.normal(0, 0.003, (5, 1))
        if not is_raw:
            return pixels, True, False
        if self._chance(0.4):
            pixels += rng.uniform(0, 0.12) if self._chance(0.7) else 0.2
        if self._chance(0.5):
            tilt = np.linspace(1, -1, 5)[:, None] * rng.uniform(-0.1, 0.5)
            pixels *= np.exp(tilt + rng.normal(0, 0.15, (5, 1)))
        if self._chance(0.25):
            return np.round(pixels * rng.uniform(250, 700)).clip(0, 255), False, True
        return pixels, False, False

    def _photograph(self, pixels: Floats, is_aerial: bool) -> Floats:
        """Return (5, pixels) of reflectance in 8 bits, through the tone curves of an air photo."""
        rng = self._rng
        white = AERIAL_WHITE * self._log_uniform(0.7, 1.4) * np.exp(rng.normal(0, 0.1, (5, 1)))
        black = rng.uniform(-0.015, 0.008) + rng.normal(0, 0.003, (5, 1))
        # Many aerial mosaics have a far darker near infrared than the mean.
        if self._chance(0.4):
            white[3] *= rng.uniform(1, 1.7)
            black[3] += rng.uniform(0, 0.025)
        gamma = AERIAL_GAMMA * self._log_uniform(0.8, 1.25)
        if self._chance(0.3 if is_aerial else 0.7):
            gamma[3:] *= rng.uniform(1, 1.6)
        scaled = ((pixels - black) / white).clip(0, 1).astype(np.float32)
        return np.asarray(np.round(255 * scaled ** (1 / gamma)))

    def _patches(self) -> Floats:
        """Return the cover, from 0 to 1, of irregular patches with soft or sharp edges."""
        field = self._shapes.field(self._rng.choice([1.5, 2.0, 2.5])) - self._rng.uniform(-1, 1.3)
        return np.clip(field * self._log_uniform(1.5, 10), 0, 1)

    def _coverage(self, mask: NDArray[Any]) -> Floats:
        """Return how much of each pixel's light comes from a sub-pixel mask."""
        halves = _block_means(mask.astype(np.float32), 2)
        return _block_means(ndimage.gaussian_filter(halves, self._rng.uniform(0.5, 1.05)), 2)

    def _spectrum(self, limits: Sequence[Sequence[float]], scatter: float) -> Floats:
        """Return a spectrum as (5, 1, 1) between two, with each band scattered about that."""
        low, high = np.array(limits)
        shares = (self._rng.random() + self._rng.normal(0, scatter, 5)).clip(0, 1.1)
        return np.asarray(low + (high - low) * shares, np.float32)[:, None, None]

    def _chance(self, probability: float) -> bool:
        return self._rng.random() < probability

    def _log_uniform(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self._rng.random())


def _pyramid(
    image: LabelledImage, rng: np.random.Generator
) -> list[tuple[LabelledImage, Floats, int]]:
    """Return an image at each pixel size to train on, with its finest labels and their factor.

    Each has its own blur, and its own offset of the grid.
    """
    factors: tuple[int, ...] = (
        (1, 1, 1, 2, 3, 3, 3) if image.pixel_size >= 10 else (1, 2, 3, 4, 4, 6)
    )
    if image.source.midway:
        # These are the only real ponds whose outlines are known within a pixel of 30 m.
        factors += (1, 1, 1, 1, 1, 2) + (5, 6, 6, 7, 8) * 3
    levels, joined = [], image
    if image.source.midway:
        # Coarse pixels cannot show the gaps that the default closing of lakes fills.
        joined = replace(image, water=closing(image.water, disk(2)))
    for factor in factors:
        moved = (joined if factor > 2 else image).shifted(*rng.integers(factor, size=2))
        if min(moved.water.shape) >= SIDE * factor and image.pixel_size * factor <= 60:
            # Satellite imagery is already blurred.
            mtf = rng.uniform(0.25, 0.4) + (0 if image.source.values == "aerial" else 0.3 / factor)
            levels.append(
                (moved.averaged(factor, mtf) if factor > 1 else moved, moved.water, factor)
            )
    return levels


def _is_bright(reflectance: Floats) -> bool:
    """Return whether a fifth or more is as bright in green as snow, cloud or white sand."""
    return bool((reflectance[1] > 0.35).mean() > 0.2)


def _looks_snowy(reflectance: Floats) -> bool:
    """Return whether ground is bright, and far darker in short-wave infrared than in green."""
    return _is_bright(reflectance) and bool(reflectance[4].mean() < 0.6 * reflectance[1].mean())


def _block_means(image: Floats, factor: int = SUBPIXELS) -> Floats:
    return functional.avg_pool2d(torch.from_numpy(image)[None], factor)[0].numpy()


def _enlarged(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return mask.repeat(SUBPIXELS, 0).repeat(SUBPIXELS, 1)
