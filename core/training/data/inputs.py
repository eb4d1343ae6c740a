"""The rasters that `train` was given, opened one pair at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from ...base.errors import FinescaleError
from ...base.feedback import Feedback, ForwardingFeedback
from ...io.checks import check_raster_size
from ...jobs.imagery import SceneOptions
from ...jobs.training import Train
from ...jobs.values import RasterInput
from ...quality.matching.alignment import align_ungeoreferenced
from ...raster.base import Raster
from ...raster.calibrated import Calibrated
from ...raster.resampling import resample_to_grid
from ...sources.band_matching import match_bands
from ...sources.products.discovery import RASTER_SUFFIXES, scenes_in
from ...sources.reader import open_raster, read_header
from ...sources.scene import open_scene
from .cross_sensor import cross_sensor_pair
from .pairs import DEFAULT_SCALE, RasterPair, real_pixels, simulated_mtf

MAX_FILES = 5000


@contextmanager
def open_imagery(
    given: RasterInput, feedback: Feedback, options: SceneOptions, needed_bands: int = 0
) -> Iterator[Raster]:
    """Open a scene for training: its imagery bands' real pixels, invalid under fill and cloud.

    `real_pixels` says which bands those are, given that the network needs `needed_bands`.
    """
    header = read_header(given)
    check_raster_size(given.label, header.grid.window, header.band_count)
    with open_scene(given, feedback, options) as scene:
        yield real_pixels(scene, feedback, needed_bands)


class TrainingInputs:
    """The job's fine rasters, each with its coarse raster and its land cover if those are given.

    `first` is the first pair, which sets the scale and describes the bands; it is closed, so it
    cannot be read. `needed_bands` is how many bands a model to fine-tune takes, or 0.
    """

    def __init__(
        self, job: Train, scale: int | None, feedback: Feedback, needed_bands: int = 0
    ) -> None:
        self.mtf, self.feedback, self._options = simulated_mtf(job), feedback, SceneOptions.of(job)
        self._needed_bands = len(job.bands or ()) or needed_bands
        self.fine = expand_folders(job.input)
        self._low = _one_for_each(self.fine, job.low_res, "LOW_RES", "coarse")
        self._covers = _one_for_each(self.fine, job.land_cover, "LAND_COVER", "land-cover")
        self._scale, self._log = scale, _EachMessageOnce(feedback)
        self._band_template: Raster | None = None
        with self.open(0) as pair:
            self.first, self._scale = pair, pair.scale

    @property
    def cross_sensor(self) -> bool:
        """Whether the coarse images come from another sensor, and not from degrading."""
        return bool(self._low)

    def keep_bands(self, order: Sequence[int]) -> None:
        """Cut `first` to the band indices `order` now, and give later pairs the same bands."""
        self.first = self.first.select(order)
        self._band_template = self.first.coarse

    @contextmanager
    def open(self, index: int) -> Iterator[RasterPair]:
        """Open the fine raster at `index`, and yield it paired with its coarse counterpart."""
        with ExitStack() as stack:
            given, needed = self.fine[index], self._needed_bands
            fine = stack.enter_context(open_imagery(given, self._log, self._options, needed))
            if self._low:
                low = open_imagery(self._low[index], self._log, SceneOptions(), needed)
                pair = cross_sensor_pair(fine, stack.enter_context(low), self._scale, self._log)
            else:
                pair = RasterPair.by_degrading(fine, self._scale or DEFAULT_SCALE, self.mtf)
            if self._covers:
                cover = stack.enter_context(open_raster(self._covers[index], inspect=False))
                pair = replace(pair, cover=_align_land_cover(cover, pair.coarse, self._log))
            if self._band_template:
                pair = pair.select(_matching_bands(self._band_template, pair.coarse))
            yield pair


class _EachMessageOnce(ForwardingFeedback):
    """Passes a message on only the first time, since each raster is opened several times."""

    def __init__(self, feedback: Feedback) -> None:
        super().__init__(feedback)
        self._info, self._warn = cache(feedback.info), cache(feedback.warn)

    def info(self, text: str) -> None:
        self._info(text)

    def warn(self, text: str) -> None:
        self._warn(text)

    def progress(self, share: float, text: str) -> None:
        """Drop it, since opening one raster is no stage of the job."""


def _align_land_cover(cover: Raster, imagery: Raster, feedback: Feedback) -> Raster:
    """Return the stored codes of `cover` on the grid of `imagery`, by nearest neighbour."""
    if len(cover.data_bands) != 1:
        raise FinescaleError(
            f"{cover.label} has {len(cover.data_bands)} bands; give LAND_COVER as one band of "
            "class codes."
        )
    imagery, cover = align_ungeoreferenced([imagery, cover])
    codes = Calibrated(cover, cover.data_bands, [(1.0, 0.0)])
    return resample_to_grid(codes, imagery.grid, feedback, nearest=True)


def _one_for_each(
    fine: Sequence[RasterInput], given: Sequence[RasterInput] | None, name: str, kind: str
) -> list[RasterInput]:
    rasters = expand_folders(given or ())
    if len(rasters) not in (0, 1, len(fine)):
        raise FinescaleError(
            f"INPUT has {len(fine)} rasters and {name} {len(rasters)}; give one "
            f"{kind} raster for all the fine ones, or one for each."
        )
    return rasters * len(fine) if len(rasters) == 1 else rasters


def _matching_bands(first: Raster, other: Raster) -> list[int]:
    advice = "this architecture needs the same bands in every raster, unlike fast"
    pairs = match_bands(first, other, advice)
    if len(pairs) < len(first.bands):
        raise FinescaleError(f"{other.label} lacks some bands of {first.label}; {advice}.")
    return [index for _, index in pairs]


def expand_folders(given: Sequence[RasterInput]) -> list[RasterInput]:
    """Return a list of `given` with each folder replaced by its rasters, in the order of names.

    A folder with no rasters, or over `MAX_FILES` rasters in all, raises FinescaleError.
    """
    rasters = []
    for item in given:
        if not Path(item.source).is_dir():
            rasters.append(item)
            continue
        files = scenes_in(item.source)
        if not files:
            raise FinescaleError(
                f"The folder {item.label} holds no rasters ({', '.join(RASTER_SUFFIXES)}); choose "
                "the folder that they are directly in, or the files themselves."
            )
        rasters += [RasterInput(file) for file in files]
    if len(rasters) > MAX_FILES:
        raise FinescaleError(
            f"There are {len(rasters):,} rasters, over the limit of {MAX_FILES:,}; choose fewer, "
            "or join them in a virtual raster."
        )
    return rasters
