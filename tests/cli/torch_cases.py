"""Programs for a GPU, which test_emulate.py runs under `flydsl emulate`."""

import copy
import io
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from flydsl.autotune import Config, autotune
from flydsl.runtime import LaunchError, arrays, devices, stream_handle
from flydsl.runtime.sanitizer import KernelFault, sanitize
from support import launchers

GPU = torch.device("cuda:0")


def add(tensor, amount, stream=None, count=None):
    """Launch a kernel that is given only an address."""
    device = devices.choose([], stream)
    slots = [tensor.data_ptr(), count or tensor.numel(), amount, stream_handle(stream)]
    launchers.adder(device.arch).run(device, slots)


def integers(count=4):
    return torch.zeros(count, dtype=torch.int32, device="cuda")


def test_the_device_is_the_emulated_one():
    properties = torch.cuda.get_device_properties(integers().device)
    assert (torch.cuda.is_available(), torch.cuda.device_count(), torch.cuda.current_device()) == (True, 2, 0)
    assert (properties.gcnArchName, properties.warp_size, torch.cuda.get_device_capability()) == (
        "gfx1100",
        32,
        (11, 0),
    )
    assert properties.multi_processor_count > 0
    assert torch.cuda.get_device_name() == devices.emulator().name
    assert torch.version.hip
    with pytest.raises(RuntimeError, match=r"there is no cuda:2.*--gpus 3"):
        torch.zeros(1, device="cuda:2")


def test_a_tensor_stays_on_its_gpu(tmp_path):
    first = integers()
    second = first.to("cuda:1")
    torch.save(second, tmp_path / "second.pt")
    derived = [second + 1, second[1:], torch.empty_like(second), first.to(second), torch.load(tmp_path / "second.pt")]
    assert [str(each.device) for each in derived] == ["cuda:1"] * 5
    second += 1
    assert (first.tolist(), first.get_device(), second.cuda().get_device()) == ([0] * 4, 0, 0)
    assert second.to(1) is second


def test_a_tuners_own_timer_runs_on_the_calls_stream(tmp_path, monkeypatch):
    monkeypatch.setenv("FLYDSL_AUTOTUNE_CACHE_DIR", str(tmp_path))
    stream, seen = torch.cuda.Stream(), []

    def timer(call, warmup, rep):
        seen.append(torch.cuda.current_stream())
        return 1.0

    autotune([Config(n=1), Config(n=2)], key=[], do_bench=timer)(lambda n, stream: None)(stream=stream.cuda_stream)
    assert seen == [stream, stream]
    assert torch.cuda.current_stream() == torch.cuda.default_stream()


def test_each_gpu_has_a_current_stream():
    with torch.cuda.device(1):
        assert (integers().get_device(), torch.cuda.current_device()) == (1, 1)
        stream = torch.cuda.Stream()
    assert (stream.device.index, torch.cuda.current_device()) == (1, 0)
    with torch.cuda.stream(stream):
        assert (torch.cuda.current_stream(), torch.cuda.current_device()) == (stream, 1)
        assert torch.cuda.current_stream(0) == torch.cuda.default_stream(0) != torch.cuda.default_stream(1)
    assert (torch.cuda.current_stream(1), torch.cuda.current_device()) == (torch.cuda.default_stream(1), 0)


@pytest.mark.parametrize(
    "make",
    [
        lambda host: host.cuda(),
        lambda host: host.to(0),
        lambda host: host.to("cuda", torch.float16, non_blocking=True),
        lambda host: host.to(device=torch.device(0)),
        lambda host: host.to(tensor=integers()).to(torch.int32, False, True),
        lambda host: host.type_as(integers()),
        lambda host: host.pin_memory().cuda(non_blocking=True),
        lambda host: torch.as_tensor(host.numpy(), device="cuda"),
        lambda host: torch.tensor(host.tolist(), device=0),
        lambda host: torch.empty_like(host, device="cuda").copy_(host),
        lambda host: torch.cat([host.cuda()[:1], host.cuda()[1:]]).sort().values.view(2, 2).half(),
        lambda host: copy.deepcopy(host.cuda()),
    ],
)
def test_a_tensor_on_the_gpu_is_a_copy(make):
    host = torch.arange(4.0)
    tensor = make(host)
    assert (tensor.device, tensor.is_cuda, tensor.is_cpu, tensor.get_device()) == (GPU, True, False, 0)
    back = tensor.cpu()
    tensor.zero_()
    assert back.flatten().tolist() == host.tolist() == [0, 1, 2, 3]
    assert back.device == host.device == torch.device("cpu")


def test_host_tensors_stay_on_the_host():
    tensor = integers()
    assert tensor.cuda() is tensor.to(GPU) is tensor
    for host in (torch.ones(4).copy_(tensor), torch.ones(4).view_as(tensor), torch.zeros_like(tensor, device="cpu")):
        assert not host.is_cuda
    assert tensor.to("meta").is_meta
    with pytest.raises(TypeError, match=r"with `\.cpu\(\)`"):
        np.asarray(tensor)


def test_a_product_of_narrow_matrices_is_rounded_once():
    a, b = (torch.randint(-9, 9, (40, 40), generator=torch.Generator().manual_seed(seed)) for seed in (0, 1))
    product = a.cuda().bfloat16() @ b.cuda().bfloat16()
    torch.testing.assert_close(product, (a @ b).cuda().bfloat16(), rtol=0, atol=0)


def test_a_default_device():
    with torch.device("cuda"):
        assert torch.ones(2).is_cuda
        assert not torch.ones(2, device="cpu").is_cuda
    torch.set_default_device("cuda")
    try:
        assert torch.randn(2).is_cuda
        assert torch.get_default_device() == GPU
    finally:
        torch.set_default_device(None)
    assert not torch.ones(2).is_cuda


def test_seeds_and_generators():
    def draw():
        torch.cuda.manual_seed_all(3)
        generator = torch.Generator(device="cuda").manual_seed(4)
        assert isinstance(generator, torch.Generator)
        return torch.rand(3, device="cuda").tolist(), torch.rand(3, device="cuda", generator=generator).tolist()

    assert draw() == draw()


def test_saving_and_loading():
    file = io.BytesIO()
    torch.save([integers(), torch.ones(1)], file)
    for location, expected in ((None, [True, False]), ("cpu", [False, False]), ("cuda", [True, True])):
        file.seek(0)
        assert [tensor.is_cuda for tensor in torch.load(file, map_location=location)] == expected


def test_training_with_a_custom_backward():
    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, gradient):
            assert gradient.is_cuda
            return gradient * torch.full((), 2.0, device=gradient.device)

    layer = torch.nn.Linear(3, 1).to("cuda")
    before = layer.weight.detach().clone()
    with torch.autocast("cuda"):
        result = layer(torch.ones(3, device="cuda"))
    assert result.dtype == torch.float16
    Twice.apply(result).sum().backward()
    torch.optim.SGD(layer.parameters(), lr=1).step()
    torch.testing.assert_close(layer.weight.detach(), before - 2)


def _device_name():
    return str(torch.zeros(1, device="cuda").device)


def test_threads_and_spawned_processes_have_the_gpu():
    with ThreadPoolExecutor(1) as threads:
        assert threads.submit(_device_name).result() == "cuda:0"
    with multiprocessing.get_context("spawn").Pool(1) as processes:
        assert processes.apply(eval, ["str(__import__('torch').zeros(1).cuda().device)"]) == "cuda:0"


def test_streams_and_events():
    stream, start, end = torch.cuda.Stream(), torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    with pytest.raises(ValueError, match="must be recorded"):
        start.elapsed_time(end)
    with torch.cuda.device(0), torch.cuda.stream(stream):
        start.record()
        assert torch.cuda.current_stream() == stream != torch.cuda.default_stream()
        end.record()
    torch.cuda.current_stream().wait_stream(stream)
    torch.cuda.synchronize()
    assert torch.cuda.current_stream().cuda_stream == 0
    assert start.elapsed_time(end) == -end.elapsed_time(start) > 0


def test_what_is_not_imitated_says_so():
    with pytest.raises(NotImplementedError, match="`flydsl emulate` does not imitate it"):
        torch.cuda.current_blas_handle()


def test_a_graph_of_torch_operations():
    x, graph = integers(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        assert torch.cuda.is_current_stream_capturing()
        x += 1
        y = (x * 10)[1:]
        picked = x[x.long() - 5]  # out of range until the replay
        for forbidden in (torch.cuda.synchronize, x.sum().item, x.nonzero):
            with pytest.raises(RuntimeError, match="not permitted while a stream is being captured"):
                forbidden()
    assert x.tolist() == [0] * 4
    x.fill_(4)
    graph.replay()
    graph.replay()
    assert (x.tolist(), y.tolist(), picked.tolist()) == ([6] * 4, [60] * 3, [6] * 4)


def test_a_kernel_reaches_a_tensor_through_its_address():
    x = integers(100)
    add(x[10:], 7)
    assert x.tolist() == [0] * 10 + [7] * 90
    x.resize_(5000).zero_()
    add(x, 1)
    assert x.sum() == 5000


def test_a_kernel_cannot_reach_beyond_a_tensor_or_a_freed_one():
    with pytest.raises(KernelFault, match="A write of 4 bytes"):
        add(integers(100), 1, count=101)
    address, device = integers(100).data_ptr(), devices.emulator()
    with pytest.raises(KernelFault, match="A write of 4 bytes"):
        launchers.adder(device.arch).run(device, [address, 100, 1, 0])


def test_under_the_sanitizer_an_array_argument_opens_only_its_own_elements():
    x, device = integers(100), devices.emulator()
    view = arrays.describe(x[:50], "x")
    assert devices.choose([view], torch.cuda.Stream()) is device
    launchers.adder(device.arch).run(device, [view.address, 51, 1, 0], [view])
    with sanitize(), pytest.raises(KernelFault, match=r"`x\[50\]`"):
        launchers.adder(device.arch).run(device, [view.address, 51, 1, 0], [view])


def test_a_graph_captures_the_launches_on_its_streams():
    x, graph, joined = integers(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.graph(graph):
        add(x, 1, torch.cuda.current_stream())
        x *= 2
        joined.wait_stream(torch.cuda.current_stream())
        add(x, 10, joined)
        add(x, 100)  # the null stream is not being captured
    assert x[0] == 100
    graph.replay()
    assert x[0] == 212


def test_a_launcher_that_is_half_captured_is_refused():
    body = launchers.launch(stream="%s") + launchers.launch()
    program = launchers.executable("%s: i64", body, launchers.taking())
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(LaunchError, match="and one that is not"):
        program.run(devices.emulator(), [torch.cuda.current_stream().cuda_stream])


def test_the_profiler_sees_work_on_the_device():
    x = integers()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA], acc_events=True) as profile:
        add(x, 1)
        x.neg()
        torch.ones(1).abs()
    on_device = [event for event in profile.key_averages() if event.self_device_time_total > 0]
    assert sorted(event.key for event in on_device) == ["emulated add", "emulated neg"]


def test_fake_tensors_stay_on_their_gpu_and_have_gradients():
    with FakeTensorMode() as mode:
        made = torch.ones(4, device="cuda:1", requires_grad=True)
        (2 * made).sum().backward()
        on_host = torch.ones(1)
    converted = mode.from_tensor(integers())
    assert [str(each.device) for each in (made, made[1:], converted, on_host)] == ["cuda:1", "cuda:1", "cuda:0", "cpu"]
    assert made.grad.shape == (4,)


def test_opcheck_traces_an_operator_and_finds_a_wrong_shape():
    @torch.library.custom_op("cases::twice", mutates_args=(), device_types="cuda")
    def twice(x: torch.Tensor) -> torch.Tensor:
        return 2 * x

    def result(x):
        assert x.is_cuda
        return torch.empty(x.shape, device=x.device)

    twice.register_fake(result)
    twice.register_autograd(lambda ctx, gradient: twice(gradient))
    x = torch.randn(4, device="cuda", requires_grad=True)
    assert torch.library.opcheck(twice, (x,))["test_aot_dispatch_dynamic"] == "SUCCESS"
    twice.register_fake(lambda x: x.new_empty(3, 3))
    with pytest.raises(Exception, match=r"Shapes .* are not equal"):
        torch.library.opcheck(twice, (x,))
