"""A stable sort of a block's tile by comparing keys."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import overload

from flydsl.expr import arith
from flydsl.expr._composite import Struct
from flydsl.expr._storage import Array
from flydsl.expr.numeric import Int32
from flydsl.expr.values.aliases import IntLike
from flydsl.expr.values.elementwise import select
from flydsl.extension.coop._collective import BlockTile
from flydsl.extension.coop._group import Group
from flydsl.extension.coop._items import packed_columns, type_of, valid_count
from flydsl.extension.coop._lanes import Lanes
from flydsl.extension.coop._leaves import filled
from flydsl.extension.coop._network import sort_blocked
from flydsl.extension.coop._order import Order
from flydsl.extension.coop._slots import Slots, bisect, bytes_type, exchange_all
from flydsl.extension.coop._types import Cargo, Compare, Given, Held, Holding, Item, Shared, Value
from flydsl.extension.coop.block._scanning import tile_bytes


class BlockMergeSortAlgorithm(enum.Enum):
    """The one way: each wave sorts in registers, and the waves' runs are merged in LDS."""

    MERGE = "merge"
    Merge = MERGE


def _merged(
    group: Group, slots: Slots, order: Order, keys: Sequence[Item], places: Sequence[Int32], waves: int
) -> list[Int32]:
    """The keys' places once each two runs, of so many waves, are one. A key counts those before it in the other run."""
    wave_items = len(keys) * group.width
    run, is_later = waves * wave_items, (group.wave & waves) != 0
    other = ((group.wave & -waves) ^ waves) * wave_items
    is_exact = slots.is_whole and slots.tile % (2 * run) == 0
    found = [place - select(is_later, run, 0) for place in places]
    for window in slots.windows(group):
        slots.put(window, places, keys)
        group.sync()
        start, end = (arith.min(arith.max(at - window.start, 0), len(window)) for at in (other, other + run))
        start, limit = (other, None) if is_exact else (start, end)
        most, last = min(run, len(window)), len(window) - 1
        for at, (key, place) in enumerate(zip(keys, places, strict=True)):
            precedes = order.precedes_key(key, place, is_later)
            stop = bisect(lambda index: precedes(slots[index], index + window.start), start, most, limit, last)
            found[at] += stop - start
    return found


def sort_block(
    group: Group, lanes: Lanes, memory: Array, order: Order, columns: Sequence[Sequence[Item]]
) -> list[list[Item]]:
    """Sort blocked keys and values. While runs merge, the items stay in their threads, and only their places change."""
    places = blocked = group.blocked(len(columns[0]))
    entries = sort_blocked(lanes, order, order.entries(columns, blocked))
    if group.size == group.width:
        return order.columns(entries)
    keys = [entry.key for entry in entries]
    slots = Slots(memory, type_of(keys[0]), group.size * len(keys))
    for step in range((group.size // group.width - 1).bit_length()):
        if step:
            group.sync()
        places = _merged(group, slots, order, keys, places, 1 << step)
    return exchange_all(group, memory, order.columns(entries), places, blocked)


class BlockMergeSort(BlockTile):
    """`BlockMergeSort[dtype, block_size, items_per_thread](keys, values, storage=...)` sorts a blocked tile.

    `dtype` is that of the keys, or a pair of types for keys and values.
    """

    algorithm = BlockMergeSortAlgorithm.MERGE

    _takes_pair = True

    @classmethod
    def _storage_type(cls) -> type:
        return Struct["slots" : bytes_type(tile_bytes(cls._tile(), cls.dtype, cls.value_dtype))]

    @overload
    def __new__(  # type: ignore[misc]
        cls, keys: Holding[Held], values: None = ..., *, storage: Shared, descending: bool = ...,
        compare_op: Compare | None = ..., valid_items: IntLike | None = ..., oob_default: Given | None = ...,
    ) -> Held: ...  # fmt: skip
    @overload
    def __new__(  # type: ignore[misc]
        cls, keys: Holding[Held], values: Holding[Cargo], *, storage: Shared, descending: bool = ...,
        compare_op: Compare | None = ..., valid_items: IntLike | None = ..., oob_default: Given | None = ...,
    ) -> tuple[Held, Cargo]: ...  # fmt: skip
    def __new__(  # type: ignore[misc]
        cls, keys: Value, values: Value | None = None, *, storage: Shared, descending: bool = False,
        compare_op: Compare | None = None, valid_items: IntLike | None = None, oob_default: Given | None = None,
    ) -> Value | tuple[Value, Value]:  # fmt: skip
        """The sorted keys, and the values if there are any. Equal keys keep their order.

        `compare_op(a, b)` tells whether `a` goes before `b` in rising order. The items from `valid_items` on stay where
        they are; with an `oob_default`, their keys become that and their values 0.
        """
        group, columns, memory = cls._group(), cls._columns(keys, values), cls._storage(storage)["slots"]
        order = Order.of(columns[0].first, compare_op, valid_count(valid_items, cls._tile()), descending=descending)
        rest = [column.values for column in columns]
        found = sort_block(group, cls._lanes(), memory, order, rest)
        if oob_default is not None:
            fills = zip((oob_default, 0), columns, strict=False)
            rest = [[filled(fill, type_of(column.first))] * cls.items_per_thread for fill, column in fills]
        return packed_columns(columns, order.with_the_rest(found, rest, group.blocked(cls.items_per_thread)))

    sort = stable_sort = classmethod(__new__)
    """The same as calling the class."""
