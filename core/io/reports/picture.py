"""Images in figures, without the resampling in floats that takes most of `imshow`'s time.

This module loads Matplotlib, so import it where a figure is painted.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.transforms import Bbox, BboxBase, TransformedBbox
from numpy.typing import NDArray
from PIL import Image


class Picture(Artist):
    """Fills `box`, in display units, with RGBA (rows, columns, 4) from 0 to 1.

    Pixels stay sharp when enlarged, and are averaged when reduced.
    """

    def __init__(self, colours: NDArray[Any], box: BboxBase) -> None:
        super().__init__()
        self._image, self._box = Image.fromarray(np.rint(colours * 255).astype(np.uint8)), box

    def draw(self, renderer: RendererBase) -> None:
        """Resize the image to the renderer's dots, and draw it."""
        dots = np.asarray(self._box.size) * renderer.get_image_magnification()
        width, height = (max(round(side), 1) for side in dots)
        method = Image.Resampling.BOX if width < self._image.width else Image.Resampling.NEAREST
        bottom_up = np.asarray(self._image.resize((width, height), method))[::-1].copy()
        context = renderer.new_gc()
        renderer.draw_image(context, round(self._box.x0), round(self._box.y0), bottom_up)
        context.restore()


def show_picture(
    axes: Axes, colours: NDArray[Any], bounds: tuple[float, float, float, float] | None = None
) -> None:
    """Fill `axes` with RGBA (rows, columns, 4) from 0 to 1, behind all else and with no ticks.

    `bounds` are its left, bottom, right and top in data units; by default its size in pixels.
    """
    left, bottom, right, top = bounds or (0, 0, colours.shape[1], colours.shape[0])
    box = TransformedBbox(Bbox.from_extents(left, bottom, right, top), axes.transData)
    axes.add_artist(Picture(colours, box))
    axes.set(xlim=(left, right), ylim=(bottom, top), xticks=[], yticks=[], aspect="equal")
    axes.spines[:].set_visible(False)
