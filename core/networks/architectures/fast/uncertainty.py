"""The network that predicts the error of each pixel of a shipped model's result."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from .backbone import Backbone, Conditioning, ModulatedConv, SymmetricWeight, mix_channels
from .symmetry import Layout, symmetric_init

SCALE = 4
MAX_SCALE = 10
CENTRES = 256
_STATISTICS = 5
_WIDTH, _BLOCKS, _BANDS = 32, 2, 4
_FLOOR = 0.01
"""In mean differences between neighbours: even flat ground may hide something."""


class UncertaintyNet(Backbone):
    """Predicts the mean absolute error of a x4 result from its input.

    The error has two parts. One is shared by the bands along an edge, and is linear in the
    features. The other is each band's own fine texture, and follows the features' magnitude.
    """

    widths: Tensor
    """By scale, the factor from the predicted error to half the width of the 90 % interval."""
    centres: Tensor
    """The (`CENTRES`, 5) points of a kernel regression that corrects `widths` for a whole scene."""
    bandwidths: Tensor
    coefficients: Tensor

    def __init__(self) -> None:
        super().__init__(SCALE, _BANDS, _WIDTH, _BLOCKS)
        self.sizes = SymmetricWeight(_WIDTH, _WIDTH, 3, 3, layout=Layout())
        self.shared = ModulatedConv(_WIDTH, _BANDS * SCALE**2, cells=SCALE)
        self.own = ModulatedConv(_WIDTH, _BANDS * SCALE**2, cells=SCALE)
        for head in (self.shared, self.own):
            start = torch.randn_like(head.kernel.weight) * 0.02
            head.kernel.weight.data = symmetric_init(start, Layout(cells=SCALE))
        self.register_buffer("widths", torch.ones(MAX_SCALE + 1))
        self.register_buffer("centres", torch.zeros(CENTRES, _STATISTICS))
        self.register_buffer("bandwidths", torch.ones(_STATISTICS))
        self.register_buffer("coefficients", torch.zeros(CENTRES))

    def kernel(self, statistics: Tensor) -> Tensor:
        """Return the (N, `CENTRES`) nearness of scenes' (N, 5) `UncertaintyModel.statistics`."""
        distances = (statistics[:, None] - self.centres) / self.bandwidths
        return torch.exp(-distances.square().sum(dim=2) / 2)

    def width(self, statistics: Tensor, scale: int) -> float:
        """Return the factor of `widths` for a scene with these five statistics.

        A scene unlike any that it was calibrated on gets no correction.
        """
        correction = self.kernel(statistics.to(self.centres)[None]) @ self.coefficients
        return float(self.widths[scale] * correction.exp())

    def forward(self, pixels: Tensor, conditioning: Tensor, valid: Tensor | None = None) -> Tensor:
        """Map (N, 4, H, W) pixels to the (N, 4, H * 4, W * 4) expected error, in the same units."""
        scene = Conditioning.of(conditioning, self.bands)
        eye = torch.eye(SCALE**2, device=conditioning.device)[None]
        features = self.features(pixels, scene, valid)
        sizes = features.abs()
        sizes = sizes + functional.conv2d(sizes, self.sizes(), padding=1).relu_()
        unmixing = torch.kron(scene.unmixing.contiguous(), eye)
        shared = self.shared(features, scene, unmixing)
        own = self.own(sizes, scene)
        variance = shared.square() + mix_channels(own.square(), unmixing.square().to(own.dtype))
        return functional.pixel_shuffle((variance + _FLOOR**2).sqrt(), SCALE).float()
