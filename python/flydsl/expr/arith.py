"""Arithmetic beyond the operators. Every builder of MLIR's `arith` dialect is here too, and takes literals."""

# An integer is also a `Numeric`, and an `int` a `float`, so these overloads overlap by design. The first counts.
# mypy: disable-error-code="overload-overlap"

from __future__ import annotations

import builtins
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias, overload

from flydsl._mlir import ir
from flydsl._mlir.dialects import arith as _dialect
from flydsl.compat.keywords import also_taking
from flydsl.expr.math import float_operation, floats
from flydsl.expr.values.arith_value import ArithValue as ArithValue
from flydsl.expr.values.arith_value import as_result
from flydsl.expr.values.conversion import as_ir_value
from flydsl.expr.values.elementwise import Common, common, dtype_of, select_raw
from flydsl.expr.values.literals import require_held
from flydsl.expr.values.numeric import (
    BY_MLIR_CLASS,
    Boolean,
    Float32,
    Index,
    Int32,
    Numeric,
    as_dtype,
    as_numeric,
    converted,
    known_integer,
    literal_dtype,
)
from flydsl.expr.values.semantics import is_signed
from flydsl.expr.values.vector import Vector, as_vector
from flydsl.trace import builder
from flydsl.trace.builder import emit, fastmath_attribute, fastmath_text, int_type, own_fastmath, with_element
from flydsl.trace.state import FASTMATH, setting

if TYPE_CHECKING:
    import enum

    from typing_extensions import Unpack

    from flydsl.expr.values.aliases import BoolLike, DType, IntLike, NumericT, Operand, ScalarLike, Value, ValueT
    from flydsl.expr.values.signatures import (
        BinaryBuilder,
        CastBuilder,
        FastMath,
        FastMathFlags,
        FloatOptions,
        OrRawT,
        RoundingMode,
        UnaryBuilder,
        Where,
    )
    from flydsl.expr.values.signatures import CmpFPredicate as CmpFPredicate
    from flydsl.expr.values.signatures import CmpIPredicate as CmpIPredicate

    _Single: TypeAlias = float | Float32 | Int32
    _Scalars: TypeAlias = ScalarLike | Sequence[ScalarLike]
else:
    from flydsl._mlir.dialects.arith import CmpFPredicate, CmpIPredicate, FastMathFlags, RoundingMode

__all__ = [
    "FastMathFlags", "RoundingMode", "ceildiv", "cmpf", "cmpi", "constant_vector", "fastmath", "index_cast", "max",
    "maximumf", "maxnumf", "min", "minimumf", "minnumf", "shrui",
]  # fmt: skip


@contextmanager
def fastmath(flags: FastMath) -> Iterator[None]:
    """Let LLVM treat the floats of a `with` block loosely: `with fx.fastmath("nnan,contract"):`.

    The flags are members of `fx.FastMathFlags`, or their names. They go to the operators, methods and functions in the
    block, unless one names its own. Conversions, `cmpf` and MLIR's builders, such as `arith.subf`, have only the flags
    that they are given.
    """
    with setting(FASTMATH, fastmath_text(flags)):
        yield


def _type(kind: ir.Type) -> ir.Type:
    return kind if isinstance(kind, ir.Type) else kind.ir_type


def _constant(number: Any, kind: ir.Type) -> ir.Value:
    """MLIR would round to some of the narrow floats in a way of its own."""
    dtype = BY_MLIR_CLASS.get(type(builder.element_of(kind)))
    return builder.constant(dtype(number).value if dtype and dtype.is_float else number, kind)


def constant(
    value: ir.Attribute, *, type: DType | None = None, index: bool = False, **where: Unpack[Where]
) -> ArithValue:
    """A Python number as a raw value of `type`, or with `index` as an `Index`. Otherwise it has its usual type."""
    if isinstance(value, ir.Attribute):
        return emit("arith.constant", (), value.type, value=value)
    if not literal_dtype(value):
        return unwrap(value, type=type, index=index)
    return _constant(value, _type(Index if index else literal_dtype(value) if type is None else type))


def index(value: IntLike, **where: Unpack[Where]) -> ArithValue:
    """An integer as a raw value of MLIR's `index` type."""
    return Index(value).ir_value().with_signedness(None)


def constant_vector(element_value: ScalarLike, vector_type: type[Vector], **where: Unpack[Where]) -> Vector:
    """The vector with `element_value` in every lane. Its type is given as `fx.Float32x4` or as `T.f32x4`."""
    kind = _type(vector_type)
    if literal_dtype(element_value):
        return _constant(element_value, kind)
    return Vector.filled(tuple(kind.shape), element_value, kind.element_type)


@also_taking(val="value")
def unwrap(value: object, *, type: DType | None = None, index: bool = False, **where: Unpack[Where]) -> ir.Value:
    """The MLIR value of anything. `type` and `index` say what a Python number becomes."""
    return constant(value, type=type, index=index) if literal_dtype(value) else as_ir_value(value)


_to_raw = unwrap


def _operand(value: object) -> ir.Value:
    """The MLIR value of anything but a Python number, which will take the type that it meets."""
    return value if literal_dtype(value) else as_ir_value(value)


@overload
def index_cast(target_type: DType, value: Vector, **where: Unpack[Where]) -> Vector: ...
@overload
def index_cast(target_type: DType, value: ScalarLike, **where: Unpack[Where]) -> ArithValue: ...
def index_cast(target_type: DType, value: Operand, **where: Unpack[Where]) -> ArithValue | Vector:
    """An integer as a raw `Index`, or an `Index` as a raw integer of `target_type`."""
    raw = as_ir_value(value)
    if isinstance(raw, Vector):
        return raw.index_cast(target_type)
    dtype = as_dtype(target_type)
    return as_result(converted(raw, dtype).ir_value(), dtype)


@overload
def select(condition: Vector, true_value: Operand, false_value: Operand, **where: Unpack[Where]) -> Vector: ...
@overload
def select(condition: BoolLike, true_value: Vector, false_value: Operand, **where: Unpack[Where]) -> Vector: ...
@overload
def select(condition: BoolLike, true_value: ScalarLike, false_value: Vector, **where: Unpack[Where]) -> Vector: ...
@overload
def select(
    condition: BoolLike, true_value: ScalarLike, false_value: ScalarLike, **where: Unpack[Where]
) -> ArithValue: ...
def select(
    condition: BoolLike | Vector, true_value: Operand, false_value: Operand, **where: Unpack[Where]
) -> ArithValue | Vector:
    """`true_value` where `condition` holds, else `false_value`, as a raw value. Both are evaluated."""
    return select_raw(condition, _operand(true_value), _operand(false_value))


@overload
def trunc_f(target_type: DType, value: Vector, **where: Unpack[Where]) -> Vector: ...
@overload
def trunc_f(target_type: DType, value: ScalarLike, **where: Unpack[Where]) -> ArithValue: ...
def trunc_f(target_type: DType, value: Operand, **where: Unpack[Where]) -> ArithValue | Vector:
    """A float, rounded to the narrower `target_type`."""
    return as_ir_value(value).truncf(target_type)


@overload
def int_to_fp(a: Vector, signed: bool | None, res_elem_type: DType, **where: Unpack[Where]) -> Vector: ...
@overload
def int_to_fp(a: ScalarLike, signed: bool | None, res_elem_type: DType, **where: Unpack[Where]) -> ArithValue: ...
@also_taking(src="a")
def int_to_fp(a: Operand, signed: bool | None, res_elem_type: DType, **where: Unpack[Where]) -> ArithValue | Vector:
    """An integer, read as signed or as unsigned, converted to the float type `res_elem_type`."""
    raw = as_ir_value(a)
    return emit("arith.sitofp" if signed else "arith.uitofp", (raw,), with_element(raw.type, _type(res_elem_type)))


def _predicate(predicate: int | str, members: type[enum.IntEnum]) -> str:
    names = {name.lower(): member for name, member in members.__members__.items()}
    if isinstance(predicate, str) and predicate.lower() not in names:
        raise ValueError(f"unknown predicate {predicate!r}. Use one of: {', '.join(names)}.")
    return f"{int(names[predicate.lower()] if isinstance(predicate, str) else predicate)} : i64"


def _compare(operation: str, both: Common, values: Sequence[ir.Value], **attributes: str | None) -> Value:
    truth = emit(operation, values, with_element(values[0].type, int_type(1)), **attributes)
    return both.as_raw().wrap(truth, Boolean)


@overload
def cmpi(predicate: CmpIPredicate | str, lhs: Vector, rhs: Operand, **kwargs: Unpack[Where]) -> Vector: ...
@overload
def cmpi(predicate: CmpIPredicate | str, lhs: ScalarLike, rhs: Vector, **kwargs: Unpack[Where]) -> Vector: ...
@overload
def cmpi(predicate: CmpIPredicate | str, lhs: ScalarLike, rhs: ScalarLike, **kwargs: Unpack[Where]) -> ArithValue: ...
def cmpi(predicate: CmpIPredicate | str, lhs: Operand, rhs: Operand, **kwargs: Unpack[Where]) -> Value:
    """Compare integers by a predicate that names the sign, such as `"slt"` or `"uge"`. The result is raw."""
    operands = _operand(lhs), _operand(rhs)
    both = common(operands, "cmpi", literals_adapt=True)
    return _compare(
        "arith.cmpi", both, list(map(both.convert, operands)), predicate=_predicate(predicate, CmpIPredicate)
    )


@overload
def cmpf(predicate: CmpFPredicate | str, lhs: Vector, rhs: Operand, **kwargs: Unpack[FloatOptions]) -> Vector: ...
@overload
def cmpf(predicate: CmpFPredicate | str, lhs: ScalarLike, rhs: Vector, **kwargs: Unpack[FloatOptions]) -> Vector: ...
@overload
def cmpf(
    predicate: CmpFPredicate | str, lhs: ScalarLike, rhs: ScalarLike, **kwargs: Unpack[FloatOptions]
) -> ArithValue: ...
def cmpf(
    predicate: CmpFPredicate | str, lhs: Operand, rhs: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]
) -> Value:
    """Compare floats. With a NaN, predicates such as `"olt"` are false, and those such as `"ult"` are true."""
    facts = {"predicate": _predicate(predicate, CmpFPredicate), "fastmath": own_fastmath(fastmath)}
    both, values = floats("cmpf", lhs, rhs)
    return _compare("arith.cmpf", both, values, **facts)


@overload
def maximumf(a: Operand, b: Vector, **kwargs: Unpack[FloatOptions]) -> Vector: ...
@overload
def maximumf(a: ValueT, b: ScalarLike, **kwargs: Unpack[FloatOptions]) -> ValueT: ...
@overload
def maximumf(a: float, b: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
@also_taking(lhs="a", rhs="b")
def maximumf(a: Operand, b: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The greater of two floats, or NaN if either is."""
    return float_operation("arith.maximumf", a, b, fastmath=fastmath)


@overload
def minimumf(a: Operand, b: Vector, **kwargs: Unpack[FloatOptions]) -> Vector: ...
@overload
def minimumf(a: ValueT, b: ScalarLike, **kwargs: Unpack[FloatOptions]) -> ValueT: ...
@overload
def minimumf(a: float, b: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
@also_taking(lhs="a", rhs="b")
def minimumf(a: Operand, b: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The lesser of two floats, or NaN if either is."""
    return float_operation("arith.minimumf", a, b, fastmath=fastmath)


@overload
def maxnumf(a: Operand, b: Vector, **kwargs: Unpack[FloatOptions]) -> Vector: ...
@overload
def maxnumf(a: ValueT, b: ScalarLike, **kwargs: Unpack[FloatOptions]) -> ValueT: ...
@overload
def maxnumf(a: float, b: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
@also_taking(lhs="a", rhs="b")
def maxnumf(a: Operand, b: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The greater of two floats. A NaN is ignored."""
    return float_operation("arith.maxnumf", a, b, fastmath=fastmath)


@overload
def minnumf(a: Operand, b: Vector, **kwargs: Unpack[FloatOptions]) -> Vector: ...
@overload
def minnumf(a: ValueT, b: ScalarLike, **kwargs: Unpack[FloatOptions]) -> ValueT: ...
@overload
def minnumf(a: float, b: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
@also_taking(lhs="a", rhs="b")
def minnumf(a: Operand, b: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The lesser of two floats. A NaN is ignored."""
    return float_operation("arith.minnumf", a, b, fastmath=fastmath)


@overload
def shrui(
    value: ValueT, amount: IntLike | Vector, *, is_exact: bool | None = None, **kwargs: Unpack[Where]
) -> ValueT: ...
@overload
def shrui(value: int, amount: IntLike, *, is_exact: bool | None = None, **kwargs: Unpack[Where]) -> ArithValue: ...
@also_taking(lhs="value", rhs="amount")
def shrui(
    value: IntLike | Vector, amount: IntLike | Vector, *, is_exact: bool | None = None, **kwargs: Unpack[Where]
) -> Value:
    """Shift right, with zeros coming in at the top. `is_exact` promises that only zeros move out."""
    both = common((value,), "shrui", literals_adapt=True)
    return both.wrap(both.convert(value).shrui(amount, is_exact=is_exact))


def _flat(operands: Sequence[object]) -> list[Any]:
    return [leaf for each in operands for leaf in (_flat(each) if isinstance(each, (tuple, list)) else (each,))]


def _numbers(name: str, operands: Sequence[Operand]) -> tuple[Common, list[float] | None]:
    """The common type, and the operands as Python numbers if all are known."""
    for dtype in (dtype_of(each, f"fx.{name}") for each in operands):
        if dtype in (Boolean, Index):
            raise TypeError(f"fx.{name} does not support {dtype}. Convert to fx.Int32 or fx.Int64.")
        if dtype.is_float and dtype.width < 16:
            raise TypeError(f"fx.{name} does not support {dtype}, a narrow storage float. Convert to fx.Float32.")
    both = common(operands, name, broadcasts=True)
    for number in map(known_integer, operands) if both.dtype.is_integer else ():
        require_held(f"fx.{name}", both.dtype, number or 0)
    scalars = [] if both.shape is not None else [converted(each, both.dtype) for each in operands]
    return both, [each.value for each in scalars] if scalars and all(each.is_static() for each in scalars) else None


def _extremum(name: str, given: Sequence[object], flags: FastMath) -> Value:
    operands = _flat(given)
    if not operands:
        raise ValueError(f"fx.{name} needs at least one operand.")
    for position, each in enumerate(operands):
        if dtype_of(each, f"fx.{name}") is Boolean:
            operands[position] = Int32(each) if as_vector(each) is None else each.to(Int32)
    both, known = _numbers(name, operands)
    if known is not None:
        # A NaN wins, and -0.0 is less than 0.0.
        nans = [each for each in known if each != each]
        return both.dtype(nans[0] if nans else getattr(builtins, name)(known, key=lambda x: (x, str(x)[0] != "-")))
    suffix = "imumf" if both.dtype.is_float else "si" if is_signed(both.dtype) else "ui"
    flags = fastmath_attribute(flags) if both.dtype.is_float else None
    values = map(both.convert, operands)
    return both.wrap(
        functools.reduce(lambda a, b: emit(f"arith.{name}{suffix}", (a, b), a.type, fastmath=flags), values)
    )


@overload
def max(a: Vector, /, *rest: Operand, **kwargs: Unpack[FloatOptions]) -> Vector: ...
@overload
def max(a: ScalarLike, b: Vector, /, *rest: Operand, **kwargs: Unpack[FloatOptions]) -> Vector: ...
@overload
def max(a: int | Int32, /, *rest: int | Int32, **kwargs: Unpack[FloatOptions]) -> Int32: ...
@overload
def max(a: _Single, /, *rest: _Single, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def max(a: NumericT, /, *rest: _Scalars, **kwargs: Unpack[FloatOptions]) -> NumericT: ...
@overload
def max(a: ScalarLike, b: NumericT, /, *rest: _Scalars, **kwargs: Unpack[FloatOptions]) -> NumericT: ...
@overload
def max(a: Sequence[ValueT], /, *rest: ScalarLike, **kwargs: Unpack[FloatOptions]) -> ValueT: ...
@overload
def max(a: _Scalars, /, *rest: _Scalars, **kwargs: Unpack[FloatOptions]) -> Numeric: ...
def max(*operands: Operand | Sequence[Operand], fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The greatest of some numbers or vectors, or of lists of them, in their common type. A NaN wins.

    >>> max(3, Int32(7), 5), max([1, 2.5])
    (Int32(7), Float32(2.5))
    """
    return _extremum("max", operands, fastmath)


@overload
def min(a: Vector, /, *rest: Operand, **kwargs: Unpack[FloatOptions]) -> Vector: ...
@overload
def min(a: ScalarLike, b: Vector, /, *rest: Operand, **kwargs: Unpack[FloatOptions]) -> Vector: ...
@overload
def min(a: int | Int32, /, *rest: int | Int32, **kwargs: Unpack[FloatOptions]) -> Int32: ...
@overload
def min(a: _Single, /, *rest: _Single, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def min(a: NumericT, /, *rest: _Scalars, **kwargs: Unpack[FloatOptions]) -> NumericT: ...
@overload
def min(a: ScalarLike, b: NumericT, /, *rest: _Scalars, **kwargs: Unpack[FloatOptions]) -> NumericT: ...
@overload
def min(a: Sequence[ValueT], /, *rest: ScalarLike, **kwargs: Unpack[FloatOptions]) -> ValueT: ...
@overload
def min(a: _Scalars, /, *rest: _Scalars, **kwargs: Unpack[FloatOptions]) -> Numeric: ...
def min(*operands: Operand | Sequence[Operand], fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The least of some numbers or vectors, or of lists of them, in their common type. A NaN wins.

    >>> min(3, Int32(7), 5)
    Int32(3)
    """
    return _extremum("min", operands, fastmath)


@overload
def ceildiv(lhs: IntLike | Vector, rhs: Vector, **kwargs: Unpack[Where]) -> Vector: ...
@overload
def ceildiv(lhs: Vector, rhs: IntLike, **kwargs: Unpack[Where]) -> Vector: ...
@overload
def ceildiv(lhs: int | Int32, rhs: int | Int32, **kwargs: Unpack[Where]) -> Int32: ...
@overload
def ceildiv(lhs: NumericT, rhs: IntLike, **kwargs: Unpack[Where]) -> NumericT: ...
@overload
def ceildiv(lhs: IntLike, rhs: NumericT, **kwargs: Unpack[Where]) -> NumericT: ...
@overload
def ceildiv(lhs: IntLike, rhs: IntLike, **kwargs: Unpack[Where]) -> Numeric: ...
def ceildiv(lhs: IntLike | Vector, rhs: IntLike | Vector, **kwargs: Unpack[Where]) -> Value:
    """Divide integers, rounding up: the number of tiles of `rhs` elements that cover `lhs`.

    >>> ceildiv(1000, 256)
    Int32(4)
    """
    both, known = _numbers("ceildiv", (lhs, rhs))
    if not both.dtype.is_integer:
        raise TypeError(f"fx.ceildiv requires integer operands, not {both.dtype}. Use fx.ceil(a / b).")
    if known_integer(rhs) == 0:
        raise ZeroDivisionError("fx.ceildiv by zero")
    if known is not None:
        quotient = -(-known[0] // known[1])
        if both.dtype(quotient).value != quotient:
            raise OverflowError(f"fx.ceildiv({known[0]}, {known[1]}) is too large for {both.dtype}. Use a wider type.")
        return both.dtype(quotient)
    values = [both.convert(lhs), both.convert(rhs)]
    return both.wrap(emit("arith.ceildivsi" if both.dtype.signed else "arith.ceildivui", values, values[0].type))


def _taking_literals(raw: Callable[..., ir.Value]) -> Callable[..., ir.Value]:
    has_flags = "fastmath" in inspect.signature(raw).parameters

    @functools.wraps(raw)
    def build(*args: object, **kwargs: object) -> ir.Value:
        values = list(map(_operand, args))
        like = next((each for each in values if isinstance(each, ArithValue)), None)
        for position, each in enumerate(values):
            if type(each) in (int, float, bool):
                values[position] = as_numeric(each).ir_value() if like is None else like.like(each)
            elif isinstance(each, type) and issubclass(each, (Numeric, Vector)):
                values[position] = each.ir_type
        if has_flags and (flags := own_fastmath(kwargs.pop("fastmath", None))):
            kwargs["fastmath"] = builder.attribute(flags)
        return raw(*values, **{"loc": builder.location(), **kwargs})

    return build


_sitofp = _taking_literals(_dialect.sitofp)


@overload
def sitofp(target_type: DType, value: Vector, **where: Unpack[Where]) -> Vector: ...
@overload
def sitofp(target_type: DType, value: ScalarLike, **where: Unpack[Where]) -> ArithValue: ...
@also_taking(out="target_type", in_="value")
def sitofp(target_type: DType, value: Operand, **where: Unpack[Where]) -> ArithValue | Vector:
    """A signed integer converted to the float type `target_type`."""
    converted: ArithValue = _sitofp(target_type, _operand(value), **where)
    return converted


if TYPE_CHECKING:  # MLIR's builders, which `__getattr__` wraps when they are first used
    addf: BinaryBuilder
    addi: BinaryBuilder
    andi: BinaryBuilder
    ceildivsi: BinaryBuilder
    ceildivui: BinaryBuilder
    divf: BinaryBuilder
    divsi: BinaryBuilder
    divui: BinaryBuilder
    floordivsi: BinaryBuilder
    maximumnumf: BinaryBuilder
    maxsi: BinaryBuilder
    maxui: BinaryBuilder
    minimumnumf: BinaryBuilder
    minsi: BinaryBuilder
    minui: BinaryBuilder
    mulf: BinaryBuilder
    muli: BinaryBuilder
    ori: BinaryBuilder
    remf: BinaryBuilder
    remsi: BinaryBuilder
    remui: BinaryBuilder
    shli: BinaryBuilder
    shrsi: BinaryBuilder
    subf: BinaryBuilder
    subi: BinaryBuilder
    xori: BinaryBuilder
    bitcast: CastBuilder
    convertf: CastBuilder
    extf: CastBuilder
    extsi: CastBuilder
    extui: CastBuilder
    fptosi: CastBuilder
    fptoui: CastBuilder
    index_castui: CastBuilder
    truncf: CastBuilder
    trunci: CastBuilder
    uitofp: CastBuilder
    negf: UnaryBuilder
    flush_denormals: UnaryBuilder
else:

    def __getattr__(name: str) -> object:
        found = None if name.startswith("__") else getattr(_dialect, name, None)
        if found is None:
            raise AttributeError(f"module 'flydsl.expr.arith' has no attribute {name!r}")
        is_builder = inspect.isfunction(found) and "loc" in inspect.signature(found).parameters
        globals()[name] = _taking_literals(found) if is_builder else found
        return globals()[name]
