"""A scene whose bands are enlarged in stages, some with a guide, and its expected error."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from ..base.cache import LruCache, cached_property
from ..base.feedback import Feedback
from ..base.process import thread_count
from ..raster.base import Band, DerivedRaster, Raster, chunked
from ..raster.encoding import Encoding
from ..raster.grid import NativeGrid
from ..raster.patch import Patch, repeat_pixels
from ..raster.stack import read_in_groups
from ..raster.windows import Window
from ..sources.band_matching import band_label
from .expected_error import ExpectedError
from .superresolved import SuperResolved, estimate_tags
from .tiling import with_fill_of

if TYPE_CHECKING:
    from ..models.guided import GuidedModel
    from ..models.model import Model
    from .guided.sharpened import Sharpened

GUIDE_TAGS = ("FINESCALE_GUIDE", "FINESCALE_GUIDED_BANDS", "FINESCALE_GUIDED_WEIGHTS_SHA256")
"""On a guided result: what guided it, which of its bands, and with which weights."""

_BLOCK = 256
"""The side of the tile that is read at once, in the scene's pixels; three times that at scale 1."""
_GUIDED_BYTES = 160 << 20
"""What a thread needs for a guided tile of 192 coarse pixels, with the allocator's slack."""


class StagedBands(NamedTuple):
    """The bands of a scene that share one native grid, and how they are enlarged."""

    bands: list[int]
    """Their indexes in the scene."""
    grid: NativeGrid
    real: Raster
    """Just those bands, on their real pixels."""
    stages: list[Raster]
    """Each enlarges the one before: a `Sharpened` for each guide, then any `SuperResolved`."""
    guides: list[Raster]

    @property
    def sharpened(self) -> list[Sharpened]:
        """The guided stages."""
        return cast("list[Sharpened]", self.stages[: len(self.guides)])


class Staged(DerivedRaster):
    """`source` made `scale` times finer, each of `parts` by its own stages.

    Alpha and quality bands are enlarged by nearest neighbour. The result does not depend on the
    window that is read.
    """

    def __init__(
        self, source: Raster, parts: Sequence[StagedBands], scale: int, conserve: bool
    ) -> None:
        super().__init__(source)
        self.parts, self.scale = parts, scale
        self.grid, self.block_size = source.grid.finer(scale), _BLOCK * (scale if scale > 1 else 3)
        self._part_of = {band: part for part in parts for band in part.bands}
        self._groups = [
            [part.bands[index] for index in group]
            for part in parts
            for group in (part.stages or [part.real])[0].band_groups
        ]
        self._groups += [[band] for band in range(len(self.bands)) if band not in self._part_of]
        last = [part.stages[-1] for part in parts if part.stages]
        unguided = [stage.model for stage in last if isinstance(stage, SuperResolved)]
        guided = [stage.model for part in parts for stage in part.sharpened]
        self.model: Model | GuidedModel = unguided[0] if unguided else guided[0]
        """The model that enlarges without a guide, or the guided one if that does everything."""
        self.tags = estimate_tags(source, self.model.name, self.model.sha256, scale, conserve)
        if guided:
            self.working_bytes = _GUIDED_BYTES
            labels = dict.fromkeys(guide.label for part in parts for guide in part.guides)
            bands = sorted(band for part in parts if part.guides for band in part.bands)
            names = ", ".join(band_label(source, band) for band in bands)
            values = "; ".join(labels), names, guided[0].sha256 or "none"
            self.tags |= zip(GUIDE_TAGS, values)

    @property
    def band_groups(self) -> list[list[int]]:
        """The bands in the groups that share their first stage's work, then each other band."""
        return self._groups

    @property
    def notes(self) -> list[str]:
        """A sentence for the log on each guided stage."""
        return [
            f"{', '.join(band_label(self.source, band) for band in part.bands)}: "
            f"{stage.ratio} times finer, guided by {guide.label}."
            for part in self.parts
            for stage, guide in zip(part.sharpened, part.guides)
        ]

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        """Return the fine pixels of `window`. Invalid ones keep the source's fill."""
        coarse = window.coarser(self.scale)
        patch = read_in_groups(self._read_group, self._groups, coarse, bands)
        return patch.crop(window.relative_to(coarse.finer(self.scale)))

    def _read_group(self, window: Window, bands: Sequence[int]) -> Patch:
        part = self._part_of.get(bands[0])
        if part is None or not part.stages:
            patch = self.source.read(window, bands)
            return patch.repeated(self.scale) if self.scale > 1 else patch
        padded = window.shifted(*part.grid.padding).finer(self.scale)
        fine = part.stages[-1].read(padded, [part.bands.index(band) for band in bands])
        if part.grid.factor == 1:
            return fine
        # The edge of a gap can cut through a real pixel.
        coarse = self.source.read(window, bands).simplified()
        if coarse.is_blank:
            return coarse.repeated(self.scale)
        return with_fill_of(coarse, fine.values.copy())


class RecentReads(DerivedRaster):
    """A costly raster that is read a whole band group at a time, and remembers its last windows.

    The next stage asks for one window several times, since its model takes fewer bands at once.
    """

    def __init__(self, source: Raster) -> None:
        super().__init__(source)
        self._recent = LruCache[Patch](2 * thread_count())

    @cached_property
    def sample(self) -> list[Patch]:
        """The source's sample."""
        return self.source.sample

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        """Return the source's pixels of `bands` in `window`."""
        return read_in_groups(self._read_group, self.source.band_groups, window, bands)

    def _read_group(self, window: Window, bands: Sequence[int]) -> Patch:
        group = next(group for group in self.source.band_groups if bands[0] in group)
        key = window, group[0]
        patch = self._recent.get(key) or self._recent.put(key, self.source.read(window, group))
        return patch.select([group.index(band) for band in bands])


def staged_of(result: Raster) -> Staged | None:
    """Return the `Staged` raster that a result of `enlarge` is or was made from, if any."""
    inner = result.source if isinstance(result, SuperResolved) else result
    return inner if isinstance(inner, Staged) else None


def expected_error(result: Raster, feedback: Feedback) -> Raster:
    """Return a lazy raster of the half-width of each pixel's 90 % interval, for each data band.

    `result` comes from `enlarge`. This is what `superresolve` writes as ERROR.
    """
    if staged := staged_of(result):
        return StagedError(result, staged, feedback)
    return ExpectedError(cast(SuperResolved, result), feedback)


class StagedError(DerivedRaster):
    """Half the width of the interval that holds the truth nine times in ten, for each data band.

    The errors of a band's stages add in quadrature, so it is 0 for a band that is only copied.
    """

    def __init__(self, result: Raster, staged: Staged, feedback: Feedback) -> None:
        super().__init__(result)
        self._scene, self._bands = staged.source, result.data_bands
        self._scale = result.grid.width // self._scene.grid.width
        self._terms = [
            (part.bands, part.grid, _stage_error(stage, feedback), stage.grid.width // width)
            for part in staged.parts
            for width in [part.real.grid.width]
            for stage in part.stages
        ]
        """Each stage's bands, their native grid, its error, and its scale from that grid."""
        if result is not staged:
            last = _stage_error(result, feedback)
            self._terms.append((self._bands, NativeGrid(), last, self._scale))
        self._groups = [
            [self._bands.index(band) for band in group]
            for part in staged.parts
            for group in chunked(part.bands, 8)
        ]
        self.bands = tuple(
            Band(f"error of {band.name or f'band {index + 1}'}", unit=band.unit)
            for index, band in enumerate(result.bands)
            if index in self._bands
        )
        self.encoding = Encoding(np.dtype(np.float32), nodata=np.nan)
        text = "The truth is expected within this of the estimate, for 90% of pixels."
        self.tags = {**result.tags, "FINESCALE_ERROR": text}

    @property
    def band_groups(self) -> list[list[int]]:
        """This raster's band indexes, in groups of up to 8 that share a native grid."""
        return self._groups

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        """Return the half-widths over `window` as float32, with NaN where the result is invalid."""
        indexes, coarse = [self._bands[band] for band in bands], window.coarser(self._scale)
        observed = self._scene.read(coarse, indexes).simplified()
        if observed.is_blank:
            return Patch.blank(np.full(len(bands), np.nan, np.float32), window.shape)
        errors = np.zeros((len(bands), *window.shape), np.float32)
        for own, grid, error, scale in self._terms:
            if places := [place for place, index in enumerate(indexes) if index in own]:
                factor = grid.factor * self._scale // scale
                padded = window.shifted(*(side * self._scale for side in grid.padding))
                outer = padded.coarser(factor)
                found = error.read(outer, [own.index(indexes[place]) for place in places]).values
                inner = padded.relative_to(outer.finer(factor)).slices
                errors[places] = np.hypot(
                    errors[places], repeat_pixels(found, factor)[(..., *inner)]
                )
        if observed.valid is None:
            return Patch(errors)
        inner = window.relative_to(coarse.finer(self._scale)).slices
        valid = repeat_pixels(observed.valid, self._scale)[(..., *inner)]
        errors[~valid] = np.nan
        return Patch(errors, valid)


def _stage_error(stage: Raster, feedback: Feedback) -> Raster:
    if isinstance(stage, SuperResolved):
        return ExpectedError(stage, feedback)
    from .guided.sharpened import SharpenedError

    return SharpenedError(cast("Sharpened", stage))
