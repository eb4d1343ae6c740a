"""What a model costs: its weights, its operations and its time."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from ..base.process import thread_count
from ..models.backend.devices import set_torch_threads
from ..networks.base import Network
from ..networks.flops import count_flops
from ..training.data.chips import MARGIN, Chip
from ..training.fit.trainer import mixed_precision
from ..training.fit.validation import predict_chip
from ..training.formatting import parameter_count

FRAME = 128
"""The side of the input whose cost is measured."""
_MAX_FRAMES, _MAX_SECONDS = 100, 0.3


class Cost(NamedTuple):
    """A model's number of weights, and its speed and FLOPs on `FRAME` x `FRAME` input pixels."""

    parameters: int
    frames_per_second: float
    flops: int | None
    """As `count_flops` has them; None for bicubic, which does not run in PyTorch."""


def measure_cost(network: Network | None, chip: Chip) -> Cost:
    """Return the cost of a network, or of bicubic if None, on a frame made by mirroring `chip`."""
    set_torch_threads(thread_count())
    padded = np.pad(chip.padded, ((0, 0), (0, FRAME), (0, FRAME)), "symmetric")[:, :FRAME, :FRAME]
    side = (FRAME - 2 * MARGIN) * chip.scale
    frame = replace(chip, padded=padded, fine=np.empty((len(padded), side, side), np.float32))
    flops = None if network is None else count_flops(lambda: predict_chip(network, frame))
    with mixed_precision(torch.device("cpu") if network is None else network.device):
        # The first frame warms the device.
        predict_chip(network, frame)
        started, frames = time.perf_counter(), 0
        while frames < _MAX_FRAMES and time.perf_counter() - started < _MAX_SECONDS:
            predict_chip(network, frame)
            frames += 1
    rate = frames / (time.perf_counter() - started)
    return Cost(0 if network is None else parameter_count(network), rate, flops)
