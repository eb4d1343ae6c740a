"""The jobs that train networks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .imagery import bands_field, mask_field, nodata_field, sensor_field
from .job import Job
from .parameters import Kind, declare
from .quality import class_field_field, strata_field, summary_field
from .strata import report_field, seed_field
from .superres import device_field
from .values import RasterInput, VectorInput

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


def _setting(label: str, meaning: str, maximum: int | None = None, minimum: int = 1) -> Any:
    return declare(
        Kind.INTEGER, label, meaning, None, minimum=minimum, maximum=maximum, advanced=True
    )


def _scale_field() -> Any:
    meaning = (
        "How many times finer the pixels become. By default 4, or the scale of the model to start "
        "from, or as much of 4 as the two sensors allow."
    )
    return declare(Kind.INTEGER, "Scale", meaning, None, minimum=2, maximum=10)


def _minutes_field(meaning: str, default: float) -> Any:
    return declare(Kind.NUMBER, "Minutes of training", meaning, default, minimum=0.01)


def _steps_field() -> Any:
    return _setting("Steps", "For each network, instead of minutes. It makes a run repeatable.")


def _features_field() -> Any:
    meaning = (
        "The pretrained network behind the perceptual loss of the GANs and of simsr. It is "
        "downloaded once, about 560 MB. With none, that loss is left out."
    )
    choices = ("vgg19", "vgg16", "none")
    return declare(Kind.CHOICE, "Perceptual features", meaning, "vgg19", choices=choices)


def _features_file_field() -> Any:
    return declare(
        Kind.FILE,
        "File of perceptual features",
        "That network's model.safetensors, instead of downloading it.",
        None,
        file_filter="Safetensors files (*.safetensors);;All files (*)",
        advanced=True,
    )


def _width_field() -> Any:
    return _setting("Width", "Channels in each layer. By default, as published.", 256)


def _blocks_field() -> Any:
    return _setting("Depth", "Residual blocks. By default, as published.", 64)


def _batch_field() -> Any:
    return _setting("Batch size", "Patches in each step. By default, the recipe's.", 1024)


def _rate_field() -> Any:
    meaning = "By default the recipe's, or a quarter of that when fine-tuning."
    return declare(Kind.NUMBER, "Learning rate", meaning, None, minimum=1e-9, advanced=True)


def _mtf_field() -> Any:
    return declare(
        Kind.NUMBER,
        "Sharpness of the simulated sensor (MTF at Nyquist)",
        "As in Degrade. 0.3 is typical of Landsat and Sentinel-2.",
        0.3,
        minimum=0.01,
        maximum=1.0,
        advanced=True,
    )


def _degradation_field() -> Any:
    return declare(
        Kind.CHOICE,
        "Degradation",
        "How the coarse images are made: as a sensor of that MTF would see them, or by bicubic "
        "resampling, as in the papers. By default bicubic for folders of pictures and for the "
        "model of the recipe lakes, unless MTF is changed.",
        None,
        choices=("sensor", "bicubic"),
        advanced=True,
    )


def _test_field() -> Any:
    return declare(
        Kind.RASTER,
        "Test pictures",
        "For a folder of pictures: another one to test on, instead of a fifth of each class.",
        None,
        folders=True,
        advanced=True,
    )


def _seed_field() -> Any:
    return seed_field("It sets the split, the first weights and the patches.", advanced=True)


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
    scale: int | None = _scale_field()
    minutes: float = _minutes_field("Reading and the report come on top.", 5.0)
    features: str = _features_field()
    features_file: str | None = _features_file_field()
    steps: int | None = _steps_field()
    recipe: str | None = declare(
        Kind.CHOICE,
        "Recipe",
        "The losses, optimisers and schedule. By default, those of the architecture's paper. lakes "
        "also sets the network: the Landsat lakes paper's ESRGAN, at a scale of 10.",
        None,
        choices=RECIPES,
        advanced=True,
    )
    width: int | None = _width_field()
    blocks: int | None = _blocks_field()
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
    batch: int | None = _batch_field()
    rate: float | None = _rate_field()
    mtf: float = _mtf_field()
    seed: int = _seed_field()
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
    classes: int | None = _setting("Spectral clusters, for simsr", "By default 5.", 64, minimum=2)
    block_size: int | None = _setting(
        "Block size, for simsr",
        "The side of the blocks that regions are made of. By default 8.",
        256,
    )
    corrupted: int | None = _setting(
        "Corrupted labels (%), for simsr",
        "For ablations: the share of pixels that get a wrong class, in training and in use.",
        100,
        minimum=0,
    )
    sensor: str = sensor_field()
    nodata: float | None = nodata_field()
    mask: str | None = mask_field()
    bands: tuple[int, ...] | None = bands_field()
    degradation: str | None = _degradation_field()
    test: RasterInput | None = _test_field()


@dataclass(frozen=True)
class ExperimentResult:
    """The findings in words, and the paths of the outputs."""

    verdict: str = declare(Kind.TEXT, "Verdict")
    summary: str | None = declare(Kind.FILE_OUTPUT, "Summary")
    report: str | None = declare(Kind.REPORT_OUTPUT, "Report")
    models: str | None = declare(Kind.FOLDER_OUTPUT, "Models")


@dataclass(frozen=True)
class Experiment(Job):
    """Train several networks and compare them across kinds of ground and across sensors.

    Tiles are classified by greenness, woody structure and texture, and split 80/20 by blocks.
    Each network is trained and tested within one sensor. With coarse imagery from another sensor
    it is also trained across sensors, and trained within one but applied across.

    A folder of plain pictures is split by picture instead, and its subfolders are the classes.

    You get PSNR, SSIM, RMSE, SAM, NIQE and LPIPS beside bicubic's, tables by stratum or class, box
    plots, tests, learning curves, parameter counts, FLOPs and frames per second. After a cancel,
    running it again with the same settings resumes.
    """

    name = "experiment"
    title = "Compare networks in an experiment"
    runner = "experiment.run:experiment"
    result = ExperimentResult

    input: RasterInput = declare(
        Kind.RASTER,
        "Fine imagery",
        "The reference: a raster, or a folder of pictures.",
        folders=True,
    )
    low_res: RasterInput | None = declare(
        Kind.RASTER, "Coarse imagery from another sensor", "It shows the same ground.", None
    )
    architectures: tuple[str, ...] = declare(
        Kind.CHOICE,
        "Architectures",
        "fast is scored as shipped and fine-tuned. The others start from scratch.",
        ("fast", "srgan", "esrgan"),
        choices=tuple(ARCHITECTURES),
        many=True,
    )
    strata: VectorInput | None = strata_field("By default, the tiles are stratified here.")
    class_field: str | None = class_field_field()
    per_stratum: bool = declare(
        Kind.BOOLEAN,
        "Train for each stratum",
        "Each stratum gets its own networks, which share the minutes. Otherwise all are pooled.",
        False,
    )
    scale: int | None = _scale_field()
    minutes: float = _minutes_field("For all the networks together, in equal shares.", 30.0)
    features: str = _features_field()
    features_file: str | None = _features_file_field()
    steps: int | None = _steps_field()
    tile_size: float | None = declare(
        Kind.NUMBER,
        "Tile size in metres",
        "By default 60 m, or 16 coarse pixels where that is larger.",
        None,
        minimum=0.001,
        advanced=True,
    )
    width: int | None = _width_field()
    blocks: int | None = _blocks_field()
    batch: int | None = _batch_field()
    rate: float | None = _rate_field()
    mtf: float = _mtf_field()
    seed: int = _seed_field()
    device: str = device_field()
    summary: str | None = summary_field()
    report: str | None = report_field()
    models: str | None = declare(
        Kind.FOLDER_OUTPUT,
        "Folder of models",
        "Keeps the trained networks. A later run with the same settings reuses them.",
        None,
        create_by_default=False,
    )
    sensor: str = sensor_field()
    nodata: float | None = nodata_field()
    mask: str | None = mask_field()
    bands: tuple[int, ...] | None = bands_field()
    degradation: str | None = _degradation_field()
    test: RasterInput | None = _test_field()
    recipe: str | None = declare(
        Kind.CHOICE,
        "Recipe",
        "One recipe for all the networks that start from scratch. By default each has its paper's.",
        None,
        choices=RECIPES,
        advanced=True,
    )
    ablations: tuple[str, ...] | None = declare(
        Kind.CHOICE,
        "Ablations",
        "Each trains further networks that differ in one part. gam is added to vdsr, edsr and "
        "srgan; gam, ghost and acon are left out of msrb's discriminator. residual gives a network "
        "as published, without the residual over bicubic. The others are of simsr: its parts, "
        "other block sizes, and corrupted labels.",
        None,
        choices=("gam", "ghost", "acon", *SIMSR_PARTS, "block_size", "corrupted", "residual"),
        many=True,
        advanced=True,
    )
    lpips: str = declare(
        Kind.CHOICE,
        "LPIPS",
        "It is slow, needs the extra 'research' and downloads VGG16 once. auto measures it on a "
        "sample of the test images if it can, unless the perceptual features are none.",
        "auto",
        choices=("auto", "all", "none"),
        advanced=True,
    )
