"""EDSR (Lim et al., 2017), its baseline size: residual blocks with no batch normalisation."""

from __future__ import annotations

from torch import Tensor, nn

from ..generator import Generator
from ..layers import Residual, attention, convolution, pixel_shuffle_upsampler


class EDSR(Generator):
    """`blocks` residual blocks of `width` channels; `gam` adds global attention after them."""

    def __init__(
        self,
        scale: int,
        bands: int,
        width: int = 64,
        blocks: int = 16,
        gam: bool = False,
        residual: bool | None = None,
    ) -> None:
        super().__init__(scale, bands, residual, width=width, blocks=blocks, gam=gam)
        body = (
            Residual(convolution(width, width), nn.ReLU(inplace=True), convolution(width, width))
            for _ in range(blocks)
        )
        self.layers = nn.Sequential(
            convolution(bands, width),
            Residual(*body, attention(width, gam), convolution(width, width)),
            pixel_shuffle_upsampler(width, scale, nn.Identity),
            self.output_layer(convolution(width, bands)),
        )

    def enlarge(self, centred: Tensor) -> Tensor:
        """Apply the layers to (N, bands, H, W) values around zero, giving `scale` times H and W."""
        result: Tensor = self.layers(centred)
        return result
