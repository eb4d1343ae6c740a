"""Lakes from modelled or thresholded water, as measured and numbered polygons."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from ...base.errors import FinescaleError
from ...base.feedback import Feedback, Progress
from ...base.parallel import thread_map
from ...base.process import thread_count
from ...io.checks import check_raster_size
from ...io.vector.features import Features, transform_geometries
from ...jobs.values import Extent
from ...raster.geodesy import pixel_size_metres
from ...raster.native import recorded_scale
from ...raster.windows import Window
from ..clipping import NO_CLIPPING, ClipLayers, complement
from ..geometry import Eraser, explode, make_valid, no_geometries
from ..inventory import is_large_enough
from ..projection import ConformalProjection
from .islands import attach_islands, count_points
from .modelled import ModelledWater
from .polygonize import BlockPolygonizer, LakeParts, halo_pixels, join_blocks, polygonize
from .shores import ShoreTracer
from .uncertainty import area_error, confidence
from .water_mask import ObservedGround, ThresholdedWater, classified_blocks

_BLOCK_SIDE = 1024
_MAX_HALO = 2400
_MAX_PIXELS_IN_MEMORY = 100_000_000
_BATCH_VERTICES = 300_000

_Blocks = Iterator[tuple[LakeParts, LakeParts]]


class LakeMapper:
    """Maps the lakes in a `method`'s water, with a closing in metres and a smallest area in m².

    Bad settings are refused on construction, before any pixel is read. `window` limits the ground,
    in the pixels of the method's raster. `water` is the raster of water fraction. `count` and
    `area_m2` are of the lakes yielded so far; `observed_share` is known after the last of them.
    """

    def __init__(
        self,
        method: ModelledWater | ThresholdedWater,
        closing: float,
        min_area: float,
        feedback: Feedback,
        clip: ClipLayers = NO_CLIPPING,
        window: Window | None = None,
    ) -> None:
        raster = method.raster
        found = method.enlargement if isinstance(method, ModelledWater) else 1
        enlargement = max(found, recorded_scale(raster))
        # This also refuses a raster that is not georeferenced.
        self._pixel_m = math.sqrt(math.prod(pixel_size_metres(raster))) * enlargement
        self.method, self.water = method, method.fraction
        self._min_area, self._feedback = min_area, feedback
        self.count, self.area_m2, self.observed_share = 0, 0.0, 0.0
        grid = self._grid = raster.grid
        box, to_pixels = shapely.box(0, 0, grid.width, grid.height), ~grid.pixel_to_map
        extent = transform_geometries([box.segmentize(box.length / 64)], grid.pixel_to_map)[0]
        inside = 0.9 * shapely.get_coordinates(extent) + 0.1 * np.array(extent.centroid.coords)
        projection = self._projection = ConformalProjection(grid.crs, inside, raster.label)
        halo = self._halo = halo_pixels(grid, projection, closing)
        if halo > _MAX_HALO:
            raise FinescaleError(
                f"A CLOSING of {closing:g} m spans over 1,000 of these pixels; "
                "lower it, or degrade the raster first."
            )
        window, outside = window or grid.window, no_geometries()
        if window != grid.window:
            limits = shapely.box(window.left, window.top, window.right, window.bottom)
            outside = complement(np.array([limits]), box)
        if (region := clip.region(projection.source, extent)) is not None:
            bounds = Extent(*shapely.total_bounds(region))
            window = grid.window_from_bounds(bounds).intersection(window)
            outside = np.append(outside, complement(transform_geometries(region, to_pixels), box))
        self._outside, self.window = outside, window
        self._window = window.buffered(halo).intersection(grid.window)
        check_raster_size(raster.label, self._window)
        rivers = transform_geometries(clip.rivers(projection, extent, feedback), to_pixels)
        erasers = Eraser(make_valid(rivers)), Eraser(outside)
        self._polygonizer = BlockPolygonizer(grid, projection, closing, halo, *erasers, feedback)

    def lakes(self) -> Features:
        """Return all the lakes as one layer in the raster's CRS. Huge scenes need `batches`."""
        layers = list(self.batches())
        return replace(Features.concatenate(layers), footprint=layers[-1].footprint)

    def batches(self, span: tuple[float, float] = (0.0, 1.0)) -> Generator[Features, None, None]:
        """Yield the lakes in layers of bounded size, reporting progress within `span`.

        Each call maps them anew, and restarts `count` and `area_m2`. The last layer has the
        observed ground as its footprint.
        """
        self.count, self.area_m2, window = 0, 0.0, self._window
        progress = Progress(self._feedback, window.height * window.width, "Mapping lakes", span)
        observed, vertices = ObservedGround(window), 0
        pending: list[LakeParts] = []
        with self._blocks(observed, progress) as blocks:
            for parts in join_blocks(blocks, self._feedback):
                if vertices > _BATCH_VERTICES:
                    yield self._measure(LakeParts.concatenate(pending))
                    pending, vertices = [], 0
                pending.append(parts)
                vertices += shapely.get_num_coordinates(parts.polygons).sum()
                vertices += count_points(parts.islands)
        last = self._measure(LakeParts.concatenate(pending))
        self.observed_share = observed.share(self._outside)
        yield replace(last, footprint=self._footprint(observed))

    @contextmanager
    def _blocks(self, observed: ObservedGround, progress: Progress) -> Iterator[_Blocks]:
        """Give each block's whole lakes and parts, computed in threads, and fill in `observed`."""
        method, window, halo = self.method, self._window, self._halo
        side = max(_BLOCK_SIDE, 2 * halo)
        threads = min(_MAX_PIXELS_IN_MEMORY // (side + 2 * halo) ** 2 or 1, thread_count())
        if isinstance(method, ThresholdedWater):
            polygonize_block = self._polygonizer.polygonize_block
            with (
                classified_blocks(method, window, side, halo, progress) as blocks,
                thread_map(polygonize_block, map(observed.record, blocks), threads) as polygons,
            ):
                yield polygons
            return
        tracer = ShoreTracer(method, self._polygonizer)

        def trace(tile: Window) -> tuple[LakeParts, LakeParts]:
            block, parts = tracer.trace_block(tile)
            observed.record(block)
            return parts

        def counted(results: _Blocks) -> _Blocks:
            for tile, parts in zip(tiles, results):
                progress.advance(tile.height * tile.width)
                yield parts

        tiles = window.tiles(max(method.block_size, 2 * halo))
        with thread_map(trace, tiles, threads) as traced:
            yield counted(traced)

    def _footprint(self, observed: ObservedGround) -> Any:
        """Return the observed ground inside the region, in the raster's CRS."""
        mask, to_pixels = observed.coarse_mask()
        top, left, bottom, right = self._window
        box = shapely.box(left, top, right, bottom)
        patches = [box] if mask.all() else transform_geometries(polygonize(mask, 0, 0), to_pixels)
        ground = shapely.multipolygons(explode(make_valid(np.array(patches, object)))[0])
        ground = shapely.intersection(ground, box - shapely.union_all(self._outside))
        ground = shapely.segmentize(ground, box.length / 64)  # Long edges bend on the map.
        return transform_geometries([ground], self._grid.pixel_to_map)[0] if ground else None

    def _measure(self, parts: LakeParts) -> Features:
        to_map = self._grid.pixel_to_map
        on_map = make_valid(transform_geometries(parts.polygons, to_map))
        for number, islands in enumerate(parts.islands):
            if islands:
                on_map[number] = attach_islands(parts.polygons[number], islands, to_map)
                self._feedback.check()
        polygons, origin = explode(on_map)
        projected = self._projection.project(polygons)
        scales = self._projection.metres_per_unit(projected)
        areas = shapely.area(projected) * scales**2
        kept = is_large_enough(areas, self._min_area)
        count, first = int(kept.sum()), self.count + 1
        self.count += count
        self.area_m2 += float(areas[kept].sum())
        perimeters, sure = (shapely.length(projected) * scales)[kept], np.full(count, np.nan)
        if isinstance(self.method, ModelledWater):
            water, weighted = parts.sums[origin][kept].T
            sure = confidence(weighted / np.maximum(water, 1e-9), areas[kept] / self._pixel_m**2)
        fields = {
            "lake_id": np.arange(first, first + count, dtype=np.int32),
            "area_m2": areas[kept],
            "perimeter_m": perimeters,
            "cut": parts.cut[origin][kept].astype(np.int32),
            "estimate": np.full(count, self.method.is_estimate, np.int32),
            "mmu_m2": np.full(count, float(self._min_area)),
            "confidence": sure.round(3),
            "area_error_m2": area_error(perimeters, self._pixel_m, sure).round(1),
        }
        return Features(polygons[kept], self._projection.source, fields)
