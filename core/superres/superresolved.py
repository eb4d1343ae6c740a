"""A super-resolved raster that computes whichever window is read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..base.feedback import Feedback
from ..base.version import version
from ..models.model import Bicubic, Model
from ..raster.base import DerivedRaster, Raster, chunked, require_imagery
from ..raster.grid import NativeGrid
from ..raster.native import SCALE_TAG, NativePixels
from ..raster.patch import Patch
from ..raster.stack import read_in_groups
from ..raster.windows import Window
from .bands import check_band_count
from .tiling import Tiler, with_fill_of

ESTIMATE_TAG = "FINESCALE_ESTIMATE"
"""Present on every super-resolved raster."""

_DEFAULT_TILE = 256


def estimate_tags(
    source: Raster, model: str, sha256: str, scale: int, conserve: bool
) -> dict[str, str]:
    """Return the source's tags, and those that say how it was super-resolved."""
    return {
        **source.tags,
        ESTIMATE_TAG: "The detail finer than the source's pixels is a model's estimate.",
        "FINESCALE_MODEL": model,
        "FINESCALE_WEIGHTS_SHA256": sha256 or "none",
        SCALE_TAG: str(scale),
        "FINESCALE_CONSERVE": str(conserve).lower(),
        "FINESCALE_SOURCE": source.label,
        "FINESCALE_VERSION": version(),
    }


class NativeBands(NamedTuple):
    """The data bands of a raster that share one native grid, as a model is given them."""

    raster: Raster
    """Holds their real pixels."""
    bands: dict[int, int]
    """Each one's index in `raster`, by its index in the original."""
    grid: NativeGrid


def split_by_native_grid(source: Raster, model: Model, feedback: Feedback) -> list[NativeBands]:
    """Return the data bands of `source` grouped by their native grid, the finest first.

    A model that takes all bands together gets one group. If their grids differ, the repeated
    ones are interpolated onto the source's grid.
    """
    check_band_count(model, source)
    by_grid: dict[NativeGrid, list[int]] = {}
    grids = source.native_grids
    for band in source.data_bands:
        by_grid.setdefault(grids[band], []).append(band)
    if len(by_grid) > 1 and model.spec.bands > 1 and not model.spec.any_bands:
        source = SuperResolved(source, Bicubic(1), 1, feedback)
        by_grid = {NativeGrid(): source.data_bands}
    return [
        NativeBands(source, {band: band for band in bands}, grid)
        if grid.factor == 1
        else NativeBands(
            NativePixels(source, bands, grid), {b: i for i, b in enumerate(bands)}, grid
        )
        for grid, bands in sorted(by_grid.items())
    ]


class SuperResolved(DerivedRaster):
    """`source` made `scale` times finer by `model`, in the same data type and units.

    A band that was repeated onto the source's grid is enlarged from its real pixels. Alpha and
    quality bands are enlarged by nearest neighbour. With `conserve`, each real pixel's block
    averages back to it. The model sees `tile` input pixels a side at once; the result depends on
    neither that nor the window that is read.
    """

    def __init__(
        self,
        source: Raster,
        model: Model,
        scale: int,
        feedback: Feedback,
        conserve: bool = False,
        tile: int | None = None,
    ) -> None:
        super().__init__(source)
        require_imagery(source)
        self.model, self.scale, self.conserve = model, scale, conserve
        tile = tile or _DEFAULT_TILE
        self._groups: list[list[int]] = []
        self._tilers: dict[int, tuple[Tiler, NativeBands]] = {}
        for native in split_by_native_grid(source, model, feedback):
            total, bands = scale * native.grid.factor, list(native.bands.values())
            chosen = model if total == scale else model.for_scale(total)
            tiler = Tiler(native.raster, bands, chosen, total, feedback, conserve, tile)
            self._groups += chunked(list(native.bands), chosen.spec.bands)
            self._tilers |= dict.fromkeys(native.bands, (tiler, native))
        self._groups += [[band] for band in range(len(self.bands)) if band not in self._tilers]
        self.grid = source.grid.finer(scale)
        # Larger reads would bring memory, and no speed.
        tiles_per_block = min(-(-tile // _DEFAULT_TILE), max(8 // scale, 1))
        self.block_size = _DEFAULT_TILE * scale * tiles_per_block
        self.tags = estimate_tags(source, model.name, model.sha256, scale, conserve)

    @property
    def band_groups(self) -> list[list[int]]:
        """The data bands in the groups that the model takes at once, then each other band."""
        return self._groups

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        """Return the fine pixels of `window`. Invalid ones keep the source's fill."""
        coarse = window.coarser(self.scale)
        patch = read_in_groups(self._read_group, self._groups, coarse, bands)
        return patch.crop(window.relative_to(coarse.finer(self.scale)))

    def _read_group(self, window: Window, bands: Sequence[int]) -> Patch:
        """Return a window of the source enlarged, for bands of one group."""
        if bands[0] not in self._tilers:
            return self.source.read(window, bands).repeated(self.scale)
        tiler, native = self._tilers[bands[0]]
        padded = window.shifted(*native.grid.padding).finer(self.scale)
        fine = tiler.read(padded, [native.bands[band] for band in bands])
        if native.grid.factor == 1:
            return fine
        # The edge of a gap can cut through a real pixel.
        coarse = self.source.read(window, bands).simplified()
        if coarse.is_blank:
            return coarse.repeated(self.scale)
        return with_fill_of(coarse, fine.values.copy())
