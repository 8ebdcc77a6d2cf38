"""A gated activation on f16, with 128-bit accesses."""

import torch

import flydsl.compiler as flyc
import flydsl.expr as fx
from sources._shared import THREADS, chunk, load, store


@flyc.kernel
def kernel(gate: fx.Tensor, up: fx.Tensor, out: fx.Tensor):
    i = fx.block_idx.x * THREADS + fx.thread_idx.x
    g, u = (load(chunk(each, 8, i), fx.Float16).to(fx.Float32) for each in (gate, up))
    store((g * u / (fx.math.exp(-g) + 1.0)).to(fx.Float16), chunk(out, 8, i), fx.Float16)


@flyc.jit
def launch(gate: fx.Tensor, up: fx.Tensor, out: fx.Tensor, blocks: fx.Int32, stream: fx.Stream = fx.Stream(None)):
    kernel(gate, up, out).launch(grid=(blocks, 1, 1), block=(THREADS, 1, 1), stream=stream)


def prepare():
    gate, up, out = torch.randn(3, 4 * 8 * THREADS).half().unbind()
    return launch, (gate, up, out, 4), out, lambda: torch.nn.functional.silu(gate.float()) * up
