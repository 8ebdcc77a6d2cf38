"""What is common on Windows and rare on Linux. These run on both systems; `pixi run test-windows` uses Wine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import flydsl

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
    deep = tmp_path.joinpath(*["a long name for a folder" * 2] * 6)
    assert len(str(deep)) > 260
    try:
        script = write(deep, program())
    except FileNotFoundError:
        pytest.skip("this Windows has LongPathsEnabled off")
    assert python(script, FLYDSL_RUNTIME_CACHE_DIR=deep / "cache") == RESULT
    assert python(script, FLYDSL_RUNTIME_CACHE_DIR=deep / "cache", FLYDSL_RUNTIME_RUN_ONLY=1) == RESULT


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
