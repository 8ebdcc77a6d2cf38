"""What a thread brings to a collective: one item, or a run of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias, cast

from flydsl._mlir import ir
from flydsl.expr._composite import Composite
from flydsl.expr._vector import Vector
from flydsl.expr.numeric import Boolean, Int32, Integer, Numeric, as_numeric, scalar_dtype

Item: TypeAlias = Numeric | Vector | Composite
Given: TypeAlias = Item | float  # an item, or a Python number that stands for one
Value: TypeAlias = Given | Sequence[Given]  # one item or a run
Int: TypeAlias = Integer | int
Flag: TypeAlias = Boolean | bool


def like(example: Item, value: Given) -> Item:
    """A value in the type of another."""
    if isinstance(example, Vector):
        return value.to(example.dtype) if isinstance(value, Vector) else Vector.filled_like(example, value)
    return type(example)(value) if isinstance(example, Numeric) else cast(Item, value)


def as_item(value: Given, dtype: type | None) -> Item:
    """A value as a `dtype`, or with none, in the type that it has."""
    if dtype is not None and hasattr(dtype, "__coerce__"):
        return dtype.__coerce__(value)
    return as_numeric(value) if scalar_dtype(value) else cast(Item, value)


def pack(items: Sequence[Item]) -> Value:
    """A run as it is handed back: numbers in a vector, anything else in a tuple."""
    return Vector.from_elements(items) if isinstance(items[0], Numeric) else tuple(items)


class Items:
    """A thread's run of consecutive items: a list or a vector, unless the item type is itself a vector."""

    def __init__(self, value: Value, dtype: type | None = None) -> None:
        is_item = isinstance(dtype, type) and issubclass(dtype, Vector)
        self.is_run = isinstance(value, (list, tuple)) or (isinstance(value, Vector) and not is_item)
        self.given = list(cast(Sequence[Given], value if self.is_run else [value]))
        self.values = [as_item(each, dtype) for each in self.given]
        if not self.values:
            raise ValueError("a collective needs at least one item from each thread.")
        self.first = self.values[0]
        if isinstance(self.first, ir.Value) and not isinstance(self.first, Vector):
            raise TypeError(f"a collective takes numbers, vectors and structs, not a value of type {self.first.type}.")

    def packed(self, results: Sequence[Item]) -> Value:
        """One result for each item, in the form that the items had."""
        return pack(results) if self.is_run else results[0]


def valid_count(valid_items: Int | None, most: int) -> Int32 | None:
    """`valid_items` as an Int32, or None if every thread counts."""
    count = Int32(most if valid_items is None else valid_items)
    if count.is_static() and not 0 <= count.value <= most:
        raise ValueError(f"`valid_items` counts threads, so it is from 0 to {most}, not {count}.")
    return None if count.is_static() and count.value == most else count
