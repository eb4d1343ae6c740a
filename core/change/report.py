"""The report of `lakechange`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import rasterio
import shapely
from affine import Affine
from numpy.typing import NDArray

from ..base.errors import FinescaleError
from ..base.feedback import Feedback
from ..batch.tasks import TaskFeedback
from ..io.reports.figures import COLOURS, ReportFigure, render_figure
from ..io.reports.formatting import format_percent, join_with_and, pluralise, with_decimals
from ..io.reports.gallery import stretch_limits, to_rgba
from ..io.reports.page import Part, Report, Section
from ..io.reports.tables import Table
from ..io.vector.features import Features
from ..jobs.change import CHANGE_COLOURS
from ..jobs.imagery import SceneOptions
from ..raster.grid import Grid
from ..raster.resampling import Warped
from ..sources.roles import as_reflectance, display_bands, find_band
from ..sources.scene import Scene, open_scene
from .alignment import read_aligned, shifted_grid
from .classify import Changes
from .scene_water import BRIGHTNESS, UNSEEN
from .scenes import SeriesScene
from .series import Totals
from .stack import Day, StoredComposite

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CHANGED = ("appeared", "vanished", "grew", "shrank")
_PICTURED, _LISTED, _MAX_OUTLINES = 4, 20, 3000
_MAP_PIXELS, _PICTURE_PIXELS, _MAX_IMAGERY_PIXELS = 900, 200, 2500
_PALE = np.array([-180, 270], np.float32)
"""The stored brightnesses that would be black and white behind the map."""
_MEANINGS = {
    "appeared": "Dry, then water, at the same time of year",
    "vanished": "Water, then dry, at the same time of year",
    "grew": "Larger, by more than its error and its scatter",
    "shrank": "Smaller, by more than its error and its scatter",
    "seasonal": "Follows the time of year, with no lasting change",
    "stable": "No change beyond its error",
    "unknown": "Too small, faint or seldom seen, irregular, or seen only in unlike seasons",
}


def summarise(changes: Changes, days: Sequence[Day]) -> str:
    """Return one sentence with the number of lakes, and how many of them changed."""
    counts = Counter(changes.change)
    found = [f"{counts[name]:,} {name}" for name in _CHANGED if counts[name]]
    return (
        f"Of {pluralise(len(changes.change), 'lake')} on {len(days):,} dates from {days[0].date} "
        f"to {days[-1].date}, {join_with_and(found) or 'none is shown to have changed'}."
    )


@dataclass(frozen=True)
class ChangeReport:
    """All that the report shows. `changes` has the rows of `lakes`."""

    lakes: Features
    changes: Changes
    totals: Totals
    days: Sequence[Day]
    scenes: Sequence[SeriesScene]
    composite: StoredComposite
    options: SceneOptions

    def build(self, areas_of: Callable[[int], NDArray[Any]], feedback: Feedback) -> Report:
        """Return the report, without writing it.

        `areas_of` maps a row of `lakes` to (dates, 3): area and error in m², and observed share.
        """
        counts, dates = Counter(self.changes.change), self._dates_table()
        findings = [summarise(self.changes, self.days)]
        if len(self.lakes):
            findings.append(
                f"Stable: {counts['stable']:,}. Seasonal: {counts['seasonal']:,}. "
                f"The dates cannot tell: {counts['unknown']:,}."
            )
        if useless := sum(str(row[-1]).startswith("No") for row in dates.rows):
            findings.append(f"Scenes of no use: {useless:,} of {len(self.scenes):,}; see Dates.")
        rows = [
            [
                name,
                counts[name],
                _hectares(self.changes.size[self.changes.change == name].sum()),
                text,
            ]
            for name, text in _MEANINGS.items()
        ]
        kinds = Table(
            "Lakes by change.", ["Change", "Lakes", "Greatest area (ha)", "Meaning"], rows
        )
        caption = "Each lake at its greatest extent. Dots mark the changes."
        grid = self.composite.grid
        height = float(np.clip(5.8 * grid.height / grid.width, 2.5, 5.8))
        sections = [Section("Map", [render_figure(caption, self._paint_map, height), kinds])]
        if self.totals.lakes:
            caption = (
                f"The {pluralise(self.totals.lakes, 'lake')} that every sensor can detect, "
                "with intervals from each one's 90 % error. A hidden lake counts as on the nearest "
                "date that saw it. Dates that hid most lakes are left out."
            )
            sections.append(Section("Over time", [render_figure(caption, self._paint_totals, 2.6)]))
        if largest := self._largest_changes(areas_of, feedback):
            sections.append(Section("Largest changes", largest))
        return Report("Lake change", findings, [*sections, Section("Dates", [dates])])

    def _paint_map(self, figure: Figure) -> None:
        from matplotlib.patches import Patch

        from ..io.reports.picture import show_picture

        grid, axes = self.composite.grid, figure.subplots()
        step = max(max(grid.window.shape) // _MAP_PIXELS, 1)
        (left, top), (right, bottom) = grid.affine @ (0, 0), grid.affine @ (grid.width, grid.height)
        clearest = max(self.days, key=lambda d: (not d.has_low_sun, d.scenes[0].observed_share))
        backdrop = _overview(clearest.scenes[0], grid, step)
        show_picture(axes, to_rgba(backdrop, _PALE), (left, bottom, right, top))
        largest = np.zeros(len(self.lakes), bool)
        largest[np.argsort(-self.changes.size)[:_MAX_OUTLINES]] = True
        for name, colour in reversed(CHANGE_COLOURS.items()):
            chosen = self.changes.change == name
            shapes = shapely.simplify(
                self.lakes.geometries[chosen & largest], step * grid.affine.a / 3
            )
            _draw(axes, shapes, facecolor=colour, edgecolor="#333333", linewidth=0.25)
            dotted = self.lakes.geometries[chosen if name in _CHANGED else chosen & ~largest]
            xs, ys = shapely.get_coordinates(shapely.point_on_surface(dotted)).T
            size = 14 if name in _CHANGED and len(xs) < 200 else 1
            axes.scatter(xs, ys, size, colour, edgecolors="white", linewidths=size / 30, zorder=3)
        axes.set_xlabel(f"{(right - left) / 1000:,.1f} km across; north is up")
        handles = [Patch(color=colour, label=name) for name, colour in CHANGE_COLOURS.items()]
        axes.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1))

    def _paint_totals(self, figure: Figure) -> None:
        from matplotlib.ticker import MaxNLocator

        totals, (left, right) = self.totals, figure.subplots(1, 2)
        shown = totals.lakes_seen >= totals.lakes_seen.max() / 2
        days = [day for day, is_shown in zip(self.days, shown) if is_shown]
        _plot(left, days, totals.area[shown] / 1e4, totals.error[shown] / 1e4, "Water area (ha)")
        spread = np.abs(np.array([totals.fewest, totals.most]) - totals.count)
        _plot(right, days, totals.count[shown], spread[:, shown], "Lakes with water")
        right.yaxis.set_major_locator(MaxNLocator(integer=True))

    def _largest_changes(
        self, areas_of: Callable[[int], NDArray[Any]], feedback: Feedback
    ) -> list[Part]:
        changes, fields = self.changes, self.lakes.fields
        changed = np.flatnonzero(np.isin(changes.change, _CHANGED))
        rows = changed[np.argsort(-np.abs(changes.difference[changed]))][:_LISTED]
        if not len(rows):
            return []
        table = Table(
            "The largest changes. Trends have a 95 % interval.",
            [
                "Lake",
                "Change",
                "By (ha)",
                "First seen",
                "Last seen",
                "Trend (m²/year)",
                "From",
                "To",
            ],
            [
                [
                    *(str(fields["lake_id"][row]), changes.change[row]),
                    _hectares(changes.difference[row]),
                    *(fields["first_seen"][row], fields["last_seen"][row]),
                    *(
                        with_decimals(float(fields[name][row]), 0)
                        for name in ("trend_m2_per_year", "trend_low", "trend_high")
                    ),
                ]
                for row in rows
            ],
        )
        return [self._pictures(rows[:_PICTURED].tolist(), areas_of, feedback), table]

    def _pictures(
        self, rows: Sequence[int], areas_of: Callable[[int], NDArray[Any]], feedback: Feedback
    ) -> ReportFigure:
        changes, grid = self.changes, self.composite.grid
        frames = {row: _frame(self.lakes.geometries[row], grid) for row in rows}
        pairs = {row: (int(changes.before[row]), int(changes.after[row])) for row in rows}
        images: dict[tuple[int, int], NDArray[Any]] = {}
        for date in {date for pair in pairs.values() for date in pair}:
            wanted = [row for row in rows if date in pairs[row]]
            read = partial(_cutouts, self.days[date], self.options, feedback)
            images.update(zip([(row, date) for row in wanted], read([frames[r] for r in wanted])))

        def paint(figure: Figure) -> None:
            from ..io.reports.picture import show_picture

            all_axes = figure.subplots(len(rows), 3, squeeze=False, width_ratios=(1, 1, 1.6))
            for row, (*panes, chart) in zip(rows, all_axes):
                frame, name = frames[row], changes.change[row]
                (left, top), (right, bottom) = (frame.affine @ (n, n) for n in (0, frame.width))
                for axes, date in zip(panes, pairs[row]):
                    show_picture(axes, images[row, date], (left, bottom, right, top))
                    outline = self.lakes.geometries[row : row + 1]
                    _draw(axes, outline, facecolor="none", edgecolor="#f0e442", linewidth=0.6)
                    axes.set_title(str(self.days[date].date))
                    axes.set_axis_off()
                area, error, _ = areas_of(row).T / 1e4
                _plot(chart, self.days, area, error, "Area (ha)")
                chart.set_title(f"Lake {self.lakes.fields['lake_id'][row]} {name}")

        caption = "Before and after, in near infrared, red and green where the scene has them."
        return render_figure(caption, paint, 1.95 * len(rows))

    def _dates_table(self) -> Table:
        lakes_seen = {day.date: int(seen) for day, seen in zip(self.days, self.totals.lakes_seen)}
        rows: list[list[object]] = []
        for scene in sorted(self.scenes, key=lambda scene: str(scene.date)):
            named = [str(scene.date or ""), scene.given.label]
            if scene.failure or scene.date is None:
                rows.append([*named, "", None, "", None, None, f"No: {scene.failure}"])
                continue
            use = "Yes"
            if not scene.observed_share:
                use = "No: all cloud, snow, ice or nodata"
            elif len(self.lakes) and not lakes_seen[scene.date]:
                use = "No: every lake is under cloud, snow or ice, or outside the scene"
            shift = with_decimals(math.hypot(*scene.shift), 1) if scene.shift else None
            facts = scene.facts.sensor, with_decimals(scene.facts.pixel_m, 1)
            seen = format_percent(scene.observed_share), lakes_seen[scene.date]
            rows.append([*named, *facts, *seen, shift, use])
        columns = ["Date", "Scene", "Sensor", "Pixel (m)", "Ground seen", "Lakes seen", "Moved (m)"]
        caption = "Every scene. One with no figure under Moved matched no other, and was not moved."
        return Table(caption, [*columns, "Of use"], rows)


def _hectares(square_metres: float) -> float | None:
    return with_decimals(float(square_metres) / 1e4, 2)


def _plot(axes: Any, days: Sequence[Day], values: Any, errors: Any, label: str) -> None:
    from matplotlib import dates as calendar

    dates = [day.date for day in days]
    axes.errorbar(dates, values, errors, fmt="o", ms=2.5, elinewidth=0.7, color=COLOURS[0])
    locator = calendar.AutoDateLocator(minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
    formatter = calendar.ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
    axes.xaxis.set(major_locator=locator, major_formatter=formatter)
    axes.set_ylabel(label)
    axes.set_ylim(bottom=max(axes.get_ylim()[0], -0.03 * axes.get_ylim()[1]))
    axes.ticklabel_format(axis="y", useOffset=False, style="plain")


def _draw(axes: Any, polygons: NDArray[Any], **style: Any) -> None:
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    rings = shapely.get_rings(shapely.orient_polygons(polygons))
    paths = [Path(shapely.get_coordinates(ring), closed=True) for ring in rings]
    axes.add_artist(PathPatch(Path.make_compound_path(*paths), **style))


def _overview(scene: SeriesScene, grid: Grid, step: int) -> NDArray[Any]:
    """Return a scene's brightness as one band on `grid` made `step` times coarser, or NaN."""
    from rasterio.vrt import WarpedVRT

    coarse = grid.coarser(step)
    place = {"crs": grid.crs, "transform": coarse.affine}
    shape = {"height": max(coarse.height, 1), "width": max(coarse.width, 1)}
    with rasterio.open(scene.path) as file, WarpedVRT(file, **place, **shape) as warped:
        stored = warped.read([BRIGHTNESS])
    return np.where(stored == UNSEEN, np.float32(np.nan), stored)


def _frame(outline: Any, grid: Grid) -> Grid:
    """Return a square grid around a lake, with some of its surroundings."""
    left, bottom, right, top = outline.bounds
    side = max(1.3 * (right - left), 1.3 * (top - bottom), 30 * grid.affine.a)
    corner = Affine.translation((left + right - side) / 2, (top + bottom + side) / 2)
    size = side / _PICTURE_PIXELS
    return Grid(_PICTURE_PIXELS, _PICTURE_PIXELS, corner @ Affine.scale(size, -size), grid.crs)


def _cutouts(
    day: Day, options: SceneOptions, feedback: Feedback, frames: Sequence[Grid]
) -> list[NDArray[Any]]:
    """Return an RGBA picture of each frame, from the day's scene that saw most of it."""
    pictures = []
    inspected: dict[int, Scene] = {}
    for frame in frames:
        stored = [read_aligned(scene, frame, [BRIGHTNESS]) for scene in day.scenes]
        best = int(np.argmax([0 if s is None else np.sum(s != UNSEEN) for s in stored]))
        entry, grey = day.scenes[best], stored[best]
        image = np.full((1, *frame.window.shape), np.nan)
        if grey is not None:
            image = np.where(grey == UNSEEN, np.nan, grey)
        if frame.width * frame.affine.a < _MAX_IMAGERY_PIXELS * entry.facts.pixel_m:
            try:
                quiet, earlier = TaskFeedback(feedback), inspected.get(best)
                with open_scene(entry.given, quiet, options, earlier=earlier) as inspected[best]:
                    image = _read_colours(inspected[best], shifted_grid(entry, frame), feedback)
            except FinescaleError:
                feedback.check()  # The scene is out of reach now, so the stored grey stands in.
        pictures.append(to_rgba(image, stretch_limits([image])))
    return pictures


def _read_colours(scene: Scene, frame: Grid, feedback: Feedback) -> NDArray[Any]:
    found = [find_band(scene, role) for role in ("nir", "red", "green")]
    bands = [band for band in found if band is not None]
    bands = bands if len(bands) == 3 else display_bands(scene)
    warped = Warped(as_reflectance(scene, bands), frame, feedback, True)
    return warped.read(frame.window, range(len(bands))).with_nan()
