"""A call that the runtime library takes must launch just what Python's long way would."""

import copy
import gc
import random
import sys
import weakref
from typing import NamedTuple

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl import runtime
from flydsl.runtime import DeviceArray, arrays
from support import stand_in


class OnGpu:
    """An array that claims any layout. Nothing reads it."""

    __dlpack__ = None

    def __init__(self, shape, strides, dtype="float32", address=4096, gpu=0):
        self.facts = (address, dtype, tuple(shape), tuple(strides), gpu)

    def _describe_array(self, name):
        span = arrays.elements_spanned(*self.facts[2:4]) * np.dtype(self.facts[1]).itemsize
        return arrays.ArrayView(name, *self.facts, False, span)


@flyc.kernel
def four(a: fx.Int64, b: fx.Int64, c: fx.Int64, d: fx.Int64):
    pass


def tell(*values, stream=None):
    four(*(fx.Int64(each) for each in (*values, 0, 0, 0)[:4])).launch(grid=1, block=1, stream=stream)


@pytest.fixture
def launched(use_hip, idle_hip):
    use_hip(idle_hip)
    with stand_in.observed(idle_hip, 4) as launches:
        yield launches


def agree(launcher, launched, calls):
    """Make each call on a launcher that has learnt from those before, and on a copy that has no native path."""
    for arguments in calls:
        outcomes = []
        for each in (launcher, copy.copy(launcher)):
            try:
                outcomes.append(each(*arguments) or launched.pop())
            except (TypeError, ValueError, OverflowError) as error:
                outcomes.append(type(error))
        assert outcomes[0] == outcomes[1], [getattr(each, "facts", each) for each in arguments]


def test_layouts_of_every_class(launched, long_calls):
    @flyc.jit
    def launch(x: fx.Tensor):
        entries = (*x.shape.unpack(), *x.stride.unpack())
        kinds = sum((0 if isinstance(each, int) else each.width // 32) * 4**i for i, each in enumerate(entries))
        tell(kinds, entries[0] + entries[1] * 7, *entries[2:])

    rng, sizes, steps = random.Random(0), [0, 1, 2, 5, 64, 2**15, 2**16, 2**31], [0, 1, 1, 1, 2, 64, -3, 2**17]
    calls = [(OnGpu(rng.choices(sizes, k=2), rng.choices(steps, k=2)),) for _ in range(150)]
    calls += [(OnGpu((2, 2), (2, 1), **change),) for change in ({"dtype": "int8"}, {"address": 2}, {"gpu": 1})]
    agree(launch, launched, calls)
    long_calls.clear()
    for rows in range(1, 40):
        launch(OnGpu((rows * 100, 64 + rows), (200 + rows, 1)))
    assert len(long_calls) <= 1


def test_marks(launched, long_calls):
    @flyc.jit
    def launch(x: fx.Tensor):
        tell(*x.shape.unpack(), isinstance(x.shape.unpack()[0], int))

    def marked(rows, columns=8, divisibility=4):
        return (flyc.from_dlpack(OnGpu((rows, columns), (8, 1))).mark_shape_dynamic(0, divisibility),)

    static = (flyc.from_dlpack(OnGpu((4, 8), (8, 1))),)
    agree(launch, launched, [marked(4), marked(6), marked(4, 7), static, marked(6, 8, 2), marked(4)])
    long_calls.clear()
    launch(*marked(400))
    assert (long_calls, launched[-1].arguments) == ([], (400, 8, 0, 0))


NUMBERS = [0, 1, -1, 255, 256, 2**31 - 1, 2**31, -(2**31) - 1, 2**32, 2**63, 2.0, 0.1, -0.0, True, None]
NUMBERS += [np.int16(3), np.int64(2**40), np.float32(1.5), fx.Int32(5), fx.Int32(6), fx.Float32(2.5), fx.Int64(-7)]


@pytest.mark.parametrize("annotation", [None, fx.Int32, fx.Uint8, fx.Int64, fx.Float16, fx.Float32, fx.Boolean, float])
def test_numbers_of_every_kind(launched, annotation):
    @flyc.jit
    def launch(x: annotation):
        if fx.const_expr(x is not None):
            tell(fx.Float32(x).bitcast(fx.Int32) if type(x).is_float else x, x.width)
        else:
            tell(-1)

    agree(launch, launched, [(each,) for each in NUMBERS * 2])


def test_constants(launched):
    @flyc.jit
    def launch(x: fx.Constexpr):
        tell(sum(map(ord, repr(x))))

    values = [1, 1.0, True, 0.0, -0.0, "1", (1,), [1], (1.0,), {"a": 1}, {"a": True}, None, fx.Int32, fx.Int32(1)]
    agree(launch, launched, [(each,) for each in values * 2])
    assert launch.trace_count == len(values)


@fx.struct
class Range:
    start: fx.Int32
    stop: fx.Int64


class Pair(NamedTuple):
    first: object
    second: object


def test_groups_pointers_and_keywords(launched, long_calls):
    @flyc.jit
    def launch(span: Range, pair, *more, pointer: fx.Pointer, last: fx.Int32 = 9):
        tell(span.start + span.stop, pair.second + more[0], fx.ptrtoint(pointer), last)

    for n in (1, 2, 3):
        launch(Range(n, 10), Pair(None, n), 20, pointer=flyc.from_c_void_p(fx.Int8, 64 * n))
        launch(Range(n, 10), Pair(None, n), 20, last=n, pointer=OnGpu((n,), (1,), address=64 * n))
        assert [each.arguments for each in launched[-2:]] == [(10 + n, 20 + n, 64 * n, last) for last in (9, n)]
    assert len(long_calls) == 2


def test_a_stream_in_any_form_is_launched_on(launched):
    @flyc.jit
    def launch(x: fx.Tensor, stream: fx.Stream = fx.Stream(None)):
        tell(0, stream=stream)

    x, own = DeviceArray(4, np.float32), runtime.Stream()
    forms = [(), (None,), (0x7700,), (0x8800,), (fx.Stream(0x9900),), (own,), (fx.Stream(own),)]
    for form in forms * 2:
        launch(x, *form)
    assert [each.stream for each in launched] == [0, 0, 0x7700, 0x8800, 0x9900, own.handle, own.handle] * 2
    assert launch.trace_count == 1


def test_a_launcher_that_has_run_is_still_part_of_a_traced_caller(launched):
    @flyc.jit
    def inner(n: fx.Int32):
        tell(n)

    @flyc.jit
    def outer():
        inner(5)

    inner(5)
    outer.build(arch="gfx1100")
    assert len(launched) == 1


class Scaler:
    factor = 3

    @flyc.jit
    def __call__(self, n: fx.Int32):
        tell(n * self.factor)


def test_a_compiled_method_takes_the_native_path_and_stays_as_it_was_compiled(launched, long_calls):
    scaler = Scaler()
    compiled = flyc.compile(scaler.__call__, 1)
    scaler.factor = 5
    for n in (2, 3, 4):
        compiled(n)
    scaler(4)
    assert [each.arguments[0] for each in launched] == [3, 6, 9, 12, 20]
    assert len(long_calls) == 3


def test_the_target_is_the_gpus_and_never_a_guess(launched, monkeypatch):
    @flyc.jit
    def launch(x: fx.Tensor):
        tell(runtime.devices.default_target().family.wave_size)

    monkeypatch.setenv("FLYDSL_GPU_ARCH", "gfx942")
    launch(OnGpu((1,), (1,)))
    assert launched[0].arguments[0] == 32
    with pytest.raises(runtime.DeviceError, match=r"gfx803\) is not supported"):
        launch(OnGpu((1,), (1,), gpu=2))


def test_a_million_launches_keep_nothing(use_hip, idle_hip):
    @flyc.jit
    def launch(x: fx.Tensor, n: fx.Int32):
        tell(n)

    use_hip(idle_hip)
    x = DeviceArray(4, np.float32)
    launch(x, 0)
    gc.collect()
    before, alive = (sys.getallocatedblocks(), sys.getrefcount(x)), weakref.ref(x)
    for n in range(1_000_000):
        launch(x, n)
    assert sys.getallocatedblocks() - before[0] < 1000 and sys.getrefcount(x) == before[1]
    del x
    assert alive() is None


def test_a_wrapper_with_a_tensors_accessors(launched, long_calls, monkeypatch):
    class Wrapper:
        def __init__(self, rows, address=4096, dtype="float32"):
            self.shape, self.dtype, self.device = (rows, 8), np.dtype(dtype), "cuda:0"
            self.data_ptr, self.stride = lambda: address, lambda: (16, 1)

    @flyc.jit
    def launch(x: fx.Tensor):
        tell(x.shape.unpack()[0], fx.ptrtoint(fx.get_iter(x)), x.dtype.width)

    monkeypatch.setattr(arrays, "_require_rocm", lambda name: None)
    agree(launch, launched, [(Wrapper(2),), (Wrapper(3, 8192),), (Wrapper(3, 2),), (Wrapper(3, dtype="int8"),)])
    long_calls.clear()
    launch(Wrapper(9, 64))
    assert not long_calls
    assert list(launched.pop()[-1][:3]) == [9, 64, 32]
