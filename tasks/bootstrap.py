"""Run `pixi ARGS` in this workspace, installing the pinned pixi first if none suits.

    python tasks/bootstrap.py run demo

This needs only Python 3.10 or later with pip. It installs nothing outside `.pixi/` and the package caches.
"""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from common import ENVS, PRIVATE_PIXI, ROOT, TaskError, find_pixi, pixi_version, run, run_task

# Checked on the platforms that have an entry; elsewhere the channel's own index vouches for the file.
PIXI_SHA256 = {"linux": "b6426645b55f1a20c1160635d6e2bf336889a0ccbb5db84481469c6947d9de08"}

# A child process does this, so that py-rattler's library is not in use when its folder is removed.
INSTALL = """
import asyncio, os, sys
spec, prefix = sys.argv[1:]
import rattler

async def install():
    records = await rattler.solve(["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)

asyncio.run(install())
os._exit(0)  # py-rattler's threads can crash an interpreter that is shutting down
"""


def install_pixi() -> str:
    print(f"Installing pixi {pixi_version()} into {PRIVATE_PIXI}", file=sys.stderr, flush=True)
    spec = f"pixi =={pixi_version()}"
    if sys.platform in PIXI_SHA256:
        spec += f"[sha256={PIXI_SHA256[sys.platform]}]"
    with tempfile.TemporaryDirectory() as folder:
        options = ["--quiet", "--no-deps", "--require-hashes", "--only-binary=:all:", "--target", folder]
        quiet = {**os.environ, "PIP_ROOT_USER_ACTION": "ignore", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        run(sys.executable, "-m", "pip", "install", *options, "-r", ENVS / "bootstrap.txt", env=quiet)
        script = Path(folder, "install_pixi.py")
        script.write_text(INSTALL, encoding="utf-8")
        run(sys.executable, script, spec, PRIVATE_PIXI)
    pixi = find_pixi()
    if pixi is None:
        raise TaskError(f"The pixi in {PRIVATE_PIXI} does not run. Remove that folder and try again.")
    return pixi


def main() -> int:
    command = [find_pixi() or install_pixi(), *sys.argv[1:]]
    if not Path.cwd().is_relative_to(ROOT):
        os.chdir(ROOT)  # pixi finds the workspace from the working directory
    if sys.platform != "win32":
        os.execv(command[0], command)
    signal.signal(signal.SIGINT, lambda *_: None)  # pixi gets the same Ctrl-C, and reports it
    return subprocess.call(command)


if __name__ == "__main__":
    run_task(main)
