"""A case must give what Python gives, or not match."""

import math
import operator
import random

import pytest

from flydsl.runtime.cases import Case, Fork
from flydsl.runtime.dispatch import Dispatcher
from flydsl.runtime.tape import LIMIT, Tape

MISSED = "missed"
OPEN = [
    *(operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, min, max),
    *(operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne),
    *(lambda a, b: abs(a) - b, lambda a, b: -(-a // b), lambda a, b: a or b, lambda a, b: a & 255),
]
FIXING = [
    *(math.gcd, operator.and_, operator.or_, operator.xor, lambda a, b: divmod(a, b)[1], lambda a, b: ~(a + 0) >> 1),
    *(lambda a, b: round(a / b), lambda a, b: a.bit_length(), lambda a, b: len(f"{a}{b!r}"), lambda a, b: a < b * 0.7),
    *(lambda a, b: a in {1, 2, 3}, lambda a, b: a == 2.0, lambda a, b: a**2 << 3, lambda a, b: a % 2**64),
]


def program(rng):
    steps = [
        (rng.choice(FIXING if rng.random() < 0.1 else OPEN), rng.randrange(at), rng.randrange(at))
        for at in range(6, 12)
    ]
    constants = [rng.randint(-9, 9), rng.choice([0, 1, 2, 16]), rng.choice([64, 2**31, 2**61])]

    def function(*inputs):
        values = [*inputs, *constants]
        for operation, left, right in steps:
            values.append(operation(values[left], values[right]))
        return tuple(values[-3:])

    return function


def number(rng):
    return rng.randint(-12, 12) if rng.random() < 0.9 else rng.choice([-1, 1]) * rng.choice([2**31, 2**40, LIMIT])


def repeating(gpu, function, inputs):
    fork, dispatcher = Fork(gpu, inputs, {}), Dispatcher(lambda *_: MISSED)
    for at, value in enumerate(inputs):
        fork[at].integer(fork.input(value, -LIMIT))
    dispatcher.add(fork)
    case = Case(fork, inputs)
    case.finish(case.integers(function(*case.tape.inputs)))
    return dispatcher.call


def outcome(function, inputs):
    try:
        return function(*inputs)
    except ZeroDivisionError:
        return None


def test_random_arithmetic(use_hip, idle_hip):
    gpu, rng, matches = use_hip(idle_hip)[0], random.Random(0), 0
    for _ in range(600):
        function, first = program(rng), [number(rng) for _ in range(3)]
        if (expected := outcome(function, first)) is None or max(map(abs, expected)) > LIMIT:
            continue
        repeated = repeating(gpu, function, first)
        assert repeated(*first) == expected
        for _ in range(40):
            inputs = [each if rng.random() < 0.4 else number(rng) for each in first]
            found = repeated(*inputs)
            assert found in (MISSED, outcome(function, inputs)), (first, inputs)
            matches += found != MISSED and inputs != first
    assert matches > 3000


def test_a_comparison_narrows_and_other_uses_fix():
    a, b, c = Tape([5, 5, 5]).inputs
    assert (a > 1, a < 100, math.gcd(b, 10), c + 1 == c + 1) == (True, True, 5, True)
    assert [(each.low, each.high) for each in (a, b, c)] == [(2, 99), (5, 5), (-LIMIT, LIMIT)]


def test_a_number_that_outlives_its_tape_is_a_constant():
    tape = Tape([5])
    kept = tape.inputs[0] * 2
    tape.finish([])
    assert type(kept + 1) is int
    with pytest.raises(ZeroDivisionError):
        kept // 0
