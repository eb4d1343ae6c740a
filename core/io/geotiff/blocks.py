"""Compressing the blocks of a tiled GeoTIFF, and downsampling them for its overviews."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np
from isal import igzip_lib
from numpy.typing import NDArray

from ...raster.encoding import Encoding
from ...raster.patch import Patch

BLOCK_SIZE = 256
_DEFLATE_LEVEL, _WINDOW_BITS = 1, 1
"""Imagery rarely repeats itself. A window of two bytes finds runs of one value, and leaves the rest
to Huffman coding: a third faster than a full one, for a tenth fewer to 7 % more bytes."""
_ZLIB_HEADER = b"\x78\x01"
"""That of a full window, since a header cannot state so small a one."""


def predictor(dtype: np.dtype[Any]) -> int:
    """Return the TIFF predictor code for a type. Older readers have none for 64-bit integers."""
    if dtype.kind == "f":
        return 3
    return 2 if dtype.itemsize < 8 else 1


def compress(values: NDArray[Any]) -> list[bytes]:
    """Return a TIFF tile's DEFLATE stream for each band of (bands, rows, columns).

    `values` is at most 256 pixels a side. It is padded to that by repeating its edges, and
    differenced along its rows by its type's `predictor`.
    """
    values = _pad(values, BLOCK_SIZE)
    if values.dtype.kind == "f":
        # The floating-point predictor takes differences of bytes, most significant first.
        as_bytes = values[..., None].view(np.uint8)
        planes = np.empty((len(values), BLOCK_SIZE, values.itemsize, BLOCK_SIZE), np.uint8)
        for plane in range(values.itemsize):
            planes[:, :, plane] = as_bytes[..., -1 - plane]
        values = planes.reshape(len(values), BLOCK_SIZE, -1)
    if predictor(values.dtype) > 1:
        differences = np.empty(values.shape, values.dtype)
        differences[..., 0] = values[..., 0]
        np.subtract(values[..., 1:], values[..., :-1], out=differences[..., 1:])
        values = differences
    return [_deflate(band) for band in values]


def compress_constant(value: Any, dtype: np.dtype[Any]) -> bytes:
    """Return the shortest DEFLATE stream for one band's block whose pixels all equal `value`."""
    (stream,) = compress(np.full((1, BLOCK_SIZE, BLOCK_SIZE), value, dtype))
    return zlib.compress(zlib.decompress(stream), 9)


def compress_mask(valid: NDArray[np.bool_]) -> bytes:
    """Return the DEFLATE stream of a (rows, columns) mask at one bit a pixel, padded likewise."""
    return _deflate(np.packbits(_pad(valid[None], BLOCK_SIZE)))


def downsample_mean(patch: Patch, encoding: Encoding) -> Patch:
    """Halve the resolution by the mean of the valid pixels in each 2 x 2; with none, invalid."""
    _, rows, columns = patch.values.shape
    if patch.is_blank:
        return Patch.blank(patch.values[:, 0, 0], (-(-rows // 2), -(-columns // 2)))
    values = _pad(patch.values, 2)
    means = np.empty(values[:, ::2, ::2].shape, values.dtype)
    if patch.valid is None:
        total = _sum_of_four(values, encoding.float_type)
        total *= 0.25
        encoding.encode(total, means, clip=values.itemsize == 8)
        return Patch(means)
    valid = _pad(patch.valid, 2)
    count = _sum_of_four(valid, np.dtype(np.uint8))
    total = _sum_of_four(np.where(valid, values, 0), encoding.float_type)
    encoding.encode(total / np.maximum(count, 1), means)
    np.copyto(means, values[:, ::2, ::2], where=count == 0)
    return Patch(means, count > 0)


def downsample_nearest(patch: Patch) -> Patch:
    """Halve the resolution by taking the top left pixel of each 2 x 2, as classes need."""
    return Patch(
        patch.values[:, ::2, ::2], None if patch.valid is None else patch.valid[:, ::2, ::2]
    )


def _deflate(array: NDArray[Any]) -> bytes:
    data, flag = np.ascontiguousarray(array).data, igzip_lib.COMP_ZLIB_NO_HDR
    return _ZLIB_HEADER + igzip_lib.compress(data, _DEFLATE_LEVEL, flag, hist_bits=_WINDOW_BITS)


def _sum_of_four(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    rows = np.add(values[:, ::2], values[:, 1::2], dtype=dtype).reshape(-1, 2)
    total: NDArray[Any] = rows[:, 0] + rows[:, 1]
    return total.reshape(values[:, ::2, ::2].shape)


def _pad(values: NDArray[Any], multiple: int) -> NDArray[Any]:
    """Extend (bands, rows, columns) to a multiple of rows and columns by repeating the edges."""
    rows, columns = (-length % multiple for length in values.shape[1:])
    return np.pad(values, ((0, 0), (0, rows), (0, columns)), "edge") if rows or columns else values
