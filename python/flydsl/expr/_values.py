"""Between the language's values and MLIR's, and MLIR's types by short names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from flydsl._mlir import ir
from flydsl.expr import numeric
from flydsl.expr._arith_value import ArithValue
from flydsl.expr._handles import behind
from flydsl.expr._vector import Vector, VectorAlias
from flydsl.expr.numeric import DTYPES, Numeric, as_dtype, as_numeric, literal_dtype, scalar_dtype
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


class Types:
    """`T.f32`, `T.i32x4`, `T.index`. `T.f8` is the 8-bit float of the target's matrix instructions."""

    VectorType = ir.VectorType

    def vec(self, n: int, elem: Any) -> ir.Type:
        return Vector.make_type(n, as_dtype(elem))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        lane, _, count = (name, "", "") if name == "index" else name.partition("x")
        dtype = default_float8() if lane == "f8" else _SHORT_NAMES.get(lane)
        if dtype is None or not (count.isdigit() or lane == name):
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
