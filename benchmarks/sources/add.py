"""The sum of two vectors, one element for each thread."""

import torch

import flydsl.compiler as flyc
import flydsl.expr as fx


@flyc.kernel
def kernel(a: fx.Tensor, b: fx.Tensor, c: fx.Tensor):
    i = fx.block_idx.x * 256 + fx.thread_idx.x
    if i < fx.size(c).unpack():
        c[i] = a[i] + b[i]


@flyc.jit
def launch(a: fx.Tensor, b: fx.Tensor, c: fx.Tensor, stream: fx.Stream = fx.Stream(None)):
    kernel(a, b, c).launch(grid=((fx.size(c).unpack() + 255) // 256, 1, 1), block=(256, 1, 1), stream=stream)


def prepare():
    a, b, c = torch.randn(3, 5000).unbind()
    return launch, (a, b, c), c, lambda: a + b
