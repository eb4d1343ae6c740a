"""The table, figures and sentences that describe lake sizes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..reports.figures import COLOURS, Picture, draw, literal
from ..reports.page import Report, Section
from ..reports.tables import Table
from .inventory import ESTIMATE_NOTE, Inventory
from .power_law import FEWEST_LAKES, PowerLaw

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

AREA_LABEL = "Lake area (m²)"
_BINS_PER_DECADE = 4
_SIGNIFICANT = 0.05
_MOST_POINTS = 2000


def size_report(inventories: Sequence[Inventory], fits: Sequence[PowerLaw | None]) -> Report:
    findings = [fit_sentence(inventory, fit) for inventory, fit in zip(inventories, fits)]
    if any(inventory.is_estimate for inventory in inventories):
        findings.append(ESTIMATE_NOTE)
    rows = [[lakes.name, len(lakes.areas), *size_cells(lakes)] for lakes in inventories]
    sizes: list[Any] = [Table("All lakes of each layer.", ["Layer", "Lakes", *SIZE_COLUMNS], rows)]
    if any(len(inventory.areas) for inventory in inventories):
        sizes.append(distribution_picture(inventories, fits))
    sections = [Section("Sizes", sizes), Section("Power law", [fit_table(inventories, fits)])]
    return Report(f"Lake sizes: {inventories[0].name}", findings, sections)


def fit_sentence(lakes: Inventory, fit: PowerLaw | None) -> str:
    count = len(lakes.areas)
    if fit is None:
        lack = f"it takes {FEWEST_LAKES}" if count < FEWEST_LAKES else "they are of too few sizes"
        return f"{lakes.name} has too few lakes for a power-law fit ({count:,}; {lack})."
    if fit.p_value >= _SIGNIFICANT:
        verdict = "An exponential fits about as well"
    else:
        verdict = (
            "It fits better than an exponential" if fit.ratio > 0 else "An exponential fits better"
        )
    chance = "p < 0.001" if fit.p_value < 0.001 else f"p = {fit.p_value:.2g}"
    doubt = f" With under {FEWEST_LAKES} lakes in it, the fit is uncertain."
    return (
        f"{lakes.name}: a power law fitted to the {fit.count:,} of {count:,} lakes from "
        f"{fit.onset:,.0f} m² up has the exponent {fit.alpha:.3f} ± {fit.error:.3f}. "
        f"{verdict} ({chance})." + doubt * (fit.count < FEWEST_LAKES)
    )


SIZE_COLUMNS = ("Mean (m²)", "Median (m²)", "Smallest (m²)", "Largest (m²)", "Total (km²)")


def size_cells(lakes: Inventory) -> list[float | None]:
    areas = lakes.areas
    if not len(areas):
        return [None] * len(SIZE_COLUMNS)
    sizes = (areas.mean(), np.median(areas), areas.min(), areas.max())
    return [*(round(size) if size >= 10 else size for size in map(float, sizes)), areas.sum() / 1e6]


def fit_table(inventories: Sequence[Inventory], fits: Sequence[PowerLaw | None]) -> Table:
    columns = ["Layer", "Exponent", "Standard error", "Onset (m²)", "Lakes fitted", "R", "p"]
    rows: list[list[object]] = [
        [lakes.name, fit.alpha, fit.error, fit.onset, fit.count, fit.ratio, fit.p_value]
        if fit
        else [lakes.name, *[None] * 6]
        for lakes, fit in zip(inventories, fits)
    ]
    caption = (
        "The exponent is that of the density; the survival curve's is one less. R above 0 favours "
        "the power law over an exponential, and p is the chance of such an R if neither is better. "
        "A dash marks too few lakes for a fit."
    )
    return Table(caption, columns, rows)


def distribution_picture(
    inventories: Sequence[Inventory],
    fits: Sequence[PowerLaw | None],
    colours: Sequence[str] = COLOURS,
) -> Picture:
    def paint(figure: Figure) -> None:
        left, right = figure.subplots(1, 2)
        histograms(left, inventories, colours, bin_edges(inventories))
        for place, (lakes, fit) in enumerate(zip(inventories, fits)):
            _survival(right, lakes, fit, colours[place % len(colours)])
        right.set(xscale="log", yscale="log", xlabel=AREA_LABEL, ylabel="Lakes at least this large")
        legend(figure, left)

    caption = (
        "Left, the number of lakes in bins of equal ratio. Right, the survival curve, with each "
        "fitted power law dashed from its onset, which is the dot."
    )
    return draw(caption, paint)


def bin_edges(inventories: Sequence[Inventory]) -> Any:
    steps = np.log10(np.concatenate([lakes.areas for lakes in inventories])) * _BINS_PER_DECADE
    return 10 ** (np.arange(np.floor(steps.min()), np.floor(steps.max()) + 2) / _BINS_PER_DECADE)


def histograms(
    axes: Axes, inventories: Sequence[Inventory], colours: Sequence[str], edges: Any
) -> None:
    for place, lakes in enumerate(inventories):
        counts, colour = np.histogram(lakes.areas, edges)[0], colours[place % len(colours)]
        axes.stairs(counts, edges, color=colour, linewidth=1.3, label=literal(lakes.name[:60]))
    axes.set(xscale="log", xlabel=AREA_LABEL, ylabel="Lakes")


def legend(figure: Figure, axes: Axes) -> None:
    handles, labels = axes.get_legend_handles_labels()
    across = max(110 // (max(map(len, labels)) + 8), 1)
    figure.legend(handles, labels, loc="outside upper center", ncols=across)


def _survival(axes: Axes, lakes: Inventory, fit: PowerLaw | None, colour: str) -> None:
    if not len(lakes.areas):
        return
    falling = np.sort(lakes.areas)[::-1]
    ranks = np.unique(np.geomspace(1, len(falling), _MOST_POINTS).round().astype(int))
    axes.step(falling[ranks - 1], ranks, color=colour, linewidth=1.2, where="post")
    if fit is not None:
        # The line ends where it expects one lake, or at the largest.
        ends = np.array([1, min(falling[0] / fit.onset, fit.count ** (1 / (fit.alpha - 1)))])
        expected = fit.count * ends ** (1 - fit.alpha)
        axes.plot(fit.onset * ends, expected, "--o", color=colour, lw=0.9, ms=4, markevery=[0])
