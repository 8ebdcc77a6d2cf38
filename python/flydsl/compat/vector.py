"""`flydsl.expr.vector`, which upstream dropped in 0.3: MLIR's `vector` dialect, taking the language's values."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import Any

from flydsl._mlir import ir
from flydsl._mlir.dialects import vector as _dialect
from flydsl.compat.keywords import also_taking
from flydsl.expr.numeric import Index
from flydsl.expr.values.conversion import as_ir_value
from flydsl.expr.values.vector import ReductionOp, Vector, empty_like, full, full_like, ones_like, zeros_like
from flydsl.trace.builder import location

__all__ = [
    "ReductionOp", "Vector", "empty_like", "extract", "from_elements", "full", "full_like", "load", "ones_like",
    "store", "zeros_like",
]  # fmt: skip

# The parameters that MLIR has renamed since, by builder.
_ALIASES = {
    "bitcast": {"result_type": "result"}, "broadcast": {"vector": "result"}, "reduction": {"dest": "result"},
    "create_mask": {"operands_": "mask_dim_sizes"}, "transfer_read": {"vector": "result"},
}  # fmt: skip


def _indices(indices: Sequence[Any]) -> list[Any]:
    return [Index(each).ir_value() for each in indices]


def from_elements(dest: ir.Type, elements: Sequence[Any], **where: Any) -> Vector:
    return Vector.from_elements(elements, dest.element_type)


def extract(vector: Any, static_position: Any = None, dynamic_position: Any = None, **where: Any) -> Any:
    """A lane, as a raw value."""
    dynamic = _indices(dynamic_position or ())
    static = list(static_position or ())
    static += [ir.ShapedType.get_dynamic_size()] * (len(dynamic) - static.count(ir.ShapedType.get_dynamic_size()))
    return _dialect.extract(as_ir_value(vector), dynamic, static, loc=location())


@also_taking(result="result_type", base="memref")
def load(result_type: ir.Type, memref: Any, indices: Sequence[Any], **options: Any) -> Any:
    return _dialect.load(result_type, memref, _indices(indices), **{"loc": location(), **options})


load_op = load


def store(value: Any, memref: Any, indices: Sequence[Any], **options: Any) -> None:
    _dialect.store(as_ir_value(value), memref, _indices(indices), **{"loc": location(), **options})


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    found = getattr(_dialect, name)
    if not inspect.isfunction(found):
        return found

    @functools.wraps(found)
    def build(*args: Any, **kwargs: Any) -> Any:
        given = {key: as_ir_value(value, keep_static=True) for key, value in kwargs.items()}
        return found(*as_ir_value(args, keep_static=True), **{"loc": location(), **given})

    return also_taking(**_ALIASES.get(name, {}))(build)
