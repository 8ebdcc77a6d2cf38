"""Runs under the peer's Python. Upstream FlyDSL multiplies the given matrices with one atom, on our emulator."""

import ctypes
import json
import sys

import torch

import flydsl.compiler as flyc
import flydsl.expr as fx

TORCH_TYPES = {
    "Float32": "float32", "Float16": "float16", "BFloat16": "bfloat16", "Int8": "int8", "Int32": "int32",
    "Float8E4M3FN": "float8_e4m3fn", "Float8E4M3FNUZ": "float8_e4m3fnuz", "Float8E5M2": "float8_e5m2",
}  # fmt: skip


@flyc.kernel
def product_kernel(
    a: fx.Tensor, b: fx.Tensor, c: fx.Tensor, tiled_mma: fx.TiledMma, size: fx.Constexpr[int], k: fx.Constexpr[int]
):
    mma = tiled_mma.get_slice(fx.thread_idx.x)
    left = fx.make_view(fx.get_iter(a), fx.make_layout((size, k), (k, 1)))
    right = fx.make_view(fx.get_iter(b), fx.make_layout((size, k), (k, 1)))
    out = fx.make_view(fx.get_iter(c), fx.make_layout((size, size), (size, 1)))
    part_a, part_b, total = mma.make_fragment_A(left), mma.make_fragment_B(right), mma.make_fragment_C(out)
    part_a.store(mma.partition_A(left).load())
    part_b.store(mma.partition_B(right).load())
    total.store(mma.partition_C(out).load())
    fx.gemm(mma, total, part_a, part_b, total)
    mma.partition_C(out).store(total.load())


def multiply(unit, size, k, element, result, matrices):
    @flyc.jit
    def product(a: fx.Tensor, b: fx.Tensor, c: fx.Tensor):
        signs = {"sign_a": True, "sign_b": True} if (unit, element) == ("WMMA", "Int8") else {}
        operation = getattr(fx.rocdl, unit)(size, size, k, getattr(fx, element), getattr(fx, result), **signs)
        tiled_mma = fx.make_tiled_mma(fx.make_mma_atom(operation), fx.make_layout((1, 1, 1), (0, 0, 0)))
        product_kernel(a, b, c, tiled_mma, size, k).launch(grid=(1, 1, 1), block=(32 if unit == "WMMA" else 64, 1, 1))

    kinds = (getattr(torch, TORCH_TYPES[name]) for name in (element, element, result))
    tensors = [torch.tensor(matrix).float().to(kind) for matrix, kind in zip(matrices, kinds, strict=True)]
    for tensor in tensors:
        assert hip.hipHostRegister(ctypes.c_void_p(tensor.data_ptr()), ctypes.c_size_t(tensor.nbytes), 0) == 0
    product(*tensors)
    assert hip.hipDeviceSynchronize() == 0
    return tensors[2].double().tolist()


if __name__ == "__main__":
    hip = ctypes.CDLL("libamdhip64.so.7")
    json.dump([multiply(*request) for request in json.load(sys.stdin)], sys.stdout)
