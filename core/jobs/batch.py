"""The job that super-resolves many scenes, on this computer or on a cluster."""

from __future__ import annotations

from dataclasses import MISSING, dataclass, field, replace
from typing import Any

from .imagery import mask_field, nodata_field, sensor_field
from .job import Job
from .lakes import DetectLakes
from .parameters import Kind, declare, declared_fields
from .superres import Superresolve, guided_field, scale_field
from .values import Extent, RasterInput


def as_in(job: type[Job], name: str, default: Any = MISSING, **changes: Any) -> Any:
    """Return a copy of another job's field, without its link to one input layer."""
    parameter, create_by_default = next(
        entry[1:] for entry in declared_fields(job) if entry[0] == name
    )
    default = create_by_default if default is MISSING else default
    return field(default=default, metadata={"parameter": replace(parameter, parent="", **changes)})


def _as_switch(name: str) -> Any:
    """Return an optional raster output of `superresolve` as a boolean: the batch names the file."""
    return as_in(Superresolve, name, False, kind=Kind.BOOLEAN, advanced=True)


@dataclass(frozen=True)
class BatchResult:
    """The output folder, the summary's path, and the number of scenes with each status."""

    output_folder: str = declare(Kind.FOLDER_OUTPUT, "Results")
    summary: str = declare(Kind.FILE_OUTPUT, "Summary")
    done: int = declare(Kind.INTEGER, "Scenes done")
    skipped: int = declare(Kind.INTEGER, "Scenes that were finished before")
    failed: int = declare(Kind.INTEGER, "Scenes that failed")


@dataclass(frozen=True)
class Batch(Job):
    """Super-resolve a folder or a list of scenes, and map their lakes if asked.

    A scene is a raster, a folder of band files, or a Landsat or Sentinel-2 product. Scenes that
    were finished with the same input and settings are skipped, so a batch can be stopped and run
    again. A bad scene does not stop the others: the summary says what became of each, and the job
    fails at the end.

    With a scheduler, the work runs on a Dask cluster that shares this computer's folders.
    """

    name = "batch"
    title = "Super-resolve many scenes"
    runner = "batch.run:batch"
    result = BatchResult
    # Each scene is checked by itself, so that a bad one does not stop the others.
    checks_itself = True

    inputs: tuple[RasterInput, ...] = declare(
        Kind.RASTER, "Scenes", "Rasters and products, or folders of them.", many=True, folders=True
    )
    output_folder: str = declare(
        Kind.FOLDER_OUTPUT, "Results", "The folder to write to. It is made if need be."
    )
    summary: str | None = declare(
        Kind.FILE_OUTPUT,
        "Summary",
        "A table with a row for each scene. By default, batch_summary.csv among the results.",
        None,
        file_filter="CSV files (*.csv)",
        create_by_default=False,
    )
    subfolders: bool = declare(
        Kind.BOOLEAN, "Search subfolders", "Also take the scenes in folders within folders.", False
    )
    model: str = as_in(Superresolve, "model")
    model_file: str | None = as_in(Superresolve, "model_file")
    scale: int = scale_field()
    bands: tuple[int, ...] | None = as_in(Superresolve, "bands")
    extent: Extent | None = as_in(Superresolve, "extent")
    extent_crs: str | None = declare(
        Kind.TEXT,
        "CRS of the extent",
        "Such as EPSG:4326. By default, the CRS given with the extent, or else each scene's own.",
        None,
        advanced=True,
    )
    conserve: bool = as_in(Superresolve, "conserve")
    device: str = as_in(Superresolve, "device")
    tile: int | None = as_in(Superresolve, "tile")
    cog: bool = as_in(Superresolve, "cog")
    error: bool = _as_switch("error")
    class_map: bool = _as_switch("class_map")
    lakes: bool = declare(
        Kind.BOOLEAN, "Map lakes", "Run Detect lakes on each scene, into a GeoPackage.", False
    )
    nir: int | None = as_in(
        DetectLakes,
        "nir",
        help="For lakes: its number in the result. By default, the band of that name.",
        advanced=True,
    )
    threshold: float | None = as_in(
        DetectLakes,
        "threshold",
        help="For lakes: water is darker than this in near infrared. By default, INDEX decides.",
        advanced=True,
    )
    closing: float = as_in(DetectLakes, "closing", advanced=True)
    min_area: float = as_in(DetectLakes, "min_area", advanced=True)
    scheduler: str | None = declare(
        Kind.TEXT,
        "Dask scheduler",
        "The address of a cluster to run on, such as tcp://10.0.0.5:8786.",
        None,
        advanced=True,
    )
    part_size: int | None = declare(
        Kind.INTEGER,
        "Part size",
        "On a cluster, larger scenes are split into parts of this many input pixels per side, "
        "and joined as a virtual raster. By default, as needed to keep every worker busy.",
        None,
        minimum=256,
        advanced=True,
    )
    sensor: str = sensor_field()
    nodata: float | None = nodata_field()
    mask: str | None = mask_field()
    index: str = as_in(DetectLakes, "index", advanced=True)
    guided: bool = guided_field()
