"""Models conditioned on a scene's statistics, such as the shipped ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..networks.architectures.fast.contrast import CONTRAST_HALO
from ..networks.architectures.fast.network import FastNet
from ..networks.architectures.fast.quantised import QuantisedFastNet
from ..networks.base import Network
from ..networks.ops.finishing import Storage, finish
from ..raster.block_means import REDISTRIBUTION_RADIUS, Limits, cropped_limits, redistribute_clipped
from ..raster.encoding import HUGE
from ..raster.interpolation import area_taps, cubic_taps
from ..raster.patch import Patch
from ..raster.windows import Window
from .backend.batching import BatchFunction, torch_dtype
from .backend.runner import Runner
from .model import Differentiable, Model, Predictor, Tile
from .normalisation import Preprocessor, Sample
from .safeguards.blending import Blend
from .safeguards.local_statistics import RADIUS, LocalStatistics
from .spec import ExactTiles, ModelSpec

_QUANTISED_MODEL = "fast"
"""The shipped model that trades about 0.01 dB for the speed of int8."""
_MIN_WEIGHT_FOR_INT8 = 0.8
"""A band with less of the network's result than this is smooth enough to show its rounding."""


class MeanPreservingModel(Model):
    """Runs a network that splits its result into block means and texture, as `FastNet` does."""

    def __init__(
        self, network: Network, spec: ModelSpec, name: str, device: str, sha256: str = ""
    ) -> None:
        self._runner = Runner(network, device, lightweight=True)
        self._may_quantise = name == _QUANTISED_MODEL and self._runner.has_int8
        if self._may_quantise:
            spec = replace(spec, tiling=ExactTiles(spec.tiling.halo + CONTRAST_HALO))
        self.spec, self.name, self.sha256, self.device = (
            spec,
            name,
            sha256,
            self._runner.device.type,
        )

    @property
    def statistics_radius(self) -> int:
        """The reach of `LocalStatistics`, which only a model that `falls_back` uses."""
        return RADIUS if self.falls_back else 0

    def predictor(self, sample: Sample) -> Predictor:
        """Return the function that enlarges this scene's tiles."""
        quantise = self._may_quantise and self.falls_back
        return MeanPreservingPredictor(self._runner, self.spec, sample, self.falls_back, quantise)

    def differentiable(self, sample: Sample, patch: Patch) -> Differentiable:
        """Return the network as a function of `patch`, with the scene's conditioning fixed."""
        preprocess = Preprocessor(sample, self.spec.bands)
        pixels, conditioning, valid = preprocess(patch.values, patch.mask)
        enlarge = self._runner.differentiable(conditioning, valid)
        return Differentiable(pixels, np.asarray(valid), self.spec.scale, enlarge)


class MeanPreservingPredictor:
    """The `Predictor` of one scene. A GPU finishes float32 tiles itself, down to the rounding.

    With `falls_back`, the network follows local statistics, and bands or places that are smoother
    than imagery or hold only noise are blended with interpolation. With `quantise`, imagery is
    run in int8 where the processor can.
    """

    def __init__(
        self, runner: Runner, spec: ModelSpec, sample: Sample, falls_back: bool = False,
        quantise: bool = False,
    ) -> None:  # fmt: skip
        self._runner, self._scale = runner, spec.scale
        self._local = LocalStatistics(sample, spec.bands, spec.scale) if falls_back else None
        self._preprocess = (
            self._local.preprocess if self._local else Preprocessor(sample, spec.bands)
        )
        self._gradients = self._preprocess.stats.gradients
        self._weights = self._local.weights if self._local else np.ones(len(self._gradients))
        self._area_taps, self._cubic_taps = area_taps(1, spec.scale), cubic_taps(spec.scale)
        self._network = runner.in_best_precision(_parts, self._preprocess.example, 1.0)
        self._change_and_texture: BatchFunction = partial(_float_parts, self._network)
        if quantise and self._weights.min() >= _MIN_WEIGHT_FOR_INT8:
            conditioning = torch.from_numpy(self._preprocess.example()[1])[None]
            if int8 := runner.quantised(partial(QuantisedFastNet, conditioning=conditioning)):
                self._change_and_texture = runner.in_float32(partial(_int8_parts, int8))

    def __call__(self, tile: Tile, bands: Sequence[int]) -> Iterator[NDArray[Any]]:
        """Yield `tile.inner` enlarged, for each of `bands`."""
        local, share = None, np.zeros(tile.values.shape[1:], np.float32)
        weight = 1 - share
        if self._local:
            local, noise = self._local(tile)
            share = noise if tile.water is None else np.maximum(noise, tile.water, dtype=np.float32)
            weight = local[2].copy()
            local[2] *= 1 - share
        is_plain = weight.min() * self._weights.min() == 1 and not share.any()
        if self._runner.is_batched and tile.values.dtype == np.float32 and is_plain:
            finished = self._runner.run(*self.device_call(tile, local))[0].numpy()
            yield from (finished[band] for band in bands)
            return
        bounds, scale = Window(0, 0, *tile.values.shape[1:]), self._scale
        region = tile.inner.buffered(REDISTRIBUTION_RADIUS).intersection(bounds)
        change, texture = self._network_parts(tile, local, region)
        gradients = (self._gradients * self._weights).astype(tile.values.dtype)
        bicubic = Blend(self._cubic_taps, share, tile.inner)
        smooth = {
            own: Blend(self._area_taps, (1 - np.float32(own) * weight) * (1 - share), tile.inner)
            for own in set(self._weights)
        }
        for band in bands:
            values, valid = tile.values[band], None if tile.valid is None else tile.valid[band]
            means = bicubic.flowed(values, valid)[region.slices]
            means = means + change[band].numpy() * gradients[band]
            valid = None if valid is None else valid[region.slices]
            means = redistribute_clipped(means, valid, cropped_limits(tile.limits(band), region))
            estimate = _pixel_shuffle(texture, band, scale).astype(means.dtype, copy=False)
            estimate *= gradients[band]
            estimate += means[tile.inner.relative_to(region).slices].repeat(scale, axis=1)[:, None]
            estimate = estimate.reshape(tile.inner.finer(scale).shape)
            for blend in bicubic, smooth[self._weights[band]]:
                blend.add_detail(estimate, values)
            yield estimate

    def _network_parts(
        self, tile: Tile, local: NDArray[np.float32] | None, region: Window
    ) -> Sequence[Tensor]:
        """Return what `_float_parts` does for a tile. `local` is `LocalMaps.conditioning`."""
        if local is not None and not local[2].any():
            bands = len(tile.values)
            shapes = (bands, *region.shape), (*tile.inner.shape, bands * self._scale**2)
            return [torch.zeros(shape) for shape in shapes]
        inputs = *self._preprocess(tile.values, tile.valid), local
        return self._runner.run(self._change_and_texture, inputs, region, tile.inner)

    def device_call(self, tile: Tile, local: NDArray[np.float32] | None = None) -> tuple[Any, ...]:
        """Return the arguments of `Runner.run` that finish a float32 tile on the device."""
        gradients = self._gradients.astype(np.float32)[:, None, None]
        encoding, storage, lows = tile.encoding, Storage(), None
        if any(floor > -np.inf for floor in tile.floors):
            lows = np.empty_like(tile.values)
            for band, low in enumerate(lows):
                low[:] = np.maximum(tile.limits(band)[0], -HUGE)
        elif tile.is_final and encoding.is_integer:
            dtype = torch_dtype(encoding.dtype)
            storage = Storage(dtype, *encoding.limits, encoding.reserved_within_limits)
        arrays = *self._preprocess(tile.values, tile.valid), local, tile.values, lows, gradients
        return self._finish, arrays, tile.inner, encoding.limits, storage

    def _finish(
        self, pixels: Tensor, conditioning: Tensor, valid: Tensor | None, local: Tensor | None,
        values: Tensor, lows: Tensor | None, gradients: Tensor, inner: Window, limits: Limits,
        storage: Storage,
    ) -> list[Tensor]:  # fmt: skip
        change, texture = self._network(pixels, conditioning, valid, local)
        bands, kept = values.shape[1], (..., *inner.slices)
        means = values.addcmul(change[:, :bands], gradients)
        limits = limits if lows is None else (lows, limits[1])
        means = redistribute_clipped(means, None if valid is None else valid[:, :bands], limits)
        texture = texture[:, : bands * self._scale**2]
        return [finish(texture[kept], means[kept], gradients, self._scale, storage)]


def _parts(
    network: FastNet, pixels: Tensor, conditioning: Tensor, valid: Any, local: Any = None
) -> Sequence[Tensor]:
    # The tiles of a batch are of one scene, whose conditioning is folded into the weights.
    return network.parts(pixels, conditioning[:1], valid, local)


def _float_parts(
    network: BatchFunction, pixels: Tensor, conditioning: Tensor, valid: Tensor | None,
    local: Tensor | None, region: Window, inner: Window,
) -> list[Tensor]:  # fmt: skip
    """Return the change of the means in `region`, and the `inner` texture, channels last."""
    change, texture = network(pixels, conditioning, valid, local)
    return [change[(..., *region.slices)], texture[(..., *inner.slices)].permute(0, 2, 3, 1)]


def _int8_parts(
    quantised: QuantisedFastNet, _network: FastNet, pixels: Tensor, _conditioning: Tensor,
    valid: Tensor | None, local: Tensor | None, region: Window, inner: Window,
) -> list[Tensor]:  # fmt: skip
    """Return what `_float_parts` does, from the network that was quantised for the scene."""
    change, texture = quantised.parts(pixels, valid, local, region, inner)
    return [change, texture.permute(0, 2, 3, 1)]


def _pixel_shuffle(texture: Tensor, band: int, scale: int) -> NDArray[np.float32]:
    """Return one band of (rows, columns, bands * scale²) as (rows, scale, columns * scale).

    Moving each run of `scale` values as one item is several times faster than PyTorch's own.
    """
    if texture.stride(2) != 1:
        texture = texture.contiguous()
    runs = texture.view(torch.uint8).numpy().view(f"V{scale * texture.itemsize}")
    moved = runs[..., band * scale : (band + 1) * scale].swapaxes(1, 2).copy()
    return torch.from_numpy(moved.view(np.uint8)).view(texture.dtype).float().numpy()
