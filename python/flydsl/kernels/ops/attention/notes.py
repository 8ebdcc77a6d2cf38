"""The two numbers that the backward pass notes for each query, as the lanes of either kernel need them.

The first is the level of the query's log-sum-exp. The second is minus the weighted mean of its weights' gradients.
"""

from __future__ import annotations

import flydsl.expr as fx
from flydsl.kernels.blocks.lanes import joined
from flydsl.kernels.blocks.window import Window, address, masked, steps_of
from flydsl.kernels.ops.attention.problem import Problem, cut
from flydsl.kernels.ops.attention.rows import Rows
from flydsl.kernels.ops.attention.scores import Parts

LEVEL, LESS_MEAN = 0, 1


class OwnNotes:
    """Those of a lane's own query."""

    def __init__(self, problem: Problem, rows: Rows, notes: fx.Tensor) -> None:
        window, offset = rows.window(notes, rows.owns[0], 0, 0)
        lse, mean = window.load(offset, 2)
        self.values, self.parts = (lse * problem.levels_per_nat(), -mean), rows.tile.step // rows.unit.size

    def read(self, which: int) -> list[fx.Numeric]:
        return [self.values[which]] * self.parts


class PassingNotes:
    """Those of each query of a tile, in LDS. One thread brings each."""

    def __init__(self, lds: fx.SharedAllocator, problem: Problem, rows: Rows, notes: fx.Tensor) -> None:
        self.unit, self.size, self.notes, self.per_nat = rows.unit, rows.tile.step, notes, problem.levels_per_nat()
        self.staged = lds.allocate(fx.Array[fx.Float32, 2 * self.size, 16]).peek().ptr

    def fetch(self, batch: fx.Int32, head: fx.Int32, row: fx.Int32, count: fx.Int32) -> list[fx.Vector]:
        (which, query), step = cut(fx.thread_idx.x, self.size), steps_of(self.notes)[2]
        offset = masked(query * step + 4 * which, (query < count) & (which < 2))
        return [Window(address(self.notes, batch, head, row, 0)).load(offset, 1)]

    def write(self, loads: list[fx.Vector]) -> None:
        thread = fx.thread_idx.x
        if thread < 2 * self.size:
            (self.staged + thread).store((thread < self.size).select(loads[0] * self.per_nat, -loads[0]))

    def read(self, which: int) -> Parts:
        first, size = self.staged + (which * self.size + self.unit.first_row), self.unit.size
        return [
            joined([(first + (at + run)).load(fx.Vector[fx.Float32, 8]) for run in range(0, size, 16)])
            for at in range(0, self.size, size)
        ]
