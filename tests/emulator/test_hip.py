"""The emulator is as strict as HIP about devices, modules, launches, streams and graph capture."""

import ctypes
import os
import subprocess
import sys
from contextlib import contextmanager
from ctypes import byref, c_int, c_size_t, c_void_p

import numpy as np
import pytest

from flydsl.runtime import native
from support.emulator import hip, kernels


@contextmanager
def fails_with(code, words=""):
    with pytest.raises(hip.HipError, match=words or None) as caught:
        yield
    assert caught.value.code == code


@pytest.fixture
def module():
    with hip.on("gfx942"), hip.loaded(kernels.image("gfx942")) as handle:
        yield handle


@pytest.fixture
def fill(module):
    return hip.query(c_void_p, "hipModuleGetFunction", module, b"fill")


@pytest.fixture
def stream(module):
    handle = hip.query(c_void_p, "hipStreamCreateWithFlags", 1)
    yield handle
    hip.call("hipStreamDestroy", handle)


@contextmanager
def allocation(size):
    pointer = hip.query(c_void_p, "hipMalloc", c_size_t(size))
    yield pointer
    hip.call("hipFree", pointer)


def download(pointer, count):
    out = np.empty(count, np.int32)
    hip.call("hipMemcpy", c_void_p(out.ctypes.data), pointer, c_size_t(out.nbytes), 2)
    return out


LIST_DEVICES = """
import ctypes, sys
hip, count, properties = ctypes.CDLL(sys.argv[1]), ctypes.c_int(), ctypes.create_string_buffer(1472)
print(hip.hipGetDeviceCount(ctypes.byref(count)))
for device in range(count.value):
    hip.hipGetDevicePropertiesR0600(properties, device)
    print(properties.raw[1160:].split(b"\\0")[0].decode())
"""


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "0 gfx942"),
        ({"FLYDSL_GPU_ARCH": "gfx1201"}, "0 gfx1201"),
        (
            {"FLYDSL_GPU_ARCH": "gfx1201", "FLYDSL_EMULATOR_DEVICES": "gfx1036, gfx90a:xnack-"},
            "0 gfx1036 gfx90a:xnack-",
        ),
        ({"FLYDSL_EMULATOR_DEVICES": "gfx1036,gfx1100", "HIP_VISIBLE_DEVICES": "1"}, "0 gfx1100"),
        ({"CUDA_VISIBLE_DEVICES": "-1"}, "100"),
        ({"FLYDSL_EMULATOR_DEVICES": "none"}, "100"),
    ],
)
def test_the_devices_come_from_the_environment(variables, expected):
    inherited = {
        key: value for key, value in os.environ.items() if not key.startswith(("FLYDSL_", "HIP_", "CUDA_", "HSA_"))
    }
    command = [sys.executable, "-S", "-c", LIST_DEVICES, native.installed_library("emulator")]
    assert subprocess.check_output(command, env=inherited | variables, encoding="utf-8").split() == expected.split()


@pytest.mark.parametrize(("function", "name_at", "wave_at"), [("R0600", 1160, 308), ("", 396, 276)])
def test_both_layouts_of_the_properties(function, name_at, wave_at):
    properties = ctypes.create_string_buffer(1472)
    hip.call(f"hipGetDeviceProperties{function}", properties, hip.device("gfx1100"))
    assert properties.raw[name_at:].startswith(b"gfx1100\0")
    assert properties.raw[wave_at] == hip.query(c_int, "hipDeviceGetAttribute", 87, hip.device("gfx1100")).value == 32


def test_a_module_belongs_to_its_device(module, fill, stream):
    with fails_with(500):
        hip.query(c_void_p, "hipModuleGetFunction", module, b"absent")
    with hip.on("gfx950"):
        with fails_with(209, "is for gfx942, not for gfx950"):
            hip.query(c_void_p, "hipModuleLoadData", kernels.image("gfx942"))
        with fails_with(101, "would end the process"):
            hip.query(c_void_p, "hipModuleGetFunction", module, b"fill")
        with fails_with(400):
            hip.launch(fill, np.zeros(64, np.int32), np.int32(1), stream=stream)


def test_a_module_outlives_its_image():
    out = np.zeros(64, np.int32)
    image = ctypes.create_string_buffer(kernels.image("gfx942"))
    with hip.on("gfx942"), hip.loaded(image) as module:
        function = hip.query(c_void_p, "hipModuleGetFunction", module, b"fill")
        ctypes.memset(image, 0, len(image))
        hip.launch(function, out, np.int32(1))
    assert out.any()


@pytest.mark.parametrize(
    ("sizes", "code"),
    [
        ({"grid": 0}, 9), ({"grid": (1, 65537)}, 1), ({"grid": 2**26}, 9), ({"block": (33, 32)}, 1),
        ({"block": 512}, 719), ({"lds": 65537}, 1), ({"stream": c_void_p(0x777)}, 709),
    ],
)  # fmt: skip
def test_the_limits_of_a_launch(fill, sizes, code):
    out = np.zeros(1024, np.int32)
    with fails_with(code):
        hip.launch(fill, out, np.int32(1), **sizes)
    assert not out.any()


def test_arguments_in_one_buffer(fill):
    with allocation(256) as pointer:
        buffer, size = np.array([pointer.value, 9], np.uint64), c_size_t(12)

        def launch(end_marker):
            extra = (c_void_p * 5)(1, buffer.ctypes.data, 2, ctypes.addressof(size), end_marker)
            hip.call("hipModuleLaunchKernel", fill, 1, 1, 1, 64, 1, 1, 0, None, None, extra)

        with fails_with(1):
            launch(0)
        launch(3)
        assert (download(pointer, 64) == 9).all()


def test_a_fault_comes_with_the_next_wait_and_only_once(fill):
    guarded = np.zeros(65, np.int32)
    hip.launch(fill, guarded[:63], np.int32(1))
    with fails_with(700, r"byte 252 of `arg0`.*thread \(63, 0, 0\)"):
        hip.call("hipDeviceSynchronize")
    assert not guarded[63:].any()
    hip.launch(fill, guarded, np.int32(2))
    hip.call("hipDeviceSynchronize")
    assert guarded.sum() == 128


def test_a_kernel_touches_only_what_its_device_may_write(fill):
    unknown, frozen = np.zeros(64, np.int32), np.zeros(64, np.int32)
    frozen.flags.writeable = False
    with allocation(256) as freed:
        pass
    with hip.on("gfx950"), allocation(256) as foreign, hip.on("gfx942"):
        for target in (np.uint64(unknown.ctypes.data), frozen, np.uint64(foreign.value), np.uint64(0)):
            hip.launch(fill, target, np.int32(1))
            with fails_with(700):
                hip.call("hipDeviceSynchronize")
    hip.launch(fill, np.uint64(freed.value), np.int32(1))
    with fails_with(700):
        hip.call("hipDeviceSynchronize")
    assert not unknown.any()
    assert not frozen.any()


def test_copies_stay_inside_their_allocation(module):
    with allocation(256) as pointer:
        assert np.isnan(download(pointer, 64).view(np.float32)).all()
        with fails_with(1, "past the end"):
            download(pointer, 65)
        for address, kind in ((pointer.value + 8, 2), (id(module), 0)):
            attributes = (c_int * 8)()
            hip.call("hipPointerGetAttributes", attributes, c_void_p(address))
            assert attributes[0] == kind
    with fails_with(1):
        hip.call("hipFree", pointer)


def test_a_captured_launch_runs_with_its_graph(fill, stream):
    with allocation(256) as pointer:
        hip.call("hipMemset", pointer, 0, c_size_t(256))
        hip.call("hipStreamBeginCapture", stream, 0)
        hip.launch(fill, np.uint64(pointer.value), np.int32(5), stream=stream)
        graph = c_void_p()
        hip.call("hipStreamEndCapture", stream, byref(graph))
        assert not download(pointer, 64).any()
        hip.call("hipGraphLaunch", hip.query(c_void_p, "hipGraphInstantiate", graph, None, None, c_size_t()), stream)
        assert (download(pointer, 64) == 5).all()


@pytest.mark.parametrize("name", ["hipMalloc", "hipDeviceSynchronize", "hipStreamSynchronize"])
def test_allocating_or_waiting_spoils_a_capture(stream, name):
    arguments = {"hipMalloc": (byref(c_void_p()), c_size_t(4)), "hipStreamSynchronize": (stream,)}.get(name, ())
    hip.call("hipStreamBeginCapture", stream, 0)
    with fails_with(900):
        hip.call(name, *arguments)
    with fails_with(901):
        hip.call("hipStreamEndCapture", stream, byref(c_void_p()))


@pytest.mark.parametrize("arch", ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"])
def test_printf(arch, capfd):
    hip.run(kernels.image(arch), arch, np.int32(-42), np.int64(-(2**40)), np.float64(2.5), kernel="greet", block=70)
    ending = "|-1099511627776|2.500|100%, in a line that is longer than one packet of the protocol"
    assert sorted(capfd.readouterr().out.splitlines()) == sorted(
        f"thread {i}:   -42|{i:<4x}{ending}" for i in range(70)
    )
