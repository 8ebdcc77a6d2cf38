"""Build the runtime and the emulator with the pinned tools, and put the libraries into the Python package."""

import argparse
import filecmp
import hashlib
import os
import shutil
import sys
from pathlib import Path

from filelock import FileLock

from common import BUILD, ENVS, NATIVE, PLATFORM, ROOT, TaskError, remove_folder, run, run_task

# Conda's activation and people's shells set these. The build must not depend on who started it.
AMBIENT_SETTINGS = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_ARGS", "CMAKE_BUILD_TYPE")


def build_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in AMBIENT_SETTINGS}


def toolchain_options(platform: str, prefix: Path) -> list[str]:
    """Return the CMake options that select the compiler for `platform`, whose packages are installed in `prefix`."""
    toolchain = ENVS / f"{platform}.cmake"
    return [f"-DCMAKE_TOOLCHAIN_FILE={toolchain.as_posix()}", f"-DFLYDSL_PREFIX={prefix.as_posix()}"]


def configure(folder: Path, options: list[str]) -> None:
    """Configure `folder`, from nothing if an option or a tool has changed: CMake does not notice a new compiler."""
    pins = [line for line in (ROOT / "pixi.toml").read_text(encoding="utf-8").splitlines() if '"==' in line]
    toolchains = [path.read_text(encoding="utf-8") for path in sorted(ENVS.glob("*.cmake"))]
    key = hashlib.sha256(repr([options, pins, toolchains]).encode()).hexdigest()
    stamp = folder / "configured"
    if stamp.exists() and stamp.read_text(encoding="utf-8") == key:
        return
    remove_folder(folder)
    run("cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", *options, env=build_environment())
    stamp.write_text(key, encoding="utf-8")


def publish(library: Path, folder: Path) -> None:
    """Put `library` into `folder` by rename, so that no process ever loads or holds half of a file."""
    destination = folder / library.name
    if destination.exists() and filecmp.cmp(library, destination, shallow=False):
        return
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"{library.name}.{os.getpid()}.new"
    shutil.copy(library, draft)
    try:
        draft.replace(destination)
    except PermissionError:
        draft.unlink()
        raise TaskError(
            f"{destination} cannot be replaced, most likely because a running program has loaded it. Close every "
            f"Python that has imported flydsl (`tasklist /m {library.name}` lists them), then build again."
        ) from None


def build(platform: str, prefix: Path, folder: Path) -> None:
    """Build for `platform` in `folder`. A library that builds is published even if the other one fails."""
    libraries = folder / "libraries"
    options = [
        *toolchain_options(platform, prefix),
        "-DCMAKE_BUILD_TYPE=Release",
        "-DCMAKE_COMPILE_WARNING_AS_ERROR=ON",  # the compiler is pinned, so everyone sees the same warnings
        "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
        f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={libraries.as_posix()}",
        f"-DCMAKE_RUNTIME_OUTPUT_DIRECTORY={libraries.as_posix()}",
        f"-DPython_EXECUTABLE={Path(sys.executable).resolve().as_posix()}",
    ]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        configure(folder, options)
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(os.cpu_count() or 1)
        try:
            run("ninja", "--quiet", "-j", jobs, "-k", "0", cwd=folder, env=build_environment())
        finally:
            for library in sorted(libraries.glob("*.dll" if platform == "win-64" else "*.so")):
                publish(library, NATIVE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clean", action="store_true", help="discard what was built before")
    prefix = Path(sys.prefix)
    folder = BUILD / f"{PLATFORM}-{prefix.name}"
    if parser.parse_args().clean:
        remove_folder(folder)
    build(PLATFORM, prefix, folder)
    print(f"The libraries in {NATIVE.relative_to(ROOT).as_posix()} are up to date.")


if __name__ == "__main__":
    run_task(main)
