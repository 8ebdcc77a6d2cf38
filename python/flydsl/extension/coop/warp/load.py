"""Loading a tile for each group of lanes."""

from __future__ import annotations

import enum
from typing import Generic

from flydsl.expr.values.aliases import IntLike
from flydsl.extension.coop._items import pack
from flydsl.extension.coop._memory import Memory
from flydsl.extension.coop._network import to_blocked
from flydsl.extension.coop._types import Given, RunT, Shared
from flydsl.extension.coop.warp._transfer import WarpTransfer


class WarpLoadAlgorithm(enum.Enum):
    """How memory is read. With STRIPED the items are dealt out to the lanes; with the others a lane's are consecutive.

    VECTORIZE reads a lane's items at once. TRANSPOSE reads stripes and exchanges them in registers, if a lane has a
    power of two of items, up to the width. Otherwise it is DIRECT.
    """

    DIRECT = "direct"
    STRIPED = "striped"
    VECTORIZE = "vectorize"
    TRANSPOSE = "transpose"
    Direct, Striped, Vectorize, Transpose = DIRECT, STRIPED, VECTORIZE, TRANSPOSE


class WarpLoad(WarpTransfer, Generic[RunT]):
    """`WarpLoad[dtype, width, items_per_thread]`. It needs no `storage`."""

    algorithm = WarpLoadAlgorithm.DIRECT

    @classmethod
    def load(
        cls, source: Memory, *, offset: IntLike = 0, valid_items: IntLike | None = None, default: Given | None = None,
        storage: Shared | None = None,
    ) -> RunT:  # fmt: skip
        """Read the group's tile at `offset`. From `valid_items` on nothing is read, and the items are `default`."""
        if default is not None and valid_items is None:
            raise ValueError("`default` stands for the items from `valid_items` on. Pass both, or neither.")
        items = cls._access(source, offset, valid_items).load(cls.dtype, 0 if default is None else default)
        return pack(to_blocked(cls._all_lanes(), items) if cls._transposes() else items)
