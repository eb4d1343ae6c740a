"""An exponential moving average of a network's weights."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor, nn

_WARM_UP_STEPS = 10


class MovingAverage:
    """Follows the parameters of `network`; the past keeps a share of `decay` at each update.

    Early on the share is lower, so that a short run does not end near its first weights.
    """

    def __init__(self, network: nn.Module, decay: float) -> None:
        self._parameters, self._decay, self._steps = dict(network.named_parameters()), decay, 0
        self._means = {name: value.detach().clone() for name, value in self._parameters.items()}

    def update(self) -> None:
        """Move the average toward the network's present parameters."""
        self._steps += 1
        decay = min(self._decay, self._steps / (self._steps + _WARM_UP_STEPS))
        for name, mean in self._means.items():
            mean.lerp_(self._parameters[name].detach(), 1 - decay)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Give the network the averaged parameters, and its own back at the end."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def state_dict(self) -> dict[str, Tensor]:
        """Return the averaged parameters by name, and the count of updates as "steps"."""
        return {**self._means, "steps": torch.tensor(self._steps)}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Load what `state_dict` returned."""
        self._steps = int(state["steps"])
        for name, mean in self._means.items():
            mean.copy_(state[name])

    def _swap(self) -> None:
        for name, parameter in self._parameters.items():
            parameter.data, self._means[name] = self._means[name], parameter.data
