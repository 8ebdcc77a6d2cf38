"""The three ways in which a user's type can take part in a kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, Protocol, cast, runtime_checkable

from flydsl._mlir import ir

Slot = tuple[type, Callable[[Any, Any], None]]


@runtime_checkable
class DslType(Protocol):
    """A value that can cross a branch, a loop or a kernel's boundary, as a list of MLIR values."""

    @classmethod
    def __construct_from_ir_values__(cls, values: list[ir.Value]) -> DslType: ...

    def __extract_to_ir_values__(self) -> list[ir.Value]: ...


@runtime_checkable
class JitArgument(Protocol):
    """A host object that can be passed to a launcher: one C slot, and a function that fills it, per MLIR type."""

    def __get_ir_types__(self) -> list[ir.Type]: ...

    def __c_abi_spec__(self) -> list[Slot]: ...


@runtime_checkable
class Storable(Protocol):
    """A type with a place in memory."""

    @classmethod
    def __dsl_size_of__(cls) -> int: ...

    @classmethod
    def __dsl_align_of__(cls) -> int: ...

    @classmethod
    def __peek_from_ptr__(cls, ptr: Any) -> Any: ...

    @classmethod
    def __poke_into_ptr__(cls, ptr: Any, value: object) -> None: ...


def _method(subject: object, name: str, lacking: str) -> Callable[..., Any]:
    method = getattr(subject, name, None)
    if method is None:
        kind = subject if isinstance(subject, type) else type(subject)
        raise TypeError(f"{kind.__name__} {lacking}: it does not define {name}.")
    return method


def _members(obj: object) -> Sequence[object] | None:
    if isinstance(obj, SimpleNamespace):
        return list(vars(obj).values())
    return obj if isinstance(obj, (tuple, list)) else None


def extract_to_ir_values(obj: object) -> list[ir.Value]:
    """The MLIR values that a value consists of. A tuple, a list or a namespace gives those of its members."""
    if isinstance(obj, ir.Value):
        return [obj]
    if (members := _members(obj)) is not None:
        return [value for member in members for value in extract_to_ir_values(member)]
    return list(_method(obj, "__extract_to_ir_values__", "is not a DslType")())


def get_ir_types(obj: object) -> list[ir.Type]:
    """The types of the MLIR values that a value, or an argument of a launcher, consists of."""
    if own := getattr(obj, "__get_ir_types__", None):
        return list(own())
    if (members := _members(obj)) is not None:
        return [kind for member in members for kind in get_ir_types(member)]
    return [value.type for value in extract_to_ir_values(obj)]


def construct_from_ir_values(dsl_type: object, args: object, values: list[ir.Value]) -> Any:
    """Build a `dsl_type` that is shaped like the example `args` from `values`."""
    members = _members(args)
    if members is None or hasattr(dsl_type, "__construct_from_ir_values__"):
        construct = _method(dsl_type, "__construct_from_ir_values__", "is not a DslType")
        takes_example = getattr(construct, "__func__", construct).__code__.co_argcount > 2
        return construct(values, args) if takes_example else construct(values)
    counts = [len(get_ir_types(member)) for member in members]
    if sum(counts) != len(values):
        raise ValueError(f"expected {sum(counts)} ir.Values for {args!r}, got {len(values)}")
    kinds = dsl_type if isinstance(dsl_type, (tuple, list)) else [type(member) for member in members]
    supply: Iterator[ir.Value] = iter(values)
    built = [
        construct_from_ir_values(kind, member, [next(supply) for _ in range(count)])
        for kind, member, count in zip(kinds, members, counts, strict=True)
    ]
    if isinstance(args, SimpleNamespace):
        return SimpleNamespace(**dict(zip(vars(args), built, strict=True)))
    return cast("type", type(args))(built)


def cache_signature(obj: object) -> object:
    """Something that is equal for two arguments if the same code serves both."""
    if (members := _members(obj)) is not None:
        return tuple(map(cache_signature, members))
    return _method(obj, "__cache_signature__", "has no cache signature")()


def c_abi_spec(obj: object) -> list[Slot]:
    """An argument's slots: for each, its `ctypes` type, and a function of the argument and a slot that fills it."""
    return list(_method(obj, "__c_abi_spec__", "has no C-ABI form")())


def dsl_size_of(dsl_type: object) -> int:
    """The bytes that a value of this type takes in memory."""
    return _method(dsl_type, "__dsl_size_of__", "is not Storable")()


def dsl_align_of(dsl_type: object) -> int:
    """The bytes that its address is a multiple of."""
    return _method(dsl_type, "__dsl_align_of__", "is not Storable")()


def peek_from_ptr(dsl_type: object, ptr: object) -> Any:
    """Load a value of this type through an `fx.Pointer`."""
    return _method(dsl_type, "__peek_from_ptr__", "is not Storable")(ptr)


def poke_into_ptr(dsl_type: object, ptr: object, value: object) -> None:
    """Store a value of this type through an `fx.Pointer`."""
    _method(dsl_type, "__poke_into_ptr__", "is not Storable")(ptr, value)
