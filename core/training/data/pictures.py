"""Folders of pictures as training data: split by picture, degraded, and cut into chips."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...base.errors import FinescaleError
from ...base.feedback import Feedback, Progress
from ...base.parallel import thread_map
from ...io.reports.formatting import join_with_and, pluralise
from ...jobs.experiment import Experiment
from ...jobs.training import Train
from ...jobs.values import RasterInput
from ...quality.pictures.scoring import degrade_picture
from ...sources.pictures.collection import PictureCollection, collect_pictures
from ...sources.pictures.folder import PictureFile, is_picture_folder, list_pictures
from ...sources.pictures.picture import Picture
from ...strata.classes import sorted_classes
from ...superres.degraded import describe_degradation
from .chips import Chip
from .pairs import CHIP_SIZES, DEFAULT_SCALE, MAX_VALUES, RasterPair, sample_chips, simulated_mtf
from .split import SHARES, TEST, TRAINING, UNUSED, VALIDATION

_ONLY_FOR_RASTERS = (
    *("low_res", "land_cover", "strata", "class_field", "tile_size"),
    *("sensor", "nodata", "mask", "bands"),
)
_MIN_UNSORTED = 10
"""`train` cuts fewer pictures than this, in no subfolders, into squares as it does rasters."""
_MIN_SIDE_TO_SAVE_MEMORY = 32
"""In coarse pixels. Rather than cut smaller chips, some pictures give none."""
_MIN_SPAN = 64
"""In grey levels. Stretched by its own percentiles, a flat picture, as of a boat at sea, would
outweigh all others in the loss.
"""


def takes_pictures(job: Train | Experiment) -> bool:
    """Return whether the job's INPUT is folders of pictures, and not rasters or folders of them.

    Pictures together with rasters, or with a parameter that only rasters have, are an error. But
    `train` then reads those that lie directly in a folder as rasters.
    """
    given = _folders(job)
    folders = [item for item in given if is_picture_folder(item.source)]
    if not folders:
        if job.test:
            raise FinescaleError("TEST is only for an INPUT that is a folder of pictures.")
        return False
    others = job.changed(_ONLY_FOR_RASTERS) + [item.label for item in given if item not in folders]
    if isinstance(job, Train) and not job.test:
        files = [file for folder in folders for file in list_pictures(folder.source)]
        is_flat = not any(file.class_name for file in files)
        if is_flat and (others or len(files) < _MIN_UNSORTED):
            return False
    if others:
        raise FinescaleError(
            f"{folders[0].label} is a folder of pictures; leave out {join_with_and(others, 3)}."
        )
    return True


class PictureInputs:
    """A job's pictures, split into sets. `parts` holds each one's set, as from `split_pictures`.

    `first` is a pair that describes the bands and the scale. `needed_bands` is how many bands a
    model to fine-tune takes, or 0.
    """

    cross_sensor = False

    def __init__(
        self, job: Train | Experiment, scale: int | None, feedback: Feedback, needed_bands: int = 0
    ) -> None:
        self.fine, self.feedback, self._seed = _folders(job), feedback, job.seed
        self.scale, self.mtf = scale or DEFAULT_SCALE, simulated_mtf(job, "bicubic")
        files = _list_all(self.fine)
        tests = _list_test_pictures(job.test) if job.test else []
        test_paths = {file.path.absolute() for file in tests}
        files = [file for file in files if file.path.absolute() not in test_paths]
        pictures = collect_pictures([*files, *tests], self.scale, feedback, (0.0, 0.02))
        self.pictures = pictures.for_model(needed_bands)
        is_test = np.array([file.path.absolute() in test_paths for file in pictures.files])
        self.parts = split_pictures(pictures, job.seed, is_test if job.test else None)
        self._order: Sequence[int] = range(self.pictures.band_count)
        self.first = RasterPair(*self.read_pair(0), self.scale)
        self.first.coarse.label = self.fine[0].label

    def keep_bands(self, order: Sequence[int]) -> None:
        """Cut `first` to the band indices `order` now, and give later chips the same bands."""
        self.first, self._order = self.first.select(order), [self._order[i] for i in order]

    def members(self, *parts: int) -> list[int]:
        """Return the indices of the pictures in these sets: TRAINING, VALIDATION or TEST."""
        return [int(index) for index in np.flatnonzero(np.isin(self.parts, parts))]

    def read_pair(self, index: int) -> tuple[Picture, Picture]:
        """Return a picture cut to a multiple of the scale, and its degraded copy."""
        return degrade_picture(self.pictures.read(index), self.scale, self.mtf)

    def read_chips(self, span: tuple[float, float]) -> dict[int, list[Chip]]:
        """Return the chips of each training and validation picture, within `MAX_VALUES` in all.

        They are of one size, up to which a smaller picture is mirrored. Progress is reported
        between the two shares of `span`.
        """
        indices = self.members(TRAINING, VALIDATION)
        share = MAX_VALUES / len(indices) / (len(self._order) * self.scale**2)
        typical = int(np.median(self.pictures.shapes[indices].min(axis=1))) // self.scale
        largest = np.clip(math.sqrt(share), _MIN_SIDE_TO_SAVE_MEMORY, max(CHIP_SIZES))
        side = max(typical // math.ceil(typical / largest), min(CHIP_SIZES))

        def cut(index: int) -> list[Chip]:
            rng = np.random.default_rng((self._seed, int(self.pictures.hashes[index], 16)))
            if not (limit := int(share / side**2 + rng.random())):
                return []
            fine, coarse = self.read_pair(index)
            pair = RasterPair(
                fine.mirrored_to(side * self.scale), coarse.mirrored_to(side), self.scale
            )
            found = sample_chips([pair.select(self._order)], side, limit, rng, self.feedback)
            if not (own := [chip for (chip,) in found.values()]):
                return []
            norm = own[0].norm.with_min_span(_MIN_SPAN)
            return [replace(chip, norm=norm, place=str(index)) for chip in own]

        chips = {}
        progress = Progress(self.feedback, len(indices), "Degrading the pictures", span)
        with thread_map(cut, indices) as results:
            for index, own in zip(indices, results):
                chips[index] = own
                progress.advance()
        if not all(any(chips[i] for i in self.members(part)) for part in (TRAINING, VALIDATION)):
            raise FinescaleError(
                f"Too few pictures have a wholly opaque square of {side * self.scale} pixels to "
                "train on and to validate; give pictures without transparent parts."
            )
        return chips

    def hashes(self, indices: Sequence[int]) -> list[str]:
        """Return the `pixel_hash` of these pictures, by which a model file remembers them."""
        return [self.pictures.hashes[index] for index in indices]

    def describe(self) -> str:
        """Return a few sentences on the split and the degradation."""
        counts = [len(self.members(part)) for part in (TRAINING, VALIDATION, TEST)]
        text = (
            "There are {:,} pictures to train on, {:,} to choose the weights and {:,} to test. "
        ).format(*counts)
        if copies := len(self.pictures) - len(np.unique(self.pictures.groups)):
            text += f"{pluralise(copies, 'picture')} repeat others, and no copies lie in two sets. "
        return f"{text}They are made {self.scale} times coarser {describe_degradation(self.mtf)}."


def split_pictures(
    pictures: PictureCollection, seed: int, is_test: NDArray[np.bool_] | None = None
) -> NDArray[np.int64]:
    """Return each picture's set, TRAINING, VALIDATION or TEST, in `SHARES` of each class.

    Copies stay together. The split depends on the seed, the pixels and the classes, and not on the
    files' names or order. With `is_test` only the others are split, and a copy of a test picture
    among them is UNUSED. Too few distinct pictures are an error.
    """
    groups, classes = pictures.groups, pictures.classes
    by_hash = np.lexsort((classes.astype(str), np.array(pictures.hashes)))
    first = by_hash[np.sort(np.unique(groups[by_hash], return_index=True)[1])]
    sets = np.full(len(first), TRAINING)
    if is_test is not None:
        sets[groups[is_test]] = TEST
    rng, remaining = np.random.default_rng(seed), []
    for name in (*sorted_classes(classes), None):
        own = rng.permutation(groups[first[classes[first] == name]])
        own = own[sets[own] != TEST]
        count = max(round(SHARES[TEST] * len(own)), 1) if is_test is None and len(own) > 1 else 0
        sets[own[:count]] = TEST
        remaining += own[count:].tolist()
    if len(remaining) < 2 or TEST not in sets:
        raise FinescaleError(
            f"There are only {pluralise(len(first), 'different picture')}, too few to train on, to "
            "validate and to test; give more."
        )
    # Every eighth of what is left, class after class, so that small classes share in it.
    step = round(1 + SHARES[TRAINING] / SHARES[VALIDATION])
    sets[remaining[::-step]] = VALIDATION
    parts = sets[groups]
    return parts if is_test is None else np.where((parts == TEST) & ~is_test, UNUSED, parts)


def _folders(job: Train | Experiment) -> list[RasterInput]:
    return list(job.input) if isinstance(job, Train) else [job.input]


def _list_all(folders: Sequence[RasterInput]) -> list[PictureFile]:
    """Of several folders, each is the class of the pictures that lie directly in it."""
    files = {
        file.path.absolute(): file._replace(class_name=file.class_name or folder.label)
        if len(folders) > 1
        else file
        for folder in folders
        for file in list_pictures(folder.source)
    }
    return list(files.values())


def _list_test_pictures(folder: RasterInput) -> list[PictureFile]:
    if not (Path(folder.source).is_dir() and (files := list_pictures(folder.source))):
        raise FinescaleError(f"{folder.label} is no folder of pictures; choose another TEST.")
    return files
