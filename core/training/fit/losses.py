"""The loss functions. Images are (N, bands, H, W) in the network's units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ...networks.architectures.simsr.network import SIMSR
from ...networks.vgg import VGG
from .recipes import Perceptual, Recipe

UNLABELLED = -1
_ALLOWANCE, _MIN_ERROR = 0.02, 1e-4
"""Added to bicubic's error, which on smooth ground is next to nothing: a share of the patch's own
squared differences between neighbours, and of its scene's."""

DISTANCES = {"squared": functional.mse_loss, "absolute": functional.l1_loss}


@dataclass(frozen=True)
class PerceptualLoss:
    """Compares images by their VGG features.

    VGG takes three bands at a time: first `colours`, which are the indices of red, green and blue
    if those are known, and then the others in their order.
    """

    vgg: VGG
    colours: Sequence[int] = ()

    def distance(self, estimate: Tensor, truth: Tensor, term: Perceptual) -> Tensor:
        """Return the mean distance between two batches' features, summed over `term`'s layers."""
        with torch.no_grad():
            target = self._features(truth, term.layers)
        pairs = zip(self._features(estimate, term.layers), target)
        distances = torch.stack([DISTANCES[term.distance](*pair) for pair in pairs])
        return (distances * distances.new_tensor(term.layer_weights or 1)).sum()

    def _features(self, pixels: Tensor, layers: Sequence[str]) -> list[Tensor]:
        count = pixels.shape[1]
        order = [*self.colours, *(band for band in range(count) if band not in self.colours)]
        triples = pixels[:, (order * 3)[: count + -count % 3]].reshape(-1, 3, *pixels.shape[2:])
        found = self.vgg(triples.contiguous(memory_format=torch.channels_last), layers)
        return [features.float() for features in found]


def content_loss(
    estimate: Tensor, truth: Tensor, recipe: Recipe, features: PerceptualLoss | None
) -> Tensor:
    """Return the weighted sum of the recipe's pixel, perceptual and total-variation losses."""
    loss = recipe.pixel_weight * DISTANCES[recipe.pixel_loss](estimate, truth)
    if recipe.perceptual and features:
        distance = features.distance(estimate, truth, recipe.perceptual)
        loss = loss + recipe.balance * recipe.perceptual.weight * distance
    if recipe.variation_weight:
        variation = estimate.diff(dim=2).abs().mean() + estimate.diff(dim=3).abs().mean()
        loss = loss + recipe.variation_weight * variation
    return loss


def semantic_loss(network: SIMSR, estimate: Tensor, truth: Tensor) -> Tensor:
    """Return the cross-entropy of the estimate's classes against the truth's, by a frozen head.

    Both are (N, bands, H, W) images, stretched to about 0 to 1, that `network`'s segmentation head
    classifies. The gradient reaches only `estimate`.
    """
    layers = nn.ModuleList([network.shallow, network.classifier]).requires_grad_(False)
    try:
        logits, target = network.logits(estimate), network.logits(truth).argmax(dim=1)
    finally:
        layers.requires_grad_(True)
    return functional.cross_entropy(logits.float(), target)


def segmentation_loss(
    network: SIMSR, coarse: NDArray[np.float32], classes: NDArray[np.int8]
) -> Tensor:
    """Return the head's cross-entropy against (N, H, W) labels. Only the head gets a gradient.

    `coarse` is (N, bands, H, W), stretched to about 0 to 1. `classes` holds indices from 0, not
    land-cover codes; an UNLABELLED pixel counts as 0 in the mean.
    """
    device = network.device
    with torch.no_grad():
        features = network.features(torch.from_numpy(coarse).to(device))
    logits, target = network.classifier(features), torch.from_numpy(classes).to(device).long()
    losses = functional.cross_entropy(logits, target, ignore_index=UNLABELLED, reduction="none")
    return losses.mean()


def relative_loss(
    estimate: Tensor, truth: Tensor, coarse: Tensor, valid: Tensor, bicubic: Tensor
) -> Tensor:
    """Return the mean ratio of the squared error to bicubic's, over valid pixels, by pair and band.

    `estimate` and `truth` are on the fine grid; `coarse` and its mask `valid` are (N, bands, H, W).
    `bicubic` is not an image but bicubic's (N, bands) mean squared error. So low-contrast ground
    counts as much as any, since users stretch it. A ratio over 1 counts as 1 plus its logarithm.
    """
    error = functional.avg_pool2d((estimate - truth).square(), truth.shape[-1] // valid.shape[-1])
    allowance = _ALLOWANCE * coarse.diff().square().mean(dim=(2, 3)) + _MIN_ERROR
    ratios = (error * valid).sum(dim=(2, 3)) / valid.sum(dim=(2, 3)) / (bicubic + allowance)
    return (ratios.clamp(max=1) + ratios.clamp(min=1).log()).mean()


def discriminator_loss(real: Tensor, fake: Tensor, relativistic: bool) -> Tensor:
    """Return the binary cross-entropy of a discriminator's logits for real and for fake images.

    A relativistic discriminator judges each image against the mean logit of the other kind.
    """
    if relativistic:
        real, fake = real - fake.mean(), fake - real.mean()
    return functional.softplus(-real).mean() + functional.softplus(fake).mean()


def generator_loss(fake: Tensor, real: Tensor | None) -> Tensor:
    """Return the generator's adversarial loss from the logits; relativistic if `real` is given."""
    if real is None:
        return functional.softplus(-fake).mean()
    # ESRGAN's weight of 5e-3 is for the mean of the two terms, as in its public code.
    return discriminator_loss(fake, real, relativistic=True) / 2
