"""The variable of a run-time loop, and what is computed from it."""

from __future__ import annotations

from flydsl._mlir import ir
from flydsl.expr.values import semantics
from flydsl.expr.values.arith_value import ArithValue, compare_identity
from flydsl.expr.values.numeric import Int32, Int64, Numeric, as_numeric, scalar_dtype
from flydsl.expr.values.semantics import OPERATORS, Operator
from flydsl.trace.builder import is_building
from flydsl.trace.hashing import refuse_hashing

_NAMES = {op: name for name, op in OPERATORS.items()}


class Counted(ArithValue):
    """It promotes as a `Numeric` does, yet MLIR's own builders take it, as existing kernels expect."""

    def _same_kind(self, value: ir.Value) -> Counted:
        return Counted(value, self.signed)

    def select(self, true_value: ir.Value, false_value: ir.Value) -> ir.Value:
        chosen = super().select(true_value, false_value)
        is_whole = type(chosen) is ArithValue and scalar_dtype(chosen) in (Int32, Int64)
        return Counted(chosen, chosen.signed) if is_whole else chosen

    def __hash__(self) -> int:
        refuse_hashing(self)
        return ir.Value.__hash__(self)


def _apply(self: Counted, op: Operator, other: object, reflected: bool) -> object:
    if op.symbol in ("==", "!=") and not is_building():
        return compare_identity(self, op, other)
    if scalar_dtype(other) is None or (reflected and isinstance(other, ir.Value)):
        return NotImplemented
    result: Numeric = getattr(as_numeric(self), f"__{'r' * reflected}{_NAMES[op]}__")(other)
    return Counted(result.ir_value(), result.signed)


semantics.define_operators(Counted, _apply)
