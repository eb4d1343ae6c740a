"""Finding the pictures that are copies of each other, even if resized, recompressed or turned."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...base.feedback import Feedback
from .picture import Picture

_SIDE = 12
_MIN_CORRELATION = 0.93
_ROWS_AT_ONCE = 512


def pixel_hash(picture: Picture) -> str:
    """Return 16 hex digits that are the same for pictures with the same pixels."""
    digest = hashlib.blake2b(repr(picture.values.shape).encode(), digest_size=8)
    digest.update(picture.values.tobytes())
    return digest.hexdigest()


def signature(picture: Picture) -> NDArray[np.float32]:
    """Return the detail in a 12 x 12 grey thumbnail, with a norm of 1; or zeros if there is none.

    The detail is the Laplacian, so that brightness, contrast and smooth shading do not count.
    """
    grey = PIL.Image.fromarray(picture.values.sum(axis=0, dtype=np.float32))
    small = np.asarray(grey.resize((_SIDE + 2, _SIDE + 2), PIL.Image.Resampling.BILINEAR))
    neighbours = small[:-2, 1:-1] + small[2:, 1:-1] + small[1:-1, :-2] + small[1:-1, 2:]
    detail = 4 * small[1:-1, 1:-1] - neighbours
    norm = float(np.linalg.norm(detail))
    return np.asarray(detail / norm if norm > 1 else np.zeros_like(detail))


def copy_groups(
    hashes: Sequence[str], signatures: NDArray[np.float32], feedback: Feedback
) -> NDArray[np.int64]:
    """Return a number for each picture, which it shares with its copies and with no other.

    Copies have the same `pixel_hash`, or (pictures, 12, 12) `signatures` that correlate closely
    after any flip or quarter turn.
    """
    _, first, distinct = np.unique(hashes, return_index=True, return_inverse=True)
    signatures, count = signatures[first], len(first)
    flat = signatures.reshape(count, -1)
    labels = np.arange(count)
    for start in range(0, count, _ROWS_AT_ONCE):
        feedback.check()
        block = signatures[start : start + _ROWS_AT_ONCE]
        alike = np.zeros((len(block), count - start), bool)
        for turned in (np.rot90(side, n, (1, 2)) for side in (block, block.mT) for n in range(4)):
            alike |= turned.reshape(len(block), -1) @ flat[start:].T > _MIN_CORRELATION
        ends = tuple(labels[start + places] for places in np.nonzero(alike))
        links = coo_array((np.ones(len(ends[0]), bool), ends), (count, count))
        labels = connected_components(links, directed=False)[1][labels]
    return np.asarray(labels[distinct], np.int64)
