"""Softmax of f16 rows that stay in registers."""

import torch

import flydsl.compiler as flyc
import flydsl.expr as fx
from sources._shared import THREADS, Partials, across_block, add, chunk, larger, load, store

LENGTH = 8192


@flyc.kernel
def kernel(x: fx.Tensor, y: fx.Tensor):
    row, scratch = fx.block_idx.x, fx.SharedAllocator().allocate(Partials).peek()
    places = [fx.thread_idx.x + first for first in fx.range_constexpr(0, LENGTH // 8, THREADS)]
    parts = [load(chunk(x[row, None], 8, i), fx.Float16).to(fx.Float32) for i in places]
    highest = fx.Float32(float("-inf"))
    for part in parts:
        highest = larger(highest, part.reduce(fx.ReductionOp.MAX))
    highest = across_block(highest, larger, scratch.first)
    parts = [fx.math.exp2((part - highest) * 1.4426950408889634) for part in parts]
    total = fx.Float32(0.0)
    for part in parts:
        total = total + part.reduce(fx.ReductionOp.ADD)
    scale = 1.0 / across_block(total, add, scratch.second)
    for i, part in zip(places, parts, strict=True):
        store((part * scale).to(fx.Float16), chunk(y[row, None], 8, i), fx.Float16)


@flyc.jit
def launch(x: fx.Tensor, y: fx.Tensor, rows: fx.Int32, stream: fx.Stream = fx.Stream(None)):
    kernel(x, y).launch(grid=(rows, 1, 1), block=(THREADS, 1, 1), stream=stream)


def prepare():
    x, y = (4 * torch.randn(2, 4, LENGTH)).half().unbind()
    return launch, (x, y, 4), y, lambda: x.float().softmax(1)
