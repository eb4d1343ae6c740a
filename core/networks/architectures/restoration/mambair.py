"""MambaIR (Guo et al., 2024): selective scans in four directions, and channel attention."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...layers import convolution
from .base import OnImages, RestorationNet, residual_groups
from .state_space import SelectiveStateSpace


class MambaIR(RestorationNet):
    """`blocks` residual state-space blocks of `width` channels."""

    def __init__(
        self,
        scale: int,
        bands: int,
        width: int = 180,
        blocks: int = 36,
        residual: bool | None = None,
    ) -> None:
        super().__init__(scale, bands, width, blocks, residual)
        self.features = residual_groups(bands, width, blocks, lambda _: _Block(width))


class VisionStateSpace(nn.Module):
    """Scans an image by rows and by columns, each both ways, and gates the sum of the four."""

    def __init__(self, width: int) -> None:
        super().__init__()
        inner = 2 * width
        self.expand = nn.Linear(width, 2 * inner, bias=False)
        self.local = OnImages(nn.Conv2d(inner, inner, 3, padding=1, groups=inner), nn.SiLU())
        self.state_space = SelectiveStateSpace(inner, math.ceil(width / 16), directions=4)
        self.norm = nn.LayerNorm(inner)
        self.project = nn.Linear(inner, width, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        """Map (N, H, W, width) to the same shape."""
        values, gates = self.expand(tokens).chunk(2, dim=3)
        scanned = self.norm(self.scan_image(self.local(values)))
        result: Tensor = self.project(scanned * functional.silu(gates))
        return result

    def scan_image(self, tokens: Tensor) -> Tensor:
        """Return the sum of the four directions' scans of (N, H, W, C), in the same shape."""
        grid = tokens.permute(1, 2, 0, 3)
        onward = torch.stack([grid.flatten(0, 1), grid.transpose(0, 1).flatten(0, 1)], dim=2)
        onward, back = self.state_space(torch.cat([onward, onward.flip(0)], dim=2)).chunk(2, dim=2)
        by_rows, by_columns = (onward + back.flip(0)).unbind(2)
        rows, columns = grid.shape[:2]
        by_columns = by_columns.unflatten(0, (columns, rows)).transpose(0, 1)
        total: Tensor = by_rows.unflatten(0, (rows, columns)) + by_columns
        return total.permute(2, 0, 1, 3)


class _ChannelAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = max(width // 30, 1)
        squeeze, excite = convolution(width, narrow, 1), convolution(narrow, width, 1)
        self.gates = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), squeeze, nn.ReLU(), excite, nn.Sigmoid()
        )

    def forward(self, features: Tensor) -> Tensor:
        gates: Tensor = self.gates(features)
        return features * gates


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = max(width // 3, 1)
        local = convolution(width, narrow), nn.GELU(), convolution(narrow, width)
        self.branches = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), branch)
            for branch in (VisionStateSpace(width), OnImages(*local, _ChannelAttention(width)))
        )
        self.skip_scales = nn.Parameter(torch.ones(2, width))

    def forward(self, tokens: Tensor) -> Tensor:
        for branch, skip_scale in zip(self.branches, self.skip_scales):
            tokens = tokens * skip_scale + branch(tokens)
        return tokens
