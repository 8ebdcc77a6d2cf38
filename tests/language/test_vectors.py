"""Vectors against NumPy's arrays."""

import itertools
import random
import re

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl._mlir.dialects import vector
from flydsl.compiler.protocol import dsl_size_of
from support.lanewise import assert_same, evaluate, traced

ROWS = 64
INTEGERS = np.random.default_rng(1).integers(-1000, 1000, (6, ROWS), np.int32)


def test_operators_and_lanes(run):
    def body(*row):
        v = fx.Vector.from_elements(row)
        real, grid, ones = v.to(fx.Float32), v.reshape((2, 3)), fx.ones_like(v)
        return {
            "operators": (7 - v * row[0]) // 3 ^ v >> 2,
            "promoted": v * 0.5 + ones,
            "unsigned": v.to(fx.Uint8) >> ones.to(fx.Uint8),
            "mask": (v > 0) & ~(real >= 500.0),
            "select": (v < 0).select(0, v),
            "whole": (row[0] < 0).select(real.to(fx.Float16), 1.0),
            "shuffle": v.shuffle(-v, [5, 0, 6, 11]),
            "lanes": [v[-1], v[abs(row[0]) % 6], grid[1, 0], grid[None, 2], v[1:3]],
            "broadcast": grid + v[:2].reshape((2, 1)) * v[3:],
            "bytes": v.bitcast(fx.Uint8),
            "longs": v.bitcast(fx.Int64),
            "filled": [fx.full(2, row[1], fx.Int32), fx.full_like(v[:1], 9), fx.zeros_like(real[:1], fx.Int32)],
            "shape": fx.empty_like(grid).shape,
        }

    v = np.ascontiguousarray(INTEGERS.T)
    first = v[:, :1]
    expected = {
        "operators": (7 - v * first) // 3 ^ v >> 2,
        "promoted": v.astype(np.float32) / 2 + 1,
        "unsigned": v.astype(np.uint8) >> 1,
        "mask": (v > 0) & (v < 500),
        "select": np.maximum(v, 0),
        "whole": np.where(first < 0, v, 1).astype(np.float16),
        "shuffle": np.hstack([v, -v])[:, [5, 0, 6, 11]],
        "lanes": np.hstack([v[:, 5:], np.take_along_axis(v, abs(first) % 6, 1), v[:, [3, 2, 5, 1, 2]]]),
        "broadcast": (v.reshape(-1, 2, 3) + v[:, :2, None] * v[:, None, 3:]).reshape(-1, 6),
        "bytes": v.view(np.uint8),
        "longs": v.view(np.int64),
        "filled": np.hstack([v[:, [1, 1]], first * 0 + 9, first * 0]),
        "shape": np.int32([2, 3]),
    }
    assert_same(evaluate(run, body, *INTEGERS), expected)


def test_reductions(run):
    references = {"ADD": np.add, "MUL": np.multiply, "MAX": np.maximum, "MIN": np.minimum}
    cases = list(itertools.product(fx.ReductionOp, (fx.Int32, fx.Uint16, fx.Float64)))

    def body(*row):
        return {(op, kind): fx.Vector.from_elements(row[:5], kind).reduce(op) for op, kind in cases}

    expected = {
        (op, kind): references[op.name].reduce(INTEGERS[:5].astype(kind.numpy_dtype), dtype=kind.numpy_dtype)
        for op, kind in cases
    }
    assert_same(evaluate(run, body, *INTEGERS), expected)


def test_a_sum_of_booleans_counts_them_and_a_start_keeps_its_value(run):
    def body(*row):
        v = fx.Vector.from_elements(row)
        mask = v > 0
        return {
            "count": [mask.reduce(op) for op in ("add", fx.ReductionOp.ADD, vector.CombiningKind.ADD)],
            "count on": mask.reduce("add", 10),
            "any, all": [mask.reduce("max"), mask.reduce("min"), mask.reduce("mul")],
            "at least": mask.reduce("max", 5),
            "fraction": v.reduce("add", 0.5),
            "long": v.reduce("add", fx.Int64(row[0]) << 32),
            "past a byte": v.to(fx.Int8).reduce("max", 300),
            "byte": v.to(fx.Int8).reduce("max", 100),
        }

    mask, total = INTEGERS > 0, INTEGERS.sum(0)
    expected = {
        "count": np.int32(mask.sum(0))[:, None],
        "count on": np.int32(mask.sum(0) + 10),
        "any, all": np.stack([mask.any(0), mask.all(0), mask.all(0)], axis=1),
        "at least": np.int32(5),
        "fraction": np.float32(total + 0.5),
        "long": total + (np.int64(INTEGERS[0]) << 32),
        "past a byte": np.int32(300),
        "byte": INTEGERS.astype(np.int8).max(0).clip(100),
    }
    assert_same(evaluate(run, body, *INTEGERS), expected)


def test_no_element_loses_its_value_to_another(run):
    types = [fx.Boolean, fx.Int8, fx.Uint8, fx.Int16, fx.Int32, fx.Uint32, fx.Int64, fx.Float16, fx.Float32, fx.Float64]
    numbers = [True, -128, 255, -30000, -(2**31), 2**32 - 2**8, -(2**40), -0.375, 2.0**100, 2.0**-200]
    literals = [True, 0, -1, 300, 70000, 2**31, 2**40, 0.5, 2.0**70, np.float32(1.5)]
    elements = [*zip(types, numbers, strict=True), *((None, each) for each in literals)]
    rng = random.Random(2)
    groups = [rng.sample(elements, rng.choice((2, 2, 3, 4))) for _ in range(100)]
    refused = set()

    def body(zero):
        unknown = {kind: (zero == 0).select(kind(number), kind(0)) for kind, number in elements if kind}
        found = {}
        for at, group in enumerate(groups):
            try:
                found[at] = fx.Vector.from_elements([unknown.get(*each) for each in group]).to(fx.Float64)
            except TypeError:
                refused.add(at)
        return found

    for at, lanes in evaluate(run, body, np.int32([0])).items():
        assert lanes[0].tolist() == [number for _, number in groups[at]], groups[at]
    assert all(fx.Uint32 in dict(groups[at]) or fx.Uint8 in dict(groups[at]) for at in refused)
    assert len(refused) < len(groups) // 10


def test_an_element_that_fits_does_not_widen_the_vector():
    def body(array):
        n = array[0]
        for elements, dtype in [
            ([0, fx.Float16(n), -np.inf, 0.1], fx.Float16),
            ([fx.Int32(0), fx.Uint32(n), fx.arith.addi(n, n)], fx.Uint32),
            ([fx.Int8(n), -128, n > 0], fx.Int8),
            ([fx.Int64(0), fx.Uint32(n)], fx.Int64),
            ([fx.Float16(n), fx.Float32(0.5)], fx.Float16),
            ([1, fx.Float8E5M2(n)], fx.Float8E5M2),
        ]:
            assert fx.Vector.from_elements(elements).dtype is dtype

    traced(body)


def test_a_run_time_index_may_count_from_the_end(run):
    def body(at, *row):
        return {count: fx.Vector.from_elements(row[:count])[at] for count in (4, 6)}

    at = np.resize(np.arange(-4, 4, dtype=np.int8), ROWS)
    expected = {count: INTEGERS[:count][at, np.arange(ROWS)] for count in (4, 6)}
    assert_same(evaluate(run, body, at, *INTEGERS), expected)


ALIASES = {name: getattr(fx, name) for name in fx.typing.__all__ if re.fullmatch(r"\w+x\d+", name)}


@pytest.mark.parametrize("lane", sorted({name.rpartition("x")[0] for name in ALIASES}))
def test_every_alias_holds_its_lanes_and_lies_in_memory(run, lane):
    dtype = getattr(fx, lane)
    aliases = {int(name.rpartition("x")[2]): kind for name, kind in ALIASES.items() if name.startswith(lane + "x")}
    exact = np.float32([1, 2, 4])  # in every type

    def body(x, y):
        allocator, found = fx.SharedAllocator(), {}
        for count, alias in aliases.items():
            assert alias is fx.VectorAlias(dtype, count) is fx.Vector[dtype, count]
            assert dsl_size_of(alias) * 8 == count * dtype.width
            memory = allocator.allocate(fx.Array[alias, ROWS]).peek()
            memory[fx.thread_idx.x] = alias([x] * (count - 1) + [y])
            fx.barrier()
            other = memory[fx.thread_idx.x ^ 1]
            assert isinstance(other, alias)
            found[count] = [fx.Float32(other[0]), other.to(fx.Float32)[-1]]
        return found

    x, y = np.resize(exact, ROWS), np.resize(exact[::-1], ROWS)
    swapped = np.arange(ROWS) ^ 1
    expected = {count: np.stack([x if count > 1 else y, y], axis=1)[swapped] for count in aliases}
    assert_same(evaluate(run, body, x, y), expected)


@pytest.mark.parametrize(
    ("mistake", "error", "text"),
    [
        (lambda v: v + v[:3], ValueError, r"\(4,\) and \(3,\)"),
        (lambda v: v[4], IndexError, "4 lanes"),
        (lambda v: v[:3].bitcast(fx.Int64), ValueError, "no whole number"),
        (lambda v: v.shuffle(v, [8]), IndexError, "8 lanes"),
        (lambda v: v.reduce("median"), ValueError, "add, mul, max, min"),
        (lambda v: v.reshape((2, 2))[0, fx.Int32(2)], IndexError, "out of range"),
        (lambda v: fx.Vector.from_elements([v[0], fx.Uint32(v[1])]), TypeError, "neither Int32 nor Uint32.*`dtype`"),
        (lambda v: fx.Vector([fx.Uint64(v[0]), -1]), TypeError, "neither Int32 nor Uint64"),
        (fx.Float32x4, ValueError, r"\.to\(\)"),
    ],
)
def test_mistakes(mistake, error, text):
    with pytest.raises(error, match=text):
        traced(lambda array: mistake(fx.Int32x4(array[0])))


@pytest.mark.parametrize("arch", ["gfx1100", "gfx1151", "gfx1201", "gfx1250"])
def test_a_uniform_half_from_another_block_reaches_the_high_lane(run, arch):
    @flyc.kernel
    def kernel(given: fx.Tensor, out: fx.Tensor, at: fx.Int32, number: fx.Float32):
        thread, uniform = fx.thread_idx.x, [given[at], fx.Float16(number)]
        for row, value in enumerate(uniform):
            out[row, 8, 0] = value
        fx.barrier()
        if given[thread] > 1:
            for row, value in enumerate(uniform):
                out[row, thread, 0] = fx.Vector.from_elements([given[thread + 8], value])

    @flyc.jit
    def launch(given: fx.Tensor, out: fx.Tensor, at: fx.Int32, number: fx.Float32):
        kernel(given, out, at, number).launch(grid=1, block=8)

    given, out = np.arange(20, dtype=np.float16), np.zeros((2, 9, 2), np.float16)
    run(launch, given, out, 19, 3.5, arch=arch)
    assert out[:, 2:8].tolist() == [[[low, high] for low in range(10, 16)] for high in (19, 3.5)]
