"""Gain over bicubic at x4 on damaged evaluation scenes, and at x3 on a real pair of sensors.

FINESCALE_DATA=... ./dev engine python benchmarks/model_damage.py
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import rasterio
from model_quality import (
    SENSOR,
    Quiet,
    gain_of,
    mean_and_worst,
    scenes,
    table,
    through_jpeg,
    truth_and_estimates,
)

import finescale
from finescale.core.jobs.superres import SHIPPED_MODELS
from finescale.core.jobs.values import RasterInput
from finescale.core.sources.reader import open_raster
from finescale.core.training.data.degradations import (
    simulate_resampling,
    simulate_sensor,
)


def step(coarse: np.ndarray) -> np.ndarray:
    """Return each band's mean absolute difference between neighbours, as (bands, 1, 1)."""
    return np.abs(np.diff(coarse)).mean(axis=(1, 2), keepdims=True)


def noisy(coarse: np.ndarray) -> np.ndarray:
    """Add Gaussian noise of 0.2 steps."""
    return coarse + np.random.default_rng(0).normal(0, 0.2, coarse.shape) * step(coarse)


def rounded(coarse: np.ndarray) -> np.ndarray:
    """Quantise to half a step."""
    return np.rint(coarse / step(coarse) * 2) * step(coarse) / 2


DAMAGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Blurrier: MTF 0.15": lambda fine: simulate_sensor(fine, 4, 0.15),
    "Sharper: MTF 0.45": lambda fine: simulate_sensor(fine, 4, 0.45),
    "Noise of 0.2 steps": lambda fine: noisy(simulate_sensor(fine, 4, SENSOR)),
    "Rounded to 0.5 steps": lambda fine: rounded(simulate_sensor(fine, 4, SENSOR)),
    "JPEG, quality 75": lambda fine: through_jpeg(simulate_sensor(fine, 4, SENSOR), 75),
    "Reprojected, bilinear": lambda fine: simulate_resampling(
        fine, 4, SENSOR, "linear", 1.03, 0.25
    ),
    "Already enlarged x2, cubic": lambda fine: simulate_resampling(fine, 4, SENSOR, "cubic", 2, 0),
    "Already enlarged x2, nearest": lambda fine: simulate_resampling(
        fine, 4, SENSOR, "nearest", 2, 0
    ),
}


def gains(path: Path, damage: Callable[[np.ndarray], np.ndarray], file: Path) -> list[float]:
    """Return each shipped model's gain in dB on a degraded scene, which is written to `file`."""
    with open_raster(RasterInput(str(path))) as truth:
        fine = truth.read(truth.grid.window, truth.data_bands).with_nan()
        fine = np.where(np.isfinite(fine), fine, np.nanmean(fine, (1, 2), keepdims=True))
        coarse = damage(fine[:, : fine.shape[1] // 4 * 4, : fine.shape[2] // 4 * 4])
        count, height, width = coarse.shape
        place = {"transform": rasterio.Affine.scale(4, -4), "dtype": "float32"}
        with rasterio.open(file, "w", "GTiff", width, height, count, **place) as out:
            out.write(coarse)
        with open_raster(RasterInput(str(file))) as low:
            return [gain_of(*truth_and_estimates(low, truth, model, 4)) for model in SHIPPED_MODELS]


def across_sensors(model: str, folder: Path) -> list[float]:
    """Return the gains after a linear fit of each band: as the images lie, and co-registered."""
    pair = Path(os.environ["FINESCALE_DATA"], "pairs", "baviaanskloof")
    low, reference = pair / "landsat8_30m.tif", pair / "sentinel2_10m.tif"
    sharp = finescale.superresolve(low, folder / "sharp.tif", model, scale=3, feedback=Quiet())
    return [
        finescale.evaluate(
            sharp.output, reference, low, coregister=moved, fit=True, feedback=Quiet()
        ).gain_db
        for moved in (False, True)
    ]


def main(folder: Path) -> None:
    """Print both tables, with temporary files in `folder`."""
    rows = (
        [
            name,
            *mean_and_worst(
                np.array([gains(scene, damage, folder / "low.tif") for scene in scenes()])
            ),
        ]
        for name, damage in DAMAGES.items()
    )
    table(["Input", *(f"`{model}`" for model in SHIPPED_MODELS)], rows)
    rows = ([f"`{model}`", *across_sensors(model, folder)] for model in SHIPPED_MODELS)
    table(["Landsat 8 against Sentinel-2", "FIT", "FIT and COREGISTER"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
