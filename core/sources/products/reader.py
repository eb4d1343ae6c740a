"""A product as one raster: named bands of reflectance, with fill and clouds invalid."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from ...base.errors import FinescaleError
from ...base.version import version
from ...jobs.scenes import BAND_NAMES, ONLY_ON_REQUEST
from ...jobs.values import RasterInput
from ...raster.base import Band, FileBackedRaster, Raster, sample_windows
from ...raster.encoding import Encoding
from ...raster.grid import Grid, NativeGrid
from ...raster.overlap import PixelTransformer
from ...raster.patch import Patch
from ...raster.resampling import AxisResampled
from ...raster.windows import EDGE_TOLERANCE, Window
from ..dataset import NO_SIDECARS
from ..file import open_file
from .archives import Member
from .gml_mask import GmlCloudMask
from .product import BAND_DRIVERS, Product

_MAX_PIXEL_RATIO = 6.5
_FINEST = ("pan", "blue", "green", "red", "nir")
"""On Landsat and Sentinel-2, the bands with the smallest pixels are among these."""


@contextmanager
def open_product(
    given: RasterInput,
    product: Product,
    bands: Sequence[str] | None = None,
    mask_clouds: bool = True,
) -> Iterator[ProductRaster]:
    """Open a product's `bands`, by common name, on the grid of the finest of them.

    By default those are all but cirrus and pan. Fill is invalid, and clouds are if `mask_clouds`.
    """
    if not product.bands:
        raise FinescaleError(
            f"None of the reflectance bands of {given.label} is there; keep them with "
            f"{product.metadata.name}, under the names that they came with."
        )
    names = select_bands(product.bands, bands, given.label)
    quality = product.quality.file
    if mask_clouds and quality is None:
        raise FinescaleError(
            f"{given.label} lacks its {product.quality.name} file, so clouds cannot be masked; "
            "download that too, or use 'Import a satellite scene' with MASK_CLOUDS off."
        )
    with ExitStack() as stack:
        yield ProductRaster(_ProductFiles(given, product, mask_clouds, stack), names)


class _ProductFiles:
    """A product's files, each opened once, on first use, until `stack` closes."""

    def __init__(
        self, given: RasterInput, product: Product, mask_clouds: bool, stack: ExitStack
    ) -> None:
        self.label, self.product, self.mask_clouds = given.label, product, mask_clouds
        self._given, self._open = given, cache(partial(_open_member, stack=stack))

    def band(self, name: str) -> Raster:
        invalid = (*((value, value) for value in self.product.invalid), *self._given.nodata)
        return self._open(self.product.bands[name].file, replace(self._given, nodata=invalid))

    def flags(self, grid: Grid) -> Raster | None:
        file = self.product.quality.file
        if file is None or not (self.mask_clouds or self.product.quality.fill):
            return None
        if file.name.lower().endswith(".gml"):
            return _on_grid(GmlCloudMask(file, grid), grid, bilinear=False)
        stored = self._open(file, replace(self._given, nodata=(), use_file_nodata=False))
        return _on_grid(stored, grid, bilinear=False)


class ProductRaster(FileBackedRaster):
    """A product's stored values, which each band's scale and offset turn into reflectance.

    Coarser bands are interpolated onto the finest one's grid, or repeated unless `bilinear`.
    """

    def __init__(self, files: _ProductFiles, names: Sequence[str], bilinear: bool = True) -> None:
        label, product, mask_clouds = files.label, files.product, files.mask_clouds
        images = {name: files.band(name) for name in names}
        grid = min((image.grid for image in images.values()), key=_pixel_width)
        self._files, self._product, self._flags = files, product, files.flags(grid)
        self._images = [_on_grid(image, grid, bilinear) for image in images.values()]
        self._native_grids = tuple(
            NativeGrid() if bilinear else _native_grid(image.grid, grid)
            for image in images.values()
        )
        quality = product.quality
        self._rules = [rule for rule in (quality.fill, mask_clouds and quality.clouds) if rule]
        self.label, self.grid = label, grid
        self.bands = tuple(_band_metadata(name, product) for name in images)
        fill = product.invalid[0]
        types = [np.min_scalar_type(fill), *(image.encoding.dtype for image in self._images)]
        self.encoding = Encoding(np.result_type(*types), nodata=fill, reserved=fill)
        self.tags = {
            "FINESCALE_PRODUCT": product.name,
            "FINESCALE_SATELLITE": product.satellite,
            "FINESCALE_ACQUIRED": product.date,
            "FINESCALE_REFLECTANCE": "surface" if product.at_surface else "top of atmosphere",
            "FINESCALE_CLOUDS_MASKED": str(mask_clouds).lower(),
            "FINESCALE_VERSION": version(),
        }

    @property
    def files(self) -> set[str]:
        """The metadata, band and quality files, or the archive that holds them."""
        members = [self._product.metadata, self._product.quality.file]
        members += [band.file for band in self._product.bands.values()]
        return {member.path for member in members if member}

    @property
    def native_grids(self) -> tuple[NativeGrid, ...]:
        """Where the real pixels of repeated bands lie. Interpolated ones have a factor of 1."""
        return self._native_grids

    def with_bands(self, names: Sequence[str]) -> ProductRaster:
        """Return other bands of the product, on the grid of their finest. Open files are shared."""
        return ProductRaster(self._files, names)

    def repeated(self) -> ProductRaster:
        """Return the same bands on the same grid, with the coarser ones' pixels repeated."""
        return ProductRaster(self._files, [band.name for band in self.bands], bilinear=False)

    def finest_bands(self) -> ProductRaster | None:
        """Return the product's finest bands, chosen or not, unless no chosen band is coarser."""
        chosen = [band.name for band in self.bands]
        names = [name for name in self._product.bands if name in _FINEST or name in chosen]
        widths = {name: _pixel_width(self._files.band(name).grid) for name in names}
        finest = [name for name in names if widths[name] < 1.01 * min(widths.values())]
        return None if set(chosen) <= set(finest) else self.with_bands(finest)

    @property
    def valid_share(self) -> float:
        """The valid fraction of the first band only, since JPEG 2000 is slow to decode."""
        masks = [self.read(window, [0]).mask for window in sample_windows(self.grid)]
        return float(np.mean([mask.mean() for mask in masks]))

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        """Read bands, with what the quality file flags made invalid."""
        fill, clear = self.encoding.fill, self._clear_mask(window)
        if not clear.any():
            return Patch.blank(np.full(len(bands), fill), window.shape)
        values = np.full((len(bands), *window.shape), fill)
        valid = np.empty(values.shape, bool)
        for index, layer, kept in zip(bands, values, valid):
            patch = self._images[index].read(window, [0])
            np.logical_and(clear, patch.mask[0], out=kept)
            np.copyto(layer, patch.values[0], where=kept)
        return Patch(values, valid).simplified()

    def _clear_mask(self, window: Window) -> NDArray[np.bool_]:
        if self._flags is None:
            return np.ones(window.shape, bool)
        patch = self._flags.read(window, range(len(self._flags.bands)))
        codes = patch.values.astype(np.uint16, copy=False)
        clear: NDArray[np.bool_] = ~np.logical_or.reduce([rule(codes) for rule in self._rules])
        clear &= patch.mask[0]
        return clear


def select_bands(available: Collection[str], bands: Sequence[str] | None, label: str) -> list[str]:
    """Return the names in `bands` if all are `available`; by default all but cirrus and pan."""
    present = [name for name in BAND_NAMES if name in available]
    for name in bands or ():
        if name not in present:
            raise FinescaleError(f"{label} has no {name} band; choose from {', '.join(present)}.")
    default = [name for name in present if name not in ONLY_ON_REQUEST]
    return list(dict.fromkeys(bands or default or present))


def _open_member(file: Member, given: RasterInput, stack: ExitStack) -> Raster:
    # The files beside it might point anywhere.
    alone = replace(given, source=file.source, settings=(NO_SIDECARS,))
    raster = stack.enter_context(open_file(alone, file.name, drivers=BAND_DRIVERS, inspect=False))
    transform = raster.grid.transform
    if not raster.encoding.is_integer or transform is None or transform.is_degenerate:
        raise FinescaleError(
            f"{file.name} no longer has the provider's whole numbers and georeferencing; use the "
            "file as it was downloaded."
        )
    return raster


def _pixel_width(grid: Grid) -> float:
    return abs(float(grid.affine.a))


def _native_grid(own: Grid, grid: Grid) -> NativeGrid:
    """Return where the pixels of `own` lie on `grid`; the default if they cut through its own."""
    step = ~grid.affine @ own.affine
    numbers = step.a, step.e, step.f, step.c
    factor, down, row, column = whole = [round(number) for number in numbers]
    if factor != down or factor < 2 or not np.allclose(numbers, whole, 0, EDGE_TOLERANCE):
        return NativeGrid()
    return NativeGrid(factor, row % factor, column % factor)


def _on_grid(source: Raster, grid: Grid, bilinear: bool) -> Raster:
    """Return `source` on `grid`, resampled only if it does not lie on it already."""
    step = ~source.grid.affine @ grid.affine
    is_near = all(1 / _MAX_PIXEL_RATIO < size < _MAX_PIXEL_RATIO for size in (step.a, step.e))
    if source.grid.crs != grid.crs or step.b or step.d or not is_near:
        raise FinescaleError(
            f"{source.label} has another CRS or pixel size than the product's other files; use "
            "them all as they were downloaded."
        )
    same = PixelTransformer(grid, source.grid).aligned_window == source.grid.window
    return source if same else AxisResampled(source, grid, bilinear)


def _band_metadata(name: str, product: Product) -> Band:
    band = product.bands[name]
    return product_band(name, band.code, band.scale, band.offset)


def product_band(name: str, code: str, scale: float, offset: float) -> Band:
    """Return the metadata of a band with a common `name`, whose provider calls it `code`.

    Its reflectance is value * `scale` + `offset`.
    """
    colorinterp = name if name in ("red", "green", "blue") else "undefined"
    tags = {"FINESCALE_PRODUCT_BAND": code}
    return Band(name, colorinterp, scale, offset, tags=tags, reflectance=(scale, offset))
