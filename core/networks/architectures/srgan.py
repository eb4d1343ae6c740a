"""SRGAN's generator, SRResNet (Ledig et al., 2017)."""

from __future__ import annotations

from torch import Tensor, nn

from ..generator import Generator
from ..layers import Residual, attention, convolution, pixel_shuffle_upsampler


class SRResNet(Generator):
    """`blocks` residual blocks with batch normalisation; `gam` adds global attention after them."""

    default_recipe = "grassland-srgan"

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

        def conv_bn() -> nn.Module:
            return nn.Sequential(convolution(width, width), nn.BatchNorm2d(width))

        body = (Residual(conv_bn(), nn.PReLU(), conv_bn()) for _ in range(blocks))
        self.layers = nn.Sequential(
            convolution(bands, width, 9),
            nn.PReLU(),
            Residual(*body, attention(width, gam), conv_bn()),
            pixel_shuffle_upsampler(width, scale, nn.PReLU),
            self.output_layer(convolution(width, bands, 9)),
        )

    def enlarge(self, centred: Tensor) -> Tensor:
        """Apply the layers to (N, bands, H, W) values around zero, giving `scale` times H and W."""
        result: Tensor = self.layers(centred)
        return result
