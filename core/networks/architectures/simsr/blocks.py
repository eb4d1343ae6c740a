"""SIMSR's state-space blocks.

The weights of all blocks are held stacked, so that folding and casting them takes a few
operations in all. On a GPU a small image's time is mostly that of launching operations.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...route import Route
from .shift import OmniShift, depthwise

Scan = Callable[[Tensor, Tensor, Route], Tensor]

_GATE_GROUPS, _ATTENTION_REDUCTION = 4, 4
_RESIDUAL_SCALE = 0.2
_SHORTEST_MEMORY, _LONGEST_MEMORY = 0.5, 64.0
"""At initialisation, the range of steps over which the states decay to 1/e."""
_INITIAL_GATE_BIAS = -2.0
"""It lets in an eighth of the prototype."""


class Block(NamedTuple):
    """One block's weights, ready to use. Each pair is a matrix and its bias."""

    shift: Tensor | None
    mixing: tuple[Tensor, Tensor]
    injection: tuple[Tensor, Tensor] | None
    to_states: Tensor
    log_decays: Tensor
    gates: tuple[Tensor, Tensor]
    from_states: tuple[Tensor, Tensor]
    inner_scale: Tensor
    squeeze: tuple[Tensor, Tensor] | None
    excite: tuple[Tensor, Tensor] | None
    scale: Tensor

    def __call__(
        self, features: Tensor, pixel_prototypes: Tensor | None, route: Route, scan: Scan
    ) -> Tensor:
        """Apply the block to (N, H, W, C) features. `pixel_prototypes` is (N * H * W, C)."""
        convolved = features
        if self.shift is not None:
            convolved = depthwise(features.permute(0, 3, 1, 2), self.shift).permute(0, 2, 3, 1)
        tokens = shifted = functional.linear(convolved.flatten(0, 2), *self.mixing)
        if pixel_prototypes is not None and self.injection:
            gate = functional.linear(torch.cat([shifted, pixel_prototypes], dim=1), *self.injection)
            tokens = shifted.lerp(pixel_prototypes, gate.sigmoid_())
        inputs = functional.linear(tokens, self.to_states).view(-1, *self.log_decays.shape)
        fused = self._fuse_directions(scan(inputs, self.log_decays, route), features.shape[:3])
        modelled = shifted.addcmul(shifted, fused.tanh_() * self.inner_scale).view_as(features)
        if not (self.squeeze and self.excite):
            return features.addcmul(modelled, self.scale)
        summary = functional.linear(modelled.mean(dim=(1, 2), keepdim=True), *self.squeeze)
        attention = functional.linear(summary.relu(), *self.excite).sigmoid()
        return features.addcmul(modelled, attention * self.scale)

    def _fuse_directions(self, states: Tensor, shape: torch.Size) -> Tensor:
        """Gate each direction's states by a group of those of all directions, and project them."""
        matrix, bias = self.gates
        groups = len(matrix) // matrix.shape[1]
        grouped = states.unflatten(2, (groups, -1)).transpose(1, 2).reshape(*shape, -1)
        gates = functional.conv2d(grouped.permute(0, 3, 1, 2), matrix, bias, groups=groups)
        gates = gates.sigmoid_().permute(0, 2, 3, 1)
        gated = gates * grouped if gates.requires_grad else gates.mul_(grouped)
        return functional.linear(gated.flatten(0, 2), *self.from_states)


class _Linear(nn.Module):
    """One linear layer for each block."""

    def __init__(self, blocks: int, outputs: int, *inputs: int, bias: float = 0.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(_random_weights(blocks, outputs, *inputs))
        self.bias = nn.Parameter(torch.full((blocks, outputs), bias))

    def forward(self, dtype: torch.dtype) -> list[tuple[Tensor, Tensor]]:
        return list(zip(self.weight.to(dtype), self.bias.to(dtype)))


class Blocks(nn.Module):
    """The stacked weights of `count` blocks. Each scan direction has `width` states.

    With `injected`, each block blends the prototype of a pixel's class into its features.
    `shifted` gives it Omni-Shift, and `attentive` channel attention.
    """

    def __init__(
        self,
        count: int,
        width: int,
        directions: int,
        injected: bool,
        shifted: bool = True,
        attentive: bool = True,
    ) -> None:
        super().__init__()
        states, narrow = directions * width, max(width // _ATTENTION_REDUCTION, 1)
        self.shift = OmniShift(count, width) if shifted else None
        self.mixing = _Linear(count, width, width)
        self.injection = (
            _Linear(count, width, 2 * width, bias=_INITIAL_GATE_BIAS) if injected else None
        )
        self.to_states = nn.Parameter(_random_weights(count, states, width))
        log_rates = -torch.linspace(math.log(_SHORTEST_MEMORY), math.log(_LONGEST_MEMORY), width)
        self.log_rates = nn.Parameter(log_rates.repeat(count, directions, 1))
        self.gates = _Linear(count, states, states // math.gcd(width, _GATE_GROUPS), 1, 1)
        self.from_states = _Linear(count, width, states)
        self.inner_scale = nn.Parameter(torch.ones(count))
        self.squeeze = _Linear(count, narrow, width) if attentive else None
        self.excite = _Linear(count, width, narrow) if attentive else None
        self.scale = nn.Parameter(torch.full((count,), _RESIDUAL_SCALE))

    def forward(self, dtype: torch.dtype) -> list[Block]:
        """Return each block's weights, folded and cast to `dtype`, as a callable `Block`."""
        log_decays = -self.log_rates.exp()
        # A state is then a running mean, whose size does not depend on that of its region.
        to_states = self.to_states * -log_decays.expm1().flatten(1)[..., None]
        absent = [None] * len(self.scale)
        parts = zip(
            self.shift().to(dtype) if self.shift else absent,
            self.mixing(dtype),
            self.injection(dtype) if self.injection else absent,
            to_states.to(dtype),
            log_decays,
            self.gates(dtype),
            self.from_states(dtype),
            self.inner_scale.sigmoid().to(dtype),
            self.squeeze(dtype) if self.squeeze else absent,
            self.excite(dtype) if self.excite else absent,
            self.scale.to(dtype),
        )
        return [Block(*weights) for weights in parts]


def _random_weights(*shape: int) -> Tensor:
    """Return weights that keep the variance of their input, whose size is `shape[2]`."""
    return torch.randn(shape) / math.sqrt(shape[2])
