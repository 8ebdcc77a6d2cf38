"""out = x.T through LDS, so that both the reads and the writes of a wave are neighbours in memory."""

import numpy as np

import flydsl.compiler as flyc
import flydsl.expr as fx

TILE, ROWS = 32, 8  # a block of TILE x ROWS threads moves a square tile


@flyc.kernel
def transpose_kernel(x: fx.Tensor, out: fx.Tensor):
    # A column of a plain 32 x 32 tile lies in one bank of LDS. The swizzle XORs the row into the column.
    layout = fx.make_composed_layout(fx.static(fx.SwizzleType.get(5, 0, 5)), fx.make_layout((TILE, TILE), (TILE, 1)))
    tile = fx.SharedAllocator().allocate(fx.Array[x.dtype, TILE * TILE]).peek().view(layout)

    height, width = x.shape.unpack()
    top, left, across = fx.block_idx.y * TILE, fx.block_idx.x * TILE, fx.thread_idx.x
    rows = [fx.thread_idx.y + step for step in fx.range_constexpr(0, TILE, ROWS)]

    for down in rows:
        if top + down < height and left + across < width:
            tile[down, across] = x[top + down, left + across]
    fx.barrier()
    for down in rows:
        if left + down < width and top + across < height:
            out[left + down, top + across] = tile[across, down]


@flyc.jit
def transpose(x: fx.Tensor, out: fx.Tensor, stream: fx.Stream = fx.Stream(None)):
    height, width = x.shape.unpack()
    grid = (fx.ceildiv(width, TILE), fx.ceildiv(height, TILE))
    transpose_kernel(x, out).launch(grid=grid, block=(TILE, ROWS), stream=stream)


if __name__ == "__main__":
    x = np.arange(70 * 45, dtype=np.float32).reshape(70, 45)
    out = np.empty((45, 70), np.float32)
    transpose(x, out)
    np.testing.assert_array_equal(out, x.T)
    print("right")
