"""A bounded sample of chips from any amount of imagery, split into training and validation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...base.errors import FinescaleError
from ...base.feedback import Progress
from ...raster.grid import Grid
from ...raster.windows import Window
from .chips import Chip
from .cross_sensor import match_radiometry, sensors_agree
from .inputs import TrainingInputs
from .pairs import CHIP_SIZES, MAX_VALUES, sample_chips
from .pictures import PictureInputs
from .split import TRAINING, UNUSED, VALIDATION, footprints, split

_ENOUGH_CHIPS, _MIN_CHIPS = 24, 4


@dataclass
class Dataset:
    """The chips of a run, and what was left out on the way."""

    training: list[Chip] = field(default_factory=list)
    validation: list[Chip] = field(default_factory=list)
    dropped: int = 0
    """How many chips were dropped because two sensors disagree on them."""
    overlapping: int = 0
    """How many were left out because they overlap another raster's validation chips."""
    shifts: list[float] = field(default_factory=list)
    """The co-registration shift of each cross-sensor pair, in fine pixels."""
    unused: list[str] = field(default_factory=list)
    """The labels of the rasters that gave no chip."""


def sample_dataset(
    inputs: TrainingInputs | PictureInputs, seed: int, span: tuple[float, float]
) -> Dataset:
    """Read random chips from every input, within `MAX_VALUES`, and split them 80/20 by location.

    Pictures keep the split that they have. Progress is reported between the two shares of `span`.
    Too few valid chips are an error.
    """
    if isinstance(inputs, PictureInputs):
        chips = inputs.read_chips(span)
        training, validation = (
            [chip for index in inputs.members(part) for chip in chips[index]]
            for part in (TRAINING, VALIDATION)
        )
        return Dataset(training, validation)
    many = len(inputs.fine) > 1
    sides = [s for s in CHIP_SIZES if many or inputs.first.count_windows(s) >= _ENOUGH_CHIPS]
    for side in sides or CHIP_SIZES[-1:]:
        progress = Progress(inputs.feedback, len(inputs.fine), "Reading the imagery", span)
        found = _sample_at_size(inputs, side, seed, progress)
        wanted = _MIN_CHIPS if side == CHIP_SIZES[-1] else _ENOUGH_CHIPS
        sizes = len(found.training), len(found.validation)
        if all(sizes) and sum(sizes) >= wanted:
            return found
    raise too_few_chips_error(_MIN_CHIPS, CHIP_SIZES[-1] * inputs.first.scale, found.dropped)


def too_few_chips_error(count: int, pixels: int, dropped: int) -> FinescaleError:
    """Return the error for imagery with under `count` usable chips of `pixels` fine pixels across.

    If some were `dropped` because two sensors disagree, it names that as the cause.
    """
    if dropped:
        return FinescaleError(
            f"INPUT and LOW_RES disagree on {dropped:,} pieces of ground, which leaves too few to "
            "train on; check that they show the same place in the same season, without cloud."
        )
    return FinescaleError(
        f"The imagery holds fewer than {count} separate, wholly valid squares of {pixels} pixels, "
        "too little to train on and to validate (fill, flagged clouds and MASK are not valid); "
        "give more imagery or a smaller SCALE."
    )


def _sample_at_size(inputs: TrainingInputs, side: int, seed: int, progress: Progress) -> Dataset:
    """Each raster gets an equal share of the memory that those before it have left."""
    result, rng, values_left = Dataset(), np.random.default_rng(seed), MAX_VALUES
    places: list[tuple[Grid, Sequence[Window]]] = []
    groups: list[list[Chip]] = []
    for index, given in enumerate(inputs.fine):
        with inputs.open(index) as pair:
            values = len(pair.fine.bands) * (side * pair.scale) ** 2
            share = values_left // (len(inputs.fine) - index)
            limit = int(share / values + rng.random())
            sampled = sample_chips([pair], side, limit, rng, inputs.feedback)
        chips = {window: replace(chip, place=str(index)) for window, (chip,) in sampled.items()}
        if inputs.cross_sensor:
            matched = {window: chip for window, chip in chips.items() if sensors_agree(chip)}
            result.dropped, chips = result.dropped + len(chips) - len(matched), matched
        if chips:
            values_left = max(values_left - values * len(chips), 0)
            places.append((pair.coarse.grid, list(chips)))
            groups.append(list(chips.values()))
            result.shifts += [] if pair.shift is None else [pair.shift]
        elif limit:
            result.unused.append(given.label)
        progress.advance()
    parts = iter(split(footprints(places), (0.8, 0.2), seed).tolist() if groups else ())
    for group in groups:
        sets = [next(parts) for _ in group]
        if inputs.cross_sensor:
            training = [chip for chip, part in zip(group, sets) if part == TRAINING]
            group = match_radiometry(group, training or group)
        result.training += [chip for chip, part in zip(group, sets) if part == TRAINING]
        result.validation += [chip for chip, part in zip(group, sets) if part == VALIDATION]
        result.overlapping += sets.count(UNUSED)
    return result
