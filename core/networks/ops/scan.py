"""A diagonal state-space scan: state = decay * state + input, from zero in each region.

On a GPU it is `kernels.scan`. Here it is vectorised over chunks, for everywhere else.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..flops import add_flops
from ..kernels import with_kernel
from ..route import CHUNK, Route


def scan(inputs: Tensor, log_decays: Tensor, route: Route) -> Tensor:
    """Run `state = decay * state + input` along `route`, and return the state at each token.

    The decay is `exp(log_decays)`, and the state starts from zero in each of the route's regions.
    `inputs` and the result are (tokens, directions, states). `log_decays` is (directions, states),
    finite and at most 0. The running state is float32. It is differentiable in both.
    """
    add_flops(2 * inputs.numel())
    inputs, log_decays = inputs.contiguous(), log_decays.contiguous()
    if not torch.is_grad_enabled():
        return sweep(inputs, log_decays, route)
    states: Tensor = _Scan.apply(inputs, log_decays, route)  # type: ignore[no-untyped-call]
    return states


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, log_decays: Tensor, route: Route) -> Tensor:
        states = sweep(inputs, log_decays, route)
        ctx.save_for_backward(states, log_decays)
        ctx.route = route
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        states, log_decays = ctx.saved_tensors
        input_gradient, decay_gradient = sweep_back(
            gradient.contiguous(), log_decays, ctx.route, states
        )
        return input_gradient, decay_gradient * log_decays.exp(), None


@with_kernel("scan:sweep", differentiable=True)
def sweep(inputs: Tensor, log_decays: Tensor, route: Route) -> Tensor:
    """Return the same states as `scan`, without autograd. The tensors must be contiguous."""
    return _chunked_scan(inputs, log_decays, route)


@with_kernel("scan:sweep_back", differentiable=True)
def sweep_back(
    gradient: Tensor, log_decays: Tensor, route: Route, states: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the gradients with respect to the inputs of `scan` and to `exp(log_decays)`.

    `gradient` is that of the forward pass's `states`; both are (tokens, directions, states), like
    the first result. The second is (directions, states): multiply it by `exp(log_decays)` for the
    gradient of `log_decays`.
    """
    input_gradient = _chunked_scan(gradient, log_decays, route.reversed)
    before, first = route.previous
    earlier = states.flatten(0, 1).index_select(0, before).index_fill_(0, first, 0)
    return input_gradient, earlier.view_as(states).float().mul_(input_gradient).sum(dim=0)


def _chunked_scan(inputs: Tensor, log_decays: Tensor, route: Route) -> Tensor:
    """Find what each chunk adds, pass that from chunk to chunk, and then scan them all at once."""
    rows, inverse_rows, same_region, chunk_links = route.chunks
    decays = log_decays.exp()
    values = inputs.flatten(0, 1).index_select(0, rows).float().view(CHUNK, -1, *decays.shape)
    steps = list(zip(values, same_region))

    ends = values[0].clone()
    for value, keep in steps[1:]:
        torch.addcmul(value, ends if keep is None else ends.mul_(keep), decays, out=ends)
    for power, link in enumerate(chunk_links):
        gap = 1 << power
        ends[gap:].addcmul_(ends[:-gap] * link, (log_decays * (CHUNK * gap)).exp())

    # The first chunk gets the last one's state, and drops it as the start of a region.
    state = ends.roll(1, 0)
    for value, keep in steps:
        state = value.addcmul_(state if keep is None else state * keep, decays)
    return values.to(inputs.dtype).flatten(0, 2).index_select(0, inverse_rows).view_as(inputs)
