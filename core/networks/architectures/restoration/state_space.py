"""Mamba's selective state-space layer (Gu and Dao, 2023), which both MambaIRs are built on."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...ops.selective_scan import selective_scan

STATES = 16
"""How many states each channel has."""
_INITIAL_TIME_STEPS = (0.001, 0.1)


class SelectiveStateSpace(nn.Module):
    """A state-space model for each of `directions`, whose time step, B and C follow its input.

    `rank` is that of the projection from the `channels` to their time steps.
    """

    def __init__(self, channels: int, rank: int, directions: int) -> None:
        super().__init__()
        self._sizes = [rank, STATES, STATES]
        self.projection = _uniform_matrices(directions, channels, sum(self._sizes))
        self.to_time_steps = _uniform_matrices(directions, rank, channels)
        time_steps = torch.empty(directions, channels).uniform_(*map(math.log, _INITIAL_TIME_STEPS))
        # The bias is the inverse of the softplus of each time step.
        self.time_step_bias = nn.Parameter(time_steps.exp().expm1().log())
        log_rates = torch.arange(1.0, STATES + 1).log()[:, None]
        self.log_rates = nn.Parameter(log_rates.repeat(directions, 1, channels))
        self.skip = nn.Parameter(torch.ones(directions, channels))

    def forward(self, tokens: Tensor, prompts: Tensor | None = None) -> Tensor:
        """Scan (steps, N, directions, channels) along its first axis, into the same shape.

        `prompts`, as (steps, N, directions, states), is added to each step's C.
        """
        projected = torch.einsum("tndc,dcp->tndp", tokens, self.projection)
        low_rank, writes, reads = projected.split(self._sizes, dim=3)
        time_steps = torch.einsum("tndr,drc->tndc", low_rank, self.to_time_steps)
        time_steps = functional.softplus(time_steps + self.time_step_bias)
        by_step = (
            tokens * time_steps,
            time_steps,
            writes,
            reads if prompts is None else reads + prompts,
        )
        rates = self.log_rates.exp().repeat(tokens.shape[1], 1, 1)
        inputs, time_steps, writes, reads = (part.flatten(1, 2) for part in by_step)
        outputs = selective_scan(inputs, time_steps, writes, reads, rates)
        return outputs.view(tokens.shape).addcmul(tokens, self.skip)


def _uniform_matrices(count: int, inputs: int, outputs: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(count, inputs, outputs).uniform_(-1, 1) / math.sqrt(inputs))
