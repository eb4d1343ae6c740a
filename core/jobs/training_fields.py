"""The parameters that `train` and `experiment` share."""

from __future__ import annotations

from typing import Any

from .parameters import Kind, declare
from .strata import seed_field


def setting_field(label: str, meaning: str, maximum: int | None = None, minimum: int = 1) -> Any:
    return declare(
        Kind.INTEGER, label, meaning, None, minimum=minimum, maximum=maximum, advanced=True
    )


def training_scale_field() -> Any:
    meaning = (
        "How many times finer the pixels become. By default 4, or the scale of the model to start "
        "from, or as much of 4 as the two sensors allow."
    )
    return declare(Kind.INTEGER, "Scale", meaning, None, minimum=2, maximum=10)


def minutes_field(meaning: str, default: float) -> Any:
    return declare(Kind.NUMBER, "Minutes of training", meaning, default, minimum=0.01)


def steps_field() -> Any:
    return setting_field(
        "Steps", "For each network, instead of minutes. It makes a run repeatable."
    )


def features_field() -> Any:
    meaning = (
        "The pretrained network behind the perceptual loss of the GANs and of simsr. It is "
        "downloaded once, about 560 MB. With none, that loss is left out."
    )
    choices = ("vgg19", "vgg16", "none")
    return declare(Kind.CHOICE, "Perceptual features", meaning, "vgg19", choices=choices)


def features_file_field() -> Any:
    return declare(
        Kind.FILE,
        "File of perceptual features",
        "That network's model.safetensors, instead of downloading it.",
        None,
        file_filter="Safetensors files (*.safetensors);;All files (*)",
        advanced=True,
    )


def width_field() -> Any:
    return setting_field("Width", "Channels in each layer. By default, as published.", 256)


def blocks_field() -> Any:
    return setting_field("Depth", "Residual blocks. By default, as published.", 64)


def batch_field() -> Any:
    return setting_field("Batch size", "Patches in each step. By default, the recipe's.", 1024)


def rate_field() -> Any:
    meaning = "By default the recipe's, or a quarter of that when fine-tuning."
    return declare(Kind.NUMBER, "Learning rate", meaning, None, minimum=1e-9, advanced=True)


def mtf_field() -> Any:
    return declare(
        Kind.NUMBER,
        "Sharpness of the simulated sensor (MTF at Nyquist)",
        "As in Degrade. 0.3 is typical of Landsat and Sentinel-2.",
        0.3,
        minimum=0.01,
        maximum=1.0,
        advanced=True,
    )


def degradation_field() -> Any:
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


def test_field() -> Any:
    return declare(
        Kind.RASTER,
        "Test pictures",
        "For a folder of pictures: another one to test on, instead of a fifth of each class.",
        None,
        folders=True,
        advanced=True,
    )


def training_seed_field() -> Any:
    return seed_field("It sets the split, the first weights and the patches.", advanced=True)
