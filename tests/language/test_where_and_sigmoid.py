"""`fx.where` and `fx.sigmoid` against NumPy."""

import itertools

import numpy as np
import pytest

import flydsl.expr as fx
from support.lanewise import assert_same, evaluate, traced

MASK = np.array([0, 1, -3, 0, 256, 0, 7, 0], np.int32)
REALS = np.array([0.0, -0.0, np.nan, 0.25, -np.inf, 1.0, 0.0, -2.5], np.float32)
WHOLE = np.arange(8, dtype=np.int32) - 3


def test_where_chooses_as_numpy_does(run):
    def body(mask, real, whole):
        row, column = fx.Vector.from_elements([whole, 1, -whole]), fx.Vector.from_elements([real, 2.0]).reshape((2, 1))
        return {
            "numbers": fx.where(mask > 0, real, whole),
            "integer as condition": fx.where(mask, whole, -1),
            "float as condition": fx.where(real, 1, 0),
            "literals": fx.where(mask, 1, 2.5),
            "Booleans": fx.where(mask, whole > 0, True),
            "known condition": fx.where(0, real, whole),
            "a vector or a number": fx.where(mask, row, 0.5),
            "a number or a vector": fx.where(True, whole, row),
            "mask": fx.where(row > 0, row, real),
            "mask of integers": fx.where(row, 4, 5),
            "broadcast": fx.where(row > 0, column, -1.0).reshape(6),
        }

    row = np.stack([WHOLE, np.ones(8, np.int32), -WHOLE], axis=1)
    column = np.stack([REALS, np.full(8, 2, np.float32)], axis=1)[:, :, None]
    expected = {
        "numbers": np.float32(np.where(MASK > 0, REALS, WHOLE)),
        "integer as condition": np.where(MASK, WHOLE, -1),
        "float as condition": np.int32(np.where(REALS, 1, 0)),
        "literals": np.float32(np.where(MASK, 1, 2.5)),
        "Booleans": np.where(MASK, WHOLE > 0, True),
        "known condition": np.float32(WHOLE),
        "a vector or a number": np.float32(np.where(MASK[:, None], row, 0.5)),
        "a number or a vector": WHOLE[:, None],
        "mask": np.float32(np.where(row > 0, row, REALS[:, None])),
        "mask of integers": np.int32(np.where(row, 4, 5)),
        "broadcast": np.where(row[:, None] > 0, column, -1.0).reshape(8, 6),
    }
    assert_same(evaluate(run, body, MASK, REALS, WHOLE), expected)


def test_where_promotes_as_an_operator_does():
    kinds = (fx.Int8, fx.Uint16, fx.Int32, fx.Uint32, fx.Int64, fx.Float16, fx.BFloat16, fx.Float32, fx.Float64)
    compared = []

    def body(array):
        numbers = [kind(array[0]) for kind in kinds]
        operands = [*numbers, *(fx.Vector.filled(2, each, each.dtype) for each in numbers[::4]), 3, -1, 2**40, 0.5]
        for x, y in itertools.product(numbers + operands[9:12], operands):
            compared.extend((fx.where(array[1], a, b).dtype, (a + b).dtype) for a, b in ((x, y), (y, x)))
        raw = numbers[5].ir_value()
        compared.append((fx.where(array[1], raw, 0.5).dtype, fx.as_numeric(raw + 0.5).dtype))

    traced(body)
    assert len(compared) == 2 * 12 * 16 + 1
    assert [pair for pair in compared if pair[0] is not pair[1]] == []


def test_where_takes_only_numbers_and_vectors():
    with pytest.raises(TypeError, match=r"fx\.where takes numbers and vectors, not Tensor"):
        traced(lambda array: fx.where(array[0], array, 0))


@pytest.mark.parametrize(
    ("dtype", "epsilon", "least", "arch"),
    [
        (fx.Float16, 2**-11, 2**-24, "gfx942"),
        (fx.BFloat16, 2**-8, 2**-133, "gfx942"),
        (fx.Float32, 2**-22, 2**-149, "gfx942"),
        (fx.Float32, 2**-22, 2**-149, "gfx1201"),
        (fx.Float64, 2**-51, 2**-1074, "gfx942"),
    ],
    ids=str,
)
def test_sigmoid_is_precise_to_both_ends(run, dtype, epsilon, least, arch):
    def body(column):
        x = dtype(column)
        vector = fx.sigmoid(fx.Vector.from_elements([x, -x]))
        assert fx.sigmoid(x).dtype is vector.dtype is dtype
        return {"x": x, "number": fx.sigmoid(x), "vector": vector}

    sizes = [0, 1e-30, *np.geomspace(1e-3, 12, 48), 16.5, 17.5, 40, 87, 89, 100, 104, 708, 711, 740, 746, 6e4, np.inf]
    got = evaluate(run, body, np.array([*sizes, *np.negative(sizes), np.nan]), arch=arch)
    x = got["x"].astype(np.longdouble)
    with np.errstate(all="ignore"):
        both = np.stack([x, -x], axis=1)
        expected = np.where(both > -700, 1 / (1 + np.exp(-both)), np.exp(both))
    # Where `longdouble` is a double, as on Windows, the judge has an error of its own.
    tolerance = {"rtol": 1.01 * epsilon + 2 * np.finfo(np.longdouble).eps, "atol": least}
    np.testing.assert_allclose(got["vector"].astype(np.longdouble), expected, **tolerance)
    np.testing.assert_array_equal(got["number"], got["vector"][:, 0])
    assert got["number"][np.isinf(x)].tolist() == [1, 0]


def test_sigmoid_of_integers_and_literals_and_under_fast_math(run):
    def body(whole):
        return {"integer": fx.sigmoid(whole), "literal": fx.sigmoid(1), "fast": fx.sigmoid(whole, fastmath="fast")}

    whole = np.array([-200, -5, 0, 3, 200], np.int32)
    expected = np.float32(1 / (1 + np.exp(-np.float64(whole))))
    got = evaluate(run, body, whole)
    assert got["integer"].dtype == got["literal"].dtype == np.float32
    np.testing.assert_allclose([got["integer"], got["fast"]], [expected, expected], rtol=1e-6)
    np.testing.assert_allclose(got["literal"], 1 / (1 + np.exp(-1)), rtol=1e-6)
    with pytest.raises(TypeError, match="Float8E5M2 only stores numbers, and has no sigmoid"):
        traced(lambda array: fx.sigmoid(fx.Float8E5M2(fx.Float32(array[0]))))
