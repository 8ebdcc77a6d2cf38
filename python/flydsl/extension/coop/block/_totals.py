"""What a block's reductions and scans share: each wave works on its own, and the waves' totals meet in LDS."""

from __future__ import annotations

from flydsl.expr._composite import Struct
from flydsl.expr._storage import Array, Storage
from flydsl.expr.gpu import barrier
from flydsl.expr.numeric import Int32, Uint32
from flydsl.expr.values.aliases import IntLike
from flydsl.extension.coop._branches import when
from flydsl.extension.coop._collective import BlockCollective
from flydsl.extension.coop._items import Items, valid_count
from flydsl.extension.coop._operators import Operator
from flydsl.extension.coop._types import Element, Given, Item, Op, Shared, Value


class ByWaveTotals(BlockCollective):
    """Its storage has a slot for each wave."""

    @classmethod
    def _storage_type(cls) -> type:
        return Struct["slots" : Array[cls.dtype, cls.num_warps]]

    @classmethod
    def _start(
        cls, value: Value, op: Op[Element], identity: Given | None, valid_items: IntLike | None
    ) -> tuple[Items, Operator, Uint32, Int32 | None]:
        """The items, the operator, the thread's number, and how many threads count."""
        thread, items = cls._thread(), Items(value, cls.dtype)
        if items.is_run and valid_items is not None:
            raise TypeError("`valid_items` needs one item from each thread. Replace the others with the identity.")
        return items, Operator.of(op, items.first, identity), thread, valid_count(valid_items, cls.block_threads)

    @classmethod
    def _slots(cls, storage: Shared) -> Array:
        storage = storage.peek() if isinstance(storage, Storage) else storage
        slots = getattr(storage, "slots", None)
        if not isinstance(slots, Array) or slots.size < cls.num_warps:
            raise TypeError(f"`storage` must be the allocated {cls.__name__}.SharedStorage, not {storage!r}.")
        return slots

    @classmethod
    def _totals(cls, total: Item, thread: Uint32, storage: Shared) -> list[Item]:
        """Every wave's total, given this wave's in its last lane."""
        slots, width = cls._slots(storage), cls.warp_threads
        when(thread % width == width - 1, lambda: slots.__setitem__(thread // width, total))
        barrier()
        return [slots[wave] for wave in range(cls.num_warps)]
