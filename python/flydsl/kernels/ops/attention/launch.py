"""The launcher of the three large kernels. A variant has None for the arguments that it does without."""

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.kernels.blocks.lanes import on_one_unit
from flydsl.kernels.blocks.window import extent
from flydsl.kernels.ops.attention.backward import keys_kernel, queries_kernel
from flydsl.kernels.ops.attention.forward import Splitting, attention_kernel
from flydsl.kernels.ops.attention.masking import Limits
from flydsl.kernels.ops.attention.problem import Problem, chunks
from flydsl.kernels.ops.attention.scores import Options
from flydsl.kernels.ops.attention.sequences import Cache, Packing
from flydsl.kernels.ops.attention.tiles import TILES, Form
from flydsl.runtime.devices import default_target


@flyc.jit
def attention(
    q: fx.Tensor, k: fx.Tensor, v: fx.Tensor, scale: fx.Float32,
    offsets_q: fx.Tensor, offsets_k: fx.Tensor, key_rows: fx.Int32,
    before: fx.Int32, after: fx.Int32, is_bottom_right: fx.Int32,
    softcap: fx.Float32, slopes: fx.Tensor, mask: fx.Tensor, mask_bytes: fx.Int32,
    threshold: fx.Uint32, boost: fx.Float32, seeds: fx.Tensor, seed: fx.Int64,
    lengths: fx.Tensor, starts: fx.Tensor, slots: fx.Tensor, pages: fx.Tensor, added: fx.Int32, capacity: fx.Int32,
    splits: fx.Int32, partial: fx.Tensor, step: fx.Int32, out: fx.Tensor, lse: fx.Tensor,
    d_out: fx.Tensor, notes: fx.Tensor, d_q: fx.Tensor, d_scores: fx.Tensor, d_k: fx.Tensor, d_v: fx.Tensor,
    first_batch: fx.Int32, batches: fx.Int32, first_head: fx.Int32, heads: fx.Int32, members: fx.Int32,
    form: fx.Constexpr[Form], stream: fx.Stream,
) -> None:  # fmt: skip
    """`heads` counts the grid's: those of the keys for their gradients, and else sets of `members` of the queries'."""
    family = default_target().family
    tile, dim = TILES[family.name][form], form.dim
    mode = on_one_unit(tile.cu_mode and tile.waves <= 4)
    queries, keys = Packing(offsets_q, extent(q, 2)), Packing(offsets_k, key_rows)
    options = Options(softcap, slopes, mask, mask_bytes, threshold, boost, seeds, seed) if form.is_full else None
    limits = Limits(before, after, is_bottom_right)
    problem = Problem(q, k, v, queries, keys, limits, scale, options, first_batch, first_head)

    if form.kernel == "dkv":
        blocks = keys.tiles(1, tile.rows) * chunks(tile, dim, d_k, d_v)
        kernel = keys_kernel(problem, d_out, notes, d_k, d_v, dim, tile, value_attrs=mode)
    elif form.kernel == "dq":
        blocks = queries.tiles(members, tile.rows) * chunks(tile, dim, d_q)
        kernel = queries_kernel(problem, d_out, notes, d_q, d_scores, members, dim, tile, value_attrs=mode)
    else:
        blocks = queries.tiles(members, tile.rows) * chunks(tile, dim, out) * (splits if form.is_full else 1)
        cache = Cache(lengths, starts, slots, pages, added, capacity) if form.is_full else None
        splitting = Splitting(splits, partial, step) if form.is_full else None
        kernel = attention_kernel(problem, cache, splitting, out, lse, members, dim, tile, value_attrs=mode)
    kernel.launch(grid=(blocks, heads, batches), block=tile.waves * family.wave_size, stream=stream)
