"""The sums of rows of any length, by a run-time loop."""

import torch

import flydsl.compiler as flyc
import flydsl.expr as fx
from sources._shared import THREADS, Partials, across_block, add


@flyc.kernel
def kernel(matrix: fx.Tensor, sums: fx.Tensor, length: fx.Int32):
    row, total = fx.block_idx.x, fx.Float32(0.0)
    for column in range(fx.thread_idx.x, length, THREADS):
        total = total + matrix[row, column]
    total = across_block(total, add, fx.SharedAllocator().allocate(Partials).peek().first)
    if fx.thread_idx.x == 0:
        sums[row] = total


@flyc.jit
def launch(matrix: fx.Tensor, sums: fx.Tensor, stream: fx.Stream = fx.Stream(None)):
    rows, length = matrix.shape.unpack()
    kernel(matrix, sums, length).launch(grid=(rows, 1, 1), block=(THREADS, 1, 1), stream=stream)


def prepare():
    matrix, sums = torch.randn(6, 3001), torch.zeros(6)
    return launch, (matrix, sums), sums, lambda: matrix.sum(1)
