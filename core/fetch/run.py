"""The runner of `fetchscenes`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple, TypeVar

from ..base.errors import CancelledError, FinescaleError, Message, PartlyFailedError
from ..base.feedback import Feedback, ForwardingFeedback, Progress
from ..base.parallel import thread_map
from ..base.process import thread_count
from ..io.geotiff.writer import write_geotiff
from ..io.outputs import READ_ONLY_ADVICE, check_writable, explain_write_errors
from ..io.reports.tables import Table, write_table
from ..jobs.fetch import FetchResult, FetchScenes
from ..raster.base import Raster
from ..sources.guides import Guides
from ..sources.preflight import check_not_input
from ..superres.importscene import resampled
from .folder import REQUEST_TAG, SceneFolder
from .items import Item, Json, plain_text
from .scene import FetchedScene, download_quality
from .search import Assessment, Search, format_size, open_search
from .session import CONNECTIONS

_CREDITS = {
    "Sentinel-2": "Contains modified Copernicus Sentinel data {year}",
    "Landsat": "Landsat imagery courtesy of the U.S. Geological Survey",
    "NAIP": "NAIP imagery courtesy of the U.S. Department of Agriculture",
}
_COLUMNS = (
    "date",
    "status",
    "file",
    "satellite",
    "cloud_percent",
    "coverage_percent",
    "items",
    "note",
)
_SCREENING = 0.15
"""The share of the progress bar that reading the quality bands takes."""
_MAX_BYTES_AHEAD = 500e6
_MAX_DATES_AT_ONCE = 12
_SMALL_SCENE_BYTES, _MAX_WRITERS = 8e6, 4
_MAX_KEPT_QUALITY_BANDS = 100

Result = TypeVar("Result")


class _Outcome(NamedTuple):
    """`status` is fetched, skipped, cloudy, empty or failed."""

    status: str
    found: Assessment | None = None
    note: str = ""


def fetch_scenes(job: FetchScenes, feedback: Feedback) -> FetchResult:
    """Write a scene for each date that is clear enough and not there yet, and the summary."""
    path = Path(os.path.abspath(job.output_folder))
    summary = os.path.abspath(job.summary or path / "fetch_summary.csv")
    with explain_write_errors(path, READ_ONLY_ADVICE):
        path.mkdir(parents=True, exist_ok=True)
    check_writable(path / "scenes")
    check_not_input(job, [summary])
    with open_search(job, feedback, str(path)) as search:
        folder = SceneFolder(path, search)
        if summary in (str(folder.file(day)) for day in search.dates):
            raise FinescaleError(Message("{SUMMARY} has the name of a scene; end it in .csv."))
        outcomes, wanted = _screen(search, folder, feedback)
        _announce(search, wanted, outcomes, feedback)
        outcomes |= _fetch(search, folder, wanted, feedback)
        folder.remember((outcome.found for outcome in outcomes.values() if outcome.found), feedback)
    rows = [_row(day, outcomes[day], folder) for day in sorted(outcomes)]
    write_table(Table("", _COLUMNS, rows), summary, feedback)
    counts = Counter(outcome.status for outcome in outcomes.values())
    statuses = ("fetched", "skipped", "cloudy", "failed")
    result = FetchResult(str(path), summary, *(counts[status] for status in statuses))
    _check_outcomes(outcomes, result)
    return result


def _screen(
    search: Search, folder: SceneFolder, feedback: Feedback
) -> tuple[dict[date, _Outcome], list[Assessment]]:
    """Return the outcome of each date that needs no download, and the dates that do."""
    outcomes = {d: _Outcome("skipped", folder.recalled(d)) for d in search.dates if folder.has(d)}
    days, wanted = [day for day in search.dates if day not in outcomes], list[Assessment]()
    progress = Progress(feedback, len(days), "Measuring the cloud", (0.0, _SCREENING))
    assess = _caught(lambda day: folder.recalled(day) or search.assess(day))
    with thread_map(assess, days, CONNECTIONS) as results:
        for day, found in zip(days, results):
            if isinstance(found, FinescaleError):
                outcomes[day] = _Outcome("failed", None, found.message)
            elif not found.cover.coverage:
                outcomes[day] = _Outcome("empty", found._replace(quality=None))
            elif (found.cover.cloud or 0) > search.job.max_cloud or not found.cover.clear:
                outcomes[day] = _Outcome("cloudy", found._replace(quality=None))
            else:
                is_kept = len(wanted) < _MAX_KEPT_QUALITY_BANDS
                wanted.append(found if is_kept else found._replace(quality=None))
            progress.advance()
    return outcomes, wanted


def _announce(
    search: Search,
    wanted: Sequence[Assessment],
    others: Mapping[date, _Outcome],
    feedback: Feedback,
) -> None:
    """Log the number of dates to fetch and their size, and raise if either is over its limit."""
    job, counts = search.job, Counter(outcome.status for outcome in others.values())
    size = sum(search.scene_bytes(found.tiles) for found in wanted)
    feedback.info(
        f"Dates found: {len(search.dates)}; too cloudy: {counts['cloudy']}; already there: "
        f"{counts['skipped']}; to fetch: {len(wanted)}, about {format_size(size)} uncompressed."
    )
    advice = "choose a shorter period, some {MONTHS} or a lower {MAX_CLOUD}, or raise "
    if len(wanted) > job.limit:
        text = "{} dates ({}) are over the limit of {}; " + advice + "{LIMIT}."
        raise FinescaleError(Message(text, len(wanted), format_size(size), job.limit))
    if size > job.max_size * 1e9:
        text = "{} dates are about {}, over the limit of {:g} GB; " + advice + "{MAX_SIZE}."
        raise FinescaleError(Message(text, len(wanted), format_size(size), job.max_size))


def _fetch(
    search: Search, folder: SceneFolder, wanted: Sequence[Assessment], feedback: Feedback
) -> dict[date, _Outcome]:
    """Download and write several dates at once, and return the outcome of each."""
    if not wanted:
        return {}

    def download(found: Assessment) -> FetchedScene:
        names = search.band_names(found.tiles)
        with explain_write_errors(folder.file(found.tiles.date)):
            quality = found.quality or download_quality(search.downloader, found.tiles)
            return FetchedScene(search.downloader, found.tiles, names, quality)

    outcomes, quiet, credit = {}, _WithoutProgress(feedback), _Credit(search)

    def prepare(found: Assessment, scene: FetchedScene | FinescaleError) -> Raster | None:
        """Return the lazy raster to write, if any. Models load here, on one thread."""
        day, resampling = found.tiles.date, search.job.resampling
        if isinstance(scene, FinescaleError):
            outcomes[day] = _Outcome("failed", found, scene.message)
            return None
        text = credit.of(found.tiles.items[0])
        scene.tags = {**scene.tags, "TIFFTAG_COPYRIGHT": text, REQUEST_TAG: folder.tag(day)}
        outcomes[day] = _Outcome("fetched", found, _offset_note(scene, feedback))
        guides = Guides.of(scene) if resampling == "guided" else Guides(scene, scene)
        return resampled(guides, resampling, quiet)

    def write(task: tuple[Assessment, Raster | None]) -> None:
        found, raster = task
        if raster is not None:
            write_geotiff(raster, str(folder.file(found.tiles.date)), quiet, "Writing")

    largest = max(search.scene_bytes(found.tiles) for found in wanted)
    downloads = int(min(max(_MAX_BYTES_AHEAD / (2 * largest + 1), 1), _MAX_DATES_AT_ONCE))
    # A large scene has enough tiles to keep every core busy by itself.
    writers = min(thread_count(), _MAX_WRITERS) if largest <= _SMALL_SCENE_BYTES else 1
    progress = Progress(feedback, len(wanted), "Fetching", (_SCREENING, 1.0))
    with (
        thread_map(_caught(download), wanted, downloads) as scenes,
        thread_map(write, zip(wanted, map(prepare, wanted, scenes)), writers) as written,
    ):
        for _ in written:
            progress.advance()
    return outcomes


def _offset_note(scene: FetchedScene, feedback: Feedback) -> str:
    notes = []
    for finding in scene.offset_findings.values():
        state = "holds" if finding.is_present else "does not hold"
        notes.append(f"{state} the offset of 1000, by {finding.evidence}")
        if finding.is_guess:
            feedback.warn(
                f"Neither the catalogue nor the values of {scene.label} settle whether it holds "
                f"Sentinel-2's offset; it is taken that it {state.removesuffix(' hold')}. The "
                "collections sentinel2-c1 and sentinel2-pc leave no doubt."
            )
    return "; ".join(dict.fromkeys(notes))


def _row(day: date, outcome: _Outcome, folder: SceneFolder) -> tuple[object, ...]:
    name = folder.file(day).name if outcome.status in ("fetched", "skipped") else ""
    details: tuple[object, ...] = (None,) * 4
    if outcome.found:
        (coverage, cloud), items = outcome.found.cover, outcome.found.tiles.items
        shares = cloud and round(cloud, 2), round(coverage, 2)
        details = items[0].satellite, *shares, " ".join(item.id for item in items)
    return str(day), outcome.status, name, *details, outcome.note


def _check_outcomes(outcomes: Mapping[date, _Outcome], result: FetchResult) -> None:
    """Raise if a date failed, or if the job leaves no scene."""
    if result.failed:
        first = next(outcome.note for outcome in outcomes.values() if outcome.status == "failed")
        text = Message("{} of {} dates failed. {}", result.failed, len(outcomes), first)
        raise PartlyFailedError(text, result)
    if result.fetched or result.skipped:
        return
    clouds = [
        o.found.cover.cloud or 0 for o in outcomes.values() if o.found and o.status == "cloudy"
    ]
    if not clouds:
        raise FinescaleError(Message("No date has pixels in this area; widen {START} and {END}."))
    template = "Every date is too cloudy; the clearest has {:.1f} % over the area. Raise "
    raise FinescaleError(
        Message(template + "{MAX_CLOUD}, or widen {START} and {END}.", min(clouds))
    )


def _caught(work: Callable[..., Result]) -> Callable[..., Result | FinescaleError]:
    """Return `work`, but returning its error, so that one bad date does not stop the others."""

    def call(task: object) -> Result | FinescaleError:
        try:
            return work(task)
        except CancelledError:
            raise
        except FinescaleError as error:
            return error

    return call


class _Credit:
    """Words the credit for an item: its mission's, or else its collection's providers."""

    def __init__(self, search: Search) -> None:
        self._catalog = search.downloader.catalog
        self._collection: Json | None = None

    def of(self, item: Item) -> str:
        """Return one line that names the producer and the catalogue."""
        text = _CREDITS.get(item.sensor.family if item.sensor else "", "")
        text = text.format(year=item.time.year)
        if not text:
            if self._collection is None:
                self._collection = self._catalog.description() or {}
            record = {**self._collection, **item.properties}
            names = [p.get("name") for p in record.get("providers") or () if isinstance(p, dict)]
            text = ", ".join(map(plain_text, filter(None, (*names, record.get("license")))))
        return f"{text or plain_text(self._catalog.collection)}, via {self._catalog.host}"


class _WithoutProgress(ForwardingFeedback):
    """Passes on all but one date's own progress, and each log line only once."""

    def __init__(self, outer: Feedback) -> None:
        super().__init__(outer)
        self._logged = set[str]()

    def progress(self, share: float, text: str) -> None:
        pass

    def info(self, text: str) -> None:
        if text not in self._logged:
            self._logged.add(text)
            super().info(text)
