"""Between the language's values and MLIR's, and MLIR's types by short names."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from flydsl._mlir import ir
from flydsl.expr.values import numeric
from flydsl.expr.values.arith_value import ArithValue
from flydsl.expr.values.handles import behind
from flydsl.expr.values.numeric import DTYPES, Numeric, as_dtype, as_numeric, literal_dtype, scalar_dtype
from flydsl.expr.values.vector import Vector, VectorAlias
from flydsl.trace.protocol import construct_from_ir_values
from flydsl.trace.state import current_target


def as_ir_value(value: Any, *, keep_static: bool = False) -> Any:
    """The MLIR form of a value. With `keep_static`, numbers that are known now come as Python's."""
    if value is None or isinstance(value, ir.Value):
        return value
    if isinstance(value, (tuple, list)):
        return (tuple if isinstance(value, tuple) else list)(
            as_ir_value(each, keep_static=keep_static) for each in value
        )
    if literal_dtype(value):
        return value if keep_static else as_numeric(value).ir_value()
    if keep_static and isinstance(value, Numeric) and value.is_static():
        return value.value
    if hasattr(value, "__scalar__") and value.is_leaf:
        return as_ir_value(value.__scalar__(), keep_static=keep_static)
    if hasattr(value, "__extract_to_ir_values__"):
        values = value.__extract_to_ir_values__()
        return values[0] if len(values) == 1 else values
    return value.result if isinstance(value, (ir.OpView, ir.Operation)) else value


def as_dsl_value(value: Any, exemplar: Any = None) -> Any:
    """The language's form of an MLIR value: that of `exemplar` if one is given."""
    if isinstance(value, (tuple, list)):
        examples = exemplar if isinstance(exemplar, (tuple, list)) else [exemplar] * len(value)
        return type(value)(as_dsl_value(each, example) for each, example in zip(value, examples, strict=True))
    value = behind(value)
    if not isinstance(value, ir.Value):
        return value
    if hasattr(exemplar, "__construct_from_ir_values__") and type(exemplar) is not ArithValue:
        return construct_from_ir_values(exemplar if isinstance(exemplar, type) else type(exemplar), exemplar, [value])
    return as_numeric(value) if scalar_dtype(value) else value


_SHORT_NAMES = {dtype.mlir_name: dtype for dtype in reversed(DTYPES)} | {"bool": numeric.Boolean}


def _type(dtype: type[Numeric] | None, lanes: int = 0) -> property:
    """A type belongs to the trace's context, so it is made each time that it is read. None is the target's fp8."""

    def make(self: Types) -> ir.Type:
        lane = dtype or default_float8()
        return Vector.make_type(lanes, lane) if lanes else lane.ir_type

    return property(make)


ir.Type.__call__ = lambda self: self  # `T.f32()`: in upstream's 0.2.4, `fx.T` held functions


class Types:
    """`T.f32`, `T.i32x4`, `T.index`. `T.f8` is the 8-bit float of the target's matrix instructions.

    The usual names are declared. Any other lane type or count works too, and so does what MLIR's `extras.types` has.
    """

    index, i128, f64 = _type(numeric.Index), _type(numeric.Int128), _type(numeric.Float64)
    i8, i8x2, i8x4, i8x8, i8x16 = (_type(numeric.Int8, lanes) for lanes in (0, 2, 4, 8, 16))
    i16, i16x2, i16x4, i16x8 = (_type(numeric.Int16, lanes) for lanes in (0, 2, 4, 8))
    i32, i32x2, i32x4 = (_type(numeric.Int32, lanes) for lanes in (0, 2, 4))
    i64, i64x2 = (_type(numeric.Int64, lanes) for lanes in (0, 2))
    f16, f16x2, f16x4, f16x8 = (_type(numeric.Float16, lanes) for lanes in (0, 2, 4, 8))
    bf16, bf16x2, bf16x4, bf16x8 = (_type(numeric.BFloat16, lanes) for lanes in (0, 2, 4, 8))
    f32, f32x2, f32x4 = (_type(numeric.Float32, lanes) for lanes in (0, 2, 4))
    f8, f8x1, f8x2, f8x4, f8x8, f8x16 = (_type(None, lanes) for lanes in (0, 1, 2, 4, 8, 16))

    def vec(self, n: int, elem: Any) -> ir.Type:
        return Vector.make_type(n, as_dtype(elem))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        lane, _, count = (name, "", "") if name == "index" else name.partition("x")
        dtype = default_float8() if lane == "f8" else _SHORT_NAMES.get(lane)
        if dtype is None or not (count.isdigit() or lane == name):
            if found := getattr(importlib.import_module("flydsl._mlir.extras.types"), name, None):
                return found
            raise AttributeError(f"T has no type `{name}`. Its names are like T.f32, T.i8x16 and T.index.")
        return self.vec(int(count), dtype) if count else dtype.ir_type

    if TYPE_CHECKING:

        def __call__(self) -> Any: ...


T = Types()


def default_float8() -> type[Numeric]:
    return numeric.Float8E4M3FNUZ if current_target().family.fp8 == "fnuz" else numeric.Float8E4M3FN


# Float32x4 and its kin: from one lane or one byte, up to 256 bits.
VECTOR_ALIASES = {
    f"{dtype}x{lanes}": VectorAlias(dtype, lanes)
    for dtype in DTYPES
    for lanes in (1, 2, 4, 8, 16, 32)
    if dtype is not numeric.Index and dtype.width in (4, 8, 16, 32, 64, 128) and 8 <= lanes * dtype.width <= 256
}
