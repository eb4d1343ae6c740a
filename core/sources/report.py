"""The report of `describescene`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..io.reports.figures import ReportFigure, render_figure
from ..io.reports.formatting import format_percent, join_with_and
from ..io.reports.gallery import stretch_limits, to_rgba
from ..io.reports.page import Report, Section
from ..io.reports.tables import Table
from .roles import display_bands
from .scene import Scene

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FILL_COLOUR, _MASKED_COLOUR = (0.8, 0.47, 0.65), (0.9, 0.62, 0.0)


def scene_report(
    scene: Scene, share: float, colours: NDArray[Any], observed: NDArray[np.bool_], is_whole: bool
) -> Report:
    """Return the findings about a scene of which `share`, from 0 to 1, was observed.

    `colours` is its picture as (1 or 3, rows, columns) with NaN for fill, and `observed` is
    (rows, columns). `is_whole` is False if they show only the scene's middle.
    """
    source = ", ".join(filter(None, (scene.sensor or "An unknown sensor", scene.date)))
    findings = [f"{source}: {format_percent(share)} of the pixels were observed.", scene.summary]
    findings += scene.info.warnings
    advice = "If any of this is wrong, give SENSOR, NODATA, MASK or BANDS to every algorithm."
    return Report(
        f"What {scene.label} holds",
        findings,
        [
            Section("Picture", [_picture(scene, colours, observed, is_whole)]),
            Section("Scene", [_evidence_table(scene), advice]),
            Section("Bands", [_band_table(scene)]),
        ],
    )


def _evidence_table(scene: Scene) -> Table:
    info, sensors = scene.info, scene.info.candidates.sensors
    possible = ", ".join(sensor.name for sensor in sensors)
    fill = [str(finding) for finding in scene.fill_findings]
    nodata = scene.source.encoding.nodata
    rows = [
        (
            "Sensor",
            scene.sensor or (f"one of {possible}" if sensors else "unknown"),
            join_with_and(list(dict.fromkeys(info.candidates.evidence))),
        ),
        ("Date", scene.date or "unknown", info.date_evidence),
        ("Reflectance", info.reflectance.description or "unknown", info.reflectance.evidence),
        ("Fill", "; ".join(fill), "the values")
        if fill
        else ("Fill", "none", "")
        if nodata is None
        else ("Fill", f"{nodata:g}", "the nodata value"),
        ("Masks", join_with_and(list(scene.masks)) or "none", ""),
    ]
    return Table("What was found, and from what", ("Property", "Value", "Evidence"), rows)


def _band_table(scene: Scene) -> Table:
    rows = []
    for index, band, grid in zip(scene.source_bands, scene.bands, scene.native_grids):
        use = "mask" if index in scene.info.masks else "carried along"
        role = (
            f"{band.quality} ({use})" if band.quality else "alpha" if band.is_alpha else band.role
        )
        size = scene.info.pixel_size and f"{scene.info.pixel_size * grid.factor:.3g}"
        gain, offset = band.reflectance or (0, 0)
        shift = f" {'-' if offset < 0 else '+'} {abs(offset):.4g}" if offset else ""
        rows.append((
            index + 1,
            band.name or None,
            role or None,
            f"{band.wavelength:g}" if band.wavelength else None,
            None if band.quality else size,
            f"value \N{MULTIPLICATION SIGN} {gain:.4g}{shift}" if gain else None,
            scene.info.band_evidence[index] or None,
        ))  # fmt: skip
    columns = ("Band", "Name", "Role", "Centre (nm)", "Real pixel (m)", "Reflectance", "Role from")
    return Table("Each band", columns, rows)


def _picture(
    scene: Scene, colours: NDArray[Any], observed: NDArray[np.bool_], is_whole: bool
) -> ReportFigure:
    clear = np.where(observed, colours, np.nan)
    image = to_rgba(colours, stretch_limits([clear if observed.any() else colours]))
    marked = image.copy()
    marked[~observed] = (*_MASKED_COLOUR, 1)
    marked[np.isnan(colours).any(axis=0)] = (*_FILL_COLOUR, 1)

    def paint(figure: Figure) -> None:
        from ..io.reports.picture import show_picture

        figure.set_layout_engine("compressed")
        titles = ("The scene", "Fill in pink, masked ground in orange")
        for axes, picture, title in zip(figure.subplots(1, 2), (image, marked), titles):
            show_picture(axes, picture)
            axes.set_title(title)

    numbers = [str(scene.source_bands[index] + 1) for index in display_bands(scene)]
    part = "the scene" if is_whole else "the middle of the scene"
    caption = f"Band{'s' if len(numbers) > 1 else ''} {join_with_and(numbers)} of {part}."
    rows, columns = observed.shape
    return render_figure(caption, paint, 0.3 + 3.5 * min(rows / columns, 1.3))
