"""What control flow can do about an object, going by its type. Whatever is not listed here is only watched."""

from __future__ import annotations

import ctypes
import functools
import gc
import re
import sys
import types
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum, auto

from flydsl._mlir import ir
from flydsl.expr.numeric import Numeric
from flydsl.expr.values.lost import Lost
from flydsl.expr.values.objects import Attributes, is_record, is_user_class


class Kind(Enum):
    VALUE = auto()  # it never changes, or it is ours
    FUNCTION = auto()
    CLASS = auto()
    WRAPPER = auto()  # it never changes, but holds things that may
    CONTAINER = auto()  # a list, a deque or a dict, whose contents are carried
    RECORD = auto()  # its attributes are carried
    WATCHED = auto()  # a change can be seen, but not carried


_VALUES = (
    *(int, float, complex, str, bytes, range, type(None), type(...), object, re.Pattern),
    *(types.CodeType, types.MemberDescriptorType, types.GetSetDescriptorType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.GenericAlias, types.UnionType),
)
_WRAPPERS: tuple[type, ...] = (
    *(tuple, frozenset, types.MethodType, types.BuiltinMethodType, types.MethodWrapperType, functools.partial),
    *(staticmethod, classmethod, property, functools.cached_property, functools._lru_cache_wrapper),
    *(slice, weakref.ref, types.MappingProxyType, type({}.keys()), type({}.values()), type({}.items())),
)
_OURS = ("flydsl", ir.Value.__module__.partition(".")[0])
_SCALARS = frozenset((int, bool, float, complex, str, bytes, type(None)))


def is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in _OURS and not is_user_class(kind)


def _kind_of(kind: type) -> Kind:
    if kind is types.FunctionType:
        return Kind.FUNCTION
    if issubclass(kind, type):
        return Kind.CLASS
    if issubclass(kind, (Enum, types.ModuleType, ir.Value, Numeric, Lost)):
        return Kind.VALUE
    if any(kind is each if each is object else issubclass(kind, each) for each in _VALUES):
        return Kind.WATCHED if kind.__dictoffset__ and is_user_class(kind) else Kind.VALUE
    if issubclass(kind, (list, deque, dict)):
        return Kind.CONTAINER
    if issubclass(kind, _WRAPPERS) or hasattr(kind, "__traced__"):
        return Kind.WRAPPER
    if is_ours(kind) or kind.__module__ in ("typing", "_abc", "numpy.dtypes"):
        return Kind.VALUE
    return Kind.RECORD if is_record(kind) else Kind.WATCHED


kind_of: Callable[[type], Kind] = functools.cache(_kind_of)


def is_global_class(kind: type) -> bool:
    found: object = sys.modules.get(kind.__module__)
    for name in kind.__qualname__.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found is kind


def is_local_class(kind: type) -> bool:
    """Whether a function made the class, so that its attributes are as local as that function's variables."""
    return not is_global_class(kind) and is_user_class(kind) and not any(map(is_ours, kind.__mro__))


def wrapped_by(value: object) -> tuple[object, ...]:
    """What a `Kind.WRAPPER` holds."""
    if isinstance(value, (tuple, frozenset)):
        return tuple(value)
    if isinstance(value, types.MethodType):
        return value.__self__, value.__func__
    if isinstance(value, (types.BuiltinMethodType, types.MethodWrapperType)):
        return (value.__self__,)
    if isinstance(value, weakref.ref):
        return (value(),)
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, functools._lru_cache_wrapper):
        return (value.__wrapped__,)
    if hasattr(value, "__traced__"):
        return (value.__traced__(),)
    return tuple(gc.get_referents(value))


def _referents(value: object) -> Iterator[object]:
    for each in gc.get_referents(value):
        if not isinstance(each, types.FrameType):
            yield each
        else:  # of a generator
            around = (each.f_globals, each.f_builtins, each.f_back)
            yield from (part for part in gc.get_referents(each) if not any(part is other for other in around))


def with_sources(value: object) -> list[object]:
    """A value, and if it is an iterator, those that it draws from."""
    found = {id(value): value}
    waiting: list[object] = [value] if isinstance(value, Iterator) else []
    for each in waiting:
        for part in _referents(each):
            if isinstance(part, (Iterator, tuple, types.CellType)) and id(part) not in found:
                found[id(part)] = part
                waiting.append(part)
    return list(found.values())


def _position(iterator: object) -> object:
    """An iterator of C tells nobody how far it has got, so this reads its fields."""
    if isinstance(iterator, types.GeneratorType):
        return iterator.gi_frame and iterator.gi_frame.f_lasti
    header = object.__basicsize__
    return ctypes.string_at(id(iterator) + header, type(iterator).__basicsize__ - header)


def _recipe(value: object) -> str | tuple[object, ...] | None:
    try:
        return value.__reduce_ex__(4)
    except Exception:  # noqa: BLE001 (classes refuse to be pickled with any exception)
        return None


def is_opaque(value: object) -> bool:
    """Whether an object may keep state that its `fingerprint` does not cover."""
    is_covered = kind_of(type(value)) is not Kind.WATCHED or isinstance(value, (Iterator, memoryview))
    return not is_covered and not hasattr(type(value), "_version") and _recipe(value) is None


def fingerprint(subject: object, follow: Callable[[object], None]) -> object:
    """Something that compares unequal once an object has changed. `follow` gets the parts that it does not cover."""
    seen: dict[int, object] = {}

    def of(value: object) -> object:
        if type(value) in _SCALARS:
            return value
        kind = kind_of(type(value))
        is_plain = kind in (Kind.CONTAINER, Kind.WATCHED) or isinstance(value, tuple)
        if not is_plain and value is not subject:
            follow(value)
            return type(value) if kind is Kind.WRAPPER else id(value)
        if id(value) in seen:
            return None
        seen[id(value)] = value
        if isinstance(value, (list, tuple, deque, set)):
            return list(value) if _SCALARS.issuperset(map(type, value)) else list(map(of, value))
        if isinstance(value, dict):
            return of(list(value)), of(list(value.values()))
        if kind is not Kind.WATCHED:
            return of(Attributes(value).copy())
        if isinstance(value, Iterator) and not hasattr(value, "__dict__"):
            parts = list(_referents(value))
            for part in parts:
                follow(part)
            return _position(value), list(map(id, parts))
        if hasattr(type(value), "_version"):  # torch counts the writes to a tensor
            return id(value), value._version  # type: ignore[attr-defined]
        if isinstance(value, memoryview):
            return bytes(value)
        if (recipe := _recipe(value)) is None:
            return of(getattr(value, "__dict__", None)), list(map(id, gc.get_referents(value)))
        return recipe if isinstance(recipe, str) else [of(_listed(part)) for part in recipe[1:]]

    return of(subject)


def _listed(part: object) -> object:
    return list(part) if isinstance(part, Iterator) else part
