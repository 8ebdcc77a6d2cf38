"""How reductions and scans combine two items."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from flydsl.compiler.control.convert import callee
from flydsl.expr import arith
from flydsl.expr.numeric import Boolean, Numeric
from flydsl.expr.values.aliases import BoolLike
from flydsl.expr.values.elementwise import select
from flydsl.expr.values.vector import ReductionOp, Vector
from flydsl.extension.coop._items import like
from flydsl.extension.coop._types import Element, Given, Item, Op

Combine: TypeAlias = Callable[[Element, Element], Given]

_ON_NUMBERS: dict[ReductionOp, Combine] = {
    ReductionOp.ADD: operator.add,
    ReductionOp.MUL: operator.mul,
    ReductionOp.MAX: arith.max,
    ReductionOp.MIN: arith.min,
}
_ON_BOOLEANS: dict[ReductionOp, Combine] = {
    ReductionOp.ADD: operator.or_,
    ReductionOp.MUL: operator.and_,
    ReductionOp.MAX: operator.or_,
    ReductionOp.MIN: operator.and_,
}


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

    function: Combine
    identity: Element  # None if it is not known
    is_built_in: bool  # then the order of the operands does not matter either

    @staticmethod
    def of(op: Op[Element], example: Item, identity: Given | None = None) -> Operator:
        if isinstance(op, Operator):
            return op
        if isinstance(op, ReductionOp) and isinstance(example, (Numeric, Vector)):
            function = (_ON_BOOLEANS if example.dtype is Boolean else _ON_NUMBERS)[op]
            return Operator(function, like(example, _neutral(op, example.dtype)), is_built_in=True)
        if not (callable(op) or isinstance(op, ReductionOp)):
            raise TypeError(f"`op` is a member of fx.ReductionOp or a function of two values, not {op!r}.")
        function = _ON_NUMBERS[op] if isinstance(op, ReductionOp) else callee(op)
        if identity is None and (identity_of := getattr(op, "identity", None)):
            identity = identity_of(type(example))
        return Operator(function, None if identity is None else like(example, identity), is_built_in=False)

    def __call__(self, earlier: Item, later: Item) -> Item:
        return like(later, self.function(earlier, later))

    def fold(self, values: Sequence[Item]) -> Item:
        return functools.reduce(self, values)

    def after(self, prefix: Prefix, value: Item) -> Item:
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

    def scan(self, prefix: Prefix, values: Sequence[Item]) -> tuple[list[Item], list[Item]]:
        """The inclusive and the exclusive scan of a run. An item with nothing before it keeps its own value."""
        start = values[0] if self.identity is None else self.identity
        if prefix.exists is not False:
            start = prefix.value if prefix.exists is True else select(prefix.exists, prefix.value, start)
        inclusive = [self.after(prefix, values[0])]
        for value in values[1:]:
            inclusive.append(self(inclusive[-1], value))
        return inclusive, [start, *inclusive[:-1]]


@dataclass(frozen=True)
class Prefix:
    """Everything before some item, combined. Without an identity, the first thread has none."""

    value: Element = None  # unless it is known not to exist
    exists: BoolLike = True

    @staticmethod
    def given(init: Given | None, example: Item) -> Prefix:
        return Prefix(exists=False) if init is None else Prefix(like(example, init))
