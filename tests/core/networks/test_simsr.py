"""SIMSR's parts, each against its plain definition."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import label
from stepwise import stepwise_scan
from torch.nn import functional

from finescale.core.networks.architectures.simsr.network import SIMSR
from finescale.core.networks.architectures.simsr.regions import (
    connected_components,
    label_regions,
    scan_route,
)
from finescale.core.networks.architectures.simsr.semantics import (
    corrupt_labels,
    one_hot,
    prototypes,
)
from finescale.core.networks.architectures.simsr.shift import OmniShift, depthwise
from finescale.core.networks.layers import bicubic


def randomised_network(**settings):
    """Return a network whose blocks count, and whose classes follow the pixels."""
    torch.manual_seed(0)
    network = SIMSR(2, 3, **{"width": 8, "blocks": 5, "block_size": 2, **settings})
    torch.nn.init.normal_(network.detail.weight, std=0.1)
    for layer in list(network.head or ())[::2]:
        torch.nn.init.normal_(layer.weight)
    return network


def same_partition(first, second):
    pairs = np.unique(np.stack([np.ravel(first), np.ravel(second)]), axis=1)
    return pairs.shape[1] == len(np.unique(first)) == len(np.unique(second))


def test_untrained_it_is_bicubic():
    pixels = torch.rand(2, 3, 9, 11)
    assert torch.equal(SIMSR(3, 3, width=8, blocks=2)(pixels), bicubic(pixels, 3))


@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 3), st.integers(0, 99))
def test_components_are_scikit_images(rows, columns, classes, seed):
    labels = np.random.default_rng(seed).integers(classes, size=(1, rows, columns))
    assert same_partition(connected_components(labels), label(labels[0] + 1, connectivity=1))


def test_blocks_take_their_commonest_class_and_touching_ones_make_a_region():
    labels = torch.tensor([[0, 0, 1, 1, 0], [0, 1, 1, 1, 0], [0, 0, 1, 0, 1], [0, 0, 1, 1, 1]])
    masks = one_hot(labels.repeat(2, 1, 1), 2)
    chunks = np.array([[0, 0, 1, 1, 2]] * 2 + [[0, 0, 1, 1, 1]] * 2)
    assert same_partition(label_regions(masks, 2, connected=True), [chunks, chunks + 3])
    assert same_partition(label_regions(masks, 2, connected=False), [chunks % 2, chunks % 2 + 2])


def test_each_region_is_visited_by_rows_and_by_columns_both_ways():
    regions = torch.tensor([[[7, 7, 3], [7, 7, 3]]])
    route = scan_route(regions, 4)
    assert route.regions.tolist() == [3, 3, 7, 7, 7, 7]
    assert route.order.tolist() == [
        [2, 5, 0, 1, 3, 4],
        [5, 2, 4, 3, 1, 0],
        [2, 5, 0, 3, 1, 4],
        [5, 2, 4, 1, 3, 0],
    ]
    assert torch.equal(scan_route(regions, 1).order, route.order[:1])


def test_a_prototype_is_the_mean_of_its_class_in_its_own_image():
    features, labels = torch.randn(2, 4, 5, 6), torch.arange(60).view(2, 5, 6) % 2
    found = prototypes(features, one_hot(labels, 3))
    torch.testing.assert_close(found[1, 0], features[1][:, labels[1] == 0].mean(dim=1))
    assert not found[:, 2].any()


def test_the_asked_share_of_labels_is_corrupted():
    labels = torch.randint(5, (2, 100, 100))
    wrong = corrupt_labels(labels, 5, 20)
    assert (wrong != labels).float().mean() == pytest.approx(0.2, abs=0.01)
    assert wrong.unique().tolist() == [0, 1, 2, 3, 4]


def test_omni_shift_is_four_shifted_convolutions_in_values_and_gradients():
    torch.manual_seed(0)
    shift, features = OmniShift(1, 3).double(), torch.randn(2, 3, 7, 12, dtype=torch.float64)
    wide, apart = functional.pad(features.requires_grad_(), (1, 1, 1, 1)), 0
    up_down_left_right = [(-1, 0), (1, 0), (0, -1), (0, 1)]
    for kernel, share, move in zip(shift.kernels, shift.shares, up_down_left_right):
        branch = functional.conv2d(wide, kernel[0] * share[0], padding="same", groups=3)
        apart = apart + branch.roll(move, (2, 3))[..., 1:-1, 1:-1]
    folded, leaves = depthwise(features, shift()[0]), [features, *shift.parameters()]
    torch.testing.assert_close(folded, apart)
    gradients = (torch.autograd.grad(result.square().sum(), leaves) for result in (folded, apart))
    torch.testing.assert_close(*gradients)


def test_a_block_follows_the_papers_equations():
    network = randomised_network(blocks=1).double()
    block, features = network.blocks(torch.float64)[0], torch.randn(1, 4, 6, 8).double()
    pixel_prototypes, route = (
        torch.randn(24, 8).double(),
        scan_route(torch.arange(24).view(1, 4, 6) // 9, 4),
    )

    def linear(values, layer):
        return values @ layer[0].T + layer[1]

    convolved = depthwise(features.permute(0, 3, 1, 2), block.shift)
    shifted = linear(convolved[0].flatten(1).T, block.mixing)
    gate = linear(torch.cat([shifted, pixel_prototypes], 1), block.injection).sigmoid()
    injected = gate * pixel_prototypes + (1 - gate) * shifted
    states = stepwise_scan((injected @ block.to_states.T).view(24, 4, 8), block.log_decays, route)
    states = torch.cat([states[..., n : n + 2].flatten(1) for n in range(0, 8, 2)], 1)
    gates = torch.block_diag(*block.gates[0].flatten(1).chunk(4)), block.gates[1]
    fused = linear(linear(states, gates).sigmoid() * states, block.from_states)
    modelled = shifted + block.inner_scale * shifted * fused.tanh()
    attention = linear(linear(modelled.mean(0), block.squeeze).relu(), block.excite).sigmoid()
    expected = features + 0.2 * (modelled * attention).view_as(features)
    torch.testing.assert_close(block(features, pixel_prototypes, route, stepwise_scan), expected)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"no_semantics": True},
        {"no_directions": True},
        {"no_chunks": True},
        {"no_shift": True, "no_attention": True},
        {"corrupted": 30},
        {"width": 6, "block_size": 64},
    ],
)
def test_every_weight_learns_and_no_image_depends_on_its_batch(settings):
    network, pixels = randomised_network(**settings), torch.rand(3, 3, 9, 14)
    together = network(pixels)
    with torch.inference_mode():
        torch.testing.assert_close(network(pixels[1:2])[0], together[1])
        with torch.autocast("cpu", torch.bfloat16):
            assert (network(pixels) - together).std() < 0.03 * together.std()
    together.square().sum().backward()
    for name, weights in network.named_parameters():
        assert name.startswith("head") or weights.grad.any(), name


@pytest.mark.parametrize("switch", [{"no_chunks": True}, {"block_size": 4}, {"corrupted": 30}])
def test_a_switch_changes_the_result_of_the_same_weights(switch):
    pixels = torch.rand(1, 3, 16, 16)
    assert not torch.allclose(
        randomised_network(**switch)(pixels), randomised_network()(pixels), atol=1e-6
    )
