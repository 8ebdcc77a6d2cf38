"""Selecting the largest or the smallest keys of a block's tile."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, TypeAlias, overload

from flydsl.expr import arith
from flydsl.expr.llvm import atomic_add
from flydsl.expr.numeric import Int32, Integer, Numeric
from flydsl.expr.values.aliases import IntLike
from flydsl.expr.values.elementwise import select
from flydsl.extension.coop._branches import when
from flydsl.extension.coop._items import integer, known_flag, known_int, valid_count
from flydsl.extension.coop._order import Order, all_ones, ordered_bits
from flydsl.extension.coop._slots import exchange_all, size_of
from flydsl.extension.coop._types import Cargo, Compare, Held, Holding, Shared, Value
from flydsl.extension.coop.block._digits import ByDigits, digit_of, split_bits
from flydsl.extension.coop.block._scanning import tile_bytes
from flydsl.extension.coop.block.merge_sort import sort_block

Flags: TypeAlias = Any  # a Boolean for one key, and a vector for a run


class BlockTopKAlgorithm(enum.Enum):
    """MERGE gives the selected keys sorted. AIR gives them in the order that they had, and takes only numbers."""

    MERGE = "merge"
    AIR = "air"
    Merge, Air = MERGE, AIR


class BlockTopK(ByDigits):
    """`BlockTopK[dtype, block_size, items_per_thread](keys, k, values, storage=...)` selects from a blocked tile.

    `dtype` is that of the keys, or a pair of types for keys and values.
    """

    algorithm = BlockTopKAlgorithm.MERGE

    _takes_pair = True

    @classmethod
    def _slot_bytes(cls) -> int:
        words = (1 << cls._pass_bits()) + 2 if cls.algorithm is BlockTopKAlgorithm.AIR else 0
        return max(tile_bytes(cls._tile(), cls.dtype, cls.value_dtype), words * size_of(Int32))

    @classmethod
    def _threshold(cls, keys: Sequence[Integer], width: int, k: Int32, storage: Shared) -> tuple[Numeric, Int32]:
        """The `k`th lowest key, found from its highest digit down, and how many keys like it are among the `k`."""
        group, counters = cls._group(), cls._storage(storage)["slots"].ptr.recast(Int32)
        answer, threshold = counters + (1 << cls._pass_bits()), keys[0].dtype(0)

        def announce(digit: Int32, before: Integer) -> None:
            answer[0], answer[1] = digit, before

        for bits in reversed(split_bits(range(width), cls._pass_bits())):
            bins = 1 << len(bits)
            own = group.blocked(-(-bins // group.size))
            for at in own:
                counters[at & (bins - 1)] = 0
            group.sync()
            for key in keys:
                is_open = bits.stop == width or key >> bits.stop == threshold >> bits.stop
                counter = counters + digit_of([(key, width)], bits)
                when(is_open, lambda: atomic_add(counter, 1, syncscope="workgroup"))
            group.sync()
            # Past the last bin the counts repeat, but the sum has reached `k` by then.
            counts = [counters[at & (bins - 1)] for at in own]
            for at, before, count in zip(own, cls._sums(counts, storage)[0], counts, strict=True):
                when((before < k) & (k <= before + count), lambda: announce(at, before))
            group.sync()
            threshold, k = threshold | threshold.dtype(answer[0]) << bits.start, k - answer[1]
        return threshold, k

    @classmethod
    def _places(
        cls, keys: Sequence[Numeric], k: Int32, largest: bool, valid: Int32 | None, storage: Shared
    ) -> list[Int32]:
        """Where each item goes, so that the selected ones come first, and both kinds keep their order."""
        group, k = cls._group(), arith.max(k, 1)
        places, bits = group.blocked(len(keys)), [ordered_bits(key, descending=largest) for key in keys]
        if valid is not None:
            bits = [select(place < valid, each, all_ones(cls.dtype)) for place, each in zip(places, bits, strict=True)]
        threshold, ties = cls._threshold(bits, keys[0].width, k, storage)
        ties_before, _ = cls._sums([Int32(each == threshold) for each in bits], storage)
        flags = [
            (each < threshold) | (each == threshold) & (at < ties) for each, at in zip(bits, ties_before, strict=True)
        ]
        group.sync()
        before, _ = cls._sums([Int32(flag) for flag in flags], storage)
        return [select(flag, at, k + place - at) for flag, at, place in zip(flags, before, places, strict=True)]

    @overload
    def __new__(  # type: ignore[misc]
        cls, keys: Holding[Held], k: IntLike, values: None = ..., *, storage: Shared, largest: bool = ...,
        num_valid: IntLike | None = ..., compare_op: Compare | None = ...,
    ) -> tuple[Held, Flags]: ...  # fmt: skip
    @overload
    def __new__(  # type: ignore[misc]
        cls, keys: Holding[Held], k: IntLike, values: Holding[Cargo], *, storage: Shared, largest: bool = ...,
        num_valid: IntLike | None = ..., compare_op: Compare | None = ...,
    ) -> tuple[Held, Cargo, Flags]: ...  # fmt: skip
    def __new__(  # type: ignore[misc]
        cls, keys: Value, k: IntLike, values: Value | None = None, *, storage: Shared, largest: bool = True,
        num_valid: IntLike | None = None, compare_op: Compare | None = None,
    ) -> tuple[Value, ...]:  # fmt: skip
        """Move the `k` best of the first `num_valid` items to the tile's start. Of equal keys, the earlier is better.

        Return the keys, the values if there are any, and for each item a Boolean that tells whether it is of the `k`.
        If there turn out to be fewer than `k` items at run time, all are selected.
        """
        group, columns, memory = cls._group(), cls._columns(keys, values), cls._storage(storage)["slots"]
        largest, valid = known_flag(largest, "largest"), valid_count(num_valid, cls._tile(), "num_valid")
        count = Int32(integer(k, "k"))
        if count.is_static():
            known_int(count, "k", 0, valid.value if valid is not None and valid.is_static() else cls._tile())
        if not count.is_static() or (valid is not None and not valid.is_static()):
            count = Int32(arith.min(count, cls._tile() if valid is None else valid))
        given, blocked = [column.values for column in columns], group.blocked(cls.items_per_thread)
        if cls.algorithm is BlockTopKAlgorithm.MERGE:
            order = Order.of(given[0][0], compare_op, valid, descending=largest)
            found = sort_block(group, cls._lanes(), memory, order, given)
        elif compare_op is not None:
            raise ValueError("AIR selects by the bits of numbers. For a `compare_op`, use BlockTopKAlgorithm.MERGE.")
        else:
            found = exchange_all(group, memory, given, cls._places(given[0], count, largest, valid, storage), blocked)
        flags = columns[0].packed([place < count for place in blocked])
        return (*(column.packed(each) for column, each in zip(columns, found, strict=True)), flags)

    @classmethod
    def max_keys(
        cls, keys: Holding[Held], k: IntLike, num_valid: IntLike | None = None, *, storage: Shared
    ) -> tuple[Held, Flags]:
        """The keys with the `k` largest first, and the flags that mark those."""
        return cls.__new__(cls, keys, k, storage=storage, num_valid=num_valid)

    @classmethod
    def min_keys(
        cls, keys: Holding[Held], k: IntLike, num_valid: IntLike | None = None, *, storage: Shared
    ) -> tuple[Held, Flags]:
        """The keys with the `k` smallest first, and the flags that mark those."""
        return cls.__new__(cls, keys, k, storage=storage, largest=False, num_valid=num_valid)

    @classmethod
    def max_pairs(
        cls, keys: Holding[Held], values: Holding[Cargo], k: IntLike, num_valid: IntLike | None = None, *,
        storage: Shared,
    ) -> tuple[Held, Cargo, Flags]:  # fmt: skip
        """The keys with the `k` largest first, their values, and the flags that mark those."""
        return cls.__new__(cls, keys, k, values, storage=storage, num_valid=num_valid)

    @classmethod
    def min_pairs(
        cls, keys: Holding[Held], values: Holding[Cargo], k: IntLike, num_valid: IntLike | None = None, *,
        storage: Shared,
    ) -> tuple[Held, Cargo, Flags]:  # fmt: skip
        """The keys with the `k` smallest first, their values, and the flags that mark those."""
        return cls.__new__(cls, keys, k, values, storage=storage, largest=False, num_valid=num_valid)
