"""The model of the shipped models' errors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..networks.architectures.fast.uncertainty import MAX_SCALE, SCALE, UncertaintyNet
from ..networks.base import Network
from .backend.runner import Runner
from .model import Model, Predictor, Tile
from .normalisation import Preprocessor, Sample, SceneStats, valid_parts
from .spec import ExactTiles, spec_of

_SIDE, _PARTS = 96, 6
"""The size and number of the parts of a sample on which the network's level is measured."""


class UncertaintyModel(Model):
    """Predicts half the width of the 90 % interval around a shipped model's result at `scale`.

    The network says where the errors are. How much detail lies beyond the input's pixels differs
    from scene to scene, so their level is corrected by the scene's `statistics`.
    """

    name = "uncertainty"
    estimates_input = False

    def __init__(self, network: UncertaintyNet, scale: int, device: str) -> None:
        self._network, self._scale = network, min(scale, MAX_SCALE)
        self.load_for_scale = partial(UncertaintyModel, network, device=device)
        self._runner = Runner(network, device, lightweight=True)
        self.spec = replace(spec_of(network), tiling=ExactTiles(network.halo))
        self.device = self._runner.device.type

    def predictor(self, sample: Sample) -> Predictor:
        """Return the function that gives the intervals' half-widths, in the units of the tiles."""
        preprocess = Preprocessor(sample, self.spec.bands)
        network = self._runner.in_best_precision(_errors, preprocess.example, 1.0)
        width = self._network.width(self.statistics(sample, preprocess), self._scale)

        def predict(tile: Tile, bands: Sequence[int]) -> Iterator[NDArray[Any]]:
            errors = self._runner.run(network, preprocess(tile.values, tile.valid))[0].numpy()
            for band in bands:
                factor = float(preprocess.stats.gradients[band]) * width
                yield errors[band][tile.inner.finer(SCALE).slices] * factor

        return predict

    def statistics(self, sample: Sample, preprocess: Preprocessor) -> Tensor:
        """Return five numbers that foretell how the true errors compare with the network's.

        They are the scene's sharpness and four logarithms: of the network's mean error beside the
        gradient, of 1 plus the step between stored values beside it, of the share of a band's
        detail that the others do not explain, and of the scale. `preprocess` is of `sample`.
        """
        stats, parts = preprocess.stats, valid_parts(sample, _SIDE, _PARTS)
        network, bands = self._runner.in_float32(_errors), len(stats.means)
        errors, counts = np.zeros((2, bands))
        for values, valid in parts:
            inputs = preprocess(np.where(valid, values, 0).astype(float), valid)
            fine = self._runner.run(network, inputs)[0][:bands]
            errors += (torch.nn.functional.avg_pool2d(fine, SCALE).numpy() * valid).sum(axis=(1, 2))
            counts += valid.sum(axis=(1, 2))
        levels = (errors + 1) / (counts + 1) * stats.gradients / SceneStats.of(parts).gradients
        steps = [_smallest_step(parts, band) for band in range(bands)] / stats.gradients
        deviations = np.sqrt(np.diag(stats.covariance)).clip(1e-6)
        correlation = stats.covariance / np.outer(deviations, deviations)
        unexplained = 1 / np.diag(np.linalg.inv(correlation + 1e-3 * np.eye(bands)))
        logs = (np.log(part).mean() for part in (levels, 1 + steps, unexplained, self._scale))
        return torch.tensor([stats.sharpness, *logs], dtype=torch.float32)


def _errors(network: Network, pixels: Tensor, conditioning: Tensor, valid: Any) -> list[Tensor]:
    # The tiles of a batch are of one scene, whose conditioning is folded into the weights.
    return [network(pixels, conditioning[:1], valid)]


def _smallest_step(sample: Sample, band: int) -> float:
    """Return the least difference between a band's distinct values; 0 if it has only one."""
    distinct = np.unique(np.concatenate([values[band][valid[band]] for values, valid in sample]))
    return float(np.diff(distinct.astype(float)).min()) if distinct.size > 1 else 0.0
