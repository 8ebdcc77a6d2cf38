"""`flydsl.expr.utils.arith`: the older home of `fx.arith`, and a few questions about types."""

from __future__ import annotations

from typing import Any

from flydsl._mlir import ir
from flydsl.compat.keywords import also_taking
from flydsl.expr import arith as _arith
from flydsl.expr.values.arith_value import ArithValue
from flydsl.expr.values.conversion import T, as_dsl_value, as_ir_value
from flydsl.expr.values.numeric import DTYPES, Numeric, as_dtype
from flydsl.trace.builder import element_of, with_element
from flydsl.trace.state import FASTMATH

element_type = also_taking(ty="kind")(element_of)
recast_type = also_taking(src_type="kind", res_elem_type="element")(with_element)


def current_fastmath() -> str | None:
    """The flags of the enclosing `fx.fastmath` block or compile hint."""
    return FASTMATH.get()


def is_float_type(ty: ir.Type) -> bool:
    return isinstance(element_of(ty), ir.FloatType)


def is_narrow_float_type(ty: ir.Type) -> bool:
    """Whether it is a float of 8 bits or fewer, or a vector of them."""
    return is_float_type(ty) and element_of(ty).width <= 8


def resolve_fastmath(explicit: object) -> object:
    """The flags that an operation gets: its own, or else those of its context."""
    return current_fastmath() if explicit is None else explicit


def is_integer_like_type(ty: ir.Type) -> bool:
    return isinstance(element_of(ty), (ir.IntegerType, ir.IndexType))


def arith_const(value: Any, ty: Any = None) -> Any:
    return _arith.constant(value, type=ty)


def default_f8_type() -> ir.Type:
    """The 8-bit float of the target's matrix instructions."""
    return T.f8


def _converted(src: object, signed: bool | None, element: ir.Type, *, result_signed: bool | None = None) -> ArithValue:
    raw = ArithValue(as_ir_value(src), signed)
    dtype = as_dtype(element)
    if result_signed is False:
        dtype = next(each for each in DTYPES if each.is_integer and (each.width, each.signed) == (dtype.width, False))
    return as_ir_value(as_dsl_value(raw).to(dtype))


def fp_to_fp(src: object, res_elem_type: ir.Type, *, rounding_mode: object = None) -> ArithValue:
    """A float, or a vector of them, in another float type."""
    return as_ir_value(as_dsl_value(as_ir_value(src)).to(as_dtype(res_elem_type), rounding_mode=rounding_mode))


def fp_to_int(src: object, signed: bool | None, res_elem_type: ir.Type) -> ArithValue:
    """A float, or a vector of them, rounded towards zero."""
    return _converted(src, None, res_elem_type, result_signed=signed)


def int_to_int(src: object, dst_type: type[Numeric], *, signed: bool | None = None) -> ArithValue:
    """An integer, or a vector of them, in another width. `signed` overrides the source's own signedness."""
    return _converted(src, getattr(src, "signed", True) if signed is None else signed, dst_type)


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(_arith, name)
