"""Guided sharpening on synthetic ground, whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
import rasterio
import torch
from affine import Affine
from rasterio.crs import CRS
from rasterio.warp import Resampling, calculate_default_transform, reproject
from scipy import ndimage

import finescale
from finescale.core.base.errors import FinescaleError
from finescale.core.base.feedback import Feedback
from finescale.core.models.catalogue import load_model
from finescale.core.models.guided import GUIDED_FILE, is_guided_file
from finescale.core.networks.architectures.guided.filters import filter_each
from finescale.core.raster.base import Cropped
from finescale.core.raster.grid import Grid
from finescale.core.raster.in_memory import ArrayRaster
from finescale.core.raster.windows import Window
from finescale.core.superres.degradation import BOX_MTF
from finescale.core.superres.degraded import Degraded
from finescale.core.superres.guided.sharpened import Sharpened, SharpenedError, sensor_for
from finescale.core.superres.superresolved import SuperResolved
from finescale.core.training.guided.pairs import shifted

SIDE = 192
MIXING = [[300, 100, -50], [-80, 200, 150]]
GRID = Grid(SIDE, SIDE, Affine(10, 0, 500_000, 0, -10, 5_000_000), CRS.from_epsg(32633))


def ground(seed):
    """Return two bands and a guide of three, which mix the same fields and texture."""
    rng = np.random.default_rng(seed)
    owners = ndimage.distance_transform_edt(rng.random((SIDE, SIDE)) > 0.01, return_indices=True)[1]
    fields = rng.normal(0, 1, (3, SIDE, SIDE))[:, owners[0], owners[1]]
    layers = ndimage.gaussian_filter(fields + rng.normal(0, 0.3, fields.shape), (0, 0.6, 0.6))
    bands = np.tensordot(MIXING, layers, 1) + 3000
    bands += rng.normal(0, 8, bands.shape)
    return bands.astype(np.float32), (layers * 0.01 + 0.2).astype(np.float32)


TRUTH, GUIDE = ground(0)


def pixels(raster):
    return ArrayRaster.of(raster).values


def degraded(ratio=2, truth=TRUTH, mtf=0.3):
    return ArrayRaster.of(Degraded(ArrayRaster(truth, GRID), ratio, mtf))


def sharpened(guide=GUIDE, ratio=2, grid=GRID, coarse=None, **options):
    coarse = coarse or degraded(ratio)
    return Sharpened(coarse, ArrayRaster(guide, grid), ratio, Feedback(), "cpu", **options)


def unguided(ratio=2):
    model = load_model("fast", None, ratio, "cpu")
    return pixels(SuperResolved(degraded(ratio), model, ratio, Feedback()))


def gain(estimate, baseline, where=np.s_[:]):
    ours, theirs = (np.nanmean((each - TRUTH)[where] ** 2) for each in (estimate, baseline))
    return 10 * np.log10(theirs / ours)


def moved(rows, columns):
    at = np.indices((SIDE, SIDE), float)
    at = at[0] - rows, at[1] - columns
    return np.stack([ndimage.map_coordinates(band, at, order=5, mode="reflect") for band in GUIDE])


@pytest.mark.parametrize("ratio", [2, 3, 6])
def test_the_result_beats_fast_and_degrades_back_to_the_input(ratio):
    result, coarse = pixels(sharpened(ratio=ratio)), degraded(ratio).values
    assert gain(result, unguided(ratio)) > 6
    assert np.std(degraded(ratio, result).values - coarse) < 0.01 * coarse.std()


def test_the_units_of_the_guide_do_not_matter():
    other = GUIDE * np.float32([1e4, -3, 1e-3])[:, None, None]
    np.testing.assert_allclose(pixels(sharpened(other)), pixels(sharpened()), atol=1)


@pytest.mark.parametrize("count", [1, 7])
def test_a_guide_may_have_any_number_of_bands(count):
    rng = np.random.default_rng(1)
    extra = rng.normal(0, 1, (count - 1, SIDE, SIDE)).astype(np.float32)
    result = pixels(sharpened(np.concatenate([extra, TRUTH[:1]])))
    assert gain(result, unguided(), np.s_[0]) > 6


@pytest.mark.parametrize("shift", [(0.5, -0.3), (-3.2, 5.6)])
def test_a_shift_is_found_to_a_tenth_of_a_pixel(shift):
    result = sharpened(moved(*shift))
    assert result.fit.shift == pytest.approx(shift, abs=0.1)
    assert gain(pixels(result), unguided(), np.s_[:, 12:-12, 12:-12]) > 6


@pytest.mark.parametrize(("order", "loss"), [(1, 0.75), (3, 0.5)])
def test_a_guide_that_was_interpolated_half_way_loses_little(order, loss):
    noise = np.random.default_rng(2).normal(0, 25, TRUTH.shape).astype(np.float32)
    coarse = degraded(truth=TRUTH + noise)
    plain, resampled = (
        sharpened(g, coarse=coarse) for g in (GUIDE, shifted(GUIDE, (0.5, -0.5), order))
    )
    assert [spectrum.fraction for spectrum in plain.fit.spectra] == [0, 0]
    assert [spectrum[1:] for spectrum in resampled.fit.spectra] == [(0.5, order)] * 2
    # The noise stands for a band's own detail, which leaves real gains at about 10 dB.
    assert gain(pixels(resampled) - noise, pixels(plain) - noise, np.s_[:, 2:-2, 2:-2]) > -loss


@pytest.mark.parametrize("ratio", [2, 3])
def test_a_block_average_is_not_taken_for_a_blurred_sensor(ratio):
    coarse = degraded(ratio, mtf=1)
    result = sharpened(ratio=ratio, coarse=coarse)
    assert (result.fit.mtf, sharpened(ratio=ratio).fit.mtf) == (BOX_MTF, 0.3)
    assert gain(pixels(result), pixels(sharpened(ratio=ratio))) > -1
    assert np.std(degraded(ratio, pixels(result), 1).values - coarse.values) < 0.01 * TRUTH.std()


def test_a_shift_may_vary_across_the_scene():
    ramp = np.linspace(-0.8, 0.8, SIDE)
    field = sharpened(moved(ramp[None], ramp[:, None] / 2)).fit.field
    points = np.array([[40, 40], [40, 150], [96, 96], [150, 40]])
    expected = np.c_[ramp[points[:, 1]], ramp[points[:, 0]] / 2]
    np.testing.assert_allclose(field.at(points), expected, atol=0.1)


def test_a_guide_may_be_in_another_crs():
    bounds = rasterio.transform.array_bounds(SIDE, SIDE, GRID.transform)
    crs = CRS.from_epsg(32632)
    transform, width, height = calculate_default_transform(
        GRID.crs, crs, SIDE, SIDE, *bounds, resolution=4
    )
    warped = np.full((3, height, width), np.nan, np.float32)
    reproject(
        GUIDE, warped, src_transform=GRID.transform, src_crs=GRID.crs, dst_transform=transform,
        dst_crs=crs, dst_nodata=np.nan, resampling=Resampling.lanczos,
    )  # fmt: skip
    result = pixels(sharpened(warped, grid=Grid(height, width, transform, crs)))
    assert gain(result, unguided(), np.s_[:, 16:-16, 16:-16]) > 5


@pytest.mark.parametrize("guide", [ground(1)[1], GUIDE * 0, GUIDE * np.nan])
def test_a_useless_guide_gives_the_unguided_result(guide):
    np.testing.assert_allclose(pixels(sharpened(guide)), unguided(), atol=0.01)


def test_beyond_a_partial_guide_the_result_is_unguided_with_no_seam():
    result = pixels(sharpened(GUIDE[:, :, :101], grid=replace(GRID, width=101)))
    fast = unguided()
    np.testing.assert_allclose(result[..., 108:], fast[..., 108:], atol=0.01)
    assert gain(result, fast, np.s_[..., :92]) > 6
    assert min(gain(result, fast, np.s_[..., column]) for column in range(92, 108)) > -0.5


def test_a_pond_that_only_the_guide_has_stays_out():
    distance = np.hypot(*(np.indices((SIDE, SIDE)) - 90))
    pond = ndimage.gaussian_filter((distance < 9).astype(np.float32), 0.6)
    result = pixels(sharpened(GUIDE + pond * (0.15 - GUIDE)))
    assert gain(result, unguided(), np.s_[:, distance < 12]) > -0.5


@pytest.mark.parametrize(("ratio", "radius"), [(2, 2), (2, 9), (3, 6)])
def test_the_outlines_of_planted_ponds_do_not_leak(ratio, radius):
    distance = np.hypot(*(np.indices((SIDE, SIDE)) % 47 - 23))
    ponds = ndimage.gaussian_filter((distance <= radius).astype(np.float32), 0.5)
    result = pixels(sharpened(GUIDE + ponds * (0.17 - GUIDE), ratio))
    imported = -3 * np.sum(MIXING, axis=1)[:, None, None] * ponds
    outlines = imported - ndimage.gaussian_filter(imported, (0, ratio / 2, ratio / 2))
    assert abs(np.sum((result - TRUTH) * outlines) / np.sum(outlines**2)) < 0.02
    assert gain(result, unguided(ratio), np.s_[:, distance > radius + 4 * ratio]) > 6


def test_a_guide_that_is_mostly_other_ground_is_used_where_it_is_not():
    guide = np.where(np.arange(SIDE) < 64, GUIDE, ground(1)[1])
    result, fast = pixels(sharpened(guide)), unguided()
    assert gain(result, fast, np.s_[..., :56]) > 6
    assert gain(result, fast, np.s_[..., 72:]) > -0.1


def test_fast_does_not_run_where_the_guide_fits(monkeypatch):
    monkeypatch.setattr("finescale.core.superres.guided.sharpened.load_model", None)
    assert np.isfinite(pixels(sharpened())).all()


@pytest.mark.parametrize("ratio", [2, 3])
def test_training_and_inference_filter_alike(ratio):
    sensor, generator = sensor_for(ratio, 0.3), torch.Generator().manual_seed(0)
    image = torch.randn(2, 1, 16 * ratio, 24 * ratio, generator=generator)
    kernels = torch.randn(2, 1, 7, 7, generator=generator)

    def filtered():
        fine = filter_each(image, kernels)
        return sensor.enlarge(sensor.degrade(fine)) + sensor.from_quarters(sensor.to_quarters(fine))

    expected = filtered()
    with torch.no_grad():
        torch.testing.assert_close(filtered(), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("ratio", [2, 3])
def test_pixels_depend_on_neither_window_nor_tile(ratio):
    coarse, guide = degraded(ratio), moved(0.4, np.linspace(0, 1, SIDE)[:, None])
    coarse.values[0, 20:27, 30:50] = guide[:, 120:150, 20:60] = np.nan
    whole = pixels(sharpened(guide, ratio, coarse=coarse))
    window = Window(33, 51, 171, 140)
    part = sharpened(guide, ratio, coarse=coarse, tile=24).read(window, [1, 0]).with_nan()
    np.testing.assert_allclose(part[::-1], whole[(..., *window.slices)], rtol=2e-7)
    gaps = np.isnan(coarse.values).repeat(ratio, 1).repeat(ratio, 2)
    np.testing.assert_array_equal(np.isnan(whole), gaps)


def test_pixels_beside_a_mask_and_at_the_edges_are_still_guided():
    truth = TRUTH.copy()
    truth[:, 60:100, 60:100] = np.nan
    result, fast = pixels(sharpened(coarse=degraded(2, truth))), unguided()
    assert gain(result, fast, np.s_[:, 57:103, 57:103]) > 2
    assert gain(result, fast, np.s_[:, :3]) > 4


def inner_part(ratio):
    """Return the degraded bands without two pixels on each side, and the truth there."""
    coarse, side = degraded(ratio), SIDE // ratio
    inner = ArrayRaster.of(Cropped(coarse, Window(2, 2, side - 2, side - 2)))
    return inner, TRUTH[:, 2 * ratio : -2 * ratio, 2 * ratio : -2 * ratio]


def rim_error(result, truth):
    errors = np.square(pixels(result) - truth)
    errors[:, 3:-3, 3:-3] = np.nan
    return np.sqrt(np.nanmean(errors))


@pytest.mark.parametrize("ratio", [2, 6])
def test_a_guide_that_goes_on_beyond_the_scene_improves_its_edges(ratio):
    coarse, truth = inner_part(ratio)
    cut = GUIDE[:, 2 * ratio : -2 * ratio, 2 * ratio : -2 * ratio]
    larger = sharpened(ratio=ratio, coarse=coarse)
    equal = sharpened(cut, ratio, larger.grid, coarse)
    assert rim_error(larger, truth) < 0.7 * rim_error(equal, truth)
    window = Window(0, 41, 90, 150)
    part = sharpened(ratio=ratio, coarse=coarse, tile=24).read(window, [0, 1]).values
    np.testing.assert_allclose(part, pixels(larger)[(..., *window.slices)], rtol=2e-7)


def test_a_cloud_just_beyond_the_scene_stays_out():
    coarse, truth = inner_part(3)
    cloudy = np.pad(GUIDE[:, 6:-6, 6:-6], ((0, 0), (6, 6), (6, 6)), constant_values=0.4)
    larger = sharpened(cloudy, 3, coarse=coarse)
    equal = sharpened(GUIDE[:, 6:-6, 6:-6], 3, larger.grid, coarse)
    assert rim_error(larger, truth) < 1.1 * rim_error(equal, truth)


def test_16_bits_change_the_result_by_far_less_than_its_error(monkeypatch):
    results = []
    for dtype in (torch.float32, torch.bfloat16):
        monkeypatch.setattr("finescale.core.models.guided.inference_dtype", lambda _, d=dtype: d)
        results.append(pixels(sharpened()))
    assert 0 < np.std(results[1] - results[0]) < 0.05 * np.std(results[0] - TRUTH)


def test_conserve_keeps_the_mean_of_each_block():
    means = pixels(sharpened(conserve=True)).reshape(2, SIDE // 2, 2, -1, 2).mean((2, 4))
    np.testing.assert_allclose(means, degraded().values, atol=0.01)


@pytest.mark.parametrize("guide", [GUIDE, GUIDE * np.nan])
def test_the_expected_error_covers_most_pixels(guide):
    result = sharpened(guide)
    assert 0.8 < np.mean(np.abs(pixels(result) - TRUTH) <= pixels(SharpenedError(result))) < 0.99


@pytest.mark.parametrize("shape", [(1, 1), (3, 8)])
def test_a_tiny_raster_is_enlarged(shape):
    coarse = ArrayRaster(TRUTH[:, : shape[0], : shape[1]], Grid(*shape, GRID.coarser(2).transform))
    assert np.isfinite(pixels(sharpened(coarse=coarse))).all()


def test_train_adapts_the_guided_model(tmp_path):
    scene, model = tmp_path / "scene.tif", tmp_path / "mine.safetensors"
    options = {"dtype": "float32", "transform": GRID.transform, "crs": GRID.crs}
    with rasterio.open(scene, "w", "GTiff", SIDE, 60, 3, **options) as file:
        file.write(GUIDE[:, :60])
    with pytest.raises(FinescaleError, match="leave out WIDTH"):
        finescale.train(input=str(scene), output=str(model), start_from="guided", width=8)
    result = finescale.train(input=str(scene), output=str(model), start_from="guided", steps=3)
    assert result.steps == 3
    assert is_guided_file(model)
    assert not is_guided_file(GUIDED_FILE.with_name("fast_x2.safetensors"))
    assert sharpened(model_file=str(model)).model.name == "mine"
    assert not list(tmp_path.glob("*.checkpoint"))
