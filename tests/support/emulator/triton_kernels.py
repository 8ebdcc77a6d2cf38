"""Runs under the peer's Python. Compiles the kernels that its input asks for with Triton, and prints their code."""

import json
import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def tile(pointer, rows: tl.constexpr, columns: tl.constexpr):
    return pointer + tl.arange(0, rows)[:, None] * columns + tl.arange(0, columns)[None, :]


@triton.jit
def dot(a, b, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, PRECISION: tl.constexpr):
    addend = tl.load(tile(c, M, N))
    total = tl.dot(tl.load(tile(a, M, K)), tl.load(tile(b, K, N)), addend, PRECISION, out_dtype=addend.dtype)
    tl.store(tile(c, M, N), total)


@triton.jit
def scaled_dot(a, b, c, a_scales, b_scales, A: tl.constexpr, B: tl.constexpr):
    left = tl.load(tile(a, 32, 64 if A == "e2m1" else 128))
    right = tl.load(tile(b, 64 if B == "e2m1" else 128, 32))
    total = tl.dot_scaled(left, tl.load(tile(a_scales, 32, 4)), A, right, tl.load(tile(b_scales, 32, 4)), B)
    tl.store(tile(c, 32, 32), total)


@triton.jit
def gemm(a, b, c, m, n, k):
    rows, columns = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None], tl.program_id(1) * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, k, 64):
        depth = start + tl.arange(0, 64)
        left = tl.load(a + rows * k + depth[None, :], rows < m, 0.0)
        total = tl.dot(left, tl.load(b + depth[:, None] * n + columns, columns < n, 0.0), total)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


@triton.jit
def rows(x, softmax, sums, largest, counts, length):
    i = tl.arange(0, 512)
    at, inside = tl.program_id(0) * length + i, i < length
    row = tl.load(x + at, inside, -float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(softmax + at, powers / tl.sum(powers), inside)
    tl.store(sums + at, tl.cumsum(tl.where(inside, tl.sin(row) + tl.log(tl.abs(row)), 0.0)), inside)
    tl.store(largest + tl.program_id(0), tl.argmax(row, 0))
    tl.atomic_add(counts + i % 8, (row > 0).to(tl.float32), inside)


@triton.jit
def convert(x, narrow, wide):
    i = tl.arange(0, 1024)
    value = tl.load(x + i).to(narrow.dtype.element_ty)
    tl.store(narrow + i, value)
    tl.store(wide + i, value.to(tl.float32))


def build(kernel, arch, wave_size, types, constants, options):
    function = globals()[kernel]
    signature = dict(zip(function.arg_names, [*types, *["constexpr"] * len(constants)], strict=True))
    promises = [["tt.divisibility", 16], ["tt.pointer_range", 32]]
    attributes = {(i,): promises[: 2 if kind[0] == "*" else kernel == "gemm"] for i, kind in enumerate(types)}
    source = ASTSource(function, signature, constants, attributes)
    compiled = triton.compile(source, GPUTarget("hip", arch, wave_size), options)
    metadata = compiled.metadata
    return {"image": compiled.asm["hsaco"].hex(), "lds": metadata.shared, "block": metadata.num_warps * wave_size}


if __name__ == "__main__":
    json.dump([build(*request) for request in json.load(sys.stdin)], sys.stdout)
