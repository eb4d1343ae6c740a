"""The forest paper's generator: multi-scale residual blocks, all of whose outputs are fused."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from ..generator import Generator
from ..layers import Residual, convolution, pixel_shuffle_upsampler


class _TwoScales(nn.Module):
    """A 3 x 3 and a 5 x 5 view of the same features, side by side."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.views = nn.ModuleList(
            nn.Sequential(convolution(width, width, size), nn.PReLU()) for size in (3, 5)
        )

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([view(features) for view in self.views], dim=1)


class MultiScaleNet(Generator):
    """`blocks` multi-scale residual blocks of `width` channels."""

    default_recipe = "forest"

    def __init__(
        self,
        scale: int,
        bands: int,
        width: int = 64,
        blocks: int = 16,
        residual: bool | None = None,
    ) -> None:
        super().__init__(scale, bands, residual, width=width, blocks=blocks)
        self.head = nn.Sequential(convolution(bands, width, 9), nn.PReLU())
        self.blocks = nn.ModuleList(
            Residual(_TwoScales(width), _TwoScales(2 * width), convolution(4 * width, width, 1))
            for _ in range(blocks)
        )
        self.tail = nn.Sequential(
            convolution((blocks + 1) * width, width, 1),
            convolution(width, width),
            pixel_shuffle_upsampler(width, scale, nn.PReLU),
            self.output_layer(convolution(width, bands, 9)),
        )

    def enlarge(self, centred: Tensor) -> Tensor:
        """Apply the layers to (N, bands, H, W) values around zero, giving `scale` times H and W."""
        levels = [self.head(centred)]
        for block in self.blocks:
            levels.append(block(levels[-1]))
        result: Tensor = self.tail(torch.cat(levels, dim=1))
        return result
