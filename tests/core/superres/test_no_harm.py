"""A model's result is physically possible, and no worse than interpolation."""

import numpy as np
import pytest
import rasterio
from model_quality import BOX, SENSOR, gain_of, restored, through_jpeg
from rasters import SAMPLE, block_means, blocks, imagery, read, write
from scipy.ndimage import gaussian_filter

import finescale
from finescale.core.raster.in_memory import ArrayRaster
from finescale.core.training.data.degradations import simulate_sensor


@pytest.fixture
def sharpen(tmp_path):
    def sharpen(pixels, names=None, scaling=None, **options):
        source = write(tmp_path / "in.tif", pixels, names)
        if scaling:
            with rasterio.open(source, "r+") as raster:
                raster.scales, raster.offsets = ([value] * len(pixels) for value in scaling)
        return read(finescale.superresolve(source, tmp_path / "out.tif", **options).output)

    return sharpen


def shore():
    """Return red and near infrared of dark water beside bright land, in 1 / 10,000."""
    land = imagery(40, 44)[2:].astype(float)
    return np.where(land[1] > np.median(land[1]), land + 3000, land % 20 + 1)


@pytest.mark.parametrize(
    ("model", "scale", "conserve"),
    [("fast", 4, False), ("fast", 2, True), ("best", 5, False), ("bicubic", 3, False)],
)
@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [("int16", 1e-4, 0), ("float32", 1, 0), ("uint16", 2.75e-5, -0.2), ("float32", 1e-4, -0.1)],
)
def test_dark_water_gets_no_negative_reflectance(
    sharpen, model, scale, conserve, dtype, gain, offset
):
    pixels = ((shore() / 1e4 - offset) / gain).astype(dtype)
    result = sharpen(pixels, None, (gain, offset), model=model, scale=scale, conserve=conserve)
    assert (result.astype(float) * gain + offset).min() >= -1e-12
    means = (image.mean(axis=(1, 2), dtype=float) * gain + offset for image in (result, pixels))
    np.testing.assert_allclose(*means, rtol=1e-3)


@pytest.mark.parametrize("model", ["fast", "bicubic"])
def test_reflectance_stays_negative_only_where_it_was(sharpen, model):
    pixels = (np.tile(shore(), (1, 3, 1)) - 5).astype("float32")
    assert 0.05 < (pixels < 0).mean() < 0.45
    result = sharpen(pixels, ["red", "nir"], model=model)
    assert result[blocks(pixels >= 0, 4)].min() >= 0
    assert pixels.min() <= result.min() < 0
    assert result.mean() == pytest.approx(pixels.mean(), rel=1e-3)
    assert np.array_equal(sharpen(pixels, ["red", "nir"], model=model, tile=33), result)


@pytest.mark.parametrize(("model", "scale"), [("fast", 4), ("fast", 5), ("bicubic", 2)])
def test_a_mostly_zero_band_keeps_its_mean_and_its_sign(model, scale):
    rng = np.random.default_rng(0)
    rain = (rng.exponential(size=(1, 50, 60)) * (rng.random((50, 60)) < 0.05)).astype("float32")
    result = ArrayRaster.of(restored(ArrayRaster(rain), model, scale)).values
    assert result.min() == 0
    assert result.mean() == pytest.approx(rain.mean(), rel=1e-4)


def test_a_signed_quantity_has_no_floor(sharpen):
    heights = (shore() - 8).astype("float32")
    np.testing.assert_allclose(sharpen(heights), sharpen(heights + 9000) - 9000, atol=20)


@pytest.mark.parametrize("name", ["input.tif", "input_landsat.tif"])
def test_real_shores_keep_possible_reflectance(data, tmp_path, name):
    source = data / "cases" / "negative_reflectance_real" / name
    with rasterio.open(finescale.superresolve(source, tmp_path / "out.tif").output) as raster:
        result = raster.read(masked=True)
    assert result.min() >= 0
    if len(result) == 4:
        red, nir = (band.compressed() for band in result[2:])
        assert np.abs((nir - red) / (nir + red)).max() <= 1


def surface(kind, side=144):
    """Return (1, side, side) heights that are smoother than imagery."""
    rng, (rows, columns) = np.random.default_rng(7), np.indices((side, side))
    noise = rng.normal(size=(side, side))
    if kind == "terrain":
        frequencies = np.hypot(*np.meshgrid(*[np.fft.fftfreq(side)] * 2)).clip(1 / side)
        return np.fft.ifft2(np.fft.fft2(noise) / frequencies**2).real[None]
    if kind == "temperature":
        return gaussian_filter(noise, 6)[None] * 100 + 280
    if kind == "smoothed noise":
        return gaussian_filter(noise, 2)[None]
    if kind == "plane":
        return (0.3 * rows + 0.1 * columns)[None]
    hills = 90 * np.sin(columns / 23) * np.cos(rows / 31) + rows / 4
    return (hills.round() if kind == "rounded hills" else hills)[None]


def gains(sharpen, truth, scale, **options):
    """Return each band's gain over bicubic in dB, on block averages of `truth`."""
    coarse = block_means(truth, scale).astype("float32")
    results = sharpen(coarse, scale=scale, model="bicubic"), sharpen(coarse, scale=scale, **options)
    theirs, ours = (np.nanmean((result - truth) ** 2, axis=(1, 2)) for result in results)
    return 10 * np.log10(theirs / ours)


@pytest.mark.parametrize(
    "kind", ["terrain", "temperature", "hills", "rounded hills", "smoothed noise", "plane"]
)
@pytest.mark.parametrize(("model", "scale"), [("fast", 2), ("fast", 3), ("fast", 4), ("best", 6)])
def test_smooth_surfaces_are_no_worse_than_bicubic(sharpen, kind, model, scale):
    assert gains(sharpen, surface(kind), scale, model=model) > -0.1


@pytest.mark.parametrize(("scale", "quality", "start"), [(2, 50, 0), (3, 75, 3), (4, 85, 5)])
def test_sharp_imagery_does_not_pass_for_blurred_after_jpeg(sharpen, scale, quality, start):
    truth = imagery(64 * scale, 64 * scale, 3).astype("float32")
    coarse = through_jpeg(simulate_sensor(truth, scale, BOX), quality)[:, start:, start:]
    results = (sharpen(coarse, model=model, scale=scale) for model in ("bicubic", "fast"))
    assert gain_of(truth[:, start * scale :, start * scale :], *results) > -0.1


def test_heights_stacked_with_imagery_do_not_make_it_pass_for_blurred(sharpen):
    picture = imagery(144, 144, 3).astype(float)
    *together, heights = gains(sharpen, np.concatenate([picture, surface("hills")]), 4)
    assert heights > 0
    assert np.mean(together) > gains(sharpen, picture, 4).mean() - 0.25


def test_smooth_data_keeps_its_mean_and_exact_tiles(sharpen):
    heights = (surface("terrain", 90) + 9000).astype("float32")
    heights[:, 20:30, 40:70] = np.nan
    result = sharpen(heights)
    assert np.nanmean(result, dtype=float) == pytest.approx(np.nanmean(heights, dtype=float))
    assert np.array_equal(sharpen(heights, tile=37), result, equal_nan=True)


@pytest.mark.parametrize(("own", "blur"), [(BOX, 0), (SENSOR, 4), (BOX, 10)])
def test_soft_neighbours_cost_the_sharp_part_of_a_mosaic_little(sharpen, own, blur):
    truth = read(SAMPLE)[:, :256, :256].astype("float32")
    sharp = simulate_sensor(truth, 4, own)
    soft = simulate_sensor(gaussian_filter(truth, (0, blur, blur)), 4, SENSOR)
    mosaic = np.concatenate([sharp, soft[..., ::-1], soft], axis=2)
    result = sharpen(mosaic)
    assert gain_of(truth, sharpen(sharp), result[..., :256]) > -0.15
    bicubic = sharpen(mosaic, model="bicubic")
    assert (
        gain_of(gaussian_filter(truth, (0, blur, blur)), bicubic[..., 512:], result[..., 512:]) > 0
    )
    assert np.array_equal(sharpen(mosaic, tile=37), result)


@pytest.mark.parametrize("scale", [3, 4])
def test_a_soft_drone_plot_is_no_worse_than_bicubic(data, sharpen, scale):
    with rasterio.open(data / "formats" / "uav_multispectral_float_nodata_m10000.tif") as raster:
        truth = raster.read(masked=True).filled(np.nan)[:, :168, :156]
    assert gains(sharpen, truth, scale).min() > -0.1


@pytest.mark.parametrize(
    ("names", "scaling", "options"),
    [
        (["blue", "green", "red", "nir"], None, {}),
        (["coastal", "blue", "green", "red", "nir"], (1e-4, 0), {"scale": 5}),
    ],
)
def test_open_water_is_no_noisier_than_bicubics(sharpen, names, scaling, options):
    scale = options.get("scale", 4)
    pixels = imagery(70, 90)[[0, 0, 1, 2, 3][-len(names) :]]
    lake = np.random.default_rng(0).normal(200, 15, (len(names), 70, 50))
    pixels[..., 40:] = lake
    result, bicubic = (
        sharpen(pixels, names, scaling, model=model, **options).astype(float)
        for model in ("fast", "bicubic")
    )
    ours, theirs = (np.diff(r[..., 43 * scale :]).std(axis=(1, 2)) for r in (result, bicubic))
    assert (ours / theirs).max() < 1.1
    ours, theirs = (np.diff(r[..., : 38 * scale]).std() for r in (result, bicubic))
    assert ours / theirs > 1.2
    np.testing.assert_allclose(result.mean(axis=(1, 2)), pixels.mean(axis=(1, 2)), rtol=1e-3)
    assert np.array_equal(sharpen(pixels, names, scaling, tile=32, **options), result)


def test_water_without_infrared_is_found_by_its_bands_own_noise(sharpen):
    rng = np.random.default_rng(0)
    land = gaussian_filter(rng.normal(size=(90, 120)), 0.7) * 100 + 900
    pixels = land + rng.normal(0, 4, (3, *land.shape))
    pixels[..., 80:] = gaussian_filter(rng.normal(500, 26, (3, 90, 40)), (0, 0.42, 0.42))
    pixels = pixels.astype("float32")
    result, bicubic = sharpen(pixels), sharpen(pixels, model="bicubic")
    ours, theirs = (np.diff(r[..., 86 * 4 :]).std() for r in (result, bicubic))
    assert ours / theirs < 1.1
    ours, theirs = (np.diff(r[..., : 70 * 4]).std() for r in (result, bicubic))
    assert ours / theirs > 1.2
    assert np.array_equal(sharpen(pixels, tile=32), result)


@pytest.mark.parametrize("side", [12, 30])
def test_a_tiny_scene_with_water_keeps_its_mean(sharpen, side):
    pixels = imagery(side, side).astype("float32")
    pixels[..., side // 3 :] = np.random.default_rng(0).normal(200, 15, (4, side, side * 2 // 3))
    result = sharpen(pixels, ["blue", "green", "red", "nir"], (1e-4, 0))
    means = (image.mean(axis=(1, 2), dtype=float) for image in (result, pixels))
    np.testing.assert_allclose(*means, rtol=2e-5)
