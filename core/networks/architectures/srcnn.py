"""SRCNN (Dong et al., 2014): three convolutions, 9-5-5, over the bicubic enlargement."""

from __future__ import annotations

from torch import Tensor, nn

from ..generator import Generator
from ..layers import bicubic, convolution


class SRCNN(Generator):
    """Three convolutions of `width`, half of `width` and `bands` channels."""

    overlap = 16

    def __init__(
        self, scale: int, bands: int, width: int = 64, residual: bool | None = None
    ) -> None:
        super().__init__(scale, bands, residual, width=width)
        narrow = max(width // 2, 1)
        self.layers = nn.Sequential(
            convolution(bands, width, 9),
            nn.ReLU(inplace=True),
            convolution(width, narrow, 5),
            nn.ReLU(inplace=True),
            self.output_layer(convolution(narrow, bands, 5)),
        )

    def enlarge(self, centred: Tensor) -> Tensor:
        """Apply the layers to (N, bands, H, W) values around zero, giving `scale` times H and W."""
        result: Tensor = self.layers(bicubic(centred, self.scale))
        return result
