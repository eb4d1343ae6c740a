"""Attribution maps, checked against what is known of each model's nonzero_bounds."""

import numpy as np
import pytest
import rasterio
import torch
from rasters import UTM, Recorder, imagery, read, write

import finescale
from finescale.core.attribution import maps
from finescale.core.attribution.run import differentiable_over
from finescale.core.jobs.values import RasterInput
from finescale.core.models.catalogue import load_model, shipped_file
from finescale.core.models.modelfile import read_model_file, save_model
from finescale.core.networks.registry import ARCHITECTURES
from finescale.core.networks.spandrel import import_spandrel
from finescale.core.raster.windows import Window
from finescale.core.sources.reader import open_raster


def at(row, column):
    return UTM["transform"] @ (column, row)


@pytest.fixture
def explain(tmp_path):
    def explain(pixels, point, nodata=None, **options):
        source = write(tmp_path / "in.tif", pixels, nodata=nodata)
        options = {"steps": 6, **options}
        result = finescale.attribution(source, point, tmp_path / "out.tif", **options)
        return result, read(result.output)

    return explain


def nonzero_bounds(image):
    rows, columns = np.nonzero(image > 0)
    return rows.min(), columns.min(), rows.max() + 1, columns.max() + 1


def test_bicubics_maps_are_its_taps_and_lie_on_the_input(explain):
    result, (local, field) = explain(imagery(100, 120), at(50.1, 70.9), model="bicubic")
    with rasterio.open(result.output) as raster:
        assert (raster.crs, raster.res, raster.shape) == (UTM["crs"], (10, 10), (64, 64))
        assert raster.transform @ (0, 0) == at(18, 39)
    assert nonzero_bounds(local) == (28, 28, 36, 36)
    # Catmull-Rom's weights, three eighths of a pixel from a centre.
    taps = np.array([45, 399, 745, 75]) / 745
    np.testing.assert_allclose(field[30:34, 30:34], np.outer(taps, taps[::-1]), atol=1e-6)
    assert result.field_radius == 2


def test_the_shipped_model_draws_on_more_pixels_and_on_none_beyond_its_halo(explain):
    plain, _ = explain(imagery(100, 120), at(50.5, 70.5), model="bicubic")
    result, (local, field) = explain(imagery(100, 120), at(50.5, 70.5))
    halo = read_model_file(shipped_file("fast", 4)).network.halo
    top, left, bottom, right = nonzero_bounds(field)
    assert 8 < max(bottom - top, right - left) <= 2 * halo + 1
    assert plain.diffusion_index < result.diffusion_index < 100
    gini = np.abs(local.ravel()[:, None] - local.ravel()).mean() / (2 * local.mean())
    assert result.diffusion_index == pytest.approx(100 * (1 - gini), rel=1e-3)


def test_attributions_sum_to_the_detail_that_the_blur_took(tmp_path):
    with open_raster(RasterInput(str(write(tmp_path / "in.tif", imagery(24, 24))))) as source:
        function = differentiable_over(
            load_model("fast", None, 4, "cpu"), source, range(4), source.grid.window
        )
    patch = Window(10, 10, 14, 14)
    sharp, soft = (
        maps.detail_measure(function, patch)(function.enlarge(torch.tensor(image).float())).item()
        for image in (function.pixels, maps.blurred(function, maps.BLUR_SIGMA))
    )
    assert sum(maps.attribution_steps(function, patch, 50)).sum() == pytest.approx(
        sharp - soft, 0.02
    )


@pytest.mark.parametrize("model", ["fast", "bicubic"])
def test_units_and_what_lies_under_gaps_do_not_matter(explain, model):
    pixels, gone = imagery(40, 40, 3).astype("float32"), np.indices((40, 40))[1] > 3
    first, expected = explain(np.where(gone, -1, pixels), at(0.5, 3.5), -1, model=model)
    second, result = explain(np.where(gone, np.nan, pixels / 1e4), at(0.5, 3.5), model=model)
    assert np.array_equal(np.isnan(result), [gone, gone])
    np.testing.assert_allclose(result, expected, atol=5e-3)
    assert first.diffusion_index == pytest.approx(second.diffusion_index, 0.01)


@pytest.mark.parametrize("name", sorted(ARCHITECTURES))
def test_every_architecture_is_explained(explain, tmp_path, name):
    torch.manual_seed(0)
    network = ARCHITECTURES[name](2, 3, width=16, **{} if name == "srcnn" else {"blocks": 1})
    for weights in network.parameters():
        weights.data += 0.02 * torch.randn_like(weights)
    save_model(tmp_path / "m.safetensors", network.eval(), name, "", "")
    options = {"model_file": tmp_path / "m.safetensors", "window": 24, "steps": 2}
    result, both = explain(imagery(bands=3), at(30, 30), **options)
    assert (both.max(axis=(1, 2)) == 1).all()
    assert (both[1] > 0).sum() > 25
    assert 0 < result.diffusion_index < 100


def test_external_weights_are_explained(explain, tmp_path):
    import_spandrel()
    from spandrel.architectures.ESRGAN import ESRGAN

    torch.save(ESRGAN(num_filters=16, num_blocks=1, scale=2).state_dict(), tmp_path / "m.pth")
    options = {"model_file": tmp_path / "m.pth", "window": 17, "steps": 2}
    result, both = explain(imagery(), at(30, 30), bands=[3, 2, 1], **options)
    assert both.shape == (2, 17, 17)
    assert result.field_radius > 1
    with pytest.raises(finescale.FinescaleError, match="takes 3 bands"):
        explain(imagery(), at(30, 30), **options)


def test_it_says_when_bands_are_left_out(explain):
    feedback = Recorder()
    explain(imagery(bands=6), at(30, 30), feedback=feedback)
    assert "only the first 4" in feedback.infos[-1]


@pytest.mark.parametrize(
    ("point", "options", "cause"),
    [
        (at(-1, 5), {}, "POINT lies outside in.tif"),
        (at(5, 5), {"nodata": 700}, "no data at POINT"),
        (at(5, 5), {}, "no detail at POINT"),
        (at(50, 50), {"model_file": "m.onnx"}, "gives no gradients"),
        (at(50, 50), {"model_file": "m.pth"}, "does not exist"),
    ],
)
def test_what_cannot_be_explained_is_named(explain, tmp_path, point, options, cause):
    pixels = imagery()
    pixels[:, :40, :40] = 700
    with pytest.raises(finescale.FinescaleError, match=cause):
        explain(pixels, point, **options)
    assert not (tmp_path / "out.tif").exists()
