"""The networks that an experiment compares: each architecture whole, and its ablations."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..base.errors import FinescaleError
from ..io.reports.formatting import join_with_and
from ..jobs.experiment import Experiment
from ..jobs.superres import SHIPPED_MODELS
from ..training import choices
from ..training.fit.recipes import Recipe
from ..training.formatting import DISCRIMINATOR_PARTS

_SWEEPS = {
    "block_size": ("with blocks of {}", (4, 16, 32, 64)),
    "corrupted": ("with {} % wrong labels", (5, 10, 20)),
}
"""For each setting that the SIMSR paper varies, its wording and the values beside the default."""


@dataclass(frozen=True)
class Variant:
    """An architecture with its constructor's settings and its recipe."""

    architecture: str
    settings: Mapping[str, int | None]
    recipe: Recipe
    change: str = ""
    """How an ablation differs from the whole network, such as "without GAM"."""

    @property
    def whole(self) -> str:
        """The whole network's name: the architecture, with "adapted" if it has shipped weights."""
        name = self.architecture
        return f"{name} adapted" if name in SHIPPED_MODELS else name

    @property
    def name(self) -> str:
        """The name in tables, such as "msrb without GAM"."""
        return f"{self.whole} {self.change}".rstrip()


def plan_variants(job: Experiment) -> list[Variant]:
    """Return each of the job's architectures, followed by its ablations.

    An ablation that none of them has the part for is an error.
    """
    variants, asked = [], list(dict.fromkeys(job.ablations or ()))
    unused = set(asked)
    for architecture in dict.fromkeys(job.architectures):
        is_shipped, sizes = (
            architecture in SHIPPED_MODELS,
            {"width": job.width, "blocks": job.blocks},
        )
        recipe = choices.recipe_name(architecture, None if is_shipped else job.recipe)
        settings = {key: sizes.get(key) for key in choices.architecture_settings(architecture)}
        whole = Variant(architecture, settings, choices.recipe_for_job(recipe, job, is_shipped))
        variants.append(whole)
        for ablation, variant in _ablations(whole, asked):
            variants.append(variant)
            unused.discard(ablation)
    if unused:
        raise FinescaleError(
            f"No network here has {join_with_and(sorted(unused))} to ablate. gam needs vdsr, edsr, "
            "srgan or the recipe forest, as of msrb; ghost and acon need that recipe; residual "
            "needs any but fast, vdsr and simsr; the others need simsr. Change ARCHITECTURES or "
            "ABLATIONS."
        )
    return variants


def _ablations(whole: Variant, asked: Sequence[str]) -> Iterator[tuple[str, Variant]]:
    """Yield a variant for each part asked for that `whole` can gain, lose or vary."""

    def with_setting(change: str, name: str, value: int) -> Variant:
        return replace(whole, settings={**whole.settings, name: value}, change=change)

    def with_plainer_discriminator(parts: Sequence[str]) -> Variant:
        change = f"without {join_with_and([DISCRIMINATOR_PARTS[part] for part in parts])}"
        return replace(
            whole, recipe=choices.without_parts(whole.recipe, tuple(parts)), change=change
        )

    adversary = whole.recipe.adversary
    parts = [part for part in asked if adversary and part in adversary.parts]
    yield from ((part, with_plainer_discriminator([part])) for part in parts)
    if len(parts) > 1:
        yield parts[0], with_plainer_discriminator(parts)
    for name in asked:
        if name == "gam" and name in whole.settings:
            yield name, with_setting("with GAM", name, True)
        elif f"no_{name}" in whole.settings or (name == "residual" and name in whole.settings):
            yield name, with_setting(f"without {name}", f"no_{name}", True)
        elif name in _SWEEPS and name in whole.settings:
            wording, values = _SWEEPS[name]
            yield from ((name, with_setting(wording.format(n), name, n)) for n in values)
