"""Making and measuring int tuples, and arithmetic on them. A Python tuple serves wherever one is taken."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias, overload

from flydsl import layout as algebra
from flydsl.expr._layouts import Basis, Coord, IntTuple, IntTupleLike, Tile, leaf_value, lift, lower
from flydsl.expr._tensor import LayoutLike
from flydsl.expr.values.aliases import IntLike
from flydsl.expr.values.entries import entry_number
from flydsl.expr.values.numeric import Boolean, Index, Integer
from flydsl.trace.builder import is_building

Shaped: TypeAlias = "Coord | LayoutLike | Tile"  # what has modes


def make_int_tuple(elems: Coord) -> IntTuple:
    """An integer, or nested tuples or lists of them, as an `IntTuple`.

    >>> import flydsl.expr as fx
    >>> fx.make_int_tuple([4, (2, 3)])
    IntTuple<(4,(2,3))>
    """
    return lift(algebra.make_int_tuple(lower(elems)))


def make_shape(*shape: IntTupleLike) -> IntTuple:
    """The shape with these extents. A tuple among them is a nested mode.

    >>> import flydsl.expr as fx
    >>> fx.make_shape(4, (2, 3))
    IntTuple<(4,(2,3))>
    """
    return lift(algebra.make_shape(*map(lower, shape)))


def make_stride(*stride: IntTupleLike) -> IntTuple:
    """The stride with these steps, one for each mode of a shape."""
    return lift(algebra.make_stride(*map(lower, stride)))


def make_coord(*coord: Coord) -> IntTuple:
    """The coordinate with these entries. None marks a mode that a slice keeps.

    >>> import flydsl.expr as fx
    >>> fx.make_coord(2, None)
    IntTuple<(2,*)>
    """
    return lift(algebra.make_coord(*map(lower, coord)))


def rank(int_or_tuple: Shaped) -> int:
    """The number of top-level modes of an int tuple, a layout or a tensor.

    >>> import flydsl.expr as fx
    >>> fx.rank(4), fx.rank((4, (2, 3)))
    (1, 2)
    """
    return algebra.rank(lower(int_or_tuple))


def depth(int_or_tuple: Shaped) -> int:
    """The number of levels of nesting in an int tuple, a layout or a tensor.

    >>> import flydsl.expr as fx
    >>> fx.depth(4), fx.depth((4, (2, 3)))
    (0, 2)
    """
    return algebra.depth(lower(int_or_tuple))


def size(int_tuple: Shaped) -> IntTuple:
    """The number of coordinates of a shape, a layout or a tensor. `.unpack()` gives it as a number.

    >>> import flydsl.expr as fx
    >>> fx.size((4, (2, 3))).unpack()
    24
    """
    return lift(algebra.size(lower(int_tuple)))


def has_none(int_tuple: Coord) -> bool:
    """Whether a coordinate holds None at any depth, and so stands for a slice."""
    return algebra.has_none(lower(int_tuple))


def get_leaves(input: IntTupleLike, dynamic_only: bool = False) -> tuple[int | Integer, ...]:
    """The entries from left to right, without their nesting; or only those that are computed at run time.

    >>> import flydsl.expr as fx
    >>> fx.get_leaves((4, (2, 3)))
    (4, 2, 3)
    """
    return tuple(map(leaf_value, algebra.get_leaves(lower(input), lower(dynamic_only))))


@overload
def get_scalar(int_tuple: Basis) -> Basis: ...  # type: ignore[overload-overlap]
@overload
def get_scalar(int_tuple: IntTupleLike) -> int | Integer: ...
def get_scalar(int_tuple: IntTupleLike) -> int | Integer | Basis:
    """The one integer or `Basis` that an int tuple holds: a Python int if it is known at compile time.

    >>> import flydsl.expr as fx
    >>> fx.get_scalar(fx.make_shape(7))
    7
    """
    plain = lower(int_tuple)
    return leaf_value(plain if isinstance(plain, algebra.Basis) else algebra.get_scalar(plain))


def get(int_tuple: IntTupleLike, mode: int | Sequence[int]) -> IntLike:
    """One entry as a number: a raw index value, or outside a trace a Python int. `get_` keeps it an `IntTuple`."""
    number = get_scalar(lift(algebra.get(lower(int_tuple), lower(mode))))
    return Index(number).ir_value().with_signedness(None) if is_building() else number


def int_tuple_add(lhs: IntTupleLike, rhs: IntTupleLike) -> IntTuple:
    """Add mode by mode. The shorter operand is padded with zeros.

    >>> import flydsl.expr as fx
    >>> fx.int_tuple_add((1, 2), (10, 20, 30))
    IntTuple<(11,22,30)>
    """
    return lift(algebra.int_tuple_add(lower(lhs), lower(rhs)))


def int_tuple_sub(lhs: IntTupleLike, rhs: IntTupleLike) -> IntTuple:
    """Subtract mode by mode. The modes that `rhs` lacks stay as they are.

    >>> import flydsl.expr as fx
    >>> fx.int_tuple_sub((4, 8, 3), (1, 2))
    IntTuple<(3,6,3)>
    """
    return lift(algebra.int_tuple_sub(lower(lhs), lower(rhs)))


def int_tuple_mul(lhs: IntTupleLike, rhs: IntTupleLike) -> IntTuple:
    """Multiply mode by mode. The modes that `rhs` lacks stay as they are.

    >>> import flydsl.expr as fx
    >>> fx.int_tuple_mul((4, 8), (2, 3))
    IntTuple<(8,24)>
    """
    return lift(algebra.int_tuple_mul(lower(lhs), lower(rhs)))


def int_tuple_div(lhs: IntTupleLike, rhs: IntTupleLike) -> IntTuple:
    """Divide mode by mode, rounding towards zero. The modes that `rhs` lacks stay as they are.

    >>> import flydsl.expr as fx
    >>> fx.int_tuple_div((5, 8), (2, 4))
    IntTuple<(2,2)>
    """
    return lift(algebra.int_tuple_div(lower(lhs), lower(rhs)))


def int_tuple_mod(lhs: IntTupleLike, rhs: IntTupleLike) -> IntTuple:
    """The remainders of `int_tuple_div`.

    >>> import flydsl.expr as fx
    >>> fx.int_tuple_mod((5, 8), (2, 4))
    IntTuple<(1,0)>
    """
    return lift(algebra.int_tuple_mod(lower(lhs), lower(rhs)))


def int_tuple_product_like(lhs: IntTupleLike, rhs: IntTupleLike) -> IntTuple:
    """Multiply entries of `lhs` together until it is nested as `rhs` is.

    >>> import flydsl.expr as fx
    >>> fx.int_tuple_product_like(((2, 3), (4, (5, 2))), (1, (1, 1)))
    IntTuple<(6,(4,10))>
    """
    return lift(algebra.int_tuple_product_like(lower(lhs), lower(rhs)))


def int_tuple_product(int_tuple: IntTupleLike) -> IntTuple:
    """The product of all entries.

    >>> import flydsl.expr as fx
    >>> fx.int_tuple_product((4, (2, 3)))
    IntTuple<24>
    """
    return lift(algebra.int_tuple_product(lower(int_tuple)))


def int_tuple_product_each(int_tuple: IntTupleLike) -> IntTuple:
    """The product of the entries in each top-level mode.

    >>> import flydsl.expr as fx
    >>> fx.int_tuple_product_each((4, (2, 3)))
    IntTuple<(4,6)>
    """
    return lift(algebra.int_tuple_product_each(lower(int_tuple)))


def ceil_div(lhs: IntTupleLike, rhs: IntTupleLike) -> IntTuple:
    """How many tiles of the shape `rhs` cover the shape `lhs`. A single divisor is spent from left to right.

    For two numbers, `fx.ceildiv` gives a number.

    >>> import flydsl.expr as fx
    >>> fx.ceil_div((5, 7), (2, 3)), fx.ceil_div((4, 8), 8)
    (IntTuple<(3,3)>, IntTuple<(1,4)>)
    """
    return lift(algebra.ceil_div(lower(lhs), lower(rhs)))


def shape_div(lhs: IntTupleLike, rhs: IntTupleLike) -> IntTuple:
    """Like `ceil_div`, but of each pair of known extents, one must divide the other.

    >>> import flydsl.expr as fx
    >>> fx.shape_div((4, 8), 8)
    IntTuple<(1,4)>
    """
    return lift(algebra.shape_div(lower(lhs), lower(rhs)))


def elem_less(lhs: IntTupleLike, rhs: IntTupleLike) -> Boolean:
    """Whether each entry of `lhs` is below that of `rhs`: whether a coordinate lies inside a shape.

    >>> import flydsl.expr as fx
    >>> fx.elem_less((3, 7), (4, 8)), fx.elem_less((3, 8), (4, 8))
    (Boolean(True), Boolean(False))
    """
    return Boolean(entry_number(algebra.elem_less(lower(lhs), lower(rhs))))


def equal(lhs: IntTupleLike, rhs: IntTupleLike) -> Boolean:
    """Whether two int tuples have the same nesting and the same entries."""
    return Boolean(entry_number(algebra.equal(lower(lhs), lower(rhs))))
