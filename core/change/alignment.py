"""The one grid of a series, and reading each scene's water onto it, co-registered by content."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import rasterio
import shapely
from affine import Affine
from numpy.typing import NDArray
from pyproj import Proj, Transformer
from rasterio.crs import CRS
from rasterio.warp import Resampling, reproject, transform_bounds

from ..base.errors import FinescaleError
from ..base.feedback import Feedback
from ..io.checks import check_raster_size
from ..raster.coregistration import measure_shift
from ..raster.grid import Grid
from ..raster.sampling import AlignedPatches
from ..raster.windows import Window
from .scene_water import BRIGHTNESS, FULL, UNSEEN
from .scenes import SeriesScene

_MAX_REFINEMENT = 3
"""The grid is at most this many times finer than the median scene."""
_MAX_SCALE_ERROR = 0.01
_MAX_CORNER_SHARE = 0.1
_BLOCK, _MIN_BLOCK = 160, 32
_MAX_SHIFT_PIXELS, _MAX_SHIFT_METRES = 6, 100.0
_MIN_CORRELATION = 0.35


def common_grid(scenes: Sequence[SeriesScene]) -> Grid:
    """Return a north-up grid in metres over the ground that two or more dates cover.

    It has the pixels of the finest scenes, in their most common CRS, or else in UTM.
    """
    finest = min(scene.facts.pixel_m for scene in scenes)
    fine = [scene for scene in scenes if scene.facts.pixel_m < 1.05 * finest]
    usual = Counter(scene.grid.crs for scene in fine).most_common(1)[0][0]
    model = next(scene.grid for scene in fine if scene.grid.crs == usual)
    crs = _metric_crs(model)
    median = float(np.median([scene.facts.pixel_m for scene in scenes]))
    size = float(f"{max(finest, median / _MAX_REFINEMENT):.3g}")
    step = model.affine
    if crs == model.crs and math.isclose(step.a, size, rel_tol=2 * _MAX_SCALE_ERROR):
        size = step.a
    origin = (step.c, step.f) if crs == model.crs else (0, 0)
    transform = Affine.translation(*origin) @ Affine.scale(size, -size)
    boxes = _boxes([scene.grid for scene in scenes], crs)
    days = np.array([str(scene.date) for scene in scenes])
    shared = []
    for box, day in zip(boxes, days):
        others = boxes[days != day]
        low, high = np.maximum(others[:, :2], box[:2]), np.minimum(others[:, 2:], box[2:])
        overlap = np.isfinite(high - low).all(axis=1) & (high - low >= size).all(axis=1)
        if overlap.any():
            shared += [low[overlap].min(axis=0), high[overlap].max(axis=0)]
    if not shared:
        raise FinescaleError("No two dates cover the same ground; check the scenes and their CRSs.")
    window = Window.covering(*(~transform @ tuple(np.transpose(shared))))
    check_raster_size("The ground of the series", window)
    return Grid(*window.shape, transform @ Affine.translation(window.left, window.top), crs)


def _boxes(grids: Sequence[Grid], crs: CRS) -> NDArray[np.float64]:
    """Return (grids, 4) bounds in `crs`.

    The same clip in another CRS is turned a little, and its corners add no ground of their own.
    """
    boxes = np.array([_bounds(grid, crs) for grid in grids])
    own = boxes[[grid.crs == crs for grid in grids]]
    if len(own):
        low, high = own[:, :2].min(axis=0), own[:, 2:].max(axis=0)
        for box, grid in zip(boxes, grids):
            beyond = np.maximum(low - box[:2], box[2:] - high) / (high - low)
            if grid.crs != crs and beyond.max() < _MAX_CORNER_SHARE:
                box[:] = *np.maximum(box[:2], low), *np.minimum(box[2:], high)
    return boxes


def _metric_crs(grid: Grid) -> CRS:
    """Return the grid's CRS if its units are true metres there, and else the UTM zone's."""
    crs = CRS.from_user_input(grid.crs)
    centre = grid.affine @ (grid.width / 2, grid.height / 2)
    if not (crs.is_projected or crs.is_geographic):
        return crs
    longitude, latitude = to_degrees(crs).transform(*centre)
    if crs.is_projected and crs.linear_units_factor[1] == 1:
        scales = Proj(crs).get_factors(longitude, latitude)
        if max(abs(scales.meridional_scale - 1), abs(scales.parallel_scale - 1)) < _MAX_SCALE_ERROR:
            return crs
    return CRS.from_epsg((32601 if latitude >= 0 else 32701) + int((longitude + 180) % 360 // 6))


@lru_cache(maxsize=8)
def to_degrees(crs: CRS) -> Transformer:
    """Return the transformer from a CRS to longitude and latitude."""
    return Transformer.from_crs(crs, "EPSG:4326", always_xy=True)


def _bounds(grid: Grid, crs: CRS | None) -> tuple[float, ...]:
    """Return (left, bottom, right, top) of a grid in another CRS."""
    xs, ys = grid.affine @ (
        np.array([0, 0, 1, 1]) * grid.width,
        np.array([0, 1, 0, 1]) * grid.height,
    )
    own = xs.min(), ys.min(), xs.max(), ys.max()
    return own if grid.crs == crs else tuple(transform_bounds(grid.crs, crs, *own))


def shifted_grid(scene: SeriesScene, grid: Grid) -> Grid:
    """Return `grid`, which is in the series' CRS, moved by the scene's `shift` in metres.

    That is where the same ground lies in the scene's own, slightly wrong, georeferencing.
    """
    transform = Affine.translation(*(scene.shift or (0, 0))) @ grid.affine
    return Grid(grid.height, grid.width, transform, grid.crs)


def read_aligned(scene: SeriesScene, grid: Grid, bands: Sequence[int]) -> NDArray[np.uint8] | None:
    """Return bands of a scene's water file on `grid`, as (bands, rows, columns); None if off it.

    `bands` are numbered from 1, as `FRACTION` is. Values are as stored: 0 to `FULL` for 0 to 1, or
    `UNSEEN`. The scene's `shift` is taken out. Resampling keeps the area of water. Pixels that
    match those of the grid are moved by whole pixels only, which keeps shores sharp.
    """
    target, source = shifted_grid(scene, grid), scene.grid
    left, bottom, right, top = _bounds(target, source.crs)
    if not np.isfinite([left, bottom, right, top]).all():
        return None
    corners = ~source.affine @ (np.array([left, right] * 2), np.repeat([top, bottom], 2))
    covering = Window.covering(*corners)
    step = ~source.affine @ target.affine
    is_aligned = source.crs == grid.crs and np.allclose(step[:2] + step[3:5], (1, 0, 0, 1), 0, 1e-6)
    needed = (
        grid.window.shifted(round(step.f), round(step.c)) if is_aligned else covering.buffered(2)
    )
    present = needed.intersection(source.window)
    if present.is_empty:
        return None
    with rasterio.open(scene.path) as file:
        area = (present.top, present.bottom), (present.left, present.right)
        stored = file.read(list(bands), window=area)
    if is_aligned:
        result = np.full((len(bands), *grid.window.shape), UNSEEN, np.uint8)
        result[(slice(None), *present.relative_to(needed).slices)] = stored
        return result
    seen = stored[0] != UNSEEN
    layers = np.concatenate([stored * seen, seen[None] * np.uint8(FULL)])
    warped = np.zeros((len(layers), *grid.window.shape), np.uint8)
    is_finer = covering.height * covering.width > 3 * grid.height * grid.width
    reproject(
        layers,
        warped,
        src_transform=source.window_transform(present),
        src_crs=source.crs,
        dst_transform=target.affine,
        dst_crs=target.crs,
        resampling=Resampling.average if is_finer else Resampling.bilinear,
        XSCALE=1,
        YSCALE=1,
    )
    values, cover = warped[:-1], warped[-1]
    partial = (cover > FULL // 2) & (cover < FULL)
    values[:, partial] = np.minimum(values[:, partial] * (FULL / cover[partial]), FULL)
    values[:, cover <= FULL // 2] = UNSEEN
    return values


def coregister(scenes: Sequence[SeriesScene], grid: Grid, feedback: Feedback) -> None:
    """Set each scene's `shift`, against the finest and clearest scenes that overlap it.

    A shift is in metres east and north, from where most of the finest scenes lie. It is (0, 0) for
    a scene that overlaps no other, and stays None if no match is found. No file is changed.
    """
    ranked = sorted(scenes, key=lambda s: (round(s.facts.pixel_m), -round(s.observed_share, 1)))
    whole = shapely.box(*_bounds(grid, grid.crs))
    placed: list[tuple[SeriesScene, shapely.Polygon, list[SeriesScene]]] = []
    groups: list[list[SeriesScene]] = []
    for scene in ranked:
        feedback.check()
        bounds = _bounds(scene.grid, grid.crs)
        box = shapely.box(*bounds) & whole if np.isfinite(bounds).all() else shapely.Polygon()
        if box.area == 0:
            continue
        overlaps = [(other, box & ground, group) for other, ground, group in placed]
        references = [entry for entry in overlaps if entry[1].area > 0.1 * box.area]
        if not references:
            groups.append([])
            scene.shift, group = (0.0, 0.0), groups[-1]
        # Another season may look too different, so the next best is tried too.
        for other, overlap, group in references[:3]:  # noqa: B007
            scene.shift = _measure(scene, other, overlap.bounds, grid)
            if scene.shift:
                break
        if scene.shift:
            group.append(scene)
            if len(references) < 3 or not references[0][1].covers(box):
                placed.append((scene, box, group))
    for group in groups:
        _centre(group)


def _centre(scenes: Sequence[SeriesScene]) -> None:
    """Make the shifts of matched scenes, the finest first, start from the finest ones' medoid.

    So the lakes stay in place even if the scene that the others were matched to is misplaced.
    """
    shifts = np.array([scene.shift for scene in scenes])
    fine = shifts[[scene.facts.pixel_m < 1.05 * scenes[0].facts.pixel_m for scene in scenes]]
    distances = [np.hypot(*(fine - shift).T).sum().round(3) for shift in fine]
    for scene, (east, north) in zip(scenes, shifts - fine[np.argmin(distances)]):
        scene.shift = float(east), float(north)


def _measure(
    scene: SeriesScene, reference: SeriesScene, bounds: Sequence[float], grid: Grid
) -> tuple[float, float] | None:
    """Return a scene's shift in metres east and north, from up to four blocks within `bounds`."""
    factor = max(round(max(scene.facts.pixel_m, reference.facts.pixel_m) / grid.affine.a), 1)
    coarse = grid.coarser(factor)
    left, bottom, right, top = bounds
    window = Window.covering(*(~coarse.affine @ (np.array([left, right]), np.array([top, bottom]))))
    if min(window.shape) < _MIN_BLOCK:
        return None
    height, width = (min(side, _BLOCK) for side in window.shape)
    tops, lefts = (
        [(side - size) * part // 4 for part in ((1, 3) if side > 3 * size else (2,))]
        for side, size in zip(window.shape, (height, width))
    )
    blocks = []
    for place in (Window(y, x, y + height, x + width) for y in tops for x in lefts):
        block = coarse.cropped(place.shifted(window.top, window.left))
        fixed, moving = (read_aligned(each, block, [BRIGHTNESS]) for each in (reference, scene))
        if fixed is not None and moving is not None:
            valid = (fixed[0] != UNSEEN) & (moving[0] != UNSEEN)
            images = [image.astype(np.float32) for image in (fixed, moving)]
            blocks.append(AlignedPatches(place, images, None if valid.all() else valid))
    shift, size = measure_shift(blocks, 0, 1, _MIN_CORRELATION), coarse.affine.a
    if shift is None or shift.length > max(_MAX_SHIFT_PIXELS, _MAX_SHIFT_METRES / size):
        return None
    return shift.columns * size, -shift.rows * size
