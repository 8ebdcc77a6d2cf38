"""Evaluating layouts: from coordinates to indices, and back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, cast, overload

from . import integers
from .construct import column_major_strides
from .integers import Integer, LayoutError
from .inttuple import (
    Basis,
    IntTuple,
    IntTupleLike,
    as_integer,
    flatten,
    int_tuple_product,
    make_int_tuple,
    map_leaves,
    match,
    scale,
    total,
    unflatten,
)
from .modes import filter_modes, get
from .values import (
    AnyLayout,
    ComposedLayout,
    CoordSwizzle,
    L,
    Layout,
    Swizzle,
    memoised,
    outermost,
    require_layout,
)


def _digits(index: Integer, extents: tuple[Integer, ...]) -> Iterator[Integer]:
    """Spread an index over extents, the first fastest. The last takes all that is left."""
    for extent in extents[:-1]:
        yield integers.mod(index, extent)
        index = integers.div(index, extent)
    if extents:
        yield index


def _terms(crd: IntTupleLike, layout: Layout) -> Iterator[Integer | Basis]:
    strides = iter(flatten(layout.stride))
    for entry, shape in match(crd, layout.shape, "coordinate", layout):
        for digit in _digits(0 if entry is None else as_integer(entry), flatten(shape)):
            yield scale(next(strides), digit)


@memoised
def crd2idx(crd: IntTupleLike, layout: AnyLayout | Swizzle | CoordSwizzle) -> IntTuple:
    """Return where a coordinate lives: an index, or a coordinate if the strides are basis elements.

    One integer may stand for a nested mode, or for the whole layout. `None` counts as 0.

    >>> layout = Layout((4, 8), (8, 1))
    >>> crd2idx((2, 3), layout), crd2idx(14, layout)
    (19, 19)
    """
    crd = make_int_tuple(crd)
    if isinstance(layout, (Swizzle, CoordSwizzle)):
        return layout(crd)
    if isinstance(layout, ComposedLayout):
        return crd2idx(total((layout.offset, crd2idx(crd, layout.outer))), layout.inner)
    return total(_terms(crd.as_tuple() if isinstance(crd, Basis) else crd, require_layout(layout, "crd2idx")))


def apply_swizzle(ptr: IntTupleLike, swizzle: Swizzle | CoordSwizzle) -> IntTuple:
    """Return the swizzled index, or for a `CoordSwizzle` the swizzled coordinate.

    >>> apply_swizzle(64, Swizzle(3, 3, 3))
    72
    """
    if not isinstance(swizzle, (Swizzle, CoordSwizzle)):
        raise LayoutError(f"apply_swizzle needs a swizzle, but got {swizzle}. Use crd2idx to apply a layout.")
    return crd2idx(ptr, swizzle)


@memoised
def idx2crd(index: IntTupleLike, layout: Layout) -> IntTuple:
    """Return the coordinate that a compact layout maps to `index`, nested as the shape is.

    >>> idx2crd(19, Layout((4, 8), (8, 1)))
    (2, 3)
    """
    layout = require_layout(layout, "idx2crd")
    index = make_int_tuple(index)

    def entry(position: IntTupleLike, extent: Integer, stride: Integer | Basis) -> Integer:
        if extent == 1 or stride == 0:
            return 0
        if isinstance(stride, Basis):
            position, stride = get(position, stride.modes), stride.value
        return integers.mod(integers.div(as_integer(position), stride), extent)

    leaves = layout.leaves
    if any(isinstance(stride, Basis) for _, stride in leaves):
        positions = [index] * len(leaves)
    else:
        positions = [position for position, part in match(index, layout.shape, "index", layout) for _ in flatten(part)]
    return unflatten((entry(position, *leaf) for position, leaf in zip(positions, leaves, strict=True)), layout.shape)


def _linear(coord: IntTupleLike, shape: IntTupleLike) -> Integer:
    return integers.add(*map(integers.mul, flatten(coord), column_major_strides(shape)))


def get_flat_coord(index: IntTupleLike, layout: Layout) -> IntTuple:
    """Like `idx2crd`, with one integer for each top-level mode.

    >>> get_flat_coord(13, Layout(((2, 2), 8), ((16, 8), 1)))
    (2, 5)
    """
    coord = idx2crd(index, layout)
    return tuple(map(_linear, coord, layout.shape)) if isinstance(coord, tuple) else coord


def get_1d_coord(index: IntTupleLike, layout: Layout) -> Integer:
    """Like `idx2crd`, with one integer for the whole layout.

    >>> get_1d_coord(19, Layout((4, 8), (8, 1)))
    14
    """
    return _linear(idx2crd(index, layout), layout.shape)


@memoised
def slice_and_offset(layout: L, coord: IntTupleLike) -> tuple[L, IntTuple]:
    """Return the modes where `coord` holds `None`, and the offset at which the other entries place them.

    A composed layout keeps the offset inside, so 0 is returned beside it.

    >>> slice_and_offset(Layout((4, 8), (8, 1)), (2, None))
    (8:1, 16)
    """
    if isinstance(layout, ComposedLayout):
        outer, offset = slice_and_offset(layout.outer, coord)
        return cast("L", ComposedLayout(layout.inner, total((layout.offset, offset)), outer)), 0
    return filter_modes(require_layout(layout, "slice_and_offset"), coord, marked=True), crd2idx(coord, layout)


@overload
def slice(src: L, coord: IntTupleLike) -> L: ...
@overload
def slice(src: IntTupleLike, coord: IntTupleLike) -> IntTuple: ...
def slice(src: IntTupleLike | AnyLayout, coord: IntTupleLike) -> Any:
    """Keep the modes where `coord` holds `None`. A single mode is returned bare.

    >>> slice(Layout((4, (2, 3), 5), (1, (4, 8), 24)), (None, (1, None), 2))
    (4,3):(1,8)
    """
    if isinstance(src, ComposedLayout):
        return slice_and_offset(src, coord)[0]
    return filter_modes(src, coord, marked=True)


@memoised
def coshape(layout: AnyLayout) -> IntTuple:
    """Return the shape of the results: on each axis, the distance from the lowest to the highest, plus 1.

    A run-time stride is taken not to be negative. Of a composed layout, only the outer part counts.

    >>> coshape(Layout((4, 3), (1, 8))), coshape(Layout((4, 3), (Basis(1, 0), Basis(2, 1))))
    (20, (4, 5))
    """
    reach = total(
        scale(abs(stride) if isinstance(stride, int) else stride, integers.sub(extent, 1))
        for extent, stride in outermost(layout, "coshape").leaves
    )
    return map_leaves(lambda last: integers.add(last, 1), reach.as_tuple() if isinstance(reach, Basis) else reach)


def cosize(layout: AnyLayout) -> Integer:
    """Return the size of `coshape`: how many elements a buffer needs to hold the layout.

    >>> cosize(Layout((4, 3), (1, 8)))
    20
    """
    return int_tuple_product(coshape(layout))


def coprofile(layout: AnyLayout) -> IntTuple:
    """Return the nesting of the results, filled with zeros.

    >>> coprofile(Layout((4, 3), (1, 8))), coprofile(Layout((4, 3), (Basis(1, 0), Basis(2, 1))))
    (0, (0, 0))
    """
    strides = flatten(outermost(layout, "coprofile").stride)
    return total(Basis(0, stride.modes).as_tuple() for stride in strides if isinstance(stride, Basis))
