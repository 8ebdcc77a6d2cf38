"""Fuzz the emulator's loader, decoder and instructions under the address and undefined-behaviour sanitizers."""

import argparse
import importlib
import os
import sys
from pathlib import Path

import build
from common import BUILD, PLATFORM, ROOT, run, run_task

FOLDER = BUILD / "fuzz"
# Names every register, so that random instructions can too.
KERNEL = """
SHARED u32 tile[4096];
__attribute__((amdgpu_flat_work_group_size(128, 128))) KERNEL k(GLOBAL u32* data) {
  volatile u32 own[16];
  __asm__ volatile("" ::: "v255", "s95" ACCUMULATORS);
  for (u32 i = 0; i < 16; ++i) tile[THREAD + 128 * i] = own[i] = data[THREAD + i] / (i + data[0]);
  BARRIER();
  data[THREAD] = tile[data[THREAD] % 2048] * (f32)own[data[1] % 16];
}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=10000, help="for each family")
    options = parser.parse_args()
    settings = [f"-DPython_EXECUTABLE={sys.executable}", "-DCMAKE_BUILD_TYPE=Debug", "-DFLYDSL_FUZZ=ON"]
    build.configure(FOLDER, [*build.toolchain_options(PLATFORM, Path(sys.prefix)), *settings])
    run("ninja", "--quiet", "-j", str(os.cpu_count() or 1), "fuzz", cwd=FOLDER, env=build.build_environment())

    sys.path.insert(0, str(ROOT / "tests"))
    clang = importlib.import_module("support.emulator.clang")
    inputs = []
    for arch in importlib.import_module("support.families").FAMILIES:
        accumulators = ', "a255"' if clang.get_target(arch).family.features.accumulators else ""
        (FOLDER / f"{arch}.hsaco").write_bytes(clang.compile_c(KERNEL, arch, f"-DACCUMULATORS={accumulators}"))
        inputs += [arch, FOLDER / f"{arch}.hsaco"]
    variables = {"FLYDSL_EMULATOR_TIMEOUT": "0.05", "LD_LIBRARY_PATH": str(Path(sys.prefix, "lib"))}
    run(FOLDER / "src/emulator/fuzz", str(options.seed), str(options.rounds), *inputs, env=os.environ | variables)


if __name__ == "__main__":
    run_task(main)
