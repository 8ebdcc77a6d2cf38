"""What a type checker sees of the things that are made from tables or by MLIR.

The overloads follow `common_type` and `operand_type`, and the first that fits counts. An operand whose type only the
trace knows, such as a tensor's element, is taken to leave the type of the other as it is.
"""

# An `int` is also a `float`, and each known type is also a `Numeric`, so these overloads overlap by design. Those
# of the operators choose by the class of `self`, which is narrower than the one that declares them.
# mypy: disable-error-code="overload-overlap, misc"

import enum
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Protocol, SupportsFloat, SupportsIndex, TypeAlias, TypedDict, overload

from typing_extensions import Self, TypeVar, Unpack

from flydsl._mlir import ir
from flydsl.expr.values import numeric as n
from flydsl.expr.values.aliases import DType, IntLike, Operand, ScalarLike, Value
from flydsl.expr.values.arith_value import ArithValue
from flydsl.expr.values.vector import ShapeLike, Vector

_Narrow: TypeAlias = n.Boolean | n.Int4 | n.Int8 | n.Int16 | n.Uint8 | n.Uint16
_Word: TypeAlias = n.Int32 | n.Uint32
_Long: TypeAlias = n.Int64 | n.Uint64 | n.Index | n.Int128 | n.Uint128
_Half: TypeAlias = n.Float16 | n.BFloat16
_IntegerT = TypeVar("_IntegerT", bound=n.Integer)
_WiderT = TypeVar("_WiderT", bound=n.Uint32 | _Long)

# What a function of `OrRawT | float` gives: the class of its operand, or a raw value for a Python number.
OrRawT = TypeVar("OrRawT", bound=Value, default=ArithValue)

class FastMathFlags(enum.IntFlag):
    """What LLVM may assume of floats. Join flags with `|`."""

    none = 0
    reassoc = 1
    nnan = 2
    ninf = 4
    nsz = 8
    arcp = 16
    contract = 32
    afn = 64
    fast = 127

class RoundingMode(enum.IntEnum):
    """Where a conversion to a narrower float rounds."""

    to_nearest_even = 0
    downward = 1
    upward = 2
    toward_zero = 3
    to_nearest_away = 4

class CmpIPredicate(enum.IntEnum):
    """The comparisons of `cmpi`: `s` reads the operands as signed, and `u` as unsigned."""

    eq = 0
    ne = 1
    slt = 2
    sle = 3
    sgt = 4
    sge = 5
    ult = 6
    ule = 7
    ugt = 8
    uge = 9

class CmpFPredicate(enum.IntEnum):
    """The comparisons of `cmpf`: with a NaN, those that start with `O` are false, and those with `U` are true."""

    AlwaysFalse = 0
    OEQ = 1
    OGT = 2
    OGE = 3
    OLT = 4
    OLE = 5
    ONE = 6
    ORD = 7
    UEQ = 8
    UGT = 9
    UGE = 10
    ULT = 11
    ULE = 12
    UNE = 13
    UNO = 14
    AlwaysTrue = 15

FastMath: TypeAlias = FastMathFlags | str | Collection[FastMathFlags | str] | None

class Where(TypedDict, total=False):
    """The keywords that every builder of MLIR takes."""

    loc: ir.Location
    ip: ir.InsertionPoint

class FloatOptions(Where, total=False):
    fastmath: FastMath

class BuilderOptions(FloatOptions, total=False):
    roundingmode: RoundingMode | None
    overflow_flags: int | None
    is_exact: bool | None
    non_neg: bool | None
    results: Sequence[ir.Type] | None

class HasScalar(Protocol):
    """What stands for one number, as an entry of a shape does."""

    def __scalar__(self) -> ScalarLike: ...

Convertible: TypeAlias = ScalarLike | SupportsFloat | SupportsIndex | HasScalar

class MlirValue:
    """The members of `ir.Value`, which a checker cannot read."""

    def __init__(self, value: ir.Value) -> None: ...
    @property
    def type(self) -> ir.Type: ...
    @property
    def owner(self) -> ir.Operation: ...
    @property
    def uses(self) -> Iterator[ir.OpOperand]: ...
    @property
    def context(self) -> ir.Context: ...
    @property
    def location(self) -> ir.Location: ...
    def get_name(self) -> str: ...
    def dump(self) -> None: ...
    def maybe_downcast(self) -> Self: ...
    def replace_all_uses_with(self, other: ir.Value) -> None: ...

class NumericOperators:
    @overload
    def _arithmetic(self, other: Vector, /) -> Vector: ...
    @overload
    def _arithmetic(self: _Narrow | _Word, other: _WiderT, /) -> _WiderT: ...
    @overload
    def _arithmetic(self: _Narrow, other: int | n.Boolean | n.Int32, /) -> n.Int32: ...
    @overload
    def _arithmetic(self: n.Boolean, other: n.Integer, /) -> n.Int32: ...
    @overload
    def _arithmetic(self: _IntegerT, other: int | n.Integer, /) -> _IntegerT: ...
    @overload
    def _arithmetic(self: _Long, other: float | n.Float, /) -> n.Float64: ...
    @overload
    def _arithmetic(self: n.Integer | n.Float, other: n.Float64 | _Long, /) -> n.Float64: ...
    @overload
    def _arithmetic(self: n.Integer | _Half, other: float | n.Float32 | _Word | n.Boolean, /) -> n.Float32: ...
    @overload
    def _arithmetic(self: _Word | n.Boolean, other: _Half, /) -> n.Float32: ...
    @overload
    def _arithmetic(self: n.Integer, other: n.Float, /) -> n.Float: ...
    @overload
    def _arithmetic(self: n.Boolean, other: ScalarLike, /) -> n.Numeric: ...
    @overload
    def _arithmetic(self, other: ScalarLike, /) -> Self: ...
    @overload
    def _division(self, other: Vector, /) -> Vector: ...
    @overload
    def _division(self: n.Index, other: int | n.Integer, /) -> n.Index: ...
    @overload
    def _division(self: n.Integer, other: n.Index, /) -> n.Index: ...
    @overload
    def _division(self: _Long, other: ScalarLike, /) -> n.Float64: ...
    @overload
    def _division(self: n.Integer | n.Float, other: n.Float64 | _Long, /) -> n.Float64: ...
    @overload
    def _division(self: n.Integer, other: ScalarLike, /) -> n.Float32: ...
    @overload
    def _division(self: _Half, other: float | n.Float32 | _Word | n.Boolean, /) -> n.Float32: ...
    @overload
    def _division(self, other: ScalarLike, /) -> Self: ...
    @overload
    def _bitwise(self, other: Vector, /) -> Vector: ...
    @overload
    def _bitwise(self: n.Boolean, other: bool | n.Boolean, /) -> n.Boolean: ...
    @overload
    def _bitwise(self: _Narrow | _Word, other: _WiderT, /) -> _WiderT: ...
    @overload
    def _bitwise(self: _Narrow, other: int | n.Int32, /) -> n.Int32: ...
    @overload
    def _bitwise(self, other: IntLike, /) -> Self: ...
    @overload
    def _comparison(self, other: Vector, /) -> Vector: ...
    @overload
    def _comparison(self, other: ScalarLike, /) -> n.Boolean: ...

    __add__ = __sub__ = __mul__ = __floordiv__ = __mod__ = __pow__ = _arithmetic
    __radd__ = __rsub__ = __rmul__ = __rfloordiv__ = __rmod__ = __rpow__ = _arithmetic
    __truediv__ = __rtruediv__ = _division
    __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = _bitwise
    __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = _bitwise
    __lt__ = __le__ = __gt__ = __ge__ = _comparison

    @overload  # type: ignore[override]
    def __eq__(self, other: Vector, /) -> Vector: ...
    @overload
    def __eq__(self, other: object, /) -> n.Boolean: ...
    @overload  # type: ignore[override]
    def __ne__(self, other: Vector, /) -> Vector: ...
    @overload
    def __ne__(self, other: object, /) -> n.Boolean: ...
    def __hash__(self) -> int: ...
    def __divmod__(self, other: ScalarLike, /) -> tuple[Self, Self]: ...
    def __rdivmod__(self, other: ScalarLike, /) -> tuple[Self, Self]: ...
    def __index__(self) -> int: ...

class RawOperators:
    @overload
    def _binary(self, other: Vector, /) -> Vector: ...
    @overload
    def _binary(self, other: ScalarLike, /) -> Self: ...

    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _binary
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = _binary
    __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = __lt__ = __le__ = __gt__ = __ge__ = _binary
    __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = _binary

    @overload  # type: ignore[override]
    def __eq__(self, other: Vector, /) -> Vector: ...
    @overload
    def __eq__(self, other: object, /) -> Self: ...
    @overload  # type: ignore[override]
    def __ne__(self, other: Vector, /) -> Vector: ...
    @overload
    def __ne__(self, other: object, /) -> Self: ...
    def __hash__(self) -> int: ...
    def __divmod__(self, other: Operand, /) -> tuple[Self, Self]: ...
    def __rdivmod__(self, other: Operand, /) -> tuple[Self, Self]: ...

class RawBase(RawOperators, MlirValue):
    """The base of raw scalars and of vectors."""

class VectorMeta(type):
    """`Vector[dtype, shape]` as a value. mypy does not read `__class_getitem__`."""

    def __getitem__(cls, parameters: tuple[DType, ShapeLike]) -> type[Vector]: ...

class BinaryBuilder(Protocol):
    """One of MLIR's builders with two operands, such as `arith.addi`."""

    @overload
    def __call__(self, lhs: Vector, rhs: Operand, **kwargs: Unpack[BuilderOptions]) -> Vector: ...
    @overload
    def __call__(self, lhs: ScalarLike, rhs: Vector, **kwargs: Unpack[BuilderOptions]) -> Vector: ...
    @overload
    def __call__(self, lhs: ScalarLike, rhs: ScalarLike, **kwargs: Unpack[BuilderOptions]) -> ArithValue: ...

class UnaryBuilder(Protocol):
    """One of MLIR's builders with one operand, such as `arith.negf`."""

    @overload
    def __call__(self, operand: Vector, **kwargs: Unpack[BuilderOptions]) -> Vector: ...
    @overload
    def __call__(self, operand: ScalarLike, **kwargs: Unpack[BuilderOptions]) -> ArithValue: ...

class CastBuilder(Protocol):
    """One of MLIR's builders that converts to the type `out`, such as `arith.extf`."""

    @overload
    def __call__(self, out: ir.Type, in_: Vector, **kwargs: Unpack[BuilderOptions]) -> Vector: ...
    @overload
    def __call__(self, out: ir.Type, in_: ScalarLike, **kwargs: Unpack[BuilderOptions]) -> ArithValue: ...

class Range(Protocol):
    """`fx.range`, which is Python's `range`. A checker knows by this name that it takes `init` in a kernel."""

    @overload
    def __call__(
        self,
        start_or_stop: IntLike,
        stop: IntLike = ...,
        step: IntLike = ...,
        /,
        *,
        init: None = None,
        unroll: int = ...,
        unroll_full: bool = ...,
    ) -> Iterable[ArithValue]: ...
    @overload
    def __call__(
        self,
        start_or_stop: IntLike,
        stop: IntLike = ...,
        step: IntLike = ...,
        /,
        *,
        init: Sequence[object],
        unroll: int = ...,
        unroll_full: bool = ...,
    ) -> Iterable[tuple[ArithValue, list[ir.Value]]]: ...
