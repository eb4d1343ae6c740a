"""The job that trains a network, and the names that users choose from."""

from __future__ import annotations

from dataclasses import dataclass

from .imagery import bands_field, mask_field, nodata_field, sensor_field
from .job import Job
from .parameters import Kind, declare
from .strata import report_field
from .superres import device_field
from .training_fields import (
    batch_field,
    blocks_field,
    degradation_field,
    features_field,
    features_file_field,
    minutes_field,
    mtf_field,
    rate_field,
    setting_field,
    steps_field,
    test_field,
    training_scale_field,
    training_seed_field,
    width_field,
)
from .values import RasterInput

ARCHITECTURES = {
    "fast": "fast.network:FastNet",
    "srcnn": "srcnn:SRCNN",
    "vdsr": "vdsr:VDSR",
    "edsr": "edsr:EDSR",
    "srgan": "srgan:SRResNet",
    "esrgan": "esrgan:RRDBNet",
    "msrb": "msrb:MultiScaleNet",
    "simsr": "simsr.network:SIMSR",
    "swinir": "restoration.transformers:SwinIR",
    "hat": "restoration.transformers:HAT",
    "realesrgan": "esrgan:RealESRGAN",
    "mambair": "restoration.mambair:MambaIR",
    "mambairv2": "restoration.mambairv2:MambaIRv2",
}
"""Each architecture's `module:class` under `core/networks/architectures`, by the name users choose.
This is the only list of them. It is here because QGIS needs the names and cannot import PyTorch."""
GUIDED_MODEL = "guided"
"""The name of the shipped model that sharpens with a guide."""
RECIPES = (
    "fast",
    "pixel",
    "grassland-srgan",
    "grassland-esrgan",
    "forest",
    "esrgan",
    "simsr",
    "swinir",
    "realesrgan",
    "lakes",
)
SIMSR_PARTS = ("semantics", "directions", "chunks", "shift", "attention")


@dataclass(frozen=True)
class TrainResult:
    """The model file and its scores on the validation ground or the test pictures."""

    output: str = declare(Kind.FILE_OUTPUT, "Model")
    psnr: float = declare(Kind.NUMBER, "PSNR (dB)")
    gain_db: float = declare(Kind.NUMBER, "Gain over bicubic (dB)")
    improvement_db: float = declare(Kind.NUMBER, "Gain over the starting weights (dB)")
    steps: int = declare(Kind.INTEGER, "Steps trained")
    dropped: int = declare(Kind.INTEGER, "Badly matched pairs dropped")
    verdict: str = declare(Kind.TEXT, "Verdict")
    report: str | None = declare(Kind.REPORT_OUTPUT, "Report")


@dataclass(frozen=True)
class Train(Job):
    """Adapt a model to your imagery, or train one of the papers' networks.

    Given only imagery, it fine-tunes the model fast for five minutes, and says whether that
    helped. Choose an architecture to train from scratch, which takes far longer.

    It learns to restore the imagery from a degraded copy, or from a coarser sensor's view of the
    same ground. A fifth of the ground is held back to validate it against bicubic interpolation.
    Fill, flagged clouds and bands that were repeated from coarser pixels are not trained on.

    A folder of plain pictures may have a subfolder for each class. A fifth of each class is held
    back, and the report scores it class by class.

    The best weights are saved as it goes. After a cancel they are kept, and running it again
    with the same settings resumes. The model then appears in the model lists.
    """

    name = "train"
    title = "Train a model"
    runner = "training.run:train"
    result = TrainResult

    input: tuple[RasterInput, ...] = declare(
        Kind.RASTER,
        "Fine imagery",
        "Rasters, folders of them, or folders of pictures.",
        many=True,
        folders=True,
    )
    output: str = declare(
        Kind.FILE_OUTPUT,
        "Model",
        "The model file to write.",
        file_filter="Finescale models (*.safetensors)",
    )
    low_res: tuple[RasterInput, ...] | None = declare(
        Kind.RASTER,
        "Coarse imagery from another sensor",
        "One raster for all the fine ones, or one for each, in the same order.",
        None,
        many=True,
        folders=True,
    )
    architecture: str | None = declare(
        Kind.CHOICE,
        "Architecture to train from scratch",
        "Leave it out to fine-tune.",
        None,
        choices=tuple(ARCHITECTURES),
    )
    start_from: str | None = declare(
        Kind.FILE,
        "Model to fine-tune",
        "fast, best, guided or a model made by Finescale. By default fast, if no architecture is "
        "chosen.",
        None,
    )
    scale: int | None = training_scale_field()
    minutes: float = minutes_field("Reading and the report come on top.", 5.0)
    features: str = features_field()
    features_file: str | None = features_file_field()
    steps: int | None = steps_field()
    recipe: str | None = declare(
        Kind.CHOICE,
        "Recipe",
        "The losses, optimisers and schedule. By default, those of the architecture's paper. lakes "
        "also sets the network: the Landsat lakes paper's ESRGAN, at a scale of 10.",
        None,
        choices=RECIPES,
        advanced=True,
    )
    width: int | None = width_field()
    blocks: int | None = blocks_field()
    gam: bool = declare(
        Kind.BOOLEAN, "Add global attention (GAM)", "To vdsr, edsr or srgan.", False, advanced=True
    )
    leave_out: tuple[str, ...] | None = declare(
        Kind.CHOICE,
        "Parts to leave out",
        "For ablations. Of the recipe forest: Ghost convolutions, Meta-ACONC or GAM. Of simsr: its "
        "semantics, all scan directions but one, its geographic chunks, its Omni-Shift or "
        "its channel attention. Of the others but fast and vdsr: the residual over bicubic, which "
        "their papers do not have.",
        None,
        choices=("ghost", "acon", "gam", *SIMSR_PARTS, "residual"),
        many=True,
        advanced=True,
    )
    batch: int | None = batch_field()
    rate: float | None = rate_field()
    mtf: float = mtf_field()
    seed: int = training_seed_field()
    device: str = device_field()
    report: str | None = report_field()
    land_cover: tuple[RasterInput, ...] | None = declare(
        Kind.RASTER,
        "Land cover, for simsr",
        "Class codes for its head to learn: one raster for all the fine ones, or one for each. "
        "Without it, the head learns spectral clusters.",
        None,
        many=True,
        folders=True,
        advanced=True,
    )
    classes: int | None = setting_field(
        "Spectral clusters, for simsr", "By default 5.", 64, minimum=2
    )
    block_size: int | None = setting_field(
        "Block size, for simsr",
        "The side of the blocks that regions are made of. By default 8.",
        256,
    )
    corrupted: int | None = setting_field(
        "Corrupted labels (%), for simsr",
        "For ablations: the share of pixels that get a wrong class, in training and in use.",
        100,
        minimum=0,
    )
    sensor: str = sensor_field()
    nodata: float | None = nodata_field()
    mask: str | None = mask_field()
    bands: tuple[int, ...] | None = bands_field()
    degradation: str | None = degradation_field()
    test: RasterInput | None = test_field()
