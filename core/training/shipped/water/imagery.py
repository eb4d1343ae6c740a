"""Real imagery as surface reflectance, with water labels from rules or from its publishers."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import rasterio
import shapely
from numpy.typing import NDArray
from rasterio.features import rasterize
from rasterio.warp import transform_geom
from scipy import ndimage
from skimage.measure import block_reduce
from skimage.morphology import opening

from ....networks.water import ROLES
from ....raster.windows import Window
from ....superres.degradation import blur_sigma

Floats = NDArray[Any]

SPECTRA = "water/lake_superior_spectra.csv"
AERIAL_GAMMA = np.array([1.6, 1.6, 1.6, 1, 1], np.float32)[:, None]
AERIAL_WHITE = np.array([0.27, 0.3, 0.33, 0.48, 0.48], np.float32)[:, None]
"""8-bit aerial values are roughly 255 * (reflectance / white) ** (1 / gamma), band by band."""

_NAMES = {"B2": "blue", "B3": "green", "B4": "red", "B8": "nir", "B11": "swir16", "swir1": "swir16"}
_DARKEST_GROUND = np.array([0.012, 0.02, 0.01, 0.01, 0.003], np.float32)
_MAX_PATH_RADIANCE = np.array([0.12, 0.08, 0.06, 0.03, 0.005], np.float32)


@dataclass(frozen=True)
class Source:
    """Files of one place or kind, and how they become reflectance and labels.

    A pixel's infrared is its near infrared, plus its short-wave infrared if it has that. It is
    water below `water_below`, land above `land_above`, and unlabelled between, except at shores.
    """

    pattern: str
    pixel_size: float
    weight: float
    """Its share of the training crops, relative to the others."""
    water_below: float = -1
    land_above: float = -1
    values: str = "surface"
    """`surface` or `top` (of the atmosphere) reflectance, or `aerial`."""
    gain: float | tuple[float, ...] = 1e-4
    offset: float = 0
    rows: tuple[int, int | None] = (0, None)
    columns: tuple[int, int | None] = (0, None)
    wet_boxes: tuple[Window, ...] = ()
    """If there are any, whatever is dark outside them is shadow."""
    midway: bool = False
    """Whether water is all that is nearer the darkest than the usual land in near infrared."""
    pond_contrast: float = 0
    """A spot whose infrared is under this share of its surroundings' may be a pond, and is not
    labelled as land."""
    is_silty: bool = False
    """Whether water is also whatever is far darker in short-wave infrared than in green."""
    skip: tuple[str, ...] = ()
    """Patterns of names to leave out."""
    mosaic: bool = False
    """Whether its small files are laid side by side, so that coarse crops fit."""
    validation: bool = False
    stage: int = 0
    """The stage of training, from 0, in which it joins the others. Hard cases join late."""


_ICE = ("*2018020[45]T*", "*2018022[38]T*", "*20180419T*")
_WET_NAIP = ("*long_beach_2020_47*", "*springs_2020_97*", "*springs_2020_65*", "*eureka_2020_0.*")
_LEVEL_1: dict[str, Any] = {"values": "top", "gain": 2.3e-5, "offset": -0.115}
_ZION = "train/landsat8_zion_utah.tif"
_ZION_RESERVOIRS = (
    Window(245, 525, 325, 595),
    Window(415, 545, 455, 578),
    Window(1355, 700, 1392, 740),
    Window(1290, 468, 1320, 502),
)
_CANYONS = {"wet_boxes": _ZION_RESERVOIRS, **_LEVEL_1}
SOURCES = (
    Source("series/bracciano/*.tif", 10, 15, values="top"),
    Source("series/bracciano/2020-06-27.tif", 10, 4, values="top"),  # streaks of glint
    Source("series/bracciano/2021-07-12.tif", 10, 1, values="top"),  # even glint
    Source("water/clouds_landsat5.tif", 30, 6, values="top"),
    Source("water/coast_sentinel2.tif", 10, 3, 0.07, 0.14, "top"),
    Source(
        "bands/train/bigearthnet/*.tif",
        10,
        16,
        0.045,
        0.08,
        pond_contrast=0.35,
        skip=_ICE,
        mosaic=True,
    ),
    Source("bands/train/bigearthnet/2018020[45]T*.tif", 10, 1, -1, 0.25),
    Source("bands/train/bigearthnet/2018022[38]T*.tif", 10, 1, -1, 0.25),
    Source("bands/train/sentinel2_brazil.tif", 10, 1.5, 0.06, 0.2),
    Source("bands/train/sentinel2_denmark.tif", 10, 1.5),
    Source("train/landsat7_gewata_ethiopia.tif", 30, 7, -1, 0.13),
    Source(
        "train/landsat8_madre_de_dios_peru.tif",
        30,
        1.5,
        0.12,
        0.3,
        pond_contrast=0.75,
        is_silty=True,
    ),
    Source(_ZION, 30, 7, 0.04, 0.1, **_CANYONS),
    Source("train/sentinel2_chiemsee*.tif", 60, 2, 0.03, 0.1, offset=-0.1, rows=(0, 380)),
    Source(
        "train/sentinel2_odisha_india.tif",
        10,
        4,
        0.11,
        0.17,
        offset=-0.1,
        rows=(0, 660),
        pond_contrast=0.7,
    ),
    Source("train/sentinel2_trombetas_brazil.tif", 10, 2, 0.04, 0.14, offset=-0.1),
    Source("train/sentinel2_vega_baja_spain.tif", 10, 4, 0.06, 0.13, "top"),
    Source("train/sentinel2_virginia_shore_10m.tif", 10, 7, 0.06, 0.12, "top", pond_contrast=0.45),
    Source("train/sentinel2_karelia_finland.tif", 10, 0.5, 0.03, 0.08),
    Source("train/sentinel2_jutland_denmark.tif", 10, 0.5, -1, 0.1),
    Source("train/sentinel2_portugal.tif", 10, 0.5, -1, 0.04),
    Source("lakes/sentinel2_lataseno_lapland.tif", 10, 1, 0.04, 0.13),
    Source(
        "lakes/landsat7_raleigh_nc.tif",
        *(28.5, 5, 0.07, 0.16, "top", (0.0018, 0.0019, 0.0017, 0.004, 0.0024), -0.025),
        pond_contrast=0.72,
        is_silty=True,
    ),
    Source("pairs/baviaanskloof/landsat8_30m.tif", 30, 4, gain=0.0014),
    Source(
        "pairs/gulf_coast/landsat8_ms_30m.tif",
        30,
        2,
        0.12,
        0.22,
        rows=(170, None),
        pond_contrast=0.7,
        **_LEVEL_1,
    ),
    Source(
        "lakes/naip_prairie_potholes*.tif",
        5,
        17,
        values="aerial",
        rows=(0, 720),
        columns=(0, 300),
        midway=True,
    ),
    Source("train/naip_*_20??_*.tif", 0.6, 11, values="aerial", skip=_WET_NAIP, mosaic=True),
    Source("train/naip_milwaukee_airport.tif", 0.6, 1.5, values="aerial"),
    Source("train/naip_shenandoah_virginia_2m.tif", 2, 1, values="aerial"),
    Source("train/naip_rio_grande_albuquerque_2m.tif", 2, 1, 0.1, 0.16, "aerial"),
    Source("bands/train/sentinel2_hudson_bay.tif", 10, 2, stage=1),  # forest beside snow
    Source("bands/train/sentinel2_hudson_bay.tif", 10, 4, columns=(0, 80), stage=1),
    Source("series/bracciano/2020-06-27.tif", 10, 3, values="top", stage=1),
    Source("water/clouds_landsat5.tif", 30, 2, values="top", stage=1),
    Source(_ZION, 30, 3, 0.04, 0.1, rows=(130, 460), columns=(110, 400), stage=2, **_CANYONS),
    Source(_ZION, 30, 3, 0.04, 0.1, rows=(760, 1110), columns=(430, 900), stage=2, **_CANYONS),
    Source("train/naip_long_beach_2020_47.tif", 0.6, 1.5, 0.115, 0.2, "aerial", stage=2),
    Source("lakes/landsat_suwalki_poland.tif", 30, 3, 0.07, 0.2, gain=1, validation=True),
    Source("pairs/elkton/landsat8_ms_30m.tif", 30, 2, 0.1, 0.25, validation=True, **_LEVEL_1),
    Source(
        "train/sentinel2_starnberg*.tif",
        60,
        1,
        0.03,
        0.1,
        offset=-0.1,
        rows=(0, 520),
        validation=True,
    ),
    Source("train/sentinel2_spyndex_sample.tif", 10, 1, -1, 0.08, validation=True),
    Source("lakes/sentinel2_bykovsky_siberia.tif", 10, 1, 0.04, 0.1, "top", validation=True),
    Source(
        "train/sentinel2_odisha_india.tif",
        10,
        1,
        0.11,
        0.17,
        offset=-0.1,
        rows=(660, None),
        pond_contrast=0.7,
        validation=True,
    ),
    Source("train/naip_chicago_2m.tif", 2, 1, values="aerial", validation=True),
)


@dataclass(frozen=True)
class LabelledImage:
    """Surface reflectance with its labels. Labels are NaN where nothing is known."""

    source: Source
    pixel_size: float
    reflectance: Floats
    """(5, rows, columns); NaN in absent bands and in fill."""
    water: Floats
    """The share of each pixel that is water."""
    cloud: Floats

    def shifted(self, top: int, left: int) -> LabelledImage:
        """Return it without its first rows and columns."""
        arrays = (array[..., top:, left:] for array in (self.reflectance, self.water, self.cloud))
        return LabelledImage(self.source, self.pixel_size, *arrays)

    def averaged(self, factor: int, mtf: float = 0.5) -> LabelledImage:
        """Return it with pixels `factor` times as large, from a sensor with that MTF at Nyquist."""
        rows, columns = (side - side % factor for side in self.water.shape)
        sigma = blur_sigma(mtf) * factor
        blurred = ndimage.gaussian_filter(self.reflectance, (0, sigma, sigma), truncate=2.5)
        reflectance, water, cloud = (
            block_reduce(array[..., :rows, :columns], (1, factor, factor)[-array.ndim :], np.mean)
            for array in (blurred, self.water, self.cloud)
        )
        return LabelledImage(self.source, self.pixel_size * factor, reflectance, water, cloud)


def read_source(folder: Path, source: Source) -> list[LabelledImage]:
    """Return one source's files in the data folder as reflectance with water and cloud labels.

    Pixels under 1 m are averaged 2 by 2. With `source.mosaic`, the files become one image.
    """
    files = sorted(folder.glob(source.pattern))
    if not files:
        raise FileNotFoundError(f"{folder} holds no {source.pattern}")
    images = [
        _read_image(file, source)
        for file in files
        if not any(fnmatch(file.name, pattern) for pattern in source.skip)
    ]
    if source.pixel_size < 1:
        images = [image.averaged(2) for image in images]
    if source.midway:
        images = [_mirrored(image) for image in images]
    return [_mosaic(images)] if source.mosaic else images


def read_water_spectra(folder: Path) -> Floats:
    """Return the labelled spectra of clear, silty and green water, as (count, 5).

    The columns are reflectance in blue, green, red, nir and swir16.
    """
    with (folder / SPECTRA).open(encoding="utf-8") as file:
        rows = [
            [row[name] for name in ("blue", "green", "red", "nir", "swir1")]
            for row in csv.DictReader(file)
            if row["class"] not in ("cloud", "other", "shorelineContamination")
        ]
    spectra = np.array(rows, np.float32)
    return spectra.compress((spectra[:, 4] < 0.04) & (spectra.min(axis=1) > -0.02), axis=0)


def read_credits(folder: Path) -> str:
    """Return the manifest's credit and licence for all that is learned from, one a line."""
    patterns = [SPECTRA, *(source.pattern for source in SOURCES)]
    used = [f.relative_to(folder).as_posix() for pattern in patterns for f in folder.glob(pattern)]
    with (folder / "MANIFEST.csv").open(encoding="utf-8") as file:
        rows = [r for r in csv.DictReader(file) if any(fnmatch(p, r["path"]) for p in used)]
    return "\n".join(sorted({f"{row['credit']} [{row['licence']}]" for row in rows}))


def reference_classes(path: Path, dataset: rasterio.DatasetReader) -> Iterator[NDArray[np.bool_]]:
    """Yield the masks of the classes `water` and `dry` of a series' reference, on a file's grid."""
    meta, _, geometries, (classes,) = pyogrio.raw.read(path)
    for name in ("water", "dry"):
        shapes = shapely.from_wkb(geometries[classes == name])
        moved = [transform_geom(meta["crs"], dataset.crs, shape) for shape in shapes]
        yield rasterize(moved, dataset.shape, transform=dataset.transform) > 0


def _read_image(file: Path, source: Source) -> LabelledImage:
    with rasterio.open(file) as dataset:
        stored = np.full((len(ROLES), *dataset.shape), np.nan, np.float32)
        for number, name in enumerate(dataset.descriptions, 1):
            if (role := _NAMES.get(name, name)) in ROLES:
                band = dataset.read(number, masked=source.values != "aerial", out_dtype="float32")
                stored[ROLES.index(role)] = np.ma.filled(band, np.nan)
        if file.name.endswith("virginia_shore_10m.tif"):
            with rasterio.open(str(file).replace("_10m", "_20m")) as coarse:
                stored[4] = coarse.read(5, out_shape=dataset.shape)
        if source.values != "aerial":
            stored[:, (stored == 0).sum(axis=0) >= 3] = np.nan
        reflectance = _surface_reflectance(stored, source)
        cloud = np.zeros(dataset.shape, np.float32)
        infrared = reflectance[3] + np.nan_to_num(reflectance[4])
        # Opening drops single dark pixels, which are as often shadow as water.
        is_silt = source.is_silty & (reflectance[4] < 0.7 * reflectance[1].clip(max=0.15))
        water = opening((infrared < source.water_below) | is_silt, np.ones((2, 2), bool))
        land = (infrared > source.land_above) & ~is_silt
        if source.pond_contrast:
            land &= ~_dark_spots(reflectance[3:], source.pond_contrast)
        is_dry = np.full(dataset.shape, bool(source.wet_boxes))
        for box in source.wet_boxes:
            is_dry[box.slices] = False
        water, land = water & ~is_dry, land | is_dry
        if (reference := file.parent.with_name(f"{file.parent.name}_reference.gpkg")).exists():
            water, land = reference_classes(reference, dataset)
            # The lake's level falls by a few pixels in dry years.
            water &= ndimage.binary_erosion(water, iterations=8, border_value=1) | (infrared < 0.06)
        elif "clouds" in file.name:
            with rasterio.open(file.with_stem(f"{file.stem}_label")) as labels:
                classes = labels.read(1)
            # These labels run over the banks, and call water in shadow just shadow.
            is_green = reflectance[3] > 3 * reflectance[2]
            water = (classes == 1) & (infrared < 0.1)
            land = (classes == 3) | ((classes == 0) & is_green)
            cloud[classes == 4] = np.where(reflectance[0] > 0.15, 1, np.nan)[classes == 4]
    crop = ..., slice(*source.rows), slice(*source.columns)
    if source.midway:
        fraction = (stored[3] < np.percentile(stored[3][crop], (1, 65)).mean()).astype(np.float32)
    else:
        fraction = _with_shores(reflectance[3], water, land)
    return LabelledImage(source, source.pixel_size, reflectance[crop], fraction[crop], cloud[crop])


def _surface_reflectance(stored: Floats, source: Source) -> Floats:
    if source.values == "aerial":
        return AERIAL_WHITE[..., None] * (stored / 255) ** AERIAL_GAMMA[..., None]
    values = stored * np.array(source.gain, np.float32).reshape(-1, 1, 1) + source.offset
    if source.values == "top":
        for band, darkest, most in zip(values, _DARKEST_GROUND, _MAX_PATH_RADIANCE):
            if np.isfinite(band).any():
                band -= np.clip(np.nanpercentile(band, 0.2) - darkest, 0, most)
    return values


def _dark_spots(bands: Floats, contrast: float) -> NDArray[np.bool_]:
    """Return the pixels at and beside those that are dark for their surroundings in all `bands`."""
    around = ndimage.uniform_filter(np.nan_to_num(bands), (1, 11, 11))
    is_dark = ~(bands > contrast * around).any(axis=0)
    return np.asarray(ndimage.binary_dilation(is_dark))


def _with_shores(nir: Floats, water: NDArray[np.bool_], land: NDArray[np.bool_]) -> Floats:
    """Return 1 for water, 0 for land and NaN for neither, with shore pixels unmixed."""
    near = ndimage.binary_dilation(water, np.ones((3, 3), bool))
    fraction = np.where(water, 1, np.where(land, 0, np.nan)).astype(np.float32)
    if not water.any():
        return fraction
    with np.errstate(invalid="ignore", divide="ignore"):
        wet, dry = (
            ndimage.uniform_filter(np.nan_to_num(nir) * mask, 7)
            / ndimage.uniform_filter(mask.astype(np.float32), 7)
            for mask in (water, land & ~near)
        )
        unmixed = np.where(dry > wet + 0.04, np.clip((dry - nir) / (dry - wet), 0, 1), np.nan)
    return np.where(near & ~water, unmixed, fraction).astype(np.float32)


def _mirrored(image: LabelledImage) -> LabelledImage:
    """Return a narrow image beside its mirror image, so that coarse crops fit."""
    reflectance, water, cloud = (
        np.concatenate([array, array[..., ::-1]], axis=-1)
        for array in (image.reflectance, image.water, image.cloud)
    )
    return replace(image, reflectance=reflectance, water=water, cloud=cloud)


def _mosaic(images: list[LabelledImage]) -> LabelledImage:
    """Lay images of one size out as a square, repeating the first ones to fill it."""
    side = int(np.ceil(np.sqrt(len(images))))
    order = np.random.default_rng(0).permutation(side**2).reshape(side, side) % len(images)
    reflectance, water, cloud = (
        np.block([[getattr(images[index], name) for index in row] for row in order])
        for name in ("reflectance", "water", "cloud")
    )
    return replace(images[0], reflectance=reflectance, water=water, cloud=cloud)
