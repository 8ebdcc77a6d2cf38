"""Compile the GEMM of gemm.py for three GPU families, run it, and check it against NumPy."""

import argparse
import re
import sys
import time
from pathlib import Path

import numpy as np
from gemm import gemm

from flydsl import runtime
from flydsl.cli.text import table

TARGETS = ("gfx942", "gfx1100", "gfx1201")
M, N, K = 150, 100, 88  # no multiple of the tile
TOLERANCE = 1e-5  # of the largest result; the products are exact in f32, so only the order of the sum matters


def multiply(arch, a, b):
    """Return a @ b.T, and where it ran: on a GPU of this architecture if there is one."""
    c = np.full((M, N), np.nan, np.float32)
    gpu = next((each for each in runtime.gpus() if each.target.arch == arch), None)
    if gpu is None:
        with runtime.emulate(arch):
            gemm(a, b, c)
        return c, "emulator"
    arrays = [runtime.DeviceArray.from_numpy(each, gpu) for each in (a, b, c)]
    gemm(*arrays)
    return arrays[2].numpy(), gpu.name


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", type=Path, metavar="DIR", help="write each code object to DIR/<target>.hsaco")
    folder = parser.parse_args().save

    random = np.random.default_rng(0)
    a, b = (random.standard_normal((rows, K)).astype(np.float16) for rows in (M, N))
    expected = a.astype(np.float64) @ b.astype(np.float64).T
    present = [gpu.target.arch for gpu in runtime.gpus() if gpu.target.family.matrix]

    rows, passed = [], True
    for arch in dict.fromkeys([*TARGETS, *present]):
        started = time.perf_counter()
        artifact = gemm.build(a, b, np.empty((M, N), np.float32), arch=arch)
        seconds = time.perf_counter() - started
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{arch}.hsaco").write_bytes(artifact.code_object)

        c, where = multiply(arch, a, b)
        error = np.abs(c - expected).max() / np.abs(expected).max()
        (kernel,) = artifact.kernels.values()
        used = re.findall(r"^\s+(v_(?:mfma|wmma)\w+)", artifact.assembly, re.MULTILINE)
        passed &= bool(error < TOLERANCE) and kernel.scratch_bytes == 0 and bool(used)
        registers, instructions = f"{kernel.vgprs} v, {kernel.sgprs} s", f"{len(used)} {'/'.join(sorted(set(used)))}"
        sizes = (f"{kernel.lds_bytes} B", f"{kernel.scratch_bytes} B")
        rows.append((arch, where, f"{seconds:.2f} s", registers, *sizes, instructions, f"{error:.1e}"))

    print(f"f16 GEMM, {M} x {N} x {K}, against NumPy\n")
    print(
        table([("target", "ran on", "compile", "registers", "LDS", "scratch", "matrix instructions", "error"), *rows])
    )
    print("\nAll results are right." if passed else f"\nFAILED: an error is over {TOLERANCE}, or there is scratch.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
