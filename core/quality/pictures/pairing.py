"""Pairing the pictures of two folders by their names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from ...sources.pictures.folder import PictureFile


def pair_by_name(
    references: Sequence[PictureFile], others: Sequence[PictureFile]
) -> dict[int, PictureFile]:
    """Return the one of `others` that belongs to each reference, by the reference's index.

    The extension and the case may differ, and the others may share an ending such as "_x4". The
    subfolder must be the same too, unless one of the two has none. A name that could mean several
    files pairs with none.
    """
    ending = _shared_ending(references, others)
    pairs: dict[int, PictureFile] = {}
    for level in range(3):
        wanted = [_keys(file, "")[level] for file in references]
        given = [_keys(file, ending)[level] for file in others]
        counts, by_key = Counter(wanted) + Counter(given), dict(zip(given, others))
        for index, key in enumerate(wanted):
            if key and counts[key] == 2 and (other := by_key.get(key)):
                classes = {references[index].class_name, other.class_name}
                if len(classes) == 1 or None in classes or level < 2:
                    pairs.setdefault(index, other)
    return pairs


def _keys(file: PictureFile, ending: str) -> tuple[str, str, str]:
    """Return its name without `ending`: whole, less the extension, and less the subfolder too."""
    path = PurePosixPath(file.name.casefold())
    if not path.stem.endswith(ending):
        return "", "", ""
    stem = path.stem.removesuffix(ending)
    return f"{path.parent}/{stem}{path.suffix}", f"{path.parent}/{stem}", stem


def _shared_ending(references: Sequence[PictureFile], others: Sequence[PictureFile]) -> str:
    """Return the ending, perhaps empty, that turns the most references' names into the others'."""
    known = {_keys(file, "")[2] for file in references}
    stems = [_keys(file, "")[2] for file in others]
    endings = Counter(
        stem[cut:]
        for stem in stems
        for cut in range(len(stem), 0, -1)
        if stem[:cut] in known and not stem[cut : cut + 1].isdigit()
    )
    return max(endings, key=lambda ending: (endings[ending], -len(ending)), default="")
