"""The base class of the papers' generators, which can learn a residual over bicubic."""

from __future__ import annotations

from abc import ABC, abstractmethod

from torch import Tensor, nn

from .base import Network
from .layers import DEVIATION, MID_GREY, bicubic, pad_to_multiple, zeroed


class Generator(Network, ABC):
    """A network whose layers give the finer image or, with `residual`, what bicubic lacks of it.

    Without `residual` it is the network as published, which must first learn to reproduce its
    input. With it, it has the same weights, and equals bicubic until it is trained.
    """

    centre = MID_GREY
    """What the published network subtracts from its input and adds to its output."""

    def __init__(self, scale: int, bands: int, residual: bool | None, **settings: int) -> None:
        """A `residual` of None is off and stays out of `settings`, as in release 0.1.0's files."""
        stated = {} if residual is None else {"residual": residual}
        super().__init__(scale, bands, **settings, **stated)
        self.residual = bool(residual)

    @abstractmethod
    def enlarge(self, centred: Tensor) -> Tensor:
        """Apply the layers to (N, bands, H, W) values around zero, giving `scale` times H and W."""

    def forward(self, pixels: Tensor) -> Tensor:
        """Super-resolve (N, bands, H, W), stretched to about 0 to 1. The result is float32."""
        if not self.residual:
            return self._enlarge_any_size(pixels - self.centre).float() + self.centre
        detail = self._enlarge_any_size((pixels - MID_GREY) / DEVIATION)
        return bicubic(pixels, self.scale).add(detail, alpha=DEVIATION)

    def output_layer(self, layer: nn.Conv2d) -> nn.Conv2d:
        """Return the network's last layer, with its weights set to zero if it gives a residual."""
        return zeroed(layer) if self.residual else layer

    def _enlarge_any_size(self, centred: Tensor) -> Tensor:
        rows, columns = (side * self.scale for side in centred.shape[2:])
        return self.enlarge(pad_to_multiple(centred, self.size_multiple))[..., :rows, :columns]
