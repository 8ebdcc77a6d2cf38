"""The GEMM of gemm.py as a pipeline: the next tiles are on their way from memory while these are multiplied.

LDS holds two stages, so one barrier for each step is enough. M, N and K must be multiples of the tile.
"""

import numpy as np
from gemm import TILE_K, VECTOR, matrix_instructions

import flydsl.compiler as flyc
import flydsl.expr as fx

TILE = 64


class Operand:
    """One matrix on its way: from memory to registers, to LDS, and to the fragment that is multiplied."""

    def __init__(self, matrix, block, allocator, copy):
        stages = fx.make_layout((TILE, TILE_K, 2), (TILE_K, 1, TILE * TILE_K))
        storage = allocator.allocate(fx.Array[fx.Float16, 2 * TILE * TILE_K, 16]).peek()
        self.shared = storage.view(fx.make_composed_layout(fx.static(fx.SwizzleType.get(2, 3, 3)), stages))
        self.tiles = copy.partition_S(fx.flat_divide(matrix, (TILE, TILE_K))[None, None, block, None])
        self.registers = fx.make_fragment_like(self.tiles[None, None, None, 0])
        self.copy = copy

    def load(self, step):
        fx.copy(self.copy, self.tiles[None, None, None, step], self.registers)

    def store(self, step):
        fx.copy(self.copy, self.registers, self.copy.partition_D(self.stage(step)))

    def stage(self, step):
        return self.shared[None, None, step & 1]


@flyc.kernel
def gemm_kernel(a: fx.Tensor, b: fx.Tensor, c: fx.Tensor, tiled_copy: fx.TiledCopy, tiled_mma: fx.TiledMma):
    copy, mma = tiled_copy.get_slice(fx.thread_idx.x), tiled_mma.get_slice(fx.thread_idx.x)
    allocator, steps = fx.SharedAllocator(), a.shape[1].unpack() // TILE_K
    left, right = Operand(a, fx.block_idx.x, allocator, copy), Operand(b, fx.block_idx.y, allocator, copy)
    out = fx.flat_divide(c, (TILE, TILE))[None, None, fx.block_idx.x, fx.block_idx.y]
    part_a, part_b = mma.make_fragment_A(left.stage(0)), mma.make_fragment_B(right.stage(0))
    total = mma.make_fragment_C(out)
    total.fill(0)

    left.load(0)
    right.load(0)
    for step in range(steps):
        left.store(step)
        right.store(step)
        fx.barrier()
        if step + 1 < steps:  # nothing waits for these loads until the next step stores them
            left.load(step + 1)
            right.load(step + 1)
        part_a.store(mma.partition_A(left.stage(step)).load())
        part_b.store(mma.partition_B(right.stage(step)).load())
        fx.gemm(mma, total, part_a, part_b, total)

    mma.partition_C(out).store(total.load())


@flyc.jit
def gemm(a: fx.Tensor, b: fx.Tensor, c: fx.Tensor, stream: fx.Stream = fx.Stream(None)):
    tiled_mma, threads = matrix_instructions()
    atom = fx.make_copy_atom(fx.UniversalCopy128b(), fx.Float16)
    rows_of_threads = fx.make_ordered_layout((threads * VECTOR // TILE_K, TILE_K // VECTOR), (1, 0))
    tiled_copy = fx.make_tiled_copy_tv(atom, rows_of_threads, fx.make_ordered_layout((1, VECTOR), (1, 0)))
    grid = [extent // TILE for extent in c.shape.unpack()]
    gemm_kernel(a, b, c, tiled_copy, tiled_mma).launch(grid=grid, block=threads, stream=stream)


if __name__ == "__main__":
    a, b = np.random.default_rng(0).standard_normal((2, 128, 160)).astype(np.float16)
    c = np.empty((128, 128), np.float32)
    gemm(a, b, c)
    np.testing.assert_allclose(c, a.astype(np.float64) @ b.T, atol=1e-4)
    print("right")
