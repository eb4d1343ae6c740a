"""Whether a GPU computes what the CPU does. One that does not is left unused by this process."""

from __future__ import annotations

import logging
import threading
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ...base.errors import is_out_of_memory
from ...networks.kernels import check_agreement

faults: dict[str, str] = {}
"""Why each kind of device that failed is no longer used."""

_tried: set[str] = set()
_lock = threading.RLock()
_log = logging.getLogger(__name__)


def is_usable(device: torch.device) -> bool:
    """Return whether a GPU has had no fault. The first call compares a trial with the CPU's."""
    with _lock:
        if device.type not in _tried:
            try:
                check_agreement(_trial(device), _trial(torch.device("cpu")))
            # A missing kernel, an old driver and a build without CUDA share no kind of error.
            except Exception as error:  # noqa: BLE001
                if is_out_of_memory(error):
                    _log.warning("The %s device has no memory free; the CPU is used.", device.type)
                    return False
                report_fault(device, error)
            _tried.add(device.type)
        return device.type not in faults


def tried_gpu() -> torch.device | None:
    """Return the GPU that this process has run anything on, or None."""
    return next(map(torch.device, _tried), None)


def report_fault(device: torch.device, error: Exception) -> None:
    """Record in `faults` that this kind of device is not to be picked again, and warn once."""
    with _lock:
        if device.type not in faults:
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            faults[device.type] = cause
            _log.warning("The %s device fails (%s); the CPU does its work.", device.type, cause)


@torch.no_grad()
def _trial(device: torch.device) -> Sequence[Tensor]:
    """Return the results of the operations that networks are made of, on fixed random numbers."""
    generator = torch.Generator().manual_seed(0)
    image, weights = (
        torch.randn(shape, generator=generator).to(device)
        for shape in ((2, 16, 24, 24), (16, 16, 3, 3))
    )
    image = image.contiguous(memory_format=torch.channels_last)
    features = functional.leaky_relu(functional.conv2d(image, weights, padding=1))
    return [functional.pixel_shuffle(features, 2), features @ features.mT, features.std(dim=1)]
