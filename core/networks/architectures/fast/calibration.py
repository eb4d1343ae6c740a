"""What quantising a `FastNet` needs to know: its ranges, and two cheaper forms of its layers."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from ...ops.edges import masked_differences
from ...ops.int8 import Quantisation
from .contrast import MAX_CONTRAST
from .symmetry import GROUP_ORDER

LINEAR_RADIUS = 2
"""How many pixels the `linearised` convolution reaches."""
_TEXTURE_COMPONENTS = 28
"""The texture is computed as this many principal components, which costs under 0.001 dB."""
_PATTERN_SIDE = 64

_BlockWeights = list[tuple[Tensor, Tensor]]


def calibration_pattern(bands: int) -> Tensor:
    """Return the (1, 2 * bands, H, W) differences of sharp, noisy blobs at the highest contrast."""
    generator, side = torch.Generator().manual_seed(0), _PATTERN_SIDE + 4
    coarse, fine = torch.randn(2, 1, bands, side, side, generator=generator)
    blobs = (12 * functional.avg_pool2d(functional.avg_pool2d(coarse, 3, 1), 3, 1)).tanh()
    # Later principal components are fainter.
    strengths = torch.arange(1, bands + 1).view(-1, 1, 1) ** -0.85
    differences = masked_differences((blobs + 0.2 * fine[..., 2:-2, 2:-2]) * strengths, None)
    return differences * (MAX_CONTRAST / differences.abs().max())


def calibrate(
    differences: Tensor, stem: Tensor, blocks: _BlockWeights
) -> tuple[Tensor, Quantisation, list[Tensor]]:
    """Run the layers with these weights in float32.

    Returns the last features, a coding that holds the features at every depth, and each block's
    highest hidden value.
    """
    depths, peaks = [functional.conv2d(differences, stem, padding=1)], []
    for first, second in blocks:
        hidden = functional.silu(functional.conv2d(depths[-1], first, padding=1))
        depths.append(depths[-1] + functional.conv2d(hidden, second, padding=1))
        peaks.append(hidden.max())
    # The orientations of a feature share a coding, so that flips still only permute them.
    by_feature = torch.cat(depths).transpose(0, 1).reshape(len(stem) // GROUP_ORDER, -1)
    ends = (end.repeat_interleave(GROUP_ORDER) for end in by_feature.aminmax(dim=1))
    return depths[-1], Quantisation.of_range(*ends), peaks


def linearised(stem: Tensor, blocks: _BlockWeights, head: Tensor) -> Tensor:
    """Return the weight of one small convolution that does what these layers do to faint input."""
    response = stem.transpose(0, 1).flip(2, 3)
    for first, second in blocks:
        # The slope of the SiLU at 0 is a half.
        hidden = functional.conv2d(response, first, padding=2) / 2
        response = functional.conv2d(hidden, second, padding=2) + functional.pad(response, [2] * 4)
    weight = functional.conv2d(response, head, padding=2).transpose(0, 1).flip(2, 3)
    rim = weight.shape[2] // 2 - LINEAR_RADIUS
    weight = weight[..., rim:-rim, rim:-rim].contiguous()
    # A difference lies between two pixels, so an even number of them flank the middle.
    across, down = weight.chunk(2, dim=1)
    across[..., -1] = down[..., -1, :] = 0
    return weight


def principal_axes(texture: Tensor) -> Tensor:
    """Return as (C, K) columns the strongest directions among the channels of (1, C, H, W)."""
    rows = texture[0].flatten(1).double()
    axes: Tensor = torch.linalg.eigh(rows @ rows.T).eigenvectors
    return axes[:, -_TEXTURE_COMPONENTS:].float()
