"""Training the network that predicts the shipped models' errors."""

from __future__ import annotations

import sys

import numpy as np
import torch
from torch import Tensor

from ...jobs.superres import SHIPPED_MODELS
from ...models.backend.devices import pick_device
from ...models.modelfile import read_model_file
from ...networks.architectures.fast.uncertainty import SCALE, UncertaintyNet
from ..data.augmented import AugmentedSampler
from ..data.batches import Batch
from ..fit.loop import Budget, Score, TrainingLoop
from ..fit.trainer import Trainer, mixed_precision, on_device
from .calibration import calibrate
from .models import RECIPE, TrainingContext

_STEPS, _RATE = 4_000, 0.003


class UncertaintyTrainer(Trainer):
    """Minimises the negative log-likelihood of `model`'s errors under Laplace distributions."""

    def __init__(self, network: UncertaintyNet, model: torch.nn.Module) -> None:
        super().__init__(network, RECIPE.with_rate(_RATE))
        self._model = model.to(self.device)

    def step(self, batch: Batch, progress: float, factor: float, plateau: float) -> float:
        """Update the weights at `factor * plateau` times the rate; return the batch's loss."""
        self.network.train()
        loss = self.loss(batch)
        self._optimiser.step(loss, factor * plateau)
        return float(loss.item())

    def loss(self, batch: Batch) -> Tensor:
        """Return the mean negative log-likelihood over the batch's valid pixels."""
        coarse, conditioning, valid, fine, _ = on_device(batch, self.device)
        with mixed_precision(self.device):
            with torch.no_grad():
                errors = (self._model(coarse, conditioning, valid) - fine).abs()
            expected = self.network(coarse, conditioning, valid)
        nll = torch.nn.functional.avg_pool2d(errors / expected + expected.log(), SCALE)
        return (nll * valid).sum() / valid.sum()


def train_uncertainty(context: TrainingContext) -> None:
    """Train the network on the errors of `fast`, calibrate it, and write its file."""
    torch.manual_seed(0)
    network = UncertaintyNet().to(pick_device("auto"))
    model = read_model_file(context.file(SHIPPED_MODELS[0], SCALE)).network
    trainer = UncertaintyTrainer(network, model)
    validation = AugmentedSampler(context.imagery.validation, SCALE, RECIPE.patch, seed=1)
    batch = validation.batch(64, np.random.default_rng(0), 0)

    @torch.no_grad()
    def validate() -> Score:
        network.eval()
        loss = float(trainer.loss(batch))
        sys.stderr.write(f"errors, step {loop.run.step}: held-back loss {loss:.3f}\n")
        return Score(-loss, np.exp(loss))

    # Another seed gives images that the model was not trained on.
    pool = AugmentedSampler(context.imagery.training, SCALE, RECIPE.patch, seed=1)
    budget, checkpoint = Budget(context.steps(_STEPS)), context.checkpoints / "spread.checkpoint"
    loop = TrainingLoop(trainer, pool, validate, budget, checkpoint)
    loop.fit()
    calibrate(network.cpu().eval(), context)
