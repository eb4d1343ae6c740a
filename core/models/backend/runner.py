"""`Runner`: the one place that decides a network's device, precision, threads and batching."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Hashable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, TypeVar

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ...base.process import thread_count
from ...networks.kernels import check_agreement
from .batching import Batcher, BatchFunction
from .devices import (
    autocast,
    half_dtypes,
    inference,
    inference_dtype,
    pick_device,
    set_torch_threads,
)
from .health import report_fault
from .precision import AutoPrecision, has_int8

BATCHED_DEVICES = {"cuda", "mps"}
"""The kinds of device that gain from being given several tiles at once."""

_CONCURRENT_TILES = 8
_CPU = torch.device("cpu")
_log = logging.getLogger(__name__)

Quantised = TypeVar("Quantised")


class Runner:
    """Runs one network, which it moves to the device, on tiles from any number of threads.

    On a GPU, tiles are batched. On a CPU a `lightweight` network runs in the calling thread on
    one core, and any other takes one tile at a time on all cores, which bounds the memory.
    A lightweight network's weights are cast to 16 bits, so it must keep its own sums exact;
    any other runs under autocast.

    A GPU's first result is compared with the CPU's. If they differ, or the GPU fails at any tile,
    the CPU takes over.
    """

    def __init__(self, network: nn.Module, device: str, lightweight: bool) -> None:
        self.device, self._lightweight = pick_device(device), lightweight
        for layer in network.eval().requires_grad_(False).modules():
            if isinstance(layer, nn.Conv2d):
                layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
        # After a fault, nothing can be copied back from a GPU.
        self._on_cpu = network if self.device == _CPU else deepcopy(network).to(_CPU)
        self._is_compared = self.device == _CPU
        self._has_stepped_down, self._lock = False, threading.Lock()
        self.network = network.to(self.device)
        self._copies = {torch.float32: self.network}
        self.is_batched = self.device.type in BATCHED_DEVICES
        self.has_int8 = has_int8(self.device) and not self.is_batched
        self.concurrency = _CONCURRENT_TILES if self.is_batched else 1
        self._batcher = None if lightweight and not self.is_batched else Batcher(self.device)

    def in_float32(self, forward: BatchFunction) -> BatchFunction:
        """Return `forward(network, *batches)` as a function of the batches, in float32."""
        return partial(self._forward, forward, torch.float32)

    def in_best_precision(
        self, forward: BatchFunction, example: Callable[[], Sequence[Any]], gradient: float
    ) -> BatchFunction:
        """Return `forward(network, *batches)` as a function of the batches, in 16 bits if harmless.

        `example` gives one image's arrays from the scene to try that on. `gradient` is the scene's
        mean difference between neighbours, in the units of the results.
        """
        if self._batcher is None:
            return partial(self._forward, forward, inference_dtype(self.device))
        function, arrays = partial(self._forward, forward), example()
        if not self._is_compared:
            self._compare_with_cpu(forward, arrays)
        return AutoPrecision(function, half_dtypes(self.device), arrays, gradient)

    def quantised(self, quantise: Callable[[Any], Quantised]) -> Quantised | None:
        """Return `quantise(network)`, or None unless the device `has_int8`.

        If it raises RuntimeError, as it should for a wrong result, int8 is not tried again.
        """
        if self.has_int8:
            set_torch_threads(self._threads)
            try:
                with inference():
                    return quantise(self.network)
            except RuntimeError as error:
                self.has_int8 = False
                _log.info("This processor fails in 8 bits (%s), so the model is slower.", error)
        return None

    def run(
        self, function: BatchFunction, arrays: Sequence[NDArray[Any] | None], *settings: Hashable
    ) -> Sequence[Tensor]:
        """Return `function(*batches, *settings)` for one tile's arrays, as CPU tensors.

        Neither arrays nor results have a batch axis. Raises MemoryError if the tile is too large.
        """
        if self._batcher is None:
            with inference():
                return [result[0] for result in function(*self.batch_of_one(arrays), *settings)]
        with self._lock:
            device, batcher = self.device, self._batcher
        try:
            return batcher.run(function, arrays, *settings)
        except RuntimeError as error:
            if device == _CPU:
                raise
            self._step_down()
            # If the CPU fails too, the fault is the network's and the GPU stays in use.
            results = self._batcher.run(function, arrays, *settings)
            report_fault(device, error)
            return results

    def batch_of_one(self, arrays: Sequence[NDArray[Any] | None]) -> list[Tensor | None]:
        """Return one image's arrays as tensors on the device, with a batch axis."""
        return [a if a is None else torch.from_numpy(a)[None].to(self.device) for a in arrays]

    def differentiable(self, *others: NDArray[Any] | None) -> Callable[[Tensor], Tensor]:
        """Return the float32 network as a function of one CPU image, with `others` held fixed."""
        fixed = self.batch_of_one(others)
        return with_gradients(lambda x: self.network(x.to(self.device), *fixed), self._threads)

    def _compare_with_cpu(self, forward: BatchFunction, arrays: Sequence[Any]) -> None:
        """Run one image in float32 on the CPU and on the GPU, and step down unless they agree."""
        device, self._is_compared = self.device, True

        def results(network: nn.Module, place: torch.device) -> Sequence[Tensor]:
            with inference():
                return forward(network, *(torch.tensor(a[None], device=place) for a in arrays))

        expected = results(self._on_cpu, _CPU)
        try:
            check_agreement(results(self.network, device), expected)
        except RuntimeError as error:
            self._step_down()
            report_fault(device, error)

    def _step_down(self) -> None:
        """Give all later tiles to the CPU, in float32."""
        with self._lock:
            if not self._has_stepped_down:
                self._has_stepped_down, self._copies = True, {torch.float32: self._on_cpu}
                self.device, self.network, self._batcher = _CPU, self._on_cpu, Batcher(_CPU)

    @property
    def _threads(self) -> int:
        return 1 if self._lightweight else thread_count()

    def _forward(self, forward: BatchFunction, dtype: torch.dtype, *batches: Any) -> Any:
        set_torch_threads(self._threads)
        if self._has_stepped_down:
            return forward(self._on_cpu, *batches)
        if not self._lightweight:
            with autocast(self.device, dtype):
                return forward(self.network, *batches)
        if dtype not in self._copies:
            self._copies[dtype] = deepcopy(self.network).to(dtype)
        return forward(self._copies[dtype], *batches)


def with_gradients(
    forward: Callable[[Tensor], Tensor], threads: int = 1
) -> Callable[[Tensor], Tensor]:
    """Return a function of batches as one of a single image, whose result comes to the CPU.

    It does not switch gradients on or off. PyTorch's thread count is set to `threads` at once.
    """
    set_torch_threads(threads)
    return lambda image: forward(image[None])[0].cpu()
