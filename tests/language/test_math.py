"""Mathematical functions against NumPy in double precision, and where fast-math flags land."""

import math
import re

import numpy as np
import pytest

import flydsl.expr as fx
from support.lanewise import assert_same, evaluate, traced

ROWS = 64
ANY, POSITIVE, UNIT = (-6, 6), (0.01, 40), (-0.99, 0.99)
SMOOTH = {
    fx.sin: (np.sin, ANY), fx.cos: (np.cos, ANY), fx.tan: (np.tan, UNIT), fx.asin: (np.arcsin, UNIT),
    fx.acos: (np.arccos, UNIT), fx.atan: (np.arctan, ANY), fx.sinh: (np.sinh, ANY), fx.cosh: (np.cosh, ANY),
    fx.tanh: (np.tanh, ANY), fx.asinh: (np.arcsinh, ANY), fx.acosh: (np.arccosh, (1.01, 40)),
    fx.atanh: (np.arctanh, UNIT), fx.exp: (np.exp, ANY), fx.exp2: (np.exp2, ANY), fx.expm1: (np.expm1, ANY),
    fx.log: (np.log, POSITIVE), fx.log2: (np.log2, POSITIVE), fx.log10: (np.log10, POSITIVE),
    fx.log1p: (np.log1p, POSITIVE), fx.sqrt: (np.sqrt, POSITIVE), fx.rsqrt: (lambda x: x**-0.5, POSITIVE),
    fx.cbrt: (np.cbrt, ANY), fx.erf: (np.vectorize(math.erf), ANY), fx.erfc: (np.vectorize(math.erfc), UNIT),
}  # fmt: skip
RANGES = list({span for _, span in SMOOTH.values()})
EPSILON = {fx.Float16: 2**-10, fx.BFloat16: 2**-7, fx.Float32: 2**-23, fx.Float64: 2**-52}


@pytest.mark.parametrize(
    ("dtype", "arch"), [*((dtype, "gfx942") for dtype in EPSILON), (fx.Float32, "gfx1201")], ids=str
)
def test_smooth_functions_are_within_a_few_last_places(run, dtype, arch):
    def body(*columns):
        x = dict(zip(RANGES, map(dtype, columns), strict=True))
        found = {function: function(x[span]) for function, (_, span) in SMOOTH.items()}
        return x | found | {
            "atan2": fx.atan2(x[ANY], x[UNIT]),
            "powf": fx.powf(x[POSITIVE], x[UNIT]),
            "**": x[POSITIVE] ** x[UNIT],
            "fpowi": fx.fpowi(x[POSITIVE], -2),
            "sincos": fx.sincos(x[ANY]),
            "vector": fx.exp(fx.Vector.from_elements([x[ANY], x[UNIT]])),
        }  # fmt: skip

    rng = np.random.default_rng(1)
    got = evaluate(run, body, *(rng.uniform(*span, ROWS) for span in RANGES), arch=arch)
    x = {span: got.pop(span).astype(np.float64) for span in RANGES}
    expected = {function: reference(x[span]) for function, (reference, span) in SMOOTH.items()} | {
        "atan2": np.arctan2(x[ANY], x[UNIT]),
        "powf": x[POSITIVE] ** x[UNIT],
        "**": x[POSITIVE] ** x[UNIT],
        "fpowi": x[POSITIVE] ** -2,
        "sincos": np.stack([np.sin(x[ANY]), np.cos(x[ANY])], axis=1),
        "vector": np.exp(np.stack([x[ANY], x[UNIT]], axis=1)),
    }
    for name, values in got.items():
        np.testing.assert_allclose(values, expected[name], rtol=4 * EPSILON[dtype], err_msg=str(name))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_exact_functions(run, dtype):
    x = np.linspace(-7.75, 8, ROWS, dtype=dtype)
    odd = np.resize(np.array([np.nan, np.inf, -np.inf, 0, -0.0, np.finfo(dtype).smallest_subnormal, -3], dtype), ROWS)
    step = np.full(ROWS, 1 + np.finfo(dtype).eps, dtype)

    def body(x, odd, step):
        rounding = {
            function.__name__: function(x) for function in (fx.floor, fx.ceil, fx.trunc, fx.roundeven, fx.round)
        }
        return rounding | {
            "classes": [fx.isnan(odd), fx.isinf(odd), fx.isfinite(odd), fx.isnormal(odd)],
            "absf": fx.absf(odd),
            "copysign": fx.copysign(x, odd),
            "clampf": fx.clampf(x, -1, 2.5),
            "fma": fx.fma(step, step, -(step * step)),
            "maximumf": fx.maximumf(odd, 1.0),
            "maxnumf": fx.maxnumf(odd, 1.0),
            "minnumf": fx.minnumf(odd, -1.0),
        }

    expected = {
        "floor": np.floor(x),
        "ceil": np.ceil(x),
        "trunc": np.trunc(x),
        "roundeven": np.rint(x),
        "round": np.copysign(np.floor(abs(x) + 0.5), x),
        "classes": np.stack([np.isnan(odd), np.isinf(odd), np.isfinite(odd), odd == -3], axis=1),
        "absf": abs(odd),
        "copysign": np.copysign(x, odd),
        "clampf": np.clip(x, -1, 2.5),
        "fma": np.finfo(dtype).eps ** 2,  # what a rounded product loses
        "maximumf": np.maximum(odd, 1),
        "maxnumf": np.fmax(odd, 1),
        "minnumf": np.fmin(odd, -1),
    }
    assert_same(evaluate(run, body, x, odd, step), expected)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_integer_functions(run, dtype):
    width, rng = np.iinfo(dtype).bits, np.random.default_rng(2)
    a = rng.integers(-(2 ** (width - 1)), 2 ** (width - 1), ROWS, dtype) >> (np.arange(ROWS) % width).astype(dtype)
    a[0] = 0

    def body(a):
        return {"absi": fx.absi(a), "bits": [fx.ctlz(a), fx.cttz(a), fx.ctpop(a)], "ipowi": fx.ipowi(a, 5)}

    texts = [np.binary_repr(each, width) for each in a]
    bits = [[width - len(text.lstrip("0")), width - len(text.rstrip("0")), text.count("1")] for text in texts]
    assert_same(evaluate(run, body, a), {"absi": abs(a), "bits": np.array(bits, dtype), "ipowi": a**5})


def test_a_keyword_beats_a_context_which_beats_a_hint():
    def body(array):
        x = fx.Float32(array[0])
        y = x + x
        with fx.fastmath(fx.FastMathFlags.nnan | fx.FastMathFlags.ninf):
            y = y * x
            with fx.fastmath("fast"):
                y = fx.exp(y)
            y = fx.sqrt(y, fastmath=["afn"]) - x
        array[0] = fx.Int32(y / x)

    flags = dict(re.findall(r"\.(\w+) [^\n]*fastmath<(.*?)>", traced(body, hints={"fastmath": "contract"}).source_ir))
    expected = {"mulf": "nnan,ninf", "exp": "fast", "sqrt": "afn", "subf": "nnan,ninf"}
    assert flags == expected | {"addf": "contract", "divf": "contract"}


def test_only_a_flag_lets_a_product_and_a_sum_fuse(run):
    def body(x, y):
        with fx.fastmath("contract"):
            fused = y * y - 1.0
        return {"strict": x * x - 1.0, "fused": fused}

    x = np.full(ROWS, 1 + 2**-12, np.float32)
    assert_same(evaluate(run, body, x, x), {"strict": np.float32(2**-11), "fused": np.float32(2**-11 + 2**-24)})
