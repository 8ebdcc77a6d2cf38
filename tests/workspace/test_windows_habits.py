"""What is common on Windows and rare on Linux. These run on both systems; `pixi run test-windows` uses Wine."""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import flydsl
from flydsl.cli import checks
from support import path_limit

ODD = "Zoë's 文件 (x86)"

PROGRAM = """
import multiprocessing

import numpy as np

import flydsl.compiler as flyc
import flydsl.expr as fx


@flyc.kernel{options}
def {kernel}(x: fx.Tensor):
    "Größe."
    i = fx.thread_idx.x
    if i < 5:
        x[i] = {value}


@flyc.jit
def {launcher}(x: fx.Tensor):
    {kernel}(x).launch(grid=(1, 1, 1), block=(64, 1, 1))


def doubled(count):
    x = np.arange(count, dtype=np.int32)
    {launcher}(x)
    return x.tolist()


if __name__ == "__main__":
    {main}
"""
RESULT = "[0, 2, 4, 6, 8, 5]"


def program(**changes):
    fields = {"options": "", "kernel": "double", "launcher": "launch", "value": "x[i] * 2", "main": "print(doubled(6))"}
    return PROGRAM.format_map(fields | changes)


@pytest.fixture
def python(tmp_path):
    """Run Python with a cache of its own, and with the code page that Windows gives a redirected stream."""

    def run(*arguments, status=0, **variables):
        env = {"FLYDSL_RUNTIME_CACHE_DIR": tmp_path / "cache", "PYTHONIOENCODING": "cp1252", **variables}
        done = subprocess.run(
            [sys.executable, *arguments],
            env={**os.environ, **{name: str(value) for name, value in env.items()}},
            cwd=tmp_path,
            input="",
            capture_output=True,
            encoding="cp1252",
            timeout=300,
            check=False,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return (done.stderr if status else done.stdout).strip()

    return run


def write(folder, text, **options):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "program.py").write_text(text, **{"encoding": "utf-8", **options})
    return folder / "program.py"


def entries(cache):
    return [file for file in cache.rglob("*") if file.is_file()]


def test_the_package_the_script_the_cache_and_temp_under_an_odd_name(python, tmp_path):
    home = tmp_path / ODD
    shutil.copytree(Path(flydsl.__file__).parent, home / "flydsl", ignore=shutil.ignore_patterns("__pycache__"))
    script = write(home, program(main="import flydsl; print(doubled(6), ascii(flydsl.__path__[0]))"))
    (home / "temp").mkdir()
    temporary = dict.fromkeys(("TEMP", "TMP", "TMPDIR"), home / "temp")
    said = python(script, FLYDSL_RUNTIME_CACHE_DIR=home / "cache", **temporary)
    assert said == f"{RESULT} {str(home / 'flydsl')!a}"
    assert entries(home / "cache")


def test_paths_past_260_characters(python, tmp_path):
    deep = path_limit.deep_folder(tmp_path)
    script = write(deep, program())
    assert python(script, FLYDSL_RUNTIME_CACHE_DIR=deep / "cache") == RESULT
    assert python(script, FLYDSL_RUNTIME_CACHE_DIR=deep / "cache", FLYDSL_RUNTIME_RUN_ONLY=1) == RESULT


def test_what_we_add_to_a_folder_fits_the_default_limit(python, tmp_path):
    main = f"""import json, sys, flydsl
    sys.path.append({str(Path(path_limit.__file__).parent)!r})
    from path_limit import watch
    used = watch()
    tuner = flydsl.autotune([flydsl.Config()], key=[], artifact_name="a_name_of_thirty_letters_______")(launch)
    tuner(np.zeros(64, np.int32))
    print(json.dumps(list(used)))"""
    kinds = ("RUNTIME_CACHE", "DUMP", "AUTOTUNE_CACHE", "AUTOTUNE_CONFIG")
    folders = {f"FLYDSL_{kind}_DIR": str(tmp_path / kind) for kind in kinds}
    used = json.loads(python(write(tmp_path, program(main=main)), FLYDSL_DUMP_IR=1, FLYDSL_AUTOTUNE=1, **folders))
    for folder in folders.values():
        added = max(len(path) - len(folder) for path in used if path.startswith(folder))
        assert 0 < added < 260 - checks.LONGEST_FOLDER, folder


def test_the_doctor_knows_of_the_limit(monkeypatch, tmp_path):
    monkeypatch.setattr(checks, "_has_long_paths", lambda: False)
    monkeypatch.setenv("FLYDSL_RUNTIME_CACHE_DIR", str(tmp_path / ("x" * checks.LONGEST_FOLDER)))
    examination = checks.Examination(has_toolchain=True)
    examination.cache()
    assert ["LongPathsEnabled" in problem.cure for problem in examination.problems] == [True]


@pytest.mark.skipif(sys.platform != "win32", reason="Microsoft's C++ runtime")
def test_a_python_without_the_redistributable(tmp_path):
    """As python.org's is: it brings the C runtime, but not the C++ library."""
    if Path(os.environ["SYSTEMROOT"], "System32", "msvcp140.dll").exists():
        pytest.skip("this Windows has the redistributable")
    for file in Path(sys.base_prefix).iterdir():
        if file.name == "python.exe" or (file.suffix == ".dll" and not file.name.startswith("msvcp")):
            shutil.copyfile(file, tmp_path / file.name)
    start = f"import os, runpy; os.add_dll_directory({str(tmp_path / 'others')!r}); "
    (tmp_path / "others").mkdir()
    for file in Path(sys.base_prefix, "Library", "bin").glob("*ffi*.dll"):
        shutil.copyfile(file, tmp_path / "others" / file.name)

    platform.uname()  # under Wine this starts a desktop process, which must not be the child's and hold its pipes

    def fails(code, *arguments):
        done = subprocess.run(
            [tmp_path / "python.exe", "-c", start + code, *arguments],
            env={**os.environ, "PYTHONHOME": sys.base_prefix},
            input="",
            capture_output=True,
            encoding="utf-8",
            timeout=300,
            check=False,
        )
        assert done.returncode == 1, done.stdout + done.stderr
        return done

    words = "needs msvcp140.dll, which this Windows lacks. Install the current Microsoft Visual C++ Redistributable"
    assert words in fails("import flydsl.expr").stderr
    report = json.loads(fails("runpy.run_module('flydsl', run_name='__main__')", "doctor", "--json").stdout)
    (error,) = ("{text} {cure}".format(**each) for each in report["problems"] if each["severity"] == "error")
    assert words in error and report["trials"][-1]["passed"]


@pytest.mark.skipif(sys.platform != "win32", reason="Microsoft's C++ runtime")
def test_the_doctor_warns_of_an_old_redistributable(monkeypatch):
    import pefile

    from flydsl._mlir import _provider, _visual_cpp

    def problems():
        examination = checks.Examination()
        examination.toolchain()
        return [problem.text for problem in examination.problems]

    assert problems() == []
    built = pefile.PE(data=(_provider.package_folder() / "_mlir_libs" / "iree-lld.exe").read_bytes()).OPTIONAL_HEADER
    assert (built.MajorLinkerVersion, built.MinorLinkerVersion) == _visual_cpp.BUILT_WITH
    major, minor = divmod(
        pefile.PE(data=_visual_cpp.load()["msvcp140.dll"].read_bytes()).VS_FIXEDFILEINFO[0].FileVersionMS, 1 << 16
    )
    monkeypatch.setattr(_visual_cpp, "BUILT_WITH", (major, minor + 1))
    (text,) = problems()
    assert f"msvcp140.dll is version {major}.{minor}, and may crash" in text.lower()


def test_reports_survive_a_code_page_that_lacks_a_letter(python, tmp_path):
    assert "Zoë's \\u6587\\u4ef6" in python("-m", "flydsl", "doctor", FLYDSL_RUNTIME_CACHE_DIR=tmp_path / ODD)
    assert "gfx1201" in python("-m", "flydsl", "targets")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_a_source_with_crlf_and_a_bom_or_a_code_page(python, tmp_path, encoding):
    first = "" if encoding == "utf-8-sig" else "# coding: cp1252"
    assert python(write(tmp_path, first + program(), encoding=encoding, newline="\r\n")) == RESULT


def test_an_error_finds_its_line_in_such_a_source(python, tmp_path):
    text = program(value="x[i, i]  # größer")
    line = 1 + next(number for number, words in enumerate(text.splitlines()) if "größer" in words)
    message = python(write(tmp_path / ODD, text, encoding="utf-8-sig", newline="\r\n"), status=1)
    assert f"program.py:{line}" in message
    assert "größer" in message


def test_names_that_no_file_may_have(python, tmp_path):
    script = write(tmp_path, program(options="(name='a<b>:c|d?*\"')", kernel="NUL", launcher="CON"))
    assert python(script, FLYDSL_DUMP_IR=1, FLYDSL_DUMP_DIR=tmp_path / "dump") == RESULT
    written = [file.relative_to(tmp_path) for folder in ("dump", "cache") for file in entries(tmp_path / folder)]
    assert any(file.suffix == ".s" for file in written)
    for part in {part for file in written for part in file.parts}:
        assert not set(part) & set('<>:"|?*')
        assert part.partition(".")[0].upper() not in ("CON", "NUL")


def test_a_damaged_cache_entry_that_another_process_holds(python, tmp_path):
    script = write(tmp_path, program())
    python(script)
    before = {file: file.read_bytes() for file in entries(tmp_path / "cache")}
    assert before
    for file in before:
        file.write_bytes(b"damaged")
    with max(before, key=lambda file: len(before[file])).open("rb"):  # Windows lets nobody replace it now
        assert python(script) == RESULT
        python("-m", "flydsl", "cache", "clear")
    assert python(script) == RESULT
    assert set(entries(tmp_path / "cache")) == set(before)
    assert b"damaged" not in [file.read_bytes() for file in before]


def test_processes_started_by_spawn_compile_into_one_cache(python, tmp_path):
    main = "with multiprocessing.get_context('spawn').Pool(2) as pool: print(*pool.map(doubled, [6, 6, 6]))"
    assert python(write(tmp_path, program(main=main))) == " ".join([RESULT] * 3)
    assert entries(tmp_path / "cache")
