"""Random fields and outlines, from which lakes, shadows and clouds are made."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import fft, ndimage

from ....networks.water import SUBPIXELS
from .imagery import Floats

_SHEET = 1024


class Shapes:
    """Cuts squares of `side` pixels at random out of sheets that are drawn once."""

    def __init__(
        self, side: int, lakes: Sequence[NDArray[np.bool_]], rng: np.random.Generator
    ) -> None:
        """`lakes` are real water masks, whose pixels serve as sub-pixels."""
        self._side, self._rng, self._lakes = side, rng, lakes
        self._fields = {power: _fractal(rng, power) for power in (1.0, 1.5, 2.0, 2.5)}

    def field(self, power: float = 1.5, factor: int = 1) -> Floats:
        """Return a square of noise with mean 0 and deviation 1, `side * factor` pixels wide.

        `power` must be 1, 1.5, 2 or 2.5. The higher it is, the smoother the noise.
        """
        step = self._rng.integers(1, 4)
        field = self._cut(self._fields[power][::step, ::step], self._side * factor)
        return np.asarray((field - field.mean()) / field.std())

    def white_noise(self, bands: int = 1) -> Floats:
        """Return independent normal noise as (bands, side, side)."""
        return self._rng.standard_normal((bands, self._side, self._side), np.float32)

    def outlines(self, smallest: float = 1.5) -> NDArray[np.bool_]:
        """Return a random mask of real lakes, or of made-up ponds, rivers, basins or a coast.

        It is in sub-pixels, as (4 * side, 4 * side), and true for water. `smallest` is the least
        radius of a made-up pond, in sub-pixels.
        """
        rng, side = self._rng, self._side * SUBPIXELS
        kind = rng.random()
        if kind < 0.12:
            return self._cut(self._lakes[int(rng.integers(len(self._lakes)))], side)
        if kind < 0.32:
            return self.field(rng.choice([2.0, 2.5]), SUBPIXELS) > rng.uniform(-1.3, 1.8)
        canvas = Image.new("1", (side, side))
        draw = ImageDraw.Draw(canvas)
        if kind < 0.6:
            self._draw_river(draw, side, smallest * 0.7)
        count = int(rng.integers(0, 10) if kind < 0.6 else rng.integers(1, int(60 / smallest)))
        self._draw_ponds(draw, side, count, smallest, corners=4 if kind > 0.94 else 24)
        return np.array(canvas)

    def marsh(self) -> Floats:
        """Return the share of water, from 0 to 1, in each sub-pixel of ragged pools in wet ground.

        It is (4 * side, 4 * side).
        """
        rng = self._rng
        depth = self.field(rng.choice([1.5, 1.5, 2.0]), SUBPIXELS) - rng.uniform(1, 2.4)
        return np.clip(0.5 + depth * rng.uniform(0.5, 2.5), 0, 1)

    def buildings(self) -> NDArray[np.bool_]:
        """Return a random mask of a few long or square blocks, as (4 * side, 4 * side)."""
        rng, side = self._rng, self._side * SUBPIXELS
        canvas = Image.new("1", (side, side))
        for _ in range(rng.integers(1, 8)):
            start = rng.uniform(0, side, 2)
            ends = [*start, *(start + rng.normal(0, side / 4, 2))]
            ImageDraw.Draw(canvas).line(ends, 1, int(np.exp(rng.uniform(1.8, 4.2))))
        return np.array(canvas)

    def town(self) -> NDArray[np.bool_]:
        """Return a random mask of roads and small blocks, as (4 * side, 4 * side)."""
        rng, side = self._rng, self._side * SUBPIXELS
        canvas = Image.new("1", (side, side))
        draw = ImageDraw.Draw(canvas)
        for _ in range(rng.integers(0, 3)):
            draw.line(rng.uniform(-side / 2, 1.5 * side, 6).tolist(), 1, int(rng.integers(2, 7)))
        self._draw_ponds(draw, side, int(rng.integers(3, 40)), 2.5, corners=4)
        return np.array(canvas)

    def frozen_water(self) -> NDArray[np.bool_]:
        """Return a random mask of a river and some ponds, as (4 * side, 4 * side)."""
        side = self._side * SUBPIXELS
        canvas = Image.new("1", (side, side))
        draw = ImageDraw.Draw(canvas)
        self._draw_river(draw, side, 6)
        self._draw_ponds(draw, side, int(self._rng.integers(5)), 6, corners=24)
        return np.array(canvas)

    def _draw_river(self, draw: ImageDraw.ImageDraw, side: int, narrowest: float) -> None:
        rng = self._rng
        turns = ndimage.gaussian_filter1d(rng.normal(0, rng.uniform(0.05, 0.7), 120), 3)
        path = np.cumsum(5 * np.exp(1j * (np.cumsum(turns) + rng.uniform(0, 7))))
        path += complex(*rng.uniform(0.1, 0.9, 2)) * side - path[60]
        radii = np.exp(
            rng.triangular(*np.log([narrowest, 1.5 * narrowest, 28]))
            + ndimage.gaussian_filter1d(rng.normal(0, 0.7, 120), 3)
        )
        for start, end, radius in zip(path, path[1:], radii):
            draw.line([start.real, start.imag, end.real, end.imag], 1, round(2 * radius))
            draw.circle((end.real, end.imag), max(radius - 1, 0), 1)

    def _draw_ponds(
        self, draw: ImageDraw.ImageDraw, side: int, count: int, smallest: float, corners: int
    ) -> None:
        """Draw ponds, of which the small are the most. Those with four corners are rectangles."""
        rng, each = self._rng, (count, 1)
        angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + np.pi / 4
        orders = np.arange(2, 7)[:, None, None]
        waves = np.cos(orders * angles + rng.uniform(0, 7, (5, *each))) / orders
        waves *= rng.normal(0, 0.4 if corners > 4 else 0, (5, *each))
        least, usual, most = np.log([smallest, 1.3 * smallest, 24])
        log_radii = rng.triangular(least, usual, most, each)
        rings = np.exp(log_radii + waves.sum(axis=0) + 1j * angles)
        stretch = np.exp(rng.exponential(0.25, each).clip(max=0.9))
        rings = rings.real * stretch + 1j * rings.imag / stretch
        rings *= np.exp(1j * rng.uniform(0, 7, each))
        rings += rng.uniform(0, side, each) + 1j * rng.uniform(0, side, each)
        for ring in rings:
            draw.polygon(ring.view(float).tolist(), 1)

    def _cut(self, sheet: NDArray[Any], side: int) -> NDArray[Any]:
        top, left = (self._rng.integers(length - side + 1) for length in sheet.shape)
        return np.rot90(sheet[top : top + side, left : left + side], int(self._rng.integers(4)))


def _fractal(rng: np.random.Generator, power: float) -> Floats:
    """Return a sheet of noise whose amplitude falls with frequency to the given power."""
    frequency = np.hypot(fft.fftfreq(_SHEET)[:, None], fft.rfftfreq(_SHEET))
    spectrum = fft.rfft2(rng.standard_normal((_SHEET, _SHEET))) / (frequency + 0.003) ** power
    return np.asarray(fft.irfft2(spectrum), np.float32)
