"""Training pairs made on the fly from fine imagery held in memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ..superres.degradation import BOX_MTF, reach, sensor_kernel, sensor_matrix
from ..superres.figures import Block, Figures
from ..superres.interpolation import apply_taps, cubic_matrix

_BLURRIEST = 0.15
_TYPICAL = 0.3
_UNBLURRED_SHARE = 0.35
_MASKED_SHARE = 0.08
_NOISY_SHARE = 0.1
_MEASURED_BLURS = (_BLURRIEST, _TYPICAL, 0.45, BOX_MTF)
_SHARPNESS_JITTER = 0.05
"""Keeps the network from knowing a scene by its sharpness."""

Image = NDArray[np.float32]
Resample = Callable[[Image, Image], Image]


def by_numpy(matrix: Image, bands: Image) -> Image:
    """Apply a matrix along both axes of each band, rounding as for the shipped weights."""
    return matrix @ bands @ matrix.T


def by_torch(matrix: Image, bands: Image) -> Image:
    """Do the same without starting NumPy's threads.

    Those and PyTorch's both spin as they wait, which makes training several times slower.
    """
    weights = torch.from_numpy(matrix)
    return (weights @ torch.from_numpy(np.ascontiguousarray(bands)) @ weights.T).numpy()


@dataclass(frozen=True)
class Scene:
    """Fine imagery of one place, as (bands, rows, columns) with NaN where it is invalid."""

    place: str
    pixels: Image
    whole_numbers: bool
    figures: Sequence[Figures] | None = None
    """From `figures_by_blur`, for a piece of a larger scene. By default they are its own."""

    def reduced(self, factor: int) -> Scene:
        """Return the same ground averaged to coarser pixels."""
        bands, rows, columns = self.pixels.shape
        rows, columns = rows // factor, columns // factor
        blocks = self.pixels[:, : rows * factor, : columns * factor]
        means = blocks.reshape(bands, rows, factor, columns, factor).mean(axis=(2, 4))
        return Scene(self.place, means, self.whole_numbers)


class Batch(NamedTuple):
    """Pairs in the units that the network works in, with bicubic's squared error per band."""

    coarse: Image
    sharpness: Image
    valid: NDArray[np.bool_]
    fine: Image
    bicubic_error: Image

    def varied(self, number: int) -> Batch:
        """Return it with the bands moved on by `number`, and upside down if that is odd."""
        if not number:
            return self
        order = np.roll(np.arange(self.coarse.shape[1]), number)
        rows = slice(None, None, -1 if number % 2 else 1)
        parts: tuple[NDArray[Any], ...] = self.coarse, self.valid, self.fine
        coarse, valid, fine = (part[:, :, rows].take(order, axis=1) for part in parts)
        return Batch(coarse, self.sharpness, valid, fine, self.bicubic_error[:, order])


class PairSampler:
    """Draws patches by place, flips them, shuffles their bands and degrades them."""

    def __init__(
        self,
        scenes: Sequence[Scene],
        scale: int,
        bands: int,
        size: int,
        resample: Resample = by_numpy,
    ) -> None:
        self._resample = resample
        self._scale, self._bands, self._size = scale, bands, size
        self._margin = reach(scale, _BLURRIEST)
        self._cubic = cubic_matrix(size, scale).astype(np.float32)
        self._scenes = [s for s in scenes if min(s.pixels.shape[1:]) >= size * scale]
        self._figures = [s.figures or figures_by_blur([s], scale) for s in self._scenes]
        self._told = lru_cache(maxsize=20_000)(self._figures_of)
        self._chances = _chances_by_place(self._scenes)

    def batch(self, count: int, rng: np.random.Generator, mtf: float | None = None) -> Batch:
        """Draw `count` pairs: clean ones at `mtf`, or else with varied blur, noise and gaps."""
        side = self._size * self._scale
        fine = np.empty((count, self._bands, side, side), np.float32)
        pairs = [self._pair(rng, mtf, out) for out in fine]
        coarse, sharpness = (np.stack(part) for part in zip(*pairs))
        error = bicubic_error(self._cubic, coarse, fine, self._resample)
        valid = np.ones(coarse.shape, bool)
        if mtf is None:
            sharpness += rng.normal(0, _SHARPNESS_JITTER, count)
            for index in np.flatnonzero(rng.random(count) < _MASKED_SHARE):
                valid[index] = _gaps(coarse.shape[1:], rng)
        return Batch(coarse, sharpness.astype(np.float32), valid, fine, error)

    def _pair(self, rng: np.random.Generator, mtf: float | None, out: Image) -> tuple[Image, float]:
        """Return the coarse patch and its sharpness, and write the fine one to `out`."""
        index, fine = self._patch(rng)
        scene = self._scenes[index]
        order = np.resize(rng.permutation(len(fine)), self._bands)
        sharpnesses, step = self._told(index, order.tobytes())

        blur = _random_mtf(rng) if mtf is None else mtf
        sharpness = float(np.interp(blur, _MEASURED_BLURS, sharpnesses))
        fine = fine[order]
        sensor = sensor_matrix(self._size, self._scale, blur, self._margin).astype(np.float32)
        coarse = self._resample(sensor, fine)
        if mtf is None and rng.random() < _NOISY_SHARE:
            noise = rng.standard_normal((len(scene.pixels), *coarse.shape[1:]), np.float32)
            coarse += noise[order] * step * rng.uniform(0, 0.12)
        if scene.whole_numbers:
            coarse = np.rint(coarse)
        inner = slice(self._margin, -self._margin)
        centre = coarse.mean(axis=(1, 2), keepdims=True)
        np.subtract(fine[:, inner, inner], centre, out=out)
        out /= step
        return (coarse - centre) / step, sharpness

    def _figures_of(self, index: int, order: bytes) -> tuple[list[float], Image]:
        """Return a scene's sharpness at each measured blur, and its steps, for these bands."""
        figures = [measured.select(np.frombuffer(order, int)) for measured in self._figures[index]]
        return [f.sharpness for f in figures], figures[-1].steps[:, None, None].astype(np.float32)

    def _patch(self, rng: np.random.Generator) -> tuple[int, Image]:
        """Return a wholly valid patch with its margin, mirrored where the scene ends."""
        side = self._size * self._scale
        while True:
            index = int(rng.choice(len(self._scenes), p=self._chances))
            pixels = self._scenes[index].pixels
            spans, pads = [slice(None)], [(0, 0)]
            for length in pixels.shape[1:]:
                start = int(rng.integers(length - side + 1)) - self._margin
                stop = start + side + 2 * self._margin
                spans.append(slice(max(start, 0), stop))
                pads.append((max(-start, 0), max(stop - length, 0)))
            patch = pixels[tuple(spans)]
            if any(map(any, pads)):
                patch = np.pad(patch, pads, mode="symmetric")
            if np.isfinite(patch).all():
                break
        if rng.random() < 0.5:
            patch = patch.swapaxes(1, 2)
        return index, patch[:, :: rng.choice((1, -1)), :: rng.choice((1, -1))]


def bicubic_error(cubic: Image, coarse: Image, fine: Image, resample: Resample = by_numpy) -> Image:
    """Return the mean squared error of each pair and band, a pair at a time to stay in cache."""
    errors = np.empty(coarse.shape[:2], np.float32)
    for small, truth, out in zip(coarse, fine, errors):
        error = resample(cubic, small)
        error -= truth
        np.square(error, out=error).mean(axis=(1, 2), out=out)
    return errors


def figures_by_blur(pieces: Sequence[Scene], scale: int) -> list[Figures]:
    """Measure the middles of a scene's pieces as they would be seen at `_MEASURED_BLURS`."""

    def seen(piece: Scene, mtf: float) -> Block:
        sides = piece.pixels.shape[1:]
        middle = (slice(max(n // 2 - 80 * scale, 0), n // 2 + 80 * scale) for n in sides)
        taps = sensor_kernel(scale, mtf)[None]
        pixels = piece.pixels[(slice(None), *middle)]
        coarse = np.stack([apply_taps(band, taps, scale) for band in pixels])
        coarse = np.rint(coarse) if piece.whole_numbers else coarse
        return coarse, np.isfinite(coarse)

    return [Figures.of([seen(piece, mtf) for piece in pieces]) for mtf in _MEASURED_BLURS]


def _chances_by_place(scenes: Sequence[Scene]) -> NDArray[np.float64]:
    """Weigh each place by its size to the power 0.4, so that a few large scenes do not dominate."""
    sizes: Counter[str] = Counter()
    for scene in scenes:
        sizes[scene.place] += scene.pixels.size
    weights = np.array([scene.pixels.size / sizes[scene.place] ** 0.6 for scene in scenes])
    return np.asarray(weights / weights.sum())


def _random_mtf(rng: np.random.Generator) -> float:
    if rng.random() < _UNBLURRED_SHARE:
        return BOX_MTF
    return rng.triangular(_BLURRIEST, _TYPICAL, 0.55)


def _gaps(shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[np.bool_]:
    """Return validity with a scene's edge, scan-line gaps, or specks in single bands."""
    rows, columns = np.indices(shape[1:]) - shape[1] / 2
    angle = rng.uniform(0, 2 * np.pi)
    along = rows * np.cos(angle) + columns * np.sin(angle)
    kind = rng.integers(3)
    if kind == 0:
        return np.broadcast_to(along < rng.uniform(0, shape[1] / 3), shape)
    if kind == 1:
        return np.broadcast_to(along % rng.uniform(8, 20) > rng.uniform(1, 4), shape)
    return rng.random(shape) > rng.uniform(0, 0.08)
