"""`lakechange` on series that are simulated from single real scenes. It needs FINESCALE_DATA.

    ./dev engine python benchmarks/change_simulated.py [lakes] [chips]

Each date has its own gains and noise. "lakes" are four scenes on which the rules were set; "chips"
are the labelled 30 m chips with the most water bodies, which are for measuring only.
"""

from __future__ import annotations

import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from affine import Affine
from change import CHANGED, DATA, Quiet, classes_at, coarsened, ellipse_cover, run, write
from rasterio.features import rasterize
from rasterio.transform import array_bounds
from rasterio.warp import Resampling, calculate_default_transform, reproject
from scipy import ndimage
from skimage.measure import block_reduce

import finescale
from finescale.core.io.vector.features import read_features
from finescale.core.jobs.values import VectorInput

HAZE = (600, 480, 400, 330, 200, 150)
CLOUD = (5500, 5400, 5600, 6000, 4500, 3500)
SNOW = (7000, 6900, 6800, 6000, 900, 800)
"""Reflectance times 10,000, from blue to the second shortwave infrared."""
SHADOW = (0.3, 0.42, 0.5, 0.68, 0.75, 0.75)
"""The share of light that a cloud's shadow takes."""
FLAWS = ("coarse", "shifted", "cloud", "haze", "gaps", "snow", "degrees", "cropped")
NIR, CHIPS, MAX_OPEN_BLUE = 3, 12, 2000


@dataclass(frozen=True)
class Image:
    """Float (bands, rows, columns) from blue on, 0 where missing, and how to store them."""

    pixels: Any
    names: tuple[str, ...]
    crs: Any
    transform: Affine

    @classmethod
    def of(cls, path: Path) -> Image:
        """Read a scene. Reflectance from 0 to 1 is multiplied by 10,000."""
        with rasterio.open(path) as file:
            stored = np.ma.masked_invalid(file.read(masked=True).astype(np.float32))
            pixels = (stored * (1e4 if stored.max() < 2 else 1)).clip(1).filled(0)
            return cls(pixels, file.descriptions, file.crs, file.transform)

    def with_flaw(self, flaw: str, rng: np.random.Generator) -> Image:
        """Return the image as on another date, with one of `FLAWS` or with none."""
        valid, transform, count = self.pixels.all(axis=0), self.transform, len(self.pixels)
        unit = 1 / 25 if self.pixels.max() < 256 else 1
        haze, cloud, snow, shadow = np.array([HAZE, CLOUD, SNOW, SHADOW])[:, :count, None, None]
        pixels = self.pixels * rng.normal(1, 0.04, (count, 1, 1))
        pixels *= rng.normal(1, 0.012, pixels.shape)
        field = ndimage.gaussian_filter(rng.normal(size=valid.shape), 14 if flaw == "cloud" else 30)
        field /= field.std()
        if flaw == "haze":
            pixels = 0.85 * pixels + unit * haze * (1 + 0.25 * field)
        elif flaw == "cloud":
            opacity = (2 * (field - 0.6)).clip(0, 1)
            pixels *= 1 - shadow * np.roll(opacity, (-22, -14), (0, 1))
            pixels += opacity * (unit * cloud - pixels)
        elif flaw == "snow":
            relief = 0.6 + 0.4 * (pixels[NIR] / np.median(pixels[NIR][valid])).clip(0, 1.2)
            pixels += (3 * field + 0.5).clip(0, 1) * (unit * snow * relief - pixels)
        elif flaw == "gaps":
            rows, columns = np.indices(valid.shape)
            valid &= (rows + 0.15 * columns) % 33 > 3 + 5 * columns / columns.max()
        elif flaw == "shifted":
            pixels = ndimage.shift(pixels, (0, 0.4, -0.5), order=1, mode="nearest")
            valid = ndimage.binary_erosion(valid, border_value=1)
            transform = transform @ Affine.translation(1.7, -1.2)
        elif flaw == "coarse":
            factor = 3 if transform.a < 15 else 2
            pixels, transform = coarsened(pixels, factor), transform @ Affine.scale(factor)
            inner = ndimage.binary_erosion(valid, iterations=2, border_value=1)
            valid = block_reduce(inner, factor, np.min)[: pixels.shape[1], : pixels.shape[2]]
        pixels = (pixels.clip(1, 255 if unit < 1 else 65_000) * valid).round()
        if flaw == "cropped":
            pixels = pixels[:, 40:, : pixels.shape[2] * 2 // 3]
            transform = transform @ Affine.translation(0, 40)
        image = replace(self, pixels=pixels, transform=transform)
        return image.in_degrees() if flaw == "degrees" else image

    def in_degrees(self) -> Image:
        """Return the image warped to longitude and latitude."""
        shape, crs = self.pixels.shape[1:], "EPSG:4326"
        bounds = array_bounds(*shape, self.transform)
        transform, width, height = calculate_default_transform(self.crs, crs, *shape[::-1], *bounds)
        warped = np.zeros((len(self.pixels), height, width))
        source = {"src_transform": self.transform, "src_crs": self.crs, "src_nodata": 0}
        target = {"dst_transform": transform, "dst_crs": crs, "dst_nodata": 0}
        reproject(self.pixels, warped, **source, **target, resampling=Resampling.bilinear)
        return Image(warped, self.names, crs, transform)

    def is_open_around(self, place: Any) -> bool:
        """Tell whether the 9 by 9 pixels around a point are too dark in blue for cloud or snow."""
        column, row = map(int, ~self.transform @ (place.x, place.y))
        blue = self.pixels[0, max(row - 4, 0) : row + 5, max(column - 4, 0) : column + 5]
        return bool(np.median(blue) < MAX_OPEN_BLUE)

    def save(self, path: Path) -> Path:
        """Write the image, as bytes if its values fit, and return `path`."""
        stored = self.pixels.astype(np.uint8 if self.pixels.max() < 256 else np.uint16)
        write(path, stored, self.names, self.crs, self.transform, nodata=0)
        return path


def with_changes(
    image: Image, lakes: Any, rng: np.random.Generator
) -> tuple[list[Image], list[tuple[Any, str]]]:
    """Return an earlier and a later image, and the place and kind of each planted change.

    Changes are 1 to 2.5 times 0.2 ha or eight pixels, whichever is more. Ponds are put on land, in
    the water of `lakes`, and every second small one of those is filled in on one date.
    """
    pixels, pixel_m2 = image.pixels, abs(image.transform.determinant)
    numbered = [(lake, number) for number, lake in enumerate(lakes, 1)]
    labels = rasterize(numbered, pixels.shape[1:], transform=image.transform, dtype="int32")
    valid, least = pixels.all(axis=0), max(2000 / pixel_m2, 8)
    is_land = (labels == 0) & valid & (pixels[NIR] > 0.6 * np.median(pixels[NIR]))
    room = ndimage.distance_transform_edt(np.pad(is_land, 1))[1:-1, 1:-1]
    depth = ndimage.distance_transform_edt(labels)
    water = np.median(pixels[:, depth >= min(2, depth.max())], axis=1)[:, None, None]
    covers, truth = np.zeros((2, *valid.shape)), []
    places = np.argwhere(room[12:-12:22, 12:-12:22] > 9)[:80] * 22 + 12
    for number, (row, column) in enumerate(places.tolist()):
        step, base = least * rng.choice([1, 1.25, 1.5, 2.5]), least * rng.uniform(1, 3.5)
        sizes = [(0, step), (step, 0), (base, base + step), (base + step, base)][number % 4]
        aspect = rng.uniform(0.7, 1.4)
        around = np.s_[:, row - 10 : row + 10, column - 10 : column + 10]
        covers[around] = [ellipse_cover(size, aspect) for size in sizes]
        truth.append((shapely.Point(image.transform @ (column, row)), CHANGED[number % 4]))
    blurred = ndimage.gaussian_filter(covers, (0, 0.5, 0.5))
    dates = [pixels + cover * (water - pixels) for cover in blurred]
    for lake, number in numbered[::2]:
        bed = ndimage.binary_dilation(labels == number, iterations=2)
        is_alone = np.isin(labels[ndimage.binary_dilation(bed, iterations=2)], (0, number)).all()
        if least <= lake.area / pixel_m2 < 300 and is_alone and valid[bed].all():
            dry_date = number // 2 % 2
            dates[dry_date][:, bed] = np.median(pixels[:, is_land], axis=1)[:, None]
            truth.append((lake.representative_point(), CHANGED[dry_date]))
    return [replace(image, pixels=date) for date in dates], truth


def score(path: Path, folder: Path, counts: dict[str, Counter[bool]]) -> None:
    """Add to `counts`, by test, how many lakes of one scene's series are right and wrong."""
    image, rng = Image.of(path), np.random.default_rng(11)

    def classed(files: list[Path]) -> Any:
        dates = ",".join(f"{2010 + number}-07-20" for number in range(len(files)))
        return run(files, folder, dates=dates)

    def add(test: str, is_right: Any) -> None:
        counts.setdefault(test, Counter()).update(map(bool, is_right))

    clean = [image.with_flaw("", rng).save(folder / f"clean{n}.tif") for n in range(3)]
    flawed = [image.with_flaw(flaw, rng).save(folder / f"{flaw}.tif") for flaw in FLAWS]
    six = [file for pair in zip(flawed, clean) for file in pair]
    add("unchanged, six dates", ~np.isin(classed(six).fields["change"], CHANGED))
    for flaw, file in zip(FLAWS, flawed):
        changes = classed([clean[0], file]).fields["change"]
        add(f"unchanged, two dates, {flaw}", ~np.isin(changes, CHANGED))

    found = finescale.detectlakes(path, folder / "lakes.gpkg", feedback=Quiet())
    if not found.count:
        return
    lakes = read_features(VectorInput(found.output)).to_crs(image.crs).geometries
    (earlier, later), truth = with_changes(image, lakes, rng)
    dates = [(earlier, "coarse"), (earlier, ""), (later, ""), (later, "shifted")]
    four = [d.with_flaw(flaw, rng).save(folder / f"{n}.tif") for n, (d, flaw) in enumerate(dates)]
    is_open = np.array([image.is_open_around(place) for place, _ in truth], bool)
    for test, files in (("planted, two dates", four[1:3]), ("planted, four dates", four)):
        classes = classes_at(classed(files).to_crs(image.crs), [place for place, _ in truth])
        is_right = np.array([got == kind for got, (_, kind) in zip(classes, truth)])
        add(test, is_right)
        add(f"{test}, on open ground", is_right[is_open])


def water_bodies(label: Path) -> int:
    """Return the number of water bodies in a chip's label."""
    with rasterio.open(label) as file:
        return int(ndimage.label(file.read(1) == 1, np.ones((3, 3)))[1])


def main() -> None:
    """Print each test's count of lakes that are right, for each set of scenes."""
    labels = sorted(DATA.glob("water/chips/*_label.tif"), key=water_bodies)[-CHIPS:]
    sets = {
        "lakes": sorted(DATA.glob("lakes/[ls]*.tif")),
        "chips": [label.with_name(label.name.replace("_label", "")) for label in labels],
    }
    for name in sys.argv[1:] or sets:
        counts: dict[str, Counter[bool]] = {}
        for path in sets[name]:
            with tempfile.TemporaryDirectory() as folder:
                score(path, Path(folder), counts)
        for test, count in counts.items():
            print(f"{name}, {test}: {count[True]} of {count.total()} right")


if __name__ == "__main__":
    main()
