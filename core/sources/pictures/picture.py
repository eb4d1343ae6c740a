"""A plain picture, such as a JPEG or PNG file, held whole in memory as an 8-bit raster."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from ...base.errors import FinescaleError
from ...raster.base import Band, Raster
from ...raster.encoding import Encoding
from ...raster.grid import Grid
from ...raster.patch import Patch
from ...raster.windows import Window
from .folder import MAX_PIXELS

DATA_RANGE = 255.0

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_COLOURS = tuple(Band(name, name, role=name) for name in ("red", "green", "blue"))
_MIN_UPPER_BYTE = 64
"""A 16-bit file with all upper bytes below this holds measurements, which 8 bits would ruin."""


class Picture(Raster):
    """8-bit `values` as (bands, rows, columns): red, green and blue, or one band of grey.

    `opaque` is (rows, columns), and false where a pixel is wholly transparent; None if none is.
    """

    def __init__(self, values: NDArray[np.uint8], opaque: NDArray[np.bool_] | None = None) -> None:
        self.label, self.tags, self.values, self.opaque = "picture", {}, values, opaque
        self.grid, self.encoding = Grid(*values.shape[1:]), Encoding(values.dtype)
        self.bands = _COLOURS if len(values) == len(_COLOURS) else (Band(),)

    @property
    def shape(self) -> tuple[int, int]:
        """Its rows and columns."""
        return self.grid.window.shape

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        """Return some bands over `window`. Transparent pixels are invalid."""
        values = self.values[(list(bands), *window.slices)]
        if self.opaque is None:
            return Patch(values)
        return Patch(values, np.repeat(self.opaque[window.slices][None], len(values), axis=0))

    def cropped(self, rows: int, columns: int) -> Picture:
        """Return its top left corner of this size."""
        opaque = None if self.opaque is None else self.opaque[:rows, :columns]
        return Picture(self.values[:, :rows, :columns], opaque)

    def mirrored_to(self, side: int) -> Picture:
        """Return it with at least `side` rows and columns, mirrored at its bottom and right."""
        pads = [(0, max(side - length, 0)) for length in self.shape]
        opaque = None if self.opaque is None else np.pad(self.opaque, pads, "symmetric")
        return Picture(np.pad(self.values, [(0, 0), *pads], "symmetric"), opaque)

    def resized(self, rows: int, columns: int) -> Picture:
        """Return it resampled by Pillow's bicubic filter (antialiased, a = -0.5), and opaque."""
        size, bicubic = (columns, rows), PIL.Image.Resampling.BICUBIC
        bands = (PIL.Image.fromarray(band).resize(size, bicubic) for band in self.values)
        return Picture(np.stack([np.asarray(band) for band in bands]))

    def with_band_count(self, count: int) -> Picture:
        """Return it as 3 bands, by repeating grey, or as 1, by averaging its colours."""
        if count == len(self.values):
            return self
        grey = np.rint(self.values.mean(axis=0, keepdims=True)).astype(np.uint8)
        return Picture(grey.repeat(count, axis=0), self.opaque)


def read_picture(path: Path) -> Picture:
    """Decode a JPEG, PNG, TIFF, BMP or WebP file. 16 bits are reduced to 8.

    Raises FinescaleError with a phrase for the cause, such as "it is damaged or no picture".
    """
    try:
        with PIL.Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise PIL.Image.DecompressionBombError
            return _decode(image)
    except PIL.Image.DecompressionBombError:
        raise FinescaleError(f"it has over {MAX_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        cause = getattr(error, "strerror", None)
        raise FinescaleError(
            f"it cannot be read ({cause})" if cause else "it is damaged or no picture"
        ) from error


def _decode(image: Any) -> Picture:
    # Pillow keeps only the upper bytes of 16-bit colour, and says so only before it decodes.
    is_deep = any(";16" in str(tile.args) for tile in image.tile) and image.format != "BMP"
    if image.mode in ("I", "F"):
        raise FinescaleError("its values are neither 8 nor 16 bits")
    if image.mode.startswith("I;16"):
        image, is_deep = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)), True
    opaque = None
    if image.has_transparency_data:
        with_alpha = image.convert("RGBA")
        opaque = np.asarray(with_alpha.getchannel("A")) > 0
        image = image if image.mode in ("L", "LA") else with_alpha
    pixels = np.asarray(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB"))
    if is_deep and pixels.max() < _MIN_UPPER_BYTE:
        raise FinescaleError("it uses too little of its 16 bits to be reduced to 8")
    if opaque is not None and not opaque.any():
        raise FinescaleError("it is wholly transparent")
    values = np.ascontiguousarray(np.moveaxis(np.atleast_3d(pixels), 2, 0))
    return Picture(values, None if opaque is None or opaque.all() else opaque)
