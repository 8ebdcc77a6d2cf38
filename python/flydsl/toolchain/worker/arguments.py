"""Keeps the alignment of a kernel's arguments to what HIP can hold.

A vector is aligned to its size. HIP before 6.2.2 keeps the arguments' alignment in 8 bits, and crashes at 256. An
argument that is passed `byref` has the same bytes in the same segment, and an alignment of our choice.
"""

from __future__ import annotations

from flydsl._mlir import ir
from flydsl.toolchain.worker.building import attribute, body, emit

MOST_ALIGNMENT = 128
_ALIGNMENT = "16 : i64"
_POINTER_BITS = 64


def _is_overaligned(kind: ir.Type) -> bool:
    if not isinstance(kind, ir.VectorType):
        return False
    return bool(kind.shape[0] * getattr(kind.element_type, "width", _POINTER_BITS) > 8 * MOST_ALIGNMENT)


def limit_alignment(kernel: ir.Operation) -> None:
    """Rewrite the long vectors among the parameters of an `llvm.func`."""
    entry = body(kernel)
    long_ones = [argument for argument in entry.arguments if _is_overaligned(argument.type)]
    if not long_ones:
        return
    attributes = list(attribute(kernel, "arg_attrs") or [ir.DictAttr.get({})] * len(entry.arguments))
    with ir.InsertionPoint.at_block_begin(entry), kernel.location:
        for argument in long_ones:
            kind = argument.type
            argument.set_type(ir.Type.parse("!llvm.ptr<4>"))
            value = emit("llvm.load", kind, argument, alignment=_ALIGNMENT)
            argument.replace_all_uses_except(value, value.owner.operation)
            attributes[argument.arg_number] = ir.Attribute.parse(f"{{llvm.byref = {kind}, llvm.align = {_ALIGNMENT}}}")
    kernel.attributes["arg_attrs"] = ir.ArrayAttr.get(attributes)
    kinds = ", ".join(str(argument.type) for argument in entry.arguments)
    kernel.attributes["function_type"] = ir.Attribute.parse(f"!llvm.func<void ({kinds})>")
