"""The network, recipe and perceptual loss that a job's parameters ask for."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import torch

from ..base.errors import FinescaleError
from ..base.feedback import Feedback
from ..jobs.experiment import Experiment
from ..jobs.training import Train
from ..models.catalogue import LEARNED_SCALES, shipped_file
from ..models.modelfile import MAX_BYTES, ModelFile, is_finescale_file, read_model_file
from ..models.vgg import load_vgg
from ..networks.base import MAX_BANDS, Network
from ..networks.registry import ARCHITECTURES
from ..raster.base import Raster
from ..sources.roles import find_band, role_of
from .fit.losses import PerceptualLoss
from .fit.recipes import RECIPES, Recipe
from .formatting import parameter_count

_FINE_TUNING_RATE = 0.25
_SURELY_SMALL_WIDTH = 64


def shipped_model(scale: int, name: str) -> ModelFile:
    """Read the shipped model `name` to fine-tune it. Refuses a scale that it has no weights for."""
    if scale not in LEARNED_SCALES:
        raise FinescaleError(
            f"The model {name} has no weights to fine-tune at a scale of {scale}; set SCALE to "
            f"{max(LEARNED_SCALES)} or less, or train an architecture from scratch."
        )
    return read_model_file(shipped_file(name, scale))


def read_start_model(file: str) -> ModelFile:
    """Read a model file to fine-tune it. Refuses one that Finescale did not make."""
    path = Path(file)
    if path.is_file() and not is_finescale_file(path):
        raise FinescaleError(
            f"{path.name} was not made by Finescale, so it can be run but not fine-tuned; "
            "choose another START_FROM."
        )
    return read_model_file(path)


def architecture_settings(architecture: str) -> list[str]:
    """Return the names of the arguments that an architecture's constructor takes."""
    return list(inspect.signature(ARCHITECTURES[architecture]).parameters)


def new_network(
    architecture: str, scale: int, bands: int, settings: Mapping[str, int | None], seed: int
) -> Network:
    """Build an untrained network, with its initial weights drawn from `seed`.

    Settings that are None or false keep their published value; one that the architecture lacks is
    refused. A network that can learn a residual over bicubic does, unless "no_residual" is set. One
    that takes any bands keeps its own band count.
    """
    given = {name: value for name, value in settings.items() if value}
    if "residual" in architecture_settings(architecture):
        given["residual"] = not given.pop("no_residual", False)
    elif "no_residual" in given:
        raise FinescaleError(
            f"{architecture} always adds to an interpolation; take residual out of LEAVE_OUT."
        )
    for name in given.keys() - architecture_settings(architecture):
        raise FinescaleError(f"{architecture} has no setting {name.upper()}; leave it out.")
    if not ARCHITECTURES[architecture].any_bands:
        if bands > MAX_BANDS:
            raise FinescaleError(f"{architecture} takes at most {MAX_BANDS} bands; give fewer.")
        given["bands"] = bands
    if given.get("width", 0) > _SURELY_SMALL_WIDTH:
        with torch.device("meta"):
            size = 4 * parameter_count(ARCHITECTURES[architecture](scale, **given))
        if size > MAX_BYTES:
            raise FinescaleError(
                f"This {architecture} would make a model file of {size / 1e9:.1f} GB, over the "
                f"limit of {MAX_BYTES / 1e9:g} GB; lower WIDTH or BLOCKS."
            )
    torch.manual_seed(seed)
    return ARCHITECTURES[architecture](scale, **given)


def recipe_name(architecture: str, chosen: str | None = None) -> str:
    """Return the recipe name `chosen`, or else the architecture's default, such as "pixel".

    A recipe names a set of losses, optimiser and schedule in `RECIPES`. One that cannot train the
    architecture raises FinescaleError.
    """
    network = ARCHITECTURES[architecture]
    name = chosen or network.default_recipe
    # The relative loss is in neighbour steps, and the others in stretched values.
    if (RECIPES[name].pixel_loss == "relative") != (network.normalisation == "neighbour_steps"):
        raise FinescaleError(f"The recipe {name} cannot train {architecture}; leave RECIPE out.")
    return name


def recipe_for_job(name: str, job: Train | Experiment, fine_tuning: bool) -> Recipe:
    """Return the named recipe with the job's BATCH, RATE and FEATURES applied.

    Fine-tuning skips the pixel-only pretraining, and by default takes a quarter of the rate.
    """
    recipe = replace(RECIPES[name], batch=job.batch or RECIPES[name].batch)
    if job.features == "none":
        recipe = replace(recipe, perceptual=None)
    if fine_tuning:
        recipe = replace(recipe, pretraining=0).with_rate(recipe.optimiser.rate * _FINE_TUNING_RATE)
    return recipe.with_rate(job.rate) if job.rate else recipe


def without_parts(recipe: Recipe, left_out: tuple[str, ...]) -> Recipe:
    """Return the recipe with the options in `left_out` off in its discriminator.

    The options are "ghost", "acon" and "gam". A recipe that has none raises FinescaleError.
    """
    if not recipe.adversary or not recipe.adversary.parts:
        raise FinescaleError("LEAVE_OUT applies only to the recipe forest; leave it empty.")
    parts = tuple(part for part in recipe.adversary.parts if part not in left_out)
    return replace(recipe, adversary=replace(recipe.adversary, parts=parts))


def load_perceptual_loss(
    job: Train | Experiment, recipes: Iterable[Recipe], raster: Raster, feedback: Feedback
) -> PerceptualLoss | None:
    """Load the job's VGG for this raster's bands, or return None if no recipe uses it."""
    if not any(recipe.perceptual for recipe in recipes):
        return None
    feedback.progress(0.0, f"Loading {job.features}, which is downloaded on first use")
    found = (find_band(raster, role) for role in ("red", "green", "blue"))
    rgb = tuple(band for band in found if band is not None)
    return PerceptualLoss(load_vgg(job.features, job.features_file), rgb if len(rgb) == 3 else ())


def band_names(raster: Raster) -> list[str]:
    """Return each band's role, such as "nir", or else its name, to be stored in a model file."""
    return [role_of(band) or band.name for band in raster.bands]
