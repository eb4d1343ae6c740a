"""Mamba's selective scan: a diagonal state-space scan whose decay and input change at each step.

On a GPU it is `kernels.selective_scan`. Here it is plain PyTorch, for everywhere else. Both work a
chunk of steps at a time, and keep only each chunk's initial state for the backward pass.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..flops import add_flops
from ..kernels import with_kernel

CHUNK = 32
"""How many steps' states are in memory at once."""


def selective_scan(
    inputs: Tensor, time_steps: Tensor, writes: Tensor, reads: Tensor, rates: Tensor
) -> Tensor:
    """Run `state = exp(-time_step * rate) * state + write * input` from zero, along sequences.

    Returns the sum of `read * state` over the states at each step, in float32. That, `inputs` and
    `time_steps` are (steps, sequences, channels). `writes` and `reads`, Mamba's B and C, are
    (steps, sequences, states). `rates`, its -A, is (sequences, states, channels). Time steps and
    rates are at least 0. It is differentiable in all five.
    """
    # Three products and a sum for each state; PyTorch counts the sum over the states by itself.
    add_flops(4 * len(inputs) * rates.numel())
    parts = (part.float().contiguous() for part in (inputs, time_steps, writes, reads, rates))
    outputs: Tensor = _SelectiveScan.apply(*parts)  # type: ignore[no-untyped-call]
    return outputs


class _SelectiveScan(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, time_steps: Tensor, writes: Tensor, reads: Tensor, rates: Tensor
    ) -> Tensor:
        parts = inputs, time_steps, writes, reads, rates
        with torch.autocast(inputs.device.type, enabled=False):
            outputs, initial_states = sweep(*parts, CHUNK)
        ctx.save_for_backward(*parts, initial_states)
        return outputs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        return sweep_back(gradient.contiguous(), *ctx.saved_tensors, chunk=CHUNK)


@with_kernel("selective_scan:sweep", differentiable=True)
def sweep(
    inputs: Tensor, time_steps: Tensor, writes: Tensor, reads: Tensor, rates: Tensor, chunk: int
) -> tuple[Tensor, Tensor]:
    """Return the outputs of `selective_scan`, and the state before each `chunk` of steps.

    The latter is (chunks, sequences, states, channels). The arguments are contiguous float32.
    """
    outputs, log_decays = torch.empty_like(inputs), -rates
    initial_states = inputs.new_zeros(-(-len(inputs) // chunk) + 1, *rates.shape)
    for number, first in enumerate(range(0, len(inputs), chunk)):
        steps = slice(first, first + chunk)
        decays = (time_steps[steps, :, None] * log_decays).exp_()
        states = _chunk_states(inputs[steps], writes[steps], decays, initial_states[number])
        initial_states[number + 1] = states[-1]
        outputs[steps] = _sum_over_states(states, reads[steps])
    return outputs, initial_states[:-1]


@with_kernel("selective_scan:sweep_back", differentiable=True)
def sweep_back(
    gradient: Tensor,
    inputs: Tensor,
    time_steps: Tensor,
    writes: Tensor,
    reads: Tensor,
    rates: Tensor,
    initial_states: Tensor,
    *,
    chunk: int,
) -> tuple[Tensor, ...]:
    """Return the gradients of the five tensors that `sweep` takes, from that of its outputs."""
    by_step = [torch.empty_like(part) for part in (inputs, time_steps, writes, reads)]
    input_gradient, time_step_gradient, write_gradient, read_gradient = by_step
    rate_gradient, later, log_decays = torch.zeros_like(rates), torch.zeros_like(rates), -rates
    for number in reversed(range(len(initial_states))):
        steps = slice(number * chunk, (number + 1) * chunk)
        decays = (time_steps[steps, :, None] * log_decays).exp_()
        states = _chunk_states(inputs[steps], writes[steps], decays, initial_states[number])
        read_gradient[steps] = _sum_over_channels(states, gradient[steps])

        state_gradients = reads[steps, ..., None] * gradient[steps, :, None]
        rows = state_gradients.unbind()
        rows[-1].add_(later)
        for row, following, decay in zip(rows[-2::-1], rows[::-1], decays.unbind()[::-1]):
            row.addcmul_(following, decay)
        input_gradient[steps] = _sum_over_states(state_gradients, writes[steps])
        write_gradient[steps] = _sum_over_channels(state_gradients, inputs[steps])

        exponent_gradients = state_gradients.mul_(decays)
        later = exponent_gradients[0].clone()
        exponent_gradients[0].mul_(initial_states[number])
        exponent_gradients[1:].mul_(states[:-1])
        time_step_gradient[steps] = torch.mul(exponent_gradients, log_decays, out=decays).sum(dim=2)
        rate_gradient -= exponent_gradients.mul_(time_steps[steps, :, None]).sum(dim=0)
    return *by_step, rate_gradient


def _chunk_states(inputs: Tensor, writes: Tensor, decays: Tensor, state: Tensor) -> Tensor:
    """Return the (steps, sequences, states, channels) states that follow `state`."""
    states = writes[..., None] * inputs[:, :, None]
    for row, decay in zip(states.unbind(), decays.unbind()):
        state = row.addcmul_(state, decay)
    return states


def _sum_over_states(values: Tensor, weights: Tensor) -> Tensor:
    return (weights[:, :, None] @ values)[:, :, 0]


def _sum_over_channels(values: Tensor, weights: Tensor) -> Tensor:
    return (weights[:, :, None] @ values.mT)[:, :, 0]
