"""Which device a call gets, and which architecture is compiled for."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from flydsl import runtime
from flydsl.runtime import DeviceArray, DeviceError, LaunchError, Stream, arrays, devices, discovery, selection
from flydsl.runtime.device import check_smem_capacity, get_rocm_arch, get_rocm_device_count
from flydsl.targets import CDNA5, TARGETS, UnknownTargetError
from support import stand_in

HOST = arrays.describe(np.zeros(1), "host")


@pytest.fixture
def no_gpu(use_hip, idle_hip, monkeypatch):
    use_hip(idle_hip)
    monkeypatch.setattr(selection._Memory, "selection", selection.Selection(()))
    monkeypatch.setattr(devices, "_GPUS", {})
    monkeypatch.setattr(discovery, "loaded", list)


@pytest.fixture
def laptop(use_hip, tmp_path):
    """Integrated graphics come first."""
    path = stand_in.install(tmp_path / "laptop.dll", ["gfx1036", "gfx942:sramecc+:xnack-", "gfx803"])
    use_hip(path)
    return ctypes.CDLL(str(path))


def on(index, name="x"):
    return arrays.describe(DeviceArray(1, "int8", index), name)


def test_the_arrays_choose_the_device_and_its_architecture(laptop):
    assert [devices.choose([on(index)]).target.arch for index in (0, 1)] == ["gfx1036", "gfx942"]
    assert devices.gpu(1).target_id == "gfx942:sramecc+:xnack-"
    assert devices.choose([HOST]).emulated


def test_a_mix_of_places_is_refused(laptop):
    with pytest.raises(LaunchError, match="`a` is on GPU 0, but `b` is on GPU 1"):
        devices.choose([on(0, "a"), on(1, "b")])
    with pytest.raises(LaunchError, match="`a` is on GPU 1, but `host` is in host memory"):
        devices.choose([on(1, "a"), HOST])
    with pytest.raises(LaunchError, match=r"but the stream belongs to GPU 0\. Pass a stream of GPU 1"):
        devices.choose([on(1)], Stream(0))


def test_without_arrays_the_stream_or_the_current_gpu_chooses(laptop):
    like_torchs = SimpleNamespace(cuda_stream=0, device_index=1, device="cuda:1")
    assert [devices.choose([], stream).index for stream in (None, 0, Stream(1), like_torchs)] == [0, 0, 1, 1]
    with ThreadPoolExecutor(1) as other:
        other.submit(laptop.hipSetDevice, 1).result()
        assert other.submit(lambda: (devices.choose([]).index, get_rocm_arch())).result() == (1, "gfx942")
    assert get_rocm_arch() == "gfx1036"


def test_emulating_sends_calls_without_arrays_to_the_emulator(laptop, monkeypatch):
    with runtime.emulate("gfx1201") as device:
        assert devices.choose([]) is devices.choose([HOST]) is device
        assert (device.arch, get_rocm_arch(), devices.choose([on(0)]).index) == ("gfx1201", "gfx1201", 0)
    assert get_rocm_device_count() == 3
    monkeypatch.setenv("FLYDSL_EMULATE", "1")
    assert (str(devices.choose([])), get_rocm_device_count()) == ("the emulated gfx942", 1)


def test_a_gpus_architecture_is_never_guessed(laptop, monkeypatch):
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "11.0.0")  # where it has an effect, HIP reports that
    assert get_rocm_arch() == "gfx1036"
    monkeypatch.setenv("FLYDSL_GPU_ARCH", "gfx950")
    assert devices.choose([on(0)]).target.arch == "gfx1036"
    with pytest.raises(DeviceError, match=r"GPU 2 \(Stand-in, gfx803\) is not supported.*HIP_VISIBLE_DEVICES"):
        _ = devices.gpu(2).target
    with pytest.raises(DeviceError, match=r"there is no GPU 3: .* sees 3"):
        devices.gpu(3)


@pytest.mark.parametrize(
    ("variables", "arch"),
    [
        ({}, "gfx942"),
        ({"FLYDSL_GPU_ARCH": " GFX1100:xnack- ", "ARCH": "gfx950"}, "gfx1100"),
        ({"ARCH": "gfx950"}, "gfx950"),
        ({"ARCH": "64"}, "gfx942"),
        ({"HSA_OVERRIDE_GFX_VERSION": "9.0.10"}, "gfx90a"),
        ({"HSA_OVERRIDE_GFX_VERSION": "11.5.1"}, "gfx1151"),
        ({"HSA_OVERRIDE_GFX_VERSION": '"11.0.0" '}, "gfx1100"),
        ({"FLYDSL_GPU_ARCH": "", "ARCH": " ", "HSA_OVERRIDE_GFX_VERSION": '""'}, "gfx942"),
        *(
            ({name: value}, "gfx1101")
            for name in ("FLYDSL_GPU_ARCH", "ARCH")
            for value in (" gfx1101", "GFX1101\r", '"gfx1101" ', "'gfx1101'")
        ),
    ],
)
def test_without_a_gpu_the_environment_chooses(no_gpu, monkeypatch, variables, arch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert get_rocm_arch() == devices.choose([]).arch == devices.choose([HOST]).arch == arch


def test_an_architecture_that_cannot_be_read_is_not_gfx942_in_silence(no_gpu, monkeypatch):
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "11.0")
    with pytest.warns(UserWarning, match=r"HSA_OVERRIDE_GFX_VERSION is '11\.0'.* such as 11\.0\.0"):
        assert get_rocm_arch() == "gfx942"
    monkeypatch.setenv("ARCH", "\u201cgfx1100\u201d")
    with pytest.raises(UnknownTargetError, match="\u201cgfx1100"):
        devices.choose([HOST])


def test_a_trace_sees_its_own_target(no_gpu):
    with runtime.emulate("gfx1100"), devices.compiling_for("gfx950"), ThreadPoolExecutor(1) as other:
        assert (get_rocm_arch(), other.submit(get_rocm_arch).result()) == ("gfx950", "gfx942")


def test_targets_that_cannot_run(no_gpu, monkeypatch):
    with pytest.raises(DeviceError, match=r"there is no GPU 0: no HIP library was found\. `flydsl doctor`"):
        DeviceArray(1, "int8", 0)
    monkeypatch.setitem(TARGETS, "gfx1250", replace(TARGETS["gfx1250"], family=replace(CDNA5, emulated=False)))
    with pytest.raises(DeviceError, match="the emulator cannot run gfx1250"):
        DeviceArray(1, "int8", devices.Device("emulator", "gfx1250", None))
    monkeypatch.setenv("FLYDSL_GPU_ARCH", "gfx1234")
    with pytest.raises(UnknownTargetError, match=r"'gfx1234'\. Use one of: gfx908, gfx90a"):
        devices.choose([HOST])


def test_the_capacity_of_shared_memory():
    check_smem_capacity(65537, "gfx950")
    with pytest.raises(RuntimeError, match="65537 bytes of shared memory exceed the 65536 of gfx942"):
        check_smem_capacity(65537, "gfx942")
