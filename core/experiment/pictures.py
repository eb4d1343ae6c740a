"""An experiment on a folder of pictures, whose subfolders are its classes."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ..base.feedback import Feedback
from ..jobs.experiment import Experiment
from ..models.loading import model_from_network
from ..networks.base import Network
from ..quality.pictures.report import METHOD
from ..quality.pictures.scoring import (
    CLASS,
    choose_examples,
    picture_scorer,
    picture_tiles,
    restore_picture,
)
from ..quality.scores.images import Restored
from ..training.data.chips import Chip
from ..training.data.pictures import PictureInputs
from .study import WITHIN, Study


@dataclass(frozen=True)
class PictureStudy(Study):
    """Pictures, which are trained on in chips and tested whole."""

    unit = "picture"

    inputs: PictureInputs
    chips: Mapping[int, Sequence[Chip]]
    """The chips of each training and validation picture."""

    def chips_of(self, source: str, tiles: Sequence[int]) -> list[Chip]:
        """Return the chips that were cut from these pictures."""
        return [chip for tile in tiles for chip in self.chips[tile]]

    def restorer(self, model: str, network: Network | None) -> Callable[[str, int], Restored]:
        """Return the function that degrades a picture, and restores it as `superresolve` would."""
        inputs, loaded = self.inputs, None
        if network is not None:
            loaded = model_from_network(copy.deepcopy(network), model, network.device.type)
        return lambda _, tile: restore_picture(
            *inputs.read_pair(tile), {model: loaded}, inputs.feedback
        )

    def examples(self, tested: Sequence[int]) -> dict[int, str]:
        """Return a few pictures, from different classes where there are several."""
        return choose_examples(self.inputs.pictures, tested)

    def picture_hashes(self, tiles: Sequence[int]) -> list[str]:
        """Return the hashes of these pictures."""
        return self.inputs.hashes(tiles)


def picture_study(job: Experiment, feedback: Feedback) -> PictureStudy:
    """Read the job's pictures, split them, and cut chips from those that are not for testing."""
    inputs = PictureInputs(job, job.scale, feedback)
    pictures, tiles = inputs.pictures, picture_tiles(inputs.pictures)
    return PictureStudy(
        pair=inputs.first,
        tiles=tiles,
        schemes=[CLASS] if CLASS in tiles.fields else [],
        parts=inputs.parts,
        sources=[WITHIN],
        scorer=picture_scorer(pictures),
        notes=pictures.warnings,
        method=[inputs.describe(), METHOD],
        seed=job.seed,
        inputs=inputs,
        chips=inputs.read_chips((0.02, 0.03)),
    )
