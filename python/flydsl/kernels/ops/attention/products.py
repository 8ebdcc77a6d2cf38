"""The two kinds of product in attention, between a lane's own row and a tile of the other side.

Both are computed transposed, so that a lane works on one row throughout. Its maximum and its sums are then the lane's
own, and its weights go from one product to the next without leaving the registers.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import flydsl.expr as fx
from flydsl.kernels.blocks import fragments, staging
from flydsl.kernels.blocks.lanes import Int
from flydsl.kernels.blocks.window import address, extent, steps_of
from flydsl.kernels.ops.attention.rows import Rows

ByRow = list[list[fx.Vector]]  # for each row of a lane, its accumulators or its operands


class Passing:
    """A tile of rows of `tensor` in LDS, as `staged` has it, from column `left` on."""

    staged: staging.Tile
    offsets: list[fx.Int32]

    def __init__(self, rows: Rows, tensor: fx.Tensor, left: Int) -> None:
        self.rows, self.tile, self.tensor, self.left = rows, rows.tile, tensor, left

    def matrix(self, modes: list[int]) -> fx.Tensor:
        return fx.make_view(self.tensor.iter, fx.select(self.tensor.layout, modes))

    def fetch(self, batch: fx.Int32, head: fx.Int32, row: fx.Int32, count: fx.Int32) -> list[fx.Vector]:
        """Start loading `count` rows. The buffer ends with them, so the rest, which may hold NaN, arrive as zeros."""
        *_, step, size = steps_of(self.tensor)
        columns = extent(self.tensor, 3) - self.left
        span = ((count > 0) & (columns > 0)).select((count - 1) * step + columns * size, 0)
        return self.staged.fetch(address(self.tensor, batch, head, row, self.left), self.offsets, span)

    def write(self, loads: list[fx.Vector]) -> None:
        self.staged.write(loads)

    def _multiply(self, source: fragments.Rows, operands: ByRow, totals: ByRow) -> ByRow:
        unit, ahead = self.rows.unit, self.tile.ahead
        sums, parts = [*map(list, zip(*totals, strict=True))], [*zip(*operands, strict=True)]
        if ahead:
            places = [(at, step) for step in range(len(parts)) for at in range(len(sums))]
            reads = fragments.ReadAhead(
                unit, [(source, at * unit.size, step * unit.depth) for at, step in places], ahead
            )
            for at, step in places:
                sums[at] = unit.product(reads.take(), parts[step], sums[at])
                fx.rocdl.sched_barrier(0)
        else:
            for at, step in itertools.product(range(len(sums)), range(len(parts))):
                sums[at] = unit.multiply(source, at * unit.size, step * unit.depth, parts[step], sums[at])
        return [list(each) for each in zip(*sums, strict=True)]


class Sums(Passing):
    """For each own row, a weighted sum of the passing rows of `tensor`, in the block's columns."""

    def __init__(self, lds: fx.SharedAllocator, rows: Rows, tensor: fx.Tensor, left: Int) -> None:
        super().__init__(rows, tensor, left)
        shape = (self.tile.width, self.tile.step)
        self.staged = staging.Tile(lds, rows.unit, self.matrix([3, 2]), shape, "row", as_rows=True)
        self.offsets = self.staged.offsets(rows=extent(tensor, 3) - left)

    def zeros(self) -> list[fx.Vector]:
        return [self.rows.unit.zeros() for _ in range(0, self.tile.width, self.rows.unit.size)]

    def added(self, weights: ByRow, sums: ByRow) -> ByRow:
        unit = self.rows.unit
        operands = [unit.as_columns([run.to(unit.dtype) for run in unit.runs_of(each)]) for each in weights]
        return self._multiply(self.staged, operands, sums)


class Dots(Passing):
    """The dot product of each own row of `own` with each passing row of `tensor`.

    If `sums` of the same tensor take all its columns, they become the `twin`, which these loads fill too.
    """

    def __init__(
        self, lds: fx.SharedAllocator, rows: Rows, own: fx.Tensor, tensor: fx.Tensor, dim: int, sums: Sums | None = None
    ) -> None:
        super().__init__(rows, tensor, 0)
        self.own, self.twin = own, sums if self.tile.width == dim else None
        shape, twin = (self.tile.step, dim), self.twin.staged if self.twin else None
        self.staged = staging.Tile(lds, rows.unit, self.matrix([2, 3]), shape, "k", as_rows=True, twin=twin)
        self.offsets = self.staged.offsets(ks=extent(tensor, 3))
        self.held = None if self.tile.reload else self._operands(0, dim)

    def write(self, loads: list[fx.Vector]) -> None:
        super().write(loads)
        if self.twin:
            self.twin.write(loads)

    def _operands(self, left: Int, count: int) -> ByRow:
        return [self.rows.operands(self.own, own, left, count) for own in self.rows.owns]

    def products(self, start: ByRow | None = None) -> ByRow:
        unit = self.rows.unit
        totals = start or [[unit.zeros() for _ in range(0, self.tile.step, unit.size)] for _ in self.rows.owns]
        if self.held is not None:
            return self._multiply(self.staged, self.held, totals)
        for left in range(0, extent(self.own, 3), self.tile.reload):
            totals = self._multiply(self.staged.from_k(left), self._operands(left, self.tile.reload), totals)
        return totals


def with_own_loads(dots: Sequence[Dots], sums: Sequence[Sums]) -> list[Passing]:
    """All but the twins."""
    twins = [each.twin for each in dots]
    return [*dots, *(each for each in sums if each not in twins)]
