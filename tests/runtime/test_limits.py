"""A launch beyond the limits names the argument and the limit, and nothing of that call is launched."""

import ctypes
import re

import pytest

from flydsl.runtime import LaunchError
from support import launchers, modules, stand_in

SIZES = ", ".join(f"%{name}: i64" for name in ("gx", "gy", "gz", "bx", "by", "bz", "smem"))
# The first launch is always good.
BODY = launchers.launch(kernel="good") + launchers.launch(grid="%gx, %gy, %gz", block="%bx, %by, %bz", smem="%smem")
LDS = "llvm.mlir.global internal @tile() {addr_space = 3 : i32} : !llvm.array<1024 x i8>"
USES_LDS = """
    %tile = llvm.mlir.addressof @tile : !llvm.ptr<3>
    %thread = rocdl.workitem.id.x : i32
    %at = llvm.getelementptr %tile[%thread] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i8
    %value = llvm.load volatile %at : !llvm.ptr<3> -> i8
"""


def program(attributes='rocdl.flat_work_group_size = "1,1024"'):
    kernels = (LDS, modules.kernel(USES_LDS, args="", attributes=attributes), launchers.taking(name="good"))
    return launchers.executable(SIZES, BODY, *kernels)


def slots(grid=(1, 1, 1), block=(1, 1, 1), smem=0):
    return [size % 2**64 for size in (*grid, *block, smem)]


@pytest.fixture
def gpu(use_hip, idle_hip):
    return use_hip(idle_hip)[1]


def assert_refused(executable, gpu, library, settings, words):
    with stand_in.observed(library, 0) as launches, pytest.raises(LaunchError) as caught:
        executable.run(gpu, slots(**settings))
    assert re.fullmatch(
        rf"cannot launch kernel `k` on device 1 .*{re.escape(words)}.*\. Nothing was launched\.", str(caught.value)
    )
    assert launches == []


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"grid": (0, 1, 1)}, "grid x is 0, but must be from 1 to 2147483647"),
        ({"grid": (2**32 + 1, 1, 1)}, "grid x is 4294967297"),
        ({"grid": (1, 65537, 1)}, "grid y is 65537, but must be from 1 to 65536"),
        ({"grid": (1, 1, -1)}, "grid z is -1"),
        ({"grid": (2**22, 1, 1), "block": (1024, 1, 1)}, "with block x of 1024 the limit is 4194303"),
        ({"block": (1, 0, 1)}, "block y is 0, but must be from 1 to 1024"),
        ({"block": (1025, 1, 1)}, "block x is 1025"),
        ({"block": (32, 32, 2)}, "block (32, 32, 2) has 2048 threads, but the limit is 1024"),
        ({"smem": 64513}, "smem is 64513 bytes, but must be from 0 to 64512"),
        ({"smem": -1}, "smem is -1 bytes"),
    ],
)
def test_the_limits_of_the_device(gpu, idle_hip, settings, words):
    assert_refused(program(), gpu, idle_hip, settings, words)


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ('rocdl.flat_work_group_size = "1,64"', "has 128 threads, but the kernel was compiled for at most 64"),
        ("known_block_size = array<i32: 64, 2, 1>", "compiled for a block of exactly (64, 2, 1)"),
    ],
)
def test_the_limits_of_the_kernel(gpu, idle_hip, attributes, words):
    assert_refused(program(attributes), gpu, idle_hip, {"block": (128, 1, 1)}, words)


def test_a_launch_at_the_limits_reaches_its_device_without_waiting(gpu, idle_hip):
    library, executable = ctypes.CDLL(str(idle_hip)), program()
    before, current = library.standInBlockingCalls(), ctypes.c_int(-1)
    with stand_in.observed(idle_hip, 0) as launches:
        executable.run(gpu, slots((2**22 - 1, 65536, 65536), (1024, 1, 1), 64512))
    del executable  # a captured graph may still need its module
    assert launches[1] == (1, (2**22 - 1, 65536, 65536), (1024, 1, 1), 64512, 0, ())
    library.hipGetDevice(ctypes.byref(current))
    assert (library.standInBlockingCalls(), current.value) == (before, 0)


def test_code_for_another_architecture_is_refused(gpu):
    with pytest.raises(LaunchError, match=r"compiled for gfx942 and cannot run on device 1 \(Stand-in, gfx1100\)"):
        launchers.adder("gfx942").run(gpu, [0, 1, 1, 0])
