"""What an owner does with arrays that live on a GPU. That is an emulated one, or with `--gpu` the machine's own."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl import aot, kernels
from flydsl.autotune import Config, autotune
from flydsl.runtime import DeviceArray, Event, Stream, devices, native, selection
from support import launchers, references, stand_in
from support.gpu import supported
from support.references import F16, random

LEGACY, PER_THREAD = 1, 2


@pytest.fixture
def gpus(request, use_hip):
    return supported() if request.config.getoption("--gpu") else use_hip(native.installed_library("emulator"))


@flyc.kernel
def add_kernel(x: fx.Tensor, y: fx.Tensor, WIDTH: fx.Constexpr[int]):
    i = fx.block_idx.x * WIDTH + fx.thread_idx.x
    y[i] = y[i] + x[i]


@flyc.jit
def add(x: fx.Tensor, y: fx.Tensor, WIDTH: fx.Constexpr[int] = 64, stream: fx.Stream = fx.Stream(None)):
    add_kernel(x, y, WIDTH).launch(grid=x.shape.unpack() // WIDTH, block=WIDTH, stream=stream)


def ones(gpu):
    return DeviceArray.from_numpy(np.ones(64, np.int32), gpu)


class Foreign:
    """The array of a library that works on a stream of its own, and keeps DLPack's protocol."""

    def __init__(self, array):
        self.array, self.stream, self.told = array, Stream(array.device), []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, stream=None, **options):
        assert stream not in (LEGACY, PER_THREAD)
        if stream != -1:
            self.told.append(stream)
            self.event = Event(self.array.device).record(self.stream)
            native.call("stream_wait", self.array.device.handle, stream, self.event.handle)
        return self.array.__dlpack__(stream=-1, **options)


@pytest.mark.parametrize("way", ["jit", "compiled", "marked", "ahead of time"])
def test_each_launch_waits_for_the_producer_of_a_dlpack_array(gpus, way):
    x, y, stream = Foreign(DeviceArray(64, np.int32, gpus[0])), DeviceArray(64, np.int32, gpus[0]), Stream(gpus[0])
    given = flyc.from_dlpack(x) if way == "marked" else x
    if way == "ahead of time":
        launch = aot.compile(add, "i32[?], i32[?]", arch=[gpus[0].arch])
    else:
        launch = flyc.compile(add, given, y) if way == "compiled" else add
    count, streams = launchers.adder(gpus[0].arch), [stream, stream, stream, None, LEGACY, PER_THREAD]
    x.told.clear()
    for each in streams:
        for _ in range(20):
            count.run(gpus[0], [x.array.address, 64, 1, x.stream.handle])
        launch(given, y, stream=each)
        gpus[0].synchronize()
    assert set(y.numpy().tolist()) == {20 * sum(range(1, len(streams) + 1))}
    assert x.told == [stream.handle] * 3 + [0] * 3


def test_the_library_waits_for_a_producer_too(gpus):
    x, stream = Foreign(DeviceArray((4, 32), F16, gpus[0])), Stream(gpus[0])
    count, one = launchers.adder(gpus[0].arch), int(np.ones(2, F16).view(np.int32)[0])
    for _ in range(3):
        out = DeviceArray((4, 32), F16, gpus[0])
        x.array.copy_from(np.zeros((4, 32), F16))
        for amount in [0] * 20 + [one]:
            count.run(gpus[0], [x.array.address, 64, amount, x.stream.handle])
        kernels.rms_norm(x, out=out, stream=stream)
        assert (out.numpy() == 1).all()
    assert x.told == [stream.handle] * 3


@pytest.mark.parametrize("handle", [LEGACY, PER_THREAD])
def test_the_special_streams(gpus, handle):
    x, y = ones(gpus[0]), ones(gpus[0])
    for _ in range(3):
        add(x, y, stream=handle)
    Event(gpus[0]).record(handle).synchronize()
    assert set(y.numpy().tolist()) == {4}
    assert devices.choose([], handle) is devices.current_gpu()


def test_library_calls_follow_each_other_on_a_stream(gpus):
    """Nothing waits in between, and the later rounds take whatever short way there is."""
    gpu, stream = gpus[-1], Stream(gpus[-1])
    for seed in range(3):
        hosts = random(seed, F16, (1, 2, 3, 64), (64, 64), (1, 1, 700, 64), 64)
        x, matrix, keys, weight = (DeviceArray.from_numpy(each, gpu) for each in hosts)
        normed, q, mixed = (DeviceArray(x.shape, F16, gpu) for _ in range(3))
        kernels.rms_norm(x, weight, out=normed, stream=stream)
        kernels.matmul(normed, matrix, out=q, stream=stream)
        kernels.attention(q, keys, keys, scale=0.02, splits=3, out=mixed, stream=stream)
        weights = kernels.softmax(mixed, stream=stream)
        references.check_softmax(weights.numpy(), mixed.numpy())
        references.check_attention(mixed.numpy(), q.numpy(), hosts[2], hosts[2], False, 0.02)
        references.check_matmul(q.numpy(), normed.numpy(), hosts[1])
        references.check_rms_norm(normed.numpy(), hosts[0], hosts[3])


def test_the_plans_that_fill_a_gpu(gpus):
    """With host arrays the library plans for one compute unit. Here it may share a long axis out among blocks."""
    a, b, q, k = random(0, F16, (8, 4096), (4096, 64), (1, 2, 1, 64), (1, 1, 2100, 64))
    left, right, query, keys = (DeviceArray.from_numpy(each, gpus[0]) for each in (a, b, q, k))
    references.check_matmul(kernels.matmul(left, right).numpy(), a, b)
    references.check_attention(kernels.attention(query, keys, keys).numpy(), q, k, k, False, None)


def test_tuning_times_the_candidates_and_restores_the_array(gpus, tmp_path, monkeypatch):
    monkeypatch.setenv("FLYDSL_AUTOTUNE_CACHE_DIR", str(tmp_path))
    tuned = autotune([Config(WIDTH=32), Config(WIDTH=64)], key=[], restore_value=["y"], warmup=1, rep=2)(add)
    y = ones(gpus[0])
    tuned(ones(gpus[0]), y, stream=Stream(gpus[0]))
    assert set(y.numpy().tolist()) == {2}
    assert list(tmp_path.rglob("*.json"))


@flyc.kernel
def spread_kernel(before: fx.Int8, terms: fx.Vector, after: fx.Int8, out: fx.Tensor):
    for i in fx.range_constexpr(terms.shape[0]):
        out[i] = terms[i] + before * after


@flyc.jit
def spread(out: fx.Tensor, first: fx.Int32, lanes: fx.Constexpr[int]):
    terms = fx.Vector.from_elements([out.dtype(first + i) for i in range(lanes)])
    spread_kernel(fx.Int8(first), terms, fx.Int8(first), out).launch(grid=1, block=1)


@pytest.mark.parametrize(("dtype", "lanes"), [("int32", 32), ("int32", 33), ("float16", 128), ("float64", 40)])
def test_a_long_vector_has_an_alignment_that_hip_6_1_can_hold(gpus, dtype, lanes):
    out = DeviceArray(lanes, dtype, gpus[0])
    listing = spread.build(out, 3, lanes, arch=gpus[0].arch).assembly
    assert int(re.search(r"\.kernarg_segment_align: +(\d+)", listing)[1]) < 256
    spread(out, 3, lanes)
    assert out.numpy().tolist() == list(range(12, 12 + lanes))


@flyc.kernel
def say_kernel(x: fx.Pointer, wide: fx.Int64):
    fx.printf("{} {} {:x} at {}", -wide, fx.Uint64(-wide), wide, x)


@flyc.jit
def say(x: fx.Pointer, wide: fx.Int64):
    say_kernel(x, wide).launch(grid=1, block=1)


def test_printf_asks_for_64_bits_on_windows_too():
    """HIP hands the format to the host's `printf`, and a `long` has 32 bits there."""
    assert "%lld %llu %llx at 0x%llx" in say.build(np.zeros(1, np.int32), 1, arch="gfx1100").source_ir


def test_what_a_kernel_prints_reaches_a_pipe_at_once(gpus):
    """C's `puts` is there because the emulator flushes for itself, and HIP does not."""
    code = f"""if True:
        import ctypes, os, runpy, sys
        sys.path.append({str(Path(__file__).parents[1])!r})
        from flydsl import runtime
        x = runtime.DeviceArray(1, "int32", {gpus[0].index})
        runpy.run_path({__file__!r})["say"](x, 2**40 + 10)
        x.device.synchronize()
        ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).puts(b"%#x" % x.address)
        os._exit(0)
    """
    masks = {name: value for name, value in os.environ.items() if name.endswith(("_DEVICES", "_GFX_VERSION"))}
    library = selection.current().library.path
    done = stand_in.python("-c", code, FLYDSL_HIP_LIBRARY=library, PYTHONUNBUFFERED="", **masks)
    printed, address = done.stdout.splitlines()
    assert printed == f"-{2**40 + 10} {2**64 - 2**40 - 10} 1000000000a at {address}"
