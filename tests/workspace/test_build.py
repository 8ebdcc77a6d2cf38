"""Libraries are replaced whole, and only when they have changed."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import build
from common import BUILD, NATIVE, ROOT, TaskError


@pytest.fixture
def library(tmp_path):
    path = tmp_path / "a.dll"
    path.write_bytes(b"new")
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="configures with the Linux compiler")
def test_the_msvc_preset_installs_only_the_libraries_among_the_sources(tmp_path):
    text = (ROOT / "CMakePresets.json").read_text(encoding="utf-8").replace("${sourceDir}", ROOT.as_posix())
    (preset,) = json.loads(text)["configurePresets"]
    compiler = build.toolchain_options("linux-64", Path(sys.prefix))
    build.configure(tmp_path, [*compiler, *(f"-D{k}={v}" for k, v in preset.get("cacheVariables", {}).items())])
    scripts = "".join(path.read_text(encoding="utf-8") for path in tmp_path.rglob("cmake_install.cmake"))
    found = re.findall(r'file\(INSTALL DESTINATION "([^"]+)"', scripts)
    folders = {Path(each.replace("${CMAKE_INSTALL_PREFIX}", preset["installDir"])) for each in found}
    assert len(folders) > 1
    assert {folder for folder in folders if not folder.is_relative_to(BUILD)} == {NATIVE}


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
