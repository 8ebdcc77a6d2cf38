"""AMD's HIP on machines that only the stand-in can show, and with mistakes that end a process.

`pixi run test-real-hip` runs these. Each starts a process of its own, on a machine of its own.
"""

import functools
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from flydsl.runtime import hip, native

if "FLYDSL_REAL_HIP_MACHINE" not in os.environ:
    pytest.skip("needs AMD's HIP library: run `pixi run test-real-hip`", allow_module_level=True)

import real_hip

LIBRARY = Path(os.environ["FLYDSL_HIP_LIBRARY"])
START = f"""
import json, sys
sys.path.append({str(Path(__file__).parents[1])!r})
from flydsl.runtime import DeviceArray, DeviceError, Stream, gpus
from support import launchers, modules
"""
SAYING = """
x = DeviceArray(64, "int32", 0)
say = launchers.executable("", launchers.launch(), modules.kernel('gpu.printf "hello"', args=""))
launchers.adder("gfx1100").run(x.device, [x.address, 64, 7, 0])
print(x.numpy()[0])
say.run(x.device, [])
"""


@functools.cache
def release():
    return tuple(map(int, hip.try_apart(LIBRARY).version.split(".")[:2]))


def python(code, *arguments, archs=("gfx1100",), **options):
    with real_hip.machine(archs, LIBRARY, **options) as env:
        command = [sys.executable, "-c", START + textwrap.dedent(code), *map(str, arguments)]
        return subprocess.run(command, env=env, capture_output=True, encoding="utf-8", timeout=120, check=False)


def test_a_launch_returns_before_its_kernel_has_run():
    """Otherwise no test could notice a missing wait. The stand-in's device memory is the host's."""
    code = """
        import ctypes
        x = DeviceArray(64, "int32", 0)
        launchers.adder("gfx1100").run(x.device, [x.address, 64, 7, 0])
        print(ctypes.c_int.from_address(x.address).value, x.numpy()[0])
    """
    assert python(code, delay=1000).stdout == "0 7\n"


def test_without_pcie_atomics_only_printing_fails_and_is_explained():
    done = python(SAYING, atomics=False)
    assert done.stdout == "7\n", done.stderr
    assert "(401)" in done.stderr and "A kernel that prints needs PCIe atomics" in done.stderr


def test_mistakes_with_streams_are_explained():
    code = """
        x, other = DeviceArray(64, "int32", 0), Stream(1)
        for handle in (other.handle, Stream(0).handle):
            try:
                launchers.adder("gfx1100").run(x.device, [x.address, 64, 7, handle])
            except DeviceError as error:
                print(error)
    """
    foreign, destroyed = python(code, archs=["gfx1100", "gfx942"]).stdout.splitlines()
    assert foreign.endswith("The stream must belong to that device.")
    assert "The stream may have been destroyed" in destroyed


def test_mistakes_with_events_and_bare_streams_are_explained():
    code = """
        from flydsl.runtime import Event, devices
        other = Stream(1)
        destroyed = Stream(0).handle
        for mistake in (
            lambda: Event(0).record(destroyed),
            lambda: devices.choose([], destroyed),
            lambda: Event(0).record(other.handle),
            lambda: Event(0).record().elapsed_time(Event(0)),
            lambda: Event(0).record().elapsed_time(Event(1).record()),
        ):
            try:
                mistake()
            except DeviceError as error:
                print(str(error).rpartition(". ")[2])
    """
    assert python(code, archs=["gfx1100", "gfx942"]).stdout.splitlines() == [
        *["The stream may have been destroyed, or come from another copy of HIP."] * 2,
        "The stream must belong to that device.",
        *["Both must have been recorded, and on that device."] * 2,
    ]


def test_a_fork_has_the_gpu_until_hip_starts_and_is_then_told_why_not():
    code = """
        import multiprocessing, os
        from flydsl import kernels
        from flydsl.runtime.device import get_rocm_arch, get_rocm_device_count

        def in_child(*steps):
            def work():
                for step in steps:
                    try:
                        print(step(), flush=True)
                    except DeviceError as error:
                        print("forked after HIP had started" in str(error) or error, flush=True)

            child = multiprocessing.get_context("fork").Process(target=work)
            child.start()
            child.join()
            print("status", child.exitcode, flush=True)

        print(get_rocm_arch(), get_rocm_device_count(), flush=True)
        os.environ["HIP_VISIBLE_DEVICES"] = "1"
        in_child(lambda: DeviceArray(1, "int32").device.arch)
        x, spare = DeviceArray((1, 4), "float32"), [Stream(), DeviceArray(1, "int32")]
        for _ in range(3):  # so that the child's call takes the short way
            kernels.softmax(x, out=x)
        in_child(lambda: kernels.softmax(x, out=x), x.numpy, Stream, spare.clear, get_rocm_arch)
        print(x.numpy().sum())
    """
    done = python(code, archs=["gfx942", "gfx1100"])
    before, after = ["gfx942 2", "gfx1100", "status 0"], ["True", "True", "True", "None", "gfx1100", "status 0"]
    assert done.stdout.splitlines() == [*before, *after, "1.0"], done.stderr


def test_an_empty_mask_is_not_taken_for_none():
    code = """
        import os
        from flydsl.runtime.device import get_rocm_device_count
        before = get_rocm_device_count()
        os.environ["ROCR_VISIBLE_DEVICES"] = ""
        print(before, get_rocm_device_count(), len(gpus()))
    """
    assert python(code).stdout == "1 0 0\n"


DOCTOR = """
import os
from flydsl import cli
os.environ.update(each.split("=") for each in sys.argv[1:])
cli.main(["doctor", "--json"])
"""


def test_a_radeon_works_behind_integrated_graphics_that_are_not_supported():
    report = json.loads(python(DOCTOR, archs=["gfx902", "gfx1100"]).stdout)
    assert [each["supported"] for each in report["devices"]] == [False, True, True]
    assert report["ok"] and report["trials"][0]["device"].startswith("GPU 1") and report["trials"][0]["passed"]


@pytest.mark.parametrize("typed", ["gfx1100", "11.0.9"])
def test_the_doctor_blames_an_override_that_hides_the_gpu(typed):
    report = json.loads(python(DOCTOR, f"HSA_OVERRIDE_GFX_VERSION={typed}").stdout)
    assert report["problems"][0]["text"] == f"HIP sees no GPU, because HSA_OVERRIDE_GFX_VERSION is {typed!r}."


def test_a_stray_write_ends_the_process_before_hip_7():
    code = """
        launchers.adder("gfx1100").run(gpus()[0], [1 << 20, 64, 7, 0])
        try:
            gpus()[0].synchronize()
        finally:
            from flydsl.runtime import devices
            print(devices.emulator())
    """
    done = python(code)
    assert "The stand-in driver reports a fault" in done.stderr
    if release() < (7, 0):
        assert done.returncode == -6 and "Memory access fault by GPU" in done.stderr
    else:
        assert "hipErrorIllegalAddress" in done.stderr
        assert done.stdout == "the emulated gfx1100\n"  # where the call can be repeated under the sanitizer


# The same calls go to either library, with no code of our runtime in between.
PROBE = """
import ctypes
from ctypes import byref, c_size_t, c_void_p

hip, answers = ctypes.CDLL(sys.argv[1]), {}
# It copies the hidden arguments and the dispatch packet out.
body = '''
    %hidden = llvm.call_intrinsic "llvm.amdgcn.implicitarg.ptr"() : () -> !llvm.ptr<4>
    %packet = llvm.call_intrinsic "llvm.amdgcn.dispatch.ptr"() : () -> !llvm.ptr<4>
    %first = llvm.load %hidden <alignment = 8> : !llvm.ptr<4> -> vector<40xi16>
    %second = llvm.load %packet <alignment = 8> : !llvm.ptr<4> -> vector<16xi16>
    %later = llvm.getelementptr %out[64] : (!llvm.ptr<1>) -> !llvm.ptr<1>, i16
    llvm.store %first, %out : vector<40xi16>, !llvm.ptr<1>
    llvm.store %second, %later : vector<16xi16>, !llvm.ptr<1>
'''
image = ctypes.create_string_buffer(launchers.code_object(modules.kernel(body, args="%out: !llvm.ptr<1>")))
module, function, out, seen = c_void_p(), c_void_p(), c_void_p(), (ctypes.c_uint16 * 80)()
assert not hip.hipModuleLoadData(byref(module), image) and not hip.hipMalloc(byref(out), c_size_t(256))
assert not hip.hipModuleGetFunction(byref(function), module, b"k")
answers["an absent kernel"] = hip.hipModuleGetFunction(byref(c_void_p()), module, b"absent")
foreign = launchers.code_object(launchers.ADD, arch="gfx942")
answers["another chip's code"] = hip.hipModuleLoadData(byref(c_void_p()), foreign)
ctypes.memset(image, 0, len(image))

def launch(grid, block, lds=0):
    sizes = map(ctypes.c_uint, (*grid, *block, lds))
    return hip.hipModuleLaunchKernel(function, *sizes, None, (c_void_p * 1)(ctypes.addressof(out)), None)

for grid, block, lds in (((3, 1, 1), (64, 1, 1), 0), ((2, 3, 4), (8, 4, 2), 512)):
    assert not launch(grid, block, lds) and not hip.hipMemcpy(seen, out, c_size_t(160), 2)
    answers[f"sizes of {grid}"] = {"hidden": seen[:12], "dimensions": seen[32], "packet": seen[65:69] + seen[70:]}
answers["a grid of 0"] = launch((0, 1, 1), (64, 1, 1))
answers["a block of 0"] = launch((1, 1, 1), (0, 1, 1))
answers["2^32 threads"] = launch((2**26, 1, 1), (64, 1, 1))
answers["a block of 2048"] = launch((1, 1, 1), (2048, 1, 1))
answers["a block above the kernel's"] = launch((1, 1, 1), (512, 1, 1))
answers["too much LDS"] = launch((1, 1, 1), (64, 1, 1), 65537)
print(json.dumps(answers))
"""
CHANGED_IN_7 = {"a grid of 0": 1, "a block of 0": 1, "2^32 threads": 1}


def test_the_emulator_answers_as_hip_does(monkeypatch):
    monkeypatch.setenv("FLYDSL_EMULATOR_DEVICES", "gfx1100")
    runs = [python(PROBE, library) for library in (native.installed_library("emulator"), LIBRARY)]
    assert [done.returncode for done in runs] == [0, 0], [done.stderr for done in runs]
    ours, theirs = (json.loads(done.stdout) for done in runs)
    assert theirs == ours | (CHANGED_IN_7 if release() >= (7, 0) else {})
    assert theirs["sizes of (3, 1, 1)"]["dimensions"] == 3
