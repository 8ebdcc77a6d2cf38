"""Run-time branches, for code that the tracer does not rewrite."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from flydsl.compiler.jit_function import jit
from flydsl.expr.values.aliases import BoolLike

Result = TypeVar("Result")


@jit
def when(condition: BoolLike, action: Callable[[], object]) -> None:
    """Do something in those threads only where the condition holds."""
    if condition:
        action()


@jit
def either(condition: BoolLike, action: Callable[[], Result], otherwise: Callable[[], Result]) -> Result:
    """What one of two functions gives. Unlike with a select, the other does not run."""
    if condition:
        result = action()
    else:
        result = otherwise()
    return result
