"""What a launcher is compiled for: one parameter for each argument, holding what the code may depend on.

While tracing, each makes the language's value out of the launcher's MLIR arguments, one for each of its slots.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from flydsl._mlir import ir
from flydsl.expr._annotations import Stream
from flydsl.expr._pointer import Pointer, PointerType, llvm_pointer_type
from flydsl.expr._tensor import make_view
from flydsl.expr.enum import AddressSpace
from flydsl.expr.numeric import Numeric
from flydsl.expr.values.entries import dynamic
from flydsl.layout import Layout
from flydsl.trace.builder import int_type
from flydsl.trace.protocol import construct_from_ir_values, get_ir_types

Supply = Callable[[ir.Type], Any]  # adds an argument to the launcher


class Parameter:
    def receive(self, supply: Supply) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class Static(Parameter):
    """A Python value that is compiled in."""

    signature: Any  # hashable
    value: Any = field(compare=False)

    def receive(self, supply: Supply) -> Any:
        return self.value


@dataclass(frozen=True)
class Scalar(Parameter):
    dtype: type[Numeric]

    def receive(self, supply: Supply) -> Any:
        return self.dtype._holding(supply(self.dtype.ir_type))


@dataclass(frozen=True)
class Queue(Parameter):
    def receive(self, supply: Supply) -> Any:
        return Stream(supply(int_type(64)))


@dataclass(frozen=True)
class Address(Parameter):
    type: PointerType

    def receive(self, supply: Supply) -> Any:
        kind = self.type
        return Pointer.at(supply(llvm_pointer_type(kind.address_space)), kind.dtype, kind.address_space, kind.alignment)


class Unknown(NamedTuple):
    """An extent or a stride that each call gives."""

    width: int
    divisor: int = 1


@dataclass(frozen=True)
class Array(Parameter):
    """Its slots are the address, the unknown extents, and the unknown strides."""

    name: str
    dtype: type[Numeric]
    shape: tuple[int | Unknown, ...]
    strides: tuple[int | Unknown, ...]
    alignment: int
    read_only: bool
    is_huge: bool  # it spans more than a buffer descriptor can
    is_reversed: bool = False  # some elements lie before its first

    def receive(self, supply: Supply) -> Any:
        pointer = Address(PointerType.get(self.dtype, AddressSpace.Global, self.alignment)).receive(supply)

        def entries(modes: tuple[int | Unknown, ...]) -> Any:
            given = [
                dynamic(supply(int_type(each.width)), each.divisor) if isinstance(each, Unknown) else each
                for each in modes
            ]
            return given[0] if len(given) == 1 else tuple(given) or 1

        return make_view(pointer, Layout(entries(self.shape), entries(self.strides)))


@dataclass(frozen=True)
class Group(Parameter):
    """A tuple, a list or a struct of arguments."""

    kind: type
    members: tuple[Parameter, ...]
    assemble: Callable[[list[Any]], Any] = field(compare=False)

    def receive(self, supply: Supply) -> Any:
        return self.assemble([member.receive(supply) for member in self.members])


@dataclass(frozen=True)
class Custom(Parameter):
    """An object with the `JitArgument` protocol."""

    dsl_type: type
    signature: Hashable
    example: Any = field(compare=False)

    def receive(self, supply: Supply) -> Any:
        values = [
            Address(PointerType(kind)).receive(supply).ir_value() if PointerType.isinstance(kind) else supply(kind)
            for kind in get_ir_types(self.example)
        ]
        return construct_from_ir_values(self.dsl_type, self.example, values)
