"""Running a model over a raster, tile by tile, for whichever window is read."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..base.errors import FinescaleError, Message
from ..base.feedback import Feedback
from ..models.model import Model, Predictor, Tile
from ..models.spec import OverlappingTiles
from ..raster.base import Raster
from ..raster.block_means import Limits, clip_keeping_means, conserve_block_means, cropped_limits
from ..raster.floors import band_floor, is_sparse
from ..raster.gaps import fill_gaps
from ..raster.interpolation import CUBIC_RADIUS, area_taps, enlarge
from ..raster.patch import Patch, repeat_pixels
from ..raster.windows import Window
from .bands import in_model_order, sample_of
from .blending import Blender
from .open_water import sparing_water

_MIN_TILE = 16
_MIN_TILE_AREA = 64 * 64
"""Below this PyTorch switches to other kernels, which round differently."""


class Tiler:
    """Enlarges `bands` of `source` by `scale`, giving `model` tiles of up to `tile` pixels a side.

    Where the model's own scale is smaller, its result is resampled the rest of the way. With
    `conserve`, each input pixel's block averages back to it, as it always does in a band
    that `is_sparse`.
    """

    def __init__(
        self,
        source: Raster,
        bands: Sequence[int],
        model: Model,
        scale: int,
        feedback: Feedback,
        conserve: bool,
        tile: int,
    ) -> None:
        self._source, self._bands, self._model, self._scale = source, list(bands), model, scale
        self._feedback, self._conserve, self._tile = feedback, conserve, tile
        self._taps = None if model.spec.scale == scale else area_taps(model.spec.scale, scale)
        self._predictors: dict[tuple[int, ...], Predictor] = {}
        self._floor = cache(partial(band_floor, source))
        self._is_sparse = cache(partial(is_sparse, source))
        self._lock = threading.Lock()
        self._blender = None
        if isinstance(model.spec.tiling, OverlappingTiles):
            self._blender = Blender(model, model.spec.tiling, source, feedback)

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        """Return a window of the fine grid, for bands of one group that the model takes at once."""
        coarse, size = window.coarser(self._scale), self._model.spec.bands
        # A short last group borrows the bands before it, as context.
        stop = (self._bands.index(bands[0]) // size + 1) * size
        context = in_model_order(self._model, self._source, self._bands[:stop][-size:])
        channels = [context.index(band) for band in bands]
        whole = coarse.finer(self._scale)
        while True:
            side = self._tile
            try:
                tiles = list(coarse.tiles(side))
                places = (tile.finer(self._scale).relative_to(whole) for tile in tiles)
                parts = (self._read_tile(tile, context, channels) for tile in tiles)
                mosaic = Patch.mosaic(dict(zip(places, parts)), whole.shape)
                return mosaic.crop(window.relative_to(whole))
            except MemoryError:
                self._halve_tile(min(side, max(coarse.shape)))

    def _halve_tile(self, failed: int) -> None:
        if failed <= _MIN_TILE:
            text = (
                "The {} ran out of memory even on tiles of {} pixels; close other programs or "
                "choose another {DEVICE}."
            )
            raise FinescaleError(Message(text, self._model.device, failed))
        if self._tile >= failed:
            self._tile = max(failed // 2, _MIN_TILE)
            self._feedback.warn(f"Out of memory; going on with tiles of {self._tile} pixels.")

    def _read_tile(self, window: Window, context: list[int], channels: list[int]) -> Patch:
        """Give the model the bands `context`, and return those at `channels` among them."""
        self._feedback.check()
        conserved = [self._is_conserved(band) for band in context]
        margin = (self._taps is not None) + CUBIC_RADIUS * any(conserved)
        outer, encoding = self._with_halo(window, margin), self._source.encoding
        wide = outer.buffered(self._model.statistics_radius).intersection(self._source.grid.window)
        around = self._source.read(wide, context)
        patch = around.crop(outer.relative_to(wide))
        coarse = patch.crop(window.relative_to(outer)).select(channels).simplified()
        if patch.is_blank or (coarse.valid is not None and not coarse.valid.any()):
            return coarse.repeated(self._scale)

        values = patch.values.astype(encoding.float_type)
        if patch.valid is not None:
            values = fill_gaps(values, patch.valid)
        inner = window.buffered(margin).intersection(outer)
        is_final = not margin
        predict = self._predictor(context)
        floors = list(map(self._floor, context)) if self._model.estimates_input else []
        tile = Tile(
            values, patch.valid, inner.relative_to(outer), outer, encoding, is_final, floors,
            (around, wide),
        )  # fmt: skip

        stored = np.empty((len(channels), *window.finer(self._scale).shape), encoding.dtype)
        kept = window.relative_to(inner).finer(self._scale)
        for channel, estimate, out in zip(channels, predict(tile, channels), stored):
            limits = cropped_limits(tile.limits(channel), window.relative_to(outer))
            resampled = self._resampled(estimate, tile, channel, conserved[channel])
            self._store(resampled[kept.slices], limits, out)
        return with_fill_of(coarse, stored)

    def _predictor(self, bands: list[int]) -> Predictor:
        key = tuple(bands)
        with self._lock:
            if key not in self._predictors:
                predict = self._model.predictor(sample_of(self._source, bands))
                predict = sparing_water(predict, self._model, self._source, bands)
                blender = self._blender
                self._predictors[key] = partial(blender.blend, predict) if blender else predict
            return self._predictors[key]

    def _is_conserved(self, band: int) -> bool:
        return self._conserve or (self._model.estimates_input and self._is_sparse(band))

    def _with_halo(self, window: Window, margin: int) -> Window:
        bounds = self._source.grid.window
        outer = window.buffered(self._model.spec.tiling.halo + margin).intersection(bounds)
        while outer.height * outer.width < _MIN_TILE_AREA and outer != bounds:
            outer = outer.buffered(16).intersection(bounds)
        return outer

    def _resampled(
        self, estimate: NDArray[Any], tile: Tile, channel: int, conserve: bool
    ) -> NDArray[Any]:
        """Bring the model's estimate to the scale asked for, and conserve it if asked."""
        if self._taps is not None:
            estimate = enlarge(estimate, self._taps, self._model.spec.scale)
        if conserve:
            inner = Patch(tile.values, tile.valid).crop(tile.inner)
            conserve_block_means(estimate, inner.values[channel], inner.mask[channel], self._scale)
        return estimate

    def _store(self, estimate: NDArray[Any], limits: Limits, out: NDArray[Any]) -> None:
        if estimate.dtype.kind != "f":
            out[:] = estimate
            return
        clip_keeping_means(estimate, limits, self._scale)
        self._source.encoding.encode(estimate, out, clip=False)


def with_fill_of(coarse: Patch, fine: NDArray[Any]) -> Patch:
    """Copy the value of each invalid `coarse` pixel over its block of `fine`, in place.

    Returns `fine` as a patch that is invalid just there. Both are (bands, rows, columns) of the
    same ground, and `fine` is contiguous.
    """
    if coarse.valid is None:
        return Patch(fine)
    bands, rows, _ = coarse.values.shape
    scale = fine.shape[1] // rows
    fill, invalid = (a.repeat(scale, axis=2)[:, :, None] for a in (coarse.values, ~coarse.valid))
    np.copyto(fine.reshape(bands, rows, scale, -1), fill, where=invalid)
    return Patch(fine, repeat_pixels(coarse.valid, scale))
