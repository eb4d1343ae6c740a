"""The jobs that map lakes and measure an inventory of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .imagery import bands_field, mask_field, nodata_field, sensor_field
from .job import Job
from .parameters import Kind, declare
from .strata import report_field
from .superres import MODELS, device_field, model_file_field
from .values import RasterInput, VectorInput

AUTO = "auto"
INDICES = ("nir", "ndwi", "mndwi", AUTO)
DOUBTFUL_CONFIDENCE = 0.9
"""Lakes of a lower confidence are drawn and listed as doubtful."""
SQUARE_METRES = {
    "m2": 1.0,
    "ha": 1e4,
    "km2": 1e6,
    "acre": 4046.8564224,
    "mi2": 1609.344**2,
    "ft2": 0.3048**2,
}


def _band_field(label: str, use: str, advanced: bool = True) -> Any:
    text = f"{use} By default, the band that has that role."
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
    """The result of `detectlakes`."""

    output: str | None = declare(Kind.VECTOR_OUTPUT, "Lakes")
    threshold: float | None = declare(Kind.NUMBER, "Threshold")
    count: int = declare(Kind.INTEGER, "Number of lakes")
    water: str | None = declare(Kind.RASTER_OUTPUT, "Water fraction")
    area_m2: float = declare(Kind.NUMBER, "Area of the lakes (m²)")
    observed_share: float = declare(Kind.NUMBER, "Share of the ground that was seen")


@dataclass(frozen=True)
class DetectLakes(Job):
    """Map lakes as polygons, each with a confidence and the likely error of its area.

    By default a shipped model tells water from shadow, snow and towns, finds clouds, and draws
    shores inside the pixel. With a threshold, or another index, water is whatever is darker than
    the threshold in near infrared, or above it in NDWI or MNDWI. Fragments are joined, rivers cut
    out, lakes clipped to the region of interest, and small ones dropped.

    The field confidence is the chance that a lake is real water. Its true area is within
    area_error_m2 nine times in ten. The field cut is 1 where the scene's edge, nodata, cloud or the
    region hides part of a lake, and estimate is 1 for super-resolved lakes.
    """

    name = "detectlakes"
    title = "Detect lakes"
    runner = "lakes.detect.run:detect_lakes"
    result = Detection

    input: RasterInput = declare(Kind.RASTER, "Input raster", "Imagery, or a water index.")
    output: str | None = declare(Kind.VECTOR_OUTPUT, "Lakes", "The layer to write.", None)
    nir: int | None = _band_field("Near-infrared band", "For auto, nir and ndwi.", advanced=False)
    threshold: float | None = declare(
        Kind.NUMBER,
        "Threshold",
        "In the values that QGIS shows for the band, or from -1 to 1 for an index. "
        "It turns auto into nir. The other indices find one from the scene by default.",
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
        "With only a scale given, the model is fast. auto needs neither, and draws its own finer "
        "shores in place of fast.",
        None,
        choices=MODELS,
    )
    scale: int | None = declare(
        Kind.INTEGER,
        "Super-resolve first, by the scale",
        "How many times finer the pixels become. With only a model given, 4 or a model file's own.",
        None,
        minimum=2,
        maximum=10,
    )
    index: str = declare(
        Kind.CHOICE,
        "Tell water by",
        "auto is the water model, on all bands that it knows. The others take a threshold: nir of "
        "the band itself, ndwi of green against it, and mndwi of green against SWIR 1.",
        AUTO,
        choices=INDICES,
    )
    green: int | None = _band_field("Green band", "For auto, ndwi and mndwi.")
    swir: int | None = _band_field("Shortwave-infrared band (1.6 µm)", "For auto and mndwi.")
    model_file: str | None = model_file_field()
    device: str = device_field()
    sensor: str = sensor_field()
    nodata: float | None = nodata_field()
    mask: str | None = mask_field()
    bands: tuple[int, ...] | None = bands_field()
    water: str | None = declare(
        Kind.RASTER_OUTPUT,
        "Water fraction",
        "The share of each pixel that is water, with nodata where the ground was not seen.",
        None,
        create_by_default=False,
    )

    @property
    def enlargement(self) -> int:
        """SCALE; without it 4 if a model is named, and else 1."""
        return self.scale or (4 if self.model or self.model_file else 1)


@dataclass(frozen=True)
class Assessment:
    """The result of `assesslakes`. Scores run from 0 to 1."""

    one_to_one_f1: float = declare(Kind.NUMBER, "F1, matched one to one")
    iou: float = declare(Kind.NUMBER, "Intersection over union")
    area_error: float = declare(Kind.NUMBER, "Error of the water's area, as a share")
    precision: float = declare(Kind.NUMBER, "Precision")
    recall: float = declare(Kind.NUMBER, "Recall")
    f1: float = declare(Kind.NUMBER, "F1")
    ap: float = declare(Kind.NUMBER, "Average precision")
    ar: float = declare(Kind.NUMBER, "Average recall")
    af1: float = declare(Kind.NUMBER, "Average F1")
    best_min_area: float | None = declare(Kind.NUMBER, "Best smallest lake (m²)")
    pr_auc: float = declare(Kind.NUMBER, "Area under the precision-recall curve")
    count: int = declare(Kind.INTEGER, "Number of lakes")
    reference_count: int = declare(Kind.INTEGER, "Number of reference lakes")
    splits: int = declare(Kind.INTEGER, "Reference lakes mapped as several")
    merges: int = declare(Kind.INTEGER, "Lakes that join several reference lakes")
    baseline_af1: float | None = declare(Kind.NUMBER, "Average F1 of the baseline")
    baseline_count: int | None = declare(Kind.INTEGER, "Number of lakes in the baseline")
    baseline_one_to_one_f1: float | None = declare(Kind.NUMBER, "One-to-one F1 of the baseline")
    baseline_iou: float | None = declare(Kind.NUMBER, "Intersection over union of the baseline")
    baseline_area_error: float | None = declare(Kind.NUMBER, "Error of area of the baseline")
    output: str | None = declare(Kind.VECTOR_OUTPUT, "Hits, false and missed lakes")
    report: str | None = declare(Kind.REPORT_OUTPUT, "Report")


@dataclass(frozen=True)
class AssessLakes(Job):
    """Score a map of lakes against a reference map, and beside a baseline.

    The main scores are F1 with each lake matched to at most one of like size, the intersection over
    union of the water, and the error of its area. Only the ground that all maps cover is scored.
    Maps from Detect lakes record theirs; for others, give it as the region of interest.

    Precision is the share of mapped lakes within the tolerance of any reference lake, and recall
    the share of reference lakes within it of any mapped one. AP, AR and AF1 are their means, and
    F1's, over tolerances from 0 in steps of 5 m. The report adds tolerances out to 90 m, a sweep of
    the smallest lake size, counts and size distributions. For the sweep, detect lakes down to 40
    m².
    """

    name = "assesslakes"
    title = "Assess lakes"
    runner = "lakes.assess.run:assess_lakes"
    result = Assessment

    input: VectorInput = declare(Kind.VECTOR, "Mapped lakes", "The polygons to score.")
    reference: VectorInput = declare(Kind.VECTOR, "Reference lakes", "The polygons taken as true.")
    baseline: VectorInput | None = declare(
        Kind.VECTOR,
        "Baseline lakes",
        "A second map to score beside the first, such as the one from native imagery.",
        None,
    )
    tolerance: float = declare(
        Kind.NUMBER,
        "Tolerance (m)",
        "How far apart two outlines may be and still count as the same lake.",
        30.0,
        minimum=0,
        maximum=1000,
    )
    min_area: float = _min_area_field("Smaller lakes, mapped or reference, are not scored.")
    exclude: VectorInput | None = _exclude_field()
    exclude_width: float = _exclude_width_field()
    roi: VectorInput | None = _roi_field()
    output: str | None = declare(
        Kind.VECTOR_OUTPUT, "Hits, false and missed lakes", "The layer to write.", None
    )
    report: str | None = report_field()


@dataclass(frozen=True)
class SizeFit:
    """The result of `lakesizes`. The power law's values are None where none was fitted."""

    count: int = declare(Kind.INTEGER, "Number of lakes")
    total_area_m2: float = declare(Kind.NUMBER, "Total area (m²)")
    median_m2: float | None = declare(Kind.NUMBER, "Median area (m²)")
    lakes_per_km2: float | None = declare(Kind.NUMBER, "Lakes per km²")
    cut_count: int = declare(Kind.INTEGER, "Number of lakes that are only partly seen")
    alpha: float | None = declare(Kind.NUMBER, "Power-law exponent")
    alpha_error: float | None = declare(Kind.NUMBER, "Standard error of the exponent")
    onset_m2: float | None = declare(Kind.NUMBER, "Onset of the power law (m²)")
    tail_count: int | None = declare(Kind.INTEGER, "Number of lakes from the onset up")
    likelihood_ratio: float | None = declare(Kind.NUMBER, "Evidence against an exponential")
    p_value: float | None = declare(Kind.NUMBER, "p-value of that evidence")
    report: str | None = declare(Kind.REPORT_OUTPUT, "Report")


@dataclass(frozen=True)
class LakeSizes(Job):
    """Count lakes, sum up their sizes, and fit a power law to the large ones.

    Polygons are measured on the ground, each part as one lake. A table gives its areas in a field,
    whose name says the unit. Lakes whose field cut is 1 are counted, but not fitted. The exponent
    is that of the density; the survival curve's is one less. With fewer than 50 lakes, nothing is
    fitted.
    """

    name = "lakesizes"
    title = "Lake size distribution"
    runner = "lakes.sizes.run:lake_sizes"
    result = SizeFit

    input: VectorInput = declare(
        Kind.VECTOR, "Lakes", "Polygons, or a table of areas.", geometries=("polygon", "none")
    )
    area_field: str | None = declare(
        Kind.FIELD,
        "Area field",
        "By default polygons are measured, and a table's one field with area in its name is read.",
        None,
    )
    area_unit: str | None = declare(
        Kind.CHOICE,
        "Unit of the field",
        "By default, and with m2, the field's name says it, as in area_km2 or Area (acres).",
        None,
        choices=tuple(SQUARE_METRES),
    )
    compare: tuple[VectorInput, ...] | None = declare(
        Kind.VECTOR,
        "Compare with",
        "More layers or tables, shown beside the first in the report.",
        None,
        many=True,
        geometries=("polygon", "none"),
    )
    report: str | None = report_field()
    surveyed_km2: float | None = declare(
        Kind.NUMBER,
        "Area surveyed (km²)",
        "For lakes per km². By default, the ground that Detect lakes observed, or else the lakes' "
        "convex hull.",
        None,
        minimum=1e-6,
        advanced=True,
    )
