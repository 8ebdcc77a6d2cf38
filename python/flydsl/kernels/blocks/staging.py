"""Brings tiles of a matrix from global memory, through registers, into LDS, and out again as operands.

Every size is a power of two, so a layout is a stride for each bit of the row and of k. A bit is named by the step that
it makes: (4, 0) is the third bit of the row, and (0, 1) the first of k. The bits are dealt out to the elements of one
load, to the threads, and to the loads that a thread repeats.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence

import flydsl.expr as fx
from flydsl.kernels.blocks.fragments import MatrixUnit
from flydsl.kernels.blocks.lanes import Int
from flydsl.kernels.blocks.window import Window, masked, steps_of
from flydsl.kernels.calling.operands import REACH

Bit = tuple[int, int]
RUN_BITS = 128  # so many bits along k are neighbours in LDS
_INTEGERS = {8: fx.Int8, 16: fx.Int16, 32: fx.Int32}


def _log2(size: int) -> int:
    return size.bit_length() - 1


def _spread(number: Int, strides: Sequence[int]) -> fx.Int32:
    """The sum of the strides of the bits that are set in a run-time number."""
    layout = fx.coalesce(fx.make_layout((2,) * len(strides), tuple(strides)))
    return fx.Int32(fx.crd2idx(number, layout).unpack())


def _places(bits: Sequence[Bit]) -> list[Bit]:
    """Every (row, k) that these bits reach, first bit fastest."""
    places = [(0, 0)]
    for row, k in bits:
        places += [(row + a, k + b) for a, b in places]
    return places


def _transposed(bits: Sequence[Bit]) -> list[Bit]:
    return [(k, row) for row, k in bits]


def _deal(
    rows: list[Bit], ks: list[Bit], run: int, threads: int, along: str | None, banks: int, unpadded: Sequence[Bit]
) -> tuple[list[Bit], list[Bit]]:
    """The bits of a load, and of the threads, whose neighbours read neighbouring memory. A run has `run` bits.

    The first `banks` bits of the threads get padded strides, so those of `unpadded` come later.
    """
    if along != "row":
        return ks[:run] if along == "k" else [], (ks[run:] + rows)[:threads]
    # A thread transposes a small block, at least 2 along k, so that it writes whole words.
    own = len(rows) + len(ks) - threads
    wide = min(run, own - 1)
    deep = min(run, own - wide)
    rest = [*rows[wide:], *ks[run:]]
    near = [bit for bit in rest if bit not in unpadded][:banks]
    return rows[:wide], [*near, *ks[deep:run], *(bit for bit in rest if bit not in near)][:threads]


def lds_strides(
    bits: Sequence[Bit], run: Sequence[Bit], reading: Sequence[Bit], writing: Sequence[Bit]
) -> tuple[dict[Bit, int], int]:
    """Strides without bank conflicts, in elements, and the size that they span.

    The lanes that LDS serves together differ in the bits `reading`, or in `writing`. Counted in runs, and modulo the
    banks, the strides of either must be 1, 2, 4 and so on. Those of `reading` are just that; the others are padded.
    """
    banks = 1 << len(reading)
    strides = {bit: 1 << at for at, bit in enumerate(reading)}
    unused = [stride for bit, stride in strides.items() if bit not in writing]
    padded = dict(zip([bit for bit in writing if bit not in reading], unused, strict=False))
    size = banks
    for bit in [*(each for each in bits if each not in (*run, *reading, *padded)), *padded]:
        strides[bit] = size + (padded.get(bit, 0) - size) % banks
        size += strides[bit]
    length = 1 << len(run)
    return {bit: bit[1] for bit in run} | {bit: length * stride for bit, stride in strides.items()}, length * size


class Tile:
    """`shape` rows by k of `matrix`, which has the modes (row, k).

    `along` names the mode in which elements are neighbours in memory, in aligned runs of 16 bytes. With None, they
    are loaded one by one. `as_rows` tells which side of the product the tile is, and this wave reads it from row
    `first` on. With a `twin`, which holds the same elements transposed, one set of loads fills both. Neighbouring
    lanes read rows that are `apart`, on the side of the columns.
    """

    wide: list[Bit]  # the bits of one load
    spread: list[Bit]  # those of the threads
    repeats: list[Bit]  # where each load of a thread starts

    def __init__(
        self,
        lds: fx.SharedAllocator,
        unit: MatrixUnit,
        matrix: fx.Tensor,
        shape: Bit,
        along: str | None,
        as_rows: bool,
        first: fx.Int32 | None = None,
        twin: Tile | None = None,
        apart: int = 1,
    ) -> None:
        rows, ks = [(1 << at, 0) for at in range(_log2(shape[0]))], [(0, 1 << at) for at in range(_log2(shape[1]))]
        banks, thread = unit.facts.bank_bits, fx.thread_idx.x
        length, self.integer = RUN_BITS // matrix.dtype.width, _INTEGERS[matrix.dtype.width]
        run = ks[: _log2(length)]
        unpadded = [(16 * apart, 0)] if unit.size == 32 else []  # CDNA reads for lanes together that are 16 rows apart
        self.wide, spread = _deal(rows, ks, len(run), _log2(fx.known_block_size()[0]), along, banks, unpadded)
        if twin is not None:
            self.wide, spread = _transposed(twin.wide), _transposed(twin.spread)
        assert 1 << len(spread) == fx.known_block_size()[0], "the tile is too small for the block"
        own = [bit for bit in ks + rows if bit not in spread]
        self.spread = spread
        self.repeats = _transposed(twin.repeats) if twin else _places([bit for bit in own if bit not in self.wide])
        self.loads_runs = self.wide == run
        self.run = 1 << sum(bit in run for bit in own)
        self.writes = _places([bit for bit in own if bit not in run])
        self.row, self.k = (_spread(thread, [bit[mode] for bit in spread]) for mode in (0, 1))
        self.steps = steps_of(matrix)

        lane_bits = range(_log2(apart), _log2(apart * unit.size))
        reading = [rows[at] for at in (unit.facts.row_bits if as_rows else lane_bits)[:banks]]
        self.strides, size = lds_strides(rows + ks, run, reading, [bit for bit in spread if bit not in run][:banks])
        start = lds.allocate(fx.Array[self.integer, size, 16]).peek().ptr
        self.writer = start + _spread(thread, [self.strides[bit] for bit in spread])
        lane, row_bits = unit.row_reader() if as_rows else (unit.column, lane_bits)
        self.reader = start + _spread(lane, [self.strides[rows[at]] for at in row_bits])
        self.reader += unit.own_k // length * self.strides[0, length]
        if first is not None and rows[_log2(unit.size) :]:
            self.reader += _spread(first // unit.size, [self.strides[bit] for bit in rows[_log2(unit.size) :]])

    def _offset(self, row: int, k: int) -> int:
        return sum(stride for (a, b), stride in self.strides.items() if a & row or b & k)

    def offsets(self, rows: Int | None = None, ks: Int | None = None) -> list[fx.Int32]:
        """Where this thread's loads are, in a tile of which only so many rows, and so much of k, exist."""
        start, found = self.row * self.steps[0] + self.k * self.steps[1], []
        for row, k in self.repeats:
            offset = start + (row * self.steps[0] + k * self.steps[1])
            offset = offset if rows is None else masked(offset, row < rows - self.row)
            found.append(offset if ks is None else masked(offset, k < ks - self.k))
        return found

    def fetch(self, corner: fx.Pointer, offsets: Sequence[fx.Int32], size: Int = REACH) -> list[fx.Vector]:
        """Start loading the tile whose first element `corner` points to, from the `size` bytes there."""
        window = Window(corner, size)
        return [window.load(offset, 1 << len(self.wide)).bitcast(self.integer) for offset in offsets]

    def write(self, loads: Sequence[fx.Vector]) -> None:
        held = {
            (row + a, k + b): (load, lane)
            for (row, k), load in zip(self.repeats, loads, strict=True)
            for lane, (a, b) in enumerate(_places(self.wide))
        }
        for row, k in self.writes:
            parts = [held[row, k + at] for at in range(self.run)]
            run = parts[0][0] if self.loads_runs else fx.Vector.from_elements([load[lane] for load, lane in parts])
            (self.writer + self._offset(row, k)).store(run)

    def from_k(self, k: Int) -> Tile:
        """The same tile for reading, as if it started at a k that has none of the bits of those that are then read."""
        rest = copy.copy(self)
        rest.reader = self.reader + _spread(k, [self.strides[bit] for bit in sorted(self.strides) if bit[1]])
        return rest

    def read(self, row: int, k: int) -> fx.Vector:
        """This lane's run, as 4 words."""
        return (self.reader + self._offset(row, k)).load(fx.Vector[fx.Int32, 4])
