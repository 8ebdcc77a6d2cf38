"""Buffers: memory behind a descriptor, where a read out of range gives zero and a write is dropped."""

from __future__ import annotations

from typing import Literal, overload

from flydsl import layout as algebra
from flydsl._mlir import ir
from flydsl.expr._layouts import Entry
from flydsl.expr._memory import buffer_descriptor
from flydsl.expr._pointer import BUFFER, Pointer, storage_bits
from flydsl.expr._tensor import Tensor, make_view
from flydsl.expr.enum import AddressSpace
from flydsl.expr.numeric import Int32, Int64, Uint32, Uint64, as_numeric
from flydsl.expr.values.aliases import IntLike
from flydsl.expr.values.entries import entry_number
from flydsl.expr.values.handles import expect
from flydsl.expr.values.numeric import Numeric
from flydsl.expr.values.vector import Vector, bits_type, reinterpret
from flydsl.layout.values import outermost
from flydsl.trace.builder import emit, i32, int_type, intrinsic
from flydsl.trace.state import current_kernel, current_target

LARGEST_BUFFER = 0xFFFFFFFF  # bytes


def buffer_size(num_records_bytes: Entry | None) -> Numeric:
    """The size for a descriptor. None is the largest."""
    size = as_numeric(LARGEST_BUFFER if num_records_bytes is None else num_records_bytes)
    if size.is_static() and int(size) > LARGEST_BUFFER:
        raise ValueError(f"a buffer spans at most {LARGEST_BUFFER} bytes, not {size}. Make one for each tile instead.")
    # The field is unsigned, so a 32-bit size of 2 GiB or more must not be extended with its sign.
    return Uint32(size) if size.width <= 32 else size


def tensor_bytes(tensor: Tensor, skipped: IntLike = 0) -> Int64:
    """The bytes from `skipped` to the end of a tensor's last element."""
    span = ((Int64(entry_number(algebra.cosize(tensor._plain))) * storage_bits(tensor.dtype) + 7) >> 3) - Int64(skipped)
    # The field has 32 bits. A larger number would wrap to a small one.
    return span if span.is_static() else (Uint64(span) < LARGEST_BUFFER).select(span, Int64(LARGEST_BUFFER))


def make_buffer_ptr(ptr: Pointer, num_records_bytes: Entry | None = None) -> Pointer:
    """The buffer that starts at a global pointer. By default it is as large as one can be: 4 GiB."""
    ptr = expect(ptr, Pointer, "the argument of make_buffer_ptr")
    if ptr.address_space not in (AddressSpace.Global, AddressSpace.Generic):
        raise ValueError(f"a buffer needs a pointer into global memory, not {ptr}.")
    descriptor = buffer_descriptor(ptr, 0, buffer_size(num_records_bytes), current_target().family.buffer_flags)
    return Pointer.at(descriptor, ptr.dtype, BUFFER, ptr.alignment)


def make_buffer_tensor(tensor: Tensor, max_size: bool = True, *, num_records_bytes: Entry | None = None) -> Tensor:
    """The same tensor, read and written through a buffer, beyond which a read gives zero and a write is dropped.

    The buffer spans 4 GiB unless `num_records_bytes` gives its size. With `max_size=False`, it ends with the tensor.
    """
    tensor = expect(tensor, Tensor, "the argument of make_buffer_tensor")
    leaves = outermost(tensor._plain, "make_buffer_tensor").leaves
    if any(isinstance(stride, int) and stride < 0 and extent != 1 for extent, stride in leaves):
        raise ValueError(
            f"{tensor} has a negative stride, but a buffer reaches nothing before its first element. Make the buffer "
            "from a tensor that runs forwards, and reverse that with fx.make_view."
        )
    if num_records_bytes is None and not max_size:
        num_records_bytes = tensor_bytes(tensor)
    return make_view(make_buffer_ptr(tensor.pointer, num_records_bytes), tensor._plain)


def buffer_pointer(ptr: Pointer, what: object) -> Pointer:
    """The pointer, which `what` needs to be into a buffer."""
    ptr = expect(ptr, Pointer, f"the argument of {what}")
    if ptr.address_space is not BUFFER:
        raise TypeError(f"{what} needs a buffer, not {ptr}. Wrap the tensor first: fx.rocdl.make_buffer_tensor(t).")
    return ptr


def get_buffer_rsrc(ptr: Pointer) -> ir.Value:
    """The descriptor of a buffer pointer, without the pointer's offset, for MLIR's `rocdl` operations."""
    return buffer_pointer(ptr, "get_buffer_rsrc")._base


@overload
def s_buffer_load(ptr: Pointer, offset: Entry, *, count: Literal[1] = 1, cache_modifier: int = 0) -> Int32: ...  # type: ignore[overload-overlap]
@overload
def s_buffer_load(ptr: Pointer, offset: Entry, *, count: int, cache_modifier: int = 0) -> Vector: ...
def s_buffer_load(ptr: Pointer, offset: Entry, *, count: int = 1, cache_modifier: int = 0) -> Int32 | Vector:
    """Read words into scalar registers, `offset` elements past a buffer pointer that is the same in every lane."""
    if count not in (1, 2, 4, 8, 16):
        raise ValueError(f"s_buffer_load reads 1, 2, 4, 8 or 16 words, not {count}.")
    current_kernel("s_buffer_load")
    at = buffer_pointer(ptr, "s_buffer_load") + offset
    words = reinterpret(emit("llvm.ptrtoint", (at._base,), int_type(128)), bits_type(128))
    operands = [words, Int32(entry_number(at._byte_offset())).ir_value(), i32(cache_modifier)]
    value = intrinsic("llvm.amdgcn.s.buffer.load", operands, bits_type(32 * count))
    return Int32(value) if count == 1 else Vector(value)
