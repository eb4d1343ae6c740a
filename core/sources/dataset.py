"""Opening a dataset with GDAL, and saying why that fails. No message holds a URL's secrets."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from ..base.errors import FinescaleError
from ..base.files import ascii_spelling
from ..jobs.values import RasterInput

MAX_BANDS = 4096
NO_SIDECARS = "GDAL_DISABLE_READDIR_ON_OPEN=EMPTY_DIR"
"""The setting that keeps GDAL from the files beside a raster."""

_SETTINGS = {
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
    "VRT_SHARED_SOURCE": False,
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": False,
    # A warm worker would otherwise remember a server's refusal, or a file since replaced.
    "CPL_VSIL_CURL_NON_CACHED": "/vsicurl/",
    "GDAL_HTTP_CONNECTTIMEOUT": 30,
    "GDAL_HTTP_LOW_SPEED_TIME": 60,
    "GDAL_HTTP_LOW_SPEED_LIMIT": 1,
    "GDAL_HTTP_MAX_RETRY": 3,
    "GDAL_HTTP_RETRY_DELAY": 1,
}

_MIN_CACHE_BYTES, _MAX_CACHE_BYTES = 24 << 20, 512 << 20
_CACHED_ROWS, _SAMPLED_TILES = 1100, 16
_JPEG_2000_CACHE_BYTES = 256 << 20
"""It unpacks so slowly that the tiles read for the sample are worth keeping."""
_SUBDATASETS_LISTED = 5
_SIDECARS_OF_NAME = (".aux.xml", ".ovr", ".msk", ".hdr")
_SIDECARS_OF_STEM = (".hdr", ".prj", ".wld", ".tfw", ".jgw", ".pgw", ".j2w", ".aux", ".rrd")


@contextmanager
def open_dataset(
    given: RasterInput, label: str, drivers: Sequence[str] | None = None
) -> Iterator[DatasetReader]:
    """Open a rasterio dataset, or raise `FinescaleError` with the cause.

    GDAL's block cache is sized meanwhile for reading it in rows of tiles.
    """
    with ExitStack() as stack:
        stack.enter_context(rasterio.Env(**_SETTINGS))
        with gdal_environment(given):
            dataset = stack.enter_context(closing(_open(given, label, drivers)))
            _check_usable(dataset, label)
        others = rasterio.env.getenv().get("GDAL_CACHEMAX")
        cache = min(
            _cache_bytes(dataset) + (others if isinstance(others, int) else 0), _MAX_CACHE_BYTES
        )
        stack.enter_context(rasterio.Env(GDAL_CACHEMAX=cache))
        yield dataset


@contextmanager
def gdal_environment(given: RasterInput) -> Iterator[None]:
    """Apply one raster's GDAL settings, which may hold credentials, around its own reads only."""
    # A link with a query is for one file. Asked for the mask beside it, a server may send the
    # same file again, and GDAL then looks for that one's mask, without end.
    is_link = _is_remote(given.source) and "?" in unquote(given.source.replace("/vsicurl?", ""))
    with rasterio.Env(**_SETTINGS):
        # `Env` itself refuses AWS keys.
        rasterio.env.setenv(
            **_as_dict((NO_SIDECARS, *given.settings) if is_link else given.settings)
        )
        yield


def dataset_files(dataset: DatasetReader, label: str) -> set[str]:
    """Return every file that is read: sidecars, archives, and the sources of virtual rasters."""
    waiting = list(dataset.files)
    if dataset.driver == "netCDF" and os.name == "nt":
        waiting = [os.path.realpath(name) if os.path.exists(name) else name for name in waiting]
    found = {dataset.name} & set(waiting) if dataset.driver == "VRT" else set(waiting)
    while waiting:
        if (name := waiting.pop()) in found:
            continue
        found.add(name)
        if name.lower().endswith(".vrt"):
            with _open(RasterInput(name), f"A part of {label}") as inner:
                waiting += [os.path.realpath(f) if os.path.exists(f) else f for f in inner.files]
        else:
            # Opening each source to ask would take minutes for a mosaic.
            stem = os.path.splitext(name)[0]
            sidecars = [name + s for s in _SIDECARS_OF_NAME] + [stem + s for s in _SIDECARS_OF_STEM]
            found.update(filter(os.path.isfile, sidecars))
    return set(map(containing_file, found))


class ReadMonitor:
    """Explains failed reads of a dataset, and notices if its file is written to meanwhile."""

    def __init__(self, dataset: DatasetReader, label: str) -> None:
        self._label, self._is_remote = label, _is_remote(dataset.name)
        self._path = containing_file(next(iter(dataset.files), ""))
        self._initial_state = self._state()
        # A VRT is read whole when opened, and QGIS writes statistics into it when a layer closes.
        self._may_change = dataset.driver == "VRT"

    def check(self) -> None:
        """Raise `FinescaleError` if the file was modified in place since it was opened."""
        first, now = self._initial_state, self._state()
        # A file that was replaced by another is still read whole, as it was.
        if first and now and now[0] == first[0] and now != first and not self._may_change:
            raise FinescaleError(
                f"{self._label} was changed while it was being read; run again once it is complete."
            )

    def failure(self, error: Exception) -> FinescaleError:
        """Return the error to raise for GDAL's `error`: a server, a missing file or damage.

        If the file was modified since it was opened, this raises as `check` does.
        """
        self.check()
        message = f"{error} {error.__cause__}"
        if self._is_remote or _is_remote(message):
            return FinescaleError(
                f"The server stopped sending {self._label}, or the file is damaged; check the "
                "address and the connection, and that the link has not expired."
            )
        if (self._initial_state and not self._state()) or "No such file" in message:
            return FinescaleError(
                f"{self._label}, or a file that it refers to, has gone while it was being read; "
                "put it back, or reconnect its drive, and run again."
            )
        return _damaged_error(self._label)

    def _state(self) -> tuple[int, int, int] | None:
        try:
            stat = os.stat(self._path)
        except OSError:
            return None
        return stat.st_ino, stat.st_size, stat.st_mtime_ns


def _damaged_error(label: str) -> FinescaleError:
    return FinescaleError(
        f"{label} is truncated or damaged, so part of it cannot be read; copy or download it again."
    )


def _as_dict(pairs: Sequence[str]) -> dict[str, str]:
    return dict(pair.split("=", 1) for pair in pairs)


def _is_remote(source: str) -> bool:
    return bool(re.search(r"(https?|ftp|s3|gs|az)://|/vsi(curl|s3|gs|az)", source))


def containing_file(name: str) -> str:
    """Return the file on disk for `/vsizip/a.zip/b.tif` or `NETCDF:"a.nc":b`; else `name`."""
    if (quoted := re.match(r'\w+:"(.+)"', name)) and not os.path.exists(name):
        name = quoted[1]
    packed = re.fullmatch(r"(?:/vsi(?:zip/|tar/|gzip/|subfile/\d+_\d+,))+(.+)", name)
    if not packed:
        return name
    inner = Path(re.sub(r"^\{(.+)\}", r"\1", packed[1]))
    return next((str(path) for path in (inner, *inner.parents) if os.path.isfile(path)), name)


def _cache_bytes(dataset: DatasetReader) -> int:
    """Small tiles are cheap to unpack again. Strips and large tiles are kept for a row of work."""
    rows, columns = dataset.block_shapes[0]
    pixel = sum(np.dtype(dtype).itemsize for dtype in dataset.dtypes)
    if dataset.driver == "GTiff" and rows == columns <= 512:
        return max(_SAMPLED_TILES * rows * columns * pixel, _MIN_CACHE_BYTES)
    row = dataset.width * pixel
    least = _JPEG_2000_CACHE_BYTES if dataset.driver.startswith("JP2") else 2 * _MIN_CACHE_BYTES
    return max(int(row * (_CACHED_ROWS + 2 * rows)), least)


def _open(given: RasterInput, label: str, drivers: Sequence[str] | None = None) -> DatasetReader:
    source = _netcdf_source(given.source, label)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            if drivers:
                return DatasetReader(source, driver=drivers)
            return rasterio.open(source, **_as_dict(given.options))
    except (RasterioError, UnicodeError) as error:
        # GDAL's message repeats the address, and a traceback would show it.
        cause = None if _is_remote(source) else error
        raise FinescaleError(f"{label} {_why_open_failed(source, str(error))}.") from cause


def _netcdf_source(source: str, label: str) -> str:
    """Return `source`, with the path of a NetCDF-4 file in ASCII on Windows.

    There rasterio's NetCDF library opens no other, and GDAL then reads the file as plain HDF5,
    without its georeferencing.
    """
    if os.name != "nt" or not re.search(r"(?i)^NETCDF:|\.nc4?$", source):
        return source
    path = containing_file(source)
    if path.isascii() or not os.path.isfile(path):
        return source
    with open(path, "rb") as file:
        is_classic = file.read(3) == b"CDF"
    if not (is_classic or ascii_spelling(path).isascii()):
        raise FinescaleError(
            f"{label} is NetCDF, which cannot be read from this drive while its path has accents "
            "or other scripts; rename it or move it."
        )
    return source.replace(path, ascii_spelling(path))


def _why_open_failed(source: str, message: str) -> str:
    if status := re.search(r"HTTP (?:response|error) code ?: (\d{3})", message):
        return (
            f"was refused by the server (HTTP {status[1]}); check the address, and that the link "
            "has not expired"
        )
    if "Range downloading not supported" in message:
        return "is on a server that cannot send parts of a file; download it first"
    if _is_remote(source) and "CURL error" in message:
        return "cannot be reached; check the address and the connection"
    if "No such file" in message or "does not exist in the file system" in message:
        return "does not exist; check the path"
    if os.path.isdir(source):
        return (
            "is a folder that holds no Landsat or Sentinel-2 product and no files named by band; "
            "choose a file in it"
        )
    return "cannot be opened as a raster; check that it is a complete, readable image file"


def _check_usable(dataset: DatasetReader, label: str) -> None:
    if not dataset.count:
        raise FinescaleError(
            f"{label} has no bands of its own; {_subdataset_advice(dataset, label)}."
        )
    if dataset.count > MAX_BANDS:
        raise FinescaleError(
            f"{label} has {dataset.count:,} bands, over the limit of {MAX_BANDS:,}; save the "
            "ones that you need as a virtual raster."
        )
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise FinescaleError(f"{label} holds complex numbers; convert it to amplitude first.")
    # GDAL reads the missing end of an ENVI file as zeros, without an error.
    if dataset.driver == "ENVI" and os.path.isfile(dataset.name):
        samples = dataset.width * dataset.height * dataset.count
        packed = dataset.tags(ns="ENVI").get("file_compression", "0") != "0"
        whole = samples * np.dtype(dataset.dtypes[0]).itemsize
        if not packed and os.path.getsize(dataset.name) < whole:
            raise _damaged_error(label)


def _subdataset_advice(dataset: DatasetReader, label: str) -> str:
    """Name a container's sub-datasets, and show how one is given."""
    parts = dataset.subdatasets
    if not parts:
        return "choose a raster file"
    names = [part.rsplit(":", 1)[-1] for part in parts[:_SUBDATASETS_LISTED]]
    more = ", ..." if len(parts) > _SUBDATASETS_LISTED else ""
    example = f'{parts[0].partition(":")[0].upper()}:"{label}":{names[0]}'
    return f"choose a sub-dataset ({', '.join(names)}{more}), as in {example}"
