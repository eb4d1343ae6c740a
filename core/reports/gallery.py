"""Pieces of imagery side by side in a figure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..raster.base import Raster
from ..raster.roles import find_band
from ..raster.windows import Window
from .figures import WIDTH_INCHES, Picture, draw, literal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PIXELS = 400


@dataclass(frozen=True)
class Row:
    """Images as (bands, rows, columns) with NaN where invalid, and a title over each."""

    label: str
    images: Sequence[NDArray[Any]]
    titles: Sequence[str]


def display_bands(raster: Raster) -> list[int]:
    """Return red, green and blue; where the raster does not name them, its first bands."""
    colours = [find_band(raster, role) for role in ("red", "green", "blue")]
    known = [band for band in colours if band is not None]
    data = raster.data_bands
    return known if len(known) == 3 else data[:3] if len(data) >= 3 else data[:1]


def thumbnail(raster: Raster, window: Window, bands: Sequence[int]) -> NDArray[Any]:
    """Return a window's pixels, or every few of them if there are more than a figure shows."""
    step = -(-max(window.shape) // _MOST_PIXELS)
    strips = (
        window._replace(top=top, bottom=min(top + 64 * step, window.bottom))
        for top in range(window.top, window.bottom, 64 * step)
    )
    parts = [raster.read(strip, bands).with_nan()[:, ::step, ::step].copy() for strip in strips]
    return np.concatenate(parts, axis=1)


def gallery(caption: str, rows: Sequence[Row], stretch_by_row: bool = False) -> Picture:
    """Draw rows of images. They share one stretch, or those of each row share its last one's."""
    columns = max(len(row.images) for row in rows)
    common = _limits([image for row in rows for image in row.images])

    def paint(figure: Figure) -> None:
        grid = figure.subplots(len(rows), max(columns, 4), squeeze=False)
        for row, line in zip(rows, grid):
            limits = _limits(row.images[-1:]) if stretch_by_row else common
            line[0].set_ylabel(literal(row.label))
            for axes, image, title in zip(line, row.images, row.titles):
                axes.imshow(_colours(image, limits), interpolation="nearest")
                axes.set(xticks=[], yticks=[], frame_on=False)
                axes.set_title(literal(title), fontsize=7.5, pad=3)
            for axes in line[len(row.images) :]:
                axes.remove()

    side = (WIDTH_INCHES - 0.4) / max(columns, 4)
    return draw(caption, paint, len(rows) * (side + 0.17))


def _limits(images: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Each band starts at its own dark end, which takes out haze; all share one contrast."""
    pixels = np.concatenate([image.reshape(len(image), -1) for image in images], axis=1)
    pixels = pixels[:, np.isfinite(pixels).all(axis=0)]
    low, high = np.percentile(pixels, (1, 99), axis=1) if pixels.size else np.zeros((2, 1))
    return np.array([low, low + ((high - low).max() or 1)])[..., None, None]


def _colours(image: NDArray[Any], limits: NDArray[Any]) -> NDArray[Any]:
    levels = ((image - limits[0]) / (limits[1] - limits[0])).clip(0, 1) ** 0.8
    colours = np.broadcast_to(np.moveaxis(levels, 0, -1), (*image.shape[1:], 3))
    return np.dstack([np.nan_to_num(colours), np.isfinite(levels).all(axis=0)])
