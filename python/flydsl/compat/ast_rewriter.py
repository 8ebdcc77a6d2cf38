"""`flydsl.compiler.ast_rewriter`: the parts of upstream's rewriter that programs call by hand."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from flydsl.compiler.control.convert import convert
from flydsl.compiler.control.flow import branch
from flydsl.expr.values.conversion import as_dsl_value


class ASTRewriter:
    @staticmethod
    def transform(f: Callable[..., Any]) -> Callable[..., Any]:
        """The function with the control flow of a kernel, in which every `range` is a run-time loop."""
        return functools.update_wrapper(convert(f), f)


def _updated(names: Sequence[str], state: Sequence[Any], result: Any) -> list[Any]:
    """The state after a function that returned None, a dict of changes, all values, or the only one."""
    if result is None or isinstance(result, Mapping):
        return [(result or {}).get(name, value) for name, value in zip(names, state, strict=True)]
    values = list(result) if isinstance(result, (list, tuple)) else [result]
    if len(values) != len(names):
        raise ValueError(f"expected a value for each of {tuple(names)}, but the function returned {len(values)}.")
    return values


def _outcome(state: Sequence[Any]) -> Any:
    return None if not state else state[0] if len(state) == 1 else tuple(state)


class ReplaceIfWithDispatch:
    @staticmethod
    def scf_if_dispatch(
        cond: Any,
        then_fn: Callable[..., Any],
        else_fn: Callable[..., Any] | None = None,
        *,
        result_names: Sequence[str] = (),
        result_values: Sequence[Any] = (),
        state_names: Sequence[str] = (),
        state_values: Sequence[Any] = (),
        auto_else: bool = False,
    ) -> Any:
        """An `if` whose arms take `(names, *values)`, or nothing if there is no state. Returns the new values."""
        names, state = tuple(result_names or state_names), list(result_values or state_values)

        def arm(function: Callable[..., Any] | None) -> Callable[[], None] | None:
            def run() -> None:
                assert function is not None
                code = getattr(function, "__code__", None)
                if names or (code is not None and code.co_argcount):
                    state[:] = _updated(names, state, function(names, *state))
                else:
                    function()

            return None if function is None else run

        branch(cond, arm(then_fn), arm(else_fn))
        return _outcome(as_dsl_value(state))


def _count(bounds: Sequence[Any], body_fn: Callable[..., Any], names: Sequence[str], state: list[Any]) -> list[Any]:
    for counter in range(bounds[0], bounds[1], bounds[2]):
        state = _updated(names, state, body_fn(counter, names, *state))
    return state


class InsertEmptyYieldForSCFFor:
    @staticmethod
    def scf_for_dispatch(
        start: Any,
        stop: Any,
        step: Any,
        body_fn: Callable[..., Any],
        *,
        result_names: Sequence[str] = (),
        result_values: Sequence[Any] = (),
    ) -> Any:
        """A run-time loop whose body takes `(counter, names, *values)`. Returns the last values."""
        state = as_dsl_value(list(result_values))
        count: Callable[..., Any] = convert(_count)
        return _outcome(count((start, stop, step), body_fn, tuple(result_names), state))
