"""Counting a block's items by bin."""

from __future__ import annotations

import enum
from typing import ClassVar

from flydsl.expr._composite import Struct, round_up
from flydsl.expr._storage import Array
from flydsl.expr.llvm import atomic_add
from flydsl.expr.values.numeric import DTYPES, Int32, Uint32
from flydsl.extension.coop._branches import when
from flydsl.extension.coop._collective import BlockCollective
from flydsl.extension.coop._items import Items
from flydsl.extension.coop._types import Shared, Value


class BlockHistogramAlgorithm(enum.Enum):
    """Upstream's choices. Both give the code of ATOMIC here: an atomic addition in LDS for each item."""

    ATOMIC = "atomic"
    SORT = "sort"
    Atomic, Sort = ATOMIC, SORT


class BlockHistogram(BlockCollective):
    """`BlockHistogram[dtype, block_size, bins](value, storage=...)` gives an `fx.Array` of counts, in LDS.

    An item, as an Int32, is the number of its bin, and is dropped if there is no such bin. The counts are Int32, or of
    the second type of a pair.
    """

    bins: ClassVar[int]
    """How many counts there are."""
    algorithm = BlockHistogramAlgorithm.ATOMIC

    _parameters = ("dtype", "block_size", "bins")
    _takes_pair = True

    @classmethod
    def _storage_type(cls) -> type:
        counter = cls.value_dtype or Int32
        if cls.dtype not in DTYPES or counter not in DTYPES:
            raise TypeError(f"a histogram's items and counts are numbers, not {cls.dtype} and {counter}.")
        if not (16 if counter.is_float else 8) <= counter.width <= 64:
            raise TypeError(f"a histogram cannot count in {counter}. Use an integer of 8 to 64 bits, or a float.")
        # An atomic on a narrow counter reads and writes its whole word.
        size, alignment = round_up(cls.bins, max(32 // counter.width, 1)), max(counter.width // 8, 4)
        return Struct["counts" : Array[counter, size, alignment]]

    def __new__(cls, value: Value, *, storage: Shared) -> Array:  # type: ignore[misc]
        """Count the items, from 0."""
        cls.init(storage=storage)
        return cls.composite(value, storage=storage)

    @classmethod
    def init(cls, *, storage: Shared) -> None:
        """Set every count to 0, and synchronise the block."""
        group, counts = cls._group(), cls._storage(storage)["counts"]
        for start in range(0, counts.size, group.size):
            at = group.index + start
            when(start + group.size <= counts.size or at < counts.size, lambda: counts.__setitem__(at, 0))
        group.sync()

    @classmethod
    def composite(cls, value: Value, *, storage: Shared) -> Array:
        """Add the items to the counts so far, and synchronise the block."""
        group, counts = cls._group(), cls._storage(storage)["counts"]
        for at in map(Int32, Items(value, cls.dtype, converts=False).values):
            when(Uint32(at) < cls.bins, lambda: atomic_add(counts.ptr + at, 1, syncscope="workgroup"))
        group.sync()
        return Array[counts.dtype, cls.bins](counts.ptr)
