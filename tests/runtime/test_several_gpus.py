"""Asking for the architecture leaves HIP alone, and an answer for one GPU is not used on another in silence."""

import textwrap

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl import runtime
from flydsl.runtime import device, native
from flydsl.targets import UnknownTargetError
from flydsl.toolchain import ToolchainError
from support import stand_in

HEADING = """
import os
import numpy as np
from flydsl import runtime
from flydsl.runtime import discovery
from flydsl.runtime.device import get_rocm_arch, get_rocm_device_count, get_warp_size
"""


@pytest.fixture
def machine(tmp_path):
    """The emulator, under HIP's name. Like HIP, it reads HIP_VISIBLE_DEVICES once, as it starts."""
    library = tmp_path / stand_in.NAME
    library.write_bytes(native.installed_library("emulator").read_bytes())
    variables = {"FLYDSL_HIP_LIBRARY": library, "FLYDSL_EMULATOR_DEVICES": "gfx942:xnack-,gfx1201"}
    return lambda code: stand_in.evaluate(HEADING, code, cwd=tmp_path, **variables)


def test_asking_does_not_start_hip(machine):
    code = """
        answer = [get_rocm_arch(), get_warp_size(), get_rocm_device_count(), runtime.devices.emulator().arch]
        answer += [discovery.loaded()]
        os.environ["HIP_VISIBLE_DEVICES"] = "1"
        answer += [get_warp_size(), discovery.loaded(), [gpu.arch for gpu in runtime.gpus()]]
    """
    assert machine(code) == ["gfx942", 64, 2, "gfx942", [], 32, [], ["gfx1201"]]


@pytest.mark.parametrize("arch", ["gfx803", "gfx1013", "gfx1251"])
def test_nothing_is_guessed_of_an_unknown_chip(arch):
    with pytest.raises(UnknownTargetError, match=arch):
        device.get_warp_size(arch)
    assert not device.is_rdna_arch(arch)


def test_an_unsupported_gpu_has_a_name_but_no_wave_size(machine):
    code = """
        import warnings
        os.environ["FLYDSL_EMULATOR_DEVICES"] = "gfx1013,gfx942"
        answer = [get_rocm_arch()]
        with warnings.catch_warnings(record=True, action="always") as caught:
            answer += [get_warp_size(), str(caught[0].message)]
        with warnings.catch_warnings(record=True, action="always") as caught:
            runtime.early_answers.check(runtime.gpus()[1])
        answer.append(str(caught[0].message))
    """
    arch, wave, caveat, warning = machine(code)
    assert (arch, wave) == ("gfx1013", 64)
    assert "is a gfx1013, which is not supported, so this is the wave size of the emulated gfx942" in caveat
    assert "was told of gfx1013, which is not supported" in warning


def test_once_torch_has_started_hip_its_current_device_answers(machine):
    code = """
        import ctypes, types
        hip = ctypes.CDLL(os.environ["FLYDSL_HIP_LIBRARY"])
        started = []
        sys.modules["torch.cuda"] = types.SimpleNamespace(is_initialized=lambda: bool(started))
        answer = [get_rocm_arch(), runtime.selection.is_hip_started()]
        started.append(hip.hipSetDevice(1))
        answer.append(get_rocm_arch())
    """
    assert machine(code) == ["gfx942", False, "gfx1201"]


def test_a_wave_size_that_was_read_on_import(machine, tmp_path):
    module = """\
        import flydsl.compiler as flyc
        import flydsl.expr as fx
        from flydsl.runtime.device import get_warp_size

        def lanes():
            return get_warp_size()

        WAVE = lanes()

        @flyc.kernel
        def kernel(out: fx.Tensor):
            out[0], out[1] = WAVE, lanes()

        @flyc.jit
        def launch(out: fx.Tensor):
            kernel(out).launch(grid=1, block=1)
    """
    (tmp_path / "early.py").write_text(textwrap.dedent(module), encoding="utf-8")
    code = """
        import warnings, early
        answer = []
        for index in (0, 1, 1):
            with warnings.catch_warnings(record=True, action="always") as caught:
                early.launch(out := runtime.DeviceArray(2, np.int32, index))
            answer.append([out.numpy().tolist(), *(f"{w.filename}:{w.lineno}: {w.message}" for w in caught)])
    """
    first, (second, warning), third = machine(code)
    assert (first, second, third) == ([[64, 64]], [64, 32], [[64, 32]])
    assert (
        "early.py:8: this line was told of gfx942, whose waves have 64 lanes, but a kernel now runs on GPU 1" in warning
    )


def test_each_way_in_which_a_script_keeps_a_wave_size(machine):
    code = """
        import warnings
        from flydsl.compiler import get_backend
        from flydsl.runtime import early_answers
        first = sys._getframe().f_lineno
        class Tiles:
            WAVE = get_warp_size()
        WAVE = get_backend().target.warp_size
        (lambda: get_warp_size())()
        with warnings.catch_warnings(record=True, action="always") as caught:
            early_answers.check(runtime.gpus()[1])
        answer = [each.lineno - first for each in caught]
    """
    assert machine(code) == [1, 3]


@pytest.mark.parametrize("shuffle", [fx.shuffle_xor, fx.shuffle_up, fx.shuffle_down, fx.shuffle_idx])
def test_a_shuffle_that_leaves_the_wave_is_refused(shuffle):
    @flyc.kernel
    def kernel(x: fx.Tensor, by: fx.Constexpr[int]):
        x[fx.thread_idx.x] = shuffle(x[fx.thread_idx.x], by, 64)

    @flyc.jit
    def launch(x: fx.Tensor, by: fx.Constexpr[int]):
        kernel(x, by).launch(grid=1, block=64)

    x = np.arange(64, dtype=np.int32)
    with runtime.emulate("gfx1201"):
        with pytest.raises(
            ToolchainError, match=r"test_several_gpus.py:\d+: this shuffle by 32 in a group of 64 lanes"
        ):
            launch(x, 32)
        if shuffle is fx.shuffle_xor:  # kernels that were written for CDNA give this width to every step
            launch(x, 16)
            assert x.tolist() == [lane ^ 16 for lane in range(64)]
