"""What rewritten code calls around a write, and around a call of code that is not rewritten.

`variables` finds what a branch or a loop has changed. Two things must be seen as they happen: a write to what lies
outside the kernel, and one to an object that may have a second name.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Iterator, MutableMapping
from contextlib import contextmanager
from enum import Enum
from types import FunctionType, ModuleType
from typing import cast

from flydsl._mlir import ir
from flydsl.compiler.control.kinds import Kind, fingerprint, is_opaque, kind_of
from flydsl.compiler.control.losses import forgotten
from flydsl.compiler.control.paths import PATHS, Paths
from flydsl.compiler.control.questions import certain, equals_by_identity, identified, in_order, numbers_in, whole
from flydsl.compiler.control.slots import container_of, slot_in
from flydsl.expr.numeric import Numeric
from flydsl.expr.values.lost import Lost
from flydsl.expr.values.objects import Attributes
from flydsl.trace.hashing import hashing_identity
from flydsl.trace.state import current_trace, refusal

_UNCONDITIONAL = (
    "this writes to {} under a run-time branch or loop, but that lies outside the kernel: the write happens at compile "
    "time, whatever the condition is. If the kernel reads it back, use a local variable."
)
_UNCONDITIONAL_CACHE = (
    "this fills the cache of `{}` at compile time, whatever the condition of the run-time branch or loop is. That is "
    "harmless if the function only computes its result."
)
# These look at their caller's frame.
_DIRECT = frozenset(("globals", "locals", "vars", "dir", "eval", "exec", "super", "type", "breakpoint", "namedtuple"))
_DIRECT_MODULES = frozenset(("sys", "inspect", "warnings", "_warnings", "logging", "traceback", "typing", "enum"))
_READING_METHODS = frozenset(("get", "items", "keys", "values", "index", "count", "copy", "item", "tolist"))
_WRITING_BUILTINS = frozenset(("setattr", "delattr", "next"))
# These do not depend on which keys a dict has, or are right about the one that they are given.
_KEYED = frozenset(("get", "pop", "setdefault", "update", "clear", "isinstance", "id", "callable"))
# These may go by the identity of an argument, or of its items.
_IDENTIFYING = frozenset(("id", "hash", "index", "count", "remove", "set", "frozenset", "add", "discard", "fromkeys"))


def _is_outside(paths: Paths, target: object) -> bool:
    return bool(paths.states) and not paths.states[-1].follows(target) and paths.outside.holds(target)


def _may_be_aliased(paths: Paths, target: object) -> bool:
    """The methods of an object may write to its parts."""
    return target in paths.aliases or (bool(paths.aliases) and type(target) not in (list, dict))


@contextmanager
def _spreading(paths: Paths) -> Iterator[None]:
    paths.aliases.check()
    try:
        yield
    finally:
        paths.aliases.spread()


class _Writer:
    """Stands in for the object that a statement assigns into."""

    def __init__(self, paths: Paths, target: object) -> None:
        object.__setattr__(self, "subject", (paths, target))


def _forward(operation: Callable[..., object]) -> Callable[..., object]:
    only_reads = operation.__name__ in ("getattr", "getitem")

    def method(self: _Writer, *arguments: object) -> object:
        paths, target = object.__getattribute__(self, "subject")
        if only_reads:  # an augmented assignment, which may go on to change the part
            return operation(target, *arguments)
        try:
            return operation(target, *arguments)
        finally:
            paths.aliases.spread()

    return method


for _name, _operation in {"getattribute": getattr, "setattr": setattr, "delattr": delattr}.items():
    setattr(_Writer, f"__{_name}__", _forward(cast("Callable[..., object]", _operation)))
for _name in ("getitem", "setitem", "delitem"):
    setattr(_Writer, f"__{_name}__", _forward(getattr(operator, _name)))


def into(target: object, is_augmented: bool = False) -> object:
    """`a.b = c` is `into(a).b = c`, and likewise for an element."""
    is_value = kind_of(type(target)) is Kind.VALUE and not isinstance(target, (ModuleType, Enum))
    if is_value or (paths := PATHS.get()) is None:
        return target
    if _is_outside(paths, target):
        paths.warn(_UNCONDITIONAL.format(f"a {type(target).__name__}"))
    if not (_may_be_aliased(paths, target) or (is_augmented and paths.aliases)):
        return target
    paths.aliases.check()
    return _Writer(paths, target)


def into_special(target: object, name: str) -> object:
    """As `into`, for an attribute such as `__class__`, which Python keeps apart from the others."""
    if (paths := PATHS.get()) and paths.states and paths.states[-1].follows(target):
        message = f"`{name}` exists only at compile time, so it cannot be assigned under a run-time branch or loop."
        raise refusal(TypeError(message))
    return into(target)


def augment(
    target: object, name: str, value: object, callee: Callable[[FunctionType], Callable[..., object]]
) -> object:
    """`a += b` is `a = augment(a, "iadd", b)`."""
    if kind_of(type(target)) is Kind.VALUE or (paths := PATHS.get()) is None:
        return getattr(operator, name)(target, value)
    method = getattr(type(target), f"__{name}__", None)
    if isinstance(method, FunctionType) and (result := callee(method)(target, value)) is not NotImplemented:
        return result
    if method is not None and _is_outside(paths, target):
        paths.warn(_UNCONDITIONAL.format(f"a {type(target).__name__}"))
    with _spreading(paths):
        return getattr(operator, name)(target, value)


def assigned(name: str, reader: FunctionType | None) -> None:
    """A statement has assigned a global, or the variable of an enclosing function that `reader` reads."""
    paths = PATHS.get()
    if paths and paths.states and (reader is None or _is_outside(paths, (reader.__closure__ or (None,))[0])):
        paths.warn(_UNCONDITIONAL.format(f"`{name}`"))


def recall(holder: object, key: Hashable, is_attribute: bool, code: object) -> None:
    """Some `code` is about to fill an entry if it finds it empty. What it filled on only some paths counts as empty."""
    paths = PATHS.get()
    kinds = (Kind.RECORD, Kind.CLASS, Kind.FUNCTION) if is_attribute else (Kind.CONTAINER,)
    if paths is None or kind_of(type(holder)) not in kinds:
        return
    numbers = [each.value if isinstance(each, Numeric) else each for each in numbers_in(key)]
    if unknown := [ir.Value.__hash__(each) for each in numbers if isinstance(each, ir.Value)]:
        if not isinstance(holder, MutableMapping):
            return
        current_trace().memo_keys.update(unknown)
        paths.tables[id(holder)] = holder
        paths.warn(
            "this table has a key that is known only at run time, and finds it only if it is the very same value. "
            "That is harmless if an entry depends on nothing but its key."
        )
    if isinstance(holder, dict) or isinstance(key, (int, str)):
        slot = slot_in(Attributes(holder) if is_attribute else container_of(holder), key, "")
        paths.memos[slot] = code
        if type(entry := slot.get()) is Lost and entry.memo is not None and entry.memo[0] == code:
            paths.warn(forgotten(str(key)))
            slot.set(entry.memo[1])
            paths.aliases.refresh()


def memoised(function: functools._lru_cache_wrapper[object], /, *args: object, **kwargs: object) -> object:
    """Call a function that has a cache."""
    paths, name, misses = PATHS.get(), getattr(function, "__qualname__", ""), function.cache_info().misses
    is_own = paths and paths.states and "<locals>" in name and paths.states[-1].follows(function)
    result = hashing_identity(function, *args, **kwargs)
    if paths and is_own and function.cache_info().misses != misses:
        paths.warn(_UNCONDITIONAL_CACHE.format(name.rpartition(".")[2]))
    return result


def guarded(function: Callable[..., object]) -> Callable[..., object]:
    """What to call in place of a function or a class that is neither the user's nor ours."""
    paths = PATHS.get()
    if paths is None or not (paths.states or paths.aliases or paths.has_doubts):
        return function
    name, module = getattr(function, "__name__", ""), getattr(function, "__module__", None)
    if name in _DIRECT or module in _DIRECT_MODULES:
        return function
    receiver = getattr(function, "__self__", None)
    if receiver is None or type(receiver) is ModuleType:
        receivers: tuple[object, ...] = ()
        only_reads = isinstance(function, type) or (module == "builtins" and name not in _WRITING_BUILTINS)
    else:
        receivers, only_reads = (receiver,), name in _READING_METHODS
    if only_reads and not paths.has_doubts and not (paths.aliases and name in _IDENTIFYING):
        return function
    return functools.partial(_call, paths, function, receivers, only_reads)


def _refuse_lost(name: str, subjects: tuple[object, ...]) -> None:
    if name == "hasattr" and len(subjects) == 2 and kind_of(type(subjects[0])) is not Kind.VALUE:
        entry = Attributes(subjects[0]).get(str(subjects[1]), getattr(type(subjects[0]), str(subjects[1]), None))
        subjects = (subjects[0], entry) if type(entry) is Lost and entry.may_be_absent else subjects
    for subject in subjects:
        if type(subject) is Lost:
            subject.refuse()
        if name not in _KEYED or not isinstance(subject, dict):
            (whole if name in ("len", "sorted") else in_order)(subject)
        elif name in ("pop", "setdefault", "update"):
            certain(subject)


def _refuse_identifying(name: str, subjects: tuple[object, ...]) -> None:
    for subject in subjects:
        if name in ("id", "hash"):
            identified(subject)
            continue
        for each in subject if isinstance(subject, (list, tuple, set)) else (subject,):
            if equals_by_identity(each):
                identified(each)


def _call(
    paths: Paths,
    function: Callable[..., object],
    receivers: tuple[object, ...],
    only_reads: bool,
    /,
    *args: object,
    **kwargs: object,
) -> object:
    subjects = (*receivers, *args)
    name = getattr(function, "__name__", "")
    if paths.has_doubts:
        _refuse_lost(name, subjects)
    if paths.aliases and name in _IDENTIFYING:
        _refuse_identifying(name, subjects)
    targets = [each for each in (*subjects, *kwargs.values()) if kind_of(type(each)) is not Kind.VALUE]
    if only_reads or not targets:
        return function(*args, **kwargs)
    target = targets[0]
    if paths.states and paths.states[-1].follows(target) and is_opaque(target):
        paths.warn(
            f"a {type(target).__name__} exists only at compile time. If this call changes it, it does so whatever the "
            "condition of the run-time branch or loop is."
        )
    outside = [(each, fingerprint(each, lambda part: None)) for each in targets if _is_outside(paths, each)]
    if any(_may_be_aliased(paths, each) for each in targets):
        with _spreading(paths):
            result = function(*args, **kwargs)
    else:
        result = function(*args, **kwargs)
    for each, before in outside:
        if fingerprint(each, lambda part: None) != before:
            paths.warn(_UNCONDITIONAL.format(f"a {type(each).__name__}"))
    return result
