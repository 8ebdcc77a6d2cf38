"""Run-time branches, for code that the tracer does not rewrite."""

from __future__ import annotations

from collections.abc import Callable

from flydsl.compiler.jit_function import jit
from flydsl.extension.coop._items import Flag


@jit
def when(condition: Flag, action: Callable[[], object]) -> None:
    """Do something in those threads only where the condition holds."""
    if condition:
        action()
