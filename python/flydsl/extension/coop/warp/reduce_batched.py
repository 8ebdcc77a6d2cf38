"""Several reductions over a group of lanes at once. Result `i` combines item `i` of every lane."""

from __future__ import annotations

from typing import Generic, cast

from flydsl.expr.values.elementwise import select
from flydsl.expr.values.vector import ReductionOp
from flydsl.extension.coop._collective import WarpTile
from flydsl.extension.coop._items import pack
from flydsl.extension.coop._lanes import Lanes
from flydsl.extension.coop._operators import Operator
from flydsl.extension.coop._types import Element, Held, Holding, Item, ItemT, Op, Shared, Single, Singles, Value


def _across(values: list[Item], op: Operator, lanes: Lanes) -> Item:
    """Give lane `i` the combination of every lane's `values[i]`. Each step halves the values that a lane keeps."""
    for distance in lanes.distances():
        is_upper = (lanes.index & distance) != 0
        pairs = [(values[at], values[min(at + 1, len(values) - 1)]) for at in range(0, len(values), 2)]
        values = [
            lanes.in_order(op, select(is_upper, b, a), lanes.moved(select(is_upper, a, b), "xor", distance), distance)
            for a, b in pairs
        ]
    return values[0]


class WarpReduceBatched(WarpTile, Generic[ItemT]):
    """`WarpReduceBatched[dtype, width, items_per_thread]`: one reduction for each item.

    It needs no `storage`, and `sync_physical_warp` changes nothing, since the lanes of a wave run in step.
    """

    @classmethod
    def reduce(
        cls, value: Value, op: Op[ItemT], *, sync_physical_warp: bool = False, storage: Shared | None = None
    ) -> ItemT:
        """Give lane `i` the combination of every lane's item `i`."""
        items, combine, lanes = cls._start(value, op)
        if len(items.values) > lanes.width:
            raise ValueError(
                f"{len(items.values)} results do not fit in {lanes.width} lanes. Use the form `_to_blocked` or "
                "`_to_striped`."
            )
        return cast(ItemT, _across(items.values, combine, lanes))

    @classmethod
    def reduce_to_striped(
        cls, value: Holding[Held], op: Op[ItemT], *, sync_physical_warp: bool = False, storage: Shared | None = None
    ) -> Held:
        """Give lane `i` the results `i`, `i + width`, and so on."""
        items, combine, lanes = cls._start(value, op)
        starts = range(0, len(items.values), lanes.width)
        return pack([_across(items.values[start : start + lanes.width], combine, lanes) for start in starts])

    @classmethod
    def reduce_to_blocked(
        cls, value: Holding[Held], op: Op[ItemT], *, sync_physical_warp: bool = False, storage: Shared | None = None
    ) -> Held:
        """Give each lane consecutive results."""
        items, combine, lanes = cls._start(value, op)
        each = -(-len(items.values) // lanes.width)
        return pack([_across(items.values[start::each], combine, lanes) for start in range(each)])

    @classmethod
    def sum(cls, value: Value, *, sync_physical_warp: bool = False, storage: Shared | None = None) -> ItemT:
        """Give lane `i` the sum of every lane's item `i`."""
        return cls.reduce(value, ReductionOp.ADD)

    @classmethod
    def sum_to_striped(
        cls, value: Holding[Held], *, sync_physical_warp: bool = False, storage: Shared | None = None
    ) -> Held:
        """Give lane `i` the sums `i`, `i + width`, and so on."""
        return cls.reduce_to_striped(value, ReductionOp.ADD)

    @classmethod
    def sum_to_blocked(
        cls, value: Holding[Held], *, sync_physical_warp: bool = False, storage: Shared | None = None
    ) -> Held:
        """Give each lane consecutive sums."""
        return cls.reduce_to_blocked(value, ReductionOp.ADD)


def _of_width(width: int | None) -> type[WarpReduceBatched[Element]]:
    return WarpReduceBatched._of_width(width)


def warp_reduce_batched(
    value: Singles[Single], op: Op[Single], *, width: int | None = None, sync_physical_warp: bool = False
) -> Single:
    """Give lane `i` the combination of every lane's item `i`."""
    return _of_width(width).reduce(value, op, sync_physical_warp=sync_physical_warp)


def warp_reduce_batched_to_striped(
    value: Holding[Held], op: Op[Element], *, width: int | None = None, sync_physical_warp: bool = False
) -> Held:
    """Give lane `i` the results `i`, `i + width`, and so on."""
    return _of_width(width).reduce_to_striped(value, op, sync_physical_warp=sync_physical_warp)


def warp_reduce_batched_to_blocked(
    value: Holding[Held], op: Op[Element], *, width: int | None = None, sync_physical_warp: bool = False
) -> Held:
    """Give each lane consecutive results."""
    return _of_width(width).reduce_to_blocked(value, op, sync_physical_warp=sync_physical_warp)


def warp_sum_batched(value: Singles[Single], *, width: int | None = None, sync_physical_warp: bool = False) -> Single:
    """Give lane `i` the sum of every lane's item `i`."""
    return _of_width(width).sum(value, sync_physical_warp=sync_physical_warp)


def warp_sum_batched_to_striped(
    value: Holding[Held], *, width: int | None = None, sync_physical_warp: bool = False
) -> Held:
    """Give lane `i` the sums `i`, `i + width`, and so on."""
    return _of_width(width).sum_to_striped(value, sync_physical_warp=sync_physical_warp)


def warp_sum_batched_to_blocked(
    value: Holding[Held], *, width: int | None = None, sync_physical_warp: bool = False
) -> Held:
    """Give each lane consecutive sums."""
    return _of_width(width).sum_to_blocked(value, sync_physical_warp=sync_physical_warp)
