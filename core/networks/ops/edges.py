"""The two ends of a mean-preserving network: differences across pixel edges, and flux over them."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from ..kernels import with_kernel


@with_kernel("edges:differences")
def differences(pixels: Tensor, valid: Tensor | None, dtype: torch.dtype) -> Tensor:
    """Return (N, 2 * bands, H, W): each pixel's right neighbour minus itself, then its lower one's.

    A difference is 0 unless both pixels are `valid`. The result is `dtype`, channels last.
    """
    return masked_differences(pixels, valid).to(dtype, memory_format=torch.channels_last)


@with_kernel("edges:inflow")
def inflow(potential: Tensor, valid: Tensor | None) -> Tensor:
    """Return what each pixel gains from its valid neighbours: the Laplacian of `potential`.

    Both are (N, bands, H, W), and the result is float32. It sums to zero over each band.
    """
    flow = masked_differences(
        potential.to(torch.float32, memory_format=torch.contiguous_format), valid
    )
    rightward, downward = flow.chunk(2, dim=1)
    change = functional.pad(rightward[..., :-1], (1, 1)).diff(dim=3)
    change += functional.pad(downward[..., :-1, :], (0, 0, 1, 1)).diff(dim=2)
    return change


def masked_differences(image: Tensor, valid: Tensor | None) -> Tensor:
    """Return what `differences` does, in the type and memory layout of `image`."""
    result = _with_neighbours(image, torch.sub)
    return result if valid is None else result.where(_with_neighbours(valid, torch.logical_and), 0)


def _with_neighbours(image: Tensor, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Combine each pixel with its right neighbour, and then with its lower one, as channels."""
    across = functional.pad(combine(image[..., 1:], image[..., :-1]), (0, 1))
    down = functional.pad(combine(image[..., 1:, :], image[..., :-1, :]), (0, 0, 0, 1))
    return torch.cat((across, down), dim=1)
