"""Reading any window from fixed blocks, which are kept for the next window."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..base.cache import LruCache
from .patch import Patch
from .windows import Window


def read_by_blocks(
    read: Callable[[Window, Sequence[int]], Patch], window: Window, bands: Sequence[int],
    side: int, extent: Window, cache: LruCache[Patch],
) -> Patch:  # fmt: skip
    """Return `bands` over `window`, cut from blocks that `read` makes and `cache` keeps.

    The blocks are the squares of a grid of `side` pixels, anchored at 0 and cut to `extent`, which
    must hold `window`.
    """
    parts = {}
    for square in window.coarser(side).finer(side).tiles(side):
        block = square.intersection(extent)
        part, key = block.intersection(window), (block, *bands)
        patch = cache.get(key) or cache.put(key, read(block, bands))
        parts[part.relative_to(window)] = patch.crop(part.relative_to(block))
    return Patch.mosaic(parts, window.shape)
