"""The text that stands for a run-time value when Python formats one, as an f-string does."""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from traceback import walk_stack

from flydsl.errors import user_frame
from flydsl.trace.state import TRACE, setting

_CURE = 'Give the value to printf itself: fx.printf("x = {}", x), or fx.printf("x = {:.3f}", x).'
_MARK = "\ue000{}\ue001"  # around a value's number; no script has these two characters
_MARKED = re.compile(_MARK.format(r"(\d+)"))
# While a template is made, the values that have been formatted, each with its format.
_FIELDS: ContextVar[list[tuple[object, str]] | None] = ContextVar("fields", default=None)


def placeholder(value: object, text: str = "?", spec: str = "") -> str:
    """What `str` or `format` gives for a run-time value: `text`, unless a template is being made."""
    if (fields := _FIELDS.get()) is not None:
        fields.append((value, spec))
        return _MARK.format(len(fields) - 1)
    if spec:
        raise TypeError(f"this value is known only at run time, so Python cannot format it as {{:{spec}}}. {_CURE}")
    if (trace := TRACE.get()) is not None:
        trace.placeholders.add(text)
    return text


def template(make: Callable[[], object], takes: Callable[[object, str], bool]) -> tuple[str, list[object]]:
    """The text that `make` returns, as a format of `fx.printf` and the run-time values for its places.

    A value keeps its format only if `takes(value, format)`.
    """
    fields: list[tuple[object, str]] = []
    with setting(_FIELDS, fields):
        text = str(make())
    shown = [fields[int(number)] for number in _MARKED.findall(text)]
    specs = (spec if takes(value, spec) else "" for value, spec in shown)
    escaped = text.replace("{", "{{").replace("}", "}}")
    return _MARKED.sub(lambda _: f"{{:{next(specs)}}}", escaped), [value for value, _ in shown]


def warn_of_placeholders(printed: Iterable[object]) -> None:
    """Warn if one of the strings that are about to be printed was formatted from a run-time value."""
    trace, frame = TRACE.get(), user_frame()
    if trace is None or frame is None:
        return
    for text in (each for each in printed if isinstance(each, str)):
        found = max((each for each in trace.placeholders if each in text), key=len, default=None)
        # A literal may have a question mark of its own.
        if found and not any(text in caller.f_code.co_consts for caller, _ in walk_stack(sys._getframe())):
            message = f"Python has formatted {text!r} before the kernel runs, so `{found}` stands for a value. {_CURE}"
            shown = frame.f_globals.setdefault("__warningregistry__", {})
            warnings.warn_explicit(message, UserWarning, frame.f_code.co_filename, frame.f_lineno, registry=shown)
