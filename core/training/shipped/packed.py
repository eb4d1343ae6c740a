"""Training imagery as one small file of arrays, which NumPy alone can read."""

from __future__ import annotations

import io
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.batches import FineImage

MAX_BYTES = 60 << 20
"""This leaves room for the code within 64 MiB."""
_SHRINKAGE = 0.9
_MIN_SIDE = 256
_GAP = -(2**31)


def write_packed(
    path: Path, images: Sequence[FineImage], credit: str, max_bytes: int = MAX_BYTES
) -> int:
    """Write images without loss to an `.npz` file, and return how many of their values it holds.

    To fit in `max_bytes`, the images of the places that take the most room are cut to their
    middles. Raises ValueError if they do not fit even at 256 pixels a side.
    """
    sizes: Counter[str] = Counter()
    for image in images:
        sizes[image.place] += len(zlib.compress(_encoded(image).tobytes(), 1))
    limit = float(max(sizes.values()))
    while True:
        if sum(min(size, limit) for size in sizes.values()) <= max_bytes:
            kept = [_middle(image, limit / sizes[image.place]) for image in images]
            arrays: dict[str, Any] = {f"image{n}": _encoded(image) for n, image in enumerate(kept)}
            arrays["places"], arrays["credits"] = [image.place for image in kept], credit
            arrays["is_integer"] = [image.is_integer for image in kept]
            np.savez_compressed(file := io.BytesIO(), **arrays)
            if file.tell() <= max_bytes:
                path.write_bytes(file.getbuffer())
                return sum(image.pixels.size for image in kept)
            if all(max(image.pixels.shape[1:]) <= _MIN_SIDE for image in kept):
                raise ValueError(f"The images do not fit in {max_bytes:,} bytes; pack fewer.")
        limit *= _SHRINKAGE


def read_packed(path: Path) -> tuple[list[FineImage], str]:
    """Return the images and the credits that `write_packed` wrote."""
    with np.load(path) as arrays:
        images = [
            FineImage(str(place), _decoded(arrays[f"image{n}"], is_integer), bool(is_integer))
            for n, (place, is_integer) in enumerate(zip(arrays["places"], arrays["is_integer"]))
        ]
        return images, str(arrays["credits"])


def _middle(image: FineImage, share: float) -> FineImage:
    """Return the middle `share` of the image's area, or at least 256 pixels a side."""
    spans = []
    for length in image.pixels.shape[1:]:
        side = min(max(int(length * share**0.5), _MIN_SIDE), length)
        spans.append(slice((length - side) // 2, (length + side) // 2))
    return replace(image, pixels=image.pixels[:, spans[0], spans[1]])


def _encoded(image: FineImage) -> NDArray[np.uint8]:
    """Return the differences along rows of 32-bit codes, as four planes of bytes, which pack well.

    Whole numbers are their own codes, and floats give their bits.
    """
    codes = image.pixels.view(np.int32)
    if image.is_integer:
        codes = np.nan_to_num(image.pixels, nan=_GAP).astype(np.int32)
    steps = np.diff(codes, prepend=np.int32(0))
    # With the sign in the lowest bit, the high bytes of small steps are all 0.
    folded = ((steps << 1) ^ (steps >> 31)).astype("<i4")
    return np.ascontiguousarray(np.moveaxis(folded[..., None].view(np.uint8), -1, 0))


def _decoded(planes: NDArray[np.uint8], is_integer: bool) -> NDArray[np.float32]:
    folded = np.ascontiguousarray(np.moveaxis(planes, 0, -1)).view("<u4")[..., 0]
    steps = (folded >> 1).astype(np.int32) ^ -(folded & 1).astype(np.int32)
    codes: NDArray[np.int32] = steps.cumsum(axis=-1, dtype=np.int32)
    if not is_integer:
        return codes.view(np.float32)
    return np.asarray(np.where(codes == _GAP, np.nan, codes), np.float32)
