"""Facts about Python's state that held before a trace. While they all hold, tracing again would give the same code."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from operator import getitem, is_
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flydsl.runtime.patterns import Pattern


def _same_members(read: Callable[[], Iterable[Any]], before: tuple[Any, ...]) -> bool:
    now = tuple(read())
    return len(now) == len(before) and all(map(is_, now, before))


class Guards:
    """Values are compared by identity, since `==` may be a kernel's operator, and takes 1.0 for 1."""

    def __init__(self) -> None:
        # Each fact is (subject, key, value).
        self._items: dict[tuple[int, Any], tuple[Any, Any, Any]] = {}
        self._attributes: dict[tuple[int, str], tuple[Any, str, Any]] = {}
        self._missing: dict[int, tuple[Mapping[Any, Any], set[Any]]] = {}
        self._tests: list[tuple[Callable[[Any], Any], Any]] = []

    def item(self, mapping: Mapping[Any, Any], key: Any, default: Any = None) -> Any:
        """Read an item, which must stay as it is, or stay missing."""
        if key not in mapping:
            self.missing(mapping, (key,))
            return default
        return self._items.setdefault((id(mapping), key), (mapping, key, mapping[key]))[2]

    def missing(self, mapping: Mapping[Any, Any], keys: Iterable[Any]) -> None:
        self._missing.setdefault(id(mapping), (mapping, set()))[1].update(keys)

    def attribute(self, subject: Any, name: str) -> Any:
        return self._attributes.setdefault((id(subject), name), (subject, name, getattr(subject, name)))[2]

    def test(self, function: Callable[[Any], bool], argument: Any) -> None:
        """`function(argument)` must stay True."""
        self._tests.append((function, argument))

    def members(self, read: Callable[[], Iterable[Any]]) -> tuple[Any, ...]:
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
    def _checks(self) -> list[tuple[Callable[[Any], Any], Any]]:
        return [*((mapping.keys().isdisjoint, keys) for mapping, keys in self._missing.values()), *self._tests]

    @functools.cached_property
    def _columns(self) -> list[tuple[Any, ...]]:
        groups = ((getitem, self._items), (getattr, self._attributes))
        return [(read, *zip(*facts.values(), strict=True)) for read, facts in groups if facts]

    def __len__(self) -> int:
        return len(self._items) + len(self._attributes) + len(self._missing) + len(self._tests)

    def hold(self) -> bool:
        """Call it only when all facts are there."""
        try:
            return all(
                all(map(is_, map(read, subjects, keys), values)) for read, subjects, keys, values in self._columns
            ) and all(function(argument) is True for function, argument in self._checks)
        except (KeyError, AttributeError, ValueError, RuntimeError):  # it was deleted, or is being changed
            return False

    def add_to(self, pattern: Pattern) -> None:
        """Have the native call path check the same. The facts must hold now."""
        watched = {id(mapping): mapping for mapping, _, _ in self._items.values()}
        watched |= {id(subject): subject for subject, _, _ in self._attributes.values()}
        values = {number: pattern.watch(subject) for number, subject in watched.items()}
        steps = [(values[id(mapping)].item(key), value) for mapping, key, value in self._items.values()]
        steps += [(values[id(owner)].attribute(name), value) for owner, name, value in self._attributes.values()]
        steps += [(pattern.watch(argument).apply(function), True) for function, argument in self._checks]
        for step, expected in steps:
            step.example = expected  # another thread may have changed it since
            step.same_object()
