"""From the gain in a round trip to the gain to expect at the real scale.

A round trip undoes a blur of its own making, one scale coarser, against a reference that shares
the input's noise. Two steps carry its gain to the real job:

1. The model also runs at the real scale, on a sample, and its departure from bicubic is measured
   at both scales. The gain is scaled by the smaller departure over the larger. On a sharp or noisy
   image the model departs less, and has less to gain. On one that was enlarged before, it departs
   more, and most of the missing detail is beyond its reach.
2. Real finer imagery has noise and a blur of its own, which no model predicts. What share of the
   scaled gain it confirms, and the range, are fitted by `benchmarks/selfcheck.py calibrate`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...base.feedback import Feedback
from ...base.parallel import thread_map
from ...raster.base import Raster
from ...raster.sampling import read_aligned_patches, sample_valid_blocks
from ...raster.windows import Window

CONFIRMED_SHARE = 0.5
"""The mean true gain of real pairs of images over their mean scaled gain: it leaves no bias."""
MARGIN_BELOW_DB, MARGIN_ABOVE_DB = 0.65, 2.7
"""From the expected gain to the ends of its range, from a scaled gain of 1 dB on. They are the
fitted ones plus 0.05 dB, since gains differ a little from one processor to another."""
GUIDED_SHARES = (0.65, 0.5, 1.1)
"""For guided bands, the expected gain and the ends of its range, as shares of the scaled gain."""

_TILE, _MAX_TILES = 48, 9


class ExpectedGain(NamedTuple):
    """A gain in PSNR over bicubic at the real scale, and the ends of its 90 % range, in dB."""

    gain: float
    low: float
    high: float


def expected_gain(
    round_trip_db: float, real: float, simulated: float, guided: bool = False
) -> ExpectedGain:
    """Return the PSNR gain over bicubic to expect at the real scale, and its range, in dB.

    `round_trip_db` is the gain in restoring a degraded copy of the input. `real` is the
    `relative_correction` of the input, and `simulated` that of the copy. The gain is multiplied by
    the smaller of the two over the larger and then, unless it is a loss, by `CONFIRMED_SHARE`. A
    `guided` gain is several times larger, so its range is at least that of `GUIDED_SHARES`.
    """
    ratio = min(real, simulated) / max(real, simulated) if real and simulated else 0.0
    scaled = round_trip_db * ratio if math.isfinite(round_trip_db) else 0.0
    gain = min(scaled, CONFIRMED_SHARE * scaled)
    taper = min(math.sqrt(abs(scaled)), 1)
    low, high = gain - MARGIN_BELOW_DB * taper, gain + MARGIN_ABOVE_DB * taper
    if guided and scaled > 0:
        gain, least, most = (scaled * share for share in GUIDED_SHARES)
        low, high = min(least, gain - MARGIN_BELOW_DB * taper), max(most, high)
    return ExpectedGain(gain, low, high)


def relative_correction(source: Raster, enlarged: Sequence[Raster], feedback: Feedback) -> float:
    """Return the mean squared difference of two enlargements, relative to the source's detail.

    All are float rasters. Detail is the mean squared second difference of `source`. Both come
    from up to nine tiles of 48 of its pixels. The result is 0 if there is no detail.
    """
    scale = enlarged[0].grid.width // source.grid.width
    counts = {
        tile: np.count_nonzero(block.mask[tile.relative_to(block.window).slices])
        for block in sample_valid_blocks([source], feedback, per_axis=3)
        for tile in block.window.tiles(_TILE)
    }
    fullest = max(counts.values(), default=0)
    tiles = [tile for tile, count in counts.items() if count > fullest / 2]
    # Steps of the golden ratio spread over rows and columns alike, whatever their number.
    chosen = {tiles[int(step * 0.618 % 1 * len(tiles))] for step in range(_MAX_TILES) if tiles}

    def measure(tile: Window) -> list[float]:
        pair = read_aligned_patches(enlarged, tile.finer(scale))
        change = pair.pixels(0) - pair.pixels(1)
        image = source.read(tile, range(len(source.bands))).with_nan(np.float64)
        detail = np.concatenate([np.diff(image, 2, axis).ravel() for axis in (1, 2)])
        detail = detail[np.isfinite(detail)]
        return [np.square(change, dtype=float).sum(), change.size, detail @ detail, detail.size]

    with thread_map(measure, sorted(chosen) if len(tiles) > _MAX_TILES else tiles) as results:
        change, changed, detail, detailed = np.reshape(list(results), (-1, 4)).sum(axis=0)
    return float(change / changed / (detail / detailed)) if detail and changed else 0.0
