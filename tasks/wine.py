"""Run a command in the win-64 environment under Wine, after laying that environment out and building the DLLs.

    pixi run wine python -m pytest tests/runtime

Environment variables pass through. Each command gets a Wine server of its own, which ends with it, so any number of
them can run at once.
"""

import argparse
import asyncio
import contextlib
import importlib.metadata
import os
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PureWindowsPath

import rattler
from filelock import FileLock

import build
import pin
from common import BUILD, ROOT, TaskError, remove_folder, run, run_task

HOME = BUILD / "wine"
PREFIX = HOME / "env"  # the win-64 environment
TEMPLATE = HOME / "windows"  # the registry and drive C:
CROSS_BUILD = BUILD / "win-64-cross"
SITE_PACKAGES = "Lib/site-packages"
TORCH_PACKAGES = "torch-packages"
SEARCH_PATH = ("", "Library/bin", "Scripts", "Lib/site-packages/cmake/data/bin", "Lib/site-packages/bin")
OUR_DISTRIBUTIONS = ("flydsl", "flash_attn")
WITHOUT_TORCH = "FLYDSL_TEST_WITHOUT_TORCH"  # if set, the environment has no torch, for child processes too
# Without the preloader, a process cannot start if Linux happens to put its heap at an address that Windows fixes.
DEBIAN_PACKAGES = "wine wine64 wine64-preloader"
DEFAULT_TIMEOUT = 1800.0
# Wine has imitations of these, but a clean Windows lacks them: they come with Visual C++'s redistributables.
NOT_IN_WINDOWS = (
    "concrt140", "msvcp140", "msvcp140_1", "msvcp140_2", "msvcp140_atomic_wait", "vcomp140",
    "vcruntime140", "vcruntime140_1",
    *(f"{name}{release}" for name in ("atl", "msvcp", "msvcr", "vcomp") for release in (70, 71, 80, 90, 100, 110, 120)),
)  # fmt: skip
QUIET_OVERRIDES = (
    "winedbg.exe=d",  # a crash ends the program instead of waiting in a debugger
    "mscoree,mshtml,winemenubuilder.exe=d",  # no offer to download .NET or a browser, no desktop entries
    "wbemprox=d",  # Python's `platform` module can stall in Wine's WMI
)
RUNTIME_OVERRIDES = (
    "ucrtbase=n,b",  # Microsoft's own where a program brings it; Windows has one too
    f"{','.join(NOT_IN_WINDOWS)}=n",
)


def windows_path(path: Path) -> str:
    return str(PureWindowsPath("Z:", path.resolve()))


@contextlib.contextmanager
def _once(folder: Path, key: str) -> Iterator[bool]:
    """Yield whether `folder` must be made anew for `key`, and remember the key if that succeeds."""
    stamp = folder.with_suffix(".key")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        stale = not (folder.exists() and stamp.exists() and stamp.read_text(encoding="utf-8") == key)
        if stale:
            stamp.unlink(missing_ok=True)
            remove_folder(folder)
        yield stale
        stamp.write_text(key, encoding="utf-8")


def lay_out_environment(name: str = "default", prefix: Path = PREFIX) -> None:
    """Install an environment's win-64 packages. The installers check each file against its pinned hash."""
    packages = pin.pinned()[name, "win-64"]
    with _once(prefix, "".join(sorted(package.sha256 for package in packages))) as stale:
        if not stale:
            return
        print(f"Laying out the win-64 environment in {prefix}", file=sys.stderr, flush=True)
        environment = dict(rattler.LockFile.from_path(ROOT / "pixi.lock").environments())[name]
        (platform,) = (platform for platform in environment.platforms() if platform.name == "win-64")
        records = environment.conda_repodata_records_for_platform(platform)
        asyncio.run(rattler.install(records, prefix, platform=rattler.Platform("win-64"), show_progress=False))
        if wheels := [package for package in packages if package.build is None]:
            _install_wheels([wheel for wheel in wheels if wheel.name != "torch"], prefix / SITE_PACKAGES)
            _install_torch([wheel for wheel in wheels if wheel.name == "torch"], prefix)
        adapt(prefix)


def _install_wheels(wheels: list[pin.Package], site_packages: Path) -> None:
    """Install Windows wheels from Linux, for the version of Python that both platforms pin."""
    requirements = HOME / "wheels.txt"
    requirements.write_text("".join(f"{w.name} @ {w.url} --hash=sha256:{w.sha256}\n" for w in wheels), encoding="utf-8")
    options = ["--quiet", "--python-platform=windows", "--python", sys.executable, "--no-deps", "--require-hashes"]
    run("uv", "pip", "install", *options, "--target", site_packages, "-r", requirements)


def _install_torch(wheels: list[pin.Package], prefix: Path) -> None:
    """Give torch a folder of its own, which a variable can keep off the path."""
    _install_wheels(wheels, prefix / TORCH_PACKAGES)
    line = (
        f"import os, sys; {WITHOUT_TORCH!r} in os.environ or sys.path.append(sys.base_prefix + r'\\{TORCH_PACKAGES}')"
    )
    (prefix / SITE_PACKAGES / "torch.pth").write_text(f"{line}\n", encoding="utf-8")


def _install_editable(site_packages: Path) -> None:
    """Put python/ on the path, with the metadata that this environment has for it."""
    files = {"flydsl.pth": os.path.relpath(ROOT / "python", site_packages) + "\n"}
    for name in OUR_DISTRIBUTIONS:
        for file in ("METADATA", "entry_points.txt", "top_level.txt"):
            files[f"{name}.dist-info/{file}"] = importlib.metadata.distribution(name).read_text(file) or ""
    for name, text in files.items():
        path = site_packages / name
        if not path.exists() or path.read_text(encoding="utf-8") != text:  # another command may be reading it
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")


def adapt(prefix: Path) -> None:
    """Keep a Python from CopyFile2, which `shutil.copy2` prefers and in which Wine 8 aborts."""
    line = "import _winapi; vars(_winapi).pop('CopyFile2', None)\n"
    (prefix / SITE_PACKAGES / "wine.pth").write_text(line, encoding="utf-8")


def activation(prefix: Path) -> dict[str, str]:
    """Return the variables that make `prefix` the environment of a Windows command."""
    search_path = ";".join(windows_path(prefix / folder) for folder in SEARCH_PATH)
    return {"WINEPATH": search_path, "CONDA_PREFIX": windows_path(prefix)}


def _wine_environment(wine_prefix: Path) -> dict[str, str]:
    # Without bytecode, which goes to a folder of its own here, each Python takes seconds to start.
    withheld = ("DISPLAY", "WAYLAND_DISPLAY", "PIXI_EXE", "PYTHONDONTWRITEBYTECODE")
    return {
        "WINEDEBUG": "-all",
        **{name: value for name, value in build.build_environment().items() if name not in withheld},
        "LC_ALL": "C.UTF-8",  # Wine decodes file names by the locale
        "KMP_AFFINITY": "disabled",  # torch's OpenMP would ask for the NUMA nodes, and abort on Wine's answer
        "OPENBLAS_CORETYPE": "Sandybridge",  # on Zen 5, the Haswell kernel of NumPy's Windows wheel crashes here
        "WINEPREFIX": str(wine_prefix),
        "WINEARCH": "win64",
        "WINEDLLOVERRIDES": ";".join((*QUIET_OVERRIDES, *RUNTIME_OVERRIDES)),
        **activation(PREFIX),
        # pytest's bytecode holds absolute paths, so the two systems must not share it.
        "PYTHONPYCACHEPREFIX": windows_path(HOME / "pyc"),
    }


def _copy_stream(source: int, sink: int, close: int) -> None:
    with contextlib.suppress(OSError):  # the other end has gone
        while data := os.read(source, 65536):
            while data:
                data = data[os.write(sink, data) :]
    os.close(close)


def _run_and_stop(command: Sequence[str], env: Mapping[str, str], timeout: float) -> int:
    """Run a Wine command, then end its server and with it every process that the command left behind."""
    # Windows Python cannot start under Wine with a file or /dev/null as a standard stream, so those get a pipe.
    streams, relays = [0, 1, 2], []
    for stream in range(3):
        if not (os.isatty(stream) or stat.S_ISFIFO(os.fstat(stream).st_mode)):
            reader, writer = os.pipe()
            streams[stream], ends = (reader, (0, writer, writer)) if stream == 0 else (writer, (reader, stream, reader))
            relay = threading.Thread(target=_copy_stream, args=ends, daemon=True)
            relay.start()
            relays += [relay] if stream else []
    process = subprocess.Popen(["wine", *command], env=env, stdin=streams[0], stdout=streams[1], stderr=streams[2])
    try:
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        raise TaskError(f"`{' '.join(command)}` was stopped after {timeout:g} s; --timeout allows more.") from None
    finally:
        for option in ("-k", "-w"):
            subprocess.run(["wineserver", option], env=env, capture_output=True, timeout=60, check=False)
        process.kill()
        process.wait()
        for pipe in set(streams) - {0, 1, 2}:
            os.close(pipe)
        for relay in relays:
            relay.join(10)


def install_windows() -> None:
    if not (shutil.which("wine") and shutil.which("wineserver")):
        raise TaskError(f"Wine was not found. Install it, for instance with `apt-get install {DEBIAN_PACKAGES}`.")
    version = subprocess.run(["wine", "--version"], capture_output=True, text=True, timeout=60, check=False).stdout
    # Wine's setup needs its own imitations. Without them it silently leaves most of the registry out.
    setup = {"WINEDLLOVERRIDES": ";".join(QUIET_OVERRIDES)}
    with _once(TEMPLATE, f"{version}{setup}") as stale:
        # The first command in an empty prefix creates it.
        if stale and _run_and_stop(["winecfg", "-v", "win10"], _wine_environment(TEMPLATE) | setup, 600):
            raise TaskError(f"Wine could not create {TEMPLATE}. Set WINEDEBUG=err+all to see why.")
    for name in NOT_IN_WINDOWS:  # else a search would end at the imitation, and never come to PATH
        (TEMPLATE / "drive_c/windows/system32" / f"{name}.dll").unlink(missing_ok=True)


def prepare(*, dlls: bool = True) -> None:
    install_windows()
    lay_out_environment()
    _install_editable(PREFIX / SITE_PACKAGES)
    if dlls:
        build.build("win-64", PREFIX, CROSS_BUILD)


def run_windows(command: Sequence[str], env: Mapping[str, str] | None = None, timeout: float = DEFAULT_TIMEOUT) -> int:
    """Run a Windows command in the prepared environment, and return its exit status."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that the clean-up runs
    sys.stdout.flush()
    # Wine has one server for each prefix. This one is a copy of the template's registry with links to its drives.
    with tempfile.TemporaryDirectory(prefix="flydsl-wine-") as folder:
        for entry in TEMPLATE.iterdir():
            if entry.is_dir():
                Path(folder, entry.name).symlink_to(entry)
            else:
                shutil.copy2(entry, folder)
        return _run_and_stop(command, {**_wine_environment(Path(folder)), **(env or {})}, timeout)


def check(*command: str, env: Mapping[str, str] | None = None) -> None:
    """Run a Windows command, and stop the task if it fails."""
    if status := run_windows(command, env):
        raise TaskError(f"`{' '.join(command)}` failed under Wine with status {status}.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--no-build", action="store_true", help="use the DLLs as they are")
    parser.add_argument("--timeout", type=float, default=DEFAULT_TIMEOUT, help="in seconds (default: %(default)g)")
    parser.add_argument("program")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    # The build's messages go to stderr: stdout is the command's alone.
    stdout = os.dup(1)
    os.dup2(2, 1)
    prepare(dlls=not options.no_build)
    os.dup2(stdout, 1)
    return run_windows([options.program, *options.arguments], timeout=options.timeout)


if __name__ == "__main__":
    run_task(main)
