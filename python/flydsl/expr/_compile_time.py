"""Conditions and loops that are worked out while tracing."""

from __future__ import annotations

from typing import Any, TypeVar

from flydsl.errors import CompileError

_T = TypeVar("_T")
MOST_UNROLLED = 1 << 17


def const_expr(x: _T) -> _T:
    """Mark a condition as known at compile time. A run-time value in it is then an error."""
    return x


def range_constexpr(*args: Any) -> range:
    """A `range` whose loop is unrolled, so that its variable is a Python int."""
    steps = range(*args)
    if len(steps) > MOST_UNROLLED:
        raise CompileError(f"this would unroll a loop {len(steps)} times; the limit is {MOST_UNROLLED}. Use range().")
    return steps
