"""Sharpening coarse short-wave infrared, as of Sentinel-2, before the water model reads it."""

from __future__ import annotations

from ...base.feedback import Feedback
from ...models.water.product import product_of
from ...raster.base import BandSubset, Raster
from ...sources.guides import Guides
from ...superres.enlargement import EnlargeOptions, enlarge


def guided_swir(bands: Raster, device: str) -> Raster | None:
    """Return the last of `bands`, sharpened by those that fill the grid; None if it is as fine."""
    if product := product_of(bands):
        bands = product.with_bands([band.name for band in bands.bands]).repeated()
    *others, swir = (native.factor for native in bands.native_grids)
    fine = [index for index, factor in enumerate(others) if factor == 1]
    if swir == 1 or not fine:
        return None
    guides = Guides.of(BandSubset(bands, [*fine, len(others)]))
    if guides.own is None:
        return None
    return BandSubset(enlarge(guides, EnlargeOptions(1, device=device), Feedback()), [len(fine)])
