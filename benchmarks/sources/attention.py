"""Attention with an online softmax. A wave takes 16 queries, and the scores cross LDS between the two products."""

import torch

import flydsl.compiler as flyc
import flydsl.expr as fx
from sources._shared import WAVE, larger, matrix_atom

QUERIES, KEYS, HEAD = 16, 32, 64
SHARERS = WAVE // QUERIES  # the lanes that work on one row of scores


@fx.struct
class Shared:
    scores: fx.Array[fx.Float32, QUERIES * KEYS, 16]
    weights: fx.Array[fx.Float16, QUERIES * KEYS, 16]
    factors: fx.Array[fx.Float32, QUERIES, 16]


def across_row(value, combine):
    for step in range(SHARERS.bit_length() - 1):
        value = combine(value, value.shuffle_xor(fx.Int32(1 << step), fx.Int32(WAVE)))
    return value


@flyc.kernel
def kernel(q: fx.Tensor, k: fx.Tensor, v_t: fx.Tensor, out: fx.Tensor, tiled_mma: fx.TiledMma):
    lane, block = fx.thread_idx.x, fx.block_idx.x
    mma, shared = tiled_mma.thr_slice(lane), fx.SharedAllocator().allocate(Shared).peek()
    by_rows = fx.make_layout((QUERIES, KEYS), (KEYS, 1))
    scores, weights = shared.scores.view(by_rows), shared.weights.view(by_rows)
    factors = shared.factors.view(fx.make_layout((QUERIES, HEAD), (1, 0)))
    query, result = (fx.flat_divide(each, (QUERIES, HEAD))[None, None, block, 0] for each in (q, out))
    total, part_s, my_scores = mma.make_fragment_C(result), mma.make_fragment_C(scores), mma.partition_C(scores)
    total.fill(0)

    def left(tile):
        fragment = mma.make_fragment_A(tile)
        fragment.store(mma.partition_A(tile).load())
        return fragment

    def right(tile):
        fragment = mma.make_fragment_B(tile)
        fragment.store(mma.partition_B(tile).load())
        return fragment

    def mine(matrix):
        return fx.logical_divide(matrix[lane // SHARERS, None], fx.make_layout(KEYS // SHARERS, 1))[
            None, lane % SHARERS
        ]

    def scale_rows(factor):
        factors[lane // SHARERS, 0] = factor
        fx.gpu.barrier()
        total.store(total.load() * mma.partition_C(factors).load())

    part_q, highest, mass = left(query), fx.Float32(float("-inf")), fx.Float32(0.0)
    for step in range(k.shape.unpack()[0] // KEYS):
        key = fx.flat_divide(k, (KEYS, HEAD))[None, None, step, 0]
        part_s.fill(0)
        fx.gemm(tiled_mma, part_s, part_q, right(key), part_s)
        my_scores.store(part_s.load())
        fx.gpu.barrier()

        logits = mine(scores).load() * (1.4426950408889634 / HEAD**0.5)
        raised = larger(highest, across_row(logits.reduce(fx.ReductionOp.MAX), larger))
        powers, decay = fx.math.exp2(logits - raised), fx.math.exp2(highest - raised)
        mass = mass * decay + across_row(powers.reduce(fx.ReductionOp.ADD), lambda a, b: a + b)
        highest = raised
        mine(weights).store(powers.to(fx.Float16))
        scale_rows(decay)

        value = fx.flat_divide(v_t, (HEAD, KEYS))[None, None, 0, step]
        fx.gemm(tiled_mma, total, left(weights), right(value), total)
        fx.gpu.barrier()
    scale_rows(1.0 / mass)
    mma.partition_C(result).store(total.load())


@flyc.jit
def launch(q: fx.Tensor, k: fx.Tensor, v_t: fx.Tensor, out: fx.Tensor, stream: fx.Stream = fx.Stream(None)):
    tiled_mma = fx.make_tiled_mma(matrix_atom(), fx.make_layout((1, 1, 1), (0, 0, 0)))
    grid = (q.shape.unpack()[0] // QUERIES, 1, 1)
    kernel(q, k, v_t, out, tiled_mma).launch(grid=grid, block=(WAVE, 1, 1), stream=stream)


def prepare():
    q, k, v = (torch.randn(length, HEAD).half() for length in (64, 256, 256))
    out, attend = torch.zeros(64, HEAD), torch.nn.functional.scaled_dot_product_attention
    return launch, (q, k, v.T.contiguous(), out), out, lambda: attend(q.float(), k.float(), v.float())
