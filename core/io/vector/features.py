"""Vector layers in memory, and reading and writing them through OGR."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.raw
import shapely
from numpy.typing import ArrayLike, NDArray
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from ...base.errors import FinescaleError
from ...base.feedback import Feedback
from ...jobs.values import LAYER_SEPARATOR, VectorInput
from ..outputs import atomic_output, vector_driver
from ..reports.tables import escape_formula
from .geopackage import add_layer
from .paths import FOOTPRINT_SUFFIX, SHAPEFILE_SIDECARS, ogr_path

MAX_FEATURES = 10_000_000
"""The most features of a layer that is read. They are all held in memory."""

_FOOTPRINT_KEY = "FINESCALE_FOOTPRINT"
_IGNORED_WARNINGS = "'crs' was not provided|Normalized/laundered field name"
_BATCH_SIZE = 20_000


@dataclass(frozen=True)
class Features:
    """A vector layer: n Shapely geometries (None where missing), and an (n,) array per field."""

    geometries: NDArray[Any]
    crs: CRS | None
    fields: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    footprint: Any = None
    """The ground that was surveyed, as a polygon for `write_features` to record."""

    def __len__(self) -> int:
        return len(self.geometries)

    def take(self, index: Any) -> Features:
        """Return the features picked by a slice, indexes or a boolean array, with no footprint."""
        fields = {name: values[index] for name, values in self.fields.items()}
        return Features(self.geometries[index], self.crs, fields)

    @classmethod
    def concatenate(cls, layers: Sequence[Features]) -> Features:
        """Join one or more layers that have the same CRS and fields, dropping their footprints."""
        names, crs = layers[0].fields, layers[0].crs
        fields = {name: np.concatenate([layer.fields[name] for layer in layers]) for name in names}
        return cls(np.concatenate([layer.geometries for layer in layers]), crs, fields)

    def to_crs(self, crs: Any) -> Features:
        """Return a copy in `crs`. Where either CRS is unknown, the coordinates stay as they are.

        If they are converted, the footprint is dropped.
        """
        target = CRS.from_user_input(crs) if crs else None
        if target is None or self.crs is None or self.crs.equals(target, ignore_axis_order=True):
            return replace(self, crs=target or self.crs)
        try:
            transform = Transformer.from_crs(self.crs, target, always_xy=True).transform
        except ProjError as error:
            raise FinescaleError(
                f"Coordinates in {self.crs.name} cannot be converted to {target.name}; "
                "check the layers' CRS."
            ) from error
        geometries = shapely.transform(self.geometries, transform, interleaved=False)
        return Features(geometries, target, self.fields)


def layer_names(path: str | Path) -> list[str]:
    """Return the names of a dataset's layers, without QGIS's table of styles."""
    return [name for name, _ in pyogrio.list_layers(ogr_path(path)) if name != "layer_styles"]


def layer_info(path: str | Path, layer: str | None = None) -> dict[str, Any]:
    """Return `pyogrio.read_info` of a layer, by default the first."""
    return dict(pyogrio.read_info(ogr_path(path), layer or layer_names(path)[0]))


def read_features(source: VectorInput, columns: Sequence[str] | None = None) -> Features:
    """Read a layer with all its fields, or only `columns`. Geometries are 2D, as stored."""
    try:
        layers = layer_names(source.source)
        if source.layer is None and len(layers) > 1:
            raise FinescaleError(
                f"{source.label} holds several layers ({', '.join(layers[:8])}); "
                f"add {LAYER_SEPARATOR}NAME to its path."
            )
        layer = source.layer or layers[0]
        if (count := layer_info(source.source, layer)["features"]) > MAX_FEATURES:
            raise FinescaleError(
                f"{source.label} has {count:,} features, over the limit of {MAX_FEATURES:,}; "
                "clip it to your area."
            )
        features = _read(source.source, layer, columns=columns)
    except (DataSourceError, DataLayerError, IndexError) as error:
        raise FinescaleError(
            f"{source.label} cannot be opened as a vector layer; check its path and layer name."
        ) from error
    except UnicodeDecodeError as error:
        raise FinescaleError(f"{source.label} is not in UTF-8; save it again as UTF-8.") from error
    return replace(features, crs=CRS(source.crs)) if source.crs else features


def read_footprint(source: VectorInput) -> Any:
    """Return the surveyed ground that `write_features` recorded with a layer, or None.

    It is a valid Shapely geometry, not the features' extent. The layer must be readable.
    """
    path, text = Path(source.source), source.footprint
    if not text and path.suffix.lower() == ".shp":
        sidecar = path.with_suffix(FOOTPRINT_SUFFIX)
        text = sidecar.read_text("ascii", "replace") if sidecar.is_file() else ""
    elif not text:
        tags = layer_info(source.source, source.layer)["layer_metadata"] or {}
        text = tags.get(_FOOTPRINT_KEY) or tags.get("DESCRIPTION", "")
    footprint = shapely.from_wkt(text.removeprefix(f"{_FOOTPRINT_KEY}="), on_invalid="ignore")
    return shapely.make_valid(footprint) if footprint and footprint.area > 0 else None


def write_features(
    features: Features | Iterable[Features],
    output: str,
    feedback: Feedback,
    geometry_type: str = "Polygon",
    metadata: Mapping[str, str] | None = None,
) -> str:
    """Write a layer named after the file, and return the source string that opens it.

    `features` may be one or more batches, which are written in turn; the last one's footprint is
    recorded. The extension picks the format. An existing GeoPackage keeps its other layers. Only a
    GeoPackage holds `metadata`, and a CSV file holds only the fields.
    """
    batches = [features] if isinstance(features, Features) else features
    final, driver = Path(os.path.abspath(output)), vector_driver(output)
    # A GeoPackage's layers may start with neither punctuation nor gpkg.
    name = re.sub(r"^(\W|gpkg)+", "", final.stem) or "layer"
    options = {
        "layer": name if driver == "GPKG" else final.stem,
        "driver": driver,
        "geometry_type": None if driver == "CSV" else geometry_type,
        "promote_to_multi": geometry_type.startswith("Multi"),
    }
    if driver == "GPKG" and final.is_file() and final.stat().st_size:
        add_layer(
            final,
            lambda draft: _write(batches, draft, options, metadata),
            lambda draft, package: _write(
                _read_batches(draft, name), package, options, layer_info(draft)["layer_metadata"]
            ),
            feedback,
        )
        if len(pyogrio.list_layers(ogr_path(final))) > 1:
            return f"{final}{LAYER_SEPARATOR}{name}"
    else:
        parts = SHAPEFILE_SIDECARS if driver == "ESRI Shapefile" else ()
        with atomic_output(
            output, feedback, companions=[final.stem + part for part in parts]
        ) as draft:
            _write(batches, draft, options, metadata)
    return str(final)


def _read(source: str | Path, layer: str, **options: Any) -> Features:
    info, ids, wkb, values = pyogrio.raw.read(
        ogr_path(source), layer, force_2d=True, return_fids=True, **options
    )
    geometries = np.full(len(ids), None) if wkb is None else shapely.from_wkb(wkb, on_invalid="fix")
    crs = CRS(info["crs"]) if info["crs"] else None
    # A GeoPackage stands in one of these for a missing CRS.
    if crs is not None and crs.name.lower().startswith("undefined"):
        crs = None
    return Features(geometries, crs, dict(zip(info["fields"], values)))


def _read_batches(path: Path, layer: str) -> Iterable[Features]:
    for start in range(0, layer_info(path, layer)["features"] or 1, _BATCH_SIZE):
        yield _read(path, layer, where=f"fid > {start} AND fid <= {start + _BATCH_SIZE}")


def _write(
    batches: Iterable[Features],
    path: Path,
    options: Mapping[str, Any],
    metadata: Mapping[str, str] | None,
) -> None:
    driver, tags, written = options["driver"], dict(metadata or {}), 0
    for features in batches:
        if features.footprint is not None:
            tags[_FOOTPRINT_KEY] = shapely.to_wkt(features.footprint, rounding_precision=-1)
        # A file without features is started afresh: an empty GeoJSON file has no fields to add to.
        if len(features) or not written or driver == "GPKG":
            layer_metadata = tags if tags and driver == "GPKG" else None
            _write_batch(
                features, path, append=written > 0, layer_metadata=layer_metadata, **options
            )
        written += len(features)
    record = f"{_FOOTPRINT_KEY}={tags[_FOOTPRINT_KEY]}" if _FOOTPRINT_KEY in tags else ""
    if record and driver == "ESRI Shapefile":
        path.with_suffix(FOOTPRINT_SUFFIX).write_text(record, "ascii")
    elif record and driver == "GeoJSON":
        _append_description(path, record)


def _write_batch(features: Features, path: Path, **options: Any) -> None:
    # A GeoPackage would take a field called fid for its key, which must be unique.
    key = "fid" if options["driver"] == "GPKG" else None
    names = ["source_fid" if name.lower() == key else name for name in features.fields]
    columns = list(features.fields.values())
    if options["driver"] == "CSV":
        names, columns = list(map(escape_formula, names)), list(map(_escape_formulas, columns))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", _IGNORED_WARNINGS)
            pyogrio.raw.write(
                ogr_path(path),
                shapely.to_wkb(features.geometries) if options["geometry_type"] else None,
                columns,
                names,
                crs=features.crs.to_wkt() if features.crs else None,
                **options,
            )
    except (DataSourceError, DataLayerError) as error:
        raise OSError(str(error)) from error


def _escape_formulas(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind not in "OU":
        return values
    cells = [escape_formula(cell) if isinstance(cell, str) else cell for cell in values]
    return np.array(cells, object)


def _append_description(path: Path, text: str) -> None:
    """Add the member to a GeoJSON file that OGR reads as metadata, but writes only at the start."""
    with path.open("r+b") as file:
        start = file.seek(-8, os.SEEK_END)
        file.seek(start + file.read().rindex(b"}"))
        file.write(f',"description": "{text}"\n}}\n'.encode("ascii"))


def transform_geometries(geometries: ArrayLike, transform: Any) -> NDArray[Any]:
    """Apply an `Affine`, or anything else that maps `transform @ (xs, ys)`, to geometries."""
    return np.asarray(
        shapely.transform(geometries, lambda x, y: transform @ (x, y), interleaved=False)
    )
