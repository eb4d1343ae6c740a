"""ESRGAN's generator (Wang et al., 2018): residual-in-residual dense blocks.

Its layers have the names of BasicSR's files, so that spandrel and others read its weights. Only
those of a network without `residual` give the same image there.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..generator import Generator
from ..layers import convolution, prime_factors

_SLOPE = 0.2
_RESIDUAL_SCALE = 0.2


class _DenseBlock(nn.Module):
    def __init__(self, width: int, growth: int) -> None:
        super().__init__()
        for depth in range(5):
            layer = convolution(width + depth * growth, growth if depth < 4 else width)
            # The paper starts these layers at a tenth of the usual size.
            nn.init.kaiming_normal_(layer.weight).detach().mul_(0.1)
            nn.init.zeros_(layer.get_parameter("bias"))
            self.add_module(f"conv{depth + 1}", layer)

    def forward(self, features: Tensor) -> Tensor:
        *growing, last = self.children()
        # The sum along 69 blocks stays in float32, which halves the noise of reduced precision.
        device_type = features.device.type
        autocast = torch.is_autocast_enabled(device_type)
        joined = features.to(torch.get_autocast_dtype(device_type)) if autocast else features
        for layer in growing:
            joined = torch.cat((joined, functional.leaky_relu_(layer(joined), _SLOPE)), dim=1)
        return features.float().add(last(joined), alpha=_RESIDUAL_SCALE)


class _ResidualInResidual(nn.Module):
    def __init__(self, width: int, growth: int) -> None:
        super().__init__()
        self.rdb1, self.rdb2, self.rdb3 = (_DenseBlock(width, growth) for _ in range(3))

    def forward(self, features: Tensor) -> Tensor:
        return features.add(self.rdb3(self.rdb2(self.rdb1(features))), alpha=_RESIDUAL_SCALE)


class RRDBNet(Generator):
    """ESRGAN's generator. Each dense layer adds half of `width` channels.

    `lakes` makes it the Landsat lakes paper's: it enlarges by the larger factor first, and has that
    paper's stretch, tiles and blend.
    """

    default_recipe = "grassland-esrgan"
    centre = 0.0

    def __init__(
        self,
        scale: int,
        bands: int,
        width: int = 64,
        blocks: int = 23,
        residual: bool | None = None,
        lakes: bool = False,
    ) -> None:
        variant = {"lakes": True} if lakes else {}
        super().__init__(scale, bands, residual, width=width, blocks=blocks, **variant)
        self._factors = sorted(prime_factors(scale * self.size_multiple), reverse=lakes)
        if lakes:
            self.default_recipe = "lakes"
            self.clipped_percentiles = (1.0, 95.0)
            self.longest_step, self.overlap, self.blend_sigma = 32, 16, 3.0
        growth = max(width // 2, 1)
        self.conv_first = convolution(bands * self.size_multiple**2, width)
        self.body = nn.Sequential(*(_ResidualInResidual(width, growth) for _ in range(blocks)))
        self.conv_body = convolution(width, width)
        for number, _ in enumerate(self._factors, 1):
            self.add_module(f"conv_up{number}", convolution(width, width))
        self.conv_hr = convolution(width, width)
        self.conv_last = self.output_layer(convolution(width, bands))

    def enlarge(self, centred: Tensor) -> Tensor:
        """Apply the layers to (N, bands, H, W) values around zero, giving `scale` times H and W."""
        features = self.conv_first(centred)
        features = features + self.conv_body(self.body(features))
        for number, factor in enumerate(self._factors, 1):
            enlarged = functional.interpolate(features, scale_factor=factor)
            features = self.get_submodule(f"conv_up{number}")(enlarged)
            features = functional.leaky_relu_(features, _SLOPE)
        result: Tensor = self.conv_last(functional.leaky_relu_(self.conv_hr(features), _SLOPE))
        return result


class RealESRGAN(RRDBNet):
    """Real-ESRGAN's generator (Wang et al., 2021).

    It is ESRGAN's, except that at x2 it folds each 2 x 2 pixels into channels and enlarges by 4.
    """

    default_recipe = "realesrgan"

    def __init__(
        self,
        scale: int,
        bands: int,
        width: int = 64,
        blocks: int = 23,
        residual: bool | None = None,
    ) -> None:
        self.size_multiple = 2 if scale == 2 else 1
        super().__init__(scale, bands, width, blocks, residual)

    def enlarge(self, centred: Tensor) -> Tensor:
        """Apply the layers to (N, bands, H, W) values around zero, giving `scale` times H and W."""
        return super().enlarge(functional.pixel_unshuffle(centred, self.size_multiple))
