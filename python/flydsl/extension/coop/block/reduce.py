"""Reductions over a block."""

from __future__ import annotations

import enum

from flydsl.expr import arith
from flydsl.expr.numeric import Int32
from flydsl.expr.values.elementwise import select
from flydsl.expr.values.vector import ReductionOp
from flydsl.extension.coop._items import Given, Int, Item, Value
from flydsl.extension.coop._operators import Op
from flydsl.extension.coop.block._totals import ByWaveTotals
from flydsl.extension.coop.warp.reduce import reduce_lanes


class BlockReduceAlgorithm(enum.Enum):
    """Upstream's choices. All give the code of WARP_REDUCTIONS here."""

    RAKING = "raking"
    RAKING_COMMUTATIVE_ONLY = "raking_commutative_only"
    WARP_REDUCTIONS = "warp_reductions"
    WARP_REDUCTIONS_NONDETERMINISTIC = "warp_reductions_nondeterministic"
    Raking, RakingCommutativeOnly = RAKING, RAKING_COMMUTATIVE_ONLY
    WarpReductions, WarpReductionsNondeterministic = WARP_REDUCTIONS, WARP_REDUCTIONS_NONDETERMINISTIC


class BlockReduce(ByWaveTotals):
    """`BlockReduce[dtype, block_size](value, op, storage=...)` gives every thread the combination of all items."""

    algorithm = BlockReduceAlgorithm.WARP_REDUCTIONS

    def __new__(
        cls, value: Value, op: Op, *, storage: object, valid_items: Int | None = None, identity: Given | None = None
    ) -> Item:
        """Combine the items of all threads, or of the first `valid_items`. `identity` is that of a function `op`."""
        items, op, thread, count = cls._start(value, op, identity, valid_items)
        width = cls.warp_threads
        in_wave = None if count is None else arith.min(arith.max(count - Int32(thread & -width), 0), width)
        total = reduce_lanes(cls._lanes_for(items.first, op), op.fold(items.values), op, in_wave)
        total, *others = [total] if cls.num_warps == 1 else cls._totals(total, thread, storage)
        for wave, each in enumerate(others, 1):
            total = op(total, each) if count is None else select(count > wave * width, op(total, each), total)
        return total

    @classmethod
    def sum(
        cls, value: Value, *, storage: object, valid_items: Int | None = None, identity: Given | None = None
    ) -> Item:
        """Give every thread the sum of all items."""
        return cls(value, ReductionOp.ADD, storage=storage, valid_items=valid_items, identity=identity)
