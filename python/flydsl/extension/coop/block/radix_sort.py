"""A stable sort of a block's tile by the bits of its keys."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import TypeAlias, overload

from flydsl.compiler.control.convert import callee
from flydsl.expr.numeric import Integer, Numeric
from flydsl.extension.coop._items import Items, known_flag, known_int, packed_columns
from flydsl.extension.coop._order import ordered_bits
from flydsl.extension.coop._slots import exchange_all
from flydsl.extension.coop._types import Cargo, Element, Held, Holding, Item, Shared, Value
from flydsl.extension.coop.block._digits import ByDigits, digit_of, split_bits
from flydsl.extension.coop.block._scanning import tile_bytes

Decomposer: TypeAlias = Callable[[Element], Value]
Sorted: TypeAlias = Value | tuple[Value, Value]


class BlockRadixSortAlgorithm(enum.Enum):
    """Upstream's choices. Both give the same code here, which takes up to eight bits in a pass."""

    RADIX_SCAN = "radix_scan"
    RADIX_DIGIT = "radix_digit"
    RadixScan, RadixDigit = RADIX_SCAN, RADIX_DIGIT


def _fields(key: Item, decomposer: Decomposer | None) -> list[tuple[Integer, int]]:
    if decomposer is None and not isinstance(key, Numeric):
        raise TypeError(f"keys such as {key!r} are not numbers. Pass decomposer=lambda key: (key.major, key.minor).")
    numbers = Items(key if decomposer is None else callee(decomposer)(key)).values
    return [(ordered_bits(number), number.width) for number in numbers]


class BlockRadixSort(ByDigits):
    """`BlockRadixSort[dtype, block_size, items_per_thread](keys, values, storage=...)` sorts a blocked tile.

    `dtype` is that of the keys, or a pair of types for keys and values.
    """

    algorithm = BlockRadixSortAlgorithm.RADIX_SCAN

    _takes_pair = True

    @classmethod
    def _slot_bytes(cls) -> int:
        return max(tile_bytes(cls._tile(), cls.dtype, cls.value_dtype), cls._counter_bytes(cls._pass_bits()))

    @overload
    def __new__(  # type: ignore[misc]
        cls, keys: Holding[Held], values: None = ..., *, storage: Shared, descending: bool = ..., begin_bit: int = ...,
        end_bit: int | None = ..., decomposer: Decomposer | None = ..., radix_bits: int | None = ...,
        blocked_to_striped: bool = ...,
    ) -> Held: ...  # fmt: skip
    @overload
    def __new__(  # type: ignore[misc]
        cls, keys: Holding[Held], values: Holding[Cargo], *, storage: Shared, descending: bool = ...,
        begin_bit: int = ..., end_bit: int | None = ..., decomposer: Decomposer | None = ...,
        radix_bits: int | None = ..., blocked_to_striped: bool = ...,
    ) -> tuple[Held, Cargo]: ...  # fmt: skip
    @overload
    def __new__(  # type: ignore[misc]
        cls, keys: Value, values: Value | None = ..., *, storage: Shared, descending: bool = ..., begin_bit: int = ...,
        end_bit: int | None = ..., decomposer: Decomposer | None = ..., radix_bits: int | None = ...,
        blocked_to_striped: bool = ...,
    ) -> Sorted: ...  # fmt: skip
    def __new__(  # type: ignore[misc]
        cls, keys: Value, values: Value | None = None, *, storage: Shared, descending: bool = False, begin_bit: int = 0,
        end_bit: int | None = None, decomposer: Decomposer | None = None, radix_bits: int | None = None,
        blocked_to_striped: bool = False,
    ) -> Sorted:  # fmt: skip
        """The sorted keys, and the values if there are any. Equal keys keep their order.

        `decomposer(key)` gives the numbers to sort by, the most significant first. Only the bits from `begin_bit` to
        `end_bit` count, in a form that has the numbers' order. `radix_bits` changes neither the result nor the code.
        """
        group, columns, count = cls._group(), cls._columns(keys, values), cls.items_per_thread
        descending, memory = known_flag(descending, "descending"), cls._storage(storage)["slots"]
        width = sum(width for _, width in _fields(columns[0].first, decomposer))
        end = width if end_bit is None else known_int(end_bit, "end_bit", 0, width)
        bits = range(known_int(begin_bit, "begin_bit", 0, end), end)
        known_int(1 if radix_bits is None else radix_bits, "radix_bits", 1, 30)

        # Each round takes the items from their places so far, as ranking wants them.
        runs, places, striped = [column.values for column in columns], group.blocked(count), group.wave_striped(count)
        for digit in split_bits(bits, cls._pass_bits()):
            if count > 1 or digit.start > bits.start:
                runs = exchange_all(group, memory, runs, places, striped)
                group.sync()
            digits = [digit_of(_fields(key, decomposer), digit) for key in runs[0]]
            places = cls._rank(digits, len(digit), descending, storage).ranks
        wanted = group.striped if known_flag(blocked_to_striped, "blocked_to_striped") else group.blocked
        return packed_columns(columns, exchange_all(group, memory, runs, places, wanted(count)))

    @overload
    @classmethod
    def sort_blocked_to_striped(
        cls, keys: Holding[Held], values: None = ..., *, storage: Shared, descending: bool = ..., begin_bit: int = ...,
        end_bit: int | None = ..., decomposer: Decomposer | None = ..., radix_bits: int | None = ...,
    ) -> Held: ...  # fmt: skip
    @overload
    @classmethod
    def sort_blocked_to_striped(
        cls, keys: Holding[Held], values: Holding[Cargo], *, storage: Shared, descending: bool = ...,
        begin_bit: int = ..., end_bit: int | None = ..., decomposer: Decomposer | None = ...,
        radix_bits: int | None = ...,
    ) -> tuple[Held, Cargo]: ...  # fmt: skip
    @classmethod
    def sort_blocked_to_striped(
        cls, keys: Value, values: Value | None = None, *, storage: Shared, descending: bool = False, begin_bit: int = 0,
        end_bit: int | None = None, decomposer: Decomposer | None = None, radix_bits: int | None = None,
    ) -> Sorted:  # fmt: skip
        """Sort, and deal the results out to the threads in turn."""
        return cls.__new__(
            cls, keys, values, storage=storage, descending=descending, begin_bit=begin_bit, end_bit=end_bit,
            decomposer=decomposer, radix_bits=radix_bits, blocked_to_striped=True,
        )  # fmt: skip

    @overload
    @classmethod
    def sort_descending(
        cls, keys: Holding[Held], values: None = ..., *, storage: Shared, begin_bit: int = ...,
        end_bit: int | None = ..., decomposer: Decomposer | None = ..., radix_bits: int | None = ...,
        blocked_to_striped: bool = ...,
    ) -> Held: ...  # fmt: skip
    @overload
    @classmethod
    def sort_descending(
        cls, keys: Holding[Held], values: Holding[Cargo], *, storage: Shared, begin_bit: int = ...,
        end_bit: int | None = ..., decomposer: Decomposer | None = ..., radix_bits: int | None = ...,
        blocked_to_striped: bool = ...,
    ) -> tuple[Held, Cargo]: ...  # fmt: skip
    @classmethod
    def sort_descending(
        cls, keys: Value, values: Value | None = None, *, storage: Shared, begin_bit: int = 0,
        end_bit: int | None = None, decomposer: Decomposer | None = None, radix_bits: int | None = None,
        blocked_to_striped: bool = False,
    ) -> Sorted:  # fmt: skip
        """Sort, with the largest key first."""
        return cls.__new__(
            cls, keys, values, storage=storage, descending=True, begin_bit=begin_bit, end_bit=end_bit,
            decomposer=decomposer, radix_bits=radix_bits, blocked_to_striped=blocked_to_striped,
        )  # fmt: skip

    @overload
    @classmethod
    def sort_descending_blocked_to_striped(
        cls, keys: Holding[Held], values: None = ..., *, storage: Shared, begin_bit: int = ...,
        end_bit: int | None = ..., decomposer: Decomposer | None = ..., radix_bits: int | None = ...,
    ) -> Held: ...  # fmt: skip
    @overload
    @classmethod
    def sort_descending_blocked_to_striped(
        cls, keys: Holding[Held], values: Holding[Cargo], *, storage: Shared, begin_bit: int = ...,
        end_bit: int | None = ..., decomposer: Decomposer | None = ..., radix_bits: int | None = ...,
    ) -> tuple[Held, Cargo]: ...  # fmt: skip
    @classmethod
    def sort_descending_blocked_to_striped(
        cls, keys: Value, values: Value | None = None, *, storage: Shared, begin_bit: int = 0,
        end_bit: int | None = None, decomposer: Decomposer | None = None, radix_bits: int | None = None,
    ) -> Sorted:  # fmt: skip
        """Sort, with the largest key first, and deal the results out to the threads in turn."""
        return cls.__new__(
            cls, keys, values, storage=storage, descending=True, begin_bit=begin_bit, end_bit=end_bit,
            decomposer=decomposer, radix_bits=radix_bits, blocked_to_striped=True,
        )  # fmt: skip
