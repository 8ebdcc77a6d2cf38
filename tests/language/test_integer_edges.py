"""Integers at the ends of their ranges, against Python's own."""

import operator
import random

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from support.lanewise import assert_same, evaluate, traced

KINDS = [fx.Int4, fx.Int8, fx.Uint8, fx.Int16, fx.Uint16, fx.Int32, fx.Uint32, fx.Int64, fx.Uint64, fx.Index]
WIDEST = [fx.Int128, fx.Uint128]


def wrapped(number, kind):
    half = 2 ** (kind.width - 1) if kind.signed else 0
    return (number + half) % 2**kind.width - half


def edges(kind):
    top = 2 ** (kind.width - 1)
    rng = random.Random(kind.width)
    return [wrapped(each, kind) for each in (0, 1, 2, 3, -1, -2, top, top - 1, top + 1, rng.getrandbits(kind.width))]


def halves(number):
    return [number % 2**64, (number >> 64) % 2**64]


def compare(run, kind, pairs, operators):
    """Each operator, as (ours, Python's), on every form that its two operands can have."""
    columns = np.ascontiguousarray(np.uint64([[*halves(a), *halves(b)] for a, b in pairs]).T)

    def stored(value):
        value = kind(value[1] if isinstance(value, fx.Vector) else value)
        return [fx.Uint64(value), fx.Uint64(fx.Int128(value) >> 64 if kind is not fx.Uint128 else value >> 64)]

    def body(*words):
        a, b = (kind(fx.Uint128(words[at + 1]) << 64 | fx.Uint128(words[at])) for at in (0, 2))
        forms = {"scalar": (a, b), "raw": (a.ir_value(), b.ir_value()), "vector": (fx.full(2, a, kind), b)}
        return {(name, form): stored(ours(*operands)) for name, (ours, _) in operators.items()
                for form, operands in forms.items()}  # fmt: skip

    got = evaluate(run, body, *columns)
    for name, (ours, pythons) in operators.items():
        wanted = [halves(wrapped(pythons(a, b), kind)) for a, b in pairs]
        assert [[int(each) for each in stored(ours(kind(a), kind(b)))] for a, b in pairs] == wanted, (name, "known")
        for form in ("scalar", "raw", "vector"):
            assert got[name, form].tolist() == wanted, (name, form)


@pytest.mark.parametrize("kind", KINDS + WIDEST, ids=str)
def test_a_shift_by_the_width_or_more_moves_every_bit_out(run, kind):
    width = kind.width
    counts = {0, 1, width - 1, width, width + 1, 2 * width, 2**31, 2**32, 2 ** (width - 1) - 1}
    pairs = [(a, b) for a in edges(kind) for b in sorted(counts) if b < 2 ** (width - 1)]
    operators = {"<<": (operator.lshift, lambda a, b: a << min(b, width)), ">>": (operator.rshift, operator.rshift)}
    compare(run, kind, pairs, operators)


@pytest.mark.parametrize("kind", [fx.Int8, fx.Uint8, fx.Uint16, fx.Int32, fx.Uint32, fx.Index], ids=str)
def test_powers_and_quotients(run, kind):
    def power(a, b):
        return pow(a, b, 2**kind.width) if b >= 0 or abs(a) == 1 else 0

    def remainder(a, b):
        return a % abs(b) if a >= 0 else -(-a % abs(b))

    pairs = [(a, b) for a in edges(kind) for b in edges(kind) if b]
    operators = {"**": (operator.pow, power), "//": (operator.floordiv,) * 2, "%": (operator.mod, remainder)}
    compare(run, kind, pairs, operators)


def test_a_known_count_that_is_too_large_keeps_the_code_around_it(run):
    x = np.int32([0, 1, -1, 77, -(2**31), 2**31 - 1])

    def body(x):
        word, unknown_sign = fx.Uint32(x), fx.arith.addi(x, 0)
        seen_by_llvm = fx.Int32x2(32)[0]
        return {
            "rotate": fx.Int32(word << 0 | word >> 32),
            "sign": [x >> 32, x >> seen_by_llvm, fx.Int32x2(x) >> 40, x.ir_value() >> 2**32],
            "zero": [x << 32, x << seen_by_llvm, x.ir_value() << 2**32, unknown_sign >> 32, x.shrui(32)],
            "shrui": [fx.shrui(x, seen_by_llvm), fx.shrui(x, fx.Int64(x & 1 | 2) << 32), fx.Int32x2(x).shrui(256)],
            "truth": [(x < 0) << (x < 1), (x < 0) >> (x == -1)],
        }

    expected = {"rotate": x, "sign": (x >> 31)[:, None], "zero": np.int32(0), "shrui": np.int32(0)}
    assert_same(evaluate(run, body, x), expected | {"truth": np.stack([x < 0, x < -1], axis=1)})


def test_a_count_that_is_surely_small_costs_no_guard():
    def instructions(shift):
        def body(array):
            array[fx.thread_idx.x] = shift(array[fx.thread_idx.x], array[fx.thread_idx.x + 64])

        return traced(body).code_object

    def bare(x, n):
        return fx.arith.shli(x, n & 31) + fx.arith.shrsi(x, n & 7)

    assert instructions(lambda x, n: (x << (n & 31)) + (x >> (n & 7))) == instructions(bare)
    assert instructions(operator.lshift) != instructions(fx.arith.shli)


def test_a_launcher_shifts_as_a_kernel_does(run):
    @flyc.kernel
    def kernel(out, left, right):
        out[0], out[1] = left, right

    @flyc.jit
    def launch(out, x, count):
        kernel(out, x << count, x >> count).launch(grid=1, block=1)

    out = np.zeros(2, np.int32)
    for count in (3, 31, 32, 64, 2**31 - 1):
        run(launch, out, -6, count)
        assert out.tolist() == [wrapped(-6 << min(count, 32), fx.Int32), -6 >> count]


LITERALS = {
    "product": lambda x: x * 2**33,
    "below": lambda x: x < 2**31,
    "far above": lambda x: x > -(2**40),
    "equal": lambda x: x == 2**32 + 1,
    "quotient": lambda x: x // 3_000_000_000,
    "dividend": lambda x: 3_000_000_000 // (x & 255 | 1),
    "table": lambda x: 0xF0E1D2C3 >> (x & 31),
    "long table": lambda x: 0xF0E1D2C3B4A59687 >> (x & 63 | 1),
    "truth": lambda x: (x > 1) << 3 | (x < 0) & 2,
}


def test_no_value_cuts_a_literal_down_to_its_own_type(run):
    x = np.int32([0, 1, -1, 77, -(2**29), 2**29 + 4])

    def body(x):
        forms = (x, fx.arith.addi(x, 0), fx.Int32x1(x))
        found = {name: [function(each) for each in forms] for name, function in LITERALS.items()}
        found["typed"] = [forms[1] < fx.Uint32(0xF0000000)]
        found["select"] = [fx.arith.select(x > 0, forms[1], 2**40), (x > 0).select(forms[2], 2**40)]
        return {name: [each.to(fx.Int64) for each in values] for name, values in found.items()}

    expected = {name: np.int64([[function(each)] for each in x.tolist()]) for name, function in LITERALS.items()}
    expected |= {"typed": np.int64(1), "select": np.where(x > 0, np.int64(x), 2**40)[:, None]}
    assert_same(evaluate(run, body, x), expected)
    assert repr(fx.as_numeric(2**63)) == f"Uint64({2**63})"
    assert int(fx.max(2**63, 1)) == 2**63


def test_an_exponent_of_any_width_keeps_its_size_and_its_parity(run):
    base, exponent = np.float32([-1, -1, 0.5, -2, -2, 1]), np.uint64([2**63 + 1, 2**32, 2**31, 2**32 + 1, 3, 2**31])

    def body(base, exponent):
        return {
            "real": [fx.fpowi(base, exponent), fx.fpowi(fx.Float32x2(base), exponent)],
            "whole": fx.ipowi(fx.Uint32(3), fx.Uint32(exponent)),
        }

    whole = np.uint32([pow(3, each % 2**32, 2**32) for each in exponent.tolist()])
    expected = {"real": np.float32([-1, 1, 0, -np.inf, -8, 1])[:, None], "whole": whole}
    assert_same(evaluate(run, body, base, exponent), expected)


@pytest.mark.parametrize("kind", [fx.Int32, fx.Int64], ids=str)
def test_the_algebra_rounds_a_quotient_up_without_overflow(run, kind):
    top = 2 ** (kind.width - 1) - 1
    divisors = [2, 3, 256, 1000, 2**30, top]
    pairs = [(a, b) for a in (0, 1, 255, 256, 257, -1, -256, -1001, top - 100, top, -top - 1) for b in divisors]
    a, b = (np.array(each, kind.numpy_dtype) for each in zip(*pairs, strict=True))

    def body(a, b):
        quotients = {divisor: fx.ceil_div(a, divisor) for divisor in divisors} | {"both": fx.ceil_div(a, b)}
        quotients["known"] = fx.ceil_div(top, b)
        quotients["tiles"] = fx.size(fx.logical_divide(fx.make_layout(a & top, 1), fx.make_layout(256, 1))[1])
        return {name: fx.get_scalar(each) for name, each in quotients.items()}

    expected = {divisor: [-(-a // divisor) for a, _ in pairs] for divisor in divisors}
    expected |= {"both": [-(-a // b) for a, b in pairs], "known": [-(-top // b) for _, b in pairs]}
    expected["tiles"] = [-(-(a & top) // 256) for a, _ in pairs]
    assert {name: each.tolist() for name, each in evaluate(run, body, a, b).items()} == expected


@pytest.mark.parametrize(
    ("mistake", "error", "text"),
    [
        (lambda n: n << -1, ValueError, "negative count -1"),
        (lambda n: fx.Uint32x2(n) >> fx.Int32(-3), ValueError, "other way, by 3"),
        (lambda n: n.shrui(-1), ValueError, "negative count"),
        (lambda n: fx.Int32x2(n) % 0, ZeroDivisionError, "by zero"),
        (lambda n: n.ir_value() // 0, ZeroDivisionError, "by zero"),
        (lambda n: fx.ceildiv(n, 0), ZeroDivisionError, "by zero"),
        (lambda n: fx.Int64(n) < 2**63, OverflowError, f"Int64 here, which does not hold {2**63}"),
        (lambda n: fx.Uint64(n) % 2**64, OverflowError, "does not hold"),
        (lambda n: n == 2**64, OverflowError, "does not hold"),
        (lambda n: fx.min(n, 2**63), OverflowError, "does not hold"),
        (lambda n: (n > 0).select(n, 2**64), OverflowError, "does not fit in 64 bits"),
        (lambda n: fx.fpowi(2.0, fx.Float32(n)), TypeError, "Use fx.powf"),
    ],
)
def test_what_has_no_right_result_is_refused_with_its_line(mistake, error, text):
    with pytest.raises(error, match=rf"(?s)test_integer_edges.py:{mistake.__code__.co_firstlineno}:.*{text}"):
        traced(lambda array: mistake(array[0]))


@pytest.mark.parametrize("lanes", [2, 6])
def test_a_select_takes_a_lane_whose_sign_bit_was_changed(lanes):
    changes = [(operator.xor, -(2**31)), (operator.or_, -(2**31)), (operator.and_, 2**31 - 1), (operator.add, -(2**31))]

    @flyc.kernel
    def kernel(given: fx.Tensor, out: fx.Tensor):
        thread = fx.thread_idx.x
        words = (fx.get_iter(given) + lanes * thread).load(fx.Vector[fx.Int32, lanes])
        for row, (change, mask) in enumerate(changes):
            for lane, word in enumerate(change(words, fx.Int32(mask))):
                out[row, thread, lane] = (thread > lane).select(word, -1)

    @flyc.jit
    def launch(given: fx.Tensor, out: fx.Tensor):
        kernel(given, out).launch(grid=1, block=8)

    given = np.random.default_rng(0).integers(-(2**31), 2**31, (8, lanes), np.int32)
    out = np.zeros((len(changes), *given.shape), np.int32)
    launch(given, out)
    is_taken = np.arange(8)[:, None] > np.arange(lanes)
    assert (out == [np.where(is_taken, change(given, np.int32(mask)), -1) for change, mask in changes]).all()
