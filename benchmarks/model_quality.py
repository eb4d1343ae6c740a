"""PSNR gain of the shipped models over bicubic on the evaluation scenes, as Markdown tables.

FINESCALE_DATA=... ./dev engine python benchmarks/model_quality.py
"""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import PIL.Image

from finescale.core.base.feedback import Feedback
from finescale.core.jobs.superres import SHIPPED_MODELS
from finescale.core.jobs.values import RasterInput
from finescale.core.models.catalogue import load_model
from finescale.core.raster.base import Raster
from finescale.core.sources.reader import open_raster
from finescale.core.sources.roles import find_band
from finescale.core.superres.degraded import Degraded
from finescale.core.superres.superresolved import SuperResolved

SENSOR, BOX = 0.3, 1.0
CASES = [(model, mtf) for model in SHIPPED_MODELS for mtf in (SENSOR, BOX)]
HEADERS = [f"`{model}`, {'box-averaged' if mtf == BOX else 'sensor-like'}" for model, mtf in CASES]
load_once = cache(load_model)


class Quiet(Feedback):
    """Feedback that drops warnings."""

    def warn(self, text: str) -> None:
        """Ignore the warning."""


def scenes() -> list[Path]:
    """Return the evaluation scenes."""
    return sorted(Path(os.environ["FINESCALE_DATA"], "eval").glob("*.tif"))


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, with floats as signed gains."""
    print(f"\n| {' | '.join(headers)} |\n{'|---' * len(headers)}|")
    for row in rows:
        cells = (f"{cell:+.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def through_jpeg(image: np.ndarray, quality: int) -> np.ndarray:
    """Return (bands, rows, columns) in its own units, after a stretch to 8 bits and real JPEG."""
    low = image.min(axis=(1, 2), keepdims=True)
    unit = np.ptp(image, axis=(1, 2), keepdims=True) / 255
    bands = np.rint((image - low) / unit).astype(np.uint8)
    decoded = []
    for picture in [np.dstack(bands[:3]), *bands[3:]] if len(bands) >= 3 else bands:
        PIL.Image.fromarray(picture).save(file := io.BytesIO(), "JPEG", quality=quality)
        decoded.append(np.asarray(PIL.Image.open(file)))
    return (np.moveaxis(np.dstack(decoded), 2, 0) * unit + low).astype(np.float32)


def restored(coarse: Raster, model: str, scale: int) -> SuperResolved:
    """Return `coarse` enlarged by the named model, on the CPU."""
    return SuperResolved(coarse, load_once(model, None, scale, "cpu"), scale, Feedback())


def truth_and_estimates(coarse: Raster, truth: Raster, model: str, scale: int) -> list[np.ndarray]:
    """Return the truth, bicubic's estimate and the model's, with NaN in their gaps."""
    rasters = truth, restored(coarse, "bicubic", scale), restored(coarse, model, scale)
    return [r.read(rasters[1].grid.window, r.data_bands).with_nan(float) for r in rasters]


def gain_of(real: np.ndarray, bicubic: np.ndarray, estimate: np.ndarray) -> float:
    """Return the gain in dB, as the mean of the bands'."""
    theirs, ours = (np.nanmean((image - real) ** 2, axis=(1, 2)) for image in (bicubic, estimate))
    return float(np.mean(10 * np.log10(theirs / ours)))


def gain(path: Path, scale: int, mtf: float, model: str = "fast") -> float:
    """Return a model's gain in dB over bicubic, on a scene degraded by `scale` to `mtf`."""
    with open_raster(RasterInput(str(path))) as truth:
        return gain_of(*truth_and_estimates(Degraded(truth, scale, mtf), truth, model, scale))


def ndvi_errors(path: Path, mtf: float, model: str) -> tuple[float, float] | None:
    """Return the root mean square error of NDVI from bicubic and from the model, at x4."""
    with open_raster(RasterInput(str(path))) as truth:
        red, nir = (find_band(truth, role) for role in ("red", "nir"))
        if red is None or nir is None:
            return None
        images = truth_and_estimates(Degraded(truth, 4, mtf), truth, model, 4)
    with np.errstate(invalid="ignore", divide="ignore"):
        real, *others = ((image[nir] - image[red]) / (image[nir] + image[red]) for image in images)
    bicubic, ours = (float(np.sqrt(np.nanmean((ndvi - real) ** 2))) for ndvi in others)
    return bicubic, ours


def mean_and_worst(gains: np.ndarray) -> list[str]:
    """Return each column's mean, with its worst in brackets."""
    return [f"{column.mean():+.2f} ({column.min():+.2f})" for column in gains.T]


def main() -> None:
    """Print each scene's gain and NDVI error at x4."""
    four = np.array([[gain(s, 4, mtf, model) for model, mtf in CASES] for s in scenes()])
    rows = [[scene.stem, *row] for scene, row in zip(scenes(), four)]
    table(
        ["Scene, x4", *HEADERS], [*rows, ["Mean", *(f"{mean:+.3f}" for mean in four.mean(axis=0))]]
    )

    pairs = {s.stem: [ndvi_errors(s, mtf, model) for model, mtf in CASES] for s in scenes()}
    rows = [[name, *(f"{b / a:.2f}" for a, b in row)] for name, row in pairs.items() if all(row)]
    table(["NDVI error as a share of bicubic's", *HEADERS], rows)


if __name__ == "__main__":
    main()
