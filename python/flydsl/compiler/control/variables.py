"""Everything that the code of a branch or a loop can assign to: its variables, and the containers that they reach."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import compress, count
from operator import is_not
from types import CellType, FunctionType, MemberDescriptorType, MethodType
from typing import Any

from flydsl._mlir import ir
from flydsl.errors import locate
from flydsl.expr._skeleton import Mismatch, is_user_class
from flydsl.expr.numeric import Numeric
from flydsl.trace.state import current_function, current_trace

UNBOUND: Any = type("Unbound", (), {"__repr__": lambda self: "nothing"})()
_PLAIN = (int, float, str, type(None), type, ir.Value, Numeric)
_SHORT = 8


@dataclass
class _Members:
    """The `__slots__` of an object, with their descriptors as keys."""

    owner: Any

    def __getitem__(self, member: Any) -> Any:
        return member.__get__(self.owner)

    def __setitem__(self, member: Any, value: Any) -> None:
        member.__set__(self.owner, value)

    def pop(self, member: Any, default: None) -> None:
        member.__set__(self.owner, default)
        member.__delete__(self.owner)


@dataclass(frozen=True)
class Slot:
    """A variable, an element of a list, or an entry of a dict (which may be an object's attributes)."""

    identity: int
    key: Any
    holder: Any = field(compare=False)
    name: str = field(compare=False)

    def get(self) -> Any:
        try:
            return self.holder.cell_contents if self.is_variable else self.holder[self.key]
        except (ValueError, LookupError, AttributeError):
            return UNBOUND

    def set(self, value: Any) -> None:
        if value is not UNBOUND and self.is_variable:
            self.holder.cell_contents = value
        elif value is not UNBOUND:
            self.holder[self.key] = value
        elif self.is_variable:
            self.holder.cell_contents = None
            del self.holder.cell_contents
        else:
            self.holder.pop(self.key, None)

    @property
    def is_variable(self) -> bool:
        return type(self.holder) is CellType

    @property
    def was_lost(self) -> bool:
        return self.identity in current_trace().lost

    def lose(self, construct: str, mismatch: Mismatch | None) -> None:
        """Leave this without a value, since the paths disagree. It is an error only if it is read."""
        if mismatch is not None and not self.is_variable and self.get() is None and mismatch.is_lazy_default:
            return  # an attribute that is filled in on first use will be filled in again
        error: Exception
        if mismatch is None:
            error = NameError(
                f"`{self.name}` gets a value on only some paths through this run-time {construct}, and is read "
                f"afterwards. Give it a value before the {construct}."
            )
        else:
            subject = _SUBJECTS.get(self.name.rstrip("0123456789"), f"`{self.name}`")
            error = TypeError(
                f"{subject} is {mismatch.args[0]} on one path through this run-time {construct} and "
                f"{mismatch.args[1]} on another: a type mismatch. Give it one type and one shape on every path."
            )
        locate(error)
        if isinstance(self.holder, (list, deque)) or (mismatch is not None and self.name.startswith("$")):
            raise error
        self.set(UNBOUND)
        if self.is_variable:
            current_trace().unbound[self.name] = error
            current_trace().lost[self.identity] = self.holder


_SUBJECTS = {"$result": "the returned value", "$value": "the result", "$carry": "the state that is yielded"}


def variable(name: str, cell: CellType | None = None) -> Slot:
    cell = CellType() if cell is None else cell
    return Slot(id(cell), None, cell, name)


def variables_of(function: Any) -> dict[str, Slot]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: variable(name, cell) for name, cell in cells}


class State:
    """A copy of all that some functions can reach through their closures. Globals belong to compile time."""

    def __init__(self, functions: Iterable[Callable[..., Any] | None], extra: Iterable[Slot] = ()) -> None:
        self._seen = set(current_function("run-time control flow").outside)
        self._variables = [(slot, slot.get()) for slot in extra]
        self._containers: list[tuple[Any, Any, str]] = []
        for function in functions:
            self._visit(function, "")

    def _visit(self, value: Any, name: str) -> None:
        if isinstance(value, _PLAIN) or id(value) in self._seen:
            return
        self._seen.add(id(value))
        if isinstance(value, FunctionType):
            for slot in variables_of(value).values():
                if slot.identity not in self._seen and slot.name != "$flow":
                    self._seen.add(slot.identity)
                    self._variables.append((slot, slot.get()))
                    self._visit(slot.get(), slot.name)
            self._visit(value.__defaults__, name)
        elif isinstance(value, (list, deque, tuple, dict)):
            if not isinstance(value, tuple):
                self._containers.append((value, value.copy(), name))
            parts = value.values() if isinstance(value, dict) else value
            # Each branch of an unrolled loop comes here, so no Python runs for each number of a long list.
            if len(parts) < _SHORT or not all(issubclass(kind, _PLAIN) for kind in set(map(type, parts))):
                for part in parts:
                    if not isinstance(part, _PLAIN):
                        self._visit(part, f"{name}[...]")
        elif isinstance(value, MethodType):
            self._visit((value.__self__, value.__func__), name)
        elif isinstance(value, partial):
            self._visit((value.func, value.args, value.keywords), name)
        elif hasattr(type(value), "__traced__"):
            self._visit(value.__traced__(), name)
        elif is_user_class(type(value)):
            self._visit(getattr(value, "__dict__", None), name)
            members = (each for base in type(value).__mro__ for each in vars(base).values())
            for member in (each for each in members if type(each) is MemberDescriptorType):
                slot = Slot(id(value), member, _Members(value), f"{name}.{member.__name__}")
                self._variables.append((slot, slot.get()))
                self._visit(slot.get(), slot.name)

    def take_changes(self, construct: str) -> dict[Slot, Any]:
        """Return what has changed since the copy, and undo it."""
        changes: dict[Slot, Any] = {}
        for slot, old in self._variables:
            if (new := slot.get()) is not old:
                changes[slot] = new
                slot.set(old)
        for holder, before, name in self._containers:
            if isinstance(holder, dict):
                keys = [key for key in {**before, **holder} if before.get(key, UNBOUND) is not holder.get(key, UNBOUND)]
            elif len(holder) == len(before):
                keys = list(compress(count(), map(is_not, holder, before)))
            else:
                raise TypeError(
                    f"the list `{name}` has {len(before)} elements before this run-time {construct} and {len(holder)} "
                    "inside it. Its length must be known at compile time: fill it first, and assign to its elements."
                )
            for key in keys:
                slot = Slot(id(holder), key, holder, f"{name}[{key!r}]")
                changes[slot] = slot.get()
                slot.set(before.get(key, UNBOUND) if isinstance(holder, dict) else before[key])
        return changes


def elements_of(holder: Any, name: str) -> list[Slot]:
    """The slots of a list, and of the lists in it."""
    if not isinstance(holder, list):
        return []
    slots = []
    for index, element in enumerate(holder):
        inner = f"{name}[{index}]"
        slots += elements_of(element, inner) or [Slot(id(holder), index, holder, inner)]
    return slots
