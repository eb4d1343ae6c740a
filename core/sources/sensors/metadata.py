"""Gathering what a raster's name, tags and sidecar files say about it, and finding its date."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timezone
from pathlib import Path

from ...base.cache import cached_property

DATE_TAG = "FINESCALE_ACQUIRED"

_SIDECAR_ENDINGS = (
    ".json",
    ".xml",
    ".hdr",
    "_metadata.json",
    "_metadata.xml",
    "_metadata_clip.xml",
    "_MTL.txt",
)
_SHORTEST_PRODUCT_NAME = 15
_MAX_SIDECAR_BYTES = 256 << 10
_SENSOR_KEY = (
    r"(?:spacecraft|satellite|platform|sensor|mission|instrument|constellation|product|camera"
    r"|exif_m|imagedescription|item_type|short_?name)"
)
_DATE_KEY = re.compile(
    r"acqui|sensing|start_?time|time_start|datetimeoriginal|^(start_)?date(time)?$", re.I
)
_SIDECAR_FIELD = re.compile(r'(\w[\w: ]{0,60})"?\s*[:=>]\s*"?([^"<>{\[\r\n]{1,200})')
_CALENDAR_DATE = re.compile(
    r"(?<!\d)((?:19[7-9]|20\d)\d)([-_.:]?)(\d\d)\2(\d\d)(?=\D|$|\d{4}(?:\d\d)?(?!\d))"
)
_DAY_OF_YEAR = re.compile(r"(?:L[CEMOT]\d{7}|\.T\w{5}\.|doy)(\d{7})(?!\d)")


@dataclass(frozen=True)
class Metadata:
    """The text that comes with a raster."""

    name: str
    """The file's name, without its folder."""
    path: str
    """Where it is opened from; not always a local file."""
    tags: Mapping[str, str]
    band_names: Sequence[str]

    @cached_property
    def sidecars(self) -> dict[str, str]:
        """The text of each metadata file beside the raster, by path.

        One is named after the raster, or after the product that the raster's name starts with.
        """
        if not os.path.isfile(self.path):
            return {}
        stem = Path(self.path).stem
        cuts = [cut.start() for cut in re.finditer("_", stem)]
        stems = [stem, *(stem[:cut] for cut in cuts if cut >= _SHORTEST_PRODUCT_NAME)]
        texts = {}
        for name in (start + ending for start in stems for ending in _SIDECAR_ENDINGS):
            path = os.path.join(os.path.dirname(self.path), name)
            with suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
                texts[path] = file.read(_MAX_SIDECAR_BYTES)
        return texts

    @cached_property
    def fields(self) -> list[tuple[str, str, str]]:
        """Every tag, and then every field of the sidecars, as (where it is, key, value)."""
        found = [("the tag", key, value) for key, value in self.tags.items()]
        for path, text in self.sidecars.items():
            where = f"{os.path.basename(path)}'s"
            found += [(where, key, value.strip()) for key, value in _SIDECAR_FIELD.findall(text)]
        return found

    def sensor_texts(self) -> Iterator[tuple[str, str]]:
        """Yield the texts that may name the sensor, the most reliable first, as (where, text)."""
        for where, key, value in self.fields:
            if re.search(_SENSOR_KEY, key, re.I):
                yield f"{where} {key}", value
        yield from self.names()

    def names(self) -> Iterator[tuple[str, str]]:
        """Yield the names of the bands, of the file's own source and of the file, as (where, text).

        R and Earth Engine name bands after the product that they came from.
        """
        yield "the band names", " ".join(self.band_names)
        if source := self.tags.get("FINESCALE_SOURCE"):
            yield "the name of its source", source
        yield "the file's name", self.name

    @property
    def folder(self) -> str:
        """The name of the folder that holds a local file."""
        return Path(os.path.abspath(self.path)).parent.name if os.path.exists(self.path) else ""

    def acquisition_date(self) -> tuple[date | None, str]:
        """Return the day on which the imagery was taken, and where that is stated."""
        stated = [(f"{at} {key}", text) for at, key, text in self.fields if _DATE_KEY.search(key)]
        for where, text in (*stated, *self.names()):
            # A stack of several dates has none.
            days = set(filter(None, map(_parse_date, text.split())))
            if len(days) == 1:
                return days.pop(), where
        return None, ""


def _parse_date(text: str) -> date | None:
    """Return the first date written year first, as a day of the year, or in Unix milliseconds."""
    if re.fullmatch(r"\d{12,13}", text):
        return datetime.fromtimestamp(int(text) / 1000, timezone.utc).date()
    if ordinal := _DAY_OF_YEAR.search(text):
        with suppress(ValueError):
            return datetime.strptime(ordinal[1], "%Y%j").date()
    for year, _, month, day in _CALENDAR_DATE.findall(text):
        with suppress(ValueError):
            return date(int(year), int(month), int(day))
    return None
