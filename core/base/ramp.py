"""A linear ramp, for NumPy arrays and PyTorch tensors alike."""

from __future__ import annotations

from typing import Any, TypeVar

Array = TypeVar("Array", bound=Any)


def ramp(values: Array, start: float, stop: float) -> Array:
    """Return 0 for values at `start` and 1 at `stop`, linear between them and constant beyond."""
    ramped: Array = ((values - start) / (stop - start)).clip(0, 1)
    return ramped
