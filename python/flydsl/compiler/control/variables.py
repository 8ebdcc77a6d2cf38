"""Everything that the code of a branch or a loop can change: its variables, and the objects that they reach."""

from __future__ import annotations

from collections.abc import Iterable
from types import CellType, FunctionType
from typing import cast

from flydsl.compiler.control.kinds import Kind, fingerprint, is_local_class, kind_of, wrapped_by
from flydsl.compiler.control.slots import (
    UNBOUND,
    Container,
    Contents,
    Slot,
    changed_keys,
    contents_of,
    differing_keys,
    slot_in,
    variable,
)
from flydsl.expr.values.objects import Attributes, is_user_class
from flydsl.trace.state import current_function

_SHORT = 8


class State:
    """A copy of all that some functions can reach through their closures. Globals belong to compile time."""

    def __init__(self, functions: Iterable[object], extra: Iterable[Slot] = ()) -> None:
        self._outside = current_function("run-time control flow").outside
        self._seen: dict[int, object] = {}
        self._variables = [(slot, slot.get()) for slot in extra]
        self._containers: list[tuple[Container, Contents, str]] = []
        self._watched: list[tuple[object, object, str]] = []
        self.reordered: dict[int, object] = {}  # the dicts whose keys were found in another order, by id
        for function in functions:
            if isinstance(function, FunctionType):
                self._visit_closure(function)

    def follows(self, value: object) -> bool:
        return id(value) in self._seen

    def _visit(self, value: object, name: str) -> None:
        kind = kind_of(type(value))
        if kind is Kind.VALUE or id(value) in self._seen:
            return
        if kind is Kind.CLASS and not is_local_class(cast("type", value)):
            return
        if isinstance(value, CellType):  # of a generator
            self._visit_cell(value, name)
            return
        self._seen[id(value)] = value
        if kind is Kind.CONTAINER:
            self._copy(cast("Container", value), name)
        elif kind is Kind.WRAPPER:
            self._visit_all(wrapped_by(value), f"{name}[...]" if isinstance(value, tuple) else name)
        elif kind is Kind.WATCHED:
            self._watched.append((value, fingerprint(value, lambda part: self._visit(part, name)), name))
        elif isinstance(value, FunctionType):
            self._visit_closure(value)
            self._visit_all((*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()), name)
            self._copy(Attributes(value), name)
        elif isinstance(value, type):
            self._visit_all(value.__bases__, name)
            self._copy(Attributes(value), name)
        if kind is not Kind.CLASS and is_user_class(type(value)):
            self._visit(type(value), type(value).__name__)
            self._copy(Attributes(value), name)

    def _visit_closure(self, function: FunctionType) -> None:
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if name != "$flow":
                self._visit_cell(cell, name)

    def _visit_cell(self, cell: CellType, name: str) -> None:
        if id(cell) not in self._seen and id(cell) not in self._outside:
            self._seen[id(cell)] = cell
            slot = variable(name, cell)
            self._variables.append((slot, value := slot.get()))
            if value is not UNBOUND:
                self._visit(value, name)

    def _visit_all(self, parts: tuple[object, ...] | list[object], name: str) -> None:
        # Each branch of an unrolled loop comes here, so no Python runs for each number of a long list.
        if len(parts) < _SHORT or any(kind_of(kind) is not Kind.VALUE for kind in set(map(type, parts))):
            for part in parts:
                self._visit(part, name)

    def _copy(self, holder: Container, name: str) -> None:
        contents = contents_of(holder)
        self._containers.append((holder, contents, name))
        if isinstance(holder, Attributes):
            for key, part in cast("dict[str, object]", contents).items():
                if kind_of(type(part)) is not Kind.VALUE:
                    self._visit(part, f"{name}.{key}")
        else:
            self._visit_all(contents if isinstance(contents, list) else [*contents, *contents.values()], f"{name}[...]")

    def changes(self) -> tuple[list[Slot], list[object]]:
        """The slots that have changed since the copy, and the objects that have changed in another way."""
        slots = [slot for slot, old in self._variables if slot.get() is not old]
        others = [value for value, before, _ in self._watched if fingerprint(value, lambda part: None) != before]
        for holder, contents, name in self._containers:
            keys = changed_keys(holder, contents)
            if keys is None or (keys and isinstance(contents, list)):
                others.append(holder)
            else:
                slots += [slot_in(holder, key, name) for key in keys]
        return slots, others

    def release(self) -> list[str]:
        """Stop following the objects that have changed in a way that cannot be undone, and return their names."""
        changed = {id(each) for each in self.changes()[1] if not isinstance(each, dict)}
        names = [name for value, _, name in (*self._watched, *self._containers) if id(value) in changed]
        self._watched = [each for each in self._watched if id(each[0]) not in changed]
        self._containers = [each for each in self._containers if id(each[0]) not in changed]
        return names

    def take_changes(self, construct: str) -> dict[Slot, object]:
        """Return what has changed since the copy, and undo it."""
        for value, before, name in self._watched:
            if fingerprint(value, lambda part: None) != before:
                raise TypeError(
                    f"this run-time {construct} changes `{name}`, a {type(value).__name__}, which exists only at "
                    f"compile time and so would change on every path. Make it inside the {construct}, or keep the "
                    "state in variables, lists, dicts, tensors or objects of your own classes."
                )
        changes: dict[Slot, object] = {}
        for slot, old in self._variables:
            if (new := slot.get()) is not old:
                changes[slot] = new
                slot.set(old)
        for holder, contents, name in self._containers:
            keys = changed_keys(holder, contents)
            if keys is None and isinstance(holder, dict) and isinstance(contents, dict):
                self.reordered[id(holder)] = holder
                keys = differing_keys(holder, contents)
            elif keys is None:
                raise TypeError(
                    f"the list `{name}` has {len(contents)} elements before this run-time {construct} and "
                    f"{len(holder)} inside it. Its length must be known at compile time: fill it first, and assign to "
                    "its elements."
                )
            for key in keys:
                is_new = isinstance(contents, dict) and key not in contents
                slot = slot_in(holder, key, name, is_new=is_new)
                changes[slot] = slot.get()
                slot.set(UNBOUND if is_new else cast("dict[object, object]", contents)[key])
            if (keys or self.reordered) and isinstance(holder, dict) and list(holder) != list(contents):
                for key in contents:
                    holder[key] = holder.pop(key)
        return changes
