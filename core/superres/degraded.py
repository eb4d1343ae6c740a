"""A raster as a coarser sensor would record it, computed for whichever window is read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..jobs.errors import FinescaleError
from ..jobs.version import version
from ..raster.base import Derived, Raster, refuse_unblendable
from ..raster.patch import Patch
from ..raster.windows import Window
from .degradation import reach, sensor_kernel
from .interpolation import apply_taps


class Degraded(Derived):
    """A coarse pixel is valid only if its whole block is, and the blur sees only valid pixels."""

    def __init__(self, source: Raster, scale: int, mtf: float) -> None:
        super().__init__(source)
        refuse_unblendable(source)
        self._scale, self._reach = scale, reach(scale, mtf)
        self._taps = sensor_kernel(scale, mtf)[None]
        self.grid = source.grid.coarser(scale)
        if self.grid.window.is_empty:
            raise FinescaleError(
                f"{source.label} is less than {scale} pixels across; choose a smaller scale."
            )
        self.read_side = 256
        self.tags = {
            **source.tags,
            "FINESCALE_DEGRADED": f"{scale} times coarser than {source.label}, at MTF {mtf:g}",
            "FINESCALE_VERSION": version(),
        }

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        size = max(1024 // self._scale, 1)
        parts = {tile.within(window): self._read_tile(tile, bands) for tile in window.tiles(size)}
        return Patch.mosaic(parts, window.shape)

    def _read_tile(self, window: Window, bands: Sequence[int]) -> Patch:
        needed = window.finer(self._scale).grown(self._reach)
        present = needed.clipped(self.source.grid.window)
        patch = self.source.read(present, bands)
        if patch.is_blank:
            return Patch.blank(patch.values[:, 0, 0], window.shape)
        pads = np.abs(np.subtract(needed, present)).reshape(2, 2).T
        own = patch.crop(window.finer(self._scale).within(present))
        stored = np.empty((len(bands), *window.shape), self.encoding.dtype)
        for place, out in enumerate(stored):
            valid = None if patch.valid is None else patch.valid[place]
            self.encoding.store(self._mean(patch.values[place], valid, pads), out)
        if own.valid is None:
            return Patch(stored)
        # An invalid coarse pixel takes the value that marks the first invalid pixel in its block.
        first = self._blocks(own.valid).argmin(axis=-1, keepdims=True)
        whole = np.take_along_axis(self._blocks(own.valid), first, -1)[..., 0]
        marks = np.take_along_axis(self._blocks(own.values), first, -1)[..., 0]
        return Patch(np.where(whole, stored, marks), whole).simplified()

    def _mean(
        self, values: NDArray[Any], valid: NDArray[np.bool_] | None, pads: NDArray[Any]
    ) -> NDArray[Any]:
        def filtered(image: NDArray[Any]) -> NDArray[Any]:
            mirrored = np.pad(image, pads, "symmetric") if pads.any() else image
            return apply_taps(mirrored.astype(np.float64), self._taps, self._scale)

        if valid is None:
            return filtered(values)
        mean: NDArray[Any] = filtered(np.where(valid, values, 0)) / filtered(valid).clip(1e-9)
        return mean

    def _blocks(self, image: NDArray[Any]) -> NDArray[Any]:
        bands, rows, columns = image.shape
        rows, columns = rows // self._scale, columns // self._scale
        split = image.reshape(bands, rows, self._scale, columns, self._scale)
        return split.swapaxes(2, 3).reshape(bands, rows, columns, -1)
