"""What a `train` job will do, settled before any long work."""

from __future__ import annotations

from dataclasses import dataclass

from ..jobs.errors import FinescaleError
from ..jobs.feedback import Feedback
from ..jobs.training import SHIPPED, Train
from ..networks.base import Network
from ..networks.modelfile import Model
from ..networks.registry import architecture_of
from ..superres.adapted import band_order
from . import choices
from .recipes import Recipe
from .sources import Sources


@dataclass(frozen=True)
class Plan:
    sources: Sources
    network: Network
    start: Model | None
    """The model that is fine-tuned, if any."""
    recipe_name: str
    recipe: Recipe


def plan_for(job: Train, feedback: Feedback) -> Plan:
    start = None if job.start_from in (None, SHIPPED) else choices.own_model(str(job.start_from))
    sources = Sources(job, job.scale or (start.network.scale if start else None), feedback)
    scale, bands = sources.first.scale, len(sources.first.fine.bands)
    if job.start_from == SHIPPED or not (start or job.architecture):
        start = choices.shipped_model(scale)
    if start:
        _check_start(job, start, scale)
        network = start.network
    else:
        settings = {"width": job.width, "blocks": job.blocks, "gam": job.gam}
        network = choices.new_network(str(job.architecture), scale, bands, settings, job.seed)
    if architecture_of(network) != SHIPPED:
        if network.bands != bands:
            raise FinescaleError(
                f"The model to fine-tune takes {network.bands} bands, and the imagery has {bands}; "
                "give imagery with its bands, or train an architecture from scratch."
            )
        names = start.needs.band_names if start and start.needs else ()
        sources.keep_bands(band_order(names, sources.first.coarse.bands))
    name = choices.recipe_name(architecture_of(network), job.recipe)
    recipe = choices.adjusted_recipe(name, job, start is not None)
    if job.leave_out:
        recipe = choices.without_parts(recipe, job.leave_out)
    return Plan(sources, network, start, name, recipe)


def _check_start(job: Train, start: Model, scale: int) -> None:
    architecture = architecture_of(start.network)
    if job.architecture not in (None, architecture):
        raise FinescaleError(
            f"The architecture of {start.name} is {architecture}, not {job.architecture}; "
            "leave out ARCHITECTURE or START_FROM."
        )
    if job.width or job.blocks or job.gam:
        raise FinescaleError(
            f"Fine-tuning keeps the shape of {start.name}; leave out WIDTH, BLOCKS and GAM, or "
            "give an ARCHITECTURE and no START_FROM."
        )
    if start.network.scale != scale:
        raise FinescaleError(
            f"{start.name} makes pixels {start.network.scale} times finer, not {scale}; "
            "leave SCALE out."
        )
