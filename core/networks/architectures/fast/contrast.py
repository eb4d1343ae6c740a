"""Local contrast normalisation, which lets 8 bits hold both calm water and a cloud's edge."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ....raster.gaps import local_maximum, neighbour_sum

MIN_CONTRAST, MAX_CONTRAST = 3.0, 8.5
"""The range for the largest difference around a pixel, in the scene's mean differences."""
_RADIUS = 2
CONTRAST_HALO = 2 * _RADIUS + 1
"""How many pixels away a value can affect a pixel's divisor."""


def normalise_contrast(differences: Tensor, prior: Tensor) -> Tensor:
    """Divide (2, C, H, W) `differences`, across and down, in place to bring them into the range.

    They are divided by the (H, W) `prior`, and by the (H, W) divisors that are returned. Those are
    smooth, 1 where no more is needed, and 0 on flat ground.
    """
    across, down = differences.abs().amax(dim=1).numpy()
    largest = np.maximum(across, down)
    np.maximum(largest[:, 1:], across[:, :-1], out=largest[:, 1:])
    np.maximum(largest[1:], down[:-1], out=largest[1:])
    contrast = local_maximum(largest / prior.numpy(), _RADIUS)
    # A mean of roots falls gently enough from a strong edge to the calm ground beside it.
    roots = np.pad(np.sqrt(contrast / contrast.clip(MIN_CONTRAST, MAX_CONTRAST)), _RADIUS, "edge")
    for axis in (0, 1) * _RADIUS:
        roots = (roots + neighbour_sum(roots, axis)) / 3
    divisors = torch.from_numpy(roots[_RADIUS:-_RADIUS, _RADIUS:-_RADIUS] ** 2)

    total = divisors * prior
    at_edges = total.repeat(2, 1, 1)
    at_edges[0, :, :-1] += total[:, 1:]
    at_edges[1, :-1] += total[1:]
    differences /= at_edges.div_(2).clamp_(min=1e-30)[:, None]
    return divisors
