"""`flydsl.utils.smem_allocator`: LDS as one of MLIR's own memrefs, which the program divides up by itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from flydsl._mlir import ir
from flydsl.compat.device import SMEM_CAPACITY_MAP, check_smem_capacity
from flydsl.compat.keywords import also_taking
from flydsl.expr.gpu import smem_space
from flydsl.expr.values.conversion import as_ir_value
from flydsl.expr.values.numeric import Index, Int8, as_dtype, literal_dtype
from flydsl.expr.values.vector import width_of
from flydsl.trace.builder import create, emit, pure
from flydsl.trace.state import current_kernel, current_trace

__all__ = ["SMEM_CAPACITY_MAP", "SmemAllocator", "SmemPtr", "check_smem_capacity", "get_mlir_type_size"]

_GRANULE, _ALIGNMENT = 128, 1024  # bytes

get_op_result_or_value = also_taking(op_or_val="value")(as_ir_value)


def get_index_value(op_or_val: object) -> ir.Value:
    """Any integer as an MLIR index."""
    return Index(as_ir_value(op_or_val)).ir_value()


def get_mlir_type_size(mlir_type: ir.Type) -> int:
    return -(-width_of(mlir_type) // 8)


def get_mlir_type_align(mlir_type: ir.Type) -> int:
    """The bytes that a value's address should be a multiple of."""
    return min(get_mlir_type_size(mlir_type), 16)


class SmemAllocator:
    """`ptr` counts the bytes in use. It must have its final value before a kernel calls `get_base`."""

    def __init__(self, ctx: Any, arch: str | None = None, global_sym_name: str = "smem_storage") -> None:
        self.ctx, self.arch, self.global_sym_name = ctx, arch, global_sym_name
        self.ptr, self.finalized = 0, False

    def _align(self, ptr: int, align: int) -> int:
        return -(-ptr // align) * align

    def _declare(self) -> ir.Type:
        size = max(self._align(self.ptr, _GRANULE), _GRANULE)
        kind = ir.MemRefType.get([size], Int8.ir_type, memory_space=smem_space())
        trace, name = current_trace("a SmemAllocator"), self.global_sym_name
        if name not in trace.symbols:
            check_smem_capacity(size, trace.target.arch)
            with ir.InsertionPoint.at_block_begin(trace.gpu_module_body):
                facts = {"type": ir.TypeAttr.get(kind), "alignment": f"{_ALIGNMENT} : i64"}
                create("memref.global", sym_name=ir.StringAttr.get(trace.new_symbol(name)), **facts)
        return kind

    def finalize(self) -> None:
        self._declare()
        self.finalized = True

    def get_base(self) -> Any:
        """All the bytes, as a memref."""
        current_kernel("SmemAllocator.get_base")
        symbol = ir.FlatSymbolRefAttr.get(self.global_sym_name)
        return ir.Operation.create("memref.get_global", [self._declare()], [], {"name": symbol}).result


class SmemPtr:
    """An array of some type, or one value, at a byte offset into an allocator's memory."""

    def __init__(
        self, base_memref: Any, byte_offset: Any, element_type: Any, shape: Sequence[int] | None = None
    ) -> None:
        self.base_memref, self.byte_offset, self.shape = base_memref, byte_offset, shape
        self.element_type = element_type if isinstance(element_type, ir.Type) else element_type.ir_type

    def get(self) -> Any:
        """The array, as a memref."""
        shape, room = list(self.shape or (1,)), self.base_memref.type
        if isinstance(self.byte_offset, int) and not 0 <= self.byte_offset <= room.shape[0]:
            raise ValueError(
                f"the offset {self.byte_offset} is past the allocator's {room.shape[0]} bytes. Raise `ptr`."
            )
        kind = ir.MemRefType.get(shape, self.element_type, memory_space=room.memory_space)
        return pure("memref.view", (self.base_memref, Index(self.byte_offset).ir_value()), kind)

    def _element(self, idxs: Sequence[Any] | None) -> list[Any]:
        return [self.get(), *(Index(each).ir_value() for each in idxs or [0] * len(self.shape or (1,)))]

    def load(self, idxs: Sequence[Any] | None = None) -> Any:
        return emit("memref.load", self._element(idxs), self.element_type)

    def store(self, val: Any, idxs: Sequence[Any] | None = None) -> None:
        value = as_dtype(self.element_type)(val) if literal_dtype(val) else val
        create("memref.store", (as_ir_value(value), *self._element(idxs)))
