"""Default `detectlakes` on scenes that were resaved as users do, against the scenes as they were.

FINESCALE_DATA=... ./dev engine python benchmarks/water_resaved.py

None of the scenes was trained on.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
import shapely
from affine import Affine
from lakes_accuracy import Quiet
from numpy.typing import NDArray
from rasterio.warp import Resampling, reproject

import finescale
from finescale.core.io.vector.features import read_features
from finescale.core.jobs.values import VectorInput

DATA = Path(os.environ["FINESCALE_DATA"])
SCENES = {
    # The gain and offset that give reflectance, and the first row.
    "lakes/landsat_suwalki_poland.tif": (1, 0, 0),
    "pairs/elkton/landsat8_ms_30m.tif": (2.3e-5, -0.115, 0),
    "sample/sentinel2_virginia.tif": (1e-4, 0, 0),
    "lakes/sentinel2_bykovsky_siberia.tif": (1e-4, 0, 0),
    "train/sentinel2_odisha_india.tif": (1e-4, -0.1, 660),
}


class Image(NamedTuple):
    """Pixels as (bands, rows, columns), with the bands' names and their place."""

    pixels: NDArray[Any]
    names: tuple[str, ...]
    transform: Affine
    crs: Any

    def bands(self, *names: str) -> Image:
        """Return some of the bands."""
        return self._replace(pixels=self.pixels[list(map(self.names.index, names))], names=names)


def read(name: str, gain: float, offset: float, top: int) -> Image:
    """Return a scene as reflectance, from row `top` down."""
    with rasterio.open(DATA / name) as file:
        pixels = file.read(masked=True, out_dtype="float32").filled(np.nan)[:, top:]
        transform = file.transform @ Affine.translation(0, top)
        return Image(pixels * gain + offset, file.descriptions, transform, file.crs)


def warped(image: Image, zoom: float, resampling: Resampling, degrees: float = 0) -> Image:
    """Return the image on a grid that is `zoom` times finer, and turned as another CRS is."""
    bands, rows, columns = image.pixels.shape
    turn = Affine.rotation(degrees, (columns / 2, rows / 2))
    transform = image.transform @ turn @ Affine.scale(1 / zoom)
    pixels = np.empty((bands, int(rows * zoom), int(columns * zoom)), np.float32)
    places = {"src_transform": image.transform, "dst_transform": transform}
    places |= {"src_crs": image.crs, "dst_crs": image.crs, "dst_nodata": np.nan}
    reproject(image.pixels, pixels, resampling=resampling, **places)
    return image._replace(pixels=pixels, transform=transform)


def stretched(image: Image) -> Image:
    """Return false colour in 8 bits, with each band stretched from 2 to 98 %."""
    image = image.bands("nir", "red", "green")
    low, high = np.nanpercentile(image.pixels, (2, 98), axis=(1, 2), keepdims=True)
    scaled = np.nan_to_num((image.pixels - low) / (high - low), nan=0.5).clip(0, 1)
    return image._replace(pixels=np.uint8(np.round(255 * scaled)))


def scaled(image: Image, gain: float, offset: float = 0) -> Image:
    """Return the image in other units."""
    return image._replace(pixels=(image.pixels + offset) * gain)


RESAVES: dict[str, Callable[[Image], Image]] = {
    "Reflectance in percent": lambda image: scaled(image, 100),
    "Enlarged twice, bilinear": lambda image: warped(image, 2, Resampling.bilinear),
    "Enlarged 3 times, cubic": lambda image: warped(image, 3, Resampling.cubic),
    "Enlarged 3 times, nearest": lambda image: warped(image, 3, Resampling.nearest),
    "Enlarged 1.5 times, cubic": lambda image: warped(image, 1.5, Resampling.cubic),
    "Reprojected, bilinear": lambda image: warped(image, 1, Resampling.bilinear, 3),
    "False colour, stretched": stretched,
    "Near infrared alone, stretched": lambda image: stretched(image).bands("nir"),
    "Near infrared alone, raw numbers": lambda image: scaled(image.bands("nir"), 36_364, 0.2),
}


def lakes(image: Image, folder: Path) -> NDArray[Any]:
    """Return the outlines that `detectlakes` finds with its defaults."""
    bands, rows, columns = image.pixels.shape
    size = columns, rows, bands, image.crs, image.transform, image.pixels.dtype
    with rasterio.open(folder / "scene.tif", "w", "GTiff", *size) as file:
        file.write(image.pixels)
        file.descriptions = image.names
    found = finescale.detectlakes(folder / "scene.tif", folder / "lakes.gpkg", feedback=Quiet())
    return read_features(VectorInput.of(found.output)).geometries


def agreement(found: NDArray[Any], original: NDArray[Any]) -> list[float]:
    """Return the counts of all, kept and new lakes, and the areas in both maps and in either."""
    ours, theirs = (shapely.union_all(outlines) for outlines in (found, original))
    kept, new = shapely.intersects(original, ours).sum(), (~shapely.intersects(found, theirs)).sum()
    return [len(original), kept, new, (ours & theirs).area, (ours | theirs).area]


def main() -> None:
    """Print the share of the lakes that each way of saving keeps and adds."""
    images = [read(name, *settings) for name, settings in SCENES.items()]
    with tempfile.TemporaryDirectory() as folder:
        originals = [lakes(image, Path(folder)) for image in images]
        print(f"{sum(map(len, originals))} lakes\n\n| Saved as | Lakes kept | Added | Mean IoU |")
        for name, resave in RESAVES.items():
            found = [lakes(resave(image), Path(folder)) for image in images]
            count, kept, new, both, either = np.transpose(list(map(agreement, found, originals)))
            shares = " | ".join(f"{part.sum() / count.sum():.0%}" for part in (kept, new))
            print(f"| {name} | {shares} | {np.mean(both / either):.2f} |", flush=True)


if __name__ == "__main__":
    main()
