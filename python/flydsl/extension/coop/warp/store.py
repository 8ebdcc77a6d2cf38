"""Storing a tile from each group of lanes."""

from __future__ import annotations

import enum

from flydsl.expr.values.aliases import IntLike
from flydsl.extension.coop._memory import Memory
from flydsl.extension.coop._network import to_striped
from flydsl.extension.coop._types import Shared, Value
from flydsl.extension.coop.warp._transfer import WarpTransfer


class WarpStoreAlgorithm(enum.Enum):
    """How memory is written. Each undoes the `WarpLoadAlgorithm` of its name."""

    DIRECT = "direct"
    STRIPED = "striped"
    VECTORIZE = "vectorize"
    TRANSPOSE = "transpose"
    Direct, Striped, Vectorize, Transpose = DIRECT, STRIPED, VECTORIZE, TRANSPOSE


class WarpStore(WarpTransfer):
    """`WarpStore[dtype, width, items_per_thread]`. It needs no `storage`."""

    algorithm = WarpStoreAlgorithm.DIRECT

    @classmethod
    def store(
        cls, destination: Memory, value: Value, *, offset: IntLike = 0, valid_items: IntLike | None = None,
        storage: Shared | None = None,
    ) -> None:  # fmt: skip
        """Write the group's tile at `offset`, or its first `valid_items` items."""
        items = cls._items(value).values
        items = to_striped(cls._all_lanes(), items) if cls._transposes() else items
        cls._access(destination, offset, valid_items).store(items)
