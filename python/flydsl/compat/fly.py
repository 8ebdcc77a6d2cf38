"""`flydsl._mlir.dialects.fly`. There is no such dialect here; these do at once what its operations would."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from flydsl._mlir import ir
from flydsl.expr import _layouts
from flydsl.expr._copy import contiguous
from flydsl.expr._copy_atoms import copy_atom_of
from flydsl.expr._gemm import as_operand
from flydsl.expr._layouts import IntTupleType, LayoutType, SwizzleType, TileType
from flydsl.expr._matrix_atoms import mma_atom_of
from flydsl.expr._pointer import Pointer, PointerType
from flydsl.expr._tensor import MemRefType, Span, Tensor
from flydsl.expr.enum import AddressSpace
from flydsl.expr.values.conversion import as_ir_value
from flydsl.expr.values.handles import behind, expect
from flydsl.expr.values.vector import reinterpret
from flydsl.trace.builder import emit

__all__ = [
    "AddressSpace", "IntTupleType", "LayoutType", "MemRefType", "PointerType", "SwizzleType", "TileType",
    "copy_atom_call_ssa", "extract_aligned_pointer_as_index", "mma_atom_call_ssa", "static",
]  # fmt: skip


def pointer_of(source: Any) -> Pointer:
    """Where a tensor or a pointer starts."""
    source = behind(source)
    return source.pointer if isinstance(source, Tensor) else expect(source, Pointer, "what is not a Tensor here")


def extract_aligned_pointer_as_index(result: ir.Type, source: Any, **where: Any) -> Any:
    """The address of a tensor or a pointer, as the given `!llvm.ptr` or integer type."""
    address = pointer_of(source).llvm_ptr
    if isinstance(result, ir.IndexType):
        return emit("arith.index_cast", (emit("llvm.ptrtoint", (address,), ir.IntegerType.get_signless(64)),), result)
    if isinstance(result, ir.IntegerType):
        return emit("llvm.ptrtoint", (address,), result)
    return address if address.type == result else emit("llvm.addrspacecast", (address,), result)


def mma_atom_call_ssa(results_: Sequence[ir.Type], mma_atom: Any, a: Any, b: Any, c: Any, **where: Any) -> Any:
    """One matrix instruction on vectors."""
    atom = mma_atom_of(mma_atom)
    operands = (as_operand(atom, name, as_ir_value(value)) for name, value in zip("ABC", (a, b, c), strict=True))
    return reinterpret(atom.op.issue(atom, *operands), *results_)


def copy_atom_call_ssa(
    results_: Sequence[ir.Type], copy_atom: Any, src: Any, *, dst: Any = None, pred: Any = None, **where: Any
) -> Any:
    """One load by a copy atom, from the start of a tensor, as a vector."""
    if dst is not None or pred is not None:
        raise NotImplementedError("copy_atom_call_ssa only loads, with no `dst` or `pred`. Use fx.copy for the rest.")
    atom, start = copy_atom_of(copy_atom), Span(expect(src, Tensor, "the source of a copy"), 0, 1).pointer
    return reinterpret(atom.op.load(atom, contiguous(start, atom.op.bit_size)), *results_)


def static(result: Any, **where: Any) -> Any:
    return _layouts.static(result)
