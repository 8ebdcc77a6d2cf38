"""What the loads and the stores of a block share."""

from __future__ import annotations

from flydsl.expr._storage import Empty
from flydsl.expr.values.aliases import IntLike
from flydsl.extension.coop._collective import BlockTile
from flydsl.extension.coop._group import Group
from flydsl.extension.coop._items import Items
from flydsl.extension.coop._memory import Access, Memory
from flydsl.extension.coop._types import Element, Item, Shared
from flydsl.extension.coop.block.exchange import Arrangement, BlockExchange, BlockExchangeAlgorithm

# By an algorithm's name: the order in which threads touch memory, and the exchange that lies between, if any.
_PLANS: dict[str, tuple[Arrangement, BlockExchangeAlgorithm | None]] = {
    "DIRECT": (Group.blocked, None),
    "VECTORIZE": (Group.blocked, None),
    "STRIPED": (Group.striped, None),
    "TRANSPOSE": (Group.striped, BlockExchangeAlgorithm.SHARED_MEMORY),
    "WARP_TRANSPOSE": (Group.wave_striped, BlockExchangeAlgorithm.SHARED_MEMORY),
    "WARP_TRANSPOSE_TIMESLICED": (Group.wave_striped, BlockExchangeAlgorithm.WARP_TIME_SLICING),
}


class BlockTransfer(BlockTile):
    """Its algorithm is a `BlockLoadAlgorithm` or a `BlockStoreAlgorithm`, whose members have the same names."""

    @classmethod
    def _exchange(cls) -> type[BlockExchange] | None:
        algorithm = _PLANS[cls.algorithm.name][1]
        return algorithm and BlockExchange.__class_getitem__(
            (cls.dtype, cls.block_size, cls.items_per_thread, algorithm)
        )

    @classmethod
    def _storage_type(cls) -> type:
        return Empty if (exchange := cls._exchange()) is None else exchange.SharedStorage

    @classmethod
    def _access(cls, memory: Memory, offset: IntLike, valid_items: IntLike | None) -> Access:
        places = _PLANS[cls.algorithm.name][0](cls._group(), cls.items_per_thread)
        return Access(memory, places, offset, valid_items, cls.algorithm.name == "VECTORIZE")

    @classmethod
    def _exchanged(cls, items: list[Element], storage: Shared | None, *, is_load: bool) -> list[Item]:
        if (exchange := cls._exchange()) is None:
            return items
        cls._storage(storage)  # so that an error names the class that the user wrote
        in_memory = _PLANS[cls.algorithm.name][0]
        old, new = (in_memory, Group.blocked) if is_load else (Group.blocked, in_memory)
        return Items(exchange._rearrange(items, old, new, storage), cls.dtype).values
