"""Meanings that upstream's kernels rely on: shapes, the sign of raw values, swizzled pointers and float flags.

NumPy judges these, so they also run where upstream cannot. test_upstream_programs.py asks upstream itself.
"""

import inspect
import re

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.expr import T, arith, rocdl
from support.lanewise import assert_same, evaluate, traced

X = np.array([1.5, -2.0, 3.0, 0.25], np.float32)
STEPS = np.arange(4, dtype=np.float32)


def _vector(x, shape):
    return fx.Vector.from_elements([x + k for k in range(4)]).reshape(shape)


def test_vectors_of_one_length_pair_their_lanes(run):
    def body(x):
        column, flat, square = _vector(x, (4, 1)), _vector(2 * x, 4), _vector(x, (2, 2))
        assert fx.Vector(column).shape == column.bitcast(fx.Int32).shape == (4,)
        assert fx.fma(square, flat, column).shape == (2, 2)
        return {
            "wrapped": fx.Vector(column) + flat,
            "bitcast": column.bitcast(fx.Int32).bitcast(fx.Float32) + flat,
            "method": column.addf(fx.zeros_like(flat)) + flat,
            "raw": column + fx.ArithValue(flat),
            "fma": fx.fma(column, fx.ones_like(square), flat),
            "maximumf": fx.maximumf(column, flat),
            "select": (x > 0).select(column, flat),
            "raw select": arith.select(arith.cmpf("ogt", column, flat), column, flat) + flat,
        }

    a, b = X[:, None] + STEPS, 2 * X[:, None] + STEPS
    expected = dict.fromkeys(("wrapped", "bitcast", "method", "raw", "fma"), a + b)
    expected |= {"maximumf": np.maximum(a, b), "select": np.where(X[:, None] > 0, a, b)}
    assert_same(evaluate(run, body, X), expected | {"raw select": np.maximum(a, b) + b})


def test_a_flattened_vector_still_broadcasts_by_its_former_shape(run):
    def body(x):
        column, square = _vector(x, (4, 1)), _vector(x, (2, 2))
        pair = fx.Vector.from_elements([x, 2 * x])
        return {
            "itself": fx.Vector(column) * 2 + column,
            "rows": fx.Vector(square) + pair,
            "corner": fx.Vector(square)[1, 0],
            "outer": column * _vector(x, (1, 4)),
        }

    a = X[:, None] + STEPS
    expected = {"itself": 3 * a, "rows": a + X[:, None] * np.float32([1, 2, 1, 2]), "corner": a[:, 2]}
    assert_same(evaluate(run, body, X), expected | {"outer": (a[:, :, None] * a[:, None]).reshape(4, 16)})


def test_the_sign_of_raw_values(run):
    def body(x):
        raw, index = x.ir_value(), arith.index_cast(T.index, x)
        return {
            "of a number": raw >> 4,
            "of a result": (raw + 1) >> 4,
            "selected": arith.select(x != 0, x, x) >> 4,
            "divided": (raw + 1) // 2,
            "unsigned": (fx.Uint32(x).ir_value() + 1) // 2,
            "lanes": fx.Int8x2(x).with_signedness(False) >> 1,
            "raw index": index - 1 < 2,
            "Index": fx.Index(x) - 1 < 2,
        }

    x = np.array([-100, 0, 2, 77], np.int32)
    bits = x.view(np.uint32)
    expected = {"of a number": x >> 4, "of a result": np.int32((bits + 1) >> 4), "selected": np.int32(bits >> 4)}
    expected |= {"divided": (x + 1) // 2, "unsigned": (bits + 1) // 2, "raw index": x < 3, "Index": x == 2}
    assert_same(evaluate(run, body, x), expected | {"lanes": x.astype(np.uint8)[:, None] >> 1})


def test_a_branch_or_a_loop_gives_a_raw_integer_the_sign_of_a_number(run):
    def body(x):
        chosen = halved = arith.addi(x.ir_value(), 0)
        index = arith.index_cast(T.index, x)
        if x > 1:
            chosen, index = chosen + 1, index + 1
        for _ in range(x & 0 | 2):
            halved = halved >> 1
        return {"chosen": chosen >> 1, "halved": halved, "index": index < 1}

    x = np.array([-100, 0, 2, 77], np.int32)
    assert_same(evaluate(run, body, x), {"chosen": (x + (x > 1)) >> 1, "halved": x >> 2, "index": x == 0})


def test_vectors_are_stored_and_converted_as_upstream_lets_them(run):
    def body(x):
        whole, part = fx.make_rmem_tensor(4, fx.Int32), fx.make_rmem_tensor(6, fx.Float32)
        whole.store(_vector(x, 4))
        part.fill(0)
        part[1] = _vector(x, 4)
        with pytest.raises(IndexError, match="reaches past the registers"):
            part[3] = _vector(x, 4)
        with pytest.raises(TypeError, match="cannot store Float16 lanes"):
            whole.store(fx.Float16(_vector(x, 4)))
        return {"bits": whole.load(), "from an element": part.load(), "converted": fx.Int32(_vector(x, 4))}

    a = X[:, None] + STEPS
    expected = {"bits": a.view(np.int32), "from an element": np.pad(a, ((0, 0), (1, 1))), "converted": np.int32(a)}
    assert_same(evaluate(run, body, X), expected)


@pytest.mark.parametrize("space", ["global", "buffer"])
def test_a_pointer_swizzles_each_access(run, space):
    @flyc.kernel
    def kernel(x: fx.Tensor, out: fx.Tensor):
        t = fx.thread_idx.x
        start = fx.get_iter(rocdl.make_buffer_tensor(x) if fx.const_expr(space == "buffer") else x)
        pointer = fx.apply_swizzle(start, fx.static(fx.SwizzleType.get(3, 3, 3)))
        assert pointer.view(fx.make_layout(4, 1)).type.swizzle.mask == 3
        moved = pointer + 3
        if t > 9:
            moved += 32
        out[0, t] = moved[t]
        out[1, t] = fx.recast_iter(fx.Int32, pointer)[t]
        out[2, t] = (pointer + t).view(fx.make_layout(4, 1)).load().reduce("add")
        out[3, t] = (pointer + 4 * t).load(fx.Int32x4)[2]
        fx.barrier()
        pointer[t + 128] = -t

    @flyc.jit
    def launch(x: fx.Tensor, out: fx.Tensor):
        kernel(x, out).launch(grid=1, block=32)

    room, out, t = np.zeros(512, np.int32), np.zeros((4, 32), np.int32), np.arange(32)
    x = room[-room.ctypes.data % 512 // 4 :][:256]
    x[:] = np.arange(256)
    run(launch, x, out)

    def swizzled(index):
        return index ^ (index >> 3 & 0b1110)

    expected = [swizzled(t + 3 + 32 * (t > 9)), t, sum(swizzled(t + k) for k in range(4)), swizzled(4 * t + 2)]
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(x[swizzled(t + 128)], -t)


def test_a_copy_moves_bits_between_the_16_bit_floats(run):
    def body(bits):
        source, target = fx.make_rmem_tensor(1, fx.BFloat16), fx.make_rmem_tensor(1, fx.Float16)
        source[0] = bits.bitcast(fx.BFloat16)
        fx.copy(fx.make_copy_atom(fx.UniversalCopy16b(), fx.BFloat16), source, target)
        return {"bits": target[0].bitcast(fx.Int16)}

    bits = np.array([0x3F80, 1, -2, 0x1234], np.int16)
    assert_same(evaluate(run, body, bits), {"bits": bits})


def test_a_context_reaches_neither_builders_nor_conversions():
    def kernel(array: fx.Tensor):
        x = array[0].bitcast(fx.Float32).ir_value()
        spared = arith.select(arith.cmpf(arith.CmpFPredicate.OEQ, x, -np.inf), arith.subf(x, x), arith.negf(x))
        reached = arith.maximumf(spared * x, arith.divf(x, x, fastmath="arcp"))
        array[0] = fx.Float32(reached.truncf(T.f16).extf(T.f32)).bitcast(fx.Int32)

    text = traced(kernel, hints={"fast_fp_math": True}).source_ir
    flagged = dict(re.findall(r"arith\.(\w+) .*fastmath<(\w+)>", text))
    assert flagged == {"mulf": "fast", "maximumf": "fast", "divf": "arcp"}


def test_types_are_declared_and_can_be_called():
    assert all(inspect.getattr_static(T, name) for name in ("index", "i8", "i32x4", "bf16", "f8x8"))

    def kernel(array: fx.Tensor):
        assert fx.T.i64() == T.i64 == fx.Int64.ir_type
        assert fx.T.vector(4, fx.T.f32()) == fx.T.VectorType.get([4], T.f32) == T.f32x4
        assert str(fx.T.i(24)) == "i24"

    traced(kernel)
    with pytest.raises(AttributeError, match="T has no type `f33`"):
        _ = T.f33
