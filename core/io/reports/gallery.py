"""Pieces of imagery side by side in a figure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...raster.base import Raster
from ...raster.windows import Window
from .figures import DPI, WIDTH_INCHES, ReportFigure, escape_label, render_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_PIXELS = 400
_LABEL, _TITLE, _GAP = 66, 51, 21
"""In dots: the room for a row's label, for an image's title, and around an image."""


@dataclass(frozen=True)
class GalleryRow:
    """Images as (bands, rows, columns) with NaN where invalid, and a title over each."""

    label: str
    images: Sequence[NDArray[Any]]
    titles: Sequence[str]


def thumbnail(raster: Raster, window: Window, bands: Sequence[int]) -> NDArray[Any]:
    """Return `bands` of a window as float32 (bands, rows, columns), with NaN where invalid.

    Only every nth row and column is kept, so that no side is over 400 pixels.
    """
    step = -(-max(window.shape) // _MAX_PIXELS)
    strips = window.tiles(64 * step, window.width)
    parts = [raster.read(strip, bands).with_nan()[:, ::step, ::step].copy() for strip in strips]
    return np.concatenate(parts, axis=1)


def gallery(caption: str, rows: Sequence[GalleryRow], stretch_by_row: bool = False) -> ReportFigure:
    """Return a figure of rows of images, all with one contrast stretch.

    With `stretch_by_row`, each row has the stretch of its own last image.
    """
    columns = max(4, *(len(row.images) for row in rows))
    common = stretch_limits([image for row in rows for image in row.images])
    side = (round(WIDTH_INCHES * DPI) - _LABEL) // columns - _GAP
    pitch = _TITLE + side + _GAP

    # Axes and their layout would take several times as long as all the rest.
    def paint(figure: Figure) -> None:
        from matplotlib.transforms import Bbox, TransformedBbox

        from .picture import Picture

        figure.set_layout_engine(None)

        def write(x: float, y: float, text: str, **style: Any) -> None:
            style.update(transform=figure.dpi_scale_trans, ha="center")
            figure.text(x / DPI, y / DPI, escape_label(text), **style)

        for number, row in enumerate(reversed(rows)):
            limits = stretch_limits(row.images[-1:]) if stretch_by_row else common
            bottom = number * pitch + _GAP // 2
            write(_LABEL / 2, bottom + side / 2, row.label, va="center", rotation=90)
            for column, (image, title) in enumerate(zip(row.images, row.titles)):
                size = np.array(image.shape[:0:-1]) * side / max(image.shape[1:])
                centre = np.array([_LABEL + column * (side + _GAP), bottom]) + side / 2
                box = Bbox(np.array([centre - size / 2, centre + size / 2]) / DPI)
                colours = to_rgba(image, limits)
                figure.add_artist(Picture(colours, TransformedBbox(box, figure.dpi_scale_trans)))
                write(centre[0], centre[1] + size[1] / 2 + 12, title, fontsize=7.5)

    return render_figure(caption, paint, len(rows) * pitch / DPI)


def stretch_limits(images: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Return each band's black and white level as (2, bands, 1, 1), from images with NaN gaps.

    Each band starts at its own 1st percentile, which takes out haze; all share one contrast.
    """
    pixels = np.concatenate([image.reshape(len(image), -1) for image in images], axis=1)
    pixels = pixels[:, np.isfinite(pixels).all(axis=0)]
    low, high = np.percentile(pixels, (1, 99), axis=1) if pixels.size else np.zeros((2, 1))
    return np.array([low, low + ((high - low).max() or 1)])[..., None, None]


def to_rgba(image: NDArray[Any], limits: NDArray[Any]) -> NDArray[Any]:
    """Return an image of (1 or 3, rows, columns) as RGBA (rows, columns, 4), from 0 to 1.

    It is stretched between `limits`, from `stretch_limits`, and brightened by a power of 0.8.
    Pixels with NaN are transparent.
    """
    levels = ((image - limits[0]) / (limits[1] - limits[0])).clip(0, 1) ** 0.8
    colours = np.broadcast_to(np.moveaxis(levels, 0, -1), (*image.shape[1:], 3))
    return np.dstack([np.nan_to_num(colours), np.isfinite(levels).all(axis=0)])
