"""The library's calls that the runtime repeats. The GPU is a copy of the emulator, loaded as a HIP library."""

import contextlib
import ctypes
import dataclasses
import inspect
import math
import random
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from flydsl import kernels
from flydsl.kernels.calling import run, shortcuts
from flydsl.runtime import DeviceArray, arrays
from support import stand_in

torch = pytest.importorskip("torch")
F = torch.nn.functional
OPERATORS = pytest.importorskip("flydsl.kernels.torch_ops").OPERATORS
ARCH, F16 = "gfx1201", torch.float16


@pytest.fixture(scope="module")
def running_hip(tmp_path_factory):
    return stand_in.emulator_copy(tmp_path_factory.mktemp("hip") / "running", ARCH)


@pytest.fixture
def long_ways(monkeypatch):
    """The operations of the calls that Python has planned. Meanwhile every tensor counts as being on GPU 0."""
    seen, start, used = [], run.Call.__init__, set()
    extend = shortcuts.Shortcuts._form_to_extend
    monkeypatch.setattr(shortcuts.Shortcuts, "_form_to_extend", lambda *each: used.add(each[0]) or extend(*each))
    read = arrays._READERS["torch", "Tensor"]
    monkeypatch.setitem(arrays._READERS, ("torch", "Tensor"), lambda *each: dataclasses.replace(read(*each), gpu=0))
    monkeypatch.setattr(run.Call, "__init__", lambda *each: seen.append(each[1].name) or start(*each))
    arrays._reader.cache_clear()
    yield seen
    arrays._reader.cache_clear()
    for known in used:  # or they would take the host tensors of later tests to that GPU
        known.__init__(known._function, known._names, known._varying)


@pytest.fixture
def tensor(use_hip, running_hip, long_ways, monkeypatch):
    """Makes a random tensor in that GPU's memory, where `new_empty` then allocates too."""
    (gpu,), memory = use_hip(running_hip), []
    torch.manual_seed(0)

    def empty(shape, dtype):
        memory.append(DeviceArray(math.prod(shape) * dtype.itemsize + 16, "uint8", gpu))
        data = torch.frombuffer((ctypes.c_char * memory[-1].nbytes).from_address(memory[-1].address), dtype=torch.uint8)
        return data.fill_(255)[:-16].view(dtype).view(shape).detach()

    monkeypatch.setattr(torch.Tensor, "new_empty", lambda like, shape, dtype=None: empty(shape, dtype or like.dtype))
    return lambda *shape, dtype=F16: empty(shape, dtype).copy_(torch.randn(shape))


def assert_near(result, expected):
    torch.testing.assert_close(result.float(), expected, atol=2e-2, rtol=1e-2)


def dense(q, k, v):
    return F.scaled_dot_product_attention(q.float(), k.float(), v.float(), enable_gqa=True)


@pytest.mark.parametrize("way", ["lengths", "slice", "copy"])
def test_a_generation_plans_only_where_its_launches_change(tensor, long_ways, way):
    q, k, v = tensor(1, 2, 1, 64), tensor(1, 1, 800, 64), tensor(1, 1, 800, 64)
    lengths = [*range(2, 30, 3), *range(508, 516), *range(765, 772)]
    for n in lengths:
        cut = [each[:, :, :n] if way == "slice" else tensor(1, 1, n, 64).copy_(each[:, :, :n]) for each in (k, v)]
        result = kernels.attention(q, k, v, lengths=n) if way == "lengths" else kernels.attention(q, *cut)
        assert_near(result, dense(q, *cut))
    assert len(long_ways) <= 5


def test_appending_returns_both_results_and_checks_the_room(tensor, long_ways):
    q, k, v = tensor(1, 2, 1, 64), tensor(1, 1, 8, 64), tensor(1, 1, 8, 64)
    for n in range(8):
        new, version = tensor(1, 1, 1, 64), k._version
        result, lse = kernels.attention(q, k, v, new_k=new, new_v=new, lengths=n, return_lse=True)
        assert torch.equal(k[:, :, n : n + 1], new)
        assert k._version > version
        assert_near(result, dense(q, k[:, :, : n + 1], v[:, :, : n + 1]))
        assert_near(lse, (q.float() @ k[:, :, : n + 1].float().mT / 8).logsumexp(-1))
    assert len(long_ways) == 2
    with pytest.raises(ValueError, match="room for only 8"):
        kernels.attention(q, k, v, new_k=new, new_v=new, lengths=8, return_lse=True)


def view_of(tensor, rng, *shape):
    """Mostly contiguous, and else with padded rows, out of alignment, or transposed."""
    kind = rng.choice(["plain"] * 5 + ["padded", "skewed", "transposed"] * (len(shape) > 1))
    if kind == "transposed":
        return tensor(*shape[:-2], shape[-1], shape[-2]).mT
    start = {"plain": 0, "padded": 8, "skewed": 1}[kind]
    return tensor(*shape[:-1], start + shape[-1])[..., start:]


def softmax(make, size):
    x = make(size(), size(), 8 * size())
    return kernels.softmax, (x,), x.float().softmax(-1)


def rms_norm(make, size):
    x = make(size(), 8 * size())
    weight = make(x.shape[-1])
    return kernels.rms_norm, (x, weight), F.rms_norm(x.float(), weight.shape, weight.float(), 1e-6)


def layer_norm(make, size):
    x = make(size(), 8 * size())
    return kernels.layer_norm, (x, None, None, 0.5), F.layer_norm(x.float(), x.shape[-1:], eps=0.5)


def rope(make, size):
    x = make(size(), size(), 16 * size())
    cos, sin = (make(x.shape[1], x.shape[2] // 2) for _ in range(2))
    a, b = x.float().chunk(2, -1)
    return kernels.rope, (x, cos, sin), torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


def matmul(make, size):
    a = make(size(), 8 * size())
    b = make(a.shape[1], 8 * size())
    return kernels.matmul, (a, b), a.float() @ b.float()


def attention(make, size):
    q = make(2, 2, size(), 16)
    k = make(2, 1, size(), 16)
    return kernels.attention, (q, k, k), dense(q, k, k)


@pytest.mark.parametrize("problem", [softmax, rms_norm, layer_norm, rope, matmul, attention])
@pytest.mark.parametrize("has_out", [False, True])
def test_random_layouts(tensor, long_ways, problem, has_out):
    rng, calls = random.Random(0), 40

    def make(*shape):
        return view_of(tensor, rng, *shape)

    for _ in range(calls):
        function, arguments, expected = problem(make, lambda: rng.choice([1, *range(2, 8), *range(2, 8)]))
        out = {"out": make(*expected.shape)} if has_out else {}
        result = function(*arguments, **out)
        assert result is out.get("out", result)
        assert_near(result, expected)
    assert len(long_ways) < calls - 4


def test_the_operators_have_shortcuts_too(tensor, long_ways):
    for length in range(2, 8):
        q = tensor(1, 2, length, 16)
        result, _ = OPERATORS.attention_with_lse(q, q, q, window_left=-1, window_right=length + 1)
        assert_near(result, dense(q, q, q))
    assert len(long_ways) == 2


def test_a_product_that_shares_out_k(tensor, long_ways):
    for rows in range(2, 7):
        a, b = tensor(rows, 4096).mul_(0.1), tensor(16, 4096).T
        assert_near(kernels.matmul(a, b), a.float() @ b.float())
    assert len(long_ways) == 2
    assert kernels.describe(kernels.matmul, a, b).launches == 2


@pytest.mark.parametrize("problem", [softmax, rms_norm, layer_norm, attention])
def test_backward_passes_launch_what_they_would_the_long_way(use_hip, idle_hip, long_ways, monkeypatch, problem):
    use_hip(idle_hip)

    def grids():
        with stand_in.observed(idle_hip, 0) as launches:
            for size in range(2, 8):
                function, arguments, _ = problem(
                    lambda *shape: torch.ones(shape, dtype=F16, requires_grad=True), lambda: size
                )
                result = function(*arguments)
                result.backward(torch.ones_like(result))
        return launches

    with monkeypatch.context() as patch:
        patch.setattr(shortcuts.Shortcuts, "_form_to_extend", lambda *_: None)
        expected = grids()
    assert grids() == grids() == expected  # the very first call gets its case only in the second round
    long_ways.clear()
    assert (grids(), long_ways) == (expected, [])


def test_a_seed_that_is_drawn_is_not_repeated(tensor):
    q = DeviceArray.from_numpy(np.ones((1, 1, 16, 16), np.float16), 0)
    assert len({kernels.attention(q, q, q, dropout=0.5).numpy().tobytes() for _ in range(4)}) == 4


def test_device_arrays(tensor, long_ways):
    for rows in range(2, 7):
        x = torch.randn(rows, 24).half()
        result = kernels.softmax(DeviceArray.from_numpy(x.numpy(), 0))
        assert_near(torch.from_numpy(result.numpy()), x.float().softmax(-1))
    assert len(long_ways) == 2
    assert type(kernels.softmax(np.ones((2, 8), np.float16))) is np.ndarray


def learn(long_ways, call):
    for _ in range(3):
        long_ways.clear()
        call()
    assert not long_ways


def test_what_was_refused_is_still_refused(tensor, long_ways):
    memory = tensor(12, 16)
    x = memory[4:8]
    learn(long_ways, lambda: kernels.softmax(x, out=memory[8:]))
    kernels.softmax(x, out=memory[:4])
    assert not long_ways
    refused = {
        "lies in the memory": (memory[1:5], memory[7:11]),
        "must be \\(4, 16\\)": (memory[9:], tensor(4, 8)),
        "must not overlap": (memory[:1].expand(4, 16),),
        "has the dtype": (tensor(4, 16, dtype=torch.bfloat16),),
    }
    for message, outs in refused.items():
        for out in outs:
            with pytest.raises((TypeError, ValueError), match=message):
                kernels.softmax(x, out=out)


def test_torchs_modes_are_still_heard(tensor, long_ways):
    x = tensor(4, 16)
    learn(long_ways, lambda: kernels.softmax(x))
    with torch.autocast("cpu", F16), pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.Tensor, "to", lambda each, dtype: each.new_empty(each.shape, dtype).copy_(each))
        assert [kernels.softmax(x).dtype for _ in range(3)] == [torch.float32] * 3
    leaf = x.detach().requires_grad_()
    with torch.no_grad():
        learn(long_ways, lambda: kernels.softmax(leaf))
    assert kernels.softmax(leaf).grad_fn is not None
    with torch.autograd.forward_ad.dual_level() as level, pytest.raises(NotImplementedError, match="tangent"):
        kernels.softmax(torch._VF._make_dual(x, x, level=level))  # the public one first compiles TorchScript


def test_no_array_is_kept_and_the_cases_are_limited(tensor, long_ways, monkeypatch):
    x = tensor(4, 16)
    learn(long_ways, lambda: kernels.softmax(x))
    kept, x = weakref.ref(x), None
    assert kept() is None
    monkeypatch.setattr(shortcuts, "MOST_CASES", 1)
    for _ in range(12):
        kernels.softmax(tensor(1, 16))
    (form,) = inspect.getclosurevars(kernels.softmax).nonlocals["shortcuts"]._forms.values()
    assert len(form.fork.cases) == 1
    assert 2 < len(long_ways) < 12


def test_launches_and_allocations_are_on_the_calls_stream(use_hip, idle_hip, long_ways, monkeypatch):
    use_hip(idle_hip)
    current, allocations, new_empty = [0x100], [], torch.Tensor.new_empty

    @contextlib.contextmanager
    def on_stream(handle):
        current.append(handle)
        yield
        current.pop()

    cuda = SimpleNamespace(stream=on_stream, current_stream=lambda _: current[-1], ExternalStream=lambda each, _: each)
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", cuda.current_stream, raising=False)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(
        torch.Tensor, "new_empty", lambda *a, **k: allocations.append(current[-1]) or new_empty(*a, **k)
    )
    x, streams = torch.ones(4, 16), [0x100, 0x200, 0x300, 0x100, 0x400]
    with stand_in.observed(idle_hip, 0) as launches:
        for stream in streams:
            kernels.softmax(x, stream=stream)
            with on_stream(stream):
                kernels.softmax(x)
    assert [each.stream for each in launches] == allocations == [each for each in streams for _ in range(2)]
    assert len(long_ways) == 4
