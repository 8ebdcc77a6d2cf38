"""Scans over a block."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import TypeAlias

from flydsl.compiler.control.convert import callee
from flydsl.expr.gpu import barrier
from flydsl.expr.numeric import Int32, Uint32
from flydsl.expr.values.elementwise import select
from flydsl.expr.values.vector import ReductionOp
from flydsl.extension.coop._branches import when
from flydsl.extension.coop._items import Given, Int, Item, Items, Value, like
from flydsl.extension.coop._operators import Op, Operator, Prefix
from flydsl.extension.coop.block._totals import ByWaveTotals

Callback: TypeAlias = Callable[[Item], Given]


class BlockScanAlgorithm(enum.Enum):
    """Upstream's choices. All give the code of WARP_SCANS here."""

    RAKING = "raking"
    RAKING_MEMOIZE = "raking_memoize"
    WARP_SCANS = "warp_scans"
    Raking, RakingMemoize, WarpScans = RAKING, RAKING_MEMOIZE, WARP_SCANS


class BlockScan(ByWaveTotals):
    """`BlockScan[dtype, block_size]`: a running combination, in thread order.

    It starts from `init`, or from what `prefix_callback(total)` answers in the first thread. `identity` is that of a
    function `op`, and the threads from `valid_items` on count as the identity. A total leaves the start out.
    """

    algorithm = BlockScanAlgorithm.WARP_SCANS

    @classmethod
    def inclusive(
        cls, value: Value, op: Op, *, storage: object, init: Given | None = None, identity: Given | None = None,
        valid_items: Int | None = None, prefix_callback: Callback | None = None,
    ) -> Value:  # fmt: skip
        """For each item, the combination of the items up to and including it."""
        return cls._scan(value, op, storage, init, identity, valid_items, prefix_callback)[0]

    @classmethod
    def exclusive(
        cls, value: Value, op: Op, *, storage: object, init: Given | None = None, identity: Given | None = None,
        valid_items: Int | None = None, prefix_callback: Callback | None = None,
    ) -> Value:  # fmt: skip
        """For each item, the combination of the items before it."""
        return cls._scan(value, op, storage, init, identity, valid_items, prefix_callback)[1]

    @classmethod
    def inclusive_sum(
        cls, value: Value, *, storage: object, init: Given | None = None, identity: Given | None = None,
        valid_items: Int | None = None, prefix_callback: Callback | None = None,
    ) -> Value:  # fmt: skip
        """For each item, the sum of the items up to and including it."""
        return cls._scan(value, ReductionOp.ADD, storage, init, identity, valid_items, prefix_callback)[0]

    @classmethod
    def exclusive_sum(
        cls, value: Value, *, storage: object, init: Given | None = None, identity: Given | None = None,
        valid_items: Int | None = None, prefix_callback: Callback | None = None,
    ) -> Value:  # fmt: skip
        """For each item, the sum of the items before it."""
        return cls._scan(value, ReductionOp.ADD, storage, init, identity, valid_items, prefix_callback)[1]

    @classmethod
    def inclusive_with_aggregate(
        cls, value: Value, op: Op, *, storage: object, init: Given | None = None, identity: Given | None = None,
        valid_items: Int | None = None, prefix_callback: Callback | None = None,
    ) -> tuple[Value, Item]:  # fmt: skip
        """For each item, the combination of the items up to and including it; and the total."""
        *scans, total = cls._scan(value, op, storage, init, identity, valid_items, prefix_callback)
        return scans[0], total

    @classmethod
    def exclusive_with_aggregate(
        cls, value: Value, op: Op, *, storage: object, init: Given | None = None, identity: Given | None = None,
        valid_items: Int | None = None, prefix_callback: Callback | None = None,
    ) -> tuple[Value, Item]:  # fmt: skip
        """For each item, the combination of the items before it; and the total."""
        *scans, total = cls._scan(value, op, storage, init, identity, valid_items, prefix_callback)
        return scans[1], total

    @classmethod
    def inclusive_sum_with_aggregate(
        cls, value: Value, *, storage: object, init: Given | None = None, identity: Given | None = None,
        valid_items: Int | None = None, prefix_callback: Callback | None = None,
    ) -> tuple[Value, Item]:  # fmt: skip
        """For each item, the sum of the items up to and including it; and the total."""
        *scans, total = cls._scan(value, ReductionOp.ADD, storage, init, identity, valid_items, prefix_callback)
        return scans[0], total

    @classmethod
    def exclusive_sum_with_aggregate(
        cls, value: Value, *, storage: object, init: Given | None = None, identity: Given | None = None,
        valid_items: Int | None = None, prefix_callback: Callback | None = None,
    ) -> tuple[Value, Item]:  # fmt: skip
        """For each item, the sum of the items before it; and the total."""
        *scans, total = cls._scan(value, ReductionOp.ADD, storage, init, identity, valid_items, prefix_callback)
        return scans[1], total

    @classmethod
    def _scan(
        cls, value: Value, op: Op, storage: object, init: Given | None, identity: Given | None,
        valid_items: Int | None, prefix_callback: Callback | None,
    ) -> tuple[Value, Value, Item]:  # fmt: skip
        if init is not None and prefix_callback is not None:
            raise ValueError("`init` and `prefix_callback` both give the scan's start. Pass one of them.")
        items, op, thread, count = cls._start(value, op, identity, valid_items)
        if count is not None:
            if op.identity is None:
                raise TypeError("`valid_items` replaces the other items with the operator's identity. Pass `identity`.")
            items = Items(select(Int32(thread) < count, items.first, op.identity), cls.dtype)
        lanes = cls._lanes_for(items.first, op)
        running = lanes.scan(op.fold(items.values), op)
        totals = [lanes.last(running)] if cls.num_warps == 1 else cls._totals(running, thread, storage)
        total = op.fold(totals)
        if prefix_callback is not None:
            init = cls._ask(prefix_callback, total, thread, storage)
        before_wave = op.join(Prefix.given(init, items.first), cls._earlier_waves(totals, op, thread))
        inclusive, exclusive = op.scan(op.join(before_wave, lanes.before(running)), items.values)
        inclusive[-1] = op.after(before_wave, running)
        return items.packed(inclusive), items.packed(exclusive), total

    @classmethod
    def _earlier_waves(cls, totals: list[Item], op: Operator, thread: Uint32) -> Prefix:
        if len(totals) == 1:
            return Prefix(exists=False)
        running = prefix = totals[0]
        for wave in range(2, len(totals)):
            running = op(running, totals[wave - 1])
            prefix = select(thread >= wave * cls.warp_threads, running, prefix)
        return Prefix(prefix, thread >= cls.warp_threads)

    @classmethod
    def _ask(cls, callback: Callback, total: Item, thread: Uint32, storage: object) -> Item:
        """The first wave calls back with the block's total. The answer of its first lane goes to every thread."""
        slots = cls._slots(storage)

        def answer() -> None:
            start = like(total, callee(callback)(total))
            when(thread == 0, lambda: slots.__setitem__(0, start))

        barrier()
        when(thread < cls.warp_threads, answer)
        barrier()
        return slots[0]
