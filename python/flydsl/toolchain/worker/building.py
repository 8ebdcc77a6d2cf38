"""Makes operations by name. A worker does without the dialects' Python builders, which are slow to import."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from flydsl._mlir import ir

Operand: TypeAlias = "ir.Value | float"
"""A value, or a Python number that becomes a constant."""
Replacement: TypeAlias = "ir.Value | list[ir.Value] | None"
"""What a rule returns: the values that replace its operation's results, or None to keep the operation."""


class Refusal(Exception):
    """Input that cannot be compiled, or that the provider would compile wrongly."""

    def __init__(self, operation: ir.Operation, message: str) -> None:
        super().__init__(message)
        self.location = operation.location


def body(operation: ir.Operation) -> ir.Block:
    """Return the first block of an operation's first region."""
    return operation.regions[0].blocks[0]


def find(root: ir.Operation, wanted: Callable[[ir.Operation], object]) -> list[ir.Operation]:
    """Return the wanted operations below `root`, each before those that it holds."""
    found = []

    def visit(operation: ir.Operation) -> ir.WalkResult:
        if wanted(operation):
            found.append(operation)
        return ir.WalkResult.ADVANCE

    root.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found


def rewrite(operation: ir.Operation, rule: Callable[[ir.Operation], Replacement]) -> None:
    """Let `rule` build in front of an operation. What it returns replaces the operation, unless that is None."""
    with ir.InsertionPoint(operation), operation.location:
        values = rule(operation)
    if values is not None:
        for old, new in zip(operation.results, [values] if isinstance(values, ir.Value) else values, strict=True):
            old.replace_all_uses_with(new)
        operation.erase()


def enclosing_function(operation: ir.Operation) -> ir.Operation:
    """Return the function that an operation stands in."""
    while not operation.name.endswith(".func"):
        operation = operation.parent
    return operation


def types_of(operation: ir.Operation) -> list[ir.Type]:
    """Return the types of the operands, and then those of the results."""
    return [value.type for value in (*operation.operands, *operation.results)]


def attributes_of(operation: ir.Operation) -> dict[str, ir.Attribute]:
    """Return all attributes, by name."""
    return {name: operation.attributes[name] for name in operation.attributes}


def attribute(operation: ir.Operation, name: str) -> ir.Attribute | None:
    """Return an attribute, or None."""
    return operation.attributes[name] if name in operation.attributes else None  # noqa: SIM401


def pop_attribute(operation: ir.Operation, name: str) -> ir.Attribute | None:
    """Remove an attribute and return it, or None."""
    value = attribute(operation, name)
    if value is not None:
        del operation.attributes[name]
    return value


def create(
    name: str, results: Sequence[ir.Type | str], *operands: ir.Value, **attributes: ir.Attribute | str | None
) -> ir.Operation:
    """Insert an operation. Types and attributes may be given as text; an attribute that is None is left out."""
    types = [ir.Type.parse(result) if isinstance(result, str) else result for result in results]
    parsed = {k: ir.Attribute.parse(v) if isinstance(v, str) else v for k, v in attributes.items() if v is not None}
    return ir.Operation.create(name, results=types, operands=list(operands), attributes=parsed)


def emit(name: str, result: ir.Type | str, *operands: ir.Value, **attributes: ir.Attribute | str | None) -> ir.Value:
    """Insert an operation that has one result, and return that."""
    return create(name, [result], *operands, **attributes).result


def intrinsic(name: str, result: ir.Type | str, *operands: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic that has a result."""
    sizes = {"op_bundle_sizes": "array<i32>", "operandSegmentSizes": f"array<i32: {len(operands)}, 0>"}
    return emit("llvm.call_intrinsic", result, *operands, intrin=f'"{name}"', **sizes)


def element(value_type: ir.Type) -> str:
    """Return the name of a scalar type, or of a vector's element."""
    return str(value_type.element_type if isinstance(value_type, ir.VectorType) else value_type)


def like(value_type: ir.Type, element_name: str) -> ir.Type:
    """Return the type with the shape of `value_type` and another element."""
    scalar = ir.Type.parse(element_name)
    return ir.VectorType.get(value_type.shape, scalar) if isinstance(value_type, ir.VectorType) else scalar


def cast(name: str, value: ir.Value, element_name: str) -> ir.Value:
    """Apply an `arith` conversion, unless the value has that element type already."""
    if element(value.type) == element_name:
        return value
    return emit(f"arith.{name}", like(value.type, element_name), value)


def constant(value_type: ir.Type, number: int | float) -> ir.Value:
    """Make a scalar, or a vector that has `number` in each lane."""
    text = f"{number:.17e}" if isinstance(number, float) else str(number)
    text = f"dense<{text}>" if isinstance(value_type, ir.VectorType) else text
    return emit("arith.constant", value_type, value=f"{text} : {value_type}")


def _values(*operands: Operand) -> list[ir.Value]:
    """Turn the Python numbers among `operands` into constants of the other operands' type."""
    kind = next(operand.type for operand in operands if isinstance(operand, ir.Value))
    return [operand if isinstance(operand, ir.Value) else constant(kind, operand) for operand in operands]


def binary(name: str, left: Operand, right: Operand) -> ir.Value:
    """Apply an `arith` operation. Here and below, one operand may be a Python number."""
    left, right = _values(left, right)
    return emit(f"arith.{name}", left.type, left, right)


_PREDICATES = {"eq": 0, "slt": 2, "sge": 5, "ult": 6, "ugt": 8}


def compare(predicate: str, left: Operand, right: Operand) -> ir.Value:
    """Compare integers, by one of `_PREDICATES`."""
    left, right = _values(left, right)
    return emit("arith.cmpi", like(left.type, "i1"), left, right, predicate=f"{_PREDICATES[predicate]} : i64")


def select(condition: ir.Value, if_true: Operand, if_false: Operand) -> ir.Value:
    """Choose between two operands, lane by lane."""
    if_true, if_false = _values(if_true, if_false)
    return emit("arith.select", if_true.type, condition, if_true, if_false)


def lane(vector: ir.Value, index: int) -> ir.Value:
    """Return one element of a vector."""
    return emit("vector.extract", vector.type.element_type, vector, static_position=ir.DenseI64ArrayAttr.get([index]))


def by_lane(function: Callable[..., ir.Value], operands: Sequence[ir.Value]) -> ir.Value:
    """Apply a function of scalars to scalars or to vectors. Its result has the type of its first operand."""
    kind = operands[0].type
    if not isinstance(kind, ir.VectorType):
        return function(*operands)
    lanes = [function(*(lane(operand, index) for operand in operands)) for index in range(kind.shape[0])]
    return emit("vector.from_elements", kind, *lanes)
