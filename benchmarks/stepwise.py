"""The scans as their recurrences are written: the tests' oracles, and a benchmark's baseline."""

from __future__ import annotations

import torch
from torch import Tensor

from finescale.core.networks.route import Route


def stepwise_scan(inputs: Tensor, log_decays: Tensor, route: Route, images: int = 1) -> Tensor:
    """Take one step at a time in the precision of `log_decays`, for all directions and images."""
    directions = torch.arange(len(route.order), device=inputs.device)
    values = inputs[route.order.T, directions].to(log_decays.dtype)
    decays = log_decays.exp() * (route.regions == route.regions.roll(1))[:, None, None]
    values, decays = (part.unflatten(0, (images, -1)).unbind(1) for part in (values, decays))
    states = [values[0]]
    for value, decay in zip(values[1:], decays[1:]):
        states.append(torch.addcmul(value, decay, states[-1]))
    in_order = torch.stack(states, dim=1).flatten(0, 1)
    return in_order[route.order.argsort().T, directions].to(inputs.dtype)


def stepwise_selective_scan(
    inputs: Tensor, time_steps: Tensor, writes: Tensor, reads: Tensor, rates: Tensor
) -> Tensor:
    """Take one step of the selective scan at a time, in the precision of the arguments."""
    state, outputs = torch.zeros_like(rates), []
    for value, time_step, write, read in zip(inputs, time_steps, writes, reads):
        state = (-time_step[:, None] * rates).exp() * state + write[..., None] * value[:, None]
        outputs.append((read[..., None] * state).sum(dim=1))
    return torch.stack(outputs)
