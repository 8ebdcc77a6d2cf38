"""What becomes of a slot on which the paths through a branch or a loop disagree."""

from __future__ import annotations

import dis
import functools
import itertools
import re
import sys
from collections import Counter, defaultdict, deque
from types import CodeType, FunctionType

from flydsl.compiler.control.paths import PATHS, current_paths
from flydsl.compiler.control.slots import UNBOUND, Slot
from flydsl.errors import locate
from flydsl.expr.values.lost import Lost
from flydsl.expr.values.objects import Attributes
from flydsl.expr.values.skeleton import Mismatch
from flydsl.trace.state import TRACE, current_trace, refusal

_SUBJECTS = {"$result": "the returned value", "$value": "the result", "$carry": "the state that is yielded"}


def was_lost(slot: Slot) -> bool:
    return slot.identity in current_trace().lost


def explained(error: BaseException | None) -> Exception | None:
    """Say why a variable has no value, if run-time control flow took it."""
    trace, name = TRACE.get(), re.search(r"variable '(.+?)'", str(error)) if isinstance(error, NameError) else None
    if trace is None or name is None or (reason := trace.unbound.get(name.group(1))) is None:
        return None
    return type(reason)(f"this reads a variable that has no value here.\n{reason}").with_traceback(
        error.__traceback__ if error else None
    )


def before_handler() -> None:
    """The program is about to handle an exception, which may be one that only some paths would raise."""
    _, raised, traceback = sys.exc_info()
    if (error := explained(raised)) is not None:
        refusal(error)
    elif traceback and needs_known_value(raised) and (paths := PATHS.get()):
        paths.caught.append((traceback.tb_frame.f_code.co_filename, traceback.tb_lineno))


def needs_known_value(error: BaseException | None) -> bool:
    return isinstance(error, RuntimeError) and "is known only at run time, but Python needs" in str(error)


def pad(slot: Slot) -> bool:
    """Give a `Counter` or a `defaultdict` the number that its missing key reads as, so that the paths can be joined."""
    table = slot.holder
    make = int if type(table) is Counter else table.default_factory if type(table) is defaultdict else None
    is_constant = isinstance(make, FunctionType) and not (make.__code__.co_names or make.__code__.co_freevars)
    if not make or not (is_constant or make in (int, float, bool)) or slot.get() is not UNBOUND:
        return False
    if not isinstance(default := make(), (int, float)):
        return False
    slot.set(default)
    paths, problem = current_paths(), f"`{slot.name}` is there on only some paths through a run-time branch or loop"
    paths.doubtful[id(table)] = table, f"{problem}, so only `[...]` may read its dict. Give it a value beforehand."
    paths.warn(f"{problem}, and gets its default on the others. That is harmless if nothing depends on the keys.")
    return True


def _reason(slot: Slot, construct: str, mismatch: Mismatch | None) -> Exception:
    error: Exception
    if mismatch is None:
        error = NameError(
            f"`{slot.name}` gets a value on only some paths through this run-time {construct}, and is read "
            f"afterwards. Give it a value before the {construct}."
        )
    else:
        subject = _SUBJECTS.get(slot.name.rstrip("0123456789"), f"`{slot.name}`")
        error = TypeError(
            f"{subject} is {mismatch.args[0]} on one path through this run-time {construct} and "
            f"{mismatch.args[1]} on another: a type mismatch. Give it one type and one shape on every path."
        )
    return error


@functools.cache
def _filled_on_first_use(code: CodeType) -> frozenset[object]:
    """The attributes that a method stores, if it takes no argument and asks whether one of them is None."""
    steps = list(dis.get_instructions(code)) if code.co_argcount == 1 else []
    stored = frozenset(step.argval for step in steps if step.opname == "STORE_ATTR")
    asked = (
        step.argval
        for step, then in itertools.pairwise(steps)
        if step.opname == "LOAD_ATTR" and ("NONE" in then.opname or (then.opname, then.argval) == ("LOAD_CONST", None))
    )
    is_asked = not stored.isdisjoint((*asked, *code.co_consts))  # `hasattr` takes the name as a constant
    return stored if is_asked and code.co_name != "__init__" else frozenset()


def _is_lazy(slot: Slot) -> bool:
    """Python may call such a method itself, past `recall`, so the attribute has to be empty when it does."""
    if not isinstance(slot.holder, Attributes):
        return False
    members = slot.holder.inherited()
    methods = (each.fget if isinstance(each, property) else each for each in members.values())
    return isinstance(members.get(str(slot.key)), functools.cached_property) or any(
        slot.key in _filled_on_first_use(each.__code__) for each in methods if isinstance(each, FunctionType)
    )


def forgotten(name: str) -> str:
    return (
        f"`{name}` is filled on first use, but only on some paths through a run-time branch or loop, so it is filled "
        "again. That is harmless if it always gets the same value. Fill it before the branch or the loop."
    )


def lose(
    slot: Slot, construct: str, mismatch: Mismatch | None, *, may_be_memo: bool = True, why: str | None = None
) -> None:
    """Leave a slot without a value. That is an error only if it is read."""
    paths, before = current_paths(), slot.get()
    if type(before) is Lost and (before.may_be_absent or mismatch is not None) and not slot.is_variable:
        return
    was_empty = before is UNBOUND or (before is None and mismatch is not None and mismatch.is_lazy_default)
    if was_empty and _is_lazy(slot):
        paths.warn(forgotten(slot.name))
        return
    error = NameError(why) if why else _reason(slot, construct, mismatch)
    locate(error)
    if slot.is_variable:
        if mismatch is not None and slot.name.startswith("$"):
            raise error
        slot.set(UNBOUND)
        current_trace().unbound[slot.name] = error
        current_trace().lost[slot.identity] = slot.holder
    elif isinstance(slot.holder, (list, deque)) and not was_empty:
        raise error
    else:
        memo = (paths.memos[slot], before) if was_empty and may_be_memo and slot in paths.memos else None
        paths.damage.inflict(slot, Lost(error, mismatch is None, memo))
