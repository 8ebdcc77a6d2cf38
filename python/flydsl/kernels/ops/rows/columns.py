"""The gradients of a norm's weight and bias, which are sums down the columns, in an order that the shapes decide."""

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.kernels.blocks.lanes import lds_barrier
from flydsl.kernels.blocks.window import address, extent
from flydsl.kernels.ops.rows.tiles import COLUMN_BLOCK, TOTAL_COLUMNS


def group_kernel(
    x: fx.Tensor, d_result: fx.Tensor, moments: fx.Tensor, sums: fx.Tensor, resumes: fx.Int32, width: fx.Constexpr[int]
) -> None:
    """A thread has `width` columns of one group."""
    (batches, rows, size), (_, outer, inner, _) = x.shape.unpack(), sums.shape.unpack()
    thread = fx.Uint32(fx.block_idx.x * COLUMN_BLOCK + fx.thread_idx.x)
    group, run = divmod(thread, fx.Uint32(size // width))
    first_batch, first_row = (fx.Int32(each) for each in divmod(group, fx.Uint32(inner)))
    column = fx.Int32(run) * width
    if first_batch < outer:
        own = [address(sums, which, first_batch, first_row, column) for which in (0, 1)]
        d_weight = d_bias = fx.Vector.filled(width, 0.0, fx.Float32)
        if resumes != 0:
            d_weight, d_bias = [each.load(fx.Vector[fx.Float32, width]) for each in own]
        for batch in range(first_batch, batches, outer):
            for row in range(first_row, rows, inner):
                rough, rest, scale, _ = address(moments, batch, row, 0).load(fx.Vector[fx.Float32, 4])
                given, d_y = [
                    address(each, batch, row, column).load(fx.Vector[each.dtype, width]).to(fx.Float32)
                    for each in (x, d_result)
                ]
                d_weight, d_bias = fx.fma((given - rough - rest) * scale, d_y, d_weight), d_bias + d_y
        own[0].store(d_weight)
        own[1].store(d_bias)


def launch_group_sums(
    x: fx.Tensor, d_result: fx.Tensor, moments: fx.Tensor, sums: fx.Tensor, resumes: fx.Int32, aligned: fx.Int32,
    stream: fx.Stream,
) -> None:  # fmt: skip
    """Fill `sums`, or with `resumes` add to it. Its modes are (weight or bias, outer, inner, column).

    The group (i, j) has the batches that are i modulo `outer`, and of those the rows that are j modulo `inner`.
    """
    _, outer, inner, size = sums.shape.unpack()

    def launch(width: int) -> None:
        kernel = flyc.kernel(group_kernel, name=f"norm_sums_by_{width}")
        kernel(x, d_result, moments, sums, resumes, width).launch(
            grid=fx.ceildiv(outer * inner * (size // width), COLUMN_BLOCK), block=COLUMN_BLOCK, stream=stream
        )

    if aligned != 0:
        launch(128 // x.dtype.width)
    else:
        launch(1)


@flyc.kernel
def total_kernel(sums: fx.Tensor, out: fx.Tensor) -> None:
    thread, lanes = fx.thread_idx.x, COLUMN_BLOCK // TOTAL_COLUMNS
    lane, column = thread // TOTAL_COLUMNS, fx.block_idx.x * TOTAL_COLUMNS + thread % TOTAL_COLUMNS
    exists, value = column < extent(out, 0), fx.Float32(0.0)
    for group in range(lane, exists.select(extent(sums, 0), 0), lanes):
        value += address(sums, group, column).load()
    partials = fx.SharedAllocator().allocate(fx.Array[fx.Float32, COLUMN_BLOCK]).peek()
    partials[thread] = value
    lds_barrier()
    if exists & (lane == 0):
        for other in fx.range_constexpr(1, lanes):
            value += partials[thread + other * TOTAL_COLUMNS]
        address(out, column).store(value)


@flyc.jit
def total(sums: fx.Tensor, out: fx.Tensor, stream: fx.Stream) -> None:
    """Add up the groups of `sums`, which has the modes (group, column)."""
    total_kernel(sums, out).launch(grid=fx.ceildiv(extent(out, 0), TOTAL_COLUMNS), block=COLUMN_BLOCK, stream=stream)
