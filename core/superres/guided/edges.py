"""The light that a coarse sensor's blur brings into a scene from beyond its edges.

The network takes the ground there for a mirror image of the scene. Where the guide shows the real
ground, the difference can be taken out of the pixels along the edges.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ...base.ramp import ramp
from ...raster.in_memory import ArrayRaster
from ...raster.windows import Window
from ..degraded import Degraded
from .placement import padded
from .registration import laplacian

BLUR_REACH = 2
"""How many of its pixels a coarse sensor's blur reaches."""

_CONFIRMED = (0.2, 0.6)
"""Between these slopes of the bands on the light that the guide predicts, that light fades in."""
_WINDOW = np.ones(5, np.float32)


def light_from_beyond(
    pixels: NDArray[Any], guide: NDArray[Any], inside: Window, gains: NDArray[Any], mtf: float
) -> NDArray[np.float32]:
    """Return what the ground beyond the scene adds to `pixels`, over what a mirror image would.

    `pixels` are normalised (bands, rows, columns), and `guide` is (components, fine rows, fine
    columns) over them and `BLUR_REACH` around; both have NaN in their gaps. `inside` is the part of
    `guide` that lies within the scene, and `gains` is (components, bands). The result is 0 where
    the pixels do not bear the guide out, as under a cloud that only it has.
    """
    count, *shape = guide.shape
    ratio = shape[0] // (pixels.shape[1] + 2 * BLUR_REACH)
    window = Window(0, 0, *pixels.shape[1:]).shifted(BLUR_REACH, BLUR_REACH)

    def sensed(fine: NDArray[Any]) -> NDArray[Any]:
        coarse = Degraded(ArrayRaster(fine), ratio, mtf).read(window, range(count)).with_nan()
        return np.asarray(np.einsum("kb,krc->brc", gains, coarse))

    def pooled(image: NDArray[Any]) -> NDArray[Any]:
        total = np.nan_to_num(image).sum(axis=0)
        return np.asarray(ndimage.correlate1d(ndimage.correlate1d(total, _WINDOW, 0), _WINDOW, 1))

    mirrored = padded(guide[(..., *inside.slices)], inside, Window(0, 0, *shape), "symmetric")
    light = sensed(np.nan_to_num(guide - mirrored))
    expected, left = laplacian(light), laplacian(pixels - sensed(mirrored))
    slope = pooled(expected * left) / (pooled(expected * expected) + 1e-12)
    return np.asarray(light * ramp(slope, *_CONFIRMED), np.float32)
