"""The speed and memory of `superresolve`, beside a peer and beside GDAL's cubic resampling.

./dev engine python benchmarks/superresolve.py [speed] [memory] [--folder FOLDER] [--side PIXELS]

The input is the bundled Sentinel-2 sample, mirrored out to 4096 x 4096 x 4 uint16. `memory` also
runs ten times the pixels, and needs 20 GB of disk. The exit status is 1 if a target is missed.
`ONEDNN_MAX_CPU_ISA=AVX2` makes a newer processor act, for the peer too, as one with only AVX2.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tools"))

from environments import ROOT, peer_python, qgis_environment

SIDE = 4096
_PEER = """
import sys
from opensr_utils import large_file_processing
from sen2sr.models.opensr_baseline.cnn import CNNSR
model = CNNSR(4, 4, feature_channels=24, num_blocks=6, train_mode=False).eval()
large_file_processing(sys.argv[1], model, factor=4, device="cpu", output_path=sys.argv[2]).run()
"""
_GDAL = (
    "gdal_translate -q -r cubic -outsize 400% 400% -co TILED=YES -co COMPRESS=DEFLATE -co ZLEVEL=1"
    " -co PREDICTOR=2 -co NUM_THREADS=ALL_CPUS -co BIGTIFF=IF_SAFER"
)
_GDALADDO = "gdaladdo -q -r average --config GDAL_NUM_THREADS ALL_CPUS --config ZLEVEL_OVERVIEW 1"
_BFLOAT16 = (
    "import sys, torch;"
    "from finescale.core.models.backend.devices import inference_dtype;"
    "sys.exit(inference_dtype(torch.device('cpu')) != torch.bfloat16)"
)


class Cost(NamedTuple):
    """The wall time and peak memory of a command."""

    seconds: float
    megabytes: float


def measure(*command: object, environment: dict[str, str] | None = None) -> Cost:
    """Run a command; its memory is the peak of its largest process."""
    os.sync()
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            log.seek(0)
            sys.exit(log.read().decode(errors="replace"))
    return Cost(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))


def write_scene(path: Path, height: int, width: int = 0) -> Path:
    """Write the sample mirrored out to this size, which is square by default."""
    with rasterio.open(ROOT / "sample" / "sentinel2_virginia.tif") as sample:
        pixels, profile = sample.read(), sample.profile
    width = width or height
    mirrored = np.pad(np.arange(pixels.shape[1]), (0, max(height, width)), "symmetric")
    profile.update(width=width, height=height, tiled=True, blockxsize=256, blockysize=256, zlevel=1)
    with rasterio.Env(GDAL_CACHEMAX=64 << 20), rasterio.open(path, "w", **profile) as scene:
        for _, window in scene.block_windows():
            rows, columns = (mirrored[span] for span in window.toslices())
            scene.write(pixels[:, rows[:, None], columns], window=window)
    return path


def speed(folder: Path, side: int) -> bool:
    """Print the times beside the peer's and GDAL's; return whether the targets are met."""
    source, output = write_scene(folder / "scene.tif", side), folder / "out.tif"
    qgis, peer = qgis_environment(), peer_python()
    job = ("run", "finescale:superresolve", "--", f"INPUT={source}", f"OUTPUT={output}")
    seconds = {}

    def run(name: str, *command: object, keep: bool = False, **options: dict[str, str]) -> None:
        seconds[name] = measure(*command, **options).seconds
        print(f"{name:<32}{seconds[name]:7.1f} s{output.stat().st_size / 1e6:7.0f} MB", flush=True)
        if not keep:
            output.unlink()

    run("qgis_process", "qgis_process", *job, environment=qgis)
    run("command line", "finescale", "superresolve", source, output)
    run("qgis_process, MODEL=bicubic", "qgis_process", *job, "MODEL=bicubic", environment=qgis)
    run("gdal_translate", *_GDAL.split(), source, output, environment=qgis, keep=True)
    run("gdaladdo", *_GDALADDO.split(), output, environment=qgis)
    run("opensr-utils", peer, "-c", _PEER, source, output)

    least, most = (6, 1) if subprocess.call([sys.executable, "-c", _BFLOAT16]) else (10, 0.9)
    faster = seconds["opensr-utils"] / seconds["qgis_process"]
    share = seconds["qgis_process"] / (seconds["gdal_translate"] + seconds["gdaladdo"])
    print(f"{faster:.1f}x faster than the peer (target: at least {least}x)")
    print(f"{share:.2f}x the time of GDAL (target: at most {most}x)")
    return faster >= least and share <= most


def memory(folder: Path, smaller: int) -> bool:
    """Print the peak memory at two sizes; return whether the targets are met."""
    peaks = []
    for side in (smaller, round(smaller * 10**0.5)):
        source = write_scene(folder / "scene.tif", side)
        cost = measure("finescale", "superresolve", source, folder / "out.tif")
        size = (folder / "out.tif").stat().st_size / 1e9
        print(f"{side} x {side}: peak {cost.megabytes:.0f} MB, {cost.seconds:.0f} s, {size:.1f} GB")
        (folder / "out.tif").unlink()
        peaks.append(cost.megabytes)
    print("(target: under 1500 MB, and the same within a tenth)")
    return max(peaks) < 1500 and peaks[1] < 1.1 * peaks[0]


def main() -> int:
    """Run the parts named on the command line, and return the exit status."""
    parts = {"speed": speed, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--folder", help="where to put the large temporary files")
    parser.add_argument("--side", type=int, default=SIDE, help="the targets are for the default")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        met = [parts[name](Path(folder), options.side) for name in options.parts]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
