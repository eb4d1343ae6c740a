import pytest
import torch
from compiling import compile_for_cards

from finescale.core.networks.ops.selective_scan import CHUNK
from finescale.core.networks.route import Route


def launch_at_the_published_width():
    from finescale.core.networks.kernels import selective_scan
    from finescale.core.networks.kernels.scan import sweep, sweep_back

    steps, log_decays = torch.arange(256), torch.zeros(4, 64)
    route = Route(steps.repeat(4, 1), steps // 100)
    inputs = torch.zeros(256, 4, 64, dtype=torch.bfloat16)
    sweep_back(inputs, log_decays, route, sweep(inputs, log_decays, route))

    by_channel, by_state = torch.zeros(64, 4, 360), torch.zeros(64, 4, 16)
    parts = by_channel, by_channel, by_state, by_state, torch.zeros(4, 16, 360)
    outputs, initial_states = selective_scan.sweep(*parts, CHUNK)
    selective_scan.sweep_back(outputs, *parts, initial_states, CHUNK)


def test_the_scans_kernels_compile_for_an_a100_and_an_h100():
    pytest.importorskip("triton")
    compiled = compile_for_cards(launch_at_the_published_width)
    assert compiled == {
        name: [80, 90] for name in ("_span_totals", "_span_states", "_forward", "_backward")
    }
