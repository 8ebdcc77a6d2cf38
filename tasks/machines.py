"""Show the demo, the manual's code and some tests a machine that has an unsupported GPU and a Radeon.

Further arguments go to pytest in place of the chosen tests, so `tests` runs them all.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from common import NATIVE, ROOT, run, run_task

sys.path.append(str(ROOT / "tests"))
from support import stand_in  # type: ignore[import-not-found]

UNSUPPORTED, RADEON = "gfx803", "gfx1100"
# Some of each kind: they name no architecture, ask for it, start Pythons, or use the emulator as HIP.
TESTS = (
    "tests/compiler/test_interface.py",
    "tests/compiler/test_autotune.py",
    "tests/runtime/test_host_arrays.py",
    "tests/runtime/test_arrays.py",
    "tests/cli/test_commands.py",
)
# What such a machine's owner may have set.
OWNERS_SETTINGS = {"HIP_VISIBLE_DEVICES": "1", "HSA_OVERRIDE_GFX_VERSION": "11.0.0", "ARCH": RADEON}


def python(title: str, *arguments: str, **variables: str) -> None:
    print(f"{title}:", flush=True)
    run(sys.executable, *arguments, env={**os.environ, **variables}, cwd=ROOT)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        working = shutil.copyfile(NATIVE / "libflydsl_emulator.so", Path(folder, stand_in.NAME))
        for gpus in (f"{UNSUPPORTED},{RADEON}", f"{RADEON},{UNSUPPORTED}"):
            machine = {"FLYDSL_HIP_LIBRARY": str(working), "FLYDSL_EMULATOR_DEVICES": gpus}
            python(f"The demo, with {gpus}", "examples/gemm_demo.py", **machine)
            pages = ("tests/test_docs.py", "tests/language/test_random.py")  # the latter takes the fixture `run`
            python(f"The manual's code, with {gpus}", "-m", "pytest", "-q", "-n", "auto", "--gpu", *pages, **machine)
        # These GPUs run nothing, and are found as an installed ROCm's are. So a test that reaches them fails.
        idle = stand_in.install(Path(folder, "lib", stand_in.NAME), [RADEON, UNSUPPORTED])
        tests = ("-m", "pytest", "-q", "-n", "auto", *(sys.argv[1:] or TESTS))
        python("The tests, which must not see the GPUs", *tests, LD_LIBRARY_PATH=str(idle.parent), **OWNERS_SETTINGS)


if __name__ == "__main__":
    run_task(main)
