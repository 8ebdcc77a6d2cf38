"""Scans and broadcasts over a group of lanes."""

from __future__ import annotations

from typing import Generic, cast

from flydsl.expr import arith
from flydsl.expr.values.aliases import IntLike
from flydsl.expr.values.elementwise import select
from flydsl.expr.values.vector import ReductionOp
from flydsl.extension.coop._collective import WarpCollective
from flydsl.extension.coop._items import valid_count
from flydsl.extension.coop._lanes import Lanes
from flydsl.extension.coop._operators import Prefix
from flydsl.extension.coop._types import Element, Given, Held, Holding, ItemT, Op, Shared


class WarpScan(WarpCollective, Generic[ItemT]):
    """`WarpScan[dtype, width]`: the scans, for items that are converted to `dtype`. It needs no `storage`.

    The lanes from `valid_items` on keep their own items.
    """

    @classmethod
    def scan_with_aggregate(
        cls, value: Holding[Held], op: Op[ItemT], *, init: Given | None = None, valid_items: IntLike | None = None,
        storage: Shared | None = None,
    ) -> tuple[Held, Held, ItemT]:  # fmt: skip
        """The inclusive scan, the exclusive scan, and the combination of all items without `init`."""
        items, combine, lanes = cls._start(value, op)
        count, start = valid_count(valid_items, lanes.width), Prefix.given(init, items.first)
        running = lanes.scan(combine.fold(items.values), combine)
        inclusive, exclusive = combine.scan(combine.join(start, lanes.before(running)), items.values)
        inclusive[-1] = combine.after(start, running)  # the same, but it need not wait for a neighbour
        if count is None:
            return items.packed(inclusive), items.packed(exclusive), cast(ItemT, lanes.last(running))
        inclusive, exclusive = (
            [select(lanes.index < count, *pair) for pair in zip(results, items.values, strict=True)]
            for results in (inclusive, exclusive)
        )
        total = lanes.broadcast(running, arith.max(count - 1, 0))
        total = total if combine.identity is None else select(count > 0, total, combine.identity)
        return items.packed(inclusive), items.packed(exclusive), cast(ItemT, total)

    @classmethod
    def scan(
        cls, value: Holding[Held], op: Op[ItemT], *, init: Given | None = None, valid_items: IntLike | None = None,
        storage: Shared | None = None,
    ) -> tuple[Held, Held]:  # fmt: skip
        """The inclusive and the exclusive scan."""
        return cls.scan_with_aggregate(value, op, init=init, valid_items=valid_items)[:2]

    @classmethod
    def inclusive_scan(
        cls, value: Holding[Held], op: Op[ItemT], *, init: Given | None = None, valid_items: IntLike | None = None,
        storage: Shared | None = None,
    ) -> Held:  # fmt: skip
        """For each item, `init` combined with the items up to and including it."""
        return cls.scan(value, op, init=init, valid_items=valid_items)[0]

    @classmethod
    def exclusive_scan(
        cls, value: Holding[Held], op: Op[ItemT], *, init: Given | None = None, valid_items: IntLike | None = None,
        storage: Shared | None = None,
    ) -> Held:  # fmt: skip
        """For each item, `init` combined with the items before it."""
        return cls.scan(value, op, init=init, valid_items=valid_items)[1]

    @classmethod
    def inclusive_sum(
        cls, value: Holding[Held], *, init: Given | None = None, valid_items: IntLike | None = None,
        storage: Shared | None = None,
    ) -> Held:  # fmt: skip
        """For each item, `init` plus the items up to and including it."""
        return cls.inclusive_scan(value, ReductionOp.ADD, init=init, valid_items=valid_items)

    @classmethod
    def exclusive_sum(
        cls, value: Holding[Held], *, init: Given | None = None, valid_items: IntLike | None = None,
        storage: Shared | None = None,
    ) -> Held:  # fmt: skip
        """For each item, `init` plus the items before it."""
        return cls.exclusive_scan(value, ReductionOp.ADD, init=init, valid_items=valid_items)

    @classmethod
    def broadcast(cls, value: Holding[Held], source_lane: IntLike, *, storage: Shared | None = None) -> Held:
        """The value of one lane, which is counted within the group."""
        items, lanes = cls._items(value), Lanes(cls.warp_threads)
        if isinstance(source_lane, int) and not 0 <= source_lane < lanes.width:
            raise ValueError(f"`source_lane` counts within the group of {lanes.width}, so it cannot be {source_lane}.")
        return items.packed([lanes.broadcast(each, source_lane) for each in items.values])


def _of_width(width: int | None) -> type[WarpScan[Element]]:
    return WarpScan._of_width(width)


def warp_scan_with_aggregate(
    value: Holding[Held], op: Op[Element], *, width: int | None = None, init: Given | None = None,
    valid_items: IntLike | None = None,
) -> tuple[Held, Held, Element]:  # fmt: skip
    """The inclusive scan, the exclusive scan, and the combination of all items without `init`."""
    return _of_width(width).scan_with_aggregate(value, op, init=init, valid_items=valid_items)


def warp_scan(
    value: Holding[Held], op: Op[Element], *, width: int | None = None, init: Given | None = None,
    valid_items: IntLike | None = None,
) -> tuple[Held, Held]:  # fmt: skip
    """The inclusive and the exclusive scan."""
    return _of_width(width).scan(value, op, init=init, valid_items=valid_items)


def warp_inclusive_scan(
    value: Holding[Held], op: Op[Element], *, width: int | None = None, init: Given | None = None,
    valid_items: IntLike | None = None,
) -> Held:  # fmt: skip
    """For each item, `init` combined with the items up to and including it."""
    return _of_width(width).inclusive_scan(value, op, init=init, valid_items=valid_items)


def warp_exclusive_scan(
    value: Holding[Held], op: Op[Element], *, width: int | None = None, init: Given | None = None,
    valid_items: IntLike | None = None,
) -> Held:  # fmt: skip
    """For each item, `init` combined with the items before it."""
    return _of_width(width).exclusive_scan(value, op, init=init, valid_items=valid_items)


def warp_inclusive_sum(
    value: Holding[Held], *, width: int | None = None, init: Given | None = None, valid_items: IntLike | None = None
) -> Held:
    """For each item, `init` plus the items up to and including it."""
    return _of_width(width).inclusive_sum(value, init=init, valid_items=valid_items)


def warp_exclusive_sum(
    value: Holding[Held], *, width: int | None = None, init: Given | None = None, valid_items: IntLike | None = None
) -> Held:
    """For each item, `init` plus the items before it."""
    return _of_width(width).exclusive_sum(value, init=init, valid_items=valid_items)


def warp_broadcast(value: Holding[Held], source_lane: IntLike, *, width: int | None = None) -> Held:
    """The value of one lane, which is counted within the group."""
    return _of_width(width).broadcast(value, source_lane)
