import numpy as np
import pytest
import rasterio
from rasters import block_means, imagery, read, validity, write
from scipy.ndimage import gaussian_filter

import finescale
from finescale.core.superres.degradation import blur_sigma


def degrade(tmp_path, pixels, profile=None, **options):
    source = write(tmp_path / "in.tif", pixels, **profile or {})
    return finescale.degrade(source, tmp_path / "out.tif", **options).output


@pytest.mark.parametrize("scale", [2, 3, 4, 10])
def test_it_is_a_gaussian_blur_and_a_block_average(tmp_path, scale):
    pixels = imagery(1140, 300, 2).astype("float32")
    sigma = blur_sigma(0.3) * scale
    expected = block_means(gaussian_filter(pixels.astype(float), (0, sigma, sigma)), scale)
    np.testing.assert_allclose(read(degrade(tmp_path, pixels, scale=scale)), expected, rtol=1e-6)


@pytest.mark.parametrize("mtf", [0.15, 0.3, 0.5])
def test_it_passes_the_asked_contrast_at_nyquist(tmp_path, mtf):
    wave = np.cos(np.pi * ((np.arange(320) + 0.5) / 8 - 0.5))
    pixels = np.broadcast_to(100 + wave, (1, 16, 320)).astype("float32")
    result = read(degrade(tmp_path, pixels, scale=8, mtf=mtf))[0, 0, 5:-5]
    assert np.abs(result - 100) == pytest.approx(mtf, rel=0.01)


def test_a_high_mtf_is_the_block_average_rounded(tmp_path):
    pixels = imagery(60, 72)
    result = read(degrade(tmp_path, pixels, mtf=0.64))
    assert result.dtype == "uint16"
    assert np.array_equal(result, np.rint(block_means(pixels, 4)))


def test_partial_blocks_are_left_out_and_the_rest_stays_in_place(tmp_path):
    with rasterio.open(degrade(tmp_path, imagery(63, 70))) as result:
        assert result.shape == (15, 17)
        assert result.bounds == (500_000, 4_099_400, 500_680, 4_100_000)


def test_a_block_with_an_invalid_pixel_is_invalid_and_nothing_bleeds(tmp_path):
    pixels = np.full((2, 40, 40), 700, "int16")
    pixels[0, 9, 13] = pixels[:, :, :6] = -9999
    output = degrade(tmp_path, pixels, {"nodata": -9999})
    expected = block_means(pixels == 700, 4) == 1
    assert np.array_equal(validity(output), expected)
    assert (read(output)[expected] == 700).all()


def test_alpha_follows_the_blocks(tmp_path):
    pixels = np.full((4, 40, 40), 255, "uint8")
    pixels[:3], pixels[3, :10] = 80, 0
    result = read(degrade(tmp_path, pixels, {"colours": ["red", "green", "blue", "alpha"]}))
    assert (result[3, :3] == 0).all()
    assert (result[:, 3:].T == [80, 80, 80, 255]).all()


def test_a_raster_smaller_than_one_block_is_refused(tmp_path):
    with pytest.raises(finescale.FinescaleError, match="less than 4 pixels across"):
        degrade(tmp_path, imagery(3, 50))
