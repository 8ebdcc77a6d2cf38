"""`flydsl.expr.utils.arith`: the older home of `fx.arith`, and a few questions about types."""

from __future__ import annotations

from typing import Any

from flydsl._mlir import ir
from flydsl.compat.keywords import also_taking
from flydsl.expr import arith as _arith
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


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(_arith, name)
