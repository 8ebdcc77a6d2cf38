"""The native call path, judged by what reaches a HIP library."""

import ctypes
import gc
import struct
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from flydsl import runtime
from flydsl.runtime import DeviceArray, Stream, arrays, devices, dispatch
from flydsl.runtime.dispatch import Dispatcher, Pattern, Slot
from support import launchers, stand_in

MISSED = "missed"


class Bench:
    """A launcher whose three slots reach the kernel, and whose fourth is the stream."""

    def __init__(self, gpu, launches, grid=launchers.ONES):
        body = launchers.launch("%a: i64", "%b: i64", "%c: i64", grid=grid, stream="%s")
        self.program = launchers.executable("%a: i64, %b: i64, %c: i64, %s: i64", body, launchers.taking(*["i64"] * 3))
        self.gpu, self.launches = gpu, launches
        self.dispatcher = Dispatcher(lambda *args, **kwargs: MISSED)

    def pattern(self, slots, *args, **kwargs):
        return Pattern(self.program, self.gpu, [*slots, 0, 0, 0, 0][:4], args, kwargs)

    def learn(self, describe, slots, *args):
        pattern = self.pattern(slots, *args)
        describe(*(pattern[index] for index in range(len(args))))
        self.dispatcher.add(pattern)

    def __call__(self, *args, **kwargs):
        self.launches.clear()
        outcome = self.dispatcher.call(*args, **kwargs)
        assert (outcome, len(self.launches)) in ((MISSED, 0), (None, 1))
        return outcome or self.launches[0].arguments


@pytest.fixture
def bench(use_hip, idle_hip):
    with stand_in.observed(idle_hip, 3) as launches:
        yield Bench(use_hip(idle_hip)[0], launches)


def test_integers_go_to_their_slots_within_their_bounds(bench):
    def describe(a, b):
        a.integer(Slot(2, low=-8, high=64, multiple_of=4))
        b.integer(Slot(0))

    bench.learn(describe, [1, 77, 4], 4, 1)
    assert bench(64, -1) == (2**64 - 1, 77, 64)
    assert bench(np.int8(-8), 5) == (5, 77, 2**64 - 8)
    for wrong in ((68, 0), (-12, 0), (6, 0), (4.0, 0), (4, "1"), (4, 2**63), (4,), (4, 1, 1)):
        assert bench(*wrong) == MISSED


@pytest.mark.parametrize("kind", ["f16", "f32", "f64"])
def test_floats_are_rounded_as_numpy_rounds_them(bench, kind):
    bench.learn(lambda x: x.real(0, kind), [], 0.0)
    for value in (0.1, -1.0, -0.0, 3, 1e-7, float("inf")):
        assert struct.pack("<Q", bench(value)[0]) == np.array(value, f"float{kind[1:]}").tobytes().ljust(8, b"\0")
    assert bench("1") == MISSED


CONSTANTS = [1, 1.0, True, 0.0, -0.0, 2**70, "1", b"1", None, (1, 2), (True, 2), [1, 2], (1, (2,)), (1,), len]


def test_constants_match_only_themselves(bench):
    for number, constant in enumerate(CONSTANTS):
        assert bench(constant) == MISSED
        bench.learn(lambda value: value.constant(), [number], constant)
    assert [bench(constant)[0] for constant in CONSTANTS] == list(range(len(CONSTANTS)))
    assert bench(int(str(2**70)))[0] == CONSTANTS.index(2**70)


def test_keywords_must_be_the_same(bench):
    pattern = bench.pattern([1, 2, 3], 1, b=2, c=3)
    for index, key in enumerate((0, "b", "c")):
        pattern[key].integer(Slot(index))
    bench.dispatcher.add(pattern)
    assert bench(4, b=5, c=6) == bench(4, **{"b": 5, "c": 6}) == (4, 5, 6)  # noqa: PIE804
    assert bench(4, c=6, b=5) == bench(4, 5, c=6) == bench(4, b=5) == bench(4) == MISSED


def test_the_fallback_gets_the_call_as_it_was():
    assert Dispatcher(lambda *args, **kwargs: (args, kwargs)).call(1, 2, a=3, b=4) == ((1, 2), {"a": 3, "b": 4})
    with pytest.raises(ZeroDivisionError):
        Dispatcher(lambda: 1 / 0).call()


def test_watched_values_guard_against_stale_code(bench):
    names, holder = {"TILE": 64}, SimpleNamespace(helper=len)
    pattern = bench.pattern([5])
    pattern.watch(names).item("TILE").constant()
    pattern.watch(holder).attribute("helper").same_object()
    bench.dispatcher.add(pattern)
    for change, matches in (
        (lambda: names.update(TILE=32), False),
        (names.clear, False),
        (lambda: names.update(TILE=64), True),
        (lambda: setattr(holder, "helper", abs), False),
    ):
        change()
        assert bench() == ((5, 0, 0) if matches else MISSED)


def learn_matrix(bench, example):
    view = arrays.describe(example, "x")

    def describe(x):
        x.array(Slot(0, multiple_of=8), [Slot(1, high=100), 4], [Slot(2), 1])

    bench.learn(describe, [view.address, view.shape[0], view.strides[0]], example)


class Foreign:
    def __init__(self, array):
        self.address, self.__dlpack__, self.__dlpack_device__ = array.address, array.__dlpack__, array.__dlpack_device__

    def __dlpack__(self):
        """Looked for on the class."""


def test_another_librarys_array_goes_the_long_way_to_be_told_the_stream(bench):
    array = Foreign(DeviceArray((2, 4), "float32"))
    learn_matrix(bench, array)
    assert bench(array) == MISSED


def test_device_arrays(bench):
    learn_matrix(bench, DeviceArray((2, 4), "float32"))
    other = DeviceArray((9, 4), "float32")
    assert bench(other) == (other.address, 9, 4)
    for wrong in (
        ((2, 4), "int32"),
        ((2, 5), "float32"),
        ((101, 4), "float32"),
        (8, "float32"),
        ((2, 4), "float32", 1),
    ):
        assert bench(DeviceArray(*wrong)) == MISSED
    assert bench(np.zeros((2, 4), np.float32)) == MISSED


def test_torch_tensors(bench):
    torch = pytest.importorskip("torch")
    learn_matrix(bench, torch.zeros(2, 4))  # this library runs nothing, so any address will do
    wide = torch.zeros(7, 10)
    assert bench(wide[:, 2:6]) == (wide.data_ptr() + 8, 7, 10)
    unaligned, strided, negated = wide[:, 1:5], wide[:, :8:2], torch._neg_view(wide[:, :4])
    for wrong in (unaligned, strided, negated, wide.int()[:, :4], wide[0, :4], wide[:, :4].to("meta"), None):
        assert bench(wrong) == MISSED


def test_the_size_and_the_span_of_an_array_are_bounded(bench):
    def shaped(shape, strides):
        return np.lib.stride_tricks.as_strided(base, shape, strides)  # it is never read

    base, anything = np.zeros(1, np.int8), [Slot(1), Slot(1)]
    bench.learn(
        lambda x: x.array(Slot(0), anything, anything, max_elements=12, max_span=100),
        [base.ctypes.data, 1],
        shaped((1, 1), (1, 1)),
    )
    for shape, strides in (((3, 4), (48, 1)), ((3, 4), (-48, 1)), ((0, 99), (9, 9))):
        assert bench(shaped(shape, strides)) != MISSED
    for shape, strides in (((3, 4), (-49, 1)), ((13, 1), (0, 0)), ((5, 1), (2**62, 0))):
        assert bench(shaped(shape, strides)) == MISSED


@pytest.mark.parametrize("make", [Stream, lambda: 0x50, lambda: ctypes.c_void_p(0x60), lambda: None])
def test_streams(bench, make):
    example, later = make(), make()
    bench.learn(lambda s: s.stream(3), [0, 0, 0, runtime.stream_handle(example)], example)
    assert bench(later) != MISSED
    assert bench.launches[0].stream == runtime.stream_handle(later)
    assert bench(Stream(1)) == bench(-1) == bench(1.0) == MISSED


def test_a_call_without_arrays_follows_the_choice_of_device(bench, idle_hip):
    bench.learn(lambda: None, [])
    with runtime.emulate("gfx1100"):
        assert bench() == MISSED
    with ThreadPoolExecutor(1) as other:
        other.submit(ctypes.CDLL(str(idle_hip)).hipSetDevice, 1).result()
        assert other.submit(bench).result() == MISSED
    assert bench() != MISSED


def test_a_launch_beyond_the_limits_is_left_to_the_fallback(bench):
    bench = Bench(bench.gpu, bench.launches, grid="%a, %one, %one")
    bench.learn(lambda n: n.integer(Slot(0)), [1], 1)
    assert (bench(3), bench(0)) == ((3, 0, 0), MISSED)


def test_an_interrupt_is_not_swallowed(bench):
    class Interrupting:
        def __index__(self):
            raise KeyboardInterrupt

    bench.learn(lambda n: n.integer(Slot(0)), [1], 1)
    with pytest.raises(KeyboardInterrupt):
        bench(Interrupting())


def test_mistakes_in_a_pattern_are_refused(bench):
    with pytest.raises(ValueError, match=r"says nothing about the arguments \[0\]"):
        bench.learn(lambda _: None, [], 1)
    with pytest.raises(ValueError, match="slot 1 holds 0, but the example is 5"):
        bench.learn(lambda n: n.integer(Slot(1)), [5], 5)
    with pytest.raises(IndexError, match="there is no slot 4"):
        bench.learn(lambda x: x.real(4, "f32"), [], 1.0)


def test_the_emulator_never_takes_the_short_way(bench):
    bench.gpu = devices.emulator("gfx1100")
    bench.learn(lambda: None, [])
    assert bench() == MISSED


def test_old_patterns_give_way(bench):
    for number in range(dispatch.MAX_PATTERNS + 1):
        bench.learn(lambda n: n.constant(), [number], number)
    assert (bench(0), bench(1)) == (MISSED, (1, 0, 0))
    bench.dispatcher.clear()
    assert bench(1) == MISSED


def test_no_reference_leaks(bench):
    example = DeviceArray((2, 4), "float32")
    gc.disable()
    try:
        learn_matrix(bench, example)
        alive, array, wrong = weakref.ref(example), DeviceArray((3, 4), "float32"), DeviceArray((3, 5), "float32")
        del example
        assert alive() is None
    finally:
        gc.enable()
    watched = (array, array._layout, array.shape, wrong, wrong._layout)
    before = list(map(sys.getrefcount, watched))
    for _ in range(1000):
        assert (bench(array) != MISSED, bench(wrong), bench(x=wrong)) == (True, MISSED, MISSED)
    assert list(map(sys.getrefcount, watched)) == before


def test_threads_may_call_while_patterns_change(bench):
    def call(number):
        for _ in range(200):
            bench.learn(lambda n: n.integer(Slot(0)), [number], number)
            assert bench.dispatcher.call(number) is None

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(call, range(4)))
    assert sorted(seen.arguments[0] for seen in bench.launches) == sorted(list(range(4)) * 200)
