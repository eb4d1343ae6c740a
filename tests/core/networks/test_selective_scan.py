"""Both implementations of the selective scan against the step-by-step recurrence in float64."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from stepwise import stepwise_selective_scan

from finescale.core.networks.ops import selective_scan as ops


def values_and_gradients(function, parts, gradient):
    leaves = [part.clone().requires_grad_() for part in parts]
    outputs = function(*leaves)
    gradients = torch.autograd.grad(outputs, leaves, gradient, materialize_grads=True)
    return [part.detach().cpu().double() for part in (outputs, *gradients)]


def check(device, length, sequences, states, channels):
    torch.manual_seed(length)
    inputs, gradient, log_steps = torch.randn(3, length, sequences, channels)
    writes, reads = torch.randn(2, length, sequences, states)
    # The decays run from 1 to under the smallest float32.
    parts = (
        inputs,
        (2 * log_steps - 3).exp(),
        writes,
        reads,
        16 * torch.rand(sequences, states, channels),
    )
    found = values_and_gradients(
        ops.selective_scan, [p.to(device) for p in parts], gradient.to(device)
    )
    exact = values_and_gradients(
        stepwise_selective_scan, [p.double() for p in parts], gradient.double()
    )
    for ours, wanted in zip(found, exact, strict=True):
        torch.testing.assert_close(ours, wanted, rtol=1e-4, atol=2e-5 * float(wanted.abs().max()))


@settings(max_examples=12)
@given(st.integers(1, 3 * ops.CHUNK), st.integers(1, 3), st.integers(1, 16), st.integers(1, 9))
def test_the_scan_in_pytorch(length, sequences, states, channels):
    check("cpu", length, sequences, states, channels)


def test_the_kernel_over_several_chunks_and_programs(kernel_device, monkeypatch):
    monkeypatch.setattr(ops, "CHUNK", 4)
    check(kernel_device, length=10, sequences=2, states=3, channels=5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="the interpreter would take minutes")
def test_the_kernel_at_the_published_size(kernel_device):
    check(kernel_device, length=1000, sequences=4, states=16, channels=360)


def test_the_state_stays_in_float32_under_autocast():
    """A sum in bfloat16 would stop growing at 256."""
    ones = torch.ones(301, 1, 1, dtype=torch.bfloat16)
    with torch.autocast("cpu", torch.bfloat16):
        assert ops.selective_scan(ones, ones, ones, ones, torch.zeros(1, 1, 1))[-1] == 301
