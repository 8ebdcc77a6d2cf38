"""`flydsl.expr.meta`: decorators for functions that extend the language."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from flydsl._mlir import ir
from flydsl.expr.values.conversion import as_dsl_value
from flydsl.trace.builder import location

capture_user_location = location


def dsl_loc_tracing(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Give the MLIR operations that `fn` builds its caller's line."""

    @functools.wraps(fn)
    def traced(*args: Any, **kwargs: Any) -> Any:
        if ir.Context.current is None:
            return fn(*args, **kwargs)
        with location():
            return fn(*args, **kwargs)

    return traced


traced_op = dsl_loc_tracing


def dsl_wrap_result(target: Any = None) -> Any:
    """Make a function that returns MLIR values return the language's, or `target(value)`."""

    def decorate(fn: Callable[..., Any], wrap: Callable[[Any], Any] = target or as_dsl_value) -> Callable[..., Any]:
        return functools.wraps(fn)(lambda *args, **kwargs: wrap(fn(*args, **kwargs)))

    return decorate if target is None or isinstance(target, type) else decorate(target, as_dsl_value)
