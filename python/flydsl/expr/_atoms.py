"""What copy atoms and matrix atoms share: an operation, and the run-time operands that ride along with it."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeVar

from flydsl.expr._layouts import lift, type_of
from flydsl.expr.numeric import as_numeric
from flydsl.expr.values.handles import Described, Handled, behind, described

_A = TypeVar("_A", bound="Atom")


class Operation(Described):
    """An instruction, as `fx.UniversalCopy128b()` or `fx.rocdl.MFMA(...)` names it."""

    fields: ClassVar[Mapping[str, int]] = {}  # what `set_value` may set, with the defaults

    def require(self) -> None:
        """Raise unless the target has this instruction."""


class Atom(Handled):
    op: Any
    values: Mapping[str, Any]

    def set_value(self: _A, field: Any, value: Any = None) -> _A:
        """A copy with one field set, or with those of a dict."""
        changes = field if isinstance(field, dict) else {field: value}
        for name in changes:
            if name not in self.op.fields:
                raise ValueError(f"{self.op} has no field {name!r}. Its fields: {', '.join(self.op.fields) or 'none'}.")
        changed = copy.copy(self)
        changed.values = {**self.values, **{name: as_numeric(each) for name, each in changes.items()}}
        return changed

    def __parts__(self) -> tuple[Any, Sequence[Any]]:
        return str(self.type), list(self.values.values())

    def __assemble__(self, parts: Sequence[Any]) -> Any:
        return self.set_value(dict(zip(self.values, parts, strict=True)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}<{str(self.type).partition('<')[2]}"


class Tiled(Handled):
    """An atom that is repeated over threads and values, as the algebra's `plan` says."""

    atom: Any
    plan: Any

    def set_value(self, field: Any, value: Any = None) -> Any:
        return self.__assemble__((self.atom.set_value(field, value), *self.__parts__()[1][1:]))

    def __parts__(self) -> tuple[Any, Sequence[Any]]:
        return self.plan, (self.atom, getattr(self, "thr_idx", None))

    def __assemble__(self, parts: Sequence[Any]) -> Any:
        built: Any = copy.copy(self)
        built.atom = parts[0]
        if parts[1] is not None:
            built.thr_idx = parts[1]
        return built

    def __repr__(self) -> str:
        return f"{type(self).__name__}<{str(self.type).partition('<')[2]}"


class TypeOf(Described):
    """The type of an atom or a tiled atom. It answers from the value that it was taken from."""

    _value: Any

    def __init__(self, cast_from_type: Any) -> None:
        self._value = described(cast_from_type, type(self))._value

    @classmethod
    def of(cls, value: Any) -> Any:
        kind = object.__new__(cls)
        kind._value = value
        return kind


def planned(name: str) -> Any:
    """A property that gives a part of the value's plan, as a value of the language."""
    return property(lambda self: lift(getattr(self.plan, name)))


def planned_type(name: str) -> Any:
    return property(lambda self: type_of(getattr(self._value.plan, name)))


def atom_of(value: Any, kind: type[_A], role: str, cure: str) -> _A:
    found = behind(value)
    found = found.atom if isinstance(found, Tiled) else found
    if not isinstance(found, kind):
        raise TypeError(f"{role} must be a {kind.__name__}, not {found!r}. Make one with {cure}.")
    return found


def atom_set_value(atom: Any, field: Any, value: Any) -> Any:
    return behind(atom).set_value(field, value)
