"""Products that IREE compiles, against NumPy. They pin the layouts of matrix instructions that Triton never chooses."""

import subprocess
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
from iree.compiler.tools.binaries import find_tool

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
    *(Case(arch, "MFMA", result, size, k, 64 // size, element)
      for arch in ("gfx90a", "gfx942") for size in (16, 32)
      for result, k, element in (("f32", 1, "f32"), ("f32", 4, "f16"), ("f32", 4, "bf16"), ("i32", 4, "i8"))),
    *(Case(arch, "MFMA", "f64", 4, 4, 4, "f64") for arch in ("gfx90a", "gfx942")),
]  # fmt: skip


def function(case):
    """One wave adds a product to C, in two steps of the instruction."""
    lanes, batch = get_target(case.arch).family.wave_size, [case.blocks] * (case.blocks > 1)
    a, b, c = (f"tensor<{'x'.join(map(str, (*batch, *shape, kind)))}>" for kind, shape in case.matrices)
    tile = [*batch, case.size, case.size]
    return f"""
        func.func @{case.intrinsic}(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
          %d = linalg.{"batch_matmul" if batch else "matmul"} {{compilation_info = #iree_codegen.compilation_info<
              lowering_config = #iree_gpu.lowering_config<{{
                mma_kind = #iree_gpu.mma_layout<{case.intrinsic}>, promote_operands = [0, 1],
                workgroup = {[*tile, 0]}, subgroup = {[1] * len(tile) + [0]}, reduction = {[0] * len(tile) + [1]}}}>,
              translation_info = #iree_codegen.translation_info<
                pipeline = #iree_gpu.pipeline<TileAndFuse> workgroup_size = [{lanes}, 1, 1] subgroup_size = {lanes}>>}}
            ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
          return %d : {c}
        }}"""


def compile_case(case, folder):
    options = [
        "--iree-hal-target-device=hip",
        f"--iree-rocm-target={case.arch}",
        "--iree-input-demote-f64-to-f32=false",
        "--iree-hal-dump-executable-binaries-to=.",
        "--mlir-disable-threading",
    ]
    command = [find_tool("iree-compile"), "-", *options, "-o", "unused.vmfb"]
    done = subprocess.run(command, input=function(case), cwd=folder, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr[:3000]
    (path,) = folder.glob("*.hsaco")
    return path.read_bytes()


@pytest.mark.parametrize("case", CASES, ids=str)
def test_agrees_with_numpy(case, tmp_path):
    image, rng = compile_case(case, tmp_path), np.random.default_rng(0)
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
