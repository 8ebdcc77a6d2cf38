"""The rows that a block owns: one for a lane, which has it as an operand and sums up its result."""

from __future__ import annotations

from typing import NamedTuple

import flydsl.expr as fx
from flydsl.kernels.blocks.fragments import MatrixUnit
from flydsl.kernels.blocks.lanes import Int, joined, uniform
from flydsl.kernels.blocks.window import Window, address, extent, masked, steps_of
from flydsl.kernels.ops.attention.masking import Interval
from flydsl.kernels.ops.attention.sequences import Place
from flydsl.kernels.ops.attention.tiles import Tile


class Own(NamedTuple):
    position: fx.Int32  # in the sequence
    local: fx.Int32  # the same, from the block's first
    member: Int  # its head, from the block's first
    exists: fx.Boolean


class Rows:
    """A tile of a sequence. Each of its rows comes `members` times, for heads that share their keys and values.

    So the one query of a decoding step fills as many columns of the matrix unit as its group has heads, and the group
    reads its cache once.
    """

    def __init__(self, unit: MatrixUnit, tile: Tile, place: Place, head: fx.Int32, members: Int) -> None:
        self.unit, self.tile, self.batch, self.head, self.members = unit, tile, place.batch, head, members
        self.reach = max(tile.rows, tile.step)  # the host has checked that offsets reach this many rows
        count, share = place.own.length * members, tile.rows // tile.waves
        top = (place.tile < fx.ceildiv(count, tile.rows)).select(place.tile * tile.rows, count)
        wave = top + uniform(fx.thread_idx.x // fx.num_warp_threads()) * share
        self.of_block, self.of_wave = (self._indices(at, size, count) for at, size in ((top, tile.rows), (wave, share)))
        self.first = self.of_block.start
        self.start = place.own.start + self.first  # in the tensors
        self.owns = [self._own(wave + unit.column + at, count) for at in range(0, share, unit.size)]

    def _index(self, row: fx.Int32) -> fx.Int32:
        return fx.Int32(fx.Uint32(row) // fx.Uint32(self.members))

    def _indices(self, at: fx.Int32, size: int, count: fx.Int32) -> Interval:
        return Interval(self._index(at), (at < count).select(self._index(fx.min(at + size, count) - 1) + 1, 0))

    def _own(self, row: fx.Int32, count: fx.Int32) -> Own:
        index = self._index(row)
        return Own(index, index - self.first, row - index * self.members, row < count)

    def element(self, tensor: fx.Tensor, own: Own, last: Int) -> fx.Pointer:
        """Of a tensor with the modes (batch, head, row, any)."""
        return address(tensor, self.batch, self.head + own.member, self.start + own.local, last)

    def window(self, tensor: fx.Tensor, own: Own, left: Int, skip: Int) -> tuple[Window, fx.Int32]:
        """The block's rows from column `left` on, and the offset of a lane's row, `skip` columns further."""
        _, head_step, step, size = steps_of(tensor)
        offset = masked(own.member * head_step + own.local * step + skip * size, own.exists)
        return Window(address(tensor, self.batch, self.head, self.start, left)), offset

    def operands(self, tensor: fx.Tensor, own: Own, left: Int, count: int) -> list[fx.Vector]:
        """So many columns of a row, with zeros past its end, in pieces of the matrix unit's depth."""
        unit, (window, start) = self.unit, self.window(tensor, own, left, self.unit.own_k)
        remaining = extent(tensor, 3) - left - unit.own_k

        def run(at: int) -> fx.Vector:
            return window.load(masked(start, at < remaining) + 2 * at, 8).bitcast(fx.Int32)

        return [joined([run(at + each) for each in unit.runs]) for at in range(0, count, unit.depth)]

    def store(self, tensor: fx.Tensor, own: Own, left: Int, sums: list[fx.Vector], factor: fx.Float32) -> None:
        """Write a lane's accumulators, times `factor`, to its row from column `left` on."""
        window, start = self.window(tensor, own, left, self.unit.first_row)
        remaining, size = extent(tensor, 3) - left - self.unit.first_row, tensor.dtype.width // 8
        for at, run in enumerate(self.unit.runs_of(sums)):
            window.store(masked(start, 16 * at < remaining) + 16 * at * size, run * factor)
