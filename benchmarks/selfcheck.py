"""How well `selfcheck` predicts the true gain at the real scale.

FINESCALE_DATA=... ./dev engine python benchmarks/selfcheck.py [calibrate|guided|measure|sensors]

`calibrate` fits the three constants of `selfcheck/expectation.py` on the training data; run it
again whenever the shipped weights change. `guided` does so for guided bands. `measure` tests the
former on the data that is for measuring only. A case is an image and a truth: real finer imagery,
or the scene that it was degraded from.
"""

from __future__ import annotations

import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
from affine import Affine
from rasterio.windows import Window

import finescale
from finescale.core.jobs.values import RasterInput
from finescale.core.quality.selfcheck.expectation import CONFIRMED_SHARE, GUIDED_SHARES
from finescale.core.sources.reader import open_raster

DEGRADATIONS = {"MTF 0.3": 0.3, "block average": 1.0}


class Case(NamedTuple):
    """The true gain of `fast` over bicubic, and what `selfcheck` said of the input, in dB."""

    place: str
    kind: str
    scale: int
    true: float
    expected: float
    low: float
    high: float
    round_trip: float

    @property
    def is_covered(self) -> bool:
        """Whether the true gain lies in the range."""
        return self.low <= self.true <= self.high


class Pair(NamedTuple):
    """Bands of a real image, and those of real finer imagery. A pan band is of their mean."""

    coarse: str
    bands: Sequence[int]
    fine: str
    fine_bands: Sequence[int]
    scale: int
    window: Window | None = None
    """The part of the coarse image to use, which leaves out cloud."""


def pan_pair(place: str, bands: Sequence[int], window: Window | None = None) -> Pair:
    """Return Landsat's green and red at 30 m, against its pan band."""
    files = [f"pairs/{place}/landsat8_{name}.tif" for name in ("ms_30m", "pan_15m")]
    return Pair(files[0], bands, files[1], [1], 2, window)


def sentinel2_pair(path: str) -> Pair:
    """Return Sentinel-2's B8A at 20 m, against its B8."""
    return Pair(path, [9], path, [8], 2)


CALIBRATION_PAIRS = {
    "Baviaanskloof": Pair(
        "pairs/baviaanskloof/landsat8_30m.tif",
        [1, 2, 3],
        "pairs/baviaanskloof/sentinel2_10m.tif",
        [3, 2, 1],
        3,
    ),
    "Bykovsky": Pair(
        "pairs/bykovsky/landsat8_15m_grid.tif",
        [1, 2, 3, 4],
        "pairs/bykovsky/sentinel2_10m.tif",
        [1, 2, 3, 4],
        3,
        Window(0, 0, 167, 100),
    ),
    "Elkton": pan_pair("elkton", [2, 3]),
    "Gulf coast": pan_pair("gulf_coast", [2, 3], Window(0, 190, 400, 110)),
    "Virginia": Pair(
        "train/sentinel2_virginia_shore_20m.tif",
        [4],
        "train/sentinel2_virginia_shore_10m.tif",
        [4],
        2,
        Window(0, 0, 300, 300),
    ),
    **{
        name: sentinel2_pair(f"bands/train/sentinel2_{name.lower().replace(' ', '_')}.tif")
        for name in ("Brazil", "Denmark", "Hudson Bay")
    },
}
PLACES_BY_SENSORS = {
    "Landsat and Sentinel-2": ("Baviaanskloof", "Bykovsky"),
    "Landsat and its pan band": ("Elkton", "Gulf coast"),
    "B8A and B8": ("Virginia", "Brazil", "Denmark", "Hudson Bay", "BigEarthNet"),
}
HELD_OUT_PAIRS = {
    "Madrid": pan_pair("madrid", [1, 2]),
    "Skåne": sentinel2_pair("bands/sentinel2_skane_sweden.tif"),
}


class Quiet(finescale.Feedback):
    """Drops warnings."""

    def warn(self, text: str) -> None:
        """Ignore a warning."""


def extract(
    source: Path | str,
    output: Path,
    bands: Sequence[int],
    window: Window | None = None,
    mean: bool = False,
) -> Path:
    """Write the real pixels of some bands, or their mean, with no names."""
    with open_raster(RasterInput(str(source))) as raster:
        step, top, left = raster.native_grids[bands[0] - 1]
    with rasterio.open(source) as file:
        window = window or Window(0, 0, file.width, file.height)
        pixels = file.read(list(bands), window=window)[:, top::step, left::step]
        corner = Affine.translation(window.col_off + left, window.row_off + top)
        place = {"transform": file.transform @ corner @ Affine.scale(step), "crs": file.crs}
        place["nodata"] = file.nodata
    pixels = pixels.mean(axis=0, keepdims=True, dtype=np.float32) if mean else pixels
    shape = dict(zip(("count", "height", "width"), pixels.shape), dtype=pixels.dtype)
    with rasterio.open(output, "w", "GTiff", photometric="minisblack", **shape, **place) as file:
        file.write(pixels)
    return output


def checked(
    place: str, kind: str, low: Path | str, scale: int, true: float, guide: Path | str | None = None
) -> Case:
    """Return a case with the self-check of `low`, at default settings."""
    run = finescale.selfcheck(low, scale=scale, guide=guide, feedback=Quiet())
    expected = run.gain_db, run.gain_low_db, run.gain_high_db
    return Case(place, kind, scale, true, *expected, run.round_trip_gain_db)


def real_case(place: str, pair: Pair, data: Path, folder: Path, guide: Path | None = None) -> Case:
    """Return the case of a real pair, whose true gain is after co-registration and a fit."""
    low = extract(data / pair.coarse, folder / "low.tif", pair.bands, pair.window)
    fine = extract(data / pair.fine, folder / "fine.tif", pair.fine_bands)
    options = {"scale": pair.scale, "guide": guide, "feedback": Quiet()}
    sharp = finescale.superresolve(low, folder / "sharp.tif", **options)
    compared = [sharp.output, low]
    if len(pair.fine_bands) < len(pair.bands):
        bands = range(1, len(pair.bands) + 1)
        compared = [
            extract(path, folder / f"mean{index}.tif", bands, mean=True)
            for index, path in enumerate(compared)
        ]
    options = {"coregister": True, "fit": True, "feedback": Quiet()}
    truth = finescale.evaluate(compared[0], fine, compared[1], **options)
    return checked(place, "real", low, pair.scale, truth.gain_db, guide)


def simulated_case(scene: Path, scale: int, kind: str, folder: Path) -> Case:
    """Return the case of a scene that is degraded in one of `DEGRADATIONS`."""
    quiet = {"feedback": Quiet()}
    low = finescale.degrade(scene, folder / "low.tif", scale, DEGRADATIONS[kind], **quiet).output
    sharp = finescale.superresolve(low, folder / "sharp.tif", scale=scale, **quiet).output
    truth = finescale.evaluate(sharp, scene, low, **quiet)
    return checked(scene.stem, kind, low, scale, truth.gain_db)


def calibration_cases(data: Path, folder: Path) -> Iterator[Case]:
    """Yield the real pairs, and a degraded crop from each place of the training imagery."""
    for place, pair in CALIBRATION_PAIRS.items():
        yield real_case(place, pair, data, folder)
    for path in sorted(data.glob("bands/train/bigearthnet/*.tif")):
        yield real_case("BigEarthNet", sentinel2_pair(str(path)), data, folder)
    places = {"_".join(path.stem.split("_")[:2]): path for path in sorted(data.glob("train/*.tif"))}
    for index, path in enumerate(places.values()):
        with rasterio.open(path) as file:
            (height, width), bands = file.shape, file.indexes[:4]
            bands = [band for band in bands if file.colorinterp[band - 1].name != "alpha"]
        side = min(height, width, 384)
        window = Window((width - side) // 2, (height - side) // 2, side, side)
        if side >= 240:
            crop = extract(path, folder / path.name, bands, window)
            for kind in DEGRADATIONS:
                yield simulated_case(crop, 2 + index % 3, kind, folder)


def print_table(cases: Iterable[Case]) -> None:
    """Print the means over the cases of each real place, and of each simulation."""
    groups = defaultdict(list)
    for case in cases:
        groups[case.place if case.kind == "real" else case.kind, case.scale].append(case)
    print("\n| Truth | Scale | Cases | True | Expected | Range | In range | Round trip |")
    print("|---" * 8 + "|")
    for (name, scale), group in groups.items():
        true, expected, low, high, round_trip = np.mean([case[3:] for case in group], axis=0)
        print(
            f"| {name} | {scale} | {len(group)} | {true:+.2f} | {expected:+.2f} | {low:+.1f} to "
            f"{high:+.1f} | {sum(case.is_covered for case in group)} | {round_trip:+.2f} |"
        )


def calibrate(data: Path, folder: Path) -> None:
    """Print the constants that fit the training data. Each pair of sensors weighs the same."""
    cases = list(calibration_cases(data, folder))
    print_table(cases)
    cases = [case for case in cases if case.expected > 0]
    true, scaled = np.array([(case.true, case.expected / CONFIRMED_SHARE) for case in cases]).T
    is_real = np.array([case.kind == "real" for case in cases])
    places = [case.place for case in cases if case.kind == "real"]
    peers = {place: len(group) for group in PLACES_BY_SENSORS.values() for place in group}
    weights = [1 / places.count(place) / peers[place] for place in places]
    share = (weights @ true[is_real]) / (weights @ scaled[is_real])
    residuals = (true - share * scaled) / np.sqrt(scaled).clip(max=1)
    below = -np.quantile(residuals[is_real], 0.05, method="inverted_cdf", weights=weights)
    above = np.quantile(residuals[~is_real], 0.95)
    print(f"\nConfirmed share {share:.2f}; margins {below:.2f} dB below and {above:.2f} dB above.")


def guided_cases(data: Path, folder: Path) -> Iterator[Case]:
    """Yield B8A guided by the visible bands against B8, and degraded bands with degraded guides."""
    stacks = [path.relative_to(data) for path in sorted(data.glob("bands/train/*.tif"))]
    dates = [path.relative_to(data) for path in sorted(data.glob("series/tevere/*.tif"))[::3]]
    for path in (*stacks, *dates):
        guide = extract(data / path, folder / "guide.tif", [2, 3, 4])
        yield real_case("B8 against B8A", sentinel2_pair(str(path)), data, folder, guide)
    pans = [CALIBRATION_PAIRS[place] for place in ("Elkton", "Gulf coast")]
    twenty = [Pair(str(path), [5, 6, 7, 9], str(path), [2, 3, 4, 8], 2) for path in dates[:3]]
    others = [Pair(str(a), [2, 3, 4, 8], str(b), [2, 3, 4, 8], 3) for a, b in pairwise(dates)]
    quiet = {"feedback": Quiet()}
    for kind, pairs in (("pan band", pans), ("same pass", twenty), ("another date", others)):
        for pair in pairs:
            truth = extract(data / pair.coarse, folder / "truth.tif", pair.bands, pair.window)
            guide: Path | str = extract(data / pair.fine, folder / "fine.tif", pair.fine_bands)
            if pair not in others:
                guide = finescale.degrade(guide, folder / "guide.tif", 2, **quiet).output
            low = finescale.degrade(truth, folder / "low.tif", pair.scale, **quiet).output
            options = {"scale": pair.scale, "guide": guide, **quiet}
            sharp = finescale.superresolve(low, folder / "sharp.tif", **options).output
            true = finescale.evaluate(sharp, truth, low, **quiet).gain_db
            yield checked(pair.coarse, f"Degraded, {kind}", low, pair.scale, true, guide)


def guided(data: Path, folder: Path) -> None:
    """Print the `GUIDED_SHARES` that fit the training data."""
    cases = list(guided_cases(data, folder))
    print_table(cases)
    shares = np.array([case.true / case.expected * GUIDED_SHARES[0] for case in cases])
    real = shares[[case.kind == "real" for case in cases]]
    print("\nShares:", *np.round([np.median(real), *np.quantile(shares, (0.05, 0.95))], 2))


def measure(data: Path, folder: Path) -> None:
    """Print the expected and the true gain on the data that is for measuring only."""
    cases = [real_case(place, pair, data, folder) for place, pair in HELD_OUT_PAIRS.items()]
    for scale in (4, 2):
        for kind in DEGRADATIONS:
            scenes = sorted(data.glob("eval/*.tif"))
            cases += [simulated_case(scene, scale, kind, folder) for scene in scenes]
    print_table(cases)
    print("\nOut of range:", *(case for case in cases if not case.is_covered), sep="\n")


def sensors(data: Path, folder: Path) -> None:
    """Print what co-registration and the fit do to the scores of Landsat against Sentinel-2."""
    pair = CALIBRATION_PAIRS["Baviaanskloof"]
    low, reference = data / pair.coarse, data / pair.fine
    sharp = finescale.superresolve(low, folder / "sharp.tif", scale=3).output
    print("\n| COREGISTER | FIT | PSNR | SSIM | Gain over bicubic |\n" + "|---" * 5 + "|")
    for coregister, fit in ((False, False), (False, True), (True, True)):
        run = finescale.evaluate(
            sharp, reference, low, coregister=coregister, fit=fit, feedback=Quiet()
        )
        print(f"| {coregister} | {fit} | {run.psnr:.2f} | {run.ssim:.3f} | {run.gain_db:+.2f} |")
    check = finescale.selfcheck(low, scale=3, feedback=Quiet())
    print(f"\nShift: {run.shift_pixels:.2f} pixels. {check.verdict}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (calibrate, guided, measure, sensors):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(Path(os.environ["FINESCALE_DATA"]), Path(scratch))
