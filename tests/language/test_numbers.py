"""Operators and casts give what NumPy gives, whether they are folded or run."""

import itertools
import operator

import numpy as np
import pytest

import flydsl.compiler as flyc
import flydsl.expr as fx
from support.lanewise import DTYPES, assert_same, evaluate, traced

ROWS = 64
INTEGERS = [dtype for dtype in DTYPES if dtype.kind != "f"]
FLOATS = [dtype for dtype in DTYPES if dtype.kind == "f"]
COMPARISONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
ARITHMETIC = {name: getattr(operator, name) for name in ("add", "sub", "mul")}
BITWISE = {name: getattr(operator, name) for name in ("and_", "or_", "xor")}


def sample(dtype, seed):
    """Numbers over the whole range, with the awkward ones at random places."""
    rng = np.random.default_rng(seed)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        edges = [0.0, -0.0, np.inf, -np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal, 1, -1]
        numbers = (rng.standard_normal(ROWS) * 10.0 ** rng.integers(-2, 3, ROWS)).astype(dtype)
    else:
        info = np.iinfo(dtype)
        edges = [0, 1, 2, 7, info.max, info.min, info.max // 2 + 1, info.max - 1, max(info.min, -1), max(info.min, -7)]
        numbers = rng.integers(info.min, info.max, ROWS, dtype, endpoint=True)
    numbers[: 2 * len(edges)] = edges * 2
    return rng.permutation(numbers)


def folded(body, *columns):
    """What `body` gives for numbers that are known at compile time."""
    rows = [body(*(DTYPES[each.dtype](each.item()) for each in row)) for row in zip(*columns, strict=True)]
    assert all(value.is_static() for row in rows for value in row.values())
    return {name: np.array([row[name].value for row in rows], rows[0][name].dtype.numpy_dtype) for name in rows[0]}


def check(run, body, expected, *columns):
    assert_same(evaluate(run, body, *columns), expected)
    assert_same(folded(body, *columns), expected)


def shared_operators(a, b, *tables):
    results = {name: op(a, b) for table in (ARITHMETIC, COMPARISONS, *tables) for name, op in table.items()}
    return results | {"neg": -a, "pos": +a, "abs": abs(a)}


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_operators(run, dtype):
    a, b = sample(dtype, 1), sample(dtype, 2)
    divisor = np.where((b == 0) | ((b + 1 == 0) & (a == np.iinfo(dtype).min)), 3, b).astype(dtype)
    count = (b % (8 * dtype.itemsize)).astype(dtype)

    def both(a, b, divisor, count):
        shifts = {"<<": a << count, ">>": a >> count, "**": a**count}
        return shared_operators(a, b, BITWISE) | shifts | {"~": ~a, "//": a // divisor}

    def body(a, b, divisor, count):
        return both(a, b, divisor, count) | {
            "%": a % divisor,
            "max": fx.max(a, [b, divisor]),
            "min": fx.min(a, b),
            "ceildiv": fx.ceildiv(a, divisor),
            "select": (a < b).select(a, count),
        }

    expected = both(a, b, divisor, count) | {
        "%": np.fmod(a, divisor),
        "max": np.max([a, b, divisor], axis=0),
        "min": np.minimum(a, b),
        "ceildiv": a // divisor + (a % divisor != 0).astype(dtype),
        "select": np.where(a < b, a, count),
    }
    check(run, body, expected, a, b, divisor, count)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_float_operators(run, dtype):
    a, b = sample(dtype, 3), sample(dtype, 4)

    def body(a, b):
        return shared_operators(a, b) | {"/": a / b, "//": a // b, "max": fx.max(a, b), "min": fx.min(a, b)}

    with np.errstate(all="ignore"):
        expected = shared_operators(a, b) | {"/": a / b, "//": np.floor(a / b)}
    zeros = (a == 0) & (b == 0)
    expected["max"] = np.where(zeros, np.where(np.signbit(a), b, a), np.maximum(a, b))
    expected["min"] = np.where(zeros, np.where(np.signbit(a), a, b), np.minimum(a, b))
    check(run, body, expected, a, b)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_float_remainder_has_the_sign_of_the_dividend(run, dtype):
    a, b = np.linspace(-15.25, 16.25, ROWS, dtype=dtype), np.tile(np.array([2, -3, 0.5, 7], dtype), ROWS // 4)
    check(
        run, lambda a, b: {"%": abs(a % b), "<0": a % b < 0}, {"%": abs(np.fmod(a, b)), "<0": np.fmod(a, b) < 0}, a, b
    )


def test_casts_between_all_types(run):
    columns = [sample(dtype, 5) for dtype in DTYPES]
    columns[list(DTYPES).index(np.dtype("i8"))][:2] = 2**60 + 2**36 + 1, -(2**60) - 2**36 - 1  # just past a tie
    small = np.linspace(0, 127.9, ROWS)
    pairs = [(old, new) for old, new in itertools.product(DTYPES, DTYPES) if old.kind != "f" or new.kind == "f"]

    def results(values, convert):
        values, fraction = dict(zip(DTYPES, values, strict=False)), values[-1]
        found = {(str(old), str(new)): convert(values[old], new) for old, new in pairs}
        for old, new in itertools.product(FLOATS, INTEGERS):
            found[str(old), str(new)] = convert(convert(-fraction if new.kind == "i" else fraction, old), new)
        return found | {str(old): convert(values[old], np.dtype(bool)) for old in DTYPES}

    def body(*values):
        return results(values, lambda value, dtype: value.to(DTYPES.get(dtype, fx.Boolean)))

    with np.errstate(all="ignore"):
        expected = results([*columns, small], np.ndarray.astype)
    check(run, body, expected, *columns, small)


PROMOTIONS = [
    ("i1", "i1", "i1"), ("i1", "i4", "i4"), ("i4", "u4", "u4"), ("u4", "i8", "i8"), ("u1", "i2", "i2"),
    ("i1", "u2", "u2"), ("i1", "f2", "f2"), ("i4", "f2", "f4"), ("u4", "f4", "f4"), ("i8", "f4", "f8"),
    ("f2", "f4", "f4"), ("f4", "f8", "f8"),
]  # fmt: skip


def test_mixed_operands_are_promoted(run):
    columns = {dtype: sample(dtype, 6) for dtype in DTYPES}

    def results(values, cast):
        found = {}
        for left, right, common in PROMOTIONS:
            a, b = cast(values[np.dtype(left)], common), cast(values[np.dtype(right)], common)
            found |= {(left, right, "-"): a - b, (left, right, "<"): b < a}
        return found

    with np.errstate(all="ignore"):
        expected = results(columns, np.ndarray.astype)
    check(run, lambda *row: results(dict(zip(DTYPES, row, strict=True)), lambda x, _: x), expected, *columns.values())


def test_literals_and_booleans(run):
    byte, half, wide = sample(np.dtype("u1"), 7), sample(np.dtype("f2"), 8), sample(np.dtype("i8"), 9)

    def body(byte, half, wide):
        odd = (byte & 1) == 1
        return {
            "int": 300 - byte,
            "long": byte + 2**40,
            "mask": (wide & 0xFFFFFFFF00000000) >> 32,
            "float": half * 0.5,
            "exact": fx.Float64(byte) * 0.1,
            "ratio": byte / 4,
            "count": odd + odd,
            "logic": ~odd ^ (byte > 9),
            "numpy": np.int64(2) * byte,
            "quotient": divmod(1000, byte | 1)[0],
        }

    whole, odd = byte.astype(np.int32), byte % 2 == 1
    expected = {
        "int": 300 - whole,
        "long": byte.astype(np.int64) + 2**40,
        "mask": wide >> 32,
        "float": half.astype(np.float32) / 2,
        "exact": byte * 0.1,
        "ratio": byte.astype(np.float32) / 4,
        "count": 2 * odd.astype(np.int32),
        "logic": ~odd ^ (byte > 9),
        "numpy": 2 * whole,
        "quotient": 1000 // (whole | 1),
    }
    check(run, body, expected, byte, half, wide)


def test_types_that_numpy_lacks(run):
    a, b = sample(np.dtype("i8"), 10), sample(np.dtype("u8"), 11)

    def body(a, b):
        index = fx.Index(fx.Int32(a) >> 8)
        return {
            "signed high": fx.Int64(fx.Int128(a) * fx.Int128(a - 1) >> 64),
            "unsigned high": fx.Uint64(fx.Uint128(b) * fx.Uint128(b) >> 64),
            "nibble": fx.Int32(fx.Int4(a) + fx.Int4(3)),
            "index": fx.Int64(index * 3 - 5),
            "index order": index < 7,
            "index ratio": fx.Int64(index / 3),
        }

    pairs, index = list(zip(a.tolist(), (a - 1).tolist(), strict=True)), (a.astype(np.int32) >> 8).astype(np.int64)
    expected = {
        "signed high": np.array([x * y >> 64 for x, y in pairs], np.int64),
        "unsigned high": np.array([x * x >> 64 for x in b.tolist()], np.uint64),
        "nibble": ((a % 16 + 11) % 16 - 8).astype(np.int32),
        "index": index * 3 - 5,
        "index order": index.view(np.uint64) < 7,
        "index ratio": (index.view(np.uint64) // 3).view(np.int64),
    }
    check(run, body, expected, a, b)


def to_bfloat16(x):
    bits = x.view(np.uint32)
    rounded = ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)
    return np.where(np.isnan(x), x, rounded)


def test_bfloat16_rounds_after_each_operation(run):
    x, y = sample(np.dtype("f4"), 12), sample(np.dtype("f4"), 13)

    def body(x, y):
        a, b = fx.BFloat16(x), fx.BFloat16(y)
        return {"cast": fx.Float32(a), "sum": fx.Float32(a * b + a), "mixed": a + fx.Float16(y)}

    a, b = to_bfloat16(x), to_bfloat16(y)
    with np.errstate(all="ignore"):
        expected = {"cast": a, "sum": to_bfloat16(to_bfloat16(a * b) + a), "mixed": a + y.astype(np.float16)}
    check(run, body, expected, x, y)


# Bits of exponent and fraction, the bias, and the largest finite number.
NARROW = {
    fx.Float8E5M2: (5, 2, 15, 57344),
    fx.Float8E4M3: (4, 3, 7, 240),
    fx.Float8E4M3FN: (4, 3, 7, 448),
    fx.Float8E4M3FNUZ: (4, 3, 8, 240),
    fx.Float8E4M3B11FNUZ: (4, 3, 11, 30),
    fx.Float6E2M3FN: (2, 3, 1, 7.5),
    fx.Float6E3M2FN: (3, 2, 3, 28),
    fx.Float4E2M1FN: (2, 1, 1, 6),
}


def nearest(x, exponent_bits, fraction_bits, bias, _):
    """The nearest number of a format, found among all its codes. A tie goes to the even code."""
    exponent, fraction = np.divmod(np.arange(2 ** (exponent_bits + fraction_bits)), 2**fraction_bits)
    numbers = (fraction / 2**fraction_bits + (exponent > 0)) * 2.0 ** (np.maximum(exponent, 1) - bias)
    numbers = np.concatenate([numbers[::2], numbers[1::2]])
    return np.copysign(numbers[abs(abs(x)[:, None] - numbers).argmin(axis=1)], x).astype(np.float32)


@pytest.mark.parametrize("arch", ["gfx942", "gfx950", "gfx1100", "gfx1201"])
def test_narrow_floats_round_to_nearest(run, arch):
    rng = np.random.default_rng(14)
    x = (rng.integers(-64, 65, ROWS) / 64 * 2.0 ** -rng.integers(0, 9, ROWS)).astype(np.float32)
    powers = (2.0 ** np.arange(-32, 32)).astype(np.float32)

    def body(x, power):
        found = {kind: fx.Float32(kind(x * facts[3])) for kind, facts in NARROW.items()}
        return found | {"known": fx.Float32(fx.Float8E4M3FN(1.1)), "scale": fx.Float32(fx.Float8E8M0FNU(power))}

    got = evaluate(run, body, x, powers, arch=arch)
    for kind, facts in NARROW.items():
        np.testing.assert_array_equal(got[kind], nearest(x * facts[3], *facts), err_msg=str(kind))
    assert (got["known"] == 1.125).all()
    np.testing.assert_array_equal(got["scale"], powers)


def test_rounding_modes(run):
    x = np.random.default_rng(15).standard_normal(ROWS).astype(np.float32)
    x[:2] = 1 + 2**-11, -1 - 2**-11
    got = evaluate(run, lambda x: {mode.name: x.to(fx.Float16, rounding_mode=mode) for mode in fx.RoundingMode}, x)
    near = x.astype(np.float16)
    below = np.where(near > x, np.nextafter(near, np.float16(-np.inf)), near)
    above = np.where(near < x, np.nextafter(near, np.float16(np.inf)), near)
    away = np.where(x - below == above - x, np.where(x > 0, above, below), near)
    expected = {"to_nearest_even": near, "downward": below, "upward": above, "to_nearest_away": away}
    assert_same(got, expected | {"toward_zero": np.where(x > 0, below, above)})


@pytest.mark.parametrize("dtype", [dtype for dtype in INTEGERS if dtype.itemsize < 8], ids=str)
def test_an_arrays_sign_survives_every_way_to_a_wider_type(run, dtype):
    @flyc.kernel
    def widen(source: fx.Tensor, target: fx.Tensor, scalar: DTYPES[dtype]):
        at = fx.thread_idx.x
        registers = fx.make_rmem_tensor(1, source.element_type)
        registers[0] = source[at]
        shared = fx.SharedAllocator().allocate(fx.Array[source.element_type, ROWS]).peek()
        shared[at] = source[at]
        carried = source[0]
        if at > 0:
            carried = source[at]
        ways = [source[at], source[at].ir_value(), fx.get_iter(source)[at], registers.load()[0], shared[at], carried]
        ways += [fx.rocdl.make_buffer_tensor(source)[at], fx.shuffle_xor(source[at], 0, 32), scalar]
        for way, value in enumerate(ways):
            target[way, at] = fx.Int64(value)

    @flyc.jit
    def launch(source: fx.Tensor, target: fx.Tensor, scalar: DTYPES[dtype]):
        widen(source, target, scalar).launch(grid=1, block=ROWS)

    source, target = sample(dtype, 16), np.zeros((9, ROWS), np.int64)
    scalar = (~np.array(15, dtype)).item()
    run(launch, source, target, scalar)
    np.testing.assert_array_equal(target, [source] * 8 + [[scalar] * ROWS])


def test_a_literal_serves_wherever_a_value_does(run):
    wide, x = sample(np.dtype("i8"), 17), np.linspace(-2, 2, ROWS, dtype=np.float32)

    def body(wide, x):
        vector = fx.Int64x2(wide)
        shifts = [wide.shrui(32), wide.ir_value().shrui(32), fx.shrui(wide, 32), vector.shrui(32), fx.shrui(vector, 32)]
        shifts.append(fx.arith.shrui(wide.ir_value(), fx.Int32(32)))
        return {
            "shrui": shifts,
            "floor": [x.maximumf(0), x.ir_value().maximumf(0.0), fx.Float32x2(x).maximumf(0.0), fx.maxnumf(0, x)],
            "ceiling": [x.minimumf(1), fx.minimumf(x, 1.0), fx.minnumf(x, 1)],
            "sum": [x.addf(1), fx.arith.addf(x, 1.0), fx.Float32x1(x).reduce("add", 1), fx.fma(x, 1, 1)],
            "mask": fx.arith.andi(wide, 255),
            "choice": [(x > 0).select(1, 0), (x > 0).ir_value().select(1, 0), fx.arith.select(x > 0, 1, 0)],
        }

    expected = {
        "shrui": (wide.view(np.uint64) >> 32).view(np.int64)[:, None],
        "floor": np.maximum(x, 0)[:, None],
        "ceiling": np.minimum(x, 1)[:, None],
        "sum": (x + 1)[:, None],
        "mask": wide & 255,
        "choice": (x > 0).astype(np.int32)[:, None],
    }
    assert_same(evaluate(run, body, wide, x), expected)


def test_raw_values_and_the_functions_that_take_them(run):
    a, x = sample(np.dtype("i4"), 18), sample(np.dtype("f4"), 19)

    def body(a, x):
        raw, predicates = fx.as_ir_value(a), fx.arith.CmpIPredicate
        index = fx.index_cast(fx.T.index, a)
        return {
            "signed": fx.cmpi(predicates.slt, a, 5),
            "unsigned": fx.cmpi(predicates.ult, raw, 5),
            "unordered": fx.cmpf(fx.arith.CmpFPredicate.ULT, x, 0.0),
            "index": fx.index_cast(fx.T.i64, index + 1),
            "extended": [fx.Int64(raw), fx.Int64(fx.Uint64(raw)), fx.Int64(fx.Uint64(0) + raw)],
            "typed": fx.as_dsl_value(raw * 2, fx.Uint32(0)),
            "constant": fx.constant_vector(1.5, fx.T.vec(2, fx.T.f16)),
        }

    long = a.astype(np.int64)
    expected = {
        "signed": a < 5,
        "unsigned": a.view(np.uint32) < 5,
        "unordered": ~(x >= 0),
        "index": long + 1,
        "extended": np.stack([long, long % 2**32, long], axis=1),
        "typed": (a * 2).view(np.uint32),
        "constant": np.float16(1.5),
    }
    assert_same(evaluate(run, body, a, x), expected)


def test_facts_about_the_types():
    assert isinstance(fx.Int32, fx.NumericMeta)
    assert (fx.Int128.width, fx.Float6E2M3FN.log_width, fx.Uint16.signed) == (128, 3, False)
    kinds = [type(fx.as_numeric(each)) for each in (True, -(2**31), 2**31, 0.5)]
    assert kinds == [fx.Boolean, fx.Int32, fx.Int64, fx.Float32]
    assert [issubclass(kind, fx.Integer) for kind in kinds] == [not issubclass(kind, fx.Float) for kind in kinds]
    assert "abc"[fx.Int8(257)] == "b"
    assert fx.as_ir_value([fx.Int32(3), 2.5], keep_static=True) == [3, 2.5]

    def body(array):
        assert isinstance(fx.T, fx.Types)
        assert [str(each) for each in (fx.T.bf16, fx.T.i8x16, fx.T.f8)] == ["bf16", "vector<16xi8>", "f8E4M3FNUZ"]
        assert fx.Numeric.from_ir_type(fx.T.f32) is fx.Float32
        assert not array[0].is_static()

    traced(body)


@pytest.mark.parametrize(
    ("mistake", "error", "cure"),
    [
        (lambda n: fx.Float32(n) & 1, TypeError, "bitcast"),
        (lambda n: fx.Float8E5M2(n) + fx.Float8E5M2(n), TypeError, r"to\(fx.Float32\)"),
        (lambda n: n // 0, ZeroDivisionError, "by zero"),
        (lambda n: n.bitcast(fx.Int64), TypeError, "32 bits.*64 bits"),
        (lambda n: [1, 2][n], RuntimeError, "range_constexpr"),
        (lambda n: n.to(fx.Float16, rounding_mode=fx.RoundingMode.upward), TypeError, "float-to-float"),
        (lambda n: fx.max(fx.Index(n), 1), TypeError, "Convert to fx.Int32"),
        (lambda n: fx.ceildiv(fx.Int32(-(2**31)), -1), OverflowError, "wider type"),
        (lambda n: (n > 0).select(n, (n, n)), TypeError, "one type"),
    ],
)
def test_a_mistake_names_its_line_and_its_cure(mistake, error, cure):
    with pytest.raises(error, match=rf"(?s)test_numbers.py:{mistake.__code__.co_firstlineno}:.*{cure}"):
        traced(lambda array: mistake(array[0]))
