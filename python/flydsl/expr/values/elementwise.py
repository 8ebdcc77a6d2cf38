"""Bringing any mix of literals, scalars, raw values and vectors to one type, for functions of several operands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from flydsl._mlir import ir
from flydsl.expr.values.aliases import BoolLike, Value
from flydsl.expr.values.arith_value import as_result
from flydsl.expr.values.literals import has_bits_of
from flydsl.expr.values.numeric import Boolean, Numeric, as_numeric, common_type, converted, literal_dtype, scalar_dtype
from flydsl.expr.values.skeleton import Mismatch, describe, unify
from flydsl.expr.values.vector import Shape, Vector, as_vector, broadcast_shapes, count_lanes, flattened
from flydsl.trace.builder import emit


@dataclass(frozen=True)
class Common:
    """The element type and shape (None for scalars) that some operands share."""

    dtype: type[Numeric]
    shape: Shape | None
    raw: bool = False

    def convert(self, operand: object) -> ir.Value:
        """An operand as an MLIR value of this type and shape."""
        if self.shape is None:
            return converted(operand, self.dtype).ir_value()
        vector = as_vector(operand)
        if vector is None:
            return Vector.filled(self.shape, converted(operand, self.dtype), self.dtype)
        vector = vector.to(self.dtype)
        return (
            vector.reshape(self.shape) if vector.numel == count_lanes(self.shape) else vector.broadcast_to(self.shape)
        )

    def wrap(self, value: ir.Value, dtype: type[Numeric] | None = None) -> Value:
        """A result, in the form that the operands had."""
        dtype = dtype or self.dtype
        if self.shape is not None:
            return Vector(value, self.shape, dtype)
        return as_result(value, dtype) if self.raw else dtype._holding(value)

    def as_raw(self) -> Common:
        """For the results of MLIR's own operations, which have no shape."""
        return Common(self.dtype, self.shape and flattened(self.shape), raw=True)


def dtype_of(operand: object, function: str) -> type[Numeric]:
    vector = as_vector(operand)
    dtype = scalar_dtype(operand) if vector is None else vector.dtype
    if dtype is None:
        raise TypeError(f"{function} takes numbers and vectors, not {type(operand).__name__} {operand!r}.")
    return dtype


def _common_shape(operands: Sequence[object], broadcasts: bool) -> Shape | None:
    vectors = [vector for vector in map(as_vector, operands) if vector is not None]
    if not broadcasts and len(vectors) == len(operands) and len({vector.numel for vector in vectors}) == 1:
        return vectors[0].shape
    return reduce(broadcast_shapes, (vector.shape for vector in vectors)) if vectors else None


def common(operands: Sequence[Any], function: str, *, literals_adapt: bool = False, broadcasts: bool = False) -> Common:
    """Promote operands. With `literals_adapt`, a Python number widens only a type that would lose it.

    Vectors of one length are paired lane by lane, unless `broadcasts` asks for the operators' rule.
    """
    typed = [operand for operand in operands if not literal_dtype(operand)] if literals_adapt else []
    dtype = reduce(common_type, (dtype_of(operand, function) for operand in typed or operands))
    is_alone = all(map(literal_dtype, operands))
    for operand in operands if dtype.is_integer else ():
        own = literal_dtype(operand)
        if own and dtype.is_integer and (own.is_float or is_alone or not has_bits_of(dtype, int(operand))):
            dtype = common_type(dtype, type(as_numeric(operand)))
    raw = not any(isinstance(operand, Numeric) for operand in operands)
    return Common(dtype, _common_shape(operands, broadcasts), raw and literals_adapt)


def _select(condition: Any, true_value: object, false_value: object, both: Common) -> Value:
    mask = as_vector(condition)
    choice = Boolean(condition).ir_value() if mask is None else Common(Boolean, both.shape).convert(mask)
    values = [both.convert(true_value), both.convert(false_value)]
    return both.wrap(emit("arith.select", (choice, *values), values[0].type))


def _is_number(value: object) -> bool:
    return scalar_dtype(value) is not None or as_vector(value) is not None


def _select_parts(condition: Any, true_value: object, false_value: object) -> object:
    """Among pointers, tensors, structs and MLIR's own types: select each part in which the two differ."""
    sides = [describe(true_value), describe(false_value)]
    try:
        skeleton = unify(sides)
    except Mismatch as error:
        raise TypeError("cannot select between {} and {}. Give both sides one type.".format(*error.args)) from None
    choice = Boolean(condition).ir_value()
    pairs = zip(*map(skeleton.flatten, sides), strict=True)
    return skeleton.rebuild(emit("arith.select", (choice, a, b), a.type) for a, b in pairs)


def select(condition: BoolLike | Vector, true_value: object, false_value: object) -> Any:
    """The language's select. Both sides are promoted as an operator's operands are."""
    if not (_is_number(true_value) and _is_number(false_value)):
        return _select_parts(condition, true_value, false_value)
    has_mask = as_vector(condition) is not None
    picks_vector = not has_mask and as_vector(true_value) is not None  # which keeps its type
    both = common((true_value, false_value), "select", literals_adapt=picks_vector)
    if has_mask:
        both = Common(both.dtype, _common_shape((condition, true_value, false_value), broadcasts=True))
    if isinstance(condition, Numeric) and condition.is_static():
        chosen = true_value if condition else false_value
        return converted(chosen, both.dtype) if both.shape is None else both.convert(chosen)
    return _select(condition, true_value, false_value, both)


def select_raw(condition: BoolLike | Vector, true_value: object, false_value: object) -> Any:
    """Select among raw values. A literal takes the type of the other side."""
    if not (_is_number(true_value) and _is_number(false_value)):
        return _select_parts(condition, true_value, false_value)
    both = common((true_value, false_value), "select", literals_adapt=True)
    if as_vector(condition) is not None:
        both = Common(both.dtype, _common_shape((condition, true_value, false_value), broadcasts=False))
    chosen = _select(condition, true_value, false_value, Common(both.dtype, both.shape, raw=True))
    return both.as_raw().wrap(chosen)
