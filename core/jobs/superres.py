"""The jobs that change a raster's resolution."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .imagery import bands_field, mask_field, nodata_field, sensor_field
from .job import Job, RasterResult
from .parameters import Kind, declare
from .values import Extent, RasterInput

SHIPPED_MODELS = ("fast", "best")
MODELS = (*SHIPPED_MODELS, "bicubic")
DEVICES = ("auto", "cuda", "mps", "cpu")


def model_sidecar(model_file: Path) -> Path:
    """Return the JSON file that may state an external model's stretch, bands and tiling."""
    return model_file.parent / f"{model_file.stem}.finescale.json"


def model_files(path: str) -> list[str]:
    """Return the files that a model may be made of: itself, its sidecar and ONNX's weights."""
    return [path, str(model_sidecar(Path(path))), f"{path}.data", f"{path}_data"]


def model_field() -> Any:
    """Declare the parameter MODEL."""
    return declare(
        Kind.CHOICE,
        "Model",
        "fast and best are networks that ship with Finescale; best is a little more accurate, and "
        "takes longer. bicubic is plain interpolation.",
        "fast",
        choices=MODELS,
    )


def model_file_field() -> Any:
    """Declare the parameter MODEL_FILE."""
    return declare(
        Kind.FILE,
        "Model file",
        "Used instead of the model above: a Finescale model, PyTorch weights such as Real-ESRGAN "
        "or SwinIR, or an ONNX file.",
        None,
        file_filter="Model files (*.safetensors *.pth *.pt *.ckpt *.onnx);;All files (*)",
        advanced=True,
    )


def scale_field(meaning: str = "How many times finer the pixels become.", minimum: int = 2) -> Any:
    """Declare the parameter SCALE, with `meaning` as its help."""
    return declare(Kind.INTEGER, "Scale", meaning, 4, minimum=minimum, maximum=10)


def guided_scale_field() -> Any:
    """Declare the parameter SCALE of a job that has GUIDED, where it may be 1."""
    return scale_field(
        "How many times finer the pixels become. 1 brings the coarse bands of a scene such as "
        "Sentinel-2's to its finest grid.",
        minimum=1,
    )


def guide_field() -> Any:
    """Declare the parameter GUIDE."""
    return declare(
        Kind.RASTER,
        "Guide",
        "A finer raster of the same ground, whose detail is used: in any CRS, bands and units, of "
        "any date, over all or part of the input. Where it is cloudy or differs, it is left out.",
        None,
    )


def guided_field() -> Any:
    """Declare the parameter GUIDED."""
    return declare(
        Kind.BOOLEAN,
        "Take detail from finer bands",
        "Coarse bands are first sharpened by the scene's finest bands or its pan band, and by any "
        "guide. Otherwise each band is enlarged by itself.",
        True,
        advanced=True,
    )


def device_field() -> Any:
    """Declare the parameter DEVICE."""
    return declare(
        Kind.CHOICE,
        "Device",
        "Where the network runs. auto takes CUDA, then Apple's MPS, then the CPU.",
        "auto",
        choices=DEVICES,
        advanced=True,
    )


def _cog_field() -> Any:
    return declare(
        Kind.BOOLEAN,
        "Cloud-optimised GeoTIFF",
        "Lay the file out for reading over the web. This takes longer.",
        False,
        advanced=True,
    )


@dataclass(frozen=True)
class SuperresolveResult(RasterResult):
    """The paths of the rasters written; None for one that was not asked for."""

    class_map: str | None = declare(Kind.RASTER_OUTPUT, "Class map")
    error: str | None = declare(Kind.RASTER_OUTPUT, "Expected error")


@dataclass(frozen=True)
class Superresolve(Job):
    """Make a raster's pixels finer and its edges sharper.

    Any bands, data type and units work. The result keeps the input's extent, CRS, data type,
    band names and invalid pixels, and each band keeps its mean. Quality bands are carried over
    unchanged.

    Coarse bands, such as Sentinel-2's of 20 m, first take real detail from the scene's finest bands
    or its pan band. So can all bands, from a finer raster that is given as the guide.

    The added detail is a model's estimate, not a measurement.
    """

    name = "superresolve"
    title = "Super-resolve"
    runner = "superres.run:superresolve"
    result = SuperresolveResult

    input: RasterInput = declare(Kind.RASTER, "Input raster", "The imagery to sharpen.")
    output: str = declare(Kind.RASTER_OUTPUT, "Super-resolved", "The GeoTIFF to write.")
    model: str = model_field()
    model_file: str | None = model_file_field()
    scale: int = guided_scale_field()
    bands: tuple[int, ...] | None = declare(
        Kind.BAND, "Bands", "The bands to keep, in this order. All by default.", None, many=True
    )
    extent: Extent | None = declare(
        Kind.EXTENT,
        "Extent",
        "Only the pixels that this rectangle touches. They come out as in a full run.",
        None,
    )
    conserve: bool = declare(
        Kind.BOOLEAN,
        "Keep each input pixel's mean",
        "Each block of the result averages back to its input pixel. This gives up the deblurring.",
        False,
    )
    device: str = device_field()
    tile: int | None = declare(
        Kind.INTEGER,
        "Tile size",
        "Input pixels per side that the model sees at once. It does not change the result.",
        None,
        minimum=8,
        maximum=8192,
        advanced=True,
    )
    cog: bool = _cog_field()
    class_map: str | None = declare(
        Kind.RASTER_OUTPUT,
        "Class map",
        "For a simsr model: the classes that it finds in the input, which are model-labelled.",
        None,
        create_by_default=False,
    )
    error: str | None = declare(
        Kind.RASTER_OUTPUT,
        "Expected error",
        "For each pixel and band, how far the truth may be from the result: it is nearer than "
        "this nine times in ten.",
        None,
        create_by_default=False,
    )
    sensor: str = sensor_field()
    nodata: float | None = nodata_field()
    mask: str | None = mask_field()
    guide: RasterInput | None = guide_field()
    guided: bool = guided_field()

    @property
    def enlargement(self) -> int:
        """SCALE."""
        return self.scale


@dataclass(frozen=True)
class Degrade(Job):
    """Simulate a coarser sensor: blur a raster, then average it in blocks.

    Use it to make a low-resolution test image whose truth is known. A coarse pixel is valid
    only if its whole block is. Partial blocks at the right and bottom are left out.
    """

    name = "degrade"
    title = "Degrade"
    runner = "superres.run:degrade"
    result = RasterResult

    input: RasterInput = declare(Kind.RASTER, "Input raster", "The fine imagery.")
    output: str = declare(Kind.RASTER_OUTPUT, "Degraded", "The GeoTIFF to write.")
    scale: int = scale_field("How many times coarser the pixels become.")
    mtf: float = declare(
        Kind.NUMBER,
        "Sharpness (MTF at Nyquist)",
        "0.3 is typical of Landsat and Sentinel-2. 0.64 or more is the block average alone.",
        0.3,
        minimum=0.01,
        maximum=1.0,
    )
    cog: bool = _cog_field()
    sensor: str = sensor_field()
    nodata: float | None = nodata_field()
    mask: str | None = mask_field()
    bands: tuple[int, ...] | None = bands_field()
