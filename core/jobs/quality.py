"""The jobs that measure how far a super-resolved raster can be trusted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .imagery import bands_field, mask_field, nodata_field, sensor_field
from .job import Job
from .parameters import Kind, declare
from .strata import band_field, report_field, tile_size_field
from .superres import (
    MODELS,
    device_field,
    guide_field,
    guided_field,
    guided_scale_field,
    model_field,
    model_file_field,
)
from .values import RasterInput, VectorInput

METRICS = {
    "psnr": "PSNR (dB)",
    "ssim": "SSIM",
    "rmse": "RMSE",
    "mae": "MAE",
    "sam": "SAM (radians)",
}
"""The metrics of every tile, by their names in layers and tables, with their labels."""

PERCEPTUAL_METRICS = {"lpips": "LPIPS", "niqe": "NIQE"}
"""Likewise, those that only some jobs measure."""

BASELINE = "bicubic"

AS_GOOD_DB = 0.1
"""A gain or loss smaller than this is too small to matter."""


def _output_field() -> Any:
    return declare(Kind.VECTOR_OUTPUT, "Scored tiles", "The layer to write.", None)


def summary_field() -> Any:
    """Declare the optional output SUMMARY, a CSV file."""
    return declare(
        Kind.FILE_OUTPUT, "Summary", "The table to write.", None, file_filter="CSV files (*.csv)"
    )


def strata_field(otherwise: str) -> Any:
    """Declare the optional polygon layer STRATA. `otherwise` says what is done without it."""
    meaning = f"The result of Stratify, or any polygons with a class field. {otherwise}"
    return declare(Kind.VECTOR, "Strata", meaning, None)


def class_field_field() -> Any:
    """Declare CLASS_FIELD, the field of STRATA that holds the classes."""
    return declare(
        Kind.FIELD,
        "Class field",
        "By default, the fields of Stratify, or else the layer's one class field.",
        None,
        parent="strata",
    )


@dataclass(frozen=True)
class EvaluateResult:
    """The metrics of the first INPUT, over all pixels or all pictures, and the files written."""

    psnr: float = declare(Kind.NUMBER, "PSNR (dB)")
    ssim: float | None = declare(Kind.NUMBER, "SSIM")
    rmse: float = declare(Kind.NUMBER, "RMSE")
    mae: float = declare(Kind.NUMBER, "MAE")
    sam: float | None = declare(Kind.NUMBER, "SAM (radians)")
    gain_db: float | None = declare(Kind.NUMBER, "Gain over bicubic (dB)")
    data_range: float = declare(Kind.NUMBER, "Data range")
    shift_pixels: float | None = declare(Kind.NUMBER, "Shift against the reference (pixels)")
    lpips: float | None = declare(Kind.NUMBER, "LPIPS")
    niqe: float | None = declare(Kind.NUMBER, "NIQE")
    output: str | None = declare(Kind.VECTOR_OUTPUT, "Scored tiles")
    summary: str | None = declare(Kind.FILE_OUTPUT, "Summary")
    report: str | None = declare(Kind.REPORT_OUTPUT, "Report")


@dataclass(frozen=True)
class Evaluate(Job):
    """Score super-resolved rasters against a reference, overall, by tile and by stratum.

    It gives PSNR, SSIM, RMSE, MAE and the spectral angle. The reference may have any grid and
    CRS. Bands are matched by role or name, and compared as reflectance where that is known.

    With the low-resolution raster, bicubic interpolation is scored too, and you learn how much
    each model gains over it, in each band and in NDVI and NDWI, and how much detail is invented.

    For a reference from another sensor, turn on co-registration and the linear fit.

    The reference may also be a folder of plain pictures, with a subfolder for each class. Give
    folders of results under the same file names, or a model to run on the pictures after bicubic
    degradation. You get a table by class.
    """

    name = "evaluate"
    title = "Evaluate against a reference"
    runner = "quality.evaluate:evaluate"
    result = EvaluateResult

    input: tuple[RasterInput, ...] = declare(
        Kind.RASTER,
        "Super-resolved rasters",
        "One, or several to compare. For pictures, a folder for each model, or none with MODEL.",
        many=True,
        may_be_empty=True,
        folders=True,
    )
    reference: RasterInput = declare(
        Kind.RASTER,
        "Reference",
        "Real fine imagery of that ground, or a folder of pictures.",
        folders=True,
    )
    low_res: RasterInput | None = declare(
        Kind.RASTER, "Low-resolution raster", "What was super-resolved.", None, folders=True
    )
    strata: VectorInput | None = strata_field("By default, a grid with no classes.")
    class_field: str | None = class_field_field()
    tile_size: float | None = tile_size_field()
    coregister: bool = declare(
        Kind.BOOLEAN,
        "Co-register the reference",
        "Move the reference by the measured shift before scoring.",
        False,
    )
    fit: bool = declare(
        Kind.BOOLEAN,
        "Fit each band to the reference",
        "Remove differences of brightness and units with a straight line for each band.",
        False,
    )
    data_range: float | None = declare(
        Kind.NUMBER,
        "Data range",
        "The peak for PSNR and SSIM. By default 255 for 8 bits, else the reference's own range.",
        None,
        minimum=1e-12,
        advanced=True,
    )
    reference_bands: tuple[int, ...] | None = declare(
        Kind.BAND,
        "Reference bands",
        "The reference's band for each band of the input, where their names do not say.",
        None,
        many=True,
        parent="reference",
        advanced=True,
    )
    lpips: bool = declare(
        Kind.BOOLEAN,
        "LPIPS",
        "How different the images look. It needs the extra 'research', and downloads VGG16 once.",
        False,
        advanced=True,
    )
    niqe: bool = declare(
        Kind.BOOLEAN,
        "NIQE",
        "How natural each image looks by itself. It is not comparable with published scores.",
        False,
        advanced=True,
    )
    features_file: str | None = declare(
        Kind.FILE,
        "VGG16 file for LPIPS",
        "Its weights as safetensors, instead of the download.",
        None,
        advanced=True,
    )
    output: str | None = _output_field()
    summary: str | None = summary_field()
    report: str | None = report_field()
    sensor: str = sensor_field()
    nodata: float | None = nodata_field()
    mask: str | None = mask_field()
    bands: tuple[int, ...] | None = bands_field()
    model: str | None = declare(
        Kind.CHOICE,
        "Model to run on a folder of pictures",
        "Pictures that it was trained on are left out.",
        None,
        choices=MODELS,
    )
    model_file: str | None = model_file_field()
    scale: int | None = declare(
        Kind.INTEGER,
        "Scale, for a folder of pictures",
        "How much they are degraded, for the model and for bicubic. By default that of LOW_RES or "
        "of the model file, or 4 with a model.",
        None,
        minimum=2,
        maximum=10,
        advanced=True,
    )
    device: str = device_field()


@dataclass(frozen=True)
class SelfcheckResult:
    """The PSNR gain over bicubic to expect at the real scale, its range, and the files written."""

    gain_db: float = declare(Kind.NUMBER, "Expected gain over bicubic (dB)")
    verdict: str = declare(Kind.TEXT, "Verdict")
    output: str | None = declare(Kind.VECTOR_OUTPUT, "Scored tiles")
    summary: str | None = declare(Kind.FILE_OUTPUT, "Summary")
    report: str | None = declare(Kind.REPORT_OUTPUT, "Report")
    gain_low_db: float = declare(Kind.NUMBER, "Low end of the gain's range (dB)")
    gain_high_db: float = declare(Kind.NUMBER, "High end of the gain's range (dB)")
    round_trip_gain_db: float = declare(Kind.NUMBER, "Gain in the round trip (dB)")
    guided_gain_db: float | None = declare(
        Kind.NUMBER, "Gain of the finest guided bands by Wald's protocol (dB)", default=None
    )
    sam: float | None = declare(Kind.NUMBER, "SAM of those bands (radians)", default=None)
    ergas: float | None = declare(Kind.NUMBER, "ERGAS of those bands", default=None)


@dataclass(frozen=True)
class Selfcheck(Job):
    """See what a model gains over bicubic on your own image, and where, with no reference.

    The image is made coarser, restored with the model and with bicubic interpolation, and both are
    scored against the image itself, by tile and by stratum.

    That round trip flatters the model. So the model also runs on a sample at the real scale, and
    the verdict is the gain to expect there, with a range. Bands that a guide sharpens are also
    scored by Wald's protocol, with SAM and ERGAS.
    """

    name = "selfcheck"
    title = "Self-check without a reference"
    runner = "quality.selfcheck.run:selfcheck"
    result = SelfcheckResult

    input: RasterInput = declare(Kind.RASTER, "Input raster", "The imagery you mean to sharpen.")
    model: str = model_field()
    model_file: str | None = model_file_field()
    scale: int = guided_scale_field()
    strata: VectorInput | None = strata_field("By default, the input is stratified.")
    class_field: str | None = class_field_field()
    tile_size: float | None = tile_size_field()
    red: int | None = band_field("Red band")
    nir: int | None = band_field("Near-infrared band")
    mtf: float = declare(
        Kind.NUMBER,
        "Sharpness of the sensor (MTF at Nyquist)",
        "0.3 is typical of Landsat and Sentinel-2. Use 0.64 for an image reduced by averaging.",
        0.3,
        minimum=0.01,
        maximum=1.0,
        advanced=True,
    )
    device: str = device_field()
    output: str | None = _output_field()
    summary: str | None = summary_field()
    report: str | None = report_field()
    sensor: str = sensor_field()
    nodata: float | None = nodata_field()
    mask: str | None = mask_field()
    bands: tuple[int, ...] | None = bands_field()
    guide: RasterInput | None = guide_field()
    guided: bool = guided_field()


@dataclass(frozen=True)
class RadiometryResult:
    """The largest change in any band of any scene, and the files written."""

    bias_percent: float | None = declare(Kind.NUMBER, "Largest bias of a band's mean (per cent)")
    ks_distance: float = declare(Kind.NUMBER, "Largest Kolmogorov-Smirnov distance")
    summary: str | None = declare(Kind.FILE_OUTPUT, "Summary")
    report: str | None = declare(Kind.REPORT_OUTPUT, "Report")


@dataclass(frozen=True)
class Radiometry(Job):
    """Check that super-resolution kept each band's values.

    For each band it compares the histogram and the mean before and after, with the
    Kolmogorov-Smirnov test. With several scenes, Wilcoxon's signed-rank test says whether a
    band's mean moves the same way in all of them.
    """

    name = "radiometry"
    title = "Check radiometry"
    runner = "quality.radiometry.run:radiometry"
    result = RadiometryResult

    input: tuple[RasterInput, ...] = declare(
        Kind.RASTER, "Super-resolved rasters", "One for each scene.", many=True
    )
    low_res: tuple[RasterInput, ...] = declare(
        Kind.RASTER, "Low-resolution rasters", "Their sources, in the same order.", many=True
    )
    summary: str | None = summary_field()
    report: str | None = report_field()
    sensor: str = sensor_field()
    nodata: float | None = nodata_field()
    mask: str | None = mask_field()
    bands: tuple[int, ...] | None = bands_field()
