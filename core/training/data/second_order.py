"""Real-ESRGAN's second-order degradations (Wang et al., 2021), for any number of bands.

Images are (bands, rows, columns), stretched to about 0 to 1. The ranges are those of its public
configuration. Values are not clipped, since a stretched band has real values outside 0 to 1.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .batches import Batch, Image, bicubic_error
from .chips import ChipSampler
from .jpeg import jpeg_compress

_LEVELS = 255
"""Noise is measured in the levels of an 8-bit image."""
_KERNEL_RADII = (3, 10)
_JPEG_QUALITY = (30, 95)
_P_SINC, _P_FINAL_SINC, _P_GREY_NOISE = 0.1, 0.8, 0.4
_BLURS = {
    ("gaussian", True): 0.45,
    ("gaussian", False): 0.25,
    ("generalised", True): 0.12,
    ("generalised", False): 0.03,
    ("plateau", True): 0.12,
    ("plateau", False): 0.03,
}
"""The probability of each profile of blur, isotropic or not."""


class _Stage(NamedTuple):
    """The ranges of one round of blur, resizing and noise."""

    blur_chance: float
    max_sigma: float
    resize_chances: tuple[float, float, float]
    """Of shrinking, of keeping the size, and of enlarging."""
    resize_range: tuple[float, float]
    max_gaussian_noise: float
    max_poisson_scale: float


_FIRST = _Stage(1.0, 3.0, (0.7, 0.1, 0.2), (0.15, 1.5), 30, 3.0)
_SECOND = _Stage(0.8, 1.5, (0.4, 0.3, 0.3), (0.3, 1.2), 25, 2.5)


class SecondOrderSampler(NamedTuple):
    """Draws pairs from `sampler`, and remakes the coarse image of a `share` of them."""

    sampler: ChipSampler
    share: float

    def batch(self, count: int, rng: np.random.Generator, number: int) -> Batch:
        """Return `count` pairs drawn with `rng`, as batch `number` of a run."""
        batch = self.sampler.batch(count, rng, number)
        scale = batch.fine.shape[-1] // batch.coarse.shape[-1]
        for index in np.flatnonzero(rng.random(count) < self.share):
            batch.coarse[index] = degrade_twice(batch.fine[index], scale, rng)
        return batch._replace(bicubic_error=bicubic_error(batch.coarse, batch.fine))


def degrade_twice(fine: Image, scale: int, rng: np.random.Generator) -> Image:
    """Return `fine` made `scale` times coarser by two rounds of blur, resizing, noise and JPEG."""
    shape = [side // scale for side in fine.shape[1:]]
    image = _jpeg(_degrade(torch.tensor(fine), _FIRST, list(fine.shape[1:]), rng), rng)
    image = _degrade(image, _SECOND, shape, rng)
    jpeg_is_last = rng.random() < 0.5
    image = _resize(image if jpeg_is_last else _jpeg(image, rng), shape, rng)
    if rng.random() < _P_FINAL_SINC:
        image = _filter(image, _sinc_kernel(_random_radius(rng), math.pi / 3, rng))
    return (_jpeg(image, rng) if jpeg_is_last else image).numpy()


def _degrade(image: Tensor, stage: _Stage, shape: list[int], rng: np.random.Generator) -> Tensor:
    """Blur, resize to a random multiple of `shape`, and add noise."""
    if rng.random() < stage.blur_chance:
        image = _filter(image, _blur_kernel(stage.max_sigma, rng))
    smallest, largest = stage.resize_range
    factors = rng.uniform(smallest, 1), 1.0, rng.uniform(1, largest)
    factor = rng.choice(factors, p=stage.resize_chances)
    image = _resize(image, [max(int(side * factor), 1) for side in shape], rng)
    return image + torch.from_numpy(_noise(image.numpy(), stage, rng))


def _noise(image: Image, stage: _Stage, rng: np.random.Generator) -> Image:
    """Return Gaussian or Poisson noise for `image`, either for each band or one for all."""
    signal = image.mean(axis=0, keepdims=True) if rng.random() < _P_GREY_NOISE else image
    if rng.random() < 0.5:
        noise = rng.normal(0, rng.uniform(1, stage.max_gaussian_noise), signal.shape)
    else:
        counts = signal.clip(0, 1) * _LEVELS
        noise = (rng.poisson(counts) - counts) * rng.uniform(0.05, stage.max_poisson_scale)
    return np.asarray(noise / _LEVELS, np.float32)


def _blur_kernel(max_sigma: float, rng: np.random.Generator) -> Tensor:
    radius = _random_radius(rng)
    if rng.random() < _P_SINC:
        return _sinc_kernel(radius, math.pi / (3 if radius < 6 else 5), rng)
    profile, isotropic = list(_BLURS)[rng.choice(len(_BLURS), p=list(_BLURS.values()))]
    sigmas, angle = rng.uniform(0.2, max_sigma, 1 if isotropic else 2), rng.uniform(0, math.pi)
    turned: Tensor = _offsets(radius) * complex(math.cos(angle), math.sin(angle))
    squared: Tensor = (turned.real / sigmas[0]).square() + (turned.imag / sigmas[-1]).square()
    if profile == "plateau":
        return (squared.pow(rng.uniform(1, 2)) + 1).reciprocal()
    # A generalised Gaussian is as often more peaked than a Gaussian as it is flatter.
    exponent = rng.choice((rng.uniform(0.5, 1), rng.uniform(1, 4)))
    return (-0.5 * squared.pow(exponent if profile == "generalised" else 1)).exp()


def _sinc_kernel(radius: int, lowest_cutoff: float, rng: np.random.Generator) -> Tensor:
    """Return a circular low-pass filter, which rings at edges. Cutoffs are radians per pixel."""
    phases = _offsets(radius).abs() * rng.uniform(lowest_cutoff, math.pi)
    return torch.where(phases > 0, torch.special.bessel_j1(phases) / phases, 0.5)


def _random_radius(rng: np.random.Generator) -> int:
    return int(rng.integers(*_KERNEL_RADII, endpoint=True))


def _offsets(radius: int) -> Tensor:
    """Return each kernel cell's offset from the centre, as a complex number."""
    steps = torch.arange(-radius, radius + 1.0)
    return steps + 1j * steps[:, None]


def _filter(image: Tensor, kernel: Tensor) -> Tensor:
    """Convolve each band with `kernel`, scaled to sum to 1, keeping the shape."""
    padded = functional.pad(image, [len(kernel) // 2] * 4, "replicate")
    spectrum = torch.fft.rfft2(padded) * torch.fft.rfft2(kernel / kernel.sum(), padded.shape[1:])
    filtered: Tensor = torch.fft.irfft2(spectrum, padded.shape[1:])
    return filtered[:, len(kernel) - 1 :, len(kernel) - 1 :]


def _resize(image: Tensor, shape: list[int], rng: np.random.Generator) -> Tensor:
    mode = str(rng.choice(("area", "bilinear", "bicubic")))
    return functional.interpolate(image[None], shape, mode=mode)[0]


def _jpeg(image: Tensor, rng: np.random.Generator) -> Tensor:
    quality = int(rng.integers(*_JPEG_QUALITY, endpoint=True))
    return torch.from_numpy(jpeg_compress(image.numpy(), quality))
