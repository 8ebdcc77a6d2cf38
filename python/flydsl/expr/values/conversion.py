"""Between the language's values and MLIR's, and MLIR's types by short names."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from flydsl._mlir import ir
from flydsl.expr.values import numeric
from flydsl.expr.values.arith_value import ArithValue
from flydsl.expr.values.handles import behind
from flydsl.expr.values.numeric import DTYPES, Numeric, as_dtype, as_numeric, literal_dtype, scalar_dtype
from flydsl.expr.values.vector import Vector
from flydsl.trace.protocol import construct_from_ir_values
from flydsl.trace.state import current_target


def as_ir_value(value: Any, *, keep_static: bool = False) -> ir.Value:
    """A value in the form that MLIR's own builders take. A list or a tuple is converted item by item.

    With `keep_static`, numbers that are known now come as Python's.
    """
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


def as_dsl_value(value: object, exemplar: object = None) -> Any:
    """One of MLIR's values as a `Numeric` or a `Vector`, or in the form of `exemplar`, which is a value or a class.

    A list or a tuple is converted item by item.
    """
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


def _type(dtype: type[Numeric] | None, lanes: int = 0) -> ir.Type:
    """A type belongs to the trace's context, so it is made each time that it is read. None is the target's fp8."""

    def make(self: Types) -> ir.Type:
        lane = dtype or default_float8()
        return Vector.make_type(lanes, lane) if lanes else lane.ir_type

    name = dtype or "the target's 8-bit float"
    return property(
        make, doc=f"MLIR's type for a vector of {lanes} lanes of {name}." if lanes else f"MLIR's type for {name}."
    )


ir.Type.__call__ = lambda self: self  # `T.f32()`: in upstream's 0.2.4, `fx.T` held functions


class Types:
    """MLIR's types by short names: `T.f32`, `T.i32x4`, `T.index`. `T.f8` is the target's 8-bit float.

    The usual names are declared. Any other lane type or count works too, and so does what MLIR's `extras.types` has,
    but a type checker does not know of those.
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

    def vec(self, n: int, elem: type[Numeric]) -> ir.Type:
        """MLIR's type for a vector of `n` lanes of `elem`."""
        return Vector.make_type(n, as_dtype(elem))

    if not TYPE_CHECKING:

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


T = Types()
"""MLIR's types by short names, such as `T.f32`, for MLIR's own builders."""


def default_float8() -> type[Numeric]:
    return numeric.Float8E4M3FNUZ if current_target().family.fp8 == "fnuz" else numeric.Float8E4M3FN
