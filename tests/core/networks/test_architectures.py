"""One set of checks for all of the papers' generators."""

import numpy as np
import pytest
import torch
from rasters import imagery

from finescale.core.models.modelfile import read_model_file, save_model
from finescale.core.networks.layers import GlobalAttention, bicubic
from finescale.core.networks.registry import ARCHITECTURES
from finescale.core.networks.spandrel import import_spandrel
from finescale.core.raster.interpolation import cubic_taps, enlarge
from finescale.core.training.choices import new_network

PUBLISHED = {
    "srcnn": (69e3, 0.5e3),
    "vdsr": (0.67e6, 0.005e6),
    "edsr": (1.52e6, 0.005e6),
    "srgan": (1.55e6, 0.005e6),
    "esrgan": (16.7e6, 0.05e6),
    "msrb": (11.8e6, 0.05e6),
    "simsr": (2.12e6, 0.106e6),
    "swinir": (11.9e6, 0.05e6),
    "hat": (20.8e6, 0.05e6),
    "realesrgan": (16.7e6, 0.05e6),
    "mambair": (20.4e6, 0.2e6),
    "mambairv2": (22.9e6, 0.2e6),
}


def small(name, scale, bands, **settings):
    depth = {} if name == "srcnn" else {"blocks": 1}
    return ARCHITECTURES[name](scale, bands, width=8, **depth, **settings).eval()


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_default_size_is_the_published_one(name):
    count, rounding = PUBLISHED[name]
    with torch.device("meta"):
        weights = sum(parameter.numel() for parameter in ARCHITECTURES[name](4, 3).parameters())
    assert weights == pytest.approx(count, abs=rounding)


@pytest.mark.parametrize("name", PUBLISHED)
@pytest.mark.parametrize(("scale", "bands"), [(2, 1), (3, 3), (4, 4), (10, 7)])
def test_any_scale_and_band_count_survives_its_file(tmp_path, name, scale, bands):
    network, pixels = small(name, scale, bands), torch.rand(2, bands, 7, 9)
    save_model(tmp_path / "m.safetensors", network, name, "", "")
    result = read_model_file(tmp_path / "m.safetensors").network(pixels)
    assert result.shape == (2, bands, 7 * scale, 9 * scale)
    assert torch.equal(result, network(pixels))


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_new_network_equals_bicubic_and_every_weight_can_learn(name):
    sizes = {"width": 7, "blocks": None if name == "srcnn" else 2}
    network, pixels = new_network(name, 2, 2, sizes, seed=0), torch.rand(2, 2, 7, 9)
    assert torch.equal(network(pixels), bicubic(pixels, 2))
    for weights in network.parameters():
        weights.data += 0.01
    with torch.autocast("cpu", torch.bfloat16):
        result = network(pixels)
    assert result.dtype == torch.float32
    result.square().sum().backward()
    # SIMSR's segmentation head has a loss of its own.
    unused = [key for key, weights in network.named_parameters() if weights.grad is None]
    assert all(key.startswith("head.") for key in unused)


@pytest.mark.parametrize("name", ["vdsr", "edsr", "srgan"])
def test_attention_can_be_added_to_the_baselines(tmp_path, name):
    for wanted in (False, True):
        save_model(tmp_path / "m.safetensors", small(name, 2, 3, gam=wanted), name, "", "")
        network = read_model_file(tmp_path / "m.safetensors").network
        assert any(isinstance(layer, GlobalAttention) for layer in network.modules()) == wanted
        assert network(torch.rand(1, 3, 5, 5)).shape == (1, 3, 10, 10)


@pytest.mark.parametrize(("name", "scale"), [("esrgan", 4), ("realesrgan", 4), ("realesrgan", 2)])
def test_the_rrdb_generator_is_spandrels(name, scale):
    network, pixels = ARCHITECTURES[name](scale, 3, blocks=2).eval(), torch.rand(1, 3, 12, 10)
    theirs = import_spandrel().ModelLoader().load_from_state_dict(network.state_dict())
    assert (theirs.architecture.id, theirs.scale) == ("ESRGAN", scale)
    torch.testing.assert_close(network(pixels), theirs.model.eval()(pixels))


def test_the_networks_bicubic_is_catmull_rom():
    pixels = imagery(bands=1).astype("float32")
    result = bicubic(torch.from_numpy(pixels)[None], 4)[0, 0].numpy()
    expected = enlarge(pixels[0], cubic_taps(4))
    np.testing.assert_allclose(result[8:-8, 8:-8], expected[8:-8, 8:-8], rtol=1e-5)
