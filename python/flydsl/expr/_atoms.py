"""What copy atoms and matrix atoms share: an operation, and the run-time operands that ride along with it."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from flydsl.expr.numeric import as_numeric
from flydsl.expr.values.aliases import ScalarLike
from flydsl.expr.values.handles import Described, Handled, behind, described
from flydsl.expr.values.numeric import Numeric
from flydsl.layout import tiling

if TYPE_CHECKING:
    from typing_extensions import Self

_A = TypeVar("_A", bound="Atom")
SomeAtom = TypeVar("SomeAtom", bound="Atom | Tiled")
_Value = TypeVar("_Value")


class Operation(Described):
    """An instruction, as `fx.UniversalCopy128b()` or `fx.rocdl.MFMA(...)` names it."""

    fields: ClassVar[Mapping[str, int]] = {}  # what `set_value` may set, with the defaults

    def require(self) -> None:
        """Raise unless the target has this instruction."""


class Atom(Handled):
    """An operation, with a value for each of its fields."""

    op: Operation
    """The instruction."""
    values: Mapping[str, Numeric]
    """The value of each field."""

    def set_value(self, field: str | Mapping[str, ScalarLike], value: ScalarLike | None = None) -> Self:
        """A copy with one field set, or with those of a dict. A field is an operand such as a buffer's `soffset`."""
        changes = field if isinstance(field, Mapping) else {field: value}
        for name in changes:
            if name not in self.op.fields:
                raise ValueError(f"{self.op} has no field {name!r}. Its fields: {', '.join(self.op.fields) or 'none'}.")
        changed = copy.copy(self)
        changed.values = {**self.values, **{name: as_numeric(each) for name, each in changes.items()}}
        return changed

    def __parts__(self) -> tuple[str, Sequence[Numeric]]:
        return str(self.type), list(self.values.values())

    def __assemble__(self, parts: Sequence[ScalarLike]) -> Self:
        return self.set_value(dict(zip(self.values, parts, strict=True)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}<{str(self.type).partition('<')[2]}"


class Tiled(Handled):
    """An atom that is repeated over threads and values, as the algebra's `plan` says."""

    atom: Atom
    """The atom that is repeated."""
    plan: tiling.TiledCopyLayout | tiling.TiledMmaLayout
    """Which thread holds which element, in the terms of `flydsl.layout`."""

    def set_value(self, field: str | Mapping[str, ScalarLike], value: ScalarLike | None = None) -> Self:
        """A copy whose atom has one field set, or those of a dict."""
        return self.__assemble__((self.atom.set_value(field, value), *self.__parts__()[1][1:]))

    def __parts__(self) -> tuple[object, Sequence[object]]:
        return self.plan, (self.atom, getattr(self, "thr_idx", None))

    def __assemble__(self, parts: Sequence[Any]) -> Self:
        built = copy.copy(self)
        built.atom = parts[0]
        if parts[1] is not None:
            vars(built)["thr_idx"] = parts[1]
        return built

    def __repr__(self) -> str:
        return f"{type(self).__name__}<{str(self.type).partition('<')[2]}"


class TypeOf(Described, Generic[_Value]):
    """The type of an atom or a tiled atom. It answers from the value that it was taken from."""

    _value: _Value

    def __init__(self, cast_from_type: Described) -> None:
        self._value = described(cast_from_type, type(self))._value

    @classmethod
    def of(cls, value: _Value) -> Self:
        """The type of this value."""
        kind = object.__new__(cls)
        kind._value = value
        return kind


def atom_of(value: object, kind: type[_A], role: str, cure: str) -> _A:
    """The atom of a class that a value is, or that it tiles."""
    found = behind(value)
    found = found.atom if isinstance(found, Tiled) else found
    if not isinstance(found, kind):
        raise TypeError(f"{role} must be a {kind.__name__}, not {found!r}. Make one with {cure}.")
    return found


def atom_set_value(atom: SomeAtom, field: str, value: ScalarLike) -> SomeAtom:
    """`atom.set_value(field, value)`, as a function."""
    return behind(atom).set_value(field, value)
