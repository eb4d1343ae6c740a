"""One training step of a generator, with its optimiser and perhaps a discriminator."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from ...models.backend.devices import autocast, training_dtype
from ...networks.architectures.simsr.network import has_classes
from ...networks.base import Network
from ...networks.discriminators import Discriminator, UNetDiscriminator
from ..data.batches import Batch
from .averaging import MovingAverage
from .losses import (
    DISTANCES,
    PerceptualLoss,
    content_loss,
    discriminator_loss,
    generator_loss,
    relative_loss,
    segmentation_loss,
    semantic_loss,
)
from .optimisers import Optimiser
from .recipes import Adversary, Recipe, SemanticRecipe

_MIN_BATCH_FOR_NORM, _FREEZE_NORM_AT = 4, 0.1
"""Batch normalisation over fewer patches follows each one's own brightness, unlike in use. So its
statistics are then frozen after this share of the budget."""


class Trainer:
    """Trains `network` in place by a recipe, on the device that it is on."""

    def __init__(
        self, network: Network, recipe: Recipe, features: PerceptualLoss | None = None
    ) -> None:
        self.network, self.recipe, self.features = network, recipe, features
        self.device = network.device
        scaled = training_dtype(self.device) == torch.float16
        self._optimiser = Optimiser(network, recipe.optimiser, scaled)
        # The keys name the groups of a checkpoint.
        self._parts: dict[str, Any] = {"network": network, "optimiser": self._optimiser}
        self._average = None
        if recipe.average_decay:
            self._average = self._parts["average"] = MovingAverage(network, recipe.average_decay)
        if features:
            features.vgg.to(self.device)
        if recipe.adversary:
            side, width = recipe.patch * network.scale, network.settings.get("width", 64)
            critic = (
                UNetDiscriminator(network.bands, width)
                if recipe.adversary.unet
                else Discriminator(network.bands, side, width, recipe.adversary.parts)
            )
            self._critic = critic.to(self.device)
            self._critic_optimiser = Optimiser(critic, recipe.adversary.optimiser, scaled)
            self._parts.update(critic=critic, critic_optimiser=self._critic_optimiser)

    def step(self, batch: Batch, progress: float, factor: float, plateau: float) -> float:
        """Update the weights on one batch, and return the generator's loss.

        `progress` is the share of the budget spent. `factor` scales the learning rates of generator
        and discriminator, and `plateau` the generator's alone.
        """
        recipe = self.recipe
        self.network.train(recipe.batch >= _MIN_BATCH_FOR_NORM or progress < _FREEZE_NORM_AT)
        coarse, conditioning, valid, fine, bicubic = on_device(batch, self.device)
        with mixed_precision(self.device):
            estimate = self.network.predict(coarse, conditioning, valid)
        if recipe.pixel_loss == "relative":
            loss = relative_loss(estimate, fine, coarse, valid, bicubic)
        elif progress < recipe.pretraining:
            loss = DISTANCES[recipe.pixel_loss](estimate, fine)
        else:
            with mixed_precision(self.device):
                loss = content_loss(estimate, fine, recipe, self.features)
                if isinstance(recipe, SemanticRecipe) and has_classes(self.network):
                    consistency = semantic_loss(self.network, estimate, fine)
                    loss = loss + recipe.semantic_weight * consistency
            if recipe.adversary:
                loss = loss + self._adversarial_step(estimate, fine, recipe.adversary, factor)
        total = loss
        if batch.classes is not None and has_classes(self.network):
            # No other loss reaches the head, whose input changes as the network learns.
            total = loss + segmentation_loss(self.network, batch.coarse, batch.classes)
        self._optimiser.step(total, factor * plateau)
        if self._average:
            self._average.update()
        return float(loss.item())

    def weights_to_keep(self) -> AbstractContextManager[None]:
        """Return a context in which the network has its averaged weights, if the recipe has any."""
        return self._average.applied() if self._average else nullcontext()

    def _adversarial_step(
        self, estimate: Tensor, fine: Tensor, adversary: Adversary, factor: float
    ) -> Tensor:
        """Train the discriminator, and return the generator's loss against it."""
        fine = fine.contiguous(memory_format=torch.channels_last)
        with mixed_precision(self.device):
            real, fake = self._critic(fine), self._critic(estimate.detach())
        self._critic_optimiser.step(discriminator_loss(real, fake, adversary.relativistic), factor)
        with mixed_precision(self.device):
            fake = self._critic(estimate)
            real = self._critic(fine).detach() if adversary.relativistic else None
        return self.recipe.balance * adversary.weight * generator_loss(fake, real)

    @property
    def modules(self) -> list[nn.Module]:
        """Every network that a step runs: the generator, and any discriminator and VGG."""
        parts = [*self._parts.values(), self.features and self.features.vgg]
        return [part for part in parts if isinstance(part, nn.Module)]

    def state(self) -> dict[str, Mapping[str, Tensor]]:
        """Return the state dicts of the networks and optimisers, by their checkpoint names."""
        return {name: part.state_dict() for name, part in self._parts.items()}

    def restore(self, state: Mapping[str, Mapping[str, Tensor]]) -> None:
        """Load what `state` returned."""
        # Leaving training mode can change weights, so that must not happen to the loaded ones.
        self.network.eval()
        for name, part in self._parts.items():
            part.load_state_dict(dict(state.get(name, {})))


def on_device(batch: Batch, device: torch.device) -> list[Tensor]:
    """Return the batch's coarse, conditioning, valid, fine and bicubic_error as tensors there."""
    return [torch.from_numpy(part).to(device) for part in batch[:5]]


def mixed_precision(device: torch.device) -> AbstractContextManager[Any]:
    """Return the autocast context that training uses on this device."""
    return autocast(device, training_dtype(device))
