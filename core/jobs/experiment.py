"""The job that compares networks."""

from __future__ import annotations

from dataclasses import dataclass

from .imagery import bands_field, mask_field, nodata_field, sensor_field
from .job import Job
from .parameters import Kind, declare
from .quality import class_field_field, strata_field, summary_field
from .strata import report_field
from .superres import device_field
from .training import ARCHITECTURES, RECIPES, SIMSR_PARTS
from .training_fields import (
    batch_field,
    blocks_field,
    degradation_field,
    features_field,
    features_file_field,
    minutes_field,
    mtf_field,
    rate_field,
    steps_field,
    test_field,
    training_scale_field,
    training_seed_field,
    width_field,
)
from .values import RasterInput, VectorInput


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
    scale: int | None = training_scale_field()
    minutes: float = minutes_field("For all the networks together, in equal shares.", 30.0)
    features: str = features_field()
    features_file: str | None = features_file_field()
    steps: int | None = steps_field()
    tile_size: float | None = declare(
        Kind.NUMBER,
        "Tile size in metres",
        "By default 60 m, or 16 coarse pixels where that is larger.",
        None,
        minimum=0.001,
        advanced=True,
    )
    width: int | None = width_field()
    blocks: int | None = blocks_field()
    batch: int | None = batch_field()
    rate: float | None = rate_field()
    mtf: float = mtf_field()
    seed: int = training_seed_field()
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
    degradation: str | None = degradation_field()
    test: RasterInput | None = test_field()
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
