"""`enlarge`: a scene's coarse bands sharpened by its guides, then enlarged by the rest of SCALE."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ..base.errors import FinescaleError, Message
from ..base.feedback import Feedback
from ..base.process import thread_count
from ..jobs.job import Job
from ..jobs.superres import SHIPPED_MODELS
from ..models.catalogue import load_model
from ..models.model import Bicubic, Model
from ..raster.base import BandSubset, Raster, require_imagery
from ..raster.grid import Grid
from ..raster.overlap import PixelTransformer
from ..sources.fingerprint import digest
from ..sources.guides import Guides
from .staged import RecentReads, Staged, StagedBands
from .superresolved import SuperResolved, split_by_native_grid

ModelLoader = Callable[[str, str | None, int, str], Model]
"""Takes and returns what `load_model` does."""

_MIN_FINENESS = 1.2
"""A raster whose pixels are not this many times finer than the bands' is no guide for them."""
_TOLERANCE = 0.85
"""A guide is used as it is if its pixel size is within this factor of the result's."""
_MAX_RATIO = 12
"""Beyond this, one guided step would take too much memory."""
_SMALL_TILE = 192
"""With many threads, guided tiles are smaller than is fastest, to bound the memory."""


class EnlargeOptions(NamedTuple):
    """The parameters of `superresolve` that say how a scene is enlarged."""

    scale: int
    model: str = SHIPPED_MODELS[0]
    model_file: str | None = None
    device: str = "auto"
    guided: bool = True
    conserve: bool = False
    tile: int | None = None

    @classmethod
    def of(cls, job: Job) -> EnlargeOptions:
        """Return the options that a job was given. Those that it lacks keep their defaults."""
        return cls(**{name: getattr(job, name) for name in cls._fields if hasattr(job, name)})

    @property
    def is_baseline(self) -> bool:
        """Whether they ask for plain interpolation, which a scene's own bands do not guide."""
        return self.model == Bicubic.name and self.model_file is None


class GuidedStep(NamedTuple):
    """One guided enlargement of bands by `ratio`."""

    guide: Raster
    ratio: int
    enlargement: int = 1
    """How many times the guide is enlarged first, where it is coarser than the step's result."""


class Enlarger:
    """Builds the steps that enlarge bands, and loads each model once.

    A MODEL_FILE that takes a guide does the guided steps, and MODEL the rest. Any other file is
    `unguided_file`, and does all of SCALE.
    """

    def __init__(
        self, options: EnlargeOptions, feedback: Feedback, load: ModelLoader = load_model
    ) -> None:
        self.options, self._feedback = options, feedback
        self.guided_file, self.unguided_file = None, options.model_file
        if options.model_file:
            from ..models.guided import is_guided_file

            if is_guided_file(options.model_file):
                self.guided_file, self.unguided_file = options.model_file, None
        self.model = cache(lambda s: load(options.model, self.unguided_file, s, options.device))
        """Returns the unguided model for a scale."""

    def steps(self, guides: Guides, grid: Grid, scale: int) -> list[GuidedStep]:
        """Return the guided steps for real pixels on `grid` that become `scale` times finer.

        The bands of the same pass come first, up to their own grid. The user's guide goes all the
        way, so that the result is exactly the unguided one wherever that guide is no use.
        """
        own, given = guides.own, guides.given
        if not self.options.guided or (self.options.is_baseline and not given):
            return []
        first = _step(grid, own, scale, all_the_way=False) if own else None
        if first and given and first.enlargement > 1 and _fineness(first.guide.grid, given) > 1:
            first = None
        ratio = first.ratio if first else 1
        second = (
            _step(grid.finer(ratio), given, scale // ratio, all_the_way=True) if given else None
        )
        return [step for step in (first, second) if step]

    def stages(self, real: Raster, steps: list[GuidedStep], scale: int) -> list[Raster]:
        """Return the chain of lazy rasters that enlarges `real` by `scale`; the last is the result.

        There is one for each guided step, and an unguided one for any scale that is left.
        """
        options, feedback = self.options, self._feedback
        stages: list[Raster] = []
        tile = _SMALL_TILE if thread_count() > 2 else None
        for guide, ratio, times in steps:
            from .guided.sharpened import Sharpened

            source = RecentReads(stages[-1]) if stages else real
            fine = SuperResolved(guide, self.model(times), times, feedback) if times > 1 else guide
            settings = options.device, self.guided_file, options.conserve, options.tile or tile
            stages.append(Sharpened(source, fine, ratio, feedback, *settings))
            scale //= ratio
        if scale > 1:
            stages.append(self.unguided(RecentReads(stages[-1]) if stages else real, scale))
        return stages

    def unguided(self, source: Raster, scale: int) -> SuperResolved:
        """Return `source` enlarged by the unguided model alone."""
        conserve, tile = self.options.conserve, self.options.tile
        return SuperResolved(source, self.model(scale), scale, self._feedback, conserve, tile)


def enlarge(
    guides: Guides, options: EnlargeOptions, feedback: Feedback, load: ModelLoader = load_model
) -> Raster:
    """Return the scene `options.scale` times finer, lazily, in its own bands and data type.

    The scene is `guides.scene`. The result is `Staged` if a guide is used or the scale is 1, and
    otherwise `SuperResolved`; with a MODEL_FILE that takes no guide, the latter around the former.
    At scale 1, a scene with no coarse band is returned itself.
    """
    enlarger, source = Enlarger(options, feedback, load), guides.repeated
    require_imagery(source)
    scale = 1 if enlarger.unguided_file else options.scale
    groups = split_by_native_grid(source, Bicubic(1), feedback)
    totals = [scale * group.grid.factor for group in groups]
    used = [enlarger.steps(guides, g.raster.grid, total) for g, total in zip(groups, totals)]
    if enlarger.unguided_file and any(
        math.prod(step.ratio for step in steps) < total for steps, total in zip(used, totals)
    ):
        used = []
    _check_guides_are_used(guides, [s.guide for steps in used for s in steps], enlarger, feedback)
    if not any(used) and (options.scale > 1 or enlarger.unguided_file):
        return enlarger.unguided(guides.scene, options.scale)
    if max(totals) == 1:
        return guides.scene
    parts = []
    for group, total, steps in zip(groups, totals, used):
        real = BandSubset(group.raster, list(group.bands.values()))
        stages, own = enlarger.stages(real, steps, total), [step.guide for step in steps]
        parts.append(StagedBands(list(group.bands), group.grid, real, stages, own))
    staged = Staged(source, parts, scale, options.conserve)
    return enlarger.unguided(staged, options.scale) if enlarger.unguided_file else staged


def guidance_key(guides: Guides, options: EnlargeOptions) -> str:
    """Return a hash of what guides a scene, or "" if nothing does. It loads no model."""
    own = None if options.is_baseline else guides.own
    if not options.guided or not (own or guides.given):
        return ""
    return digest(guides.own and guides.own.label, guides.fingerprints)


def nothing_to_sharpen(scene: Raster) -> FinescaleError:
    """Return the error for a SCALE of 1 on a scene that has no coarse band."""
    text = (
        "No band of {} is coarser than its grid, so at a {SCALE} of 1 there is nothing to sharpen; "
        "choose 2 or more."
    )
    return FinescaleError(Message(text, scene.label))


def _step(grid: Grid, guide: Raster, scale: int, all_the_way: bool) -> GuidedStep | None:
    """Return the step for pixels on `grid` that are to become `scale` times finer, if it has one.

    Its ratio divides `scale`, and is the first to reach the guide's pixels unless `all_the_way`.
    """
    fineness = _fineness(grid, guide)
    if scale == 1 or fineness < _MIN_FINENESS:
        return None
    ratios = [ratio for ratio in range(2, _MAX_RATIO + 1) if scale % ratio == 0] or [scale]
    reaching = [ratio for ratio in ratios if ratio >= fineness * _TOLERANCE]
    ratio = ratios[-1] if all_the_way or not reaching else reaching[0]
    return GuidedStep(guide, ratio, math.ceil(ratio * _TOLERANCE / fineness))


def _fineness(grid: Grid, guide: Raster) -> float:
    return PixelTransformer(grid, guide.grid).ratio


def _check_guides_are_used(
    guides: Guides, used: list[Raster], enlarger: Enlarger, feedback: Feedback
) -> None:
    """Raise or warn if the user's GUIDE, or a model that takes one, has nothing to do."""
    given, label = guides.given, guides.scene.label
    if given is None or given in used:
        if enlarger.guided_file and not used:
            text = "{MODEL_FILE} needs a guide, and {} has none in use; give a finer {GUIDE}."
            raise FinescaleError(Message(text, label))
    elif enlarger.unguided_file:
        text = (
            "{MODEL_FILE} takes no guide, and does all of {SCALE}; leave it or {GUIDE} out, or "
            "run them one after the other."
        )
        raise FinescaleError(Message(text))
    elif used:
        feedback.warn(f"{given.label} is not used: the finer bands of {label} do all that it can.")
    elif enlarger.options.scale == 1 and _fineness(guides.scene.grid, given) >= _MIN_FINENESS:
        text = "At a {SCALE} of 1 the pixels of {} keep their size, so {GUIDE} adds nothing; {}."
        advice = f"choose about {max(round(_fineness(guides.scene.grid, given)), 2)}"
        raise FinescaleError(Message(text, label, advice))
    else:
        text = "The pixels of {} are no finer than those of {}; choose a finer {GUIDE}."
        raise FinescaleError(Message(text, given.label, label))
