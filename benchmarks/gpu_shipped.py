"""The shipped model's GPU path beside float32 eager PyTorch, as far as 16-bit pixels."""

from __future__ import annotations

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from gpu_timing import Row, seconds
from torch import Tensor

from finescale.core.models.backend import runner as backend
from finescale.core.models.backend.precision import TOLERATED_NOISE
from finescale.core.models.conditioned import MeanPreservingPredictor
from finescale.core.models.model import Tile
from finescale.core.models.spec import spec_of
from finescale.core.networks import kernels
from finescale.core.networks.architectures.fast.network import FastNet
from finescale.core.raster.encoding import Encoding
from finescale.core.raster.windows import Window

WEIGHTS = Path(__file__).resolve().parents[1] / "core/models/weights/fast_x4.safetensors"
ENCODING = Encoding(np.dtype("uint16"))


def measure(device: torch.device, tiny: bool) -> Iterator[Row]:
    """Yield the speeds and the rounding noise of `fast`. `tiny` shrinks them for a CPU."""
    side, batch, count = (6, 2, 2) if tiny else (256, 8, 96)
    network = shipped_network()
    tile = made_up_tile(side, network.halo)
    backend.BATCHED_DEVICES.add(device.type)
    runner = backend.Runner(network, device.type, lightweight=True)
    predictor = MeanPreservingPredictor(runner, spec_of(network), [(tile.values, tile.values > 0)])
    work, arrays, *settings = predictor.device_call(tile)

    def batched() -> np.ndarray:
        return runner.run(*predictor.device_call(tile))[0].numpy()

    def upload(copies: int) -> list[Tensor | None]:
        return [
            None if a is None else torch.from_numpy(np.stack([a] * copies)).to(device)
            for a in arrays
        ]

    def eager(
        pixels: Tensor,
        conditioning: Tensor,
        valid: None,
        local: None,
        values: Tensor,
        _: None,
        gradients: Tensor,
    ) -> Tensor:
        means = values[..., :1, :1] - pixels[..., :1, :1] * gradients
        fine = network(pixels, conditioning[:1], valid, local)[
            (..., *tile.inner.finer(network.scale).slices)
        ]
        return (fine * gradients + means).clamp(*ENCODING.limits).round().to(torch.uint16)

    def eager_with_copies() -> np.ndarray:
        return eager(*upload(1))[0].cpu().numpy()

    with torch.inference_mode(), ThreadPoolExecutor(2 * batch) as threads:
        inputs = upload(batch)
        with stock_pytorch():
            expected = eager_with_copies().astype(float)
            slow = seconds(lambda: eager(*inputs), device)
            slow_copied = seconds(lambda: [eager_with_copies().shape for _ in range(count)], device)
        noise = np.std((batched() - expected) / arrays[-1])
        quick = seconds(lambda: work(*inputs, *settings), device)
        quick_copied = seconds(
            lambda: list(threads.map(lambda _: batched().shape, range(count))),
            device,
        )
    yield Row("`fast`, on the card", batch * side**2 / quick / 1e6, "input megapixels a second")
    yield Row("`fast`, on the card, against float32 eager", slow / quick, "x", 2)
    yield Row(
        "`fast`, with copies", count * side**2 / quick_copied / 1e6, "input megapixels a second"
    )
    yield Row("`fast`, with copies, against float32 eager", slow_copied / quick_copied, "x")
    yield Row(
        "`fast`, tolerated noise over that measured", TOLERATED_NOISE / max(noise, 1e-9), "x", 1
    )


@contextmanager
def stock_pytorch() -> Iterator[None]:
    """Turn the kernels off, and TF32 on as PyTorch has it by default."""
    devices, tf32 = kernels.DEVICES, torch.backends.cudnn.allow_tf32
    kernels.DEVICES, torch.backends.cudnn.allow_tf32 = set(), True
    yield
    kernels.DEVICES, torch.backends.cudnn.allow_tf32 = devices, tf32


def shipped_network() -> FastNet:
    """Read the weights, which are all float32, without the safetensors library."""
    content = bytearray(WEIGHTS.read_bytes())
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    metadata, data = (
        header.pop("__metadata__"),
        torch.frombuffer(content[start:], dtype=torch.uint8),
    )
    network = FastNet(
        int(metadata["scale"]), int(metadata["bands"]), **json.loads(metadata["settings"])
    )
    network.load_state_dict(
        {
            name: data[slice(*entry["data_offsets"])].view(torch.float32).view(entry["shape"])
            for name, entry in header.items()
        }
    )
    return network.eval()


def made_up_tile(side: int, halo: int) -> Tile:
    """Return four bands of random walks, `side` pixels square inside a margin of `halo`."""
    inner = Window(halo, halo, halo + side, halo + side)
    walks = np.random.default_rng(0).normal(0, 60, (4, *inner.buffered(halo).shape))
    values = (20_000 + walks.cumsum(1) + walks.cumsum(2)).astype(np.float32)
    return Tile(values, None, inner, inner.buffered(halo), ENCODING, is_final=True)
