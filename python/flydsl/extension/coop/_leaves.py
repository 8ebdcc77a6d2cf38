"""An item as the numbers that it is made of: a vector's lanes, and a struct's fields at any depth."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from flydsl.expr._composite import Composite, is_struct_type, unaligned
from flydsl.expr.values.numeric import DTYPES, Numeric, as_numeric, scalar_dtype
from flydsl.expr.values.vector import Vector, count_lanes
from flydsl.extension.coop._types import Element, Given, Item


def leaf_types(dtype: type) -> list[type[Numeric]]:
    """The types of the numbers in a `dtype`."""
    dtype = unaligned(dtype)
    if dtype in DTYPES:
        return [dtype]
    if alias := getattr(dtype, "_alias", None):
        return [alias[0]] * count_lanes(alias[1])
    if issubclass(dtype, Composite) and is_struct_type(dtype):
        fields = dtype._stored_fields()
        if len(fields) + len(dtype._constants) == len(dtype.__dsl_field_defs__):
            return [leaf for _, kind in fields for leaf in leaf_types(kind)]
    raise TypeError(
        f"items of {dtype.__name__} cannot be moved. Use a type such as fx.Float32 or fx.Float32x4, or a struct of "
        "those. For a struct with a Constexpr field, use type(a_value)."
    )


def leaves(item: Element) -> list[Numeric]:
    """The numbers in an item."""
    if isinstance(item, Composite):
        return [leaf for part in item._run_time_values() for leaf in leaves(part)]
    return list(item) if isinstance(item, Vector) else [as_numeric(item)]


def from_leaves(dtype: type, numbers: Iterator[Numeric]) -> Item:
    """A `dtype`, made of the next so many numbers, which are converted."""
    dtype = unaligned(dtype)
    if issubclass(dtype, Composite):
        return dtype._of(dtype._constants | {name: from_leaves(kind, numbers) for name, kind in dtype._stored_fields()})
    parts = [kind(next(numbers)) for kind in leaf_types(dtype)]
    return dtype(parts) if issubclass(dtype, Vector) else parts[0]


def converted(item: Given, dtype: type) -> Item:
    """An item as another type of as many numbers."""
    numbers, wanted = leaves(item), len(leaf_types(dtype))
    if len(numbers) != wanted:
        raise TypeError(f"{item!r} cannot become a {dtype.__name__}: it has {len(numbers)} numbers, not {wanted}.")
    return from_leaves(dtype, iter(numbers))


def filled(value: Element, dtype: type) -> Item:
    """A stand-in for a missing item. One number goes to all lanes and fields."""
    if scalar_dtype(value):
        return from_leaves(dtype, itertools.repeat(value))
    return converted(value, dtype)
