"""A transposition through padded LDS, for any shape."""

import torch

import flydsl.compiler as flyc
import flydsl.expr as fx

TILE, ROWS = 32, 8


@fx.struct
class Shared:
    tile: fx.Array[fx.Float32, TILE * (TILE + 1), 16]


@flyc.kernel
def kernel(source: fx.Tensor, target: fx.Tensor):
    height, width = source.shape.unpack()
    tile = fx.SharedAllocator().allocate(Shared).peek().tile.view(fx.make_layout((TILE, TILE), (TILE + 1, 1)))
    x, y = fx.thread_idx.x % TILE, fx.thread_idx.x // TILE
    top, left = fx.block_idx.x * TILE, fx.block_idx.y * TILE
    for step in fx.range_constexpr(0, TILE, ROWS):
        if (top + y + step < height) & (left + x < width):
            tile[y + step, x] = source[top + y + step, left + x]
    fx.gpu.barrier()
    for step in fx.range_constexpr(0, TILE, ROWS):
        if (left + y + step < width) & (top + x < height):
            target[left + y + step, top + x] = tile[x, y + step]


@flyc.jit
def launch(source: fx.Tensor, target: fx.Tensor, stream: fx.Stream = fx.Stream(None)):
    height, width = source.shape.unpack()
    grid = ((height + TILE - 1) // TILE, (width + TILE - 1) // TILE, 1)
    kernel(source, target).launch(grid=grid, block=(TILE * ROWS, 1, 1), stream=stream)


def prepare():
    source, target = torch.randn(100, 70), torch.zeros(70, 100)
    return launch, (source, target), target, lambda: source.T
