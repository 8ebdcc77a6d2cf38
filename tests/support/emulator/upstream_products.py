"""Runs under the peer's Python. Upstream FlyDSL multiplies the given matrices with one atom, on our emulator.

A and B come as the codes of their elements. Upstream's layouts say which of them each lane holds, and in what order.
"""

import ctypes
import json
import re
import sys

import torch

import flydsl.compiler as flyc
import flydsl.expr as fx


def in_registers(codes, element, unit):
    """A lane's codes side by side, from the lowest bit."""
    words = [fx.Int32(0)] * -(-codes.numel * element.width // 32)
    for index in range(codes.numel):
        word, shift = divmod(index * element.width, 32)
        words[word] = words[word] | codes[index] << shift
        if shift + element.width > 32:
            words[word + 1] = words[word + 1] | codes[index] >> 32 - shift
    values = fx.Vector.from_elements(words, fx.Int32)
    if not unit.endswith("Scale"):
        values = values.bitcast(fx.Int8 if element.width == 8 else element)
    registers = fx.make_rmem_tensor(values.numel, values.dtype)
    registers.store(values)
    return registers


def operation(unit, size, k, left, right, signs):
    if unit == "MFMA_Scale":
        return fx.rocdl.cdna4.MFMA_Scale(size, size, k, left, right)
    if unit == "WMMAScale":
        return fx.rocdl.WMMAScale(size, size, k, left, right)
    if unit == "MFMA":
        return fx.rocdl.MFMA(size, size, k, left, fx.Int32 if signs else fx.Float32)
    if signs:
        return fx.rocdl.WMMA(size, size, k, left, fx.Int32, sign_a=signs[0], sign_b=signs[1])
    return fx.rocdl.WMMA(size, size, k, left, fx.Float32, elem_ty_b=right)


def multiply_in_lanes(a, b, c, unit, size, k, left, right, signs):
    atom = fx.make_mma_atom(operation(unit, size, k, left, right, signs))
    mma = fx.make_tiled_mma(atom, fx.make_layout((1, 1, 1), (0, 0, 0))).get_slice(fx.thread_idx.x)
    a, b, c = (
        fx.make_view(fx.get_iter(matrix), fx.make_layout((size, width), (width, 1)))
        for matrix, width in ((a, k), (b, k), (c, size))
    )
    addend = mma.partition_C(c).load()
    total = fx.make_rmem_tensor(addend.numel, addend.dtype)
    total.store(addend)
    if unit == "MFMA_Scale":  # by 4 and by 1/2
        atom = atom.set_value("scale_a", fx.Int32(129)).set_value("scale_b", fx.Int32(126))
    if unit == "WMMAScale":
        atom = atom.set_value("scale_a", fx.Int32(0x81818181 - 2**32)).set_value("scale_b", fx.Int32(0x7E7E7E7E))
    factors = in_registers(mma.partition_A(a).load(), left, unit), in_registers(mma.partition_B(b).load(), right, unit)
    fx.mma_atom_call(atom, total, *factors, total)
    mma.partition_C(c).store(total.load())


def code_object(compiled):
    """It is a string in the IR, where a backslash starts two hexadecimal digits or a second backslash."""
    text = re.search(r'"(\\7FELF[^"]*)"', compiled._keepalive.ir)[1]
    return re.sub(r"\\(\\|..)", lambda found: "\\" if found[1] == "\\" else chr(int(found[1], 16)), text).encode(
        "latin-1"
    )


def multiply(unit, size, k, left, right, signs, matrices):
    atom = unit, size, k, getattr(fx, left), getattr(fx, right), signs and tuple(signs)

    @flyc.kernel
    def product_kernel(a: fx.Tensor, b: fx.Tensor, c: fx.Tensor):
        multiply_in_lanes(a, b, c, *atom)

    @flyc.jit
    def product(a: fx.Tensor, b: fx.Tensor, c: fx.Tensor):
        product_kernel(a, b, c).launch(grid=(1, 1, 1), block=(32 if unit.startswith("WMMA") else 64, 1, 1))

    kinds = torch.int32, torch.int32, torch.int32 if signs else torch.float32
    tensors = [torch.tensor(matrix).to(kind) for matrix, kind in zip(matrices, kinds, strict=True)]
    for tensor in tensors:
        assert hip.hipHostRegister(ctypes.c_void_p(tensor.data_ptr()), ctypes.c_size_t(tensor.nbytes), 0) == 0
    compiled = flyc.compile(product, *tensors)
    compiled(*tensors)  # upstream's `compile` has not run it
    assert hip.hipDeviceSynchronize() == 0
    return {"result": tensors[2].tolist(), "image": code_object(compiled).hex()}


if __name__ == "__main__":
    hip = ctypes.CDLL("libamdhip64.so.7")
    json.dump([multiply(*request) for request in json.load(sys.stdin)], sys.stdout)
