"""What `open_scene` understands of a raster: sensor, bands, reflectance, date and masks."""

import html
import json
import shutil

import numpy as np
import pytest
import rasterio
import rasterio.warp
from affine import Affine
from file_names import allowed_name
from PIL import Image
from rasters import Recorder, imagery, read, write

import finescale
from finescale.core.base.errors import FinescaleError
from finescale.core.jobs.imagery import SENSOR_CHOICES, SceneOptions
from finescale.core.jobs.values import RasterInput
from finescale.core.sources.roles import as_reflectance, find_band, require_band
from finescale.core.sources.scene import open_scene
from finescale.core.sources.sensors.names import parse_name
from finescale.core.sources.sensors.table import SENSORS


def opened(path, feedback=None, mask_clouds=True, **options):
    given = RasterInput(str(path))
    return open_scene(given, feedback or Recorder(), SceneOptions(**options), mask_clouds)


def reflectance(roles):
    """Return real top-of-atmosphere reflectance for these roles, made up from four real bands."""
    blue, green, red, nir = imagery(120, 120) / 1e4
    bands = {"blue": blue, "green": green, "red": red, "nir": nir, "coastal": blue + 0.02}
    bands |= {"swir16": 0.4 * nir + red, "swir22": 0.1 * nir + red, "pan": (green + red) / 2}
    bands |= {"rededge": 0.3 * nir + 0.7 * red, "lwir": blue, "other": green}
    return np.stack([bands[role] for role in roles.split()])


def stack(path, roles, names=None, size=10, gain=1e-4, offset=0.0, **profile):
    pixels = np.rint((reflectance(roles) - offset) / gain).astype(np.uint16)
    transform = Affine(size, 0, 500_000, 0, -size, 4_100_000)
    return write(path, pixels, names, transform=transform, **profile)


def red_and_nir(scene):
    bands = [find_band(scene, "red"), find_band(scene, "nir")]
    return as_reflectance(scene, bands).read(scene.grid.window, [0, 1]).values


@pytest.mark.parametrize(
    ("name", "code", "role", "wavelength"),
    [
        ("SR_B4", "B4", "", None),
        ("B08", "B8", "", None),
        ("b8a", "B8A", "", None),
        ("B4_median", "B4", "", None),
        ("20200101T100319_20200101T100317_T33TTG_B11", "B11", "", None),
        ("B4, central wavelength 665 nm", "B4", "", 665),
        ("sr_band5", "B5", "", None),
        ("Band 4", "", "", None),
        ("Band 4 (Red)", "", "red", None),
        ("NIR (865 Nanometers)", "", "nir", 865),
        ("Near Infrared (0.8646 Micrometers)", "", "nir", 864.6),
        ("SWIR 1", "", "swir16", None),
        ("swir22_mean", "", "swir22", None),
        ("Red edge", "", "rededge", None),
        ("Red edge-705", "Rededge-705", "rededge", 705),
        ("nbart_nir_1", "", "nir", None),
        ("Resize (Near Infrared (NIR):oli.dat)", "", "nir", None),
        ("TM Meta (Band 4) (0.8300)", "", "", 830),
        ("Grün", "", "green", None),
        ("rhow_665", "", "", 665),
        ("error of red", "", "", None),
        ("red_stdDev", "", "", None),
        ("NDVI", "", "", None),
    ],
)
def test_band_names_are_read_as_programs_spell_them(name, code, role, wavelength):
    assert parse_name(name) == (code, role, wavelength)


@pytest.mark.parametrize(
    ("names", "roles", "size", "sensor"),
    [
        ("B2 B3 B4 B8", "blue green red nir", 10, "Sentinel-2"),
        ("B2 B3 B4 B8", "blue green red nir", 30, "Sentinel-2"),
        ("B08 B04 B03", "nir red green", 10, "Sentinel-2"),
        ("B4 B8A B11", "red nir swir16", 20, "Sentinel-2"),
        ("B2 B3 B4 B5 B6 B7", "blue green red nir swir16 swir22", 30, "Landsat 8 or Landsat 9"),
        ("B5 B4 B3 B2", "nir red green blue", 30, "Landsat 8 or Landsat 9"),
        ("B2 B3 B4 B5 B6 B7", "blue green red nir swir16 swir22", 10, "Landsat 8 or Landsat 9"),
        ("B1 B2 B3 B4 B5 B7", "blue green red nir swir16 swir22", 30, "Landsat 4 or"),
        ("SR_B4 SR_B3 SR_B2", "nir red green", 30, "Landsat 4 or"),
        ("B2 B3 B4 B8", "green red nir pan", 15, "Landsat 7"),
        ("Blue-444 Blue Red-650 Red NIR", "coastal blue other red nir", 0.1, "MicaSense"),
        ("Red Green Blue NIR RedEdge", "red green blue nir rededge", 0.1, ""),
    ],
)
def test_the_set_of_names_and_the_values_tell_the_sensor(tmp_path, names, roles, size, sensor):
    with opened(stack(tmp_path / "a.tif", roles, names.split(), size)) as scene:
        assert scene.sensor.startswith(sensor)
        assert bool(scene.sensor) == bool(sensor)
        assert [band.role or "other" for band in scene.bands] == roles.split()
        np.testing.assert_allclose(
            red_and_nir(scene) * (1 if size > 1 else 1e-4), reflectance("red nir"), atol=1e-4
        )


def test_an_ambiguous_code_asks_for_the_sensor_which_settles_it(tmp_path):
    path = stack(tmp_path / "a.tif", "red nir", ["B4", "B5"], 30)
    with opened(path) as scene, pytest.raises(FinescaleError, match="SENSOR"):
        require_band(scene, "nir", None, "NIR")
    for sensor, index in (("landsat8", 1), ("landsat5", 0)):
        with opened(path, sensor=sensor) as scene:
            assert require_band(scene, "nir", None, "NIR") == index


@pytest.mark.parametrize(
    ("names", "size"),
    [("b1 b2 b3 b4", 30), ("B1 B2 B3 B4", 6), ("B01 B02 B3N B04", 15), ("b01 b02 b03 b04", 463)],
)
def test_positions_and_other_sensors_codes_name_no_sensor(tmp_path, names, size):
    with opened(stack(tmp_path / "a.tif", "red green blue nir", names.split(), size)) as scene:
        assert (scene.sensor, find_band(scene, "red")) == ("", None)


@pytest.mark.parametrize(
    ("name", "roles", "size", "sensor", "day"),
    [
        (
            "20230915_091502_12_2460_3B_AnalyticMS_SR",
            "blue green red nir",
            3,
            "PlanetScope",
            "2023-09-15",
        ),
        (
            "20230915_091502_2460_3B_AnalyticMS_SR_8b_clip",
            "coastal blue other green other red rededge nir",
            3,
            "PlanetScope",
            "2023-09-15",
        ),
        (
            "3363308_2017-05-26_RE3_3A_Analytic_SR",
            "blue green red rededge nir",
            5,
            "RapidEye",
            "2017-05-26",
        ),
        ("m_3712213_sw_10_060_20200524", "red green blue nir", 0.6, "NAIP", "2020-05-24"),
        ("HLS.L30.T17SLU.2020209T155956.v2.0.B05", "nir", 30, "HLS L30", "2020-07-27"),
        ("HLS.S30.T17SLU.2020117T160901.v2.0.B8A", "nir", 30, "HLS S30", "2020-04-26"),
        ("LT05_L1TP_070013_19850712_20200918_02_T1_B4", "nir", 30, "Landsat 5", "1985-07-12"),
        ("LM02_L1TP_070013_19770712_20200918_02_T2_B7", "nir", 60, "Landsat 2", "1977-07-12"),
        ("T33UUB_20190724T102031_B08_10m", "nir", 10, "Sentinel-2", "2019-07-24"),
        (
            "2021-06-03-00_00_2021-06-03-23_59_Sentinel-2_L2A_B08_(Raw)",
            "nir",
            10,
            "Sentinel-2",
            "2021-06-03",
        ),
        ("DJI_20230309024757_0001_MS_NIR", "nir", 0.05, "DJI Mavic 3M", "2023-03-09"),
        ("field_transparent_reflectance_nir", "nir", 0.05, "", None),
        ("sentinel2 export", "red green blue nir", 10, "Sentinel-2", None),
        ("micasense_plot", "blue green red nir rededge", 0.05, "MicaSense RedEdge or Altum", None),
    ],
)
def test_unnamed_bands_are_known_from_the_files_name(tmp_path, name, roles, size, sensor, day):
    with opened(stack(tmp_path / f"{name}.tif", roles, size=size)) as scene:
        assert (scene.sensor, scene.date) == (sensor, day)
        for role in {"red", "nir"} & {*roles.split()}:
            assert find_band(scene, role) == roles.split().index(role)


def test_a_loose_name_does_not_force_a_band_order_that_the_values_deny(tmp_path):
    path = stack(tmp_path / "landsat8.tif", "blue green red nir swir16 swir22 pan", size=30)
    with opened(path) as scene:
        assert (scene.sensor, find_band(scene, "nir")) == ("Landsat 8", None)
    with opened(stack(tmp_path / "plot_s2.tif", "red green blue", size=0.03)) as scene:
        assert scene.sensor == ""


@pytest.mark.parametrize("roles", ["blue green red nir", "red green blue nir"])
def test_colour_tags_on_a_multispectral_stack_are_checked_against_the_values(tmp_path, roles):
    path = stack(tmp_path / "a.tif", roles, size=3, photometric="rgb")
    with opened(path) as scene:
        assert [band.role for band in scene.bands] == roles.split()


def test_snaps_band_names_are_read_from_its_own_tiff_tag(tmp_path):
    Image.fromarray(imagery()[3]).save(
        tmp_path / "a.tif", tiffinfo={65000: "<BAND_NAME>B8A</BAND_NAME>"}
    )
    with opened(tmp_path / "a.tif") as scene:
        assert (scene.sensor, scene.bands[0].role) == ("Sentinel-2", "nir")


def stacked_vrt(path, sources):
    with rasterio.open(sources[0]) as first:
        size, corner = first.width, ",".join(map(str, first.transform.to_gdal()))
    bands = "".join(
        f'<VRTRasterBand dataType="UInt16" band="{number}"><SimpleSource><SourceFilename>'
        f"{html.escape(str(source))}</SourceFilename></SimpleSource></VRTRasterBand>"
        for number, source in enumerate(sources, 1)
    )
    path.write_text(
        f'<VRTDataset rasterXSize="{size}" rasterYSize="{size}"><SRS>EPSG:32618</SRS>'
        f"<GeoTransform>{corner}</GeoTransform>{bands}</VRTDataset>",
        "utf-8",
    )
    return path


@pytest.mark.parametrize(
    ("stems", "size", "sensor", "day"),
    [
        ([f"T33UUB_20190724T102031_B0{n}_10m" for n in (8, 4, 3)], 10, "Sentinel-2", "2019-07-24"),
        (
            [f"LT05_L1TP_070013_19850712_20200918_02_T1_B{n}" for n in (4, 3, 2)],
            30,
            "Landsat 5",
            "1985-07-12",
        ),
        (["R&D é_nir", "R&D é_red", "R&D é_green"], 0.05, "", None),
    ],
)
def test_a_virtual_stack_takes_the_names_of_its_band_files(tmp_path, stems, size, sensor, day):
    roles = ["nir", "red", "green"]
    files = [stack(tmp_path / f"{stem}.tif", role, size=size) for stem, role in zip(stems, roles)]
    with opened(stacked_vrt(tmp_path / "OUTPUT.vrt", files)) as scene:
        assert ([band.role for band in scene.bands], scene.sensor, scene.date) == (
            roles,
            sensor,
            day,
        )


def test_a_virtual_stack_of_other_files_gets_no_names(tmp_path):
    files = [stack(tmp_path / f"B08_{year}.tif", "nir") for year in (2019, 2020)]
    with opened(stacked_vrt(tmp_path / "years.vrt", files)) as scene:
        assert [band.name for band in scene.bands] == ["", ""]


@pytest.mark.parametrize("order", [range(12), [*range(8), 9, 10, 11, 8], range(11, -1, -1)])
def test_a_merged_sentinel2_stack_is_known_by_its_repeated_pixels(tmp_path, order):
    roles = "coastal blue green red rededge rededge rededge nir nir nir swir16 swir22"
    factors = [6, 1, 1, 1, 2, 2, 2, 1, 2, 6, 2, 2]
    bands = [
        band[::factor, ::factor].repeat(factor, 0).repeat(factor, 1)
        for band, factor in zip(np.rint(reflectance(roles) * 1e4).astype(np.uint16), factors)
    ]
    with opened(write(tmp_path / "merged.tif", np.stack(bands)[list(order)])) as scene:
        found = scene.sensor, find_band(scene, "nir"), find_band(scene, "swir16")
        assert found == (("", None, None) if order[0] else ("Sentinel-2", 7, order.index(10)))


@pytest.mark.parametrize("roles", ["red green blue", "nir red green"])
def test_a_rendered_picture_is_true_or_false_colour_by_its_values(tmp_path, roles):
    values = reflectance(roles)
    low, high = np.percentile(values, (2, 98), axis=(1, 2), keepdims=True)
    picture = np.interp((values - low) / (high - low), (0, 1), (0, 255)).astype(np.uint8)
    with opened(write(tmp_path / "export.tif", picture, photometric="rgb")) as scene:
        assert [band.role for band in scene.bands] == roles.split()


def test_a_product_in_the_band_names_gives_sensor_and_date(tmp_path):
    names = [f"LC09_L2SP_196021_20230612_20230614_02_T1_SR_B{number}" for number in (4, 5)]
    with opened(stack(tmp_path / "a.tif", "red nir", names, 30, 2.75e-5, -0.2)) as scene:
        assert (scene.sensor, scene.date) == ("Landsat 9", "2023-06-12")
        np.testing.assert_allclose(red_and_nir(scene), reflectance("red nir"), atol=1e-4)


def test_copernicus_browsers_downloads_are_read_by_their_names(tmp_path):
    stem = "2021-06-03-00_00_2021-06-03-23_59_Sentinel-2_L2A"
    with opened(stack(tmp_path / f"{stem}_B04_(Raw).tiff", "red", gain=1 / 65535)) as scene:
        assert scene.bands[0].reflectance == pytest.approx((1 / 65535, 0))
    picture = (reflectance("nir red green") * 255).astype(np.uint8)
    with opened(write(tmp_path / f"{stem}_False_color.tiff", picture, photometric="rgb")) as scene:
        assert [band.role for band in scene.bands] == ["nir", "red", "green"]


def test_wavelengths_give_the_roles_of_a_hyperspectral_cube(tmp_path):
    centres = range(400, 1000, 10)
    path = write(tmp_path / "a.tif", imagery(bands=len(centres)))
    with rasterio.open(path, "r+") as file:
        for number, centre in enumerate(centres, 1):
            file.update_tags(number, wavelength=centre / 1000)
    with opened(path) as scene:
        found = [centres[find_band(scene, role)] for role in ("green", "red", "nir")]
    assert found == [560, 660, 840]


def test_a_sidecar_gives_the_sensor_and_date_and_counts_as_read(tmp_path):
    path = stack(tmp_path / "a.tif", "red nir", ["B4", "B5"], 30)
    item = {"properties": {"platform": "landsat-8", "datetime": "2020-01-14T17:05:46Z"}}
    (tmp_path / "a.json").write_text(json.dumps(item))
    with opened(path) as scene:
        assert (scene.sensor, scene.date, find_band(scene, "nir")) == ("Landsat 8", "2020-01-14", 1)
        assert str(tmp_path / "a.json") in scene.files


SENTINEL2, LANDSAT = ("B2 B3 B4 B8", 10), ("SR_B2 SR_B3 SR_B4 SR_B5", 30)


@pytest.mark.parametrize(
    ("names", "size", "gain", "offset"),
    [
        (*SENTINEL2, 1e-4, -0.1),
        (*SENTINEL2, 1e-4, 0),
        ("blue green red nir", 10, 1e-4, -0.1),
        (*LANDSAT, 2.75e-5, -0.2),
        (*LANDSAT, 1e-4, 0),
        ("B2 B3 B4 B5", 30, 2e-5, -0.1),
    ],
)
@pytest.mark.parametrize("is_tagged", [False, True])
def test_a_scaling_is_applied_once_and_survives_a_job(
    tmp_path, names, size, gain, offset, is_tagged
):
    path = stack(tmp_path / "a.tif", "blue green red nir", names.split(), size, gain, offset)
    if is_tagged:
        with rasterio.open(path, "r+") as file:
            file.scales, file.offsets = [gain] * 4, [offset] * 4
    finescale.superresolve(path, tmp_path / "b.tif", model="bicubic", scale=3, feedback=Recorder())
    with opened(path) as scene, opened(tmp_path / "b.tif") as result:
        np.testing.assert_allclose(red_and_nir(scene), reflectance("red nir"), atol=1e-4)
        assert [(b.role, b.reflectance, b.scale) for b in result.bands] == [
            (b.role, b.reflectance, b.scale) for b in scene.bands
        ]
        assert result.sensor == scene.sensor
    assert read(tmp_path / "b.tif").mean() == pytest.approx(read(path).mean(), rel=1e-3)


def test_an_offset_that_is_stated_but_already_subtracted_is_not_applied_again(tmp_path):
    path = stack(tmp_path / "S2A_MSIL2A_20230704T1_N0509_a.tif", "red nir", ["B04", "B08"])
    with rasterio.open(path, "r+") as file:
        file.scales, file.offsets = [1e-4] * 2, [-0.1] * 2
    with opened(path) as scene:
        np.testing.assert_allclose(red_and_nir(scene), reflectance("red nir"), atol=1e-4)


def test_an_offset_that_the_values_cannot_show_is_named_and_the_user_decides(tmp_path):
    desert = imagery() // 4 + np.array([1500, 2300, 3400, 3600], np.uint16)[:, None, None]
    path, feedback = write(tmp_path / "a.tif", desert, ["B2", "B3", "B4", "B8"]), Recorder()
    with opened(path, feedback) as scene:
        assert scene.bands[0].reflectance == (1e-4, 0)
    assert "offset of 1000" in feedback.warnings[0]
    for sensor, offset in (("sentinel2-offset", -0.1), ("sentinel2-harmonized", 0)):
        with opened(path, feedback, sensor=sensor) as scene:
            assert scene.bands[0].reflectance == pytest.approx((1e-4, offset))
    assert len(feedback.warnings) == 1


def test_planets_radiance_becomes_reflectance_by_its_sidecar(tmp_path):
    stem = "20230915_091502_2460_3B_AnalyticMS"
    path = stack(tmp_path / f"{stem}_clip.tif", "blue green red nir", size=3)
    tags = (f"<ps:reflectanceCoefficient>{n}e-05</ps:reflectanceCoefficient>" for n in range(2, 6))
    (tmp_path / f"{stem}_metadata_clip.xml").write_text("".join(tags))
    with opened(path) as scene:
        assert [band.reflectance[0] for band in scene.bands] == [2e-5, 3e-5, 4e-5, 5e-5]


def with_quality(path, name, clear, flagged, dtype=np.uint16, **profile):
    codes = np.full((1, 60, 70), clear, dtype)
    codes[0, 10:30, 20:50] = flagged
    pixels = np.concatenate([codes, imagery().astype(dtype)])
    return write(path, pixels, [name, "blue", "green", "red", "nir"], **profile), codes[0] != clear


@pytest.mark.parametrize(
    ("name", "clear", "flagged"),
    [
        ("QA60", 0, 1024),
        ("QA60", 0, 2048),
        ("QA_PIXEL", 21824, 22280),
        ("QA_PIXEL", 21952, 23888),
        ("SCL", 6, 9),
        ("Fmask", 64, 66),
        ("fmask", 5, 2),
        ("fmask", 0, 4),
        ("dataMask", 1, 0),
        ("cloud", 0, 1),
    ],
)
@pytest.mark.parametrize("profile", [{}, {"nodata": 0}, {"dtype": np.float32}])
def test_a_quality_band_is_a_mask_and_no_imagery(tmp_path, name, clear, flagged, profile):
    path, cloud = with_quality(tmp_path / "a.tif", name, clear, flagged, **profile)
    with opened(path) as scene:
        assert scene.data_bands == [1, 2, 3, 4]
        assert (scene.read(scene.grid.window, [4]).mask[0] == ~cloud).all()
    with opened(path, bands=(5, 4)) as scene:
        assert (scene.read(scene.grid.window, [0]).mask[0] == ~cloud).all()
        assert find_band(scene, "nir", 5) == 0
    with opened(path, mask_clouds=False) as scene:
        patch = scene.read(scene.grid.window, [0, 4])
        assert patch.mask[1].all() == (name != "dataMask")
        assert (patch.values[0] == read(path)[0]).all()


@pytest.mark.parametrize(("name", "cirrus", "cloud"), [("QA60", 2048, 1024), ("SCL", 10, 9)])
def test_ground_under_cirrus_is_used_where_there_is_no_other(tmp_path, name, cirrus, cloud):
    path, opaque = with_quality(tmp_path / "a.tif", name, cirrus, cloud)
    feedback = Recorder()
    with opened(path, feedback) as scene:
        assert (scene.read(scene.grid.window, [4]).mask[0] == ~opaque).all()
    assert "cirrus" in feedback.warnings[0]


@pytest.mark.parametrize(("name", "value"), [("SCL", 0), ("QA_PIXEL", 2.1824), ("QA60", np.nan)])
def test_an_empty_or_rescaled_quality_band_masks_nothing(tmp_path, name, value):
    path, _ = with_quality(tmp_path / "a.tif", name, value, value, np.float32)
    with opened(path) as scene:
        assert scene.data_bands == [1, 2, 3, 4]
        assert scene.read(scene.grid.window, [4]).mask.all()


@pytest.mark.parametrize("kind", ["polygons", "raster", "coarser raster", "SCL", "UDM2"])
def test_mask_marks_what_to_leave_out(tmp_path, kind):
    path, cloud = write(tmp_path / "a.tif", imagery()), np.zeros((1, 60, 70), np.uint8)
    cloud[0, 10:30, 20:50] = 1
    mask = tmp_path / "mask.tif"
    if kind == "polygons":
        ring = [
            (500_200, 4_099_900),
            (500_500, 4_099_900),
            (500_500, 4_099_700),
            (500_200, 4_099_700),
        ]
        shape = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
        mask = tmp_path / "mask.geojson"
        mask.write_text(json.dumps(rasterio.warp.transform_geom("EPSG:32618", "EPSG:4326", shape)))
    elif kind == "coarser raster":
        write(mask, cloud[:, :40:2, ::2] * 255, transform=Affine(20, 0, 500_000, 0, -20, 4_100_000))
    elif kind == "SCL":
        mask = write(tmp_path / "T18SUH_SCL_20m.tif", 4 + 5 * cloud)
    elif kind == "UDM2":
        bands = np.concatenate([1 - cloud, *[0 * cloud] * 4, cloud, 90 + cloud, 2 * cloud])
        mask = write(tmp_path / "x_3B_udm2.tif", bands)
        with opened(shutil.copy(path, tmp_path / "x_3B_AnalyticMS_SR.tif")) as scene:
            assert (scene.read(scene.grid.window, [0]).mask == (cloud == 0)).all()
    else:
        write(mask, np.where(cloud, 1, -9999).astype(np.int16), nodata=-9999)
    with opened(path, mask=str(mask)) as scene:
        assert (scene.read(scene.grid.window, [0]).mask == (cloud == 0)).all()
        assert str(mask) in scene.files


def test_a_mask_of_other_ground_is_refused(tmp_path):
    far = Affine(10, 0, 600_000, 0, -10, 4_100_000)
    mask = write(tmp_path / "mask.tif", np.ones((1, 9, 9), np.uint8), transform=far)
    with pytest.raises(FinescaleError, match="MASK"):
        finescale.describescene(write(tmp_path / "a.tif", imagery()), mask=mask)


def test_nodata_has_the_last_word(tmp_path):
    pixels = imagery()
    pixels[:, 20:30, 20:30] = 777
    with opened(write(tmp_path / "a.tif", pixels), nodata=777) as scene:
        assert (scene.read(scene.grid.window, range(4)).mask == (pixels != 777)).all()


def test_every_row_of_the_table_is_a_choice_with_sound_layouts():
    assert set(SENSORS) < set(SENSOR_CHOICES)
    for sensor in SENSORS.values():
        for layout in sensor.layouts:
            assert {"red", "nir"} <= {
                sensor.band(code).role.replace("08", "") for code in layout.split()
            }


def test_describescene_gives_the_findings_and_logs_one_line(tmp_path):
    path, cloud = with_quality(tmp_path / allowed_name("S2 2021-06-03 <b>.tif"), "SCL", 4, 9)
    feedback = Recorder()
    result = finescale.describescene(path, tmp_path / "a.html", feedback=feedback)
    assert (result.sensor, result.date) == ("Sentinel-2", "2021-06-03")
    assert result.observed_share == pytest.approx(1 - cloud.mean())
    assert feedback.infos == [result.summary]
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "SCL (mask)" in page
    assert "<b>.tif" not in page


def test_no_real_file_is_given_a_wrong_sensor_or_role(data):
    families = {"landsat": "Landsat", "sentinel2": "Sentinel-2", "naip": "NAIP"}
    for folder in ("train", "eval", "lakes", "formats"):
        for path in sorted((data / folder).glob("*.tif")):
            truth = next((name for key, name in families.items() if path.name.startswith(key)), "")
            with opened(path) as scene:
                assert scene.sensor.split(" ")[0] in ("", truth), path.name
                for band in scene.bands:
                    assert band.name not in ("red", "nir") or band.role == band.name, path.name


@pytest.mark.parametrize(
    ("name", "offset"),
    [
        ("sentinel2_starnberg_bavaria_60m", -0.1),
        ("sentinel2_trombetas_brazil", -0.1),
        ("sentinel2_hudson_bay_lowlands_snow", 0),
        ("sentinel2_vega_baja_spain", 0),
        ("landsat8_zion_utah", -0.1),
        ("landsat8_itaipu_paraguay", -0.1),
        ("landsat8_madre_de_dios_peru", 0),
    ],
)
def test_real_scenes_get_an_offset_only_if_they_hold_one(data, name, offset):
    with opened(data / "train" / f"{name}.tif") as scene:
        assert {band.reflectance[1] for band in scene.bands} == {offset}


def test_earth_engines_series_is_understood(data):
    for path in sorted((data / "series").glob("*/*.tif"))[::5]:
        with opened(path) as scene:
            assert (scene.sensor, scene.date) == ("Sentinel-2", path.stem)
            assert scene.data_bands == list(range(13))
            assert scene.bands[find_band(scene, "nir")].reflectance == (1e-4, 0)
