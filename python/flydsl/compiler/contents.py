"""Guards the state that is not in attributes: of containers, arrays, memoised functions and loggers.

Each function returns the objects that it found inside, which have to be guarded in turn.
"""

from __future__ import annotations

import functools
import gc
import logging
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Mapping
from operator import is_
from typing import TYPE_CHECKING

from flydsl.compiler.guards import Guards, Unguardable

if TYPE_CHECKING:
    from numpy import ndarray

MOST_ELEMENTS = 4096
CONTAINERS = (tuple, frozenset, list, set, deque, OrderedDict, defaultdict, dict, types.MappingProxyType)
SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes, range, object, type(...), type(NotImplemented)})
LEVEL_READERS = frozenset({"isEnabledFor", "getEffectiveLevel", "level", "disabled"})


def _limit(size: int, where: str) -> None:
    if size > MOST_ELEMENTS:
        raise Unguardable(f"{where} has more than {MOST_ELEMENTS} items")


def container(value: object, guards: Guards, where: str) -> Iterable[object]:
    """A subclass may hide items from iteration, so the built-in class does the reading."""
    if isinstance(value, types.MappingProxyType):
        return gc.get_referents(value)
    assert isinstance(value, CONTAINERS)
    _limit(len(value), where)
    if type(value) in (list, set, dict) and not value:  # the quickest to check
        guards.length(value)
        return ()
    base = next(each for each in type(value).__mro__ if each in CONTAINERS)
    read = functools.partial(vars(dict if base is defaultdict else base)["__iter__"], value)
    if isinstance(value, (tuple, frozenset)):
        return tuple(read())
    found = guards.members(read)
    if isinstance(value, deque):
        guards.result(lambda: value.maxlen)
    if isinstance(value, dict):
        found += guards.members(functools.partial(OrderedDict.values if base is OrderedDict else dict.values, value))  # type: ignore[arg-type]
    return (*found, guards.attribute(value, "default_factory")) if base is defaultdict else found


def of_class(kind: type) -> Mapping[str, object]:
    """The dict behind `vars(kind)`. That is a new view each time, and each view would get guards of its own."""
    space: Mapping[str, object] = gc.get_referents(vars(kind))[0]
    return space


def _snapshot(value: ndarray) -> tuple[object, ...]:
    return value.dtype, value.shape, value.strides, value.flags.writeable, value.tobytes()


def array(value: ndarray, guards: Guards, where: str) -> None:
    """Guard the elements of a NumPy array."""
    _limit(value.size, where)
    if value.dtype.hasobject:
        raise Unguardable(f"{where} is an array of objects, whose contents cannot be watched")
    before = _snapshot(value)
    guards.test(lambda now: _snapshot(now) == before, value)


def levels(logger: logging.Logger | None, guards: Guards) -> None:
    """Guard all that decides which messages a logger lets through."""
    guards.attribute(logging.Logger.manager, "disable")
    guards.attribute(logger, "disabled")
    while logger is not None and not guards.attribute(logger, "level"):
        logger = guards.attribute(logger, "parent")


def _is_constant(value: object) -> bool:
    return all(map(_is_constant, value)) if type(value) is tuple else type(value) in SCALARS


class Memo:
    """The entries of a `functools.lru_cache`. It may gain more, but those that a trace could have used must stay."""

    def __init__(self, function: functools._lru_cache_wrapper[object], where: str) -> None:
        self._function, self._capacity = function, function.cache_info().maxsize
        # Only the garbage collector can see inside. It lists a bounded cache's results before the table.
        tables = [each for each in gc.get_referents(function) if type(each) is dict and each is not vars(function)]
        if not tables or len(tables[-1]) != function.cache_info().currsize:
            raise Unguardable(f"{where} is memoised, and its results cannot be found")
        self._table: dict[object, object] = tables[-1]
        _limit(len(self._table), where)
        self._note_entries()

    def _note_entries(self) -> None:
        self._keys, self._entries = tuple(self._table), tuple(self._table.values())
        self._misses = self._function.cache_info().misses
        self.results = self._entries
        if self._capacity is not None:
            function = self._function
            own = (self._table, vars(function), function.__wrapped__, type(function), type(function.cache_info()))
            others = set(map(id, (*own, *self._keys, *map(type, self._entries))))
            found = (each for each in gc.get_referents(function) if id(each) not in others)
            self.results = tuple(each for each in found if getattr(each, "__name__", "") != "_lru_list_elem")

    def _has_entries(self) -> bool:
        table = self._table  # new entries come last
        return (
            len(table) >= len(self._keys)
            and all(map(is_, table, self._keys))
            and all(map(is_, table.values(), self._entries))
        )

    def holds(self) -> bool:
        """A full cache puts a new result into an old entry."""
        is_full = len(self._table) == self._capacity
        return self._has_entries() and not (is_full and self._function.cache_info().misses != self._misses)

    def adopt(self) -> bool:
        """Take in what the trace has added. A new result that can change has no guards yet, so that fails."""
        if not self._has_entries():
            return False
        known = self.results
        self._note_entries()
        numbers = set(map(id, known))
        return all(id(each) in numbers or _is_constant(each) for each in self.results)


def memoised(function: functools._lru_cache_wrapper[object], guards: Guards, where: str) -> Iterable[object]:
    """Guard what a memoised function has stored. Return that, and the function behind it."""
    memo = Memo(function, where)
    guards.test(Memo.holds, memo)
    guards.after_trace(memo.adopt)
    return (function.__wrapped__, *memo.results)
