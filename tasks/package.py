"""Build the wheels into dist/wheels: this platform's, and on Linux the Windows wheel too."""

import argparse
import shutil
import sys
from pathlib import Path

import build
import wine
from common import PLATFORM, ROOT, run, run_task

WHEELS = ROOT / "dist" / "wheels"
WHEEL_TAGS = {"linux-64": "manylinux_2_28_x86_64", "win-64": "win_amd64"}
PLATFORMS = sorted({PLATFORM, "win-64"})


def build_wheel(platform: str) -> None:
    """Build what `pip install .` builds, but with the pinned compiler, so that the wheel suits other machines."""
    prefix = Path(sys.prefix)
    if platform != PLATFORM:
        wine.lay_out_environment()
        prefix = wine.PREFIX
    settings = [f"--config-setting=cmake.define.{option[2:]}" for option in build.toolchain_options(platform, prefix)]
    env = {**build.build_environment(), "CMAKE_GENERATOR": "Ninja", "_PYTHON_HOST_PLATFORM": WHEEL_TAGS[platform]}
    run("uv", "build", "--wheel", "--no-build-logs", "--python", sys.executable, "-o", WHEELS, *settings, env=env)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    if WHEELS.exists():
        shutil.rmtree(WHEELS)
    for platform in PLATFORMS:
        build_wheel(platform)


if __name__ == "__main__":
    run_task(main)
