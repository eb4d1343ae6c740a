"""Simulated degradations of imagery: a sensor's blur, resampling, noise and compression.

Images are float32 (bands, rows, columns), in any units.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ...raster.interpolation import catmull_rom, cubic_matrix
from ...superres.degradation import BOX_MTF, blur_sigma, gaussian_kernel
from .batches import Image, separable_filter
from .jpeg import jpeg_compress

_MTF_RANGES = (0.25, 0.3, 0.35), (0.15, 0.3, 0.55)
"""The minimum, mode and maximum of the MTF: for Landsat and Sentinel-2, and for any sensor."""
_P_UNBLURRED, _P_RESAMPLED, _P_NOISE, _P_JPEG, _P_QUANTISED = 0.38, 0.06, 0.12, 0.03, 0.02
"""The probability of each degradation."""
_NOISE, _WATER_NOISE, _WATER_CONTRAST = (0.02, 0.3), (0.02, 0.6), (0.01, 0.2)
"""Ranges, in mean differences between neighbours."""
_P_WATER_NOISE, _KEPT_NOISE = 0.55, 0.8
"""A model that must take all noise off water also takes texture off land, so most may stay."""


def simulate_sensor(fine: Image, scale: int, mtf: float) -> Image:
    """Blur to `mtf` at Nyquist and downsample by `scale`, as `degrade` does but for the border.

    `fine` is (bands, rows, columns). `mtf` is the share of contrast, such as 0.3, that is kept at
    the coarse grid's Nyquist frequency.
    """
    down, across = (_sensor_matrix(length, scale, blur_sigma(mtf)) for length in fine.shape[1:])
    return separable_filter(down, fine, across)


def gaussian_blur(fine: Image, sigma: float) -> Image:
    """Blur each band with a Gaussian of `sigma` pixels, keeping the shape."""
    down, across = (_sensor_matrix(length, 1, sigma) for length in fine.shape[1:])
    return separable_filter(down, fine, across)


def augment(fine: Image, scale: int, rng: np.random.Generator) -> Image:
    """Downsample by `scale` with a random blur, and perhaps resampling, noise or compression."""
    mtf = _random_mtf(rng)
    coarse = simulate_sensor(fine, scale, mtf)
    gradient = np.abs(np.diff(coarse)).mean(axis=(1, 2), keepdims=True)
    if rng.random() < _P_RESAMPLED:
        # Stacks often hold some bands that were enlarged to the others' grid.
        bands = rng.random(len(fine)) < (0.5 if rng.random() < 0.25 else 1)
        coarse[bands] = _random_resampling(fine[bands], scale, mtf, rng)
    if rng.random() < _P_NOISE:
        level = log_uniform(_NOISE, rng) * rng.uniform(0.5, 1.5, gradient.shape)
        coarse += rng.standard_normal(coarse.shape, np.float32) * gradient * level
    if rng.random() < _P_JPEG:
        return jpeg_compress(coarse, int(rng.integers(65, 96)))
    if rng.random() < _P_QUANTISED:
        unit = gradient * np.float32(rng.uniform(0.2, 1)) + np.finfo(np.float32).eps
        return np.asarray(np.rint(coarse / unit) * unit)
    return coarse


def simulate_calm_water(
    fine: Image, scale: int, gradients: NDArray[np.float64], rng: np.random.Generator
) -> tuple[Image, Image]:
    """Return a (fine, coarse) pair as smooth and faint as open water, and often noisy.

    The pair is made from the texture of `fine`, (bands, rows, columns), less each band's mean, so
    its values lie around 0. `gradients` holds each band's mean difference between neighbours on the
    land around it, and sets the size of the noise.
    """
    ripples = gaussian_blur(fine - fine.mean(axis=(1, 2), keepdims=True), rng.uniform(0, 2) * scale)
    ripples *= log_uniform(_WATER_CONTRAST, rng)
    coarse = simulate_sensor(ripples, scale, _random_mtf(rng))
    if rng.random() < _P_WATER_NOISE:
        level = log_uniform(_WATER_NOISE, rng) * gradients * rng.uniform(0.3, 1.3, gradients.shape)
        noise, grain = (
            rng.standard_normal(image.shape, np.float32) * level.astype(np.float32)[:, None, None]
            for image in (coarse, ripples)
        )
        down, across = (cubic_matrix(side, scale).astype(np.float32) for side in noise.shape[1:])
        coarse += noise
        ripples += separable_filter(down, noise, across) * _KEPT_NOISE + grain
    return ripples, coarse


def simulate_resampling(
    fine: Image, scale: int, mtf: float, kind: str, ratio: float, shift: float
) -> Image:
    """Return `fine` downsampled by `scale` as if it had been sensed on another grid and resampled.

    That grid is `ratio` times coarser than the result's, and moved by `shift` of the result's
    pixels. `kind` is the resampling: "nearest", "linear" or "cubic".
    """

    def along(length: int) -> tuple[Image, Image]:
        sensor = _sensor_matrix(length, ratio * scale, blur_sigma(mtf), shift * scale)
        centres = (np.arange(length // scale) + 0.5 - shift) / ratio - 0.5
        distances = np.abs(centres.clip(0, len(sensor) - 1)[:, None] - np.arange(len(sensor)))
        return sensor, _normalised(_interpolation(kind, distances))

    for down, across in zip(along(fine.shape[1]), along(fine.shape[2])):
        fine = separable_filter(down, fine, across)
    return fine


def log_uniform(span: tuple[float, float], rng: np.random.Generator) -> float:
    """Draw a number between two positive limits, uniformly in its logarithm."""
    return float(np.exp(rng.uniform(*np.log(span))))


def _random_mtf(rng: np.random.Generator) -> float:
    if rng.random() < _P_UNBLURRED:
        return BOX_MTF
    return rng.triangular(*_MTF_RANGES[rng.integers(len(_MTF_RANGES))])


def _random_resampling(fine: Image, scale: int, mtf: float, rng: np.random.Generator) -> Image:
    """Reprojected imagery is on a grid of about its own size, and enlarged imagery on a finer."""
    kind = rng.choice(("cubic", "cubic", "linear", "nearest"))
    if kind == "nearest":
        return simulate_resampling(fine, scale, mtf, kind, 2, 0)
    ratio = rng.uniform(1.1, 3) if rng.random() < 0.4 else rng.uniform(0.95, 1.1)
    return simulate_resampling(fine, scale, mtf, kind, ratio, rng.uniform(-0.3, 0.3))


def _sensor_matrix(length: int, pitch: float, sigma: float, shift: float = 0) -> Image:
    """Return the matrix to pixels that are `pitch` fine ones wide, with a blur in their size."""
    edges = np.arange(round(length / pitch) + 1) * pitch + shift
    blur = gaussian_kernel(sigma * pitch)
    knots = np.arange(len(blur) + 1) - len(blur) // 2
    before = np.interp(edges[:, None] - np.arange(length), knots, np.append(0, blur.cumsum()))
    return _normalised(np.diff(before, axis=0))


def _normalised(weights: NDArray[np.float64]) -> Image:
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _interpolation(kind: str, distances: NDArray[np.float64]) -> NDArray[np.float64]:
    if kind == "nearest":
        return (distances < 0.5).astype(float)
    return catmull_rom(distances) if kind == "cubic" else (1 - distances).clip(min=0)
