"""An `assert` whose condition is known only at run time. It is compiled if asked for, and else leaves no trace."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Mapping

from flydsl._mlir import ir
from flydsl.compiler.control.advice import is_run_time
from flydsl.compiler.control.branches import pending_block, trace_branch
from flydsl.compiler.control.paths import PATHS, current_paths
from flydsl.compiler.control.questions import truth
from flydsl.compiler.control.reporter import report_and_trap
from flydsl.compiler.control.variables import State
from flydsl.expr._printing import takes_spec
from flydsl.expr.values.numeric import Boolean
from flydsl.runtime.sanitizer import FAILED_ASSERT, checks_asserts
from flydsl.trace.builder import create, location, place_of
from flydsl.trace.placeholders import template
from flydsl.trace.state import current_function, current_trace

Thunk = Callable[[], object]

_LASTING = re.compile(r"atomic|cmpxchg|buffer\.store|llvm\.store.*ptr<1>")  # in an operation's text
_PERCENT = re.compile(r"%(?:\((?P<key>[^)]*)\))?(?P<flags>[-+ #0]*)(?P<size>\d*(?:\.\d+)?)[hlL]?(?P<kind>.)")
_DROPPED = (
    "the condition of this `assert` writes to memory, but a run-time `assert` is compiled only if FLYDSL_ASSERTS or "
    "the sanitizer is on. Make the call in a statement of its own, and assert its result."
)


class _Unshown:
    """A run-time value in a launcher's message. The host program has only fixed texts."""

    def __format__(self, spec: str) -> str:
        return "?"


def interpolate(text: str, operands: object) -> str:
    """`text % operands` for a message. Python's `%d` and `%f` want a number, so each becomes a call of `format`."""
    with contextlib.suppress(RuntimeError, TypeError):
        return text % operands
    rest = iter(operands if isinstance(operands, tuple) else (operands,))

    def fill(place: re.Match[str]) -> str:
        key, flags, size, kind = place.groups()
        if kind == "%":
            return "%"
        value = operands[key] if key and isinstance(operands, Mapping) else next(rest, "?")
        if kind in "sra" or not is_run_time(value):
            return f"%{flags}{size}{kind}" % (value,)
        options = "".join(option for flag, option in zip("-+ #0", "<+ #0", strict=True) if flag in flags)
        return format(value, options + size + ("d" if kind in "iu" else kind))

    return _PERCENT.sub(fill, text)


def _fail(message: Thunk) -> None:
    text, values = template(message, takes_spec)
    file, line = place_of(location()) or ("<kernel>", 0)
    heading, _ = template(lambda: FAILED_ASSERT.format(file=file, line=line, block="\0", thread="\0"), takes_spec)
    report_and_trap(heading.replace("\0", "({}, {}, {})") + text.replace("\0", " "), values)


def _check(condition: Boolean, message: Thunk) -> None:
    if current_function("a run-time `assert`").is_kernel:
        # The message is traced as an arm, so only a thread that fails computes what it shows.
        trace_branch(condition.value, (None, lambda: _fail(message)))
        return
    text, values = template(message, takes_spec)
    said = text.format(*(_Unshown() for _ in values))
    create("cf.assert", [condition.value], msg=ir.StringAttr.get(f"the assertion failed: {said}"))


def holds(value: object, message: Thunk) -> bool:
    """Whether Python's own `assert` is to pass. A run-time condition does, and is left to the device."""
    condition = truth(value)
    if isinstance(condition, bool):
        return condition
    if checks_asserts():
        _check(condition, message)
    return True


def _writes(holder: ir.Operation) -> bool:
    return _LASTING.search(holder.get_asm(assume_verified=False, use_local_scope=True)) is not None


def holds_or_vanishes(test: Thunk, message: Thunk) -> bool:
    """As `holds`. If nothing is to be checked, all that `test` has traced or assigned is undone."""
    if PATHS.get() is None or checks_asserts():
        return holds(test(), message)
    trace, state, block = current_trace(), State([test]), pending_block()
    holder, position = block.owner.operation, len(trace.abandoned) - 1
    condition: bool | Boolean = True
    try:
        with ir.InsertionPoint(block):
            condition = truth(test())
    finally:
        if isinstance(condition, bool):
            for operation in list(block.operations):
                operation.move_before(holder)
            trace.abandoned.pop(position).erase()
    if isinstance(condition, bool):
        return condition
    if _writes(holder):
        current_paths().warn(_DROPPED)
    holder.detach_from_parent()
    trace.detached.append(holder)
    state.take_changes("`assert`")
    current_paths().aliases.refresh()
    return True
