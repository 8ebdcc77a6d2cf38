"""Adds up the products over the shares of k, always in the same order."""

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.kernels.blocks.window import Window, address, extent, masked, steps_of

THREADS, WIDTH = 128, 4
TOGETHER = 8  # so many shares are loaded before the first is awaited


@flyc.kernel
def sum_kernel(partial: fx.Tensor, out: fx.Tensor) -> None:
    shares, step = extent(partial, 0), steps_of(partial)[0]
    column, row, batch = (fx.block_idx.x * THREADS + fx.thread_idx.x) * WIDTH, fx.block_idx.y, fx.block_idx.z
    if column < extent(out, 3):
        window, total = Window(address(partial, 0, batch, row, 0)), fx.Vector.filled(WIDTH, 0.0, fx.Float32)
        for first in range(0, shares, TOGETHER):
            offsets = [masked((first + at) * step + 4 * column, first + at < shares) for at in range(TOGETHER)]
            for share in [window.load(offset, WIDTH) for offset in offsets]:
                total += share
        address(out, 0, batch, row, column).store(total.to(out.dtype))


@flyc.jit
def sum_shares(partial: fx.Tensor, out: fx.Tensor, stream: fx.Stream) -> None:
    """`partial` is small, since the product's tiles did not fill the card."""
    _, batches, rows, columns = out.shape.unpack()
    grid = (fx.ceildiv(columns, THREADS * WIDTH), rows, batches)
    sum_kernel(partial, out).launch(grid=grid, block=THREADS, stream=stream)
