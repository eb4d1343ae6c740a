"""Land-cover agreement against sums over whole maps."""

import html

import numpy as np
import pytest
from affine import Affine
from file_names import allowed_name
from hypothesis import given
from hypothesis import strategies as st
from rasters import UTM, Recorder, blocks, imagery, write
from scipy import ndimage

import finescale
from finescale.core.landcover import run


@pytest.fixture
def agree(tmp_path):
    def agree(own, reference, profiles=({}, {}), feedback=None, **options):
        paths = [
            write(tmp_path / name, image.reshape(-1, *image.shape[-2:]), **profile)
            for name, image, profile in zip(
                ("map.tif", allowed_name("<b>.tif")), (own, reference), profiles
            )
        ]
        return finescale.landcoveragreement(*paths, feedback=feedback or Recorder(), **options)

    return agree


def figures(result):
    return result.miou, result.pixel_accuracy, result.boundary_f1


def patches(seed, shape=(40, 50)):
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2)
    return np.digitize(smooth, [-0.1, 0, 0.15]).astype("uint8") * 10


def expected(own, reference, valid, tolerance):
    ious, f1s = [], []
    for number in np.union1d(own[valid], reference[valid]):
        masks = [(image == number) & valid for image in (own, reference)]
        ious.append((masks[0] & masks[1]).sum() / (masks[0] | masks[1]).sum())
        edges = [mask & ndimage.binary_dilation(valid & ~mask) for mask in masks]
        near = [edge.any() & (ndimage.distance_transform_edt(~edge) <= tolerance) for edge in edges]
        shares = [near[1 - n][edges[n]].mean() if edges[n].any() else 0 for n in (0, 1)]
        if edges[0].any() or edges[1].any():
            f1s.append(2 * np.prod(shares) / max(sum(shares), 1e-12))
    return np.mean(ious), (own == reference)[valid].mean(), np.mean(f1s)


@given(
    seed=st.integers(0, 99),
    tolerance=st.integers(0, 4),
    side=st.integers(9, 60),
    kind=st.sampled_from([("uint8", 255), ("int16", -9), ("float32", np.nan), ("int64", 7)]),
)
def test_it_matches_the_definitions_whatever_the_windows(
    agree, monkeypatch, seed, tolerance, side, kind
):
    monkeypatch.setattr(run, "_WINDOW", (side, side + 3))
    reference, extra = patches(seed), 40 if kind[0] == "uint8" or seed % 2 else -300
    own = np.where(patches(seed + 1) == 0, extra, np.roll(reference, seed % 4, axis=1).astype(int))
    valid = patches(seed + 2) != 30
    holed = np.where(valid, own.astype(kind[0]), kind[1]).astype(kind[0])
    result = agree(holed, reference, ({"nodata": kind[1]}, {}), boundary_pixels=tolerance)
    assert figures(result) == pytest.approx(expected(own, reference, valid, tolerance))


def test_a_case_small_enough_to_count(agree, tmp_path):
    own, reference = ((np.indices((4, 10))[1] >= edge).astype("uint8") for edge in (4, 6))
    result = agree(own, reference, report=tmp_path / "r.html")
    assert figures(result) == pytest.approx((4 / 6, 0.8, 1))
    assert agree(own, reference, boundary_pixels=1).boundary_f1 == 0
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "class 0 mapped as 1" in page
    assert html.escape(allowed_name("<b>.tif")) in page


def test_a_coarser_and_larger_map_is_compared_on_the_references_pixels(agree):
    coarse = {"transform": UTM["transform"] @ Affine.translation(-4, -2) @ Affine.scale(2)}
    own, reference = patches(1), np.roll(blocks(patches(1), 2), 1, axis=0)[2:60, 4:70]
    result = agree(own, reference, (coarse, {}))
    same = expected(blocks(own, 2)[2:60, 4:70], reference, reference >= 0, 2)
    assert figures(result) == pytest.approx(same)


def test_untagged_zeros_in_a_corner_are_a_class(agree):
    reference = blocks(np.arange(25, dtype="uint8").reshape(5, 5), 6)
    assert agree(reference.clip(1), reference).pixel_accuracy == 24 / 25


def test_maps_of_one_class_have_no_boundary(agree, tmp_path):
    ones = np.ones((5, 5), "uint8")
    assert figures(agree(ones, ones, report=tmp_path / "r.html")) == (1, 1, None)


def test_other_class_numbers_get_a_warning(agree):
    feedback = Recorder()
    assert agree(patches(0) + 1, patches(0), feedback=feedback).miou == 0
    assert "pixel accuracy would be 1.000" in feedback.warnings[0]


def test_a_paletted_map_agrees_with_itself(data):
    path = data / "formats" / "nlcd_paletted.tif"
    assert figures(finescale.landcoveragreement(path, path)) == (1, 1, 1)


@pytest.mark.parametrize(
    ("own", "profile", "cause"),
    [
        (imagery(bands=3), {}, "has 3 bands"),
        (np.arange(1, 301, dtype="int16").reshape(15, 20), {}, "more than 256 different values"),
        (patches(0) / 4, {}, "not whole numbers"),
        (patches(0) * 0, {"nodata": 0}, "No pixel is valid in both"),
        (patches(0), {"transform": Affine(10, 0, 0, 0, -10, 0)}, "do not overlap"),
    ],
)
def test_what_is_no_class_map_of_that_ground_is_named(agree, own, profile, cause):
    with pytest.raises(finescale.FinescaleError, match=cause):
        agree(own, patches(0), (profile, {}))
