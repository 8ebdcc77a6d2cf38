"""Scans over a block."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Generic, TypeAlias, cast

from flydsl.compiler.control.convert import callee
from flydsl.expr.gpu import barrier
from flydsl.expr.numeric import Int32, Uint32
from flydsl.expr.values.aliases import IntLike
from flydsl.expr.values.elementwise import select
from flydsl.expr.values.vector import ReductionOp
from flydsl.extension.coop._branches import when
from flydsl.extension.coop._items import Items, like
from flydsl.extension.coop._operators import Operator, Prefix
from flydsl.extension.coop._types import Element, Given, Held, Holding, Item, ItemT, Op, Shared
from flydsl.extension.coop.block._totals import ByWaveTotals

Callback: TypeAlias = Callable[[ItemT], Given]


class BlockScanAlgorithm(enum.Enum):
    """Upstream's choices. All give the code of WARP_SCANS here."""

    RAKING = "raking"
    RAKING_MEMOIZE = "raking_memoize"
    WARP_SCANS = "warp_scans"
    Raking, RakingMemoize, WarpScans = RAKING, RAKING_MEMOIZE, WARP_SCANS


class BlockScan(ByWaveTotals, Generic[ItemT]):
    """`BlockScan[dtype, block_size]`: a running combination, in thread order.

    It starts from `init`, or from what `prefix_callback(total)` answers in the first thread. `identity` is that of a
    function `op`, and the threads from `valid_items` on count as the identity. A total leaves the start out.
    """

    algorithm = BlockScanAlgorithm.WARP_SCANS

    @classmethod
    def inclusive(
        cls, value: Holding[Held], op: Op[ItemT], *, storage: Shared, init: Given | None = None,
        identity: Given | None = None, valid_items: IntLike | None = None,
        prefix_callback: Callback[ItemT] | None = None,
    ) -> Held:  # fmt: skip
        """For each item, the combination of the items up to and including it."""
        return cls._scan(value, op, storage, init, identity, valid_items, prefix_callback)[0]

    @classmethod
    def exclusive(
        cls, value: Holding[Held], op: Op[ItemT], *, storage: Shared, init: Given | None = None,
        identity: Given | None = None, valid_items: IntLike | None = None,
        prefix_callback: Callback[ItemT] | None = None,
    ) -> Held:  # fmt: skip
        """For each item, the combination of the items before it."""
        return cls._scan(value, op, storage, init, identity, valid_items, prefix_callback)[1]

    @classmethod
    def inclusive_sum(
        cls, value: Holding[Held], *, storage: Shared, init: Given | None = None, identity: Given | None = None,
        valid_items: IntLike | None = None, prefix_callback: Callback[ItemT] | None = None,
    ) -> Held:  # fmt: skip
        """For each item, the sum of the items up to and including it."""
        return cls._scan(value, ReductionOp.ADD, storage, init, identity, valid_items, prefix_callback)[0]

    @classmethod
    def exclusive_sum(
        cls, value: Holding[Held], *, storage: Shared, init: Given | None = None, identity: Given | None = None,
        valid_items: IntLike | None = None, prefix_callback: Callback[ItemT] | None = None,
    ) -> Held:  # fmt: skip
        """For each item, the sum of the items before it."""
        return cls._scan(value, ReductionOp.ADD, storage, init, identity, valid_items, prefix_callback)[1]

    @classmethod
    def inclusive_with_aggregate(
        cls, value: Holding[Held], op: Op[ItemT], *, storage: Shared, init: Given | None = None,
        identity: Given | None = None, valid_items: IntLike | None = None,
        prefix_callback: Callback[ItemT] | None = None,
    ) -> tuple[Held, ItemT]:  # fmt: skip
        """For each item, the combination of the items up to and including it; and the total."""
        scan, _, total = cls._scan(value, op, storage, init, identity, valid_items, prefix_callback)
        return scan, total

    @classmethod
    def exclusive_with_aggregate(
        cls, value: Holding[Held], op: Op[ItemT], *, storage: Shared, init: Given | None = None,
        identity: Given | None = None, valid_items: IntLike | None = None,
        prefix_callback: Callback[ItemT] | None = None,
    ) -> tuple[Held, ItemT]:  # fmt: skip
        """For each item, the combination of the items before it; and the total."""
        _, scan, total = cls._scan(value, op, storage, init, identity, valid_items, prefix_callback)
        return scan, total

    @classmethod
    def inclusive_sum_with_aggregate(
        cls, value: Holding[Held], *, storage: Shared, init: Given | None = None, identity: Given | None = None,
        valid_items: IntLike | None = None, prefix_callback: Callback[ItemT] | None = None,
    ) -> tuple[Held, ItemT]:  # fmt: skip
        """For each item, the sum of the items up to and including it; and the total."""
        scan, _, total = cls._scan(value, ReductionOp.ADD, storage, init, identity, valid_items, prefix_callback)
        return scan, total

    @classmethod
    def exclusive_sum_with_aggregate(
        cls, value: Holding[Held], *, storage: Shared, init: Given | None = None, identity: Given | None = None,
        valid_items: IntLike | None = None, prefix_callback: Callback[ItemT] | None = None,
    ) -> tuple[Held, ItemT]:  # fmt: skip
        """For each item, the sum of the items before it; and the total."""
        _, scan, total = cls._scan(value, ReductionOp.ADD, storage, init, identity, valid_items, prefix_callback)
        return scan, total

    @classmethod
    def _scan(
        cls, value: Holding[Held], op: Op[ItemT], storage: Shared, init: Given | None, identity: Given | None,
        valid_items: IntLike | None, prefix_callback: Callback[ItemT] | None,
    ) -> tuple[Held, Held, ItemT]:  # fmt: skip
        if init is not None and prefix_callback is not None:
            raise ValueError("`init` and `prefix_callback` both give the scan's start. Pass one of them.")
        items, combine, thread, count = cls._start(value, op, identity, valid_items)
        if count is not None:
            if combine.identity is None:
                raise TypeError("`valid_items` replaces the other items with the operator's identity. Pass `identity`.")
            items = Items(select(Int32(thread) < count, items.first, combine.identity), cls.dtype)
        lanes = cls._lanes_for(items.first, combine)
        running = lanes.scan(combine.fold(items.values), combine)
        totals = [lanes.last(running)] if cls.num_warps == 1 else cls._totals(running, thread, storage)
        total = combine.fold(totals)
        if prefix_callback is not None:
            init = cls._ask(prefix_callback, total, thread, storage)
        before_wave = combine.join(Prefix.given(init, items.first), cls._earlier_waves(totals, combine, thread))
        inclusive, exclusive = combine.scan(combine.join(before_wave, lanes.before(running)), items.values)
        inclusive[-1] = combine.after(before_wave, running)
        return items.packed(inclusive), items.packed(exclusive), cast(ItemT, total)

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
    def _ask(cls, callback: Callback[Element], total: Item, thread: Uint32, storage: Shared) -> Item:
        """The first wave calls back with the block's total. The answer of its first lane goes to every thread."""
        slots = cls._slots(storage)

        def answer() -> None:
            start = like(total, callee(callback)(total))
            when(thread == 0, lambda: slots.__setitem__(0, start))

        barrier()
        when(thread < cls.warp_threads, answer)
        barrier()
        return slots[0]
