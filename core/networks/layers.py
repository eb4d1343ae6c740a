"""Layers that several architectures share."""

from __future__ import annotations

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional

MID_GREY = 0.5
"""Subtracted from the input and added to the output, so that the layers work around zero."""
DEVIATION = 0.25
"""About the standard deviation of a band that is stretched from its 1st to its 99th percentile."""


def convolution(inputs: int, outputs: int, size: int = 3) -> nn.Conv2d:
    """Return a convolution of `size` x `size`, zero-padded to keep the image's shape."""
    return nn.Conv2d(inputs, outputs, size, padding=size // 2)


def zeroed(layer: nn.Conv2d) -> nn.Conv2d:
    """Set a layer's weights and bias to zero, and return it."""
    for weights in layer.parameters():
        nn.init.zeros_(weights)
    return layer


def pad_to_multiple(pixels: Tensor, multiple: int) -> Tensor:
    """Repeat the last row and column of (N, C, H, W) until H and W are multiples of `multiple`."""
    rows, columns = (-side % multiple for side in pixels.shape[2:])
    return functional.pad(pixels, (0, columns, 0, rows), "replicate") if rows or columns else pixels


def prime_factors(scale: int) -> list[int]:
    """Return the prime factors of a scale from 1 to 10, smallest first: [2, 5] for 10."""
    factor = next((prime for prime in (2, 3, 5, 7) if scale % prime == 0), None)
    return [] if factor is None else [factor, *prime_factors(scale // factor)]


def pixel_shuffle_upsampler(
    width: int, scale: int, activation: Callable[[], nn.Module]
) -> nn.Sequential:
    """Return sub-pixel convolutions that enlarge `width` channels, one prime factor at a time."""
    return nn.Sequential(
        *(
            nn.Sequential(convolution(width, width * step**2), nn.PixelShuffle(step), activation())
            for step in prime_factors(scale)
        )
    )


def bicubic(pixels: Tensor, scale: int) -> Tensor:
    """Enlarge (N, C, H, W) by Catmull-Rom, which PyTorch uses only when asked to antialias."""
    return functional.interpolate(pixels, scale_factor=scale, mode="bicubic", antialias=True)


class Residual(nn.Sequential):
    """Layers whose result is added to their input."""

    def forward(self, features: Tensor) -> Tensor:
        """Return `features` plus the layers' output, which has the same shape."""
        residual = features
        for layer in self:
            residual = layer(residual)
        return features + residual


class GlobalAttention(nn.Module):
    """GAM: a gate across channels at each pixel, then a gate from two 7 x 7 convolutions."""

    def __init__(self, width: int, reduction: int = 4) -> None:
        super().__init__()
        narrow = max(width // reduction, 1)
        # A 1 x 1 convolution is the paper's perceptron over channels, without the transposes.
        self.channel = nn.Sequential(
            convolution(width, narrow, 1), nn.ReLU(), convolution(narrow, width, 1), nn.Sigmoid()
        )
        self.spatial = nn.Sequential(
            convolution(width, narrow, 7), nn.ReLU(), convolution(narrow, width, 7), nn.Sigmoid()
        )

    def forward(self, features: Tensor) -> Tensor:
        """Return (N, width, H, W) features multiplied by both gates."""
        gated: Tensor = features * self.channel(features)
        spatial: Tensor = self.spatial(gated)
        return gated * spatial


def attention(width: int, enabled: bool) -> nn.Module:
    """Return GAM for `width` channels if `enabled`, and otherwise the identity."""
    return GlobalAttention(width) if enabled else nn.Identity()
