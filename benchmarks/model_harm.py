"""Check that the shipped models do no harm, and exit with 1 if they do.

FINESCALE_DATA=... ./dev engine python benchmarks/model_harm.py [CHECK...]
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyogrio
import shapely
from model_quality import (
    BOX,
    CASES,
    HEADERS,
    SENSOR,
    Quiet,
    gain_of,
    mean_and_worst,
    restored,
    scenes,
    table,
    through_jpeg,
    truth_and_estimates,
)
from scipy.ndimage import binary_erosion, gaussian_filter, uniform_filter

import finescale
from finescale.core.jobs.superres import SHIPPED_MODELS
from finescale.core.jobs.values import RasterInput
from finescale.core.raster.base import BandSubset, Cropped, Raster
from finescale.core.raster.in_memory import ArrayRaster
from finescale.core.raster.windows import Window
from finescale.core.sources.reader import open_raster
from finescale.core.sources.scene import open_scene
from finescale.core.superres.degraded import Degraded
from finescale.core.superres.expected_error import ExpectedError
from finescale.core.training.data.degradations import simulate_sensor

DATA = Path(os.environ["FINESCALE_DATA"])
SCALES = range(2, 11)
MAX_LOSS, MAX_MOSAIC_COST, MAX_NOISE, COVERAGE = 0.1, 0.15, 1.1, (82, 96)
SIDE = 240
WATERS = "chiemsee", "karelia", "parana", "starnberg", "trombetas", "vega_baja", "virginia_shore"
KINDS = {SENSOR: "sensor-like", BOX: "box-averaged"}

Misses = Iterator[str]
"""A check prints its table, and yields a line for each figure that misses its limit."""


def middle(raster: Raster, side: int) -> Raster:
    """Return up to four data bands of the raster's middle, at most `side` pixels each way."""
    top, left = (max(length - side, 0) // 2 for length in raster.grid.window.shape)
    window = Window(top, left, top + side, left + side).intersection(raster.grid.window)
    return Cropped(BandSubset(raster, raster.data_bands[:4]), window)


def pixels(path: Path, side: int, scale: int) -> np.ndarray:
    """Return a scene's `middle`, cut to a multiple of `scale`, with gaps at each band's mean."""
    with open_raster(RasterInput(str(path))) as raster:
        fine = ArrayRaster.of(middle(raster, side)).values
    fine = np.where(np.isfinite(fine), fine, np.nanmean(fine, (1, 2), keepdims=True))
    return fine[:, : fine.shape[1] // scale * scale, : fine.shape[2] // scale * scale]


def enlarged(coarse: np.ndarray, model: str, scale: int) -> np.ndarray:
    """Return the named model's result for (bands, rows, columns)."""
    return ArrayRaster.of(restored(ArrayRaster(coarse), model, scale)).values


def strata(path: Path, raster: Raster) -> dict[str, list[Window]]:
    """Return the windows of each stratum's tiles, as `stratify` finds them."""
    with tempfile.TemporaryDirectory() as folder:
        tiles = finescale.stratify(path, Path(folder, "tiles.gpkg"), feedback=Quiet()).output
        about, _, shapes, columns = pyogrio.raw.read(tiles)
    corners = shapely.bounds(shapely.from_wkb(shapes)).reshape(-1, 2, 2)
    windows = [Window.covering(*~raster.grid.affine @ tuple(pair.T)) for pair in corners]
    found = defaultdict(list)
    for field, column in zip(about["fields"], columns):
        for window, stratum in zip(windows, column if field.endswith("_class") else ()):
            if stratum:
                found[f"{field} {stratum}"].append(window)
    return found


def worst_stratum(images: list[np.ndarray], windows: dict[str, list[Window]]) -> float:
    """Return the least of the strata's gains in dB, each the mean over its tiles."""
    real, *estimates = images
    squares = [np.nansum((estimate - real) ** 2, axis=0) for estimate in estimates]
    gains = []
    for tiles in windows.values():
        sums = np.array([[part[tile.slices].sum() for part in squares] for tile in tiles])
        theirs, ours = sums[sums.all(axis=1)].T
        gains += [np.mean(10 * np.log10(theirs / ours))] if ours.size else []
    return float(min(gains))


def evaluation() -> Misses:
    """Check each evaluation scene and each of its strata, at every scale."""
    gains, lowest = defaultdict(list), defaultdict(list)
    for path in scenes():
        with open_raster(RasterInput(str(path))) as truth:
            windows = strata(path, truth)
            for scale in SCALES:
                results = [
                    truth_and_estimates(Degraded(truth, scale, mtf), truth, model, scale)
                    for model, mtf in CASES
                ]
                gains[scale].append([gain_of(*images) for images in results])
                lowest[scale].append(min(worst_stratum(images, windows) for images in results))
                if (worst := min(*gains[scale][-1], lowest[scale][-1])) < -MAX_LOSS:
                    yield f"{path.stem} or a stratum of it, x{scale}: {worst:+.2f} dB"
    rows = ([s, *mean_and_worst(np.array(gains[s])), min(lowest[s])] for s in SCALES)
    table(["Scale", *HEADERS, "Worst stratum"], rows)


def least_gains(title: str, gains: dict[str, dict[str, float]]) -> Misses:
    """Print each input's mean and least gain over its cases, and yield the cases that lose."""
    rows = []
    for name, cases in gains.items():
        known = {case: gain for case, gain in cases.items() if np.isfinite(gain)}
        yield from (f"{name}, {c}: {gain:+.2f} dB" for c, gain in known.items() if gain < -MAX_LOSS)
        rows += [[name, np.mean([*known.values()]), min(known.values())]] if known else []
    table([title, "Mean", "Worst"], rows)


def gains_by_case(truth: Raster) -> dict[str, float]:
    """Return each model's gain at every scale, on up to 64 x 64 coarse pixels of `truth`."""
    gains = {}
    for scale in (scale for scale in SCALES if 2 * scale <= min(truth.grid.window.shape)):
        part = middle(truth, 64 * scale)
        for model, mtf in CASES:
            images = truth_and_estimates(Degraded(part, scale, mtf), part, model, scale)
            gains[f"{model} x{scale}, {KINDS[mtf]}"] = gain_of(*images)
    return gains


def formats() -> Misses:
    """Check each GeoTIFF of imagery in `formats`."""
    gains = {}
    for path in sorted(DATA.glob("formats/*.tif")):
        with open_raster(RasterInput(str(path))) as truth:
            if truth.bands[0].colorinterp != "palette":
                gains[path.stem] = gains_by_case(truth)
    yield from least_gains("File", gains)


def surfaces() -> dict[str, np.ndarray]:
    """Return synthetic (rows, columns) surfaces by name."""
    noise = np.random.default_rng(11).normal(size=(SIDE, SIDE))
    rows, columns = np.indices(noise.shape)
    frequencies = np.hypot(*np.meshgrid(*[np.fft.fftfreq(SIDE)] * 2)).clip(1 / SIDE)
    hills = 80 * np.sin(columns / 31) * np.cos(rows / 47) + rows / 5
    return {
        "Hills": hills,
        "Hills, in whole metres": hills.round(),
        "A plane": 0.3 * rows + 0.1 * columns,
        **{
            f"Fractal terrain, spectral slope {slope}": np.fft.ifft2(
                np.fft.fft2(noise) * frequencies ** (-slope / 2)
            ).real
            for slope in (3, 4, 5)
        },
        **{f"Noise smoothed by {s} pixels": gaussian_filter(noise, s) for s in (1.5, 2, 4, 12)},
    }


def smooth() -> Misses:
    """Check the synthetic surfaces."""
    rasters = {name: ArrayRaster(s[None].astype(np.float32)) for name, s in surfaces().items()}
    yield from least_gains("Surface", {name: gains_by_case(r) for name, r in rasters.items()})


def jpeg() -> Misses:
    """Check the evaluation scenes with their coarse copy compressed."""
    gains: dict[str, dict[str, float]] = defaultdict(dict)
    for path in scenes():
        for scale in (2, 3, 4, 6, 10):
            fine = pixels(path, 64 * scale, scale)
            for quality, mtf in ((q, mtf) for q in (50, 75, 90) for mtf in KINDS):
                coarse = through_jpeg(simulate_sensor(fine, scale, mtf), quality)
                bicubic = enlarged(coarse, "bicubic", scale)
                for model in SHIPPED_MODELS:
                    gain = gain_of(fine, bicubic, enlarged(coarse, model, scale))
                    gains[f"Quality {quality}, {KINDS[mtf]}"][f"{path.stem}, {model} x{scale}"] = (
                        gain
                    )
    yield from least_gains("JPEG", gains)


def mosaics() -> Misses:
    """Check what a scene loses at x4 beside two softer copies of itself, against being alone."""
    layouts = {
        "Box-averaged beside sensor-like": (BOX, 0),
        "Sensor-like beside a blur of 1 pixel": (SENSOR, 4),
        "Box-averaged beside a blur of 2 pixels": (BOX, 8),
    }
    costs = defaultdict(list)
    for path in scenes():
        fine = pixels(path, 400, 4)
        for name, (mtf, blur) in layouts.items():
            sharp = simulate_sensor(fine, 4, mtf)
            soft = simulate_sensor(gaussian_filter(fine, (0, blur, blur)), 4, SENSOR)
            mosaic = np.concatenate([sharp, soft[..., ::-1], soft], axis=2)
            for model in SHIPPED_MODELS:
                part = enlarged(mosaic, model, 4)[..., : fine.shape[2]]
                costs[name].append(gain_of(fine, part, enlarged(sharp, model, 4)))
                if costs[name][-1] >= MAX_MOSAIC_COST:
                    yield f"{name}, {path.stem}, {model}: costs {costs[name][-1]:.2f} dB"
    table(["Mosaic", "Mean cost", "Worst"], ([n, np.mean(c), max(c)] for n, c in costs.items()))


def negatives() -> Misses:
    """Check real shores, which have no negative reflectance, for any in the results."""
    for path in sorted(DATA.glob("cases/negative_reflectance_real/input*.tif")):
        with open_scene(RasterInput(str(path)), Quiet()) as scene:
            for model, scale in ((m, scale) for m in SHIPPED_MODELS for scale in (2, 4, 7)):
                if np.nanmin(ArrayRaster.of(restored(scene, model, scale)).values) < 0:
                    yield f"{path.name}, {model} x{scale}: negative values"


def water_noise(path: Path) -> float:
    """Return water's fine variation at x4 as a share of bicubic's, in the worst band and model."""
    with open_scene(RasterInput(str(path)), Quiet()) as scene:
        index = next(i for i, band in enumerate(scene.bands) if band.role in ("nir", "nir08"))
        nir = scene.read(scene.grid.window, [index]).with_nan(float)[0]
        nir = np.nan_to_num(nir, nan=np.nanmax(nir))
        dark = uniform_filter(nir, 3) < nir.min() + 0.08 * (np.percentile(nir, 99) - nir.min())
        water = binary_erosion(dark, iterations=4)
        share = uniform_filter(water * 1.0, 96, mode="constant")
        row, column = map(int, np.unravel_index(share.argmax(), share.shape))
        window = Window(row, column, row, column).buffered(48).intersection(scene.grid.window)
        images = [
            restored(scene, model, 4).read(window.finer(4), scene.data_bands[:4]).with_nan()
            for model in ("bicubic", *SHIPPED_MODELS)
        ]
    wet = water[window.slices].repeat(4, axis=0).repeat(4, axis=1)
    theirs, *ours = (np.nanstd((i - gaussian_filter(i, (0, 4, 4)))[:, wet], axis=1) for i in images)
    return float(np.max(ours / theirs))


def water() -> Misses:
    """Check the noise of dark water in Sentinel-2."""
    files = [f for name in WATERS for f in sorted(DATA.glob(f"train/sentinel2_{name}*.tif"))]
    noise = {file.stem: water_noise(file) for file in files}
    table(["Water", "Noise"], ([name, f"{share:.2f}"] for name, share in noise.items()))
    yield from (f"{name}: noise of {n:.2f}" for name, n in noise.items() if n > MAX_NOISE)


def coverage() -> Misses:
    """Check the share of each evaluation scene that the expected error of `fast` covers."""
    shares = defaultdict(list)
    for path in scenes():
        with open_raster(RasterInput(str(path))) as truth:
            for scale, mtf in ((scale, mtf) for scale in SCALES for mtf in KINDS):
                result = restored(Degraded(truth, scale, mtf), "fast", scale)
                errors, widths = ExpectedError(result, Quiet()).compare_with(truth)
                share = 100 * np.mean((errors <= widths)[np.isfinite(errors)])
                shares[scale, mtf].append(share)
                if not COVERAGE[0] <= share <= COVERAGE[1]:
                    yield f"{path.stem}, x{scale}, {KINDS[mtf]}: ERROR covers {share:.1f} %"
    cells = {case: f"{np.mean(s):.1f} ({min(s):.1f} to {max(s):.1f})" for case, s in shares.items()}
    table(["Scale", *KINDS.values()], ([s, *(cells[s, mtf] for mtf in KINDS)] for s in SCALES))


def main() -> int:
    """Run the checks that the command line names, or all, and list their misses."""
    every = evaluation, formats, smooth, jpeg, mosaics, negatives, water, coverage
    checks = {check.__name__: check for check in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", choices=[*checks, []])
    status = 0
    for name in parser.parse_args().checks or checks:
        if misses := list(checks[name]()):
            print("", *(f"MISSED {miss}" for miss in misses), sep="\n", flush=True)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
