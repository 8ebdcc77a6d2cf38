"""Compile the GEMM of gemm.py and the library's flash attention for three GPU families, run both, and check them."""

import argparse
import re
import sys
import time
from pathlib import Path

import numpy as np
from gemm import gemm

from flydsl import kernels, runtime
from flydsl.cli.text import table

TARGETS = ("gfx942", "gfx1100", "gfx1201")
HEADINGS = ("target", "ran on", "compile", "registers", "LDS", "scratch", "matrix instructions", "error")


def halves(*shapes):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape).astype(np.float16) for shape in shapes]


class Gemm:
    title = "f16 GEMM, 150 x 100 x 88"  # no multiple of the tile
    tolerance = 1e-5  # the products are exact in f32, so only the order of the sum matters
    inputs, result = halves((150, 88), (100, 88)), np.full((150, 100), np.nan, np.float32)
    run, build = staticmethod(gemm), staticmethod(gemm.build)

    @staticmethod
    def reference(a, b):
        return a @ b.T


class Attention:
    title = "f16 causal attention, 2 heads, 150 tokens, head size 64"
    tolerance = 2e-3  # the weights and the result are rounded to f16
    inputs, result = halves(*[(1, 2, 150, 64)] * 3), np.full((1, 2, 150, 64), np.nan, np.float16)

    @staticmethod
    def run(q, k, v, out):
        kernels.attention(q, k, v, causal=True, out=out)

    @staticmethod
    def build(q, k, v, out, arch):
        return kernels.describe(kernels.attention, q, k, v, causal=True, out=out, arch=arch).artifact

    @staticmethod
    def reference(q, k, v):
        weights = np.tril(np.exp(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])))
        return weights / weights.sum(axis=3, keepdims=True) @ v


def execute(case, arch):
    """Return the result, and where it ran: on a GPU of this architecture if there is one."""
    arrays = [*case.inputs, case.result.copy()]
    gpu = next((each for each in runtime.gpus() if each.arch == arch), None)
    if gpu is None:
        with runtime.emulate(arch):
            case.run(*arrays)
        return arrays[-1], "emulator"
    arrays = [runtime.DeviceArray.from_numpy(each, gpu) for each in arrays]
    case.run(*arrays)
    return arrays[-1].numpy(), gpu.name


def check(case, arch, folder):
    """Return a row of the table, and whether all is well."""
    started = time.perf_counter()
    artifact = case.build(*case.inputs, case.result, arch=arch)
    seconds = time.perf_counter() - started
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{case.__name__.lower()}-{arch}.hsaco").write_bytes(artifact.code_object)

    result, where = execute(case, arch)
    expected = case.reference(*(each.astype(np.float64) for each in case.inputs))
    error = np.abs(result - expected).max() / np.abs(expected).max()
    (kernel,) = artifact.kernels.values()
    used = re.findall(r"^\s+(v_(?:mfma|wmma)\w+)", artifact.assembly, re.MULTILINE)
    sizes = (f"{kernel.vgprs} v, {kernel.sgprs} s", f"{kernel.lds_bytes} B", f"{kernel.scratch_bytes} B")
    row = (arch, where, f"{seconds:.2f} s", *sizes, f"{len(used)} {'/'.join(sorted(set(used)))}", f"{error:.1e}")
    return row, bool(error < case.tolerance and used) and kernel.scratch_bytes == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", type=Path, metavar="DIR", help="write the code objects there")
    folder = parser.parse_args().save
    present = [gpu.arch for gpu in runtime.gpus() if gpu.is_supported and gpu.target.family.matrix]

    passed = True
    for case in (Gemm, Attention):
        rows, verdicts = zip(*(check(case, arch, folder) for arch in dict.fromkeys([*TARGETS, *present])), strict=True)
        print(f"{case.title}\n{table([HEADINGS, *rows])}\n")
        passed &= all(verdicts)
    print("Errors are against NumPy in float64, as a share of the largest result.")
    print("All results are right." if passed else "FAILED: an error is too large, or a kernel uses scratch memory.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
