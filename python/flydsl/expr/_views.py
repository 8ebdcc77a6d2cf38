"""Regrouping, dividing and repeating modes. Given a tensor, each function returns another view of its elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar, overload

from flydsl import layout as algebra
from flydsl.expr._layouts import AnyLayout, Coord, GivenLayout, IntTuple, IntTupleLike, Tiler, lift, lower
from flydsl.expr._tensor import LayoutLike, Subscript, Tensor
from flydsl.expr.values.handles import behind

LayoutOrTensor = TypeVar("LayoutOrTensor", bound=AnyLayout | Tensor)


def _like(subject: object, plain: Any) -> Any:
    """A result of the algebra, as a view of `subject` if that is a tensor."""
    subject = behind(subject)
    return subject.with_layout(plain) if isinstance(subject, Tensor) else lift(plain)


@overload
def get_(int_tuple: LayoutOrTensor, mode: int | Sequence[int]) -> LayoutOrTensor: ...
@overload
def get_(int_tuple: Coord, mode: int | Sequence[int]) -> IntTuple: ...
def get_(int_tuple: LayoutLike | Coord, mode: int | Sequence[int]) -> LayoutLike | IntTuple:
    """One mode. A sequence of numbers descends into nested modes.

    >>> import flydsl.expr as fx
    >>> fx.get_((4, (2, 3)), [1, 0])
    IntTuple<2>
    """
    return _like(int_tuple, algebra.get(lower(int_tuple), lower(mode)))


@overload
def select(int_tuple: LayoutOrTensor, indices: Sequence[int]) -> LayoutOrTensor: ...
@overload
def select(int_tuple: Coord, indices: Sequence[int]) -> IntTuple: ...
def select(int_tuple: LayoutLike | Coord, indices: Sequence[int]) -> LayoutLike | IntTuple:
    """The listed modes, in that order, which transposes a tensor. A single mode comes bare.

    To choose between two values, use `condition.select(a, b)`.

    >>> import flydsl.expr as fx
    >>> fx.select(fx.make_layout((4, 2, 3), (1, 4, 8)), [2, 0])
    Layout<(3,4):(8,1)>
    """
    return _like(int_tuple, algebra.select(lower(int_tuple), lower(indices)))


@overload
def take(int_tuple: LayoutOrTensor, begin: int, end: int) -> LayoutOrTensor: ...
@overload
def take(int_tuple: Coord, begin: int, end: int) -> IntTuple: ...
def take(int_tuple: LayoutLike | Coord, begin: int, end: int) -> LayoutLike | IntTuple:
    """The modes from `begin` up to `end`, where -1 stands for the rank. A single mode comes bare.

    >>> import flydsl.expr as fx
    >>> fx.take(fx.make_layout((4, 2, 3), (1, 4, 8)), 1, 3)
    Layout<(2,3):(4,8)>
    """
    return _like(int_tuple, algebra.take(lower(int_tuple), lower(begin), lower(end)))


@overload
def group(int_tuple: LayoutOrTensor, begin: int, end: int) -> LayoutOrTensor: ...
@overload
def group(int_tuple: Coord, begin: int, end: int) -> IntTuple: ...
def group(int_tuple: LayoutLike | Coord, begin: int, end: int) -> LayoutLike | IntTuple:
    """Nest the modes from `begin` up to `end` as one mode, where -1 stands for the rank.

    >>> import flydsl.expr as fx
    >>> fx.group(fx.make_layout((4, 2, 3), (1, 4, 8)), 1, 3)
    Layout<(4,(2,3)):(1,(4,8))>
    """
    return _like(int_tuple, algebra.group(lower(int_tuple), lower(begin), lower(end)))


@overload
def append(base: LayoutOrTensor, elem: GivenLayout, *, n: int | None = None) -> LayoutOrTensor: ...
@overload
def append(base: Coord, elem: Coord, *, n: int | None = None) -> IntTuple: ...
def append(base: LayoutLike | Coord, elem: GivenLayout | Coord, *, n: int | None = None) -> LayoutLike | IntTuple:
    """Add `elem` as a last mode: once, or until the rank is `n`.

    >>> import flydsl.expr as fx
    >>> fx.append((4, 8), 1, n=4)
    IntTuple<(4,8,1,1)>
    """
    return _like(base, algebra.append(lower(base), lower(elem), n=lower(n)))


@overload
def prepend(base: LayoutOrTensor, elem: GivenLayout, *, n: int | None = None) -> LayoutOrTensor: ...
@overload
def prepend(base: Coord, elem: Coord, *, n: int | None = None) -> IntTuple: ...
def prepend(base: LayoutLike | Coord, elem: GivenLayout | Coord, *, n: int | None = None) -> LayoutLike | IntTuple:
    """Add `elem` as a first mode: once, or until the rank is `n`.

    >>> import flydsl.expr as fx
    >>> fx.prepend((4, 8), 2)
    IntTuple<(2,4,8)>
    """
    return _like(base, algebra.prepend(lower(base), lower(elem), n=lower(n)))


@overload
def slice(src: LayoutOrTensor, coord: Subscript) -> LayoutOrTensor: ...
@overload
def slice(src: Coord, coord: Coord) -> IntTuple: ...
def slice(src: LayoutLike | Coord, coord: Subscript) -> LayoutLike | IntTuple:
    """Keep the modes where `coord` holds None. A tensor also moves to where the other entries point.

    >>> import flydsl.expr as fx
    >>> fx.slice(fx.make_layout((4, 2, 3), (1, 4, 8)), (None, 1, None))
    Layout<(4,3):(1,8)>
    """
    src = behind(src)
    if isinstance(src, Tensor):
        return src._sliced(coord)
    return lift(algebra.slice(lower(src), lower(coord)))


@overload
def dice(src: LayoutOrTensor, coord: Coord) -> LayoutOrTensor: ...
@overload
def dice(src: Coord, coord: Coord) -> IntTuple: ...
def dice(src: LayoutLike | Coord, coord: Coord) -> LayoutLike | IntTuple:
    """Keep the modes where `coord` holds an integer: those that `slice` drops.

    >>> import flydsl.expr as fx
    >>> fx.dice(fx.make_layout((4, 2, 3), (1, 4, 8)), (None, 1, None))
    Layout<2:4>
    """
    return _like(src, algebra.dice(lower(src), lower(coord)))


def coalesce(layout: LayoutOrTensor, pattern: Coord = None) -> LayoutOrTensor:
    """The same function of one index, with the fewest modes. With a `pattern`, each of its entries stays a mode.

    >>> import flydsl.expr as fx
    >>> layout = fx.make_layout(((2, 4), 3), ((1, 2), 8))
    >>> fx.coalesce(layout), fx.coalesce(layout, (1, 1))
    (Layout<24:1>, Layout<(8,3):(1,8)>)
    """
    return _like(layout, algebra.coalesce(lower(layout), lower(pattern)))


def composition(layout: LayoutOrTensor, tiler: Tiler) -> LayoutOrTensor:
    """The layout `R` with the shape of `tiler` for which `R(c) == layout(tiler(c))`.

    A tile, or a tuple, is composed mode by mode.

    >>> import flydsl.expr as fx
    >>> fx.composition(fx.make_layout((4, 8), (8, 1)), (2, fx.make_layout(4, 2)))
    Layout<(2,4):(8,2)>
    """
    return _like(layout, algebra.composition(lower(layout), lower(tiler)))


def logical_divide(layout: LayoutOrTensor, divisor: Tiler) -> LayoutOrTensor:
    """Cut into tiles, as (inside a tile, which tile). A tile or a tuple cuts each mode by itself.

    The number of tiles is rounded up, so the last one may reach beyond the end.

    >>> import flydsl.expr as fx
    >>> fx.logical_divide(fx.make_layout((8, 6), (6, 1)), (4, 2))
    Layout<((4,2),(2,3)):((6,24),(1,2))>
    """
    return _like(layout, algebra.logical_divide(lower(layout), lower(divisor)))


def zipped_divide(layout: LayoutOrTensor, divisor: Tiler) -> LayoutOrTensor:
    """Cut into tiles, as ((modes inside a tile), (modes that choose a tile)).

    >>> import flydsl.expr as fx
    >>> fx.zipped_divide(fx.make_layout((8, 6), (6, 1)), (4, 2))
    Layout<((4,2),(2,3)):((6,1),(24,2))>
    """
    return _like(layout, algebra.zipped_divide(lower(layout), lower(divisor)))


def tiled_divide(layout: LayoutOrTensor, divisor: Tiler) -> LayoutOrTensor:
    """Cut into tiles, as ((modes inside a tile), modes that choose a tile...).

    >>> import flydsl.expr as fx
    >>> fx.tiled_divide(fx.make_layout((8, 6), (6, 1)), (4, 2))
    Layout<((4,2),2,3):((6,1),24,2)>
    """
    return _like(layout, algebra.tiled_divide(lower(layout), lower(divisor)))


def flat_divide(layout: LayoutOrTensor, divisor: Tiler) -> LayoutOrTensor:
    """Cut into tiles, as (modes inside a tile..., modes that choose a tile...).

    Of a matrix cut in this way, `[None, None, i, j]` is one tile.

    >>> import flydsl.expr as fx
    >>> fx.flat_divide(fx.make_layout((8, 6), (6, 1)), (4, 2))
    Layout<(4,2,2,3):(6,1,24,2)>
    """
    return _like(layout, algebra.flat_divide(lower(layout), lower(divisor)))


def logical_product(layout: LayoutOrTensor, tiler: Tiler) -> LayoutOrTensor:
    """Repeat a layout in the pattern of `tiler`, as (inside a copy, which copy).

    >>> import flydsl.expr as fx
    >>> fx.logical_product(fx.make_layout((2, 2), (1, 2)), fx.make_layout((3, 4), (1, 3)))
    Layout<((2,2),(3,4)):((1,2),(4,12))>
    """
    return _like(layout, algebra.logical_product(lower(layout), lower(tiler)))


def zipped_product(layout: LayoutOrTensor, tiler: Tiler) -> LayoutOrTensor:
    """Repeat a layout, as ((its modes), (modes that choose a copy)).

    >>> import flydsl.expr as fx
    >>> fx.zipped_product(fx.make_layout((2, 2), (1, 2)), fx.make_layout((3, 4), (1, 3)))
    Layout<((2,2),(3,4)):((1,2),(4,12))>
    """
    return _like(layout, algebra.zipped_product(lower(layout), lower(tiler)))


def tiled_product(layout: LayoutOrTensor, tiler: Tiler) -> LayoutOrTensor:
    """Repeat a layout, as ((its modes), modes that choose a copy...).

    >>> import flydsl.expr as fx
    >>> fx.tiled_product(fx.make_layout((2, 2), (1, 2)), fx.make_layout((3, 4), (1, 3)))
    Layout<((2,2),3,4):((1,2),4,12)>
    """
    return _like(layout, algebra.tiled_product(lower(layout), lower(tiler)))


def flat_product(layout: LayoutOrTensor, tiler: Tiler) -> LayoutOrTensor:
    """Repeat a layout, as (its modes..., modes that choose a copy...).

    >>> import flydsl.expr as fx
    >>> fx.flat_product(fx.make_layout((2, 2), (1, 2)), fx.make_layout((3, 4), (1, 3)))
    Layout<(2,2,3,4):(1,2,4,12)>
    """
    return _like(layout, algebra.flat_product(lower(layout), lower(tiler)))


def blocked_product(layout: LayoutOrTensor, tiler: GivenLayout) -> LayoutOrTensor:
    """Repeat a layout as whole blocks: each mode becomes (inside a block, which block).

    >>> import flydsl.expr as fx
    >>> fx.blocked_product(fx.make_layout((2, 2), (1, 2)), fx.make_layout((3, 4), (1, 3)))
    Layout<((2,3),(2,4)):((1,4),(2,12))>
    """
    return _like(layout, algebra.blocked_product(lower(layout), lower(tiler)))


def raked_product(layout: LayoutOrTensor, tiler: GivenLayout) -> LayoutOrTensor:
    """Repeat a layout with the copies interleaved: each mode becomes (which copy, inside a copy).

    >>> import flydsl.expr as fx
    >>> fx.raked_product(fx.make_layout((2, 2), (1, 2)), fx.make_layout((3, 4), (1, 3)))
    Layout<((3,2),(4,2)):((4,1),(12,2))>
    """
    return _like(layout, algebra.raked_product(lower(layout), lower(tiler)))


def tile_to_shape(block: LayoutOrTensor, trg_shape: IntTupleLike, ord_shape: IntTupleLike) -> LayoutOrTensor:
    """Repeat `block` until it covers `trg_shape`. Of the modes, that with the lowest `ord_shape` is filled first.

    >>> import flydsl.expr as fx
    >>> fx.tile_to_shape(fx.make_layout((2, 4), (4, 1)), (6, 8), (1, 0))
    Layout<((2,3),(4,2)):((4,16),(1,8))>
    """
    return _like(block, algebra.tile_to_shape(lower(block), lower(trg_shape), lower(ord_shape)))
