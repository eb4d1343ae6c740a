"""The shipped `fast` network in int8, against itself in float32."""

import numpy as np
import pytest
import torch
from rasters import imagery
from torch.nn import functional

from finescale.core.models.backend.precision import has_int8
from finescale.core.models.catalogue import shipped_file
from finescale.core.models.modelfile import read_model_file
from finescale.core.models.normalisation import Preprocessor
from finescale.core.networks.architectures.fast.quantised import QuantisedFastNet
from finescale.core.networks.ops.int8 import Int8Conv, Quantisation, SparseInt8Conv
from finescale.core.raster.windows import Window

pytestmark = pytest.mark.skipif(not has_int8(torch.device("cpu")), reason="needs an x86 processor")

WHOLE = Window(0, 0, 48, 56)


class Scene:
    """A normalised image, with the network in both precisions."""

    def __init__(self, scale=4):
        values = imagery(*WHOLE.shape).astype(np.float32)
        pixels, conditioning, _ = Preprocessor([(values, np.isfinite(values))], 4)(values, None)
        self.pixels, self.conditioning = (torch.from_numpy(a)[None] for a in (pixels, conditioning))
        self.network = read_model_file(shipped_file("fast", scale)).network.requires_grad_(False)
        self.quantised = QuantisedFastNet(self.network, self.conditioning)

    def int8(self, pixels, valid=None, local=None):
        """Return the change and the texture as the channels of one tensor."""
        return torch.cat(self.quantised.parts(pixels, valid, local, WHOLE, WHOLE), dim=1)

    def float32(self, pixels, valid=None, local=None):
        return torch.cat(self.network.parts(pixels, self.conditioning, valid, local), dim=1)


@pytest.fixture(scope="module")
def scene():
    return Scene()


def relative_error(result, expected):
    return float((result - expected).norm() / expected.norm())


def local_maps(sharper=0.0, contrast=1.0, weight=1.0):
    return torch.tensor([sharper, contrast, weight]).view(1, 3, 1, 1).repeat(1, 1, *WHOLE.shape)


def test_the_largest_codes_do_not_saturate_and_chosen_pixels_equal_the_rest():
    weight = torch.rand(8, 4, 3, 3, generator=torch.Generator().manual_seed(0)) + 3
    coding = Quantisation.of_range(torch.tensor(-0.01), torch.tensor(5.0))
    image = torch.full((1, 4, 9, 12), 5.0)
    image[..., 4:, 5:] = torch.arange(7) / 2
    codes, pixels = coding.encode(image), torch.tensor([0, 9, 10, 35, 69])
    result = Int8Conv(weight, coding).to_floats(codes)
    torch.testing.assert_close(result, functional.conv2d(image, weight), rtol=0.01, atol=0.1)
    assert torch.equal(
        SparseInt8Conv(weight, coding).at(codes, pixels), result[0].flatten(1).T[pixels]
    )


@pytest.mark.parametrize("scale", [2, 3])
def test_other_scales_follow_float32(scale):
    scene = Scene(scale)
    assert relative_error(scene.int8(scene.pixels), scene.float32(scene.pixels)) < 0.12


@pytest.mark.parametrize("contrast", [1e-4, 0.05, 1, 1000])
def test_it_follows_float32_on_faint_and_on_strong_ground(scene, contrast):
    pixels = scene.pixels * contrast
    allowed = 0.12 if contrast == 1 else 0.3
    assert relative_error(scene.int8(pixels), scene.float32(pixels)) < allowed


@pytest.mark.parametrize("maps", [{"sharper": 0.5}, {"sharper": -0.6}, {"weight": 0.5}])
def test_it_follows_local_statistics(scene, maps):
    local = local_maps(**maps)
    expected = scene.float32(scene.pixels, None, local)
    error = relative_error(scene.int8(scene.pixels, None, local), expected)
    assert error < 0.6 * relative_error(scene.int8(scene.pixels), expected)


@pytest.mark.parametrize("level", [0.003, 0.1, 0.3])
def test_calm_water_beside_land_is_no_noisier_than_in_float32(scene, level):
    pixels = scene.pixels.clone()
    noise = torch.randn(pixels.shape, generator=torch.Generator().manual_seed(0))
    pixels[..., 20:] = functional.avg_pool2d(noise, 2, 1, 1)[..., 1:, 21:] * level
    ours, exact = (run(pixels)[:, 4:, :, 30:].std() for run in (scene.int8, scene.float32))
    assert 0.7 < ours / exact < 1.05


def test_flat_ground_gets_nothing_and_sums_are_kept(scene):
    assert not scene.int8(torch.full_like(scene.pixels, 7)).any()
    valid = torch.rand(scene.pixels.shape, generator=torch.Generator().manual_seed(0)) > 0.2
    result = scene.int8(scene.pixels, valid)
    assert torch.equal(scene.int8(scene.pixels.where(valid, 1e9), valid), result)
    assert (result[:, :4] * valid).sum(dim=(2, 3)).abs().max() < 1e-3
    assert result[:, 4:].unflatten(1, (4, 16)).sum(dim=2).abs().max() < 1e-4


def test_a_mirrored_image_gives_the_mirrored_change(scene):
    change = scene.int8(scene.pixels)[:, :4]
    assert relative_error(scene.int8(scene.pixels.flip(3))[:, :4].flip(3), change) < 0.01


@pytest.mark.parametrize(
    "inner", [Window(0, 0, 1, 1), Window(20, 3, 31, 56), Window(47, 25, 48, 29)]
)
def test_a_window_has_the_bits_of_the_whole(scene, inner):
    pixels, local = scene.pixels.clone(), local_maps()
    pixels[..., 26:] *= 0.1
    local[:, 0, 15:] = -0.6
    part = torch.cat(scene.quantised.parts(pixels, None, local, inner, inner), dim=1)
    assert torch.equal(part, scene.int8(pixels, None, local)[(..., *inner.slices)])
