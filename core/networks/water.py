"""The water network: a small U-Net on spectral and local-contrast features."""

from __future__ import annotations

from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

ROLES = ("blue", "green", "red", "nir", "swir16")
"""The bands that it takes, in order. Any may be absent."""
SUBPIXELS = 4
"""How many times finer than the input the water mask is."""
STRIDE = 8
"""Inputs' sides must be multiples of this, and tiles join if they start at multiples of it."""
HALO = 48
"""How far, in pixels, the result for an aligned tile depends on its surroundings."""
HEAD_HALO = 2
"""Results within this many pixels of the edge of a `crop` differ from those without one."""
COARSE_METRES = 18
"""From this pixel size up, a lake of one pixel matters."""
MAX_COLOUR_METRES = 3.0
"""In coarser pixels, visible bands alone cannot tell water from land."""
CONTEXT_SIZE = 3 * len(ROLES) + 3
"""The context holds each band's presence, dark level and span; then whether values are
reflectance, whether they are 8-bit, and the logarithm of the pixel size over 10 m."""

_BAND_PAIRS = ((3, 1), (4, 1), (3, 2), (0, 1), (2, 1), (4, 3))
_FEATURES = 26


class WaterNetwork(nn.Module):
    """Predicts a sub-pixel water mask, whether each pixel holds water, and whether it is cloud."""

    def __init__(self) -> None:
        super().__init__()
        self.modulation = nn.Sequential(nn.Linear(CONTEXT_SIZE, 32), nn.SiLU(), nn.Linear(32, 64))
        self.spectral = nn.Conv2d(_FEATURES, 32, 1)
        self.stem = nn.Sequential(nn.Conv2d(32, 16, 1), nn.ReLU(True), _Residual(16, "zeros"))
        self.down = nn.ModuleList(
            [
                nn.Sequential(nn.Conv2d(16, 24, 2, 2), nn.ReLU(True), _Residual(24)),
                nn.Sequential(nn.Conv2d(24, 32, 2, 2), nn.ReLU(True), _Residual(32)),
                nn.Sequential(
                    nn.Conv2d(32, 48, 2, 2), nn.ReLU(True), _Residual(48), _Residual(48, dilation=2)
                ),
            ]
        )
        self.up = nn.ModuleList(
            [
                nn.Conv2d(48, 32, 1),
                nn.Sequential(nn.ReLU(True), _Residual(32), nn.Conv2d(32, 24, 1)),
                nn.Sequential(nn.ReLU(True), nn.Conv2d(24, 16, 1)),
            ]
        )
        self.head = nn.Sequential(
            nn.ReLU(True),
            _Residual(16, "zeros"),
            _Residual(16, "zeros"),
            nn.Conv2d(16, SUBPIXELS**2 + 2, 1),
        )

    def forward(
        self,
        image: Tensor,
        valid: Tensor,
        context: Tensor,
        crop: tuple[slice, slice] = (slice(None),) * 2,
    ) -> tuple[Tensor, ...]:
        """Return logits: of water in each sub-pixel, of water in the pixel, and of cloud.

        `image` is (N, 5, H, W) in reflectance or like it, `valid` (N, 1, H, W) of 0 and 1, and
        `context` (N, CONTEXT_SIZE). The results are (N, 16, H, W), in the order of
        `pixel_shuffle`, and twice (N, 1, H, W). The first says where the shore lies, given that
        there is water within a pixel; only the second says whether there is. With `crop`, the
        costly last layers run only on those rows and columns.
        """
        present, dark, span, flags = context.split([len(ROLES)] * 3 + [3], 1)
        levels = [(torch.log(level.clamp(min=0) + 0.02) + 2.5) * present for level in (dark, span)]
        modulation = self.modulation(torch.cat([present, *levels, flags], 1))
        gain, bias = modulation[:, None].chunk(2, 2)
        features = _features(image, valid, *(x[..., None, None] for x in (present, dark, span)))
        # With the modulation folded into the weights, one product also puts the channels last.
        weights = self.spectral.weight.flatten(1).T * (1 + gain)
        bias = bias + self.spectral.get_parameter("bias") * (1 + gain)
        x = torch.baddbmm(bias, features.flatten(2).mT, weights)
        x = self.stem(x.relu_().unflatten(1, image.shape[2:]).permute(0, 3, 1, 2))
        skips = []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for up in self.up:
            x = functional.interpolate(up(x), scale_factor=2.0).add_(skips.pop())
        return tuple(self.head(x[(..., *crop)]).split([SUBPIXELS**2, 1, 1], 1))


class _Residual(nn.Module):
    """Adds a rectified 3 x 3 convolution to its input."""

    def __init__(self, width: int, padding: str = "replicate", dilation: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, 1, dilation, dilation)
        self.conv.padding_mode = padding  # type: ignore[assignment]

    def forward(self, x: Tensor) -> Tensor:
        return x + functional.relu(self.conv(x), inplace=True)


def _features(image: Tensor, valid: Tensor, present: Tensor, dark: Tensor, span: Tensor) -> Tensor:
    """Return (N, 26, H, W) features, which are 0 for absent bands and invalid pixels."""
    # A lone pond can be darker than the scene's dark level, and so lie below 0.
    stretched = (image - dark).div_(span).clamp_(-0.5, 8).mul_(present)
    absolute = image.clamp(0, 2).add_(0.01).log_().add_(2.5).mul_(present)
    relative = stretched.clamp(min=0).add_(0.04).log_().add_(1.2).mul_(present)
    ratios = [
        (logs[:, a, None] - logs[:, b, None]).mul_(2 * present[:, a, None] * present[:, b, None])
        for logs, pairs in ((absolute, _BAND_PAIRS), (relative, _BAND_PAIRS[:3]))
        for a, b in pairs
    ]
    # The shore is sharpest in near infrared; without that, the visible bands stand in.
    visible = stretched[:, :3].mean(1, keepdim=True)
    sharpest = torch.lerp(visible, stretched[:, 3:4], present[:, 3:4])
    levels = torch.cat([sharpest, stretched[:, 4:], visible], 1).mul_(valid)
    local_mean = box_sum(levels, 3).div_(box_sum(valid, 3).clamp_(min=1))
    contrast = (levels - local_mean).div_(local_mean.clamp_(min=0).add_(0.05)).clamp_(-1.5, 1)
    padded = functional.pad(levels[:, :1], (1, 1, 1, 1), mode="replicate")
    across, down = padded[..., 1:-1, :].diff(dim=3).abs_(), padded[..., 1:-1].diff(dim=2).abs_()
    roughness = across[..., 1:] + across[..., :-1] + down[..., 1:, :] + down[..., :-1, :]
    spatial = [
        levels[:, :2].clamp(max=1.5).mul_(2).sub_(1),
        contrast.mul_(3),
        roughness.add_(0.005).log_().add_(2).mul_(0.7),
    ]
    return torch.cat([absolute, relative, *ratios, *spatial, valid], 1).mul_(valid)


def box_sum(image: Tensor, radius: int) -> Tensor:
    """Return the sum over the square of 2 * `radius` + 1 pixels around each pixel.

    `image` and the result are (..., H, W). Pixels beyond the edges count as zero. `radius` is 1
    or more.
    """
    sums = functional.pad(image, (radius,) * 4)
    for axis in (-2, -1):
        first, second, *rest = (
            sums.narrow(axis, shift, image.shape[axis]) for shift in range(2 * radius + 1)
        )
        sums = reduce(Tensor.add_, rest, first + second)
    return sums
