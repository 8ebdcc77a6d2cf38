"""Install each wheel of dist/wheels into a clean virtual environment outside the checkout, and run the demo there."""

import argparse
import contextlib
import os
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import binaries
import package
import wine
from common import NO_CACHE, PLATFORM, ROOT, TaskError, run, run_task

IMPORTS_THE_WHEEL = "import flydsl, sys; assert flydsl.__file__.startswith(sys.prefix), flydsl.__file__"
# What the installed package must do. -I keeps the checkout, PYTHONPATH and the user's own packages out of reach.
COMMANDS = (["-I", "-c", IMPORTS_THE_WHEEL], ["-E", "-s", "examples/gemm_demo.py"])


def check_libraries(wheel: Path, scratch: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if name.startswith("flydsl/_native/")]
        if len(names) != 2:
            raise TaskError(f"{wheel.name} should hold the runtime and the emulator, but holds {names}.")
        for name in names:
            if found := binaries.faults(binaries.read_linkage(Path(archive.extract(name, scratch / "unpacked")))):
                raise TaskError(f"{name} of {wheel.name} {', '.join(found)}.")


def try_here(wheel: Path, scratch: Path) -> None:
    venv = scratch / "venv"
    programs = venv / ("Scripts" if PLATFORM == "win-64" else "bin")
    run("uv", "venv", "--quiet", "--no-project", "--python", sys.executable, venv, cwd=scratch)
    run("uv", "pip", "install", "--quiet", "--python", venv, wheel, cwd=scratch)
    # None of the workspace's tools may be found by accident.
    path = [folder for folder in os.get_exec_path() if not Path(folder).is_relative_to(ROOT)]
    env = {**os.environ, **NO_CACHE, "PATH": os.pathsep.join(path)}
    env.pop("CONDA_PREFIX", None)
    for command in COMMANDS:
        run(programs / "python", *command, env=env, cwd=scratch)


def try_under_wine(wheel: Path, scratch: Path) -> None:
    venv = scratch / "venv"
    wine.prepare(dlls=False)
    wine.check("python", "-m", "venv", "--without-pip", wine.windows_path(venv))
    wine.install_wheels(venv / "Lib" / "site-packages", wheel)
    with contextlib.chdir(scratch):
        for command in COMMANDS:
            wine.check(wine.windows_path(venv / "Scripts" / "python.exe"), *command, env=NO_CACHE)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for platform in package.PLATFORMS:
        wheels = list(package.WHEELS.glob(f"*-{package.WHEEL_TAGS[platform]}.whl"))
        if len(wheels) != 1:
            raise TaskError(f"{package.WHEELS} has {len(wheels)} wheels for {platform}. Run `pixi run package`.")
        print(f"{wheels[0].name}{'' if platform == PLATFORM else ', under Wine'}:", flush=True)
        with tempfile.TemporaryDirectory(prefix="flydsl-package-") as folder:
            scratch = Path(folder)
            shutil.copytree(ROOT / "examples", scratch / "examples")
            check_libraries(wheels[0], scratch)
            (try_here if platform == PLATFORM else try_under_wine)(wheels[0], scratch)


if __name__ == "__main__":
    run_task(main)
