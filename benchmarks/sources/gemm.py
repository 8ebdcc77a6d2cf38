"""C = A @ B.T in f16 on the matrix cores, in tiles of 128 x 128 x 32 that pass through LDS."""

import torch

import flydsl.compiler as flyc
import flydsl.expr as fx
from sources._shared import WAVE, matrix_atom

TILE, DEPTH, WAVES = 128, 32, 4
M, N, K = 256, 128, 256


@fx.struct
class Shared:
    a: fx.Array[fx.Float16, TILE * (DEPTH + 8), 16]
    b: fx.Array[fx.Float16, TILE * (DEPTH + 8), 16]


@flyc.kernel
def kernel(a: fx.Tensor, b: fx.Tensor, c: fx.Tensor, tiled_copy: fx.TiledCopy, tiled_mma: fx.TiledMma):
    thread, row, column = fx.thread_idx.x, fx.block_idx.x, fx.block_idx.y
    copy, mma = tiled_copy.get_slice(thread), tiled_mma.thr_slice(thread)
    wide = fx.make_copy_atom(fx.UniversalCopy128b(), fx.Float16)
    shared, padded = fx.SharedAllocator().allocate(Shared).peek(), fx.make_layout((TILE, DEPTH), (DEPTH + 8, 1))
    shared_a, shared_b = shared.a.view(padded), shared.b.view(padded)
    out = fx.flat_divide(c, (TILE, TILE))[None, None, row, column]
    part_a, part_b, total = mma.make_fragment_A(shared_a), mma.make_fragment_B(shared_b), mma.make_fragment_C(out)
    mine_a, mine_b = mma.partition_A(shared_a), mma.partition_B(shared_b)
    total.fill(0)

    def stage(matrix, block, step, target):
        tile = copy.partition_S(fx.flat_divide(matrix, (TILE, DEPTH))[None, None, block, step])
        registers = fx.make_fragment_like(tile)
        fx.copy(wide, tile, registers)
        fx.copy(wide, registers, copy.partition_D(target))

    for step in range(a.shape.unpack()[1] // DEPTH):
        stage(a, row, step, shared_a)
        stage(b, column, step, shared_b)
        fx.gpu.barrier()
        part_a.store(mine_a.load())
        part_b.store(mine_b.load())
        fx.gemm(tiled_mma, total, part_a, part_b, total)
        fx.gpu.barrier()
    mma.partition_C(out).store(total.load())


@flyc.jit
def launch(a: fx.Tensor, b: fx.Tensor, c: fx.Tensor, stream: fx.Stream = fx.Stream(None)):
    threads, across = WAVES * WAVE, DEPTH // 8
    tiled_mma = fx.make_tiled_mma(matrix_atom(), fx.make_layout((2, 2, 1), (2, 1, 0)))
    tiled_copy = fx.make_tiled_copy_tv(
        fx.make_copy_atom(fx.UniversalCopy128b(), fx.Float16),
        fx.make_layout((threads // across, across), (across, 1)),
        fx.make_layout((1, 8), (8, 1)),
    )
    m, n = c.shape.unpack()
    kernel(a, b, c, tiled_copy, tiled_mma).launch(grid=(m // TILE, n // TILE, 1), block=(threads, 1, 1), stream=stream)


def prepare():
    a, b, c = torch.randn(M, K).half(), torch.randn(N, K).half(), torch.zeros(M, N)
    return launch, (a, b, c), c, lambda: a.float() @ b.float().T
