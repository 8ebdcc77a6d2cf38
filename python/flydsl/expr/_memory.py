"""Loads, stores and pointers, as functions."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from flydsl._mlir import ir
from flydsl.expr._pointer import BUFFER, Pointer, PointerType, llvm_pointer_type
from flydsl.expr._shared_memory import static_shared
from flydsl.expr._tensor import Tensor, allocate_registers
from flydsl.expr.enum import AddressSpace
from flydsl.expr.numeric import Int16, Int32, Int64
from flydsl.expr.values.handles import behind, expect
from flydsl.layout import Layout
from flydsl.trace.builder import intrinsic
from flydsl.trace.state import current_function


def memref_load(memref: Any, indices: Any) -> Any:
    return expect(memref, Tensor, "what memref_load reads")[_bare(indices)]


def memref_store(value: Any, memref: Any, indices: Any) -> None:
    expect(memref, Tensor, "what memref_store writes")[_bare(indices)] = value


def _bare(indices: Any) -> Any:
    return indices[0] if isinstance(indices, (list, tuple)) and len(indices) == 1 else indices


def memref_load_vec(memref: Any) -> Any:
    return expect(memref, Tensor, "what memref_load_vec reads").load()


def memref_store_vec(vector: Any, memref: Any) -> None:
    expect(memref, Tensor, "what memref_store_vec writes").store(vector)


def ptr_load(ptr: Any, result_type: Any = None) -> Any:
    return expect(ptr, Pointer, "what ptr_load reads").load(result_type)


def ptr_store(value: Any, ptr: Any) -> None:
    expect(ptr, Pointer, "what ptr_store writes").store(value)


def to_llvm_ptr(ptr: Any) -> Any:
    return expect(ptr, Pointer, "the argument of to_llvm_ptr").llvm_ptr


@dataclass(frozen=True, eq=False)
class _Fields:
    """A buffer descriptor in a launcher. The kernel that it is passed to puts it together."""

    parts: Sequence[Any]

    def __parts__(self) -> tuple[None, Sequence[Any]]:
        return None, self.parts

    def __assemble__(self, parts: Sequence[Any]) -> Any:
        is_argument = ir.InsertionPoint.current.block.owner.operation.name == "gpu.func"
        return _Fields(parts).descriptor() if is_argument else _Fields(parts)

    def descriptor(self) -> Any:
        address, *numbers = self.parts
        operands = [address, *(number.ir_value() for number in numbers)]
        return intrinsic("llvm.amdgcn.make.buffer.rsrc", operands, llvm_pointer_type(BUFFER))


def buffer_descriptor(base: Any, stride: Any, num_records: Any, flags: Any) -> Any:
    """The four words that buffer instructions take, as an `!llvm.ptr<8>`."""
    is_kernel = current_function("a buffer descriptor").is_kernel
    address = base.llvm_ptr if isinstance(base := behind(base), Pointer) else base
    fields = _Fields((address, Int16(stride), Int64(num_records), Int32(flags)))
    return fields.descriptor() if is_kernel else fields


def make_ptr(result_type: Any, args: Sequence[Any], *, dict_attrs: Any = None) -> Pointer:
    """A new pointer: into a buffer, from (base, stride, bytes, flags); or to LDS or registers, by `dict_attrs`."""
    kind = PointerType(result_type)
    if kind.address_space is BUFFER and len(args) == 4:
        return Pointer.at(buffer_descriptor(*args), kind.dtype, BUFFER, kind.alignment)
    facts = {name: int(number) for name, number in re.findall(r"(\w+)'? ?[=:] (\d+)", str(dict_attrs))}
    if kind.address_space is AddressSpace.Shared and "allocBytes" in facts:
        return static_shared(facts["allocBytes"], facts.get("allocAlign", kind.alignment)).recast(kind.dtype)
    if kind.address_space is AddressSpace.Register and "allocSize" in facts:
        return allocate_registers(kind.dtype, Layout(facts["allocSize"], 1)).pointer
    raise ValueError(
        f"cannot make a {kind} from {len(args)} arguments. Use fx.inttoptr, fx.rocdl.make_buffer_ptr, "
        "fx.SharedAllocator or fx.make_rmem_tensor."
    )
