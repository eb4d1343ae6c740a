"""Running a network in fewer bits, where the device can and the imagery shows it harmless."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from .batching import BatchFunction

TOLERATED_NOISE = 0.045
"""Rounding noise, as a share of the scene's mean gradient. On the training scenes `fast` errs by
0.7 of it or more, and beside that error this much noise costs under 0.02 dB."""


def has_int8(device: torch.device) -> bool:
    """Return whether the device is a processor on which oneDNN's int8 convolutions are fast."""
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return device.type == "cpu" and is_x86 and torch.backends.mkldnn.is_available()


class AutoPrecision:
    """Calls `function(dtype, *batches)` with the first of `dtypes` that is harmless on `example`.

    `example` holds one image's arrays. `gradient` is the mean difference between neighbours in the
    scene, in the units of the results. If no type is harmless, float32 is used.
    """

    def __init__(
        self,
        function: BatchFunction,
        dtypes: Sequence[torch.dtype],
        example: Sequence[Any],
        gradient: float,
    ) -> None:
        self._function, self._dtypes, self._example = function, dtypes, example
        self._max_variance = (TOLERATED_NOISE * gradient) ** 2
        self.dtype: torch.dtype | None = None

    def __call__(self, first: Tensor, *rest: Tensor | None) -> Sequence[Tensor]:
        """Return the function's results for these batches. The first call chooses the type."""
        if self.dtype is None:
            self.dtype = self._choose(first.device)
        results = self._function(self.dtype, first, *rest)
        # One wild pixel anywhere in a scene can overflow float16.
        sums = (result.sum(dtype=torch.float32) for result in results)
        if self.dtype == torch.float16 and not all(map(torch.isfinite, sums)):
            return self._function(torch.float32, first, *rest)
        return results

    def _choose(self, device: torch.device) -> torch.dtype:
        example = [torch.tensor(array[None], device=device) for array in self._example]
        for dtype in self._dtypes:
            # Some external networks mix types in ways that fail in 16 bits.
            with suppress(RuntimeError, TypeError):
                pairs = zip(*(self._function(each, *example) for each in (dtype, torch.float32)))
                variance = sum(float((rough - exact).var(correction=0)) for rough, exact in pairs)
                if variance <= self._max_variance:
                    return dtype
        return torch.float32
