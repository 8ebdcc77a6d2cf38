"""Loads, stores and pointers, as functions."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

from flydsl._mlir import ir
from flydsl.expr._layouts import Entry, IntTupleLike
from flydsl.expr._pointer import BUFFER, Pointer, PointerType, llvm_pointer_type
from flydsl.expr._shared_memory import static_shared
from flydsl.expr._tensor import Subscript, Tensor, allocate_registers
from flydsl.expr.enum import AddressSpace
from flydsl.expr.numeric import Int16, Int32, Int64
from flydsl.expr.values.aliases import ScalarLike, ValueT
from flydsl.expr.values.arith_value import ArithValue
from flydsl.expr.values.handles import behind, expect
from flydsl.expr.values.numeric import Numeric
from flydsl.expr.values.vector import Vector
from flydsl.layout import Layout
from flydsl.trace.builder import intrinsic
from flydsl.trace.state import current_function


@overload
def memref_load(memref: Tensor, indices: IntTupleLike) -> Numeric: ...  # type: ignore[overload-overlap]
@overload
def memref_load(memref: Tensor, indices: Subscript) -> Tensor: ...
def memref_load(memref: Tensor, indices: Subscript) -> Numeric | Tensor:
    """`memref[indices]`, as a function."""
    return expect(memref, Tensor, "what memref_load reads")[_bare(indices)]


def memref_store(value: ScalarLike | Vector, memref: Tensor, indices: Subscript) -> None:
    """`memref[indices] = value`, as a function."""
    expect(memref, Tensor, "what memref_store writes")[_bare(indices)] = value


def _bare(indices: Subscript) -> Subscript:
    return indices[0] if isinstance(indices, (list, tuple)) and len(indices) == 1 else indices


def memref_load_vec(memref: Tensor) -> Vector:
    """`memref.load()`, as a function: all elements, first mode fastest."""
    return expect(memref, Tensor, "what memref_load_vec reads").load()


def memref_store_vec(vector: Vector, memref: Tensor) -> None:
    """`memref.store(vector)`, as a function."""
    expect(memref, Tensor, "what memref_store_vec writes").store(vector)


@overload
def ptr_load(ptr: Pointer, result_type: None = None) -> Numeric: ...
@overload
def ptr_load(ptr: Pointer, result_type: type[ValueT]) -> ValueT: ...
def ptr_load(ptr: Pointer, result_type: Any = None) -> Numeric | ArithValue | Vector:
    """`ptr.load(result_type)`, as a function: one element, or a value of another scalar or vector type."""
    return expect(ptr, Pointer, "what ptr_load reads").load(result_type)


def ptr_store(value: ScalarLike | Vector, ptr: Pointer) -> None:
    """`ptr.store(value)`, as a function."""
    expect(ptr, Pointer, "what ptr_store writes").store(value)


def to_llvm_ptr(ptr: Pointer) -> ir.Value:
    """`ptr.llvm_ptr`, as a function: the address, for MLIR's `llvm` operations."""
    return expect(ptr, Pointer, "the argument of to_llvm_ptr").llvm_ptr


@dataclass(frozen=True, eq=False)
class _Fields:
    """A buffer descriptor in a launcher. The kernel that it is passed to puts it together."""

    parts: Sequence[Any]

    def __parts__(self) -> tuple[None, Sequence[object]]:
        return None, self.parts

    def __assemble__(self, parts: Sequence[object]) -> ir.Value | _Fields:
        is_argument = ir.InsertionPoint.current.block.owner.operation.name == "gpu.func"
        return _Fields(parts).descriptor() if is_argument else _Fields(parts)

    def descriptor(self) -> ir.Value:
        address, *numbers = self.parts
        operands = [address, *(number.ir_value() for number in numbers)]
        return intrinsic("llvm.amdgcn.make.buffer.rsrc", operands, llvm_pointer_type(BUFFER))


def buffer_descriptor(base: Pointer, stride: Entry, num_records: Entry, flags: Entry) -> Any:
    """The four words that buffer instructions take, as an `!llvm.ptr<8>`."""
    is_kernel = current_function("a buffer descriptor").is_kernel
    address = base.llvm_ptr if isinstance(base := behind(base), Pointer) else base
    fields = _Fields((address, Int16(stride), Int64(num_records), Int32(flags)))
    return fields.descriptor() if is_kernel else fields


def make_ptr(result_type: PointerType, args: Sequence[Any], *, dict_attrs: Mapping[str, int] | None = None) -> Pointer:
    """A new pointer of a given type.

    Into a buffer, `args` are its base, stride, size in bytes and flags. New LDS takes `allocBytes` and `allocAlign`
    in `dict_attrs`, and new registers take `allocSize`, in elements.
    """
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
