"""Guided sharpening by Wald's protocol on scenes that it was not trained on, as Markdown tables.

FINESCALE_DATA=... ./dev engine python benchmarks/guided.py

Figures are dB of PSNR over bicubic, as the mean over bands. guided_speed.py measures the speed.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from model_quality import Quiet
from numpy.typing import NDArray
from scipy import ndimage

from finescale.core.jobs.values import RasterInput
from finescale.core.models.catalogue import load_model
from finescale.core.raster.base import BandSubset, Raster
from finescale.core.raster.in_memory import ArrayRaster
from finescale.core.sources.scene import open_scene
from finescale.core.superres.degraded import Degraded
from finescale.core.superres.guided.placement import PlacedGuide
from finescale.core.superres.guided.registration import MTF
from finescale.core.superres.guided.sharpened import Sharpened, SharpenedError
from finescale.core.superres.superresolved import SuperResolved
from finescale.core.training.guided.pairs import (
    Pair,
    by_native_grid,
    shifted,
    wald_pair,
    with_unrelated_guide,
)

DATA, QUIET = Path(os.environ["FINESCALE_DATA"]), Quiet()
SHIFTS = ((0.5, 0.5), (0.25, -0.7), (-1.0, 1.0))
COLUMNS = (
    "`fast`", "Regression", "Guided", "Misplaced", "Resampled", "Inside", "Unrelated",
    "Covered", "Mismatch", "Mismatch inside",
)  # fmt: skip
Image = NDArray[Any]


def read_groups(name: str) -> dict[int, ArrayRaster]:
    """Return a file's bands on their real pixels, by how many times they were repeated."""
    with open_scene(RasterInput(str(DATA / name)), QUIET, mask_clouds=False) as scene:
        return {factor: ArrayRaster.of(bands) for factor, bands in by_native_grid(scene).items()}


def pixels(raster: Raster) -> Image:
    """Return all of a raster, with NaN in its gaps."""
    return ArrayRaster.of(raster).values


def unguided(coarse: Raster, ratio: int, model: str) -> Image:
    """Return `coarse` enlarged by the named model."""
    return pixels(SuperResolved(coarse, load_model(model, None, ratio, "cpu"), ratio, QUIET))


def decibels(estimate: Image, baseline: Image, truth: Image) -> Image:
    """Return each band's gain of `estimate` over `baseline`."""
    ours, theirs = (np.nanmean(np.square(each - truth), (1, 2)) for each in (estimate, baseline))
    return np.asarray(10 * np.log10(theirs / ours))


def with_guide(pair: Pair, values: Image) -> Pair:
    """Return the pair with other pixels in its guide."""
    return replace(pair, guide=ArrayRaster(values, pair.guide.grid))


def plain_regression(coarse: ArrayRaster, guide: Image, ratio: int, sigma: float) -> Image:
    """Return the baseline with no training, for a guide that lies on the fine grid already.

    Each band's high-pass is regressed on the degraded guide's in a Gaussian window of `sigma`
    coarse pixels, with a ridge towards the scene's fit. Three back-projections follow.
    """

    def down(image: Image) -> Image:
        return pixels(Degraded(ArrayRaster(image.astype(np.float32)), ratio, MTF))

    def up(image: Image) -> Image:
        return ndimage.zoom(image, (1, ratio, ratio), mode="reflect", grid_mode=True)

    def blurred(image: Image, size: float) -> Image:
        return ndimage.gaussian_filter(image, size, axes=(-2, -1))

    low, bands = down(guide), coarse.values
    predictors, target = low - blurred(low, 1), bands - blurred(bands, 1)
    squares, crossed = (predictors[:, None] * each for each in (predictors, target))
    scene = np.linalg.solve(squares.mean((2, 3)), crossed.mean((2, 3)))
    squares, crossed = (blurred(each, sigma).transpose(2, 3, 0, 1) for each in (squares, crossed))
    ridge = 0.1 * np.diag(predictors.var((1, 2)))
    gains = np.linalg.solve(squares + ridge, crossed + ridge @ scene).transpose(2, 3, 0, 1)
    result = up(bands) + sum(up(gain) * detail for gain, detail in zip(gains, guide - up(low)))
    for _ in range(3):
        result += up(bands - down(result))
    return np.asarray(result)


def scores(pair: Pair, ratio: int, robustness: bool = True, sigma: float = 1.5) -> Image:
    """Return the `COLUMNS` of the main table, as (columns, bands)."""
    coarse = pair.coarse(ratio)
    result = Sharpened(coarse, pair.guide, ratio, QUIET)
    truth = pair.truth.values[(..., *result.grid.window.slices)]
    bicubic, fast = (unguided(coarse, ratio, model) for model in ("bicubic", "fast"))
    inside = np.pad(truth[:, 2:-2, 2:-2], ((0, 0), (2, 2), (2, 2)), constant_values=np.nan)

    def guided_by(guide: ArrayRaster) -> Image:
        return pixels(Sharpened(coarse, guide, ratio, QUIET))

    def worst_change(images: Sequence[Image], known: Image) -> Image:
        return min((decibels(image, estimate, known) for image in images), key=np.mean)

    estimate, window = pixels(result), coarse.grid.window
    guide = result.network_inputs(window, [0], coarse.read(window, [0])).guide
    images = fast, plain_regression(coarse, guide, ratio, sigma), estimate
    columns = [decibels(image, bicubic, truth) for image in images]
    if robustness:
        guide, grid = pair.guide.values, pair.guide.grid
        grids = (replace(grid, transform=grid.affine @ Affine.translation(*by)) for by in SHIFTS)
        misplaced = [guided_by(ArrayRaster(guide, other)) for other in grids]
        resampled = [guided_by(ArrayRaster(shifted(guide, by), grid)) for by in SHIFTS]
        columns += [worst_change(misplaced, truth), worst_change(resampled, truth)]
        columns += [worst_change(resampled, inside)]
        columns += [decibels(guided_by(with_unrelated_guide(pair).guide), fast, truth)]
    else:
        columns += [columns[0] * np.nan] * 4
    covered = np.abs(estimate - truth) <= pixels(SharpenedError(result))
    columns += [100 * covered.sum((1, 2)) / np.isfinite(estimate - truth).sum((1, 2))]
    mismatch = pixels(Degraded(ArrayRaster(estimate), ratio, MTF)) - coarse.values
    mismatch *= 100 / np.nanstd(coarse.values, (1, 2), keepdims=True)
    parts = mismatch, mismatch[:, 2:-2, 2:-2]
    return np.array([*columns, *(np.sqrt(np.nanmean(np.square(x), (1, 2))) for x in parts)])


def leak(pair: Pair, ratio: int, radius: int) -> tuple[float, float]:
    """Plant ponds of `radius` fine pixels in the guide alone.

    Return how much of their detail, which the coarse pixels cannot show, reaches the result, in %;
    and the gain over `fast` within a coarse pixel of them.
    """
    coarse, guide = pair.coarse(ratio), pair.guide.values
    window = coarse.grid.finer(ratio).window
    rows, columns = np.indices(guide.shape[1:]) % 47 - 23
    ponds = ndimage.gaussian_filter((np.hypot(rows, columns) <= radius).astype(np.float32), 0.5)
    water = np.nanquantile(guide, 0.002, axis=(1, 2), keepdims=True).astype(np.float32)
    planted = with_guide(pair, guide + ponds * (water - guide))
    result = pixels(Sharpened(coarse, planted.guide, ratio, QUIET))
    truth, ponds = pair.truth.values[(..., *window.slices)], ponds[window.slices]
    dark = np.nanquantile(truth, 0.002, axis=(1, 2), keepdims=True)
    change = (ponds * (dark - np.nanmean(truth, (1, 2), keepdims=True))).astype(np.float32)
    unseen = change - unguided(
        ArrayRaster.of(Degraded(ArrayRaster(change), ratio, MTF)), ratio, "fast"
    )
    near = np.where(ndimage.binary_dilation(ponds > 0.5, iterations=ratio), truth, np.nan)
    share = np.nansum((result - near) * unseen) / np.nansum(np.square(unseen) + near * 0)
    return 100 * float(share), float(decibels(result, unguided(coarse, ratio, "fast"), near).mean())


def other_dates() -> list[tuple[Pair, int]]:
    """Return each date of the lake, guided by that nearest in season, and the days between."""
    files = sorted((DATA / "series/bracciano").glob("*.tif"))
    images = {
        date.fromisoformat(f.stem): read_groups(f"series/bracciano/{f.name}")[1] for f in files
    }

    def seasons_apart(first: date, second: date) -> float:
        return abs(((first - second).days + 182.6) % 365.25 - 182.6)

    pairs = []
    for day, image in images.items():
        nearest = min(set(images) - {day}, key=lambda other: (seasons_apart(day, other), other))
        pairs.append((Pair(image, images[nearest]), abs((day - nearest).days)))
    return pairs


def without_simulation(groups: dict[int, ArrayRaster]) -> dict[str, float]:
    """Return the gains of B8A at 10 m against B8, fitted at 20 m, with B2 to B4 as guide."""
    coarse, visible, truth = groups[2], BandSubset(groups[1], [0, 1, 2]), groups[1].values[3:]
    wide = pixels(Degraded(ArrayRaster(truth), 2, MTF)).ravel()
    gains = {}
    estimates = {model: unguided(coarse, 2, model) for model in ("bicubic", "fast")}
    estimates["guided"] = pixels(Sharpened(coarse, visible, 2, QUIET))
    slope, offset = np.polyfit(coarse.values[3].ravel(), wide, 1)
    fitted = {name: image[3:4] * slope + offset for name, image in estimates.items()}
    for name in ("fast", "guided"):
        gains[name] = float(decibels(fitted[name], fitted["bicubic"], truth)[0])
    return gains


def print_row(name: str, values: Image) -> None:
    """Print a row of the main table from (columns, bands)."""
    forms = ["+.2f"] * 7 + [".0f", ".2f", ".2f"]
    cells = (f"{np.nanmean(row):{form}}" for row, form in zip(values, forms))
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    """Print the tables."""
    skane = read_groups("bands/sentinel2_skane_sweden.tif")
    madrid, pan = (read_groups(f"pairs/madrid/landsat8_{n}.tif")[1] for n in ("ms_30m", "pan_15m"))
    twenty, dates = wald_pair(skane[2], skane[1], 2), other_dates()
    print("| Case |", " | ".join(COLUMNS), "|")
    print("|---" * (len(COLUMNS) + 1) + "|")
    found = scores(twenty, 2)
    print_row("Skåne, 20 m bands, x2", found)
    print_row("Skåne, SWIR alone", found[:, 4:])
    print_row("Skåne, 60 m bands, x6", scores(wald_pair(skane[6], skane[1], 6), 6))
    offset = PlacedGuide(pan, madrid.grid.finer(2), QUIET).offset
    print_row("Madrid, with pan, x2", scores(wald_pair(madrid, pan, 2, -offset), 2))
    print_row("Madrid, pan a quarter of a pixel off", scores(wald_pair(madrid, pan, 2), 2))
    by_date = [scores(pair, 3, index % 5 == 0, 2.5) for index, (pair, _) in enumerate(dates)]
    print_row(f"Bracciano, {len(dates)} dates with another's guide, x3", np.hstack(by_date))
    print("\nBy date:", *(f"{each[2].mean():+.1f}" for each in by_date))
    print("Days between:", *(days for _, days in dates))
    print("\n| Radius of planted ponds | Leak, % | dB over `fast` there |\n|---|---|---|")
    for radius in (2, 4, 10):
        share, gain = leak(twenty, 2, radius)
        print(f"| {radius / 2:g} coarse pixels | {share:.1f} | {gain:+.2f} |")
    print("\nB8A against B8:", *(f"{k} {v:+.2f}" for k, v in without_simulation(skane).items()))


if __name__ == "__main__":
    main()
