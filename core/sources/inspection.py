"""Working out a raster's sensor, date, band roles, reflectance and quality bands."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np

from ..jobs.imagery import AUTOMATIC, OTHER_SENSOR
from ..raster.base import Band, Raster
from ..raster.grid import Grid
from .quality_bands import (
    QUALITY_TAG,
    UNKNOWN_KIND,
    QualityKind,
    codes_of,
    fitting_kind,
    kinds_named,
)
from .sensors.assignment import Assignment, assign_roles
from .sensors.identify import SENSOR_TAG, Candidates, identify_sensor
from .sensors.lost_names import codes_by_repetition, with_recovered_names
from .sensors.metadata import DATE_TAG, Metadata
from .sensors.names import ROLE_TAG, WAVELENGTH_TAG, BandName, has_name, parse_band, parse_file_name
from .sensors.reflectance import GAIN_TAG, OFFSET_TAG, Reflectance, find_reflectance
from .sensors.spectra import Spectra
from .sensors.table import SENSORS

_METRES_PER_DEGREE = 111_200
_NEARLY_ALL = 0.9
_REPETITION = "how often each band's pixels repeat"
_OWN_BAND_TAGS = (ROLE_TAG, WAVELENGTH_TAG, GAIN_TAG, OFFSET_TAG, QUALITY_TAG)


@dataclass(frozen=True)
class SceneInfo:
    """What was found out about a raster, with the evidence. Sequences have one item a band."""

    candidates: Candidates
    date: date | None
    date_evidence: str
    bands: Sequence[Band]
    """With their role, wavelength, reflectance and kind of quality, also as tags."""
    band_evidence: Sequence[str]
    reflectance: Reflectance
    masks: Mapping[int, QualityKind]
    """The quality bands that flag unobserved ground, by band index."""
    tags: Mapping[str, str]
    """The raster's tags, and those that record the sensor and the date."""
    sidecars: Sequence[str]
    """The paths of the metadata files that were read."""
    pixel_size: float | None
    """In metres, roughly; None if the raster is not placed on the ground."""
    warnings: Sequence[str]
    """What the user should check before trusting an analysis."""


def inspect_raster(raster: Raster, path: str, sensor: str = AUTOMATIC) -> SceneInfo:
    """Return the sensor, date, band roles, reflectance and quality bands found for a raster.

    `path` is where it was opened from, and `sensor` is the user's SENSOR. Of the pixels it reads
    only the quick sample, so its cost does not grow with the raster.
    """
    raster = with_recovered_names(raster, path)
    metadata = Metadata(raster.label, path, raster.tags, [band.name for band in raster.bands])
    spectra, pixel_size = Spectra(raster), _pixel_size(raster.grid)
    acquired, date_evidence = metadata.acquisition_date()
    names = _band_names(raster, use_recorded=sensor == AUTOMATIC)
    quality = _quality_bands(raster, names)
    imagery = [index for index in raster.data_bands if index not in quality]
    names = [name if index in imagery else BandName() for index, name in enumerate(names)]
    codes = {} if any(map(any, names)) else dict(zip(imagery, codes_by_repetition(raster, imagery)))
    names = [BandName(codes[index]) if index in codes else name for index, name in enumerate(names)]

    masks, warnings = _masks(raster, quality, imagery)
    if sensor == AUTOMATIC:
        year = acquired.year if acquired else None
        found = identify_sensor(names, quality.values(), metadata, spectra, pixel_size, year)
    else:
        found = Candidates([] if sensor == OTHER_SENSOR else [SENSORS[sensor]], ["SENSOR"], True)
    assigned = assign_roles(raster, imagery, names, found, spectra)
    if codes:
        found.evidence = [_REPETITION]
        assigned = [own._replace(evidence=_REPETITION) if own.role else own for own in assigned]
    bands = [
        replace(
            band,
            role=own.role,
            wavelength=own.wavelength,
            quality=quality.get(index, ""),
            # A dark band that was repeated, such as cirrus, has few values in flat patches too.
            is_categorical=index in quality or (band.is_categorical and not names[index].code),
        )
        for index, (band, own) in enumerate(zip(raster.bands, assigned))
    ]
    may_guess = sensor == AUTOMATIC and SENSOR_TAG not in raster.tags
    reflectance = find_reflectance(
        bands, imagery, found.sensors, metadata, spectra,
        pixel_size if may_guess else None, acquired, use_tags=sensor == AUTOMATIC,
    )  # fmt: skip
    tags = {
        **raster.tags,
        SENSOR_TAG: " ".join(sensor.key for sensor in found.sensors) or OTHER_SENSOR,
        **({DATE_TAG: acquired.isoformat()} if acquired else {}),
    }
    return SceneInfo(
        found,
        acquired,
        date_evidence,
        [_recorded(band, reflectance.conversions.get(i)) for i, band in enumerate(bands)],
        [_evidence(band, own) for band, own in zip(bands, assigned)],
        reflectance,
        masks,
        tags,
        list(metadata.sidecars),
        pixel_size,
        list(filter(None, (*warnings, reflectance.warning))),
    )


def _band_names(raster: Raster, use_recorded: bool) -> list[BandName]:
    """Parse each band's name. The only band of a file may be named by the file's name."""
    names = [parse_band(band.name, band.tags, use_recorded) for band in raster.bands]
    data = raster.data_bands
    # Earth Engine and R call bands b1, b2 and so on when they have no names.
    if len(data) > 1 and all(raster.bands[index].name == f"b{index + 1}" for index in data):
        return [name._replace(code="") for name in names]
    if len(data) == 1 and not any(names[data[0]]) and not has_name(raster.bands[data[0]]):
        names[data[0]] = parse_file_name(Path(raster.label).stem)
    return names


def _quality_bands(raster: Raster, names: Sequence[BandName]) -> dict[int, str]:
    """Return the kind of each quality band in a stack, by band index.

    A raster that holds nothing else has none: it is a class map.
    """
    quality = {}
    for index in raster.data_bands:
        band = raster.bands[index]
        kinds = kinds_named(band.name)
        if kinds or QUALITY_TAG in band.tags or (band.is_categorical and not any(names[index])):
            quality[index] = kinds[0].name if kinds else UNKNOWN_KIND
    return quality if len(quality) < len(raster.data_bands) else {}


def _masks(
    raster: Raster, quality: Iterable[int], imagery: Sequence[int]
) -> tuple[dict[int, QualityKind], list[str]]:
    """Return the rules of the quality bands that are masks, by band index, and any warnings."""
    masks, warnings = {}, []
    for index in quality:
        under = [patch.values[index][patch.mask[imagery[0]]] for patch in raster.quick_sample]
        values = np.concatenate(under)
        kind = fitting_kind(kinds_named(raster.bands[index].name), values)
        if kind is None:
            continue
        masks[index], thinner = kind, kind.without_cirrus()
        flagged, opaque = (np.sum(rule.clouds(codes_of(values))) for rule in (kind, thinner))
        if opaque <= _NEARLY_ALL * values.size < flagged:
            masks[index] = thinner
            warnings.append(
                f"{kind.name} marks cirrus over nearly all of {raster.label}. The ground shows "
                "through it, so it is used, but its values are hazy."
            )
    return masks, warnings


def _recorded(band: Band, reflectance: tuple[float, float] | None) -> Band:
    """Put what is known into the band's tags too, so that a result reads back the same."""
    gain, offset = reflectance or (None, None)
    values = (band.role or None, band.wavelength, gain, offset, band.quality or None)
    tags = {key: value for key, value in band.tags.items() if key not in _OWN_BAND_TAGS}
    tags.update({key: str(v) for key, v in zip(_OWN_BAND_TAGS, values) if v is not None})
    return replace(band, reflectance=reflectance, tags=tags)


def _evidence(band: Band, assignment: Assignment) -> str:
    if band.quality:
        return "its values" if band.quality == UNKNOWN_KIND else "its name"
    return assignment.evidence


def _pixel_size(grid: Grid) -> float | None:
    """Return a pixel's height in metres by the map's own units, which needs no PROJ database."""
    if grid.crs is None or grid.transform is None:
        return None
    height = math.hypot(grid.transform.b, grid.transform.e)
    if grid.crs.is_geographic:
        return height * _METRES_PER_DEGREE
    return height * float(grid.crs.linear_units_factor[1]) if grid.crs.is_projected else None
