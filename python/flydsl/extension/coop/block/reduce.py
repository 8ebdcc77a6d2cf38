"""Reductions over a block."""

from __future__ import annotations

import enum
from typing import Generic, cast

from flydsl.expr import arith
from flydsl.expr.numeric import Int32
from flydsl.expr.values.aliases import IntLike
from flydsl.expr.values.elementwise import select
from flydsl.expr.values.vector import ReductionOp
from flydsl.extension.coop._types import Given, ItemT, Op, Shared, Value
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


class BlockReduce(ByWaveTotals, Generic[ItemT]):
    """`BlockReduce[dtype, block_size](value, op, storage=...)` gives every thread the combination of all items."""

    algorithm = BlockReduceAlgorithm.WARP_REDUCTIONS

    def __new__(  # type: ignore[misc]
        cls, value: Value, op: Op[ItemT], *, storage: Shared, valid_items: IntLike | None = None,
        identity: Given | None = None,
    ) -> ItemT:  # fmt: skip
        """Combine the items of all threads, or of the first `valid_items`. `identity` is that of a function `op`."""
        items, combine, thread, count = cls._start(value, op, identity, valid_items)
        width = cls.warp_threads
        in_wave = None if count is None else arith.min(arith.max(count - Int32(thread & -width), 0), width)
        total = reduce_lanes(cls._lanes_for(items.first, combine), combine.fold(items.values), combine, in_wave)
        total, *others = [total] if cls.num_warps == 1 else cls._totals(total, thread, storage)
        for wave, each in enumerate(others, 1):
            total = combine(total, each) if count is None else select(count > wave * width, combine(total, each), total)
        return cast(ItemT, total)

    @classmethod
    def sum(
        cls, value: Value, *, storage: Shared, valid_items: IntLike | None = None, identity: Given | None = None
    ) -> ItemT:
        """Give every thread the sum of all items."""
        return cls.__new__(cls, value, ReductionOp.ADD, storage=storage, valid_items=valid_items, identity=identity)
