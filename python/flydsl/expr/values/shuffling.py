"""Reading a number or a vector from another lane of the wave."""

from __future__ import annotations

from typing import Any, SupportsIndex

from flydsl._mlir import ir
from flydsl.expr.values.aliases import IntLike
from flydsl.expr.values.arith_value import as_result
from flydsl.expr.values.numeric import Index, Int32, Int64, as_numeric
from flydsl.expr.values.vector import Vector, as_vector
from flydsl.trace.builder import create, int_type
from flydsl.trace.state import current_kernel


def shuffle(value: Any, offset: IntLike | SupportsIndex, width: IntLike | SupportsIndex, mode: str = "xor") -> Any:
    """The value that another lane holds. A lane whose partner is past the end of its group of `width` keeps its own.

    Nothing stops a lane at the start of its group, and "idx" counts from the start of the wave.
    """
    current_kernel("a shuffle")
    if str(mode) not in ("xor", "up", "down", "idx"):
        raise ValueError(f"a shuffle's mode is 'xor', 'up', 'down' or 'idx', not {mode!r}.")
    vector = as_vector(value)
    typed = as_numeric(value) if vector is None else vector
    if typed.dtype is Index:
        moved = shuffle(typed.to(Int64), offset, width, mode).to(Index)
        return moved.ir_value() if isinstance(value, ir.Value) else moved
    raw = typed.ir_value()
    operands = (raw, Int32(offset).ir_value(), Int32(width).ir_value())
    result = create("gpu.shuffle", operands, (raw.type, int_type(1)), mode=f"#gpu.shuffle_mode<{mode}>").results[0]
    if vector is not None:
        return Vector(result, vector.shape, vector.dtype)
    return as_result(result, typed.dtype) if isinstance(value, ir.Value) else typed.dtype._holding(result)
