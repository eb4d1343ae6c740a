"""Train the shipped guided model: `python -m finescale.core.training.guided.shipped FOLDER`."""

from __future__ import annotations

import argparse
import csv
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from ...base.feedback import Feedback
from ...base.process import keep_freed_memory
from ...jobs.values import RasterInput
from ...models.backend.devices import set_torch_threads
from ...models.guided import GUIDED_FILE
from ...models.modelfile import save_model
from ...networks.architectures.guided.network import GuidedNet
from ...raster.base import Cropped
from ...raster.in_memory import ArrayRaster
from ...sources.scene import open_scene
from ...superres.guided.placement import PlacedGuide
from .examples import Example
from .fit import GuidedTrainer
from .pairs import (
    Pair,
    by_native_grid,
    by_two_sensors,
    near_infrared_pair,
    random_window,
    split_bands,
    varied,
    wald_pair,
    window_side,
)

T = TypeVar("T")

_SOURCES = ("bands/train/", "series/tevere/", "pairs/elkton/", "pairs/gulf_coast/", "train/")
"""The folders that it learns from. All others are kept for measuring."""
_VALIDATION = ("sentinel2_denmark", "sentinel2_jutland_denmark", "2020-07-04")
_VALIDATION_ROWS = 200
"""Those of the Virginia shore's 20 m bands that are left out too."""
_CLEAR_ROWS = 184
"""From this row on, the Gulf coast has no cumulus, whose parallax sets the bands apart."""
_ROUND_STEPS = 8000
"""After this many steps, new examples are drawn."""
_STEPS_PER_CALIBRATING_STEP = 8
_RATE = 4e-3
_QUIET = Feedback()


def main() -> None:
    """Train the network from scratch, on one thread, and write its file."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds MANIFEST.csv and " + ", ".join(_SOURCES))
    parser.add_argument("--steps", type=int, default=56_000)
    parser.add_argument("--output", type=Path, default=GUIDED_FILE)
    options = parser.parse_args()
    keep_freed_memory()
    set_torch_threads(1)
    torch.manual_seed(0)
    rng, credit = np.random.default_rng(0), _credits(options.folder)
    trainer = GuidedTrainer(GuidedNet(), [], _RATE, 0)
    for start in range(0, options.steps, _ROUND_STEPS):
        # Two rounds' examples would take twice the memory.
        trainer.use([])
        trainer.use(list(training_examples(options.folder, rng)))
        last = min(start + _ROUND_STEPS, options.steps)
        for step in range(start + 1, last + 1):
            trainer.step(step, step / options.steps)
        sys.stdout.write(f"{last} steps\n")
    trainer.use([])
    trainer.use(list(training_examples(options.folder, rng, with_mixtures=True)))
    trainer.calibrate()
    count = options.steps // _STEPS_PER_CALIBRATING_STEP
    for step in range(count):
        trainer.step(options.steps + step + 1, step / count)
    description = f"{options.steps} steps from scratch, by Wald's protocol"
    save_model(options.output, trainer.network, "guided", credit, description)


def training_examples(
    folder: Path, rng: np.random.Generator, with_mixtures: bool = False
) -> Iterator[Example]:
    """Yield the shipped model's examples from the imagery in `folder`, weighted by their kind.

    `with_mixtures` adds bands that their guide explains almost wholly, which only the error needs.
    """
    imagery = _Imagery(folder, rng)
    # Without B8 among the guides, the real B8A must become B8.
    for groups in [*imagery.stacks, *[imagery.shore] * 20]:
        narrow = ArrayRaster(groups[2].values[3:4], groups[2].grid)
        pair = near_infrared_pair(narrow, groups[1], rng)
        if pair and (example := Example.of(pair, 2, 0.0008, _QUIET)):
            yield example
    for make, count, share, ratios in (
        (imagery.twenty_metres, 260, 0.32, (2, 2, 2, 2, 2, 2, 2, 2, 3, 3, 6)),
        (imagery.sixty_metres, 60, 0.06, (6, 6, 6, 6, 3, 2)),
        (imagery.pan, 60, 0.09, (2,)),
        (imagery.dates, 240, 0.3, (2, 3, 3, 3, 3, 3, 3, 4)),
        (imagery.split, 90, 0.08, (2, 2, 2, 3, 3, 4, 6)),
        (imagery.two_sensors, 130, 0.12, (2, 2, 2, 2, 2, 3)),
        (imagery.mixtures, 120 * with_mixtures, 0.1, (2, 2, 2, 3, 3, 4, 6)),
    ):
        for ratio in rng.choice(ratios, count).tolist():
            pair = varied(make(window_side(ratio)), ratio, rng)
            if example := Example.of(pair, ratio, share / count, _QUIET):
                yield example


class _Imagery:
    """The training imagery. Each public method draws a pair whose truth is `side` pixels or so."""

    def __init__(self, folder: Path, rng: np.random.Generator) -> None:
        self._rng = rng
        self._series = [_groups(file) for file in _files(folder, "series/tevere/*.tif")]
        self._larger = [*self._series, *map(_groups, _files(folder, "bands/train/*.tif"))]
        self.stacks = [*self._larger, *map(_groups, _files(folder, "bands/train/*/*.tif"))]
        ten, twenty = (
            _finest(folder / f"train/sentinel2_virginia_shore_{n}m.tif") for n in (10, 20)
        )
        kept = twenty.grid.window._replace(top=_VALIDATION_ROWS)
        self.shore = {1: ten, 2: ArrayRaster.of(Cropped(twenty, kept))}
        self._landsat = [
            [_finest(folder / f"pairs/{place}/landsat8_{n}.tif") for n in ("ms_30m", "pan_15m")]
            for place in ("elkton", "gulf_coast")
        ]
        bands, pan = self._landsat[1]
        clear = ArrayRaster.of(Cropped(bands, bands.grid.window._replace(top=_CLEAR_ROWS)))
        self._landsat += [self._landsat[0], *[[clear, pan]] * 3]
        images = [_finest(file) for file in _files(folder, "train/[ls]*.tif")] * 4
        images += [_finest(file) for file in _files(folder, "train/naip*.tif")[::2]]
        self._images = [image for image in images if len(image.bands) > 2]

    def twenty_metres(self, side: int) -> Pair:
        """Return Sentinel-2's 20 m bands, guided by its 10 m ones."""
        groups = self._drawn([*self.stacks, *self._series, *[self.shore] * 35])
        return self._same_pass(self._cut(groups[2], side), groups[1], 2)

    def sixty_metres(self, side: int) -> Pair:
        """Return its B1 and B9, of which the scenes hold fewer pixels than `side`."""
        groups = self._drawn(self._larger)
        bands = self._cut(groups[6], min(int(self._rng.integers(48, 54)), side), 2)
        return self._same_pass(bands, groups[1], 6)

    def pan(self, side: int) -> Pair:
        """Return Landsat's visible bands or all of them, guided by its pan band.

        That lies half of one of its pixels off, and is degraded onto the bands' grid or on its own.
        """
        bands, finer = self._drawn(self._landsat)
        bands = self._cut(bands, side, self._drawn((3, 3, 6)))
        offset = PlacedGuide(finer, bands.grid.finer(2), _QUIET).offset
        return wald_pair(bands, finer, 2, -offset * self._drawn((0, 1)))

    def dates(self, side: int) -> Pair:
        """Return one whole date of the series, guided by another's 10 m bands."""
        first, second = (self._series[i] for i in self._rng.choice(len(self._series), 2, False))
        is_finest = self._rng.random() < 0.9
        return Pair(first[1], second[1]) if is_finest else wald_pair(first[2], second[1], 2)

    def split(self, side: int) -> Pair:
        """Return bands of one image that guide each other."""
        return split_bands(self._cut(self._drawn(self._images), side), self._rng, pan=0.3)

    def two_sensors(self, side: int) -> Pair:
        """Return the like, with bands and guide recorded by different sensors."""
        image = self._cut(self._drawn(self._images), 2 * side)
        return by_two_sensors(split_bands(image, self._rng, pan=0.8), self._rng)

    def mixtures(self, side: int) -> Pair:
        """Return two linear mixtures of an image's bands, with a little noise, guided by it."""
        image = self._cut(self._drawn(self._images), side, 4)
        weights = self._rng.uniform(-0.3, 1, (2, len(image.values)))
        truth = np.tensordot(weights, image.values, 1)
        noise = np.nanstd(np.diff(truth), (1, 2), keepdims=True) * self._rng.uniform(0.01, 0.15)
        return Pair(ArrayRaster(self._rng.normal(truth, noise).astype("f4"), image.grid), image)

    def _drawn(self, choices: Sequence[T]) -> T:
        return choices[int(self._rng.integers(len(choices)))]

    def _cut(self, image: ArrayRaster, side: int, bands: int | None = None) -> ArrayRaster:
        part = ArrayRaster.of(Cropped(image, random_window(image, side, self._rng)))
        return ArrayRaster(part.values[:bands], part.grid)

    def _same_pass(self, bands: ArrayRaster, finer: ArrayRaster, factor: int) -> Pair:
        shift = self._rng.uniform(-1, 1, 2) * factor / 2 * (self._rng.random() < 0.15)
        return wald_pair(bands, finer, factor, shift)


def _files(folder: Path, pattern: str) -> list[Path]:
    return [file for file in sorted(folder.glob(pattern)) if file.stem not in _VALIDATION]


def _groups(file: Path) -> dict[int, ArrayRaster]:
    """Return a file's bands on their real pixels, by how many times they were repeated."""
    with open_scene(RasterInput(str(file)), _QUIET, mask_clouds=False) as scene:
        return {factor: ArrayRaster.of(bands) for factor, bands in by_native_grid(scene).items()}


def _finest(file: Path) -> ArrayRaster:
    groups = _groups(file)
    return groups[min(groups)]


def _credits(folder: Path) -> str:
    with (folder / "MANIFEST.csv").open(encoding="utf-8-sig", newline="") as manifest:
        rows = [row for row in csv.DictReader(manifest) if row["path"].startswith(_SOURCES)]
    used = (row for row in rows if not row["path"].startswith(("train/neon", "train/uav")))
    return "\n".join(sorted({f"{row['credit']} [{row['licence']}]" for row in used}))


if __name__ == "__main__":
    main()
