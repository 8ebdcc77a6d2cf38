"""Sorting and transposing the items of a group of lanes, in registers.

The sorts are bitonic networks in which each merge starts by mirroring, so that every comparison sends the lesser entry
to the lower place. A run of any length can then be taken for the start of one whose length is a power of two.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from flydsl.expr import arith
from flydsl.expr.numeric import Boolean, Uint32
from flydsl.expr.values.elementwise import select
from flydsl.extension.coop._lanes import Lanes
from flydsl.extension.coop._order import Entry, Order
from flydsl.extension.coop._types import Item


def is_power_of_two(number: int) -> bool:
    return number & (number - 1) == 0


def _halvings(size: int) -> list[int]:
    """Half of `size`, a quarter of it, and so on down to 1."""
    return [size >> step for step in range(1, size.bit_length())]


def _masks(count: int) -> Iterator[int]:
    """The steps that sort `count` places. In each, a place meets the one that differs from it in the mask's bits."""
    for step in range((count - 1).bit_length()):
        yield (2 << step) - 1
        yield from _halvings(1 << step)


def _is_word(entry: Entry) -> bool:
    return entry.origin is None and isinstance(entry.key, Uint32)


def _within_lane(order: Order, entries: Sequence[Entry], masks: Iterable[int]) -> list[Entry]:
    entries = list(entries)
    for mask in masks:
        for low in range(len(entries)):
            if low < (high := low ^ mask) < len(entries):
                a, b = entries[low], entries[high]
                is_swapped = order.precedes(b, a)
                entries[low], entries[high] = select(is_swapped, (b, a), (a, b))
    return entries


def _kept(order: Order, own: Entry, other: Entry, is_upper: Boolean) -> Entry:
    """The greater of two entries for the upper place, and the lesser for the lower."""
    if _is_word(own):  # the median of the two and one end of the range is one instruction
        end = select(is_upper, Uint32(-1), Uint32(0))
        return own._replace(key=arith.max(arith.min(own.key, other.key), arith.min(arith.max(own.key, other.key), end)))
    return select(order.precedes(other, own) ^ is_upper, other, own)


def _is_upper(lanes: Lanes, mask: int) -> Boolean:
    return (lanes.index & (1 << mask.bit_length() - 1)) != 0


def sort_blocked(lanes: Lanes, order: Order, entries: Sequence[Entry]) -> list[Entry]:
    """Sort, and leave consecutive entries in each lane."""
    count = len(entries)
    entries = _within_lane(order, entries, _masks(count))
    for half in lanes.distances():
        for mask in (2 * half - 1, *_halvings(half)):
            others = entries[::-1] if mask >= half else entries
            is_upper = _is_upper(lanes, mask)
            entries = [
                _kept(order, own, lanes.flipped(other, mask), is_upper)
                for own, other in zip(entries, others, strict=True)
            ]
        # Each lane now has the right entries, in an order that rises and falls once.
        entries = _within_lane(order, entries, _halvings(count) if is_power_of_two(count) else _masks(count))
    return entries


def sort_striped(lanes: Lanes, order: Order, entries: Sequence[Entry]) -> list[Entry]:
    """Sort, and deal the entries out to the lanes in turn."""
    entries = list(entries)
    for mask in _masks(lanes.width * len(entries)):
        in_lane, across = divmod(mask, lanes.width)
        if not across:
            entries = _within_lane(order, entries, [in_lane])
            continue
        before = list(entries)
        for at, own in enumerate(before):
            if (partner := at ^ in_lane) < len(before):
                is_upper = Boolean(at > partner) if in_lane else _is_upper(lanes, across)
                entries[at] = _kept(order, own, lanes.flipped(before[partner], across), is_upper)
    return entries


def can_transpose(width: int, count: int) -> bool:
    """Whether `to_striped` and `to_blocked` take so many items from each lane."""
    return is_power_of_two(count) and count <= width


def _swap_bits(lanes: Lanes, items: Sequence[Item]) -> list[Item]:
    """Exchange the bits of an item's index with the highest bits of its lane."""
    items = list(items)
    for bit in _halvings(len(items)):
        mask = bit * lanes.width // len(items)
        is_upper = _is_upper(lanes, mask)
        for low in (at for at in range(len(items)) if not at & bit):
            a, b = items[low], items[low | bit]
            taken = lanes.flipped(select(is_upper, a, b), mask)
            items[low], items[low | bit] = select(is_upper, (taken, b), (a, taken))
    return items


def _rotate_lanes(lanes: Lanes, items: Sequence[Item], radix: int) -> list[Item]:
    """Read the lane whose index is this one's with its lowest digit, in base `radix`, moved to the top."""
    if radix in (1, lanes.width):
        return list(items)
    source = (lanes.index & (radix - 1)) * (lanes.width // radix) + (lanes.index >> (radix.bit_length() - 1))
    return [lanes.broadcast(item, source) for item in items]


def to_striped(lanes: Lanes, items: Sequence[Item]) -> list[Item]:
    return _rotate_lanes(lanes, _swap_bits(lanes, items), len(items))


def to_blocked(lanes: Lanes, items: Sequence[Item]) -> list[Item]:
    return _swap_bits(lanes, _rotate_lanes(lanes, items, lanes.width // len(items)))
