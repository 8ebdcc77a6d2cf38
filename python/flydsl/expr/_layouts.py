"""Int tuples, layouts, tiles and swizzles as values of the language. The work is done in `flydsl.layout`."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, SupportsIndex, TypeAlias, overload

from flydsl import layout as algebra
from flydsl._mlir import ir
from flydsl.expr.numeric import Numeric, as_numeric
from flydsl.expr.values import semantics
from flydsl.expr.values.aliases import IntLike
from flydsl.expr.values.entries import as_entry, entry_number
from flydsl.expr.values.handles import Described, Handled, behind, described
from flydsl.expr.values.numeric import Boolean, Integer
from flydsl.layout.inttuple import ListOf

if TYPE_CHECKING:
    from typing_extensions import Self


def lower(value: object) -> Any:
    """Anything that the language accepts in a layout's place, as the algebra takes it. A tensor gives its layout."""
    if type(value) is int or value is None:
        return value
    if isinstance(value, (tuple, list)):
        return tuple(map(lower, value))
    if hasattr(value, "_plain"):
        return value._plain
    if isinstance(value, (Numeric, ir.Value)):
        meaning = behind(value)
        return as_entry(value) if meaning is value else lower(meaning)
    return value


def lift(plain: object) -> Any:
    """A result of the algebra as a value of the language."""
    wrapper = object.__new__(_WRAPPERS.get(type(plain), IntTuple))
    wrapper._plain = plain
    return wrapper


def _text(plain: object) -> str:
    return algebra.format_int_tuple(plain)


def plain_parts(plain: object) -> tuple[object, Sequence[int | algebra.Dynamic]]:
    """Split a value of the algebra into what is fixed about it and its integers."""
    leaves: list[int | algebra.Dynamic] = []

    def outline(part: object) -> object:
        if isinstance(part, (int, algebra.Dynamic)):
            return leaves.append(part) or int  # type: ignore[func-returns-value]
        if isinstance(part, tuple):
            return (tuple, *map(outline, part))
        if isinstance(part, algebra.Basis):
            return (algebra.Basis, outline(part.value), part.modes)
        fields = _FIELDS.get(type(part))
        return part if fields is None else (type(part), *(outline(getattr(part, name)) for name in fields))

    return outline(plain), leaves


def assemble_plain(outline: object, leaves: Iterator[object]) -> object:
    """Undo `plain_parts`, with other integers."""
    if outline is int:
        return as_entry(next(leaves))
    if not isinstance(outline, tuple):
        return outline
    kind, *parts = outline
    if kind is algebra.Basis:
        return kind(as_entry(next(leaves)), parts[1])
    built = [assemble_plain(part, leaves) for part in parts]
    return tuple(built) if kind is tuple else kind(*built)


_FIELDS: dict[type, tuple[str, ...]] = {
    algebra.Layout: ("shape", "stride"),
    algebra.ComposedLayout: ("inner", "offset", "outer"),
    algebra.Tile: ("modes",),
}


class _Facts:
    """What a value and its type both tell."""

    _plain: Any

    @property
    def rank(self) -> int:
        """The number of top-level modes. A single integer has rank 1."""
        return algebra.rank(self._plain)

    @property
    def depth(self) -> int:
        """The number of levels of nesting. A single integer has depth 0."""
        return algebra.depth(self._plain)

    @property
    def is_leaf(self) -> bool:
        """Whether this is a single entry, with no parentheses around it."""
        return self.depth == 0

    @property
    def is_static(self) -> bool:
        """Whether every entry is known at compile time."""
        return algebra.is_static(self._plain)


class _IntTupleFacts(_Facts):
    @property
    def get_static_leaf_int(self) -> int:
        """The Python int that this holds. It must be a single integer that is known at compile time."""
        if not isinstance(self._plain, int):
            raise ValueError(f"{_text(self._plain)} is not one known integer. Use .unpack() to get run-time entries.")
        return self._plain


class _LayoutFacts(_Facts):
    @property
    def is_static_shape(self) -> bool:
        """Whether every extent is known at compile time."""
        return algebra.is_static(self._plain.shape)

    @property
    def is_static_stride(self) -> bool:
        """Whether every stride is known at compile time."""
        return algebra.is_static(self._plain.stride)


class _ComposedFacts(_Facts):
    @property
    def is_static_inner(self) -> bool:
        """Whether the part that is applied last is known at compile time."""
        return algebra.is_static(self._plain.inner)

    @property
    def is_static_offset(self) -> bool:
        """Whether the offset between the two parts is known at compile time."""
        return algebra.is_static(self._plain.offset)

    @property
    def is_static_outer(self) -> bool:
        """Whether the part that is applied first is known at compile time."""
        return algebra.is_static(self._plain.outer)


class _SwizzleFacts(_Facts):
    @property
    def mask(self) -> int:
        """How many bits are changed."""
        return self._plain.mask

    @property
    def base(self) -> int:
        """How many of the lowest bits take no part, so that runs of `2**base` stay together."""
        return self._plain.base

    @property
    def shift(self) -> int:
        """How far above the changed bits lie those that are XORed into them."""
        return self._plain.shift


class _CoordSwizzleFacts(_Facts):
    @property
    def mask(self) -> int:
        """How many bits are changed."""
        return self._plain.mask

    @property
    def base_row(self) -> int:
        """The lowest of the bits that are read."""
        return self._plain.base_row

    @property
    def base_col(self) -> int:
        """The lowest of the bits that are changed."""
        return self._plain.base_col

    @property
    def mode_row(self) -> list[int]:
        """The path to the entry that is read."""
        return list(self._plain.mode_row)

    @property
    def mode_col(self) -> list[int]:
        """The path to the entry that is changed."""
        return list(self._plain.mode_col)


class AlgebraType(_Facts, Described):
    """The type of a value of the algebra: its nesting, and the entries that are known at compile time."""

    _mnemonic: ClassVar[str]

    def __init__(self, cast_from_type: Described) -> None:
        self._plain = described(cast_from_type, type(self))._plain

    def __str__(self) -> str:
        return f"!fly.{self._mnemonic}<{_text(self._plain)}>"


def type_of(plain: object, kind: type[AlgebraType] | None = None) -> Any:
    """The type of a value of the algebra, in the class that goes with it."""
    found = object.__new__(kind or _WRAPPERS.get(type(plain), IntTuple)._type)
    found._plain = plain
    return found


class BasisType(AlgebraType):
    """The type of a `Basis`."""

    _mnemonic = "basis"

    @property
    def value(self) -> IntTupleType:
        """The type of the number of steps."""
        return type_of(self._plain.value)

    @property
    def modes(self) -> list[int]:
        """The path to the axis, outermost mode first."""
        return list(self._plain.modes)


class IntTupleType(_IntTupleFacts, AlgebraType):
    """The type of an `IntTuple`."""

    _mnemonic = "int_tuple"

    @property
    def is_leaf_int(self) -> bool:
        """Whether this is a single integer, known or not."""
        return isinstance(self._plain, (int, algebra.Dynamic))

    @property
    def is_leaf_basis(self) -> bool:
        """Whether this is a single `Basis`."""
        return isinstance(self._plain, algebra.Basis)

    @property
    def get_leaf_as_basis(self) -> BasisType:
        """The type of the single `Basis` that this holds."""
        return type_of(self._plain, BasisType)

    @staticmethod
    def get(int_or_tuple: Coord, context: ir.Context | None = None) -> IntTupleType:
        """The type that has these entries."""
        return type_of(algebra.make_int_tuple(lower(int_or_tuple)))

    def at(self, index: int) -> IntTupleType:
        """The type of one mode."""
        return type_of(algebra.get(self._plain, index))


class LayoutType(_LayoutFacts, AlgebraType):
    """The type of a `Layout`."""

    _mnemonic = "layout"

    @property
    def shape(self) -> IntTupleType:
        """The type of the shape."""
        return type_of(self._plain.shape)

    @property
    def stride(self) -> IntTupleType:
        """The type of the strides."""
        return type_of(self._plain.stride)

    @staticmethod
    def get(
        shape: IntTupleLike | IntTupleType, stride: IntTupleLike | IntTupleType, *, context: ir.Context | None = None
    ) -> LayoutType:
        """The type of the layout `shape:stride`."""
        return type_of(algebra.Layout(lower(shape), lower(stride)))


class ComposedLayoutType(_ComposedFacts, AlgebraType):
    """The type of a `ComposedLayout`."""

    _mnemonic = "composed_layout"

    @property
    def inner(self) -> SwizzleType | CoordSwizzleType | LayoutType | ComposedLayoutType:
        """The type of the part that is applied last."""
        return type_of(self._plain.inner)

    @property
    def offset(self) -> IntTupleType:
        """The type of what is added between the two parts."""
        return type_of(self._plain.offset)

    @property
    def outer(self) -> LayoutType | ComposedLayoutType:
        """The type of the part that is applied first."""
        return type_of(self._plain.outer)

    @staticmethod
    def get(
        inner: SwizzleType | CoordSwizzleType | LayoutType | ComposedLayoutType,
        offset: IntTupleLike | IntTupleType,
        outer: LayoutType | ComposedLayoutType,
        *,
        context: ir.Context | None = None,
    ) -> ComposedLayoutType:
        """The type of the function `inner(offset + outer(coord))`."""
        return type_of(algebra.ComposedLayout(lower(inner), lower(offset), lower(outer)))


class TileType(AlgebraType):
    """The type of a `Tile`."""

    _mnemonic = "tile"

    @staticmethod
    def get(modes: Tiler | Sequence[Tiler | AlgebraType], *, context: ir.Context | None = None) -> TileType:
        """The type of the tile with these modes."""
        return type_of(algebra.Tile(lower(modes)))

    def at(self, index: int) -> IntTupleType | LayoutType | TileType:
        """The type of one mode's tiler."""
        mode = self._plain.modes[index]
        return type_of(algebra.Tile(mode) if isinstance(mode, tuple) else mode)


class SwizzleType(_SwizzleFacts, AlgebraType):
    """The type of a `Swizzle`. It fixes the value, which `fx.static` gives."""

    _mnemonic = "swizzle"

    @staticmethod
    def get(mask: int, base: int, shift: int, *, context: ir.Context | None = None) -> SwizzleType:
        """The swizzle that XORs the `mask` bits from `base + shift` up into the `mask` bits from `base` up."""
        return type_of(algebra.Swizzle(*lower((mask, base, shift))))


class CoordSwizzleType(_CoordSwizzleFacts, AlgebraType):
    """The type of a `CoordSwizzle`. It fixes the value, which `fx.static` gives."""

    _mnemonic = "coord_swizzle"

    @staticmethod
    def get(
        mask: int,
        base_row: int,
        mode_row: int | Sequence[int],
        base_col: int,
        mode_col: int | Sequence[int],
        *,
        context: ir.Context | None = None,
    ) -> CoordSwizzleType:
        """The swizzle that XORs `mask` bits of the entry at `mode_row` into the entry at `mode_col`.

        The bits are read from `base_row` up, and land from `base_col` up.
        """
        return type_of(algebra.CoordSwizzle(*lower((mask, base_row, mode_row, base_col, mode_col))))


class AlgebraValue(_Facts, Handled):
    """An int tuple, a layout, a tile or a swizzle. It never changes, and the `fx.make_*` functions make it."""

    _type: ClassVar[builtins.type[AlgebraType]]

    def __init__(self, value: AlgebraValue | Coord) -> None:
        self._plain = lower(value)
        if not isinstance(self, _WRAPPERS.get(type(self._plain), IntTuple)):
            raise TypeError(f"cannot make a {type(self).__name__} from {value!r}. Use one of the fx.make_* functions.")

    @property
    def type(self) -> AlgebraType:
        """What is known about this value at compile time."""
        return type_of(self._plain)

    def __repr__(self) -> str:
        return f"{self.__class__.__name__}<{_text(self._plain)}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AlgebraValue) and self._plain == other._plain

    def __hash__(self) -> int:
        return hash(self._plain)

    def __parts__(self) -> tuple[object, Sequence[int | algebra.Dynamic]]:
        return plain_parts(self._plain)

    def __assemble__(self, parts: Sequence[object]) -> Self:
        return lift(assemble_plain(plain_parts(self._plain)[0], iter(parts)))


class _Modes(AlgebraValue):
    def __getitem__(self, mode: SupportsIndex | Sequence[int]) -> Self:
        """One mode. Several numbers descend into nested modes."""
        if isinstance(mode, int) and mode >= self.rank:
            raise IndexError(f"{self} has rank {self.rank}, so it has no mode {mode}.")
        return lift(algebra.get(self._plain, lower(mode)))

    def __iter__(self) -> Iterator[Self]:
        return (self[mode] for mode in range(self.rank))


class IntTuple(_IntTupleFacts, _Modes):
    """An integer, or a nested tuple of them: a shape, a stride or a coordinate.

    Each entry is known at compile time or computed at run time. One that holds a single integer also serves as that
    number. `==` compares the nesting and the entries, and gives a run-time `Boolean` if run-time entries decide.

    >>> import flydsl.expr as fx
    >>> shape = fx.make_shape(4, (2, 3))
    >>> shape[1], shape.rank, shape[0] * 2
    (IntTuple<(2,3)>, 2, 8)
    """

    _type = IntTupleType

    @property
    def type(self) -> IntTupleType:
        """The nesting, and the entries that are known at compile time."""
        return type_of(self._plain)

    def unpack(self) -> Any:
        """The same nesting in Python tuples, of ints and run-time integers. A single integer comes bare.

        Only the value tells how it is nested, so a type checker takes the result for anything.

        >>> import flydsl.expr as fx
        >>> fx.make_shape(4, (2, 3)).unpack(), fx.size((4, 8)).unpack()
        ((4, (2, 3)), 32)
        """
        return algebra.map_leaves(leaf_value, self._plain)

    to_py_value = unpack

    def __scalar__(self) -> int | Integer:
        return entry_number(algebra.get_scalar(self._plain))

    def __index__(self) -> int:
        return operator.index(self.__scalar__())

    if TYPE_CHECKING:  # `define_operators` makes these. With known operands, the result is Python's own number.

        def _whole(self, other: Entry, /) -> Integer: ...
        def _real(self, other: Entry | float, /) -> Numeric: ...
        def _truth(self, other: Entry | float, /) -> Boolean: ...

        @overload
        def _either(self, other: int | Integer | IntTuple, /) -> Integer: ...
        @overload
        def _either(self, other: Entry | float, /) -> Numeric: ...
        def _either(self, other: Entry | float, /) -> Numeric: ...

        __add__ = __sub__ = __mul__ = __floordiv__ = __mod__ = __pow__ = _either
        __radd__ = __rsub__ = __rmul__ = __rfloordiv__ = __rmod__ = __rpow__ = _either
        __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = _whole
        __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = _whole
        __truediv__ = __rtruediv__ = _real
        __lt__ = __le__ = __gt__ = __ge__ = _truth


def _are_equal(left: algebra.IntTuple, right: algebra.IntTuple) -> bool | Boolean:
    """Whether two plain int tuples are equal. Python's `==` takes two run-time entries to differ."""
    if left == right or not all(isinstance(each, (int, algebra.Dynamic)) for each in algebra.flatten((left, right))):
        return left == right
    answer = algebra.equal(left, right)
    return answer if isinstance(answer, bool) else Boolean(entry_number(answer))


def _apply(self: IntTuple, op: semantics.Operator, other: object, reflected: bool) -> object:
    if op.symbol in ("==", "!=") and not (self.is_leaf and isinstance(lower(other), (int, algebra.Dynamic))):
        return _are_equal(self._plain, lower(other)) == (op.symbol == "==")
    mine, theirs = self.__scalar__(), other.__scalar__() if isinstance(other, IntTuple) else other
    own = as_numeric(mine) if isinstance(theirs, ir.Value) else mine
    name = next(name for name, each in semantics.OPERATORS.items() if each is op)
    return getattr(operator, f"__{name}__")(*((theirs, own) if reflected else (own, theirs)))


semantics.define_operators(IntTuple, _apply)


class _Function(_Modes):
    @overload
    def __call__(self, *coord: IntTupleLike) -> IntTuple: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, *coord: Coord) -> Self: ...
    def __call__(self, *coord: Coord) -> IntTuple | Self:
        """Where a coordinate lives; with None in it, the slice."""
        plain = lower(coord[0] if len(coord) == 1 else coord)
        return lift(
            algebra.slice(self._plain, plain) if algebra.has_none(plain) else algebra.crd2idx(plain, self._plain)
        )

    def _repr_svg_(self) -> str | None:
        from flydsl.layout.drawing import draw

        return draw(self._plain) if self.is_static else None


class Layout(_LayoutFacts, _Function):
    """A function from the coordinates of a shape to indices: the sum of each entry times its stride.

    Calling it applies it, and a subscript gives one of its modes.

    >>> import flydsl.expr as fx
    >>> rows = fx.make_layout((4, 8), (8, 1))
    >>> rows(2, 3), rows(2, None), rows[0]
    (IntTuple<19>, Layout<8:1>, Layout<4:8>)
    """

    _type = LayoutType

    @property
    def type(self) -> LayoutType:
        """The nesting, and the extents and strides that are known at compile time."""
        return type_of(self._plain)

    @property
    def shape(self) -> IntTuple:
        """The extent of each mode."""
        return lift(self._plain.shape)

    @property
    def stride(self) -> IntTuple:
        """How far one step along each mode moves the index."""
        return lift(self._plain.stride)

    def get_hier_coord(self, index: IntTupleLike) -> IntTuple:
        """The coordinate that this compact layout maps to `index`, nested as the shape is."""
        return lift(algebra.idx2crd(lower(index), self._plain))

    def get_flat_coord(self, index: IntTupleLike) -> IntTuple:
        """Like `get_hier_coord`, with one integer for each top-level mode."""
        return lift(algebra.get_flat_coord(lower(index), self._plain))

    def get_1d_coord(self, index: IntTupleLike) -> IntTuple:
        """Like `get_hier_coord`, with one integer for the whole layout."""
        return lift(algebra.get_1d_coord(lower(index), self._plain))


class ComposedLayout(_ComposedFacts, _Function):
    """The function `inner(offset + outer(coord))`. Most often it is a layout followed by a swizzle."""

    _type = ComposedLayoutType

    @property
    def type(self) -> ComposedLayoutType:
        """What is known about the three parts at compile time."""
        return type_of(self._plain)

    @property
    def inner(self) -> Swizzle | CoordSwizzle | AnyLayout:
        """The part that is applied last."""
        return lift(self._plain.inner)

    @property
    def offset(self) -> IntTuple:
        """What is added between the two parts."""
        return lift(self._plain.offset)

    @property
    def outer(self) -> AnyLayout:
        """The part that is applied first, and takes the coordinates."""
        return lift(self._plain.outer)

    @property
    def shape(self) -> IntTuple:
        """The extent of each mode, which is that of `outer`."""
        return lift(self._plain.shape)

    @property
    def stride(self) -> IntTuple:
        """Raises `TypeError`, since the steps along a mode differ in length. `outer` has strides."""
        raise TypeError(f"{self} has no strides. Ask its `.outer` layout.")


class Tile(AlgebraValue):
    """One tiler for each mode of a layout: an extent, a layout, or None to leave the mode alone."""

    _type = TileType

    @property
    def type(self) -> TileType:
        """What is known about the tilers at compile time."""
        return type_of(self._plain)

    def unpack(self) -> tuple[Any, ...]:
        """The tiler of each mode: an extent, a layout, a tuple of these, or 0 where the mode is left alone."""
        return algebra.map_leaves(
            lambda mode: lift(mode) if isinstance(mode, algebra.Layout) else 0 if mode is None else entry_number(mode),
            self._plain.modes,
        )


class Swizzle(_SwizzleFacts, AlgebraValue):
    """A permutation of indices that XORs some of their bits into others, to spread accesses over the banks of LDS.

    >>> import flydsl.expr as fx
    >>> fx.apply_swizzle(64, fx.static(fx.SwizzleType.get(3, 3, 3)))
    IntTuple<72>
    """

    _type = SwizzleType

    @property
    def type(self) -> SwizzleType:
        """The type, which holds the same three numbers."""
        return type_of(self._plain)


class CoordSwizzle(_CoordSwizzleFacts, AlgebraValue):
    """A permutation of coordinates that XORs some bits of one entry into another entry."""

    _type = CoordSwizzleType

    @property
    def type(self) -> CoordSwizzleType:
        """The type, which holds the same numbers and paths."""
        return type_of(self._plain)


_WRAPPERS: dict[type, type[AlgebraValue]] = {
    algebra.Layout: Layout,
    algebra.ComposedLayout: ComposedLayout,
    algebra.Tile: Tile,
    algebra.Swizzle: Swizzle,
    algebra.CoordSwizzle: CoordSwizzle,
}


class Basis:
    """A stride that moves `value` steps along one axis of a coordinate. `modes` is the path to that axis."""

    def __init__(self, value: Entry, modes: int | Sequence[int]) -> None:
        self._plain = algebra.Basis(as_entry(value), lower(modes))
        self.value, self.modes = value, list(self._plain.modes)

    def __repr__(self) -> str:
        return repr(self._plain)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (Basis, algebra.Basis)) and self._plain == lower(other)

    def __hash__(self) -> int:
        return hash(self._plain)

    def __mul__(self, factor: Entry) -> Basis:
        return leaf_value(self._plain * as_entry(factor))

    __rmul__ = __mul__

    def as_tuple(self) -> tuple[Any, ...]:
        """The coordinate that one such step reaches."""
        return algebra.map_leaves(entry_number, self._plain.as_tuple())


Entry: TypeAlias = IntLike | SupportsIndex
"""One integer, which may also be NumPy's, or an `IntTuple` that holds just one."""

IntTupleLike: TypeAlias = Entry | Basis | tuple["IntTupleLike", ...] | ListOf["IntTupleLike"]
"""A shape, a stride or a coordinate: an integer, an `IntTuple`, or nested tuples or lists of them."""

Coord: TypeAlias = Entry | Basis | tuple["Coord", ...] | ListOf["Coord"] | None
"""A coordinate in which None marks a mode to keep."""

AnyLayout: TypeAlias = Layout | ComposedLayout
"""A plain or a composed layout, such as a tensor has."""

GivenLayout: TypeAlias = AnyLayout | algebra.Layout | algebra.ComposedLayout
"""A layout as an argument, which may also be one of `flydsl.layout`."""

Tiler: TypeAlias = Entry | GivenLayout | Tile | algebra.Tile | tuple["Tiler", ...] | ListOf["Tiler"] | None
"""What a layout is cut by: an extent, a layout, None to leave it alone, or one of these for each mode."""

SwizzleLike: TypeAlias = (
    Swizzle | CoordSwizzle | SwizzleType | CoordSwizzleType | algebra.Swizzle | algebra.CoordSwizzle
)
"""A swizzle, or the type that fixes one."""


def leaf_value(leaf: int | algebra.Dynamic | algebra.Basis) -> Any:
    """A leaf of an int tuple as users get it."""
    return Basis(entry_number(leaf.value), leaf.modes) if isinstance(leaf, algebra.Basis) else entry_number(leaf)


@overload
def E() -> int: ...
@overload
def E(first: int | Sequence[int], /, *mode: int) -> Basis: ...
def E(*mode: int | Sequence[int]) -> Basis | int:
    """The unit step along an axis. Several numbers, or a list of them, descend into nested axes. With none it is 1.

    A layout whose strides are such steps gives coordinates in place of indices.

    >>> import flydsl.expr as fx
    >>> fx.make_layout((4, 8), (fx.E(0), 2 * fx.E(1)))(3, 5)
    IntTuple<(3,10)>
    """
    path = algebra.flatten(lower(mode))
    return Basis(1, path) if path else 1


@overload
def static(result_type: SwizzleType) -> Swizzle: ...
@overload
def static(result_type: CoordSwizzleType) -> CoordSwizzle: ...
@overload
def static(result_type: LayoutType) -> Layout: ...
@overload
def static(result_type: ComposedLayoutType) -> ComposedLayout: ...
@overload
def static(result_type: TileType) -> Tile: ...
@overload
def static(result_type: IntTupleType | BasisType) -> IntTuple: ...
def static(result_type: AlgebraType) -> AlgebraValue:
    """The one value of a type in which everything is known. This is how a swizzle is made.

    >>> import flydsl.expr as fx
    >>> fx.static(fx.SwizzleType.get(3, 3, 3))
    Swizzle<S<3,3,3>>
    """
    if not isinstance(result_type, AlgebraType) or not result_type.is_static:
        raise TypeError(f"{result_type} does not fix a value. Build it with the fx.make_* functions.")
    return lift(result_type._plain)
