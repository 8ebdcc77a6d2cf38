"""What the task scripts share. Only the standard library is used here, because the bootstrap imports it."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parent.parent
ENVS = ROOT / "envs"
BUILD = ROOT / "build"
DIST = ROOT / "dist"
NATIVE = ROOT / "python" / "flydsl" / "_native"
PLATFORM = "win-64" if sys.platform == "win32" else "linux-64"
PRIVATE_PIXI = ROOT / ".pixi" / "bootstrap"
NO_CACHE = {"FLYDSL_RUNTIME_ENABLE_CACHE": "0"}  # for checks that must really compile


class TaskError(Exception):
    """A failure that the person who ran the task can cure; the message says how."""


def run(*command: str | Path, env: Mapping[str, str] | None = None, cwd: Path = ROOT) -> None:
    """Run a command that prints for itself, and stop the task if it fails."""
    words = [str(word) for word in command]
    try:
        status = subprocess.run(words, env=env, cwd=cwd, check=False).returncode
    except FileNotFoundError:
        raise TaskError(f"`{words[0]}` was not found. Run this task through `pixi run`, which provides it.") from None
    if status:
        raise TaskError(f"`{' '.join(words)}` failed with status {status}.")


def run_task(main: Callable[[], int | None]) -> NoReturn:
    """Run a script's `main`, and end a curable failure with its message instead of a traceback."""
    try:
        sys.exit(main())
    except TaskError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def pixi_version() -> str:
    """Return the pixi release that the bootstrap installs: the oldest that the manifest accepts."""
    manifest = (ROOT / "pixi.toml").read_text(encoding="utf-8")
    (version,) = re.findall(r'^requires-pixi = ">=([\d.]+)"', manifest, re.MULTILINE)
    return version


def is_suitable_pixi(program: str) -> bool:
    """Tell a recent pixi from an old one, and from the unrelated program of that name on PyPI."""
    try:
        answer = subprocess.run([program, "--version"], capture_output=True, timeout=30, check=False).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False
    match = re.match(rb"pixi (\d+)\.(\d+)\.(\d+)", answer)
    return match is not None and [*map(int, match.groups())] >= [*map(int, pixi_version().split("."))]


def find_pixi() -> str | None:
    """Return the pixi that started us, else the one on PATH, else the bootstrap's: the first that suits."""
    private = os.pathsep.join(str(PRIVATE_PIXI / folder) for folder in ("bin", "Library/bin", "Scripts"))
    candidates = (os.environ.get("PIXI_EXE"), shutil.which("pixi"), shutil.which("pixi", path=private))
    return next((str(Path(found).absolute()) for found in candidates if found and is_suitable_pixi(found)), None)


def pixi() -> str:
    if found := find_pixi():
        return found
    raise TaskError("pixi was not found. Start this task with `python tasks/bootstrap.py run`.")


def without_outer_pixi() -> dict[str, str]:
    """Return our variables, less those that tie pixi to the workspace and environment that it started us in."""
    outer = ("PIXI_PROJECT", "PIXI_ENVIRONMENT", "PIXI_FROZEN", "PIXI_LOCKED", "PIXI_IN_SHELL")
    return {name: value for name, value in os.environ.items() if not name.startswith(outer)}


def install_environment(name: str) -> Path:
    """Install another of the workspace's environments, and return its prefix."""
    run(pixi(), "install", "--quiet", "--manifest-path", ROOT / "pixi.toml", "--environment", name)
    return Path(sys.prefix).with_name(name)


def commit(tree: Path = ROOT) -> str:
    """Return the commit that is checked out, with `-dirty` after it if any file differs; `unknown` without git."""
    try:
        head, changes = (
            subprocess.run(["git", *arguments], cwd=tree, capture_output=True, check=True).stdout
            for arguments in (["rev-parse", "HEAD"], ["status", "--porcelain", "--untracked-files=normal"])
        )
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
    return head.decode().strip() + ("-dirty" if changes else "")


def remove_folder(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


def return_to_caller() -> None:
    """Make relative paths in the arguments mean what was typed: pixi starts every task in the workspace's root."""
    os.chdir(os.environ.get("INIT_CWD", "."))
