"""Preparing chips for a network whose input is clipped to its stretch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...models.normalisation import MaskedBlock, Stretch
from ..data.batches import bicubic
from ..data.chips import MARGIN, Chip, Normalisation


def clip_chips(
    training: Sequence[Chip], validation: Sequence[Chip], percentiles: tuple[float, float]
) -> tuple[list[Chip], list[Chip]]:
    """Return both sets with each raster's stretch between `percentiles`, and clipped to it.

    In use, what the clip cuts off the coarse pixels is interpolated and added to the network's
    result. So it is subtracted from the fine pixels here, and a chip's error is that of use.
    """
    blocks: dict[Normalisation, list[MaskedBlock]] = {}
    for chip in (*training, *validation):
        blocks.setdefault(chip.norm, []).append((chip.coarse, np.ones(chip.coarse.shape, bool)))
    norms = {old: replace(old, stretch=Stretch.of(own, percentiles)) for old, own in blocks.items()}

    def clipped(chip: Chip) -> Chip:
        norm, inner = norms[chip.norm], slice(MARGIN * chip.scale, -MARGIN * chip.scale)
        low, span = norm.stretch.low, norm.stretch.span
        padded = chip.padded.clip(low, low + span).astype(np.float32)
        excess = bicubic(chip.padded - padded, chip.scale)[:, inner, inner]
        return replace(chip, padded=padded, fine=chip.fine - excess, norm=norm)

    return [*map(clipped, training)], [*map(clipped, validation)]
