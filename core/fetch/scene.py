"""A pass as one raster, with the band names, reflectance, mask and tags of an imported product."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..base.errors import FinescaleError
from ..base.version import version
from ..raster.base import Band, Raster, sample_windows
from ..raster.encoding import Encoding
from ..raster.grid import NativeGrid
from ..raster.patch import Patch
from ..raster.resampling import AxisResampled
from ..raster.windows import EDGE_TOLERANCE, Window
from ..sources.products.reader import product_band
from ..sources.sensors.identify import SENSOR_TAG
from ..sources.sensors.metadata import DATE_TAG
from .cog import Header
from .items import Item, ItemBand
from .mosaic import Downloader, Mosaic
from .offset import SCALING, TELLING_BANDS, OffsetFinding, Sample, find_offset
from .passes import Pass

_SATURATED = 65535
_MAX_SAMPLED_PIXELS = 20_000
_MAX_OVERVIEW_PIXELS = 4_000_000
_TOP_OF_ATMOSPHERE = re.compile(r"(?<![a-z0-9])(MSI)?L1(C|TP|GT|GS)(?![a-z0-9])", re.IGNORECASE)

Conversion = tuple[float, float]
"""The (scale, offset) that make a stored value reflectance."""


def download_quality(downloader: Downloader, tiles: Pass) -> Mosaic | None:
    """Return the quality band of a pass over the area; None unless all its tiles have one."""
    found = [item.quality for item in tiles.items if item.quality]
    if len(found) < len(tiles.items):
        return None
    kind, assets = found[0][1], [(item, key) for item, (key, _) in zip(tiles.items, found)]
    return Mosaic(downloader, assets, lambda v, _: kind.fill(v[0].astype(np.int32)), True)


class FetchedScene(Raster):
    """The bands `names` of a pass, downloaded on creation. Coarse ones are repeated.

    Fill, clouds and the ground outside the area's polygons are invalid.
    """

    def __init__(
        self, downloader: Downloader, tiles: Pass, names: Sequence[str], quality: Mosaic | None
    ) -> None:
        self._downloader, self._items, self._names = downloader, tiles.items, list(names)
        self.label, first = str(tiles.date), tiles.items[0]
        self._mosaics = self._download()
        mosaics = list(self._mosaics.values())
        self.grid = min((mosaic.grid for mosaic in mosaics), key=lambda grid: abs(grid.affine.a))
        self._on_grid = {name: self._repeated(mosaic) for name, mosaic in self._mosaics.items()}
        self._sources = {name: self._repeated(_Sources(m)) for name, m in self._mosaics.items()}
        self._native_grids = tuple(self._native_grid(self._mosaics[name]) for name in names)
        self._quality = quality and self._repeated(quality)
        self._clouds = first.quality[1].clouds if first.quality else None
        dtype = np.result_type(*(mosaic.encoding.dtype for mosaic in mosaics))
        stated = first.bands[names[0]].nodata or mosaics[0].headers[1].nodata or 0
        fill = np.nan if dtype.kind == "f" else stated
        self.encoding = Encoding(dtype, nodata=fill, reserved=None if dtype.kind == "f" else fill)
        self.offset_findings: dict[int, OffsetFinding] = {}
        """For Sentinel-2, the finding for each tile that was read, by its number from 1."""
        self._conversions = {name: self._conversions_of(name) for name in names}
        self.bands = tuple(map(self._band, names))
        self.tags = self._tags(tiles)

    @property
    def valid_share(self) -> float:
        """The share of the grid for which the first band has data, cloudy or not."""
        sources = self._mosaics[self._names[0]].sources
        return np.count_nonzero(sources) / sources.size

    @property
    def native_grids(self) -> tuple[NativeGrid, ...]:
        """Where the real pixels of each band lie."""
        return self._native_grids

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        """Return stored values, with those of every tile on the band's own scale and offset."""
        clear = self._clear(window)
        values = np.empty((len(bands), *window.shape), self.encoding.dtype)
        valid = np.empty(values.shape, bool)
        for index, layer, kept in zip(bands, values, valid):
            name, band = self._names[index], self.bands[index]
            patch = self._stored(name, window)
            layer[:], kept[:] = patch.values[0], patch.mask[0] & clear
            for number, (scale, offset) in self._conversions[name].items():
                if (scale, offset) != (band.scale, band.offset):
                    converted = np.empty_like(layer)
                    self.encoding.encode(
                        (layer * scale + offset - band.offset) / band.scale, converted
                    )
                    np.copyto(layer, converted, where=self._source(name, window) == number)
            # Black in one band of an aerial image is no fill.
            layer[layer == self.encoding.fill] = np.clip(self.encoding.fill, *self.encoding.limits)
            layer[~kept] = self.encoding.fill
        return Patch(values, valid).simplified()

    def _download(self) -> dict[str, Mosaic]:
        """Return each band's mosaic. The bands of one file share theirs."""
        keys = {name: tuple(item.bands[name].asset for item in self._items) for name in self._names}
        bands = {assets: self._items[0].bands[name] for name, assets in keys.items()}

        def mosaic(assets: tuple[str, ...]) -> Mosaic:
            is_fill = partial(_is_fill, bands[assets])
            return Mosaic(self._downloader, list(zip(self._items, assets)), is_fill)

        mosaics = dict(zip(bands, self._downloader.assets.map(mosaic, bands)))
        for name, assets in keys.items():
            if self._items[0].bands[name].index_in_file >= len(mosaics[assets].bands):
                raise FinescaleError(
                    f"The file of {self._items[0].id} lacks the {name} band that the catalogue "
                    "lists; fetch only the other bands."
                )
        return {name: mosaics[assets] for name, assets in keys.items()}

    def _repeated(self, raster: Raster) -> Raster:
        if raster.grid == self.grid:
            return raster
        step = ~raster.grid.affine @ self.grid.affine
        if raster.grid.crs != self.grid.crs or abs(step.b) + abs(step.d) > 1e-9:
            raise FinescaleError(
                f"The bands of {self._items[0].id} differ in CRS; fetch them one at a time."
            )
        return AxisResampled(raster, self.grid, False)

    def _native_grid(self, mosaic: Mosaic) -> NativeGrid:
        if mosaic.grid == self.grid:
            return NativeGrid()
        step = ~self.grid.affine @ mosaic.grid.affine
        numbers = step.a, step.e, step.f, step.c
        factor, down, row, column = whole = [round(number) for number in numbers]
        if factor != down or not np.allclose(numbers, whole, 0, EDGE_TOLERANCE):
            return NativeGrid()
        return NativeGrid(factor, row % factor, column % factor)

    def _stored(self, name: str, window: Window) -> Patch:
        return self._on_grid[name].read(window, [self._items[0].bands[name].index_in_file])

    def _source(self, name: str, window: Window) -> NDArray[Any]:
        return np.asarray(self._sources[name].read(window, [0]).values[0])

    def _clear(self, window: Window) -> NDArray[np.bool_]:
        inside = self._downloader.area.mask(self.grid, window)
        if self._quality is None or self._clouds is None:
            return inside
        flags = self._quality.read(window, [0])
        return np.asarray(inside & flags.mask[0] & ~self._clouds(flags.values[0].astype(np.int32)))

    def _conversions_of(self, name: str) -> dict[int, Conversion]:
        """Return a band's conversion in each tile that was read, by the tile's number."""
        conversions = {}
        for number, header in self._mosaics[name].headers.items():
            item = self._items[number - 1]
            scale, offset = _stated_conversion(item, item.bands[name], header)
            is_sentinel2 = item.sensor and item.sensor.key == "sentinel2"
            if is_sentinel2 and header.dtype.kind != "f" and np.isclose(scale, SCALING.gain):
                if number not in self.offset_findings:
                    area = cache(partial(self._sample, number))
                    tile = cache(partial(self._tile_sample, item))
                    self.offset_findings[number] = find_offset(item, offset != 0, area, tile)
                is_present = self.offset_findings[number].is_present
                # Some catalogues state it in stored units.
                offset = (offset if -1 < offset < 0 else SCALING.offset) if is_present else 0.0
            conversions[number] = scale, offset
        return conversions

    def _sample(self, number: int) -> Sample:
        """Return clear pixels of the area that came from the tile with this number."""
        names = [name for name in TELLING_BANDS if name in self._names] or self._names
        parts = []
        for window in sample_windows(self.grid):
            patches = [self._stored(name, window) for name in names]
            kept = self._clear(window)
            for name in names:
                kept = kept & (self._source(name, window) == number)
            parts.append(np.array([patch.values[0][kept] for patch in patches]))
        return _thinned(names, np.concatenate(parts, axis=1))

    def _tile_sample(self, item: Item) -> Sample:
        """Return pixels from the smallest overviews of the whole tile, if it has any."""

        def overview(name: str) -> NDArray[Any] | None:
            file = self._downloader.catalog.open(item, item.bands[name].asset, overview=True)
            window = file.header.grid.window
            if window.height * window.width > _MAX_OVERVIEW_PIXELS:
                return None
            parts = {block: Patch(file.read_block(block)) for block in file.blocks(window)}
            return np.ravel(
                Patch.mosaic(parts, window.shape).values[item.bands[name].index_in_file]
            )

        names = [name for name in TELLING_BANDS if name in item.bands]
        found = self._downloader.assets.map(overview, names)
        layers = [layer for layer in found if layer is not None]
        if len(layers) < len(names) or len(set(map(len, layers))) != 1:
            return {}
        values = np.array(layers)
        return _thinned(names, values[:, values.all(axis=0)])

    def _band(self, name: str) -> Band:
        # The lowest offset has room for the values of every tile.
        scale, offset = min(self._conversions[name].values(), key=lambda pair: pair[1])
        return product_band(name, self._items[0].bands[name].code, scale, offset)

    def _tags(self, tiles: Pass) -> Mapping[str, str]:
        first = tiles.items[0]
        numbers = sorted({number for mosaic in self._mosaics.values() for number in mosaic.headers})
        tags = {
            "FINESCALE_PRODUCT": " ".join(tiles.items[number - 1].id for number in numbers),
            "FINESCALE_SATELLITE": first.satellite,
            SENSOR_TAG: first.sensor.key if first.sensor else "",
            DATE_TAG: str(tiles.date),
            "FINESCALE_CLOUDS_MASKED": str(self._quality is not None).lower(),
            "FINESCALE_VERSION": version(),
        }
        if all((band.scale, band.offset) != (1, 0) for band in self.bands):
            is_top = _TOP_OF_ATMOSPHERE.search(first.id)
            tags["FINESCALE_REFLECTANCE"] = "top of atmosphere" if is_top else "surface"
        return {key: value for key, value in tags.items() if value}


class _Sources(Raster):
    """A mosaic's `sources`, as a raster."""

    def __init__(self, mosaic: Mosaic) -> None:
        self._sources, self.label, self.grid = mosaic.sources, mosaic.label, mosaic.grid
        self.bands, self.tags, self.encoding = (Band(),), {}, Encoding(mosaic.sources.dtype)

    def read(self, window: Window, bands: Sequence[int]) -> Patch:
        """Return the numbers in `window`."""
        return Patch(self._sources[(None, *window.slices)])


def _thinned(names: Sequence[str], values: NDArray[Any]) -> Sample:
    return dict(zip(names, values[:, :: values.shape[1] // _MAX_SAMPLED_PIXELS + 1]))


def _is_fill(band: ItemBand, values: NDArray[Any], header: Header) -> NDArray[np.bool_]:
    """Find fill. Where neither the item nor the file names its value, it is 0 in every band."""
    nodata = next((value for value in (band.nodata, header.nodata) if value is not None), 0)
    found = (values == nodata).all(axis=0)
    if values.dtype.kind == "f":
        found |= np.isnan(values).any(axis=0)
    elif values.dtype == np.uint16:
        found |= (values == _SATURATED).any(axis=0)
    return np.asarray(found)


def _stated_conversion(item: Item, band: ItemBand, header: Header) -> Conversion:
    """Return the item's scale and offset; or else the file's, or the sensor's usual ones."""
    if band.scale and band.scale > 0 and band.scale != 1:
        return band.scale, band.offset or 0.0
    if (own := (header.scales[band.index_in_file], header.offsets[band.index_in_file]))[0] != 1:
        return own
    sensor = item.sensor
    if sensor is None or not sensor.reflectance or header.dtype.kind == "f":
        return 1.0, 0.0
    for scaling in sensor.scalings:
        if not scaling.since and re.search(scaling.pattern, item.id, re.IGNORECASE):
            return scaling.gain, scaling.offset
    return (1e-4, band.offset or 0.0) if sensor.key == "sentinel2" else (1.0, 0.0)
