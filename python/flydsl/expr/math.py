"""Mathematical functions of numbers and vectors, for use in kernels.

A vector gives a vector, lane by lane. The functions of floats convert an integer first, and a Python number takes the
type of the other operands. `fastmath` gives one call the flags that `fx.fastmath` gives a block.
"""

# An integer is also a `Numeric`, and an `int` a `float`, so these overloads overlap by design. The first counts.
# mypy: disable-error-code="overload-overlap"

from __future__ import annotations

from typing import TYPE_CHECKING, overload

from flydsl._mlir import ir
from flydsl.expr.values.elementwise import Common, common, dtype_of
from flydsl.expr.values.literals import holds
from flydsl.expr.values.numeric import Boolean, Float32, Float64, Int32, Numeric, common_type, known_integer
from flydsl.expr.values.semantics import OPERATORS, bounds, emit_binary
from flydsl.trace.builder import create, emit, fastmath_attribute, int_type, with_element

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from flydsl.expr.values.aliases import IntLike, Operand, ScalarLike, Value, ValueT
    from flydsl.expr.values.arith_value import ArithValue
    from flydsl.expr.values.numeric import Integer, Uint32
    from flydsl.expr.values.signatures import FastMath, FloatOptions, OrRawT, Where
    from flydsl.expr.values.vector import Vector

__all__ = [
    "absf", "absi", "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "ceil", "clampf", "copysign",
    "cos", "cosh", "ctlz", "ctpop", "cttz", "erf", "erfc", "exp", "exp2", "expm1", "floor", "fma", "fpowi", "ipowi",
    "isfinite", "isinf", "isnan", "isnormal", "log", "log1p", "log2", "log10", "powf", "round", "roundeven", "rsqrt",
    "sin", "sincos", "sinh", "sqrt", "tan", "tanh", "trunc",
]  # fmt: skip


def floats(name: str, *operands: Operand) -> tuple[Common, list[ir.Value]]:
    """Bring operands to one float type. Integers become floats, as in Python's `math`."""
    both = common(operands, name, literals_adapt=True)
    if not both.dtype.is_float:
        both = Common(common_type(both.dtype, Float32), both.shape, both.raw)
    if both.dtype.width < 16:
        raise TypeError(f"{both.dtype} only stores numbers, and has no {name}. Convert first: x.to(fx.Float32).")
    return both, list(map(both.convert, operands))


def float_operation(operation: str, *operands: Operand, fastmath: FastMath = None) -> Value:
    both, values = floats(operation.partition(".")[2], *operands)
    return both.wrap(emit(operation, values, values[0].type, fastmath=fastmath_attribute(fastmath)))


def _integers(name: str, *operands: object) -> tuple[Common, list[ir.Value]]:
    both = common(operands, name, literals_adapt=True)
    if not both.dtype.is_integer:
        raise TypeError(f"{name} takes integers, not {both.dtype}. Convert with .to(), or reinterpret with .bitcast().")
    return both, list(map(both.convert, operands))


def _whole(name: str, x: Operand) -> Value:
    """The operand and the result count as signed."""
    both = common((x,), name, literals_adapt=True)
    signed = Numeric.from_ir_type(both.dtype.ir_type)
    both, (value,) = _integers(name, both.wrap(both.convert(x), signed))
    return both.wrap(emit(f"math.{name}", (value,), value.type))


def _test(name: str, x: Operand, fastmath: FastMath) -> Value:
    both, (value,) = floats(name, x)
    truth = with_element(value.type, int_type(1))
    return both.wrap(emit(f"math.{name}", (value,), truth, fastmath=fastmath_attribute(fastmath)), Boolean)


@overload
def absf(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def absf(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def absf(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The absolute value of a float."""
    return float_operation("math.absf", x, fastmath=fastmath)


@overload
def ceil(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def ceil(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def ceil(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The least whole number that is not below `x`, as a float."""
    return float_operation("math.ceil", x, fastmath=fastmath)


@overload
def floor(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def floor(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def floor(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The greatest whole number that is not above `x`, as a float."""
    return float_operation("math.floor", x, fastmath=fastmath)


@overload
def round(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def round(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def round(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The nearest whole number, as a float. Halves round away from zero, unlike in Python."""
    return float_operation("math.round", x, fastmath=fastmath)


@overload
def roundeven(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def roundeven(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def roundeven(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The nearest whole number, as a float. Halves round to the even one."""
    return float_operation("math.roundeven", x, fastmath=fastmath)


@overload
def trunc(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def trunc(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def trunc(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """`x` without its fraction, as a float."""
    return float_operation("math.trunc", x, fastmath=fastmath)


@overload
def sin(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def sin(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def sin(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The sine of `x` radians."""
    return float_operation("math.sin", x, fastmath=fastmath)


@overload
def cos(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def cos(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def cos(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The cosine of `x` radians."""
    return float_operation("math.cos", x, fastmath=fastmath)


@overload
def tan(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def tan(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def tan(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The tangent of `x` radians."""
    return float_operation("math.tan", x, fastmath=fastmath)


@overload
def asin(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def asin(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def asin(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The arcsine of `x`, in radians from -π/2 to π/2."""
    return float_operation("math.asin", x, fastmath=fastmath)


@overload
def acos(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def acos(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def acos(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The arccosine of `x`, in radians from 0 to π."""
    return float_operation("math.acos", x, fastmath=fastmath)


@overload
def atan(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def atan(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def atan(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The arctangent of `x`, in radians from -π/2 to π/2."""
    return float_operation("math.atan", x, fastmath=fastmath)


@overload
def sinh(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def sinh(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def sinh(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The hyperbolic sine of `x`."""
    return float_operation("math.sinh", x, fastmath=fastmath)


@overload
def cosh(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def cosh(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def cosh(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The hyperbolic cosine of `x`."""
    return float_operation("math.cosh", x, fastmath=fastmath)


@overload
def tanh(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def tanh(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def tanh(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The hyperbolic tangent of `x`."""
    return float_operation("math.tanh", x, fastmath=fastmath)


@overload
def asinh(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def asinh(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def asinh(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The inverse hyperbolic sine of `x`."""
    return float_operation("math.asinh", x, fastmath=fastmath)


@overload
def acosh(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def acosh(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def acosh(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The inverse hyperbolic cosine of `x`, or NaN below 1."""
    return float_operation("math.acosh", x, fastmath=fastmath)


@overload
def atanh(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def atanh(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def atanh(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The inverse hyperbolic tangent of `x`, or NaN outside -1 to 1."""
    return float_operation("math.atanh", x, fastmath=fastmath)


@overload
def exp(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def exp(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def exp(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """e to the power `x`."""
    return float_operation("math.exp", x, fastmath=fastmath)


@overload
def exp2(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def exp2(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def exp2(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """2 to the power `x`."""
    return float_operation("math.exp2", x, fastmath=fastmath)


@overload
def expm1(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def expm1(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def expm1(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """`exp(x) - 1`, without the loss of digits near zero."""
    return float_operation("math.expm1", x, fastmath=fastmath)


@overload
def log(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def log(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def log(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The natural logarithm of `x`. It is -inf at zero, and NaN below."""
    return float_operation("math.log", x, fastmath=fastmath)


@overload
def log2(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def log2(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def log2(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The logarithm of `x` to the base 2."""
    return float_operation("math.log2", x, fastmath=fastmath)


@overload
def log10(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def log10(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def log10(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The logarithm of `x` to the base 10."""
    return float_operation("math.log10", x, fastmath=fastmath)


@overload
def log1p(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def log1p(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def log1p(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """`log(1 + x)`, without the loss of digits near zero."""
    return float_operation("math.log1p", x, fastmath=fastmath)


@overload
def sqrt(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def sqrt(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def sqrt(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The square root of `x`, or NaN below zero."""
    return float_operation("math.sqrt", x, fastmath=fastmath)


@overload
def rsqrt(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def rsqrt(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def rsqrt(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """1 divided by the square root of `x`."""
    return float_operation("math.rsqrt", x, fastmath=fastmath)


@overload
def cbrt(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def cbrt(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def cbrt(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The cube root of `x`, which has its sign."""
    return float_operation("math.cbrt", x, fastmath=fastmath)


@overload
def erf(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def erf(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def erf(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The error function of `x`."""
    return float_operation("math.erf", x, fastmath=fastmath)


@overload
def erfc(x: Integer, **kwargs: Unpack[FloatOptions]) -> Float32: ...
@overload
def erfc(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def erfc(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """`1 - erf(x)`, without the loss of digits for a large `x`."""
    return float_operation("math.erfc", x, fastmath=fastmath)


@overload
def isnan(x: Numeric, **kwargs: Unpack[FloatOptions]) -> Boolean: ...
@overload
def isnan(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def isnan(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """Whether `x` is NaN."""
    return _test("isnan", x, fastmath)


@overload
def isinf(x: Numeric, **kwargs: Unpack[FloatOptions]) -> Boolean: ...
@overload
def isinf(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def isinf(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """Whether `x` is an infinity of either sign."""
    return _test("isinf", x, fastmath)


@overload
def isfinite(x: Numeric, **kwargs: Unpack[FloatOptions]) -> Boolean: ...
@overload
def isfinite(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def isfinite(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """Whether `x` is neither an infinity nor NaN."""
    return _test("isfinite", x, fastmath)


@overload
def isnormal(x: Numeric, **kwargs: Unpack[FloatOptions]) -> Boolean: ...
@overload
def isnormal(x: OrRawT | float, **kwargs: Unpack[FloatOptions]) -> OrRawT: ...
def isnormal(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """Whether `x` is finite, and neither zero nor subnormal."""
    return _test("isnormal", x, fastmath)


@overload
def absi(x: Uint32, **kwargs: Unpack[Where]) -> Int32: ...
@overload
def absi(x: OrRawT | int, **kwargs: Unpack[Where]) -> OrRawT: ...
def absi(x: IntLike | Vector, **kwargs: Unpack[Where]) -> Value:
    """The absolute value of an integer, whose top bit is read as a sign."""
    return _whole("absi", x)


@overload
def ctlz(x: Uint32, **kwargs: Unpack[Where]) -> Int32: ...
@overload
def ctlz(x: OrRawT | int, **kwargs: Unpack[Where]) -> OrRawT: ...
def ctlz(x: IntLike | Vector, **kwargs: Unpack[Where]) -> Value:
    """The number of zero bits above the highest set bit. For 0 it is the width."""
    return _whole("ctlz", x)


@overload
def cttz(x: Uint32, **kwargs: Unpack[Where]) -> Int32: ...
@overload
def cttz(x: OrRawT | int, **kwargs: Unpack[Where]) -> OrRawT: ...
def cttz(x: IntLike | Vector, **kwargs: Unpack[Where]) -> Value:
    """The number of zero bits below the lowest set bit. For 0 it is the width."""
    return _whole("cttz", x)


@overload
def ctpop(x: Uint32, **kwargs: Unpack[Where]) -> Int32: ...
@overload
def ctpop(x: OrRawT | int, **kwargs: Unpack[Where]) -> OrRawT: ...
def ctpop(x: IntLike | Vector, **kwargs: Unpack[Where]) -> Value:
    """The number of bits that are set."""
    return _whole("ctpop", x)


@overload
def atan2(y: Operand, x: Vector, **kwargs: Unpack[FloatOptions]) -> Vector: ...
@overload
def atan2(y: ValueT, x: ScalarLike, **kwargs: Unpack[FloatOptions]) -> ValueT: ...
@overload
def atan2(y: float, x: ValueT, **kwargs: Unpack[FloatOptions]) -> ValueT: ...
@overload
def atan2(y: float, x: float, **kwargs: Unpack[FloatOptions]) -> ArithValue: ...
def atan2(y: Operand, x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The angle of the point `(x, y)`, in radians from -π to π."""
    return float_operation("math.atan2", y, x, fastmath=fastmath)


@overload
def clampf(x: Operand, lo: Operand, hi: Vector, **kwargs: Unpack[FloatOptions]) -> Vector: ...
@overload
def clampf(x: Operand, lo: Vector, hi: ScalarLike, **kwargs: Unpack[FloatOptions]) -> Vector: ...
@overload
def clampf(x: ValueT, lo: ScalarLike, hi: ScalarLike, **kwargs: Unpack[FloatOptions]) -> ValueT: ...
@overload
def clampf(x: float, lo: ValueT, hi: ScalarLike, **kwargs: Unpack[FloatOptions]) -> ValueT: ...
@overload
def clampf(x: float, lo: float, hi: ValueT, **kwargs: Unpack[FloatOptions]) -> ValueT: ...
@overload
def clampf(x: float, lo: float, hi: float, **kwargs: Unpack[FloatOptions]) -> ArithValue: ...
def clampf(x: Operand, lo: Operand, hi: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """`x`, raised to `lo` if it is less, and lowered to `hi` if it is greater."""
    return float_operation("math.clampf", x, lo, hi, fastmath=fastmath)


@overload
def copysign(mag: Operand, sign: Vector, **kwargs: Unpack[FloatOptions]) -> Vector: ...
@overload
def copysign(mag: ValueT, sign: ScalarLike, **kwargs: Unpack[FloatOptions]) -> ValueT: ...
@overload
def copysign(mag: float, sign: ValueT, **kwargs: Unpack[FloatOptions]) -> ValueT: ...
@overload
def copysign(mag: float, sign: float, **kwargs: Unpack[FloatOptions]) -> ArithValue: ...
def copysign(mag: Operand, sign: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """The magnitude of `mag` with the sign of `sign`."""
    return float_operation("math.copysign", mag, sign, fastmath=fastmath)


@overload
def fma(a: Operand, b: Operand, c: Vector, **kwargs: Unpack[FloatOptions]) -> Vector: ...
@overload
def fma(a: Operand, b: Vector, c: ScalarLike, **kwargs: Unpack[FloatOptions]) -> Vector: ...
@overload
def fma(a: ValueT, b: ScalarLike, c: ScalarLike, **kwargs: Unpack[FloatOptions]) -> ValueT: ...
@overload
def fma(a: float, b: ValueT, c: ScalarLike, **kwargs: Unpack[FloatOptions]) -> ValueT: ...
@overload
def fma(a: float, b: float, c: ValueT, **kwargs: Unpack[FloatOptions]) -> ValueT: ...
@overload
def fma(a: float, b: float, c: float, **kwargs: Unpack[FloatOptions]) -> ArithValue: ...
def fma(a: Operand, b: Operand, c: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """`a * b + c`, rounded only once."""
    return float_operation("math.fma", a, b, c, fastmath=fastmath)


@overload
def powf(base: Operand, exp: Vector, **kwargs: Unpack[FloatOptions]) -> Vector: ...
@overload
def powf(base: ValueT, exp: ScalarLike, **kwargs: Unpack[FloatOptions]) -> ValueT: ...
@overload
def powf(base: float, exp: ValueT, **kwargs: Unpack[FloatOptions]) -> ValueT: ...
@overload
def powf(base: float, exp: float, **kwargs: Unpack[FloatOptions]) -> ArithValue: ...
def powf(base: Operand, exp: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """A float to the power of a float."""
    return float_operation("math.powf", base, exp, fastmath=fastmath)


@overload
def ipowi(base: IntLike | Vector, exp: Vector, **kwargs: Unpack[Where]) -> Vector: ...
@overload
def ipowi(base: ValueT, exp: IntLike, **kwargs: Unpack[Where]) -> ValueT: ...
@overload
def ipowi(base: int, exp: ValueT, **kwargs: Unpack[Where]) -> ValueT: ...
@overload
def ipowi(base: int, exp: int, **kwargs: Unpack[Where]) -> ArithValue: ...
def ipowi(base: Operand, exp: Operand, **kwargs: Unpack[Where]) -> Value:
    """An integer to the power of an integer. It wraps around, and a negative power is 0 unless `base` is 1 or -1."""
    both, values = _integers("ipowi", base, exp)
    return both.wrap(emit_binary(OPERATORS["pow"], both.dtype, *values))


@overload
def fpowi(base: ValueT, exp: IntLike | Vector, **kwargs: Unpack[FloatOptions]) -> ValueT: ...
@overload
def fpowi(base: float, exp: IntLike, **kwargs: Unpack[FloatOptions]) -> ArithValue: ...
def fpowi(base: Operand, exp: IntLike | Vector, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> Value:
    """A float to the power of an integer."""
    both, (value,) = floats("fpowi", base)
    kind, known = dtype_of(exp, "fpowi"), known_integer(exp)
    if kind.is_float:
        raise TypeError(f"the exponent of fpowi is an integer, not {kind}. Use fx.powf.")
    if not (holds(Int32, bounds(kind)[1]) if known is None else holds(Int32, known)):
        # LLVM's exponent has 32 bits. A double may lose its lowest one, so that gives the sign apart.
        size = powf(absf(both.wrap(value)).to(Float64), Common(Float64, both.shape).convert(exp)).to(both.dtype)
        is_odd = Common(Int32, both.shape).convert(exp) & 1 == 1
        return both.wrap(both.convert(is_odd.select(copysign(size, value), size)))
    power = Common(Int32, both.shape).convert(exp)
    return both.wrap(emit("math.fpowi", (value, power), value.type, fastmath=fastmath_attribute(fastmath)))


@overload
def sincos(x: ValueT, **kwargs: Unpack[FloatOptions]) -> tuple[ValueT, ValueT]: ...
@overload
def sincos(x: float, **kwargs: Unpack[FloatOptions]) -> tuple[ArithValue, ArithValue]: ...
def sincos(x: Operand, *, fastmath: FastMath = None, **kwargs: Unpack[Where]) -> tuple[Value, Value]:
    """The sine and the cosine of `x` radians."""
    both, (value,) = floats("sincos", x)
    sine, cosine = create("math.sincos", (value,), (value.type,) * 2, fastmath=fastmath_attribute(fastmath)).results
    return both.wrap(sine), both.wrap(cosine)
