"""The way that a call takes to a GPU. The HIP library is a copy of the emulator, or with `--gpu` the machine's own."""

import ctypes
import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl import runtime
from flydsl.runtime import DeviceArray, DeviceError, Event, LaunchError, Stream, arrays, devices, native, selection
from support import gpu as gpu_tests
from support import launchers, stand_in

SHOWN = "gfx1036,gfx1201,gfx942:sramecc+:xnack-"  # integrated graphics first


@pytest.fixture(scope="session")
def emulated_hip(tmp_path_factory):
    return stand_in.emulator_copy(tmp_path_factory.mktemp("hip") / "several", SHOWN)


@pytest.fixture
def gpus(request, use_hip):
    if request.config.getoption("--gpu"):
        return gpu_tests.supported()
    return use_hip(request.getfixturevalue("emulated_hip"))


@pytest.fixture
def emulated_gpus(use_hip, emulated_hip):
    """For mistakes that would end the process on a real GPU."""
    return use_hip(emulated_hip)


def raw_hip():
    return ctypes.CDLL(str(selection.current().library.path))


def add(array, amount, stream=None, count=None):
    view = arrays.describe(array, "x")
    device = devices.choose([view], stream)
    slots = [view.address, count or view.shape[0], amount, runtime.stream_handle(stream)]
    launchers.adder(device.arch).run(device, slots, [view])


def test_each_gpu_reports_its_own_architecture(emulated_gpus):
    assert [gpu.target.arch for gpu in emulated_gpus] == ["gfx1036", "gfx1201", "gfx942"]
    assert emulated_gpus[2].target_id == "gfx942:sramecc+:xnack-"


def test_each_gpu_runs_its_own_code_whichever_is_current(gpus):
    for gpu in reversed(gpus):
        x = DeviceArray.from_numpy(np.arange(100, dtype=np.int32), gpu)
        add(x, 5)
        assert x.numpy().tolist() == list(range(5, 105))
        assert devices.current_gpu() is gpus[0]


def test_streams_events_and_raw_handles(gpus):
    gpu = gpus[-1]
    x, first, second = DeviceArray(70, np.int32, gpu), Stream(gpu), Stream(gpu)
    start = Event(gpu).record(first)
    add(x, 1, first)
    second.wait(Event(gpu).record(first))
    add(x, 2, second.handle)
    assert start.elapsed_time(Event(gpu).record(second)) >= 0
    assert x.numpy().tolist() == [3] * 70
    assert devices.choose([], second.handle) is gpu


def test_threads_launch_on_all_gpus_at_once(gpus):
    programs = {gpu: launchers.adder(gpu.arch) for gpu in gpus}  # shared, and not yet loaded

    def work(number):
        gpu = gpus[number % len(gpus)]
        x, stream = DeviceArray(65, np.int32, gpu), Stream(gpu)
        for _ in range(20):
            programs[gpu].run(gpu, [x.address, 65, number, stream.handle])
        return set(x.numpy().tolist())

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(12))) == [{20 * number} for number in range(12)]


def test_a_captured_launch_outlives_its_executable(gpus):
    library, pointer = raw_hip(), ctypes.c_void_p
    x, stream, graph, runnable = DeviceArray(10, np.int32, 0), Stream(0), pointer(), pointer()
    program = launchers.adder(gpus[0].arch)
    program.load(gpus[0])
    assert library.hipStreamBeginCapture(pointer(stream.handle), 0) == 0  # the strictest mode
    program.run(gpus[0], [x.address, 10, 4, stream.handle])
    del program
    assert library.hipStreamEndCapture(pointer(stream.handle), ctypes.byref(graph)) == 0
    assert not x.numpy().any()
    assert library.hipGraphInstantiate(ctypes.byref(runnable), graph, None, None, ctypes.c_size_t(0)) == 0
    for _ in range(2):
        assert library.hipGraphLaunch(runnable, pointer(stream.handle)) == 0
    assert x.numpy().tolist() == [8] * 10


@flyc.kernel
def scale_kernel(x: fx.Tensor, factor: fx.Float32):
    row, column = fx.block_idx.x, fx.thread_idx.x
    x[row, column] = x[row, column] * factor


@flyc.jit
def scale(x: fx.Tensor, factor: fx.Float32, stream: fx.Stream = fx.Stream(None)):
    rows, columns = x.shape.unpack()
    scale_kernel(x, factor).launch(grid=(rows, 1, 1), block=(columns, 1, 1), stream=stream)


def test_one_launcher_serves_every_gpu_and_the_emulator(gpus):
    for device in [*gpus, devices.emulator("gfx942")] * 2:
        for shape in ((3, 5), (7, 40)):
            x, stream = DeviceArray.from_numpy(np.ones(shape, np.float32), device), Stream(device)
            scale(x, 2.0, stream=stream)
            scale(x, 1.5, stream=stream)
            np.testing.assert_array_equal(x.numpy(), np.full(shape, 3))
    with pytest.raises(LaunchError, match=r"(?s)test_gpu_path\.py:\d+.*grid x is 0"):
        scale(DeviceArray((0, 5), np.float32, 0), 2.0, stream=Stream(0))


def test_torch_tensors_and_streams_take_the_gpu_path():
    """With no ROCm build of torch at hand, its tensors only claim to be on GPU 0, and the runtime believes them."""
    pytest.importorskip("torch")
    code = f"""
        import runpy, torch
        from flydsl import runtime
        from flydsl.emulate import torch_cuda
        from flydsl.runtime import arrays, executable
        torch_cuda.install()
        arrays.decorate_torch_reader(lambda read: read)
        executable.EMULATION_WRAPPERS[:] = [lambda *_: sys.exit("the call went to the emulator")]
        scale = runpy.run_path({__file__!r})["scale"]
        ours = runtime.Stream(0)
        x, stream = torch.ones(4, 6, device="cuda"), torch.cuda.ExternalStream(ours.handle)
        for part in (x, x[1:, 2:], x[3:, :1]):
            scale(part, 2.0, stream=stream)
        ours.synchronize()
        answer = x[[0, 1, 3], :3].tolist()
    """
    variables = {"FLYDSL_HIP_LIBRARY": native.library_path("emulator"), "FLYDSL_EMULATOR_DEVICES": "gfx1100"}
    assert stand_in.evaluate(code, **variables) == [[2, 2, 2], [2, 2, 4], [4, 2, 4]]


def test_a_raw_stream_of_another_gpu_is_explained(emulated_gpus):
    x, stream = DeviceArray(1, np.int32, 1), Stream(2)
    with pytest.raises(
        DeviceError, match=r"kernel `add` on device 1 .*\(400\).* The stream must belong to that device"
    ):
        add(x, 1, stream.handle)
    assert (raw_hip().hipGetLastError(), x.numpy()[0]) == (0, 0)  # or torch would take the error for its own


def test_a_fault_is_raised_by_the_next_wait(emulated_gpus):
    x = DeviceArray(64, np.int32, 1)
    with pytest.raises(DeviceError, match="hipErrorIllegalAddress"):
        add(x, 1, count=100_000)
        runtime.synchronize(1)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "complex128"])
def test_arrays_go_there_and_back(gpus, dtype):
    host = (np.arange(24).reshape(2, 3, 4) % 5).astype(dtype).transpose(2, 0, 1)
    for device in (gpus[0], devices.emulator("gfx942")):
        np.testing.assert_array_equal(np.asarray(DeviceArray.from_numpy(host, device)), host, strict=True)
        np.testing.assert_array_equal(DeviceArray((0, 2), dtype, device).numpy(), np.zeros((0, 2), dtype), strict=True)
        assert DeviceArray((), dtype, device).numpy() == 0


def test_dlpack_shares_the_memory_and_keeps_it(gpus):
    assert DeviceArray(1, "int8", gpus[-1]).__dlpack_device__() == (10, gpus[-1].index)
    x = DeviceArray.from_numpy(np.int32([1, 2, 3]), devices.emulator("gfx942"))
    seen = np.from_dlpack(x)
    add_on_emulator = launchers.adder("gfx942")
    add_on_emulator.run(x.device, [x.address, 3, 10, 0])
    del x
    gc.collect()
    assert seen.tolist() == [11, 12, 13]


def test_memory_is_given_back(emulated_gpus):
    x, attributes = DeviceArray(1, "int8", 0), (ctypes.c_int * 8)()
    address = ctypes.c_void_p(x.address)
    assert (raw_hip().hipPointerGetAttributes(attributes, address), attributes[0]) == (0, 2)
    del x
    assert (raw_hip().hipPointerGetAttributes(attributes, address), attributes[0]) == (0, 0)


def test_mistakes_with_arrays_and_events(gpus):
    x = DeviceArray(3, "float32", 0)
    for error, words, mistake in (
        (TypeError, "cannot hold object", lambda: DeviceArray(1, object, 0)),
        (ValueError, "no negative size", lambda: DeviceArray((2, -1), "int8", 0)),
        (DeviceError, rf"hipErrorOutOfMemory.*{2**60} bytes", lambda: DeviceArray(2**60, "int8", 0)),
        (TypeError, "device must be", lambda: DeviceArray(1, "int8", "cuda")),
        (ValueError, r"cannot copy float64\[3\] into", lambda: x.copy_from(np.zeros(3))),
        (TypeError, "cannot be copied or pickled", lambda: pickle.dumps(x)),
        (TypeError, "expected a flydsl.runtime.Event", lambda: Stream(0).wait(1)),
        (ValueError, "cannot be used on", lambda: Stream(0).wait(Event(devices.emulator("gfx942")))),
    ):
        with pytest.raises(error, match=words):
            mistake()
