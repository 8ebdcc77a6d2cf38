"""Run the GPU tests of the runtime, the library and flash_attn through AMD's HIP. Further arguments go to pytest."""

import argparse
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import real_hip
from common import ROOT, TaskError, run_task

ARCHS = ("gfx942", "gfx1100", "gfx1201")
TESTS = (
    "tests/runtime",
    "tests/aot",
    "tests/test_examples.py",
    "tests/kernels/test_families.py",
    "tests/kernels/test_shapes.py",
    "tests/kernels/test_attention.py::test_gradients_on_each_family",
    "tests/kernels/test_attention_cache.py",
    "tests/kernels/test_gradients.py::test_the_backward_kernels_on_every_family",
    "tests/kernels/test_flash_attn.py",
    "tests/kernels/test_flash_attn_rotary.py",
)


def run_tests(archs: list[str], library: Path, arguments: list[str]) -> bool:
    start = time.monotonic()
    with real_hip.machine(archs, library) as env:
        real_hip.require_gpus(archs, library, env)
        command = [sys.executable, "-m", "pytest", "--gpu", "-q", "-rfE", "-p", "no:cacheprovider", *arguments]
        done = subprocess.run(command, env=env, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    sys.stdout.buffer.write(f"--- {' and '.join(archs)}: {time.monotonic() - start:.0f} s\n".encode() + done.stdout)
    sys.stdout.flush()
    return done.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, help="another release's libamdhip64, in place of the pinned one")
    parser.add_argument("--arch", action="append", help=f"may be repeated; default: {', '.join(ARCHS)}")
    options, rest = parser.parse_known_args()
    pinned, archs = real_hip.prepare(), options.arch or list(ARCHS)
    runs = [([arch], ["-m", "gpu", *TESTS]) for arch in archs]
    runs.append((archs, ["tests/real_hip", "tests/runtime/test_gpu_path.py"]))
    with ThreadPoolExecutor(2) as pool:
        passed = list(pool.map(lambda run: run_tests(run[0], options.library or pinned, [*run[1], *rest]), runs))
    if not all(passed):
        raise TaskError(f"{passed.count(False)} of the {len(runs)} runs failed.")


if __name__ == "__main__":
    run_task(main)
