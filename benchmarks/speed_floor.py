"""The least that a job must do, as a program: start, read, run its network, and write.

It takes a `Floor` as JSON. What it writes is what the job wrote, so it first reads that; it prints
the seconds spent on such preparation, which do not count.
"""

from __future__ import annotations

import importlib
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from finescale.core.base.parallel import thread_map
from finescale.core.base.process import keep_freed_memory, thread_count

_TILE = 256
_GEOTIFF = {"driver": "GTiff", "tiled": True, "blockxsize": 256, "blockysize": 256}
_QUICKEST = {"compress": "deflate", "zlevel": 1, "interleave": "band", "sparse_ok": True}
_spent_preparing = []


class Floor(NamedTuple):
    """The files that a job reads and writes, and the work of its network."""

    reads: list[str]
    writes: list[str]
    model: str | None = None
    """The shipped model that the job runs: fast, best or water."""
    values: float = 0
    """How many valid pixels, times bands, go through it."""
    gradients: bool = False


@contextmanager
def preparing() -> Iterator[None]:
    """Leave the block's time out of the floor."""
    start = time.perf_counter()
    yield
    _spent_preparing.append(time.perf_counter() - start)


def read(path: Path) -> None:
    """Read all the features or pixels of a file."""
    if path.suffix == ".gpkg":
        importlib.import_module("pyogrio.raw").read(path)
        return
    import rasterio

    with rasterio.Env(GDAL_NUM_THREADS=thread_count()), rasterio.open(path) as file:
        for top in range(0, file.height, 1024):
            file.read(window=((top, min(top + 1024, file.height)), (0, file.width)))


def write_again(path: Path, copy: Path) -> None:
    """Write a raster without its overviews, a layer as it is, and for a report one empty figure."""
    if path.suffix == ".gpkg":
        from pyogrio import raw

        with preparing():
            about, _, shapes, fields = raw.read(path)
        kind = {name: about[name] for name in ("crs", "geometry_type")}
        raw.write(str(copy), shapes, fields, about["fields"], **kind)
    elif path.suffix == ".tif":
        import rasterio

        with preparing(), rasterio.open(path) as file:
            pixels, profile = file.read(), {**file.profile, **_GEOTIFF, **_QUICKEST}
        predictor = 3 if pixels.dtype.kind == "f" else 2
        with rasterio.open(
            copy, "w", **profile, predictor=predictor, num_threads=thread_count()
        ) as file:
            file.write(pixels)
    elif path.suffix == ".html":
        from matplotlib.figure import Figure

        Figure().savefig(copy.with_suffix(".png"))


def run_network(floor: Floor) -> None:
    """Run the layers alone, with no halo, on all cores and in the engine's precision."""
    import torch
    from gpu_shipped import made_up_tile

    from finescale.core.models.backend.devices import inference_dtype, set_torch_threads
    from finescale.core.models.backend.precision import has_int8
    from finescale.core.models.catalogue import shipped_file
    from finescale.core.models.modelfile import read_model_file
    from finescale.core.models.normalisation import Preprocessor
    from finescale.core.networks.architectures.fast.quantised import QuantisedFastNet
    from finescale.core.raster.windows import Window

    network = read_model_file(shipped_file(floor.model, 4)).network.requires_grad_(False)
    cpu = torch.device("cpu")
    in_int8 = floor.model == "fast" and has_int8(cpu) and not floor.gradients
    network.to(torch.float32 if floor.gradients or in_int8 else inference_dtype(cpu))
    side = 64 if floor.gradients else _TILE
    with preparing():
        tile = made_up_tile(side, 0)
        arrays = Preprocessor([(tile.values, tile.values > 0)], network.bands)(tile.values, None)[
            :2
        ]
        pixels, figures = (torch.from_numpy(array)[None] for array in arrays)
    quantised, whole = in_int8 and QuantisedFastNet(network, figures), Window(0, 0, side, side)

    def run(_: int) -> None:
        set_torch_threads(1)
        if quantised:
            quantised.parts(pixels, None, None, whole, whole)
            return
        image = pixels.clone().requires_grad_(floor.gradients)
        change, texture = network.parts(image, figures)
        if floor.gradients:
            (change.sum() + texture.sum()).backward()

    with thread_map(run, range(round(floor.values / network.bands / side**2))) as runs:
        list(runs)


def run_water_network(floor: Floor) -> None:
    """Run the water model's layers alone over `floor.values` pixels, with no halo, on all cores."""
    import torch

    from finescale.core.models.backend.devices import set_torch_threads
    from finescale.core.networks.water import CONTEXT_SIZE, ROLES, WaterNetwork

    network = WaterNetwork().requires_grad_(False).to(memory_format=torch.channels_last)
    image, context = torch.rand(1, len(ROLES), _TILE, _TILE), torch.ones(1, CONTEXT_SIZE)

    def run(_: int) -> None:
        set_torch_threads(1)
        network(image, torch.ones_like(image[:, :1]), context)

    with thread_map(run, range(round(floor.values / _TILE**2))) as runs:
        list(runs)


def main(floor: Floor) -> float:
    """Do the floor's work, and return the seconds of it that were preparation."""
    keep_freed_memory()
    _spent_preparing.clear()
    for path in floor.reads:
        read(Path(path))
    if floor.model:
        (run_water_network if floor.model == "water" else run_network)(floor)
    with tempfile.TemporaryDirectory() as folder:
        for path in map(Path, floor.writes):
            write_again(path, Path(folder, path.name))
    return sum(_spent_preparing)


if __name__ == "__main__":
    print(main(Floor(*json.loads(sys.argv[1]))))
