"""One way to multiply 16-bit matrices on every family.

A wave multiplies `size` rows by `size` columns, `depth` deep. Lane `l` works on column `l % size`, and the two halves
of the wave share its rows: accumulator `i` of half `h` is row `16 * (i // 8) + 8 * h + i % 8`. The instructions have
other orders, so each lane feeds them the row that makes it come out like this. A lane then holds runs of 8, which it
can store with 128 bits, or feed to the next product.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

import flydsl.expr as fx
from flydsl._mlir.dialects import fly, llvm
from flydsl.kernels.blocks.lanes import intrinsic, joined, other_half, promise_below_32
from flydsl.runtime.devices import default_target
from flydsl.targets.matrix import deepest

Factor = TypeVar("Factor")


class Facts(NamedTuple):
    size: int
    depth: int
    row_bits: tuple[int, ...]  # for each bit of a lane's number, which bit of its row that is
    is_mirrored: bool = False  # both halves hold all of the depth; otherwise they take turns at 8
    bank_bits: int = 3  # LDS serves 2 ** bank_bits times 16 bytes at once


FACTS = {
    **dict.fromkeys(("gcn5", "gcn5.1"), Facts(32, 16, (0, 1, 2, 3, 4), is_mirrored=True)),
    "cdna1": Facts(32, 16, (0, 1, 3, 2, 4)),
    "cdna2": Facts(32, 16, (0, 1, 3, 2, 4)),
    "cdna3": Facts(32, 16, (0, 1, 3, 2, 4)),
    "cdna4": Facts(32, 16, (0, 1, 3, 2, 4), bank_bits=4),
    **dict.fromkeys(("rdna1", "rdna1-dot", "rdna2"), Facts(16, 16, (0, 1, 2, 3), is_mirrored=True)),
    "rdna3": Facts(16, 16, (3, 0, 1, 2), is_mirrored=True),
    "rdna3.5": Facts(16, 16, (3, 0, 1, 2), is_mirrored=True),
    "rdna4m": Facts(16, 16, (0, 1, 2, 3)),
    "rdna4": Facts(16, 16, (0, 1, 2, 3)),
    "cdna5": Facts(16, 32, (0, 1, 2, 3), bank_bits=4),
}


class Rows(Protocol):
    """A matrix in LDS."""

    def read(self, row: int, k: int) -> fx.Vector: ...


class MatrixUnit:
    """MFMA or WMMA. An operand is a lane's part of one row or column, as a vector of words."""

    def __init__(self, dtype: type[fx.Numeric]) -> None:
        family = default_target().family
        self.dtype, self.facts = dtype, FACTS[family.name]
        self.size, self.depth = self.facts.size, self.facts.depth
        # Several instructions may make up the depth. With no matrix unit, they take a pair of f16, or one bf16.
        self.k = deepest(family, self.size, dtype.mlir_name) or (1 if dtype is fx.BFloat16 else 2)
        thread = fx.thread_idx.x
        self.column, self.half = thread % self.size, thread // self.size % 2
        self.first_row = 8 * self.half  # that of this lane's first accumulator
        # A lane's runs of 8 along the depth start at `own_k` plus each of `runs`.
        self.own_k = 0 if self.facts.is_mirrored else 8 * self.half
        self.runs = range(0, self.depth, 8 if self.facts.is_mirrored else 16)
        if family.matrix:
            instruction = fx.rocdl.MFMA if family.matrix == "mfma" else fx.rocdl.WMMA
            self.atom = fx.make_mma_atom(instruction(self.size, self.size, self.k, dtype))

    def zeros(self) -> fx.Vector:
        return fx.Vector.filled(self.size // 2, 0.0, fx.Float32)

    def runs_of(self, parts: Sequence[fx.Vector]) -> list[fx.Vector]:
        """Accumulators in runs of 8 neighbouring rows. Each run starts 16 rows after the one before."""
        return [part[at : at + 8] for part in parts for at in range(0, part.numel, 8)]

    def each(self, parts: Sequence[fx.Vector], function: Callable[[int, fx.Numeric], fx.Numeric]) -> list[fx.Vector]:
        """Replace each accumulator by `function` of its row, counted from `first_row`, and its value."""
        return [
            fx.Vector.from_elements([function(j * self.size + i // 8 * 16 + i % 8, x) for i, x in enumerate(part)])
            for j, part in enumerate(parts)
        ]

    def read(self, tile: Rows, first: int, k: int) -> fx.Vector:
        """This lane's operand, from the rows of a tile that start at `first`."""
        return joined([tile.read(first, k + run) for run in self.runs])

    def row_reader(self) -> tuple[fx.Int32, Sequence[int]]:
        """Which row this lane reads: a number, and the bit of the row that each of its bits is."""
        return self.column, self.facts.row_bits

    def multiply(
        self, tile: Rows, first: int, k: int, columns: Sequence[fx.Vector], totals: Sequence[fx.Vector]
    ) -> list[fx.Vector]:
        """Multiply rows of a tile by each of the operands `columns`, and add that to its total."""
        return self.product(self.read(tile, first, k), columns, totals)

    def product(self, rows: fx.Vector, columns: Sequence[fx.Vector], totals: Sequence[fx.Vector]) -> list[fx.Vector]:
        """The same, for rows that have been read."""
        totals = list(totals)
        words = rows.numel * self.k // self.depth
        for at in fx.range_constexpr(0, rows.numel, words):
            for index, column in enumerate(columns):
                a, b = (each[at : at + words].bitcast(self.dtype) for each in (rows, column))
                totals[index] = fx.Vector(fly.mma_atom_call_ssa([totals[index].type], self.atom, a, b, totals[index]))
        return totals

    def as_columns(self, runs: Sequence[fx.Vector]) -> list[fx.Vector]:
        """Turn runs of 8 accumulators, already narrowed, into operands whose depth is what were their rows."""
        runs = [run.bitcast(fx.Int32) for run in runs]
        if not self.facts.is_mirrored:
            return [joined(runs[at : at + len(self.runs)]) for at in range(0, len(runs), len(self.runs))]
        theirs, is_low = [fx.Vector.from_elements([other_half(word) for word in run]) for run in runs], self.half == 0
        return [joined([is_low.select(a, b), is_low.select(b, a)]) for a, b in zip(runs, theirs, strict=True)]


class ReadAhead:
    """Operands from LDS, each read `ahead` operands before it is taken.

    Left to itself, LLVM reads either just before the product, which then waits, or so early that registers spill. So
    a product of these must be followed by `fx.rocdl.sched_barrier(0)`.
    """

    def __init__(self, unit: MatrixUnit, places: Sequence[tuple[Rows, int, int]], ahead: int) -> None:
        self.unit, self.places, self.ahead, self.taken = unit, places, ahead, 0
        self.operands: list[fx.Vector] = []

    def take(self) -> fx.Vector:
        self.taken += 1
        self.operands += [self.unit.read(*each) for each in self.places[len(self.operands) : self.taken + self.ahead]]
        return self.operands[self.taken - 1]


class LaneUnit(MatrixUnit, Generic[Factor]):
    """For chips with no matrix instruction. A lane reads all of its rows, and sums the products itself."""

    def row_reader(self) -> tuple[fx.Int32, Sequence[int]]:
        return self.half, (3,)

    def _factors(self, words: fx.Vector, sixteen: fx.Int32) -> list[Factor]:
        raise NotImplementedError

    def _add_product(self, a: Factor, b: Factor, total: fx.Numeric) -> fx.Numeric:
        raise NotImplementedError

    def multiply(
        self, tile: Rows, first: int, k: int, columns: Sequence[fx.Vector], totals: Sequence[fx.Vector]
    ) -> list[fx.Vector]:
        # Left to itself, LLVM widens every bf16 operand early, and then runs out of registers.
        sixteen = fx.Int32(llvm.inline_asm(fx.Int32.ir_type, [], "s_mov_b32 $0, 16", "=s", has_side_effects=True))
        promise_below_32(sixteen)
        factors, sums = [self._factors(each, sixteen) for each in columns], [list(each) for each in totals]
        at_once = 64 // self.size  # rows: a wave of 32 needs 4 to hide its latency, and one of 64 has no room for them
        for group in (range(start, start + at_once) for start in range(0, self.size // 2, at_once)):
            rows = {i: self._factors(self.read(tile, first + i // 8 * 16 + i % 8, k), sixteen) for i in group}
            for at, row, index in itertools.product(range(len(factors[0])), group, range(len(sums))):
                sums[index][row] = self._add_product(rows[row][at], factors[index][at], sums[index][row])
            fx.rocdl.sched_barrier(0)
        return [fx.Vector.from_elements(each) for each in sums]


class DotUnit(LaneUnit[fx.Vector]):
    """For f16, of which one instruction takes the dot product of two pairs."""

    def _factors(self, words: fx.Vector, sixteen: fx.Int32) -> list[fx.Vector]:
        return [words[at : at + 1].bitcast(fx.Float16) for at in range(words.numel)]

    def _add_product(self, a: fx.Vector, b: fx.Vector, total: fx.Numeric) -> fx.Numeric:
        return intrinsic("fdot2", fx.Float32, a, b, total, fx.Boolean(False))


class WideningUnit(LaneUnit[fx.Numeric]):
    """For bf16, which has no dot product, but is the upper half of an f32."""

    def _factors(self, words: fx.Vector, sixteen: fx.Int32) -> list[fx.Numeric]:
        return [*(words << sixteen).bitcast(fx.Float32), *(words & (-1 << sixteen)).bitcast(fx.Float32)]

    def _add_product(self, a: fx.Numeric, b: fx.Numeric, total: fx.Numeric) -> fx.Numeric:
        return fx.fma(a, b, total)


Half = tuple[fx.Numeric, int]  # a word, and which of its halves


class MixedUnit(LaneUnit[Half]):
    """For f16 with no dot product: multiply-adds that each pick one half of two packed words, and sum in f32.

    `v_pk_fma_f16` does both halves at once, but sums in f16, where 256 times 256 already overflows.
    """

    def _factors(self, words: fx.Vector, sixteen: fx.Int32) -> list[Half]:
        return [(word, half) for word in words for half in (0, 1)]

    def _add_product(self, a: Half, b: Half, total: fx.Numeric) -> fx.Numeric:
        # LLVM takes `v_mad_mix` only in a kernel that flushes denormals. No product of two f16 is one.
        name = "v_fma_mix_f32" if default_target().family.features.fused_mix else "v_mad_mix_f32"
        text = f"{name} $0, $1, $2, $3 op_sel:[{a[1]},{b[1]},0] op_sel_hi:[1,1,0]"
        operands = [each.ir_value() for each in (a[0], b[0], total)]
        return fx.Float32(llvm.inline_asm(fx.Float32.ir_type, operands, text, "=v,v,v,v"))


def matrix_unit(dtype: type[fx.Numeric]) -> MatrixUnit:
    family = default_target().family
    if family.matrix:
        return MatrixUnit(dtype)
    if dtype is not fx.Float16:
        return WideningUnit(dtype)
    return DotUnit(dtype) if family.features.dot_products else MixedUnit(dtype)
