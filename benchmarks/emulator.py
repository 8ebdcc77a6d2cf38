"""Times the emulator: a GEMM beside Triton's interpreter, the cost of the sanitizer, and a growing grid. Linux only.

These are times of the CPU. They say nothing about a GPU.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch

HERE = Path(__file__).resolve().parent
SIZE = 1024
GOAL = 30
# The interpreter's products are tiny. OpenBLAS is quickest at them on one thread, with kernels of its own choice.
BEST_BLAS = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
FORCED_BLAS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def seconds(work, runs):
    """The median time on the clock, and that of all threads together."""
    samples = []
    for _ in range(runs):
        clock, processor = time.perf_counter(), time.process_time()
        work()
        samples.append((time.perf_counter() - clock, time.process_time() - processor))
    return dict(zip(("clock", "processor"), map(statistics.median, zip(*samples, strict=True)), strict=True))


def time_product(multiply, runs):
    a, b = torch.randn((2, SIZE, SIZE), generator=torch.Generator().manual_seed(0)).half()
    c = torch.empty((SIZE, SIZE))
    times = seconds(lambda: multiply(a, b, c), runs)
    torch.testing.assert_close(c, a.float() @ b.float().T, atol=1e-2, rtol=1e-3)
    return times


def in_interpreter():
    from triton_sources import gemm

    gemm[1, 1](*torch.ones((2, 128, 32)).half(), torch.empty((128, 128)), 128, 32)  # loads what it needs
    return time_product(lambda a, b, c: gemm[SIZE // 128, SIZE // 128](a, b, c, SIZE, SIZE), runs=1)


def in_emulator(runs):
    from sources import add, gemm

    from flydsl.runtime.sanitizer import sanitize

    figures = {}
    for name in ("gemm", "sanitized"):
        with sanitize(name == "sanitized"):
            time_product(gemm.launch, runs=1)  # compiles
            figures[name] = time_product(gemm.launch, runs)
    vectors = torch.ones((3, 10 << 20))
    for name, length in (("small grid", 1 << 20), ("large grid", 10 << 20)):
        add.launch(*vectors[:, :length])
        figures[name] = seconds(lambda: add.launch(*vectors[:, :length]), runs)
        figures[name]["peak KiB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return figures


def ask(python, side, runs, **variables):
    command = [python, __file__, f"--side={side}", f"--runs={runs}"]
    kept = {name: value for name, value in os.environ.items() if name not in FORCED_BLAS}
    return json.loads(subprocess.check_output(command, env=kept | BEST_BLAS | variables))


def report(results):
    def ratio(slow, fast):
        return f"{slow['clock'] / fast['clock']:.1f} times ({slow['processor'] / fast['processor']:.1f})"

    triton = results["triton"]
    print(f"The emulator on {os.cpu_count()} cores. In brackets is the ratio of processor time, as on one core.")
    print(f"Triton's interpreter multiplies f16 matrices of {SIZE} in {triton['clock']:.2f} s.")
    for arch, ours in results["emulator"].items():
        small, large = ours["small grid"], ours["large grid"]
        print(f"{arch}: the same product takes {ours['gemm']['clock']:.3f} s, {ratio(triton, ours['gemm'])} as fast")
        print(
            f"  the goal of {GOAL} times {'holds' if triton['clock'] >= GOAL * ours['gemm']['clock'] else 'is MISSED'}"
        )
        print(f"  the sanitizer takes {ratio(ours['sanitized'], ours['gemm'])} as long")
        growth = large["peak KiB"] - small["peak KiB"]
        print(f"  ten times the grid takes {ratio(large, small)} as long, and {growth} KiB more memory")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        print(json.dumps(in_interpreter() if options.side == "triton" else in_emulator(options.runs)))
        return
    from bench import ARCHS, PEER

    results = {
        "triton": ask(PEER, "triton", options.runs, TRITON_INTERPRET="1"),
        "emulator": {arch: ask(sys.executable, "emulator", options.runs, FLYDSL_GPU_ARCH=arch) for arch in ARCHS},
    }
    if options.json:
        print(json.dumps(results))
    else:
        report(results)


if __name__ == "__main__":
    main()
