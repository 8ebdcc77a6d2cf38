"""The language's side of `runtime.abi`: its types as parameters, and the values that a traced launcher receives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import cast

from flydsl._mlir import ir
from flydsl.expr._annotations import Stream
from flydsl.expr._pointer import Pointer, PointerType, llvm_pointer_type
from flydsl.expr._tensor import make_view
from flydsl.expr.enum import AddressSpace
from flydsl.expr.values.entries import dynamic
from flydsl.expr.values.numeric import DTYPES, Numeric
from flydsl.layout import Dynamic, Layout
from flydsl.runtime import abi
from flydsl.trace.builder import int_type
from flydsl.trace.protocol import construct_from_ir_values, get_ir_types

Supply = Callable[[ir.Type], ir.Value]  # adds an argument to the launcher

LANGUAGE_DTYPES = {dtype._abi: dtype for dtype in DTYPES if dtype.array_name}
"""The language's type for each dtype that an array or a signature may hold."""


def address_of(kind: PointerType) -> abi.Address:
    """The parameter that arrives as a pointer of this type."""
    return abi.Address(kind.dtype._abi, kind.alignment, kind)


def _pointer(kind: PointerType, supply: Supply) -> Pointer:
    return Pointer.at(supply(llvm_pointer_type(kind.address_space)), kind.dtype, kind.address_space, kind.alignment)


def _modes(entries: Sequence[int | Dynamic]) -> int | Dynamic | tuple[int | Dynamic, ...]:
    return entries[0] if len(entries) == 1 else tuple(entries) or 1


def receive(parameter: abi.Parameter, supply: Supply) -> object:
    """The language's value for a parameter, made of one MLIR argument for each of its slots."""
    match parameter:
        case abi.Static():
            return parameter.value
        case abi.Scalar():
            dtype = cast("type[Numeric]", parameter.received or LANGUAGE_DTYPES[parameter.dtype])
            return dtype._holding(supply(dtype.ir_type))
        case abi.Queue():
            return Stream(supply(int_type(abi.POINTER.bits)))
        case abi.Address(received=PointerType() as kind):
            return _pointer(kind, supply)
        case abi.Address() | abi.Array():
            kind = PointerType.get(LANGUAGE_DTYPES[parameter.dtype], AddressSpace.Global, parameter.alignment)
            pointer = _pointer(kind, supply)
            if isinstance(parameter, abi.Address):
                return pointer
            rest = [dynamic(supply(int_type(each.dtype.bits)), each.divisor) for each in parameter.slots[1:]]
            return make_view(pointer, Layout(*map(_modes, parameter.gather(rest))))
        case abi.Group():
            return parameter.assemble([receive(member, supply) for member in parameter.members])
        case abi.Custom():
            values = [
                _pointer(PointerType(each), supply).ir_value() if PointerType.isinstance(each) else supply(each)
                for each in get_ir_types(parameter.example)
            ]
            return construct_from_ir_values(parameter.dsl_type, parameter.example, values)
