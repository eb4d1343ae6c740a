"""Each architecture through the engine, beside plain float32 eager PyTorch on the same pixels.

./dev engine python benchmarks/networks.py [ARCHITECTURE...] [--side 256]

The networks have their published sizes and untrained weights, which cost the same time. The
engine's time includes reading, the stretch and the cast, and leaves out loading and writing. The
exit status is 1 if one is under 1.5x faster, or its rounding would cost over 0.02 dB.
"""

from __future__ import annotations

import argparse
import copy
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import torch

from finescale.core.base.feedback import Feedback
from finescale.core.base.parallel import thread_map
from finescale.core.base.process import keep_freed_memory, thread_count
from finescale.core.base.version import ROOT
from finescale.core.jobs.values import RasterInput
from finescale.core.models.backend.devices import set_torch_threads
from finescale.core.models.catalogue import shipped_file
from finescale.core.models.loading import model_from_network
from finescale.core.models.modelfile import read_model_file
from finescale.core.models.normalisation import SceneStats, Stretch
from finescale.core.models.spec import TRAINING_PERCENTILES, spec_of
from finescale.core.networks.architectures.fast.network import FastNet
from finescale.core.networks.architectures.restoration.base import RestorationNet
from finescale.core.networks.base import Network
from finescale.core.networks.registry import ARCHITECTURES
from finescale.core.raster.base import Raster
from finescale.core.raster.interpolation import apply_taps, cubic_taps, enlarge
from finescale.core.sources.reader import open_raster
from finescale.core.superres.degradation import sensor_kernel
from finescale.core.superres.superresolved import SuperResolved

SCALE = 4
_SIDE_HELP = "input pixels; 4 times that for fast, and a quarter for SwinIR, HAT and the MambaIRs"


def write_input(path: Path, side: int, bands: int) -> np.ndarray:
    """Write the sample, mirrored and degraded; return bicubic's squared error in each band."""
    taps = sensor_kernel(SCALE, 0.3)[None]
    margin = (taps.size - SCALE) // 2
    with rasterio.open(ROOT / "sample" / "sentinel2_virginia.tif") as sample:
        pixels, profile = sample.read()[:bands].astype("float32"), sample.profile
    mirrored = np.pad(np.arange(pixels.shape[1]), (margin, side * SCALE), "symmetric")
    mirrored = mirrored[: side * SCALE + 2 * margin]
    fine = pixels[:, mirrored[:, None], mirrored]
    coarse = np.stack([apply_taps(band, taps, SCALE) for band in fine])
    profile.update(width=side, height=side, count=bands, dtype="float32")
    with rasterio.open(path, "w", **profile) as file:
        file.write(coarse)
    bicubic = np.stack([enlarge(band, cubic_taps(SCALE)) for band in coarse])
    return np.square(bicubic - fine[:, margin:-margin, margin:-margin]).mean(axis=(1, 2))


@torch.inference_mode()
def eager(network: Network, raster: Raster) -> np.ndarray:
    set_torch_threads(thread_count())
    pixels = raster.read(raster.grid.window, raster.data_bands).values
    sample = [(patch.values, patch.mask) for patch in raster.sample]
    if isinstance(network, FastNet):
        figures = SceneStats.of(sample)
        stretch = Stretch(figures.means[:, None, None], figures.gradients[:, None, None])
        more = [torch.from_numpy(figures.conditioning(range(len(pixels))))[None]]
    else:
        stretch, more = Stretch.of(sample, TRAINING_PERCENTILES), []
    return stretch.undo(network(torch.from_numpy(stretch.apply(pixels))[None], *more)[0].numpy())


def engine(network: Network, raster: Raster) -> np.ndarray:
    fine = SuperResolved(raster, model_from_network(network, "", "cpu"), SCALE, Feedback())
    result = np.empty((len(fine.bands), *fine.grid.window.shape), "float32")
    windows = list(fine.grid.window.tiles(fine.block_size))
    with thread_map(lambda window: fine.read(window, fine.data_bands), windows) as patches:
        for window, patch in zip(windows, patches):
            result[(slice(None), *window.slices)] = patch.values
    return result


def timed(run: Callable[..., Any], network: Network, raster: Raster) -> tuple[float, np.ndarray]:
    """Return the best of up to three runs, stopping after three seconds."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 3:
        fresh, started = copy.deepcopy(network), time.perf_counter()
        result = run(fresh, raster)
        times.append(time.perf_counter() - started)
    return min(times), result


def compare(name: str, side: int, folder: Path) -> bool:
    torch.manual_seed(0)
    if name == "fast":
        network, side = read_model_file(shipped_file(name, SCALE)).network, side * 4
    else:
        network = ARCHITECTURES[name](SCALE, 3).eval()
    if last := {"vdsr": "tail", "simsr": "detail"}.get(name):
        # It starts at zero, which would hide all rounding.
        network.get_submodule(last).reset_parameters()
    if name == "simsr":
        # It sees a whole tile, so only on a single tile does it match one pass.
        side = spec_of(network).tiling.tile
    if isinstance(network, RestorationNet):
        # These too see a whole tile, and are slow.
        side //= 4
    error = write_input(folder / "in.tif", side, network.bands)
    with open_raster(RasterInput(str(folder / "in.tif"))) as raster:
        (slow, exact), (quick, result) = (timed(run, network, raster) for run in (eager, engine))
    # Rounding adds to a model's error, here taken to be 2 dB under bicubic's.
    noise = np.square(result - exact).mean(axis=(1, 2))
    cost = np.max(10 * np.log10(1 + noise / (error * 10**-0.2)))
    print(
        f"| {name} | {side} | {slow:.2f} s | {quick:.2f} s | {slow / quick:.1f}x | {cost:.4f} dB |"
    )
    return bool(slow / quick >= 1.5 and cost <= 0.02)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architectures", nargs="*", default=list(ARCHITECTURES))
    parser.add_argument("--side", type=int, default=256, help=_SIDE_HELP)
    options = parser.parse_args()
    keep_freed_memory()
    print(
        "| Network | Side | Eager | Engine | Faster | Rounding costs |\n|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as folder:
        met = [compare(name, options.side, Path(folder)) for name in options.architectures]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
