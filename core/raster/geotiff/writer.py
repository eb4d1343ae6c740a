"""Stream any raster into a GeoTIFF. Each thread reads, computes and compresses its own tile."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import rasterio.shutil

from ...jobs.errors import FinescaleError
from ...jobs.feedback import Feedback, Progress
from ...outputs import staged
from ...parallel import in_threads
from ...process import thread_count
from ..base import Raster
from ..windows import Window
from .blocks import BLOCK, predictor
from .pyramid import Pyramid
from .template import describe

MOST_SAMPLES = 10**12
"""The largest output, in pixels times bands."""

_COMPANIONS = (".aux.xml", ".ovr", ".msk", ".msk.ovr")
_COMPRESSED_SHARE = 0.6
_GROUPS_PER_PASS = 4
_WORKING_BYTES = 800 << 20


def write_geotiff(
    raster: Raster,
    output: str,
    feedback: Feedback,
    stage: str,
    cog: bool = False,
) -> None:
    """Write `raster` tiled, compressed and with overviews. `output` appears only when complete."""
    if Path(output).suffix.lower() not in (".tif", ".tiff"):
        raise FinescaleError(f"The output is a GeoTIFF; end {Path(output).name} in .tif instead.")
    samples = raster.grid.height * raster.grid.width * len(raster.bands)
    with_overviews = samples * raster.encoding.dtype.itemsize * 4 / 3
    expected = with_overviews * raster.valid_share * _COMPRESSED_SHARE * (2 if cog else 1)
    companions = [Path(output).name + ending for ending in _COMPANIONS]
    with staged(output, feedback, int(expected), companions) as draft:
        if samples > MOST_SAMPLES:
            raise FinescaleError(
                f"The result would hold {samples:.1e} values, over the limit of "
                f"{MOST_SAMPLES:.0e}; choose a smaller extent or scale, or fewer bands."
            )
        tiled = draft.with_name("tiled-" + draft.name) if cog else draft
        _stream(raster, tiled, Progress(feedback, samples, stage, (0.0, 0.5 if cog else 1.0)))
        if cog:
            feedback.progress(0.5, "Arranging the cloud-optimised GeoTIFF")
            _copy_as_cog(raster, tiled, draft)


def _stream(raster: Raster, path: Path, progress: Progress) -> None:
    tags = describe(raster, path)
    side = -(-raster.read_side // BLOCK) * BLOCK
    # A thread holds a tile of four bands about three times over, and the model's own buffers.
    per_thread = side * side * 12 * raster.encoding.dtype.itemsize + (50 << 20)
    threads = max(min(thread_count(), _WORKING_BYTES // per_thread), 1)
    with path.open("wb") as file:
        pyramid = Pyramid(file, raster, tags)

        def write(task: tuple[Window, list[int]]) -> int:
            window, bands = task
            pyramid.put(window, bands, raster.read(window, bands))
            return window.height * window.width * len(bands)

        with in_threads(write, _tasks(raster, side), threads) as written:
            for samples in written:
                progress.advance(samples)
        pyramid.finish()


def _tasks(raster: Raster, side: int) -> Iterator[tuple[Window, list[int]]]:
    """Go over the ground once for every few bands, which bounds the overviews left unfinished."""
    groups = raster.band_groups
    for start in range(0, len(groups), _GROUPS_PER_PASS):
        for window in raster.grid.window.tiles(side):
            for bands in groups[start : start + _GROUPS_PER_PASS]:
                yield window, bands


def _copy_as_cog(raster: Raster, tiled: Path, cog: Path) -> None:
    try:
        rasterio.shutil.copy(
            tiled,
            cog,
            driver="COG",
            compress="deflate",
            level=1,
            predictor="no" if predictor(raster.encoding.dtype) == 1 else "yes",
            blocksize=BLOCK,
            bigtiff="if_safer",
            num_threads=thread_count(),
        )
    except rasterio._err.CPLE_BaseError as error:
        raise OSError(str(error)) from error
