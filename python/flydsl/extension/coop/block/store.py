"""Storing a block's tile."""

from __future__ import annotations

import enum

from flydsl.expr.values.aliases import IntLike
from flydsl.extension.coop._memory import Memory
from flydsl.extension.coop._types import Shared, Value
from flydsl.extension.coop.block._transfer import BlockTransfer


class BlockStoreAlgorithm(enum.Enum):
    """How memory is written. Each undoes the `BlockLoadAlgorithm` of its name."""

    DIRECT = "direct"
    STRIPED = "striped"
    VECTORIZE = "vectorize"
    TRANSPOSE = "transpose"
    WARP_TRANSPOSE = "warp_transpose"
    WARP_TRANSPOSE_TIMESLICED = "warp_transpose_timesliced"
    Direct, Striped, Vectorize, Transpose = DIRECT, STRIPED, VECTORIZE, TRANSPOSE
    WarpTranspose, WarpTransposeTimesliced = WARP_TRANSPOSE, WARP_TRANSPOSE_TIMESLICED


class BlockStore(BlockTransfer):
    """`BlockStore[dtype, block_size, items_per_thread](destination, value)`. To transpose, it needs `storage`."""

    algorithm = BlockStoreAlgorithm.DIRECT

    def __new__(  # type: ignore[misc]
        cls, destination: Memory, value: Value, *, storage: Shared | None = None, offset: IntLike = 0,
        valid_items: IntLike | None = None,
    ) -> None:  # fmt: skip
        """Write the tile at `offset`, or its first `valid_items` items."""
        items = cls._exchanged(cls._items(value).values, storage, is_load=False)
        cls._access(destination, offset, valid_items).store(items)
