"""What the sorts of a group of lanes share."""

from __future__ import annotations

from typing import ClassVar, overload

from flydsl.expr.values.aliases import IntLike
from flydsl.extension.coop._collective import WarpTile
from flydsl.extension.coop._items import packed_columns, valid_count
from flydsl.extension.coop._network import sort_blocked, sort_striped
from flydsl.extension.coop._order import Order
from flydsl.extension.coop._types import Cargo, Compare, Held, Holding, Shared, Value


class WarpSort(WarpTile):
    """Its `dtype` is that of the keys, or a pair of types for keys and values."""

    _takes_pair = True
    _is_striped: ClassVar[bool]  # and then it need not be stable

    @overload
    @classmethod
    def sort(
        cls, keys: Holding[Held], values: None = ..., *, compare_op: Compare | None = ...,
        valid_items: IntLike | None = ..., storage: Shared | None = ...,
    ) -> Held: ...  # fmt: skip
    @overload
    @classmethod
    def sort(
        cls, keys: Holding[Held], values: Holding[Cargo], *, compare_op: Compare | None = ...,
        valid_items: IntLike | None = ..., storage: Shared | None = ...,
    ) -> tuple[Held, Cargo]: ...  # fmt: skip
    @overload
    @classmethod
    def sort(
        cls, keys: Value, values: Value | None = ..., *, compare_op: Compare | None = ...,
        valid_items: IntLike | None = ..., storage: Shared | None = ...,
    ) -> Value | tuple[Value, Value]: ...  # fmt: skip
    @classmethod
    def sort(
        cls, keys: Value, values: Value | None = None, *, compare_op: Compare | None = None,
        valid_items: IntLike | None = None, storage: Shared | None = None,
    ) -> Value | tuple[Value, Value]:  # fmt: skip
        """The sorted keys, and the values if there are any. Only the first `valid_items` items take part.

        `compare_op(a, b)` tells whether `a` goes before `b`. Without it, numbers rise.
        """
        if values is None and cls.value_dtype is not None:
            raise TypeError(f"{cls.__name__} was given a type for values, so it needs `values`.")
        columns, group = cls._columns(keys, values), cls._group()
        given = [column.values for column in columns]
        count = len(given[0])
        valid = valid_count(valid_items, group.size * count)
        order = Order.of(given[0][0], compare_op, valid, is_stable=not cls._is_striped)
        places, network = (
            (group.striped(count), sort_striped) if cls._is_striped else (group.blocked(count), sort_blocked)
        )
        found = order.columns(network(cls._all_lanes(), order, order.entries(given, places)))
        return packed_columns(columns, order.with_the_rest(found, given, places))
