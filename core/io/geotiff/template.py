"""A raster's GeoTIFF tags, taken from a one-pixel file that GDAL writes."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import rasterio
from rasterio.crs import CRS
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning

from ...base.files import move
from ...raster.base import Raster
from .blocks import BLOCK_SIZE, predictor
from .directories import Tag, read_tags

Colour = tuple[int, int, int]


def gdal_tags(raster: Raster, path: Path, colour_table: Sequence[Colour] = ()) -> dict[int, Tag]:
    """Return the TIFF tags for a raster's georeferencing, bands, metadata and colour table.

    `path` is the GeoTIFF to be written. What tags cannot hold, such as some CRSs, is written to its
    `.aux.xml` sidecar.
    """
    template = path.with_name("template")
    template.unlink(missing_ok=True)
    _write_one_pixel(raster, template, colour_table)
    if os.path.exists(f"{template}.aux.xml"):
        move(Path(f"{template}.aux.xml"), Path(f"{path}.aux.xml"))
    return read_tags(template.read_bytes())


def _write_one_pixel(raster: Raster, path: Path, colour_table: Sequence[Colour]) -> None:
    bands, grid = raster.bands, raster.grid
    colours = [band.colorinterp for band in bands]
    georeferencing: dict[str, Any] = {
        "crs": grid.crs,
        "transform": grid.transform,
        "rpcs": grid.rpcs,
    }
    if grid.gcps:
        georeferencing.update(gcps=list(grid.gcps), crs=grid.crs or CRS())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        template = rasterio.open(
            path,
            "w",
            driver="GTiff",
            width=1,
            height=1,
            count=len(bands),
            dtype=raster.encoding.dtype,
            nodata=raster.encoding.nodata,
            **georeferencing,
            photometric="RGB" if colours[:3] == ["red", "green", "blue"] else "MINISBLACK",
            interleave="band",
            tiled=True,
            blockxsize=BLOCK_SIZE,
            blockysize=BLOCK_SIZE,
            compress="deflate",
            predictor=predictor(raster.encoding.dtype),
            sparse_ok=True,
            bigtiff="no",
            endianness="little",
        )
    with template:
        template.colorinterp = [ColorInterp[colour] for colour in colours]
        if colour_table:
            template.write_colormap(1, dict(enumerate(colour_table)))
        template.descriptions = [band.name for band in bands]
        if any((band.scale, band.offset) != (1, 0) for band in bands):
            template.scales = [band.scale for band in bands]
            template.offsets = [band.offset for band in bands]
        template.units = [band.unit for band in bands]
        for number, tags in enumerate((raster.tags, *(band.tags for band in bands))):
            # rasterio takes tags as keywords, beside two of its own.
            template.update_tags(number, **{k: tags[k] for k in tags if k not in ("bidx", "ns")})
