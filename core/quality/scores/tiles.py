"""Every model's metrics, overall and for each tile, from one pass over the rasters."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...base.feedback import Feedback
from ...jobs.quality import BASELINE
from ...raster.sampling import AlignedPatches, read_aligned_patches
from ...raster.windows import Window
from ...sources.band_matching import band_label
from ...sources.roles import find_band
from ...strata.tiles import Tiles
from ...strata.zonal import PixelMaps, ZonalSummer
from ..matching.comparison import Comparison
from ..matching.names import numbered
from ..metrics.bands import BandError, error_sums
from ..metrics.correctness import (
    CORRECTNESS_METRICS,
    correctness_maps,
    detail_threshold,
    normalised_difference,
)
from ..metrics.fidelity import error_maps, metrics_from_sums
from ..metrics.ssim import WINDOW_MARGIN, valid_windows

MIN_VALID_SHARE = 0.5
"""The share of a tile that must be valid for it to be scored."""

BASELINE_SUFFIX = f"_{BASELINE}"
COPY_GROUP = "copy_group"
"""In a layer of scored pictures, the field whose number a picture shares with its copies."""

Indices = Mapping[str, tuple[int, int]]
"""The bands a and b of each index (a - b) / (a + b), by its name."""


@dataclass(frozen=True)
class ModelScores:
    """The metrics of every model, by tile and overall. `schemes` names the class fields."""

    tiles: Tiles
    """Those valid enough, with their classes and then their metrics as fields."""
    models: Mapping[str, str]
    """Each model's name, by the suffix of its fields."""
    schemes: list[str]
    overall: Mapping[str, Mapping[str, float]]
    """The metrics pooled over all pixels, by model."""
    pixels: int
    band_errors: Mapping[str, Mapping[str, BandError]] = field(default_factory=dict)
    """By model, the errors of each band and then of each spectral index, if they were measured."""

    def gain_db(self, model: str) -> float | None:
        """Return a model's overall PSNR minus bicubic's, or None if bicubic was not scored."""
        if BASELINE_SUFFIX not in self.models:
            return None
        return float(gain(self.overall[model]["psnr"], self.overall[BASELINE]["psnr"]))


def gain(values: Any, baseline: Any) -> Any:
    """Return `values - baseline`, for numbers or arrays; 0 where both are infinite."""
    with np.errstate(invalid="ignore"):
        return np.where(values == baseline, 0.0, np.subtract(values, baseline))


def index_bands(comparison: Comparison, given: Mapping[str, int] = MappingProxyType({})) -> Indices:
    """Return the two bands of NDVI and of NDWI, as far as a raster of the comparison knows them.

    `given` overrides the index of the band in a role, such as "nir".
    """

    def find(*roles: str) -> int | None:
        found = (find_band(raster, role) for role in roles for raster in comparison.rasters)
        return given.get(roles[0], next((band for band in found if band is not None), None))

    green, red, nir = find("green"), find("red"), find("nir", "nir08")
    pairs = {"NDVI": (nir, red), "NDWI": (green, nir)}
    return {name: (a, b) for name, (a, b) in pairs.items() if a is not None and b is not None}


def score_tiles(
    comparison: Comparison,
    tiles: Tiles,
    feedback: Feedback,
    span: tuple[float, float],
    indices: Indices | None = None,
) -> ModelScores:
    """Return every model's metrics against the reference, overall and for each tile.

    Tiles that are under half valid are left out. The fields of `tiles` are taken as their classes.
    `span` is the part of the progress bar to fill. With `indices`, as from `index_bands`, the
    errors of those and of each band are measured too.
    """
    bands = len(comparison.reference.bands)
    layers = bands * len(comparison.rasters)
    measure = _ErrorMaps(comparison, indices)
    summer = ZonalSummer(tiles, measure, layers, WINDOW_MARGIN, valid_windows)
    sums = summer.run(feedback, "Scoring", span)
    names, data_range = list(comparison.models), comparison.data_range
    overall = {model: _metrics(sums.overall, model, bands, data_range) for model in names}
    by_tile = {model: _metrics(sums.by_tile, model, bands, data_range) for model in names}
    models = model_suffixes(names, comparison.low is not None)
    fields = score_fields(by_tile, models)
    taken = {"tile_id", "fid", "verdict", "expected_gain_db", "all", "overall", COPY_GROUP, *fields}
    classes = {
        f"{name}_class" if name.lower() in taken else name: values
        for name, values in tiles.fields.items()
    }
    scored = replace(tiles, fields={**classes, **fields})
    return ModelScores(
        scored.take(sums.by_tile[names[0], "pixels"] >= MIN_VALID_SHARE * tiles.areas),
        models,
        list(classes),
        {model: {k: float(v) for k, v in terms.items()} for model, terms in overall.items()},
        int(sums.overall[names[0], "pixels"]),
        measure.band_errors(),
    )


def nan_to_none(value: float) -> float | None:
    """Return the value, or None if it is NaN."""
    return None if math.isnan(value) else value


class _ErrorMaps:
    """Computes the per-pixel terms of a window, keyed by (model, term)."""

    def __init__(self, comparison: Comparison, indices: Indices | None) -> None:
        self._comparison, self._indices = comparison, indices
        self._band_sums: dict[Window, list[NDArray[np.float64]]] = {}
        if comparison.bilinear is not None:
            self._threshold = detail_threshold(comparison.pixels(-1), comparison.pixels(0))

    def __call__(self, window: Window) -> PixelMaps:
        comparison = self._comparison
        block = read_aligned_patches(comparison.rasters, window)
        if not block.count:
            return {}
        reference, bilinear = block.images[0], block.images[-1]

        detail = normalised_difference(bilinear, reference) if comparison.bilinear else None
        maps: dict[tuple[str, str], NDArray[Any]] = {}
        for model, image in zip(comparison.models, block.images[1:]):
            terms = error_maps(image, reference, comparison.data_range, block.valid)
            if detail is not None:
                images = image, bilinear, reference, detail
                terms |= correctness_maps(*images, self._threshold, block.valid)
            maps |= {(model, name): values for name, values in terms.items()}
        if self._indices is not None:
            # The windows above and to the left reach this far into this one.
            top, left = (WINDOW_MARGIN if edge else 0 for edge in (window.top, window.left))
            valid = None if block.valid is None else block.valid[top:, left:]
            own = AlignedPatches(window, [image[:, top:, left:] for image in block.images], valid)
            wanted, pairs = own.pixels(0), self._indices.values()
            models = range(1, len(comparison.models) + 1)
            self._band_sums[window] = [error_sums(own.pixels(at), wanted, pairs) for at in models]
        return maps

    def band_errors(self) -> dict[str, dict[str, BandError]]:
        """Return the errors over all the windows measured, by model and then by band or index."""
        if self._indices is None:
            return {}
        reference, first, *_ = self._comparison.rasters
        named = [first if band.name else reference for band in first.bands]
        labels = [band_label(raster, band) for band, raster in enumerate(named)]
        labels = [*numbered(labels, list(self._indices)), *self._indices]
        totals = np.sum([self._band_sums[window] for window in sorted(self._band_sums)], axis=0)
        return {
            model: dict(zip(labels, map(BandError.from_sums, sums)))
            for model, sums in zip(self._comparison.models, totals)
        }


def _metrics(sums: Mapping[Any, Any], model: str, bands: int, data_range: float) -> dict[str, Any]:
    terms = {name: np.asarray(value) for (owner, name), value in sums.items() if owner == model}
    metrics = metrics_from_sums(terms, bands, data_range)
    if "judged" in terms:
        with np.errstate(invalid="ignore"):
            metrics |= {name: terms[name] / terms["judged"] for name in CORRECTNESS_METRICS}
    return metrics


def model_suffixes(names: list[str], has_baseline: bool) -> dict[str, str]:
    """Return the models' names by the suffix of their fields: "", "_2", "_3" and so on.

    With `has_baseline`, the last of `names` must be the baseline, and its suffix is "_bicubic".
    """
    suffixes = ["", *(f"_{number}" for number in range(2, len(names) + 1))]
    if has_baseline:
        suffixes[-1] = BASELINE_SUFFIX
    return dict(zip(suffixes, names))


def score_fields(
    by_tile: Mapping[str, Mapping[str, NDArray[Any]]], models: Mapping[str, str]
) -> dict[str, NDArray[Any]]:
    """Return the columns of a tile layer, such as `psnr_2`, from per-tile metrics by model.

    `models` is as from `model_suffixes`. With bicubic among them, the others get `gain_db`.
    """
    fields: dict[str, NDArray[Any]] = {}
    for suffix, model in models.items():
        terms = by_tile[model]
        if suffix == BASELINE_SUFFIX:
            terms = {name: terms[name] for name in terms if name not in CORRECTNESS_METRICS}
        elif BASELINE_SUFFIX in models:
            terms = {"gain_db": gain(terms["psnr"], by_tile[BASELINE]["psnr"]), **terms}
        fields |= {name + suffix: values for name, values in terms.items()}
    return fields
