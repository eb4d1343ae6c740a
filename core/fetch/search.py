"""Finding a job's dates, and measuring the cloud over its area on each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np

from ..base.errors import FinescaleError, Message
from ..base.feedback import Feedback
from ..jobs.fetch import PRESETS, FetchScenes
from ..sources.products.reader import select_bands
from .area import Area
from .catalog import Catalog
from .items import Item
from .mosaic import Downloader, Mosaic
from .passes import Pass, Period, group_passes
from .scene import download_quality
from .session import CONNECTIONS

_USUAL_METRES = 10.0


class Cover(NamedTuple):
    """Percentages: of the area that was imaged, and of that under cloud or shadow, if known."""

    coverage: float
    cloud: float | None

    @property
    def clear(self) -> float:
        """The percentage of the area that can be used."""
        return self.coverage * (1 - (self.cloud or 0) / 100)


class Assessment(NamedTuple):
    """A date's best pass and its cover, with its quality band if that was downloaded."""

    tiles: Pass
    cover: Cover
    quality: Mosaic | None = None


@dataclass(frozen=True)
class Search:
    """The passes that a job found, by date, and the means to download them."""

    job: FetchScenes
    downloader: Downloader
    dates: Mapping[date, Sequence[Pass]]

    def band_names(self, tiles: Pass) -> list[str]:
        """Return the bands to fetch from a pass. Raise if it lacks one of BANDS."""
        names = set.intersection(*(set(item.bands) for item in tiles.items))
        if not names:
            raise FinescaleError(_why_no_bands(min(tiles.items, key=lambda item: len(item.bands))))
        return select_bands(names, self.job.bands, tiles.items[0].id)

    def scene_bytes(self, tiles: Pass) -> float:
        """Estimate the bytes of a pass's scene before compression, without a request."""
        item = tiles.items[0]
        names = [
            name
            for name in self.job.bands or select_bands(item.bands, None, "")
            if name in item.bands
        ]
        metres = min((item.bands[name].metres or _USUAL_METRES for name in names), default=1)
        depth = 1 if item.sensor and not item.sensor.reflectance else 2
        return self.downloader.area.box_square_metres / metres**2 * len(names) * depth

    def assess(self, day: date) -> Assessment:
        """Return the date's pass that has the most clear ground in the area, with its cover.

        It downloads each pass's quality band. A pass without one is judged by the catalogue's
        figures.
        """
        return max(map(self._assess, self.dates[day]), key=lambda found: found.cover.clear)

    def _assess(self, tiles: Pass) -> Assessment:
        quality, kind = download_quality(self.downloader, tiles), tiles.items[0].quality
        if quality is None or kind is None:
            return Assessment(tiles, Cover(100 * tiles.coverage, tiles.items[0].cloud_cover))
        counts = np.zeros(3, np.int64)
        for window in quality.grid.window.tiles(quality.block_size):
            patch = quality.read(window, [0])
            inside = self.downloader.area.mask(quality.grid, window)
            imaged = inside & patch.mask[0]
            cloudy = imaged & kind[1].clouds(patch.values[0].astype(np.int32))
            counts += [np.count_nonzero(part) for part in (inside, imaged, cloudy)]
        total, seen, hidden = map(int, counts)
        cover = Cover(100 * seen / max(total, 1), 100 * hidden / seen if seen else None)
        return Assessment(tiles, cover, quality)


@contextmanager
def open_search(job: FetchScenes, feedback: Feedback, folder: str | None) -> Iterator[Search]:
    """Search the catalogue, and yield the passes by date. Raise if there are none.

    It also raises if one date is over MAX_SIZE. Large downloads are held in `folder`, or with None
    in the system's temporary folder.
    """
    period, area = Period(job), Area(job)
    with (
        closing(Catalog(job, feedback)) as catalog,
        ThreadPoolExecutor(CONNECTIONS) as blocks,
        ThreadPoolExecutor(CONNECTIONS) as assets,
    ):
        feedback.progress(0.0, f"Searching {catalog.host}")
        passes = group_passes(catalog.search(area, period.start, period.end), area)
        dates = defaultdict(list)
        for tiles in passes:
            if tiles.date in period:
                dates[tiles.date].append(tiles)
        if not dates:
            raise FinescaleError(_why_nothing(catalog, period, bool(passes)))
        search = Search(job, Downloader(catalog, area, assets, blocks, folder), dates)
        if not any(item.bands for tiles in passes for item in tiles.items):
            raise FinescaleError(_why_no_bands(passes[0].items[0]))
        largest = max(search.scene_bytes(tiles) for group in dates.values() for tiles in group)
        if largest > job.max_size * 1e9:
            text = "One date of this area is about {}, over the limit of {:g} GB; choose a smaller "
            text += "area or fewer {BANDS}, or raise {MAX_SIZE}."
            raise FinescaleError(Message(text, format_size(largest), job.max_size))
        yield search


def format_size(count: float) -> str:
    """Return a number of bytes in MB or GB."""
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def _why_no_bands(item: Item) -> Message:
    if item.has_jpeg2000:
        text = (
            "The bands of {} are JPEG 2000 files, and only GeoTIFFs are fetched; choose another "
            "{COLLECTION} ({}), or download the product and import it."
        )
        return Message(text, item.id, ", ".join(PRESETS))
    text = "{} lists no GeoTIFF with bands of known colours; choose another {COLLECTION}."
    return Message(text, item.id)


def _why_nothing(catalog: Catalog, period: Period, has_other_days: bool) -> Message:
    if has_other_days:
        return Message("No imagery of this period is from those {MONTHS} or {DATES}; choose more.")
    if catalog.description() is None:
        text = "{} has no collection {}; check {COLLECTION}."
        return Message(text, catalog.host, catalog.collection)
    return Message(
        "{} has no imagery of this area from {} to {}; widen {START} and {END}, check the area's "
        "CRS, or choose another {COLLECTION}.",
        catalog.collection,
        period.start.isoformat(),
        period.end.isoformat(),
    )
