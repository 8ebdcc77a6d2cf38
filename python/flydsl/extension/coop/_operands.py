"""What a collective works on: an operator, and the items of one thread."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from flydsl._mlir import ir
from flydsl.compiler.control.convert import callee
from flydsl.expr import arith
from flydsl.expr._elementwise import select
from flydsl.expr._vector import ReductionOp, Vector
from flydsl.expr.numeric import Boolean, Int32, Numeric, as_numeric, scalar_dtype

_ON_NUMBERS: dict[ReductionOp, Callable[[Any, Any], Any]] = {
    ReductionOp.ADD: operator.add,
    ReductionOp.MUL: operator.mul,
    ReductionOp.MAX: arith.max,
    ReductionOp.MIN: arith.min,
}
_ON_BOOLEANS = {
    ReductionOp.ADD: operator.or_,
    ReductionOp.MUL: operator.and_,
    ReductionOp.MAX: operator.or_,
    ReductionOp.MIN: operator.and_,
}


def like(example: Any, value: Any) -> Any:
    """A value in the type of another."""
    if isinstance(example, Vector):
        return value.to(example.dtype) if isinstance(value, Vector) else Vector.filled_like(example, value)
    return type(example)(value) if isinstance(example, Numeric) else value


def _neutral(op: ReductionOp, dtype: type[Numeric]) -> float:
    if op in (ReductionOp.ADD, ReductionOp.MUL):
        return int(op is ReductionOp.MUL)
    if dtype.is_float:
        return math.inf if op is ReductionOp.MIN else -math.inf
    lowest = -(1 << dtype.width - 1) if dtype.signed and dtype is not Boolean else 0
    return lowest + (1 << dtype.width) - 1 if op is ReductionOp.MIN else lowest


@dataclass(frozen=True)
class Operator:
    """An associative way to combine two values, of which the first comes from the lower thread."""

    function: Callable[[Any, Any], Any]
    identity: Any  # None if it is not known
    is_built_in: bool  # then the order of the operands does not matter either

    @staticmethod
    def of(op: Any, example: Any, identity: Any = None) -> Operator:
        if isinstance(op, Operator):
            return op
        if isinstance(op, ReductionOp) and isinstance(example, (Numeric, Vector)):
            function = (_ON_BOOLEANS if example.dtype is Boolean else _ON_NUMBERS)[op]
            return Operator(function, like(example, _neutral(op, example.dtype)), is_built_in=True)
        if not (callable(op) or isinstance(op, ReductionOp)):
            raise TypeError(f"`op` is a member of fx.ReductionOp or a function of two values, not {op!r}.")
        function = _ON_NUMBERS[op] if isinstance(op, ReductionOp) else callee(op)
        if identity is None and hasattr(op, "identity"):
            identity = op.identity(type(example))
        return Operator(function, None if identity is None else like(example, identity), is_built_in=False)

    def __call__(self, earlier: Any, later: Any) -> Any:
        return like(later, self.function(earlier, later))

    def fold(self, values: Sequence[Any]) -> Any:
        return functools.reduce(self, values)

    def after(self, prefix: Prefix, value: Any) -> Any:
        """The value, combined with whatever comes before it."""
        if prefix.exists is False:
            return value
        combined = self(prefix.value, value)
        return combined if prefix.exists is True else select(prefix.exists, combined, value)

    def join(self, earlier: Prefix, later: Prefix) -> Prefix:
        if later.exists is False or earlier.exists is False:
            return earlier if later.exists is False else later
        combined = self.after(earlier, later.value)
        if later.exists is True:
            return Prefix(combined)
        return Prefix(
            select(later.exists, combined, earlier.value), earlier.exists is True or earlier.exists | later.exists
        )


@dataclass(frozen=True)
class Prefix:
    """Everything before some item, combined. Without an identity, the first thread has none."""

    value: Any = None
    exists: Any = True  # or False, or a Boolean

    @staticmethod
    def given(init: Any, example: Any) -> Prefix:
        return Prefix(exists=False) if init is None else Prefix(like(example, init))


def _item(value: Any, dtype: Any) -> Any:
    if dtype is not None and hasattr(dtype, "__coerce__"):
        return dtype.__coerce__(value)
    return as_numeric(value) if scalar_dtype(value) else value


class Items:
    """A thread's run of consecutive items: a list or a vector, unless the item type is itself a vector."""

    def __init__(self, value: Any, dtype: Any = None) -> None:
        is_item = isinstance(dtype, type) and issubclass(dtype, Vector)
        self.is_run = isinstance(value, (list, tuple)) or (isinstance(value, Vector) and not is_item)
        self.values = [_item(each, dtype) for each in (value if self.is_run else (value,))]
        if not self.values:
            raise ValueError("a collective needs at least one item from each thread.")
        self.first = self.values[0]
        if isinstance(self.first, ir.Value) and not isinstance(self.first, Vector):
            raise TypeError(f"a collective takes numbers, vectors and structs, not a value of type {self.first.type}.")

    def packed(self, results: Sequence[Any]) -> Any:
        """One result for each item, in the form that the items had."""
        return pack(results) if self.is_run else results[0]

    def scanned(self, op: Operator, prefix: Prefix) -> tuple[list[Any], list[Any]]:
        """The inclusive and the exclusive scan of the run. An item with nothing before it keeps its own value."""
        start = self.first if op.identity is None else op.identity
        if prefix.exists is not False:
            start = prefix.value if prefix.exists is True else select(prefix.exists, prefix.value, start)
        inclusive = [op.after(prefix, self.first)]
        for value in self.values[1:]:
            inclusive.append(op(inclusive[-1], value))
        return inclusive, [start, *inclusive[:-1]]


def pack(values: Sequence[Any]) -> Any:
    return Vector.from_elements(values) if isinstance(values[0], Numeric) else tuple(values)


def valid_count(valid_items: Any, most: int) -> Any:
    """`valid_items` as an Int32, or None if every thread counts."""
    count = Int32(most if valid_items is None else valid_items)
    if count.is_static() and not 0 <= count.value <= most:
        raise ValueError(f"`valid_items` counts threads, so it is from 0 to {most}, not {count}.")
    return None if count.is_static() and count.value == most else count
