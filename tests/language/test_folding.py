"""Any expression has the same type and value whether it is folded, run on scalars, or run on vectors."""

import operator
import random

import numpy as np
import pytest

import flydsl.expr as fx
from support.lanewise import assert_same, evaluate

INTEGERS = [fx.Boolean, fx.Int8, fx.Uint8, fx.Int16, fx.Uint16, fx.Int32, fx.Uint32, fx.Int64, fx.Uint64]
FLOATS = [fx.Float16, fx.BFloat16, fx.Float32, fx.Float64]
ROWS, EXPRESSIONS, DEPTH = 16, 24, 3


def whole(value):
    """An integer of at least 8 bits. A float that is out of range converts to no defined value, so take its sign."""
    if value.dtype.is_float:
        return (value < 0).select(-3, 5)
    return value.to(fx.Uint8) if value.dtype is fx.Boolean else value


def divisor(value):
    """Neither 0 nor -1."""
    return whole(value) & ~value.dtype(1) | 2 if not value.dtype.is_float and value.dtype is not fx.Boolean else 7


BINARY = [
    operator.add, operator.sub, operator.mul, operator.lt, operator.ge, operator.ne, fx.max, fx.min,
    lambda a, b: a / divisor(b),
    lambda a, b: whole(a) // divisor(b),
    lambda a, b: whole(a) % divisor(b),
    lambda a, b: fx.ceildiv(whole(a), divisor(b)),
    lambda a, b: whole(a) ^ whole(b),
    lambda a, b: whole(a) << (whole(b) & whole(b).dtype(7)),
    lambda a, b: whole(a) >> (whole(b) & whole(b).dtype(7)),
    lambda a, b: (a > 3).select(a, b),
]  # fmt: skip
UNARY = [lambda a: -whole(a), lambda a: ~whole(a), lambda a: abs(a * 1), lambda a: 2.5 - a, lambda a: a * 2**33]


def expression(rng, depth):
    """A function of a list of integers."""
    kind = rng.choice(INTEGERS + FLOATS)
    if depth == 0:
        at = rng.randrange(3)
        return lambda leaves: (leaves[at].to(fx.Int16) / 8 if kind.is_float else leaves[at]).to(kind)
    left, right = expression(rng, depth - 1), expression(rng, rng.randrange(depth))
    unary, binary, form = rng.choice(UNARY), rng.choice(BINARY), rng.random()
    if form < 0.15:
        return lambda leaves: unary(left(leaves))
    if form < 0.3:
        return lambda leaves: (left(leaves) if kind.is_float else whole(left(leaves))).to(kind)
    return lambda leaves: binary(left(leaves), right(leaves))


@pytest.mark.parametrize(("seed", "arch"), [(1, "gfx942"), (2, "gfx1201"), (3, "gfx1100")])
def test_generated_expressions(run, seed, arch):
    rng = random.Random(seed)
    expressions = [expression(rng, DEPTH) for _ in range(EXPRESSIONS)]
    columns = np.int64([[rng.getrandbits(64) - 2**63 >> rng.randrange(64) for _ in range(ROWS)] for _ in range(3)])

    def body(*leaves):
        vectors = [fx.Int64x2(each) for each in leaves]
        return {at: [each(leaves), each(vectors)] for at, each in enumerate(expressions)}

    expected = {}
    for at, each in enumerate(expressions):
        values = [each([fx.Int64(number) for number in row]) for row in columns.T]
        assert all(value.is_static() for value in values)
        dtype = fx.Float32 if values[0].dtype is fx.BFloat16 else values[0].dtype
        expected[at] = np.array([[value.value] for value in values], dtype.numpy_dtype)
    assert_same(evaluate(run, body, *columns, arch=arch), expected)
