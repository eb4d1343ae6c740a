"""Default `detectlakes` beside NDWI, MNDWI and DSWE, on labelled chips, series and cloudy scenes.

./dev engine python benchmarks/water.py [chips] [series] [clouds] [speed] [METHOD...]

To add WaterDetect, set WATERDETECT_PYTHON to the Python of an environment that has it.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from lakes_accuracy import Quiet
from numpy.typing import NDArray
from rasterio.features import rasterize
from scipy import ndimage

import finescale
from finescale.core.base.process import keep_freed_memory
from finescale.core.io.vector.features import read_features
from finescale.core.jobs.values import RasterInput, VectorInput
from finescale.core.sources.scene import open_scene
from finescale.core.training.shipped.water.imagery import reference_classes

Mask = NDArray[np.bool_]

DATA = Path(os.environ["FINESCALE_DATA"])
ROLES = ("blue", "green", "red", "nir", "swir16", "swir22")
CLOUDY_DATES = {"2019-11-07"}
EIGHT_NEIGHBOURS = np.ones((3, 3), bool)
CELLS = 10
"""Outlines are rasterised this many times finer than the pixels, to find those half covered."""


def reflectance(path: Path) -> NDArray[np.float32]:
    """Return the six bands of `ROLES`, which all these files store times 10,000."""
    with open_scene(RasterInput(str(path)), Quiet()) as scene:
        roles = [band.role for band in scene.bands]
        patch = scene.read(scene.grid.window, [roles.index(role) for role in ROLES])
    return patch.with_nan() / 10_000


def detectlakes(path: Path) -> Mask:
    """Return the pixels of which half or more lies in the lakes of default `detectlakes`."""
    with tempfile.TemporaryDirectory() as folder, rasterio.open(path) as file:
        output = finescale.detectlakes(path, Path(folder, "lakes.gpkg"), feedback=Quiet()).output
        lakes, (rows, columns) = read_features(VectorInput.of(output)).geometries, file.shape
        transform = file.transform @ Affine.scale(1 / CELLS)
    cells = rasterize(lakes, (rows * CELLS, columns * CELLS), transform=transform, dtype="uint8")
    return cells.reshape(rows, CELLS, columns, CELLS).sum(axis=1).sum(axis=2) >= CELLS**2 / 2


def ndwi(path: Path) -> Mask:
    """Return where NDWI is above 0."""
    _, green, _, nir, _, _ = reflectance(path)
    return green > nir


def mndwi(path: Path) -> Mask:
    """Return where MNDWI is above 0."""
    _, green, _, _, swir1, _ = reflectance(path)
    return green > swir1


def dswe(path: Path) -> Mask:
    """Return where two or more of the five tests of USGS's DSWE pass."""
    blue, green, red, nir, swir1, swir2 = reflectance(path)
    with np.errstate(invalid="ignore", divide="ignore"):
        wetness, ndvi = (green - swir1) / (green + swir1), (nir - red) / (nir + red)
    tests = [
        wetness > 0.124,
        green + red > nir + swir1,
        blue + 2.5 * green - 1.5 * (nir + swir1) - 0.25 * swir2 > 0,
        (wetness > -0.44) & (swir1 < 0.09) & (nir < 0.15) & (ndvi < 0.7),
        (wetness > -0.5) & (blue < 0.1) & (swir1 < 0.3) & (swir2 < 0.1) & (nir < 0.25),
    ]
    return np.sum(tests, axis=0) >= 2


def waterdetect(path: Path) -> Mask:
    """Return WaterDetect's mask, from its own environment."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "bands.npy")
        np.save(file, reflectance(path))
        script = Path(__file__).with_name("water_peer.py")
        command = [os.environ["WATERDETECT_PYTHON"], str(script), str(file)]
        subprocess.run(command, check=True, capture_output=True)
        return np.asarray(np.load(file), bool)


METHODS: dict[str, Callable[[Path], Mask]] = {
    "Finescale": detectlakes,
    "NDWI > 0": ndwi,
    "MNDWI > 0": mndwi,
    "DSWE": dswe,
    **({"WaterDetect": waterdetect} if "WATERDETECT_PYTHON" in os.environ else {}),
}


def touching(bodies: Mask, other: Mask) -> tuple[int, int]:
    """Return how many 8-connected bodies come within a pixel of `other`, and how many there are."""
    labels, count = ndimage.label(bodies, EIGHT_NEIGHBOURS)
    near = ndimage.binary_dilation(other, EIGHT_NEIGHBOURS)
    return len(np.unique(labels[near & bodies])), count


def read_labels(image: Path) -> NDArray[np.uint8]:
    """Return the labels that lie beside an image."""
    with rasterio.open(image.with_stem(f"{image.stem}_label")) as labels:
        return np.asarray(labels.read(1))


def chips(method: Callable[[Path], Mask]) -> str:
    """Return the scores on the labelled chips. Bodies match if they touch within a pixel."""
    rows = []
    for path in sorted(DATA.glob("water/chips/*[0-9].tif")):
        found, true = method(path), read_labels(path) == 1
        sums = (found & true).sum(), (found | true).sum()
        rows.append((*sums, *touching(found, true), *touching(true, found)))
    table = np.array(rows)
    both, either, right, mapped, recalled, bodies = table.sum(axis=0)
    wet = table[table[:, -1] > 0]
    f1 = 2 / (mapped / right + bodies / recalled)
    return f"{both / either:.3f} | {np.mean(wet[:, 0] / wet[:, 1]):.3f} | {f1:.3f}"


def series(method: Callable[[Path], Mask]) -> str:
    """Return each place's scores. A lake is false if it lies mostly on the reference's dry land."""
    cells = []
    for place in ("tevere", "bracciano"):
        false, lost = [], []
        for path in sorted(DATA.glob(f"series/{place}/*.tif")):
            with rasterio.open(path) as dataset:
                water, dry = reference_classes(DATA / f"series/{place}_reference.gpkg", dataset)
            found = method(path)
            labels, count = ndimage.label(found, EIGHT_NEIGHBOURS)
            false.append(np.sum(ndimage.mean(dry, labels, range(1, count + 1)) > 0.5))
            if path.stem not in CLOUDY_DATES:
                lost.append(1 - found[water].mean())
        cells.append(f"{np.mean(false):.1f} ({max(false)}) | {max(lost):.1%}")
    return " | ".join(cells)


def clouds(method: Callable[[Path], Mask]) -> str:
    """Return the shares of each cloudy scene's classes that are called water."""
    cells = []
    for sensor in ("landsat7", "landsat5"):
        path = DATA / f"water/clouds_{sensor}.tif"
        found, classes = method(path), read_labels(path)
        cells += [
            f"{found[part].mean():.2%}" for part in (classes == 3, classes != 1, classes == 1)
        ]
    return " | ".join(cells)


def speed(method: Callable[[Path], Mask]) -> str:
    """Return the CPU seconds for one scene, after a first run."""
    path = DATA / "water/clouds_landsat7.tif"
    if method is not waterdetect:
        method(path)
    start = time.process_time() + os.times().children_user
    method(path)
    return f"{time.process_time() + os.times().children_user - start:.3f}"


COLUMNS = {
    chips: "IoU of all pixels | Mean IoU of chips with water | F1 of water bodies",
    series: " | ".join(
        f"{place}: false lakes a date (most) | Most water lost" for place in ("Tevere", "Bracciano")
    ),
    clouds: " | ".join(f"Landsat {n}: land | All but water | Water" for n in (7, 5)),
    speed: "CPU seconds for 512 x 512 pixels",
}


def main() -> None:
    """Print the tables that the command line names, or all, for the methods that it names."""
    keep_freed_memory()
    benchmarks = [each for each in COLUMNS if each.__name__ in sys.argv] or list(COLUMNS)
    names = [name for name in METHODS if name in sys.argv] or list(METHODS)
    for benchmark in benchmarks:
        print(f"\n| {benchmark.__name__} | {COLUMNS[benchmark]} |")
        for name in names:
            print(f"| {name} | {benchmark(METHODS[name])} |", flush=True)


if __name__ == "__main__":
    main()
