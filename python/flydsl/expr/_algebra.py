"""Making layouts, taking them apart and applying them. A tensor serves where a layout is only read."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar, cast, overload

from flydsl import layout as algebra
from flydsl.expr._layouts import (
    AlgebraType,
    AlgebraValue,
    AnyLayout,
    ComposedLayout,
    Coord,
    CoordSwizzle,
    GivenLayout,
    IntTuple,
    IntTupleLike,
    Layout,
    Swizzle,
    SwizzleLike,
    SwizzleType,
    Tile,
    Tiler,
    lift,
    lower,
)
from flydsl.expr._pointer import Pointer, PointerType, recast_iter
from flydsl.expr._tensor import LayoutLike, Tensor
from flydsl.expr.values.aliases import DType
from flydsl.expr.values.entries import dynamic
from flydsl.expr.values.handles import behind, expect
from flydsl.expr.values.numeric import as_dtype

if TYPE_CHECKING:
    from flydsl.expr._tensor import CoordTensor

SomeLayout = TypeVar("SomeLayout", bound="AnyLayout")
Assumed = TypeVar("Assumed", bound="Pointer | AlgebraValue")


def make_layout(shape: IntTupleLike, stride: IntTupleLike) -> Layout:
    """The layout `shape:stride`, which maps a coordinate to the sum of each entry times its stride.

    The two must be nested alike. Any of their entries may be a run-time integer.

    >>> import flydsl.expr as fx
    >>> rows = fx.make_layout((4, 8), (8, 1))
    >>> rows, rows(2, 3)
    (Layout<(4,8):(8,1)>, IntTuple<19>)
    """
    return lift(algebra.make_layout(lower(shape), lower(stride)))


def make_ordered_layout(shape: IntTupleLike, order: IntTupleLike) -> Layout:
    """The compact layout of `shape` in which the mode with the lowest `order` varies fastest.

    One order for a nested mode, or for the whole shape, orders its entries from left to right.

    >>> import flydsl.expr as fx
    >>> fx.make_ordered_layout((4, 8), (1, 0)), fx.make_ordered_layout((4, 8), 0)
    (Layout<(4,8):(8,1)>, Layout<(4,8):(1,4)>)
    """
    return lift(algebra.make_ordered_layout(lower(shape), lower(order)))


def make_identity_layout(shape: IntTupleLike) -> Layout:
    """The layout that maps each coordinate of `shape` to itself, for a tensor of coordinates.

    >>> import flydsl.expr as fx
    >>> fx.make_identity_layout((4, 8))(2, 3)
    IntTuple<(2,3)>
    """
    return lift(algebra.make_identity_layout(lower(shape)))


def make_layout_like(ref: LayoutLike) -> Layout:
    """A compact layout with the shape of `ref`, and its modes in the same order. A stride of 0 stays 0.

    >>> import flydsl.expr as fx
    >>> fx.make_layout_like(fx.make_layout((4, 3), (100, 2)))
    Layout<(4,3):(3,1)>
    """
    return lift(algebra.make_layout_like(lower(ref)))


def make_fragment_layout_like(tensor: LayoutLike) -> Layout:
    """The layout that `make_fragment_like` gives: compact, the first mode fastest, and the others in their order.

    >>> import flydsl.expr as fx
    >>> fx.make_fragment_layout_like(fx.make_layout((4, 3, 5), (8, 200, 32)))
    Layout<(4,3,5):(1,20,4)>
    """
    return lift(algebra.make_fragment_layout_like(lower(tensor)))


def make_composed_layout(
    inner: SwizzleLike | GivenLayout, offset_or_outer: IntTupleLike | GivenLayout, outer: GivenLayout | None = None
) -> ComposedLayout:
    """The function `inner(offset + outer(coord))`. The offset may be left out, and is then 0.

    >>> import flydsl.expr as fx
    >>> swizzle = fx.static(fx.SwizzleType.get(3, 3, 3))
    >>> fx.make_composed_layout(swizzle, fx.make_layout((8, 64), (64, 1)))(1, 0)
    IntTuple<72>
    """
    return lift(algebra.make_composed_layout(lower(inner), lower(offset_or_outer), lower(outer)))


def make_tile(*args: Tiler) -> Tile:
    """A tiler for each mode of a layout: an extent, a layout, or None to leave the mode alone.

    >>> import flydsl.expr as fx
    >>> fx.make_tile(4, None, fx.make_layout(2, 8))
    Tile<[4|*|2:8]>
    """
    return lift(algebra.make_tile(*map(lower, args)))


def make_layout_tv(thr_layout: GivenLayout, val_layout: GivenLayout) -> tuple[IntTuple, Layout]:
    """Give each thread of `thr_layout` a block of `val_layout`. Return the tile's shape and its thread-value layout.

    That layout maps (thread, value) to a position in the tile, counted column by column.

    >>> import flydsl.expr as fx
    >>> fx.make_layout_tv(fx.make_layout((4, 8), (8, 1)), fx.make_layout((1, 8), (8, 1)))
    (IntTuple<(4,64)>, Layout<((8,4),8):((32,1),4)>)
    """
    shape, layout_tv = algebra.make_layout_tv(lower(thr_layout), lower(val_layout))
    return lift(shape), lift(layout_tv)


def get_layout(memref: Tensor) -> AnyLayout:
    """The layout of a tensor, as `memref.layout` gives it."""
    return expect(memref, Tensor, "the argument of get_layout").layout


@overload
def get_iter(memref: CoordTensor) -> IntTuple: ...  # type: ignore[overload-overlap]
@overload
def get_iter(memref: Tensor) -> Pointer: ...
def get_iter(memref: Tensor) -> Pointer | IntTuple:
    """The pointer to a tensor's first element, or the coordinate that a tensor of coordinates starts at."""
    return expect(memref, Tensor, "the argument of get_iter").iter


def get_shape(layout: LayoutLike) -> IntTuple:
    """The shape of a layout or a tensor."""
    return lift(algebra.get_shape(lower(layout)))


def get_stride(layout: LayoutLike) -> IntTuple:
    """The stride of a layout or a tensor. A composed layout has none."""
    return lift(algebra.get_stride(lower(layout)))


def composed_get_inner(input: LayoutLike) -> Swizzle | CoordSwizzle | AnyLayout:
    """The part of a composed layout that is applied last."""
    return lift(algebra.composed_get_inner(lower(input)))


def composed_get_offset(input: LayoutLike) -> IntTuple:
    """What a composed layout adds between its two parts."""
    return lift(algebra.composed_get_offset(lower(input)))


def composed_get_outer(input: LayoutLike) -> AnyLayout:
    """The part of a composed layout that is applied first."""
    return lift(algebra.composed_get_outer(lower(input)))


def cosize(layout: LayoutLike) -> IntTuple:
    """How many elements a buffer needs to hold the layout, gaps included.

    >>> import flydsl.expr as fx
    >>> fx.cosize(fx.make_layout((4, 3), (1, 8)))
    IntTuple<20>
    """
    return lift(algebra.cosize(lower(layout)))


def coshape(layout: LayoutLike) -> IntTuple:
    """The shape of a layout's results: on each axis, the distance from the lowest to the highest, plus 1.

    >>> import flydsl.expr as fx
    >>> fx.coshape(fx.make_layout((4, 3), (1, 8))), fx.coshape(fx.make_identity_layout((4, 3)))
    (IntTuple<20>, IntTuple<(4,3)>)
    """
    return lift(algebra.coshape(lower(layout)))


def coprofile(layout: LayoutLike) -> IntTuple:
    """The nesting of a layout's results, filled with zeros.

    >>> import flydsl.expr as fx
    >>> fx.coprofile(fx.make_identity_layout((4, 3)))
    IntTuple<(0,0)>
    """
    return lift(algebra.coprofile(lower(layout)))


def crd2idx(crd: Coord, layout: LayoutLike | SwizzleLike) -> IntTuple:
    """Where a coordinate lives: an index, or a coordinate if the strides are `Basis` elements.

    One integer may stand for a nested mode, or for all modes, first fastest. None counts as 0.

    >>> import flydsl.expr as fx
    >>> rows = fx.make_layout((4, 8), (8, 1))
    >>> fx.crd2idx((2, 3), rows), fx.crd2idx(14, rows)
    (IntTuple<19>, IntTuple<19>)
    """
    return lift(algebra.crd2idx(lower(crd), lower(layout)))


def idx2crd(index: IntTupleLike, layout: LayoutLike) -> IntTuple:
    """The coordinate that a compact layout maps to `index`, nested as its shape is.

    >>> import flydsl.expr as fx
    >>> fx.idx2crd(19, fx.make_layout((4, 8), (8, 1)))
    IntTuple<(2,3)>
    """
    return lift(algebra.idx2crd(lower(index), lower(layout)))


def get_flat_coord(index: IntTupleLike, layout: LayoutLike) -> IntTuple:
    """Like `idx2crd`, with one integer for each top-level mode.

    >>> import flydsl.expr as fx
    >>> fx.get_flat_coord(13, fx.make_layout(((2, 2), 8), ((16, 8), 1)))
    IntTuple<(2,5)>
    """
    return lift(algebra.get_flat_coord(lower(index), lower(layout)))


def get_1d_coord(index: IntTupleLike, layout: LayoutLike) -> IntTuple:
    """Like `idx2crd`, with one integer for the whole layout.

    >>> import flydsl.expr as fx
    >>> fx.get_1d_coord(19, fx.make_layout((4, 8), (8, 1)))
    IntTuple<14>
    """
    return lift(algebra.get_1d_coord(lower(index), lower(layout)))


def complement(layout: SomeLayout, codomain_size: IntTupleLike | None = None) -> SomeLayout:
    """The offsets, in increasing order, at which copies of `layout` fill `codomain_size` without overlap.

    By default only the gaps inside the layout are filled.

    >>> import flydsl.expr as fx
    >>> fx.complement(fx.make_layout(4, 2), 24)
    Layout<(2,3):(1,8)>
    """
    return lift(algebra.complement(lower(layout), lower(codomain_size)))


def right_inverse(layout: SomeLayout) -> SomeLayout:
    """A layout `R` for which `layout(R(i)) == i`, as large as the known modes allow.

    >>> import flydsl.expr as fx
    >>> fx.right_inverse(fx.make_layout((4, 8), (8, 1)))
    Layout<(8,4):(4,1)>
    """
    return lift(algebra.right_inverse(lower(layout)))


def left_inverse(layout: SomeLayout) -> SomeLayout:
    """A layout `R` for which `R(layout(i)) == i`.

    >>> import flydsl.expr as fx
    >>> fx.left_inverse(fx.make_layout((4, 2), (2, 16)))
    Layout<(2,8,2):(0,1,4)>
    """
    return lift(algebra.left_inverse(lower(layout)))


def recast_layout(layout: SomeLayout, old_type_bits: int | DType, new_type_bits: int | DType) -> SomeLayout:
    """The layout of the same memory in elements of another width, given in bits or as a type.

    >>> import flydsl.expr as fx
    >>> fx.recast_layout(fx.make_layout((4, 8), (8, 1)), fx.Float16, 32)
    Layout<(4,4):(4,1)>
    """
    old, new = (bits if isinstance(bits, int) else as_dtype(bits).width for bits in (old_type_bits, new_type_bits))
    return lift(algebra.recast_layout(lower(layout), old, new))


@overload
def apply_swizzle(ptr: Pointer, swizzle: Swizzle | SwizzleType | algebra.Swizzle) -> Pointer: ...
@overload
def apply_swizzle(ptr: IntTupleLike, swizzle: SwizzleLike) -> IntTuple: ...
def apply_swizzle(ptr: Pointer | IntTupleLike, swizzle: SwizzleLike) -> Pointer | IntTuple:
    """Swizzle an index, a coordinate, or the byte address of each access through a pointer."""
    ptr = behind(ptr)
    if isinstance(ptr, Pointer):
        if not isinstance(plain := lower(swizzle), algebra.Swizzle):
            raise TypeError(f"a pointer takes a swizzle such as fx.SwizzleType.get(3, 4, 3), not {swizzle!r}.")
        return ptr.with_swizzle(plain)
    return lift(algebra.apply_swizzle(lower(ptr), lower(swizzle)))


def assume(result_type: PointerType | AlgebraType, dst: object, src: Assumed) -> Assumed:
    """`src`, with the divisors and the alignment that `result_type` promises. `dst` is not used."""
    if isinstance(pointer := behind(src), Pointer):
        return cast("Assumed", recast_iter(cast("PointerType", result_type), pointer))
    promised, given = lift(lower(result_type)), lift(lower(src))
    (outline, promises), (given_outline, entries) = promised.__parts__(), given.__parts__()
    if outline != given_outline:
        raise ValueError(f"cannot assume that {given} is a {result_type}: they are nested differently.")
    return given.__assemble__(
        [
            dynamic(entry.value, promise.divisor) if not isinstance(entry, int) and not isinstance(promise, int) else
            promise if isinstance(promise, int) else entry
            for promise, entry in zip(promises, entries, strict=True)
        ]
    )  # fmt: skip
