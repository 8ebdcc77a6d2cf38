"""LDS, the memory that the threads of a block share."""

from __future__ import annotations

import math
from typing import Any

from flydsl._mlir import ir
from flydsl.compat.keywords import DECLARED
from flydsl.expr._composite import Storage, is_struct_type, storage_at, unaligned
from flydsl.expr._pointer import Pointer, llvm_pointer_type
from flydsl.expr._storage import Arena
from flydsl.expr.enum import AddressSpace
from flydsl.expr.values.aliases import DType
from flydsl.expr.values.numeric import Int8, Uint8, as_dtype
from flydsl.trace.builder import create, emit, prologue
from flydsl.trace.protocol import dsl_align_of, dsl_size_of
from flydsl.trace.state import current_kernel, current_trace

_DYNAMIC = "dynamic_lds"
_DYNAMIC_ALIGNMENT = 1024


def _declare(name: str, size: int, alignment: int) -> None:
    linkage = "#llvm.linkage<external>" if size == 0 else "#llvm.linkage<internal>"
    with ir.InsertionPoint.at_block_begin(current_trace().gpu_module_body):
        facts = {"global_type": f"!llvm.array<{size} x i8>", "addr_space": "3 : i32", "alignment": f"{alignment} : i64"}
        create("llvm.mlir.global", regions=1, sym_name=f'"{name}"', linkage=linkage, **facts)


def _address(name: str, alignment: int) -> Pointer:
    with prologue(current_kernel("shared memory")):
        base = emit("llvm.mlir.addressof", (), llvm_pointer_type(AddressSpace.Shared), global_name=f"@{name}")
    return Pointer.at(base, Uint8, AddressSpace.Shared, alignment)


def static_shared(size: int, alignment: int) -> Pointer:
    """New LDS. Each allocation is a global of its own, which tells LLVM that no two overlap."""
    name = current_trace().new_symbol("lds")
    _declare(name, max(size, 1), alignment)
    return _address(name, alignment)


def get_dyn_shared(dtype: DType | None = None) -> Pointer:
    """The start of the LDS whose size the launch gives, as `smem=`. By default its elements are `Int8`."""
    current_kernel("get_dyn_shared")
    if _DYNAMIC not in current_trace().symbols:
        _declare(current_trace().new_symbol(_DYNAMIC), 0, _DYNAMIC_ALIGNMENT)
    return _address(_DYNAMIC, _DYNAMIC_ALIGNMENT).recast(Int8 if dtype is None else as_dtype(dtype))


class SharedAllocator(Arena):
    """Allocates LDS, the memory that the threads of a block share. A kernel has at most one.

    `fx.SharedAllocator().allocate(fx.Array[fx.Float32, 256]).peek()` is an array there, which holds nothing until it
    is written. With `static=False` the memory comes from the dynamic LDS, whose size the launch then works out.
    """

    is_static: bool = DECLARED
    """Whether each allocation is an object of its own, in place of a piece of the dynamic LDS."""

    def __init__(self, base_alignment: int = Arena.DEFAULT_BASE_ALIGNMENT, *, static: bool = True) -> None:
        super().__init__(base_alignment)
        kernel = current_kernel("fx.SharedAllocator")
        if kernel.shared_allocator is not None:
            raise RuntimeError("Only one SharedAllocator is allowed in a kernel. Pass the first one around.")
        kernel.shared_allocator, self.is_static = self, static

    @property
    def base_ptr(self) -> Pointer:
        """The start of the dynamic LDS. Only an allocator with `static=False` has one."""
        if self.is_static:
            raise RuntimeError("a static SharedAllocator has no shared base pointer. Create it with static=False.")
        return get_dyn_shared(Uint8)

    def _place(self, kind: type, offset: int, alignment: int) -> Storage[Any]:
        if not self.is_static:
            return super()._place(kind, offset, alignment)
        inner = unaligned(kind)
        if not is_struct_type(inner):
            # It is as aligned as it would be in one block of memory.
            alignment = max(alignment, math.gcd(self._base_alignment, offset))
            return storage_at(kind, static_shared(dsl_size_of(kind), alignment))
        offsets = inner._offsets()
        fields = {
            name: self._place(
                field, offset + offsets[name], max(dsl_align_of(field), math.gcd(alignment, offsets[name]))
            )
            for name, field in inner._stored_fields()
        }
        return storage_at(kind, None, fields)
