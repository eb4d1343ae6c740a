"""Figures in one style, sized for a journal's page. Matplotlib loads only when one is drawn."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#666666")
"""Okabe and Ito's colours, which colour-blind readers can tell apart."""

WIDTH_INCHES, DPI = 7.2, 300
_OTHER_SCRIPT = re.compile("[^\0-\u024f\u0391-\u03c9\u0400-\u045f\u2000-\u2044\u2212]")
"""A character beyond the Latin, Greek and Cyrillic letters and signs of Matplotlib's own font."""
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_MAX_VECTOR_POINTS = 1000
_STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    # A fixed place spares measuring every axis again to place its title.
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "finescale",
}


@dataclass(frozen=True)
class ReportFigure:
    """A rendered figure and its caption."""

    caption: str
    image: bytes
    media_type: str


def render_figure(
    caption: str, paint: Callable[[Figure], object], height: float = 3.0
) -> ReportFigure:
    """Call `paint` on a new Matplotlib figure, `height` inches tall, and return it rendered.

    Its labels are drawn as they are, never as maths. It is a PNG image, unless a label is in a
    script such as Chinese or Arabic: then it is SVG, whose text the browser draws in its own fonts.
    """
    import matplotlib
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.collections import Collection
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.rcsetup import cycler
    from matplotlib.text import Text

    with matplotlib.rc_context({**_STYLE, "axes.prop_cycle": cycler(color=COLOURS)}):
        figure, image = Figure((WIDTH_INCHES, height), DPI, layout="constrained"), io.BytesIO()
        paint(figure)
        # Numbers on axes, which may need maths, get their text only when they are drawn.
        labels = [label for label in figure.findobj(Text) if label.get_text()]
        for label in labels:
            label.set_parse_math(False)
        if not any(_OTHER_SCRIPT.search(label.get_text()) for label in labels):
            # `savefig` would draw everything twice.
            canvas: Any = FigureCanvasAgg(figure)
            canvas.print_png(image, pil_kwargs={"compress_level": 3})
            return ReportFigure(caption, image.getvalue(), "image/png")
        for collection in figure.findobj(Collection):
            collection.set_rasterized(True)
        for line in figure.findobj(Line2D):
            line.set_rasterized(len(line.get_path()) > _MAX_VECTOR_POINTS)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure.savefig(image, format="svg", dpi=DPI, metadata={"Date": None})
    return ReportFigure(caption, image.getvalue(), "image/svg+xml")


def escape_label(text: str) -> str:
    """Return `text` fit for a Matplotlib legend, with spaces in place of control characters.

    A leading underscore gets a zero-width space before it.
    """
    # A legend leaves out labels that start with an underscore.
    return ("\N{ZERO WIDTH SPACE}" if text.startswith("_") else "") + _CONTROL.sub(" ", text)
