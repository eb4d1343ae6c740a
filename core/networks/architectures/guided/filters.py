"""Separable filters on (N, channels, rows, columns) tensors, which are padded with zeros.

Results near the edges are therefore wrong, and callers give a halo. Images must be a multiple of
`BLOCK` coarse pixels wide.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn import functional

BLOCK = 8
"""In coarse pixels. A pixel is rounded alike in all tiles that start at a multiple of this."""

_ENLARGE_RADIUS = 4
_CORRELATION_LENGTH = 8.0
"""In coarse pixels: that of the ground which `Sensor.enlarge` assumes."""
_LANES = 8
"""How many float32 values a vector register holds."""


class Resampler:
    """A polyphase filter, applied along both axes.

    `weights` is (phases, taps): each `stride` input pixels give `phases` output pixels, from the
    `taps` pixels centred on them. `block` is how many input pixels span `BLOCK` coarse ones, and
    the taps may not reach further than that.
    """

    def __init__(self, weights: ArrayLike, stride: int = 1, block: int = BLOCK) -> None:
        self._weights = np.atleast_2d(np.asarray(weights, np.float32))
        self._stride, self._block = stride, block
        self._margin = (self._weights.shape[1] - stride) // 2
        self._matrix = cache(self._dense_matrix)
        self._banded = np.split(self._matrix(3 * block), 3)[1].reshape(-1, 1, 3, block)

    def __call__(self, image: Tensor) -> Tensor:
        """Return the image resampled to `phases / stride` times its size."""
        if torch.is_grad_enabled():
            # On training patches, two matrix products take far less time than convolutions.
            down, across = (torch.from_numpy(self._matrix(n)) for n in image.shape[-2:])
            return down @ (image @ across.T)
        # Convolutions vectorise over channels, so neighbouring columns are viewed as channels.
        *leading, rows, columns = image.shape
        lanes = math.gcd(columns, _LANES)
        planes = image.reshape(-1, rows, columns // lanes, lanes).permute(0, 3, 1, 2)
        weights = torch.from_numpy(self._weights).to(image.device)
        stride, padding = (self._stride, 1), (self._margin, 0)
        phases = [
            functional.conv2d(planes, taps, None, stride, padding, groups=lanes).permute(0, 2, 3, 1)
            for taps in weights[:, None, None, :, None].expand(-1, lanes, -1, -1, -1)
        ]
        lines = phases[0] if len(phases) == 1 else torch.stack(phases, 2)
        lines = lines.reshape(-1, 1, columns // self._block, self._block).permute(0, 3, 1, 2)
        banded = torch.from_numpy(self._banded).to(image.device).permute(0, 3, 1, 2)
        result = functional.conv2d(lines, banded, padding=(0, 1)).permute(0, 2, 3, 1)
        return result.reshape(*leading, rows // self._stride * len(phases), -1)

    def _dense_matrix(self, length: int) -> NDArray[np.float32]:
        """Return the (outputs, `length`) matrix that resamples one axis."""
        phases, taps = self._weights.shape
        matrix = np.zeros((length // self._stride, phases, length + 2 * self._margin), np.float32)
        for step, rows in enumerate(matrix):
            rows[:, step * self._stride : step * self._stride + taps] = self._weights
        return matrix[..., self._margin : self._margin + length].reshape(-1, length).copy()


def _linear_weights(inputs: int, outputs: int) -> NDArray[np.float64]:
    """Return the weights that interpolate `outputs` pixels linearly across `inputs` pixels."""
    places = (np.arange(outputs) + 0.5) * inputs / outputs - 0.5
    return np.asarray((1 - np.abs(places[:, None] - np.arange(-1, inputs + 1))).clip(0))


def cell_filter(taps: Sequence[float]) -> Resampler:
    """Return a filter with these taps for images of cells, which are 2 x 2 coarse pixels."""
    return Resampler(taps, block=BLOCK // 2)


to_cells = Resampler((0.125, 0.375, 0.375, 0.125), 2)
"""Halves the size of a coarse image, by 4 x 4 weighted means around each cell."""
from_cells = Resampler(_linear_weights(1, 2), block=BLOCK // 2)
"""Interpolates cells onto the coarse pixels."""
smooth = Resampler((0.25, 0.5, 0.25))
"""Takes 3 x 3 weighted means of a coarse image."""
_nearby = Resampler(8.0 ** -np.abs(np.arange(-_ENLARGE_RADIUS, _ENLARGE_RADIUS + 1)))


class Sensor:
    """A coarse sensor's blur and sampling, and the ways between its grid and the fine one.

    `kernel` holds one coarse pixel's weights along an axis, over `ratio` fine pixels and margins of
    at most two coarse pixels.
    """

    def __init__(self, ratio: int, kernel: NDArray[np.float64]) -> None:
        self.ratio = ratio
        self.degrade = Resampler(kernel, ratio, BLOCK * ratio)
        """Blurs a fine image as the sensor does, and downsamples it by `ratio`."""
        self.enlarge = Resampler(_kriging_weights(ratio, kernel))
        """Gives the smoothest fine image that `degrade` turns back into a coarse one."""
        self.from_cells = Resampler(_linear_weights(1, 2 * ratio), block=BLOCK // 2)
        """Interpolates cells onto the fine grid."""
        self.interpolate = Resampler(_linear_weights(1, ratio))
        """Interpolates a coarse image onto the fine grid."""
        first_half = (ratio / 2 - np.arange(ratio)).clip(0, 1) * 2 / ratio
        self._to_halves = Resampler([first_half, first_half[::-1]], ratio, BLOCK * ratio)
        self._from_halves = Resampler(_linear_weights(2, ratio), 2, BLOCK * 2)

    def to_quarters(self, fine: Tensor) -> Tensor:
        """Return (N, 4, *coarse): the means of (N, 1, *fine) over each coarse pixel's quarters."""
        return functional.pixel_unshuffle(fine if self.ratio == 2 else self._to_halves(fine), 2)

    def from_quarters(self, quarters: Tensor) -> Tensor:
        """Interpolate (N, 4, *coarse) quarters onto the fine grid, as float32 (N, 1, *fine)."""
        count, _, rows, columns = quarters.shape
        # `pixel_shuffle` takes several times as long where the channels are last in memory.
        halves = quarters.new_empty(count, 1, 2 * rows, 2 * columns, dtype=torch.float32)
        for index, quarter in enumerate(quarters.split(1, 1)):
            halves[..., index // 2 :: 2, index % 2 :: 2] = quarter
        return halves if self.ratio == 2 else self._from_halves(halves)

    def repeat(self, coarse: Tensor) -> Tensor:
        """Return `coarse` on the fine grid by nearest neighbour."""
        return coarse.repeat_interleave(self.ratio, 3).repeat_interleave(self.ratio, 2)


def filter_each(image: Tensor, kernels: Tensor) -> Tensor:
    """Filter each (N, 1, H, W) image with its own kernel, given as (N, 1, 7, 7)."""
    radius = kernels.shape[-1] // 2
    if torch.is_grad_enabled():
        # The gradient of a convolution with so few channels is slow.
        size = [side + BLOCK for side in image.shape[2:]]
        spectrum = torch.fft.rfft2(image, size) * torch.fft.rfft2(kernels.flip(2, 3), size)
        whole: Tensor = torch.fft.irfft2(spectrum, size)
        return whole[..., radius : radius - BLOCK, radius : radius - BLOCK]
    # As in `Resampler`, neighbouring columns are viewed as channels.
    rows = functional.pad(kernels, (2 * _LANES - 1 - radius,) * 2).unfold(3, 3 * _LANES, 1).flip(3)
    weights = rows[:, 0].unflatten(3, (3, _LANES)).permute(0, 2, 4, 1, 3)
    planes = image.unflatten(3, (-1, _LANES)).permute(0, 1, 4, 2, 3)
    results = [functional.conv2d(*each, padding=(radius, 1)) for each in zip(planes, weights)]
    return torch.cat([each.permute(0, 2, 3, 1) for each in results]).view(image.shape)


def fill(image: Tensor, valid: Tensor | None) -> Tensor:
    """Return a coarse image with the rims of its gaps filled from the nearest valid pixels."""
    if valid is None:
        return image
    return torch.where(valid > 0, image, _nearby(image * valid) / _nearby(valid).clamp_min(1e-12))


def high_pass(image: Tensor, valid: Tensor | None = None) -> Tensor:
    """Return the sum of each valid pixel's differences from its four valid neighbours."""
    result = torch.zeros_like(image)
    for axis in (-2, -1):
        length, steps = image.shape[axis] - 1, image.diff(dim=axis)
        if valid is not None:
            steps = steps * (valid.narrow(axis, 0, length) * valid.narrow(axis, 1, length))
        result.narrow(axis, 0, length).sub_(steps)
        result.narrow(axis, 1, length).add_(steps)
    return result


def cropped(image: Tensor, margin: int) -> Tensor:
    """Return a view of the image without `margin` pixels on each side."""
    return image[..., margin:-margin, margin:-margin] if margin else image


def _kriging_weights(ratio: int, kernel: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the (ratio, 9) weights that best estimate each fine pixel from the coarse ones."""
    count = 2 * _ENLARGE_RADIUS + 1
    length = (count - 1) * ratio + len(kernel)
    sensing = np.zeros((count, length))
    for index, row in enumerate(sensing):
        row[index * ratio : index * ratio + len(kernel)] = kernel
    places = np.arange(length) / ratio
    covariance = np.exp(-np.abs(places[:, None] - places) / _CORRELATION_LENGTH)
    system = np.ones((count + 1, count + 1))
    system[:count, :count], system[count, count] = sensing @ covariance @ sensing.T, 0
    start = (length - ratio) // 2
    wanted = np.vstack([sensing @ covariance[:, start : start + ratio], np.ones(ratio)])
    return np.linalg.solve(system, wanted)[:count].T
