"""Run conda and conda-build from the `packaging` environment."""

import functools
import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from common import BUILD, ROOT, TaskError, install_environment

PACKAGE_CACHE = BUILD / "conda-cache"
# Leave the user's own conda as it is, and ask the channel for nothing but packages.
SETTINGS = {"CONDA_REGISTER_ENVS": "false", "CONDA_NUMBER_CHANNEL_NOTICES": "0", "CONDA_NOTIFY_OUTDATED_CONDA": "false"}


@functools.cache
def _search_path() -> str:
    prefix = install_environment("packaging")
    folders = [prefix / folder for folder in ("bin", "", "Scripts", "Library/bin")]
    return os.pathsep.join([*map(str, folders), os.environ["PATH"]])


def run_quietly(tool: str, *arguments: str | Path, env: Mapping[str, str] | None = None) -> None:
    """Run a tool, and show its long log only if it fails."""
    program = shutil.which(tool, path=_search_path())
    if program is None:
        raise TaskError(f"{tool} is not pinned for this platform. Put one on PATH, or run this task on Linux.")
    # Another conda's or pixi's activation would make the tool take that prefix for its own.
    ours = {name: value for name, value in os.environ.items() if not name.startswith(("CONDA_PREFIX", "CONDA_SHLVL"))}
    result = subprocess.run(
        [program, *arguments],
        env={
            **ours,
            **SETTINGS,
            "CONDA_PKGS_DIRS": str(PACKAGE_CACHE / "native"),
            "PATH": _search_path(),
            **(env or {}),
        },
        cwd=ROOT,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if result.returncode:
        raise TaskError(f"{tool} failed with status {result.returncode}:\n{result.stdout[-8000:]}")


def forget_our_packages() -> None:
    """Drop earlier builds from conda's caches: they have the same file names as the new ones."""
    for path in PACKAGE_CACHE.glob("*/*flydsl*"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
