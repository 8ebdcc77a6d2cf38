"""The disk cache: whatever happens to it, results are right."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from flydsl import toolchain
from flydsl.compiler import cache
from flydsl.errors import CompileError
from support import stand_in

SOURCE = """
@flyc.kernel
def kernel(out: fx.Tensor):
    out[fx.thread_idx.x] = fx.thread_idx.x * 3

@flyc.jit
def launch(out: fx.Tensor):
    kernel(out).launch(grid=1, block=4)

if __name__ == "__main__":
    launch(out := np.zeros(4, np.int32))
    print(out.tolist())
"""
RIGHT = [0, 3, 6, 9]


@pytest.fixture
def fresh_start(module, own_cache, monkeypatch):
    """Run SOURCE as a new process would, and say whether that took a compile."""
    compiles, compile_module = [], toolchain.compile_module
    monkeypatch.setattr(toolchain, "compile_module", lambda *a, **k: (compiles.append(1), compile_module(*a, **k))[1])

    def start():
        cache._MEMORY.clear()
        compiles.clear()
        launch = module(SOURCE, name="cached").launch
        for _ in range(2):
            launch(out := np.zeros(4, np.int32))
            assert out.tolist() == RIGHT
        return len(compiles)

    return start


def test_a_second_start_compiles_nothing(fresh_start):
    assert [fresh_start(), fresh_start(), cache.describe()["entries"]] == [1, 0, 1]


def test_with_the_cache_off_nothing_is_written(fresh_start, own_cache, monkeypatch):
    monkeypatch.setenv("FLYDSL_RUNTIME_ENABLE_CACHE", "0")
    assert [fresh_start(), fresh_start(), own_cache.exists()] == [1, 1, False]


def test_run_only_uses_the_cache_and_never_the_compiler(fresh_start, monkeypatch):
    fresh_start()
    monkeypatch.setenv("FLYDSL_RUNTIME_RUN_ONLY", "1")
    assert fresh_start() == 0
    cache.clear()
    with pytest.raises(CompileError, match="launch is not in the cache"):
        fresh_start()


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-1], lambda b: b + b"\0", lambda b: b[:900] + bytes([b[900] ^ 1]) + b[901:]],
    ids=["empty", "cut", "longer", "one bit"],
)
def test_damage_is_a_miss_and_is_mended(fresh_start, own_cache, damage):
    fresh_start()
    (entry,) = own_cache.glob("*.entry")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [fresh_start(), fresh_start()] == [1, 0]


def test_an_entry_under_another_name_is_a_miss(own_cache):
    cache.store(cache.key("a"), b"code")
    (own_cache / f"{cache.key('a')}.entry").rename(own_cache / f"{cache.key('b')}.entry")
    assert cache.load(cache.key("b")) is None


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS, errno.EACCES])
def test_a_full_or_read_only_disk(fresh_start, own_cache, monkeypatch, number):
    write = Path.write_bytes

    def fail(path, data):
        if number == errno.ENOSPC:
            write(path, data[:100])
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(Path, "write_bytes", fail)
    assert [fresh_start(), fresh_start(), list(own_cache.iterdir())] == [1, 1, []]


def test_a_folder_that_cannot_be_made(fresh_start, own_cache):
    own_cache.parent.write_text("a file is in the way", encoding="utf-8")
    assert [fresh_start(), cache.describe()["entries"], cache.clear()] == [1, 0, None]


def test_a_process_that_dies_while_it_writes(fresh_start, own_cache, tmp_path):
    fresh_start()
    cache.clear()
    code = (
        "import os, pathlib, runpy, sys\n"
        "write = pathlib.Path.write_bytes\n"
        "pathlib.Path.write_bytes = lambda path, data: (write(path, data[:500]), os._exit(9))\n"
        "runpy.run_path(sys.argv[1], run_name='__main__')"
    )
    assert stand_in.python("-c", code, tmp_path / "cached" / "cached.py").returncode == 9
    (partial,) = own_cache.iterdir()
    os.utime(partial, (0, 0))
    assert [fresh_start(), fresh_start(), partial.exists()] == [1, 0, False]


def test_sixteen_processes_at_once(module, own_cache):
    script, pipes = module(SOURCE).__file__, {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    processes = [subprocess.Popen([sys.executable, script], **pipes, env=stand_in.environment()) for _ in range(16)]
    outputs = [each.communicate() for each in processes]
    assert [out.strip() for out, _ in outputs] == [str(RIGHT).encode()] * 16, outputs
    assert sorted(each.suffix for each in own_cache.iterdir()) == [".entry", ".tally"]


def test_the_longest_unused_entries_make_room(own_cache, monkeypatch):
    monkeypatch.setenv("FLYDSL_RUNTIME_CACHE_LIMIT_MIB", "1")
    names = [cache.key(str(number)) for number in range(40)]
    for age, name in enumerate(names):
        cache.store(name, bytes(100_000))
        os.utime(own_cache / f"{name}.entry", (age, age))
        cache._MEMORY.clear()
        assert cache.load(names[0]) and cache.describe()["bytes"] <= cache.describe()["limit"] == 1 << 20
    assert cache.load(names[1]) is None and cache.load(names[-2])
    cache.store(cache.key("too large"), bytes(2 << 20))
    assert 7 <= cache.describe()["entries"] <= 10


def test_only_our_own_files_are_removed(own_cache, monkeypatch):
    own_cache.mkdir(parents=True)
    others = [own_cache / name for name in ("notes.entry", "a.partial", "0" * 40 + ".txt", "../beside")]
    for path in others:
        path.write_bytes(bytes(1 << 20))
        os.utime(path, (0, 0))
    monkeypatch.setenv("FLYDSL_RUNTIME_CACHE_LIMIT_MIB", "1")
    cache.store(cache.key("ours"), b"code")
    assert cache.describe()["entries"] == 1
    cache.clear()
    assert all(path.exists() for path in others) and len(list(own_cache.iterdir())) == 3
