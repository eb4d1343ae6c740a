"""How values stand in pages and tables."""

import io
import math
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from finescale.core.io.reports.figures import WIDTH_INCHES, escape_label, render_figure
from finescale.core.io.reports.formatting import (
    ellipsise,
    format_p_value,
    join_with_and,
    with_decimals,
)
from finescale.core.io.reports.page import format_cell
from finescale.core.io.reports.picture import show_picture
from finescale.core.io.reports.tables import Table, escape_formula


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.int64(12345), "12,345"),
        (31.34529, "31.35"),
        (math.nan, "\N{EN DASH}"),
        (with_decimals(math.inf, 2), "\N{INFINITY}"),
        (with_decimals(-0.001, 2), "0.00"),
        (format_p_value(1e-9), "< 0.001"),
        (format_p_value(0.2291), "0.229"),
    ],
)
def test_cells_are_rounded_for_reading(value, text):
    assert format_cell(value) == text


def test_a_csv_keeps_every_digit_and_runs_no_formula():
    table = Table(
        "", ["=name", "p"], [["-1+1", format_p_value(1.25e-9)], ['a,"b"', -1.5], [None, math.nan]]
    )
    assert table.as_csv() == b'\'=name,p\r\n\'-1+1,1.25e-09\r\n"a,""b""",-1.5\r\n,\r\n'


def test_lists_and_long_names_read_well():
    assert [join_with_and(list("abc")[:count]) for count in range(4)] == [
        "",
        "a",
        "a and b",
        "a, b and c",
    ]
    assert ellipsise("scene_" * 9 + "x4", 10) == "scene\N{HORIZONTAL ELLIPSIS}e_x4"


@pytest.mark.parametrize(
    "text", ["=1+1", "+39 06", "-a", "@SUM(A1)", " =1", "\t1", "\n=1", "\uff1d1+1", "-1e", "-1\n"]
)
def test_text_that_looks_like_a_formula_is_escaped(text):
    assert escape_formula(text) == "'" + text


@pytest.mark.parametrize("text", ["", "a=1", "-1", "-0.25", "-.5", "-1.5E-09", "湖", " a"])
def test_other_text_and_negative_numbers_are_kept(text):
    assert escape_formula(text) == text


def labelled_figure(label):
    def paint(figure):
        axes = figure.subplots()
        axes.loglog(np.arange(1, 50_000), ".", label=escape_label(label))
        axes.set_title(escape_label(label))
        figure.legend()

    return render_figure("", paint, 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("label", ["湖 $x$ <b>&", "بحيرة", "झील", "호수", "ทะเลสาบ", "אגם"])
def test_other_scripts_stay_text_for_the_browser_to_draw(label):
    figure = labelled_figure(label + "\0")
    assert figure.media_type == "image/svg+xml"
    texts = ElementTree.fromstring(figure.image).iterfind(".//{*}text")
    assert [text.text for text in texts].count(label + " ") == 2
    assert len(figure.image) < 200_000


@pytest.mark.filterwarnings("error")
def test_dollar_signs_are_no_maths():
    assert labelled_figure(r"$\frac{$ forêt λίμνη озеро").media_type == "image/png"


def test_a_picture_lies_upright_within_its_bounds():
    def paint(figure):
        axes = figure.add_axes((0, 0, 1, 1))
        show_picture(axes, np.array([[[1, 0, 0, 1], [0, 0, 0, 0]], [[0, 0, 1, 1], [0, 1, 0, 1]]]))

    figure = render_figure("", paint, WIDTH_INCHES)
    corners = np.asarray(Image.open(io.BytesIO(figure.image)))[5::2150, 5::2150, :3] / 255
    assert corners.tolist() == [[[1, 0, 0], [1, 1, 1]], [[0, 0, 1], [0, 1, 0]]]
