"""What SwinIR, HAT and both MambaIRs share: residual groups of blocks, and the reconstruction."""

from __future__ import annotations

from collections.abc import Callable

from torch import Tensor, nn

from ...generator import Generator
from ...layers import Residual, convolution, pixel_shuffle_upsampler

_BLOCKS_PER_GROUP = 6
_MAX_HEADS, _MIN_HEAD_WIDTH = 6, 10
_MAX_UPSAMPLER_WIDTH = 64


class RestorationNet(Generator):
    """Extracts features at the input's size, and enlarges them by sub-pixel convolutions."""

    default_recipe = "swinir"
    overlap, longest_step = 16, 128
    features: nn.Module
    """Maps (N, bands, H, W) to (N, width, H, W). Each subclass builds its own."""

    def __init__(
        self, scale: int, bands: int, width: int, blocks: int, residual: bool | None
    ) -> None:
        super().__init__(scale, bands, residual, width=width, blocks=blocks)
        narrow = min(width, _MAX_UPSAMPLER_WIDTH)
        self.reconstruction = nn.Sequential(
            convolution(width, narrow),
            nn.LeakyReLU(inplace=True),
            pixel_shuffle_upsampler(narrow, scale, nn.Identity),
            self.output_layer(convolution(narrow, bands)),
        )

    def enlarge(self, centred: Tensor) -> Tensor:
        """Apply the layers to (N, bands, H, W) values around zero, giving `scale` times H and W."""
        result: Tensor = self.reconstruction(self.features(centred))
        return result


class OnTokens(nn.Sequential):
    """Layers that take (N, H, W, C), applied to (N, C, H, W)."""

    def forward(self, features: Tensor) -> Tensor:
        """Return the layers' output as (N, C, H, W)."""
        tokens = features.permute(0, 2, 3, 1)
        for layer in self:
            tokens = layer(tokens)
        return tokens.permute(0, 3, 1, 2)


class OnImages(nn.Sequential):
    """Layers that take (N, C, H, W), applied to (N, H, W, C)."""

    def forward(self, tokens: Tensor) -> Tensor:
        """Return the layers' output as (N, H, W, C)."""
        features = tokens.permute(0, 3, 1, 2)
        for layer in self:
            features = layer(features)
        return features.permute(0, 2, 3, 1)


def residual_groups(
    bands: int, width: int, blocks: int, block: Callable[[int], nn.Module]
) -> nn.Sequential:
    """Return SwinIR's feature extraction, from (N, bands, H, W) to (N, width, H, W).

    `block` builds the block at a position in its group, which maps (N, H, W, width) to the same.
    """
    groups = (
        Residual(OnTokens(*map(block, range(depth))), convolution(width, width))
        for depth in group_depths(blocks)
    )
    first_norm, last_norm = (OnTokens(nn.LayerNorm(width)) for _ in range(2))
    deep = Residual(first_norm, *groups, last_norm, convolution(width, width))
    for layer in deep.modules():
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=0.02)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return nn.Sequential(convolution(bands, width), deep)


def group_depths(blocks: int) -> list[int]:
    """Return how many blocks each residual group has: six, and what is left in the last."""
    return [min(left, _BLOCKS_PER_GROUP) for left in range(blocks, 0, -_BLOCKS_PER_GROUP)]


def head_count(width: int) -> int:
    """Return the most attention heads, up to six, that divide `width` into parts of 10 or more."""
    counts = range(1, min(width // _MIN_HEAD_WIDTH, _MAX_HEADS) + 1)
    return max((count for count in counts if width % count == 0), default=1)
