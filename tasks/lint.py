"""Run every formatter and checker, and report all that fail. With --fix, rewrite the sources instead."""

import argparse
import shutil
import subprocess
import sys

from common import ROOT, TaskError, run_task

CPP_FOLDERS = ("src", "tests")
CPP_SUFFIXES = (".c", ".cc", ".cpp", ".h", ".hpp")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fix", action="store_true", help="format, and apply the safe fixes")
    files = (path for folder in CPP_FOLDERS for path in (ROOT / folder).rglob("*") if path.suffix in CPP_SUFFIXES)
    cpp = sorted(path.relative_to(ROOT).as_posix() for path in files)
    if parser.parse_args().fix:
        commands = [["ruff", "check", "--fix-only"], ["ruff", "format"], ["clang-format", "-i", *cpp]]
    else:
        commands = [
            ["ruff", "check"],
            ["ruff", "format", "--check"],
            ["clang-format", "--dry-run", "--Werror", *cpp],
            ["lint-imports", "--no-logo"],
            ["mypy", "--platform=linux"],
            ["mypy", "--platform=win32", "--cache-dir=.mypy_cache/win32"],
            [sys.executable, "tasks/check_types.py"],
        ]
        if shutil.which("actionlint"):
            commands.append(["actionlint", *map(str, sorted(ROOT.glob(".github/workflows/*.yml")))])
        else:
            print("actionlint is pinned for Linux only, so the workflows are not checked here.")
    failed = []
    for command in commands:
        name = "types" if command[0] == sys.executable else " ".join(word for word in command[:2] if "/" not in word)
        print(f"{name}:", flush=True)
        if subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, check=False).returncode:
            failed.append(name)
    if failed:
        raise TaskError(f"These failed: {', '.join(failed)}. `pixi run format` cures the formatting.")


if __name__ == "__main__":
    run_task(main)
