"""The jobs that map lakes and measure an inventory of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .job import Job
from .parameters import Kind, declare
from .superres import MODELS, device_field, model_file_field
from .values import RasterInput, VectorInput

INDICES = ("nir", "ndwi", "mndwi")


def _band_field(label: str, use: str, advanced: bool = True) -> Any:
    text = f"{use} By default, the band of that name."
    return declare(Kind.BAND, label, text, None, advanced=advanced)


def _min_area_field(meaning: str) -> Any:
    return declare(Kind.NUMBER, "Smallest lake (m²)", meaning, 500.0, minimum=0)


def _exclude_field() -> Any:
    return declare(
        Kind.VECTOR,
        "Rivers to leave out",
        "Polygons, or lines with the width below, that are cut out of the lakes.",
        None,
        geometries=("polygon", "line"),
    )


def _exclude_width_field() -> Any:
    return declare(
        Kind.NUMBER,
        "Width of river lines (m)",
        "The full width that lines to leave out are given.",
        60.0,
        minimum=0.01,
        maximum=100_000,
    )


def _roi_field() -> Any:
    return declare(Kind.VECTOR, "Region of interest", "Polygons that lakes are clipped to.", None)


@dataclass(frozen=True)
class Detection:
    output: str | None = declare(Kind.VECTOR_OUTPUT, "Lakes")
    threshold: float = declare(Kind.NUMBER, "Threshold")
    count: int = declare(Kind.INTEGER, "Number of lakes")


@dataclass(frozen=True)
class DetectLakes(Job):
    """Map lakes as polygons, from imagery as it is or super-resolved on the way.

    Water is whatever is darker than a threshold in near infrared, or above one in NDWI or MNDWI.
    Without a threshold, one is found and returned. Fragments are joined, rivers cut out, lakes
    clipped to the region of interest, and small ones dropped. Shadows are dark too: look at the
    result.

    The field cut is 1 where the scene's edge, nodata or the region hides part of a lake. The
    field estimate is 1 for lakes from super-resolved imagery, which serve for counts and size
    distributions, not for one lake's position.
    """

    name = "detectlakes"
    title = "Detect lakes"
    runner = "lakes.detect:detect_lakes"
    result = Detection

    input: RasterInput = declare(Kind.RASTER, "Input raster", "Native or super-resolved imagery.")
    output: str | None = declare(Kind.VECTOR_OUTPUT, "Lakes", "The layer to write.", None)
    nir: int | None = _band_field("Near-infrared band", "For nir and ndwi.", advanced=False)
    threshold: float | None = declare(
        Kind.NUMBER,
        "Threshold",
        "In the values that QGIS shows for the band, or from -1 to 1 for an index. "
        "By default it is found from the scene.",
        None,
    )
    closing: float = declare(
        Kind.NUMBER,
        "Closing (m)",
        "Shores move out and back in by this much, which fills gaps of up to twice as much.",
        10.0,
        minimum=0,
        maximum=1000,
    )
    min_area: float = _min_area_field("Smaller lakes are dropped. Take 40 for an assessment.")
    exclude: VectorInput | None = _exclude_field()
    exclude_width: float = _exclude_width_field()
    roi: VectorInput | None = _roi_field()
    model: str | None = declare(
        Kind.CHOICE,
        "Super-resolve first, with the model",
        "Map the lakes in a super-resolved image that is never written. "
        "With only a scale given, the model is fast.",
        None,
        choices=MODELS,
    )
    scale: int | None = declare(
        Kind.INTEGER,
        "Super-resolve first, by the scale",
        "How many times finer the pixels become. With only a model given, 4.",
        None,
        minimum=2,
        maximum=10,
    )
    index: str = declare(
        Kind.CHOICE,
        "Tell water by",
        "nir is the band itself. ndwi sets green against it, and mndwi green against SWIR 1.",
        "nir",
        choices=INDICES,
        advanced=True,
    )
    green: int | None = _band_field("Green band", "For ndwi and mndwi.")
    swir: int | None = _band_field("Shortwave-infrared band (1.6 µm)", "For mndwi.")
    model_file: str | None = model_file_field()
    device: str = device_field()
