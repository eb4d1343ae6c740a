"""The discriminators: SRGAN's, with the forest paper's changes to it, and Real-ESRGAN's U-Net."""

from __future__ import annotations

import math
from collections.abc import Collection

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm

from .layers import MID_GREY, attention, convolution

_SLOPE = 0.2
_STAGES = 4
_MAX_POOLED_SIDE = 6
"""What the published patch of 96 pixels is reduced to. Larger ones are pooled to it."""


class GhostConvolution(nn.Module):
    """Half of the channels come from a convolution, and the rest from filtering each of those."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        half = math.ceil(outputs / 2)
        self.outputs = outputs
        self.primary = nn.Conv2d(inputs, half, 3, stride, padding=1)
        self.cheap = nn.Conv2d(half, half, 3, padding=1, groups=half)

    def forward(self, features: Tensor) -> Tensor:
        """Map (N, inputs, H, W) to (N, outputs, H / stride, W / stride)."""
        primary = self.primary(features)
        return torch.cat((primary, self.cheap(primary)), dim=1)[:, : self.outputs]


class MetaAconC(nn.Module):
    """The Meta-ACONC activation: a smooth maximum of two learned slopes.

    How sharp the maximum is in each channel is predicted from the image's mean features.
    """

    def __init__(self, width: int, reduction: int = 16) -> None:
        super().__init__()
        narrow = max(width // reduction, reduction)
        self.slopes = nn.Parameter(torch.randn(2, width, 1, 1))
        self.switch = nn.Sequential(
            nn.Linear(width, narrow), nn.Linear(narrow, width), nn.Sigmoid()
        )

    def forward(self, features: Tensor) -> Tensor:
        """Apply the activation to (N, width, H, W) features."""
        beta = self.switch(features.mean(dim=(2, 3)))[..., None, None]
        first, second = self.slopes.to(features.dtype)
        gap = features * (first - second)
        return torch.addcmul(features * second, gap, torch.sigmoid(beta * gap))


class Discriminator(nn.Module):
    """Tells real images of `side` x `side` pixels from generated ones.

    `parts` may hold "ghost" (Ghost convolutions), "acon" (Meta-ACONC) and "gam" (global attention).
    With none, this is SRGAN's discriminator.
    """

    def __init__(self, bands: int, side: int, width: int = 64, parts: Collection[str] = ()) -> None:
        super().__init__()
        self.features = nn.Sequential()
        inputs = bands
        for depth in range(2 * _STAGES):
            outputs, stride = width << depth // 2, 1 + depth % 2
            self.features.append(
                GhostConvolution(inputs, outputs, stride)
                if "ghost" in parts
                else nn.Conv2d(inputs, outputs, 3, stride, padding=1)
            )
            if depth:
                self.features.append(nn.BatchNorm2d(outputs))
            self.features.append(MetaAconC(outputs) if "acon" in parts else nn.LeakyReLU(_SLOPE))
            inputs = outputs
        self.features.append(attention(inputs, "gam" in parts))
        pooled_side = min(math.ceil(side / 2**_STAGES), _MAX_POOLED_SIDE)
        self.verdict = nn.Sequential(
            nn.AdaptiveAvgPool2d(pooled_side),
            nn.Flatten(),
            nn.Linear(inputs * pooled_side**2, 2 * inputs),
            nn.LeakyReLU(_SLOPE),
            nn.Linear(2 * inputs, 1),
        )

    def forward(self, pixels: Tensor) -> Tensor:
        """Map (N, bands, side, side), stretched to about 0 to 1, to (N,) logits of being real."""
        logits: Tensor = self.verdict(self.features(pixels - MID_GREY))
        return logits[:, 0].float()


class UNetDiscriminator(nn.Module):
    """Real-ESRGAN's discriminator: a U-Net with spectral normalisation, which judges each pixel."""

    def __init__(self, bands: int, width: int = 64) -> None:
        super().__init__()

        def layer(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
            weights = nn.Conv2d(inputs, outputs, size, stride, padding=1, bias=False)
            return nn.Sequential(spectral_norm(weights), nn.LeakyReLU(_SLOPE))

        widths = [width << level for level in range(3)]
        self.first = nn.Sequential(convolution(bands, width), nn.LeakyReLU(_SLOPE))
        self.encoder = nn.ModuleList(layer(own, 2 * own, 4, 2) for own in widths)
        self.decoder = nn.ModuleList(layer(2 * own, own) for own in reversed(widths))
        self.last = nn.Sequential(layer(width, width), layer(width, width), convolution(width, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        """Map (N, bands, H, W), stretched to about 0 to 1, to (N, H, W) logits of being real."""
        features, skips = self.first(pixels - MID_GREY), []
        for layer in self.encoder:
            skips.append(features)
            features = layer(features)
        for layer, skip in zip(self.decoder, reversed(skips)):
            enlarged = functional.interpolate(features, skip.shape[2:], mode="bilinear")
            features = layer(enlarged) + skip
        logits: Tensor = self.last(features)
        return logits[:, 0].float()
