"""Run the tests on this machine's GPU, and write a report to attach to an issue. Other arguments go to pytest."""

import argparse
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from common import DIST, ROOT, commit, return_to_caller, run_task

REPORT = DIST / "gpu-report.md"


def record(title: str, *arguments: str, python: str = sys.executable) -> tuple[int, str]:
    """Run Python, show its output as it comes, and return its status with a section of the report."""
    lines = []
    with subprocess.Popen(
        [python, *arguments],
        cwd=ROOT,
        env={**os.environ, "PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            sys.stdout.buffer.write(line.encode())
            sys.stdout.flush()
            lines.append(line)
    output = "".join(lines).replace(str(ROOT), ".").replace(str(Path.home()), "~")
    verdict = f"failed with status {process.returncode}" if process.returncode else "passed"
    return process.returncode, f"## {title}: {verdict}\n\n````text\n{output}````\n"


def with_torch(python: str | None) -> list[tuple[int, str]]:
    """The workspace's torch is for the CPU, so only the owner's own Python can show how a ROCm build fares."""
    if python is None:
        return [(0, "## PyTorch: not run\n\nPass `--torch PYTHON` to test a ROCm build of torch as well.\n")]
    options = ("-q", "--tb=short", "--noconftest", "-p", "no:cacheprovider", "-W", "default")
    return [
        record("Doctor beside PyTorch", "-m", "flydsl", "doctor", python=python),
        record("PyTorch", "-m", "pytest", *options, "tests/kernels/owner_cases.py", python=python),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--torch", metavar="PYTHON", help="a Python with a ROCm torch, pytest and our two wheels")
    parser.add_argument("--size", default="4096", help="of the largest product that is timed; default: %(default)s")
    options, rest = parser.parse_known_args()
    return_to_caller()
    python = options.torch and shutil.which(options.torch)
    if options.torch is not None and not python:
        parser.error(f"--torch needs the path of a Python, and {options.torch!r} is no program")
    facts = {"System": platform.platform(), "Python": platform.python_version(), "Commit": commit()}
    results = [
        record("Doctor", "-m", "flydsl", "doctor"),
        record("Demo", "examples/gemm_demo.py"),
        record("Times beside estimates", "tasks/gpu_times.py", "--size", options.size),
        *with_torch(python and str(Path(python).absolute())),
        record("Tests", "-m", "pytest", "--gpu", "-q", "--tb=short", "-rfE", *rest),
    ]
    header = "# FlyDSL GPU report\n\n" + "".join(f"- {name}: {value}\n" for name, value in facts.items())
    REPORT.parent.mkdir(exist_ok=True)
    REPORT.write_text("\n".join([header, *(section for _, section in results)]), encoding="utf-8")
    print(f"The report is in {REPORT}")
    return int(any(status for status, _ in results))


if __name__ == "__main__":
    run_task(main)
