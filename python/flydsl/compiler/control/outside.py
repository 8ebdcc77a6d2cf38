"""The objects that a kernel finds through globals and enclosing functions. They outlive its trace."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import Enum
from types import CellType, CodeType, FunctionType, ModuleType

from flydsl.compiler.control.kinds import Kind, is_global_class, is_ours, kind_of, wrapped_by
from flydsl.compiler.control.slots import Container, container_of, contents_of, variable
from flydsl.compiler.control.source import nested_code
from flydsl.errors import is_user_file, user_frame
from flydsl.expr.values.objects import is_user_class
from flydsl.trace.hashing import OURS


class Outside:
    """They are looked for only when a write under run-time control flow goes to an object that is not followed."""

    def __init__(self, function: FunctionType) -> None:
        self._found: dict[int, object] = {}
        self._waiting: list[object] = [function]

    def holds(self, target: object) -> bool:
        if isinstance(target, (ModuleType, Enum)) or (isinstance(target, type) and is_global_class(target)):
            return True
        frame = user_frame()  # a method of a local object has globals too
        if frame is not None and target is frame.f_globals:
            return True
        if frame is not None and id(frame.f_code) not in self._found:
            self._found[id(frame.f_code)] = frame.f_code
            self._waiting += _named(frame.f_code, frame.f_globals)
        while self._waiting:
            value = self._waiting.pop()
            if kind_of(type(value)) is not Kind.VALUE and id(value) not in self._found:
                self._found[id(value)] = value
                self._waiting += _parts(value)
        return id(target) in self._found


def _named(code: CodeType, namespace: Mapping[str, object]) -> Iterator[object]:
    names = {name for each in nested_code(code) for name in each.co_names}
    spaces = [namespace]
    for space in spaces:
        for value in map(space.get, names & space.keys()):
            yield value
            is_module = isinstance(value, ModuleType) and not vars(value).get("__name__", "").startswith(OURS)
            if is_module and not any(vars(value) is each for each in spaces):
                spaces.append(vars(value))


def _values(holder: Container) -> list[object]:
    contents = contents_of(holder)
    parts = contents if isinstance(contents, list) else list(contents.values())
    return parts if any(kind_of(kind) is not Kind.VALUE for kind in set(map(type, parts))) else []


def _parts(value: object) -> list[object]:
    kind = kind_of(type(value))
    if isinstance(value, CellType):
        return [variable("", value).get()]
    if isinstance(value, FunctionType):
        if not is_user_file(value.__code__.co_filename):
            return [vars(value).get("__wrapped__")]
        given = (value.__defaults__, value.__kwdefaults__, *vars(value).values())
        return [*(value.__closure__ or ()), *given, *_named(value.__code__, value.__globals__)]
    if isinstance(value, type):
        is_followed = is_user_class(value) and not any(map(is_ours, value.__mro__))
        return [*value.__bases__, *_values(container_of(value))] if is_followed else []
    if kind is Kind.WRAPPER:
        return list(wrapped_by(value))
    return [] if kind is Kind.WATCHED else [type(value), *_values(container_of(value))]
