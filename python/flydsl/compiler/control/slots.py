"""The places that hold a value: variables, elements of lists, entries of dicts, and attributes."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, MutableMapping, MutableSequence
from dataclasses import dataclass, field
from itertools import compress, count
from operator import is_, is_not
from types import CellType, FunctionType
from typing import cast

from flydsl.expr.values.lost import Lost
from flydsl.expr.values.objects import Attributes

UNBOUND: object = type("Unbound", (), {"__repr__": lambda self: "nothing"})()

Container = MutableSequence[object] | MutableMapping[Hashable, object] | Attributes
Contents = list[object] | dict[Hashable, object]


@dataclass(frozen=True)
class Slot:
    identity: int
    key: Hashable
    holder: CellType | Container = field(compare=False)
    name: str = field(compare=False)
    default: object = field(compare=False, default=UNBOUND)  # what an attribute reads as while only its class has it

    def get(self) -> object:
        holder = self.holder
        try:
            if type(holder) is CellType:
                return holder.cell_contents
            if isinstance(holder, dict):  # a `defaultdict` would make the entry
                return dict.get(holder, self.key, UNBOUND)
            return cast("dict[Hashable, object]", holder)[self.key]
        except (ValueError, LookupError):
            return self.default

    def set(self, value: object) -> None:
        holder = self.holder
        if type(holder) is CellType:
            holder.cell_contents = value
            if value is UNBOUND:
                del holder.cell_contents
        elif value is UNBOUND or value is self.default:
            cast("dict[Hashable, object]", holder).pop(self.key, None)
        else:
            cast("dict[Hashable, object]", holder)[self.key] = value

    @property
    def is_variable(self) -> bool:
        return type(self.holder) is CellType


def variable(name: str, cell: CellType | None = None) -> Slot:
    cell = CellType() if cell is None else cell
    return Slot(id(cell), None, cell, name)


def variables_of(function: object) -> dict[str, Slot]:
    assert isinstance(function, FunctionType)
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: variable(name, cell) for name, cell in cells}


def slot_in(holder: Container, key: Hashable, name: str, *, is_new: bool = False) -> Slot:
    """`name` is that of the container. With `is_new`, an attribute stands in for its class's."""
    if not isinstance(holder, Attributes):
        return Slot(id(holder), key, holder, f"{name}[{key!r}]")
    default = holder.inherited().get(str(key), UNBOUND) if is_new else UNBOUND
    is_plain = not hasattr(type(default), "__get__")
    return Slot(~id(holder.owner), key, holder, f"{name}.{key}", default if is_plain else UNBOUND)


def elements_of(holder: object, name: str) -> list[Slot]:
    """The slots of a list, and of the lists in it."""
    if not isinstance(holder, list):
        return []
    slots = []
    for index, element in enumerate(holder):
        slot = slot_in(holder, index, name)
        slots += elements_of(element, slot.name) or [slot]
    return slots


def container_of(value: object) -> Container:
    return value if isinstance(value, (list, deque, dict)) else Attributes(value)


def contents_of(holder: Container) -> Contents:
    if isinstance(holder, Attributes):
        return cast("Contents", holder.copy())
    return dict(holder.items()) if isinstance(holder, dict) else list(holder)


def changed_keys(holder: Container, before: Contents) -> list[Hashable] | None:
    """Where a container differs from an earlier copy. None if a list's length or a dict's order does."""
    if isinstance(before, list):
        return list(compress(count(), map(is_not, holder, before))) if len(holder) == len(before) else None
    now = cast("dict[Hashable, object]", holder.copy() if isinstance(holder, Attributes) else holder)
    if len(now) == len(before) and all(map(is_, now, before)) and all(map(is_, now.values(), before.values())):
        return []
    kept = [key for key in before if key in now]
    if isinstance(holder, dict) and list(now)[: len(kept)] != kept:
        return None
    return differing_keys(now, before)


def differing_keys(now: dict[Hashable, object], before: dict[Hashable, object]) -> list[Hashable]:
    return [key for key in {**before, **now} if before.get(key, UNBOUND) is not dict.get(now, key, UNBOUND)]


class Damage:
    """The slots that were given a `Lost`. Some belong to objects that outlive the trace."""

    def __init__(self) -> None:
        self._before: dict[Slot, object] = {}

    def __bool__(self) -> bool:
        return bool(self._before)

    def inflict(self, slot: Slot, lost: Lost) -> None:
        self._before.setdefault(slot, slot.get())
        slot.set(lost)

    def repair(self) -> None:
        for slot, value in self._before.items():
            if type(slot.get()) is Lost:
                slot.set(value)
