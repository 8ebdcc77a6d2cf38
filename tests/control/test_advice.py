"""Messages that say what to write instead, and that what they say compiles and means the same."""

import ast
import itertools
import math
import re
import warnings

import numpy as np
import pytest

import flydsl.expr as fx
from flydsl.compiler.control.advice import CURES, backwards
from support import lanes
from support.blocks import build_block, run_block
from support.findings import place
from support.lanewise import evaluate


def refusal(body):
    with pytest.raises((RuntimeError, TypeError, ValueError)) as caught:
        lanes.trace(body)
    assert "test_advice.py:" in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("function", "operands", "cure"),
    [
        (math.exp, 1, "`math.exp`. Write fx.exp instead"),
        (math.trunc, 1, "Write fx.trunc"),
        (math.pow, 2, "Write fx.powf"),
        (math.gamma, 1, "`math.gamma`. Build it from operators and functions such as fx.exp"),
        (np.arctan2, 2, "`numpy.arctan2`. Write fx.atan2"),
        (np.where, 3, "Write fx.where"),
        (np.clip, 3, "Write fx.min(fx.max(x, low), high)"),
        (np.float16, 1, "Write fx.Float16"),
    ],
)
@pytest.mark.parametrize("form", [fx.Float32, lambda i: fx.Float32(i).ir_value()], ids=["number", "raw"])
def test_a_function_of_a_library_names_ours(function, operands, cure, form):
    def body(i):
        return function(*[form(i)] * operands)

    assert cure in refusal(body)


def test_a_vector_and_a_function_without_a_twin_get_the_advice_too():
    def body(i):
        return np.exp(fx.Vector.filled(2, i, fx.Float32))

    assert "Write fx.exp instead" in refusal(body)
    assert "such as fx.exp" in refusal(lambda i: math.exp(i))  # noqa: PLW0108


@pytest.mark.parametrize(
    ("body", "cure"),
    [
        (lambda i: round(i / 2), "Write fx.roundeven"),
        (lambda i: int(i / 2), "write fx.Int32(x) or fx.Float32(x)"),
        (lambda i: max(i, 2), "fx.min and fx.max for min and max"),
        (lambda i: all([i > 1, i < 3]), "`|` and `&` for any and all"),
    ],
)
def test_a_function_of_pythons_own_names_ours(body, cure):
    assert cure in refusal(body)


def test_a_library_keeps_its_own_errors_and_its_results(run):
    def fine(i):
        return i + math.floor(math.exp(2)) + int(np.sqrt(9)) + math.ceil(fx.Float32(1.5))

    def wrong(i):
        return math.exp("1")

    assert lanes.results(run, fine) == [i + 12 for i in range(lanes.THREADS)]
    assert "must be real number, not str" in refusal(wrong)


def test_every_cure_gives_what_the_library_does(run):
    x, y = np.float32([0.125, 0.5, 0.875]), np.float32([2.5, 0.25, 1.5])
    others = {"sigmoid": lambda x: 1 / (1 + np.exp(-x)), "rsqrt": lambda x: x**-0.5, "clamp": np.clip}
    others |= {"expit": others["sigmoid"], "fma": lambda a, b, c: a * b + c, "isnormal": np.isfinite}
    counts = dict.fromkeys(("atan2", "arctan2", "copysign", "pow", "power", "float_power", "maximum", "minimum"), 2)
    counts |= dict.fromkeys(("hypot", "add", "subtract", "multiply", "divide"), 2)
    counts |= dict.fromkeys(("fma", "where", "clip", "clamp"), 3)
    judges = {name: others.get(name) or getattr(np, name, None) or getattr(math, name, None) for name in CURES}
    assert {name for name, judge in judges.items() if not judge} == {n for n in CURES if re.match("bfloat|float8", n)}
    judges = {name: judge for name, judge in judges.items() if judge}

    def operands(name, x, y):
        return (x + 1 if "cosh" in name else x, y, y + 1)[: counts.get(name, 1)]

    def cured(name, x, y):
        found = eval(CURES[name], {"fx": fx, "x": x, "y": y, "low": y, "high": y + 1})
        return found(*operands(name, x, y)) if callable(found) else found

    got = evaluate(run, lambda x, y: {name: cured(name, x, y) for name in judges}, x, y)
    for name, judge in judges.items():
        expected = [judge(*operands(name, *pair)) for pair in zip(x, y, strict=True)]
        np.testing.assert_allclose(np.float64(got[name]), np.float64(expected), rtol=1e-6, err_msg=name)


def test_a_reversed_range_is_told_to_count_down(run):
    def by_function(i):
        for _ in reversed(range(i)):
            pass

    def by_slice(i):
        for _ in range(2, i, 3)[::-1]:
            pass

    def cured(i):
        digits = 0
        for step in range(i - 1, -1, -1):
            digits = (3 * digits + step) % 1000
        for step in range(2 + ((i - 2 + 3 - 1) // 3 - 1) * 3, 2 - 1, -3):
            digits = (3 * digits + step) % 1000
        return digits

    def unsigned(i):
        return list(reversed(range(fx.Uint32(i))))

    def enumerated(i):
        for _ in enumerate(range(i)):
            pass

    assert "negative step: `for i in range(i - 1, -1, -1):`" in refusal(by_function)
    assert "`for i in range(2 + ((i - 2 + 3 - 1) // 3 - 1) * 3, 2 - 1, -3):`" in refusal(by_slice)
    assert "convert its unsigned bounds with fx.Int64" in refusal(unsigned)
    assert "unless the range stands alone in a `for` statement" in refusal(enumerated)
    lanes.assert_like_python(run, cured)


@pytest.mark.parametrize("text", ["b", "a, b", "a | 1, b + 2", "a, b, s", "a, b, -1", "a, b, -s", "a, b - 1, s + 1"])
def test_the_suggested_range_is_the_reverse(text):
    suggested = backwards(ast.parse(f"range({text})").body[0].value.args)
    for a, b, s in itertools.product(range(-4, 6), range(-4, 6), (1, 2, 3)):
        names = {"a": a, "b": b, "s": s}
        assert list(eval(suggested, names)) == list(reversed(eval(f"range({text})", names)))


TEXTS = {
    "f-string": lambda i, x: f"i is {i}",
    "debugging f-string": lambda i, x: f"{i=}",
    "debugging f-string of a raw value": lambda i, x: f"{i.ir_value()=}",
    "debugging f-string of a vector": lambda i, x: f"{fx.Vector.filled(2, i, fx.Int32)=}",
    "percent": lambda i, x: "i is %s" % i,  # noqa: UP031
    "format": lambda i, x: "i is {}".format(i.ir_value()),  # noqa: UP032
    "sum": lambda i, x: "i is " + str(i),
    "vector": lambda i, x: f"{fx.Vector.filled(2, i, fx.Int32)}",
    "layout": lambda i, x: f"{x.layout}",
}


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_printf_warns_of_a_value_that_python_has_formatted(text):
    def body(i, x):
        fx.printf(text(i, x))  # formatted

    with pytest.warns(UserWarning, match=r'stands for a value.*fx\.printf\("x = \{\}", x\)') as caught:
        build_block(body, np.zeros(4, np.int32))
    assert [(each.filename, each.lineno) for each in caught] == [place("formatted")]


@pytest.mark.parametrize("text", [lambda i: f"{i:3d}", lambda i: "%d" % i, lambda i: "%f" % i])  # noqa: UP031
def test_a_format_that_python_cannot_apply_names_printfs(text):
    assert 'fx.printf("x = {}", x)' in refusal(lambda i: fx.printf(text(i)))


def test_the_cure_prints_and_known_values_do_not_warn(run, capfd):
    def body(i, x):
        str(i)
        fx.printf("ready?")
        fx.printf(f"{fx.Float32(0.5):.3f} of {fx.make_layout(4, 1)}")
        fx.printf("x = {}", i)
        fx.printf("x = {:.3f}", i / 2)

    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        run_block(run, body, np.zeros(4, np.int32), threads=1)
    assert capfd.readouterr().out.splitlines() == ["ready?", "0.500 of Layout<4:1>", "x = 0", "x = 0.000"]
