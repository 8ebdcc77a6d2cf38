"""The frozen values of the algebra: layouts, swizzles, composed layouts and tiles."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, wraps
from typing import Any, ParamSpec, SupportsIndex, TypeAlias, TypeVar, cast

from . import integers
from .integers import Integer, LayoutError, is_integer
from .inttuple import (
    Basis,
    IntTuple,
    IntTupleLike,
    ListOf,
    as_integer,
    congruent,
    flatten,
    format_int_tuple,
    is_dynamic_leaf,
    make_int_tuple,
    wrap,
)


@dataclass(frozen=True)
class Layout:
    """A function from the coordinates of `shape` to indices: the sum of each entry times its stride.

    >>> Layout((4, (2, 3)), (1, (4, 8)))
    (4,(2,3)):(1,(4,8))
    """

    shape: IntTuple
    stride: IntTuple
    is_static: bool = field(init=False, compare=False)

    def __post_init__(self) -> None:
        shape, stride = make_int_tuple(self.shape), make_int_tuple(self.stride)
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "stride", stride)
        if not congruent(shape, stride):
            raise LayoutError(
                f"the shape {format_int_tuple(shape)} (rank {len(wrap(shape))}) and the stride "
                f"{format_int_tuple(stride)} (rank {len(wrap(stride))}) are nested differently. "
                "Give one stride for each extent."
            )
        extents, steps = flatten(shape), flatten(stride)
        if None in steps or not all(n >= 0 if isinstance(n, int) else is_integer(n) for n in extents):
            raise LayoutError(
                f"{self} is not a layout. Use integers of at least 0 as extents, "
                "and integers or basis elements as strides."
            )
        object.__setattr__(self, "is_static", not any(map(is_dynamic_leaf, extents + steps)))

    def __repr__(self) -> str:
        return f"{format_int_tuple(self.shape)}:{format_int_tuple(self.stride)}"

    @cached_property
    def modes(self) -> tuple[Layout, ...]:
        """The top-level modes. A leaf is its own only mode."""
        if not isinstance(self.shape, tuple):
            return (self,)
        pairs = zip(self.shape, self.stride, strict=True)
        return tuple([_of_checked_parts(*pair, self.is_static or is_static(pair)) for pair in pairs])

    @cached_property
    def known_reach(self) -> int:
        """How far from 0 the leaves that are known can lead."""
        known = (leaf for leaf in self.leaves if isinstance(leaf[0], int) and isinstance(leaf[1], int))
        return sum((extent - 1) * abs(stride) for extent, stride in known)

    @property
    def leaves(self) -> list[tuple[Integer, Any]]:  # a stride is an integer or a `Basis`, as the caller knows
        """The extent and the stride of each leaf, from left to right."""
        return list(zip(flatten(self.shape), flatten(self.stride), strict=True))


UNIT = Layout(1, 0)


def _of_checked_parts(shape: IntTupleLike, stride: IntTupleLike, known: bool) -> Layout:
    """Make a layout from parts of others. Checking them again would take a quarter of the algebra's time."""
    layout = object.__new__(Layout)
    vars(layout).update(shape=shape, stride=stride, is_static=known)
    return layout


def concat(modes: Iterable[Layout]) -> Layout:
    """Return the layout that has the given modes."""
    parts = tuple(modes)
    shape, stride = tuple([part.shape for part in parts]), tuple([part.stride for part in parts])
    return _of_checked_parts(shape, stride, all(part.is_static for part in parts))


def from_leaves(leaves: Sequence[tuple[Integer, IntTupleLike]]) -> Layout:
    """Return the flat layout with these extents and strides: a leaf if there is one, and `1:0` if there is none."""
    if len(leaves) > 1:
        return Layout(*zip(*leaves, strict=True))
    return Layout(*leaves[0]) if leaves else UNIT


def normal_form(layout: Layout) -> Layout:
    """Return the same function with no parentheses around a lone mode, and with the stride 0 for each extent of 1.

    >>> normal_form(Layout(((4,), 1), ((2,), 8)))
    (4,1):(2,0)
    """
    if not isinstance(layout.shape, tuple):
        return UNIT if layout.shape == 1 else layout
    modes = [normal_form(mode) for mode in layout.modes]
    return modes[0] if len(modes) == 1 else concat(modes)


@dataclass(frozen=True)
class Swizzle:
    """Permutes indices: XORs the `mask` bits from `base + shift` up into the `mask` bits from `base` up.

    A negative shift moves the low bits into the high ones.

    >>> [Swizzle(2, 0, 2)(i) for i in range(4, 12)]
    [5, 4, 7, 6, 10, 11, 8, 9]
    """

    mask: int
    base: int
    shift: int

    def __post_init__(self) -> None:
        known = all(isinstance(n, int) for n in (self.mask, self.base, self.shift))
        if not known or self.mask < 0 or self.base < 0 or (self.mask and not self.shift):
            raise LayoutError(
                f"{self} is not a swizzle. "
                "Use known integers: a mask and a base of at least 0, and a shift that is not 0."
            )

    def __repr__(self) -> str:
        return f"S<{self.mask},{self.base},{self.shift}>"

    @property
    def period(self) -> int:
        """The length of the aligned blocks of indices that are permuted, each in the same way."""
        return 1 << (self.base + abs(self.shift) + self.mask) if self.mask else 1

    def __call__(self, index: Integer) -> Integer:
        # Whole periods of a known term pass through unchanged, so they stay apart from the run-time term.
        unknown, known = integers.split(as_integer(index))
        periods = known - known % self.period
        inside = integers.add(unknown, known - periods) if periods else index
        source, target = self.base + max(self.shift, 0), self.base - min(self.shift, 0)
        return integers.add(integers.xor_field(inside, inside, self.mask, source, target), periods)


@dataclass(frozen=True)
class CoordSwizzle:
    """Permutes coordinates: XORs `mask` bits of the entry at `mode_row` into the entry at `mode_col`.

    The bits are taken from `base_row` up, and land from `base_col` up.

    >>> CoordSwizzle(2, 0, (0,), 3, (1,))((3, 1))
    (3, 25)
    """

    mask: int
    base_row: int
    mode_row: tuple[int, ...]
    base_col: int
    mode_col: tuple[int, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "mode_row", wrap(make_int_tuple(self.mode_row)))
        object.__setattr__(self, "mode_col", wrap(make_int_tuple(self.mode_col)))
        numbers = (self.mask, self.base_row, self.base_col, *self.mode_row, *self.mode_col)
        if not all(isinstance(n, int) and n >= 0 for n in numbers):
            raise LayoutError(f"{self} is not a coordinate swizzle. Use known integers of at least 0.")

    def __repr__(self) -> str:
        row, col = (",".join(map(str, path)) for path in (self.mode_row, self.mode_col))
        return f"CS<{self.mask},{self.base_row},[{row}],{self.base_col},[{col}]>"

    def __call__(self, coord: IntTupleLike) -> IntTuple:
        if self.mask == 0:
            return coord
        coord = coord.as_tuple() if isinstance(coord, Basis) else coord

        def descend(part: IntTupleLike, path: tuple[int, ...]) -> IntTuple:
            for mode in path:
                if not isinstance(part, tuple) or mode >= len(part):
                    raise LayoutError(
                        f"{self} reads a mode that the coordinate {format_int_tuple(coord)} lacks. "
                        "Compose it with a layout whose strides are basis elements of those modes."
                    )
                part = part[mode]
            return part

        row, col = (as_integer(descend(coord, path)) for path in (self.mode_row, self.mode_col))
        result: IntTuple = integers.xor_field(col, row, self.mask, self.base_row, self.base_col)
        for depth, mode in reversed(list(enumerate(self.mode_col))):
            siblings = descend(coord, self.mode_col[:depth])
            result = (*siblings[:mode], result, *siblings[mode + 1 :])
        return result


@dataclass(frozen=True)
class ComposedLayout:
    """The function `inner(offset + outer(coord))`. It has the shape of `outer`, which is applied first.

    >>> ComposedLayout(Swizzle(3, 3, 3), 0, Layout((8, 64), (64, 1)))
    S<3,3,3> o 0 o (8,64):(64,1)
    """

    inner: Swizzle | CoordSwizzle | Layout | ComposedLayout
    offset: IntTuple
    outer: Layout | ComposedLayout

    def __post_init__(self) -> None:
        object.__setattr__(self, "offset", make_int_tuple(self.offset))
        if not isinstance(self.inner, (Swizzle, CoordSwizzle, Layout, ComposedLayout)):
            raise LayoutError(
                f"the inner part of a composed layout cannot be {self.inner!r}. Use a swizzle or a layout."
            )
        if not isinstance(self.outer, (Layout, ComposedLayout)):
            raise LayoutError(f"the outer part of a composed layout cannot be {self.outer!r}. Use a layout.")

    def __repr__(self) -> str:
        outer = f"[{self.outer}]" if isinstance(self.outer, ComposedLayout) else self.outer
        return f"{self.inner} o {format_int_tuple(self.offset)} o {outer}"

    @property
    def shape(self) -> IntTuple:
        """The shape of the coordinates."""
        return self.outer.shape

    @property
    def is_static(self) -> bool:
        """Whether every entry is known."""
        return is_static((self.inner, self.offset, self.outer))


AnyLayout: TypeAlias = "Layout | ComposedLayout"


@dataclass(frozen=True)
class Tile:
    """One tiler for each mode of a layout: an extent, a layout, `None` to leave the mode alone, or a tuple of these.

    >>> Tile((4, None, Layout(2, 8), (2, 3)))
    [4|*|2:8|[2|3]]
    """

    modes: tuple[Any, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "modes", wrap(as_tiler(self.modes)))

    def __repr__(self) -> str:
        def text(mode: object) -> str:
            return "[" + "|".join(map(text, mode)) + "]" if isinstance(mode, tuple) else format_int_tuple(mode)

        return text(self.modes)

    @property
    def is_static(self) -> bool:
        """Whether every entry is known."""
        return is_static(self.modes)


Tiler: TypeAlias = "Layout | Tile | Integer | SupportsIndex | tuple[Tiler, ...] | ListOf[Tiler] | None"
"""What a layout is cut by: a layout, an extent, `None` to leave it alone, or one of these for each mode."""


def as_tiler(tiler: Tiler) -> Any:
    """Check a tiler, and return it as a layout, an extent, `None`, or a plain tuple of these."""
    if isinstance(tiler, Layout):
        return tiler
    if isinstance(tiler, Tile):
        return tiler.modes
    if isinstance(tiler, (tuple, list)):
        return tuple(map(as_tiler, tiler))
    if not isinstance(tiler, (ComposedLayout, Swizzle, CoordSwizzle, Basis)):
        extent = make_int_tuple(cast("SupportsIndex", tiler))
        if not isinstance(extent, int) or extent > 0:
            return extent
    raise LayoutError(f"cannot tile with {tiler}. Use a plain layout, a positive extent, None, or a tuple of these.")


def is_static(value: object) -> bool:
    """Tell whether `value` is an int tuple or a frozen value in which every entry is known.

    >>> is_static((4, Layout(2, 1)))
    True
    """
    if type(value) is int:
        return True
    if isinstance(value, tuple):
        return all(map(is_static, value))
    if isinstance(value, Basis):
        return isinstance(value.value, int)
    return (
        value is None or isinstance(value, (int, str, Swizzle, CoordSwizzle)) or getattr(value, "is_static", 0) is True
    )


def require_layout(value: object, operation: str) -> Layout:
    """Return `value`, which must be a plain layout."""
    if not isinstance(value, Layout):
        cure = "Pass its outer layout" if isinstance(value, ComposedLayout) else "Make one with make_layout"
        raise LayoutError(f"{operation} needs a plain layout, but got {format_int_tuple(value)}. {cure}.")
    return value


def outermost(layout: AnyLayout, operation: str) -> Layout:
    """Return the plain layout that receives the coordinates."""
    return (
        outermost(layout.outer, operation) if isinstance(layout, ComposedLayout) else require_layout(layout, operation)
    )


L = TypeVar("L", bound="Layout | ComposedLayout")
_P = ParamSpec("_P")
_R = TypeVar("_R")


def on_outermost(layout: L, operation: str, function: Callable[[Layout], Layout]) -> L:
    """Apply `function` to the plain layout that receives the coordinates, and keep whatever is composed with it."""
    if isinstance(layout, ComposedLayout):
        return cast(L, ComposedLayout(layout.inner, layout.offset, on_outermost(layout.outer, operation, function)))
    return cast(L, function(require_layout(layout, operation)))


def memoised(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Remember the results for known operands. A run-time value is never reused: it may not be in scope."""
    cached: Callable[..., _R] = lru_cache(maxsize=4096)(function)

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        known = is_static((*args, *kwargs.values()))
        return cached(*args, **kwargs) if known else function(*args, **kwargs)

    return call
