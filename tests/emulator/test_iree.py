"""Products that IREE compiles, against NumPy. They pin the layouts of matrix instructions that Triton never chooses."""

import subprocess
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
from iree.compiler.tools.binaries import find_tool

from flydsl._mlir import _visual_cpp
from flydsl.codeobject import read_kernels
from flydsl.runtime.sanitizer import sanitize
from flydsl.targets import get_target
from support.disassembly import assert_decoder_agrees
from support.emulator import hip

DTYPES = {
    "f64": np.float64, "f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16, "i32": np.int32, "i8": np.int8,
}  # fmt: skip


class Case(NamedTuple):
    arch: str
    unit: str
    result: str
    size: int
    k: int
    blocks: int
    element: str

    @property
    def intrinsic(self):
        """IREE's name for the instruction."""
        blocks = f"x{self.blocks}B" if self.blocks > 1 else ""
        return f"{self.unit}_{self.result.upper()}_{self.size}x{self.size}x{self.k}{blocks}_{self.element.upper()}"

    @property
    def matrices(self):
        """The type and the shape of A, B and C."""
        size, depth = self.size, 2 * self.k
        return (self.element, (size, depth)), (self.element, (depth, size)), (self.result, (size, size))

    def __str__(self):
        return f"{self.arch}-{self.intrinsic}"


CASES = [
    *(Case(arch, unit, kind, 16, 16, 1, kind)
      for arch, unit in (("gfx1100", "WMMAR3"), ("gfx1201", "WMMAR4")) for kind in ("f16", "bf16")),
    *(Case("gfx1250", "WMMA", kind, 16, 32, 1, kind) for kind in ("f16", "bf16")),
    *(Case(arch, "MFMA", result, size, k, 64 // size, element)
      for arch in ("gfx90a", "gfx942") for size in (16, 32)
      for result, k, element in (("f32", 1, "f32"), ("f32", 4, "f16"), ("f32", 4, "bf16"), ("i32", 4, "i8"))),
    *(Case(arch, "MFMA", "f64", 4, 4, 4, "f64") for arch in ("gfx90a", "gfx942")),
]  # fmt: skip


def product(layout, matrices, lanes, batch=()):
    """One wave adds a product to C, in several steps of the instruction."""
    a, b, c = (f"tensor<{'x'.join(map(str, (*batch, *shape, kind)))}>" for kind, shape in matrices)
    tile = [*batch, *matrices[2][1]]
    return f"""
        func.func @product(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
          %d = linalg.{"batch_matmul" if batch else "matmul"} {{compilation_info = #iree_codegen.compilation_info<
              lowering_config = #iree_gpu.lowering_config<{{
                mma_kind = #iree_gpu.{layout}, promote_operands = [0, 1],
                workgroup = {[*tile, 0]}, subgroup = {[1] * len(tile) + [0]}, reduction = {[0] * len(tile) + [1]}}}>,
              translation_info = #iree_codegen.translation_info<
                pipeline = #iree_gpu.pipeline<TileAndFuse> workgroup_size = [{lanes}, 1, 1] subgroup_size = {lanes}>>}}
            ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
          return %d : {c}
        }}"""


def compile_text(text, arch, folder):
    options = [
        "--iree-hal-target-device=hip",
        f"--iree-rocm-target={arch}",
        "--iree-input-demote-f64-to-f32=false",
        "--iree-hal-dump-executable-binaries-to=.",
        "--mlir-disable-threading",
    ]
    _visual_cpp.copy_into(folder)  # on Windows, IREE starts lld with no PATH
    command = [find_tool("iree-compile"), "-", *options, "-o", "unused.vmfb"]
    done = subprocess.run(command, input=text, cwd=folder, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr[:3000]
    (path,) = folder.glob("*.hsaco")
    return path.read_bytes()


@pytest.mark.parametrize("case", CASES, ids=str)
def test_agrees_with_numpy(case, tmp_path):
    lanes, batch = get_target(case.arch).family.wave_size, [case.blocks] * (case.blocks > 1)
    text = product(f"mma_layout<{case.intrinsic}>", case.matrices, lanes, batch)
    image, rng = compile_text(text, case.arch, tmp_path), np.random.default_rng(0)
    a, b, c = (
        rng.integers(-2, 3, (case.blocks, *shape)).astype(np.float32).astype(DTYPES[kind])  # bf16 holds each sum
        for kind, shape in case.matrices
    )
    expected = a.astype(np.float64) @ b.astype(np.float64) + c.astype(np.float64)
    ((name, kernel),) = read_kernels(image).items()
    with sanitize():
        hip.run(image, case.arch, a, b, c, kernel=name, block=kernel.wave_size)
    np.testing.assert_array_equal(c.astype(np.float64), expected)
    shape = f"_{case.result}_{case.size}x{case.size}x{case.k}"
    assert any(shape in mnemonic for mnemonic in assert_decoder_agrees(image, case.arch))


@pytest.mark.parametrize(
    ("arch", "shape", "element", "result"),
    [
        ("gfx942", "64x2", "f16", "f32"),
        ("gfx942", "128x2", "i8", "i32"),
    ],
)
def test_thin_products_from_sparse_instructions(arch, shape, element, result, tmp_path):
    """IREE spreads each of 8 dense rows over two sparse ones. For gfx950, see docs/contributing/emulator.md."""
    matrices = (element, (8, 256)), (element, (256, 16)), (result, (8, 16))
    layout = f"virtual_mma_layout<VDMFMA_{result.upper()}_8x16x{shape}_{element.upper()}>"
    image, rng = compile_text(product(layout, matrices, 64), arch, tmp_path), np.random.default_rng(0)
    a, b, c = (rng.integers(-2, 3, sizes).astype(np.float32).astype(DTYPES[kind]) for kind, sizes in matrices)
    expected = a.astype(np.float64) @ b.astype(np.float64) + c
    with sanitize():
        hip.run(image, arch, a, b, c, kernel=next(iter(read_kernels(image))))
    np.testing.assert_array_equal(c, expected)
    assert any(mnemonic.startswith("v_smfmac") for mnemonic in assert_decoder_agrees(image, arch))
