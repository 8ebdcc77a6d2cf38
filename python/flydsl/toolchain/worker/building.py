"""Makes operations by name. A worker does without the dialects' Python builders, which are slow to import."""

from __future__ import annotations

from typing import Any

from flydsl._mlir import ir


class Refusal(Exception):
    """Input that cannot be compiled, or that the provider would compile wrongly."""

    def __init__(self, operation: Any, message: str) -> None:
        super().__init__(message)
        self.location = operation.location


def body(operation: Any) -> Any:
    return operation.regions[0].blocks[0]


def attribute(operation: Any, name: str) -> Any:
    """Return an attribute, or None."""
    return operation.attributes[name] if name in operation.attributes else None  # noqa: SIM401


def pop_attribute(operation: Any, name: str) -> Any:
    value = attribute(operation, name)
    if value is not None:
        del operation.attributes[name]
    return value


def create(name: str, results: list[Any], *operands: Any, **attributes: Any) -> Any:
    """Insert an operation. Types and attributes may be given as text; an attribute that is None is left out."""
    types = [ir.Type.parse(result) if isinstance(result, str) else result for result in results]
    parsed = {k: ir.Attribute.parse(v) if isinstance(v, str) else v for k, v in attributes.items() if v is not None}
    return ir.Operation.create(name, results=types, operands=list(operands), attributes=parsed)


def emit(name: str, result: Any, *operands: Any, **attributes: Any) -> Any:
    """Insert an operation that has one result, and return that."""
    return create(name, [result], *operands, **attributes).result


def element(value_type: Any) -> Any:
    return value_type.element_type if isinstance(value_type, ir.VectorType) else value_type


def like(value_type: Any, element_name: str) -> Any:
    """Return the type with the shape of `value_type` and another element."""
    scalar = ir.Type.parse(element_name)
    return ir.VectorType.get(value_type.shape, scalar) if isinstance(value_type, ir.VectorType) else scalar


def constant(value_type: Any, number: int | float) -> Any:
    text = f"dense<{number}>" if isinstance(value_type, ir.VectorType) else number
    return emit("arith.constant", value_type, value=f"{text} : {value_type}")


def binary(name: str, left: Any, right: Any) -> Any:
    """Apply an `arith` operation. `right` may be a Python number."""
    return emit(f"arith.{name}", left.type, left, right if isinstance(right, ir.Value) else constant(left.type, right))


_PREDICATES = {
    "eq": ("cmpi", 0),
    "ne": ("cmpi", 1),
    "slt": ("cmpi", 2),
    "ult": ("cmpi", 6),
    "ogt": ("cmpf", 2),
    "olt": ("cmpf", 4),
}


def compare(predicate: str, left: Any, right: Any) -> Any:
    name, number = _PREDICATES[predicate]
    right = right if isinstance(right, ir.Value) else constant(left.type, right)
    return emit(f"arith.{name}", like(left.type, "i1"), left, right, predicate=f"{number} : i64")


def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    return emit("arith.select", if_true.type, condition, if_true, if_false)
