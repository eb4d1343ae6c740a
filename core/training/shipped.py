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
from scipy.ndimage import gaussian_filter

from ..jobs.values import RasterInput
from ..networks.devices import pick_device
from ..networks.fast import FastNet
from ..networks.modelfile import save_model
from ..process import keep_freed_memory
from ..raster.source import open_raster
from ..superres.catalogue import LEARNED_SCALES, WEIGHTS, shipped_file
from .learner import Learner, mixed_precision, on_device, run_network
from .loop import Budget, Score, Training
from .losses import relative_error
from .pairs import Batch, PairSampler, Scene
from .recipes import RECIPES, Recipe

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

_STEPS = 40_000
_FINE_TUNING_SHARE = 0.12
_SOFTNESS = (0.6, 1.1)
"""Blurs, in fine pixels, of further copies for x2. Much drone imagery is that soft, and at x2 its
own softness looks like a sensor's blur: without these the model oversharpens it."""


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--checkpoints", type=Path, required=True, help="a run resumes from here")
    parser.add_argument("--steps", type=int, default=_STEPS)
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    options = parser.parse_args(arguments)
    options.checkpoints.mkdir(parents=True, exist_ok=True)
    keep_freed_memory()

    torch.manual_seed(0)
    first = None
    for scale in sorted(LEARNED_SCALES, reverse=True):
        network = learn(scale, first, options)
        first = first or network


def learn(scale: int, first: FastNet | None, options: argparse.Namespace) -> FastNet:
    """Train one scale from scratch, or else fine-tune it from `first`, and write its file."""
    files = sorted(options.folder.glob("*.tif"))
    network, recipe, steps = FastNet(scale), RECIPES["fast"], options.steps
    if first is not None:
        shared = {k: v for k, v in first.state_dict().items() if not k.startswith("texture")}
        network.load_state_dict(shared, strict=False)
        steps = max(round(steps * _FINE_TUNING_SHARE), 1)
        recipe = recipe.with_rate(recipe.descent.rate * 0.7)
    checkpoint = options.checkpoints / f"fast_x{scale}.checkpoint"
    _fit(network, [_scene(file) for file in files], recipe, steps, checkpoint)
    path = options.output / shipped_file("fast", scale).name
    training = f"{len(files)} images; {steps} steps; {recipe}"
    save_model(path, network, "fast", _credits(options.folder), training)
    return network


def _fit(
    network: FastNet, scenes: list[Scene], recipe: Recipe, steps: int, checkpoint: Path
) -> None:
    training = [scene for scene in scenes if scene.place not in HELD_BACK]
    if network.scale == 2:
        training += [_softened(scene, sigma) for sigma in _SOFTNESS for scene in training]
    training += [scene.reduced(2) for scene in training]
    held_back = [scene for scene in scenes if scene.place in HELD_BACK]
    validation = PairSampler(held_back, network.scale, network.bands, 48)
    box, sensor = (validation.batch(64, np.random.default_rng(0), mtf) for mtf in (1.0, 0.3))

    def validate() -> Score:
        gains = gain_over_bicubic(network, box), gain_over_bicubic(network, sensor)
        sys.stderr.write(
            f"x{network.scale} step {loop.run.step} of {steps}: held-back gain over bicubic "
            f"{gains[0]:+.3f} dB box-averaged, {gains[1]:+.3f} dB sensor-like\n"
        )
        return Score(gains[1], 10 ** (-gains[1] / 10))

    pairs = PairSampler(training, network.scale, network.bands, recipe.patch)
    learner = Learner(network.to(pick_device("auto")), recipe)
    loop = Training(learner, pairs, validate, Budget(steps), checkpoint)
    loop.finish()


@torch.no_grad()
def gain_over_bicubic(network: FastNet, batch: Batch) -> float:
    """Return the mean PSNR gain in dB over the pairs and bands of `batch`."""
    device = next(network.parameters()).device
    coarse, sharpness, valid, fine, bicubic = on_device(batch, device)
    with mixed_precision(device):
        estimate = run_network(network, coarse, sharpness, valid)
    errors = relative_error(estimate, fine, valid, bicubic + 1e-9)
    return float(-10 * errors.clamp(min=1e-9).log10().mean())


def _softened(scene: Scene, sigma: float) -> Scene:
    return replace(scene, pixels=gaussian_filter(scene.pixels, (0, sigma, sigma)))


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
