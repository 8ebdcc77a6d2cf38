"""Int tuples: nested Python tuples whose leaves are integers, basis elements, or `None` to mark a slice."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any, Protocol, SupportsIndex, TypeAlias, TypeVar, cast

from . import integers
from .integers import Dynamic, Integer, LayoutError, is_integer

if TYPE_CHECKING:
    _T_co = TypeVar("_T_co", covariant=True)

    class ListOf(Protocol[_T_co]):
        """A list that is only read. Unlike `list`, it is covariant; and unlike `Sequence`, no string is one."""

        def __iter__(self) -> Iterator[_T_co]: ...
        def reverse(self) -> None: ...

else:
    ListOf = list  # with which the aliases are quick to make


Leaf: TypeAlias = "Integer | Basis | None"
IntTuple: TypeAlias = Any
"""An int tuple as a result. Only its value tells how it is nested, so a type checker takes it for anything."""

_ONE: Integer = 1  # the empty product


@dataclass(frozen=True)
class Basis:
    """`value` steps along one axis of a coordinate. `modes` is the path to the axis, outermost mode first.

    >>> 2 * E(1, 0)
    2E1E0
    >>> int_tuple_add(E(0), 2 * E(1, 0))
    (1, (2,))
    """

    value: Integer
    modes: tuple[int, ...]

    def __post_init__(self) -> None:
        modes = tuple(self.modes) if isinstance(self.modes, (tuple, list)) else (self.modes,)
        if not is_integer(self.value) or not modes or not all(isinstance(m, int) and m >= 0 for m in modes):
            raise LayoutError(
                f"a basis element cannot have the value {self.value!r} and the modes {self.modes!r}. "
                "Give an integer and one or more mode numbers, as in `2 * E(0)`."
            )
        object.__setattr__(self, "modes", modes)

    def __repr__(self) -> str:
        return str(self.value) + "".join(f"E{mode}" for mode in self.modes)

    def __mul__(self, factor: Integer) -> Basis:
        return Basis(integers.mul(self.value, factor), self.modes) if is_integer(factor) else NotImplemented

    __rmul__ = __mul__

    def as_tuple(self) -> IntTuple:
        """Return the coordinate that this element stands for."""
        return reduce(lambda inner, mode: (0,) * mode + (inner,), reversed(self.modes), make_int_tuple(self.value))


IntTupleLike: TypeAlias = Dynamic | Basis | SupportsIndex | tuple["IntTupleLike", ...] | ListOf["IntTupleLike"] | None
"""What is taken as an int tuple: a leaf, or nested tuples or lists of leaves."""


def E(*mode: int) -> Basis:
    """Return one step along the axis at the path `mode`."""
    return Basis(1, mode)


def make_int_tuple(elems: IntTupleLike) -> IntTuple:
    """Check an int tuple, turning lists into tuples and integer-like objects into ints.

    >>> make_int_tuple([4, (True, None)])
    (4, (1, None))
    """
    if type(elems) is int or elems is None or isinstance(elems, (Dynamic, Basis)):
        return elems
    if isinstance(elems, (tuple, list)):
        return tuple(map(make_int_tuple, elems))
    try:
        return int(operator.index(cast("SupportsIndex", elems)))
    except TypeError:
        raise LayoutError(
            f"an int tuple cannot hold {elems!r}, a {type(elems).__name__}. Use integers, None, or tuples of them."
        ) from None


def make_shape(*shape: IntTupleLike) -> IntTuple:
    """Return the arguments as an int tuple. `make_stride` and `make_coord` are the same function.

    >>> make_shape(4, [2, 3])
    (4, (2, 3))
    """
    return make_int_tuple(shape)


make_stride = make_coord = make_shape


def format_int_tuple(value: object) -> str:
    """Return the text of an int tuple.

    >>> format_int_tuple((4, (None, E(1)), (2,)))
    '(4,(*,1E1),(2))'
    """
    if isinstance(value, tuple):
        return "(" + ",".join(map(format_int_tuple, value)) + ")"
    return "*" if value is None else str(value)


def wrap(value: object) -> tuple[IntTuple, ...]:
    """Return the modes of an int tuple. A leaf is its own only mode."""
    return value if isinstance(value, tuple) else (value,)


def unwrap(modes: Iterable[IntTupleLike]) -> IntTuple:
    """Return the modes as a tuple, or the mode itself if there is just one."""
    result = tuple(modes)
    return result[0] if len(result) == 1 else result


def flatten(value: object) -> tuple[Any, ...]:
    """Return the leaves from left to right.

    >>> flatten((4, (2, (3,))))
    (4, 2, 3)
    """
    if not isinstance(value, tuple):
        return (value,)
    leaves: list[Any] = []
    for mode in value:
        if isinstance(mode, tuple):
            leaves += flatten(mode)
        else:
            leaves.append(mode)
    return tuple(leaves)


def unflatten(leaves: Iterable[object], like: IntTupleLike) -> IntTuple:
    """Nest `leaves` as `like` is nested.

    >>> unflatten([1, 2, 3], like=(0, (0, 0)))
    (1, (2, 3))
    """
    remaining = iter(leaves)
    return map_leaves(lambda _: next(remaining), like)


def map_leaves(function: Callable[[Any], object], value: object) -> IntTuple:
    """Replace each leaf, from left to right, with `function(leaf)`."""
    return tuple([map_leaves(function, mode) for mode in value]) if isinstance(value, tuple) else function(value)


def get_leaves(input: IntTupleLike, dynamic_only: bool = False) -> tuple[Any, ...]:
    """Return the leaves, or only those that are computed at run time.

    >>> get_leaves((4, (2, 3))), get_leaves((4, (2, 3)), dynamic_only=True)
    ((4, 2, 3), ())
    """
    return tuple(leaf for leaf in flatten(input) if not dynamic_only or is_dynamic_leaf(leaf))


def is_dynamic_leaf(leaf: object) -> bool:
    """Tell whether a leaf's value is computed at run time."""
    return isinstance(leaf.value if isinstance(leaf, Basis) else leaf, Dynamic)


def get_scalar(int_tuple: IntTupleLike) -> Integer:
    """Return the one integer that an int tuple holds.

    >>> get_scalar(((7,),))
    7
    """
    leaves = flatten(int_tuple)
    if len(leaves) != 1 or not is_integer(leaves[0]):
        raise LayoutError(f"{format_int_tuple(int_tuple)} is not one integer. Select one of its leaves first.")
    return leaves[0]


def has_none(int_tuple: IntTupleLike) -> bool:
    """Tell whether a coordinate marks a slice.

    >>> has_none((1, (None, 2)))
    True
    """
    return any(leaf is None for leaf in flatten(int_tuple))


def congruent(a: IntTupleLike, b: IntTupleLike) -> bool:
    """Tell whether two int tuples are nested alike."""
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(congruent, a, b))
    return not isinstance(a, tuple) and not isinstance(b, tuple)


def match(profile: IntTupleLike, value: IntTupleLike, role: str, whole: object) -> Iterator[tuple[Any, IntTuple]]:
    """Pair each leaf of `profile` with the part of `value` that it stands for.

    `profile` must be nested as `value` is, but may stop early. An error calls it the `role` of `whole`.
    """

    def walk(part: IntTupleLike, target: IntTupleLike) -> Iterator[tuple[Any, IntTuple]]:
        if not isinstance(part, tuple):
            yield part, target
        elif isinstance(target, tuple) and len(part) == len(target):
            for pair in zip(part, target, strict=True):
                yield from walk(*pair)
        else:
            found = f"has rank {len(target)}" if isinstance(target, tuple) else "is a leaf"
            raise LayoutError(
                f"the {role} {format_int_tuple(profile)} does not fit {format_int_tuple(whole)}: "
                f"{format_int_tuple(part)} has rank {len(part)}, but {format_int_tuple(target)} {found}. "
                "Give one entry for each mode, or one integer for all of them."
            )

    return walk(profile, value)


def as_integer(leaf: object) -> Integer:
    """Return `leaf`, which must be a known or a run-time integer."""
    if not is_integer(leaf):
        raise LayoutError(f"{format_int_tuple(leaf)} stands where an integer is needed. Use an integer there.")
    return leaf


def scale(stride: IntTupleLike, factor: Integer) -> Integer | Basis:
    """Multiply a stride, which is an integer or a basis element, by an integer."""
    return stride * factor if isinstance(stride, Basis) else integers.mul(as_integer(stride), factor)


def total(terms: Iterable[IntTupleLike]) -> IntTuple:
    """Sum integers, or sum coordinates axis by axis. A term that lacks an axis adds nothing to it."""
    present = [term for term in terms if term != 0]
    if len(present) == 1:
        return present[0]
    if not any(isinstance(term, (tuple, Basis)) for term in present):
        return integers.add(*map(as_integer, present))
    rows = [wrap(term.as_tuple() if isinstance(term, Basis) else term) for term in present]
    return tuple(total(row[axis] for row in rows if axis < len(row)) for axis in range(max(map(len, rows))))


def int_tuple_add(lhs: IntTupleLike, rhs: IntTupleLike) -> IntTuple:
    """Add mode by mode. The shorter operand is padded with zeros.

    >>> int_tuple_add((1, 2), (10, 20, 30))
    (11, 22, 30)
    """
    return total((lhs, rhs))


def _by_mode(leaf_op: Callable[[IntTupleLike, IntTupleLike], Leaf], lhs: IntTupleLike, rhs: IntTupleLike) -> IntTuple:
    """Apply `leaf_op` mode by mode. The modes of `lhs` beyond the rank of `rhs` stay as they are."""
    if not isinstance(lhs, tuple) and not isinstance(rhs, tuple):
        return leaf_op(lhs, rhs)
    left, right = wrap(lhs), wrap(rhs)
    _require_rank(left, right)
    return tuple(_by_mode(leaf_op, a, b) for a, b in zip(left, right, strict=False)) + left[len(right) :]


def _require_rank(lhs: tuple[IntTupleLike, ...], rhs: tuple[IntTupleLike, ...]) -> None:
    if len(rhs) > len(lhs):
        raise LayoutError(
            f"{format_int_tuple(rhs)} has rank {len(rhs)}, but {format_int_tuple(lhs)} has only rank {len(lhs)}. "
            "Give the right operand no more modes than the left."
        )


def _on_integers(op: Callable[[Integer, Integer], Integer]) -> Callable[[object, object], Integer]:
    return lambda a, b: op(as_integer(a), as_integer(b))


def int_tuple_sub(lhs: IntTupleLike, rhs: IntTupleLike) -> IntTuple:
    """Subtract mode by mode. Modes that `rhs` lacks stay as they are, here and in `mul`, `div` and `mod`.

    >>> int_tuple_sub((4, 8, 3), (1, 2))
    (3, 6, 3)
    """
    return _by_mode(_on_integers(integers.sub), lhs, rhs)


def int_tuple_mul(lhs: IntTupleLike, rhs: IntTupleLike) -> IntTuple:
    """Multiply mode by mode.

    >>> int_tuple_mul((4, E(1)), (2, 3))
    (8, 3E1)
    """
    return _by_mode(lambda a, b: scale(b, as_integer(a)) if isinstance(b, Basis) else scale(a, as_integer(b)), lhs, rhs)


def int_tuple_div(lhs: IntTupleLike, rhs: IntTupleLike) -> IntTuple:
    """Divide mode by mode, rounding towards zero.

    >>> int_tuple_div((5, 8), (2, 4))
    (2, 2)
    """
    return _by_mode(_on_integers(integers.div), lhs, rhs)


def int_tuple_mod(lhs: IntTupleLike, rhs: IntTupleLike) -> IntTuple:
    """Return the remainders of `int_tuple_div`.

    >>> int_tuple_mod((5, 8), (2, 4))
    (1, 0)
    """
    return _by_mode(_on_integers(integers.mod), lhs, rhs)


def int_tuple_product(int_tuple: IntTupleLike) -> Integer:
    """Multiply all the leaves.

    >>> int_tuple_product((4, (2, 3)))
    24
    """
    leaves = sorted(map(as_integer, flatten(int_tuple)), key=is_dynamic_leaf)
    return reduce(integers.mul, leaves, _ONE)


def int_tuple_product_each(int_tuple: IntTupleLike) -> IntTuple:
    """Multiply the leaves of each mode.

    >>> int_tuple_product_each((4, (2, 3)))
    (4, 6)
    """
    return tuple(map(int_tuple_product, int_tuple)) if isinstance(int_tuple, tuple) else as_integer(int_tuple)


def int_tuple_product_like(lhs: IntTupleLike, rhs: IntTupleLike) -> IntTuple:
    """Multiply leaves of `lhs` until it is nested as `rhs` is.

    >>> int_tuple_product_like(((2, 3), (4, (5, 2))), (1, (1, 1)))
    (6, (4, 10))
    """
    return unflatten([int_tuple_product(part) for _, part in match(rhs, lhs, "profile", lhs)], rhs)


def _divide_shape(leaf_op: Callable[[Integer, Integer], Integer], lhs: IntTupleLike, rhs: IntTupleLike) -> IntTuple:
    """Divide mode by mode, or spend a single divisor on the modes from left to right."""
    if not isinstance(lhs, tuple):
        return leaf_op(as_integer(lhs), int_tuple_product(rhs))
    if isinstance(rhs, tuple):
        _require_rank(lhs, rhs)
        return tuple(_divide_shape(leaf_op, a, b) for a, b in zip(lhs, rhs, strict=False)) + lhs[len(rhs) :]
    quotients = []
    for extent in map(as_integer, flatten(lhs)):
        quotients.append(leaf_op(extent, as_integer(rhs)))
        rhs = leaf_op(as_integer(rhs), extent)
    return unflatten(quotients, lhs)


def ceil_div(lhs: IntTupleLike, rhs: IntTupleLike) -> IntTuple:
    """Count the tiles of shape `rhs` that cover the shape `lhs`. One integer is spent from left to right.

    >>> ceil_div((5, 7), (2, 3)), ceil_div((4, 8), 8)
    ((3, 3), (1, 4))
    """
    return _divide_shape(integers.div_up, lhs, rhs)


def shape_div(lhs: IntTupleLike, rhs: IntTupleLike) -> IntTuple:
    """Like `ceil_div`, where of each pair of extents one must divide the other.

    >>> shape_div((4, 8), 8)
    (1, 4)
    """

    def exact(a: Integer, b: Integer) -> Integer:
        if isinstance(a, int) and isinstance(b, int) and a and b and a % b and b % a:
            raise LayoutError(
                f"shape_div({format_int_tuple(lhs)}, {format_int_tuple(rhs)}): neither of {a} and {b} divides "
                "the other. Use ceil_div to round up."
            )
        return integers.div_up(a, b)

    return _divide_shape(exact, lhs, rhs)


def _all(conditions: Iterable[Integer]) -> bool | Dynamic:
    result: Integer = reduce(integers.both, conditions, _ONE)
    return bool(result) if isinstance(result, int) else result


def elem_less(lhs: IntTupleLike, rhs: IntTupleLike) -> bool | Dynamic:
    """Tell whether each entry of `lhs` is below the entry of `rhs`: whether a coordinate lies inside a shape.

    >>> elem_less((3, 7), (4, 8)), elem_less((3, 8), (4, 8))
    (True, False)
    """
    lhs, rhs = (side.as_tuple() if isinstance(side, Basis) else side for side in (lhs, rhs))
    if not isinstance(lhs, tuple) and not isinstance(rhs, tuple):
        return _all([integers.less(as_integer(lhs), as_integer(rhs))])
    return len(wrap(lhs)) <= len(wrap(rhs)) and _all(map(elem_less, wrap(lhs), wrap(rhs)))


def equal(lhs: IntTupleLike, rhs: IntTupleLike) -> bool | Dynamic:
    """Tell whether two int tuples have the same nesting and the same values.

    >>> equal((1, (2, 3)), (1, (2, 3))), equal((1, (2, 3)), (1, 2, 3))
    (True, False)
    """
    return congruent(lhs, rhs) and _all(map(_on_integers(integers.same), flatten(lhs), flatten(rhs)))
