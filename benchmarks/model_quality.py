"""PSNR gain of `fast` over bicubic on the evaluation scenes, as Markdown tables.

FINESCALE_DATA=... ./dev engine python benchmarks/model_quality.py
"""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from finescale.core.jobs.feedback import Feedback
from finescale.core.jobs.values import RasterInput
from finescale.core.raster.source import open_raster
from finescale.core.superres.catalogue import load_upscaler
from finescale.core.superres.degraded import Degraded
from finescale.core.superres.resolved import SuperResolved

SENSOR, BOX = 0.3, 1.0


def gain(path: Path, scale: int, mtf: float) -> float:
    """Degrade a scene and restore it; return the gain in dB as the mean of its bands'."""
    with open_raster(RasterInput(str(path))) as truth:
        coarse, errors = Degraded(truth, scale, mtf), []
        for name in ("bicubic", "fast"):
            fine = SuperResolved(coarse, load_upscaler(name, None, scale, "cpu"), scale, Feedback())
            estimate, real = (r.read(fine.grid.window, r.data_bands) for r in (fine, truth))
            difference = estimate.with_nan(float) - real.with_nan(float)
            errors.append(np.nanmean(difference**2, axis=(1, 2)))
    return float(np.mean(10 * np.log10(errors[0] / errors[1])))


def main() -> None:
    scenes = sorted(Path(os.environ["FINESCALE_DATA"], "eval").glob("*.tif"))
    gains = {
        scale: np.array([[gain(scene, scale, mtf) for mtf in (SENSOR, BOX)] for scene in scenes])
        for scale in range(2, 11)
    }
    print("| Scene, x4 | Sensor-like | Box-averaged |\n|---|---|---|")
    for scene, (sensor, box) in zip(scenes, gains[4]):
        print(f"| {scene.stem} | {sensor:+.2f} | {box:+.2f} |")
    print("\n| Scale | Sensor-like, mean | worst | Box-averaged, mean | worst |")
    print("|---|---|---|---|---|")
    for scale, table in gains.items():
        cells = (f"{column.mean():+.2f} | {column.min():+.2f}" for column in table.T)
        print(f"| {scale} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
