"""What the forward kernel and the backward ones share: the problem, and a block's sweep over the other side."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import flydsl.expr as fx
from flydsl.kernels.blocks.lanes import Int
from flydsl.kernels.blocks.pipeline import Loads, Stage, State, count_down, count_up
from flydsl.kernels.blocks.window import extent
from flydsl.kernels.ops.attention.masking import Band, Interval, Limits, holds, meets
from flydsl.kernels.ops.attention.rows import Own, Rows
from flydsl.kernels.ops.attention.scores import FullScores, Options, Parts, PlainScores
from flydsl.kernels.ops.attention.sequences import Packing
from flydsl.kernels.ops.attention.tiles import Tile


class Problem(NamedTuple):
    """The tensors have the modes (batch, head, row, element). Packed sequences have the stride 0 for the batch."""

    q: fx.Tensor
    k: fx.Tensor
    v: fx.Tensor
    queries: Packing
    keys: Packing
    limits: Limits
    scale: fx.Float32
    options: Options | None
    first_batch: fx.Int32  # those of this launch, as a grid has only so many
    first_head: fx.Int32

    def group(self) -> fx.Uint32:
        """How many heads of the queries share one of the keys."""
        return fx.Uint32(extent(self.q, 1)) // fx.Uint32(extent(self.k, 1))

    def levels_per_nat(self) -> float:
        """What turns a natural logarithm into a level of the scores."""
        return 1 / ((PlainScores if self.options is None else FullScores).bits * math.log(2))

    def scores(self, rows: Rows, own: Own, head: fx.Int32, band: Band, own_axis: int) -> PlainScores:
        if self.options is None:
            return PlainScores(self.scale)
        return FullScores(self.scale, self.options, rows, own, head, band, own_axis)


def cut(number: fx.Int32, count: fx.IntLike) -> tuple[fx.Int32, fx.Int32]:
    quotient, rest = divmod(fx.Uint32(number), fx.Uint32(count))
    return fx.Int32(quotient), fx.Int32(rest)


def chunks(tile: Tile, dim: int, *results: fx.Tensor) -> Int:
    """How many blocks share the columns of the results."""
    return (
        1
        if tile.width == dim
        else fx.ceildiv(functools.reduce(fx.max, [extent(each, 3) for each in results]), tile.width)
    )


class Sweep:
    """The tiles of the other side that a block's rows see. Each has `size` rows, of which `step` are used."""

    def __init__(self, band: Band, rows: Rows, size: int, step: Int) -> None:
        self.band, self.rows, self.size, self.step = band, rows, size, step
        self.of_block, self.of_wave = band.seen_by_any(rows.of_block), band.seen_by_any(rows.of_wave)
        self.unmasked = band.seen_by_all(rows.of_wave)

    def keep_share(self, split: fx.Int32, splits: fx.Int32) -> None:
        """Leave all but one of so many even shares of the tiles to other blocks."""
        start, end = self.of_block
        first = cut(start, self.step)[0]
        count = cut(end + (self.step - 1), self.step)[0] - first
        share = cut(count + (splits - 1), splits)[0]
        start, stop = (first + fx.min(each * share, count) for each in (split, split + 1))
        self.of_block = Interval(start * self.step, fx.min(stop * self.step, end))

    def visit_all(self, is_wanted: fx.Boolean) -> None:
        """Skip nothing, for a kernel that writes something for every score."""
        self.of_block, self.of_wave = (
            Interval(is_wanted.select(0, each.start), (is_wanted & (rows.end > 0)).select(self.band.length, each.end))
            for each, rows in ((self.of_block, self.rows.of_block), (self.of_wave, self.rows.of_wave))
        )

    def masked(self, scores: list[Parts], at: fx.Int32) -> list[Parts]:
        """The scores of each of the lane's rows, with minus infinity outside the band."""
        if not holds(self.unmasked, at, self.size) or self.step < self.size:
            tile, owns = Interval(at, at + self.step), self.rows.owns
            scores = [
                self.band.hide(self.rows.unit, each, own.position, tile) for each, own in zip(scores, owns, strict=True)
            ]
        return scores

    def run(
        self,
        stages: Sequence[Stage],
        fetch: Callable[[fx.Int32, fx.Int32], Loads],
        use: Callable[[fx.Int32, State], State],
        state: State,
    ) -> State:
        """`fetch` takes a tile's first row and how many it has. A wave calls `use` only for the tiles that it sees."""
        first, end = self.of_block.start & -self.step, self.of_block.end
        last = (end > first).select((end - first - 1) & -self.step, -1)

        def use_if_seen(at: Int, state: State) -> State:
            if meets(self.of_wave, first + at, self.step):
                state = use(first + at, state)
            return state

        def fetch_rest(at: Int) -> Loads:
            return fetch(first + at, fx.min(end - first - at, self.step))

        if not self.rows.tile.prefetch:
            return count_up(stages, last, self.step, fetch_rest, use_if_seen, state)
        loads = fetch(first + last, (last < 0).select(0, end - first - last))
        return count_down(
            stages, loads, last, self.step, lambda at: fetch(first + at, fx.Int32(self.step)), use_if_seen, state
        )
