"""Counting a network's floating-point operations, its scans included."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import torch

_added: ContextVar[list[int] | None] = ContextVar("added_flops", default=None)


def count_flops(forward: Callable[[], object]) -> int:
    """Call `forward` without gradients, and return how many operations it took.

    A multiplication and an addition count as two. PyTorch's counter finds those of convolutions,
    matrix products and attention, and `add_flops` reports those of scans. Activations,
    normalisations and biases are left out, as is usual.
    """
    # It takes long to import, and most callers of this module only run scans.
    from torch.utils.flop_counter import FlopCounterMode

    cpu_attention = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    counter = FlopCounterMode(display=False, custom_mapping={cpu_attention: _attention_flops})
    added: list[int] = []
    token = _added.set(added)
    try:
        with torch.no_grad(), counter:
            # Its hooks, which only attribute counts to modules, fail on one that returns weights.
            counter.mod_tracker.__exit__()
            forward()
    finally:
        _added.reset(token)
    return counter.get_total_flops() + sum(added)


def add_flops(count: int) -> None:
    """Report operations that PyTorch's counter does not see, if `count_flops` is running."""
    if (added := _added.get()) is not None:
        added.append(count)


def _attention_flops(
    query: Sequence[int], key: Sequence[int], value: Sequence[int], *_: Any, **__: Any
) -> int:
    """Return the operations of attention's two products, from (..., tokens, channels) shapes."""
    return 2 * math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1])
