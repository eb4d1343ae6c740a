"""The shipped water model, as a raster over a scene."""

import re
import weakref

import numpy as np
import products
import pytest
from affine import Affine
from rasters import SAMPLE, UTM, block_means, blocks, read, write
from scipy import ndimage

import finescale
from finescale.core.base.errors import FinescaleError
from finescale.core.base.feedback import Feedback
from finescale.core.jobs.values import RasterInput
from finescale.core.models.water.pan import refine_shores
from finescale.core.models.water.radiometry import guess_reflectance_gain
from finescale.core.models.water.raster import FRACTION, PROBABILITY, WaterMap
from finescale.core.raster.windows import Window
from finescale.core.sources.scene import open_scene

NAMES = ["blue", "green", "red", "nir"]
PIXELS = read(SAMPLE)[:, 300:461, 230:427]
WATER, LAND = PIXELS[3] < 600, PIXELS[3] > 1500


def opened(path):
    return open_scene(RasterInput(str(path)), Feedback())


def fraction(path, **options):
    with opened(path) as scene:
        water = WaterMap(scene, "cpu", **options)
        return water.read(water.grid.window, [FRACTION]).values[0]


def at(metres):
    return {"transform": UTM["transform"] @ Affine.scale(metres / 10)}


@pytest.mark.parametrize(
    ("pixels", "names"),
    [
        (PIXELS, NAMES),
        (PIXELS / np.float32(10_000), NAMES),
        (PIXELS / np.float32(100), NAMES),
        (PIXELS * 3 + 7000, NAMES),
        (np.uint8(np.minimum(PIXELS / 16, 255)), NAMES),
        (PIXELS[[1, 3]], ["green", "nir"]),
        (PIXELS[3:], None),
    ],
    ids=[
        "times 10,000",
        "reflectance",
        "percent",
        "raw numbers",
        "8 bits",
        "two bands",
        "one band",
    ],
)
def test_the_creek_is_found_in_any_units_and_bands(tmp_path, pixels, names):
    found = fraction(write(tmp_path / "scene.tif", pixels, names)) > 0.5
    assert found[WATER].mean() > 0.85
    assert found[LAND].mean() < 0.005


@pytest.mark.parametrize(
    ("metres", "scale"), [(10, 1), (10, 2), (10, 3), (10, 5), (0.6, 1), (1, 2)]
)
def test_windows_join(tmp_path, metres, scale):
    with opened(write(tmp_path / "scene.tif", PIXELS, NAMES, **at(metres))) as scene:
        water = WaterMap(scene, "cpu", scale)
        whole = water.read(water.grid.window, [FRACTION, PROBABILITY])
        for window in water.grid.window.tiles(88 * scale + 1, 72 * scale - 1):
            part = water.read(window, [FRACTION, PROBABILITY])
            np.testing.assert_allclose(part.values, whole.crop(window).values, atol=1e-4)


def test_fractions_are_the_means_of_the_sub_pixels(tmp_path):
    window = Window(11, 23, 140, 170)
    with opened(write(tmp_path / "scene.tif", PIXELS, NAMES)) as scene:
        water = WaterMap(scene, "cpu")
        native, patch = water.read_native(window), water.read(window, [FRACTION, PROBABILITY])
    np.testing.assert_allclose(block_means(native.fine[None], 4)[0], patch.values[0], atol=1e-5)
    np.testing.assert_array_equal(native.probability, patch.values[1])


@pytest.mark.parametrize("radius", [11, 15])
def test_a_pond_of_a_few_pixels_gets_its_area(tmp_path, radius):
    rows, columns = np.mgrid[:512, :512]
    cover = block_means((np.hypot(rows - 250, columns - 261) < radius)[None], 8)
    land = np.array([300, 600, 400, 3200])[:, None, None]
    land = land * np.random.default_rng(0).normal(1, 0.04, (64, 64))
    pixels = land + cover * (np.array([250, 350, 250, 200])[:, None, None] - land)
    found = fraction(write(tmp_path / "pond.tif", np.uint16(pixels), NAMES, **at(30)))
    assert found.sum() == pytest.approx(cover.sum(), rel=0.15)


@pytest.mark.parametrize(
    ("spectrum", "share"), [((300, 450, 250, 120), 1), ((300, 600, 400, 3200), 0)]
)
def test_water_may_be_everything_or_absent(tmp_path, spectrum, share):
    pixels = np.array(spectrum)[:, None, None] + np.random.default_rng(0).normal(0, 12, (4, 70, 50))
    found = fraction(write(tmp_path / "even.tif", np.float32(pixels / 10_000), NAMES))
    assert found.mean() == pytest.approx(share, abs=0.01)


@pytest.mark.parametrize("metres", [10, 0.5])
def test_fill_is_unseen_and_makes_no_water(tmp_path, metres):
    pixels = PIXELS.copy()
    pixels[:, :37, :45] = 0
    found = fraction(write(tmp_path / "scene.tif", pixels, NAMES, nodata=0, **at(metres)))
    np.testing.assert_array_equal(np.isnan(found), pixels[0] == 0)
    assert np.nansum(found[:45, :53]) < 3


def test_sub_metre_pixels_give_the_water_of_their_averages(tmp_path):
    coarse = fraction(write(tmp_path / "coarse.tif", PIXELS, NAMES, **at(2)), scale=4)
    fine = fraction(write(tmp_path / "fine.tif", blocks(PIXELS, 4), NAMES, **at(0.5)))
    assert np.mean((coarse > 0.5) != (fine > 0.5)) < 0.005


@pytest.mark.parametrize("shape", [(1, 1), (3, 90)])
def test_a_tiny_raster_is_mapped(tmp_path, shape):
    pixels = PIXELS[:, : shape[0], : shape[1]]
    assert fraction(write(tmp_path / "tiny.tif", pixels, NAMES), scale=3).size == 9 * pixels[0].size


def disc(row, column):
    rows, columns = np.mgrid[:96, :96]
    return np.float32(np.clip(0.5 + (11 - np.hypot(rows - row, columns - column)) / 3, 0, 1))


@pytest.mark.parametrize("contrast", [-3000, 0.05])
def test_a_pan_band_moves_a_shore_towards_the_truth(contrast):
    true, estimate = disc(47, 50), disc(48, 48.5)
    noise = np.random.default_rng(0).normal(3, 0.05, (48, 48))
    pan = np.float32(contrast * (block_means(true[None], 2)[0] + noise))
    refined = refine_shores(estimate, pan)
    assert np.sum((refined > 0.5) != (true > 0.5)) < 0.7 * np.sum((estimate > 0.5) != (true > 0.5))
    assert not refined[:30].any()


@pytest.mark.parametrize("value", [0, 700, np.nan])
def test_a_pan_band_that_shows_nothing_moves_no_shore(value):
    refined = refine_shores(disc(48, 48), np.full((48, 48), value, np.float32))
    np.testing.assert_allclose(refined, disc(48, 48), atol=0.01)


def read_checking_that_tiles_join(water, rows, columns):
    whole = water.read(water.grid.window, [FRACTION])
    for window in water.grid.window.tiles(rows, columns):
        part = water.read(window, [FRACTION])
        np.testing.assert_allclose(part.values, whole.crop(window).values, atol=1e-3)
    return whole


def test_a_landsat_product_gives_its_pan_band_and_windows_still_join(tmp_path):
    def write_band(path, pixels, metres):
        write(path, pixels, **at(metres))

    mtl = products.landsat(tmp_path, write_band, 7, "ETM", collection=1, level=1)
    without = fraction(mtl)
    # In pan, the lakes reach half a pixel further east.
    wet = blocks(products.WATER[None], 2)
    pan = mtl.with_name(mtl.name.replace("MTL.txt", "B8.TIF"))
    write_band(pan, np.uint8(np.where(wet | np.roll(wet, 1, 2), 20, 90)), 15)
    text = re.sub(r"(.*_BAND_)1( = .*\n)", r"\g<0>\g<1>8\2", mtl.read_text())
    mtl.write_text(re.sub(r"(BAND_8 = .*)B1", r"\1B8", text))
    with opened(mtl) as scene:
        water = WaterMap(scene, "cpu")
        whole = read_checking_that_tiles_join(water, 22, 29)
    assert "pan band" in water.description
    assert np.all(whole.values[0, 35:43, 16] > without[35:43, 16] + 0.05)


def test_a_stack_gives_its_pan_band_and_windows_still_join(tmp_path):
    fine = PIXELS[:, :160, :196]
    sharp = fraction(write(tmp_path / "fine.tif", fine[:, 1:, 1:], NAMES, **at(15)))
    # The first real pixels are cut by the edge.
    repeated = blocks(np.uint16(block_means(fine, 2)), 2)[:, 1:, 1:]
    stack = np.concatenate([repeated, fine[3:, 1:, 1:]])
    without = fraction(write(tmp_path / "bands.tif", repeated, NAMES, **at(15)))
    with opened(write(tmp_path / "stack.tif", stack, [*NAMES, "pan"], **at(15))) as scene:
        water = WaterMap(scene, "cpu")
        whole = read_checking_that_tiles_join(water, 71, 103)
    assert "pan band" in water.description
    ours, theirs = (np.sum((each > 0.5) != (sharp > 0.5)) for each in (whole.values[0], without))
    assert ours < 0.95 * theirs


@pytest.mark.parametrize(
    ("times", "order", "least_iou"),
    [(3, 0, 0.98), (2, 1, 0.95), (3, 3, 0.97)],
    ids=["nearest", "bilinear", "cubic"],
)
def test_enlarged_imagery_is_mapped_in_its_sensors_pixels(tmp_path, times, order, least_iou):
    zoom = (1, times, times)
    large = ndimage.zoom(PIXELS, zoom, order=order, grid_mode=True, mode="nearest")
    with opened(write(tmp_path / "large.tif", large, NAMES, **at(30 / times))) as scene:
        water = WaterMap(scene, "cpu")
        found = water.read(water.grid.window, [FRACTION]).values[0] > 0.5
    assert water.pixels.enlargement == times
    expected = fraction(write(tmp_path / "a.tif", PIXELS, NAMES, **at(30)), scale=times) > 0.5
    assert (found & expected).sum() / (found | expected).sum() > least_iou


def test_smooth_ground_in_a_known_sensors_pixels_is_not_taken_for_enlarged(tmp_path):
    smooth = ndimage.gaussian_filter(PIXELS, (0, 2, 2))
    with opened(write(tmp_path / "sentinel2.tif", smooth, ["B2", "B3", "B4", "B8"])) as scene:
        assert (scene.sensor, WaterMap(scene, "cpu").pixels.enlargement) == ("Sentinel-2", 1)


def test_a_map_frees_its_pixels_without_waiting_for_the_garbage_collector():
    with opened(SAMPLE) as scene:
        pixels = weakref.ref(WaterMap(scene, "cpu").pixels)
    assert pixels() is None


def test_real_imagery_is_not_taken_for_enlarged(data):
    for path in [*data.glob("lakes/*.tif"), *data.glob("water/c*[257].tif")]:
        with opened(path) as scene:
            assert WaterMap(scene, "cpu").pixels.enlargement == 1, path.name


def test_featureless_land_is_not_water_in_one_band_of_raw_numbers(tmp_path):
    rows, columns = np.mgrid[:256, :256]
    lake = np.hypot(rows - 100, columns - 140) < 7
    nir = 0.3 - 0.28 * ndimage.gaussian_filter(np.float32(lake), 0.5)
    raw = (np.random.default_rng(0).normal(nir, 0.002) + 0.2) / 2.75e-5
    found = fraction(write(tmp_path / "a.tif", np.uint16(raw[None]), **at(30))) > 0.5
    assert found[100, 140]
    assert not found[~ndimage.binary_dilation(lake)].any()


def test_a_hazy_pond_in_aerial_imagery_is_found(data):
    found = fraction(data / "train" / "naip_long_beach_2020_47.tif") > 0.5
    assert found[118:148, 150:250].mean() > 0.9
    assert not found[:80].any()


def test_real_lakes_are_found_in_one_band_of_raw_numbers(data, tmp_path):
    source = data / "lakes" / "landsat_suwalki_poland.tif"
    raw = np.uint16((np.nan_to_num(read(source)[3:4], nan=0.2) + 0.2) / 2.75e-5)
    lone, whole = fraction(write(tmp_path / "a.tif", raw, **at(30))) > 0.5, fraction(source) > 0.5
    assert (lone & whole).sum() / (lone | whole).sum() > 0.9


def test_a_picture_whose_near_infrared_is_given_has_no_other_known_band(tmp_path):
    picture = np.uint8(np.minimum(PIXELS[[3, 2, 1]] / 16, 255))
    with opened(write(tmp_path / "a.tif", picture, photometric="RGB")) as scene:
        assert WaterMap(scene, "cpu", roles={"nir": 0}).roles == {"nir": 0}
        assert WaterMap(scene, "cpu", roles={"nir": 0, "green": 2}).roles == {"green": 2, "nir": 0}


def test_unknown_bands_are_asked_for(tmp_path):
    path = write(tmp_path / "scene.tif", PIXELS[2:])
    with pytest.raises(FinescaleError, match="which one is nir"):
        fraction(path)
    assert (fraction(path, roles={"nir": 1}) > 0.5)[WATER].mean() > 0.85


@pytest.mark.parametrize(
    ("gain", "offset", "expected"),
    [
        (1, 0, 1e-4),
        (1e-4, 0, 1),
        (0.01, 0, 0.01),
        (0.01, 30, None),
        (1, 1000, None),
        (5, 5000, None),
        (0.25, 0, None),
    ],
)
def test_only_plain_reflectance_is_taken_for_it(gain, offset, expected):
    pixels = np.float32(PIXELS.reshape(4, -1)) * gain + offset
    assert guess_reflectance_gain(pixels, NAMES) == expected


@pytest.mark.parametrize("factor", [1, 2.5], ids=["overshoot", "10 bits"])
def test_small_raw_numbers_are_not_taken_for_a_scene_of_dark_water(tmp_path, factor):
    raw = np.float32([*PIXELS, 0.4 * PIXELS[3] + PIXELS[2] * ~WATER]) / 25 * factor
    raw[:, 80, 100] = 290 * factor
    found = fraction(write(tmp_path / "a.tif", raw, [*NAMES, "swir1"])) > 0.5
    assert found[WATER].mean() > 0.85
    assert found[LAND].mean() < 0.005


def test_a_sharpened_scene_keeps_its_ponds(data, tmp_path):
    source = data / "lakes" / "landsat7_raleigh_nc.tif"
    sharp = finescale.superresolve(source, tmp_path / "sharp.tif", scale=2).output
    before, after = fraction(source) > 0.5, block_means(fraction(sharp)[None], 2)[0] > 0.5
    assert (before & after).sum() / (before | after).sum() > 0.9


@pytest.mark.parametrize("name", ["snow", "airport"])
def test_snow_and_shadows_are_not_water(data, name):
    assert not (fraction(data / "cases" / "shadows_snow" / f"{name}.tif") > 0.5).any()


def test_cloud_that_no_band_flags_is_unseen(data):
    clear, cloudy = (fraction(data / f"cases/cloud_roi/{name}.tif") for name in ("clear", "cloud"))
    assert np.isnan(cloudy[: -len(clear)]).mean() > 0.98
    assert np.isnan(clear).mean() < 0.02
    assert np.mean((cloudy[-len(clear) :] > 0.5) != (clear > 0.5)) < 0.002
