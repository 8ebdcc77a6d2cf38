"""What a thread brings to a collective: one item, or a run of them.

What is packed has the form that the caller gave, which only the signature of each collective can tell.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from flydsl._mlir import ir
from flydsl.expr._composite import Composite
from flydsl.expr.values.aliases import IntLike
from flydsl.expr.values.numeric import Int32, Integer, Numeric, as_numeric, known_integer, literal_dtype, scalar_dtype
from flydsl.expr.values.vector import Vector, VectorAlias
from flydsl.extension.coop._types import Element, Given, Item, Value


def like(example: Item, value: Element) -> Item:
    """A value in the type of another."""
    if isinstance(example, Vector):
        return value.to(example.dtype) if isinstance(value, Vector) else Vector.filled_like(example, value)
    return type(example)(value) if isinstance(example, Numeric) else value


def as_item(value: Given, dtype: type | None) -> Item:
    """A value as a `dtype`, or with none, in the type that it has."""
    if dtype is not None and hasattr(dtype, "__coerce__"):
        return dtype.__coerce__(value)
    return as_numeric(value) if scalar_dtype(value) else cast(Item, value)


def type_of(item: Item) -> type:
    """An item's type, as it is written in brackets."""
    return VectorAlias(item.dtype, item.shape) if isinstance(item, Vector) else type(item)


def has_type(value: Element, dtype: type) -> bool:
    """Whether a value is a `dtype`, or a Python number that may stand for one."""
    if issubclass(dtype, Numeric):
        if literal := literal_dtype(value):
            return dtype.is_float or literal.is_integer
        return value.type == dtype.ir_type if isinstance(value, ir.Value) else type(value) is dtype
    if issubclass(dtype, Composite) and isinstance(value, Composite):
        return isinstance(value, dtype) or value.__dsl_type_identity__ == dtype.__dsl_type_identity__
    return isinstance(value, Vector) and type_of(value) is dtype


def pack(items: Sequence[Element]) -> Any:
    """A run as it is handed back: numbers in a vector, anything else in a tuple."""
    return Vector.from_elements(items) if isinstance(items[0], Numeric) else tuple(items)


class Items:
    """A thread's run of consecutive items: a list or a vector, unless the item type is itself a vector."""

    def __init__(self, value: Value, dtype: type | None = None, *, converts: bool = True) -> None:
        is_item = isinstance(dtype, type) and issubclass(dtype, Vector)
        self.is_run = isinstance(value, (list, tuple)) or (isinstance(value, Vector) and not is_item)
        given = list(cast(Sequence[Given], value if self.is_run else [value]))
        for each in () if converts else given:
            if dtype is not None and not has_type(each, dtype):
                raise TypeError(
                    f"these items must be of {dtype.__name__}, but one is {each!r}. Convert it, or name its type in "
                    "the brackets."
                )
        self.values: list[Element] = [as_item(each, dtype) for each in given]
        if not self.values:
            raise ValueError("a collective needs at least one item from each thread.")
        self.first = self.values[0]
        if isinstance(self.first, ir.Value) and not isinstance(self.first, Vector):
            raise TypeError(f"a collective takes numbers, vectors and structs, not a value of type {self.first.type}.")

    def packed(self, results: Sequence[Item]) -> Any:
        """One result for each item, in the form that the items had."""
        return pack(results) if self.is_run else results[0]


def integer(value: Given, name: str) -> Integer:
    """An argument that must be a whole number, known or not."""
    number = as_item(value, None)
    if not isinstance(number, Integer):
        raise TypeError(f"`{name}` must be an integer, not {value!r}.")
    return number


def integers(value: Value, name: str, count: int) -> list[Integer]:
    """An argument that has a whole number for each of a thread's items."""
    numbers = [integer(each, name) for each in Items(value).values]
    if len(numbers) != count:
        raise ValueError(f"`{name}` needs a number for each of a thread's {count} items, but has {len(numbers)}.")
    return numbers


def known_int(value: object, name: str, least: int, most: int | None = None) -> int:
    """An argument that shapes the code."""
    number = known_integer(value)
    if number is None:
        raise TypeError(f"`{name}` must be an int that is known at compile time, not {value!r}.")
    if number < least or (most is not None and number > most):
        raise ValueError(f"`{name}` is from {least} {'up' if most is None else f'to {most}'}, not {number}.")
    return number


def known_flag(value: object, name: str) -> bool:
    """An option that shapes the code."""
    if known_integer(value) not in (0, 1):
        raise TypeError(f"`{name}` must be True or False, known at compile time, not {value!r}.")
    return bool(value)


def valid_count(valid_items: IntLike | None, most: int, name: str = "valid_items") -> Int32 | None:
    """A number of threads or of items as an Int32, or None if all `most` of them count."""
    count = Int32(most if valid_items is None else valid_items)
    if count.is_static() and known_int(count, name, 0, most) == most:
        return None
    return count


def packed_columns(columns: Sequence[Items], results: Sequence[Sequence[Item]]) -> Any:
    """What a sort hands back: its keys, or a pair of its keys and its values."""
    keys, *values = (column.packed(result) for column, result in zip(columns, results, strict=True))
    return (keys, values[0]) if values else keys
