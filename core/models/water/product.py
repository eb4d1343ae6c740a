"""The product behind a scene, which may hold finer pixels than the scene shows."""

from __future__ import annotations

from ...raster.base import DerivedRaster, Raster
from ...sources.products.reader import ProductRaster


def product_of(scene: Raster) -> ProductRaster | None:
    """Return the Landsat or Sentinel-2 product that `scene` shows on its own grid, if any."""
    product = scene
    while isinstance(product, DerivedRaster):
        product = product.source
    return product if isinstance(product, ProductRaster) and product.grid == scene.grid else None
