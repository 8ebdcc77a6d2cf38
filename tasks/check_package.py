"""Install what `package` built into fresh prefixes outside the checkout, and use it there.

By default: the conda packages and the wheel at the oldest and the newest Python; both under Wine too; flydsl-core
with one kernel pack and no compiler; a user's own IREE beside ours; and builds from source with pip, with and without a
C++ compiler. It packages first, unless dist/ is of this commit.
"""

import argparse
import contextlib
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rattler.package_streaming import extract

import binaries
import conda_tools
import package
import release
from common import BUILD, NO_CACHE, PLATFORM, ROOT, TaskError, run, run_task
from hosts import Host, Native, Wine, WineWithoutConda

USER_SCRIPT = ROOT / "tests" / "package" / "use_flydsl.py"
SCRIPT_FOLDER = BUILD / "user-script"  # the script, and the digests that it records in the workspace


def check_libraries(platform: str, scratch: Path) -> None:
    """Check what our libraries import and export, and that the wheel and the conda package hold the same ones."""
    (conda_package,) = release.CHANNEL.glob(f"{platform}/libflydsl-*.conda")
    extract(conda_package, scratch / "conda")
    with zipfile.ZipFile(package.wheel_of(platform)) as wheel:
        wheel.extractall(scratch / "wheel")
    libraries = sorted((scratch / "wheel/flydsl/_native").iterdir())
    if len(libraries) != 2:
        raise TaskError(f"The wheel should hold the runtime and the emulator, not {[file.name for file in libraries]}.")
    for library in libraries:
        if found := binaries.faults(binaries.read_linkage(library)):
            raise TaskError(f"{library.name} {', '.join(found)}.")
        if [twin.read_bytes() for twin in (scratch / "conda").rglob(library.name)] != [library.read_bytes()]:
            raise TaskError(f"{conda_package.name} does not hold the wheel's {library.name}.")


def run_steps(host: Host, prefix: Path, *steps: str) -> None:
    """Run steps of the user's script. -I keeps PYTHONPATH and the user's own packages out of reach."""
    host.run(prefix, "python", "-I", USER_SCRIPT.name, *steps, env=NO_CACHE)


def use(host: Host, prefix: Path, *steps: str) -> None:
    host.run(prefix, "flydsl", "doctor", env=NO_CACHE)
    run_steps(host, prefix, "metadata", "compile_all", "run", "import_all", *steps)


def from_channel(host: Host, python: str, scratch: Path) -> None:
    """Install one pack with no compiler, and use it; then `conda install flydsl`, and use all."""
    prefix = scratch / "env"
    host.conda("create", prefix, f"python={python}", "flydsl-core", f"flydsl-kernels-{package.TRIED_FAMILY}")
    run_steps(host, prefix, "attention_without_a_compiler")
    host.conda("install", prefix, "flydsl")
    use(host, prefix, "private_toolchain", "all_packs")


def pip_install(host: Host, python: str, scratch: Path, source: str) -> None:
    venv = host.make_venv(python, scratch)
    host.run(venv, "python", "-m", "pip", "install", "--quiet", source)
    use(host, venv)


def from_wheel(host: Host, python: str, scratch: Path) -> None:
    pip_install(host, python, scratch, host.name_of(package.wheel_of(host.platform)))


def beside_iree(host: Host, python: str, scratch: Path) -> None:
    """Install a user's own IREE, which has the same import name as ours."""
    prefix = scratch / "env"
    host.conda("create", prefix, f"python={python}", "pip", "flydsl")
    host.run(prefix, "python", "-m", "pip", "install", "--quiet", "iree-base-compiler==3.13.0")
    run_steps(host, prefix, "run", "private_toolchain", "iree_after_flydsl")
    run_steps(host, prefix, "iree_before_flydsl")


def from_c(scratch: Path) -> None:
    """Build a C program against libflydsl's header and library."""
    prefix = scratch / "env"
    Native().conda("create", prefix, "libflydsl")
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lflydsl_runtime"]
    run("clang", "-std=c99", "-Wall", "-Werror", USER_SCRIPT.with_name("use_runtime.c"), *flags, "-o", scratch / "use")
    run(scratch / "use", cwd=scratch)


def without_a_compiler(python: str, scratch: Path) -> None:
    venv = Native().make_venv(python, scratch)
    (programs := scratch / "programs").mkdir()
    (programs / "uname").symlink_to(shutil.which("uname") or "uname")
    command = [str(venv / "bin/python"), "-m", "pip", "install", str(ROOT)]
    env = {**Native.outside_the_workspace(), "PATH": str(programs)}
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if not result.returncode or "A wheel needs none" not in result.stderr or "Building CXX" in result.stderr:
        raise TaskError(f"pip should have stopped at once and pointed to the wheel:\n{result.stdout}{result.stderr}")


@dataclass(frozen=True)
class Trial:
    name: str
    action: Callable[[Path], None]
    quick: bool = False


def trials(only_python: str | None) -> list[Trial]:
    def trial(name: str, action: Callable[..., None], *arguments: object, quick: bool = False) -> Trial:
        return Trial(name, functools.partial(action, *arguments), quick)

    here = Native()
    found = [trial(f"libraries {name}", check_libraries, name, quick=True) for name in package.PLATFORMS]
    if only_python:
        found.append(trial(f"wheel {PLATFORM} {only_python}", from_wheel, here, only_python))
        if tuple(map(int, only_python.split("."))) >= (3, 12):
            found.append(trial(f"conda {PLATFORM} {only_python}", from_channel, here, only_python))
        return found
    oldest = "3.11" if PLATFORM == "win-64" else "3.10"
    found += [
        trial(f"conda {PLATFORM} 3.12", from_channel, here, "3.12"),
        trial(f"conda {PLATFORM} 3.14", from_channel, here, "3.14", quick=True),
        trial(f"wheel {PLATFORM} {oldest}", from_wheel, here, oldest, quick=True),
        trial(f"wheel {PLATFORM} 3.14", from_wheel, here, "3.14"),
        trial(f"beside IREE {PLATFORM} 3.13", beside_iree, here, "3.13"),
        trial("source pip install .", functools.partial(pip_install, source=str(ROOT)), here, "3.13"),
        trial("source git+file", functools.partial(pip_install, source=f"git+{ROOT.as_uri()}"), here, "3.13"),
    ]
    if PLATFORM == "linux-64":
        found += [
            trial("source without a compiler", without_a_compiler, "3.13"),
            trial("header from C", from_c),
            trial("conda win-64 3.13 under Wine", from_channel, Wine(), "3.13"),
            trial("channel win-64 3.13 under Wine", from_channel, WineWithoutConda(), "3.13", quick=True),
            trial("wheel win-64 3.11 under Wine", from_wheel, Wine(), "3.11"),
            trial("wheel win-64 3.14 under Wine", from_wheel, Wine(), "3.14"),
        ]
    return found


def attempt(trial: Trial) -> bool:
    print(f"--- {trial.name}", flush=True)
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="flydsl trié-") as folder, contextlib.chdir(folder):
        shutil.copytree(SCRIPT_FOLDER, folder, dirs_exist_ok=True)
        try:
            trial.action(Path(folder))
        except TaskError as error:
            print(f"error: {error}\n--- {trial.name}: FAILED", flush=True)
            return False
    print(f"--- {trial.name}: passed in {time.monotonic() - start:.0f} s", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--quick", action="store_true", help="one conda install of each platform and one wheel; few kernels"
    )
    choice.add_argument("--python", metavar="3.N", help="this platform's packages with this Python only")
    parser.add_argument("-k", metavar="TEXT", default="", help="only the trials with TEXT in their name")
    options = parser.parse_args()
    chosen = [t for t in trials(options.python) if options.k in t.name and (t.quick or not options.quick)]
    if not chosen:
        raise TaskError(f"No trial is named like {options.k!r}.")
    package.package_unless_current(quick=options.quick)
    conda_tools.forget_our_packages()
    SCRIPT_FOLDER.mkdir(exist_ok=True)
    run(sys.executable, shutil.copy(USER_SCRIPT, SCRIPT_FOLDER), "record", env={**os.environ, **NO_CACHE})
    failed = [trial.name for trial in chosen if not attempt(trial)]
    print(*(f"FAILED: {name}\n" for name in failed), end="", sep="")
    print(f"{len(chosen) - len(failed)} passed, {len(failed)} failed")
    return int(bool(failed))


if __name__ == "__main__":
    run_task(main)
