"""A `train` job's parameters, checked and resolved before any long work."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from ..base.errors import FinescaleError
from ..base.feedback import Feedback
from ..io.reports.formatting import join_with_and
from ..jobs.superres import SHIPPED_MODELS
from ..jobs.training import SIMSR_PARTS, Train
from ..models.modelfile import ModelFile
from ..networks.architectures.simsr.network import has_classes
from ..networks.architectures.simsr.semantics import MAX_CLASS_CODE
from ..networks.base import MAX_CLASSES, Network
from ..networks.registry import architecture_of
from ..raster.base import Raster
from ..sources.roles import find_band
from ..superres.bands import band_order
from . import choices
from .data.chips import Chip
from .data.inputs import TrainingInputs
from .data.pictures import PictureInputs, takes_pictures
from .fit.recipes import Recipe

_NETWORK_PARTS = (*SIMSR_PARTS, "residual")
"""What LEAVE_OUT takes from the generator, and not from the discriminator."""
_LAKES_SCALE, _LAKES_WIDTH, _LAKES_BANDS = 10, 80, ("nir", "green", "red")


@dataclass(frozen=True)
class Plan:
    """The rasters, the network and the recipe that a `train` job will use."""

    inputs: TrainingInputs | PictureInputs
    network: Network
    start: ModelFile | None
    """The model that is fine-tuned, if any."""
    recipe_name: str
    recipe: Recipe


def make_plan(job: Train, feedback: Feedback) -> Plan:
    """Open the job's inputs, build or load its network, and choose its recipe.

    Raises FinescaleError for parameters that contradict each other or the imagery.
    """
    own = job.start_from not in (None, *SHIPPED_MODELS)
    start = choices.read_start_model(str(job.start_from)) if own else None
    is_lakes = start.network.settings.get("lakes") if start else job.recipe == "lakes"
    if is_lakes:
        job = _with_lakes_defaults(job)
    needed = start.network.bands if start and not start.network.any_bands else 0
    own_scale = start.network.scale if start else None
    open_inputs = PictureInputs if takes_pictures(job) else TrainingInputs
    inputs = open_inputs(job, job.scale or own_scale, feedback, needed)
    if is_lakes:
        inputs.keep_bands(_lakes_bands(inputs.first.coarse, feedback))
    scale, bands = inputs.first.scale, len(inputs.first.fine.bands)
    if not own and (job.start_from or not job.architecture):
        start = choices.shipped_model(scale, job.start_from or SHIPPED_MODELS[0])
    if start:
        _check_start(job, start, scale)
        network = start.network
    else:
        settings = _network_settings(job) | {"lakes": is_lakes}
        network = choices.new_network(str(job.architecture), scale, bands, settings, job.seed)
    _check_classes(job, network)
    if not network.any_bands:
        if network.bands != bands:
            raise FinescaleError(
                f"The model to fine-tune takes {network.bands} bands, and the imagery has {bands}; "
                "choose its bands with BANDS, or train an architecture from scratch."
            )
        names = start.spec.band_names if start else ()
        inputs.keep_bands(band_order(names, inputs.first.coarse.bands))
    name = choices.recipe_name(architecture_of(network), job.recipe or network.default_recipe)
    recipe = choices.recipe_for_job(name, job, start is not None)
    if parts := tuple(part for part in job.leave_out or () if part not in _NETWORK_PARTS):
        recipe = choices.without_parts(recipe, parts)
    return Plan(inputs, network, start, name, recipe)


def _with_lakes_defaults(job: Train) -> Train:
    """Return the job with the lakes paper's degradation and, unless it fine-tunes, its network."""
    if not job.changed(["degradation", "mtf"]):
        job = replace(job, degradation="bicubic")
    if job.start_from:
        return job
    if job.architecture not in (None, "esrgan"):
        raise FinescaleError(
            f"The recipe lakes trains esrgan, not {job.architecture}; leave ARCHITECTURE out."
        )
    scale, width = job.scale or _LAKES_SCALE, job.width or _LAKES_WIDTH
    return replace(job, architecture="esrgan", scale=scale, width=width)


def _lakes_bands(raster: Raster, feedback: Feedback) -> list[int]:
    """Return the indices of near infrared, green and red, or else of the only three bands."""
    found = [index for role in _LAKES_BANDS if (index := find_band(raster, role)) is not None]
    if len(found) == len(_LAKES_BANDS):
        return found
    if len(raster.bands) != len(_LAKES_BANDS):
        raise FinescaleError(
            f"The recipe lakes takes near infrared, green and red, which the bands of "
            f"{raster.label} do not name; list those three in BANDS, or name the sensor as SENSOR."
        )
    feedback.warn(
        f"The bands of {raster.label} are not known to be near infrared, green and red, so the "
        "model takes them in the order in which they come."
    )
    return list(range(len(raster.bands)))


def with_land_cover_head(plan: Plan, seed: int, chips: Sequence[Chip]) -> Plan:
    """Return the plan with a new network whose head has one class for each land-cover code.

    The codes are those in the chips' `cover`. All weights are drawn anew from `seed`, not only the
    head's.
    """
    codes = _land_cover_codes(chips)
    torch.manual_seed(seed)
    settings = {**plan.network.settings, "classes": len(codes)}
    network = type(plan.network)(plan.network.scale, plan.network.bands, **settings)
    if has_classes(network):
        network.classifier.codes.copy_(torch.tensor(codes))
    return replace(plan, network=network)


def _land_cover_codes(chips: Sequence[Chip]) -> list[int]:
    """Return the distinct land-cover codes under the chips, sorted; refuse too few or too many."""
    found = np.unique(np.concatenate([np.unique(np.asarray(chip.cover)) for chip in chips]))
    found = found[np.isfinite(found)]
    if len(found) < 2:
        what = "only one class" if len(found) else "no valid pixel"
        raise FinescaleError(
            f"LAND_COVER has {what} on the training ground; check that it covers the imagery, or "
            "leave it out."
        )
    if len(found) > MAX_CLASSES or (found != found.round().clip(0, MAX_CLASS_CODE)).any():
        raise FinescaleError(
            f"LAND_COVER has {len(found):,} values from {found[0]:g} to {found[-1]:g}; give at "
            f"most {MAX_CLASSES} classes, as whole numbers from 0 to {MAX_CLASS_CODE:,}."
        )
    return [int(code) for code in found]


def _network_settings(job: Train) -> dict[str, int | None]:
    """Return the settings of a new network."""
    names = "width", "blocks", "gam", "classes", "block_size", "corrupted"
    parts = [part for part in job.leave_out or () if part in SIMSR_PARTS]
    settings = choices.architecture_settings(job.architecture) if job.architecture else []
    if any(f"no_{part}" not in settings for part in parts):
        raise FinescaleError(
            f"Only a new simsr can leave out {join_with_and(parts)}; choose that ARCHITECTURE, or "
            "leave LEAVE_OUT empty."
        )
    if "residual" in (job.leave_out or ()):
        parts.append("residual")
    return {name: getattr(job, name) for name in names} | {f"no_{part}": True for part in parts}


def _check_classes(job: Train, network: Network) -> None:
    names = "land_cover", "classes", "block_size", "corrupted"
    given = [name.upper() for name in names if getattr(job, name)]
    if given and not network.has_classes:
        raise FinescaleError(f"{given[0]} is only for simsr with its semantics; leave it out.")
    if job.land_cover and job.classes:
        raise FinescaleError("LAND_COVER decides the number of classes; leave CLASSES out.")


def _check_start(job: Train, start: ModelFile, scale: int) -> None:
    architecture = architecture_of(start.network)
    if job.architecture not in (None, architecture):
        raise FinescaleError(
            f"The architecture of {start.name} is {architecture}, not {job.architecture}; "
            "leave out ARCHITECTURE or START_FROM."
        )
    keys = [k for k, v in {**_network_settings(job), "land_cover": job.land_cover}.items() if v]
    if given := {"LEAVE_OUT" if key.startswith("no_") else key.upper() for key in keys}:
        raise FinescaleError(
            f"Fine-tuning keeps the shape of {start.name}; leave out "
            f"{join_with_and(sorted(given))}, or give an ARCHITECTURE and no START_FROM."
        )
    if start.network.scale != scale:
        raise FinescaleError(
            f"{start.name} makes pixels {start.network.scale} times finer, not {scale}; "
            "leave SCALE out."
        )
