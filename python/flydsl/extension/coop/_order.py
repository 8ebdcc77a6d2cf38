"""The order of keys: that of numbers, or that of a user's comparison."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from flydsl.compiler.control.convert import callee
from flydsl.expr.numeric import (
    Boolean,
    Float32,
    Int8,
    Int16,
    Int32,
    Int64,
    Int128,
    Integer,
    Numeric,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
    Uint128,
)  # fmt: skip
from flydsl.expr.values.elementwise import select
from flydsl.extension.coop._branches import either
from flydsl.extension.coop._items import known_flag
from flydsl.extension.coop._types import Compare, Element, Item
from flydsl.trace.builder import i32, pure

_SIGNED = {8: Int8, 16: Int16, 32: Int32, 64: Int64, 128: Int128}
_UNSIGNED = {1: Uint8, 8: Uint8, 16: Uint16, 32: Uint32, 64: Uint64, 128: Uint128}


def raw_bits(number: Numeric) -> Integer:
    """A number's bits, as an unsigned integer of at least 32."""
    if not isinstance(number, Numeric) or number.width not in _UNSIGNED:
        raise TypeError(f"a radix key is a Boolean or a number of 8 to 128 bits, not {number!r}.")
    kind = _UNSIGNED[number.width]
    return _UNSIGNED[max(number.width, 32)](number.bitcast(kind) if number.dtype.is_float else kind(number))


def _sign(dtype: type[Numeric]) -> Integer:
    """The bit that is turned over in a number from 0 up."""
    has_sign = dtype.is_float or (dtype.signed and dtype is not Boolean)
    kind = _UNSIGNED[max(dtype.width, 32)]
    if not has_sign or dtype.width < 32:
        return kind(bool(has_sign) << (dtype.width - 1))
    # LLVM takes a word's top bit for a float's sign, and may crash on folding it into a select. So hide the number.
    hidden = pure("llvm.inline_asm", [i32(-(2**31))], Int32.ir_type, asm_string='""', constraints='"=s,0"')
    return kind(Uint32(hidden)) << (dtype.width - 32)


def all_ones(dtype: type[Numeric]) -> Integer:
    """The highest of a type's `ordered_bits`."""
    return _UNSIGNED[max(dtype.width, 32)]((1 << dtype.width) - 1)


def ordered_bits(number: Numeric, *, descending: bool = False, are_zeros_equal: bool = True) -> Integer:
    """Unsigned bits that are in the order of the numbers. A NaN lies beyond the infinity of its sign."""
    bits, sign, ones = raw_bits(number), _sign(number.dtype), all_ones(number.dtype)
    if not number.dtype.is_float:
        bits ^= sign
    else:
        bits = (
            select(bits > sign, bits ^ ones, bits | sign) if are_zeros_equal else bits ^ select(bits < sign, sign, ones)
        )
    return bits ^ ones if descending else bits


def _number(bits: Integer, dtype: type[Numeric], descending: bool) -> Numeric:
    """Undo `ordered_bits` that tell the zeros apart."""
    sign, ones = _sign(dtype), all_ones(dtype)
    bits = bits ^ ones if descending else bits
    if not dtype.is_float:
        return dtype(bits ^ sign)
    return _UNSIGNED[dtype.width](bits ^ select(bits < sign, ones, sign)).bitcast(dtype)


class Entry(NamedTuple):
    """An item while it is being sorted."""

    key: Element  # what is compared: a user's key, or the ordered bits of a number
    origin: Int32 | None  # its first place, which breaks ties; None if nothing tells equal entries apart
    cargo: tuple[Item, ...]


class Order:
    """A total order of the entries of one sort. Those from place `valid` on are at the end already, and stay there."""

    def __init__(self, descending: bool, valid: Int32 | None) -> None:
        self.descending, self.valid = descending, valid

    @staticmethod
    def of(
        key: Item, compare_op: Compare | None, valid: Int32 | None, *, descending: bool = False, is_stable: bool = True
    ) -> Order:
        descending = known_flag(descending, "descending")
        if compare_op is not None:
            return _ByComparison(compare_op, descending, valid)
        if not isinstance(key, Numeric):
            raise TypeError(f"keys such as {key!r} have no order of their own. Pass compare_op=lambda a, b: ...")
        return _ByBits(key.dtype, descending, valid, is_stable)

    def entries(self, columns: Sequence[Sequence[Item]], places: Sequence[Int32]) -> list[Entry]:
        """Given the keys, and perhaps the values."""
        return [Entry(key, place, tuple(cargo)) for place, key, *cargo in zip(places, *columns, strict=True)]

    def columns(self, entries: Sequence[Entry]) -> list[list[Element]]:
        """Undo `entries`."""
        return [list(column) for column in zip(*((entry.key, *entry.cargo) for entry in entries), strict=True)]

    def with_the_rest(
        self, found: Sequence[Sequence[Item]], rest: Sequence[Sequence[Item]], places: Sequence[Int32]
    ) -> list[list[Item]]:
        """The sorted columns at the valid places, and `rest` at the others."""
        return [
            [
                new if self.valid is None else select(place < self.valid, new, old)
                for place, new, old in zip(places, *pair, strict=True)
            ]
            for pair in zip(found, rest, strict=True)
        ]

    def precedes(self, first: Entry, second: Entry) -> Boolean:
        raise NotImplementedError

    def precedes_key(self, key: Item, place: Int32, is_later: Boolean) -> Callable[[Item, Int32], Boolean]:
        """Tell whether a key at some place goes before this one. `is_later` says that it does if they are equal."""
        raise NotImplementedError


class _ByBits(Order):
    def __init__(self, dtype: type[Numeric], descending: bool, valid: Int32 | None, is_stable: bool) -> None:
        super().__init__(descending, valid)
        self.dtype = dtype
        # Some formats of a byte or less have a NaN for their negative zero, or no sign.
        self.compared = (Float32 if dtype.is_float else Int8) if dtype.width < (16 if dtype.is_float else 8) else dtype
        self.carries_key = dtype.is_float and (is_stable or self.compared is not dtype)

    def entries(self, columns: Sequence[Sequence[Item]], places: Sequence[Int32]) -> list[Entry]:
        found = []
        for place, (key, _, cargo) in zip(places, super().entries(columns, places), strict=True):
            bits = ordered_bits(self.compared(key), descending=self.descending, are_zeros_equal=self.carries_key)
            bits = bits if self.valid is None else select(place < self.valid, bits, all_ones(self.compared))
            cargo = (key, *cargo) if self.carries_key else cargo
            found.append(Entry(bits, place if cargo else None, cargo))
        return found

    def columns(self, entries: Sequence[Entry]) -> list[list[Element]]:
        bits, *cargo = super().columns(entries)
        if self.carries_key:
            return cargo
        return [[self.dtype(_number(each, self.compared, self.descending)) for each in bits], *cargo]

    def precedes(self, first: Entry, second: Entry) -> Boolean:
        if first.origin is None or second.origin is None:
            return first.key < second.key
        if isinstance(first.key, Uint32):
            pairs = (first.key, first.origin), (second.key, second.origin)
            a, b = (Uint64(key) << 32 | Uint64(Uint32(origin)) for key, origin in pairs)
            return a < b
        return (first.key < second.key) | (first.key == second.key) & (first.origin < second.origin)

    def precedes_key(self, key: Element, place: Int32, is_later: Boolean) -> Callable[[Element, Int32], Boolean]:
        limit = key + type(key)(is_later)
        has_wrapped = limit < key
        return lambda other, _: (other < limit) | has_wrapped


class _ByComparison(Order):
    def __init__(self, compare_op: Compare, descending: bool, valid: Int32 | None) -> None:
        super().__init__(descending, valid)
        if not callable(compare_op):
            raise TypeError(
                f"`compare_op` is a function that tells whether one key precedes another, not {compare_op!r}."
            )
        self.compare = callee(compare_op)

    def _wins(self, first: Item, second: Item, wins_ties: Boolean, places: tuple[Int32, Int32]) -> Boolean:
        """The user's function sees valid keys only."""

        def compared() -> Boolean:
            a, b = (second, first) if self.descending else (first, second)
            return Boolean(self.compare(a, b)) | wins_ties & ~Boolean(self.compare(b, a))

        if self.valid is None:
            return compared()
        return either((places[0] < self.valid) & (places[1] < self.valid), compared, lambda: wins_ties)

    def precedes(self, first: Entry, second: Entry) -> Boolean:
        assert first.origin is not None and second.origin is not None
        return self._wins(first.key, second.key, first.origin < second.origin, (first.origin, second.origin))

    def precedes_key(self, key: Item, place: Int32, is_later: Boolean) -> Callable[[Item, Int32], Boolean]:
        return lambda other, other_place: self._wins(other, key, is_later, (other_place, place))
