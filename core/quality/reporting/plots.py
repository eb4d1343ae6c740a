"""The figures of the reports of `evaluate` and `selfcheck`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...io.reports.figures import COLOURS, ReportFigure, escape_label, render_figure
from ...io.reports.formatting import ellipsise
from ...io.reports.gallery import GalleryRow, gallery, thumbnail
from ...jobs.quality import BASELINE, METRICS
from ...jobs.strata import class_labels
from ...raster.resampling import resample_to_grid
from ...raster.windows import Window
from ...sources.roles import display_bands
from ..scores.evaluation import Evaluation
from ..scores.summary import ALL, ScoredTiles
from ..scores.tiles import BASELINE_SUFFIX

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_GAIN = "Gain over bicubic (dB)"
_MODEL_COLOURS, _HATCHES = 6, ("", "////", "....", "xxxx")
"""Once the colours are used up, further models repeat them with a hatching."""
_MAP_PIXELS = 700
_THUMBNAIL_PIXELS = 160
_TILES_PER_END = 2


def box_plots(scored: ScoredTiles, scheme: str, unit: str = "tile") -> ReportFigure:
    """Return box plots of the tiles' PSNR, SSIM and gain, for each model and class of `scheme`.

    `unit` is what the labels call a tile.
    """
    strata, fields = scored.strata(scheme), scored.features.fields
    panels = {"psnr": METRICS["psnr"], "ssim": METRICS["ssim"], "gain_db": _GAIN}
    panels = {name: label for name, label in panels.items() if name in fields}
    labels = [f"All {unit}s"] if scheme == ALL else class_labels(scheme, list(strata))
    step = 0.8 / len(scored.models)

    def paint(figure: Figure) -> None:
        row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        legend = {}
        for axes, (metric, label) in zip(row, panels.items()):
            for position, (suffix, model) in enumerate(scored.models.items()):
                if metric + suffix in fields:
                    groups = [fields[metric + suffix][members] for members in strata.values()]
                    turn, colour = divmod(position, _MODEL_COLOURS)
                    fill = {"facecolor": COLOURS[colour], "hatch": _HATCHES[turn % len(_HATCHES)]}
                    fill = {"facecolor": "#b3b3b3"} if suffix == BASELINE_SUFFIX else fill
                    offset = (position + 0.5) * step - 0.4
                    legend[model] = _boxes(axes, groups, offset, step, fill)
            axes.set_xlabel(label)
            axes.grid(axis="x", color="#e6e6e6", linewidth=0.6)
        if "gain_db" in panels:
            row[-1].axvline(0, color="black", linewidth=0.7)
        row[0].set_yticks(range(len(labels)), [escape_label(ellipsise(label)) for label in labels])
        row[0].set_ylim(len(labels) - 0.5, -0.5)
        names = [escape_label(ellipsise(model)) for model in legend]
        figure.legend(legend.values(), names, loc="outside upper center", ncols=min(len(names), 4))

    caption = (
        f"{unit.capitalize()}s' scores. Boxes span the quartiles, and whiskers the 5th to 95th "
        "percentile."
    )
    height = 1.0 + len(labels) * (0.1 + 0.16 * len(scored.models))
    return render_figure(caption, paint, min(height, 24))


def _boxes(
    axes: Axes, groups: list[NDArray[Any]], offset: float, step: float, fill: dict[str, str]
) -> Any:
    return axes.boxplot(
        [group[np.isfinite(group)] for group in groups],
        positions=np.arange(len(groups)) + offset,
        widths=step * 0.8,
        orientation="horizontal",
        whis=(5, 95),
        showfliers=False,
        showcaps=False,
        patch_artist=True,
        manage_ticks=False,
        boxprops={**fill, "linewidth": 0.6},
        whiskerprops={"linewidth": 0.6},
        medianprops={"color": "black", "linewidth": 1.1},
    )["boxes"][0]


def tile_map(evaluation: Evaluation) -> ReportFigure:
    """Return a map of the first model's gain over bicubic by tile, or else of its PSNR."""
    tiles, model = evaluation.scores.tiles, evaluation.scores.models[""]
    has_gain = "gain_db" in tiles.fields
    values = tiles.fields["gain_db" if has_gain else "psnr"]
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, (2, 98)) if len(finite) else (0, 1)
    if has_gain:
        low, high = -(limit := max(-low, high, 0.2)), limit
    zoom = _MAP_PIXELS / max(tiles.grid.window.shape)
    image = np.full([int(length * zoom) + 1 for length in tiles.grid.window.shape], np.nan)
    boxes = (tiles.boxes * zoom).astype(int).tolist()
    for (top, left, bottom, right), value in zip(boxes, values.clip(low, high)):
        image[top : max(bottom, top + 1), left : max(right, left + 1)] = value

    def paint(figure: Figure) -> None:
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import Normalize

        from ...io.reports.picture import show_picture

        figure.set_layout_engine("compressed")
        axes = figure.subplots()
        scale = ScalarMappable(Normalize(low, high), "RdBu" if has_gain else "viridis")
        show_picture(axes, scale.to_rgba(image))
        axes.set_facecolor("#d0d0d0")
        figure.colorbar(scale, ax=axes, label=_GAIN if has_gain else METRICS["psnr"], extend="both")

    meaning = "Blue is better than bicubic, red worse. " if has_gain else ""
    caption = f"The tiles of {model}, as they lie in the raster. {meaning}Grey is not scored."
    return render_figure(caption, paint, min(max(6 * len(image) / image.shape[1], 1.8), 3.4))


def best_and_worst_tiles(evaluation: Evaluation, reference_name: str) -> ReportFigure:
    """Return a gallery of the first model's best and worst tiles, by gain or else by PSNR."""
    comparison, tiles = evaluation.comparison, evaluation.scores.tiles
    by = "gain_db" if "gain_db" in tiles.fields else "psnr"
    order = np.argsort(-tiles.fields[by], kind="stable")
    count = min(_TILES_PER_END, max(len(order) // 2, 1))
    chosen = dict.fromkeys(order[-count:], "Worst") | dict.fromkeys(order[:count], "Best")
    columns = [
        (model, comparison.models[model], suffix)
        for suffix, model in evaluation.scores.models.items()
        if suffix in ("", "_2", BASELINE_SUFFIX)
    ]
    if comparison.low is not None:
        pixels = resample_to_grid(comparison.low, tiles.grid, evaluation.feedback, nearest=True)
        columns = [("input", pixels, "none"), columns[-1], *columns[:-1]]
    columns.append((reference_name, comparison.reference, "none"))
    bands, rows = display_bands(comparison.reference), []
    for index in (index for index in order if index in chosen):
        window = _central_window(tiles.window(index))
        images = [thumbnail(raster, window, bands) for _, raster, _ in columns]
        if comparison.low is not None and comparison.fits:
            gains, offsets = np.array(comparison.fits[BASELINE])[bands].T[..., None, None]
            images[0] = images[0] * gains + offsets
        scores = [tiles.fields.get("psnr" + suffix) for *_, suffix in columns]
        titles = [
            ellipsise(name, 18) + ("" if psnr is None else f", {psnr[index]:.1f} dB")
            for (name, *_), psnr in zip(columns, scores)
        ]
        rows.append(GalleryRow(f"{chosen[index]}: tile {tiles.ids[index]}", images, titles))
    caption = (
        f"The best and worst tiles by {'gain over bicubic' if by == 'gain_db' else 'PSNR'}, or "
        "the middle of large ones. Each row has one stretch of its own, which magnifies the noise "
        "of flat ground."
    )
    return gallery(caption, rows, stretch_by_row=True)


def _central_window(window: Window) -> Window:
    top, left = (max(length - _THUMBNAIL_PIXELS, 0) // 2 for length in window.shape)
    middle = Window(top, left, top + _THUMBNAIL_PIXELS, left + _THUMBNAIL_PIXELS)
    return middle.shifted(window.top, window.left).intersection(window)
