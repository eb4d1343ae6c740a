"""Running a network that takes stretched tiles, on arrays."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from ..process import thread_count
from .devices import as_memory_error, compute_type, pick_device, use_threads

Image = NDArray[np.float32]

_TOLERATED_NOISE = 0.045
"""Rounding noise, in neighbour steps. On the training scenes `fast` errs by 0.7 steps or more, and
beside that error this much noise costs under 0.02 dB."""


class Runner(Protocol):
    scale: int
    bands: int
    device: str

    def for_imagery(self, example: Image, step: float) -> Callable[[Image], Image]:
        """Return the network as a function of (bands, rows, columns), set up for such pixels.

        `step` is the mean difference between neighbours in their whole scene.
        """


class TorchRunner:
    """Runs with channels last, on all cores, and in bfloat16 where that is fast and harmless."""

    def __init__(self, network: nn.Module, scale: int, bands: int, device: str) -> None:
        self.scale, self.bands = scale, bands
        self._device = pick_device(device)
        self.device = self._device.type
        network.eval().requires_grad_(False).to(self._device)
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d):
                layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
        self._network = network

    def for_imagery(self, example: Image, step: float) -> Callable[[Image], Image]:
        reduced = compute_type(self._device) != torch.float32 and self._is_harmless(example, step)
        return lambda pixels: self._run(pixels, reduced)

    def _is_harmless(self, example: Image, step: float) -> bool:
        try:
            noise = np.std(self._run(example, True) - self._run(example, False))
        except (RuntimeError, TypeError):
            # Some of others' networks mix types in ways that fail in reduced precision.
            return False
        return bool(noise <= _TOLERATED_NOISE * step)

    def _run(self, pixels: Image, reduced: bool) -> Image:
        use_threads(thread_count())
        precision = torch.autocast(self.device, torch.bfloat16) if reduced else nullcontext()
        with torch.inference_mode(), precision, as_memory_error():
            batch = torch.from_numpy(np.ascontiguousarray(pixels))[None].to(self._device)
            result: torch.Tensor = self._network(
                batch.contiguous(memory_format=torch.channels_last)
            )
            return result[0].float().contiguous().cpu().numpy()
