"""A fixture that keeps every network in float32."""

import pytest
import torch

from finescale.core.models.backend import runner


@pytest.fixture
def float32(monkeypatch):
    """Turn 8-bit and 16-bit inference off, whatever the processor."""
    monkeypatch.setattr(runner, "inference_dtype", lambda device: torch.float32)
    monkeypatch.setattr(runner, "half_dtypes", lambda device: [])
    monkeypatch.setattr(runner, "has_int8", lambda device: False)
