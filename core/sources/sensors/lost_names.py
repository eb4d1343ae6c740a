"""Recovering the band names that GDAL does not give, or that stacking band files has dropped."""

from __future__ import annotations

import html
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PureWindowsPath

from ...raster.base import BandSubset, Raster
from .names import has_name, parse_file_name
from .table import SENSORS

_SNAP_TIFF_TAG = 65000
_MAX_VRT_BYTES = 1 << 20
_VRT_BAND = re.compile(r"<VRTRasterBand\b.*?</VRTRasterBand>", re.DOTALL)
_VRT_SOURCE = re.compile(r"<SourceFilename\b[^>]*>([^<]*)<")
_MIN_RESOLUTIONS = 3
"""With fewer pixel sizes among a stack's bands, other choices of bands repeat in the same way."""


def with_recovered_names(raster: Raster, path: str) -> Raster:
    """Return a raster whose bands have no names with those of SNAP's tag or a VRT's sources.

    `path` is where it was opened from. Any other raster is returned as it is.
    """
    readers = {".tif": _snap_names, ".tiff": _snap_names, ".vrt": _vrt_source_names}
    read = readers.get(os.path.splitext(path)[1].lower())
    names = read(path) if read and not any(band.name for band in raster.bands) else []
    if len(names) != len(raster.bands):
        return raster
    named = BandSubset(raster, range(len(names)))
    named.bands = tuple(replace(band, name=name) for band, name in zip(raster.bands, names))
    return named


def codes_by_repetition(raster: Raster, imagery: Sequence[int]) -> list[str]:
    """Return the provider's codes of the unnamed bands `imagery`, or an empty list.

    They are known if each band's pixels are repeated as often as in a usual stack of one sensor,
    such as all of Sentinel-2's bands on its 10 m grid.
    """
    if any(has_name(raster.bands[index]) for index in imagery):
        return []
    for sensor in SENSORS.values():
        for codes in map(str.split, sensor.layouts):
            sizes = [band.resolution for band in map(sensor.band, codes) if band]
            if len(sizes) == len(imagery) and len(set(sizes)) >= _MIN_RESOLUTIONS:
                found = [raster.native_grids[index].factor for index in imagery]
                if found == [size / min(sizes) for size in sizes]:
                    return codes
    return []


def _snap_names(path: str) -> list[str]:
    """Return the band names in a GeoTIFF from ESA's SNAP, which GDAL does not read; else none."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    with suppress(OSError, SyntaxError), open(path, "rb") as file:
        header = file.read(16)
        directory = ImageFileDirectory_v2(header if header[2:3] == b"+" else header[:8])
        file.seek(directory.next)
        directory.load(file)
        return re.findall("<BAND_NAME>([^<]*)<", str(directory.get(_SNAP_TIFF_TAG, "")))
    return []


def _vrt_source_names(path: str) -> list[str]:
    """Return the name of each band's first file, if the VRT stacks files named after bands."""
    text = ""
    with suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
        text = file.read(_MAX_VRT_BYTES)
    sources = filter(None, map(_VRT_SOURCE.search, _VRT_BAND.findall(text)))
    # A remote file's address may end in a signature.
    stems = [PureWindowsPath(html.unescape(found[1]).partition("?")[0]).stem for found in sources]
    parsed = [parse_file_name(stem) for stem in stems]
    if len(set(filter(any, parsed))) < 2 or len(set(stems)) < len(stems):
        return []
    return [stem if name.code else name.role or stem for stem, name in zip(stems, parsed)]
