"""The imagery that the shipped models learn from, in memory and split by place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..data.augmented import BANDS, DegradedImage
from ..data.batches import FineImage
from ..data.degradations import simulate_sensor

VALIDATION_PLACES = frozenset(
    {
        "landsat8_memphis",
        "naip_bishop",
        "naip_rio",
        "neon_TEAK",
        "sentinel2_jutland",
        "sentinel2_spyndex",
        "uav_soy",
    }
)
"""These are used for validation and calibration only."""


@dataclass(frozen=True)
class Imagery:
    """Images for training and for validation, and the credits for them."""

    images: Sequence[FineImage]
    """Those of every place, as they are."""
    training: Sequence[FineImage]
    """Each image is there twice: as it is, and at half its resolution."""
    validation: Sequence[FineImage]
    credits: str

    @classmethod
    def of(cls, images: Sequence[FineImage], credit: str) -> Imagery:
        """Split images by their place."""
        training = [image for image in images if image.place not in VALIDATION_PLACES]
        training += [image.downsampled(2) for image in training]
        return cls(images, training, [i for i in images if i.place in VALIDATION_PLACES], credit)

    def degraded_validation(self, scale: int, mtf: float) -> dict[str, list[DegradedImage]]:
        """Return the validation images by place, each paired with its degraded copy.

        Each is first cut to four bands and a multiple of `scale`, and its gaps take the band's
        mean.
        """
        places: dict[str, list[DegradedImage]] = {}
        for image in self.validation:
            rows, columns = (side - side % scale for side in image.pixels.shape[1:])
            fine = image.pixels[:BANDS, :rows, :columns]
            fine = np.where(np.isfinite(fine), fine, np.nanmean(fine, (1, 2), keepdims=True))
            pair = DegradedImage.of(fine, simulate_sensor(fine, scale, mtf), image.is_integer)
            places.setdefault(image.place, []).append(pair)
        return places


def place_of(file: Path) -> str:
    """Return the SENSOR_PLACE at the start of a training file's name."""
    return "_".join(file.stem.split("_")[:2])
