"""Scoring a network on chips that it is not trained on."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch

from ...base.feedback import Feedback
from ...networks.base import Network
from ..data.batches import Image, bicubic
from ..data.chips import MARGIN, Chip
from .loop import Score
from .losses import content_loss
from .trainer import Trainer, mixed_precision

_MAX_PIXELS = 100_000
"""The most coarse pixels in one validation."""
_EPSILON = 1e-12
_ROUNDING_DB = 1e-5


class Validation:
    """Scores the trainer's network on an even sample of the chips, each time that it is called.

    PSNR is over all bands and chips, with each band's 1-99 % range as the data range. `bicubic` is
    that of bicubic interpolation, in dB.
    """

    def __init__(self, trainer: Trainer, chips: Sequence[Chip], feedback: Feedback) -> None:
        self._trainer, self._feedback = trainer, feedback
        self.chips = chips[:: math.ceil(len(chips) * chips[0].padded[0].size / _MAX_PIXELS)]
        self.bicubic = _psnr([_error(predict_chip(None, chip), chip) for chip in self.chips])

    def __call__(self) -> Score:
        """Return the score, whose loss is the squared error or, with VGG, the content loss."""
        errors, losses = [], []
        for chip in self.chips:
            self._feedback.check()
            estimate = predict_chip(self._trainer.network, chip)
            errors.append(_error(estimate, chip))
            losses.append(self._content(estimate, chip) if self._trainer.features else errors[-1])
        psnr = _psnr(errors)
        # An untrained residual network is bicubic, and rounding must not put it below that.
        psnr = self.bicubic if abs(psnr - self.bicubic) < _ROUNDING_DB else psnr
        return Score(psnr, float(np.mean(losses)) + _EPSILON)

    @torch.no_grad()
    def _content(self, estimate: Image, chip: Chip) -> float:
        trainer = self._trainer
        predicted, truth = (
            torch.from_numpy(chip.norm.stretch.apply(image))[None].to(trainer.device)
            for image in (estimate, chip.fine)
        )
        with mixed_precision(trainer.device):
            return float(content_loss(predicted, truth, trainer.recipe, trainer.features))


def predict_chip(network: Network | None, chip: Chip) -> Image:
    """Super-resolve a chip with a network, or by bicubic if None, to the shape of `chip.fine`.

    The result is float32 in the imagery's units. The network is left in evaluation mode.
    """
    padded = _predict_padded(network, chip) if network else bicubic(chip.padded, chip.scale)
    inner = slice(MARGIN * chip.scale, -MARGIN * chip.scale)
    return np.asarray(padded[:, inner, inner], np.float32)


@torch.no_grad()
def _predict_padded(network: Network, chip: Chip) -> Image:
    """Bands go in groups as in `superresolve`: a short last one borrows the bands before it."""
    device, count = network.eval().device, len(chip.padded)
    result = np.empty((count, *(side * chip.scale for side in chip.padded.shape[1:])), np.float32)
    for first in range(0, count, network.bands):
        end = min(first + network.bands, count)
        context = np.arange(max(end - network.bands, 0), end)
        bands = np.resize(context, network.bands)
        stretch = chip.norm.stretch_for(network, bands)
        coarse = torch.from_numpy(stretch.apply(chip.padded[bands]))[None].to(device)
        conditioning = torch.from_numpy(chip.norm.stats.conditioning(bands))[None].to(device)
        estimate = stretch.undo(network.predict(coarse, conditioning)[0].cpu().numpy())
        result[first:end] = estimate[first - context[0] : len(context)]
    return result


def _error(estimate: Image, chip: Chip) -> float:
    return float(np.square((estimate - chip.fine) / chip.norm.stretch.span).mean())


def _psnr(errors: Sequence[float]) -> float:
    return float(-10 * np.log10(np.mean(errors) + _EPSILON))
