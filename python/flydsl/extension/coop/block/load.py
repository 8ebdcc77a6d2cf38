"""Loading a block's tile."""

from __future__ import annotations

import enum
from typing import Generic

from flydsl.expr.values.aliases import IntLike
from flydsl.extension.coop._items import pack
from flydsl.extension.coop._memory import Memory
from flydsl.extension.coop._types import Given, RunT, Shared
from flydsl.extension.coop.block._transfer import BlockTransfer


class BlockLoadAlgorithm(enum.Enum):
    """How memory is read. With STRIPED the items are dealt out to the threads; with the others they are blocked.

    VECTORIZE reads a thread's items at once. The three that transpose read stripes, and exchange them in LDS.
    """

    DIRECT = "direct"
    STRIPED = "striped"
    VECTORIZE = "vectorize"
    TRANSPOSE = "transpose"
    WARP_TRANSPOSE = "warp_transpose"
    WARP_TRANSPOSE_TIMESLICED = "warp_transpose_timesliced"
    Direct, Striped, Vectorize, Transpose = DIRECT, STRIPED, VECTORIZE, TRANSPOSE
    WarpTranspose, WarpTransposeTimesliced = WARP_TRANSPOSE, WARP_TRANSPOSE_TIMESLICED


class BlockLoad(BlockTransfer, Generic[RunT]):
    """`BlockLoad[dtype, block_size, items_per_thread](source)`. Only an algorithm that transposes needs `storage`."""

    algorithm = BlockLoadAlgorithm.DIRECT

    def __new__(  # type: ignore[misc]
        cls, source: Memory, *, storage: Shared | None = None, offset: IntLike = 0, valid_items: IntLike | None = None,
        default: Given = 0,
    ) -> RunT:  # fmt: skip
        """Read the tile at `offset`. From `valid_items` on nothing is read, and the items are `default`."""
        items = cls._access(source, offset, valid_items).load(cls.dtype, 0 if default is None else default)
        return pack(cls._exchanged(items, storage, is_load=True))
