"""The job that shows which input pixels a model draws on."""

from __future__ import annotations

from dataclasses import dataclass

from .imagery import mask_field, nodata_field, sensor_field
from .job import Job
from .parameters import Kind, declare
from .superres import device_field, model_field, model_file_field, scale_field
from .values import Point, RasterInput


@dataclass(frozen=True)
class AttributionResult:
    """How widely the model looks, and the path of the maps if they were written."""

    diffusion_index: float = declare(Kind.NUMBER, "Diffusion index")
    field_radius: float = declare(Kind.NUMBER, "Radius of the receptive field (input pixels)")
    output: str | None = declare(Kind.RASTER_OUTPUT, "Attribution")


@dataclass(frozen=True)
class Attribution(Job):
    """Show which input pixels a model draws on for the detail at one point.

    Band 1 is the local attribution map: how much each input pixel adds to the edges and texture
    of a small patch of the result. Band 2 is the effective receptive field: how strongly each
    moves the one output pixel at the point.

    The diffusion index runs from 0, if one pixel does it all, to 100, if all the pixels of the
    window count alike. Compare models at the same point, patch and window.

    It works for any PyTorch model, but not for ONNX files.
    """

    name = "attribution"
    title = "Attribution map"
    runner = "attribution.run:attribution"
    result = AttributionResult
    reads_whole_raster = False

    input: RasterInput = declare(Kind.RASTER, "Input raster", "The imagery before sharpening.")
    point: Point = declare(Kind.POINT, "Point", "The place to explain, best on an edge.")
    output: str | None = declare(Kind.RASTER_OUTPUT, "Attribution", "The GeoTIFF to write.", None)
    model: str = model_field()
    model_file: str | None = model_file_field()
    scale: int = scale_field("That of the model above. A model file has its own.")
    bands: tuple[int, ...] | None = declare(
        Kind.BAND,
        "Bands",
        "The bands to show the model. By default the first of the finest, as many as it takes "
        "at once.",
        None,
        many=True,
        advanced=True,
    )
    patch: int = declare(
        Kind.INTEGER,
        "Patch size",
        "Input pixels per side of the patch whose detail is explained.",
        4,
        minimum=1,
        maximum=16,
        advanced=True,
    )
    window: int = declare(
        Kind.INTEGER,
        "Window size",
        "Input pixels per side that the model is shown.",
        64,
        minimum=16,
        maximum=128,
        advanced=True,
    )
    steps: int = declare(
        Kind.INTEGER,
        "Steps",
        "How many images lie between the blurred window and the sharp one. Each takes a run.",
        50,
        minimum=1,
        maximum=500,
        advanced=True,
    )
    device: str = device_field()
    sensor: str = sensor_field()
    nodata: float | None = nodata_field()
    mask: str | None = mask_field()
