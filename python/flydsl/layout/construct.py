"""Making layouts and tiles, and taking them apart."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import cast

from . import integers
from .integers import Integer, LayoutError
from .inttuple import (
    Basis,
    IntTuple,
    IntTupleLike,
    as_integer,
    flatten,
    format_int_tuple,
    int_tuple_product,
    make_int_tuple,
    match,
    unflatten,
)
from .values import (
    AnyLayout,
    ComposedLayout,
    CoordSwizzle,
    Layout,
    Swizzle,
    Tile,
    Tiler,
    concat,
    memoised,
    normal_form,
    outermost,
    require_layout,
)


def make_layout(shape: IntTupleLike, stride: IntTupleLike) -> Layout:
    """Return the layout `shape:stride`.

    >>> make_layout((4, 8), (8, 1))
    (4,8):(8,1)
    """
    return Layout(shape, stride)


def make_composed_layout(
    inner: Swizzle | CoordSwizzle | AnyLayout, offset_or_outer: IntTupleLike | AnyLayout, outer: AnyLayout | None = None
) -> ComposedLayout:
    """Return the function `inner(offset + outer(coord))`. The offset may be left out, and is then 0.

    >>> make_composed_layout(Layout(8, 2), Layout(4, 1))
    8:2 o 0 o 4:1
    """
    if outer is None:
        return ComposedLayout(inner, 0, cast("AnyLayout", offset_or_outer))
    return ComposedLayout(inner, offset_or_outer, outer)


def make_tile(*args: Tiler) -> Tile:
    """Return the tile with these modes. They may also come as one list.

    >>> make_tile(4, None, Layout(2, 8))
    [4|*|2:8]
    """
    return Tile(tuple(args[0]) if len(args) == 1 and isinstance(args[0], list) else args)


def _compact_strides(extents: list[Integer], order: Sequence[object]) -> list[Integer]:
    """Return the strides that pack `extents` without gaps, the lowest `order` fastest.

    An order that is not a known integer comes after those that are. Ties go from left to right.
    """
    keys = [(0, key) if isinstance(key, int) else (1, i) for i, key in enumerate(order)]
    strides: list[Integer] = [0] * len(extents)
    step: Integer = 1
    pending: Integer = 1  # multiplied in only when another stride is needed, to compute nothing unused at run time
    for _, tied in groupby(sorted(range(len(extents)), key=keys.__getitem__), key=keys.__getitem__):
        for i in sorted(tied, key=lambda i: extents[i] != 1):
            strides[i] = step = integers.mul(step, pending)
            pending = extents[i]
    return strides


@memoised
def make_ordered_layout(shape: IntTupleLike, order: IntTupleLike) -> Layout:
    """Return the compact layout of `shape` in which the mode with the lowest `order` varies fastest.

    One order for a nested mode orders its leaves from left to right.

    >>> make_ordered_layout((4, 8), (1, 0)), make_ordered_layout((4, (2, 3)), 0)
    ((4,8):(8,1), (4,(2,3)):(1,(4,8)))
    """
    shape = make_int_tuple(shape)
    ordered = list(match(make_int_tuple(order), shape, "order", shape))
    parts = [part for _, part in ordered]
    starts = _compact_strides([int_tuple_product(part) for part in parts], [key for key, _ in ordered])
    strides = [
        integers.mul(start, step)
        for start, part in zip(starts, parts, strict=True)
        for step in column_major_strides(part)
    ]
    return Layout(shape, unflatten(strides, shape))


def column_major_strides(shape: IntTupleLike) -> list[Integer]:
    """Return, for each leaf, the product of the extents before it."""
    extents = [as_integer(extent) for extent in flatten(shape)]
    return _compact_strides(extents, list(range(len(extents))))


def make_identity_layout(shape: IntTupleLike) -> Layout:
    """Return the layout that maps each coordinate of `shape` to itself.

    >>> make_identity_layout((4, (2, 3)))
    (4,(2,3)):(1E0,(1E1E0,1E1E1))
    """

    def axes(part: IntTupleLike, path: tuple[int, ...]) -> IntTuple:
        if isinstance(part, tuple):
            return tuple(axes(mode, (*path, i)) for i, mode in enumerate(part))
        return Basis(1, path) if path else 1

    shape = make_int_tuple(shape)
    return Layout(shape, axes(shape, ()))


@memoised
def make_layout_like(ref: AnyLayout) -> Layout:
    """Return a compact layout with the shape of `ref`, and its modes in the same order. A broadcast stays one.

    >>> make_layout_like(Layout((4, 3, 2), (100, 2, 0)))
    (4,3,2):(3,1,0)
    """
    ref = outermost(ref, "make_layout_like")
    leaves = ref.leaves
    strides = _compact_strides([1 if step == 0 else n for n, step in leaves], [step for _, step in leaves])
    kept = [0 if old == 0 and n != 1 else new for (n, old), new in zip(leaves, strides, strict=True)]
    return Layout(ref.shape, unflatten(kept, ref.shape))


@memoised
def make_fragment_layout_like(tensor: AnyLayout) -> Layout:
    """Return a compact layout for registers: the first mode varies fastest, and the others keep their order.

    Of two modes, a nested second one is spread out into modes of its own.

    >>> make_fragment_layout_like(Layout((4, 3, 5), (8, 200, 32)))
    (4,3,5):(1,20,4)
    """
    layout = outermost(tensor, "make_fragment_layout_like")
    if not all(isinstance(extent, int) for extent in flatten(layout.shape)):
        raise LayoutError(
            f"a fragment lives in registers, so its shape must be known, but it is {format_int_tuple(layout.shape)}. "
            "Slice the run-time modes away first."
        )
    if len(layout.modes) < 2:
        return make_ordered_layout(layout.shape, 0)
    first, *others = layout.modes
    rest = concat(others)
    values = int_tuple_product(first.shape)
    strides = column_major_strides(first.shape)
    strides += [values * step for step in _compact_strides(list(flatten(rest.shape)), list(flatten(rest.stride)))]
    first, *others = map(normal_form, Layout(layout.shape, unflatten(strides, layout.shape)).modes)
    return concat((first, *(others[0].modes if len(others) == 1 else others)))


def get_shape(layout: AnyLayout) -> IntTuple:
    """Return the shape of a layout."""
    return outermost(layout, "get_shape").shape


def get_stride(layout: Layout) -> IntTuple:
    """Return the stride of a plain layout."""
    return require_layout(layout, "get_stride").stride


def _require_composed(value: object) -> ComposedLayout:
    if not isinstance(value, ComposedLayout):
        raise LayoutError(f"{format_int_tuple(value)} is not a composed layout. Make one with make_composed_layout.")
    return value


def composed_get_inner(input: ComposedLayout) -> Swizzle | CoordSwizzle | AnyLayout:
    """Return the part of a composed layout that is applied last."""
    return _require_composed(input).inner


def composed_get_offset(input: ComposedLayout) -> IntTuple:
    """Return what a composed layout adds between its two parts."""
    return _require_composed(input).offset


def composed_get_outer(input: ComposedLayout) -> AnyLayout:
    """Return the part of a composed layout that is applied first."""
    return _require_composed(input).outer
