"""MLIR's scalar values, with Python's operators. Every operation of the bindings returns these."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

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


class ArithValue(ir.Value):
    """A raw value. Unlike a `Numeric`, it lends its own type to the literals that it meets.

    `signed` is None unless it comes straight from a `Numeric`, or is unsigned. It then counts as signed, but in `>>`.
    """

    signed: bool | None

    def __init__(self, v: Any, signed: bool | None = None) -> None:
        is_unsigned = getattr(v, "signed", None) is False and not isinstance(v, Index)
        if not isinstance(v, ir.Value):
            v = as_numeric(v).ir_value()
        super().__init__(v)
        self.signed = False if signed is None and is_unsigned else signed
        self._modules = MODULES.get()

    def with_signedness(self, signed: bool | None) -> Any:
        if signed is self.signed:
            return self
        twin = ArithValue(self)
        twin.signed = signed
        return twin

    def ir_value(self) -> Any:
        return self

    def to(self, dtype: Any, *, rounding_mode: Any = None) -> Any:
        return as_numeric(self).to(dtype, rounding_mode=rounding_mode)

    def like(self, other: Any, dtype: type[Numeric] | None = None) -> Any:
        """Another operand as a value of this shape, and of this element type unless `dtype` is given."""
        dtype = dtype or dtype_of_value(self)
        kind = with_element(self.type, dtype.ir_type)
        if isinstance(other, ir.Value) and isinstance(other.type, ir.VectorType):
            return semantics.emit_cast(other, dtype_of_value(other), dtype)
        scalar = converted(other, dtype)
        if scalar.is_static():
            return constant(scalar.value, kind)
        return emit("vector.broadcast", (scalar.value,), kind) if isinstance(kind, ir.VectorType) else scalar.value

    def _same_kind(self, value: ir.Value) -> Any:
        return as_result(value, dtype_of_value(self))

    def _convert(self, name: str, target_type: Any, **attributes: Any) -> Any:
        target = target_type if isinstance(target_type, ir.Type) else as_dtype(target_type).ir_type
        target = with_element(self.type, element_of(target))
        return self if target == self.type else emit(name, (self,), target, **attributes)

    def extf(self, target_type: Any, *, fastmath: Any = None) -> Any:
        return self._convert("arith.extf", target_type, fastmath=own_fastmath(fastmath))

    def truncf(self, target_type: Any, *, fastmath: Any = None) -> Any:
        return self._convert("arith.truncf", target_type, fastmath=own_fastmath(fastmath))

    def extui(self, target_type: Any) -> Any:
        return self._convert("arith.extui", target_type)

    def extsi(self, target_type: Any) -> Any:
        return self._convert("arith.extsi", target_type)

    def trunci(self, target_type: Any) -> Any:
        return self._convert("arith.trunci", target_type)

    def bitcast(self, target_type: Any) -> Any:
        return self._convert("arith.bitcast", target_type)

    def index_cast(self, target_type: Any) -> Any:
        return self._convert("arith.index_cast", target_type)

    def _float_op(self, name: str, *others: Any, fastmath: Any) -> Any:
        operands = (self, *map(self.like, others))
        return self._same_kind(emit(name, operands, self.type, fastmath=fastmath_attribute(fastmath)))

    def addf(self, other: Any, *, fastmath: Any = None) -> Any:
        return self._float_op("arith.addf", other, fastmath=fastmath)

    def maximumf(self, other: Any, *, fastmath: Any = None) -> Any:
        return self._float_op("arith.maximumf", other, fastmath=fastmath)

    def minimumf(self, other: Any, *, fastmath: Any = None) -> Any:
        return self._float_op("arith.minimumf", other, fastmath=fastmath)

    def rsqrt(self, *, fastmath: Any = None) -> Any:
        return self._float_op("math.rsqrt", fastmath=fastmath)

    def exp2(self, *, fastmath: Any = None) -> Any:
        return self._float_op("math.exp2", fastmath=fastmath)

    def shrui(self, amount: Any, *, is_exact: bool | None = None) -> Any:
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

    def shuffle_xor(self, offset: Any, width: Any) -> Any:
        return values.shuffle(self, offset, width, "xor")

    def select(self, true_value: Any, false_value: Any) -> Any:
        return values.select_raw(self, true_value, false_value)

    def _unary(self, symbol: str) -> Any:
        dtype = dtype_of_value(self)
        semantics.check_unary(symbol, dtype)
        return self._same_kind(semantics.emit_unary(symbol, dtype, self))

    def __neg__(self) -> Any:
        return self._unary("-")

    def __abs__(self) -> Any:
        return self._unary("abs")

    def __invert__(self) -> Any:
        return self._unary("~")

    def __pos__(self) -> Any:
        return self

    def __bool__(self) -> bool:
        raise RuntimeError(NO_TRUTH_VALUE)

    def __index__(self) -> int:
        return int(as_numeric(self))

    def __getitem__(self, index: Any) -> Any:
        raise TypeError(
            f"this is one {self.type}, not a list. A `range(..., init=...)` loop that carries one value gives it bare."
        )

    def __hash__(self) -> int:
        return ir.Value.__hash__(self)

    def __str__(self) -> str:
        return placeholder(self)

    def __format__(self, spec: str) -> str:
        return placeholder(self, spec=spec) if spec else str(self)

    def __repr__(self) -> str:
        return f"ArithValue({self.type})"

    def __extract_to_ir_values__(self) -> list[ir.Value]:
        return [self]

    @classmethod
    def __construct_from_ir_values__(cls, values: list[ir.Value]) -> Any:
        return cls(values[0])

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def as_result(value: ArithValue, dtype: type[Numeric]) -> ArithValue:
    """What an operation on raw values gives. It stays unsigned, but is no longer known to be signed."""
    result: ArithValue = value.with_signedness(False if dtype.signed is False and dtype is not Index else None)
    return result


def compare_identity(self: ir.Value, op: Operator, other: Any) -> bool:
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


def apply_raw(self: ArithValue, op: Operator, other: Any, reflected: bool) -> Any:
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
