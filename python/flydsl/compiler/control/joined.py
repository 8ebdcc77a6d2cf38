"""Where paths meet, a number, a tensor or a tuple is made anew. This remembers what Python could tell from the old."""

from __future__ import annotations

from collections.abc import Collection, Sequence, Set
from typing import NamedTuple

from flydsl._mlir import ir
from flydsl.errors import locate
from flydsl.expr.values.arith_value import ArithValue
from flydsl.expr.values.numeric import Boolean, Numeric, literal_dtype
from flydsl.trace.state import refusal


class _Record(NamedTuple):
    witness: object  # tells the value from a later one that has its id
    classes: frozenset[type]  # of the values that it stands for


def _witness(value: object) -> object:
    """A tuple is not kept alive, since `aliases` counts the names of the objects in it."""
    return tuple(map(id, value)) if isinstance(value, tuple) else value


def _is_number(value: object) -> bool:
    return isinstance(value, (Numeric, ir.Value)) or literal_dtype(value) is not None


def _is_half_boolean(classes: Set[type]) -> bool:
    return not classes.isdisjoint((bool, Boolean)) and not classes <= {bool, Boolean, ArithValue}


class Joined:
    def __init__(self) -> None:
        self._records: dict[int, _Record] = {}
        self.has_mixed = False
        self.unordered: dict[int, object] = {}  # the dicts whose keys have another order on each path, by id
        self.half_booleans = 0  # counts the joins of a Boolean and another number
        self.questions: list[Exception] = []  # for each `is True` on a joined number, the error if it proves to be one

    def _classes(self, value: object) -> frozenset[type]:
        record = self._records.get(id(value))
        is_stale = record is None or (record.witness is not value and record.witness != _witness(value))
        return frozenset() if record is None or is_stale else record.classes

    def note(self, value: object, sources: Sequence[object], classes: Collection[type] = ()) -> None:
        found = set(classes)
        for source in sources:
            if source is not None:
                found |= self._classes(source) or {type(source)}
        is_mixed = isinstance(value, (list, tuple)) and len(found) > 1
        self.has_mixed |= is_mixed
        self.half_booleans += _is_half_boolean(found)
        if is_mixed or not isinstance(value, list):
            self._records[id(value)] = _Record(_witness(value), frozenset(found))

    def mixed(self, value: object) -> frozenset[type]:
        """The classes of a sequence that has another one on each path, else none."""
        classes = self._classes(value) if self.has_mixed and isinstance(value, (list, tuple)) else frozenset()
        return classes if len(classes) > 1 else frozenset()

    def ask_if_boolean(self, value: object) -> None:
        """`1 is True` is false, but a join has one type for both. A loop learns of it only after the question."""
        if classes := self._classes(value):
            error = TypeError(
                "whether this is a Boolean or another number depends on a run-time branch or loop. Give it one class "
                "on every path, or test its truth."
            )
            if _is_half_boolean(classes):
                raise refusal(error)
            locate(error)
            self.questions.append(error)

    def may_be(self, value: object, other: object) -> bool:
        """Whether Python could have found that a value which was made anew is another one."""
        if not (classes := self._classes(value)) or type(other) is bool:
            return False
        return type(other) in classes or type(other) is type(value) or (_is_number(value) and _is_number(other))
