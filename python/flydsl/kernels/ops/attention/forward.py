"""Flash attention, forward: softmax(q @ k.T * scale) @ v, one tile of keys at a time."""

import functools
import math
from typing import NamedTuple

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.kernels.blocks.fragments import matrix_unit
from flydsl.kernels.blocks.lanes import exp2, intrinsic, larger, other_half
from flydsl.kernels.blocks.pipeline import Loads
from flydsl.kernels.blocks.window import address, extent, is_given
from flydsl.kernels.ops.attention.problem import Problem, Sweep, chunks, cut
from flydsl.kernels.ops.attention.products import Dots, Sums
from flydsl.kernels.ops.attention.rows import Rows
from flydsl.kernels.ops.attention.scores import Parts, PlainScores
from flydsl.kernels.ops.attention.sequences import Cache, Place, Side, place
from flydsl.kernels.ops.attention.tiles import Tile

# Sums are rescaled only when the maximum grows by more than this power of two. Weights up to there fit in an f16.
SLACK = 8.0
LOWEST = -3.4028234663852886e38  # as good as minus infinity, but it can be subtracted from itself


class Running(NamedTuple):
    """The softmax of one query, so far."""

    peak: fx.Numeric  # the level of a weight of 1
    total: fx.Vector  # of the weights, in two parts
    sums: Parts  # of the weighted values


class Splitting(NamedTuple):
    """The keys may be split among blocks, whose results another kernel merges."""

    splits: fx.Int32
    partial: fx.Tensor  # in place of `out`, with the splits side by side along the last mode
    step: fx.Int32  # the keys in a tile, which must not cross a page

    def share(self, split: fx.Int32, out: fx.Tensor) -> fx.Tensor:
        layout = fx.make_layout(out.shape, self.partial.stride)
        return fx.make_view(address(self.partial, 0, 0, 0, split * extent(out, 3)), layout)


def weigh(kind: PlainScores, scores: Parts, running: Running) -> tuple[Parts, Running]:
    """One step of the running softmax. The sums are left for the caller to add to."""
    peak, total, sums = running
    highest = functools.reduce(larger, [score for part in scores for score in part])
    highest = kind.level(larger(highest, other_half(highest)))
    if highest > peak + SLACK / kind.bits:
        shrink = exp2((peak - highest) * kind.bits)
        peak, total, sums = highest, total * shrink, [each * shrink for each in sums]
    weights = [kind.weights(part, peak) for part in scores]
    total = sum((part[at : at + 2] for part in weights for at in range(0, part.numel, 2)), total)
    return weights, Running(peak, total, sums)


def in_cache(cache: Cache, found: Place, is_packed: fx.Boolean) -> Side:
    keys = found.other
    if not is_packed:
        keys = Side(*cache.span(found.batch))
    elif is_given(cache.pages):
        keys = Side(fx.Int32(0), fx.min(keys.length, cache.capacity))
    return keys


@flyc.kernel
def attention_kernel(
    problem: Problem,
    cache: Cache | None,
    splitting: Splitting | None,
    out: fx.Tensor,
    lse: fx.Tensor,
    members: fx.Int32,
    dim: fx.Constexpr[int],
    tile: fx.Constexpr[Tile],
) -> None:
    """The grid's x has the columns of the result, then the splits, then the tiles of queries."""
    q, k, v = problem.q, problem.k, problem.v
    number, chunk = cut(fx.block_idx.x, chunks(tile, dim, out))
    number, split = cut(number, 1 if splitting is None else splitting.splits)
    number = problem.queries.tiles(members, tile.rows) - 1 - number  # the last queries have the most to do
    found = place(problem.queries, problem.keys, problem.first_batch + fx.block_idx.z, number, members, tile.rows)
    keys = found.other if cache is None else in_cache(cache, found, is_given(problem.keys.offsets))
    slot = found.batch if cache is None else cache.slot(found.batch)

    lds, left = fx.SharedAllocator(), chunk * tile.width
    rows = Rows(matrix_unit(q.dtype), tile, found, (problem.first_head + fx.block_idx.y) * members, members)
    head, band = cut(rows.head, problem.group())[0], problem.limits.of_queries(found.own.length, keys.length)
    sweep = Sweep(band, rows, tile.step, tile.step if splitting is None else splitting.step)
    if splitting is not None:
        sweep.keep_share(split, splitting.splits)
    # The queries are loaded first, or each use of them would also wait for the tiles that are on their way.
    with_keys, of_values = Dots(lds, rows, q, k, dim), Sums(lds, rows, v, left)
    kinds = [problem.scores(rows, own, rows.head, band, 0) for own in rows.owns]

    def fetch(at: fx.Int32, count: fx.Int32) -> Loads:
        batch, row = slot, keys.start + at
        if cache is not None:
            batch, row, exists = cache.locate(k, found.batch, slot, row, count > 0)
            count = exists.select(count, 0)
        return [each.fetch(batch, head, row, count) for each in (with_keys, of_values)]

    def attend(at: fx.Int32, states: list[Running]) -> list[Running]:
        scores = [kind.adjusted(each, at)[0] for kind, each in zip(kinds, with_keys.products(), strict=True)]
        steps = [weigh(*each) for each in zip(kinds, sweep.masked(scores, at), states, strict=True)]
        weights = [kind.dropped([step[0]], at)[0] for kind, step in zip(kinds, steps, strict=True)]
        sums = of_values.added(weights, [step[1].sums for step in steps])
        return [Running(step[1].peak, step[1].total, each) for step, each in zip(steps, sums, strict=True)]

    states = [Running(fx.Float32(LOWEST), fx.Vector.filled(2, 0.0, fx.Float32), of_values.zeros()) for _ in kinds]
    states = sweep.run([with_keys, of_values], fetch, attend, states)

    for own, kind, (peak, parts, sums) in zip(rows.owns, kinds, states, strict=True):
        total = parts[0] + parts[1]
        total += other_half(total)
        factor = (total == 0).select(0.0, intrinsic("rcp", fx.Float32, total) * kind.boost)  # with no keys, zeros
        if splitting is not None and splitting.splits > 1:
            rows.store(splitting.share(split, out), own, left, sums, factor)
        else:
            rows.store(out, own, left, sums, factor)
        if is_given(lse) & own.exists & (rows.unit.half == 0) & (chunk == 0):
            logarithm = intrinsic("log", fx.Float32, total) * math.log(2)
            rows.element(lse, own, split).store(fx.fma(peak, kind.bits * math.log(2), logarithm))
