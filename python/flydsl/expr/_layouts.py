"""Int tuples, layouts, tiles and swizzles as values of the language. The work is done in `flydsl.layout`."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from flydsl import layout as algebra
from flydsl._mlir import ir
from flydsl.expr.numeric import Numeric, as_numeric
from flydsl.expr.values import semantics
from flydsl.expr.values.entries import as_entry, entry_number
from flydsl.expr.values.handles import Described, Handled, behind, described


def lower(value: Any) -> Any:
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


def lift(plain: Any) -> Any:
    """A result of the algebra as a value of the language."""
    wrapper = object.__new__(_WRAPPERS.get(type(plain), IntTuple))
    wrapper._plain = plain
    return wrapper


def _text(plain: Any) -> str:
    return algebra.format_int_tuple(plain)


def plain_parts(plain: Any) -> tuple[Any, Sequence[Any]]:
    """Split a value of the algebra into what is fixed about it and its integers."""
    leaves: list[Any] = []

    def outline(part: Any) -> Any:
        if isinstance(part, (int, algebra.Dynamic)):
            return leaves.append(part) or int  # type: ignore[func-returns-value]
        if isinstance(part, tuple):
            return (tuple, *map(outline, part))
        if isinstance(part, algebra.Basis):
            return (algebra.Basis, outline(part.value), part.modes)
        fields = _FIELDS.get(type(part))
        return part if fields is None else (type(part), *(outline(getattr(part, name)) for name in fields))

    return outline(plain), leaves


def assemble_plain(outline: Any, leaves: Iterator[Any]) -> Any:
    if outline is int:
        return as_entry(next(leaves))
    if not isinstance(outline, tuple):
        return outline
    kind, *parts = outline
    if kind is algebra.Basis:
        return kind(assemble_plain(parts[0], leaves), parts[1])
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

    def _part(self, plain: Any) -> Any:
        raise NotImplementedError

    @property
    def rank(self) -> int:
        return algebra.rank(self._plain)

    @property
    def depth(self) -> int:
        return algebra.depth(self._plain)

    @property
    def is_leaf(self) -> bool:
        return self.depth == 0

    @property
    def is_static(self) -> bool:
        return algebra.is_static(self._plain)


def _field(name: str) -> Any:
    return property(lambda self: self._part(getattr(self._plain, name)))


def _number(name: str) -> Any:
    return property(lambda self: getattr(self._plain, name))


def _known(name: str) -> Any:
    return property(lambda self: algebra.is_static(getattr(self._plain, name)))


class _IntTupleFacts(_Facts):
    @property
    def get_static_leaf_int(self) -> int:
        if not isinstance(self._plain, int):
            raise ValueError(f"{_text(self._plain)} is not one known integer. Use .unpack() to get run-time entries.")
        return self._plain


class _LayoutFacts(_Facts):
    shape, stride = _field("shape"), _field("stride")
    is_static_shape, is_static_stride = _known("shape"), _known("stride")


class _ComposedFacts(_Facts):
    inner, offset, outer = _field("inner"), _field("offset"), _field("outer")
    is_static_inner, is_static_offset, is_static_outer = _known("inner"), _known("offset"), _known("outer")


class _SwizzleFacts(_Facts):
    mask, base, shift = _number("mask"), _number("base"), _number("shift")


class _CoordSwizzleFacts(_Facts):
    mask, base_row, base_col = _number("mask"), _number("base_row"), _number("base_col")
    mode_row = property(lambda self: list(self._plain.mode_row))
    mode_col = property(lambda self: list(self._plain.mode_col))


class AlgebraType(_Facts, Described):
    _mnemonic: ClassVar[str]

    def __init__(self, cast_from_type: Any) -> None:
        self._plain = described(cast_from_type, type(self))._plain

    def _part(self, plain: Any) -> Any:
        return type_of(plain)

    def __str__(self) -> str:
        return f"!fly.{self._mnemonic}<{_text(self._plain)}>"


def type_of(plain: Any, kind: type[AlgebraType] | None = None) -> Any:
    found = object.__new__(kind or _WRAPPERS.get(type(plain), IntTuple)._type)
    found._plain = plain
    return found


class BasisType(AlgebraType):
    _mnemonic = "basis"
    value = _field("value")
    modes = property(lambda self: list(self._plain.modes))


class IntTupleType(_IntTupleFacts, AlgebraType):
    _mnemonic = "int_tuple"
    is_leaf_int = property(lambda self: isinstance(self._plain, (int, algebra.Dynamic)))
    is_leaf_basis = property(lambda self: isinstance(self._plain, algebra.Basis))
    get_leaf_as_basis = property(lambda self: type_of(self._plain, BasisType))

    @staticmethod
    def get(int_or_tuple: Any, context: Any = None) -> IntTupleType:
        return type_of(algebra.make_int_tuple(lower(int_or_tuple)))

    def at(self, index: int) -> IntTupleType:
        return type_of(algebra.get(self._plain, index))


class LayoutType(_LayoutFacts, AlgebraType):
    _mnemonic = "layout"

    @staticmethod
    def get(shape: Any, stride: Any, *, context: Any = None) -> LayoutType:
        return type_of(algebra.Layout(lower(shape), lower(stride)))


class ComposedLayoutType(_ComposedFacts, AlgebraType):
    _mnemonic = "composed_layout"

    @staticmethod
    def get(inner: Any, offset: Any, outer: Any, *, context: Any = None) -> ComposedLayoutType:
        return type_of(algebra.ComposedLayout(lower(inner), lower(offset), lower(outer)))


class TileType(AlgebraType):
    _mnemonic = "tile"

    @staticmethod
    def get(modes: Any, *, context: Any = None) -> TileType:
        return type_of(algebra.Tile(lower(modes)))

    def at(self, index: int) -> Any:
        mode = self._plain.modes[index]
        return type_of(algebra.Tile(mode) if isinstance(mode, tuple) else mode)


class SwizzleType(_SwizzleFacts, AlgebraType):
    _mnemonic = "swizzle"

    @staticmethod
    def get(mask: int, base: int, shift: int, *, context: Any = None) -> SwizzleType:
        return type_of(algebra.Swizzle(*lower((mask, base, shift))))


class CoordSwizzleType(_CoordSwizzleFacts, AlgebraType):
    _mnemonic = "coord_swizzle"

    @staticmethod
    def get(mask: int, base_row: int, mode_row: Any, base_col: int, mode_col: Any, *, context: Any = None) -> Any:
        return type_of(algebra.CoordSwizzle(*lower((mask, base_row, mode_row, base_col, mode_col))))


class AlgebraValue(_Facts, Handled):
    _type: ClassVar[Any]

    def __init__(self, value: Any) -> None:
        self._plain = lower(value)
        if not isinstance(self, _WRAPPERS.get(type(self._plain), IntTuple)):
            raise TypeError(f"cannot make a {type(self).__name__} from {value!r}. Use one of the fx.make_* functions.")

    def _part(self, plain: Any) -> Any:
        return lift(plain)

    @property
    def type(self) -> Any:
        return type_of(self._plain)

    def __repr__(self) -> str:
        return f"{self.__class__.__name__}<{_text(self._plain)}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AlgebraValue) and self._plain == other._plain

    def __hash__(self) -> int:
        return hash(self._plain)

    def __parts__(self) -> tuple[Any, Sequence[Any]]:
        return plain_parts(self._plain)

    def __assemble__(self, parts: Sequence[Any]) -> Any:
        return lift(assemble_plain(plain_parts(self._plain)[0], iter(parts)))


class _Modes(AlgebraValue):
    def __getitem__(self, mode: Any) -> Any:
        if isinstance(mode, int) and mode >= self.rank:
            raise IndexError(f"{self} has rank {self.rank}, so it has no mode {mode}.")
        return lift(algebra.get(self._plain, lower(mode)))

    def __iter__(self) -> Iterator[Any]:
        return (self[mode] for mode in range(self.rank))


class IntTuple(_IntTupleFacts, _Modes):
    """An integer, or a nested tuple of them. One that holds a single integer also serves as that number."""

    _type = IntTupleType

    def unpack(self) -> Any:
        """The same nesting in Python tuples, of ints and run-time integers."""
        return algebra.map_leaves(leaf_value, self._plain)

    to_py_value = unpack

    def __scalar__(self) -> Any:
        return entry_number(algebra.get_scalar(self._plain))

    def __index__(self) -> int:
        return operator.index(self.__scalar__())


def _apply(self: IntTuple, op: semantics.Operator, other: Any, reflected: bool) -> Any:
    if op.symbol in ("==", "!=") and not (self.is_leaf and isinstance(lower(other), (int, algebra.Dynamic))):
        return (self._plain == lower(other)) == (op.symbol == "==")
    mine, theirs = self.__scalar__(), other.__scalar__() if isinstance(other, IntTuple) else other
    if isinstance(theirs, ir.Value):
        mine = as_numeric(mine)
    name = next(name for name, each in semantics.OPERATORS.items() if each is op)
    return getattr(operator, f"__{name}__")(*((theirs, mine) if reflected else (mine, theirs)))


semantics.define_operators(IntTuple, _apply)


class _Function(_Modes):
    def __call__(self, *coord: Any) -> Any:
        """Where a coordinate lives; with None in it, the slice."""
        plain = lower(coord[0] if len(coord) == 1 else coord)
        return lift(
            algebra.slice(self._plain, plain) if algebra.has_none(plain) else algebra.crd2idx(plain, self._plain)
        )

    def _repr_svg_(self) -> str | None:
        from flydsl.layout.drawing import draw

        return draw(self._plain) if self.is_static else None


class Layout(_LayoutFacts, _Function):
    _type = LayoutType

    def get_hier_coord(self, index: Any) -> IntTuple:
        return lift(algebra.idx2crd(lower(index), self._plain))

    def get_flat_coord(self, index: Any) -> IntTuple:
        return lift(algebra.get_flat_coord(lower(index), self._plain))

    def get_1d_coord(self, index: Any) -> IntTuple:
        return lift(algebra.get_1d_coord(lower(index), self._plain))


class ComposedLayout(_ComposedFacts, _Function):
    _type = ComposedLayoutType
    shape = _field("shape")

    @property
    def stride(self) -> IntTuple:
        raise TypeError(f"{self} has no strides. Ask its `.outer` layout.")


class Tile(AlgebraValue):
    _type = TileType

    def unpack(self) -> Any:
        """The tiler of each mode: an extent, a layout, or 0 where the mode is left alone."""
        return algebra.map_leaves(
            lambda mode: lift(mode) if isinstance(mode, algebra.Layout) else 0 if mode is None else entry_number(mode),
            self._plain.modes,
        )


class Swizzle(_SwizzleFacts, AlgebraValue):
    _type = SwizzleType


class CoordSwizzle(_CoordSwizzleFacts, AlgebraValue):
    _type = CoordSwizzleType


_WRAPPERS: dict[type, type[AlgebraValue]] = {
    algebra.Layout: Layout,
    algebra.ComposedLayout: ComposedLayout,
    algebra.Tile: Tile,
    algebra.Swizzle: Swizzle,
    algebra.CoordSwizzle: CoordSwizzle,
}


class Basis:
    """A stride that moves `value` steps along one axis of a coordinate."""

    def __init__(self, value: Any, modes: Any) -> None:
        self._plain = algebra.Basis(as_entry(value), lower(modes))
        self.value, self.modes = value, list(self._plain.modes)

    def __repr__(self) -> str:
        return repr(self._plain)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (Basis, algebra.Basis)) and self._plain == lower(other)

    def __hash__(self) -> int:
        return hash(self._plain)

    def __mul__(self, factor: Any) -> Basis:
        return leaf_value(self._plain * as_entry(factor))

    __rmul__ = __mul__

    def as_tuple(self) -> Any:
        """The coordinate that one such step reaches."""
        return algebra.map_leaves(entry_number, self._plain.as_tuple())


def leaf_value(leaf: Any) -> Any:
    """A leaf of an int tuple as users get it."""
    return Basis(entry_number(leaf.value), leaf.modes) if isinstance(leaf, algebra.Basis) else entry_number(leaf)


def E(*mode: Any) -> Any:
    """The unit step along an axis. Several numbers, or a list of them, descend into nested axes. With none it is 1."""
    path = algebra.flatten(lower(mode))
    return Basis(1, path) if path else 1


def static(result_type: Any) -> Any:
    """The one value of a type in which everything is known."""
    if not isinstance(result_type, AlgebraType) or not result_type.is_static:
        raise TypeError(f"{result_type} does not fix a value. Build it with the fx.make_* functions.")
    return lift(result_type._plain)
