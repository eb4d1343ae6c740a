"""The training loop. It works on arrays, and needs only PyTorch, NumPy and safetensors."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from ..jobs.errors import FinescaleError
from ..networks.devices import compute_type
from .pairs import Batch, PairSampler

_FLAT_ERROR = 0.02
"""Added to bicubic's error, in squared neighbour steps, so that flat patches count for little."""


@dataclass(frozen=True)
class Recipe:
    """How long and how fast to learn. The rate warms up, holds, then falls linearly to zero."""

    steps: int
    batch: int = 16
    rate: float = 0.002
    weight_decay: float = 0.02
    warm_up: int = 100
    falling_share: float = 0.7
    seed: int = 0
    checkpoint_every: int = 1000

    def rate_at(self, step: int) -> float:
        falling = (self.steps - step) / (self.steps * self.falling_share)
        return self.rate * min((step + 1) / self.warm_up, 1.0, falling)


def train(
    network: nn.Module,
    pairs: PairSampler,
    recipe: Recipe,
    checkpoint: Path,
    on_checkpoint: Callable[[int], None] = lambda step: None,
) -> None:
    """Train `network` in place on the device it is on, resuming from `checkpoint` if it exists."""
    optimiser = _Optimiser(network, recipe)
    first = _restore(checkpoint, network, optimiser) if checkpoint.exists() else 0
    for step in range(first, recipe.steps):
        batch = pairs.batch(recipe.batch, np.random.default_rng((recipe.seed, step)))
        loss = relative_error(network, batch, _FLAT_ERROR).mean()
        if not math.isfinite(loss.item()):
            raise FinescaleError(f"Training diverged at step {step}; lower the learning rate.")
        loss.backward()
        optimiser.step(recipe.rate_at(step))
        done = step + 1
        if done % recipe.checkpoint_every == 0 or done == recipe.steps:
            _save(checkpoint, network, optimiser, done)
            on_checkpoint(done)


def relative_error(network: nn.Module, batch: Batch, floor: float = 0.0) -> Tensor:
    """Return the squared error over valid ground as a share of bicubic's, per pair and band."""
    device = next(network.parameters()).device
    coarse, sharpness, valid, fine, bicubic = (torch.from_numpy(part).to(device) for part in batch)
    precision = compute_type(device)
    with torch.autocast(device.type, precision, enabled=precision != torch.float32):
        estimate = network(coarse, sharpness, valid)
    scale = fine.shape[-1] // coarse.shape[-1]
    error = nn.functional.avg_pool2d((estimate - fine).square(), scale)
    return (error * valid).sum(dim=(2, 3)) / valid.sum(dim=(2, 3)) / (bicubic + floor)


@torch.no_grad()
def gain_over_bicubic(network: nn.Module, batch: Batch) -> float:
    """Return the mean PSNR gain in dB over the pairs and bands of `batch`."""
    return float(-10 * relative_error(network, batch, 1e-9).clamp(min=1e-9).log10().mean())


class _Optimiser:
    """Muon, which takes matrices, over flat views of the weights."""

    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        self._kernels = list(network.parameters())
        self.matrices = [nn.Parameter(kernel.data.flatten(1)) for kernel in self._kernels]
        self.muon = torch.optim.Muon(
            self.matrices, weight_decay=recipe.weight_decay, adjust_lr_fn="match_rms_adamw"
        )

    def step(self, rate: float) -> None:
        nn.utils.clip_grad_norm_(self._kernels, 1.0)
        for matrix, kernel in zip(self.matrices, self._kernels):
            matrix.grad = None if kernel.grad is None else kernel.grad.flatten(1)
            kernel.grad = None
        self.muon.param_groups[0]["lr"] = rate
        self.muon.step()


def _save(path: Path, network: nn.Module, optimiser: _Optimiser, step: int) -> None:
    tensors = {f"network.{name}": value for name, value in network.state_dict().items()}
    for index, matrix in enumerate(optimiser.matrices):
        tensors[f"momentum.{index}"] = optimiser.muon.state[matrix]["momentum_buffer"]
    partial = path.with_suffix(".part")
    save_file({**tensors, "step": torch.tensor(step)}, partial)
    os.replace(partial, path)


def _restore(path: Path, network: nn.Module, optimiser: _Optimiser) -> int:
    tensors = load_file(path)
    network.load_state_dict({name: tensors[f"network.{name}"] for name in network.state_dict()})
    for index, matrix in enumerate(optimiser.matrices):
        momentum = tensors[f"momentum.{index}"].to(matrix.device)
        optimiser.muon.state[matrix]["momentum_buffer"] = momentum
    return int(tensors["step"])
