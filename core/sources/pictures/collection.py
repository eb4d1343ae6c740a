"""The usable pictures among some files: their sizes, classes and copies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...base.errors import FinescaleError
from ...base.feedback import Feedback, Progress
from ...base.parallel import thread_map
from ...io.reports.formatting import join_with_and, pluralise
from .copies import copy_groups, pixel_hash, signature
from .folder import PictureFile
from .picture import Picture, read_picture

MAX_PICTURES = 50_000
MIN_SIDE = 16
"""In pixels. SSIM's window needs 11, and LPIPS 16."""
_MAX_NAMED = 3


class _Summary(NamedTuple):
    shape: tuple[int, int]
    bands: int
    pixel_hash: str
    signature: NDArray[np.float32]


@dataclass(frozen=True)
class PictureCollection:
    """Pictures that are known to decode. Lists and arrays are indexed by picture."""

    files: list[PictureFile]
    shapes: NDArray[np.int64]
    """Each one's rows and columns."""
    hashes: list[str]
    """Each one's `pixel_hash`."""
    groups: NDArray[np.int64]
    """A number that each shares with its copies."""
    band_count: int
    """How many bands they are read with; by default 1 if all are grey, and else 3."""
    warnings: list[str]
    """Sentences on the files that were left out."""

    def __len__(self) -> int:
        return len(self.files)

    @property
    def classes(self) -> NDArray[Any]:
        """Each picture's class, or None."""
        return np.array([file.class_name for file in self.files], object)

    def for_model(self, bands: int) -> PictureCollection:
        """Return the pictures in grey or in colour, if a model takes just 1 or 3 `bands`."""
        return replace(self, band_count=bands) if bands in (1, 3) else self

    def unseen(self, seen: Sequence[str]) -> NDArray[np.bool_]:
        """Return which pictures have none of the hashes `seen`, and are no copy of one that has."""
        return ~np.isin(self.groups, self.groups[np.isin(self.hashes, seen)])

    def read(self, index: int) -> Picture:
        """Decode a picture, with `band_count` bands."""
        return read_listed(self.files[index]).with_band_count(self.band_count)


def read_listed(file: PictureFile) -> Picture:
    """Decode a picture that a job cannot do without. An error names it."""
    try:
        return read_picture(file.path)
    except FinescaleError as error:
        raise FinescaleError(f"{file.name} cannot be used, as {error}; replace it.") from error


def collect_pictures(
    files: Sequence[PictureFile], scale: int, feedback: Feedback, span: tuple[float, float]
) -> PictureCollection:
    """Decode each file once, and return those that are large enough to degrade by `scale`.

    Progress is reported between the two shares of `span`. No usable file is an error.
    """
    if len(files) > MAX_PICTURES:
        raise FinescaleError(
            f"There are {len(files):,} pictures, over the limit of {MAX_PICTURES:,}; choose fewer."
        )
    min_side = scale * max(-(-MIN_SIDE // scale), 4)

    def summarise(file: PictureFile) -> _Summary | str:
        try:
            picture = read_picture(file.path)
        except FinescaleError as error:
            return str(error)
        if min(picture.shape) < min_side:
            return f"it is under {min_side} pixels across"
        return _Summary(picture.shape, len(picture.bands), pixel_hash(picture), signature(picture))

    usable: dict[PictureFile, _Summary] = {}
    unusable: dict[str, list[str]] = {}
    progress = Progress(feedback, len(files), "Reading the pictures", span)
    with thread_map(summarise, files) as summaries:
        for file, summary in zip(files, summaries):
            if isinstance(summary, str):
                unusable.setdefault(summary, []).append(file.name)
            else:
                usable[file] = summary
            progress.advance()
    warnings = [
        f"Left out {pluralise(len(names), 'file')}, {'each ' if len(names) > 1 else ''}as {cause}: "
        f"{join_with_and(names, _MAX_NAMED)}."
        for cause, names in unusable.items()
    ]
    if not usable:
        raise FinescaleError(" ".join(["No picture can be used.", *warnings]))
    shapes, bands, hashes, signatures = zip(*usable.values())
    groups = copy_groups(hashes, np.stack(signatures), feedback)
    return PictureCollection([*usable], np.array(shapes), [*hashes], groups, max(bands), warnings)
