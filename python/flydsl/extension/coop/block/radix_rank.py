"""Finding where each key of a block's tile would go in a sort, without moving it."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence
from typing import ClassVar, Literal, TypeAlias, overload

from flydsl.compiler.control.convert import callee
from flydsl.expr.numeric import Integer, Uint32
from flydsl.expr.values.aliases import IntLike
from flydsl.expr.values.vector import Vector
from flydsl.extension.coop._items import integer, known_flag, known_int, pack
from flydsl.extension.coop._order import raw_bits
from flydsl.extension.coop._slots import exchange_all
from flydsl.extension.coop._types import Element, Item, Marked, Marks, Shared, Value
from flydsl.extension.coop.block._digits import ByDigits, Ranking, digit_of, split_bits
from flydsl.extension.coop.block._scanning import tile_bytes

Extractor: TypeAlias = Callable[[Element], IntLike]


class BlockRadixRankAlgorithm(enum.Enum):
    """BASIC and MEMOIZE take a blocked tile. The three MATCH take a warp-striped one, which saves two exchanges."""

    BASIC = "basic"
    MEMOIZE = "memoize"
    MATCH = "match"
    MATCH_EARLY_COUNTS_ANY = "match_early_counts_any"
    MATCH_EARLY_COUNTS_ATOMIC_OR = "match_early_counts_atomic_or"
    Basic, Memoize, Match = BASIC, MEMOIZE, MATCH
    EARLY_COUNTS = EarlyCounts = MatchEarlyCountsAny = MATCH_EARLY_COUNTS_ANY
    MatchEarlyCountsAtomicOr = MATCH_EARLY_COUNTS_ATOMIC_OR


def _extracted(extractor: Extractor, key: Item, bits: int) -> Integer:
    digit = integer(callee(extractor)(key), "digit_extractor(key)")
    if digit.is_static():
        known_int(digit, "digit_extractor(key)", 0, (1 << bits) - 1)
    return Uint32(digit)


class BlockRadixRank(ByDigits):
    """`BlockRadixRank[dtype, block_size, items_per_thread](keys, storage=...)` gives each key an Int32 rank."""

    algorithm = BlockRadixRankAlgorithm.BASIC
    configured_radix_bits: ClassVar[int] = 8
    """The most bits of a digit: see `with_radix_bits`."""

    @classmethod
    @functools.cache
    def with_radix_bits(cls, radix_bits: int) -> type[BlockRadixRank]:
        """The class for digits of up to so many bits, in place of 8. Each bit doubles the counters in LDS."""
        if cls.dtype is not None:
            raise TypeError("with_radix_bits comes before the brackets: BlockRadixRank.with_radix_bits(4)[...].")
        return type(cls.__name__, (cls,), {"configured_radix_bits": known_int(radix_bits, "radix_bits", 1, 30)})

    @classmethod
    def _slot_bytes(cls) -> int:
        return max(tile_bytes(cls._tile()), cls._counter_bytes(cls.configured_radix_bits), 16)

    @classmethod
    def _bits(cls, key: Item, begin: int, end: int | None, radix_bits: int | None, has_extractor: bool) -> range:
        """The bits to rank by."""
        begin = known_int(begin, "begin_bit", 0)
        if has_extractor:
            if radix_bits is None or end not in (None, begin + radix_bits):
                raise ValueError(
                    "a `digit_extractor` gives one digit. Pass its width as `radix_bits`, and no `end_bit`."
                )
            return range(radix_bits)
        if not isinstance(key, Integer):
            raise TypeError(f"keys such as {key!r} are not integers. Pass a `digit_extractor`, or use BlockRadixSort.")
        if end is None:
            end = key.width if radix_bits is None else begin + radix_bits
        return range(begin, known_int(end, "end_bit", begin, key.width))

    @overload
    def __new__(  # type: ignore[misc]
        cls, keys: Marked[Marks], *, storage: Shared, descending: bool = ..., begin_bit: int = ...,
        end_bit: int | None = ..., digit_extractor: Extractor | None = ..., radix_bits: int | None = ...,
        count_callback: Callable[[Vector], object] | None = ..., with_prefix: Literal[False] = ...,
    ) -> Marks: ...  # fmt: skip
    @overload
    def __new__(  # type: ignore[misc]
        cls, keys: Marked[Marks], *, storage: Shared, descending: bool = ..., begin_bit: int = ...,
        end_bit: int | None = ..., digit_extractor: Extractor | None = ..., radix_bits: int | None = ...,
        count_callback: Callable[[Vector], object] | None = ..., with_prefix: Literal[True],
    ) -> tuple[Marks, Vector]: ...  # fmt: skip
    @overload
    def __new__(  # type: ignore[misc]
        cls, keys: Marked[Marks], *, storage: Shared, descending: bool = ..., begin_bit: int = ...,
        end_bit: int | None = ..., digit_extractor: Extractor | None = ..., radix_bits: int | None = ...,
        count_callback: Callable[[Vector], object] | None = ..., with_prefix: bool,
    ) -> Marks | tuple[Marks, Vector]: ...  # fmt: skip
    def __new__(  # type: ignore[misc]
        cls, keys: Value, *, storage: Shared, descending: bool = False, begin_bit: int = 0, end_bit: int | None = None,
        digit_extractor: Extractor | None = None, radix_bits: int | None = None,
        count_callback: Callable[[Vector], object] | None = None, with_prefix: bool = False,
    ) -> Value | tuple[Value, Value]:  # fmt: skip
        """Rank by the unsigned bits from `begin_bit` to `end_bit`, or by `digit_extractor(key)`, and ties by place.

        A pass takes `radix_bits` bits, and each thread looks after consecutive values of that digit. `count_callback`
        gets their counts in each pass. `with_prefix` also returns their first ranks, and needs a single pass.
        """
        group, items, count = cls._group(), cls._items(keys), cls.items_per_thread
        descending, with_prefix = known_flag(descending, "descending"), known_flag(with_prefix, "with_prefix")
        is_blocked = cls.algorithm in (BlockRadixRankAlgorithm.BASIC, BlockRadixRankAlgorithm.MEMOIZE)
        most = cls.configured_radix_bits
        radix_bits = None if radix_bits is None else known_int(radix_bits, "radix_bits", 1, most)
        bits = cls._bits(items.first, begin_bit, end_bit, radix_bits, digit_extractor is not None)
        is_watched = with_prefix or count_callback is not None
        passes = split_bits(bits, radix_bits or (most if is_watched else min(most, cls._pass_bits())))
        if count_callback is not None and is_blocked:
            raise ValueError(f"`count_callback` needs one of the MATCH algorithms, not {cls.algorithm.name}.")
        if (with_prefix and len(passes) > 1) or (is_watched and len(bits) > most):
            raise ValueError(
                f"`with_prefix` needs one pass, and `count_callback` at most {most} bits, but {len(bits)} bits take "
                f"{len(passes)} passes. Narrow them, or use BlockRadixRank.with_radix_bits."
            )

        memory, striped = cls._storage(storage)["slots"], group.wave_striped(count)
        words = [
            raw_bits(key) if digit_extractor is None else _extracted(digit_extractor, key, len(bits))
            for key in items.values
        ]
        is_moved = is_blocked and count > 1
        origins: Sequence[Integer] = striped
        if is_moved:
            (words,) = exchange_all(group, memory, [words], group.blocked(count), striped)
            group.sync()

        def rank_by(digit: range, words: Sequence[Integer]) -> Ranking:
            found = cls._rank([digit_of([(word, bits.stop)], digit) for word in words], len(digit), descending, storage)
            if count_callback is not None:
                callee(count_callback)(pack(found.counts))
            return found

        for digit in passes[:-1]:
            words, origins = exchange_all(group, memory, [words, origins], rank_by(digit, words).ranks, striped)
            group.sync()
        found = rank_by(passes[-1], words)
        ranks = found.ranks
        if is_moved or len(passes) > 1:
            (ranks,) = exchange_all(group, memory, [ranks], origins, group.blocked(count) if is_blocked else striped)
        return (items.packed(ranks), pack(found.starts)) if with_prefix else items.packed(ranks)

    rank = classmethod(__new__)
    """The same as calling the class."""
