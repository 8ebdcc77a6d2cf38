"""What the loads and the stores of a group of lanes share."""

from __future__ import annotations

from flydsl.expr.values.aliases import IntLike
from flydsl.extension.coop._collective import WarpTile
from flydsl.extension.coop._memory import Access, Memory
from flydsl.extension.coop._network import can_transpose


class WarpTransfer(WarpTile):
    """Its algorithm is a `WarpLoadAlgorithm` or a `WarpStoreAlgorithm`, whose members have the same names."""

    @classmethod
    def _transposes(cls) -> bool:
        return cls.algorithm.name == "TRANSPOSE" and can_transpose(cls.warp_threads, cls.items_per_thread)

    @classmethod
    def _access(cls, memory: Memory, offset: IntLike, valid_items: IntLike | None) -> Access:
        group = cls._group()
        order = group.striped if cls.algorithm.name == "STRIPED" or cls._transposes() else group.blocked
        return Access(memory, order(cls.items_per_thread), offset, valid_items, cls.algorithm.name == "VECTORIZE")
