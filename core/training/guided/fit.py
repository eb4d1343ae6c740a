"""The training loop of the guided network."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...networks.architectures.guided.filters import Sensor, cropped
from ...networks.architectures.guided.network import GuidedEstimate, GuidedNet, Summary
from .examples import BORDER, Batch, Example, joined

COVERAGE = 0.9
"""The share of true values that the expected error should cover."""

_BATCH_TIMES_RATIO = 24
"""Larger ratios have more fine pixels in a patch, and so fewer patches in a batch."""
_ERROR_STEPS = 4
"""The error's own layers, which no other depends on, learn at one step in this many."""
_LEAK_WEIGHT, _LEAK_WINDOW = 40.0, 5
_HIDDEN_LAYERS = ("embed", "near", "mix", "context", "stem", "body")
_MUON_RATE, _MUON_DECAY = 2.0, 0.01
"""Its learning rate as a multiple of Adam's, and its weight decay."""


class GuidedTrainer:
    """Trains `network` in place on random patches of `examples`, by Muon and Adam."""

    def __init__(
        self, network: GuidedNet, examples: Sequence[Example], rate: float, seed: int
    ) -> None:
        self.network, self._rate, self._seed = network.requires_grad_(True), rate, seed
        filters = [getattr(network, name).weight for name in _HIDDEN_LAYERS]
        others = [each for each in network.parameters() if all(each is not f for f in filters)]
        self._momenta = {weight: torch.zeros_like(weight) for weight in filters}
        self._adam = torch.optim.Adam(others, rate, (0.9, 0.98), fused=True)
        self._is_calibrating = False
        self.use(examples)

    def calibrate(self) -> None:
        """Let later steps train the error's layers alone, so that they fit the finished network."""
        for name, weight in self.network.named_parameters():
            weight.requires_grad_(name.startswith("error"))
        self._momenta, self._is_calibrating = {}, True

    def use(self, examples: Sequence[Example]) -> None:
        """Draw the patches of all later steps from `examples`."""
        self._examples = examples
        self._floors = [squared_errors(self.network, each) for each in examples]
        self._weights = np.array([each.weight for each in examples])
        self._sensors = np.array([each.sensor for each in examples])

    def step(self, index: int, progress: float) -> float:
        """Take step number `index`, at `progress` from 0 to 1 of the schedule; return the loss."""
        has_error = self._is_calibrating or index % _ERROR_STEPS == 0
        rng = np.random.default_rng([self._seed, index])
        sensor = rng.choice(self._sensors, p=self._weights / self._weights.sum())
        weights = self._weights * (self._sensors == sensor)
        count = max(_BATCH_TIMES_RATIO // sensor.ratio, 2)
        patches, floors = [], []
        for drawn in rng.choice(len(weights), count, p=weights / weights.sum()):
            band = int(rng.integers(len(self._floors[drawn])))
            patches.append(self._examples[drawn].patch(band, rng))
            floors.append(self._floors[drawn][band])
        batch = joined(patches).turned(rng)
        estimate = _run(self.network, sensor, batch, has_error)
        loss = _loss(estimate, batch, torch.stack(floors), sensor.ratio)
        rate = self._rate * min((index + 1) / 40, 1) * (1 + math.cos(math.pi * progress)) / 2
        self._adam.param_groups[0]["lr"] = rate
        self.network.zero_grad()
        loss.backward()
        if torch.nn.utils.clip_grad_norm_(self.network.parameters(), 0.5).isfinite():
            self._adam.step()
            for weight, momentum in self._momenta.items():
                _muon_step(weight, momentum, rate * _MUON_RATE)
        return float(loss.detach())


@torch.no_grad()
def _muon_step(weight: Tensor, momentum: Tensor, rate: float) -> None:
    """Move a convolution's weight along its momentum, with all singular values set to 1."""
    gradient = cast(Tensor, weight.grad)
    momentum.mul_(0.95).add_(gradient)
    left, _, right = torch.linalg.svd((momentum * 0.95 + gradient).flatten(1), False)
    weight.mul_(1 - rate * _MUON_DECAY).sub_((left @ right).view(weight.shape), alpha=rate)


@torch.no_grad()
def squared_errors(network: GuidedNet, example: Example) -> Tensor:
    """Return the network's mean squared error on each band of an example, in normalised units.

    It is a (bands,) tensor, with 1e-8 added.
    """
    added = _run(network, example.sensor, example.whole, with_error=False).fine
    start, (rows, columns) = BORDER * example.sensor.ratio, example.truth.shape[2:]
    errors = (added - example.whole.missing)[..., start : start + rows, start : start + columns]
    return errors.square().mean((1, 2, 3)) + 1e-8


def _run(network: GuidedNet, sensor: Sensor, batch: Batch, with_error: bool) -> GuidedEstimate:
    """Return what the network adds to the enlarged pixels, which is its result for pixels of 0."""
    inputs = torch.zeros_like(batch.evidence.target), batch.evidence, Summary.of(batch.summary)
    estimate: GuidedEstimate = network(sensor, *inputs, with_error, margin=0)
    return estimate


def _loss(estimate: GuidedEstimate, batch: Batch, floors: Tensor, ratio: int) -> Tensor:
    """Return the loss of a batch. `floors` are its bands' errors over their whole images."""
    border, axes = (BORDER - 1) * ratio, (1, 2, 3)
    added, missing, false_detail = (
        cropped(image, border) for image in (estimate.fine, batch.missing, batch.false_detail)
    )
    errors = added - missing
    # The logarithm weighs all images alike; the floor weighs an image's patches by their error.
    loss = 2 * (errors.square().mean(axes) + floors).log().mean()
    leaked, planted = (
        functional.avg_pool2d(false_detail * image, _LEAK_WINDOW * ratio)
        for image in (added, false_detail)
    )
    leak = (leaked.abs() / (planted + 4 * floors[:, None, None, None])).mean(axes)
    # Least squares alone would let a guide that is nearly always right bring its changes along.
    trust = (1 - Summary.of(batch.summary).unexplained[:, 0]) ** 3
    loss = loss + _LEAK_WEIGHT * (leak * trust).mean()
    if estimate.error is None:
        return loss
    # The pinball loss is least at the quantile.
    excess = (errors.detach().abs() + 1e-4).log() - cropped(estimate.error, border).log()
    return loss + torch.maximum(excess * COVERAGE, excess * (COVERAGE - 1)).mean()
