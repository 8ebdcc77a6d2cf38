"""Facts about Python's state that held before a trace. While they all hold, tracing again would give the same code."""

from __future__ import annotations

import abc
import functools
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sized
from operator import eq, getitem, is_
from typing import TYPE_CHECKING, Any, TypeVar, cast

if TYPE_CHECKING:
    from flydsl.runtime.patterns import Pattern

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Unguardable(Exception):
    """The trace may read something that changes unseen, or that costs too much to watch."""


def _same_members(read: Callable[[], Iterable[object]], before: tuple[object, ...]) -> bool:
    now = tuple(read())
    return len(now) == len(before) and all(map(is_, now, before))


class Guards:
    """Values are compared by identity, since `==` may be a kernel's operator, and takes 1.0 for 1."""

    def __init__(self) -> None:
        # Each fact is (subject, key, value).
        self._items: dict[tuple[int, object], tuple[object, object, object]] = {}
        self._attributes: dict[tuple[int, str], tuple[object, str, object]] = {}
        self._missing: dict[int, tuple[Mapping[Any, object], set[object]]] = {}
        self._texts: dict[tuple[int, str], tuple[object, str, str]] = {}
        self._tests: list[tuple[Callable[[Any], bool], object]] = []
        # Each of these is (subject, value).
        self._lengths: dict[int, tuple[Sized, int]] = {}
        self._types: dict[int, tuple[object, type]] = {}
        self._closed: set[int] = set()
        self._after_trace: list[Callable[[], bool]] = []

    def item(self, mapping: Mapping[_Key, _Value], key: _Key, default: _Value | None = None) -> _Value | None:
        """Read an item, which must stay as it is, or stay missing."""
        if key not in mapping:
            self.missing(mapping, (key,))
            return default
        return cast("_Value", self._items.setdefault((id(mapping), key), (mapping, key, mapping[key]))[2])

    def missing(self, mapping: Mapping[_Key, object], keys: Iterable[_Key]) -> None:
        """These keys must stay out of a mapping."""
        self._missing.setdefault(id(mapping), (mapping, set()))[1].update(keys)

    def attribute(self, subject: object, name: str) -> Any:
        """Read an attribute, which must stay the same object."""
        return self._attributes.setdefault((id(subject), name), (subject, name, getattr(subject, name)))[2]

    def text(self, subject: object, name: str) -> None:
        """An attribute that is always a `str` must stay equal."""
        self._texts.setdefault((id(subject), name), (subject, name, getattr(subject, name)))

    def length(self, subject: Sized) -> None:
        """It must keep its length."""
        self._lengths.setdefault(id(subject), (subject, len(subject)))

    def same_type(self, subject: object) -> None:
        """It must keep its class."""
        self._types.setdefault(id(subject), (subject, type(subject)))

    def closed(self, kind: type, but: Iterable[str]) -> None:
        """A class may gain no attribute but these."""
        if id(kind) not in self._closed:
            self._closed.add(id(kind))
            self.test(frozenset((*vars(kind), *but)).issuperset, vars(kind))

    def registrations(self) -> None:
        """No abstract class may gain a virtual subclass."""
        self.result(abc.get_cache_token)

    def result(self, function: Callable[[], object]) -> None:
        """What it returns must stay equal."""
        if id(function) not in self._closed:
            self._closed.add(id(function))
            self.test(lambda before: before == function(), function())

    def after_trace(self, update: Callable[[], bool]) -> None:
        """Have `settle` call `update`, which tells whether the trace can be reused."""
        self._after_trace.append(update)

    def settle(self) -> bool:
        """Call it once the trace has ended. If it returns False, the facts are not enough to reuse that trace."""
        return all(update() for update in self._after_trace)

    def test(self, function: Callable[[_Value], bool], argument: _Value) -> None:
        """`function(argument)` must stay True."""
        self._tests.append((function, argument))

    def members(self, read: Callable[[], Iterable[_Value]]) -> tuple[_Value, ...]:
        """Read a collection, which must keep its members and their order."""
        before = tuple(read())
        self.test(functools.partial(_same_members, read), before)
        return before

    def environment(self, names: Collection[str] | None = None) -> None:
        """These variables must keep their values; by default all of them."""
        # `os.environ` encodes and decodes in Python on each access. The dict behind it is thirty times as fast.
        variables: Any = self.item(vars(os), "environ")
        data, encode = getattr(variables, "_data", variables), getattr(variables, "encodekey", str)
        if names is None:
            self.test(dict(data).__eq__, data)
        for name in names or ():
            self.item(data, encode(name))

    @functools.cached_property
    def _checks(self) -> list[tuple[Callable[[Any], bool], object]]:
        return [*((mapping.keys().isdisjoint, keys) for mapping, keys in self._missing.values()), *self._tests]

    @functools.cached_property
    def _columns(self) -> list[tuple[Any, ...]]:
        """Each is how to compare, how to read, the columns to read from, and the values to find."""
        groups: list[tuple[object, object, Mapping[Any, tuple[object, ...]]]] = [
            (is_, getitem, self._items),
            (is_, getattr, self._attributes),
            (eq, getattr, self._texts),
            (eq, len, self._lengths),
            (is_, type, self._types),
        ]
        found = ((same, read, [*zip(*facts.values(), strict=True)]) for same, read, facts in groups if facts)
        return [(same, read, columns[:-1], columns[-1]) for same, read, columns in found]

    def __len__(self) -> int:
        groups = (self._items, self._attributes, self._missing, self._texts, self._tests, self._lengths, self._types)
        return sum(len(group) for group in groups)

    def hold(self) -> bool:
        """Call it only when all facts are there."""
        try:
            return all(
                all(map(same, map(read, *columns), values)) for same, read, columns, values in self._columns
            ) and all(function(argument) is True for function, argument in self._checks)
        except (KeyError, AttributeError, ValueError, RuntimeError):  # it was deleted, or is being changed
            return False

    def add_to(self, pattern: Pattern) -> None:
        """Have the native call path check the same. The facts must hold now."""
        groups = (self._items, self._attributes, self._texts, self._lengths, self._types)
        watched = {id(fact[0]): fact[0] for facts in groups for fact in facts.values()}
        values = {number: pattern.watch(subject) for number, subject in watched.items()}
        steps = [(values[id(mapping)].item(key), value) for mapping, key, value in self._items.values()]
        steps += [(values[id(owner)].attribute(name), value) for owner, name, value in self._attributes.values()]
        steps += [(pattern.watch(argument).apply(function), True) for function, argument in self._checks]
        for step, expected in steps:
            step.example = expected  # another thread may have changed it since
            step.same_object()
        for owner, name, text in self._texts.values():
            step = values[id(owner)].attribute(name)
            step.example = text
            step.equal()
        for subject, length in self._lengths.values():
            values[id(subject)].has_length(length)
        for owner, kind in self._types.values():
            values[id(owner)].has_type(kind)
