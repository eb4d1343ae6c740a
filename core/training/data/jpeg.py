"""The losses of baseline JPEG, simulated so that training needs no imaging library."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray

from .batches import Image, block_average

# The example tables of ITU-T T.81, annex K, which libjpeg scales by the quality.
_LUMINANCE = np.array([
    [16, 11, 10, 16, 24, 40, 51, 61],
    [12, 12, 14, 19, 26, 58, 60, 55],
    [14, 13, 16, 24, 40, 57, 69, 56],
    [14, 17, 22, 29, 51, 87, 80, 62],
    [18, 22, 37, 56, 68, 109, 103, 77],
    [24, 35, 55, 64, 81, 104, 113, 92],
    [49, 64, 78, 87, 103, 121, 120, 101],
    [72, 92, 95, 98, 112, 100, 103, 99],
])  # fmt: skip
_CHROMINANCE = np.full((8, 8), 99)
_CHROMINANCE[:4, :4] = [[17, 18, 24, 47], [18, 21, 26, 66], [24, 26, 56, 99], [47, 66, 99, 99]]
_TO_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]])
_BLOCK, _MIDDLE = 8, 128
_DCT = np.cos(np.outer(np.arange(_BLOCK), np.arange(_BLOCK) + 0.5) * np.pi / _BLOCK)
_DCT /= np.linalg.norm(_DCT, axis=1, keepdims=True)


def jpeg_compress(coarse: Image, quality: int) -> Image:
    """Return the image, in its own units, after a stretch to 8 bits and JPEG of this `quality`.

    The first three bands are compressed as colour, at half the resolution, and others one by one.
    """
    low = coarse.min(axis=(1, 2), keepdims=True)
    unit = np.ptp(coarse, axis=(1, 2), keepdims=True) / 255 + np.finfo(np.float32).eps
    _, rows, columns = coarse.shape
    margins = (0, 0), (0, -rows % (2 * _BLOCK)), (0, -columns % (2 * _BLOCK))
    bands = np.pad(np.rint((coarse - low) / unit) - _MIDDLE, margins, "edge")
    colours = 3 if len(bands) >= 3 else 0
    bands[colours:] = _quantised(bands[colours:], _LUMINANCE, quality)
    if colours:
        planes = np.einsum("ij,jrc->irc", _TO_YCBCR, bands[:3])
        planes[:1] = _quantised(planes[:1], _LUMINANCE, quality)
        halved = torch.from_numpy(_quantised(block_average(planes[1:], 2), _CHROMINANCE, quality))
        planes[1:] = torch.nn.functional.interpolate(halved[None], None, 2, "bilinear")[0].numpy()
        bands[:3] = np.einsum("ij,jrc->irc", np.linalg.inv(_TO_YCBCR), planes)
    decoded = np.rint(bands[:, :rows, :columns] + _MIDDLE).clip(0, 255)
    return np.asarray(decoded * unit + low, np.float32)


def _quantised(planes: Image, table: NDArray[np.int64], quality: int) -> Image:
    """Return (planes, rows, columns) with each block's cosine coefficients rounded to the table."""
    percent = 5000 // quality if quality < 50 else 200 - 2 * quality
    steps = ((table * percent + 50) // 100).clip(1, 255)
    count, rows, columns = planes.shape
    blocks = planes.reshape(count, rows // _BLOCK, _BLOCK, columns // _BLOCK, _BLOCK).swapaxes(2, 3)
    rounded = np.rint(_DCT @ blocks @ _DCT.T / steps) * steps
    return np.asarray((_DCT.T @ rounded @ _DCT).swapaxes(2, 3).reshape(planes.shape), np.float32)
