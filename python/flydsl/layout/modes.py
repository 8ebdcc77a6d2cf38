"""Choosing and regrouping the modes of int tuples and layouts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast, overload

from .integers import Integer, LayoutError
from .inttuple import IntTuple, IntTupleLike, format_int_tuple, int_tuple_product, make_int_tuple, match, unwrap, wrap
from .values import UNIT, AnyLayout, ComposedLayout, L, Layout, Tile, on_outermost, require_layout

Shaped: TypeAlias = "IntTupleLike | AnyLayout | Tile"
"""Whatever has modes."""


def _profile(value: Shaped) -> IntTuple:
    if isinstance(value, (Layout, ComposedLayout)):
        return value.shape
    return value.modes if isinstance(value, Tile) else make_int_tuple(value)


def rank(int_or_tuple: Shaped) -> int:
    """Count the top-level modes.

    >>> rank(4), rank((4, (2, 3)))
    (1, 2)
    """
    return len(wrap(_profile(int_or_tuple)))


def depth(int_or_tuple: Shaped) -> int:
    """Count the levels of nesting.

    >>> depth(4), depth((4, (2, 3)))
    (0, 2)
    """
    profile = _profile(int_or_tuple)
    return (
        1 + max((depth(mode) if isinstance(mode, tuple) else 0 for mode in profile), default=0)
        if isinstance(profile, tuple)
        else 0
    )


def size(int_tuple: Shaped) -> Integer:
    """Count the coordinates of a shape or a layout.

    >>> size(Layout((4, (2, 3)), (1, (8, 100))))
    24
    """
    return int_tuple_product(_profile(int_tuple))


def _rearrange(
    value: IntTupleLike | AnyLayout, operation: str, function: Callable[[IntTupleLike], IntTupleLike]
) -> Any:
    """Apply `function` to an int tuple, or to both the shape and the stride of a layout."""
    if isinstance(value, (Layout, ComposedLayout)):
        return on_outermost(value, operation, lambda plain: Layout(function(plain.shape), function(plain.stride)))
    return function(make_int_tuple(value))


def _mode(value: IntTupleLike, index: object) -> IntTuple:
    modes = wrap(value)
    if not isinstance(index, int) or not 0 <= index < len(modes):
        raise LayoutError(
            f"{format_int_tuple(value)} has rank {len(modes)}, so it has no mode {index}. "
            f"Use a known integer from 0 to {len(modes) - 1}."
        )
    return modes[index]


def _span(value: IntTupleLike, begin: int, end: int) -> tuple[int, int]:
    count = len(wrap(value))
    stop = count if end == -1 else end
    if not (isinstance(begin, int) and isinstance(stop, int) and 0 <= begin <= stop <= count):
        raise LayoutError(
            f"{format_int_tuple(value)} has rank {count}, so it has no modes from {begin} to {end}. "
            f"Use 0 <= begin <= end <= {count}, or -1 as the end."
        )
    return begin, stop


@overload
def get(int_tuple: L, mode: int | Sequence[int]) -> L: ...
@overload
def get(int_tuple: IntTupleLike, mode: int | Sequence[int]) -> IntTuple: ...
def get(int_tuple: IntTupleLike | AnyLayout, mode: int | Sequence[int]) -> Any:
    """Return one mode. A sequence of mode numbers descends into nested modes. `get_` is the same function.

    >>> get((4, (2, 3)), [1, 0]), get(Layout((4, (2, 3)), (1, (4, 8))), 1)
    (2, (2,3):(4,8))
    """

    def descend(value: IntTupleLike) -> IntTuple:
        for index in wrap(make_int_tuple(cast("IntTupleLike", mode))):
            value = _mode(value, index)
        return value

    return _rearrange(int_tuple, "get", descend)


get_ = get


@overload
def select(int_tuple: L, indices: Sequence[int]) -> L: ...
@overload
def select(int_tuple: IntTupleLike, indices: Sequence[int]) -> IntTuple: ...
def select(int_tuple: IntTupleLike | AnyLayout, indices: Sequence[int]) -> Any:
    """Return the listed modes, in that order. A single mode is returned bare.

    >>> select((4, (2, 3), 5), [2, 0])
    (5, 4)
    """
    chosen = wrap(make_int_tuple(cast("IntTupleLike", tuple(indices) if isinstance(indices, range) else indices)))
    return _rearrange(int_tuple, "select", lambda value: unwrap(_mode(value, index) for index in chosen))


@overload
def take(int_tuple: L, begin: int, end: int) -> L: ...
@overload
def take(int_tuple: IntTupleLike, begin: int, end: int) -> IntTuple: ...
def take(int_tuple: IntTupleLike | AnyLayout, begin: int, end: int) -> Any:
    """Return the modes from `begin` up to `end`, where -1 stands for the rank. A single mode is returned bare.

    >>> take((4, 2, 3, 5), 1, 3)
    (2, 3)
    """
    return select(int_tuple, range(*_span(_profile(int_tuple), begin, end)))


@overload
def group(int_tuple: L, begin: int, end: int) -> L: ...
@overload
def group(int_tuple: IntTupleLike, begin: int, end: int) -> IntTuple: ...
def group(int_tuple: IntTupleLike | AnyLayout, begin: int, end: int) -> Any:
    """Nest the modes from `begin` up to `end` as one mode, where -1 stands for the rank.

    >>> group((4, 2, 3, 5), 1, 3)
    (4, (2, 3), 5)
    """

    def nest(value: IntTupleLike) -> IntTuple:
        start, stop = _span(value, begin, end)
        if start == stop or not isinstance(value, tuple):
            return value
        return (*value[:start], value[start:stop], *value[stop:])

    return _rearrange(int_tuple, "group", nest)


def _extend(base: IntTupleLike | AnyLayout, elem: IntTupleLike | Layout, n: int | None, operation: str) -> Any:
    if n is not None and (not isinstance(n, int) or n < rank(base)):
        raise LayoutError(
            f"cannot {operation} up to rank {n}: {format_int_tuple(base)} has rank {rank(base)}. "
            "Use a known `n` of at least that."
        )
    count = 1 if n is None else n - rank(base)

    def join(old: IntTupleLike, new: IntTupleLike) -> IntTuple:
        return wrap(old) + (new,) * count if operation == "append" else (new,) * count + wrap(old)

    if isinstance(base, (Layout, ComposedLayout)):
        mode = require_layout(elem, operation)
        return on_outermost(
            base, operation, lambda old: Layout(join(old.shape, mode.shape), join(old.stride, mode.stride))
        )
    return join(make_int_tuple(base), make_int_tuple(cast("IntTupleLike", elem)))


@overload
def append(base: L, elem: Layout, *, n: int | None = None) -> L: ...
@overload
def append(base: IntTupleLike, elem: IntTupleLike, *, n: int | None = None) -> IntTuple: ...
def append(base: IntTupleLike | AnyLayout, elem: IntTupleLike | Layout, *, n: int | None = None) -> Any:
    """Add `elem` as a last mode: once, or until the rank is `n`.

    >>> append(Layout(4, 1), Layout(1, 0), n=3)
    (4,1,1):(1,0,0)
    """
    return _extend(base, elem, n, "append")


@overload
def prepend(base: L, elem: Layout, *, n: int | None = None) -> L: ...
@overload
def prepend(base: IntTupleLike, elem: IntTupleLike, *, n: int | None = None) -> IntTuple: ...
def prepend(base: IntTupleLike | AnyLayout, elem: IntTupleLike | Layout, *, n: int | None = None) -> Any:
    """Add `elem` as a first mode: once, or until the rank is `n`.

    >>> prepend((4, 8), 2)
    (2, 4, 8)
    """
    return _extend(base, elem, n, "prepend")


def filter_modes(src: IntTupleLike | AnyLayout, coord: IntTupleLike, *, marked: bool) -> Any:
    """Keep the modes where `coord` holds `None` if `marked`, else the others. With none, a layout becomes `1:0`."""
    coord = make_int_tuple(coord)

    def keep(value: IntTupleLike) -> IntTuple:
        kept = tuple(part for entry, part in match(coord, value, "coordinate", src) if (entry is None) == marked)
        while isinstance(coord, tuple) and len(kept) == 1 and isinstance(kept[0], tuple):
            kept = kept[0]
        return unwrap(kept)

    result = _rearrange(src, "slice", keep)
    if isinstance(result, (Layout, ComposedLayout)) and result.shape == ():
        return on_outermost(result, "slice", lambda _: UNIT)
    return result


@overload
def dice(src: L, coord: IntTupleLike) -> L: ...
@overload
def dice(src: IntTupleLike, coord: IntTupleLike) -> IntTuple: ...
def dice(src: IntTupleLike | AnyLayout, coord: IntTupleLike) -> Any:
    """Keep the modes where `coord` holds an integer: those that `slice` drops.

    >>> dice(Layout((4, (2, 3), 5), (1, (4, 8), 24)), (None, (1, None), 2))
    (2,5):(4,24)
    """
    return filter_modes(src, coord, marked=False)
