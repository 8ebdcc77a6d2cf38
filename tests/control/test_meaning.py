"""Control flow means what it means in Python, whatever the values are kept in."""

import contextlib
import dataclasses
import functools
from collections import deque, namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl._mlir import ir
from flydsl._mlir.dialects import scf
from support import lanes

Point = namedtuple("Point", "x y")


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: int
    label: str


class Base:
    def scale(self, i):
        return 2 * i if i > 3 else 0


class Derived(Base):
    def __init__(self, i):
        self.__hidden = 1
        if i > 9:
            self.__hidden = 100

    def scale(self, i):
        if i & 1:
            return super().scale(i) + self.__hidden
        return self.__hidden

    def __call__(self, i):
        return self.scale(i) if i else -5


def early_returns(i):
    if i > 12:
        return 1
    if i > 3:
        if i & 1:
            return 2
        later = 3 * i
    else:
        later = 7
    return later


def saved_comparison(i):
    is_low = i < 5
    if is_low:
        return 10
    return 20


def list_changed_in_one_arm(i):
    pair = [1, 2]
    alias = pair
    if i > 7:
        alias[0] = i
    else:
        pair[1] = pair[0] + 10
    return 100 * pair[0] + alias[1]


def list_rebuilt_in_one_arm(i):
    values = list(range(16))
    if i & 2:
        values = [value * i for value in values]
    return sum(values)


def strided_loop_in_a_bounds_check(i):
    total = 0
    if i < 10:
        at = i
        while at < 50:
            total += at
            at += 7
    return total


def containers(i):
    point, box, frozen = Point(1, 2), SimpleNamespace(n=0), Frozen(3, "a")
    for step in range(i):
        point = Point(point.y, point.x + step)
        box.n += 2
        frozen = Frozen(frozen.value + 1, "a")
    return point.x + 100 * point.y + 10000 * box.n + frozen.value


@dataclasses.dataclass(slots=True)
class Slotted:
    value: int


def slots_and_deques(i):
    slotted, window = Slotted(1), deque([1, 2], maxlen=2)
    if i > 4:
        slotted.value = 7
    for step in range(i):
        window.append(step * slotted.value)
    return slotted.value + 10 * window[0] + 1000 * window[1]


def closure_that_assigns(i):
    count = 0

    def tick():
        nonlocal count
        count += 1

    for _ in range(i):
        if i & 1:
            tick()
    return count


def methods(i):
    return Derived(i)(i) + functools.partial(Base().scale, i)()


def endless_loop_with_a_break(i):
    steps = 0
    while True:
        if i <= 1:
            break
        i = 3 * i + 1 if i & 1 else i >> 1
        steps += 1
    return steps


def search_with_else(i):
    divisor = 0
    for divisor in range(2, i):
        if i % divisor == 0:
            break
    else:
        return -i
    return divisor


def return_through_with_and_try(i):
    with contextlib.nullcontext():
        try:
            if i > 5:
                return 1
        except KeyError:
            return 2
        else:
            i += 100
    return i


def assignment_in_a_test(i):
    total = 0
    while (i := i - 3) > 0:
        total += i
    if (half := total >> 1) > 4:
        return half
    return total


def annotated_and_reused(i):
    scratch: tuple = (1, 2, 3)
    total: int = scratch[2]
    for step in range(i):
        scratch = step + 1
        total += scratch
    return total


def counter_outlives_its_loop(i):
    last = -1
    for last in range(i):  # noqa: B007
        pass
    return last


def assigned_on_some_passes(i):
    last_odd = i * i
    for step in range(i):
        if step & 1:
            last_odd = step
    return last_odd


def float_that_starts_as_an_int(i):
    total = 0
    for _ in range(i):
        total = total + 0.5
    return total * 2


def test_each_program(run):
    programs = (
        *(early_returns, saved_comparison, list_changed_in_one_arm, list_rebuilt_in_one_arm, containers, methods),
        *(strided_loop_in_a_bounds_check, closure_that_assigns, endless_loop_with_a_break, search_with_else),
        *(return_through_with_and_try, assignment_in_a_test, annotated_and_reused, counter_outlives_its_loop),
        *(slots_and_deques, assigned_on_some_passes, float_that_starts_as_an_int),
    )
    for program in programs:
        lanes.assert_like_python(run, program)


def test_a_kernel_returns_early(run):
    @flyc.kernel
    def kernel(out):
        if fx.thread_idx.x > 3:
            return
        out[fx.thread_idx.x] = 1

    out = np.zeros(8, np.int32)
    run(flyc.jit(lambda out: kernel(out).launch(grid=1, block=8)), out)
    assert out.tolist() == [1, 1, 1, 1, 0, 0, 0, 0]


def test_a_short_circuit_guards_a_load(run):
    @flyc.kernel
    def kernel(values, out):
        i = fx.thread_idx.x
        out[i] = 1 if i < 4 and values[i * 1000 - 999 * fx.min(i, 3)] > 0 else 0

    out = np.full(64, -1, np.int32)
    run(flyc.jit(lambda *arrays: kernel(*arrays).launch(grid=1, block=64)), np.array([1, 0, 0, 1], np.int32), out)
    assert out.tolist() == [1, 0, 0, 1] + [0] * 60


def test_tensors_structs_and_vectors_cross_branches_and_loops(run):
    @fx.struct
    class Cursor:
        row: fx.Tensor
        total: fx.Float32

    @flyc.kernel
    def kernel(a, b, out):
        i = fx.thread_idx.x
        cursor, lanes = Cursor(a[0, None] if i & 1 else b[1, None], 0.0), fx.Vector.filled(2, 1.0, fx.Float32)
        pointer = fx.get_iter(a)
        for step in range(i):
            cursor = cursor.replace(total=cursor.total + cursor.row[step])
            lanes, pointer = lanes * 2.0, pointer + 1
        out[i] = cursor.total + lanes[1] + pointer[0]

    a, out = np.arange(16, dtype=np.float32).reshape(2, 8), np.zeros(8, np.float32)
    run(flyc.jit(lambda *arrays: kernel(*arrays).launch(grid=1, block=8)), a, 10 * a, out)
    assert out.tolist() == [(a[0] if i & 1 else 10 * a[1])[:i].sum() + 2**i + i for i in range(8)]


def test_a_loop_with_explicit_state(run):
    def two(i):
        for step, state in range(0, i, 1, init=[fx.Int32(0), fx.Int32(1)]):
            results = yield [state[1], state[0] + state[1] + fx.Int32(step)]
        return results[0]

    def one(i):
        for _, (total,) in range(0, i, 1, init=[5]):
            bare = yield [total + 2]
        return bare

    expected, pair = [], (0, 1)
    for step in range(lanes.THREADS):
        expected.append(pair[0])
        pair = (pair[1], sum(pair) + step)
    assert lanes.results(run, flyc.jit(two)) == expected
    assert lanes.results(run, one) == [5 + 2 * i for i in range(lanes.THREADS)]


def test_a_counter_grows_to_64_bits(run):
    def far(i):
        last = fx.Int64(0)
        for at in range(fx.Int64(i) << 32, 17 << 32, 1 << 32):
            last = last + (at >> 32)
        return last

    assert lanes.results(run, far) == [sum(range(i, 17)) for i in range(lanes.THREADS)]


@pytest.mark.parametrize("count", [0, 3])
def test_a_launcher_branches_and_loops_on_each_calls_values(run, count):
    @flyc.kernel
    def add(out, amount):
        out[0] = out[0] + amount

    @flyc.jit
    def launcher(out, count):
        if count <= 0:
            return
        for step in range(count):
            add(out, step + 1).launch(grid=1, block=1)

    out = np.zeros(1, np.int32)
    run(launcher, out, count)
    assert out[0] == count * (count + 1) // 2


def test_a_launch_in_a_loop_that_is_traced_twice_gives_one_kernel():
    @flyc.kernel
    def nothing(scale):
        pass

    @flyc.jit
    def launcher(count):
        scale = 1
        for _ in range(count):
            nothing(scale).launch(grid=1, block=1)
            scale = scale * 0.5

    assert len(launcher.build(3).kernels) == 1


@pytest.mark.parametrize("between", [0, 20])
def test_a_region_that_is_filled_late_shares_nothing_that_follows_it(run, between):
    def body(i):
        branch = scf.IfOp((i >= 0).ir_value(), [fx.Int32.ir_type], has_else=True)
        total = i + 12345
        for _ in fx.range_constexpr(between):
            total = total + i
        for block in (branch.then_block, branch.else_block):
            with ir.InsertionPoint(block):
                scf.YieldOp([(i + 12345).ir_value()])
        return total + branch.result

    assert lanes.results(run, body) == [(2 + between) * i + 2 * 12345 for i in range(lanes.THREADS)]
