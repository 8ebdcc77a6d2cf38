"""A tiled f16 GEMM on the matrix cores: C = A @ B.T, for A of shape (M, K) and B of shape (N, K).

K must be a multiple of 8, the elements in one 128-bit copy. M and N can be anything.
"""

import numpy as np

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.runtime.device import get_rocm_arch
from flydsl.targets import get_target

TILE_M, TILE_N, TILE_K = 64, 64, 32
VECTOR = 8


@fx.struct
class Tiles:
    a: fx.Array[fx.Float16, TILE_M * TILE_K, 16]
    b: fx.Array[fx.Float16, TILE_N * TILE_K, 16]


def inside(coordinates, shape):
    """For each copy of a thread, whether its first element lies in a matrix of this shape."""
    firsts = coordinates[(0, None), None, None]
    flags = fx.make_fragment_like(firsts, fx.Boolean)
    for i in fx.range_constexpr(fx.size(firsts).unpack()):
        flags[i] = fx.elem_less(firsts[i], shape)
    return flags


def coordinates_of(matrix):
    return fx.make_view((0, 0), fx.make_identity_layout(matrix.shape))


def stage(copy, matrix, rows, block, step, shared):
    """Copy one tile of a matrix to LDS, with zeros where it sticks out."""
    tile, where = (
        copy.partition_S(fx.flat_divide(whole, (rows, TILE_K))[None, None, block, step])
        for whole in (matrix, coordinates_of(matrix))
    )
    registers = fx.make_fragment_like(tile)
    registers.fill(0)
    fx.copy(copy, tile, registers, pred=inside(where, matrix.shape))
    fx.copy(copy, registers, copy.partition_D(shared))


@flyc.kernel
def gemm_kernel(a: fx.Tensor, b: fx.Tensor, c: fx.Tensor, tiled_copy: fx.TiledCopy, tiled_mma: fx.TiledMma):
    thread, row, column = fx.thread_idx.x, fx.block_idx.x, fx.block_idx.y
    copy, mma = tiled_copy.get_slice(thread), tiled_mma.get_slice(thread)

    # The swizzle spreads the rows of a tile over the banks of LDS.
    tiles = fx.SharedAllocator().allocate(Tiles).peek()
    swizzle = fx.static(fx.SwizzleType.get(2, 3, 3))
    shared_a = tiles.a.view(fx.make_composed_layout(swizzle, fx.make_layout((TILE_M, TILE_K), (TILE_K, 1))))
    shared_b = tiles.b.view(fx.make_composed_layout(swizzle, fx.make_layout((TILE_N, TILE_K), (TILE_K, 1))))

    out, where = (fx.flat_divide(whole, (TILE_M, TILE_N))[None, None, row, column] for whole in (c, coordinates_of(c)))
    part_a, part_b, total = mma.make_fragment_A(shared_a), mma.make_fragment_B(shared_b), mma.make_fragment_C(out)
    total.fill(0)

    for step in range(fx.ceildiv(a.shape[1].unpack(), TILE_K)):
        stage(copy, a, TILE_M, row, step, shared_a)
        stage(copy, b, TILE_N, column, step, shared_b)
        fx.barrier()
        part_a.store(mma.partition_A(shared_a).load())
        part_b.store(mma.partition_B(shared_b).load())
        fx.gemm(mma, total, part_a, part_b, total)
        fx.barrier()

    out, where = mma.partition_C(out), mma.partition_C(where)
    for i in fx.range_constexpr(fx.size(total).unpack()):
        if fx.elem_less(where[i], c.shape):
            out[i] = total[i]


def matrix_instructions():
    """Two by two waves of the target's own instruction, and the threads in them."""
    family = get_target(get_rocm_arch()).family
    instruction = fx.rocdl.MFMA if family.matrix == "mfma" else fx.rocdl.WMMA
    atom = fx.make_mma_atom(instruction(16, 16, 32 if family.matrix == "wmma-gfx1250" else 16, fx.Float16))
    return fx.make_tiled_mma(atom, fx.make_layout((2, 2, 1), (2, 1, 0))), 4 * family.wave_size


@flyc.jit
def gemm(a: fx.Tensor, b: fx.Tensor, c: fx.Tensor, stream: fx.Stream = fx.Stream(None)):
    tiled_mma, threads = matrix_instructions()
    per_row = TILE_K // VECTOR
    tiled_copy = fx.make_tiled_copy_tv(
        fx.make_copy_atom(fx.UniversalCopy128b(), fx.Float16),
        fx.make_layout((threads // per_row, per_row), (per_row, 1)),
        fx.make_layout((1, VECTOR), (VECTOR, 1)),
    )

    m, n = c.shape.unpack()
    grid = (fx.ceildiv(m, TILE_M), fx.ceildiv(n, TILE_N))
    gemm_kernel(a, b, c, tiled_copy, tiled_mma).launch(grid=grid, block=threads, stream=stream)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    a, b = (random.standard_normal((rows, 72)).astype(np.float16) for rows in (100, 70))
    c = np.empty((100, 70), np.float32)
    gemm(a, b, c)
    np.testing.assert_allclose(c, a.astype(np.float64) @ b.T, atol=1e-4)
    print("right")
