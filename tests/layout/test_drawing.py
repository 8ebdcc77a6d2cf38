from xml.etree import ElementTree

import pytest

import flydsl.layout as fl
from flydsl.layout import ComposedLayout, Layout, LayoutError, Swizzle
from support.layouts.generate import run_time

SVG = "{http://www.w3.org/2000/svg}"


def cells(svg):
    """Read the picture back as rows of (text, colour, tooltip), by where each cell is drawn."""
    root, rows = ElementTree.fromstring(svg), {}
    for cell in root.iter(SVG + "g"):
        box = cell.find(SVG + "rect")
        x, y, width, height = (int(box.get(key)) for key in ("x", "y", "width", "height"))
        assert x + width <= int(root.get("width"))
        assert y + height <= int(root.get("height"))
        text = " ".join(line.text or "" for line in cell.iter(SVG + "text"))
        rows.setdefault(y, {})[x] = (text, box.get("fill"), cell.findtext(SVG + "title"))
    return [[row[x] for x in sorted(row)] for _, row in sorted(rows.items())]


def texts(svg):
    return [[text for text, *_ in row] for row in cells(svg)]


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        (Layout((2, 3), (3, 1)), ["0 1 2", "3 4 5"]),
        (Layout(3, 2), ["0 2 4"]),
        (Layout((2, 2, 2), (1, 10, 100)), ["0 10 100 110", "1 11 101 111"]),
        (ComposedLayout(Swizzle(1, 0, 1), 0, Layout((2, 2), (2, 1))), ["0 1", "3 2"]),
        (fl.make_identity_layout((2, 2)), ["(0,0) (0,1)", "(1,0) (1,1)"]),
    ],
)
def test_a_layout_shows_its_indices(layout, expected):
    assert [" ".join(row) for row in texts(fl.draw(layout))] == expected


def test_a_tv_layout_shows_who_holds_each_element():
    shape, layout_tv = fl.make_layout_tv(Layout((2, 2), (2, 1)), Layout((1, 2), (2, 1)))
    svg = fl.draw_tv(layout_tv, shape)
    assert texts(svg) == [["T0 V0", "T0 V1", "T1 V0", "T1 V1"], ["T2 V0", "T2 V1", "T3 V0", "T3 V1"]]
    colours = {(text[:2], fill) for row in cells(svg) for text, fill, _ in row}
    assert len(colours) == len({fill for _, fill in colours}) == 4
    assert fl.draw_tv(layout_tv, fl.make_tile(Layout(2, 1), 4)) == svg


def test_shared_and_unheld_elements():
    shared = cells(fl.draw_tv(fl.mma_atom_layout("wmma-gfx11", (16, 16, 16), 16).tv_layout_a, (16, 16)))[3][5]
    assert (shared[0], shared[2]) == ("T3+ V5", "(3,5): T3 V5, T19 V5")
    assert texts(fl.draw_tv(Layout((2, 1), (2, 0)), 4)) == [["T0 V0", "", "T1 V0", ""]]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: fl.draw(Layout((4, run_time(4)), (1, 4))), r"\(4,\?\):\(1,4\): it has run-time entries"),
        (lambda: fl.draw(Layout((1024, 1024), (1, 1024))), "1048576 elements"),
        (lambda: fl.draw(Layout(0, 1)), "0 elements"),
        (lambda: fl.draw((4, 4)), "needs a plain layout"),
        (lambda: fl.draw_tv(Layout(4, 1), (2, 2)), r"as \(threads, values\)"),
        (lambda: fl.draw_tv(Layout((4, 2), (1, 4)), (2, 2)), r"value 1 of thread 0 at 4, outside the tile \(2,2\)"),
    ],
)
def test_what_cannot_be_drawn(draw, message):
    with pytest.raises(LayoutError, match=message):
        draw()
