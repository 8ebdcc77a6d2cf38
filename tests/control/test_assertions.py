"""An `assert` of a run-time value: what it reports when it is on, and that it leaves nothing when it is off."""

import contextlib
import functools

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl import runtime
from flydsl._mlir.dialects import llvm
from flydsl.runtime.errors import LaunchError
from flydsl.runtime.sanitizer import KernelFault, sanitize
from support import lanes
from support.blocks import build_block
from support.findings import call, finding, on_each_generation, place

VALUES = np.arange(256, dtype=np.float32)


def checked_root(x, at):
    pair = fx.Vector.from_elements([at, -at])
    assert x[at] >= 0, f'{{x}}[{at}] is "{x[at]:.1f}", 100% naïve; {pair} of {x.shape}'  # root
    return fx.sqrt(x[at])


@flyc.kernel
def roots_kernel(x, out, n):
    at = 64 * fx.block_idx.x + fx.thread_idx.x
    assert at < n and n <= 256  # bounds
    out[at] = checked_root(x, at)
    fx.barrier()


@on_each_generation
def test_a_failure_names_its_line_its_thread_and_its_values(arch, capfd):
    np.testing.assert_allclose(call(roots_kernel, VALUES, 256, grid=4, arch=arch), np.sqrt(VALUES), rtol=1e-6)
    assert "failed" not in capfd.readouterr().err
    fault = finding(roots_kernel, np.where((VALUES > 69) & (VALUES < 75), -2.5, VALUES), 256, grid=4, arch=arch)
    assert (fault.kind, fault.place, fault.block, fault.thread) == ("assertion", place("root"), (1, 0, 0), (6, 0, 0))
    message = '{x}[70] is "-2.5", 100% naïve; [70, -70] of 256'
    assert str(fault).startswith("{}:{}: in kernel `roots_kernel".format(*place("root")))
    assert str(fault).endswith(f"The assertion failed: {message}.")
    # This is what a GPU's driver is sent: one line, although five threads fail.
    heading = "{}:{}: an `assert` failed in block (1, 0, 0), thread (6, 0, 0): ".format(*place("root"))
    assert capfd.readouterr().err.splitlines() == [heading + message]


@pytest.mark.parametrize(
    ("sanitized", "settings", "is_checked"),
    [
        (False, {}, False),
        (True, {}, True),
        (False, {"FLYDSL_ASSERTS": ' "On" '}, True),
        (True, {"FLYDSL_ASSERTS": "0"}, False),
        (True, {"FLYDSL_ASSERTS": ""}, True),
        (True, {"FLYDSL_SANITIZE_MARKS": "0"}, False),
    ],
)
def test_the_setting_decides_and_else_the_sanitizer(sanitized, settings, is_checked, monkeypatch):
    call(roots_kernel, VALUES, 64, checked=sanitized)  # a launcher that has run must notice the change
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    if is_checked:
        fault = finding(roots_kernel, VALUES, 60, checked=sanitized)
        assert (fault.place, fault.thread) == (place("bounds"), (60, 0, 0))
        assert str(fault).endswith("The assertion failed: at < n and n <= 256.")
    else:
        assert call(roots_kernel, VALUES, 60, checked=sanitized)[63] == np.sqrt(VALUES[63])


class Row:
    def __init__(self, thread):
        self.thread = thread

    @functools.cached_property
    def start(self):
        return self.thread * 3 + 1


def with_asserts(i, x, out):
    row, total = Row(i), 0
    assert x[row.start] > 0 and fx.coop.warp_reduce(x[i], fx.ReductionOp.ADD) < 9, f"{x[i]}"
    for step in range(x[0]):
        assert 0 <= step * i < x[1] or not i
        if i > step:
            assert x[step] != 7
            total += step
    out[i] = x[row.start] + total + x[1]


def without_asserts(i, x, out):
    row, total = Row(i), 0
    for step in range(x[0]):
        if i > step:
            total += step
    out[i] = x[row.start] + total + x[1]


@pytest.mark.parametrize("arch", ["gfx942", "gfx1201"])
def test_unless_asked_for_the_code_object_is_the_same(arch):
    arrays = np.zeros(256, np.int32), np.zeros(64, np.int32)
    one, other = (build_block(body, *arrays, arch=arch) for body in (with_asserts, without_asserts))
    assert one.source_ir == other.source_ir
    assert one.code_object == other.code_object


def test_many_asserts_share_the_code_that_reports(monkeypatch):
    def size(count):
        def body(i, x):
            for step in fx.range_constexpr(count):
                assert x[i + step] > 0, f"step {step}"

        return len(build_block(body, np.zeros(256, np.int32)).code_object)

    monkeypatch.setenv("FLYDSL_ASSERTS", "1")
    assert 0 < size(9) - size(1) < 8 * 1000  # a printf of its own would take 4000 bytes


@pytest.mark.parametrize("setting", ["0", "1"])
def test_a_known_condition_stays_pythons(run, setting, monkeypatch):
    def passing(i):
        stack, doubled = [5, 1], []
        assert stack.pop() == 1 and doubled.append(i * 2) is None, 1 / 0
        assert (tripled := i * 3) >= 0  # noqa: RUF018
        return stack.pop() + doubled[0] + tripled

    def failing(i):
        assert fx.Int32(3) > 4, ("too", "small")

    monkeypatch.setenv("FLYDSL_ASSERTS", setting)
    assert lanes.results(run, passing) == [5 + 5 * i for i in range(lanes.THREADS)]
    with pytest.raises(AssertionError) as caught:
        lanes.trace(failing)
    assert caught.value.args == (("too", "small"),)


def test_a_generator_may_assert():
    def elements(x):
        assert x[3] < 0, "%s is positive" % x[3]  # noqa: UP031  # generator
        yield x[3]

    @flyc.kernel
    def kernel(x, out, n):
        out[fx.thread_idx.x] = sum(elements(x))

    fault = finding(kernel, VALUES)
    assert fault.place == place("generator")
    assert str(fault).endswith("3.00 is positive.")


MESSAGES = {
    "at=3 pair=[3, -3]": lambda at, x, pair: f"{at=} {pair=}",
    "  3 3.0 3.00 3.00": lambda at, x, pair: f"{at:3d} {x:.1f} {x:>9,} {x:.1%}",  # printf lacks the last two formats
}


@pytest.mark.parametrize("expected", MESSAGES)
def test_no_form_of_f_string_loses_its_value(expected):
    @flyc.kernel
    def kernel(x, out, n):
        for at in range(n):
            assert at < 3, MESSAGES[expected](at, x[at], fx.Vector.from_elements([at, -at]))

    assert str(finding(kernel, VALUES, 4)).endswith(f"The assertion failed: {expected}.")


def test_a_message_takes_the_numeric_formats_of_percent():
    @flyc.kernel
    def by_position(x, out, n):
        assert n < 0, "%d %03i %x %6.1f%% %s %r %d" % (n, n, n, x[3], n, "a", 7.5)  # noqa: UP031

    @flyc.kernel
    def by_name(x, out, n):
        assert n < 0, "%(n)+d of %(all)d" % {"n": n, "all": 9}  # noqa: UP031

    expected = "%d %03i %x %6.1f%% %s %r %d" % (26, 26, 26, 3.0, 26, "a", 7.5)  # noqa: UP031
    assert str(finding(by_position, VALUES, 26)).endswith(f"failed: {expected}.")
    assert str(finding(by_name, VALUES, 4)).endswith("failed: +4 of 9.")


@pytest.mark.parametrize(("rows", "columns"), [(4, 6), (4, 5), (3, 6)])
def test_shapes_are_compared_at_run_time(rows, columns):
    @flyc.kernel
    def kernel(a, b, out):
        answers = (a.shape == b.shape, a.shape != b.shape, b.shape == (4, 6), (4, 6) != b.shape)  # noqa: SIM300
        for at, answer in enumerate(answers):
            out[at] = answer
        assert (a.shape == a.shape, a.shape == (4, 6, 1), a.stride == (6, 2)) == (True, False, False)
        assert a.shape == b.shape, f"{a.shape} is not {b.shape}"

    @flyc.jit
    def launcher(a, b, out):
        kernel(a, b, out).launch(grid=1, block=1)

    a, b, out = np.zeros((4, 6), np.int32), np.zeros((rows, columns), np.int32), np.zeros(4, np.int32)
    are_equal = a.shape == b.shape
    launcher(a, b, out)
    assert out.tolist() == [are_equal, not are_equal] * 2
    failure = pytest.raises(KernelFault, match=rf"\(4,6\) is not \({rows},{columns}\)")
    with sanitize(), contextlib.nullcontext() if are_equal else failure:
        launcher(a, b, out)


def test_a_write_that_vanishes_with_the_condition_warns():
    def body(i, tickets):
        assert fx.atomic_add(fx.get_iter(tickets), 1) < 64

    with pytest.warns(UserWarning, match="the condition of this `assert` writes to memory"):
        build_block(body, np.zeros(1, np.int32))


def test_a_launcher_that_fails_launches_nothing(monkeypatch):
    @flyc.kernel
    def mark_kernel(out):
        out[0] = 1

    @flyc.jit
    def mark(out: fx.Tensor, n: fx.Int32):
        mark_kernel(out).launch(grid=1, block=1)
        assert n % 4 == 0, f"{{n}} is {n:3d}, no multiple of {4}"  # launcher

    out = np.zeros(1, np.int32)
    with runtime.emulate("gfx942"):
        mark(out, 3)
        monkeypatch.setenv("FLYDSL_ASSERTS", "1")
        mark(out, 8)
        out[0] = 0
        with pytest.raises(LaunchError) as caught:
            mark(out, 3)
    assert f"test_assertions.py:{place('launcher')[1]}: the assertion" in str(caught.value)
    assert "the assertion failed: {n} is ?, no multiple of 4. Nothing was launched" in str(caught.value)
    assert out[0] == 0


def test_a_trap_without_a_report_is_no_assertion():
    @flyc.kernel
    def kernel(x, out, n):
        fx.printf("fine")
        llvm.inline_asm(None, [], "s_trap 2", "", has_side_effects=True)

    with pytest.raises(KernelFault, match="The kernel trapped") as caught:
        call(kernel, VALUES, block=1)
    assert caught.value.kind == "fault"
