"""Run a command with AMD's own HIP library. A stand-in plays the kernel driver, and the emulator plays the GPU."""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

import kfd_topology
from build import build_environment
from common import BUILD, PLATFORM, TaskError, install_environment, return_to_caller, run, run_task
from flydsl.cli import comgr
from flydsl.runtime import hip
from flydsl.targets import UnknownTargetError

STAND_IN = BUILD / "test-libraries" / "stand_in_driver.so"
# These would hide the machine's GPUs, change them, or send calls to the emulator's own HIP.
AMBIENT = (
    *("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"),
    *("HSA_OVERRIDE_GFX_VERSION", "FLYDSL_EMULATE"),
)


def prepare() -> Path:
    """Install the pinned HIP, build the stand-in with its headers, and return HIP's library."""
    library = install_environment("hip") / "lib" / "libamdhip64.so.6"
    folder = BUILD / f"{PLATFORM}-minimal"
    with FileLock(f"{folder}.lock"):
        run("ninja", "--quiet", STAND_IN.stem, cwd=folder, env=build_environment())
    return library


@contextmanager
def machine(archs: Sequence[str], library: Path, *, delay: float = 1, atomics: bool = True) -> Iterator[dict[str, str]]:
    """The environment of a process in which `library` sees these GPUs. Each kernel starts `delay` ms late."""
    try:
        targets = [kfd_topology.chip(arch) for arch in archs]
    except UnknownTargetError as error:
        raise TaskError(str(error)) from None
    with tempfile.TemporaryDirectory(prefix="real-hip-") as folder:
        kfd_topology.describe(Path(folder), targets, delay_microseconds=round(1000 * delay), atomics=atomics)
        inherited = {name: value for name, value in os.environ.items() if name not in AMBIENT}
        # LD_PRELOAD cannot hold a path with a space, so the library is named alone, and its folder is searched.
        search = [str(STAND_IN.parent), *filter(None, [inherited.get("LD_LIBRARY_PATH")])]
        yield {
            **inherited,
            "LD_PRELOAD": f"{STAND_IN.name} {inherited.get('LD_PRELOAD', '')}".strip(),
            "LD_LIBRARY_PATH": os.pathsep.join(search),
            "FLYDSL_REAL_HIP_MACHINE": folder,
            "FLYDSL_HIP_LIBRARY": str(library),
        }


def require_gpus(archs: Sequence[str], library: Path, env: dict[str, str]) -> None:
    """With no GPU a command would quietly take the emulator, and a test would be skipped."""
    trial = hip.try_apart(library, env)
    if trial is None or trial.device_count != len(archs):
        refusal = comgr.problem(library) if trial and not trial.error else None
        cause = f"Its comgr cannot be loaded: {refusal}" if refusal else "A release knows only the chips of its time."
        raise TaskError(f"{library} cannot run {', '.join(archs)}: {trial}. {cause}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, help="another release's libamdhip64, in place of the pinned one")
    parser.add_argument("--delay", type=float, default=1, metavar="MS", help="before each kernel; default: %(default)s")
    parser.add_argument("--no-pcie-atomics", action="store_true", help="as behind some chipsets and risers")
    parser.add_argument("arch", help="such as gfx1100. A list with commas gives several GPUs")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not options.command:
        parser.error("a command is needed, as in `pixi run real-hip gfx1100 flydsl doctor`")
    if not 0 <= options.delay < 1e6:
        parser.error("--delay must be from 0 to 1,000,000")
    pinned, archs = prepare(), options.arch.split(",")
    return_to_caller()
    library = (options.library or pinned).absolute()
    with machine(archs, library, delay=options.delay, atomics=not options.no_pcie_atomics) as env:
        require_gpus(archs, library, env)
        try:
            status = subprocess.run(options.command, env=env, check=False).returncode
        except OSError as error:
            raise TaskError(f"`{options.command[0]}` cannot be started: {error.strerror}.") from None
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    run_task(main)
