"""The bootstrap takes a pixi that suits, and no other program of that name."""

import os
import subprocess
import sys

import pytest

import common


@pytest.fixture(autouse=True)
def _python_for_batch_files(monkeypatch):
    monkeypatch.setenv("STAND_IN_PYTHON", sys.executable)  # its path may have letters that a batch file cannot hold


def make_pixi(folder, version_line):
    """Write a program that answers --version, and otherwise prints its arguments and exits with 3."""
    script = folder / "stand_in.py"
    script.write_text(
        f"import sys\nif sys.argv[1:] == ['--version']:\n    print({version_line!r})\n"
        "else:\n    print(sys.argv[1:])\n    sys.exit(3)\n",
        encoding="utf-8",
    )
    if sys.platform == "win32":
        program, text = folder / "pixi.bat", '@"%STAND_IN_PYTHON%" "%~dp0stand_in.py" %*\n'
    else:
        program, text = folder / "pixi", f'#!/bin/sh\nexec "{sys.executable}" "{script}" "$@"\n'
    program.write_text(text, encoding="utf-8")
    program.chmod(0o755)
    return str(program)


@pytest.mark.parametrize(
    ("version_line", "suits"),
    [
        (f"pixi {common.pixi_version()}", True),
        ("pixi 0.100.0", True),
        ("pixi 0.9.1", False),
        ("pixi, version 1.0.1", False),
    ],
)
def test_which_pixi_suits(tmp_path, version_line, suits):
    assert common.is_suitable_pixi(make_pixi(tmp_path, version_line)) == suits


def test_a_missing_program_does_not_suit(tmp_path):
    assert not common.is_suitable_pixi(str(tmp_path / "pixi"))


def test_arguments_and_status_pass_through_with_only_the_standard_library(tmp_path):
    make_pixi(tmp_path, f"pixi {common.pixi_version()}")
    env = {**os.environ, "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "PIXI_EXE": ""}
    command = [sys.executable, "-S", common.ROOT / "tasks/bootstrap.py", "run", "two words"]
    result = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout.strip()) == (3, "['run', 'two words']"), result.stderr
