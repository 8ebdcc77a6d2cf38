"""Items in LDS. A tile that is larger than its storage passes through it one window at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from flydsl.expr import arith
from flydsl.expr._pointer import Pointer
from flydsl.expr._storage import Array
from flydsl.expr.numeric import Boolean, Int32, Integer, Numeric, Uint8, Uint32
from flydsl.expr.values.aliases import BoolLike, IntLike
from flydsl.expr.values.elementwise import select
from flydsl.extension.coop._branches import when
from flydsl.extension.coop._group import Group
from flydsl.extension.coop._items import type_of
from flydsl.extension.coop._leaves import from_leaves, leaf_types, leaves
from flydsl.extension.coop._types import Element, Item

Sent = TypeVar("Sent", bound=Item)

MOST_BYTES = 32768  # that a sort, a rank or a decoder takes for its tile: half the LDS of most GPUs


def _in_memory(leaf: type[Numeric]) -> type[Numeric]:
    if leaf.is_float and leaf.width < 8:
        raise TypeError(f"{leaf} is less than a byte, and cannot pass through LDS. Convert it to fx.Float16.")
    return Uint8 if leaf.width < 8 else leaf


def size_of(dtype: type) -> int:
    """The bytes that an item takes in slots."""
    return sum(_in_memory(leaf).width // 8 for leaf in leaf_types(dtype))


def bytes_type(size: int) -> type[Array]:
    """Storage for slots of any type."""
    return Array[Uint8, size, 16]


class Slots:
    """Room for the `tile` items of a group, or for as many as fit in `memory`. Each leaf has an array of its own."""

    def __init__(self, memory: Array, dtype: type, tile: int) -> None:
        self.dtype, self.tile, self.size = dtype, tile, min(tile, memory.size // size_of(dtype))
        self.is_whole = self.size == tile
        self._arrays: dict[int, Pointer] = {}
        start = 0
        for at, leaf in sorted(enumerate(map(_in_memory, leaf_types(dtype))), key=lambda pair: -pair[1].width):
            self._arrays[at] = (memory.ptr + start).recast(leaf)
            start += self.size * leaf.width // 8

    def __getitem__(self, index: IntLike) -> Element:
        return from_leaves(self.dtype, (self._arrays[at][index] for at in sorted(self._arrays)))

    def __setitem__(self, index: IntLike, item: Item) -> None:
        for at, leaf in enumerate(leaves(item)):
            self._arrays[at][index] = leaf

    def windows(self, group: Group) -> Iterator[range]:
        """The places that the slots stand for, in turn. Between two turns, all threads finish with the first."""
        for start in range(0, self.tile, self.size):
            if start:
                group.sync()
            yield range(start, min(start + self.size, self.tile))

    def put(
        self, window: range, places: Sequence[Integer], items: Sequence[Item], flags: Sequence[BoolLike] | None = None
    ) -> None:
        """Write those items whose places are in the window, and whose flags are set."""
        for at, (place, item) in enumerate(zip(places, items, strict=True)):
            is_inside = self.is_whole or Uint32(place - window.start) < len(window)
            if flags is None and self.is_whole:
                self[place] = item
            else:
                is_wanted = is_inside if flags is None else flags[at] & is_inside
                when(is_wanted, lambda: self.__setitem__(place - window.start, item))

    def exchange(
        self, group: Group, items: Sequence[Sent], places: Sequence[Integer], wanted: Sequence[Int32],
        flags: Sequence[BoolLike] | None = None, default: Item | None = None,
    ) -> list[Sent]:  # fmt: skip
        """Send the items to `places`, and return those that arrive at `wanted`, or `default` where none does."""
        found = list(items)
        for window in self.windows(group):
            if default is not None:
                self.put(window, wanted, [default] * len(wanted))
                group.sync()
            self.put(window, places, items, flags)
            group.sync()
            for at, place in enumerate(wanted):
                if group.size == 1:  # or LLVM, which then knows the addresses, reads three bytes as four
                    group.sync()
                if self.is_whole:
                    found[at] = self[place]
                else:
                    is_inside = Uint32(place - window.start) < len(window)
                    found[at] = select(is_inside, self[select(is_inside, place - window.start, 0)], found[at])
        return found


def exchange_all(
    group: Group, memory: Array, columns: Sequence[Sequence[Sent]], places: Sequence[Integer], wanted: Sequence[Int32]
) -> list[list[Sent]]:
    """Exchange several runs alike, each as soon as all threads have finished with the memory."""
    found = []
    for items in columns:
        group.sync()
        found.append(Slots(memory, type_of(items[0]), group.size * len(items)).exchange(group, items, places, wanted))
    return found


def bisect(
    is_before: Callable[[Int32], Boolean], start: IntLike, most: int, end: Int32 | None = None, last: int = 0
) -> Int32:
    """The first index from `start` that is not before the one sought, among `most` indices.

    With an `end` it is at most that, and no index past `last` is tried.
    """

    def is_passed(index: Int32) -> Boolean:
        return is_before(index) if end is None else (index < end) & is_before(arith.min(index, last))

    at = Int32(start)
    while most > 1:
        half = most // 2
        at, most = select(is_passed(at + (half - 1)), at + half, at), most - half
    return at + Int32(is_passed(at)) if most else at
