"""What every job is checked for before it reads a pixel: its size, and the safety of its inputs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ..base.errors import FinescaleError
from ..io.checks import (
    SIDECAR_SUFFIXES,
    InputFiles,
    check_output_size,
    check_raster_size,
    checked_outputs,
    files_written,
)
from ..jobs.job import Job
from ..jobs.parameters import Kind, declared_fields
from ..jobs.scenes import ImportScene
from ..jobs.superres import Superresolve, model_files
from ..jobs.values import RasterInput, VectorInput

if TYPE_CHECKING:
    from .reader import RasterHeader

_INPUT_KINDS = (Kind.RASTER, Kind.VECTOR, Kind.FILE, Kind.LAYER)
_AREA_FIELDS = ("roi", "tiles")
"""With one of these, a job reads only part of its raster, and checks that part's size itself."""
_RAW_FORMATS = (".asc", ".bil", ".bip", ".bsq", ".flt", ".grd", ".sdat")
"""The formats whose CRS is in a .prj file. Beside any other, that file is a shapefile's."""


def check_job(job: Job) -> None:
    """Raise if the job is over a size limit, or an output is unwritable or replaces an input.

    Only headers are read. An input that cannot be opened is left for the job itself to report.
    """
    _check_size(job)
    check_not_input(job, checked_outputs(job))


def check_not_input(job: Job, outputs: Iterable[Any], also_read: Iterable[str] = ()) -> None:
    """Raise if writing one of the paths `outputs` would replace or remove a file that is read.

    Those are all files of the job's inputs, and `also_read`.
    """
    existing = [path for path in map(str, outputs) if any(map(os.path.exists, files_written(path)))]
    if existing:
        inputs = InputFiles([*job_input_files(job), *also_read])
        for path in existing:
            inputs.check(path)


def job_input_files(job: Job, kinds: Iterable[Kind] = _INPUT_KINDS) -> Iterator[str]:
    """Yield every file that the job's inputs of these kinds are made of."""
    for name, parameter, _ in declared_fields(job):
        if parameter.kind in kinds:
            for value in _values(job, name):
                yield from files_read(value)


def files_read(given: str | RasterInput | VectorInput) -> set[str]:
    """Return the paths that reading a raster, product, folder, layer or model may touch.

    They include sidecars, a VRT's sources and a product's bands; some may not exist. It never
    raises.
    """
    from ..io.vector.paths import dataset_files

    if isinstance(given, VectorInput):
        return set(dataset_files(given.source))
    if isinstance(given, RasterInput):
        return _raster_files(given)
    path = VectorInput.of(given).source
    files = _raster_files(RasterInput(path))
    holds_rasters = os.path.isdir(path) and files != {path}
    return files if holds_rasters else {*files, *dataset_files(path), *model_files(path)}


def with_sidecars(files: Iterable[str]) -> set[str]:
    """Return raster files, and the paths of their sidecars: GDAL's, and those with metadata."""
    from .sensors.metadata import Metadata

    found: set[str] = set()
    for path in files:
        stem, suffix = os.path.splitext(path)
        world = (f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld")
        projection = (".prj",) if suffix.lower() in _RAW_FORMATS else ()
        found |= {path, *(path + ending for ending in (*SIDECAR_SUFFIXES, ".hdr"))}
        found |= {stem + ending for ending in (".hdr", *world, *projection)}
        found |= Metadata(path, path, {}, ()).sidecars.keys()
    return found


def _raster_files(given: RasterInput) -> set[str]:
    from .products.discovery import scenes_in

    if os.path.isdir(given.source):
        from .pictures.folder import is_picture_folder, list_pictures

        if is_picture_folder(given.source):
            return {given.source, *(str(file.path) for file in list_pictures(given.source))}
    if header := _header(given):
        return {given.source, *with_sidecars(header.files)}
    if not os.path.isdir(given.source):
        return with_sidecars([given.source])
    scenes = [RasterInput(path) for path in scenes_in(given.source) if path != given.source]
    return {given.source}.union(*map(_raster_files, scenes))


def _header(given: RasterInput) -> RasterHeader | None:
    from .reader import read_header

    try:
        return read_header(given)
    except (FinescaleError, OSError):
        return None


def _values(job: Job, name: str) -> tuple[Any, ...]:
    value = getattr(job, name, None)
    return value if isinstance(value, tuple) else () if value is None else (value,)


def _check_size(job: Job) -> None:
    """Check the job's first raster field. With a REFERENCE, only their common area is read."""
    fields = [name for name, parameter, _ in declared_fields(job) if parameter.kind is Kind.RASTER]
    # The INPUT of importscene is declared as a file, since QGIS cannot load a product as a layer.
    fields = ["input"] if isinstance(job, ImportScene) else fields
    is_partial = not job.reads_whole_raster or any(_values(job, f) for f in _AREA_FIELDS)
    for given in map(RasterInput.of, _values(job, fields[0]) if fields and not is_partial else ()):
        header = _header(given)
        if header is None:
            continue
        grid, bands = header.grid, len(_values(job, "bands")) or header.band_count
        window = (
            grid.window_from_bounds(extent)
            if (extent := getattr(job, "extent", None))
            else grid.window
        )
        if isinstance(job, Superresolve):
            check_output_size(window.finer(job.enlargement), bands)
            continue
        for reference in filter(None, map(_header, _values(job, "reference"))):
            window = min(window, reference.grid.window, key=lambda area: area.height * area.width)
        check_raster_size(given.label, window, bands, job.enlargement)
