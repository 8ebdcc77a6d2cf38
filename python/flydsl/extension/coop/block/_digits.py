"""Ordering a block's tile by one digit of its keys at a time."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from flydsl.expr.gpu import num_warp_threads
from flydsl.expr.math import ctpop
from flydsl.expr.numeric import Boolean, Int32, Int64, Integer, Uint16, Uint32
from flydsl.expr.values.elementwise import select
from flydsl.extension.coop._branches import when
from flydsl.extension.coop._group import sync_wave
from flydsl.extension.coop._slots import size_of
from flydsl.extension.coop._types import Shared
from flydsl.extension.coop.block._scanning import Scanning
from flydsl.trace.builder import intrinsic

_WORD = 32


class Ranking(NamedTuple):
    """What a pass over one digit finds. A thread looks after consecutive values of the digit."""

    ranks: list[Int32]  # for each item
    counts: list[Int32]  # for each of those values, how many items have it
    starts: list[Integer]  # and the rank of the first of them


def digit_of(fields: Sequence[tuple[Integer, int]], bits: range) -> Int32:
    """Some bits of a key that is made of fields, each with its width. The last field has the lowest bits."""
    digit, start = Int32(0), 0
    for field, width in reversed(fields):
        low, high = max(bits.start, start), min(bits.stop, start + width)
        if low < high:
            digit |= (Int32(field >> (low - start)) & ((1 << (high - low)) - 1)) << (low - bits.start)
        start += width
    return digit


def split_bits(bits: range, most: int) -> list[range]:
    """Digits of at most so many bits, lowest first. There is at least one."""
    return [bits[at : at + most] for at in range(0, len(bits), most)] or [bits]


def _ballot(flag: Boolean, width: int) -> list[Int32]:
    """A bit for each of the first `width` lanes, in words."""
    kind = Int32 if num_warp_threads() == _WORD else Int64
    mask = kind(intrinsic("llvm.amdgcn.ballot", [flag.ir_value()], kind.ir_type))
    return [Int32(mask >> start) for start in range(0, width, _WORD)]


def _among_equals(digit: Int32, bits: int, width: int) -> tuple[Int32, Int32]:
    """How many lower lanes of the wave have the same digit, and how many of all its lanes."""
    others = [Int32(0)] * -(-width // _WORD)
    for bit in range(bits):
        own = (digit << (_WORD - 1 - bit)) >> (_WORD - 1)  # all ones or all zeros
        others = [old | (new ^ own) for old, new in zip(others, _ballot(own < 0, width), strict=True)]
    below = total = Int32(0)
    for half, word in zip(("lo", "hi"), others, strict=False):
        equals = ~word & Int32((1 << min(width, _WORD)) - 1)
        below = Int32(intrinsic(f"llvm.amdgcn.mbcnt.{half}", [equals.ir_value(), below.ir_value()], Int32.ir_type))
        total += ctpop(equals)
    return below, total


class ByDigits(Scanning):
    """Each wave counts its digits in a row of counters. A sum over the block turns the counts into ranks."""

    @classmethod
    def _pass_bits(cls) -> int:
        """The widest digit that leaves a lane at most eight counters, up to a byte."""
        return min(8, cls.warp_threads.bit_length() + 2)

    @classmethod
    def _counter_type(cls) -> type[Integer]:
        return Uint16 if cls._tile() < 1 << 16 else Uint32

    @classmethod
    def _counter_bytes(cls, bits: int) -> int:
        return cls.num_warps * size_of(cls._counter_type()) << bits

    @classmethod
    def _rank(cls, digits: Sequence[Int32], bits: int, descending: bool, storage: Shared) -> Ranking:
        """Rank warp-striped digits, equal ones in their order. No thread may still be using the storage."""
        group, bins = cls._group(), 1 << bits
        counters = cls._storage(storage)["slots"].ptr.recast(cls._counter_type())
        row, each = counters + group.wave * bins, max(bins // group.width, 1)
        for step in range(each):
            row[(group.lane * each & (bins - 1)) + step] = 0
        in_wave = []
        for digit in digits:
            below, equals = _among_equals(digit, bits, group.width)
            sync_wave()
            earlier = Int32(row[digit])
            sync_wave()
            when(below == 0, lambda: row.__setitem__(digit, earlier + equals))
            in_wave.append(earlier + below)
        group.sync()

        own = group.blocked(-(-bins // group.size))
        flags = [len(own) * group.size == bins or at < bins for at in own]
        by_wave = [[Int32(counters[(at & (bins - 1)) + wave * bins]) for wave in range(cls.num_warps)] for at in own]
        counts = [
            select(Boolean(flag), sum(column[1:], column[0]), 0) for flag, column in zip(flags, by_wave, strict=True)
        ]
        starts, _ = cls._sums(counts, storage)
        if descending:
            starts = [cls._tile() - start - count for start, count in zip(starts, counts, strict=True)]

        def share_out(at: Int32, start: Integer, column: list[Int32]) -> None:
            for wave, first in enumerate(itertools.accumulate(column[:-1], initial=start)):
                counters[at + wave * bins] = first

        sync_wave()
        for flag, at, start, column in zip(flags, own, starts, by_wave, strict=True):
            when(flag, lambda: share_out(at, start, column))
        group.sync()
        return Ranking([Int32(row[digit]) + at for digit, at in zip(digits, in_wave, strict=True)], counts, starts)
