"""Flash attention, backward. The weights are computed again from the log-sum-exp, so no score is ever stored.

One kernel owns queries and sweeps the keys, and the other owns keys and sweeps the queries. Every gradient is thus
summed by one lane in one order: there is no atomic, and a result is the same each time.
"""

from collections.abc import Sequence
from typing import Protocol

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.kernels.blocks.fragments import matrix_unit
from flydsl.kernels.blocks.pipeline import Loads
from flydsl.kernels.blocks.window import extent, is_given, masked
from flydsl.kernels.ops.attention.notes import LESS_MEAN, LEVEL, OwnNotes, PassingNotes
from flydsl.kernels.ops.attention.problem import Problem, Sweep, chunks, cut
from flydsl.kernels.ops.attention.products import Dots, Passing, Sums, with_own_loads
from flydsl.kernels.ops.attention.rows import Rows
from flydsl.kernels.ops.attention.scores import Parts, PlainScores
from flydsl.kernels.ops.attention.sequences import place
from flydsl.kernels.ops.attention.tiles import Tile


class Notes(Protocol):
    def read(self, which: int) -> Sequence[fx.Numeric | fx.Vector]: ...


def recompute(kind: PlainScores, sweep: Sweep, at: fx.Int32, dots: Dots, notes: Notes) -> tuple[Parts, Parts | None]:
    """The weights of a tile, and the slope of the cap at each score, if there is one."""
    scores, slopes = kind.adjusted(dots.products()[0], at)
    (scores,) = sweep.masked([scores], at)
    return [kind.weights(each, level) for each, level in zip(scores, notes.read(LEVEL), strict=True)], slopes


def differentiate(
    kind: PlainScores, sweep: Sweep, at: fx.Int32, dots: list[Dots], notes: Notes
) -> tuple[Parts, Parts, Parts]:
    """For a tile: the weights that dropout leaves, the gradient of the scores, and that of the scaled products.

    `dots` are those of queries and keys, and of the result's gradient and the values. The latter are the gradient of
    the weights.
    """
    weights, slopes = recompute(kind, sweep, at, dots[0], notes)
    if isinstance(notes, PassingNotes) and not kind.can_drop:
        kept, centred = weights, dots[1].products([notes.read(LESS_MEAN)])[0]
    else:
        kept, d_weights = kind.dropped([weights, dots[1].products()[0]], at)
        centred = [fx.fma(d, kind.boost, less) for d, less in zip(d_weights, notes.read(LESS_MEAN), strict=True)]
    d_scores = [each * d for each, d in zip(weights, centred, strict=True)]
    d_products = d_scores if slopes is None else [each * slope for each, slope in zip(d_scores, slopes, strict=True)]
    return kept, d_scores, d_products


def store_scores(rows: Rows, tensor: fx.Tensor, at: fx.Int32, values: Parts) -> None:
    (own,) = rows.owns
    window, start = rows.window(tensor, own, at, rows.unit.first_row)
    remaining = extent(tensor, 3) - at - rows.unit.first_row
    for number, run in enumerate(rows.unit.runs_of(values)):
        for row in range(16 * number, 16 * number + 8):
            window.store(masked(start, row < remaining) + 4 * row, run[row % 8 : row % 8 + 1])


@flyc.kernel
def queries_kernel(
    problem: Problem,
    d_out: fx.Tensor,
    notes: fx.Tensor,
    d_q: fx.Tensor,
    d_scores: fx.Tensor | None,
    members: fx.Int32,
    dim: fx.Constexpr[int],
    tile: fx.Constexpr[Tile],
) -> None:
    """`notes` has two numbers for each query: its log-sum-exp, and the mean gradient of its weights."""
    number, chunk = cut(fx.block_idx.x, chunks(tile, dim, d_q))
    number = problem.queries.tiles(members, tile.rows) - 1 - number  # the last queries have the most to do
    found = place(problem.queries, problem.keys, problem.first_batch + fx.block_idx.z, number, members, tile.rows)
    lds, left = fx.SharedAllocator(), chunk * tile.width
    rows = Rows(matrix_unit(d_q.dtype), tile, found, (problem.first_head + fx.block_idx.y) * members, members)
    head, band = cut(rows.head, problem.group())[0], problem.limits.of_queries(found.own.length, found.other.length)
    sweep, (own,) = Sweep(band, rows, tile.step, tile.step), rows.owns
    if d_scores is not None:
        sweep.visit_all(is_given(d_scores))

    of_keys, kind = Sums(lds, rows, problem.k, left), problem.scores(rows, own, rows.head, band, 0)
    dots = [Dots(lds, rows, problem.q, problem.k, dim, of_keys), Dots(lds, rows, d_out, problem.v, dim)]
    stages, own_notes = with_own_loads(dots, [of_keys]), OwnNotes(problem, rows, notes)

    def fetch(at: fx.Int32, count: fx.Int32) -> Loads:
        return [each.fetch(found.batch, head, found.other.start + at, count) for each in stages]

    def add(at: fx.Int32, sums: Parts) -> Parts:
        _, gradient, d_products = differentiate(kind, sweep, at, dots, own_notes)
        if d_scores is not None and is_given(d_scores) & (chunk == 0):
            store_scores(rows, d_scores, at, gradient)
        return of_keys.added([d_products], [sums])[0]

    rows.store(d_q, own, left, sweep.run(stages, fetch, add, of_keys.zeros()), problem.scale)


@flyc.kernel
def keys_kernel(
    problem: Problem,
    d_out: fx.Tensor,
    notes: fx.Tensor,
    d_k: fx.Tensor,
    d_v: fx.Tensor,
    dim: fx.Constexpr[int],
    tile: fx.Constexpr[Tile],
) -> None:
    """A block has some keys of one head, and takes the heads of their group's queries in turn."""
    number, chunk = cut(fx.block_idx.x, chunks(tile, dim, d_k, d_v))
    found = place(problem.keys, problem.queries, problem.first_batch + fx.block_idx.z, number, 1, tile.rows)
    lds, left = fx.SharedAllocator(), chunk * tile.width
    rows = Rows(matrix_unit(d_k.dtype), tile, found, problem.first_head + fx.block_idx.y, 1)
    band, group = problem.limits.of_keys(found.own.length, found.other.length), fx.Int32(problem.group())
    sweep, (own,) = Sweep(band, rows, tile.step, tile.step), rows.owns
    passing = PassingNotes(lds, problem, rows, notes)
    boost = fx.Float32(1.0) if problem.options is None else problem.options.boost

    def gradients(*, of_keys: bool, of_values: bool) -> None:
        """One sweep over the queries. That of the values alone needs neither them nor the weights' gradient."""
        queries = Sums(lds, rows, problem.q, left) if of_keys else None
        d_results = Sums(lds, rows, d_out, left) if of_values else None
        dots = [Dots(lds, rows, problem.k, problem.q, dim, queries)]
        if of_keys:
            dots.append(Dots(lds, rows, problem.v, d_out, dim, d_results))
        summing = [each for each in (queries, d_results) if each]
        stages: list[Passing | PassingNotes] = [*with_own_loads(dots, summing), passing]

        def factors(kind: PlainScores, at: fx.Int32) -> list[Parts]:
            if not of_keys:
                return kind.dropped([recompute(kind, sweep, at, dots[0], passing)[0]], at)
            kept, _, d_products = differentiate(kind, sweep, at, dots, passing)
            return [d_products, kept] if of_values else [d_products]

        def add_head(head: fx.Int32, sums: list[Parts]) -> list[Parts]:
            kind = problem.scores(rows, own, head, band, 1)

            def fetch(at: fx.Int32, count: fx.Int32) -> Loads:
                return [each.fetch(found.batch, head, found.other.start + at, count) for each in stages]

            def add(at: fx.Int32, sums: list[Parts]) -> list[Parts]:
                together = zip(summing, factors(kind, at), sums, strict=True)
                return [each.added([weights], [total])[0] for each, weights, total in together]

            return sweep.run(stages, fetch, add, sums)

        sums = [each.zeros() for each in summing]
        for member in range(group):
            sums = add_head(rows.head * group + member, sums)
        if of_keys:
            rows.store(d_k, own, left, sums[0], problem.scale)
        if of_values:
            rows.store(d_v, own, left, sums[-1], boost)

    if tile.sweeps == 2:
        gradients(of_keys=False, of_values=True)
    gradients(of_keys=True, of_values=tile.sweeps == 1)
