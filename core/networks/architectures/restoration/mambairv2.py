"""MambaIRv2 (Guo et al., 2025): window attention, and one scan through pixels sorted by class."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...layers import Residual
from .base import OnImages, RestorationNet, head_count, residual_groups
from .state_space import STATES, SelectiveStateSpace

WINDOW = 16
"""The side of an attention window, in pixels."""
_PROMPTS, _PROMPT_RANK = 128, 64


class MambaIRv2(RestorationNet):
    """`blocks` attentive state-space blocks of `width` channels. The default is the base size."""

    size_multiple = WINDOW

    def __init__(
        self,
        scale: int,
        bands: int,
        width: int = 174,
        blocks: int = 36,
        residual: bool | None = None,
    ) -> None:
        super().__init__(scale, bands, width, blocks, residual)
        self.features = residual_groups(
            bands, width, blocks, lambda position: _Block(width, shifted=position % 2 == 1)
        )


class WindowAttention(nn.Module):
    """Self-attention within windows, with a learned bias for each offset between two pixels.

    With `shifted`, the windows are moved by half their side.
    """

    def __init__(self, width: int, shifted: bool) -> None:
        super().__init__()
        self._heads, self._shift = head_count(width), WINDOW // 2 if shifted else 0
        self.expand, self.project = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.offset_bias = nn.Parameter(0.02 * torch.randn(self._heads, (2 * WINDOW - 1) ** 2))

    def forward(self, tokens: Tensor) -> Tensor:
        """Map (N, H, W, width) to the same shape. H and W are multiples of `WINDOW`."""
        count, rows, columns, width = tokens.shape
        windows = self._windows(self.expand(tokens)).unflatten(3, (3, self._heads, -1))
        queries, keys, values = windows.permute(3, 0, 1, 4, 2, 5).flatten(2, 3)
        bias = self._bias(rows, columns).flatten(0, 1)[None].to(queries.dtype)
        attended = functional.scaled_dot_product_attention(queries, keys, values, bias)
        grid = rows // WINDOW, columns // WINDOW
        attended = attended.reshape(count, *grid, self._heads, WINDOW, WINDOW, -1)
        joined = attended.permute(0, 1, 4, 2, 5, 3, 6).reshape(count, rows, columns, width)
        result: Tensor = self.project(joined.roll((self._shift, self._shift), (1, 2)))
        return result

    def _windows(self, tokens: Tensor) -> Tensor:
        """Shift (N, H, W, C) cyclically, and cut it into (N, windows, pixels, C)."""
        shifted = tokens.roll((-self._shift, -self._shift), (1, 2))
        cut: Tensor = shifted.unflatten(2, (-1, WINDOW)).unflatten(1, (-1, WINDOW))
        return cut.transpose(2, 3).flatten(3, 4).flatten(1, 2)

    def _bias(self, rows: int, columns: int) -> Tensor:
        """Return (windows, heads, pixels, pixels), which also parts opposite edges of the image."""
        device = self.offset_bias.device
        down, across, side = (torch.arange(n, device=device) for n in (rows, columns, WINDOW))
        positions = (side[:, None] * (2 * WINDOW - 1) + side).flatten()
        bias = self.offset_bias[:, positions[:, None] - positions + positions[-1]]
        wrapped = 2 * (down[:, None] < self._shift) + (across < self._shift)
        parts = self._windows(wrapped[None, ..., None])[0]
        return torch.where((parts == parts.mT)[:, None], bias, -torch.inf)


class AttentiveStateSpace(nn.Module):
    """Gives each pixel a class, and scans the pixels class by class, with that class's prompt.

    In training the class is sampled, which lets gradients reach it. In use it is the most likely.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        inner, narrow = 2 * width, max(width // 3, 1)
        self.classifier = nn.Sequential(
            nn.Linear(width, narrow), nn.GELU(), nn.Linear(narrow, _PROMPTS)
        )
        self.prompt_factors = nn.ParameterList(
            torch.empty(rows, columns).uniform_(-1, 1) / rows
            for rows, columns in ((_PROMPTS, _PROMPT_RANK), (_PROMPT_RANK, STATES))
        )
        self.expand = nn.Linear(width, inner)
        self.gate = OnImages(nn.Conv2d(inner, inner, 3, padding=1, groups=inner), nn.Sigmoid())
        self.state_space = SelectiveStateSpace(inner, math.ceil(inner / 16), directions=1)
        self.project = nn.Sequential(nn.LayerNorm(inner), nn.Linear(inner, width))

    def forward(self, tokens: Tensor) -> Tensor:
        """Map (N, H, W, width) to the same shape."""
        logits = self.classifier(tokens).flatten(1, 2).float()
        pool = self.prompt_factors[0] @ self.prompt_factors[1]
        if self.training:
            chosen = functional.gumbel_softmax(logits, hard=True)
            classes, prompts = chosen.argmax(dim=2), chosen @ pool
        else:
            classes = logits.argmax(dim=2)
            prompts = pool[classes]
        values = self.expand(tokens)
        values = (values * self.gate(values)).flatten(1, 2)
        order = classes.argsort(dim=1, stable=True)[..., None]
        by_class = (part.take_along_dim(order, 1).transpose(0, 1) for part in (values, prompts))
        scanned = self.state_space(*(part[:, :, None] for part in by_class))[:, :, 0]
        in_place = scanned.transpose(0, 1).take_along_dim(order.argsort(dim=1), 1)
        result: Tensor = self.project(in_place).view(tokens.shape)
        return result


class _Block(nn.Module):
    def __init__(self, width: int, shifted: bool) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(Residual(nn.LayerNorm(width), mixer), _feed_forward(width))
            for mixer in (WindowAttention(width, shifted), AttentiveStateSpace(width))
        )
        self.skip_scales = nn.Parameter(torch.full((2, width), 1e-4))

    def forward(self, tokens: Tensor) -> Tensor:
        for branch, skip_scale in zip(self.branches, self.skip_scales):
            tokens = tokens * skip_scale + branch(tokens)
        return tokens


def _feed_forward(width: int) -> nn.Module:
    inner = 2 * width
    local = Residual(OnImages(nn.Conv2d(inner, inner, 5, padding=2, groups=inner), nn.GELU()))
    return Residual(
        nn.LayerNorm(width), nn.Linear(width, inner), nn.GELU(), local, nn.Linear(inner, width)
    )
