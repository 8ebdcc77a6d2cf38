"""Arithmetic beyond the operators. Every builder of MLIR's `arith` dialect is here too, and takes literals."""

from __future__ import annotations

import builtins
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from flydsl._mlir import ir
from flydsl._mlir.dialects import arith as _dialect
from flydsl._mlir.dialects.arith import CmpFPredicate, CmpIPredicate, FastMathFlags, RoundingMode
from flydsl.compat.keywords import also_taking
from flydsl.expr.math import float_operation, floats
from flydsl.expr.values.arith_value import ArithValue, as_result
from flydsl.expr.values.conversion import as_ir_value
from flydsl.expr.values.elementwise import Common, common, dtype_of, select_raw
from flydsl.expr.values.literals import require_held
from flydsl.expr.values.numeric import (
    BY_MLIR_CLASS,
    Boolean,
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

__all__ = [
    "FastMathFlags", "RoundingMode", "ceildiv", "cmpf", "cmpi", "constant_vector", "fastmath", "index_cast", "max",
    "maximumf", "maxnumf", "min", "minimumf", "minnumf", "shrui",
]  # fmt: skip


@contextmanager
def fastmath(flags: Any) -> Iterator[None]:
    """Give these flags to the operators, methods and functions in the block, unless one names its own.

    Conversions, `cmpf` and MLIR's builders, such as `arith.subf`, have only the flags that they are given.
    """
    with setting(FASTMATH, fastmath_text(flags)):
        yield


def _type(kind: Any) -> Any:
    return kind if isinstance(kind, ir.Type) else kind.ir_type


def _constant(number: float, kind: ir.Type) -> ir.Value:
    """MLIR would round to some of the narrow floats in a way of its own."""
    dtype = BY_MLIR_CLASS.get(type(builder.element_of(kind)))
    return builder.constant(dtype(number).value if dtype and dtype.is_float else number, kind)


def constant(value: Any, *, type: Any = None, index: bool = False, **where: Any) -> Any:
    if isinstance(value, ir.Attribute):
        return emit("arith.constant", (), value.type, value=value)
    if not literal_dtype(value):
        return unwrap(value, type=type, index=index)
    return _constant(value, _type(Index if index else literal_dtype(value) if type is None else type))


def index(value: Any, **where: Any) -> Any:
    return Index(value).ir_value().with_signedness(None)


def constant_vector(element_value: Any, vector_type: Any, **where: Any) -> Any:
    kind = _type(vector_type)
    if literal_dtype(element_value):
        return _constant(element_value, kind)
    return Vector.filled(tuple(kind.shape), element_value, kind.element_type)


@also_taking(val="value")
def unwrap(value: Any, *, type: Any = None, index: bool = False, **where: Any) -> Any:
    """The MLIR value of anything. `type` and `index` say what a Python number becomes."""
    return constant(value, type=type, index=index) if literal_dtype(value) else as_ir_value(value)


_to_raw = unwrap


def _operand(value: Any) -> Any:
    """The MLIR value of anything but a Python number, which will take the type that it meets."""
    return value if literal_dtype(value) else as_ir_value(value)


def index_cast(target_type: Any, value: Any, **where: Any) -> Any:
    raw = as_ir_value(value)
    if isinstance(raw, Vector):
        return raw.index_cast(target_type)
    dtype = as_dtype(target_type)
    return as_result(converted(raw, dtype).ir_value(), dtype)


def select(condition: Any, true_value: Any, false_value: Any, **where: Any) -> Any:
    return select_raw(condition, _operand(true_value), _operand(false_value))


def trunc_f(target_type: Any, value: Any, **where: Any) -> Any:
    return as_ir_value(value).truncf(target_type)


@also_taking(src="a")
def int_to_fp(a: Any, signed: bool | None, res_elem_type: Any, **where: Any) -> Any:
    raw = as_ir_value(a)
    return emit("arith.sitofp" if signed else "arith.uitofp", (raw,), with_element(raw.type, _type(res_elem_type)))


def _predicate(predicate: Any, members: Any) -> str:
    names = {name.lower(): member for name, member in members.__members__.items()}
    if isinstance(predicate, str) and predicate.lower() not in names:
        raise ValueError(f"unknown predicate {predicate!r}. Use one of: {', '.join(names)}.")
    return f"{int(names[predicate.lower()] if isinstance(predicate, str) else predicate)} : i64"


def _compare(operation: str, both: Common, values: Sequence[Any], **attributes: Any) -> Any:
    truth = emit(operation, values, with_element(values[0].type, int_type(1)), **attributes)
    return both.as_raw().wrap(truth, Boolean)


def cmpi(predicate: Any, lhs: Any, rhs: Any, **kwargs: Any) -> Any:
    operands = _operand(lhs), _operand(rhs)
    both = common(operands, "cmpi", literals_adapt=True)
    return _compare(
        "arith.cmpi", both, list(map(both.convert, operands)), predicate=_predicate(predicate, CmpIPredicate)
    )


def cmpf(predicate: Any, lhs: Any, rhs: Any, *, fastmath: Any = None, **kwargs: Any) -> Any:
    facts = {"predicate": _predicate(predicate, CmpFPredicate), "fastmath": own_fastmath(fastmath)}
    both, values = floats("cmpf", lhs, rhs)
    return _compare("arith.cmpf", both, values, **facts)


@also_taking(lhs="a", rhs="b")
def maximumf(a: Any, b: Any, *, fastmath: Any = None, **kwargs: Any) -> Any:
    """The greater of two floats, or NaN if either is."""
    return float_operation("arith.maximumf", a, b, fastmath=fastmath)


@also_taking(lhs="a", rhs="b")
def minimumf(a: Any, b: Any, *, fastmath: Any = None, **kwargs: Any) -> Any:
    return float_operation("arith.minimumf", a, b, fastmath=fastmath)


@also_taking(lhs="a", rhs="b")
def maxnumf(a: Any, b: Any, *, fastmath: Any = None, **kwargs: Any) -> Any:
    """The greater of two floats. A NaN is ignored."""
    return float_operation("arith.maxnumf", a, b, fastmath=fastmath)


@also_taking(lhs="a", rhs="b")
def minnumf(a: Any, b: Any, *, fastmath: Any = None, **kwargs: Any) -> Any:
    return float_operation("arith.minnumf", a, b, fastmath=fastmath)


@also_taking(lhs="value", rhs="amount")
def shrui(value: Any, amount: Any, *, is_exact: Any = None, **kwargs: Any) -> Any:
    """Shift right, with zeros coming in at the top."""
    both = common((value,), "shrui", literals_adapt=True)
    return both.wrap(both.convert(value).shrui(amount, is_exact=is_exact))


def _flat(operands: Sequence[Any]) -> list[Any]:
    return [leaf for each in operands for leaf in (_flat(each) if isinstance(each, (tuple, list)) else (each,))]


def _numbers(name: str, operands: Sequence[Any]) -> tuple[Common, list[Any] | None]:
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


def _extremum(name: str, given: Sequence[Any], flags: Any) -> Any:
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


def max(*operands: Any, fastmath: Any = None, **kwargs: Any) -> Any:
    """The greatest of numbers or vectors of any type. A NaN wins."""
    return _extremum("max", operands, fastmath)


def min(*operands: Any, fastmath: Any = None, **kwargs: Any) -> Any:
    return _extremum("min", operands, fastmath)


def ceildiv(lhs: Any, rhs: Any, **kwargs: Any) -> Any:
    """Divide integers, rounding up."""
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


def _taking_literals(raw: Callable[..., Any]) -> Callable[..., Any]:
    has_flags = "fastmath" in inspect.signature(raw).parameters

    @functools.wraps(raw)
    def build(*args: Any, **kwargs: Any) -> Any:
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


@also_taking(out="target_type", in_="value")
def sitofp(target_type: object, value: object, **where: object) -> ArithValue:
    """A signed integer as a float."""
    converted: ArithValue = _sitofp(target_type, _operand(value), **where)
    return converted


def __getattr__(name: str) -> Any:
    found = None if name.startswith("__") else getattr(_dialect, name, None)
    if found is None:
        raise AttributeError(f"module 'flydsl.expr.arith' has no attribute {name!r}")
    is_builder = inspect.isfunction(found) and "loc" in inspect.signature(found).parameters
    globals()[name] = _taking_literals(found) if is_builder else found
    return globals()[name]
