"""One MLIR value that stands for a tensor, a pointer or a layout, for code that unwraps them and wraps them again.

A handle is only a name for the Python object. No instruction reads it, and it is removed when the trace ends.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, TypeVar

from flydsl._mlir import ir
from flydsl.errors import CompileError, locate
from flydsl.trace.builder import emit, place_of
from flydsl.trace.placeholders import placeholder
from flydsl.trace.state import TRACE, Trace, current_trace

if TYPE_CHECKING:
    from typing_extensions import Self

_T = TypeVar("_T")


class _LikeMlir:
    """The members of MLIR's values and types that mean something without an operation behind them."""

    @property
    def context(self) -> ir.Context:
        """The MLIR context of the running trace."""
        return ir.Context.current

    def maybe_downcast(self: _T) -> _T:
        """Itself, since it always has its own class."""
        return self

    def dump(self) -> None:
        """Print it to standard error."""
        print(self, file=sys.stderr)


class Described(_LikeMlir):
    """The type of a value that MLIR does not know. Two are equal if they print alike."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (Described, ir.Type)) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self})"

    @classmethod
    def isinstance(cls, other: object) -> bool:
        """Whether a type, which may be MLIR's type of a handle, is one of this class."""
        return isinstance(_description(other), cls)


def _description(kind: object) -> object:
    trace = TRACE.get()
    return trace.opaque_types.get(str(kind)) if trace and isinstance(kind, ir.Type) else kind


def described(kind: object, expected: type[_T]) -> _T:
    """Cast a type, which may be that of a handle, as MLIR's own type classes do."""
    found = _description(kind)
    if not isinstance(found, expected):
        raise ValueError(f"Cannot cast type to {expected.__name__} (from {kind})")
    return found


class Handled(_LikeMlir):
    """A value of the language that is made of other values."""

    @property
    def type(self) -> Described:
        """What is known about this value at compile time."""
        raise NotImplementedError

    def __extract_to_ir_values__(self) -> list[ir.Value]:
        trace, text = current_trace("unwrapping a value"), str(self.type)
        kind = ir.OpaqueType.get("fly", text.removeprefix("!fly."))
        handle = emit("builtin.unrealized_conversion_cast", (), kind)
        trace.opaque_types[str(kind)] = self.type
        trace.handles[handle] = self
        return [handle]

    @classmethod
    def __construct_from_ir_values__(cls, values: list[ir.Value]) -> Self:
        return behind(values[0])

    def ir_value(self) -> ir.Value:
        """A handle: one MLIR value that stands for this one. The language takes it back, but no instruction can."""
        return self.__extract_to_ir_values__()[0]

    def __str__(self) -> str:
        text = repr(self)
        return placeholder(self, text) if "?" in text else text


def behind(value: object) -> Any:
    """What a handle stands for. Anything else is returned as it is."""
    trace = TRACE.get()
    if trace is None or not isinstance(value, ir.Value) or hasattr(value, "signed"):
        return value
    return trace.handles.get(value, value)


def expect(value: object, kind: type[_T], role: str) -> _T:
    """The value, or what its handle stands for, which must be of this class. An error calls it `role`."""
    found = behind(value)
    if not isinstance(found, kind):
        raise TypeError(f"{role} must be a {kind.__name__}, not {type(found).__name__} {found!r}.")
    return found


def remove_handles(trace: Trace) -> None:
    """Drop the handles of a finished trace. Raise if one of MLIR's own operations was given one."""
    for handle, meaning in trace.handles.items():
        for use in handle.uses:
            error = CompileError(
                f"{use.owner.name} was given a {type(meaning).__name__}, which MLIR's own operations cannot take. "
                "Pass its address (`.llvm_ptr` of a pointer), or use Python's `if` and `for` to carry it."
            )
            locate(error, place_of(use.owner.location))
            raise error
        trace.abandoned.append(handle.owner.operation)
