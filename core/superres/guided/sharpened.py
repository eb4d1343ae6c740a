"""Coarse bands sharpened by a finer guide, and their expected error, for any window."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...base.feedback import Feedback
from ...jobs.superres import SHIPPED_MODELS
from ...models.catalogue import load_model, load_uncertainty_model
from ...models.guided import load_guided_model
from ...networks.architectures.guided.filters import BLOCK, Sensor
from ...raster.base import Band, DerivedRaster, Raster, chunked, require_imagery
from ...raster.block_means import (
    block_limits,
    clip_keeping_means,
    conserve_block_means,
    cropped_limits,
)
from ...raster.calibrated import Calibrated
from ...raster.encoding import HUGE, Encoding
from ...raster.floors import band_floor, is_sparse
from ...raster.interpolation import CUBIC_RADIUS
from ...raster.patch import Patch
from ...raster.stack import read_in_groups
from ...raster.windows import Window
from ..degradation import sensor_kernel
from ..tiling import Tiler, with_fill_of
from .edges import BLUR_REACH, light_from_beyond
from .placement import PlacedGuide, padded, read_registered
from .scene_fit import SceneFit, fit_scene, limited

_DEFAULT_TILE = 384
_MAX_FINE_TILE = 768
_MIN_TILE = 48
"""On smaller tiles PyTorch switches to other kernels, which round differently."""
_UNGUIDED_TILE = 256
_FALLBACK_CELL = 64
"""The unguided model runs only on those squares of this many coarse pixels that need it."""


class NetworkInputs(NamedTuple):
    """One tile as `regress` and `GuidedNet` take it, in float32 and without a batch axis."""

    pixels: NDArray[np.float32]
    guide: NDArray[np.float32]
    gains: NDArray[np.float32]
    summary: NDArray[np.float32]
    valid: NDArray[np.float32] | None
    usable: NDArray[np.float32] | None


@cache
def sensor_for(ratio: int, mtf: float) -> Sensor:
    """Return a coarse sensor with this `mtf`, whose pixels are `ratio` fine ones across."""
    return Sensor(ratio, sensor_kernel(ratio, mtf))


class Sharpened(DerivedRaster):
    """The bands of `source` made `ratio` times finer with the detail of `guide`, in their units.

    `source` holds only imagery, on its real pixels. `guide` is any raster, on any grid; it is
    registered by content. Where it is missing or does not explain the bands, the result fades to
    that of the model `fast`. With `conserve`, each pixel's block averages back to it, as it always
    does in a band that `is_sparse`. The network sees `tile` coarse pixels a side at once; the
    result depends on neither that nor the window. A `fit` replaces the one that it would measure.
    """

    def __init__(
        self,
        source: Raster,
        guide: Raster,
        ratio: int,
        feedback: Feedback,
        device: str = "auto",
        model_file: str | None = None,
        conserve: bool = False,
        tile: int | None = None,
        fit: SceneFit | None = None,
    ) -> None:
        super().__init__(source)
        require_imagery(source)
        require_imagery(guide)
        self.guide, self.ratio, self.conserve = guide, ratio, conserve
        self.model = load_guided_model(model_file, device)
        self.grid = source.grid.finer(ratio)
        self._feedback, self._placed = feedback, PlacedGuide(guide, self.grid, feedback)
        self._tile = min(tile or _DEFAULT_TILE, max(_MAX_FINE_TILE // ratio, _MIN_TILE))
        self.block_size = _MAX_FINE_TILE
        self._floor = cache(partial(band_floor, source))
        self._is_sparse = cache(partial(is_sparse, source))
        self._lock = threading.Lock()
        self._fit = fit
        self._unguided: dict[bool, tuple[Tiler, list[list[int]]]] = {}

    @property
    def fit(self) -> SceneFit:
        """The registration and the scene's gains, which are found on first use."""
        with self._lock:
            self._fit = self._fit or fit_scene(
                self.source, self._placed, self.ratio, self._feedback
            )
            return self._fit

    @property
    def band_groups(self) -> list[list[int]]:
        """The bands in the groups that the network takes at once, which share the guide's work."""
        return chunked(range(len(self.bands)), self.model.spec.bands)

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        """Return the fine pixels of `window`. Invalid ones keep the source's fill."""
        return self._by_tiles(window, bands, self._read_tile)

    def read_error(self, window: Window, bands: Sequence[int]) -> Patch:
        """Return half the width of each pixel's 90 % interval, as float32 in stored units."""
        return self._by_tiles(window, bands, self._read_error_tile)

    def network_inputs(self, outer: Window, bands: Sequence[int], patch: Patch) -> NetworkInputs:
        """Return the normalised pixels, registered guide, gains and masks of a coarse window.

        `patch` must hold the source's stored values of `bands` over the part of `outer` that lies
        within the raster. The rest is mirrored.
        """
        fit, ratio, window = self.fit, self.ratio, outer.intersection(self.source.grid.window)
        scene, placed = self.grid.window, self._placed
        wide = window.buffered(BLUR_REACH).finer(ratio)
        looks_beyond = all(each.intersection(scene) != each for each in (wide, placed.window))
        wide = wide if looks_beyond else window.finer(ratio)
        around, known = read_registered(
            placed, fit.field, fit.spectra, wide, fit.guide_level, fit.mixing
        )
        inner = window.finer(ratio).relative_to(wide).slices
        guide, covered = limited(around)[(..., *inner)], None if known is None else known[inner]
        values, valid = patch.values, None
        usable: Any = None
        if patch.valid is not None:
            values = np.where(patch.valid, values, fit.level[list(bands), None, None])
            valid, usable = patch.valid, patch.valid.all(axis=0)
        if covered is not None and not covered.all():
            whole = covered.reshape(window.height, ratio, -1).all(axis=1)
            whole = whole.reshape(*window.shape, ratio).all(axis=2)
            usable = whole if usable is None else usable & whole
        pixels, gains = fit.normalised(values, bands), fit.gains[..., list(bands)]
        if looks_beyond:
            pixels -= light_from_beyond(
                pixels if valid is None else np.where(valid, pixels, np.nan),
                around if known is None else np.where(known, around, np.nan),
                wide.intersection(scene).relative_to(wide), gains[0], fit.mtf,
            )  # fmt: skip

        def mirrored(image: NDArray[Any], times: int = 1) -> NDArray[np.float32]:
            whole = padded(image, window.finer(times), outer.finer(times), "symmetric")
            return np.ascontiguousarray(whole, np.float32)

        return NetworkInputs(
            mirrored(pixels),
            mirrored(guide, ratio),
            gains,
            fit.summary[:, list(bands)],
            None if valid is None else mirrored(valid),
            None if usable is None else mirrored(usable[None]),
        )

    def _read_unguided(self, window: Window, bands: Sequence[int], error: bool) -> NDArray[Any]:
        """Return what the model `fast` makes of `bands` over a fine `window`, without the guide.

        It is (bands, rows, columns) in stored units; with `error`, the expected error instead.
        """
        with self._lock:
            if error not in self._unguided:
                source, every, device = self.source, range(len(self.bands)), self.model.device
                if error:
                    source = Calibrated(source, every, [(1.0, 0.0)] * len(every))
                    model = load_uncertainty_model(self.ratio, device)
                else:
                    model = load_model(SHIPPED_MODELS[0], None, self.ratio, device)
                tiler = Tiler(
                    source, every, model, self.ratio, self._feedback, False, _UNGUIDED_TILE
                )
                self._unguided[error] = tiler, chunked(every, model.spec.bands)
            tiler, groups = self._unguided[error]
        return read_in_groups(tiler.read, groups, window, bands).values

    def _by_tiles(
        self,
        window: Window,
        bands: Sequence[int],
        read_tile: Callable[[Window, list[int], list[int]], Patch],
    ) -> Patch:
        """Assemble a fine window from `read_tile(coarse tile, group, wanted bands of it)`."""
        coarse, size = window.coarser(self.ratio), self.model.spec.bands
        whole = coarse.finer(self.ratio)

        def read_group(_: Window, wanted: Sequence[int]) -> Patch:
            group = self.band_groups[wanted[0] // size]
            # Equal tiles, a little over the size if need be, waste the least on their halos.
            shape = (-(-side // -(-side // (self._tile * 5 // 4))) for side in coarse.shape)
            parts = {
                tile.finer(self.ratio).relative_to(whole): read_tile(tile, group, list(wanted))
                for tile in coarse.tiles(*shape)
            }
            return Patch.mosaic(parts, whole.shape)

        while True:
            try:
                patch = read_in_groups(read_group, self.band_groups, window, bands)
                return patch.crop(window.relative_to(whole))
            except MemoryError:
                if self._tile <= _MIN_TILE:
                    raise
                self._tile = max(self._tile // 2, _MIN_TILE)
                self._feedback.warn(f"Out of memory; going on with tiles of {self._tile} pixels.")

    def _run(
        self, window: Window, group: list[int], bands: list[int], with_error: bool
    ) -> tuple[Window, Patch, list[NDArray[Any]] | None]:
        """Return a larger coarse window, its pixels of `bands`, and their fine ones in `window`.

        The last are each band's estimate or error as floats in stored units, blended with the
        unguided ones; or None if no pixel of `window` is valid. `bands` are some of `group`.
        """
        self._feedback.check()
        top, left, bottom, right = window.coarser(BLOCK).finer(BLOCK)
        tile = Window(top, left, max(bottom, top + _MIN_TILE), max(right, left + _MIN_TILE))
        outer = tile.buffered(self.model.spec.tiling.halo)
        present = outer.intersection(self.source.grid.window)
        patch = self.source.read(present, group).simplified()
        channels = [group.index(band) for band in bands]
        chosen = patch if bands == group else patch.select(channels)
        if not chosen.crop(window.relative_to(present)).mask.any():
            return present, chosen, None
        inputs, fit = self.network_inputs(outer, group, patch), self.fit
        results = self.model.sharpen(sensor_for(self.ratio, fit.mtf), inputs, channels, with_error)
        inner = window.relative_to(tile).finer(self.ratio).slices
        images, weights = {}, {}
        for band, (image, weight) in zip(bands, results):
            images[band] = image[inner] * fit.spread[band]
            images[band] += 0 if with_error else fit.level[band]
            if weight.size:
                weights[band] = weight[inner]
        self._fall_back(images, weights, window.finer(self.ratio), with_error)
        return present, chosen, list(images.values())

    def _fall_back(
        self, images: dict[int, NDArray[Any]], weights: dict[int, NDArray[Any]], window: Window,
        error: bool,
    ) -> None:  # fmt: skip
        """Blend the unguided result, or its error, into the images of a fine `window`, in place.

        Both dictionaries are by band, and a band with no weight is left as it is.
        """

        def bands_in(cell: Window) -> list[int]:
            return [b for b in weights if weights[b][cell.relative_to(window).slices].any()]

        cells = window.tiles(_FALLBACK_CELL * self.ratio)
        needed = list(filter(bands_in, cells))
        for cell in [window] if len(needed) > len(cells) * 0.7 else needed:
            bands, part = bands_in(cell), cell.relative_to(window).slices
            for band, theirs in zip(bands, self._read_unguided(cell, bands, error)):
                ours, share = images[band][part], weights[band][part]
                # The fill of invalid pixels may be huge or NaN; they get it back afterwards.
                with np.errstate(over="ignore", invalid="ignore"):
                    blend = theirs + (ours - theirs) * (1 - share)
                np.copyto(ours, blend, where=(share > 0) & (np.abs(blend) < HUGE))

    def _read_tile(self, window: Window, group: list[int], bands: list[int]) -> Patch:
        ratio, encoding = self.ratio, self.encoding
        conserved = [band for band in bands if self.conserve or self._is_sparse(band)]
        margin = CUBIC_RADIUS if conserved else 0
        inner = window.buffered(margin).intersection(self.source.grid.window)
        outer, patch, images = self._run(inner, group, bands, with_error=False)
        coarse = patch.crop(window.relative_to(outer)).simplified()
        if images is None:
            return coarse.repeated(ratio)
        stored = np.empty((len(bands), *window.finer(ratio).shape), encoding.dtype)
        for band, values, valid, image, out in zip(bands, patch.values, patch.mask, images, stored):
            if band in conserved:
                part = inner.relative_to(outer).slices
                conserve_block_means(image, np.where(valid, values, 0)[part], valid[part], ratio)
            kept = image[window.relative_to(inner).finer(ratio).slices]
            limits = block_limits(np.where(valid, values, np.inf), self._floor(band), encoding)
            clip_keeping_means(kept, cropped_limits(limits, window.relative_to(outer)), ratio)
            encoding.encode(kept, out, clip=False)
        return with_fill_of(coarse, stored)

    def _read_error_tile(self, window: Window, group: list[int], bands: list[int]) -> Patch:
        outer, patch, images = self._run(window, group, bands, with_error=True)
        fill = np.full(len(bands), np.nan, np.float32)
        if images is None:
            return Patch.blank(fill, window.finer(self.ratio).shape)
        # Whole numbers are rounded twice: in the estimate, and in what it is compared with.
        errors = np.hypot(np.array(images, np.float32), 0.5 if self.encoding.is_integer else 0)
        valid = patch.crop(window.relative_to(outer)).simplified().valid
        return with_fill_of(Patch(Patch.blank(fill, window.shape).values, valid), errors)


class SharpenedError(DerivedRaster):
    """Half the width of the interval that holds the truth nine times in ten, for each band.

    It is in the units that QGIS shows, with NaN where `result` is invalid.
    """

    def __init__(self, result: Sharpened) -> None:
        super().__init__(result)
        self._result = result
        self.bands = tuple(
            Band(f"error of {band.name or f'band {index + 1}'}", unit=band.unit)
            for index, band in enumerate(result.bands)
        )
        self.encoding = Encoding(np.dtype(np.float32), nodata=np.nan)

    @property
    def band_groups(self) -> list[list[int]]:
        """The result's groups of bands."""
        return self._result.band_groups

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        """Return the half-widths over `window` as float32."""
        patch = self._result.read_error(window, bands)
        gains = np.array([abs(self._result.bands[band].scale) for band in bands], np.float32)
        return patch if patch.is_blank else Patch(patch.values * gains[:, None, None], patch.valid)
