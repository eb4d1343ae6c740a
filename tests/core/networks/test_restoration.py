"""SwinIR and HAT against spandrel's, and the layers of both MambaIRs against plain definitions."""

import sys

import pytest
import torch

from finescale.core.base.errors import FinescaleError
from finescale.core.networks.architectures.restoration import mambair, mambairv2
from finescale.core.networks.registry import ARCHITECTURES
from finescale.core.networks.spandrel import import_spandrel


@pytest.mark.filterwarnings("ignore:torch.meshgrid")
@pytest.mark.parametrize(("name", "window"), [("SwinIR", 8), ("HAT", 16)])
def test_a_transformer_gives_what_spandrels_whole_network_does(name, window):
    ours, pixels = ARCHITECTURES[name.lower()](2, 2, width=64, blocks=2), torch.rand(1, 2, 32, 16)
    shape = {"embed_dim": 64, "depths": [2], "num_heads": [4], "window_size": window}
    kind = getattr(getattr(import_spandrel().architectures, name), name)
    theirs = kind(in_chans=2, mlp_ratio=2, upscale=2, upsampler="pixelshuffle", **shape).eval()
    weights = [*ours.features.parameters(), *ours.reconstruction.parameters()]
    for own, other in zip(weights, theirs.parameters(), strict=True):
        other.data = own.data
    torch.testing.assert_close(ours.eval()(pixels), theirs(pixels - 0.5) + 0.5)


def test_without_spandrel_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "spandrel", None)
    with pytest.raises(FinescaleError, match=r"swinir needs spandrel.*'research'"):
        ARCHITECTURES["swinir"](2, 3, width=8, blocks=1)


class RunningSum(torch.nn.Module):
    def forward(self, tokens, prompts=None):
        return tokens.cumsum(0)


def test_mambair_scans_by_rows_and_by_columns_both_ways():
    layer, image = mambair.VisionStateSpace(2), torch.rand(2, 3, 5, 4)
    layer.state_space = RunningSum()
    # Onward and back, a pixel's two sums hold every other pixel once and itself twice.
    expected = 2 * (image.sum(dim=(1, 2), keepdim=True) + image)
    torch.testing.assert_close(layer.scan_image(image), expected)


def test_mambairv2_scans_class_by_class_and_puts_each_pixel_back():
    torch.manual_seed(0)
    layer, image = mambairv2.AttentiveStateSpace(9).eval(), 9 * torch.randn(2, 3, 5, 9)
    layer.state_space, layer.project = RunningSum(), torch.nn.Linear(18, 9)
    classes, values = layer.classifier(image).argmax(dim=3).flatten(1), layer.expand(image)
    assert len(classes.unique()) > 2
    rank = classes * 15 + torch.arange(15)
    earlier = (rank[:, None] <= rank[..., None]).float()
    expected = layer.project(earlier @ (values * layer.gate(values)).flatten(1, 2))
    torch.testing.assert_close(layer(image).flatten(1, 2), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:torch.meshgrid")
@pytest.mark.parametrize("shift", [0, 8])
def test_window_attention_is_swins(shift):
    import_spandrel()
    from spandrel.architectures.SwinIR.__arch.SwinIR import SwinTransformerBlock

    ours, tokens = mambairv2.WindowAttention(20, shift > 0), torch.randn(2, 32, 48, 20)
    ours.offset_bias.data.normal_()
    swin = SwinTransformerBlock(20, (32, 48), 2, 16, shift, norm_layer=torch.nn.Identity)
    swin.attn.qkv, swin.attn.proj, swin.mlp = ours.expand, ours.project, torch.nn.Identity()
    swin.attn.relative_position_bias_table.data = ours.offset_bias.data.T
    expected = swin(tokens.flatten(1, 2), (32, 48)).view_as(tokens) / 2 - tokens
    torch.testing.assert_close(ours(tokens), expected)
