"""Conditions and loops that are worked out while tracing."""

from __future__ import annotations

from typing import SupportsIndex, TypeVar, overload

from flydsl.errors import CompileError

_T = TypeVar("_T")
MOST_UNROLLED = 1 << 17


def const_expr(x: _T) -> _T:
    """Mark a condition as known at compile time, and return it. A run-time value in it is then an error."""
    return x


@overload
def range_constexpr(stop: SupportsIndex, /) -> range: ...
@overload
def range_constexpr(start: SupportsIndex, stop: SupportsIndex, step: SupportsIndex = 1, /) -> range: ...
def range_constexpr(*args: SupportsIndex) -> range:
    """A `range` whose loop is unrolled, so that its variable is a Python int. Its bounds must be known.

    >>> import flydsl.expr as fx
    >>> list(fx.range_constexpr(0, 8, 2))
    [0, 2, 4, 6]
    """
    steps = range(*args)
    if len(steps) > MOST_UNROLLED:
        raise CompileError(f"this would unroll a loop {len(steps)} times; the limit is {MOST_UNROLLED}. Use range().")
    return steps
