"""Each paper's losses, optimisers, schedules and clipping, as data.

A recipe's `repr` is stored, so its classes and fields keep their names and their order. A field
that is added later stays out of it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Literal

_SRGAN_FEATURE_SCALE = 1 / 12.75**2
"""SRGAN divides VGG's features by 12.75, which brings their error nearer that of the pixels."""


@dataclass(frozen=True)
class OptimiserConfig:
    """An optimiser's kind and learning rate. `clip` bounds the norm of the whole gradient."""

    rate: float
    method: Literal["adam", "muon"] = "adam"
    momentum: float = 0.9
    weight_decay: float = 0.0
    clip: float | None = None


@dataclass(frozen=True)
class Schedule:
    """A learning-rate schedule, as a factor on the rate. Times are shares of the budget."""

    warm_up: int = 1
    """The rate rises linearly over this many steps."""
    falling_share: float | None = None
    """The rate falls linearly to zero over this last part."""
    halvings: tuple[float, ...] = ()
    """The times at which the rate is halved."""
    patience: float | None = None
    """After this long with no better validation loss the rate drops to a tenth, at most twice."""

    def factor(self, step: int, done: float, total: float) -> float:
        """Return the factor, 0 to 1, on the learning rate at `step`, which counts from 0.

        `done` of the budget `total` is spent, both in steps or both in seconds. The result leaves
        out `plateau_factor`.
        """
        falling = (total - done) / (total * self.falling_share) if self.falling_share else 1.0
        halved = sum(done >= share * total for share in self.halvings)
        return min((step + 1) / self.warm_up, 1.0, falling) / (1 << halved)

    def plateau_factor(self, losses: Sequence[tuple[float, float]]) -> float:
        """Return the factor on the learning rate for stalled validation losses: 1, 0.1 or 0.01.

        `losses` holds the (share of the budget, loss) of each validation so far, in order.
        """
        best, since, cuts = float("inf"), 0.0, 0
        for share, loss in losses if self.patience else ():
            if loss < best:
                best, since = loss, share
            elif share - since >= (self.patience or 0) - 1e-9:
                since, cuts = share, cuts + 1
        return 0.1 ** min(cuts, 2)


@dataclass(frozen=True)
class Cosine(Schedule):
    """A schedule whose rate also falls to zero along half a cosine."""

    def factor(self, step: int, done: float, total: float) -> float:
        """Return `Schedule.factor` times half a cosine, from 1 at `done` = 0 to 0 at `total`."""
        return super().factor(step, done, total) * (1 + math.cos(math.pi * done / total)) / 2


@dataclass(frozen=True)
class Perceptual:
    """The weight, VGG layer and distance of a perceptual loss."""

    weight: float
    layer: str | tuple[str, ...]
    """With several, their distances are added."""
    distance: Literal["squared", "absolute"] = "squared"
    layer_weights: tuple[float, ...] = field(default=(), repr=False)
    """Each layer's weight in that sum; by default 1."""

    @property
    def layers(self) -> tuple[str, ...]:
        """The names of the layers, always as a tuple."""
        return (self.layer,) if isinstance(self.layer, str) else self.layer


@dataclass(frozen=True)
class Adversary:
    """The weight of an adversarial loss, and how its discriminator is built and trained."""

    weight: float
    optimiser: OptimiserConfig
    relativistic: bool = False
    parts: tuple[str, ...] = ()
    """The discriminator's options: any of "ghost", "acon" and "gam"."""
    unet: bool = field(default=False, repr=False)
    """Whether the discriminator is Real-ESRGAN's U-Net, and not SRGAN's."""


@dataclass(frozen=True, repr=False)
class Recipe:
    """How a generator is trained: its optimiser, schedule, batches and losses.

    `patch` is in coarse pixels. The pixel loss "relative" is squared error divided by bicubic's.
    """

    optimiser: OptimiserConfig
    schedule: Schedule = Schedule()
    batch: int = 16
    patch: int = 24
    pixel_loss: Literal["relative", "squared", "absolute"] = "squared"
    pixel_weight: float = 1.0
    perceptual: Perceptual | None = None
    adversary: Adversary | None = None
    variation_weight: float = 0.0
    pretraining: float = 0.0
    """The first share of the budget, in which only the pixel loss counts."""
    second_order_share: float = field(default=0.0, repr=False)
    """The share of pairs whose coarse image is made by Real-ESRGAN's random degradations."""
    pixel_span: float = field(default=1.0, repr=False)
    """The span of the pixel values that the weights are meant for: 2 for images from -1 to 1."""
    average_decay: float | None = field(default=None, repr=False)
    """If given, a moving average of the weights with this decay is validated and kept."""

    @property
    def balance(self) -> float:
        """The factor on the perceptual and adversarial weights, for pixels from 0 to 1.

        It keeps their ratio to the pixel loss what it is with pixels of `pixel_span`.
        """
        return self.pixel_span ** (-1 if self.pixel_loss == "absolute" else -2)

    def __repr__(self) -> str:
        """Return the text that model files store and that checkpoint names are hashed from.

        It must not change, or users' runs would not resume. So it keeps its first spelling.
        """
        names = (each.name for each in fields(self) if each.repr)
        values = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        text = f"{type(self).__name__}({values})"
        return text.replace("optimiser=OptimiserConfig(", "descent=Descent(")

    def with_rate(self, rate: float) -> Recipe:
        """Return a copy with this rate for the generator; the discriminator's keeps its ratio."""
        adversary = self.adversary
        if adversary:
            own = adversary.optimiser.rate * rate / self.optimiser.rate
            adversary = replace(adversary, optimiser=replace(adversary.optimiser, rate=own))
        return replace(self, optimiser=replace(self.optimiser, rate=rate), adversary=adversary)


@dataclass(frozen=True, repr=False)
class SemanticRecipe(Recipe):
    """A recipe that also penalises estimates whose classes differ from those of the truth."""

    semantic_weight: float = 0.0


_GRASSLAND_DISCRIMINATOR = OptimiserConfig(4e-4, clip=0.1)
_GRASSLAND = Recipe(
    OptimiserConfig(1e-4, momentum=0.5, clip=0.1),
    Schedule(patience=5 / 30),
    batch=1,
    perceptual=Perceptual(0.5 * _SRGAN_FEATURE_SCALE, "relu3"),
    adversary=Adversary(1e-3, _GRASSLAND_DISCRIMINATOR),
    variation_weight=1e-6,
)
_ESRGAN = Recipe(
    OptimiserConfig(1e-4),
    Schedule(halvings=(0.5625, 0.625, 0.75, 0.875)),
    patch=32,
    pixel_loss="absolute",
    pixel_weight=0.01,
    perceptual=Perceptual(1.0, "conv5", "absolute"),
    adversary=Adversary(5e-3, OptimiserConfig(1e-4), relativistic=True),
    pretraining=0.5,
)

RECIPES = {
    "fast": Recipe(
        OptimiserConfig(0.002, "muon", momentum=0.95, weight_decay=0.02, clip=1.0),
        Schedule(warm_up=100, falling_share=0.7),
        batch=12,
        patch=32,
        pixel_loss="relative",
    ),
    "pixel": Recipe(
        OptimiserConfig(5e-4, clip=1.0), Schedule(warm_up=20, falling_share=0.7), batch=8
    ),
    "grassland-srgan": replace(_GRASSLAND, pixel_span=2),
    "grassland-esrgan": replace(
        _GRASSLAND,
        pixel_loss="absolute",
        perceptual=Perceptual(0.5 * _SRGAN_FEATURE_SCALE, "conv3"),
        adversary=Adversary(1e-3, _GRASSLAND_DISCRIMINATOR, relativistic=True),
    ),
    "forest": Recipe(
        OptimiserConfig(2e-4),
        batch=4,
        perceptual=Perceptual(2e-6, "relu5"),
        adversary=Adversary(1e-3, OptimiserConfig(2e-4), parts=("ghost", "acon", "gam")),
        pixel_span=2,
    ),
    "esrgan": _ESRGAN,
    "simsr": SemanticRecipe(
        OptimiserConfig(1e-4, weight_decay=1e-4),
        Cosine(warm_up=20),
        patch=32,
        pixel_loss="absolute",
        perceptual=Perceptual(0.1, ("conv1", "conv2", "conv3"), "absolute"),
        semantic_weight=0.05,
    ),
    "swinir": Recipe(
        OptimiserConfig(2e-4),
        Schedule(halvings=(0.5, 0.8, 0.9, 0.95)),
        batch=4,
        patch=32,
        pixel_loss="absolute",
    ),
    "realesrgan": Recipe(
        OptimiserConfig(1e-4),
        batch=12,
        patch=32,
        pixel_loss="absolute",
        perceptual=Perceptual(
            1.0, ("conv1", "conv2", "conv3", "conv4", "conv5"), "absolute", (0.1, 0.1, 1, 1, 1)
        ),
        adversary=Adversary(0.1, OptimiserConfig(1e-4), unet=True),
        pretraining=0.7,
        second_order_share=0.5,
        average_decay=0.999,
    ),
    "lakes": replace(_ESRGAN, patch=16),
}
