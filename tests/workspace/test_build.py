"""Libraries are replaced whole, and only when they have changed."""

import shutil
import subprocess
import sys

import pytest

import build
from common import NATIVE, TaskError


@pytest.fixture
def library(tmp_path):
    path = tmp_path / "a.dll"
    path.write_bytes(b"new")
    return path


def test_an_unchanged_library_is_left_alone(library, tmp_path):
    build.publish(library, tmp_path / "out")
    before = (tmp_path / "out/a.dll").stat()
    library.write_bytes(b"new")
    build.publish(library, tmp_path / "out")
    after = (tmp_path / "out/a.dll").stat()
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not replace an open file")
def test_a_process_that_holds_the_old_library_keeps_its_bytes(library, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/a.dll").write_bytes(b"older")
    with (tmp_path / "out/a.dll").open("rb") as held:
        build.publish(library, tmp_path / "out")
        assert held.read() == b"older"
    assert [(path.name, path.read_bytes()) for path in (tmp_path / "out").iterdir()] == [("a.dll", b"new")]


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows refuses to replace a loaded library")
def test_rebuilding_a_loaded_dll_says_what_to_close(library, tmp_path):
    (tmp_path / "out").mkdir()
    loaded = shutil.copyfile(NATIVE / "flydsl_runtime.dll", tmp_path / "out/a.dll")
    command = [
        sys.executable,
        "-c",
        "import ctypes, sys; ctypes.CDLL(sys.argv[1]); print(flush=True); sys.stdin.read()",
    ]
    with subprocess.Popen([*command, loaded], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        with pytest.raises(TaskError, match=r"a\.dll cannot be replaced.*Close every Python"):
            build.publish(library, tmp_path / "out")
    assert list((tmp_path / "out").iterdir()) == [loaded]
    build.publish(library, tmp_path / "out")
    assert loaded.read_bytes() == b"new"
