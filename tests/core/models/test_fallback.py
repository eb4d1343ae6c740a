"""Blending a model's result with bicubic's."""

import numpy as np
import pytest
from rasters import blocks, imagery

from finescale.core.models.model import Bicubic, Tile
from finescale.core.models.safeguards.fallback import blend_with_bicubic
from finescale.core.raster.encoding import Encoding
from finescale.core.raster.windows import Window


@pytest.mark.parametrize("count", [1, 2, 70])
@pytest.mark.parametrize(("dtype", "scale"), [("float32", 3), ("float32", 4), ("float64", 2)])
def test_scattered_pixels_get_the_bits_of_a_window_that_is_blended_whole(dtype, scale, count):
    rng, inner = np.random.default_rng(count), Window(0, 3, 25, 40)
    values = (imagery(30, 40, 2) * (rng.random((30, 40)) < 0.8)).astype(dtype)
    tile = Tile(values, None, inner, Window(0, 0, 30, 40), Encoding(np.dtype("uint16")))
    estimates = rng.random((2, *inner.finer(scale).shape)).astype(dtype) * 1000
    share = rng.random(inner.shape, np.float32)
    chosen = share >= np.sort(share, axis=None)[-count]

    def blend(share):
        predict = lambda tile, bands: iter(estimates.copy())  # noqa: E731
        return np.stack(list(blend_with_bicubic(predict, Bicubic(scale), share, tile, [0, 1])))

    expected = np.where(blocks(chosen, scale), blend(share), estimates)
    assert np.array_equal(blend(share * chosen), expected)
