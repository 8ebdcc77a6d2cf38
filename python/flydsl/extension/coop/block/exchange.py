"""Changing which thread holds which item of a block's tile."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import TypeAlias

from flydsl.expr._composite import Struct
from flydsl.expr.numeric import Boolean, Int32
from flydsl.extension.coop._branches import either
from flydsl.extension.coop._collective import BlockTile
from flydsl.extension.coop._group import Group
from flydsl.extension.coop._items import integers
from flydsl.extension.coop._leaves import filled
from flydsl.extension.coop._slots import Slots, bytes_type, size_of
from flydsl.extension.coop._types import Given, Held, Holding, Shared, Value

Arrangement: TypeAlias = Callable[[Group, int], list[Int32]]


class BlockExchangeAlgorithm(enum.Enum):
    """SHARED_MEMORY has LDS for the tile. WARP_TIME_SLICING has it for one wave's items, and takes as many turns."""

    SHARED_MEMORY = "shared_memory"
    WARP_TIME_SLICING = "warp_time_slicing"
    SharedMemory, WarpTimeSlicing = SHARED_MEMORY, WARP_TIME_SLICING


class BlockExchange(BlockTile):
    """`BlockExchange[dtype, block_size, items_per_thread]` moves items between threads.

    Blocked, a thread has consecutive items. Striped, they are dealt out to the threads in turn. Warp-striped, a wave
    has consecutive items, and deals them out to its lanes.
    """

    algorithm = BlockExchangeAlgorithm.SHARED_MEMORY

    @classmethod
    def _storage_type(cls) -> type:
        threads = cls.warp_threads if cls.algorithm is BlockExchangeAlgorithm.WARP_TIME_SLICING else cls.block_threads
        return Struct["slots" : bytes_type(size_of(cls.dtype) * threads * cls.items_per_thread)]

    @classmethod
    def _slots(cls, storage: Shared | None) -> Slots:
        return Slots(cls._storage(storage)["slots"], cls.dtype, cls._tile())

    @classmethod
    def _rearrange(cls, value: Holding[Held], old: Arrangement, new: Arrangement, storage: Shared | None) -> Held:
        group, items, count = cls._group(), cls._items(value), cls.items_per_thread
        slots, found = cls._slots(storage), items.values
        if slots.is_whole or Group.striped in (old, new):
            return items.packed(slots.exchange(group, found, old(group, count), new(group, count)))
        # No item leaves its wave, so each wave has the slots to itself in its turn.
        wave = Group(group.lane, group.width, group.width)
        own = Slots(cls._storage(storage)["slots"], cls.dtype, wave.size * count)
        for turn in range(cls.num_warps):
            if turn:
                group.sync()
            found = either(
                group.wave == turn,
                lambda: own.exchange(wave, items.values, old(wave, count), new(wave, count)),
                lambda: found,
            )
        return items.packed(found)

    @classmethod
    def _scatter(
        cls, value: Holding[Held], ranks: Value, new: Arrangement, storage: Shared, default: Given | None = None,
        is_valid: Value | None = None,
    ) -> Held:  # fmt: skip
        """With a `default`, ranks may lie outside the tile, and places may be left empty."""
        group, items, count = cls._group(), cls._items(value), cls.items_per_thread
        places, flags, fill = integers(ranks, "ranks", count), None, None
        if default is not None:
            flags, fill = [(place >= 0) & (place < cls._tile()) for place in places], filled(default, cls.dtype)
            if is_valid is not None:
                flags = [a & Boolean(b) for a, b in zip(flags, integers(is_valid, "is_valid", count), strict=True)]
        slots = cls._slots(storage)
        return items.packed(slots.exchange(group, items.values, [*map(Int32, places)], new(group, count), flags, fill))

    @classmethod
    def blocked_to_striped(cls, value: Holding[Held], *, storage: Shared) -> Held:
        """A thread's striped items, given its blocked ones."""
        return cls._rearrange(value, Group.blocked, Group.striped, storage)

    @classmethod
    def striped_to_blocked(cls, value: Holding[Held], *, storage: Shared) -> Held:
        """A thread's blocked items, given its striped ones."""
        return cls._rearrange(value, Group.striped, Group.blocked, storage)

    @classmethod
    def blocked_to_warp_striped(cls, value: Holding[Held], *, storage: Shared) -> Held:
        """A thread's warp-striped items, given its blocked ones."""
        return cls._rearrange(value, Group.blocked, Group.wave_striped, storage)

    @classmethod
    def warp_striped_to_blocked(cls, value: Holding[Held], *, storage: Shared) -> Held:
        """A thread's blocked items, given its warp-striped ones."""
        return cls._rearrange(value, Group.wave_striped, Group.blocked, storage)

    @classmethod
    def scatter_to_blocked(cls, value: Holding[Held], ranks: Value, *, storage: Shared) -> Held:
        """Send each item to the place that its rank names, and give them blocked. Each place must be named once."""
        return cls._scatter(value, ranks, Group.blocked, storage)

    @classmethod
    def scatter_to_striped(cls, value: Holding[Held], ranks: Value, *, storage: Shared) -> Held:
        """Send each item to the place that its rank names, and give them striped. Each place must be named once."""
        return cls._scatter(value, ranks, Group.striped, storage)

    @classmethod
    def scatter_to_striped_guarded(
        cls, value: Holding[Held], ranks: Value, *, storage: Shared, default: Given = 0
    ) -> Held:
        """Like `scatter_to_striped`, but drop the items with ranks outside the tile. Empty places get `default`."""
        return cls._scatter(value, ranks, Group.striped, storage, 0 if default is None else default)

    @classmethod
    def scatter_to_striped_flagged(
        cls, value: Holding[Held], ranks: Value, is_valid: Value, *, storage: Shared, default: Given = 0
    ) -> Held:
        """Like `scatter_to_striped_guarded`, but also drop the items whose flag in `is_valid` is 0."""
        return cls._scatter(value, ranks, Group.striped, storage, 0 if default is None else default, is_valid)
