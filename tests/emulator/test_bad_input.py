"""Damaged code objects, instructions that cannot run, and kernels that never end."""

import ctypes
import mmap
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from support import stand_in
from support.emulator import clang, hip, kernels

ARCH = "gfx1100"


def fill(image):
    out = np.zeros(64, np.int32)
    hip.run(image, ARCH, out, np.int32(3), kernel="fill")
    return out


def make_inaccessible(address, size):
    address, size = ctypes.c_void_p(address), ctypes.c_size_t(size)
    if os.name == "nt":
        assert ctypes.WinDLL("kernel32").VirtualProtect(address, size, 1, ctypes.byref(ctypes.c_ulong()))
    else:
        assert ctypes.CDLL(None).mprotect(address, size, 0) == 0


def test_a_truncated_image_at_the_end_of_memory_is_an_error():
    whole, size = kernels.image(ARCH), 1 << 20
    memory = mmap.mmap(-1, 2 * size)
    end = ctypes.addressof(ctypes.c_char.from_buffer(memory)) + size
    make_inaccessible(end, size)
    for length in (1, 40, 64, 1000, len(whole) // 2, len(whole) - 1):
        memory[size - length : size] = whole[:length]
        with pytest.raises(hip.HipError, match="hipErrorInvalidImage"):
            fill(ctypes.c_void_p(end - length))
    memory[size - len(whole) : size] = whole
    assert (fill(ctypes.c_void_p(end - len(whole))) == 3).all()


def test_an_altered_image_loads_or_is_an_error():
    whole, rng, refused = np.frombuffer(kernels.image(ARCH), np.uint8), np.random.default_rng(0), 0
    for _ in range(400):
        altered = whole.copy()
        altered[rng.integers(-1000, 3000, 3)] = rng.integers(0, 256, 3)
        try:
            with hip.on(ARCH), hip.loaded(altered.tobytes()):
                pass
        except hip.HipError as error:
            assert error.code in (200, 209, 801)
            refused += 1
    assert 0 < refused < 400


def test_a_bundle_gives_the_code_for_the_device():
    names = [b"hipv4-amdgcn-amd-amdhsa--" + arch.encode() for arch in ("gfx942", ARCH)]
    images = [kernels.image("gfx942"), kernels.image(ARCH)]
    header, start = b"__CLANG_OFFLOAD_BUNDLE__" + np.uint64(2).tobytes(), 4096
    for name, image in zip(names, images, strict=True):
        header += np.uint64([start, len(image), len(name)]).tobytes() + name
        start += len(image)
    assert (fill(header.ljust(4096, b"\0") + b"".join(images)) == 3).all()


@pytest.mark.parametrize(
    ("arch", "code", "message"),
    [
        ("gfx942", "s_sethalt 1", "`s_sethalt` is not emulated"),
        ("gfx942", ".long 0xd3b50000, 0x02020100", "gfx942 has no instruction `v_mfma_f32_16x16x32_bf16`"),
        ("gfx1100", ".long 0xffffffff", "0xffffffff starts no compute instruction of gfx1100"),
        ("gfx1030", "ds_add_u32 v0, v0 gds", "`gds` is not emulated on `ds_add_u32`"),
        ("gfx1201", "s_trap 2", "trapped"),
        ("gfx1201", "s_branch 0x7000", "outside the code"),
    ],
)
def test_what_cannot_run_stops_with_its_name(arch, code, message):
    with pytest.raises(hip.HipError, match=message):
        hip.run(clang.assemble(code, arch), arch, np.uint64(0))


def meet(groups, goal):
    count = np.zeros(1, np.int32)
    hip.run(kernels.image(ARCH), ARCH, count, np.int32(goal), kernel="meet", grid=groups, block=64)
    return count[0]


@pytest.mark.parametrize("threads", ["1", "4"])
def test_workgroups_can_wait_for_each_other(threads, monkeypatch):
    monkeypatch.setenv("FLYDSL_EMULATOR_THREADS", threads)
    monkeypatch.setenv("FLYDSL_EMULATOR_TIMEOUT", "60")
    assert meet(304, 304 * 64) == 304 * 64


def test_a_timeout_stops_an_endless_kernel(monkeypatch):
    monkeypatch.setenv("FLYDSL_EMULATOR_TIMEOUT", "0.1")
    with pytest.raises(hip.HipError, match=r"FLYDSL_EMULATOR_TIMEOUT allows \(kernel `meet`"):
        meet(4, 1000)
    monkeypatch.delenv("FLYDSL_EMULATOR_TIMEOUT")
    assert (fill(kernels.image(ARCH)) == 3).all()


@pytest.mark.skipif(os.name == "nt", reason="Ctrl-C would reach every process of the console")
def test_ctrl_c_stops_an_endless_kernel(monkeypatch):
    monkeypatch.setenv("FLYDSL_EMULATOR_TIMEOUT", "60")
    count, interrupts = np.zeros(1, np.int32), []

    def interrupt_once_running():
        while not count[0]:
            os.sched_yield()
        os.kill(os.getpid(), signal.SIGINT)

    image, before = kernels.image(ARCH), signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    threading.Thread(target=interrupt_once_running, daemon=True).start()
    try:
        with pytest.raises(hip.HipError, match="the kernel was interrupted"):
            hip.run(image, ARCH, count, np.int32(1000), kernel="meet", grid=4)
    finally:
        signal.signal(signal.SIGINT, before)
    assert interrupts == [signal.SIGINT]
    assert (fill(image) == 3).all()


def test_ctrl_c_in_a_launcher_is_a_keyboard_interrupt():
    done = subprocess.run(
        [sys.executable, Path(hip.__file__).with_name("interrupted.py")],
        env=stand_in.environment(FLYDSL_EMULATOR_TIMEOUT=600),
        input="",
        capture_output=True,
        encoding="utf-8",
        timeout=120,
        check=False,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # which gives it a console of its own
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("interrupted")
    assert done.stdout.endswith("counted to 3\n")
