"""Train every architecture with the same budget on the same imagery, and compare them in a table.

FINESCALE_DATA=... ./dev engine python benchmarks/architectures.py FOLDER [ARCHITECTURE...]
    [--seeds 3] [--steps 500] [--loss pixel] [--leave-out-residual]

It runs on one core. The chips and each run's scores are kept in FOLDER, and are not made again:
delete a run's file to repeat it. The exit status is 1 if any run fails to beat bicubic.
"""

from __future__ import annotations

import argparse
import json
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from finescale.core.base.feedback import Feedback
from finescale.core.base.process import keep_freed_memory
from finescale.core.jobs.training import ARCHITECTURES
from finescale.core.jobs.values import RasterInput
from finescale.core.models.backend.devices import set_torch_threads
from finescale.core.models.vgg import load_vgg
from finescale.core.networks.base import Network
from finescale.core.raster.base import BandSubset
from finescale.core.sources.reader import open_raster
from finescale.core.sources.roles import find_band
from finescale.core.training import choices
from finescale.core.training.data.chips import Chip
from finescale.core.training.data.dataset import sample_chips
from finescale.core.training.data.pairs import RasterPair
from finescale.core.training.fit.config import TrainingConfig
from finescale.core.training.fit.loop import Budget
from finescale.core.training.fit.losses import PerceptualLoss
from finescale.core.training.fit.recipes import RECIPES, Recipe
from finescale.core.training.fit.validation import predict_chip
from finescale.core.training.formatting import parameter_count
from finescale.core.training.shipped.imagery import VALIDATION_PLACES, place_of

SCALE, MTF = 4, 0.3
SIZE = {"width": 16, "blocks": 2}
BATCH, PATCH, RATE = 4, 16, 2e-3
CHIP_SIDE, TRAINING_CHIPS, TEST_CHIPS = 32, 24, 6
"""The side of a chip in coarse pixels, and the most that are taken from one place."""
LOSSES = "pixel", "adversarial", "unscaled", "perceptual"
"""Squared error; the architecture's own recipe without VGG; that with its weights taken as if for
pixels from 0 to 1; and its whole recipe, on VGG16."""


class Chips(NamedTuple):
    """Red, green and blue chips to train on, and those of other places, by place."""

    training: list[Chip]
    test: dict[str, list[Chip]]


def read_chips(folder: Path) -> Chips:
    """Sample each place of a folder of rasters. Those that the shipped models never saw test."""
    rng, places = np.random.default_rng(0), {}
    for file in sorted(folder.glob("*.tif")):
        with open_raster(RasterInput(str(file))) as raster:
            colours = [find_band(raster, role) for role in ("red", "green", "blue")]
            if None not in colours:
                pair = RasterPair.by_degrading(BandSubset(raster, colours), SCALE, MTF)
                found = sample_chips([pair], CHIP_SIDE, TRAINING_CHIPS, rng, Feedback())
                places.setdefault(place_of(file), []).extend(chip for (chip,) in found.values())
    chips = Chips([], {})
    for place, found in places.items():
        rng.shuffle(found)
        if place not in VALIDATION_PLACES:
            chips.training.extend(replace(chip, place=place) for chip in found[:TRAINING_CHIPS])
        elif found:
            chips.test[place] = found[:TEST_CHIPS]
    return chips


def cached_chips(file: Path) -> Chips:
    """Return the chips of the training imagery, which are read once and then kept in `file`."""
    if not file.exists():
        chips = read_chips(Path(os.environ["FINESCALE_DATA"]) / "train")
        file.write_bytes(pickle.dumps(tuple(chips)))
    return Chips(*pickle.loads(file.read_bytes()))


def gains_by_place(network: Network, test: Mapping[str, Sequence[Chip]]) -> dict[str, float]:
    """Return the PSNR gain over bicubic in dB at each place, over all of its stretched bands."""

    def error(model: Network | None, chips: Sequence[Chip]) -> float:
        errors = [
            (predict_chip(model, chip) - chip.fine) / chip.norm.stretch.span for chip in chips
        ]
        return float(np.square(errors).mean())

    return {
        place: 10 * np.log10(error(None, chips) / error(network, chips))
        for place, chips in test.items()
    }


@cache
def perceptual_loss() -> PerceptualLoss:
    """Return the loss on VGG16, for bands that are red, green and blue."""
    return PerceptualLoss(load_vgg("vgg16", None))


def train(network: Network, recipe: Recipe, chips: Chips, steps: int, seed: int) -> None:
    """Train `network` in place. It keeps its last weights, so validation chooses nothing."""
    features = perceptual_loss() if recipe.perceptual else None
    config = TrainingConfig(
        network, recipe, features, chips.training, chips.training[:1], False, seed
    )
    with tempfile.TemporaryDirectory() as folder:
        loop, _ = config.create_loop(Budget(steps), Path(folder) / "checkpoint", Feedback())
        loop.fit()


def recipe_of(name: str, loss: str) -> Recipe:
    """Return the recipe for one of `LOSSES`. `fast` can be trained only by its own."""
    recipe = RECIPES[choices.recipe_name(name)]
    if loss == "pixel" and name != "fast":
        recipe = RECIPES["pixel"].with_rate(RATE)
    if loss != "perceptual":
        recipe = replace(recipe, perceptual=None)
    if loss == "unscaled":
        recipe = replace(recipe, pixel_span=1)
    return replace(recipe, batch=min(recipe.batch, BATCH), patch=PATCH)


def run(name: str, seed: int, chips: Chips, options: argparse.Namespace) -> dict:
    """Train one network, and return its size, its CPU seconds and its gain at each test place."""
    sizes = {key: SIZE.get(key) for key in choices.architecture_settings(name)}
    sizes["no_residual"] = options.leave_out_residual
    network = choices.new_network(name, SCALE, 3, sizes, seed)
    started = time.process_time()
    train(network, recipe_of(name, options.loss), chips, options.steps, seed)
    seconds, gains = time.process_time() - started, gains_by_place(network, chips.test)
    return {"weights": parameter_count(network), "seconds": seconds, "gains": gains}


def cached_run(name: str, seed: int, chips: Chips, options: argparse.Namespace) -> dict:
    """Return what `run` does, from its file in the folder if that exists."""
    start = "published" if options.leave_out_residual else "residual"
    file = options.folder / f"{name}.{options.loss}.{start}.{options.steps}.{seed}.json"
    if not file.exists():
        file.write_text(json.dumps(run(name, seed, chips, options)))
    return json.loads(file.read_text())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("architectures", nargs="*", default=list(ARCHITECTURES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--loss", choices=LOSSES, default="pixel")
    parser.add_argument("--leave-out-residual", action="store_true", help="start from noise")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    keep_freed_memory()
    set_torch_threads(1)
    chips = cached_chips(options.folder / "chips.pickle")
    places, tested = {chip.place for chip in chips.training}, sum(map(len, chips.test.values()))
    print(f"Training: {len(chips.training)} chips of {len(places)} places.")
    print(f"Test: {tested} chips of {', '.join(chips.test)}.\n")
    print("| Architecture | Weights | Gain (dB) | SD over seeds | Worst place | CPU seconds |")
    print("|---|---|---|---|---|---|")
    met = True
    for name in options.architectures:
        runs = [cached_run(name, seed, chips, options) for seed in range(options.seeds)]
        gains = np.array([list(each["gains"].values()) for each in runs])
        by_seed, seconds = gains.mean(axis=1), np.mean([each["seconds"] for each in runs])
        spread = f"{by_seed.std(ddof=1):.2f}" if len(runs) > 1 else ""
        print(
            f"| `{name}` | {runs[0]['weights'] / 1e3:.0f} k | {by_seed.mean():+.2f} | {spread} | "
            f"{gains.mean(axis=0).min():+.2f} | {seconds:.0f} |",
            flush=True,
        )
        met &= bool(by_seed.min() > 0)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
