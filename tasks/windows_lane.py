"""Check the Windows side from Linux, under Wine."""

import argparse
import os
import shutil
import sys
import time

import wine
from common import NO_CACHE, run, run_task

DEMO = "examples/gemm_demo.py"
# Wine is three times as slow, and the other families run the same Python and C++. A later --only-archs replaces this.
ARCHS = "gfx942,gfx1100,gfx1201,gfx1250"


def test(pytest_arguments: list[str]) -> None:
    """Run the demo on both systems, then the tests under Wine; one of them compares the two demos' code objects."""
    wine.prepare()
    saved = wine.HOME / "code-objects"
    if saved.exists():
        shutil.rmtree(saved)
    env = {"FLYDSL_TEST_CODE_OBJECTS": wine.windows_path(saved)}
    print("The tests of the Wine launcher, on Linux:", flush=True)
    run(sys.executable, "-m", "pytest", "-q", "tests/workspace/test_wine.py", env={**os.environ, **env})
    print("The demo on Linux:", flush=True)
    run(sys.executable, DEMO, "--save", saved / "linux-64", env={**os.environ, **NO_CACHE})
    print("The demo under Wine:")
    wine.check("python", DEMO, "--save", wine.windows_path(saved / "win-64"), env=NO_CACHE)
    print("The tests under Wine, without torch:")
    options = ["-n", "auto", "--maxprocesses", "8", "-o", f"cache_dir={wine.windows_path(wine.HOME / 'pytest')}"]
    options.append(f"--only-archs={ARCHS}")
    wine.check("python", "-m", "pytest", *options, *pytest_arguments, env={**env, wine.WITHOUT_TORCH: "1"})


def build() -> None:
    """Build from nothing as a contributor on Windows does, then run the demo on the DLLs that this made."""
    wine.prepare(dlls=False)
    for what, arguments in (("A cold build", ["--clean"]), ("A build with nothing to do", [])):
        start = time.monotonic()
        wine.check("python", "tasks/build.py", *arguments)
        print(f"{what} under Wine took {time.monotonic() - start:.1f} s.")
    wine.check("python", "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/workspace/test_binaries.py")
    wine.check("python", DEMO)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    lanes = parser.add_subparsers(dest="lane", required=True)
    lanes.add_parser("test", help="the demo and the tests; further arguments go to pytest")
    lanes.add_parser("build", help="the build task, with Windows tools")
    options, rest = parser.parse_known_args()
    if options.lane == "test":
        test(rest)
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    else:
        build()


if __name__ == "__main__":
    run_task(main)
