"""Layer normalisation of bf16 rows."""

import torch

import flydsl.compiler as flyc
import flydsl.expr as fx
from sources._shared import THREADS, Partials, across_block, add, chunk, load, store

LENGTH = 4096


@flyc.kernel
def kernel(x: fx.Tensor, weight: fx.Tensor, bias: fx.Tensor, y: fx.Tensor):
    row, scratch = fx.block_idx.x, fx.SharedAllocator().allocate(Partials).peek()
    places = [fx.thread_idx.x + first for first in fx.range_constexpr(0, LENGTH // 8, THREADS)]

    def read(source, i):
        return load(chunk(source, 8, i), fx.BFloat16).to(fx.Float32)

    def mean(vectors, slots):
        return across_block(sum(vectors[1:], vectors[0]).reduce(fx.ReductionOp.ADD), add, slots) * (1 / LENGTH)

    parts = [read(x[row, None], i) for i in places]
    centre = mean(parts, scratch.first)
    parts = [part - centre for part in parts]
    scale = fx.math.rsqrt(mean([part * part for part in parts], scratch.second) + 1e-5)
    for i, part in zip(places, parts, strict=True):
        store((part * scale * read(weight, i) + read(bias, i)).to(fx.BFloat16), chunk(y[row, None], 8, i), fx.BFloat16)


@flyc.jit
def launch(x: fx.Tensor, weight: fx.Tensor, bias: fx.Tensor, y: fx.Tensor, stream: fx.Stream = fx.Stream(None)):
    kernel(x, weight, bias, y).launch(grid=(x.shape.unpack()[0], 1, 1), block=(THREADS, 1, 1), stream=stream)


def prepare():
    (x, y), (weight, bias) = torch.randn(2, 4, LENGTH).bfloat16().unbind(), torch.randn(2, LENGTH).bfloat16().unbind()
    normalise = torch.nn.functional.layer_norm
    return launch, (x, weight, bias, y), y, lambda: normalise(x.float(), (LENGTH,), weight.float(), bias.float())
