"""Triton's way to write three of the sources, to time its compiler on the same work."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def add(a, b, c, length):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(c + i, tl.load(a + i, i < length) + tl.load(b + i, i < length), i < length)


@triton.jit
def softmax(x, y):
    i = tl.program_id(0) * 8192 + tl.arange(0, 8192)
    row = tl.load(x + i).to(tl.float32)
    powers = tl.exp(row - tl.max(row))
    tl.store(y + i, (powers / tl.sum(powers)).to(tl.float16))


@triton.jit
def gemm(a, b, c, n, k):
    rows, columns = tl.program_id(0) * 128 + tl.arange(0, 128), tl.program_id(1) * 128 + tl.arange(0, 128)
    total = tl.zeros((128, 128), tl.float32)
    for start in range(0, k, 32):
        depth = start + tl.arange(0, 32)
        left, right = (
            tl.load(a + rows[:, None] * k + depth[None, :]),
            tl.load(b + columns[None, :] * k + depth[:, None]),
        )
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * n + columns[None, :], total)


TYPES = {"add": "*fp32 *fp32 *fp32 i32", "softmax": "*fp16 *fp16", "gemm": "*fp16 *fp16 *fp32 i32 i32"}


def build(name, arch):
    kernel, types = globals()[name], TYPES[name].split()
    aligned = {(position,): [["tt.divisibility", 16]] for position in range(len(types))}
    source = ASTSource(kernel, dict(zip(kernel.arg_names, types, strict=True)), attrs=aligned)
    target = GPUTarget("hip", arch, {"gfx942": 64, "gfx1201": 32}[arch])
    assert triton.compile(source, target=target).asm["hsaco"]
