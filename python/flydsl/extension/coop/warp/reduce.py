"""Reductions over a group of lanes."""

from __future__ import annotations

from flydsl.expr import arith
from flydsl.expr._checks import check_group
from flydsl.expr.numeric import Boolean, Int32
from flydsl.expr.values.elementwise import select
from flydsl.expr.values.vector import ReductionOp
from flydsl.extension.coop._collective import WarpCollective
from flydsl.extension.coop._items import Flag, Int, Item, Value, valid_count
from flydsl.extension.coop._lanes import Lanes
from flydsl.extension.coop._operators import Op, Operator


def reduce_lanes(lanes: Lanes, value: Item, op: Operator, count: Int32 | None) -> Item:
    """The combination of one value from each lane, or from each of the first `count`."""
    if count is None:
        check_group(lanes.width, is_full=True)
        return lanes.reduce(value, op)
    if op.identity is not None:
        return lanes.reduce(select(lanes.index < count, value, op.identity), op)
    return lanes.broadcast(lanes.scan(value, op), arith.max(count - 1, 0))


class WarpReduce(WarpCollective):
    """`WarpReduce[dtype, width]`: the reductions, for items that are converted to `dtype`. It needs no `storage`."""

    @classmethod
    def reduce(cls, value: Value, op: Op, *, valid_items: Int | None = None, storage: object = None) -> Item:
        """Give every lane the combination of all items, or of those of the first `valid_items` lanes."""
        items, op, lanes = cls._start(value, op)
        return reduce_lanes(lanes, op.fold(items.values), op, valid_count(valid_items, lanes.width))

    @classmethod
    def sum(cls, value: Value, *, valid_items: Int | None = None, storage: object = None) -> Item:
        """Give every lane the sum of the group's items."""
        return cls.reduce(value, ReductionOp.ADD, valid_items=valid_items)

    @classmethod
    def max(cls, value: Value, *, valid_items: Int | None = None, storage: object = None) -> Item:
        """Give every lane the largest of the group's items, or a NaN if there is one."""
        return cls.reduce(value, ReductionOp.MAX, valid_items=valid_items)

    @classmethod
    def min(cls, value: Value, *, valid_items: Int | None = None, storage: object = None) -> Item:
        """Give every lane the smallest of the group's items, or a NaN if there is one."""
        return cls.reduce(value, ReductionOp.MIN, valid_items=valid_items)

    @classmethod
    def tail_segmented_reduce(cls, value: Value, tail_flag: Flag, op: Op, *, storage: object = None) -> Item:
        """Give the first lane of each segment its combination. The flag marks a segment's last lane."""
        items, op, lanes = cls._start(value, op)
        total, is_complete = op.fold(items.values), Boolean(tail_flag) | (lanes.index == lanes.width - 1)
        for distance in lanes.distances():
            later, later_is_complete = lanes.moved((total, is_complete), "down", distance)
            total, is_complete = select(is_complete, total, op(total, later)), is_complete | later_is_complete
        return total

    @classmethod
    def head_segmented_reduce(cls, value: Value, head_flag: Flag, op: Op, *, storage: object = None) -> Item:
        """Give the first lane of each segment its combination. The flag marks that lane."""
        return cls.tail_segmented_reduce(value, Lanes(cls.warp_threads).moved(Boolean(head_flag), "down", 1), op)

    @classmethod
    def tail_segmented_sum(cls, value: Value, tail_flag: Flag, *, storage: object = None) -> Item:
        """Give the first lane of each segment its sum. The flag marks a segment's last lane."""
        return cls.tail_segmented_reduce(value, tail_flag, ReductionOp.ADD)

    @classmethod
    def head_segmented_sum(cls, value: Value, head_flag: Flag, *, storage: object = None) -> Item:
        """Give the first lane of each segment its sum. The flag marks that lane."""
        return cls.head_segmented_reduce(value, head_flag, ReductionOp.ADD)


def warp_reduce(value: Value, op: Op, *, width: int | None = None, valid_items: Int | None = None) -> Item:
    """Give every lane the combination of all items, or of those of the first `valid_items` lanes."""
    return WarpReduce._of_width(width).reduce(value, op, valid_items=valid_items)


def warp_sum(value: Value, *, width: int | None = None, valid_items: Int | None = None) -> Item:
    """Give every lane the sum of the group's items."""
    return WarpReduce._of_width(width).sum(value, valid_items=valid_items)


def warp_max(value: Value, *, width: int | None = None, valid_items: Int | None = None) -> Item:
    """Give every lane the largest of the group's items, or a NaN if there is one."""
    return WarpReduce._of_width(width).max(value, valid_items=valid_items)


def warp_min(value: Value, *, width: int | None = None, valid_items: Int | None = None) -> Item:
    """Give every lane the smallest of the group's items, or a NaN if there is one."""
    return WarpReduce._of_width(width).min(value, valid_items=valid_items)


def warp_tail_segmented_reduce(value: Value, tail_flag: Flag, op: Op, *, width: int | None = None) -> Item:
    """Give the first lane of each segment its combination. The flag marks a segment's last lane."""
    return WarpReduce._of_width(width).tail_segmented_reduce(value, tail_flag, op)


def warp_head_segmented_reduce(value: Value, head_flag: Flag, op: Op, *, width: int | None = None) -> Item:
    """Give the first lane of each segment its combination. The flag marks that lane."""
    return WarpReduce._of_width(width).head_segmented_reduce(value, head_flag, op)


def warp_tail_segmented_sum(value: Value, tail_flag: Flag, *, width: int | None = None) -> Item:
    """Give the first lane of each segment its sum. The flag marks a segment's last lane."""
    return WarpReduce._of_width(width).tail_segmented_sum(value, tail_flag)


def warp_head_segmented_sum(value: Value, head_flag: Flag, *, width: int | None = None) -> Item:
    """Give the first lane of each segment its sum. The flag marks that lane."""
    return WarpReduce._of_width(width).head_segmented_sum(value, head_flag)
