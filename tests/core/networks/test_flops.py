import pytest
import torch
from torch.nn import functional

from finescale.core.networks.flops import count_flops
from finescale.core.networks.ops.scan import scan
from finescale.core.networks.registry import ARCHITECTURES
from finescale.core.networks.route import Route


def test_a_convolution_counts_two_for_each_weight_and_output_pixel():
    layer, image = torch.nn.Conv2d(3, 8, 3, padding=1), torch.rand(1, 3, 10, 12)
    assert count_flops(lambda: layer(image)) == 2 * 3 * 8 * 9 * 10 * 12


def test_fused_attention_counts_as_its_two_products():
    query, key = torch.rand(2, 3, 16, 8), torch.rand(2, 3, 24, 8)
    fused = count_flops(lambda: functional.scaled_dot_product_attention(query, key, key))
    assert fused == count_flops(lambda: (query @ key.mT).softmax(-1) @ key) > 0


def test_a_scan_counts_two_for_each_state_and_step():
    route = Route(torch.arange(40).repeat(4, 1), torch.zeros(40, dtype=torch.long))
    inputs, log_decays = torch.rand(40, 4, 6), -torch.rand(4, 6)
    assert count_flops(lambda: scan(inputs, log_decays, route)) == 2 * 40 * 4 * 6


@pytest.mark.parametrize("name", sorted(ARCHITECTURES.keys() - {"fast"}))
def test_every_architecture_counts_the_same_for_each_further_image(name):
    depth = {} if name == "srcnn" else {"blocks": 1}
    network = ARCHITECTURES[name](2, 3, width=8, **depth).eval()
    counts = [count_flops(lambda n=n: network(torch.rand(n, 3, 16, 16))) for n in (1, 2, 3)]
    assert counts[2] - counts[1] == counts[1] - counts[0] > 16 * 16 * 2 * 3 * 8
