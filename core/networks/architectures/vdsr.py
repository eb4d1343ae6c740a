"""VDSR (Kim et al., 2016): twenty convolutions that correct the bicubic enlargement."""

from __future__ import annotations

from torch import Tensor, nn

from ..base import Network
from ..layers import MID_GREY, attention, bicubic, convolution, zeroed


class VDSR(Network):
    """`blocks` counts the convolutions between the first and the last."""

    overlap = 16

    def __init__(
        self, scale: int, bands: int, width: int = 64, blocks: int = 18, gam: bool = False
    ) -> None:
        super().__init__(scale, bands, width=width, blocks=blocks, gam=gam)
        hidden = [convolution(bands, width), *(convolution(width, width) for _ in range(blocks))]
        for layer in hidden:
            # PyTorch's default fades the signal out over twenty layers with no skips.
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        self.body = nn.Sequential(*(nn.Sequential(c, nn.ReLU(inplace=True)) for c in hidden))
        self.attention = attention(width, gam)
        self.tail = zeroed(convolution(width, bands))

    def forward(self, pixels: Tensor) -> Tensor:
        """Super-resolve (N, bands, H, W), stretched to about 0 to 1. The result is float32."""
        enlarged = bicubic(pixels, self.scale)
        correction: Tensor = self.tail(self.attention(self.body(enlarged - MID_GREY)))
        return enlarged + correction
