"""Host arrays on the emulator."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from flydsl import runtime
from flydsl.runtime import DeviceError, arrays, devices
from flydsl.runtime.sanitizer import KernelFault, sanitize
from support import launchers, stand_in


def add(address, count, *lent, arch="gfx1100"):
    views = [arrays.describe(array, "weights") for array in lent]
    launchers.adder(arch).run(devices.emulator(arch), [address, count, 1, 0xBAD], views)  # any stream will do


def test_a_kernel_may_touch_an_array_only_during_its_call():
    x = np.zeros(100, np.int32)
    add(x.ctypes.data, 100, x)
    with pytest.raises(KernelFault, match="A write of 4 bytes"):
        add(x.ctypes.data, 100)
    assert x.tolist() == [1] * 100


def test_a_write_beyond_an_array_is_stopped_and_the_device_works_afterwards():
    x = np.zeros(100, np.int32)
    with sanitize(), pytest.raises(DeviceError, match="weights"):
        add(x.ctypes.data, 51, x[:50])
    assert not x[50:].any()
    add(x[50:].ctypes.data, 50, x[:49:-1], x[60:70])  # reversed, and overlapping
    assert x[50:].all()


def test_a_read_only_array_is_not_written():
    x = np.frombuffer(bytes(16), np.int32)
    with pytest.raises(DeviceError, match=r"read-only.*weights|weights.*read-only"):
        add(x.ctypes.data, 4, x)
    assert not x.any()


def test_shared_arrays_are_reached_by_address():
    x = np.zeros(4, np.int32)
    with runtime.shared(x=x):
        add(x.ctypes.data, 4, x)
        add(x.ctypes.data, 4)
    with pytest.raises(KernelFault, match="A write of 4 bytes"):
        add(x.ctypes.data, 4)
    assert x.tolist() == [2] * 4


def test_a_fault_belongs_to_its_own_thread():
    def work(number):
        x = np.zeros(32, np.int32)
        try:
            add(x.ctypes.data, 32 + number % 2, x, arch=("gfx942", "gfx1100", "gfx1201")[number % 3])
        except DeviceError:
            return "fault"
        return int(x.sum())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(24))) == [32, "fault"] * 12


def test_the_emulator_says_once_that_it_is_running():
    code = """
from flydsl.runtime import Executable, bytecode, devices
for _ in range(2):
    Executable(b"", bytecode.Assembler(0).to_bytes(), "gfx942").run(devices.emulator(), [])
"""
    assert stand_in.python("-c", code).stderr.count("flydsl: running on the emulator") == 1
