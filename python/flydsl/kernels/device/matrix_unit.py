"""One way to multiply 16-bit matrices on every family.

A wave multiplies `size` rows by `size` columns, `depth` deep. Lane `l` works on column `l % size`, and the two halves
of the wave share its rows: accumulator `i` of half `h` is row `16 * (i // 8) + 8 * h + i % 8`. The instructions have
other orders, so each lane feeds them the row that makes it come out like this. A lane then holds runs of 8, which it
can store with 128 bits, or feed to the next product.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import flydsl.expr as fx
from flydsl._mlir.dialects import fly
from flydsl.kernels.device.basics import intrinsic, joined, other_half
from flydsl.runtime.devices import default_target


class Facts(NamedTuple):
    size: int
    depth: int
    instruction_k: tuple[int, int]  # for f16 and bf16; several instructions may make up the depth
    row_bits: tuple[int, ...]  # for each bit of a lane's number, which bit of its row that is
    is_mirrored: bool = False  # both halves hold all of the depth; otherwise they take turns at 8
    bank_bits: int = 3  # LDS serves 2 ** bank_bits times 16 bytes at once


FACTS = {
    "cdna1": Facts(32, 16, (8, 4), (0, 1, 3, 2, 4)),
    "cdna2": Facts(32, 16, (8, 8), (0, 1, 3, 2, 4)),
    "cdna3": Facts(32, 16, (8, 8), (0, 1, 3, 2, 4)),
    "cdna4": Facts(32, 16, (16, 16), (0, 1, 3, 2, 4), bank_bits=4),
    "rdna2": Facts(16, 16, (2, 1), (0, 1, 2, 3), is_mirrored=True),
    "rdna3": Facts(16, 16, (16, 16), (3, 0, 1, 2), is_mirrored=True),
    "rdna3.5": Facts(16, 16, (16, 16), (3, 0, 1, 2), is_mirrored=True),
    "rdna4": Facts(16, 16, (16, 16), (0, 1, 2, 3)),
    "cdna5": Facts(16, 32, (32, 32), (0, 1, 2, 3), bank_bits=4),
}


class MatrixUnit:
    """MFMA or WMMA. An operand is a lane's part of one row or column, as a vector of words."""

    def __init__(self, dtype: Any) -> None:
        family = default_target().family
        self.dtype, self.facts = dtype, FACTS[family.name]
        self.size, self.depth = self.facts.size, self.facts.depth
        self.k = self.facts.instruction_k[dtype is fx.BFloat16]
        thread = fx.thread_idx.x
        self.column, self.half = thread % self.size, thread // self.size % 2
        # A lane's runs of 8 along the depth start at `own_k` plus each of `runs`.
        self.own_k = 0 if self.facts.is_mirrored else 8 * self.half
        self.runs = range(0, self.depth, 8 if self.facts.is_mirrored else 16)
        if family.matrix:
            instruction = fx.rocdl.MFMA if family.matrix == "mfma" else fx.rocdl.WMMA
            self.atom = fx.make_mma_atom(instruction(self.size, self.size, self.k, dtype))

    def zeros(self) -> Any:
        return fx.Vector.filled(self.size // 2, 0.0, fx.Float32)

    def read_columns(self, tile: Any, first: int, k: int) -> Any:
        return joined([tile.read(first, k + run) for run in self.runs])

    read_rows = read_columns

    def row_reader(self) -> tuple[Any, Sequence[int]]:
        """Which row this lane reads: a number, and the bit of the row that each of its bits is."""
        return self.column, self.facts.row_bits

    def multiply(self, rows: Any, columns: Any, total: Any) -> Any:
        words = rows.numel * self.k // self.depth
        for at in fx.range_constexpr(0, rows.numel, words):
            a, b = (each[at : at + words].bitcast(self.dtype) for each in (rows, columns))
            total = fx.Vector(fly.mma_atom_call_ssa([total.type], self.atom, a, b, total))
        return total

    def as_columns(self, runs: Sequence[Any]) -> list[Any]:
        """Turn runs of 8 accumulators, already narrowed, into operands whose depth is what were their rows."""
        runs = [run.bitcast(fx.Int32) for run in runs]
        if not self.facts.is_mirrored:
            return [joined(runs[at : at + len(self.runs)]) for at in range(0, len(runs), len(self.runs))]
        theirs, is_low = [fx.Vector.from_elements([other_half(word) for word in run]) for run in runs], self.half == 0
        return [joined([is_low.select(a, b), is_low.select(b, a)]) for a, b in zip(runs, theirs, strict=True)]


class DotUnit(MatrixUnit):
    """RDNA 2 has no matrix instruction. A lane reads all 8 of its rows, and takes dot products."""

    def row_reader(self) -> tuple[Any, Sequence[int]]:
        return self.half, (3,)

    def _factors(self, words: Any) -> list[Any]:
        if self.dtype is fx.Float16:
            return [words[at : at + 1].bitcast(fx.Float16) for at in range(words.numel)]
        return [*(words << 16).bitcast(fx.Float32), *(words & -65536).bitcast(fx.Float32)]  # there is no bf16 dot

    def read_rows(self, tile: Any, first: int, k: int) -> Any:  # type: ignore[override]
        return [self._factors(self.read_columns(tile, first + row, k)) for row in range(8)]

    def multiply(self, rows: Any, columns: Any, total: Any) -> Any:
        sums = list(total)
        for at, b in enumerate(self._factors(columns)):
            if self.dtype is fx.Float16:
                unclamped = fx.Boolean(False)
                sums = [intrinsic("fdot2", fx.Float32, rows[i][at], b, sums[i], unclamped) for i in range(8)]
            else:
                sums = [fx.fma(rows[i][at], b, sums[i]) for i in range(8)]
        return fx.Vector.from_elements(sums)


def matrix_unit(dtype: Any) -> MatrixUnit:
    return MatrixUnit(dtype) if default_target().family.matrix else DotUnit(dtype)
