"""Changing which lane holds which item of a group's tile."""

from __future__ import annotations

import enum
from collections.abc import Sequence

from flydsl.expr._checks import check_group
from flydsl.expr._composite import Struct
from flydsl.expr._storage import Empty
from flydsl.expr.numeric import Int32
from flydsl.extension.coop._collective import WarpTile
from flydsl.extension.coop._items import Items, integers
from flydsl.extension.coop._network import can_transpose, to_blocked, to_striped
from flydsl.extension.coop._slots import Slots, bytes_type, size_of
from flydsl.extension.coop._types import Element, Held, Holding, Shared, Value


class WarpExchangeAlgorithm(enum.Enum):
    """SHARED passes the items through LDS. SHUFFLE keeps them in registers, and cannot scatter."""

    SHUFFLE = "shuffle"
    SHARED = "shared"
    Shuffle, Shared = SHUFFLE, SHARED


class WarpExchange(WarpTile):
    """`WarpExchange[dtype, width, items_per_thread]`. With SHARED, each group of lanes needs a `storage` of its own."""

    algorithm = WarpExchangeAlgorithm.SHARED

    @classmethod
    def _storage_type(cls) -> type:
        if cls.algorithm is WarpExchangeAlgorithm.SHARED:
            return Struct["slots" : bytes_type(size_of(cls.dtype) * cls.items_per_thread * cls.warp_threads)]
        if not can_transpose(cls.warp_threads, cls.items_per_thread):
            raise ValueError(
                f"SHUFFLE takes a power of two of items, up to the width of {cls.warp_threads}, not "
                f"{cls.items_per_thread}. Use WarpExchangeAlgorithm.SHARED."
            )
        return Empty

    @classmethod
    def _through_lds(
        cls, items: Items, places: Sequence[Int32], wanted: Sequence[Int32], storage: Shared | None
    ) -> Element:
        group = cls._group()
        check_group(group.size, is_full=True)
        slots = Slots(cls._storage(storage)["slots"], cls.dtype, group.size * len(places))
        found = slots.exchange(group, items.values, places, wanted)
        group.sync()
        return items.packed(found)

    @classmethod
    def blocked_to_striped(cls, value: Holding[Held], *, storage: Shared | None = None) -> Held:
        """From consecutive items in each lane, to items that are dealt out to the lanes in turn."""
        items, group, count = cls._items(value), cls._group(), cls.items_per_thread
        if cls.algorithm is WarpExchangeAlgorithm.SHUFFLE or count == 1:
            return items.packed(to_striped(cls._all_lanes(), items.values))
        return cls._through_lds(items, group.blocked(count), group.striped(count), storage)

    @classmethod
    def striped_to_blocked(cls, value: Holding[Held], *, storage: Shared | None = None) -> Held:
        """From items that are dealt out to the lanes in turn, to consecutive items in each lane."""
        items, group, count = cls._items(value), cls._group(), cls.items_per_thread
        if cls.algorithm is WarpExchangeAlgorithm.SHUFFLE or count == 1:
            return items.packed(to_blocked(cls._all_lanes(), items.values))
        return cls._through_lds(items, group.striped(count), group.blocked(count), storage)

    @classmethod
    def scatter_to_striped(cls, value: Holding[Held], ranks: Value, *, storage: Shared | None = None) -> Held:
        """Send each item to the place that its rank names, and deal them out. Each place must be named once."""
        items, count = cls._items(value), cls.items_per_thread
        if cls.algorithm is WarpExchangeAlgorithm.SHUFFLE:
            raise ValueError("scatter_to_striped passes through LDS. Use WarpExchangeAlgorithm.SHARED.")
        places = [Int32(rank) for rank in integers(ranks, "ranks", count)]
        return cls._through_lds(items, places, cls._group().striped(count), storage)
