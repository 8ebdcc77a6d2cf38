"""Pictures of layouts, as SVG."""

from __future__ import annotations

from collections import defaultdict
from colorsys import hls_to_rgb
from dataclasses import dataclass
from html import escape
from typing import cast

from .coordinates import coprofile, crd2idx
from .integers import LayoutError
from .inttuple import (
    IntTupleLike,
    format_int_tuple,
    int_tuple_add,
    int_tuple_product_each,
    make_int_tuple,
    wrap,
)
from .modes import rank, size
from .values import AnyLayout, Tile, is_static, outermost

MAX_CELLS = 16384

# In pixels. The font is monospaced, so the width of a text follows from its length.
_FONT, _LETTER, _LINE, _PADDING = 12, 8, 14, 8
_EMPTY = "#ffffff"


@dataclass(frozen=True)
class _Cell:
    lines: tuple[str, ...]
    fill: str
    tooltip: str


def _colour(number: int) -> str:
    """Return a pale colour. Steps of the golden angle keep the hues of close numbers far apart."""
    return "#" + "".join(f"{round(255 * part):02x}" for part in hls_to_rgb(number * 0.381966 % 1, 0.83, 0.75))


def _text(x: float, y: float, text: str, extra: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}"{extra}>{escape(text)}</text>'


def _svg(title: str, grid: list[list[_Cell]]) -> str:
    """Draw rows of cells below a title, with the numbers of the rows and of the columns."""
    cells = [cell for row in grid for cell in row]
    letters = max(len(str(len(grid[0]))), *(len(line) for cell in cells for line in cell.lines))
    width, height = letters * _LETTER + _PADDING, max(len(cell.lines) for cell in cells) * _LINE + _PADDING
    left, top = len(str(len(grid))) * _LETTER + _PADDING, 2 * _LINE + _PADDING
    right = max(left + len(grid[0]) * width, len(title) * _LETTER) + _PADDING
    bottom = top + len(grid) * height + _PADDING
    grey = ' fill="#666666"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{right}" height="{bottom}" viewBox="0 0 {right} {bottom}" '
        f'font-family="monospace" font-size="{_FONT}" text-anchor="middle">',
        f'<rect width="{right}" height="{bottom}" fill="{_EMPTY}"/>',
        _text(_PADDING / 2, _LINE, title, ' text-anchor="start"'),
        *(_text(left + (n + 0.5) * width, top - _PADDING / 2, str(n), grey) for n in range(len(grid[0]))),
    ]
    for m, row in enumerate(grid):
        y = top + m * height
        parts.append(_text(left / 2, y + (height + _PADDING) / 2, str(m), grey))
        for n, cell in enumerate(row):
            x = left + n * width
            lines = (_text(x + width / 2, y + (i + 1) * _LINE + 1, line) for i, line in enumerate(cell.lines))
            parts.append(
                f'<g><title>{escape(cell.tooltip)}</title><rect x="{x}" y="{y}" width="{width}" height="{height}" '
                f'fill="{cell.fill}" stroke="#444444"/>{"".join(lines)}</g>'
            )
    return "\n".join([*parts, "</svg>", ""])


def _rows_and_columns(shape: IntTupleLike, whole: object) -> tuple[int, int]:
    """Count the rows and the columns. The modes after the first lie side by side, and a lone mode is one row."""
    if not is_static(whole):
        raise LayoutError(f"cannot draw {format_int_tuple(whole)}: it has run-time entries. Draw one tile of it.")
    count = cast("int", size(shape))
    if not 0 < count <= MAX_CELLS:
        raise LayoutError(
            f"cannot draw {format_int_tuple(whole)}: it has {count} elements. Draw a part with 1 to {MAX_CELLS}."
        )
    rows = int_tuple_product_each(shape)[0] if rank(shape) > 1 else 1
    return rows, count // rows


def draw(layout: AnyLayout) -> str:
    """Return an SVG table of the index at each coordinate. Indices that are equal modulo 8 share a colour.

    >>> from flydsl.layout import Layout
    >>> "<title>(1,2): 6</title>" in draw(Layout((2, 4), (4, 1)))
    True
    """
    rows, columns = _rows_and_columns(outermost(layout, "draw").shape, layout)
    origin = coprofile(layout)

    def cell(m: int, n: int) -> _Cell:
        index = crd2idx(m + n * rows, layout)
        if isinstance(origin, tuple):  # give every coordinate all its axes
            index = int_tuple_add(origin, index)
        text = format_int_tuple(index)
        return _Cell((text,), _colour(index % 8) if isinstance(index, int) else _EMPTY, f"({m},{n}): {text}")

    return _svg(str(layout), [[cell(m, n) for n in range(columns)] for m in range(rows)])


def draw_tv(layout_tv: AnyLayout, tile_shape: IntTupleLike | Tile) -> str:
    """Return an SVG table of the thread and the value that hold each element of a tile. A thread has one colour.

    An element with several holders shows the first and a `+`, and its tooltip lists them all.

    >>> from flydsl.layout import Layout
    >>> "<title>(1,2): T2 V1</title>" in draw_tv(Layout((4, 2), (2, 1)), (2, 4))
    True
    """
    if rank(outermost(layout_tv, "draw_tv")) != 2:
        raise LayoutError(f"cannot draw {layout_tv} as threads and values. Group its modes as (threads, values).")
    modes = tile_shape.modes if isinstance(tile_shape, Tile) else wrap(make_int_tuple(tile_shape))
    shape = tuple(map(size, modes))
    rows, columns = _rows_and_columns(shape, shape)
    threads, values = _rows_and_columns(layout_tv.shape, layout_tv)
    holders: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for thread in range(threads):
        for value in range(values):
            position = crd2idx((thread, value), layout_tv)
            if position not in range(rows * columns):
                raise LayoutError(
                    f"{layout_tv} puts value {value} of thread {thread} at {format_int_tuple(position)}, outside the "
                    f"tile {format_int_tuple(shape)}. Pass the shape of the tile that the layout was made for."
                )
            holders[position].append((thread, value))

    def cell(m: int, n: int) -> _Cell:
        if not (found := holders[m + n * rows]):
            return _Cell(("",), _EMPTY, f"({m},{n}): no thread")
        (thread, value), everyone = found[0], ", ".join(f"T{t} V{v}" for t, v in found)
        return _Cell((f"T{thread}" + "+" * (len(found) > 1), f"V{value}"), _colour(thread), f"({m},{n}): {everyone}")

    return _svg(str(layout_tv), [[cell(m, n) for n in range(columns)] for m in range(rows)])
