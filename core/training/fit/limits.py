"""Keeping a run within the computer's memory, and quick to cancel however long a step takes."""

from __future__ import annotations

import copy
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks

from ...base.errors import FinescaleError
from ...base.feedback import Feedback
from ...networks.base import Network
from .trainer import mixed_precision

_CHECK_INTERVAL_SECONDS = 0.05
_MIN_PROBE_SIDE = 4


@contextmanager
def cancellable(networks: Iterable[nn.Module], feedback: Feedback) -> Iterator[None]:
    """Check for a cancel between the networks' layers, in forward and backward passes.

    On a CPU one step of a published network takes many seconds.
    """
    due = 0.0

    def check(_: Any = None) -> None:
        nonlocal due
        if time.monotonic() >= due:
            feedback.check()
            due = time.monotonic() + _CHECK_INTERVAL_SECONDS

    def after_layer(layer: nn.Module, inputs: Any, output: Any) -> None:
        check()
        if isinstance(output, Tensor) and output.grad_fn:
            output.register_hook(check)

    with ExitStack() as hooks:
        for layer in (layer for network in networks for layer in network.modules()):
            hooks.enter_context(layer.register_forward_hook(after_layer))
        yield


def check_memory(network: Network, batch: int, patch: int) -> None:
    """Refuse `batch` patches of `patch` coarse pixels if their activations exceed all the RAM.

    Linux and macOS would swap or kill the process. Windows and GPUs raise an error by themselves.
    """
    if network.device.type != "cpu" or not hasattr(os, "sysconf"):
        return
    probe, small = copy.deepcopy(network).train(), max(network.size_multiple, _MIN_PROBE_SIDE)
    large = 2 * small
    per_pixel = (_saved_bytes(probe, large) - _saved_bytes(probe, small)) / (large**2 - small**2)
    needed = per_pixel * batch * patch**2
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > total:
        raise FinescaleError(
            f"One step of training would need over {needed / 1e9:,.0f} GB of memory, and this "
            f"computer has {total / 1e9:,.0f} GB; lower BATCH, WIDTH or BLOCKS."
        )


def _saved_bytes(network: Network, side: int) -> int:
    """Return how much a forward pass on one square patch keeps for the backward pass."""
    storages = {}

    def keep(tensor: Tensor) -> None:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    pixels = torch.zeros(1, network.bands, side, side)
    conditioning = torch.zeros(1, 1 + 2 * network.bands**2)
    with saved_tensors_hooks(keep, lambda _: pixels), mixed_precision(network.device):
        network.predict(pixels, conditioning)
    return sum(storage.nbytes() for storage in storages.values())
