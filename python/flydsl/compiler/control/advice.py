"""Says what to write instead, where Python or a library fails on a run-time value."""

from __future__ import annotations

import ast
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType
from typing import TypeVar

from flydsl._mlir import ir
from flydsl.compiler.control.losses import needs_known_value
from flydsl.expr.values.numeric import DTYPES, Numeric

_T = TypeVar("_T")
_LIBRARIES = frozenset(("math", "cmath", "numpy", "scipy", "torch"))
_FAILURES = (RuntimeError, TypeError, ValueError)
_SAME_NAME = frozenset(
    "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 floor fma isfinite "  # noqa: SIM905
    "isinf isnan isnormal log log10 log1p log2 rsqrt sigmoid sin sinh sqrt tan tanh trunc where".split()
)
# By the name of a library's function, what means the same in a kernel.
CURES = {
    **{name: f"fx.{name}" for name in _SAME_NAME},
    **{f"arc{name}": f"fx.a{name}" for name in ("cos", "cosh", "sin", "sinh", "tan", "tan2", "tanh")},
    **{dtype.array_name: f"fx.{dtype}" for dtype in DTYPES if dtype.array_name},
    **dict.fromkeys(("abs", "absolute", "fabs"), "abs(x)"),
    **dict.fromkeys(("pow", "power", "float_power"), "fx.powf"),
    **dict.fromkeys(("rint", "round", "around"), "fx.roundeven"),
    **dict.fromkeys(("clip", "clamp"), "fx.min(fx.max(x, low), high)"),
    "maximum": "fx.max", "minimum": "fx.min", "expit": "fx.sigmoid", "hypot": "fx.sqrt(x * x + y * y)",
    "square": "x * x", "reciprocal": "1 / x", "negative": "-x",
    "add": "x + y", "subtract": "x - y", "multiply": "x * y", "divide": "x / y",
}  # fmt: skip


def library_of(function: object) -> str | None:
    """The library of mathematics that a function or a class comes from, if any."""
    kind = type(function)
    owner = function if kind in (BuiltinFunctionType, FunctionType, type) else kind
    library = (owner.__module__ or "").partition(".")[0]
    return library if library in _LIBRARIES else None


def is_run_time(value: object) -> bool:
    """Whether it is a run-time number or vector, or a sequence that holds one."""
    if isinstance(value, (tuple, list)):
        return any(map(is_run_time, value))
    return isinstance(value, ir.Value) or (isinstance(value, Numeric) and not value.is_static())


def advised(library: str, name: str, function: Callable[..., _T], /, *args: object, **kwargs: object) -> _T:
    """Call a function of such a library."""
    try:
        return function(*args, **kwargs)
    except _FAILURES as error:
        if not is_run_time((*args, *kwargs.values())):
            raise
        cure = CURES.get(name)
        advice = f"Write {cure} instead." if cure else "Build it from operators and functions such as fx.exp."
        problem = f"this value is known only at run time, but Python needs a number for `{library}.{name}`."
        kind = next(each for each in _FAILURES if isinstance(error, each))
        raise kind(f"{problem} {advice}") from error


def _operand(node: ast.expr) -> str:
    is_whole = isinstance(node, (ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Call))
    return ast.unparse(node) if is_whole else f"({ast.unparse(node)})"


def backwards(bounds: list[ast.expr]) -> str:
    """The text of the `range` that gives the numbers of `range(*bounds)` in reverse order.

    >>> [backwards(ast.parse(text).body[0].value.args) for text in ("range(n)", "range(a, b + 2)")]
    ['range(n - 1, -1, -1)', 'range((b + 2) - 1, a - 1, -1)']
    """
    if len(bounds) == 1:
        return f"range({_operand(bounds[0])} - 1, -1, -1)"
    start, end = map(_operand, bounds[:2])
    step = bounds[2] if bounds[2:] else ast.Constant(1)
    falls = isinstance(step, ast.UnaryOp) and isinstance(step.op, ast.USub)
    size = _operand(step.operand if isinstance(step, ast.UnaryOp) and falls else step)
    onward, back, high, low = ("-", "+", start, end) if falls else ("+", "-", end, start)
    passes = f"({high} - {low} + {size} - 1) // {size}"
    last = f"{end} {back} 1" if size == "1" else f"{start} {onward} ({passes} - 1) * {size}"
    return f"range({last}, {start} {back} 1, {'' if falls else '-'}{size})"


def known_range(function: Callable[..., object], reverse: str | None, /, *bounds: object) -> object:
    """A call of `range` that is not the subject of a `for`. If it is about to be reversed, `reverse` is the cure."""
    try:
        return function(*bounds)
    except RuntimeError as error:
        if function is range and needs_known_value(error):
            problem = "a bound of this range() is known only at run time, but Python needs a number"
            if reverse is None:
                advice = " unless the range stands alone in a `for` statement. Write `for i in range(...):`."
            else:
                advice = f" to reverse it. Count down with a negative step: `for i in {reverse}:`."
                if any(getattr(each, "signed", None) is False for each in bounds):
                    advice += " First convert its unsigned bounds with fx.Int64."
            error.args = (problem + advice,)
        raise
