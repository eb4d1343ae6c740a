"""Setting up the loop to train a network on chips."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ...base.cache import cached_property
from ...base.feedback import Feedback
from ...networks.architectures.simsr.network import has_classes
from ...networks.architectures.simsr.semantics import LabelSource
from ...networks.base import Network
from ..data.augmented import AugmentedSampler
from ..data.batches import Batch, FineImage
from ..data.chips import Chip, ChipSampler
from ..data.second_order import SecondOrderSampler
from .clipping import clip_chips
from .limits import check_memory
from .loop import Budget, Sampler, TrainingLoop
from .losses import PerceptualLoss
from .recipes import Recipe
from .segmentation import label_chips, pretrain_head
from .trainer import Trainer
from .validation import Validation

_AUGMENTED_BATCH_USES = 4
"""Drawing an augmented batch takes a fifth as long as `fast` needs to train on it."""


@dataclass(frozen=True)
class TrainingConfig:
    """Everything that decides what a run learns, apart from its budget."""

    network: Network
    recipe: Recipe
    features: PerceptualLoss | None
    training: Sequence[Chip]
    validation: Sequence[Chip]
    cross_sensor: bool
    seed: int

    @cached_property
    def fingerprint(self) -> str:
        """Eight hex digits for the checkpoint's name, so that only the same run resumes.

        The hash covers the settings, the chips and the initial weights, so read it before training.
        """
        features = self.features and (self.features.vgg.name, self.features.colours)
        settings = self.recipe, self.network.settings, features, self.cross_sensor, self.seed
        digest = hashlib.sha256(repr((*settings, len(self.training))).encode())
        for weights in self.network.state_dict().values():
            digest.update(weights.cpu().numpy().tobytes())
        for chip in (*self.training, *self.validation):
            digest.update(chip.padded.tobytes() + chip.fine.tobytes())
            digest.update(b"" if chip.cover is None else chip.cover.tobytes())
        return digest.hexdigest()[:8]

    def continuing(self, has_files: Callable[[str], bool]) -> TrainingConfig:
        """Return this configuration, or the one under which release 0.1.0 began the same run.

        `has_files` tells whether a run with a given fingerprint has left files to go on from. That
        release built its networks without `residual`, so its runs have other fingerprints.
        """
        network, settings = self.network, dict(self.network.settings)
        if not settings.pop("residual", False) or has_files(self.fingerprint):
            return self
        torch.manual_seed(self.seed)
        published = type(network)(network.scale, network.bands, **settings)
        earlier = replace(self, network=published.to(network.device))
        return earlier if has_files(earlier.fingerprint) else self

    @property
    def patch(self) -> int:
        """The patch size in coarse pixels: the recipe's, or less if the chips are small."""
        return min(self.recipe.patch, max(self.training[0].coarse.shape[1] * 3 // 4, 9))

    def create_loop(
        self, budget: Budget, checkpoint: Path, feedback: Feedback
    ) -> tuple[TrainingLoop, Validation]:
        """Return the loop, ready to `fit`, and the `Validation` that scores its network.

        It seeds PyTorch's global generator. An untrained segmentation head is first trained in
        place, unless `checkpoint` exists.
        """
        check_memory(self.network, self.recipe.batch, self.patch)
        torch.manual_seed(self.seed)
        chips, held_back = self.training, self.validation
        if self.network.clipped_percentiles:
            chips, held_back = clip_chips(chips, held_back, self.network.clipped_percentiles)
        if has_classes(self.network):
            chips, held_back = label_chips(self.network, chips, held_back, self.seed)
            if self.network.classifier.origin == LabelSource.NOTHING and not checkpoint.exists():
                pretrain_head(self.network, chips, self.patch, self.seed, feedback)
        trainer = Trainer(self.network, replace(self.recipe, patch=self.patch), self.features)
        validation = Validation(trainer, held_back, feedback)
        sampler = ChipSampler(chips, self.network, self.patch)
        loop = TrainingLoop(trainer, sampler, validation, budget, checkpoint, self.seed, feedback)
        if self.network.residual:
            loop.run.min_psnr = validation.bicubic
        # Within one sensor, a network like `fast` is also augmented, to stay fit for any sensor.
        if self.network.normalisation == "neighbour_steps" and not self.cross_sensor:
            images = [FineImage(chip.place, chip.fine, chip.is_integer) for chip in chips]
            augmented = AugmentedSampler(images, self.network.scale, self.patch, self.seed)
            loop.sampler, loop.uses = _AlternatingSampler(sampler, augmented), _AUGMENTED_BATCH_USES
        elif self.recipe.second_order_share and not self.cross_sensor:
            loop.sampler = SecondOrderSampler(sampler, self.recipe.second_order_share)
        return loop, validation


class _AlternatingSampler(NamedTuple):
    even: Sampler
    odd: Sampler

    def batch(self, count: int, rng: np.random.Generator, number: int) -> Batch:
        return (self.odd if number % 2 else self.even).batch(count, rng, number // 2)
