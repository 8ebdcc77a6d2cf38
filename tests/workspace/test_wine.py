"""A Wine command gets our variables, gives back its status, and leaves nothing running."""

import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from common import ROOT

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or "FLYDSL_TEST_CODE_OBJECTS" not in os.environ,
    reason="runs on the Linux side of `pixi run test-windows`",
)

LEAVE_A_CHILD = (
    "import subprocess, sys, time; from subprocess import DETACHED_PROCESS;"
    "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'], creationflags=DETACHED_PROCESS)"
)


def start(code, mark, *options, **streams):
    command = [sys.executable, ROOT / "tasks/wine.py", "--no-build", *options, "python", "-u", "-c", code]
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    return subprocess.Popen(command, env={**os.environ, "MARK": mark}, text=True, **streams)


def running_with(mark):
    """Return the processes that have inherited the mark. One that has ended has no environment."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            environment = path.read_bytes()
        except OSError:
            continue
        if f"MARK={mark}".encode() in environment:
            found.append(path.parent.name)
    return found


@pytest.fixture
def mark():
    return uuid.uuid4().hex


def test_variables_status_and_redirected_streams_pass_through(mark, tmp_path):
    (tmp_path / "in").write_text("hello\n", encoding="utf-8")
    code = "import os, sys; print(sys.platform, os.environ['MARK'], input()); sys.exit(7)"
    with (tmp_path / "in").open() as stdin, (tmp_path / "out").open("w") as stdout:
        process = start(code, mark, stdin=stdin, stdout=stdout)
        process.communicate(timeout=120)
    assert (process.returncode, (tmp_path / "out").read_text(encoding="utf-8")) == (7, f"win32 {mark} hello\n")


def test_only_microsofts_own_cpp_runtime_loads(mark):
    code = "import ctypes, os; print(os.path.exists('C:/windows/system32/msvcp140.dll')); ctypes.CDLL('msvcr120.dll')"
    said, complaint = start(code, mark).communicate(timeout=120)
    assert said == "False\n" and "Could not find module 'msvcr120.dll'" in complaint


def test_windows_is_installed_whole(mark):
    """The user's own temporary folder is among the last things that Wine's setup registers."""
    said, _ = start("import os; print(os.environ['TEMP'].startswith(os.environ['USERPROFILE']))", mark).communicate()
    assert said == "True\n"


def test_a_command_that_hangs_is_stopped_with_its_children(mark):
    process = start(f"{LEAVE_A_CHILD}; time.sleep(600)", mark, "--timeout", "5")
    assert "was stopped after 5 s" in process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert running_with(mark) == []


def test_ending_one_command_ends_its_children_and_spares_another(mark):
    spared = start("print('ready'); print(input())", "another")
    ended = start(f"{LEAVE_A_CHILD}; print('ready'); time.sleep(600)", mark)
    assert spared.stdout.readline() == ended.stdout.readline() == "ready\n"
    assert len(running_with(mark)) >= 4  # the task, the server, the command and its child
    ended.terminate()
    ended.communicate(timeout=120)
    assert running_with(mark) == []
    assert spared.communicate("alive\n", timeout=120)[0] == "alive\n"
