"""Accuracy, time and memory of `lakechange`. It needs FINESCALE_DATA, and Linux.

./dev engine python benchmarks/change.py [series] [planted] [unchanged] [potholes] [dates] [lakes]
"""

from __future__ import annotations

import csv
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.features import rasterize
from rasterio.warp import reproject
from scipy import ndimage
from skimage.measure import block_reduce

import finescale
from finescale.core.base.feedback import Feedback
from finescale.core.io.vector.features import Features, read_features
from finescale.core.jobs.values import VectorInput

DATA = Path(os.environ.get("FINESCALE_DATA", ""))
PLACES = ("bracciano", "tevere")
CHANGED = ("appeared", "vanished", "grew", "shrank")
BANDS = ("B2", "B3", "B4", "B8", "B11", "B12")
POTHOLES = sorted((DATA / "lakes").glob("naip_prairie_potholes_*.tif"))


class Quiet(Feedback):
    """Shows no warnings."""

    def warn(self, text: str) -> None:
        """Drop the warning."""


def run(inputs: Any, folder: Path, name: str = "change", **options: Any) -> Features:
    """Run `lakechange` with its table, and return the lakes."""
    output = folder / f"{name}.gpkg"
    finescale.lakechange(inputs, output, folder / f"{name}.csv", feedback=Quiet(), **options)
    return read_features(VectorInput(str(output)))


def write(
    path: Path, pixels: Any, names: Any, crs: Any, transform: Affine, nodata: int | None = None
) -> None:
    """Write (bands, rows, columns) as a GeoTIFF."""
    path.parent.mkdir(exist_ok=True)
    shape = dict(zip(("count", "height", "width"), pixels.shape))
    with rasterio.open(
        path, "w", "GTiff", **shape, dtype=pixels.dtype, crs=crs, transform=transform, nodata=nodata
    ) as file:
        file.descriptions = names
        file.write(pixels)


def reference(place: str, kind: str, crs: Any) -> Any:
    """Return a series' model-labelled polygons of the class `kind`."""
    layer = read_features(VectorInput(str(DATA / f"series/{place}_reference.gpkg"))).to_crs(crs)
    return layer.geometries[layer.fields["class"] == kind]


def series(folder: Path) -> None:
    """Print the changes in the real series, and the areas of Bracciano against its reference."""
    for place in PLACES:
        lakes = run([DATA / "series" / place], folder, place)
        print(place, dict(Counter(lakes.fields["change"])))
        if place == "bracciano":
            largest = lakes.fields["lake_id"][lakes.fields["max_area_m2"].argmax()]
            truth = shapely.area(reference(place, "water", lakes.crs)).max()
            with (folder / f"{place}.csv").open() as table:
                for row in csv.DictReader(table):
                    if int(row["lake_id"]) == largest:
                        off = float(row["area_m2"] or "nan") / truth - 1
                        print(f"  {row['date']} {off:+.1%}, seen {row['observed_share']}")


def plant(place: str, folder: Path, kinds: tuple[str, ...], degrade: bool) -> tuple[Any, Any]:
    """Write a series with ponds on its dry land; return their centres and changes, and the CRS.

    Each change is of 0.2 to 0.6 ha, at a random date. The water is that of the same scene. With
    `degrade`, every second date is at 30 m, or shifted, or clouded.
    """
    rng, paths = np.random.default_rng(7), sorted((DATA / "series" / place).glob("*.tif"))
    with rasterio.open(paths[0]) as first:
        crs, transform, shape = first.crs, first.transform, first.shape
    dry, water = (
        rasterize(list(reference(place, kind, crs)), shape, transform=transform) > 0
        for kind in ("dry", "water")
    )
    room, depth = (
        ndimage.distance_transform_edt(np.pad(dry, 1))[1:-1, 1:-1],
        ndimage.distance_transform_edt(water),
    )
    deep = depth >= min(depth.max() - 1, 10)
    places = [
        (r, c) for r in range(14, shape[0], 24) for c in range(14, shape[1], 24) if room[r, c] > 11
    ]
    ponds = []
    for number, (row, column) in enumerate(places):
        kind, step, base = kinds[number % len(kinds)], *rng.uniform((20, 20), (60, 80))
        sizes = {"appeared": (0, step), "vanished": (step, 0), "grew": (base, base + step)}
        sizes |= {"shrank": (base + step, base), "stable": (base * 1.5 - 20,) * 2}
        ponds.append((row, column, kind, sizes[kind], rng.integers(3, 13), rng.uniform(0.7, 1.4)))
    for date, path in enumerate(paths):
        pixels = np.zeros((len(BANDS), *shape), np.float32)
        with rasterio.open(path) as file:
            source = rasterio.band(file, [file.descriptions.index(name) + 1 for name in BANDS])
            reproject(source, pixels, dst_transform=transform, dst_crs=crs, dst_nodata=0)
        cover = np.zeros(shape)
        for row, column, _, sizes, turn, aspect in ponds:
            pond = ellipse_cover(sizes[int(date >= turn)], aspect)
            cover[row - 10 : row + 10, column - 10 : column + 10] = pond
        blurred = np.stack([ndimage.gaussian_filter(cover, s) for s in (0.5,) * 4 + (1, 1)])
        valid = pixels.all(axis=0)
        spectrum = np.median(pixels[:, deep & valid], axis=1)[:, None, None]
        pixels += blurred * (spectrum * rng.normal(1, 0.02, pixels.shape) - pixels)
        pixels, placed = pixels * valid, transform
        damage = date // 2 % 3 if degrade and date % 2 else None
        if damage == 0:
            pixels, placed = coarsened(pixels, 3), transform @ Affine.scale(3)
        elif damage == 1:
            placed = transform @ Affine.translation(*rng.uniform(-2.5, 2.5, 2))
        elif damage == 2:
            noise = ndimage.gaussian_filter(rng.normal(size=shape), 18)
            opacity = (2 * (noise / noise.std() - 0.2)).clip(0, 1)
            pixels += (
                opacity * valid * (np.array([55, 54, 56, 60, 45, 35])[:, None, None] * 100 - pixels)
            )
        write(folder / path.name, pixels.round().astype(np.uint16), BANDS, crs, placed)
    return [(shapely.Point(transform @ (c, r)), kind) for r, c, kind, *_ in ponds], crs


def ellipse_cover(pixels: float, aspect: float) -> Any:
    """Return the share of each of 20 by 20 pixels that a centred ellipse of that area covers."""
    down, across = (np.mgrid[:80, :80] + 0.5) / 4 - 10
    return block_reduce(np.pi * (down**2 * aspect + across**2 / aspect) < pixels, 4, np.mean)


def coarsened(pixels: Any, factor: int) -> Any:
    """Return block means of blurred (bands, rows, columns), as a coarser sensor would see them."""
    rows, columns = (side // factor * factor for side in pixels.shape[1:])
    blurred = ndimage.gaussian_filter(pixels.astype(np.float32), (0, factor / 3, factor / 3))
    return block_reduce(blurred[:, :rows, :columns], (1, factor, factor), np.mean)


def classes_at(lakes: Features, points: list[Any]) -> list[str]:
    """Return the change of the lake at each point, or "missed"."""
    rows = dict(shapely.STRtree(lakes.geometries).query(points, "intersects").T.tolist())
    return [lakes.fields["change"][rows[n]] if n in rows else "missed" for n in range(len(points))]


def planted(folder: Path) -> None:
    """Print how many planted changes are found and rightly classed."""
    for place in PLACES:
        ponds, crs = plant(place, folder / place, CHANGED, False)
        found = classes_at(run([folder / place], folder, place).to_crs(crs), [p for p, _ in ponds])
        wrong = Counter((kind, got) for (_, kind), got in zip(ponds, found) if kind != got)
        print(f"{place}: {len(ponds) - wrong.total()} of {len(ponds)} right; {dict(wrong)}")


def unchanged(folder: Path) -> None:
    """Print how many lakes are said to change when half of the dates are degraded."""
    for place in PLACES:
        plant(place, folder / place, ("stable",), True)
        print(
            f"{place}, with ponds:",
            dict(Counter(run([folder / place], folder, place).fields["change"])),
        )
    with rasterio.open(POTHOLES[1]) as file:
        pixels, names, crs, transform = file.read(), file.descriptions, file.crs, file.transform
    fine, coarse = (coarsened(pixels, factor).round().astype(np.uint8) for factor in (2, 6))
    clouded = fine.copy()
    clouded[:, 100:220, 80:330] = 245
    shifted = transform @ Affine.translation(3.4, -2.6)
    dates = [(coarse, transform, 6), (fine, transform, 2), (fine, shifted, 2)]
    dates += [(fine, transform, 2), (clouded, transform, 2), (fine, transform, 2)]
    for year, (image, placed, factor) in enumerate(dates, 2010):
        write(folder / f"same/{year}-07-20.tif", image, names, crs, placed @ Affine.scale(factor))
    paths = sorted((folder / "same").glob("*.tif"))
    for name, chosen in (("six dates", paths), ("30 m, then 10 m", paths[:2])):
        print(f"potholes, {name}:", dict(Counter(run(chosen, folder, "same").fields["change"])))


def potholes(folder: Path) -> None:
    """Print how the classes of the potholes at 30 m agree with those at 5 m."""
    for path in POTHOLES:
        with rasterio.open(path) as file:
            pixels, placed = coarsened(file.read(), 6).round(), file.transform @ Affine.scale(6)
            write(
                folder / "30" / path.name,
                pixels.astype(np.uint8),
                file.descriptions,
                file.crs,
                placed,
            )
    fine, coarse = run(POTHOLES, folder, "fine"), run([folder / "30"], folder, "coarse")
    print(
        "5 m:",
        dict(Counter(fine.fields["change"])),
        "30 m:",
        dict(Counter(coarse.fields["change"])),
    )
    tree, pairs = shapely.STRtree(fine.geometries), Counter()
    for outline, change in zip(coarse.geometries, coarse.fields["change"]):
        near = tree.query(outline, "intersects")
        overlaps = shapely.area(shapely.intersection(fine.geometries[near], outline))
        pairs[change, fine.fields["change"][near[overlaps.argmax()]] if len(near) else "none"] += 1
    signs = {"appeared": 1, "grew": 1, "vanished": -1, "shrank": -1}
    said = {pair: count for pair, count in pairs.items() if pair[0] in signs}
    same = sum(count for (a, b), count in said.items() if signs[a] == signs.get(b))
    opposite = sum(count for (a, b), count in said.items() if -signs[a] == signs.get(b))
    print(f"Of {sum(said.values())} changes at 30 m, {same} go the same way at 5 m, {opposite} not")
    decided = {pair: count for pair, count in pairs.items() if "unknown" not in pair}
    equal = sum(count for (a, b), count in decided.items() if a == b)
    print(f"Same class: {equal} of {sum(decided.values())} that both can tell; {dict(pairs)}")


def _timed(work: str, paths: list[Path], folder: Path) -> tuple[float, float, int]:
    """Return the CPU seconds, the peak memory in MB and the number of lakes, after a warm-up."""
    detect = partial(finescale.detectlakes, index="auto", feedback=Quiet())
    detect(DATA / "lakes/sentinel2_bykovsky_siberia.tif")
    folder.mkdir()
    started = time.process_time()
    if work == "detect":
        counts = [detect(path, folder / f"{path.stem}.gpkg").count for path in paths]
    else:
        outputs = (folder / name for name in ("a.gpkg", "a.csv", "a.tif", "a.html"))
        counts = [finescale.lakechange(paths, *outputs, feedback=Quiet()).count]
    # Unlike getrusage, this does not start from the peak of the parent process.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return time.process_time() - started, peak, counts[0]


def compare_costs(paths: list[Path], folder: Path, runs: list[tuple[str, int]]) -> None:
    """Print the cost of each (work, number of dates), each in a new process."""
    for work, count in runs:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            cost = pool.submit(_timed, work, paths[:count], folder / f"{work}{count}").result()
        print("{} of {} dates: {:.1f} CPU s, {:.0f} MB, {:,} lakes".format(work, count, *cost))


def dates(folder: Path) -> None:
    """Time 100 dates, which are the Tevere series over and over."""
    originals, paths = sorted((DATA / "series/tevere").glob("*.tif")), []
    for number in range(100):
        original = originals[number % len(originals)]
        paths.append(
            folder / f"{1981 + number * 2 // 5}-{original.name[5:7]}-{1 + number % 28:02}.tif"
        )
        paths[-1].write_bytes(original.read_bytes())
    compare_costs(paths, folder, [("detect", 100), ("change", 100), ("change", 10)])


def lakes(folder: Path) -> None:
    """Time two dates of 3,170 by 3,170 pixels with 100,489 ponds."""
    rng, side = np.random.default_rng(0), 317
    down, across = np.mgrid[:10, :10] - 4.5
    radii = rng.uniform(1.8, 2.8, (side, 1, side, 1))
    cover = (radii - np.hypot(down, across)[:, None] + 0.5).clip(0, 1).reshape(10 * side, -1)
    land, water = np.array([[400, 700, 600, 3000], [350, 400, 250, 150]])[..., None, None]
    paths = [folder / f"{year}-07-01.tif" for year in (2019, 2021)]
    for path in paths:
        pixels = (land + cover * (water - land)) * rng.normal(1, 0.03, cover.shape)
        names, placed = ("blue", "green", "red", "nir"), Affine(10, 0, 5e5, 0, -10, 5e6)
        write(path, pixels.astype(np.uint16), names, "EPSG:32633", placed)
    compare_costs(paths, folder, [("detect", 2), ("change", 2)])


PARTS: list[Callable[[Path], None]] = [series, planted, unchanged, potholes, dates, lakes]

if __name__ == "__main__":
    for part in PARTS:
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            print(f"== {part.__name__}")
            with tempfile.TemporaryDirectory() as name:
                part(Path(name))
