"""Train the shipped model `fast`: `python -m finescale.core.training.shipped FOLDER`.

FOLDER holds GeoTIFFs named SENSOR_PLACE[_...].tif, and the MANIFEST.csv beside it their credits.
"""

from __future__ import annotations

import argparse
import csv
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ..jobs.values import RasterInput
from ..networks.devices import pick_device
from ..networks.fast import FastNet
from ..networks.modelfile import save_model
from ..process import keep_freed_memory
from ..raster.source import open_raster
from ..superres.catalogue import LEARNED_SCALES, WEIGHTS, shipped_file
from .loop import Recipe, gain_over_bicubic, train
from .pairs import PairSampler, Scene

HELD_BACK = frozenset(
    {
        "landsat8_memphis",
        "naip_bishop",
        "naip_rio",
        "neon_TEAK",
        "sentinel2_jutland",
        "sentinel2_spyndex",
        "uav_soy",
    }
)
"""Places that are used for validation only."""

_RECIPE = Recipe(steps=40_000, batch=12, rate=0.002, checkpoint_every=2000)
_FINE_TUNING_SHARE = 0.12
_PATCH = 32


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--checkpoints", type=Path, required=True, help="a run resumes from here")
    parser.add_argument("--steps", type=int, default=_RECIPE.steps)
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    options = parser.parse_args(arguments)
    options.checkpoints.mkdir(parents=True, exist_ok=True)
    keep_freed_memory()

    files = sorted(options.folder.glob("*.tif"))
    scenes = [_scene(file) for file in files]
    credit = _credits(options.folder)
    torch.manual_seed(_RECIPE.seed)
    first = None
    for scale in sorted(LEARNED_SCALES, reverse=True):
        network = FastNet(scale)
        recipe = replace(_RECIPE, steps=options.steps)
        if first is None:
            first = network
        else:
            shared = {k: v for k, v in first.state_dict().items() if not k.startswith("texture")}
            network.load_state_dict(shared, strict=False)
            steps = max(round(options.steps * _FINE_TUNING_SHARE), 1)
            recipe = replace(recipe, steps=steps, rate=recipe.rate * 0.7)
        _fit(network, scenes, recipe, options.checkpoints / f"fast_x{scale}.checkpoint")
        path = options.output / shipped_file("fast", scale).name
        save_model(path, network, "fast", credit, f"{len(files)} images; {recipe}")


def _fit(network: FastNet, scenes: list[Scene], recipe: Recipe, checkpoint: Path) -> None:
    training = [scene for scene in scenes if scene.place not in HELD_BACK]
    training += [scene.reduced(2) for scene in training]
    held_back = [scene for scene in scenes if scene.place in HELD_BACK]
    validation = PairSampler(held_back, network.scale, network.bands, 48)
    box, sensor = (validation.batch(64, np.random.default_rng(0), mtf) for mtf in (1.0, 0.3))

    def report(step: int) -> None:
        sys.stderr.write(
            f"x{network.scale} step {step} of {recipe.steps}: held-back gain over bicubic "
            f"{gain_over_bicubic(network, box):+.3f} dB box-averaged, "
            f"{gain_over_bicubic(network, sensor):+.3f} dB sensor-like\n"
        )

    pairs = PairSampler(training, network.scale, network.bands, _PATCH)
    train(network.to(pick_device("auto")), pairs, recipe, checkpoint, report)


def _scene(file: Path) -> Scene:
    with open_raster(RasterInput(str(file))) as raster:
        pixels = raster.read(raster.grid.window, raster.data_bands).with_nan()
    return Scene("_".join(file.stem.split("_")[:2]), pixels, raster.encoding.is_integer)


def _credits(folder: Path) -> str:
    with (folder.parent / "MANIFEST.csv").open(encoding="utf-8-sig", newline="") as manifest:
        rows = [row for row in csv.DictReader(manifest) if row["path"].startswith(folder.name)]
    return "\n".join(sorted({f"{row['credit']} [{row['licence']}]" for row in rows}))


if __name__ == "__main__":
    main()
