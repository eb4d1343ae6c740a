"""Blending interpolation into a result."""

import numpy as np
import pytest
from rasters import blocks, imagery

from finescale.core.models.safeguards.blending import Blend
from finescale.core.raster.interpolation import cubic_taps, enlarge
from finescale.core.raster.windows import Window

WHOLE = Window(0, 0, 30, 40)


def blended(values, share, scale, inner=WHOLE, valid=None):
    blend = Blend(cubic_taps(scale), share, inner)
    estimate = np.ascontiguousarray(blocks(blend.flowed(values, valid)[inner.slices], scale))
    blend.add_detail(estimate, values)
    return estimate


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_a_whole_share_is_bicubic(scale):
    values = imagery(*WHOLE.shape, 1)[0].astype(float)
    result = blended(values, np.ones(WHOLE.shape, np.float32), scale)
    np.testing.assert_allclose(result, enlarge(values, cubic_taps(scale)), atol=1e-8)


def test_a_share_that_varies_keeps_the_mean_of_the_valid_pixels():
    rng = np.random.default_rng(0)
    values, valid = rng.exponential(size=WHOLE.shape), rng.random(WHOLE.shape) < 0.8
    result = blended(values, (values < 1).astype(np.float32), 4, valid=valid)
    assert result[blocks(valid, 4)].mean() == pytest.approx(values[valid].mean(), rel=1e-12)


@pytest.mark.parametrize("count", [1, 2, 70])
@pytest.mark.parametrize(("dtype", "scale"), [("float32", 3), ("float32", 4), ("float64", 2)])
def test_scattered_pixels_get_the_bits_of_a_window_that_is_blended_whole(dtype, scale, count):
    rng, inner = np.random.default_rng(count), Window(0, 3, 25, 40)
    values = (imagery(*WHOLE.shape, 1)[0] * (rng.random(WHOLE.shape) < 0.8)).astype(dtype)
    start = rng.random(inner.finer(scale).shape).astype(dtype) * 1000
    share = rng.random(WHOLE.shape, np.float32)
    chosen = share >= np.sort(share[inner.slices], axis=None)[-count]

    def with_detail(share):
        Blend(cubic_taps(scale), share, inner).add_detail(estimate := start.copy(), values)
        return estimate

    expected = np.where(blocks(chosen[inner.slices], scale), with_detail(share), start)
    assert np.array_equal(with_detail(share * chosen), expected)
