"""Reading the items of other threads of a block."""

from __future__ import annotations

import enum
from typing import Literal, overload

from flydsl.expr._composite import Struct
from flydsl.expr.numeric import Int32, Uint32
from flydsl.expr.values.aliases import BoolLike, IntLike
from flydsl.expr.values.elementwise import select
from flydsl.extension.coop._collective import BlockCollective
from flydsl.extension.coop._group import Group
from flydsl.extension.coop._items import Items, integer, known_flag
from flydsl.extension.coop._leaves import filled
from flydsl.extension.coop._slots import Slots, bytes_type, size_of
from flydsl.extension.coop._types import Element, Given, Held, Holding, Item, Shared, Single, Value


class BlockShuffleAlgorithm(enum.Enum):
    """The one way: each thread's first and last item pass through LDS."""

    SHARED_MEMORY = "shared_memory"
    SharedMemory = SHARED_MEMORY


class Neighbours:
    """The items on either side of a thread's own, as if the tile were a ring. Making one synchronises the block."""

    def __init__(self, group: Group, slots: Slots, items: Items, *, left: bool = False, right: bool = False) -> None:
        self.group, self.slots, self.items = group, slots, items.values
        self.is_first, self.is_last = group.index == 0, group.index == group.size - 1
        if right:
            slots[group.index] = items.values[0]
        if left:
            slots[group.index + group.size] = items.values[-1]
        group.sync()

    def left(self, predecessor: Given | None) -> list[Item]:
        """The item before each. The tile's first has `predecessor`, if there is one."""
        size = self.group.size
        edge = self.slots[select(self.is_first, size, self.group.index) + (size - 1)]
        return [self._at_end(self.is_first, predecessor, edge), *self.items[:-1]]

    def right(self, successor: Given | None) -> list[Item]:
        """The item after each. The tile's last has `successor`, if there is one."""
        edge = self.slots[select(self.is_last, 0, self.group.index + 1)]
        return [*self.items[1:], self._at_end(self.is_last, successor, edge)]

    def _at_end(self, is_end: BoolLike, given: Given | None, edge: Item) -> Item:
        return edge if given is None else select(is_end, filled(given, self.slots.dtype), edge)


class BlockShuffle(BlockCollective):
    """`BlockShuffle[dtype, block_size]` moves whole threads' items by any distance, or a blocked tile by one item."""

    algorithm = BlockShuffleAlgorithm.SHARED_MEMORY

    _converts = False

    @classmethod
    def _storage_type(cls) -> type:
        return Struct["slots" : bytes_type(2 * size_of(cls.dtype) * cls.block_threads)]

    @classmethod
    def _neighbours(cls, items: Items, storage: Shared, *, left: bool = False, right: bool = False) -> Neighbours:
        slots = Slots(cls._storage(storage)["slots"], cls.dtype, 2 * cls.block_threads)
        return Neighbours(cls._group(), slots, items, left=left, right=right)

    @classmethod
    def _one_each(cls, value: Value, storage: Shared) -> Neighbours:
        items = cls._items(value)
        if items.is_run:
            raise TypeError("`offset` and `rotate` take one item from each thread. For a run, use `up` or `down`.")
        return cls._neighbours(items, storage, right=True)

    @classmethod
    def offset(
        cls, value: Single | float, distance: IntLike = 1, *, storage: Shared, fill: Given | None = None
    ) -> Single:
        """The item of the thread `distance` higher. Where there is none, `fill`, or else the thread's own."""
        shared = cls._one_each(value, storage)
        source = shared.group.index + integer(distance, "distance")
        is_inside = (source >= 0) & (source < cls.block_threads)
        item = shared.slots[select(is_inside, Int32(source), shared.group.index)]
        return item if fill is None else select(is_inside, item, filled(fill, cls.dtype))

    @classmethod
    def rotate(cls, value: Single | float, distance: IntLike = 1, *, storage: Shared) -> Single:
        """The item of the thread `distance` higher, counting round the block."""
        shared, size = cls._one_each(value, storage), cls.block_threads
        rest = Int32(integer(distance, "distance") % size)  # which has the sign of the distance
        return shared.slots[Int32(Uint32(shared.group.index + (rest + size)) % size)]

    @overload
    @classmethod
    def up(
        cls, value: Holding[Held], *, storage: Shared, predecessor: Given | None = ...,
        return_suffix: Literal[False] = ...,
    ) -> Held: ...  # fmt: skip
    @overload
    @classmethod
    def up(
        cls, value: Holding[Held], *, storage: Shared, predecessor: Given | None = ..., return_suffix: Literal[True],
    ) -> tuple[Held, Element]: ...  # fmt: skip
    @overload
    @classmethod
    def up(
        cls, value: Holding[Held], *, storage: Shared, predecessor: Given | None = ..., return_suffix: bool,
    ) -> Held | tuple[Held, Element]: ...  # fmt: skip
    @classmethod
    def up(
        cls, value: Value, *, storage: Shared, predecessor: Given | None = None, return_suffix: bool = False
    ) -> Value | tuple[Value, Item]:
        """For each item the one before it; for the first, `predecessor` or itself. The suffix is the tile's last."""
        items = cls._items(value)
        shared = cls._neighbours(items, storage, left=True)
        moved = items.packed(shared.left(items.first if predecessor is None else predecessor))
        return (moved, shared.slots[2 * cls.block_threads - 1]) if known_flag(return_suffix, "return_suffix") else moved

    @overload
    @classmethod
    def down(
        cls, value: Holding[Held], *, storage: Shared, successor: Given | None = ...,
        return_prefix: Literal[False] = ...,
    ) -> Held: ...  # fmt: skip
    @overload
    @classmethod
    def down(
        cls, value: Holding[Held], *, storage: Shared, successor: Given | None = ..., return_prefix: Literal[True],
    ) -> tuple[Held, Element]: ...  # fmt: skip
    @overload
    @classmethod
    def down(
        cls, value: Holding[Held], *, storage: Shared, successor: Given | None = ..., return_prefix: bool,
    ) -> Held | tuple[Held, Element]: ...  # fmt: skip
    @classmethod
    def down(
        cls, value: Value, *, storage: Shared, successor: Given | None = None, return_prefix: bool = False
    ) -> Value | tuple[Value, Item]:
        """For each item the one after it; for the last, `successor` or itself. The prefix is the tile's first."""
        items = cls._items(value)
        shared = cls._neighbours(items, storage, right=True)
        moved = items.packed(shared.right(items.values[-1] if successor is None else successor))
        return (moved, shared.slots[0]) if known_flag(return_prefix, "return_prefix") else moved
