"""Finding a raster's bands by role, such as red or near infrared, and as reflectance."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..base.errors import FinescaleError, Message
from ..raster.base import Band, Raster
from ..raster.calibrated import Calibrated
from .sensors.names import has_name, parse_name


def normalised_name(band: Band) -> str | None:
    """Return the band's name without case and punctuation, unless it only gives its position."""
    name = re.sub(r"[\W_]+", "", band.name.casefold())
    return None if re.fullmatch(r"(band|layer)?\d*", name) else name


def role_of(band: Band) -> str | None:
    """Return a band's STAC common name, such as nir or swir16, or None if it is not known.

    Outside a `Scene`, only the band's own name or colour interpretation can say.
    """
    if band.role is not None:
        return band.role or None
    is_colour = band.colorinterp in ("red", "green", "blue") and not has_name(band)
    return band.colorinterp if is_colour else parse_name(band.name).role or None


def find_band(raster: Raster, role: str, number: int | None = None) -> int | None:
    """Return the index from 0 of band `number` (from 1) if given, else of the only band in `role`.

    `role` is a STAC common name, such as "nir". Returns None if no band has it, or several do.
    """
    if number is not None:
        if raster.bands[raster.band_index(number)].is_alpha:
            raise FinescaleError(
                f"Band {number} of {raster.label} is transparency, not {role}; choose another."
            )
        return raster.band_index(number)
    found = [index for index in raster.data_bands if role_of(raster.bands[index]) == role]
    return found[0] if len(found) == 1 else None


def require_band(raster: Raster, role: str, number: int | None, parameter: str) -> int:
    """Return what `find_band` does, or raise an error that asks for the job's `parameter`."""
    index = find_band(raster, role, number)
    if index is None:
        raise unknown_band_error(raster, role, parameter)
    return index


def unknown_band_error(raster: Raster, role: str, parameter: str) -> FinescaleError:
    """Return the error for a raster with no band of `role`. It asks for the job's `parameter`."""
    is_open = not all(role_of(raster.bands[band]) for band in raster.data_bands)
    sensor = ", or name the sensor as {SENSOR}" if is_open else ""
    advice = Message(f"give its number as {{{parameter}}}{sensor}")
    template = "The bands of {} do not say which one is {}; {}."
    return FinescaleError(Message(template, raster.label, role, advice))


def reflectance_conversions(raster: Raster, bands: Sequence[int]) -> list[tuple[float, float]]:
    """Return the (gain, offset) that turns each band's stored values into reflectance.

    If the reflectance of any of `bands`, by index, is unknown, all get the file's scale and offset.
    """
    chosen = [raster.bands[index] for index in bands]
    known = [band.reflectance for band in chosen if band.reflectance]
    return known if len(known) == len(chosen) else [(band.scale, band.offset) for band in chosen]


def as_reflectance(raster: Raster, bands: Sequence[int]) -> Raster:
    """Return `bands`, by index, as a float32 raster of reflectance from 0 to 1.

    If the reflectance of any of them is unknown, all get only the file's scale and offset.
    """
    return Calibrated(raster, bands, reflectance_conversions(raster, bands))


def display_bands(raster: Raster) -> list[int]:
    """Return the indices of red, green and blue; if unknown, the first three bands or the first."""
    colours = [find_band(raster, role) for role in ("red", "green", "blue")]
    known = [band for band in colours if band is not None]
    data = raster.data_bands
    return known if len(known) == 3 else data[:3] if len(data) >= 3 else data[:1]
