"""Mathematical functions of scalars and vectors. The result has the form of the operands."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from flydsl._mlir import ir
from flydsl.expr.values.elementwise import Common, common, dtype_of
from flydsl.expr.values.literals import holds
from flydsl.expr.values.numeric import Boolean, Float32, Float64, Int32, Numeric, common_type, known_integer
from flydsl.expr.values.semantics import OPERATORS, bounds, emit_binary
from flydsl.trace.builder import create, emit, fastmath_attribute, int_type, with_element

__all__ = [
    "absf", "absi", "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "ceil", "clampf", "copysign",
    "cos", "cosh", "ctlz", "ctpop", "cttz", "erf", "erfc", "exp", "exp2", "expm1", "floor", "fma", "fpowi", "ipowi",
    "isfinite", "isinf", "isnan", "isnormal", "log", "log1p", "log2", "log10", "powf", "round", "roundeven", "rsqrt",
    "sin", "sincos", "sinh", "sqrt", "tan", "tanh", "trunc",
]  # fmt: skip


def floats(name: str, *operands: Any) -> tuple[Common, list[Any]]:
    """Bring operands to one float type. Integers become floats, as in Python's `math`."""
    both = common(operands, name, literals_adapt=True)
    if not both.dtype.is_float:
        both = Common(common_type(both.dtype, Float32), both.shape, both.raw)
    if both.dtype.width < 16:
        raise TypeError(f"{both.dtype} only stores numbers, and has no {name}. Convert first: x.to(fx.Float32).")
    return both, list(map(both.convert, operands))


def float_operation(operation: str, *operands: Any, fastmath: Any = None) -> Any:
    both, values = floats(operation.partition(".")[2], *operands)
    return both.wrap(emit(operation, values, values[0].type, fastmath=fastmath_attribute(fastmath)))


def _integers(name: str, *operands: object) -> tuple[Common, list[ir.Value]]:
    both = common(operands, name, literals_adapt=True)
    if not both.dtype.is_integer:
        raise TypeError(f"{name} takes integers, not {both.dtype}. Convert with .to(), or reinterpret with .bitcast().")
    return both, list(map(both.convert, operands))


def _named(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    return function


def _real(name: str) -> Callable[..., Any]:
    return _named(name, lambda x, *, fastmath=None, **kwargs: float_operation(f"math.{name}", x, fastmath=fastmath))


def _whole(name: str) -> Callable[..., Any]:
    def function(x: Any, **kwargs: Any) -> Any:
        """The operand and the result count as signed."""
        both = common((x,), name, literals_adapt=True)
        signed = Numeric.from_ir_type(both.dtype.ir_type)
        both, (value,) = _integers(name, both.wrap(both.convert(x), signed))
        return both.wrap(emit(f"math.{name}", (value,), value.type))

    return _named(name, function)


def _test(name: str) -> Callable[..., Any]:
    def test(x: Any, *, fastmath: Any = None, **kwargs: Any) -> Any:
        both, (value,) = floats(name, x)
        truth = with_element(value.type, int_type(1))
        return both.wrap(emit(f"math.{name}", (value,), truth, fastmath=fastmath_attribute(fastmath)), Boolean)

    return _named(name, test)


absf, ceil, floor, round, roundeven, trunc = map(_real, ("absf", "ceil", "floor", "round", "roundeven", "trunc"))
sin, cos, tan, asin, acos, atan = map(_real, ("sin", "cos", "tan", "asin", "acos", "atan"))
sinh, cosh, tanh, asinh, acosh, atanh = map(_real, ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"))
exp, exp2, expm1, log, log2, log10, log1p = map(_real, ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p"))
sqrt, rsqrt, cbrt, erf, erfc = map(_real, ("sqrt", "rsqrt", "cbrt", "erf", "erfc"))
isnan, isinf, isfinite, isnormal = map(_test, ("isnan", "isinf", "isfinite", "isnormal"))
absi, ctlz, cttz, ctpop = map(_whole, ("absi", "ctlz", "cttz", "ctpop"))


def atan2(y: Any, x: Any, *, fastmath: Any = None, **kwargs: Any) -> Any:
    return float_operation("math.atan2", y, x, fastmath=fastmath)


def clampf(x: Any, lo: Any, hi: Any, *, fastmath: Any = None, **kwargs: Any) -> Any:
    return float_operation("math.clampf", x, lo, hi, fastmath=fastmath)


def copysign(mag: Any, sign: Any, *, fastmath: Any = None, **kwargs: Any) -> Any:
    return float_operation("math.copysign", mag, sign, fastmath=fastmath)


def fma(a: Any, b: Any, c: Any, *, fastmath: Any = None, **kwargs: Any) -> Any:
    return float_operation("math.fma", a, b, c, fastmath=fastmath)


def powf(base: Any, exp: Any, *, fastmath: Any = None, **kwargs: Any) -> Any:
    return float_operation("math.powf", base, exp, fastmath=fastmath)


def ipowi(base: Any, exp: Any, **kwargs: Any) -> Any:
    both, values = _integers("ipowi", base, exp)
    return both.wrap(emit_binary(OPERATORS["pow"], both.dtype, *values))


def fpowi(base: Any, exp: Any, *, fastmath: Any = None, **kwargs: Any) -> Any:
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


def sincos(x: Any, *, fastmath: Any = None, **kwargs: Any) -> tuple[Any, Any]:
    both, (value,) = floats("sincos", x)
    sine, cosine = create("math.sincos", (value,), (value.type,) * 2, fastmath=fastmath_attribute(fastmath)).results
    return both.wrap(sine), both.wrap(cosine)
