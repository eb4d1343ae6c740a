"""A fine and a coarse raster whose pixels line up, and the chips read from them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...base.cache import cached_property
from ...base.feedback import Feedback
from ...io.reports.formatting import join_with_and
from ...jobs.experiment import Experiment
from ...jobs.training import Train
from ...raster.base import BandSubset, Cropped, Raster, require_imagery
from ...raster.grid import NativeGrid
from ...raster.windows import Window
from ...sources.band_matching import band_label
from ...sources.scene import Scene
from ...superres.degradation import BOX_MTF
from ...superres.degraded import Degraded
from .chips import MARGIN, Chip, Normalisation

DEFAULT_SCALE = 4
MAX_VALUES = 96_000_000
"""How many fine values the chips of one run may hold, at four bytes each."""
CHIP_SIZES = (64, 48, 32, 24, 16, 12)
"""In coarse pixels. The largest that gives enough chips is used."""
_TRIES_PER_CHIP = 20
_PROBES, _NORM_CHIPS = 1000, 64
"""Where a raster's sample has no valid pixel: after how many invalid windows it counts as empty,
and otherwise how many chips stand in for that sample.
"""


def simulated_mtf(job: Train | Experiment, default: str = "sensor") -> float | None:
    """Return the MTF that the job's imagery is degraded to, or None for bicubic resampling.

    `default` is the DEGRADATION of a job that sets neither that nor MTF.
    """
    method = job.degradation or ("sensor" if job.changed(["mtf"]) else default)
    return job.mtf if method == "sensor" else None


def real_pixels(scene: Scene, feedback: Feedback, needed: int = 0) -> Raster:
    """Return the imagery bands of a scene on a grid where no pixel is a copy of its neighbour.

    Bands that were resampled onto a finer grid hold no detail to learn there. Of bands with several
    native grids, those of the grid with the most real pixels are kept. If they are fewer than
    `needed`, all are kept, and averaged onto the coarsest grid.
    """
    grids = _native_grids(scene)
    factors = [grid.factor for grid in grids.values()]
    factor = max(sorted(factors), key=lambda own: factors.count(own) / own**2, default=1)
    bands = [index for index, grid in grids.items() if grid.factor == factor]
    if len(bands) < min(needed, len(grids)):
        bands, factor = list(grids), max(factors)
    if others := [band_label(scene, index) for index in grids if index not in bands]:
        feedback.info(
            f"{scene.label}: left out {join_with_and(others)}, whose real pixels are of another "
            "size than the other bands'."
        )
    if factor == 1:
        return BandSubset(scene, bands)
    feedback.info(f"{scene.label}: training on real pixels, {factor} times the size of the file's.")
    _, top, left = next(grid for grid in grids.values() if grid.factor == factor)
    aligned = Cropped(BandSubset(scene, bands), Window(top, left, *scene.grid.window.shape))
    return Degraded(aligned, factor, BOX_MTF)


def _native_grids(scene: Scene) -> dict[int, NativeGrid]:
    """Return each imagery band's grid as its values show it, or else as its sensor has it.

    Interpolation leaves no repeats, but a 20 m band beside 10 m bands still has 20 m of detail.
    """
    rows = [row for sensor in scene.info.candidates.sensors for row in sensor.bands]
    metres = {
        index: min(
            (row.resolution for row in rows if row.role == scene.bands[index].role), default=0
        )
        for index in scene.data_bands
    }
    finest = max(min(filter(None, metres.values()), default=0), scene.info.pixel_size or math.inf)
    found = {index: scene.native_grids[index] for index in metres}
    return {
        index: grid if grid.factor > 1 else NativeGrid(max(int(metres[index] / finest + 0.25), 1))
        for index, grid in found.items()
    }


@dataclass(frozen=True)
class RasterPair:
    """Two rasters with the same bands; a coarse pixel covers `scale` x `scale` fine ones."""

    fine: Raster
    coarse: Raster
    scale: int
    shift: float | None = None
    """How far the fine raster was moved to lie on another sensor's, in fine pixels."""
    cover: Raster | None = None
    """Land-cover codes on the coarse grid."""

    @classmethod
    def by_degrading(cls, raster: Raster, scale: int, mtf: float | None) -> RasterPair:
        """Pair a raster's imagery bands with a copy degraded by `scale`, as by `Degraded`."""
        require_imagery(raster)
        fine = BandSubset(raster, raster.data_bands)
        coarse = Degraded(fine, scale, mtf)
        return cls(Cropped(fine, coarse.grid.window.finer(scale)), coarse, scale)

    def select(self, bands: Sequence[int]) -> RasterPair:
        """Return the pair with only these band indices, in this order."""
        fine, coarse = BandSubset(self.fine, bands), BandSubset(self.coarse, bands)
        return replace(self, fine=fine, coarse=coarse)

    def count_windows(self, side: int) -> int:
        """Return how many whole, separate windows of `side` coarse pixels the grid holds."""
        return (self.coarse.grid.height // side) * (self.coarse.grid.width // side)

    def window_at(self, side: int, number: int) -> Window:
        """Return window `number` of `side` coarse pixels, counting row by row from 0."""
        top, left = (side * place for place in divmod(number, self.coarse.grid.width // side))
        return Window(top, left, top + side, left + side)

    def chip(self, window: Window) -> Chip | None:
        """Read the chip at a window of coarse pixels, or return None if any pixel in it is invalid.

        Where its margin is invalid or off the raster, the chip's own pixels are mirrored into it.
        """
        bands = range(len(self.fine.bands))
        fine = self.fine.read(window.finer(self.scale), bands).with_nan()
        if not np.isfinite(fine).all():
            return None
        wanted = window.buffered(MARGIN)
        present = wanted.intersection(self.coarse.grid.window)
        padded = np.full((len(bands), *wanted.shape), np.nan, np.float32)
        rows, columns = present.relative_to(wanted).slices
        padded[:, rows, columns] = self.coarse.read(present, bands).with_nan()
        inner = padded[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
        if not np.isfinite(inner).all():
            return None
        mirrored = np.pad(inner, ((0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN)), "symmetric")
        padded = np.where(np.isfinite(padded), padded, mirrored)
        cover = self.cover.read(window, [0]).with_nan()[0] if self.cover else None
        return Chip(padded, fine, self._normalisation, self.fine.encoding.is_integer, cover)

    @cached_property
    def is_sparse(self) -> bool:
        """Whether the evenly spaced sample of the coarse raster has no valid pixel in some band."""
        return not np.any([patch.mask.any(axis=(1, 2)) for patch in self.coarse.sample], 0).all()

    @cached_property
    def _normalisation(self) -> Normalisation:
        return Normalisation.of([(patch.values, patch.mask) for patch in self.coarse.sample])


def sample_chips(
    pairs: Sequence[RasterPair], side: int, limit: int, rng: np.random.Generator, feedback: Feedback
) -> dict[Window, list[Chip]]:
    """Read up to `limit` random, separate windows of `side` coarse pixels from pairs on one grid.

    Returns each pair's chip by window, in row order, for windows that are valid in every pair.
    """
    count = pairs[0].count_windows(side)
    tries = min(count, limit * _TRIES_PER_CHIP)
    waiting = rng.choice(count, tries, replace=False).tolist()
    found: dict[Window, list[Chip]] = {}
    is_sparse = any(pair.is_sparse for pair in pairs)
    while waiting and (missing := limit - len(found)):
        missing = min(missing, _PROBES) if is_sparse else missing
        # Row by row, since a file in strips is slow to read in any other order.
        for number in sorted(waiting[:missing]):
            feedback.check()
            window = pairs[0].window_at(side, number)
            if len(chips := [chip for pair in pairs if (chip := pair.chip(window))]) == len(pairs):
                found[window] = chips
        del waiting[:missing]
        if not found and is_sparse and tries - len(waiting) >= _PROBES:
            break
    for index in range(len(pairs)) if is_sparse and found else ():
        blocks = [chips[index].coarse for chips in found.values()]
        norm = Normalisation.of([(block, np.isfinite(block)) for block in blocks[:_NORM_CHIPS]])
        for chips in found.values():
            chips[index] = replace(chips[index], norm=norm)
    return dict(sorted(found.items()))
