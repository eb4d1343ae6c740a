"""A scene degraded and restored, each band from its real pixels."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from ...base.errors import FinescaleError, Message
from ...base.feedback import Feedback
from ...io.reports.formatting import join_with_and
from ...jobs.quality import BASELINE, Selfcheck
from ...models.model import Bicubic
from ...raster.base import BandSubset, Cropped, DerivedRaster, Raster
from ...raster.calibrated import Calibrated
from ...raster.grid import Grid, NativeGrid
from ...raster.native import NativePixels
from ...raster.patch import Patch
from ...raster.stack import BandStack
from ...raster.windows import Window
from ...sources.band_matching import band_label
from ...sources.guides import Guides
from ...sources.native_grid import repetition_ratio
from ...superres.degraded import Degraded
from ...superres.enlargement import (
    EnlargeOptions,
    Enlarger,
    GuidedStep,
    enlarge,
    nothing_to_sharpen,
)
from ...superres.staged import Staged, staged_of
from ...superres.superresolved import NativeBands, SuperResolved, split_by_native_grid
from ..matching.units import common_calibration
from .wald import GuidedTrip

_MIN_COARSE_PIXELS = 8


@dataclass(frozen=True)
class Enlargements:
    """A source, and its enlargements by a model and by bicubic, as floats in the same units."""

    source: Raster
    enlarged: Sequence[Raster]
    model: str
    """The name of the model that does the last stage."""


class RoundTrip:
    """A scene's bands made SCALE times coarser, and restored by a model and by bicubic.

    Its rasters lie on the real pixels of the finest bands, as far as they fill whole blocks.
    Coarser bands make the trip on their own real pixels, and are then repeated onto that grid.
    Guides are degraded alike, which is Wald's protocol.
    """

    def __init__(self, guides: Guides, job: Selfcheck, feedback: Feedback) -> None:
        self._enlarger, self._feedback = Enlarger(EnlargeOptions.of(job), feedback), feedback
        scene, every = self._split(guides, job)
        # At a SCALE of 1 only the coarse bands are enlarged, each by its own factor.
        scales = {g.grid: job.scale if job.scale > 1 else g.grid.factor for g in every}
        every = [group for group in every if scales[group.grid] > 1]
        needed = {grid: _MIN_COARSE_PIXELS * scale for grid, scale in scales.items()}
        groups = [g for g in every if min(g.raster.grid.window.shape) >= needed[g.grid]]
        if not groups:
            text = "{} is under {} real pixels across, too small to be made {} times coarser; {}."
            advice, first = Message("use a larger image or a smaller {SCALE}"), every[0].grid
            raise FinescaleError(Message(text, scene.label, needed[first], scales[first], advice))
        self.scale = scales[groups[0].grid]
        """How many times coarser the finest bands that are scored are made."""
        self.bands = sorted(band for group in groups for band in group.bands)
        """The scene's bands that are scored."""
        self.notes = _describe(scene, groups, every)
        """Sentences on the bands that are repeated or left out."""
        self._finest = finest = groups[0].grid
        base = scene if finest.factor == 1 else NativePixels(scene, range(len(scene.bands)), finest)
        self.truth = Cropped(base, base.grid.coarser(self.scale).window.finer(self.scale))
        """All the scene's bands, as stored."""
        (calibration,) = common_calibration([scene], [self.bands])
        parts, trips = [], []
        self.guided: list[GuidedTrip] = []
        """The trips of the groups of bands that a guide sharpens, the finest first."""
        for group in groups:
            positions, scale = list(map(self.bands.index, group.bands)), scales[group.grid]
            own = BandSubset(group.raster, list(group.bands.values()))
            lines = [calibration[position] for position in positions]
            used = self._steps(guides, own, scale)
            coarser = [step._replace(guide=Degraded(step.guide, scale, job.mtf)) for step in used]
            trip = self._enlarge(Degraded(own, scale, job.mtf), coarser, scale, lines)
            trips.append((own, used, lines, trip))
            fine = [Calibrated(own, range(len(lines)), lines), *trip.enlarged]
            if used:
                whole = [Cropped(raster, fine[1].grid.window) for raster in fine]
                labels = " and then by ".join(step.guide.label for step in used)
                self.guided.append(GuidedTrip(_names(scene, group.bands), labels, scale, [*whole]))
            placed = [self._placed(raster, group.grid, 1) for raster in fine]
            placed.append(self._placed(trip.source, group.grid, scale))
            parts.append([(raster, positions) for raster in placed])
        self.reference, restored, bicubic, self.low = map(BandStack, zip(*parts))
        own, used, lines, self.simulated = trips[0]
        name = self.simulated.model
        name = f"{name} (model)" if name == BASELINE else name
        self.models: dict[str, Raster] = {name: restored, BASELINE: bicubic}
        ratios = [repetition_ratio(scene, band) for band in groups[0].bands if finest.factor == 1]
        self.repetition = float(np.median(ratios or [1]))
        """The width in pixels of the finest real pixels, where a warp repeated them unevenly."""
        self.real = self._enlarge(own, used, self.scale, lines)
        """The real job on the finest bands; `simulated` is their round trip."""
        self.is_guided = bool(used)
        """Whether a guide sharpens those finest bands."""

    def _split(self, guides: Guides, job: Selfcheck) -> tuple[Raster, list[NativeBands]]:
        """Return the scene as `superresolve` reads it, and its bands by their native grid."""
        enlarger = self._enlarger
        result = enlarge(guides, enlarger.options, self._feedback)
        if not isinstance(result, SuperResolved | Staged):
            raise nothing_to_sharpen(guides.scene)
        scene = guides.repeated if staged_of(result) else guides.scene
        model = enlarger.model(job.scale) if enlarger.unguided_file else Bicubic(1)
        return scene, split_by_native_grid(scene, model, self._feedback)

    def _steps(self, guides: Guides, real: Raster, scale: int) -> list[GuidedStep]:
        """Return none for a MODEL_FILE that takes no guide, so that it is scored by itself."""
        enlarger = self._enlarger
        return [] if enlarger.unguided_file else enlarger.steps(guides, real.grid, scale)

    def _enlarge(
        self,
        source: Raster,
        steps: list[GuidedStep],
        scale: int,
        lines: Sequence[tuple[float, float]],
    ) -> Enlargements:
        result = self._enlarger.stages(source, steps, scale)[-1]
        fine = result, SuperResolved(source, Bicubic(scale), scale, self._feedback)
        coarse, *enlarged = (Calibrated(r, range(len(lines)), lines) for r in (source, *fine))
        return Enlargements(coarse, enlarged, cast(SuperResolved, result).model.name)

    def _placed(self, raster: Raster, native: NativeGrid, scale: int) -> Raster:
        if (native, scale) == (self._finest, 1):
            return Cropped(raster, self.truth.grid.window)
        return _Repeated(raster, native, scale, self.truth.grid, self._finest)


class _Repeated(DerivedRaster):
    """`source`, whose pixels are `scale` of `native`'s, repeated onto `grid`, which is `finest`'s.

    Both native grids are counted on the scene's pixels. What the source does not reach is invalid.
    """

    def __init__(
        self, source: Raster, native: NativeGrid, scale: int, grid: Grid, finest: NativeGrid
    ) -> None:
        super().__init__(source)
        self.grid = grid
        self._indexes = [
            ((np.arange(length) + 0.5) * finest.factor - own + theirs) // (native.factor * scale)
            for length, own, theirs in zip(grid.window.shape, finest.padding, native.padding)
        ]

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        wanted = [indexes[part].astype(int) for indexes, part in zip(self._indexes, window.slices)]
        rows, columns = (i.clip(0, n - 1) for i, n in zip(wanted, self.source.grid.window.shape))
        top, left = int(rows[0]), int(columns[0])
        patch = self.source.read(Window(top, left, int(rows[-1]) + 1, int(columns[-1]) + 1), bands)
        values, valid = (
            array.take(columns - left, 2).take(rows - top, 1)
            for array in (patch.values, patch.mask)
        )
        return Patch(values, valid & np.outer(rows == wanted[0], columns == wanted[1])).simplified()


def _names(scene: Raster, bands: Iterable[int]) -> str:
    return join_with_and([band_label(scene, band) for band in bands], limit=8)


def _describe(
    scene: Raster, groups: Sequence[NativeBands], every: Sequence[NativeBands]
) -> list[str]:
    notes = [
        f"{_names(scene, group.bands)} of {scene.label}: each real pixel is repeated "
        f"{group.grid.factor} x {group.grid.factor} times, so the check is on the real ones."
        for group in groups
        if group.grid.factor > 1
    ]
    left_out = sorted(band for group in every if group not in groups for band in group.bands)
    if left_out:
        notes.append(f"Left out, with too few real pixels: {_names(scene, left_out)}.")
    return notes
