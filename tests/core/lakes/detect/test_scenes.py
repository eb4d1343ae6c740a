"""`detectlakes` on scenes as users have them: fill, clouds, band names and lone bands."""

import numpy as np
import pytest
import shapely
from lakes import box, iou, layer, scene
from rasters import Recorder, read, write

import finescale
from finescale import FinescaleError

WATER = np.zeros((60, 80), bool)
WATER[5:15, 5:15] = WATER[30:45, 50:60] = True


@pytest.fixture
def pixels(tmp_path):
    return read(scene(tmp_path / "source.tif", WATER))


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("untagged_minus_9999", {}),
        ("band_edge_zero_real", {}),
        ("masked_clouds_zero", {}),
        ("nodata_tag_plus_zero_collar", {}),
        ("jpeg_collar", {"nir": 1}),
        ("water_is_nodata_real", {}),
        ("envi_wavelength_names", {}),
        ("micasense_dual_names", {}),
        ("lakes_scale_with_qa_band", {"scale": 4}),
        ("sentinel2_flat_folder", {}),
    ],
)
@pytest.mark.parametrize("index", ["auto", "nir"])
def test_an_awkward_file_gives_the_lakes_of_its_control(detect, data, case, options, index):
    folder = data / "cases" / case
    ours, control = (
        detect(max(folder.glob(f"{name}*")), index=index, **options)
        for name in ("input", "control")
    )
    # Compression moves the model's shore in a weedy pond by a few pixels.
    reach = 20 if (case, index) == ("jpeg_collar", "auto") else 0
    assert shapely.dwithin(shapely.union_all(control.geometries), ours.geometries, reach).all()
    if case == "jpeg_collar":  # It also parts one lake in two.
        assert len(ours) - len(control) in (0, 1)
        assert ours.fields["cut"].sum() == control.fields["cut"].sum()
        assert iou(ours, control) > (0.95 if index == "nir" else 0.94)
    else:
        assert (len(ours), iou(ours, control)) == (len(control), pytest.approx(1))


@pytest.mark.parametrize("place", ["tevere", "bracciano"])
def test_every_date_of_a_series_runs_with_no_parameter(data, place):
    dates = sorted((data / "series" / place).glob("*.tif"))
    counts = [finescale.detectlakes(date, feedback=Recorder()).count for date in dates]
    assert len(counts) == 15
    assert np.count_nonzero(counts) >= 12


def test_clouds_and_shadows_in_a_quality_band_are_unobserved(detect, tmp_path, pixels):
    classes = np.where(WATER, 6, 4).astype(np.uint16)
    classes[20:28, 20:40], classes[30:50, 55:70] = 3, 9
    pixels[:, classes == 3] //= 10
    pixels[:, classes == 9] = 6000
    names = ("B2", "B3", "B4", "B8", "SCL")
    lakes = detect(
        write(tmp_path / "a.tif", np.concatenate([pixels, classes[None]]), names), index="nir"
    )
    assert shapely.equals(lakes.geometries, [box(50, 50, 100, 100), box(500, 300, 50, 150)]).all()
    assert list(lakes.fields["cut"]) == [0, 1]


def test_the_user_has_the_last_word(detect, tmp_path, pixels):
    pixels[:, 20:25, 20:25] = 77
    raster = write(tmp_path / "a.tif", pixels, ("B1", "B2", "B3", "B4"))
    mask = layer(tmp_path / "mask.gpkg", [box(0, 0, 200, 180)])
    assert len(detect(raster, sensor="landsat7")) == 3
    assert len(detect(raster, sensor="landsat7", nodata=77)) == 2
    assert len(detect(raster, nir=4, bands=[4, 2], nodata=77, mask=mask)) == 1


def test_a_wholly_masked_scene_has_no_lakes_and_says_why(detect, tmp_path, pixels):
    mask, feedback = layer(tmp_path / "mask.gpkg", [box(-50, -50, 900, 900)]), Recorder()
    assert not len(detect(tmp_path / "source.tif", mask=mask, feedback=feedback))
    assert "is masked by MASK" in feedback.warnings[0]


def test_indices_use_reflectance_and_a_nir_threshold_the_stored_values(detect, tmp_path, pixels):
    names = ("SR_B2", "SR_B3", "SR_B4", "SR_B5")
    raster = write(tmp_path / "LC08_L2SP.tif", (pixels / 0.275 + 7273).astype(np.uint16), names)
    assert len(detect(raster, index="ndwi", threshold=0.1)) == 2  # On raw numbers, water is 0.04.
    assert len(detect(raster, threshold=12_000)) == 2
    assert finescale.detectlakes(raster).threshold == pytest.approx(1600 / 0.275 + 7273, rel=0.02)


@pytest.mark.parametrize("threshold", [None, 0])
@pytest.mark.parametrize(
    ("file", "band", "scale"),
    [("a", "NDWI", 1), ("site_mndwi_2020", None, 1), ("a", "ndwi", 10_000), ("a", "AWEI_sh", 3)],
)
def test_a_lone_water_index_is_read_as_one(detect, tmp_path, pixels, file, band, scale, threshold):
    green, nir = pixels[1::2].astype(np.float32)
    index = (scale * (green - nir) / (green + nir))[None]
    lakes = detect(write(tmp_path / f"{file}.tif", index, [band]), threshold=threshold)
    assert iou(lakes, detect(tmp_path / "source.tif", index="nir")) == 1


@pytest.mark.parametrize(
    ("file", "band", "message"),
    [
        ("a", "red", "red, is the red band"),
        ("orchard_green", None, "is the green band"),
        ("a", "B4", "B4, is (the )?red"),
        ("T33UUB_20200101T100000_B04_10m", None, "is (the )?red"),
        ("a", "Elevation", "Elevation, holds heights"),
        ("copernicus_DEM_30", None, "holds heights"),
        ("a", "Sigma0_VH_db", "holds radar"),
        ("a", "NDVI", "not of water"),
    ],
)
def test_another_lone_band_is_refused_by_name(detect, tmp_path, pixels, file, band, message):
    raster = write(tmp_path / f"{file}.tif", pixels[3:], [band])
    with pytest.raises(FinescaleError, match=message):
        detect(raster)
    assert len(detect(raster, nir=1, threshold=1500)) == 2


@pytest.mark.parametrize(
    ("file", "band"),
    [("dem", "nir"), ("a", "B8"), ("a", "B8A"), ("a", "B5"), ("demmin", None), ("a", "Band 1")],
)
def test_a_lone_band_that_may_be_infrared_is_mapped(detect, tmp_path, pixels, file, band):
    assert len(detect(write(tmp_path / f"{file}.tif", pixels[3:], [band]))) == 2


def test_real_lone_bands(detect, data):
    lone, wrong = data / "cases" / "lone_band_not_nir", data / "cases" / "wrong_band"
    assert iou(detect(lone / "input_ndwi.tif"), detect(lone / "control.tif")) > 0.7
    assert detect(wrong / "ndwi.tif", threshold=0).fields["area_m2"].sum() < 1e6
    for path, name in (
        (lone / "input.tif", "B4"),
        (wrong / "dem.tif", "elevation"),
        (wrong / "sar_db.tif", "VV"),
    ):
        with pytest.raises(FinescaleError, match=name):
            detect(path)
