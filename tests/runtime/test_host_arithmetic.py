"""What a launcher computes on the host, judged by Python's integers and by NumPy."""

import itertools
import math
import operator
import random
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from support.launchers import executable, launch, taking
from support.modules import assert_same_floats, floats_of, unsigned

WIDTHS = (1, 8, 13, 32, 64)
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}


def width_of(kind):
    return int(kind.lstrip("bfi"))


def function(body, inputs, result):
    """A Python function of bit patterns, from MLIR that computes %r from %a, %b and %c."""
    width, noise = width_of(result), random.Random(0)
    body += f"\n%bits = arith.bitcast %r : {result} to i{width}\n"
    body += f"%wide = arith.{'bitcast' if width == 64 else 'extui'} %bits : i{width} to i64\n{launch('%wide: i64')}"
    arguments = ", ".join(f"%{name}: {kind}" for name, kind in zip("abc", inputs, strict=False))
    program = executable(arguments, body, taking("i64"))

    def call(*values):
        # The bits above an argument's width must not matter.
        pairs = zip(map(int, values), map(width_of, inputs), strict=True)
        slots = [(value % 2**bits | noise.getrandbits(64) << bits) % 2**64 for value, bits in pairs]
        return program.plan(slots)[0].arguments[0]

    return call


def signed(bits, width):
    return bits - (bits >> width - 1 << width)


def integers(width):
    edges = (0, 1, 2, 3, width - 1, -1, -2, 2 ** (width - 1), 2 ** (width - 1) - 1)
    rng = random.Random(width)
    return sorted({value % 2**width for value in (*edges, *(rng.getrandbits(width) for _ in range(6)))})


def floats(kind):
    dtype, rng = FLOATS[kind], np.random.default_rng(0)
    limits = ml_dtypes.finfo(dtype)
    edges = [0, 0.5, 1, 1.5, 2.5, np.inf, np.nan, limits.max, limits.smallest_normal, limits.smallest_subnormal]
    positive = np.array([*edges, *rng.uniform(0, 9, 4)]).astype(dtype)
    return np.concatenate([positive, -positive, np.frombuffer(rng.bytes(8 * positive.itemsize), dtype)])


def float_results(call, kind, *operands):
    return floats_of(np.array(list(map(call, *map(unsigned, operands))), np.uint64), FLOATS[kind])


@pytest.fixture(autouse=True)
def _quiet_numpy():
    with np.errstate(all="ignore"):
        yield


# Whether the operands are signed, and the exact result.
INTEGER_OPERATIONS = {
    "addi": (False, operator.add),
    "subi": (False, operator.sub),
    "muli": (False, operator.mul),
    "andi": (False, operator.and_),
    "ori": (False, operator.or_),
    "xori": (False, operator.xor),
    "shli": (False, operator.lshift),
    "shrui": (False, operator.rshift),
    "shrsi": (True, operator.rshift),
    "minsi": (True, min),
    "maxsi": (True, max),
    "minui": (False, min),
    "maxui": (False, max),
    "divui": (False, operator.floordiv),
    "remui": (False, operator.mod),
    "ceildivui": (False, lambda a, b: -(-a // b)),
    "floordivsi": (True, operator.floordiv),
    "ceildivsi": (True, lambda a, b: -(-a // b)),
    "divsi": (True, lambda a, b: math.trunc(Fraction(a, b))),
    "remsi": (True, lambda a, b: a - b * math.trunc(Fraction(a, b))),
}


def check_integers(body, width, is_signed, judge, result=None, defined=lambda b: True):
    result = result or width
    call = function(body, [f"i{width}"] * 2, f"i{result}")
    for a, b in itertools.product(integers(width), filter(defined, integers(width))):
        operands = (signed(a, width), signed(b, width)) if is_signed else (a, b)
        assert call(a, b) == judge(*operands) % 2**result, (body, operands)


@pytest.mark.parametrize("name", INTEGER_OPERATIONS)
def test_integer_operations(name):
    for width in WIDTHS:
        defined = (lambda b: b < width) if name.startswith("sh") else lambda b: b or name[:3] in ("add", "mul", "min")
        check_integers(f"%r = arith.{name} %a, %b : i{width}", width, *INTEGER_OPERATIONS[name], defined=defined)


@pytest.mark.parametrize("width", WIDTHS)
def test_integer_comparisons(width):
    for name in ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"):
        check_integers(
            f"%r = arith.cmpi {name}, %a, %b : i{width}", width, name[0] == "s", getattr(operator, name[-2:]), 1
        )


@pytest.mark.parametrize("width", WIDTHS)
def test_wide_results_and_bit_counts(width):
    kind = f"i{width}"
    for body, is_signed, judge in (
        (f"%low, %r = arith.mulsi_extended %a, %b : {kind}", True, lambda a, b: a * b >> width),
        (f"%low, %r = arith.mului_extended %a, %b : {kind}", False, lambda a, b: a * b >> width),
        (f"%r = math.absi %a : {kind}", True, lambda a, _: abs(a)),
        (f"%r = math.ctpop %a : {kind}", False, lambda a, _: a.bit_count()),
        (f"%r = math.ctlz %a : {kind}", False, lambda a, _: width - a.bit_length()),
        (f"%r = math.cttz %a : {kind}", False, lambda a, _: (a & -a).bit_length() - 1 if a else width),
    ):
        check_integers(body, width, is_signed, judge)
    check_integers(f"%sum, %r = arith.addui_extended %a, %b : {kind}, i1", width, False, lambda a, b: a + b >> width, 1)


def test_integer_casts():
    for narrow, wide in itertools.combinations(WIDTHS, 2):
        check_integers(f"%r = arith.extsi %a : i{narrow} to i{wide}", narrow, True, lambda a, _: a, wide)
        check_integers(f"%r = arith.extui %a : i{narrow} to i{wide}", narrow, False, lambda a, _: a, wide)
        check_integers(f"%r = arith.trunci %a : i{wide} to i{narrow}", wide, False, lambda a, _: a, narrow)
    for cast in ("index_cast", "index_castui"):
        body = f"%i = arith.{cast} %a : i32 to index\n%r = arith.{cast} %i : index to i64"
        check_integers(body, 32, cast == "index_cast", lambda a, _: a, 64)


def _ordered_zeros(choose, sign):
    """NumPy leaves open which zero is the least."""
    return lambda a, b: np.where((a == 0) & (b == 0), np.where(np.signbit(a) == sign, a, b), choose(a, b))


FLOAT_OPERATIONS = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.minimumf": _ordered_zeros(np.minimum, True),
    "arith.maximumf": _ordered_zeros(np.maximum, False),
    "arith.minnumf": _ordered_zeros(lambda a, b: np.where(np.isnan(b) | (a < b), a, b), True),
    "arith.maxnumf": _ordered_zeros(lambda a, b: np.where(np.isnan(b) | (a > b), a, b), False),
    "math.copysign": np.copysign,
}


def float_pairs(kind):
    return [grid.ravel() for grid in np.meshgrid(floats(kind), floats(kind))]


@pytest.mark.parametrize("kind", FLOATS)
def test_float_operations_are_exact(kind):
    a, b = float_pairs(kind)
    for name, judge in FLOAT_OPERATIONS.items():
        call = function(f"%r = {name} %a, %b : {kind}", [kind, kind], kind)
        assert_same_floats(float_results(call, kind, a, b), judge(a, b))
    unary = {"arith.negf": np.negative, "math.absf": np.abs, "math.sqrt": np.sqrt, "math.roundeven": np.rint}
    for name, judge in {**unary, **{f"math.{n}": getattr(np, n) for n in ("floor", "ceil", "trunc")}}.items():
        call = function(f"%r = {name} %a : {kind}", [kind], kind)
        assert_same_floats(float_results(call, kind, floats(kind)), judge(floats(kind)))


@pytest.mark.parametrize("kind", ["bf16", "f64"])
def test_float_comparisons_and_classes(kind):
    a, b = float_pairs(kind)
    unordered = np.isnan(a) | np.isnan(b)
    expected = {"ord": ~unordered, "uno": unordered, "true": unordered | True, "false": unordered & False}
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        holds = getattr(operator, name)(a, b)
        expected |= {f"o{name}": holds & ~unordered, f"u{name}": holds | unordered}
    bodies = {f"%r = arith.cmpf {name}, %a, %b : {kind}": truth for name, truth in expected.items()}
    bodies |= {f"%r = math.{name} %a : {kind}": getattr(np, name)(a) for name in ("isnan", "isinf", "isfinite")}
    for body, truth in bodies.items():
        assert list(map(function(body, [kind, kind], "i1"), unsigned(a), unsigned(b))) == truth.tolist(), body


def test_float_functions():
    a = np.float32([0.25, 0.5, 1.5, 2.5, 7])
    judges = {name: getattr(np, name) for name in "exp exp2 expm1 log log2 log10 log1p sin cos tan tanh".split()}  # noqa: SIM905
    judges |= {"rsqrt": lambda x: x**-0.5, "erf": np.vectorize(math.erf), "round": lambda x: np.floor(x + 0.5)}
    for name, judge in judges.items():
        call = function(f"%r = math.{name} %a : f32", ["f32"], "f32")
        np.testing.assert_allclose(float_results(call, "f32", a), judge(a.astype(float)), 1e-7, err_msg=name)
    for name, judge in {"powf": np.power, "atan2": np.arctan2}.items():
        call = function(f"%r = math.{name} %a, %b : f32", ["f32", "f32"], "f32")
        np.testing.assert_allclose(float_results(call, "f32", a, a[::-1]), judge(a.astype(float), a[::-1]), 1e-7)
    call, n = function("%r = math.fpowi %a, %b : f32, i8", ["f32", "i8"], "f32"), np.int8([-3, 0, 2, 5, -1])
    np.testing.assert_allclose(float_results(call, "f32", a, n), a.astype(float) ** n, 1e-7)


def test_a_fused_multiply_add_rounds_once():
    # The product is a tie between two floats, and the addend, too small for a double to hold beside it, breaks it.
    call = function("%r = math.fma %a, %b, %c : f32", ["f32"] * 3, "f32")
    a = np.float32([1 + 2**-12] * 3)
    results = float_results(call, "f32", a, a, np.float32([0, 2**-80, -(2**-80)]))
    assert results.tolist() == [1 + 2**-11, 1 + 2**-11 + 2**-23, 1 + 2**-11]


def test_conversions_between_floats():
    for source, result in itertools.permutations(("f16", "f32", "f64"), 2):
        name = "extf" if width_of(source) < width_of(result) else "truncf"
        call = function(f"%r = arith.{name} %a : {source} to {result}", [source], result)
        assert_same_floats(float_results(call, result, floats(source)), floats(source).astype(FLOATS[result]))
    call = function("%r = arith.truncf %a : f32 to bf16", ["f32"], "bf16")
    assert_same_floats(float_results(call, "bf16", floats("f32")), floats("f32").astype(ml_dtypes.bfloat16))


@pytest.mark.parametrize("kind", ["f16", "f32", "f64"])
def test_conversions_with_integers(kind):
    values = np.array([*integers(64), 2**60 + 2**36 + 1], np.uint64)  # through a double, the last would round wrongly
    for name, source in (("uitofp", values), ("sitofp", values.view(np.int64))):
        call = function(f"%r = arith.{name} %a : i64 to {kind}", ["i64"], kind)
        assert_same_floats(float_results(call, kind, source), source.astype(FLOATS[kind]))
    for name, low, high in (("fptosi", -(2**31), 2**31 - 1), ("fptoui", 0, 2**32 - 1)):
        call = function(f"%r = arith.{name} %a : {kind} to i32", [kind], "i32")
        saturated = np.nan_to_num(floats(kind).astype(float)).clip(low, high).astype(np.int64)
        assert list(map(call, unsigned(floats(kind)))) == (saturated % 2**32).tolist()
