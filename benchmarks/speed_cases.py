"""What each job is given in the speed benchmark, and what its floor is made of."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyproj
import rasterio
import shapely
from lakes_speed import SETTINGS
from speed_inputs import FORMS, Inputs

from finescale.core.base.feedback import Feedback
from finescale.core.io.vector.features import Features, write_features

OUTPUTS = ("output", "error", "report", "summary", "output_folder")
"""These fields hold file names, which are put in a folder for each run."""

_REPORT = {"report": "report.html"}
_LAYER = {"output": "layer.gpkg"}
_RASTER = {"output": "raster.tif"}


class Case(NamedTuple):
    """A job, its keyword arguments, and the files that its floor must read."""

    job: str
    fields: dict[str, Any]
    reads: list[Path]
    network: tuple[Any, ...] = ()
    """The rest of a `Floor`."""


def _valid_pixels(scene: Path) -> int:
    with rasterio.open(scene) as file:
        return int(np.count_nonzero(file.dataset_mask()))


def _values(scene: Path) -> int:
    """Return how many valid pixels, times bands, there are; bands go in fours."""
    with rasterio.open(scene) as file:
        return _valid_pixels(scene) * -(-file.count // 4) * 4


def _sharpening(model: str, part: int, **more: str) -> Callable[[Inputs, str], Case]:
    def case(inputs: Inputs, form: str) -> Case:
        scene = inputs.scene(form, 1 if form == "small" else part)
        network = () if model == "bicubic" else (model, _values(scene))
        fields = {"input": scene, "model": model, **_RASTER, **more}
        return Case("superresolve", fields, [scene], network)

    return case


def _of_scene(job: str, **fields: Any) -> Callable[[Inputs, str], Case]:
    return lambda inputs, form: Case(
        job, {"input": inputs.scene(form), **fields}, [inputs.scene(form)]
    )


def evaluate(inputs: Inputs, form: str) -> Case:
    """Return the case that scores a bicubic restoration of a scene."""
    rasters = {"input": inputs.restored(form), "reference": inputs.scene(form)}
    return Case("evaluate", {**rasters, **_LAYER, **_REPORT}, list(rasters.values()))


def selfcheck(inputs: Inputs, form: str) -> Case:
    """Return the case that self-checks a scene, with `fast` on a sixteenth of its pixels."""
    case = _of_scene("selfcheck", **_LAYER, **_REPORT)(inputs, form)
    return case._replace(network=("fast", _values(inputs.scene(form)) / 16))


def radiometry(inputs: Inputs, form: str) -> Case:
    """Return the case that compares a bicubic restoration with its source."""
    rasters = {"input": inputs.restored(form), "low_res": inputs.scene(form, coarser=4)}
    return Case("radiometry", {**rasters, **_REPORT}, list(rasters.values()))


def attribution(inputs: Inputs, form: str) -> Case:
    """Return the case that explains the centre of a scene."""
    middle = FORMS[form].side * 5
    fields = {"input": inputs.scene(form), "point": (500_000 + middle, 4_100_000 - middle)}
    return Case("attribution", {**fields, **_RASTER}, [], ("fast", 51 * 4 * 64**2, True))


def _learning(job: str, **fields: Any) -> Callable[[Inputs, str], Case]:
    """Their time is a budget that users set, so they get five steps, and the rest is timed."""

    def case(inputs: Inputs, form: str) -> Case:
        made = _of_scene(job, steps=5, features="none", **fields, **_REPORT)(inputs, form)
        return made._replace(network=("fast",))

    return case


def detectlakes(inputs: Inputs, form: str) -> Case:
    """Return the case that maps the lakes of a scene."""
    if form != "lakeland":
        case = _of_scene("detectlakes", **_LAYER)(inputs, form)
        return case._replace(network=("water", _valid_pixels(inputs.scene(form))))
    scene = inputs.lakeland(4096, 0)
    return Case("detectlakes", {"input": scene, **SETTINGS, **_LAYER}, [scene])


def assesslakes(inputs: Inputs, size: str) -> Case:
    """Return the case that scores one map of lakes against a similar one."""
    layers = [inputs.lakes(800 if size == "small" else 5600, seed) for seed in (0, 1)]
    fields = {"input": layers[0], "reference": layers[1], "min_area": 40}
    return Case("assesslakes", {**fields, **_LAYER, **_REPORT}, layers)


def lakesizes(inputs: Inputs, size: str) -> Case:
    """Return the case that fits the sizes of a map of lakes."""
    layer = inputs.lakes(800 if size == "small" else 5600, 0)
    return Case("lakesizes", {"input": layer, **_REPORT}, [layer])


def lakechange(inputs: Inputs, size: str) -> Case:
    """Return the case that follows the lakes of two similar scenes."""
    scenes = [inputs.lakeland(800 if size == "small" else 4096, seed) for seed in (0, 1)]
    fields = {"inputs": scenes, "dates": "2019-07-01,2020-07-01", **SETTINGS}
    return Case("lakechange", {**fields, **_LAYER, **_REPORT}, scenes)


def landcoveragreement(inputs: Inputs, size: str) -> Case:
    """Return the case that compares two similar class maps."""
    side = 400 if size == "small" else 6144
    maps = [inputs.classes(side, "uint8", 0), inputs.classes(side, "int16", 1)]
    return Case("landcoveragreement", {"input": maps[0], "reference": maps[1], **_REPORT}, maps)


def importscene(inputs: Inputs, kind: str) -> Case:
    """Return the case that imports a Landsat or Sentinel-2 folder."""
    folder = inputs.product("landsat", 480) if kind == "small" else inputs.product(kind, 2064)
    bands = [path for path in sorted(folder.rglob("*")) if path.suffix in (".TIF", ".jp2")]
    # Sentinel-2 has its 10 m bands at 20 m too.
    needed = [path for path in bands if not path.match("*_B0?_20m.jp2")]
    return Case("importscene", {"input": folder, **_RASTER}, needed)


def batch(inputs: Inputs, size: str) -> Case:
    """Return the case that super-resolves a folder of small scenes."""
    folder = inputs.chips(2 if size == "small" else 64)
    scenes = sorted(folder.glob("*.tif"))
    fields = {"inputs": folder, "output_folder": "results"}
    return Case("batch", fields, scenes, ("fast", sum(map(_values, scenes))))


def fetchscenes(inputs: Inputs, _: str) -> Case:
    """Return the case that fetches one small date from loopback. `fetch.py` times a real job."""
    sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
    from stac import CRS, LEFT, TOP, lasting_catalog

    folder = Path(tempfile.mkdtemp(dir=inputs.scene("small").parent))
    # Processing orders an extent differently, so the area is a polygon.
    outline = shapely.box(LEFT, TOP - 2400, LEFT + 2400, TOP)
    area = str(folder / "area.gpkg")
    write_features(Features(np.array([outline]), pyproj.CRS(CRS)), area, Feedback())
    fields = {"start": "2020", "end": "2020", "area": area, "resampling": "nearest"}
    fields |= {"catalog": lasting_catalog(folder)["catalog"], "output_folder": "scenes"}
    return Case("fetchscenes", fields, sorted(folder.rglob("*.tif")))


CASES: dict[str, Callable[[Inputs, str], Case]] = {
    "superresolve": _sharpening("fast", 2),
    "superresolve best": _sharpening("best", 4),
    "superresolve error": _sharpening("fast", 4, error="error.tif"),
    "superresolve bicubic": _sharpening("bicubic", 2),
    "fetchscenes": fetchscenes,
    "degrade": _of_scene("degrade", **_RASTER),
    "describescene": _of_scene("describescene", **_REPORT),
    "tiles": _of_scene("tiles", **_LAYER),
    "stratify": _of_scene("stratify", **_LAYER, **_REPORT),
    "train": _learning("train", output="model.safetensors"),
    "experiment": _learning("experiment", architectures="fast"),
    **{
        case.__name__: case
        for case in (
            *(evaluate, selfcheck, radiometry, attribution, landcoveragreement),
            *(detectlakes, assesslakes, lakesizes, lakechange, importscene, batch),
        )
    },
}
