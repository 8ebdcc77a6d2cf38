"""Which sequence a block works on, and where its queries and keys are.

Offsets, lengths, slots and page numbers live on the device, where the host cannot check them. Each is clamped or
tested here, as it is read, so that a wrong one gives a wrong result and never an access outside a tensor.
"""

from __future__ import annotations

from typing import NamedTuple

import flydsl.expr as fx
from flydsl.kernels.blocks.lanes import Int, Number, uniform
from flydsl.kernels.blocks.window import address, extent, is_given


def clamp(number: Number, most: fx.IntLike) -> Number:
    return fx.min(fx.max(number, 0), most)


def _entry(table: fx.Tensor, *index: fx.IntLike) -> fx.Int32:
    return uniform(address(table, *index).load())


class Cache(NamedTuple):
    """Keys and values in arrays with room to spare. Any of the tensors may be empty, for not given."""

    lengths: fx.Tensor  # where each sequence ends
    starts: fx.Tensor  # and where it starts
    slots: fx.Tensor  # which batch of the cache it is in
    pages: fx.Tensor  # or which batches, one after the other
    added: fx.Int32  # to each length
    capacity: fx.Int32

    def end(self, batch: fx.Int32) -> fx.Int64:
        """As it was given, so it may be anything."""
        end = fx.Int64(self.added)
        if is_given(self.lengths):
            end += fx.Int64(_entry(self.lengths, batch))
        return end

    def span(self, batch: fx.Int32) -> tuple[fx.Int32, fx.Int32]:
        """The first row of a sequence, and how many it has."""
        start, end = fx.Int32(0), fx.Int32(clamp(self.end(batch), fx.Int64(self.capacity)))
        if is_given(self.starts):
            start = clamp(_entry(self.starts, batch), end)
        return start, end - start

    def slot(self, batch: fx.Int32) -> fx.Int32:
        if is_given(self.slots):
            batch = _entry(self.slots, batch)
        return batch

    def locate(
        self, cache: fx.Tensor, batch: fx.Int32, slot: fx.Int32, row: fx.Int32, is_wanted: fx.Boolean
    ) -> tuple[fx.Int32, fx.Int32, fx.Boolean]:
        """The batch and the row of `cache` that hold a row under the capacity, and whether there is such a batch."""
        if is_given(self.pages) & is_wanted:
            page, rest = divmod(fx.Uint32(row), fx.Uint32(extent(cache, 2)))
            slot, row = _entry(self.pages, batch, page), fx.Int32(rest)
        return slot, row, is_wanted & (fx.Uint32(slot) < fx.Uint32(extent(cache, 0)))


class Side(NamedTuple):
    """The queries of a sequence, or its keys: some rows of a tensor."""

    start: fx.Int32
    length: fx.Int32


class Place(NamedTuple):
    """A block's work: a tile of one side of a sequence, against all of the other side."""

    batch: fx.Int32
    tile: fx.Int32  # it may be past the last
    own: Side
    other: Side


class Packing(NamedTuple):
    """The rows of a tensor, cut into sequences at `offsets`, or with none one sequence for each batch.

    The rows before the first offset and after the last are two more pieces, which attend to nothing.
    """

    offsets: fx.Tensor
    rows: fx.Int32

    def edge(self, piece: fx.Int32) -> fx.Int32:
        count = extent(self.offsets, 0)
        inner = clamp(_entry(self.offsets, clamp(piece - 1, count - 1)), self.rows)
        return (piece == 0).select(0, (piece > count).select(self.rows, inner))

    def side(self, piece: fx.Int32) -> Side:
        start = self.edge(piece)
        return Side(start, fx.max(self.edge(piece + 1) - start, 0))

    def tiles(self, repeats: Int, size: int) -> fx.Int32:
        """For a launcher: enough tiles of `size`, if each row counts `repeats` times."""
        rows = self.rows * repeats
        return is_given(self.offsets).select(rows // size + extent(self.offsets, 0) + 1, fx.ceildiv(rows, size))

    def find(self, tile: fx.Int32, repeats: Int, size: int) -> tuple[fx.Int32, fx.Int32]:
        """The piece that has a tile, and the tile's number in it.

        Each piece starts one tile later than if all were one, which leaves room for its ragged end. So the grid
        depends on the total alone, and nobody has to know the longest sequence.
        """
        low, high, first = fx.Int32(0), extent(self.offsets, 0), fx.Int32(0)
        while low < high:
            middle = high - ((high - low) >> 1)
            start = self.edge(middle) * repeats // size + middle
            if start <= tile:
                low, first = middle, start
            else:
                high = middle - 1
        return low, tile - first


def place(own: Packing, other: Packing, batch: fx.Int32, tile: fx.Int32, repeats: Int, size: int) -> Place:
    """The work of the block that has these numbers in the grid."""
    sides = Side(fx.Int32(0), own.rows), Side(fx.Int32(0), other.rows)
    if is_given(own.offsets):
        piece, tile = own.find(tile, repeats, size)
        batch, theirs = clamp(piece - 1, extent(own.offsets, 0) - 2), other.side(piece)
        sides = own.side(piece), Side(theirs.start, (batch == piece - 1).select(theirs.length, 0))
    return Place(batch, tile, *sides)
