"""Convolutions and activations of 8-bit integers on x86 processors, through oneDNN."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_MAX_PAIR_SUM = 126
"""Without VNNI, the products of two neighbouring input channels are summed in 16 bits, which
saturate if their weights add up to over 128. Rounding can add 1 to each weight."""
_GEOMETRY = [1, 1], [0, 0], [1, 1], 1
"""The stride, padding, dilation and number of groups."""
_RUN = 1024
"""Chosen pixels are computed in rows of this many, since oneDNN compiles a kernel for each size."""
_PAIRS_AT_ONCE = 1 << 15
_UNSCALED = 1.0, 0
"""A step and a zero point that leave codes as they are."""


class Quantisation(NamedTuple):
    """How uint8 codes stand for the real values `(code - zero_points) * steps`.

    Both are floats: one for each channel, or a single one. Zero points are whole numbers.
    """

    steps: Tensor
    zero_points: Tensor

    @classmethod
    def of_range(cls, lows: Tensor, highs: Tensor) -> Quantisation:
        """Return the finest one that holds all from `lows`, which are negative, to `highs`."""
        steps = (highs - lows) / 254
        return cls(steps, (-lows / steps).ceil())

    def encode(self, values: Tensor) -> Tensor:
        """Return the nearest codes for (N, channels, H, W) floats, with their channels last."""
        steps, zero_points = (each.view(-1, 1, 1) for each in self)
        codes = (values / steps).round_().add_(zero_points).clamp_(0, 255)
        return codes.to(torch.uint8).contiguous(memory_format=torch.channels_last)


class LookupTable:
    """An activation `function` from the codes of `source` to those of `target`, of one step each.

    That takes a third of the time of oneDNN's own SiLU.
    """

    def __init__(
        self, function: Callable[[Tensor], Tensor], source: Quantisation, target: Quantisation
    ) -> None:
        values = (torch.arange(256) - source.zero_points) * source.steps
        table = target.encode(function(values).view(1, 1, 1, -1)).numpy()
        # Two codes are looked up at once.
        self._pairs = table.take(np.arange(1 << 16, dtype=np.uint16).view(np.uint8)).view(np.uint16)

    def apply(self, codes: Tensor) -> None:
        """Replace (N, C, H, W) codes in place. Their channels are last, and of an even number."""
        pairs = codes.permute(0, 2, 3, 1).view(-1).numpy().view(np.uint16)
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            part = pairs[start : start + _PAIRS_AT_ONCE]
            self._pairs.take(part, out=part, mode="wrap")


class Int8Conv:
    """A convolution with no padding or bias, of (N, inputs, H, W) uint8 codes with channels last.

    `weight` is the real (outputs, inputs, rows, columns), for an even number of inputs that are
    coded as `source` says. Each run of `shared` output channels is rounded to one step, so that
    weights that are equal stay so. Sums are exact, so no result depends on the size of the image.
    """

    def __init__(self, weight: Tensor, source: Quantisation, shared: int = 1) -> None:
        weight = weight * source.steps.view(-1, 1, 1)
        sizes = torch.cat((weight, weight[:, ::2] + weight[:, 1::2]), dim=1).abs()
        largest = sizes.reshape(len(weight) // shared, -1).amax(dim=1).repeat_interleave(shared)
        self._steps = largest.clamp(min=1e-20) / _MAX_PAIR_SUM
        codes = _rounded_keeping_kernel_sums(weight / self._steps.view(-1, 1, 1, 1))
        # oneDNN is slower if it is told the input's zero point.
        self._bias = -(codes * source.zero_points.view(-1, 1, 1)).sum(dim=(1, 2, 3)) * self._steps
        self._weight_zeros = torch.zeros(len(weight), dtype=torch.int64)
        self._weight = torch.ops.onednn.qconv_prepack(
            self._arranged(codes.to(torch.int8)), self._steps, *_UNSCALED, *_GEOMETRY
        )

    def to_floats(self, codes: Tensor) -> Tensor:
        """Return the result in float32."""
        return self._convolve(codes, self._steps, self._bias, torch.float32)

    def to_codes(self, codes: Tensor, target: Quantisation) -> Tensor:
        """Return the result coded as `target` says."""
        bias = self._bias / target.steps + target.zero_points
        return self._convolve(codes, self._steps / target.steps, bias, torch.uint8)

    def add_to(self, codes: Tensor, total: Tensor, target: Quantisation) -> None:
        """Add the result in place to `total`, which holds codes of `target` with channels last."""
        steps, bias = self._steps / target.steps, self._bias / target.steps
        torch.ops.onednn.qconv2d_pointwise.binary(
            codes, *_UNSCALED, self._weight, steps, self._weight_zeros, total, bias, *_GEOMETRY,
            *_UNSCALED, None, *_UNSCALED, "sum", 1.0, None, [], "",
        )  # fmt: skip

    def _arranged(self, weight: Tensor) -> Tensor:
        return weight

    def _convolve(self, codes: Tensor, steps: Tensor, bias: Tensor, dtype: torch.dtype) -> Tensor:
        result: Tensor = torch.ops.onednn.qconv_pointwise(
            codes, *_UNSCALED, self._weight, steps, self._weight_zeros, bias, *_GEOMETRY,
            *_UNSCALED, dtype, "none", [], "",
        )  # fmt: skip
        return result


class SparseInt8Conv(Int8Conv):
    """An `Int8Conv` that is computed only at chosen pixels."""

    def __init__(self, weight: Tensor, source: Quantisation, shared: int = 1) -> None:
        super().__init__(weight, source, shared)
        self._side = weight.shape[2]

    def at(self, codes: Tensor, pixels: Tensor) -> Tensor:
        """Return the float32 result for one image's codes as (n, outputs), at n `pixels`.

        Those count row by row through the result, which is smaller than `codes`.
        """
        image = codes[0].permute(1, 2, 0).contiguous().numpy()
        (_, width, channels), side = image.shape, self._side
        # Each item is one row of a kernel's window, so that it is copied in one move.
        count = image.size // channels - side + 1
        runs = np.ndarray(count, f"V{side * channels}", image.data, strides=(channels,))
        places = pixels.numpy()
        corners = places + places // (width - side + 1) * (side - 1)
        corners = np.resize(corners, (-(-len(corners) // _RUN), _RUN))
        windows = torch.from_numpy(
            runs[corners[..., None] + np.arange(side) * width].view(np.uint8)
        )
        result = self.to_floats(windows[None].permute(0, 3, 1, 2))
        return result[0].flatten(1).T[: len(pixels)]

    def _arranged(self, weight: Tensor) -> Tensor:
        return weight.permute(0, 2, 3, 1).flatten(1)[:, :, None, None].contiguous()


def _rounded_keeping_kernel_sums(weight: Tensor) -> Tensor:
    """Round to whole numbers so that each kernel's sum is rounded too.

    Neighbouring pixels are alike, so an error in that sum matters most.
    """
    exact = weight.flatten(2)
    rounded = exact.round()
    errors = exact - rounded
    missing = errors.sum(dim=2, keepdim=True).round()
    ranks = (errors * -missing).argsort(dim=2).argsort(dim=2)
    return (rounded + missing.sign() * (ranks < missing.abs())).view(weight.shape)
