"""An experiment on a raster: its tiles, their strata, their split and their pixels."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..base.errors import FinescaleError
from ..base.feedback import Feedback
from ..io.reports.formatting import pluralise
from ..jobs.experiment import Experiment
from ..networks.base import Network
from ..quality.matching.alignment import align_ungeoreferenced
from ..quality.matching.comparison import default_data_range
from ..quality.scores.images import ImageScorer, Restored
from ..quality.scores.rgb import rgb_stretch
from ..raster.base import Raster
from ..raster.calibrated import Calibrated
from ..raster.sampling import AlignedPatches
from ..raster.windows import Window
from ..strata.classes import sorted_classes
from ..strata.tiles import Tiles, tile_shape
from ..superres.degraded import describe_degradation
from ..training.data.chips import Chip
from ..training.data.cross_sensor import (
    MIN_CORRELATION,
    cross_sensor_pair,
    match_radiometry,
    sensors_agree,
)
from ..training.data.dataset import too_few_chips_error
from ..training.data.pairs import (
    CHIP_SIZES,
    DEFAULT_SCALE,
    MAX_VALUES,
    RasterPair,
    sample_chips,
    simulated_mtf,
)
from ..training.data.split import SHARES, TEST, TRAINING, VALIDATION, footprints, split
from ..training.fit.validation import predict_chip
from .strata import classes_from_imagery, classes_from_polygons
from .study import ACROSS, BALANCED, WITHIN, Study

_DEFAULT_SIDE, _ENOUGH_TILES = 16, 100
_MIN_TILES, _MAX_TILES = 10, 6000


@dataclass(frozen=True)
class GroundStudy(Study):
    """Square tiles on a raster's fine grid, each of which is one chip."""

    unit = "tile"

    chips: Mapping[str, Sequence[Chip]]
    """Each tile's chip, by source."""

    def chips_of(self, source: str, tiles: Sequence[int]) -> list[Chip]:
        """Return the chip of each of these tiles."""
        return [self.chips[source][tile] for tile in tiles]

    def restorer(self, model: str, network: Network | None) -> Callable[[str, int], Restored]:
        """Return the function that runs the network on a tile's chip and its margin."""

        def restore(source: str, tile: int) -> Restored:
            chip = self.chips[source][tile]
            return Restored(chip.fine, {model: predict_chip(network, chip)}, chip.coarse)

        return restore

    def examples(self, tested: Sequence[int]) -> dict[int, str]:
        """Return the tile with the most contrast."""
        return {max(tested, key=lambda tile: self.chips[WITHIN][tile].contrast): ""}


def ground_study(
    job: Experiment, fine: Raster, low: Raster | None, feedback: Feedback
) -> GroundStudy:
    """Read the tiles of `fine` and the coarse sensor `low`, classify them, and split them."""
    feedback.progress(0.0, "Reading the imagery")
    rasters = align_ungeoreferenced([fine, *filter(None, [low])])
    across = cross_sensor_pair(fine, low, job.scale, feedback) if low else None
    reference = across.fine if across else Calibrated(fine, fine.data_bands)
    scale = across.scale if across else job.scale or DEFAULT_SCALE
    within = RasterPair.by_degrading(reference, scale, simulated_mtf(job))
    main = across or within
    found, dropped = _read_tiles(job, [within, across] if across else [within], feedback)
    chips = {source: list(own) for source, own in zip((WITHIN, ACROSS), zip(*found.values()))}

    boxes = np.array([window.finer(main.scale) for window in found])
    tops, lefts, side = boxes[:, 0], boxes[:, 1], boxes[0, 2] - boxes[0, 0]
    tiles = Tiles.squares(main.fine.grid, np.arange(1, len(found) + 1), tops, lefts, (side, side))
    notes: list[str] = []
    if job.strata:
        classes = classes_from_polygons(job.strata, job.class_field, tiles, rasters[0])
    else:
        classes, notes = classes_from_imagery(job, tiles, rasters, feedback)
    groups = [np.asarray(own == name) for own in classes.values() for name in sorted_classes(own)]
    parts = split(footprints([(main.coarse.grid, list(found))]), SHARES, job.seed, groups)
    if not {TRAINING, VALIDATION, TEST} <= set(parts.tolist()):
        raise too_few_chips_error(_MIN_TILES, side, dropped)
    if low:
        examples = [chip for chip, part in zip(chips[ACROSS], parts) if part == TRAINING]
        chips[ACROSS] = match_radiometry(chips[ACROSS], examples)
    blocks = [AlignedPatches(window, [own[0].fine], None) for window, own in found.items()]
    peak = default_data_range(fine, fine.data_bands, blocks)
    pixels = np.hstack(
        [chip.fine[:, ::8, ::8].reshape(len(chip.fine), -1) for chip in chips[WITHIN]]
    )
    scorer = ImageScorer(main.fine, peak, rgb_stretch(main.fine, pixels, peak == 255))
    tiles = tiles.with_fields(classes)
    method = _describe(job, main, tiles, parts.tolist(), dropped)
    return GroundStudy(
        main, tiles, [*classes], parts, [*chips], scorer, notes, method, job.seed, chips
    )


def _read_tiles(
    job: Experiment, pairs: Sequence[RasterPair], feedback: Feedback
) -> tuple[dict[Window, list[Chip]], int]:
    """Return each pair's chips on the usable tiles, and on how many the sensors disagree."""
    first = pairs[0]
    side = _tile_side(job, first, feedback)
    values = len(pairs) * len(first.fine.bands) * (side * first.scale) ** 2
    limit = min(MAX_VALUES // values, _MAX_TILES)
    valid = sample_chips(pairs, side, limit, np.random.default_rng(job.seed), feedback)
    found = {window: own for window, own in valid.items() if all(map(sensors_agree, own[1:]))}
    if len(found) < _MIN_TILES:
        raise too_few_chips_error(_MIN_TILES, side * first.scale, len(valid) - len(found))
    return found, len(valid) - len(found)


def _tile_side(job: Experiment, pair: RasterPair, feedback: Feedback) -> int:
    """Return it in coarse pixels. The default shrinks where it would give few tiles."""
    side = round(min(tile_shape(pair.fine, job.tile_size, feedback)) / pair.scale)
    if job.tile_size is None:
        room = math.isqrt(pair.count_windows(1) // _ENOUGH_TILES)
        return max(min(max(side, _DEFAULT_SIDE), max(CHIP_SIZES), room), min(CHIP_SIZES))
    if not min(CHIP_SIZES) <= side <= 2 * max(CHIP_SIZES):
        raise FinescaleError(
            f"Tiles of {job.tile_size:g} m are {side} coarse pixels across, and must be "
            f"{min(CHIP_SIZES)} to {2 * max(CHIP_SIZES)}; change TILE_SIZE or leave it out."
        )
    return side


def _describe(
    job: Experiment, pair: RasterPair, tiles: Tiles, parts: Sequence[int], dropped: int
) -> list[str]:
    paragraphs = [
        f"Tiles are {tiles.window(0).height} pixels across, at a scale of {pair.scale}. They are "
        f"split by blocks of ground: {parts.count(TRAINING):,} to train on, "
        f"{parts.count(VALIDATION):,} to choose the weights, and {parts.count(TEST):,} to test. "
        f"Within one sensor, the input is degraded {describe_degradation(simulated_mtf(job))}."
    ]
    if BALANCED in tiles.fields:
        paragraphs[0] += " Structure clusters are cut to equal numbers of tiles."
    if job.low_res:
        shift = pair.shift
        moved = "no shift could be measured" if shift is None else f"moved by {shift:.2f} pixels"
        paragraphs.append(
            f"The reference is resampled onto a grid inside the pixels of {job.low_res.label}, and "
            f"{moved}. Each coarse band is taken to its units by a line fitted on the training "
            f"tiles, for bicubic too. {pluralise(dropped, 'tile')} on which the sensors "
            f"correlate by less than {MIN_CORRELATION} count in no framework."
        )
    caution = "Neighbouring tiles are not independent, so trust effect sizes more than p-values."
    return [*paragraphs, caution]
