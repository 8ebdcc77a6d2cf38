"""The bridge between the language's integers and the layout algebra's."""

from __future__ import annotations

from flydsl._mlir import ir
from flydsl.expr.values.numeric import Int32, Int64, Integer, as_numeric
from flydsl.layout import Dynamic
from flydsl.trace.builder import constant, int_type, pure

_OPERATIONS = {
    "add": "arith.addi", "sub": "arith.subi", "mul": "arith.muli", "min": "arith.minsi", "and": "arith.andi",
    "xor": "arith.xori", "shl": "arith.shli", "shr": "arith.shrsi", "div": "arith.divsi", "mod": "arith.remsi",
}  # fmt: skip
_PREDICATES = {"eq": "0 : i64", "lt": "2 : i64"}


def entry_value(entry: int | Dynamic, width: int) -> ir.Value:
    """An integer of the algebra as an MLIR value of that many bits."""
    if isinstance(entry, int):
        return constant(entry, int_type(width))
    if entry.width == width:
        return entry.value
    return pure("arith.extsi" if entry.width < width else "arith.trunci", (entry.value,), int_type(width))


class _Instructions:
    def apply(self, op: str, width: int, *operands: int | Dynamic) -> ir.Value:
        values = [entry_value(operand, width) for operand in operands]
        if op in _PREDICATES:
            truth = pure("arith.cmpi", values, int_type(1), predicate=_PREDICATES[op])
            return pure("arith.extui", (truth,), int_type(width))
        return pure(_OPERATIONS[op], values, int_type(width))


INSTRUCTIONS = _Instructions()


def dynamic(value: ir.Value, divisor: int = 1) -> Dynamic:
    """Hand an i32 or i64 value to the algebra."""
    return Dynamic(value, value.type.width, divisor, INSTRUCTIONS)


def as_entry(number: object) -> int | Dynamic:
    """Any integer of the language as an integer of the algebra."""
    if type(number) is int or isinstance(number, Dynamic):
        return number
    scalar = as_numeric(number)
    if not type(scalar).is_integer:
        raise TypeError(f"shapes, strides and offsets are integers, not {type(scalar)}. Convert with fx.Int32(x).")
    if scalar.is_static():
        return int(scalar.value)
    return dynamic((Int64 if scalar.width > 32 else Int32)(scalar).value)


def entry_number(entry: int | Dynamic) -> int | Integer:
    """An integer of the algebra as users get it: a Python int if it is known, else an Int32 or an Int64."""
    if not isinstance(entry, Dynamic):
        return entry
    kind: type[Integer] = Int64 if entry.width == 64 else Int32
    return kind._holding(entry.value)
