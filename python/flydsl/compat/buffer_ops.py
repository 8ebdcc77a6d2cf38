"""`flydsl.expr.buffer_ops`, which upstream dropped in 0.3: buffers as raw descriptors, and raw addresses."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from flydsl._mlir import ir
from flydsl.compat.fly import extract_aligned_pointer_as_index, pointer_of
from flydsl.expr import rocdl
from flydsl.expr._memory import buffer_descriptor
from flydsl.expr._pointer import BUFFER, Access, Pointer, read, write
from flydsl.expr._tensor import Tensor
from flydsl.expr.rocdl._buffers import buffer_size, tensor_bytes
from flydsl.expr.values.conversion import as_ir_value
from flydsl.expr.values.entries import as_entry
from flydsl.expr.values.handles import behind
from flydsl.expr.values.numeric import Boolean, Float32, Int16, Int32, Int64, Uint8, as_dtype
from flydsl.expr.values.vector import Vector
from flydsl.targets import get_target
from flydsl.trace.builder import element_of, emit
from flydsl.trace.state import current_target

_unwrap_value = as_ir_value


def _constant_of(dtype: Any) -> Any:
    return lambda value: dtype(value).ir_value()


_create_i16_constant, _create_i32_constant, _create_i64_constant = map(_constant_of, (Int16, Int32, Int64))


def _get_buffer_flags(arch: str | None = None) -> int:
    return (current_target() if arch is None else get_target(arch)).family.buffer_flags


def create_llvm_ptr(value: Any, address_space: int = 0) -> Any:
    return emit("llvm.inttoptr", (Int64(value).ir_value(),), ir.Type.parse(f"!llvm.ptr<{address_space}>"))


def extract_base_index(tensor: Any, address_space: int = 1) -> Any:
    """The address of a tensor, a pointer or one of MLIR's memrefs, as an index."""
    if isinstance(tensor, ir.Value) and isinstance(tensor.type, ir.MemRefType):
        return emit("memref.extract_aligned_pointer_as_index", (tensor,), ir.IndexType.get())
    return extract_aligned_pointer_as_index(ir.IndexType.get(), tensor)


def get_element_ptr(
    base_ptr: Any,
    byte_offset: Any = None,
    static_byte_offset: int = 0,
    elem_type: Any = None,
    no_wrap_flags: Any = None,
) -> Any:
    """Move an `!llvm.ptr` by bytes, or by elements of `elem_type`. The promise in `no_wrap_flags` is not used."""
    base = as_ir_value(base_ptr)
    offset = Int64(0 if byte_offset is None else byte_offset) + static_byte_offset
    step = ir.TypeAttr.get(Uint8.ir_type if elem_type is None else elem_type)
    indices = "array<i32: -2147483648>"
    return emit("llvm.getelementptr", (base, offset.ir_value()), base.type, rawConstantIndices=indices, elem_type=step)


def create_buffer_resource_from_addr(addr_i64: Any, *, num_records_bytes: Any = None) -> Any:
    return buffer_descriptor(create_llvm_ptr(addr_i64, 1), 0, buffer_size(num_records_bytes), _get_buffer_flags())


def create_buffer_resource(
    memref_val: Any,
    stride: int = 0,
    max_size: bool = True,
    *,
    num_records_bytes: Any = None,
    base_byte_offset: Any = None,
) -> Any:
    """The descriptor of a tensor. Unless a size is given or `max_size` is false, it spans 4 GiB."""
    skipped = 0 if base_byte_offset is None else base_byte_offset
    if num_records_bytes is None and not max_size and isinstance(tensor := behind(memref_val), Tensor):
        num_records_bytes = tensor_bytes(tensor, skipped)
    start = pointer_of(memref_val).recast(Uint8) + skipped
    return buffer_descriptor(start, stride, buffer_size(num_records_bytes), _get_buffer_flags())


@dataclass
class BufferResourceDescriptor:
    """Holds what `create_buffer_resource` gives."""

    rsrc: ir.Value

    @staticmethod
    def from_memref(
        memref_val: object,
        stride: int = 0,
        max_size: bool = True,
        data_format: str = "f32",
        num_records_bytes: object = None,
        base_byte_offset: object = None,
    ) -> BufferResourceDescriptor:
        """`data_format` has no effect, since a raw buffer access converts nothing."""
        extent = {"num_records_bytes": num_records_bytes, "base_byte_offset": base_byte_offset}
        return BufferResourceDescriptor(create_buffer_resource(memref_val, stride, max_size, **extent))


# Past the end of any buffer that a signed offset reaches, with room for the access not to wrap.
_NOWHERE = 0x7FFFFFFF


def _place(rsrc: Any, byte_offset: Any, mask: Any, soffset_bytes: Any, cache_modifier: int) -> tuple[Pointer, Access]:
    if mask is not None:
        byte_offset = Boolean(mask).select(byte_offset, Int32(_NOWHERE))
    shared = 0 if soffset_bytes is None else as_entry(Int32(soffset_bytes))
    return Pointer.at(rsrc, Uint8, BUFFER, 1, as_entry(byte_offset)), Access(True, shared, int(cache_modifier))


def buffer_load(
    rsrc: Any,
    offset: Any,
    vec_width: int = 4,
    dtype: Any = None,
    mask: Any = None,
    cache_modifier: int = 0,
    soffset_bytes: Any = None,
    is_scalar: bool = False,
) -> Any:
    """Read elements, `offset` elements in. A false `mask` moves the read to 2 GiB, which a sized buffer ends before."""
    if is_scalar:
        if mask is not None or soffset_bytes is not None:
            raise ValueError("a scalar load takes no `mask` or `soffset_bytes`. Add them to the offset.")
        words = Pointer.at(rsrc, Int32, BUFFER, 4)
        return as_ir_value(rocdl.s_buffer_load(words, Int32(offset), count=vec_width, cache_modifier=cache_modifier))
    lane = Float32 if dtype is None else as_dtype(dtype)
    at, access = _place(rsrc, Int32(offset) * (lane.width // 8), mask, soffset_bytes, cache_modifier)
    return read(at, lane.ir_type if vec_width == 1 else Vector.make_type(vec_width, lane), access)


def buffer_store(
    data: Any,
    rsrc: Any,
    offset: Any,
    mask: Any = None,
    cache_modifier: int = 0,
    *,
    soffset_bytes: Any = None,
    offset_is_bytes: bool = False,
) -> None:
    """Write a scalar or a vector, `offset` of its elements in."""
    value = as_ir_value(data)
    step = 1 if offset_is_bytes else as_dtype(element_of(value.type)).width // 8
    at, access = _place(rsrc, Int32(offset) * step, mask, soffset_bytes, cache_modifier)
    write(at, value, access)
