"""Giving each band of a raster its role and wavelength."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ...raster.base import Raster
from .identify import MIN_CONTRAST, Candidates
from .names import WAVELENGTH_RANGES, BandName, has_name, role_of_wavelength
from .spectra import Spectra
from .table import Sensor, SensorBand

_COLOURS = ("red", "green", "blue")
_FALSE_COLOUR = re.compile(r"false[ _-]?colou?r(?!.*urban)|(?<![a-z])cir(?![a-z])", re.I)


class Assignment(NamedTuple):
    """What one band measures, and how that is known."""

    role: str = ""
    wavelength: float | None = None
    evidence: str = ""


def assign_roles(
    raster: Raster,
    imagery: Sequence[int],
    names: Sequence[BandName],
    candidates: Candidates,
    spectra: Spectra,
) -> list[Assignment]:
    """Return one `Assignment` for each band; an empty one where nothing settles its role.

    `imagery` lists the bands that are neither alpha nor quality bands. A name decides, then a
    wavelength; where no band has either, the sensor's usual order or the colour interpretation.
    """
    assigned = [_from_name(name, candidates.sensors) for name in names]
    is_coded = any(sensor.band(name.code) for sensor in candidates.sensors for name in names)
    if not is_coded and not any(band.role for band in assigned):
        assigned = _from_order(raster, imagery, candidates, spectra) or assigned
    for role, (_, ideal, _) in WAVELENGTH_RANGES.items():
        rivals = [index for index, band in enumerate(assigned) if band.role == role]
        # Of several, as in a hyperspectral cube, the band nearest the ideal centre has the role.
        rivals.sort(key=lambda index: abs((assigned[index].wavelength or ideal) - ideal))
        for index in rivals[1:]:
            if assigned[index].wavelength != assigned[rivals[0]].wavelength:
                assigned[index] = assigned[index]._replace(role="")
    if all(band.role != "nir" for band in assigned):
        return [band._replace(role="nir") if band.role == "nir08" else band for band in assigned]
    return assigned


def _from_name(name: BandName, sensors: Sequence[Sensor]) -> Assignment:
    """A code counts only if it means the same on every sensor that is still possible."""
    coded = [sensor.band(name.code) for sensor in sensors]
    if coded and all(coded) and len({band.role for band in coded if band}) == 1:
        return _from_table([band for band in coded if band], name, "its code")
    if name.role:
        same = [band for sensor in sensors for band in sensor.bands if band.role == name.role]
        return _from_table(same, name, "its name")._replace(role=name.role)
    if name.wavelength:
        return Assignment(role_of_wavelength(name.wavelength), name.wavelength, "its wavelength")
    return Assignment()


def _from_table(rows: Sequence[SensorBand], name: BandName, evidence: str) -> Assignment:
    centres = {row.wavelength for row in rows}
    wavelength = name.wavelength or (centres.pop() if len(centres) == 1 else None)
    return Assignment(rows[0].role if rows else "", wavelength or None, evidence)


def _from_order(
    raster: Raster, imagery: Sequence[int], candidates: Candidates, spectra: Spectra
) -> list[Assignment] | None:
    """Assign unnamed bands by a layout of the sensor, or else by their colour interpretation."""
    # GDAL marks the first three bands of any 8-bit file as colours, even ones named otherwise.
    colours = [
        band.colorinterp if band.colorinterp in (*_COLOURS, "nir") and not has_name(band)
        else ""
        for band in raster.bands
    ]  # fmt: skip
    is_picture = raster.encoding.dtype.itemsize == 1 and set(_COLOURS) <= set(colours)
    if is_picture and len(imagery) == 3 and (why := _false_colour(raster, colours, spectra)):
        shown = {"red": "nir", "green": "red", "blue": "green"}
        return [Assignment(shown.get(colour, ""), None, why) for colour in colours]
    layouts = []
    for sensor in candidates.sensors:
        for codes in (text.split() for text in sensor.layouts if len(text.split()) == len(imagery)):
            rows = dict(zip(imagery, filter(None, map(sensor.band, codes))))
            layouts.append([
                _from_table([rows[index]], BandName(), "the sensor's band order")
                if index in rows else Assignment()
                for index in range(len(colours))
            ])  # fmt: skip
    if is_picture:
        layouts = [one for one in layouts if all(c in ("", b.role) for c, b in zip(colours, one))]
    if layout := _best_layout(layouts, spectra, candidates.has_known_order):
        return layout
    if not any(colours):
        return None

    evidence = "its colour interpretation"
    # Writers also tag a multispectral stack as red, green and blue, even where blue is first.
    if not is_picture and len(imagery) > 3 and spectra.red_and_blue_are_swapped(colours):
        colours = [{"red": "blue", "blue": "red"}.get(role, role) for role in colours]
        evidence = "the values, against its colour interpretation"
    assigned = [Assignment(role, None, evidence if role else "") for role in colours]
    last = imagery[-1]
    is_unknown = not colours[last] and not has_name(raster.bands[last])
    if len(imagery) == 4 and is_unknown and raster.encoding.is_integer:
        colours[last] = "nir"
        if (spectra.infrared_contrast(colours) or 0) >= MIN_CONTRAST:
            assigned[last] = Assignment("nir", None, "its place after the colours, and the values")
    return assigned


def _false_colour(picture: Raster, colours: Sequence[str], spectra: Spectra) -> str:
    """Return the evidence that a picture shows near infrared, red and green; empty if none."""
    if _FALSE_COLOUR.search(picture.label):
        return "the file's name"
    return "the values, which are of false colour" if spectra.is_false_colour(colours) else ""


def _best_layout(
    layouts: Sequence[list[Assignment]], spectra: Spectra, is_trusted: bool
) -> list[Assignment] | None:
    """Return the layout that the values support; if they support none, the first if trusted."""
    roles = [[band.role for band in layout] for layout in layouts]
    if is_trusted and len({tuple(one) for one in roles}) == 1:
        return layouts[0]
    contrasts = [
        0 if spectra.red_and_blue_are_swapped(one) else spectra.infrared_contrast(one) or 0
        for one in roles
    ]
    if max(contrasts, default=0) < MIN_CONTRAST:
        return layouts[0] if layouts and is_trusted else None
    # The contrast finds the near infrared; of the layouts that agree on it, the commonest wins.
    infrared = roles[contrasts.index(max(contrasts))].index("nir")
    return next(
        layout
        for layout, contrast in zip(layouts, contrasts)
        if contrast and layout[infrared].role == "nir"
    )
