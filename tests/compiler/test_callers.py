"""The ways in which frameworks call a launcher: with wrappers, fake tensors and views, and through the registry."""

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl import runtime
from flydsl.compiler import JitArgumentRegistry, protocol
from flydsl.runtime.sanitizer import KernelFault, sanitize

torch = pytest.importorskip("torch")


class Wrapper:
    def __init__(self, tensor):
        self.dtype, self.device, self.shape = tensor.dtype, tensor.device, tensor.shape
        self.data_ptr, self.stride = tensor.data_ptr, tensor.stride


@flyc.kernel
def double_kernel(source: fx.Tensor, out: fx.Tensor):
    out[fx.thread_idx.x] = source[fx.thread_idx.x] * 2


def doubling():
    @flyc.jit
    def double(source: fx.Tensor, out: fx.Tensor):
        double_kernel(source, out).launch(grid=1, block=4)

    return double


@pytest.mark.parametrize("mark", [lambda x: x, flyc.from_torch_tensor, JitArgumentRegistry.get(torch.Tensor)[0]])
def test_a_wrapper_serves_as_its_tensor(mark):
    source, out = torch.arange(9, dtype=torch.int32)[1::2], torch.zeros(4, dtype=torch.int32)
    compiled = flyc.compile(doubling(), mark(Wrapper(source)), out)
    assert out.tolist() == [2, 6, 10, 14]
    compiled(Wrapper(source + 1), Wrapper(out))
    assert out.tolist() == [4, 8, 12, 16]


def test_a_wrapper_must_say_where_its_tensor_is():
    wrapper = Wrapper(torch.zeros(4))
    del wrapper.device
    with pytest.raises(ValueError, match="`source`, a Wrapper, has the device ''"):
        doubling()(wrapper, torch.zeros(4))


def fakes(device):
    if device == "meta":
        return torch.empty(4, device="meta")
    with torch._subclasses.FakeTensorMode():
        return torch.empty_strided((4,), (1,), device=device)


@pytest.mark.parametrize("device", ["cpu", "cuda", "meta"])
@pytest.mark.parametrize("wrap", [lambda x: x, Wrapper, lambda x: flyc.from_torch_tensor(x).mark_layout_dynamic()])
def test_tensors_without_memory_compile_what_real_ones_then_run(monkeypatch, device, wrap):
    launcher, out = doubling(), torch.zeros(4)
    with monkeypatch.context() as patch:
        patch.setenv("COMPILE_ONLY", "1")
        assert flyc.compile(launcher, wrap(fakes(device)), wrap(fakes(device))) is None
    monkeypatch.setenv("FLYDSL_RUNTIME_RUN_ONLY", "1")
    launcher(torch.ones(4), out)
    assert out.tolist() == [2] * 4


def test_a_fake_tensor_can_be_built_for_but_not_run():
    assert doubling().build(fakes("cpu"), fakes("cpu"), arch="gfx942").code_object
    with pytest.raises(ValueError, match=r"`source` is a fake tensor.*COMPILE_ONLY=1"):
        doubling()(flyc.from_torch_tensor(fakes("cpu")), torch.zeros(4))


def test_the_registry_knows_what_launchers_take():
    given = (True, 1, 1.0, np.zeros(1), torch.nn.Parameter(torch.zeros(1)), "text")
    wrappers, received = zip(*(JitArgumentRegistry.get(type(each)) for each in given), strict=True)
    assert received == (fx.Boolean, fx.Int32, fx.Float32, fx.Tensor, fx.Tensor, None)
    assert tuple(map(JitArgumentRegistry.get_dsl_type, wrappers[:-1])) == received[:-1]
    assert JitArgumentRegistry.get(torch.cuda.Stream) == (fx.Stream, fx.Stream)
    assert JitArgumentRegistry.get_dsl_type(type(flyc.from_c_void_p(fx.Int8, 0))) is fx.Pointer


def test_signatures_differ_where_the_code_does():
    wrap, matrix = JitArgumentRegistry.get(torch.Tensor)[0], torch.zeros(2, 8)
    distinct = [
        *map(wrap, (matrix, matrix.half(), matrix.flatten(), matrix.t())),
        *map(flyc.from_torch_tensor, (matrix, matrix[:1])),
        wrap(matrix, use_32bit_stride=True),
        *(flyc.from_c_void_p(dtype, 16) for dtype in (fx.Int8, fx.Int32)),
    ]
    alike = [wrap(torch.zeros(3, 5)), flyc.from_c_void_p(fx.Int8, 32)]
    assert len({*map(protocol.cache_signature, distinct + alike)}) == len(distinct)


class Table:
    """An argument of a library's own that holds a pointer, and crosses a branch."""

    def __init__(self, start):
        self.start = start

    def __get_ir_types__(self):
        return protocol.get_ir_types(self.start)

    def __c_abi_spec__(self):
        ((kind, fill),) = protocol.c_abi_spec(self.start)
        return [(kind, lambda table, slot: fill(table.start, slot))]

    def __extract_to_ir_values__(self):
        return [self.start]

    @classmethod
    def __construct_from_ir_values__(cls, values):
        return cls(fx.Pointer(values[0]))


def test_an_argument_of_a_librarys_own_may_hold_a_pointer():
    @flyc.kernel
    def look_up_kernel(table, out):
        if fx.thread_idx.x == 1:
            table = Table(table.start + 2)
        out[fx.thread_idx.x] = table.start[1]

    @flyc.jit
    def look_up(table, out: fx.Tensor):
        look_up_kernel(table, out).launch(grid=1, block=2)

    entries, out = np.array([5, 6, 7, 8]), np.zeros(2, np.int64)
    with runtime.shared(entries=entries):
        look_up(Table(flyc.from_c_void_p(fx.Int64, entries.ctypes.data)), out)
    assert out.tolist() == [6, 8]


@flyc.kernel
def poke_kernel(view: fx.Tensor, offset: fx.Int32):
    fx.ptr_store(fx.Int32(7), fx.get_iter(view) + offset)


@flyc.jit
def poke(view: fx.Tensor, offset: fx.Int32):
    poke_kernel(view, offset).launch(grid=1, block=1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.zeros((3, 4), np.int32),
        lambda: torch.zeros(3, 4, dtype=torch.int32),
        lambda: torch.zeros(3, 4, dtype=torch.int32).numpy(),
    ],
)
def test_a_view_reaches_its_allocation_but_for_the_sanitizer(make):
    rows = make()
    with sanitize(False):
        poke(rows[1], -4)
        poke(rows[1], 7)
        with pytest.raises(KernelFault, match=r"(?s)byte 48 of `view.base`, which has 48.*`view\[8\]`"):
            poke(rows[1], 8)
    assert rows.flatten().tolist() == [7, *[0] * 10, 7]
    with sanitize(), pytest.raises(KernelFault, match=r"`view\[4\]`"):
        poke(rows[1], 4)
