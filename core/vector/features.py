"""A vector layer in memory, and the one reader and writer of such layers."""

from __future__ import annotations

import os
import shutil
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.raw
import shapely
from numpy.typing import NDArray
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS, Transformer

from ..jobs.errors import FinescaleError
from ..jobs.feedback import Feedback
from ..jobs.values import LAYER_MARK, VECTOR_DRIVERS, VectorInput
from ..outputs import staged

_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg", ".qix")


@dataclass(frozen=True)
class Features:
    """Shapely geometries (None where a feature has none), and one array for each field."""

    geometries: NDArray[Any]
    crs: CRS | None
    fields: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.geometries)

    def take(self, which: Any) -> Features:
        """Return the features picked by an index or a boolean array."""
        fields = {name: values[which] for name, values in self.fields.items()}
        return Features(self.geometries[which], self.crs, fields)

    def to_crs(self, crs: Any) -> Features:
        """Reproject. Where either CRS is unknown, the coordinates are taken as they are."""
        target = CRS.from_user_input(crs) if crs else None
        if target is None or self.crs is None or self.crs.equals(target, ignore_axis_order=True):
            return replace(self, crs=target or self.crs)
        move = Transformer.from_crs(self.crs, target, always_xy=True).transform
        moved = shapely.transform(self.geometries, move, interleaved=False)
        return Features(moved, target, self.fields)


def read_features(given: VectorInput, columns: Sequence[str] | None = None) -> Features:
    """Read a layer, with only `columns` if they are given. Geometry comes flat and unrepaired."""
    try:
        layers = [name for name, _ in pyogrio.list_layers(given.source)]
        if given.layer is None and len(set(layers) - {"layer_styles"}) > 1:
            raise FinescaleError(
                f"{given.label} holds several layers ({', '.join(layers[:8])}); "
                f"add {LAYER_MARK}NAME to its path."
            )
        about, ids, wkb, values = pyogrio.raw.read(
            given.source, given.layer or 0, columns=columns, force_2d=True, return_fids=True
        )
    except (DataSourceError, DataLayerError) as error:
        raise FinescaleError(
            f"{given.label} cannot be opened as a vector layer; check its path and layer name."
        ) from error
    geometries = np.full(len(ids), None) if wkb is None else shapely.from_wkb(wkb, on_invalid="fix")
    crs = given.crs or about["crs"]
    return Features(geometries, CRS(crs) if crs else None, dict(zip(about["fields"], values)))


def write_features(
    features: Features,
    output: str,
    feedback: Feedback,
    geometry_type: str = "Polygon",
    metadata: Mapping[str, str] | None = None,
) -> str:
    """Write a layer named after the file, and return the source that opens it.

    An existing GeoPackage keeps its other layers. Only a GeoPackage holds `metadata`.
    """
    final = Path(os.path.abspath(output))
    driver = VECTOR_DRIVERS.get(final.suffix.lower())
    if driver is None:
        endings = ", ".join(VECTOR_DRIVERS)
        raise FinescaleError(f"{final.name} must end in one of {endings}; rename it.")
    parts = _SHAPEFILE_PARTS if driver == "ESRI Shapefile" else ()
    with staged(output, feedback, companions=[final.stem + part for part in parts]) as draft:
        if driver == "GPKG" and final.exists():
            shutil.copyfile(final, draft)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "'crs' was not provided")
                pyogrio.raw.write(
                    str(draft),
                    shapely.to_wkb(features.geometries),
                    list(features.fields.values()),
                    list(features.fields),
                    layer=final.stem,
                    driver=driver,
                    geometry_type=geometry_type,
                    crs=features.crs.to_wkt() if features.crs else None,
                    promote_to_multi=geometry_type.startswith("Multi"),
                    layer_metadata=dict(metadata) if metadata and driver == "GPKG" else None,
                )
        except (DataSourceError, DataLayerError) as error:
            raise OSError(str(error)) from error
        shared = driver == "GPKG" and len(pyogrio.list_layers(draft)) > 1
    return f"{final}{LAYER_MARK}{final.stem}" if shared else str(final)
