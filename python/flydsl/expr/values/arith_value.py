"""MLIR's scalar values, with Python's operators. Every operation of the bindings returns these."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar, overload

from flydsl._mlir import ir
from flydsl.expr import values
from flydsl.expr.values import literals, semantics
from flydsl.expr.values.numeric import (
    BY_MLIR_CLASS,
    NO_TRUTH_VALUE,
    Boolean,
    Index,
    Int64,
    Numeric,
    as_dtype,
    as_numeric,
    converted,
    dtype_of_value,
    known_integer,
    literal_dtype,
    operand_type,
    scalar_dtype,
    screened,
)
from flydsl.expr.values.semantics import OPERATORS, Operator
from flydsl.trace.builder import constant, element_of, emit, fastmath_attribute, is_building, own_fastmath, with_element
from flydsl.trace.placeholders import placeholder
from flydsl.trace.state import MODULES

if TYPE_CHECKING:
    from typing_extensions import Self

    from flydsl.expr.values.aliases import DType, IntLike, NumericT, Operand, ScalarLike
    from flydsl.expr.values.signatures import Convertible, FastMath, RawBase, RoundingMode
    from flydsl.expr.values.vector import Vector

    _T = TypeVar("_T")
else:
    RawBase = ir.Value


class RawValue(RawBase):
    """What scalars and vectors share as values of MLIR."""

    signed: bool | None
    """False for an unsigned integer, True for a signed one that comes straight from a `Numeric`, and else None."""

    def with_signedness(self, signed: bool | None) -> Self:
        """The same integer bits, read as signed or as unsigned from here on."""
        if signed is self.signed:
            return self
        twin: ir.Value = ArithValue(self)
        twin.signed = signed
        return twin

    def ir_value(self) -> Self:
        """This value, which MLIR's own builders take as it is."""
        return self

    def like(self, other: object, dtype: DType | None = None) -> ir.Value:
        """Another operand as a value of this shape, and of this element type unless `dtype` is given."""
        dtype = dtype or dtype_of_value(self)
        kind = with_element(self.type, dtype.ir_type)
        if isinstance(other, ir.Value) and isinstance(other.type, ir.VectorType):
            return semantics.emit_cast(other, dtype_of_value(other), dtype)
        scalar = converted(other, dtype)
        if scalar.is_static():
            return constant(scalar.value, kind)
        return emit("vector.broadcast", (scalar.value,), kind) if isinstance(kind, ir.VectorType) else scalar.value

    def _same_kind(self, value: ir.Value) -> ir.Value:
        return as_result(value, dtype_of_value(self))

    def _convert(self, name: str, target_type: ir.Type, **attributes: str | None) -> Self:
        target = target_type if isinstance(target_type, ir.Type) else as_dtype(target_type).ir_type
        target = with_element(self.type, element_of(target))
        return self if target == self.type else emit(name, (self,), target, **attributes)

    def extf(self, target_type: DType, *, fastmath: FastMath = None) -> Self:
        """This float as a wider one."""
        return self._convert("arith.extf", target_type, fastmath=own_fastmath(fastmath))

    def truncf(self, target_type: DType, *, fastmath: FastMath = None) -> Self:
        """This float, rounded to a narrower one."""
        return self._convert("arith.truncf", target_type, fastmath=own_fastmath(fastmath))

    def extui(self, target_type: DType) -> Self:
        """This integer as a wider one, filled with zeros."""
        return self._convert("arith.extui", target_type)

    def extsi(self, target_type: DType) -> Self:
        """This integer as a wider one, filled with its sign."""
        return self._convert("arith.extsi", target_type)

    def trunci(self, target_type: DType) -> Self:
        """The low bits of this integer, as a narrower one."""
        return self._convert("arith.trunci", target_type)

    def index_cast(self, target_type: DType) -> Self:
        """This integer as an `Index`, or this `Index` as an integer."""
        return self._convert("arith.index_cast", target_type)

    def _float_op(self, name: str, *others: Operand, fastmath: FastMath) -> Self:
        operands = (self, *map(self.like, others))
        return self._same_kind(emit(name, operands, self.type, fastmath=fastmath_attribute(fastmath)))

    def addf(self, other: Operand, *, fastmath: FastMath = None) -> Self:
        """The sum of this float and `other`, in this type, with flags of its own."""
        return self._float_op("arith.addf", other, fastmath=fastmath)

    def maximumf(self, other: Operand, *, fastmath: FastMath = None) -> Self:
        """The greater of this float and `other`, or NaN if either is."""
        return self._float_op("arith.maximumf", other, fastmath=fastmath)

    def minimumf(self, other: Operand, *, fastmath: FastMath = None) -> Self:
        """The lesser of this float and `other`, or NaN if either is."""
        return self._float_op("arith.minimumf", other, fastmath=fastmath)

    def rsqrt(self, *, fastmath: FastMath = None) -> Self:
        """1 divided by the square root of this float."""
        return self._float_op("math.rsqrt", fastmath=fastmath)

    def exp2(self, *, fastmath: FastMath = None) -> Self:
        """2 to the power of this float."""
        return self._float_op("math.exp2", fastmath=fastmath)

    def shrui(self, amount: IntLike | Vector, *, is_exact: bool | None = None) -> Self:
        """This integer shifted right, with zeros coming in. `is_exact` promises that only zeros move out."""
        dtype = dtype_of_value(self)
        if not dtype.is_integer:
            raise TypeError(f"shrui takes integers, not {dtype}. Convert with .to(), or reinterpret with .bitcast().")
        if known_integer(amount) is not None:
            _, amount = screened(OPERATORS["rshift"], dtype, amount, is_right=True)
        elif (
            dtype_of_value(count := amount if isinstance(amount, ir.Value) else as_numeric(amount).ir_value()).width
            > dtype.width
        ):
            amount = (count < dtype.width).select(count, dtype.width)
        exact = {"isExact": "unit"} if is_exact else {}
        return self._same_kind(semantics.emit_shift("arith.shrui", dtype.width, self, self.like(amount), **exact))

    def shuffle_xor(self, offset: IntLike, width: IntLike) -> Self:
        """The value that the lane `lane_id ^ offset` holds, as `fx.shuffle_xor` gives it."""
        return values.shuffle(self, offset, width, "xor")

    def _unary(self, symbol: str) -> Self:
        dtype = dtype_of_value(self)
        semantics.check_unary(symbol, dtype)
        return self._same_kind(semantics.emit_unary(symbol, dtype, self))

    def __neg__(self) -> Self:
        return self._unary("-")

    def __abs__(self) -> Self:
        return self._unary("abs")

    def __invert__(self) -> Self:
        return self._unary("~")

    def __pos__(self) -> Self:
        return self

    def __bool__(self) -> bool:
        raise RuntimeError(NO_TRUTH_VALUE)

    def __hash__(self) -> int:
        return ir.Value.__hash__(self)

    def __str__(self) -> str:
        return placeholder(self)

    def __format__(self, spec: str) -> str:
        return placeholder(self, spec=spec) if spec else str(self)

    def __repr__(self) -> str:
        return placeholder(self, f"ArithValue({self.type})")

    def __extract_to_ir_values__(self) -> list[ir.Value]:
        return [self]

    @classmethod
    def __construct_from_ir_values__(cls, values: list[ir.Value]) -> Self:
        return cls(values[0])


class ArithValue(RawValue):
    """A raw run-time number: one of MLIR's values, with Python's operators.

    MLIR's own builders take and give these, and so do `x.ir_value()` and most of `fx.arith`. Unlike a `Numeric`, it
    lends its own type to the Python numbers that it meets. An integer of unknown sign counts as signed, except in `>>`.
    """

    def __init__(self, v: Convertible | RawValue, signed: bool | None = None) -> None:
        is_unsigned = getattr(v, "signed", None) is False and not isinstance(v, Index)
        if not isinstance(v, ir.Value):
            v = as_numeric(v).ir_value()
        super().__init__(v)
        self.signed = False if signed is None and is_unsigned else signed
        self._modules = MODULES.get()

    def to(self, dtype: type[NumericT], *, rounding_mode: RoundingMode | None = None) -> NumericT:
        """The number converted to a numeric type, as `Numeric.to` does it."""
        return as_numeric(self).to(dtype, rounding_mode=rounding_mode)

    def bitcast(self, target_type: DType) -> ArithValue:
        """The same bits, read as another type of the same width."""
        return self._convert("arith.bitcast", target_type)

    @overload
    def select(self, true_value: Vector, false_value: Operand) -> Vector: ...
    @overload
    def select(self, true_value: ScalarLike, false_value: Vector) -> Vector: ...
    @overload
    def select(self, true_value: ScalarLike, false_value: ScalarLike) -> ArithValue: ...
    @overload
    def select(self, true_value: _T, false_value: _T) -> _T: ...
    def select(self, true_value: object, false_value: object) -> object:
        """`true_value` if this is not zero, else `false_value`. A Python number takes the type of the other side."""
        return values.select_raw(self, true_value, false_value)

    def __index__(self) -> int:
        return int(as_numeric(self))

    if not TYPE_CHECKING:

        def __getitem__(self, index: Any) -> Any:
            raise TypeError(
                f"this is one {self.type}, not a list. A `range(..., init=...)` loop that carries one value gives it "
                "bare."
            )


def as_result(value: ir.Value, dtype: type[Numeric]) -> ArithValue:
    """What an operation on raw values gives. It stays unsigned, but is no longer known to be signed."""
    result: ArithValue = value.with_signedness(False if dtype.signed is False and dtype is not Index else None)
    return result


def compare_identity(self: ir.Value, op: Operator, other: object) -> bool:
    """Outside a trace, `==` is MLIR's: passes over the IR keep values in sets."""
    same = isinstance(other, ir.Value) and ir.Value.__eq__(self, other)
    return same if op.symbol == "==" else not same


def _takes(own: type[Numeric], op: Operator, number: int, is_right: bool) -> bool:
    """Whether a raw integer can lend its type to a known one."""
    if own is Boolean:
        return op.is_bitwise and op.wraps and literals.has_bits_of(own, number)
    if op.symbol == "&" or (is_right and op.symbol in ("<<", ">>")):
        return True
    if own.signed and op.symbol != ">>" and literals.reads_sign(op, is_right):
        return literals.holds(own, number)
    return literals.has_bits_of(own, number)


def apply_raw(self: ArithValue, op: Operator, other: object, reflected: bool) -> ir.Value:
    """A binary operator of a raw value."""
    if op.symbol in ("==", "!=") and not is_building():
        return compare_identity(self, op, other)
    is_vector = isinstance(other, ir.Value) and isinstance(other.type, ir.VectorType)
    if is_vector and not isinstance(self.type, ir.VectorType):
        return NotImplemented
    own, theirs = dtype_of_value(self), dtype_of_value(other) if is_vector else scalar_dtype(other)
    if theirs is None:
        return NotImplemented
    # The other operand takes this type, unless that would lose a fraction or high bits.
    number = known_integer(other) if own.is_integer else None
    if number is not None and not _takes(own, op, number, not reflected):
        keeps_type = False
        if theirs.width <= own.width and own is not Boolean:
            theirs = literal_dtype(number) or theirs
    elif literal_dtype(other):
        keeps_type = own.is_float or theirs.is_integer
    elif own.is_float:
        keeps_type = theirs.is_integer or theirs.width < own.width
    else:
        keeps_type = theirs.is_integer and (theirs.width <= own.width or theirs is Index)
    kind, other = screened(op, operand_type(op, own, own if keeps_type else theirs), other, not reflected)
    mine, yours = semantics.emit_cast(self, own, kind), self.like(other, kind)
    lhs, rhs = (yours, mine) if reflected else (mine, yours)
    if op is OPERATORS["rshift"] and self.signed is None and not reflected:
        return semantics.emit_shift("arith.shrui", kind.width, lhs, rhs)  # a value of unknown sign shifts in zeros
    is_signed_index = op.compares and own is Index and self.signed is None  # unlike an `Index`, it can be negative
    result = semantics.emit_binary(op, Int64 if is_signed_index and kind is Index else kind, lhs, rhs)
    return result if op.compares else as_result(result, kind)


semantics.define_operators(ArithValue, apply_raw)

for _kind in (ir.IntegerType, *BY_MLIR_CLASS):
    ir.register_value_caster(_kind.static_typeid, replace=True)(ArithValue)
