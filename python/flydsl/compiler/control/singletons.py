"""`is True` never holds for a run-time Boolean in code that is not rewritten. This finds such code."""

from __future__ import annotations

import dis
import functools
import itertools
from collections.abc import Callable
from types import CodeType, FunctionType

from flydsl.compiler.control.paths import PATHS
from flydsl.compiler.control.source import nested_code
from flydsl.errors import is_user_file
from flydsl.expr.values.skeleton import describe

_IS = dis.opmap["IS_OP"]


def asks_singleton(code: CodeType) -> bool:
    return any(
        step.opname == "LOAD_CONST" and isinstance(step.argval, bool) and then.opcode == _IS
        for each in nested_code(code)
        if _IS in each.co_code[::2]
        for step, then in itertools.pairwise(dis.get_instructions(each))
    )


@functools.cache
def asking_member(kind: type) -> str | None:
    """The name of a property or an operator that does it. Python calls those itself."""
    for base in kind.__mro__:
        for name, member in vars(base).items():
            is_special = name.endswith("__") and name not in ("__init__", "__call__")
            getter = member.func if isinstance(member, functools.cached_property) else member if is_special else None
            function = member.fget if isinstance(member, property) else getter
            code = function.__code__ if isinstance(function, FunctionType) else None
            if code and "$flow" not in code.co_freevars and is_user_file(code.co_filename) and asks_singleton(code):
                return f"{base.__name__}.{name}"
    return None


def warning_of(name: str, function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    """Call a function or a class, and warn if `name` may get to ask a run-time value."""
    if (paths := PATHS.get()) and describe((args, kwargs)).is_run_time:
        paths.warn(
            f"`{name}` runs as plain Python, where `is True` and `is False` never hold for a run-time value. Test the "
            "value's truth instead, or decorate the function with @flyc.jit."
        )
    return function(*args, **kwargs)
