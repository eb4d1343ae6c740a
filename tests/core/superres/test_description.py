"""The output is described, masked and placed as its input was."""

import hashlib

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer
from rasters import blocks, imagery, read, validity, write

import finescale
from finescale.core.jobs.values import RasterInput
from finescale.core.models.catalogue import shipped_file
from finescale.core.sources.reader import open_raster

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
RGBA = ["red", "green", "blue", "alpha"]


def sharpened(source, **options):
    return finescale.superresolve(source, source.with_name("out.tif"), **options).output


def eight_bit(bands):
    return (imagery(90, 100, bands) // 12).clip(1, 255).astype("uint8")


def footprint():
    return np.hypot(*np.indices((90, 100)) - 45.0) < 40


@pytest.mark.parametrize("cog", [False, True])
def test_names_colours_scales_and_tags_carry_over(tmp_path, cog):
    names, colours = ["bleu é", "<green>", "red", "nir"], ["blue", "green", "red", "undefined"]
    source = write(tmp_path / "in.tif", imagery(), names, colours)
    with rasterio.open(source, "r+") as raster:
        raster.scales, raster.offsets = [2.75e-5] * 4, [-0.2, -0.2, -0.1, 0]
        raster.units = ["reflectance"] * 4
        raster.update_tags(ACQUIRED="2019-06-01")
        raster.update_tags(2, WAVELENGTH="560", STATISTICS_MAXIMUM="1")
    with rasterio.open(source) as before, rasterio.open(sharpened(source, cog=cog)) as after:
        for name in ("descriptions", "colorinterp", "scales", "offsets", "units", "dtypes", "crs"):
            assert getattr(after, name) == getattr(before, name)
        assert (after.bounds, after.nodata) == (before.bounds, None)
        carried = {k: v for k, v in after.tags(2).items() if not k.startswith("FINESCALE_")}
        assert carried == {"WAVELENGTH": "560"}
        tags = after.tags()
    weights = hashlib.sha256(shipped_file("fast", 4).read_bytes()).hexdigest()
    assert "estimate" in tags["FINESCALE_ESTIMATE"]
    assert tags.items() >= {
        ("ACQUIRED", "2019-06-01"),
        ("FINESCALE_MODEL", "fast"),
        ("FINESCALE_WEIGHTS_SHA256", weights),
        ("FINESCALE_SCALE", "4"),
        ("FINESCALE_SOURCE", "in.tif"),
        ("FINESCALE_VERSION", finescale.__version__),
    }


@pytest.mark.parametrize(
    "transform",
    [Affine(10, 0, 5e5, 0, 10, 4e6), Affine(8, 3, 5e5, 2, -9, 4e6), Affine(0.3, 0, 7, 0, -0.7, 9)],
)
@pytest.mark.parametrize("area_or_point", ["Area", "Point"])
def test_corners_stay_where_they_were(tmp_path, transform, area_or_point):
    source = write(tmp_path / "in.tif", imagery(20, 30), transform=transform)
    with rasterio.open(source, "r+") as raster:
        raster.update_tags(AREA_OR_POINT=area_or_point)
    with rasterio.open(source) as before, rasterio.open(sharpened(source, scale=3)) as after:
        for x, y in ((0, 0), (30, 0), (30, 20)):
            expected = before.transform @ (x, y)
            assert after.transform @ (3 * x, 3 * y) == pytest.approx(expected, abs=1e-7, rel=0)


def test_a_crs_that_geotiff_keys_cannot_hold_survives(tmp_path):
    crs = "+proj=ob_tran +o_proj=longlat +o_lat_p=39.25 +o_lon_p=0 +lon_0=18 +datum=WGS84"
    source = write(tmp_path / "in.tif", imagery(20, 30), crs=crs)
    with rasterio.open(source) as before, rasterio.open(sharpened(source)) as after:
        assert after.crs == before.crs


def test_control_points_are_rescaled(tmp_path):
    points = [GroundControlPoint(r, c, 10 + c / 99, 50 - r / 99) for r in (0, 20) for c in (0, 30)]
    placement = {"gcps": points, "crs": "EPSG:4326", "transform": None}
    with rasterio.open(
        sharpened(write(tmp_path / "in.tif", imagery(20, 30), **placement))
    ) as after:
        moved, crs = after.gcps
    assert crs == "EPSG:4326"
    assert [(p.row, p.col, p.x, p.y) for p in moved] == [
        (4 * p.row, 4 * p.col, p.x, p.y) for p in points
    ]


def test_rpcs_are_rescaled(tmp_path):
    one, east, south = np.eye(20)[:3] * [[1], [1], [-1]]
    offsets = {"height_off": 0, "lat_off": 50, "long_off": 10, "line_off": 10, "samp_off": 15}
    scales = {"height_scale": 1, "lat_scale": 1, "long_scale": 1, "line_scale": 9, "samp_scale": 15}
    terms = {"line_num": south, "samp_num": east, "line_den": one, "samp_den": one}
    rpcs = RPC(**offsets, **scales, **{f"{k}_coeff": v.tolist() for k, v in terms.items()})
    source = write(tmp_path / "in.tif", imagery(20, 30), rpcs=rpcs, crs=None, transform=None)
    with rasterio.open(sharpened(source)) as after:
        places = [RPCTransformer(r).rowcol(10.3, 50.2, op=float) for r in (rpcs, after.rpcs)]
    np.testing.assert_allclose(places[1], np.multiply(places[0], 4))


def test_an_unplaced_picture_covers_what_qgis_draws_for_it(tmp_path):
    source = write(tmp_path / "in.png", eight_bit(3), driver="PNG", crs=None, transform=None)
    with rasterio.open(sharpened(source)) as after:
        assert (after.crs, after.bounds) == (None, (0, -90, 100, 0))


@pytest.mark.parametrize("cog", [False, True])
def test_a_mask_band_stays_on_the_same_ground(tmp_path, cog):
    output = sharpened(write(tmp_path / "in.tif", eight_bit(3), mask=footprint()), cog=cog)
    assert (validity(output) == blocks(footprint(), 4)).all()
    assert (validity(output, overview_level=0) == blocks(footprint(), 2)).all()


def test_alpha_is_copied_and_hides_what_it_hid(tmp_path):
    results = []
    for hidden in (0, 255):
        pixels = np.where(footprint(), eight_bit(4), hidden).astype("uint8")
        pixels[3] = footprint() * 255
        pixels[3, 45, 45] = 128
        results.append(read(sharpened(write(tmp_path / "in.tif", pixels, colours=RGBA))))
    assert np.array_equal(*results)
    assert np.array_equal(results[0][3], blocks(pixels[3], 4))
    assert (validity(tmp_path / "out.tif")[:3] == blocks(footprint(), 4)).all()


def test_leaving_out_alpha_keeps_its_mask(tmp_path):
    pixels = eight_bit(4)
    pixels[3] = footprint() * 255
    output = sharpened(write(tmp_path / "in.tif", pixels, colours=RGBA), bands=[3, 1])
    assert (validity(output) == blocks(footprint(), 4)).all()


def test_near_infrared_tagged_as_alpha_is_sharpened_as_data(tmp_path):
    clean = write(tmp_path / "in.tif", eight_bit(4), colours=[*RGBA[:3], "undefined"])
    expected = read(sharpened(clean))
    output = sharpened(write(tmp_path / "in.tif", eight_bit(4), colours=RGBA))
    assert np.array_equal(read(output), expected)
    assert validity(output).all()


def test_a_collar_of_untagged_zeros_does_not_darken_the_scene(tmp_path):
    pixels = imagery(90, 100) * footprint()
    expected = read(sharpened(write(tmp_path / "in.tif", pixels, nodata=0)))
    result = read(sharpened(write(tmp_path / "in.tif", pixels)))
    assert np.abs(result.astype(int) - expected).max() <= 1
    assert not result[:, ~blocks(footprint(), 4)].any()


def test_every_awkward_file_keeps_its_ground_mask_and_means(data, tmp_path):
    skipped = ("nlcd_paletted.tif", ".hdr", ".msk", ".xml")
    files = [f for f in (data / "formats").glob("*.*") if not f.name.endswith(skipped)]
    assert len(files) > 20
    for file in files:
        with rasterio.open(file) as raster:
            # The few large files would take the network most of this test's time.
            model = "bicubic" if raster.height * raster.width > 10**6 else "fast"
        output = finescale.superresolve(file, tmp_path / "out.tif", model, scale=2).output
        with open_raster(RasterInput(str(file))) as a, open_raster(RasterInput(output)) as b:
            before, after = (r.read(r.grid.window, r.data_bands) for r in (a, b))
        assert (a.grid.crs, a.encoding.dtype) == (b.grid.crs, b.encoding.dtype), file
        assert (b.grid.affine @ Affine.scale(2)).almost_equals(a.grid.affine), file
        assert np.array_equal(after.mask, blocks(before.mask, 2)), file
        means = (np.nanmean(patch.with_nan(float), axis=(1, 2)) for patch in (after, before))
        np.testing.assert_allclose(*means, rtol=1e-3, err_msg=file.name)
