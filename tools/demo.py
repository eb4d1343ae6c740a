"""Degrade the bundled sample and restore it through qgis_process; score and draw the result."""

from __future__ import annotations

import argparse
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from environments import ROOT, qgis_environment
from matplotlib.figure import Figure
from numpy.typing import NDArray

SAMPLE = ROOT / "sample" / "sentinel2_virginia.tif"
_SHOWN = np.s_[200:400, 240:440]
_RED_GREEN_BLUE = [2, 1, 0]


def main() -> None:
    parser = argparse.ArgumentParser("dev demo", description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=ROOT / "dist" / "demo")
    folder = parser.parse_args().folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)

    coarse = _process("degrade", SAMPLE, folder / "lr.tif")
    bicubic = _read(_process("superresolve", coarse, folder / "bicubic.tif", "MODEL=bicubic"))
    sharp = _read(_process("superresolve", coarse, folder / "sr.tif"))
    truth = _read(SAMPLE)
    errors = [np.square(image - truth).mean(axis=(1, 2)) for image in (bicubic, sharp)]
    gain = np.mean(10 * np.log10(errors[0] / errors[1]))

    panels = {
        "LR: 40 m input": _read(coarse).repeat(4, axis=1).repeat(4, axis=2),
        "Bicubic": bicubic,
        f"SR: Finescale's estimate, {gain:+.2f} dB": sharp,
        "HR: the 10 m original": truth,
    }
    _draw(panels, truth, folder / "comparison.png")
    print(f"Gain over bicubic at x4: {gain:+.2f} dB PSNR (mean of bands)")
    print(f"Picture: {folder / 'comparison.png'}")


def _process(algorithm: str, source: Path, output: Path, *more: str) -> Path:
    command = ["qgis_process", "run", f"finescale:{algorithm}", "--"]
    command += [f"INPUT={source}", f"OUTPUT={output}", *more]
    print(" ".join(command), file=sys.stderr)
    done = subprocess.run(command, env=qgis_environment(), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return output


def _read(path: Path) -> NDArray[Any]:
    with rasterio.open(path) as raster:
        return np.asarray(raster.read(), float)


def _draw(panels: dict[str, NDArray[Any]], truth: NDArray[Any], path: Path) -> None:
    def colours(image: NDArray[Any]) -> NDArray[Any]:
        return np.moveaxis(image[_RED_GREEN_BLUE], 0, -1)[_SHOWN]

    low, high = np.percentile(colours(truth), (0.5, 99.5), axis=(0, 1))
    figure = Figure((13, 3.75), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, len(panels)), panels.items()):
        stretched = np.clip((colours(image) - low) / (high - low), 0, 1) ** 0.8
        axes.imshow(stretched, interpolation="nearest")
        axes.set_title(title)
        axes.set_axis_off()
    figure.supxlabel("Contains modified Copernicus Sentinel data", fontsize="small")
    figure.savefig(path, dpi=125)


if __name__ == "__main__":
    main()
