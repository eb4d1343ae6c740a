"""Text that the reports of `train` and `experiment` share."""

from __future__ import annotations

from torch import nn

from ..io.reports.formatting import join_with_and
from .fit.losses import PerceptualLoss
from .fit.recipes import Recipe, SemanticRecipe

DISCRIMINATOR_PARTS = {"ghost": "Ghost convolutions", "acon": "Meta-ACONC", "gam": "GAM"}
"""The options of the forest paper's discriminator, with their names in reports."""


def parameter_count(network: nn.Module) -> int:
    """Return the number of values in the network's parameters."""
    return sum(weights.numel() for weights in network.parameters())


def format_duration(seconds: float) -> str:
    """Return "45 s", or from two minutes on "3.5 min"."""
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def describe_recipe(recipe: Recipe, features: PerceptualLoss | None, classes: bool = False) -> str:
    """Return one line on the recipe's losses, optimiser, batch and patch size.

    `classes` is whether the network has a segmentation head, which the semantic loss needs.
    """
    losses = [f"{recipe.pixel_loss} pixel error"]
    if recipe.perceptual and features:
        losses.append(f"{features.vgg.name} features at {join_with_and(recipe.perceptual.layers)}")
    if classes and isinstance(recipe, SemanticRecipe):
        losses.append("semantic consistency")
    if recipe.variation_weight:
        losses.append("total variation")
    if adversary := recipe.adversary:
        kind = "a relativistic discriminator" if adversary.relativistic else "a discriminator"
        kind = "a U-Net discriminator" if adversary.unet else kind
        parts = [DISCRIMINATOR_PARTS[part] for part in adversary.parts]
        losses.append(f"{kind} with {join_with_and(parts)}" if parts else kind)
    degraded = "second-order degradations; " if recipe.second_order_share else ""
    return (
        f"{join_with_and(losses)}; {degraded}"
        f"{recipe.optimiser.method.capitalize()} at a rate of "
        f"{recipe.optimiser.rate:g}; batches of {recipe.batch}; patches of {recipe.patch} pixels"
    )
