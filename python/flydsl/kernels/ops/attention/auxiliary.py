"""The small kernels around attention. Each works on a row at a time, behind two batch modes and one of rows."""

import math

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.kernels.blocks.lanes import LOG2_E, Int, exp2
from flydsl.kernels.blocks.window import address, extent, is_given
from flydsl.kernels.ops.attention.sequences import Cache, clamp
from flydsl.runtime.devices import default_target

BLOCK = 256


class Row:
    """The row that `threads` neighbouring threads share."""

    def __init__(self, like: fx.Tensor, threads: int) -> None:
        self.lane, self.number = (
            fx.thread_idx.x % threads,
            fx.block_idx.x * (BLOCK // threads) + fx.thread_idx.x // threads,
        )
        self.exists = self.number < extent(like, 2)

    def at(self, tensor: fx.Tensor, *rest: Int) -> fx.Pointer:
        return address(tensor, fx.block_idx.z, fx.block_idx.y, self.number, *rest)


def grid_of(like: fx.Tensor, threads: int) -> tuple[fx.Int32, ...]:
    return fx.ceildiv(extent(like, 2), BLOCK // threads), extent(like, 1), extent(like, 0)


@flyc.kernel
def copy_kernel(source: fx.Tensor, target: fx.Tensor) -> None:
    row = Row(target, 32)
    for at in range(row.lane, row.exists.select(extent(target, 3), 0), 32):
        row.at(target, at).store(row.at(source, at).load() if at < extent(source, 3) else target.dtype(0))


@flyc.jit
def copy(source: fx.Tensor, target: fx.Tensor, stream: fx.Stream) -> None:
    """To or from a workspace whose rows 128-bit loads can read. Rows are cut short, or filled up with zeros."""
    copy_kernel(source, target).launch(grid=grid_of(target, 32), block=BLOCK, stream=stream)


@flyc.kernel
def merge_kernel(partial: fx.Tensor, levels: fx.Tensor, out: fx.Tensor, lse: fx.Tensor) -> None:
    row, dim = Row(out, 32), extent(out, 3)
    splits = row.exists.select(extent(levels, 3), 0)
    peak, total = fx.Float32(-math.inf), fx.Float32(0.0)
    for split in range(row.lane, splits, 32):
        peak = fx.max(peak, row.at(levels, split).load())
    peak = fx.coop.warp_max(peak, width=32)
    peak = (peak == -math.inf).select(0.0, peak)

    def weight(split: Int) -> fx.Float32:
        return exp2((row.at(levels, split).load() - peak) * LOG2_E)

    for split in range(row.lane, splits, 32):
        total += weight(split)
    total = fx.coop.warp_sum(total, width=32)
    inverse = (total == 0).select(0.0, 1.0 / total)
    for at in range(4 * row.lane, row.exists.select(dim, 0), 4 * 32):
        sums = fx.Vector.filled(4, 0.0, fx.Float32)
        for split in range(splits):
            sums = fx.fma(row.at(partial, split * dim + at).load(fx.Vector[fx.Float32, 4]), weight(split), sums)
        row.at(out, at).store((sums * inverse).to(out.dtype))
    if is_given(lse) & row.exists & (row.lane == 0):
        row.at(lse, 0).store(peak + fx.log(total))


@flyc.jit
def merge(partial: fx.Tensor, levels: fx.Tensor, out: fx.Tensor, lse: fx.Tensor, stream: fx.Stream) -> None:
    """Make one result of those for several shares of the keys, each of which has its log-sum-exp in `levels`."""
    merge_kernel(partial, levels, out, lse).launch(grid=grid_of(out, 32), block=BLOCK, stream=stream)


@flyc.kernel
def notes_kernel(out: fx.Tensor, d_out: fx.Tensor, lse: fx.Tensor, d_lse: fx.Tensor, notes: fx.Tensor) -> None:
    row, mean = Row(notes, 8), fx.Float32(0.0)
    for at in range(8 * row.lane, row.exists.select(extent(out, 3), 0), 8 * 8):
        first, second = (row.at(each, at).load(fx.Vector[each.dtype, 8]).to(fx.Float32) for each in (out, d_out))
        mean += (first * second).reduce("add")
    mean = fx.coop.warp_sum(mean, width=8)
    if row.exists & (row.lane == 0):
        level = row.at(lse, 0).load()
        if is_given(d_lse):
            mean -= row.at(d_lse, 0).load()
        is_blind = level == -math.inf  # then every weight must come out as 0, and not as NaN
        row.at(notes, 0).store(fx.Vector.from_elements([is_blind.select(math.inf, level), is_blind.select(0.0, mean)]))


@flyc.jit
def notes(
    out: fx.Tensor, d_out: fx.Tensor, lse: fx.Tensor, d_lse: fx.Tensor, notes: fx.Tensor, stream: fx.Stream
) -> None:
    """For the backward kernels: each query's log-sum-exp, and the weighted mean of its weights' gradients."""
    notes_kernel(out, d_out, lse, d_lse, notes).launch(grid=grid_of(notes, 8), block=BLOCK, stream=stream)


def rotated(
    row: fx.Tensor, at: fx.Int32, cos: fx.Tensor, sin: fx.Tensor, position: fx.Int32, interleaved: fx.Int32
) -> fx.Float32:
    """One element of a row whose first pairs are turned by the angles of a position."""
    value, pairs = fx.Float32(address(row, at).load()), extent(cos, 1)
    if at < 2 * pairs:
        if interleaved != 0:
            is_second, pair, partner = at % 2 == 1, at >> 1, at ^ 1
        else:
            is_second = at >= pairs
            pair, partner = is_second.select(at - pairs, at), is_second.select(at - pairs, at + pairs)
        c, s = (fx.Float32(address(each, position, pair).load()) for each in (cos, sin))
        value = fx.fma(value, c, fx.Float32(address(row, partner).load()) * is_second.select(s, -s))
    return value


@flyc.kernel
def append_kernel(
    source: fx.Tensor, target: fx.Tensor, cache: Cache, cos: fx.Tensor, sin: fx.Tensor, interleaved: fx.Int32,
    advance: fx.Int32, into_cache: fx.Int32, first_batch: fx.Int32, first_head: fx.Int32,
) -> None:  # fmt: skip
    wave, dim = fx.num_warp_threads(), extent(source, 3)
    row, batch, head = Row(source, wave), first_batch + fx.block_idx.z, first_head + fx.block_idx.y
    position = cache.end(batch) + fx.Int64(row.number * advance)
    slot, place, exists = batch, row.number, row.exists
    if into_cache != 0:
        has_room = exists & (position >= 0) & (position < fx.Int64(cache.capacity))
        slot, place, exists = cache.locate(target, batch, cache.slot(batch), fx.Int32(position), has_room)
    angles = fx.Int32(clamp(position, fx.Int64(extent(cos, 0) - 1)))
    own = fx.make_view(address(source, batch, head, row.number, 0), fx.select(source.layout, [3]))
    for at in range(row.lane, exists.select(extent(target, 3), 0), wave):
        value = rotated(own, fx.Int32(at), cos, sin, angles, interleaved) if at < dim else fx.Float32(0.0)
        address(target, slot, head, place, at).store(target.dtype(value))


@flyc.jit
def append(
    source: fx.Tensor, target: fx.Tensor, cos: fx.Tensor, sin: fx.Tensor, interleaved: fx.Int32,
    lengths: fx.Tensor, starts: fx.Tensor, slots: fx.Tensor, pages: fx.Tensor, added: fx.Int32, capacity: fx.Int32,
    advance: fx.Int32, into_cache: fx.Int32,
    first_batch: fx.Int32, batches: fx.Int32, first_head: fx.Int32, heads: fx.Int32, stream: fx.Stream,
) -> None:  # fmt: skip
    """Rotate rows as the ones that follow each sequence, `advance` positions apart, and write them there or in place.

    A wave has one row, since the cache's tables are read by a wave as a whole.
    """
    cache = Cache(lengths, starts, slots, pages, added, capacity)
    grid = (grid_of(source, default_target().family.wave_size)[0], heads, batches)
    kernel = append_kernel(source, target, cache, cos, sin, interleaved, advance, into_cache, first_batch, first_head)
    kernel.launch(grid=grid, block=BLOCK, stream=stream)
