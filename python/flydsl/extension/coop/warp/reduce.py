"""Reductions over a group of lanes."""

from __future__ import annotations

from typing import Generic, cast

from flydsl.expr import arith
from flydsl.expr._checks import check_group
from flydsl.expr.numeric import Boolean, Int32
from flydsl.expr.values.aliases import BoolLike, IntLike
from flydsl.expr.values.elementwise import select
from flydsl.expr.values.vector import ReductionOp
from flydsl.extension.coop._collective import WarpCollective
from flydsl.extension.coop._items import valid_count
from flydsl.extension.coop._lanes import Lanes
from flydsl.extension.coop._operators import Operator
from flydsl.extension.coop._types import Element, Item, ItemT, Op, Shared, Single, Singles, Value


def reduce_lanes(lanes: Lanes, value: Item, op: Operator, count: Int32 | None) -> Item:
    """The combination of one value from each lane, or from each of the first `count`."""
    if count is None:
        check_group(lanes.width, is_full=True)
        return lanes.reduce(value, op)
    if op.identity is not None:
        return lanes.reduce(select(lanes.index < count, value, op.identity), op)
    return lanes.broadcast(lanes.scan(value, op), arith.max(count - 1, 0))


class WarpReduce(WarpCollective, Generic[ItemT]):
    """`WarpReduce[dtype, width]`: the reductions, for items that are converted to `dtype`. It needs no `storage`."""

    @classmethod
    def reduce(
        cls, value: Value, op: Op[ItemT], *, valid_items: IntLike | None = None, storage: Shared | None = None
    ) -> ItemT:
        """Give every lane the combination of all items, or of those of the first `valid_items` lanes."""
        items, combine, lanes = cls._start(value, op)
        return cast(
            ItemT, reduce_lanes(lanes, combine.fold(items.values), combine, valid_count(valid_items, lanes.width))
        )

    @classmethod
    def sum(cls, value: Value, *, valid_items: IntLike | None = None, storage: Shared | None = None) -> ItemT:
        """Give every lane the sum of the group's items."""
        return cls.reduce(value, ReductionOp.ADD, valid_items=valid_items)

    @classmethod
    def max(cls, value: Value, *, valid_items: IntLike | None = None, storage: Shared | None = None) -> ItemT:
        """Give every lane the largest of the group's items, or a NaN if there is one."""
        return cls.reduce(value, ReductionOp.MAX, valid_items=valid_items)

    @classmethod
    def min(cls, value: Value, *, valid_items: IntLike | None = None, storage: Shared | None = None) -> ItemT:
        """Give every lane the smallest of the group's items, or a NaN if there is one."""
        return cls.reduce(value, ReductionOp.MIN, valid_items=valid_items)

    @classmethod
    def tail_segmented_reduce(
        cls, value: Value, tail_flag: BoolLike, op: Op[ItemT], *, storage: Shared | None = None
    ) -> ItemT:
        """Give the first lane of each segment its combination. The flag marks a segment's last lane."""
        items, combine, lanes = cls._start(value, op)
        total, is_complete = combine.fold(items.values), Boolean(tail_flag) | (lanes.index == lanes.width - 1)
        for distance in lanes.distances():
            later, later_is_complete = lanes.moved((total, is_complete), "down", distance)
            total, is_complete = select(is_complete, total, combine(total, later)), is_complete | later_is_complete
        return cast(ItemT, total)

    @classmethod
    def head_segmented_reduce(
        cls, value: Value, head_flag: BoolLike, op: Op[ItemT], *, storage: Shared | None = None
    ) -> ItemT:
        """Give the first lane of each segment its combination. The flag marks that lane."""
        return cls.tail_segmented_reduce(value, Lanes(cls.warp_threads).moved(Boolean(head_flag), "down", 1), op)

    @classmethod
    def tail_segmented_sum(cls, value: Value, tail_flag: BoolLike, *, storage: Shared | None = None) -> ItemT:
        """Give the first lane of each segment its sum. The flag marks a segment's last lane."""
        return cls.tail_segmented_reduce(value, tail_flag, ReductionOp.ADD)

    @classmethod
    def head_segmented_sum(cls, value: Value, head_flag: BoolLike, *, storage: Shared | None = None) -> ItemT:
        """Give the first lane of each segment its sum. The flag marks that lane."""
        return cls.head_segmented_reduce(value, head_flag, ReductionOp.ADD)


def _of_width(width: int | None) -> type[WarpReduce[Element]]:
    return WarpReduce._of_width(width)


def warp_reduce(
    value: Singles[Single], op: Op[Single], *, width: int | None = None, valid_items: IntLike | None = None
) -> Single:
    """Give every lane the combination of all items, or of those of the first `valid_items` lanes."""
    return _of_width(width).reduce(value, op, valid_items=valid_items)


def warp_sum(value: Singles[Single], *, width: int | None = None, valid_items: IntLike | None = None) -> Single:
    """Give every lane the sum of the group's items."""
    return _of_width(width).sum(value, valid_items=valid_items)


def warp_max(value: Singles[Single], *, width: int | None = None, valid_items: IntLike | None = None) -> Single:
    """Give every lane the largest of the group's items, or a NaN if there is one."""
    return _of_width(width).max(value, valid_items=valid_items)


def warp_min(value: Singles[Single], *, width: int | None = None, valid_items: IntLike | None = None) -> Single:
    """Give every lane the smallest of the group's items, or a NaN if there is one."""
    return _of_width(width).min(value, valid_items=valid_items)


def warp_tail_segmented_reduce(
    value: Singles[Single], tail_flag: BoolLike, op: Op[Single], *, width: int | None = None
) -> Single:
    """Give the first lane of each segment its combination. The flag marks a segment's last lane."""
    return _of_width(width).tail_segmented_reduce(value, tail_flag, op)


def warp_head_segmented_reduce(
    value: Singles[Single], head_flag: BoolLike, op: Op[Single], *, width: int | None = None
) -> Single:
    """Give the first lane of each segment its combination. The flag marks that lane."""
    return _of_width(width).head_segmented_reduce(value, head_flag, op)


def warp_tail_segmented_sum(value: Singles[Single], tail_flag: BoolLike, *, width: int | None = None) -> Single:
    """Give the first lane of each segment its sum. The flag marks a segment's last lane."""
    return _of_width(width).tail_segmented_sum(value, tail_flag)


def warp_head_segmented_sum(value: Singles[Single], head_flag: BoolLike, *, width: int | None = None) -> Single:
    """Give the first lane of each segment its sum. The flag marks that lane."""
    return _of_width(width).head_segmented_sum(value, head_flag)
